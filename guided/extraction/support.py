"""Finds each value in the text, gives it a confidence, and says whether the text supports it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from decimal import Decimal
from statistics import fmean

from guided.extraction.fields import Span
from guided.extraction.nodes import Node, quoted
from guided.extraction.spans import Wanted, locate
from guided.text.tokens import fold

MIN_CONFIDENCE = 0.15
_LEAST_FOR_A_RECORD = 0.4
_IF_NOT_FOUND, _IF_TAKEN, _IF_REPEATED = 0.01, 0.5, 0.05
# A value that the model is this sure of may share its words: a total may well be the subtotal.
_SURE = 0.95
_WORDS_OF_A_PASSAGE = 6
_ASTRAY = 4  # items in a row


def judge(root: Node, text: str, offset: int, min_confidence: float | None) -> None:
    """`text` is the piece that begins at `offset`."""
    scalars = [(path, node) for path, node in root.walk() if _may_have_span(node)]
    wanted = [Wanted(path, _exact(node), node.place.words) for path, node in scalars]
    for (_, node), span in zip(scalars, locate(text, wanted), strict=True):
        node.span = span and Span(span.start + offset, span.end + offset)
        _respell(node, text[slice(*span)] if span else "")
    for _, node in root.walk():
        node.is_supported = node.span is not None or not node.is_quoted
        node.confidence = node.probability * (1 if node.is_supported else _IF_NOT_FOUND)
    for items in [node for _, node in root.walk() if node.text == "["]:
        for node in [each for item in _find_repeats(items) for each in item.leaves()]:
            node.confidence, node.is_supported = node.confidence * _IF_REPEATED, False
    for _, node in root.walk():
        if node is root or node.text == "{":
            _share_spans(list(_own_values(node)))
    decide(root, min_confidence)


def has_gone_astray(items: Node, text: str) -> bool:
    """Whether the last items of a list are all inventions, or repeats that are partly so."""
    if len(items.children) < _ASTRAY:
        return False
    judge(items, text, 0, None)
    written = [each.write() for each in items.children]

    def is_astray(number: int) -> bool:
        found = [each.is_supported for each in items.children[number].leaves() if each.is_quoted]
        return not all(found) and (not any(found) or written[number] in written[:number])

    return all(map(is_astray, range(len(written) - _ASTRAY, len(written))))


def _respell(node: Node, words: str) -> None:
    """Small models drop accents, and a name without them is another name."""
    value = node.value
    if isinstance(value, str) and node.is_quoted and node.place.is_plain_text:
        is_other = len(value) == len(words) and value.lower() != words.lower()
        if is_other and not words.isascii() and fold(value) == fold(words):
            node.text = quoted(words)


def _may_have_span(node: Node) -> bool:
    return not (node.is_container or node.is_blank or isinstance(node.value, bool))


def _exact(node: Node) -> str | Decimal:
    return node.value if isinstance(node.value, str) else Decimal(node.text)


def _own_values(node: Node) -> Iterator[Node]:
    """The quoted values of an object and of its lists, and not those of other objects in it."""
    for child in node.children:
        if child.text == "[":
            yield from _own_values(child)
        elif child.is_quoted and child.is_supported and not _is_passage(child):
            yield child


def _is_passage(node: Node) -> bool:
    """One that has to be there may well hold the other values."""
    return not node.may_go and len(node.text.split()) >= _WORDS_OF_A_PASSAGE


def _share_spans(values: list[Node]) -> None:
    """One span is for one key. The likeliest value keeps it, and each rival costs confidence."""
    values.sort(key=lambda each: each.span or ())
    rivals: dict[Node, list[Node]] = {each: [] for each in values}
    earlier: list[Node] = []
    for node in values:
        earlier = [
            each for each in earlier if each.span and node.span and node.span[0] < each.span[1]
        ]
        for each in earlier:
            rivals[node].append(each)
            rivals[each].append(node)
        earlier.append(node)
    winners: set[Node] = set()
    for node in sorted(values, key=lambda each: -each.probability):
        total = node.probability + sum(each.probability for each in rivals[node])
        node.confidence *= math.sqrt(node.probability / total) if total else 0
        if node.probability >= _SURE or winners.isdisjoint(rivals[node]):
            winners.add(node)
        else:
            node.confidence, node.is_supported = node.confidence * _IF_TAKEN, False


def decide(node: Node, min_confidence: float | None) -> None:
    """Apply the thresholds, from the values up to `node`."""
    for child in node.children:
        decide(child, min_confidence)
    if node.text == "[":
        node.confidence = max((each.confidence for each in node.children), default=node.confidence)
    elif node.text == "{":
        _decide_record(node, min_confidence)
    elif node.is_blank:
        node.is_supported = node.value is None
    elif node.is_quoted:
        least = MIN_CONFIDENCE if min_confidence is None else min_confidence
        node.is_supported = (node.is_supported and node.confidence >= least) or not least
    else:
        usual = MIN_CONFIDENCE if node.was_forced else 0  # It was the mask's, and not the model's.
        node.is_supported = node.confidence >= (usual if min_confidence is None else min_confidence)


def _decide_record(node: Node, min_confidence: float | None) -> None:
    """It stands on its required values. If none of those is quoted, any other one will do."""
    values = [each for each in node.leaves() if not each.is_blank]
    if required := list(_required_values(node)):
        node.confidence = fmean(each.confidence * each.is_supported for each in required)
        least = _LEAST_FOR_A_RECORD if min_confidence is None else min_confidence
        # A number that is not in the text may have been worked out. A name is only invented.
        invented = sum(
            not each.is_supported and each.text[0] == '"' and each.place.is_plain_text
            for each in required
        )
        node.is_supported = (node.confidence >= least and 2 * invented < len(required)) or not least
    elif values := [each for each in values if each.is_quoted] or values:
        node.confidence = max(each.confidence for each in values)
        node.is_supported = any(each.is_supported for each in values)
    else:
        node.confidence, node.is_supported = 0, False


def _required_values(node: Node) -> Iterator[Node]:
    for child in node.children:
        if not child.may_go:
            yield from _required_values(child) if child.is_container else [child] * child.is_quoted


def _find_repeats(items: Node) -> Iterator[Node]:
    """An item that the model has written before needs a mention of its own."""
    seen = set()
    for item in items.children[items.place.fixed_items :]:
        spans = tuple(each.span for each in item.leaves() if each.is_quoted)
        if spans and (item.write(), spans) in seen:
            yield item
        seen.add((item.write(), spans))
