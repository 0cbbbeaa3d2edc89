"""Chooses among the occurrences of values that a text has more than once.

The surest values are placed first. Each of the others then takes the occurrence that costs least,
by its label, by where the values written beside it lie, and by what is taken.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Sequence
from math import log2
from typing import NamedTuple

from guided.extraction.spans.labels import Labels, Path
from guided.text.tokens import Occurrence, Tokens

_FEW = 8  # occurrences, which are all compared. Of more, only the likely ones are.
_LABEL = 5.0
_WITHIN_ANOTHER = 6.0
_TAKEN = 100.0


class Sought(NamedTuple):
    path: Path
    words: dict[str, float]
    places: tuple[Occurrence, ...]  # in order. Equal values share the one tuple.


class _Neighbour(NamedTuple):
    place: Occurrence
    is_before: bool  # as written
    pull: float  # what it costs to be twice as far from it
    disorder: float  # what it costs to be on its wrong side


class _Pool:
    """One value's occurrences."""

    def __init__(self, places: list[Occurrence], is_short: bool) -> None:
        least = min(place.cost for place in places)
        self.all, self.free = places, places.copy()
        self.best = [place for place in places if place.cost == least]
        self.is_short = is_short  # there are too few to go round


def choose(tokens: Tokens, sought: Sequence[Sought]) -> list[Occurrence | None]:
    if all(len(each.places) < 2 for each in sought):
        return [each.places[0] if each.places else None for each in sought]
    return _Chooser(tokens, sought).run()


class _Chooser:
    def __init__(self, tokens: Tokens, sought: Sequence[Sought]) -> None:
        self._sought = sought
        self._text = Labels(tokens)
        self._labels = [self._text.of(each.words) for each in sought]
        self._pools = _pools(sought, len(tokens.text))
        self._chosen: dict[int, Occurrence] = {}
        self._placed: list[int] = []
        self._taken = bytearray(len(tokens.text))

    def run(self) -> list[Occurrence | None]:
        firsts: dict[Path, int] = {}
        ranks = {}
        for number, (path, _, places) in enumerate(self._sought):
            first = firsts.setdefault(path[:-1], number) if _is_member(path) else number
            if len(places) == 1:
                ranks[number] = (0, 0.0, 0)
            elif places and (fit := self._best_fit(number)) > 0.5:
                ranks[number] = (1, -fit, 0)
            elif places:
                ranks[number] = (2, first, len(places))
        for number in sorted(ranks, key=ranks.__getitem__):
            places = self._sought[number].places
            place = places[0] if len(places) == 1 else self._cheapest(number)
            self._chosen[number] = place
            self._taken[place.start : place.end] = b"\1" * (place.end - place.start)
            insort(self._placed, number)
        self._trade()
        self._uncross()
        return [self._chosen.get(number) for number in range(len(self._sought))]

    def _best_fit(self, number: int) -> float:
        """How well any occurrence is labelled. In a list, every item has the same labels."""
        labels = self._labels[number]
        if not labels or any(isinstance(step, int) for step in self._sought[number].path):
            return 0.0
        return max(self._text.fit(labels, place) for place in self._candidates(number, []))

    def _cheapest(self, number: int) -> Occurrence:
        neighbours = self._neighbours(number)
        path, _, places = self._sought[number]
        # "Ann and Bob live in Paris": where some must share, nearness says which.
        sharing = 1 if self._pools[id(places)].is_short and _is_member(path) else _TAKEN
        return min(
            self._candidates(number, neighbours),
            key=lambda place: (
                self._cost(number, place, neighbours) + sharing * self._is_taken(place),
                place.start,
            ),
        )

    def _cost(self, number: int, place: Occurrence, neighbours: list[_Neighbour]) -> float:
        text, labels = self._text, self._labels[number]
        total = place.cost - (_LABEL * text.fit(labels, place) if labels else 0)
        for other, is_before, pull, disorder in neighbours:
            left, right = sorted((place, other))
            total += pull * log2(2 + max(text.position(right.start) - text.position(left.end), 0))
            total += disorder * (is_before != (other.start <= place.start))
        return total

    def _is_taken(self, place: Occurrence) -> bool:
        return self._taken.find(1, place.start, place.end) >= 0

    def _neighbours(self, number: int, but: int = -1) -> list[_Neighbour]:
        """The placed values written just before and after. They are its closest relatives."""
        path, at = self._sought[number].path, bisect_left(self._placed, number)
        before = [each for each in self._placed[max(at - 2, 0) : at] if each != but]
        after = [each for each in self._placed[at : at + 3] if each not in (number, but)]
        depths = {
            other: _shared(path, self._sought[other].path) for other in before[-1:] + after[:1]
        }
        deepest = max(depths.values(), default=0)
        share = 1 / max(list(depths.values()).count(deepest), 1)
        found = []
        for other, depth in depths.items():
            is_item = depth < len(path) and isinstance(path[depth], int)
            if depth < deepest:
                pull, disorder = 0.0, 1.5 if is_item else 0.0
            elif is_item and depth < len(path) - 1:  # another object of the list
                pull, disorder = 0.3 * (other < number), 2.5
            elif is_item:
                pull, disorder = 0.6 * share, 1.0
            elif depth:  # of the same object
                pull, disorder = 2.5 * share, 0.8
            else:
                pull, disorder = 0.1 * share, 0.4
            found.append(_Neighbour(self._chosen[other], other < number, pull, disorder))
        return found

    def _candidates(self, number: int, neighbours: list[_Neighbour]) -> Sequence[Occurrence]:
        pool = self._pools[id(self._sought[number].places)]
        if len(pool.all) <= _FEW:
            return pool.all
        offsets = [each.place.start for each in neighbours if each.pull] or [0]
        found = [place for at in offsets for place in self._free_near(pool.best, at, 1)]
        found += [place for at in offsets for place in self._free_near(pool.free, at, 2)]
        if pool.is_short or not found:
            at = bisect_left(pool.all, (offsets[0],))
            found += pool.all[max(at - 1, 0) : at + 1]
        if not _is_member(self._sought[number].path) or not any(each.pull for each in neighbours):
            # A total comes last, so a common word is tried at both ends.
            labels = [at for each, _ in self._labels[number] for at in (*each[:_FEW], *each[-2:])]
            for at in labels[: 2 * _FEW]:
                found += self._free_near(pool.free, at, 1)
        return list(dict.fromkeys(found))

    def _free_near(self, places: list[Occurrence], offset: int, count: int) -> list[Occurrence]:
        """Some on each side of the offset. Those that are taken leave the list."""
        while True:
            at = bisect_left(places, (offset,))
            near = slice(max(at - count, 0), at + count)
            free = [place for place in places[near] if not self._is_taken(place)]
            if len(free) == len(places[near]):
                return free
            places[near] = free

    def _trade(self) -> None:
        """Let two keys with one value swap occurrences, since the first chose for itself alone."""
        latest: dict[int, int] = {}
        for second in self._placed:
            path, _, places = self._sought[second]
            first, latest[id(places)] = latest.get(id(places)), second
            if first is None or len(places) == 1:
                continue
            other = self._sought[first].path
            if other[-1:] == path[-1:] and _is_member(path):
                continue  # `_uncross` sees to these
            ours, theirs = self._neighbours(first, second), self._neighbours(second, first)
            early, late = sorted((self._chosen[first], self._chosen[second]))
            in_order = self._cost(first, early, ours) + self._cost(second, late, theirs)
            crossed = self._cost(first, late, ours) + self._cost(second, early, theirs)
            pair = (early, late) if in_order <= crossed + 0.4 else (late, early)
            self._chosen[first], self._chosen[second] = pair

    def _uncross(self) -> None:
        """Deal out the occurrences of equal items in order, and those of equal members in the
        order in which their objects lie."""
        equals = defaultdict(list)
        anchors: dict[Path, tuple[int, int]] = {}
        for number, place in sorted(self._chosen.items()):
            path, _, places = self._sought[number]
            if _is_member(path):
                anchor = len(places), place.start
                anchors[path[:-1]] = min(anchors.get(path[:-1], anchor), anchor)
                equals[id(places), path[:-2], path[-1]].append(number)
            elif path and isinstance(path[-1], int):
                equals[id(places), path[:-1], ""].append(number)
        for numbers in equals.values():
            numbers.sort(key=lambda each: anchors.get(self._sought[each].path[:-1], (0, 0))[1])
            dealt = sorted(self._chosen[number] for number in numbers)
            self._chosen.update(zip(numbers, dealt, strict=True))


def _pools(sought: Sequence[Sought], length: int) -> dict[int, _Pool]:
    """By the identity of their places, since a long tuple is slow to hash."""
    distinct = {id(each.places): each.places for each in sought if each.places}
    uses = Counter(id(each.places) for each in sought)
    widest = [0] * length  # the longest occurrence over each character
    spans = {place[:2] for places in distinct.values() for place in places}
    for start, end in sorted(spans, key=lambda span: span[1] - span[0]):
        widest[start:end] = [end - start] * (end - start)
    return {
        key: _Pool(
            [
                place._replace(cost=place.cost + _WITHIN_ANOTHER)
                if widest[place.start] > place.end - place.start
                else place
                for place in places
            ],
            uses[key] > len(places),
        )
        for key, places in distinct.items()
    }


def _is_member(path: Path) -> bool:
    """Whether it is a key of an object in a list."""
    return len(path) > 1 and isinstance(path[-2], int) and isinstance(path[-1], str)


def _shared(one: Path, other: Path) -> int:
    steps = zip(one, other, strict=False)
    return next((at for at, (a, b) in enumerate(steps) if a != b), min(len(one), len(other)))
