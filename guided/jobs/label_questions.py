"""How a model is asked for a prompt's label. `scripts/bench labels` measures these ways."""

from __future__ import annotations

import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from guided.chat import chats
from guided.chat.chats import Chat
from guided.chat.descriptions import describe_labels
from guided.chat.examples import Example
from guided.chat.prompts import Prompt
from guided.chat.requests import LabelQuestion, Request, Requests
from guided.chat.short_values import ANSWER_IS
from guided.decoding.endings import Endings
from guided.errors import GuidedError
from guided.jobs.engine import Engine
from guided.jobs.labels import in_words, is_answer, is_telling, meanings_of, texts_of
from guided.jobs.settings import Settings

# From a longer list, a small model picks by a label's place more than by the text.
_FEW = 8
_MOST_LISTED = 200
_ABOUT, _IT_IS_ABOUT = "What is this about, in a few words?", 'It is about "'
_CLOSINGS = ('".', '"', '."')
_WRITE, _ANY_TOPIC = "Write a short text about: ", "anything"
_EXAMPLE_CHARACTERS = 200  # that stand for the meaning of a label that is only a code
_BLANKS = ("N/A", "", "[MASK]")
_JUMBLES, _JUMBLE_WORDS = 4, 10
_PROBE = "the prompt that measures the model's bias"


@dataclass(frozen=True, eq=False)
class Way:
    """To ask for a label."""

    question: LabelQuestion
    spellings: Sequence[str]
    is_listed: bool


class Asking(NamedTuple):
    """One prompt, asked in one way."""

    request: Request
    way: Way
    endings: Endings
    probes: Sequence[Request] = ()  # the same request with no content; none if it is not corrected


class Plan(NamedTuple):
    """For one prompt. The first asking weighs all labels, and the rest only the likeliest."""

    first: Asking
    second: Asking | None = None
    text: str = ""  # to be scored as a text about each label; empty if it is not


class Questions:
    """Those of one call."""

    def __init__(self, engine: Engine, maker: Requests, labels: object, settings: Settings) -> None:
        self._engine, self._maker, self._settings = engine, maker, settings
        texts = texts_of(labels)
        self.labels, self._texts = list(texts), list(texts.values())
        self.none = self.labels.index(None) if None in texts else None
        self._meanings = list(meanings_of(labels, texts).values())
        self._words = in_words(self._texts)
        numbers = {text: number for number, text in enumerate(self._texts)}
        self._examples = [(each, numbers[each.text]) for each in maker.examples.labelled(texts)]
        self.example_counts = Counter(number for _, number in self._examples)
        # The caller's system message is about giving labels, and not about writing texts.
        options = settings.chat_template_kwargs
        self._topic_maker = Requests(engine.target, False, options=options, memo=engine.memo)
        self._endings: dict[tuple[Way, str], Endings] = {}
        self._probes: dict[tuple[Way, str], list[Request]] = {}
        self._topic_requests: dict[int, Request] = {}

    def plan(self, number: int, place: str, prompt: Prompt) -> Plan:
        maker, describe = self._maker, self._settings.describe
        pending = maker.pending(place, prompt)
        chat = chats.as_chat(prompt)
        instructions, turns = chat[: (at := chats.instructions_in(chat))], chat[at:]

        def ask(way: Way, is_corrected: bool = True) -> Asking:
            request = maker.for_labels(number, pending, way.question)
            probes = self._probes_after(instructions, way) if is_corrected else ()
            return Asking(request, way, self._spelled(way, request), probes)

        if not (self._settings.calibrate and maker.is_open(pending)):
            return Plan(ask(self._as_given, is_corrected=False))
        text = _text_of(turns)
        is_own_question = self._names_labels(text)
        if len(turns) > 1 or describe is False or is_own_question or not self._topics:
            text = ""
        if describe is False or not pending.chat:
            # No probe has the caller's own list, which takes most of the bias away.
            return Plan(ask(self._as_given, is_corrected=not is_own_question), text=text)
        if describe or is_own_question or len(self.labels) <= _FEW or not self._are_telling:
            return Plan(ask(self._listed), text=text)
        first, has_list = ask(self._unlisted), len(self.labels) <= _MOST_LISTED
        try:
            return Plan(first, ask(self._listed) if has_list else None, text)
        except GuidedError as error:
            if not error.is_too_long:
                raise
            return Plan(first, text=text)

    def topic_request(self, label: int) -> Request:
        """Asks for a text about a label."""
        if label not in self._topic_requests:
            maker, place = self._topic_maker, f"the prompt for a text about {self._texts[label]!r}"
            pending = maker.pending(place, self._asking_for(label))
            self._topic_requests[label] = maker.for_labels(0, pending, self._reversed)
        return self._topic_requests[label]

    @cached_property
    def _as_given(self) -> Way:
        """With no lead, and the labels in the caller's spelling."""
        examples = [each for each, _ in self._examples]
        words = describe_labels(dict(zip(self._texts, self._meanings, strict=True)))
        return Way(LabelQuestion(examples, words, any(self._meanings)), self._texts, False)

    @cached_property
    def _listed(self) -> Way:
        lead = f'{ANSWER_IS} "'
        examples = [each._replace(text=f'{lead}{self._words[n]}".') for each, n in self._examples]
        words = describe_labels(dict(zip(self._words, self._meanings, strict=True)))
        return Way(LabelQuestion(examples, words, lead=lead), self._words, True)

    @cached_property
    def _unlisted(self) -> Way:
        examples = [
            each._replace(
                chat=chats.with_words(each.chat, each.place, after=_ABOUT),
                text=f'{_IT_IS_ABOUT}{self._words[number]}".',
            )
            for each, number in self._examples
        ]
        return Way(LabelQuestion(examples, after=_ABOUT, lead=_IT_IS_ABOUT), self._words, False)

    @cached_property
    def _reversed(self) -> LabelQuestion:
        examples = [
            Example(each.place, [{"role": "user", "content": self._asking_for(number)}], None, text)
            for each, number in self._examples
            if (text := _text_of(each.chat))
        ]
        return LabelQuestion(examples)

    def _asking_for(self, label: int) -> str:
        return f"{_WRITE}{self._topics[label]}"

    @cached_property
    def _are_telling(self) -> bool:
        return _most([is_telling(each) for each in self._named])

    @cached_property
    def _named(self) -> list[str]:
        return [w for label, w in zip(self.labels, self._words, strict=True) if label is not None]

    @cached_property
    def _topics(self) -> list[str]:
        """What each label's texts are about. Empty if the labels do not tell."""
        topics, are_known = [], []
        for number, label in enumerate(self.labels):
            words, meaning = self._words[number], self._meanings[number]
            is_word = is_telling(words := _ANY_TOPIC if label is None else words)
            if not (is_word or meaning or is_answer(words)):
                own = (_text_of(each.chat) for each, n in self._examples if n == number)
                meaning = " ".join(own)[:_EXAMPLE_CHARACTERS]
            meaning = " ".join(meaning.split())
            topics.append(f"{words} ({meaning})" if is_word and meaning else meaning or words)
            are_known += [is_word or bool(meaning)] * (label is not None)
        return topics if _most(are_known) else []

    def _names_labels(self, text: str) -> bool:
        """A prompt that has a third of the labels in it is taken to ask its own question."""
        words = f" {_plain(text)} "
        return 3 * sum(each in words for each in self._plain_names) >= max(len(self._named), 1)

    @cached_property
    def _plain_names(self) -> list[str]:
        return [f" {_plain(each)} " for each in self._named if is_telling(each)]

    def _probes_after(self, instructions: Chat, way: Way) -> list[Request]:
        if (key := (way, repr(instructions))) not in self._probes:
            maker, probes = self._maker, []
            for text in _BLANKS if way.is_listed else self._stand_ins:
                chat = [*instructions, {"role": "user", "content": text}]
                pending = maker.pending(_PROBE, chat if maker.has_template else text or "-")
                probes.append(maker.for_labels(0, pending, way.question))
            self._probes[key] = probes
        return self._probes[key]

    @cached_property
    def _stand_ins(self) -> Sequence[str]:
        """Jumbles of many labels' words have the subject of the texts, and favour no one label."""
        if len(self.labels) <= _FEW:
            return _BLANKS
        words, generator = sorted(" ".join(self._named).split()), random.Random(0)
        count = min(_JUMBLE_WORDS, len(words))
        return [*_BLANKS[:2], *(" ".join(generator.sample(words, count)) for _ in range(_JUMBLES))]

    def _spelled(self, way: Way, request: Request) -> Endings:
        if (key := (way, request.label_lead)) in self._endings:
            return self._endings[key]
        maker, target, spellings = self._maker, self._engine.target, []
        closing = _CLOSINGS[0] if way.question.lead else ""
        for text in way.spellings:
            token_ids = tuple(self._engine.label_ids(maker, request, text, closing))
            spellings.append(token_ids)
            if getattr(target.tokenizer, "unk_token_id", None) in token_ids or not token_ids:
                raise GuidedError(f"the tokenizer cannot spell the label {text!r}")
        if len(set(spellings)) < len(spellings):
            raise GuidedError("the tokenizer spells two labels alike, so it cannot tell them apart")
        ends = list(target.vocabulary.eos_token_ids)
        if way.question.lead:
            # After a word, since some tokenizers put a space before a text.
            word = maker.text_ids("a", _PROBE)
            closings = (maker.text_ids(f"a{each}", _PROBE)[len(word) :] for each in _CLOSINGS)
            ends += {each[0]: None for each in closings if len(each) == 1}
        return self._endings.setdefault(key, Endings(spellings, ends))


def _text_of(chat: Chat) -> str:
    return "\n".join(chats.texts_of(chat)).strip()


def _most(answers: Sequence[bool]) -> bool:
    return 3 * sum(answers) > 2 * len(answers)


def _plain(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))
