"""Make a language model's output obey a regex, a choice or a JSON Schema."""

from guided.choice import Choice
from guided.compiler import compile
from guided.constraint import Constraint
from guided.errors import ConstraintError, GenerationError, GuidedError, LimitError, VocabularyError
from guided.fsm.index import Index
from guided.fsm.matcher import Matcher
from guided.hook import LogitsHook
from guided.kernels import allocate_bitmask, apply_bitmask, warm_up
from guided.regex.constraint import Regex
from guided.schema.constraint import JsonSchema
from guided.vocabulary import Vocabulary

__all__ = [
    "Choice",
    "Constraint",
    "ConstraintError",
    "GenerationError",
    "GuidedError",
    "Index",
    "JsonSchema",
    "LimitError",
    "LogitsHook",
    "Matcher",
    "Regex",
    "Vocabulary",
    "VocabularyError",
    "allocate_bitmask",
    "apply_bitmask",
    "compile",
    "warm_up",
]
