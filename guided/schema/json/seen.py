"""The keys or items that a container has so far."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from guided.schema.algebra.ir import Scalar
from guided.schema.algebra.prefix_index import Texts, rests_after

_LEAST_BLOCK = 8  # a power of two
# The latest links are often only tried for a mask, and would not repay a block.
_LOOSE_LINKS = 4


class _Block(NamedTuple):
    """The values of a run of links, the latest first, made quick to search."""

    values: dict[Scalar, None]
    texts: Texts
    earlier: Seen | None


class Seen:
    """Linked, so that each value adds one object and any number of sequences share their past.

    A search passes a few links and then a few blocks: as in a Fenwick tree, a link's block covers
    as many links as the lowest bit of its count.
    """

    __slots__ = ("_block", "count", "earlier", "value")

    def __init__(self, value: Scalar, earlier: Seen | None) -> None:
        self.value = value
        self.earlier = earlier
        self.count: int = earlier.count + 1 if earlier else 1
        self._block: _Block | None = None

    def __iter__(self) -> Iterator[Scalar]:
        loose, blocks = self._parts()
        return chain(loose, *[block.values for block in blocks])

    def __contains__(self, value: Scalar) -> bool:
        loose, blocks = self._parts()
        return value in loose or any(value in block.values for block in blocks)

    def texts_after(self, prefix: str) -> list[str]:
        """What is left of each string that starts with `prefix`."""
        loose, blocks = self._parts()
        rests = rests_after(prefix, [value for value in loose if isinstance(value, str)])
        for block in blocks:
            rests += block.texts.after(prefix)
        return rests

    def _parts(self) -> tuple[list[Scalar], list[_Block]]:
        loose: list[Scalar] = []
        link: Seen | None = self
        while link is not None and (link.count % _LEAST_BLOCK or len(loose) < _LOOSE_LINKS):
            loose.append(link.value)
            link = link.earlier
        blocks = []
        while link is not None:
            blocks.append(block := link._block or link._make_block())
            link = block.earlier
        return loose, blocks

    def _make_block(self) -> _Block:
        values: dict[Scalar, None] = {}
        stop = self.count & self.count - 1
        link: Seen | None = self
        while link is not None and link.count > stop:
            values[link.value] = None
            link._block = None  # this one replaces it, so that memory stays linear
            link = link.earlier
        texts = Texts([value for value in values if isinstance(value, str)])
        block = self._block = _Block(values, texts, link)
        return block


def count_of(seen: Seen | None) -> int:
    return seen.count if seen else 0


class SeenItems(NamedTuple):
    """The unique items of an array. Objects are known by the value of one key instead."""

    values: Seen | None = None
    identities: Seen | None = None
