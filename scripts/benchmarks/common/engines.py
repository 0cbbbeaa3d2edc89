"""The engines under test, behind one face.

Each imports its library only when it is made, so that a process holds just the one it measures.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tiktoken

from benchmarks.common.corpus import Case, eos_token_id, token_bytes


class Refused(Exception):
    """The engine declined a schema, or gave up on it, in the way that it documents."""


class Cursor(NamedTuple):
    """A matcher's own methods, so that no Python wrapper is timed along with them."""

    fill: Callable[[], object]
    advance: Callable[[int], bool]
    can_end: Callable[[], bool] | None = None  # of an engine whose masks have no end token


class Engine(ABC):
    name: ClassVar[str]
    distribution: ClassVar[str]
    refusals: tuple[type[Exception], ...] = (Refused,)

    def __init__(self, encoding: tiktoken.Encoding) -> None:
        """Import the library, and list the tokens. This is not timed."""
        self.encoding = encoding
        self.tokens = token_bytes(encoding)
        self.eos_token_id = eos_token_id(encoding)
        self.bitmask = np.zeros((1, (encoding.n_vocab + 31) // 32), dtype=np.int32)

    @abstractmethod
    def load_vocabulary(self) -> None:
        """Do the work that all schemas share."""

    @abstractmethod
    def compile(self, case: Case) -> Any:
        """Return whatever `start` needs."""

    @abstractmethod
    def start(self, compiled: Any) -> Cursor:
        """Return a cursor at the start of a text, which fills `self.bitmask`."""

    def raise_pending_error(self, compiled: Any) -> None:
        """Raise an error that the engine has recorded instead of raising it."""
        return None


class Guided(Engine):
    """Schemas mean what the specification says, as the labels of their instances do."""

    name = "guided"
    distribution = "guided-decoding"
    undeclared_keys = True

    def __init__(self, encoding: tiktoken.Encoding) -> None:
        import guided
        import guided.grammar.lark.reader  # guided loads its parts when they are first used

        for name in ("Choice", "Grammar", "JsonSchema", "Vocabulary", "compile"):
            getattr(guided, name)
        super().__init__(encoding)
        self.library = guided
        self.refusals = (guided.GuidedError,)

    def load_vocabulary(self) -> None:
        self.vocabulary = self.library.Vocabulary(self.tokens, eos_token_ids=[self.eos_token_id])
        # Whatever is built on first use belongs to the set-up, and not to the first schema.
        self.start(self.library.compile(self.library.Choice(["x"]), self.vocabulary)).fill()

    def compile(self, case: Case) -> Any:
        if case.syntax != "json":
            return self.library.compile(self.library.Grammar(case.schema), self.vocabulary)
        schema = self.library.JsonSchema(case.schema, undeclared_keys=self.undeclared_keys)
        return self.library.compile(schema, self.vocabulary)

    def start(self, compiled: Any) -> Cursor:
        matcher = compiled.matcher()
        return Cursor(partial(matcher.fill_bitmask, self.bitmask, 0), matcher.advance)


class GuidedClosed(Guided):
    """Default options, under which a valid instance with an undeclared key is rejected."""

    name = "guided-closed"
    undeclared_keys = False


class GuidedWithBudget(Guided):
    MAX_TOKENS = 16_384

    def start(self, compiled: Any) -> Cursor:
        matcher = compiled.matcher(max_tokens=self.MAX_TOKENS)
        return Cursor(partial(matcher.fill_bitmask, self.bitmask, 0), matcher.advance)


class LLGuidance(Engine):
    """Default limits and whitespace, with the token slices that it recommends for JSON Schema."""

    name = "llguidance"
    distribution = "llguidance"

    def __init__(self, encoding: tiktoken.Encoding) -> None:
        import llguidance.tiktoken

        super().__init__(encoding)
        self.library = llguidance
        self.address = self.bitmask.ctypes.data

    def load_vocabulary(self) -> None:
        self.tokenizer = self.library.tiktoken.lltokenizer_from_encoding(
            self.encoding,
            eos_token=self.eos_token_id,
            slices=self.library.LLTokenizer.json_slices(),
        )

    def compile(self, case: Case) -> Any:
        try:
            if case.syntax == "json":
                grammar = self.library.LLMatcher.grammar_from_json_schema(case.schema_json)
            else:
                syntax: Any = case.syntax
                grammar = self.library.grammar_from(syntax, case.schema)
        except ValueError as error:
            raise Refused(error) from error
        matcher = self.library.LLMatcher(self.tokenizer, grammar, log_level=0)
        self.raise_pending_error(matcher)
        return matcher

    def start(self, compiled: Any) -> Cursor:
        compiled.reset()  # Unlike a copy, this keeps the lexer states that earlier texts built.
        # The call inside llguidance.numpy.fill_next_token_bitmask, without that helper's checks.
        fill = partial(compiled.unsafe_compute_mask_ptr, self.address, self.bitmask.nbytes)
        return Cursor(fill, compiled.consume_token)

    def raise_pending_error(self, compiled: Any) -> None:
        if compiled.is_error():
            raise Refused(compiled.get_error())


class XGrammar(Engine):
    """Lazy compilation, the cache shared between schemas, and JSON Schema's own defaults."""

    name = "xgrammar"
    distribution = "xgrammar"

    def __init__(self, encoding: tiktoken.Encoding) -> None:
        import torch
        import xgrammar

        super().__init__(encoding)
        self.library = xgrammar
        self.tensor = torch.from_numpy(self.bitmask)

    def load_vocabulary(self) -> None:
        tokens = [token or b"" for token in self.tokens]  # Its way to mark a special token.
        self.compiler = self.library.GrammarCompiler(
            self.library.TokenizerInfo(tokens, stop_token_ids=[self.eos_token_id]),
            max_threads=1,
            cache_limit_bytes=2**31,  # With no limit it would keep every schema of the corpus.
            enable_dynamic_compilation=True,
        )

    def compile(self, case: Case) -> Any:
        try:
            # Strict mode would ban the properties and items that a schema does not mention.
            return self.compiler.compile_json_schema(case.schema_json, strict_mode=False)
        except (RuntimeError, ValueError) as error:
            raise Refused(error) from error

    def start(self, compiled: Any) -> Cursor:
        matcher = self.library.GrammarMatcher(compiled)
        return Cursor(partial(matcher.fill_next_token_bitmask, self.tensor), matcher.accept_token)


class GLRMask(Engine):
    """Default options. It builds its tables in advance."""

    name = "glrmask"
    distribution = "glrmask"

    def __init__(self, encoding: tiktoken.Encoding) -> None:
        import glrmask

        super().__init__(encoding)
        self.library = glrmask
        self.strategy: Any = None

    def load_vocabulary(self) -> None:
        texts = {number: text for number, text in enumerate(self.tokens) if text}
        self.vocabulary = self.library.Vocab.from_id_to_bytes(texts)
        self.compile(Case("", None, '{"type": "string"}', []))

    def compile(self, case: Case) -> Any:
        try:
            grammar = self.library.Grammar.from_json_schema(case.schema_json)
            return grammar.compile(self.vocabulary, mask_strategy=self.strategy)
        except (RuntimeError, ValueError) as error:
            raise Refused(error) from error

    def start(self, compiled: Any) -> Cursor:
        state = compiled.start()
        fill = partial(state.fill_mask, self.bitmask[0])
        return Cursor(fill, state.commit_token, state.is_accepting)


class GLRMaskBalanced(GLRMask):
    """Between its extremes: it walks a trie, but only of the tokens that the schema tells apart."""

    name = "glrmask-balanced"

    def __init__(self, encoding: tiktoken.Encoding) -> None:
        super().__init__(encoding)
        backend = self.library.ParserBackend.TEMPLATE_DFA
        self.strategy = self.library.TokenTrie(parser_backend=backend, merge_equivalent_tokens=True)


ENGINES: dict[str, type[Engine]] = {
    engine.name: engine
    for engine in (Guided, GuidedClosed, LLGuidance, XGrammar, GLRMask, GLRMaskBalanced)
}
USUAL_ENGINES = (Guided.name, LLGuidance.name, XGrammar.name)
