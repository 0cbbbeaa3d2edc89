"""The `Substring` constraint."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal

from guided import limits
from guided.constraint import Constraint
from guided.errors import ConstraintError, brief
from guided.fsm.language import END, UNBOUNDED, ParserState
from guided.fsm.language.states import Before
from guided.regex.quotations import quotations_from, quotes_of
from guided.regex.quoted_text import Spelling
from guided.regex.words import words_of
from guided.util.work import COMPILE, metered

KEYWORD = "x-substring"


class Substring(Constraint):
    """A quotation from `text`: a run of its characters, or with `by="words"` of its words.

    `text` may also be a list of chunks, of which the quotation is a run. The lengths count
    characters. It can stand for a string in a schema, or in `Annotated[str, Substring(text)]`.
    """

    may_take_whole_tokens = False

    @metered(COMPILE)
    def __init__(
        self,
        text: str | Iterable[str],
        by: Literal["characters", "words"] = "characters",
        *,
        min_length: int = 0,
        max_length: int | None = None,
    ) -> None:
        self.text = _checked(text)
        if by not in ("characters", "words"):
            raise ConstraintError(f'by must be "characters" or "words", not {brief(by)}')
        if by == "words" and not isinstance(self.text, str):
            raise ConstraintError('by="words" divides one string, and this text is in chunks')
        most = UNBOUNDED if max_length is None else max_length
        if type(min_length) is not int or type(most) is not int or not 0 <= min_length <= most:
            raise ConstraintError(
                "Substring needs 0 <= min_length <= max_length, "
                f"not {brief(min_length)} and {brief(max_length)}"
            )
        self.by, self.min_length, self.max_length = by, min_length, max_length
        self.term = quotations_from(words_of(str(self.text)) if by == "words" else self.text)
        size = len(self.term.source.text)
        self.footprint = 2_000 + 60 * size
        self.most = most if most < size else UNBOUNDED
        quotes = quotes_of(self.term, min_length, self.most)
        if quotes is None or quotes.is_empty:
            raise ConstraintError("no quotation from the text is as long as those bounds ask")
        self._lexer = quotes.lexer(Spelling.UTF8)

    def content(self) -> object:
        return self.text, self.by, self.min_length, self.max_length

    def start(self, then: ParserState = END) -> ParserState:
        return Before((self._lexer,), self._lexer.accepting, then)

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return single_bytes.issuperset(self.term.source.text.encode())

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        inner = handler(str if source is self else source)
        if not inner["type"].startswith(("str", "nullable", "function")):
            raise ConstraintError(f"Substring annotates a str, not {source!r}")
        function = {"type": "no-info", "function": self._validate}
        return {"type": "function-wrap", "function": function, "schema": inner}

    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> Any:
        text = self.text if isinstance(self.text, str) else list(self.text)
        schema = {**handler(core), KEYWORD: {"text": text, "by": self.by}}
        if self.min_length:
            schema["minLength"] = max(self.min_length, schema.get("minLength", 0))
        if self.max_length is not None:
            schema["maxLength"] = min(self.max_length, schema.get("maxLength", UNBOUNDED))
        return schema

    def _validate(self, given: object, validate: Callable[[object], Any]) -> Any:
        """The mask sees the text as it is given, before Pydantic strips it or changes its case."""
        value = validate(given)
        if value is not None and not (self._is_quotation(given) or self._is_quotation(value)):
            raise ValueError("it is not a quotation from the text")
        return value

    def _is_quotation(self, value: object) -> bool:
        if not isinstance(value, str):
            return False
        data = value.encode(errors="surrogatepass")
        return self._lexer.completes(data)

    def __repr__(self) -> str:
        return f"Substring({brief(self.text)}, {self.by!r})"

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        rebuild = partial(type(self), min_length=self.min_length, max_length=self.max_length)
        return rebuild, (self.text, self.by)


def _checked(text: object) -> str | tuple[str, ...]:
    if isinstance(text, str):
        limits.check_source_size(len(text), "the text to quote")
        return text
    if isinstance(text, (bytes, dict)) or not isinstance(text, Iterable):
        raise ConstraintError(f"Substring takes a string or a list of them, not {brief(text)}")
    chunks = tuple(text)
    for number, chunk in enumerate(chunks):
        if not isinstance(chunk, str):
            raise ConstraintError(f"chunk {number} must be a string, not {brief(chunk)}")
    limits.check_source_size(len(chunks) + sum(map(len, chunks)), "the text to quote")
    return chunks
