"""How likely the model thought each value, from what it gave the value's tokens before the mask."""

from __future__ import annotations

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

from guided.decoding.outputs import Output
from guided.extraction.nodes import Node

_AFTER_A_VALUE = re.compile(rb'[\s,}\]][\s,{}\]"]*$')


class Written:
    """An output. Without logprobs, all its values count as certain."""

    def __init__(self, output: Output) -> None:
        self._records, self._texts = output.logprobs or [], output.vocabulary.tokens
        self._token_ids = output.token_ids[: len(self._records) or None]
        own = [self._text(each) for each in self._token_ids]
        self.data, self._ends = b"".join(own), list(accumulate(map(len, own)))

    def weigh(self, root: Node) -> None:
        """Give each node its `probability` and `was_forced`."""
        for _, node in root.walk() if self._records else ():
            # Only the next token says that a number has ended.
            end = node.end + (node.text[0] in "-0123456789")
            first = bisect_right(self._ends, node.start)
            last = min(bisect_left(self._ends, end), len(self._ends) - 1)
            if first and not self._text(self._token_ids[first - 1]).strip() and node.end < end:
                first -= 1  # Before a number, a lone space is the choice of a number.
            steps = [
                self._step(n, is_first=n == first, is_last=n == last and not node.is_container)
                for n in range(first, last + 1)
            ]
            node.was_forced = any(was_forced for _, was_forced in steps)
            node.probability = _joined([chance for chance, _ in steps], node)
            if node.text == "[":
                self._mark_unwanted(node)

    def _mark_unwanted(self, items: Node) -> None:
        """Those that follow a place where the mask kept the list open, as `minItems` does."""
        is_unwanted = False
        for item in items.children:
            before = len(self.data[: item.start].rstrip()) - 1  # at its comma or bracket
            steps = range(
                bisect_right(self._ends, before), bisect_right(self._ends, item.start) + 1
            )
            is_unwanted = is_unwanted or any(map(self._would_close, steps))
            for _, node in item.walk() if is_unwanted else ():
                node.is_unwanted = True

    def _would_close(self, number: int) -> bool:
        record, own = self._records[number], self._text(self._token_ids[number])
        return record.is_overruled and self._text(record.favourite).count(b"]") > own.count(b"]")

    def _step(self, number: int, is_first: bool, is_last: bool) -> tuple[float, bool]:
        """Tokens that differ only in case or in the layout around a value are one choice."""

        def gist(token: int) -> bytes:
            text = self._text(token).lower()
            text = text.lstrip() if is_first else text
            return _AFTER_A_VALUE.sub(b"", text) if is_last else text

        def is_layout(token: int) -> bool:
            return is_first and b"\n" in self._text(token) and not self._text(token).strip()

        record, token = self._records[number], self._token_ids[number]
        chances = {each: math.exp(logprob) for each, logprob in record.likely.items()}
        chances[token] = math.exp(record.before)
        layout = sum(chances.pop(each) for each in [*chances] if each != token and is_layout(each))
        own = sum(chance for each, chance in chances.items() if gist(each) == gist(token))
        is_other = gist(record.favourite) != gist(token) and not is_layout(record.favourite)
        return own / max(1 - layout, own, 1e-30), record.is_overruled and is_other

    def _text(self, token: int) -> bytes:
        return (self._texts[token] if token < len(self._texts) else None) or b""


def _joined(chances: Sequence[float], node: Node) -> float:
    """Prose can be put in many ways, so it gets the mean of its tokens and not their product."""
    product = math.prod(chances)
    if not (node.place.is_inferred and node.text.startswith('"')):
        return min(product, 1.0)
    return min(math.exp(sum(math.log(max(each, 1e-30)) for each in chances) / len(chances)), 1.0)
