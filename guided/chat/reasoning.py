"""Thinking first, and then answering."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar, overload

from guided.chat.followers import Follower, Following, follower, mapped
from guided.chat.readers import Framed, Gives, Reader, reader_of, without_start_of
from guided.composition import Marker, Until
from guided.composition.rest import accepts
from guided.constraint import Choice, Composite, Constraint, Either, Sequence
from guided.errors import ConstraintError, brief
from guided.fsm.language import END, ParserState
from guided.schema.constraint import JsonSchema

Answer = TypeVar("Answer")

_BREAKS = ("\n\n", "\n", "")


class Block(NamedTuple):
    """The markers around a model's thinking."""

    opening: str
    closing: str
    answer: str = ""  # before a reply in words
    sign: str = ""  # in a template that has this block, if that is not `closing`
    answer_end: str = ""  # after a reply in words, before the end of the turn

    def leaves_open(self, turn: str) -> bool:
        return turn.lstrip().startswith(self.opening.lstrip()) and self.closing not in turn


THINK = Block("<think>", "</think>")
BLOCKS = (
    THINK,
    Block("[THINK]", "[/THINK]"),
    Block("<|channel>thought", "<channel|>"),
    Block("<seed:think>", "</seed:think>"),
    Block("<mm:think>", "</mm:think>"),
    Block(
        "<|START_THINKING|>",
        "<|END_THINKING|>",
        "<|START_RESPONSE|>",
        answer_end="<|END_RESPONSE|>",
    ),
    Block(
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant",
        "<|channel|>final<|message|>",
        sign="<|channel|>analysis",
    ),
    Block(" to=self<|message|>", "<|eom|><|start|>assistant", " to=user<|message|>", "to=self"),
    Block(
        "<|content_thinking|>",
        "<|end_message|><|message_model|>",
        "<|content_text|>",
        sign="<|content_thinking|>",
        answer_end="<|end_message|>",
    ),
)


@dataclass(frozen=True)
class Reasoned(Generic[Answer]):
    """What `Reasoning` gives. In a stream, `answer` is None until it has begun."""

    reasoning: str
    answer: Answer


class Thinking(Reader):
    """A block of thinking, and then what `answer` reads."""

    def __init__(
        self,
        block: Block,
        answer: Reader,
        *,
        is_open: bool,
        is_optional: bool = False,
        max_tokens: int | None = None,
    ) -> None:
        self._block, self._answer, self._is_open = block, Framed(answer, _BREAKS), is_open
        assert answer.constraint is not None and self._answer.constraint is not None
        self._is_optional = is_optional and not is_open
        opening = [] if is_open else [Choice(_BREAKS), Marker(block.opening)]
        thought = Until(block.closing, max_tokens=max_tokens)
        whole = Sequence(*opening, thought, self._answer.constraint)
        self._whole, self._bare = whole, answer.constraint
        super().__init__(Either(whole, answer.constraint) if self._is_optional else whole)

    def read(self, text: str) -> Any:
        reasoning, rest = self._split(text)
        # An answer that may be any text can look like thinking too.
        if self._is_optional and rest != text and accepts(self._bare, text):
            reasoning, rest = (reasoning, rest) if accepts(self._whole, text) else ("", text)
        return Reasoned(reasoning, self._answer.read(rest or ""))

    @follower
    def follow(self) -> Following:
        opening, closing = self._block.opening, self._block.closing
        text = reasoning = ""
        while opening.startswith(start := text.lstrip("\n")):
            text += yield Reasoned("", None)
        if not self._is_optional or start.startswith(opening):
            text = start.removeprefix(opening)
            while closing not in text:
                text = text if reasoning else text.lstrip()
                sure = without_start_of((closing,), text.rstrip()).rstrip()
                reasoning += sure
                text = text[len(sure) :] + (yield Reasoned(reasoning, None))
            last, _, text = text.partition(closing)
            reasoning = (reasoning + last).strip()
        add = mapped(self._answer.follow(), lambda answer: Reasoned(reasoning, answer))
        while True:
            text = yield add(text)

    def _split(self, text: str) -> tuple[str, str | None]:
        start = text.lstrip("\n")
        if self._is_optional and not start.startswith(self._block.opening):
            return "", text
        reasoning, closing, rest = start.partition(self._block.closing)
        return reasoning.removeprefix(self._block.opening).strip(), rest if closing else None


class AfterThinking(Thinking):
    """The same, for a caller who wants only the answer."""

    def read(self, text: str) -> Any:
        return super().read(text).answer

    def follow(self) -> Follower:
        return mapped(super().follow(), lambda result: result.answer)

    def own_text(self, text: str) -> str:
        answer = self._split(text)[1]
        return text if answer is None else self._answer.own_text(answer)


class OnlyReasoning(Reader):
    """The first pass of a model that has no block to think in."""

    def follow(self) -> Follower:
        return mapped(super().follow(), lambda text: Reasoned(text.strip(), None))


class AfterReasoning(Reader):
    """Its second pass."""

    def __init__(self, reasoning: str, answer: Reader) -> None:
        super().__init__(answer.constraint)
        self._reasoning, self._answer = reasoning, answer

    def read(self, text: str) -> Any:
        return Reasoned(self._reasoning, self._answer.read(text))

    def follow(self) -> Follower:
        return mapped(self._answer.follow(), lambda answer: Reasoned(self._reasoning, answer))

    def is_over(self, text: str) -> bool:
        return self._answer.is_over(text)


class Reasoning(Composite, Generic[Answer]):
    """The model thinks freely, for at most `max_tokens`, and then gives `answer`.

    `guided.hf.generate` fits it to the model's chat template. As a plain constraint, it is any text
    up to `</think>`, and then the answer.
    """

    @overload
    def __init__(self, answer: type[Answer] | Gives[Answer], max_tokens: int | None = None): ...
    @overload
    def __init__(self: Reasoning[Any], answer: JsonSchema, max_tokens: int | None = None): ...
    @overload
    def __init__(self: Reasoning[str], answer: Constraint, max_tokens: int | None = None): ...
    @overload
    def __init__(self: Reasoning[Any], answer: object, max_tokens: int | None = None): ...

    def __init__(self, answer: object, max_tokens: int | None = None) -> None:
        if answer is None or isinstance(answer, Reasoning):
            raise ConstraintError(
                "Reasoning takes the answer's constraint or type: for any, pass guided.FreeText()"
            )
        self.answer, self.max_tokens = answer, max_tokens
        self.answer_reader = reader_of(answer)
        self._reader = Thinking(THINK, self.answer_reader, is_open=True, max_tokens=max_tokens)
        assert self._reader.constraint is not None
        super().__init__([self._reader.constraint])

    def parse(self, text: str) -> Reasoned[Answer]:
        """Read an output of the plain constraint."""
        has_tokens = any(True for _ in self.required_tokens())  # which are no text
        if THINK.closing not in text or not (has_tokens or accepts(self, text)):
            raise ConstraintError(f"the text is not a whole output: {brief(text)}")
        result: Reasoned[Any] = self._reader.read(text)
        parse = getattr(self.answer, "parse", None) if isinstance(self.answer, Constraint) else None
        return Reasoned(result.reasoning, parse(result.answer)) if parse else result

    def start(self, then: ParserState = END) -> ParserState:
        return self.parts[0].start(then)

    def __repr__(self) -> str:
        return f"Reasoning({self.answer!r}, max_tokens={self.max_tokens})"

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return type(self), (self.answer, self.max_tokens)
