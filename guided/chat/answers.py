"""A turn that is either calls or a typed answer, and can never be read as both."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

from guided.chat.followers import Following, follower
from guided.chat.formats import Format, first_key, spelling_of
from guided.chat.readers import Framed, Reader, framed, may_be_document
from guided.chat.reasoning import Block
from guided.chat.replies import Reply
from guided.composition.rest import accepts, may_begin
from guided.constraint import Constraint, Either
from guided.fsm.language.threads import feed
from guided.schema.constraint import JsonSchema

KEY, LABEL = "answer", "Answer:"
_BLANKS = ("\n\n", "\n", " ", "")


class Answering:
    """How the answer is written beside the calls of some tools, in one format.

    An answer is *wrapped* as `{"answer": ...}`, or if it is not JSON, after `Answer:`. A document
    is not, unless it could begin as a call does. Anything else is asked for in that way, since a
    model that begins a sentence would have it cut down to a wrong value, but may be bare too.
    """

    def __init__(self, answer: Reader, names: Sequence[str], form: Format) -> None:
        assert answer.constraint is not None
        self._answer, self._fence = answer, form.lead_in
        self.is_json = isinstance(answer.constraint, JsonSchema)
        is_unclear = _may_pass_for_a_call(answer.constraint, names, form)
        self._may_be_bare = not (is_unclear or may_begin(answer.constraint, LABEL))
        self.is_wrapped = not (self._may_be_bare and may_be_document(answer.constraint))

    def write(self, text: str) -> str:
        if not self.is_wrapped:
            return text
        return f'{{"{KEY}": {text}}}' if self.is_json else f"{LABEL} {text}"

    def readers(self, block: Block | None) -> list[Reader]:
        """Each gives a `Reply`."""
        answer, ways = self._answer, list[Reader]()
        if self.is_wrapped and self.is_json:
            leads = tuple(f"{each}:{space}" for each in first_key(KEY) for space in (" ", ""))
            ways.append(Framed(answer, leads, ("\n}", " }", "}")))
        elif self.is_wrapped:
            ways.append(Framed(answer, (f"{LABEL} ", LABEL), ("", ".")))
        ways += [answer] * self._may_be_bare
        replies: list[Reader] = [_Answered(each) for each in ways]
        if self.is_json:  # What may come before a call must not commit the model to one.
            leads = (f"{self._fence}\n",) * bool(self._fence) + _BLANKS
            replies = [framed(each, leads, ("\n```",) * bool(self._fence)) for each in replies]
        if block is None:
            return replies
        return [framed(each, (block.answer,), (block.answer_end,)) for each in replies]


def _may_pass_for_a_call(answer: Constraint, names: Sequence[str], form: Format) -> bool:
    """Up to the arguments, with or without spaces."""
    before, fence = spelling_of(form.first + form.before), f"{form.lead_in}\n"
    starts = [lead + each for lead in ("", fence) for each in form.openings]
    starts = [each for each in starts if may_begin(answer, each)]
    for start, name, head in product(starts, names, map(spelling_of, form.heads)):
        rest = before + name + head.replace("{name}", name)
        if any(may_begin(answer, start + each) for each in (rest, rest.replace(" ", ""))):
            return True
    return False


class _Answered(Reader):
    """The message keeps the answer as it was written, so that the next prompt extends this one."""

    def __init__(self, answer: Reader) -> None:
        super().__init__(answer.constraint)
        self._answer = answer

    def read(self, text: str) -> Reply:
        return Reply(text, "", (), (), self._answer.read(text))

    @follower
    def follow(self) -> Following:
        add, text, answer = self._answer.follow(), "", None
        while True:
            piece = yield Reply(text, "", (), (), answer)
            text, answer = text + piece, add(piece)


class OneOf(Reader):
    """Gives the reply of the first reader whose constraint takes the text."""

    def __init__(self, readers: Sequence[Reader]) -> None:
        self._ways = [(each.constraint, each) for each in readers if each.constraint]
        super().__init__(Either(*[constraint for constraint, _ in self._ways]))

    def read(self, text: str) -> Any:
        left, size = self._ways, 16
        # They part early, so a long text is not fed whole.
        while len(left) > 1 and size < len(text):
            left = [way for way in left if may_begin(way[0], text[:size])] or left[-1:]
            size *= 2
        *others, last = left
        return next((way for way in others if accepts(way[0], text)), last)[1].read(text)

    @follower
    def follow(self) -> Following:
        left = [(constraint.start().expand(), each) for constraint, each in self._ways]
        nothing, text = Reply("", "", (), ()), ""
        while len(left) > 1:
            if not (piece := (yield nothing)):
                continue
            text += piece
            fed = [(feed(threads, piece.encode()), each) for threads, each in left]
            left = [(state[0], each) for state, each in fed if any(state)] or left[-1:]
        add = left[0][1].follow()
        while True:
            text = yield add(text) or nothing
