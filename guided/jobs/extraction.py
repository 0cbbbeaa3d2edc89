"""From texts to records, with a confidence and a span for each value."""

from __future__ import annotations

import contextlib
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from guided.chat.corrections import Corrections
from guided.chat.prompts import Encoded, check_unicode, listed
from guided.chat.readers import JsonReader, Reader
from guided.chat.requests import Request
from guided.composition.rest import accepts
from guided.decoding.detours import Detours
from guided.errors import ConstraintError, GuidedError, InvalidOutputError, brief
from guided.extraction.dropping import settle
from guided.extraction.fields import Field, Span
from guided.extraction.listing import list_fields
from guided.extraction.merging import mark_cuts, merge_pieces
from guided.extraction.nodes import Node
from guided.extraction.pieces import default_size, pieces_of
from guided.extraction.prompts import Prompts, written_examples
from guided.extraction.questions import questions_of
from guided.extraction.reading import Answer, Reading
from guided.extraction.result import Extraction
from guided.extraction.support import judge
from guided.jobs.asking import AskingCall, Piece
from guided.jobs.checks import refusal_of, require_plain
from guided.jobs.engine import Engine
from guided.jobs.job import Job
from guided.jobs.outcomes import Outcome
from guided.jobs.retries import Refusals, avoid
from guided.jobs.settings import DEFAULT_MAX_TOKENS, Settings
from guided.schema.constraint import JsonSchema

_LEAST_PIECE = 32


@dataclass(eq=False)
class _Text:
    number: int
    place: str
    text: str
    pieces: list[Piece] = field(default_factory=list)
    unread: int = 0
    refusals: Refusals = field(default_factory=Refusals)
    # What a validator refused. If no retry does better, it may pass without those parts.
    spare: Callable[[], Outcome] | None = None


class Extract(Job):
    def __init__(self, engine: Engine, texts: object, schema: object, settings: Settings) -> None:
        super().__init__(engine, _listed(texts), settings)
        self._reader, constraint = _reader_of(self, schema)
        questions = engine.memo.get((questions_of, constraint), lambda: questions_of(constraint))
        examples = written_examples(self.maker.examples, self._reader)
        options, memo = settings.chat_template_kwargs, engine.memo
        self._prompts = Prompts(engine.target, questions, settings.system, examples, options, memo)
        self._reader = self._reader if engine.orders_keys else self._reader.in_any_order()
        assert self._reader.constraint is not None
        self._questions, self._is_valid = questions, partial(accepts, self._reader.constraint)
        if settings.check is not None:
            require_plain(settings.check)
        for number, (place, text) in enumerate(self.prompts.items()):
            try:
                _check_text(text, place.replace("prompt", "text"))
            except GuidedError as error:
                if not settings.return_exceptions:
                    raise
                self.outcomes[number] = Outcome(error=error)
        self._bare = self._prompts.encode("", "the schema's description, with the examples,")
        self._piece_tokens = self._find_piece_tokens()
        self.call = AskingCall(settings, engine, self._prompts, self._bare.length)
        self._waiting, self._running = deque[Piece](), set[Piece]()
        self._begun: dict[int, _Text] = {}

    def _find_piece_tokens(self) -> int | None:
        """A piece leaves as much room for the answer as it takes itself."""
        longest, asked = self.engine.target.longest_prompt, self.settings.piece_tokens
        size = asked or default_size(self._questions.place, longest)
        if longest is None or size is None:
            return size
        taken = self._prompts.size(self._bare)
        if (room := (longest - taken) // 2) < _LEAST_PIECE:
            raise GuidedError(
                f"the description of the schema and the examples take {taken:,} of "
                f"the model's {longest + 1:,} tokens, which leaves no room for a text"
            )
        return min(size, room)

    def steps(self) -> Generator[object, None, None]:
        texts = self._texts()
        write = self.engine.writer([self._longest_request()], self.call)
        try:
            self._admit(texts)
            with contextlib.closing(write(self.call.pending)) as steps:
                for news in steps:
                    for request, output in news:
                        if output.is_done:
                            self._go_on(*self.call.take(request, output))
                    self._admit(texts)
                    yield news
        finally:
            for text in list(self._begun.values()):
                self._release(text)

    def _texts(self) -> Iterator[_Text]:
        for number, (place, text) in enumerate(self.prompts.items()):
            if number not in self.outcomes:
                yield _Text(number, place.replace("prompt", "text"), str(text))

    def _longest_request(self) -> Request:
        """For an engine to pick its loop by. The real ones are made as they are needed."""
        size = max(
            (len(each) for each in self.prompts.values() if isinstance(each, str)), default=0
        )
        tokens = min(self._piece_tokens or size, 2 * size)
        length = self._bare.length + tokens + (1 + self.settings.retries) * DEFAULT_MAX_TOKENS
        length = min(length, self.engine.target.longest_prompt or length)
        return Request(0, Encoded([0] * length, ""), self._questions.whole, tokens)

    def _admit(self, texts: Iterator[_Text]) -> None:
        while self._has_room():
            if self._waiting:
                self._start(self._waiting.popleft())
            elif (text := next(texts, None)) is not None:
                with self._failing(text):
                    self._cut(text)
            else:
                return

    def _has_room(self) -> bool:
        prompts = [each.prompt for each in self._running if each.prompt]
        tokens = sum(each.length - self._bare.length for each in prompts)
        is_few = len(self._running) < self.settings.batch_size
        return is_few and tokens < self.engine.tokens_at_a_time

    @contextlib.contextmanager
    def _failing(self, text: _Text) -> Iterator[None]:
        """One text's error ends that text alone."""
        try:
            yield
        except GuidedError as error:
            outcome = Outcome(error=text.refusals.last(error, self.settings))
            with contextlib.suppress(GuidedError):
                outcome = text.spare() if text.spare else outcome
            self.outcomes[text.number] = outcome
            self._release(text)

    def _release(self, text: _Text) -> None:
        self._begun.pop(text.number, None)
        self._running.difference_update(text.pieces)
        for piece in text.pieces:
            piece.is_needed = False

    def _cut(self, text: _Text) -> None:
        spans, most = [Span(0, len(text.text))], self._piece_tokens
        if most is not None and 4 * len(text.text) > most:  # A token has at least one byte.
            spans = list(pieces_of(text.text, most, partial(self._prompts.count, place=text.place)))
        text.pieces = [Piece(text.number, span, text.text[slice(*span)]) for span in spans]
        self._begun[text.number] = text
        self._queue(text)

    def _queue(self, text: _Text) -> None:
        text.unread = len(text.pieces)
        self._waiting.extendleft(reversed(text.pieces))

    def _start(self, piece: Piece) -> None:
        if (text := self._begun.get(piece.number)) is None:
            return
        self._running.add(piece)
        piece.is_needed, piece.press, piece.first = True, None, None
        with self._failing(text):
            piece.prompt = piece.prompt or self._prompts.encode(piece.text, text.place)
            can_begin = self._prompts.can_begin
            reading = Reading(self._questions, piece.text, self._is_valid)
            at_once = self.settings.together or bool(text.refusals.errors) or not can_begin
            piece.reading = reading.run(at_once, can_begin)
            self.call.ask(piece, next(piece.reading))

    def _go_on(self, piece: Piece, answers: list[Answer]) -> None:
        if not answers or (text := self._begun.get(piece.number)) is None:
            return
        assert piece.reading is not None
        with self._failing(text):
            try:
                self.call.ask(piece, piece.reading.send(answers))
                return
            except StopIteration as stop:
                tree = stop.value
            self._finish_piece(text, piece, tree)

    def _finish_piece(self, text: _Text, piece: Piece, tree: Node) -> None:
        self._running.discard(piece)
        piece.tree, piece.is_needed = tree, len(text.pieces) == 1  # for a retry
        if self.settings.retries:
            piece.written = self._questions.wrapped(tree.write())
        else:
            piece.prompt = None
        judge(tree, piece.text, piece.span.start, self.settings.min_confidence)
        mark_cuts(tree, text.text, piece.span)
        text.unread -= 1
        if not text.unread:
            self._finish_text(text)

    def _finish_text(self, text: _Text) -> None:
        settings, trees = self.settings, [each.tree for each in text.pieces if each.tree]
        root = merge_pieces(trees, self._is_valid, settings.min_confidence)
        press = next((each.press for each in text.pieces if each.press), None)
        is_last = len(text.refusals.errors) >= settings.retries

        def checked(value: object) -> Outcome:
            listed = list_fields(root)
            if not all(each.has_logprobs for each in text.pieces):
                listed = (
                    _without_confidence(listed[0], settings),
                    _without_confidence(listed[1], settings),
                )
            found = Extraction(value, *listed, text.text)
            check = settings.check
            if check is not None and (refusal := refusal_of(check, found, root.write())):
                raise refusal
            return Outcome(found, press=press)

        try:
            value = settle(root, self._reader, drops_refused=is_last)
            if not self._avoids(text, root):
                self.outcomes[text.number] = checked(value)
                self._release(text)
        except InvalidOutputError as error:
            if not (is_last or error.reason):  # A validator's, as a check's has its reason.
                text.spare = lambda: checked(settle(root, self._reader, drops_refused=True))
            if not self._avoids(text, root):
                self._retry(text, root, error)

    def _avoids(self, text: _Text, root: Node) -> bool:
        """Whether it was refused before, and is now being read again for another result."""
        piece, *others = text.pieces
        if others or piece.first is None or piece.detours is None:
            return False
        refusal = text.refusals.of(root.write())
        if refusal is None or not avoid(piece.detours, refusal, *piece.first, self.settings):
            return False
        self._queue(text)
        return True

    def _retry(self, text: _Text, root: Node, error: InvalidOutputError) -> None:
        text.refusals.add(error, root.write(), is_text=False)
        if error.attempts > self.settings.retries:
            raise error
        for piece in text.pieces:
            assert piece.prompt is not None
            piece.detours = Detours()
            piece.prompt = self._corrections.corrected(
                piece.prompt, piece.written, None, text.refusals.words, self._bare
            )
        self._queue(text)

    @cached_property
    def _corrections(self) -> Corrections:
        return Corrections(self.engine.target, self.settings.chat_template_kwargs, False)


def _without_confidence(fields: dict[str, Field], settings: Settings) -> dict[str, Field]:
    cause = "the server does not give the model's logprobs from before the mask"
    if settings.min_confidence:
        raise GuidedError(f"{cause}, so min_confidence has nothing to go by")
    warnings.warn(f"{cause}, so values have no confidence", stacklevel=1)
    return {place: each.without_confidence() for place, each in fields.items()}


def _reader_of(job: Job, schema: Any) -> tuple[Reader, JsonSchema]:
    """The caller never sees the text, so its white space is guided's to choose."""
    if isinstance(schema, JsonSchema):
        names = ("undeclared_keys", "property_order", "lenient", "documents")
        options = {name: getattr(schema, name) for name in names}
        reader: Reader = JsonReader(JsonSchema(schema.schema, **options))
    else:
        reader = job.maker.reader(schema)
    if not isinstance(reader, JsonReader) or not isinstance(reader.constraint, JsonSchema):
        raise ConstraintError(
            f"extract takes a type, a schema as a dict or a guided.JsonSchema, not {brief(schema)}"
        )
    job.maker.warn_of_notes([schema], stacklevel=4)
    return reader, reader.constraint


def _listed(texts: object) -> str | Iterable[object]:
    try:
        return listed(texts)
    except GuidedError as error:
        kind = str(error).rpartition(", not ")[2]
        raise GuidedError(f"texts must be a string or an iterable of strings, not {kind}") from None


def _check_text(text: object, place: str) -> None:
    if not isinstance(text, str):
        raise GuidedError(f"{place} must be a string, not {brief(text)}")
    check_unicode(text, place)
