"""Makes one tree of those for the pieces of a text."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from guided.extraction.nodes import Node


def merge(nodes: Sequence[Node]) -> Node:
    """`nodes` are at one path, in the order of their pieces."""
    best = max(nodes, key=_worth)
    alike = [each for each in nodes if each.text == best.text and each.is_supported]
    if not (best.is_container and best.place.is_mergeable and len(alike) > 1):
        alike = [best]
    elif best.text == "[":
        best = replace(best, children=_merge_items(best, alike))
    else:
        best = replace(best, children=_merge_members(best, alike))
        best.find_optional()
    taken = set(alike)
    best.rivals = best.rivals + [each for each in nodes if each not in taken]
    return best


def _worth(node: Node) -> tuple[object, ...]:
    """One piece in which a flag is true makes it true. A summary is that of the first piece."""
    has_content = not node.is_blank and (bool(node.children) or not node.is_container)
    is_prose = isinstance(node.value, str) and node.place.is_inferred
    confidence = 0 if is_prose else node.confidence
    return has_content and node.is_supported, node.value is True, has_content, confidence


def _merge_members(best: Node, objects: Sequence[Node]) -> list[Node]:
    members: dict[str, list[Node]] = {}
    for each in objects:
        for child in each.children:
            members.setdefault(child.key or "", []).append(child)
    return [merge(members[key]) for key in sorted(members, key=best.place.rank)]


def _merge_items(best: Node, lists: Sequence[Node]) -> list[Node]:
    """An item that an earlier piece has too is kept once, in its better reading."""
    groups: list[list[Node]] = []
    known: dict[Hashable, list[Node]] = {}
    is_unique = best.place.has_unique_items
    for each in lists:
        new: dict[Hashable, list[Node]] = {}
        for item in each.children:
            marks = list(_marks(item, is_unique))
            if (group := _earlier(item, marks, known)) is None:
                groups.append(group := [])
            group.append(item)
            new |= dict.fromkeys(marks, group)
        known |= new
    items = [_best_reading(group) for group in groups]
    ranked = sorted(items, key=_worth, reverse=True)
    for item in ranked[len(items) if best.place.most_items is None else best.place.most_items :]:
        item.is_dropped = True
    return items


def _marks(item: Node, is_unique: bool) -> Iterator[Hashable]:
    """What it has in common with another reading of it: its spans, or else all that it says."""
    spans = [(path, node.span) for path, node in item.walk() if node.is_quoted and node.span]
    # A name is one item wherever it comes. Two equal amounts or records are not.
    if is_unique or not spans or isinstance(item.value, str):
        yield item.write().casefold()
    yield from ((path, span.start) for path, span in spans if span)


def _earlier(
    item: Node, marks: list[Hashable], known: dict[Hashable, list[Node]]
) -> list[Node] | None:
    """Two records may share some values, as under one heading. Two readings of one share most."""
    found = [known[mark] for mark in marks if mark in known]
    if not found or (isinstance(marks[0], str) and marks[0] in known):
        return found[0] if found else None
    group = max(found, key=lambda each: sum(other is each for other in found))
    shared = sum(other is group for other in found)
    return group if 2 * shared > min(_found(item), _found(group[0])) else None


def _found(item: Node) -> int:
    return sum(each.is_quoted and each.span is not None for each in item.leaves())


def _best_reading(group: list[Node]) -> Node:
    """At the edge of a piece, a reading may lack a part of the item."""

    def covered(item: Node) -> int:
        return sum(
            len(range(*each.span)) for each in item.leaves() if each.span and each.is_supported
        )

    best = max(group, key=lambda each: (each.is_supported, covered(each), each.confidence))
    best.rivals = best.rivals + [each for each in group if each is not best]
    return best
