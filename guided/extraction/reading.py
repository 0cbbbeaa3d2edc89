"""Asks a model the questions about one piece of a text, and puts its answers into one tree."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Generator
from typing import NamedTuple, TypeAlias

from guided.chat.readers import Reader
from guided.decoding.outputs import Output
from guided.extraction.nodes import Node, parse, quoted
from guided.extraction.places import Place
from guided.extraction.probabilities import Written
from guided.extraction.questions import Questions, any_scalar
from guided.extraction.spans import Wanted, locate
from guided.text.conversions import IN_FIGURES, conversions

_DATE = re.compile(r'"\d{4}-\d\d-\d\d"')


class Question(NamedTuple):
    begun: str  # the start of the model's turn
    reader: Reader
    place: Place  # of the value that it is to write
    may_go: bool


class Answer(NamedTuple):
    output: Output
    error: Exception | None  # why it is not whole

    @property
    def is_repeating(self) -> bool:
        return bool(getattr(self.error, "is_repeating", False))


# Yields questions that can run together, and is sent their answers.
Asking: TypeAlias = Generator[list[Question], list[Answer], Node]


class Reading:
    """`is_valid` is for a whole document."""

    def __init__(self, questions: Questions, text: str, is_valid: Callable[[str], bool]) -> None:
        self._questions, self._text, self._is_valid = questions, text, is_valid
        self._overruled: dict[Node, str] = {}  # with the model's turn up to each
        self._cut_off: Exception | None = None

    def run(self, at_once: bool, can_go_back: bool) -> Asking:
        """With `at_once`, the schema is not divided."""
        root = yield from self._written(at_once)
        is_valid = self._is_valid(root.write())
        if not (is_valid or at_once or self._cut_off):  # Its parts were not independent after all.
            self._overruled.clear()
            root = yield from self._written(at_once=True)
            is_valid = self._is_valid(root.write())
        if self._cut_off is not None and not is_valid:
            raise self._cut_off
        unconverted = [each for each in root.leaves() if each not in self._overruled]
        if can_go_back and self._overruled:
            anything = Place(())
            asked = [
                Question(each, any_scalar(), anything, False) for each in self._overruled.values()
            ]
            for node, answer in zip(list(self._overruled), (yield asked), strict=True):
                if answer.error is None:
                    self._convert(root, node, _parsed(Written(answer.output), anything))
        self._check_orders(root, unconverted)
        root.children = root.kept
        return root

    def _written(self, at_once: bool) -> Asking:
        questions, place = self._questions, self._questions.place
        first = questions.whole if at_once else questions.first
        root = Node("{", place)
        if first is not None:
            question = Question(questions.opening, first, place, place.is_nullable)
            (answer,) = yield [question]
            root = self._tree(question, answer)
        asked = [] if at_once or root.text != "{" else self._optional_questions(root)
        if asked:
            self._add_optional(root, asked, (yield asked))
        return root

    def _optional_questions(self, root: Node) -> list[Question]:
        begun = f"{self._questions.opening} {{".lstrip() + root.write_children()
        begun += ", " * bool(root.children)
        return [
            Question(f"{begun}{quoted(key)}:", reader, root.place.member(key), True)
            for key, reader in self._questions.optional.items()
        ]

    def _add_optional(self, root: Node, asked: list[Question], answers: list[Answer]) -> None:
        for key, question, answer in zip(self._questions.optional, asked, answers, strict=True):
            root.children.append(node := self._tree(question, answer))
            node.key = key
        root.children.sort(key=lambda each: root.place.rank(each.key or ""))
        root.find_optional()
        for each in root.children:  # Null is how the model says that a key has no value.
            each.is_dropped = each.is_optional and each.value is None

    def _tree(self, question: Question, answer: Answer) -> Node:
        """A small model may repeat itself for ever. What it finished before that is its answer."""
        if answer.error is not None and not answer.is_repeating:
            raise answer.error
        self._cut_off = self._cut_off or answer.error
        written = Written(answer.output)
        root, data = _parsed(written, question.place), written.data
        for node in root.leaves():
            if node.was_forced and node.place.is_converted:
                self._overruled[node] = question.begun + data[: node.start].decode().rstrip(" ")
        return root

    def _check_orders(self, root: Node, leaves: list[Node]) -> None:
        """A model that reads 05/04/2025 by itself is as sure of a wrong order as of a right one."""
        dates = [each for each in leaves if each.place.is_converted and _DATE.fullmatch(each.text)]
        dates = [each for each in dates if each.is_quoted]
        spans = locate(self._text, [Wanted((each.key or "",), each.value) for each in dates])
        for node, span in zip(dates, spans, strict=True):
            if span and IN_FIGURES.fullmatch(words := self._text[slice(*span)]):
                said = Node(quoted(words), node.place, probability=node.probability)
                node.probability = 0
                self._convert(root, node, said)
                node.probability = node.probability or said.probability

    def _convert(self, root: Node, node: Node, said: Node) -> None:
        """Take what the model says with no mask, such as "13/04/2025", in the schema's spelling."""
        if said.is_blank or isinstance(said.value, bool):
            return
        first, was_dropped = node.text, node.is_dropped
        node.is_dropped = False
        for kind in conversions(
            said.value if isinstance(said.value, str) else said.text, self._text
        ):
            valid = [each for each in kind if self._is_valid(_with(root, node, each))]
            if valid:
                same = [each for each in valid if _is_same(each, first)]
                # The model's own spelling of a number settles it. That of a date is a guess.
                rest = [each for each in valid if each not in same and _DATE.match(each)]
                node.text, *others = same + rest if same else valid
                # Two spellings of one value share its probability.
                chance = said.probability + node.probability * bool(same and said.text != first)
                node.probability = min(chance, 1) / (1 + len(others))
                node.was_forced = said.was_forced
                node.rivals = [
                    Node(each, node.place, confidence=node.probability) for each in others
                ]
                return
        node.text, node.is_dropped = first, was_dropped


def _with(root: Node, node: Node, text: str) -> str:
    node.text = text
    return root.write()


def _is_same(one: str, other: str) -> bool:
    return bool(json.loads(one) == json.loads(other))


def _parsed(written: Written, place: Place) -> Node:
    root = parse(written.data, place)
    if root is None or not _finish(root, len(written.data)):
        return Node("null", place, probability=0)
    written.weigh(root)
    return root


def _finish(node: Node, end: int) -> bool:
    """Take out the item or the value in which the output ends. False if that is the node itself."""
    if not node.is_container:  # Only the next byte says that a number or a word is whole.
        return not node.is_open and (node.end < end or node.text[0] == '"' or node.text == "null")
    if node.is_open and node.children:
        last = node.children[-1]
        if (node.text == "[" and last.is_open) or not _finish(last, end):
            node.children.pop()
    return True
