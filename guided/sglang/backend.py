"""Compiles SGLang's four kinds of constraint, in its pool of threads."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from sglang.srt.constrained.base_grammar_backend import BaseGrammarBackend, InvalidGrammarObject
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
from sglang.srt.constrained.torch_ops.token_filter_torch_ops import set_token_filter_torch
from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.runtime_context import get_serving

import guided
from guided.decoding.indexes import fit_vocabulary
from guided.decoding.settings import apply_limits, read_order, read_switch
from guided.grammar.constraint import ServedGrammar
from guided.sglang.endings import watch_endings
from guided.sglang.grammar import COMPILES, Grammar, Masks, describe, logger

_ANY_JSON = "$$ANY$$"


def create_backend(_: object, tokenizer: Any, width: int, eos_token_ids: set[int] | None) -> Any:
    apply_limits("GUIDED_SGLANG_LIMITS")
    serving = get_serving()
    backend = Backend(tokenizer, width, eos_token_ids or set(), _whitespace(serving))
    watch_endings()
    guided.warm_up()
    logger.warning("guided: serving structured outputs")
    if not serving.reasoning_parser:
        return backend
    # SGLang does this for its own backends only. Without it, the thinking would be constrained.
    parser = ReasoningParser(serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer)
    if not parser.detector.get_think_end_token_ids(tokenizer):
        return backend
    return ReasonerGrammarBackend(backend, parser, tokenizer, serving.enable_strict_thinking)


def _whitespace(serving: Any) -> str | None:
    if serving.constrained_json_whitespace_pattern is not None:
        return str(serving.constrained_json_whitespace_pattern)
    if serving.constrained_json_disable_any_whitespace:
        return ""
    most = serving.constrained_json_max_whitespace_cnt
    return None if most is None else rf"[ \t\n\r]{{0,{most}}}"


class Backend(Masks, BaseGrammarBackend):  # type: ignore[misc]
    is_support_token_filter = True
    set_token_filter = staticmethod(set_token_filter_torch)

    def __init__(self, tokenizer: Any, width: int, ends: set[int], whitespace: str | None) -> None:
        super().__init__()
        # The scheduler stops at each of these.
        others = getattr(tokenizer, "additional_stop_token_ids", None) or ()
        ends = {*ends, tokenizer.eos_token_id, *others} - {None}
        self._vocabulary = fit_vocabulary(tokenizer, width, sorted(ends))
        self._keys: dict[str, Any] = {
            "undeclared_keys": read_switch("GUIDED_SGLANG_UNDECLARED_KEYS"),
            "property_order": read_order("GUIDED_SGLANG_PROPERTY_ORDER"),
        }
        self._whitespace = whitespace
        self._schema("true")  # A bad pattern stops the server, and not each request.

    def dispatch_json(self, key_string: str) -> Any:
        return self._compile(self._schema, "true" if key_string == _ANY_JSON else key_string)

    def dispatch_regex(self, key_string: str) -> Any:
        return self._compile(guided.Regex, key_string)

    def dispatch_ebnf(self, key_string: str) -> Any:
        return self._compile(partial(ServedGrammar, **self._keys), key_string)

    def dispatch_structural_tag(self, key_string: str) -> Any:
        return self._compile(partial(guided.StructuralTag, **self._keys), key_string)

    def _schema(self, text: str) -> guided.Constraint:
        return guided.JsonSchema(text, whitespace=self._whitespace, **self._keys)

    def _compile(self, make: Callable[[str], guided.Constraint], text: str) -> Any:
        vocabulary = self._vocabulary
        try:
            with COMPILES.pacing(threading.main_thread().is_alive):
                index = guided.compile(constraint := make(text), vocabulary)
                grammar = Grammar(index, vocabulary, constraint.footprint)
                grammar.guard.prepare(guided.allocate_bitmask(1, vocabulary.size))
        except Exception as error:
            return InvalidGrammarObject(describe(error))
        failure = grammar.guard.failure
        return grammar if failure is None else InvalidGrammarObject(failure)
