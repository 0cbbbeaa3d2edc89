"""From texts to records, with a confidence and a span for each value."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from typing import Any

from guided.chat.corrections import Corrections
from guided.chat.prompts import Encoded
from guided.chat.readers import JsonReader, Reader
from guided.chat.requests import Request
from guided.composition.rest import accepts
from guided.decoding.generation import Generation
from guided.decoding.outputs import Output
from guided.decoding.prefixes import common_length
from guided.decoding.sampling import Sampler
from guided.errors import ConstraintError, GuidedError, InvalidOutputError, brief
from guided.extraction.dropping import settle, without_refused
from guided.extraction.fields import Span
from guided.extraction.listing import list_fields
from guided.extraction.merging import merge
from guided.extraction.nodes import Node
from guided.extraction.pieces import pieces_of
from guided.extraction.prompts import Prompts, written_examples
from guided.extraction.questions import questions_of
from guided.extraction.quoting import Quoting
from guided.extraction.reading import Answer, Asking, Question, Reading
from guided.extraction.result import Extraction
from guided.extraction.support import judge
from guided.jobs.checks import reason_of, refusal_of, require_plain
from guided.jobs.engine import Call, Engine
from guided.jobs.job import Job
from guided.jobs.outcomes import Outcome, read_outcome
from guided.jobs.retries import REFUSAL
from guided.jobs.settings import DEFAULT_MAX_TOKENS, Settings
from guided.schema.constraint import JsonSchema

_TOKENS_AT_A_TIME = 8192  # of the pieces that are being read, beyond the first
_QUESTIONS_A_TEXT = 4  # that run at once, on average
_LEAST_PIECE = 32


@dataclass(eq=False)
class _Text:
    number: int
    place: str
    text: str
    pieces: list[_Piece] = field(default_factory=list)
    unread: int = 0
    refusals: int = 0


@dataclass(eq=False)
class _Piece:
    whole: _Text
    span: Span
    prompt: Encoded | None = None  # with the corrections so far, while it may be needed
    written: str = ""  # by the model, last time
    tree: Node | None = None
    is_over: bool = False

    @property
    def text(self) -> str:
        return self.whole.text[self.span.start : self.span.end]


@dataclass(eq=False)
class _Round:
    """The questions about a piece that run together."""

    piece: _Piece
    reading: Asking
    questions: dict[int, Question]  # by the number of each request
    shared: int  # tokens of their prompts
    answers: dict[int, Answer] = field(default_factory=dict)


class _Call(Call):
    def __init__(self, settings: Settings, engine: Engine) -> None:
        super().__init__(settings)
        self.has_logprobs, self.most_running = True, settings.batch_size * _QUESTIONS_A_TEXT
        self.rounds: dict[int, _Round] = {}
        self._target = engine.target

    def sampler(self, request: Request) -> Sampler:
        round_, target = self.rounds[request.number], self._target
        _, _, place, may_go = round_.questions[request.number]
        length = 0 if target.has_encoder else request.prompt.length
        return Quoting(round_.piece.text, target.vocabulary, place, may_go, length)

    def prepare(self, request: Request, task: Generation) -> None:
        round_ = self.rounds[request.number]
        piece = round_.piece
        task.ends_when_whole, task.shared = True, round_.shared
        if request.number == next(iter(round_.questions)):
            task.is_prefix_needed = lambda: not piece.is_over


class Extract(Job):
    def __init__(self, engine: Engine, texts: object, schema: object, settings: Settings) -> None:
        super().__init__(engine, texts, settings)
        self._reader, constraint = _reader_of(self, schema)
        questions = engine.memo.get((questions_of, constraint), lambda: questions_of(constraint))
        examples = written_examples(self.maker.examples, self._reader)
        options, memo = settings.chat_template_kwargs, engine.memo
        self._prompts = Prompts(engine.target, questions, settings.system, examples, options, memo)
        self._questions, self._is_valid = questions, partial(accepts, constraint)
        if settings.check is not None:
            require_plain(settings.check)
        for number, (place, text) in enumerate(self.prompts.items()):
            if (error := _fault_in(text, place)) is not None:
                if not settings.return_exceptions:
                    raise error
                self.outcomes[number] = Outcome(error=error)
        self._bare = self._prompts.encode("", "the description of the schema and the examples")
        self._piece_tokens = self._find_piece_tokens()
        self.call = _Call(settings, engine)
        self._pending, self._numbers = deque[Request](), count()
        self._waiting, self._running = deque[_Piece](), set[_Piece]()

    def _find_piece_tokens(self) -> int | None:
        """A piece leaves as much room for the answer as it takes itself."""
        longest, asked = self.engine.target.longest_prompt, self.settings.piece_tokens
        if longest is None:
            return asked
        if (room := (longest - self._bare.length) // 2) < _LEAST_PIECE:
            raise GuidedError(
                f"the description of the schema and the examples take {self._bare.length:,} of "
                f"the model's {longest + 1:,} tokens, which leaves no room for a text"
            )
        return min(asked or longest // 4, room)

    def steps(self) -> Generator[object, None, None]:
        texts = self._texts()
        write = self.engine.writer([self._longest_request()], self.call)
        try:
            self._admit(texts)
            with contextlib.closing(write(self._pending)) as steps:
                for news in steps:
                    for request, output in news:
                        if output.is_done:
                            self._take(request, output)
                    self._admit(texts)
                    yield news
        finally:
            for piece in self._running:
                piece.is_over = True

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
        return len(self._running) < self.settings.batch_size and tokens < _TOKENS_AT_A_TIME

    @contextlib.contextmanager
    def _failing(self, text: _Text) -> Iterator[None]:
        """One text's error ends that text alone."""
        try:
            yield
        except GuidedError as error:
            self.outcomes.setdefault(text.number, Outcome(error=error))
            for piece in text.pieces:
                self._retire(piece)

    def _cut(self, text: _Text) -> None:
        spans, most = [Span(0, len(text.text))], self._piece_tokens
        if most is not None and 4 * len(text.text) > most:  # A token has at least one byte.
            spans = list(pieces_of(text.text, most, partial(self._prompts.count, place=text.place)))
        text.pieces, text.unread = [_Piece(text, span) for span in spans], len(spans)
        self._waiting.extend(text.pieces)

    def _start(self, piece: _Piece) -> None:
        text = piece.whole
        if text.number in self.outcomes:
            return
        self._running.add(piece)
        with self._failing(text):
            piece.prompt = piece.prompt or self._prompts.encode(piece.text, text.place)
            # An encoder's prompt cannot hold the start of an answer.
            can_begin = not self.engine.target.has_encoder
            reading = Reading(self._questions, piece.text, self._is_valid)
            steps = reading.run(at_once=bool(text.refusals) or not can_begin, can_go_back=can_begin)
            self._ask(piece, steps, next(steps))

    def _ask(self, piece: _Piece, steps: Asking, questions: list[Question]) -> None:
        assert piece.prompt is not None
        prompts = [self._prompts.begun(piece.prompt, each.begun) for each in questions]
        first, *others = (each.token_ids or [] for each in prompts)
        shared = min((common_length(first, each, len(first)) for each in others), default=0)
        numbered = {next(self._numbers): each for each in questions}
        self.call.rounds |= dict.fromkeys(numbered, _Round(piece, steps, numbered, shared))
        extra = 2 * max(piece.prompt.length - self._bare.length, 0)  # A long text has more to list.
        self._pending.extend(
            Request(number, prompt, question.reader, extra)
            for (number, question), prompt in zip(numbered.items(), prompts, strict=True)
        )

    def _take(self, request: Request, output: Output) -> None:
        round_ = self.call.rounds.pop(request.number)
        error = read_outcome(output, request.reader, self.settings).error
        round_.answers[request.number] = Answer(output, error)
        piece = round_.piece
        if len(round_.answers) < len(round_.questions) or piece.is_over:
            return
        with self._failing(piece.whole):
            try:
                questions = round_.reading.send([round_.answers[n] for n in round_.questions])
            except StopIteration as stop:
                self._finish_piece(piece, stop.value)
            else:
                self._ask(piece, round_.reading, questions)

    def _retire(self, piece: _Piece) -> None:
        piece.is_over = True
        self._running.discard(piece)

    def _finish_piece(self, piece: _Piece, tree: Node) -> None:
        self._retire(piece)
        text, questions = piece.whole, self._questions
        piece.tree, piece.written = tree, tree.write()
        if questions.wrapper is not None:
            piece.written = f"{questions.opening} {piece.written}}}"
        if not self.settings.retries:
            piece.prompt = None
        judge(tree, piece.text, piece.span.start, self.settings.min_confidence)
        text.unread -= 1
        if not text.unread:
            self._finish_text(text)

    def _finish_text(self, text: _Text) -> None:
        root, check = merge([each.tree for each in text.pieces if each.tree]), self.settings.check
        may_retry = text.refusals < self.settings.retries
        try:
            try:
                value = settle(root, self._reader)
            except InvalidOutputError as error:
                if may_retry:
                    raise
                value = without_refused(root, self._reader, error)
            found = Extraction(value, *list_fields(root), text.text)
            if check is not None and (refusal := refusal_of(check, found, root.write())):
                raise refusal
        except InvalidOutputError as error:
            text.refusals = error.attempts = text.refusals + 1
            error.reason = reason_of(error)
            if not may_retry:
                raise
            self._retry(text, error)
        else:
            self.outcomes[text.number] = Outcome(found)

    def _retry(self, text: _Text, error: InvalidOutputError) -> None:
        words, pieces = REFUSAL.format(error.reason), []
        for piece in text.pieces:
            assert piece.prompt is not None
            try:
                prompt = self._corrections.corrected(
                    piece.prompt, piece.written, None, words, self._bare
                )
            except GuidedError as obstacle:
                error.args = (f"{error}. The next attempt failed: {obstacle}",)
                raise error from error.__cause__
            pieces.append(_Piece(text, piece.span, prompt))
        text.pieces, text.unread = pieces, len(pieces)
        self._waiting.extendleft(reversed(pieces))

    @cached_property
    def _corrections(self) -> Corrections:
        return Corrections(self.engine.target, self.settings.chat_template_kwargs, False)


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


def _fault_in(text: object, place: str) -> GuidedError | None:
    place = place.replace("prompt", "text")
    if not isinstance(text, str):
        return GuidedError(f"{place} must be a string, not {brief(text)}")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        return GuidedError(f"{place} is not valid Unicode: it has {text[error.start]!r}")
    return None
