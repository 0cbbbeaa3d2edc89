"""Make a language model's output obey a regex, a grammar or a JSON Schema."""

import importlib
from typing import TYPE_CHECKING

from guided.errors import (
    BudgetError,
    BudgetWarning,
    ConstraintError,
    GenerationError,
    GuidedError,
    IncompleteOutputError,
    InvalidOutputError,
    LimitError,
    NoteWarning,
    ServerError,
    VocabularyError,
)
from guided.limits import Limits, get_limits, set_limits

# Loaded on first use, so that the doctor can start, and say so, even when NumPy is broken.
_HOMES = {
    "load": "guided.jobs.model",
    "Model": "guided.jobs.model",
    "Extraction": "guided.extraction.result",
    "Inferred": "guided.extraction.places",
    "Backend": "guided.decoding.backend",
    "Feed": "guided.decoding.backend",
    "Tools": "guided.chat.tools",
    "Call": "guided.chat.replies",
    "Reply": "guided.chat.replies",
    "Reasoning": "guided.chat.reasoning",
    "Reasoned": "guided.chat.reasoning",
    "Either": "guided.constraint",
    "FreeText": "guided.composition",
    "Marker": "guided.composition",
    "Repeat": "guided.composition",
    "Sequence": "guided.constraint",
    "Token": "guided.composition",
    "Until": "guided.composition",
    "Choice": "guided.constraint",
    "compile": "guided.compiler",
    "Constraint": "guided.constraint",
    "CallCosts": "guided.fsm.draft.sizing",
    "Draft": "guided.fsm.draft.drafter",
    "Drafter": "guided.fsm.draft.drafter",
    "DraftMemory": "guided.fsm.draft.memory",
    "Index": "guided.fsm.index",
    "Matcher": "guided.fsm.matcher",
    "Grammar": "guided.grammar.constraint",
    "LogitsHook": "guided.decoding.hook",
    "allocate_bitmask": "guided.kernels",
    "apply_bitmask": "guided.kernels",
    "warm_up": "guided.kernels",
    "Regex": "guided.regex.constraint",
    "Substring": "guided.regex.substring",
    "JsonSchema": "guided.schema.constraint",
    "StructuralTag": "guided.tags",
    "UnsupportedTagError": "guided.tags",
    "Vocabulary": "guided.vocabulary",
}

if TYPE_CHECKING:
    from guided.chat.reasoning import Reasoned, Reasoning
    from guided.chat.replies import Call, Reply
    from guided.chat.tools import Tools
    from guided.compiler import compile
    from guided.composition import FreeText, Marker, Repeat, Token, Until
    from guided.constraint import Choice, Constraint, Either, Sequence
    from guided.decoding.backend import Backend, Feed
    from guided.decoding.hook import LogitsHook
    from guided.extraction.places import Inferred
    from guided.extraction.result import Extraction
    from guided.fsm.draft.drafter import Draft, Drafter
    from guided.fsm.draft.memory import DraftMemory
    from guided.fsm.draft.sizing import CallCosts
    from guided.fsm.index import Index
    from guided.fsm.matcher import Matcher
    from guided.grammar.constraint import Grammar
    from guided.jobs.model import Model, load
    from guided.kernels import allocate_bitmask, apply_bitmask, warm_up
    from guided.regex.constraint import Regex
    from guided.regex.substring import Substring
    from guided.schema.constraint import JsonSchema
    from guided.tags import StructuralTag, UnsupportedTagError
    from guided.vocabulary import Vocabulary
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'guided' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Backend",
    "BudgetError",
    "BudgetWarning",
    "Call",
    "CallCosts",
    "Choice",
    "Constraint",
    "ConstraintError",
    "Draft",
    "DraftMemory",
    "Drafter",
    "Either",
    "Extraction",
    "Feed",
    "FreeText",
    "GenerationError",
    "Grammar",
    "GuidedError",
    "IncompleteOutputError",
    "Index",
    "Inferred",
    "InvalidOutputError",
    "JsonSchema",
    "LimitError",
    "Limits",
    "LogitsHook",
    "Marker",
    "Matcher",
    "Model",
    "NoteWarning",
    "Reasoned",
    "Reasoning",
    "Regex",
    "Repeat",
    "Reply",
    "Sequence",
    "ServerError",
    "StructuralTag",
    "Substring",
    "Token",
    "Tools",
    "UnsupportedTagError",
    "Until",
    "Vocabulary",
    "VocabularyError",
    "allocate_bitmask",
    "apply_bitmask",
    "compile",
    "get_limits",
    "load",
    "set_limits",
    "warm_up",
]
