"""Turns the questions about pieces of texts into requests, and gathers their answers."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from itertools import count

from guided.chat.prompts import Encoded
from guided.chat.requests import Request
from guided.decoding.detours import Detours
from guided.decoding.generation import Generation
from guided.decoding.outputs import Output
from guided.decoding.prefixes import common_length
from guided.decoding.sampling import Sampler
from guided.extraction.fields import Span
from guided.extraction.nodes import Node
from guided.extraction.prompts import Prompts
from guided.extraction.quoting import Quoting
from guided.extraction.reading import Answer, Asking, Question
from guided.jobs.engine import Call, Engine
from guided.jobs.outcomes import Press, read_outcome
from guided.jobs.settings import Settings

_QUESTIONS_A_TEXT = 4  # that run at once, on average


@dataclass(eq=False)
class Piece:
    number: int  # of its text
    span: Span
    text: str
    prompt: Encoded | None = None  # with the corrections so far, while it may be needed
    is_needed: bool = False  # More questions may begin with its prompt.
    reading: Asking | None = None
    tree: Node | None = None
    has_logprobs: bool = True  # in all its answers, which a server may fail to give
    written: str = ""  # by the model, last time
    press: Press | None = None  # if a limit ended an answer that was repeating
    detours: Detours | None = None  # for the first answer of a retry
    first: tuple[Request, Output] | None = None  # that answer


@dataclass(eq=False)
class _Round:
    """The questions about a piece that run together."""

    piece: Piece
    questions: dict[int, Question]  # by the number of each request
    shared: int  # tokens of their prompts
    answers: dict[int, Answer] = field(default_factory=dict)


class AskingCall(Call):
    """`bare` is the length of a prompt with no text."""

    def __init__(self, settings: Settings, engine: Engine, prompts: Prompts, bare: int) -> None:
        super().__init__(settings)
        self.has_logprobs, self.most_running = True, settings.batch_size * _QUESTIONS_A_TEXT
        self.pending = deque[Request]()
        self._target, self._prompts, self._bare = engine.target, prompts, bare
        self._rounds: dict[int, _Round] = {}
        self._numbers = count()

    def ask(self, piece: Piece, questions: list[Question]) -> None:
        assert piece.prompt is not None
        prompts = [self._prompts.begun(piece.prompt, each.begun) for each in questions]
        first = prompts[0].token_ids or []
        shared = min(common_length(first, each.token_ids or [], len(first) - 1) for each in prompts)
        numbered = {next(self._numbers): each for each in questions}
        self._rounds |= dict.fromkeys(numbered, _Round(piece, numbered, shared))
        extra = 2 * max(piece.prompt.length - self._bare, 0)  # A long text has more to list.
        self.pending.extend(
            Request(number, prompt, question.reader, extra)
            for (number, question), prompt in zip(numbered.items(), prompts, strict=True)
        )

    def take(self, request: Request, output: Output) -> tuple[Piece, list[Answer]]:
        """The answers come when all those of a round are there."""
        round_ = self._rounds.pop(request.number)
        piece, error = round_.piece, read_outcome(output, request.reader, self.settings).error
        round_.answers[request.number] = answer = Answer(output, error)
        piece.has_logprobs &= output.logprobs is not None or output.error is not None
        if answer.is_repeating:
            piece.press = Press(len(output.token_ids) - 1, output.limit, True)
        if piece.detours is not None:
            piece.first = piece.first or (request, output)
        is_over = len(round_.answers) == len(round_.questions)
        return piece, [round_.answers[n] for n in round_.questions] if is_over else []

    def sampler(self, request: Request) -> Sampler:
        round_, target = self._rounds[request.number], self._target
        piece, (_, _, place, may_go) = round_.piece, round_.questions[request.number]
        length = 0 if target.has_encoder else request.prompt.length
        usual = Quoting(piece.text, target.vocabulary, place, may_go, length)
        return usual if piece.detours is None or piece.first else piece.detours.sampler(usual)

    def prepare(self, request: Request, task: Generation) -> None:
        round_ = self._rounds[request.number]
        piece = round_.piece
        task.ends_when_whole, task.shared = True, round_.shared
        if request.number == next(iter(round_.questions)):
            task.is_prefix_needed = lambda: piece.is_needed
