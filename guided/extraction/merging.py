"""Makes one tree of those for the pieces of a text."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace

from guided.extraction.fields import Span
from guided.extraction.nodes import Node
from guided.extraction.support import decide

# Each piece without the record is one more chance to invent a value, so those need more confidence:
# an optional value, and any value of a record that may be absent and that no one piece supports.
_LEAST_ALONE, _LEAST_SCATTERED = 0.5, 0.9


def mark_cuts(tree: Node, text: str, piece: Span) -> None:
    own = text[piece.start : piece.end]
    first, last = piece.end - len(own.lstrip()), piece.start + len(own.rstrip(" \t\r\n.,;"))
    for node in tree.leaves():
        if node.span is not None:
            is_first, is_last = node.span.start <= first, node.span.end >= last
            node.is_at_cut = (is_first and piece.start > 0) or (is_last and piece.end < len(text))


def merge_pieces(
    trees: Sequence[Node], is_valid: Callable[[str], bool], min_confidence: float | None
) -> Node:
    """Where the schema forbids the values of several pieces together, the best piece is taken."""
    if len(trees) == 1:
        return trees[0]
    # Merging marks the nodes, and the trees may be needed as they are.
    if is_valid((root := _merge([_copy(each) for each in trees])).write()):
        decide(root, min_confidence)  # A record may have its values in different pieces.
        return root
    return _with_rivals(max(trees, key=_worth), trees)


def _copy(node: Node) -> Node:
    return replace(node, children=[_copy(each) for each in node.children])


def _merge(nodes: Sequence[Node]) -> Node:
    """`nodes` are at one path, in the order of their pieces."""
    best = max(_uncut(nodes), key=_worth)
    alike = [each for each in nodes if each.text == best.text]
    if not (best.is_container and best.place.is_mergeable and len(alike) > 1):
        return _with_rivals(best, nodes)
    if best.text == "[":
        best.children = _merge_items(best, alike)
    else:
        _doubt_strays(alike)
        best.children = _merge_members(best, alike)
        best.find_optional()
    return _with_rivals(best, [each for each in nodes if each.text != best.text])


def _with_rivals(best: Node, nodes: Sequence[Node]) -> Node:
    best.rivals = best.rivals + [each for each in nodes if each is not best]
    return best


def _uncut(nodes: Sequence[Node]) -> list[Node]:
    """Without those that a cut has shortened, and that another piece has whole."""
    spans = [each.span for each in nodes if each.span and each.is_supported]
    by_start = {span.start: span for span in sorted(spans, key=lambda each: each.end)}
    by_end = {span.end: span for span in sorted(spans, reverse=True)}

    def is_part(span: Span) -> bool:
        whole = by_start.get(span.start, span), by_end.get(span.end, span)
        return any(each.end - each.start > span.end - span.start for each in whole)

    return [each for each in nodes if not (each.is_at_cut and each.span and is_part(each.span))]


def _worth(node: Node) -> tuple[object, ...]:
    """One piece in which a flag is true makes it true. A summary is that of the first piece."""
    has_content = not node.is_blank and (bool(node.children) or not node.is_container)
    is_prose = isinstance(node.value, str) and node.place.is_inferred
    confidence = 0 if is_prose else node.confidence
    return has_content and node.is_supported, node.value is True, has_content, confidence


def _doubt_strays(records: Sequence[Node]) -> None:
    lacking = [each for each in records if not each.is_supported]
    is_scattered = len(lacking) == len(records) and records[0].may_go
    least = _LEAST_SCATTERED if is_scattered else _LEAST_ALONE
    for member in [child for each in lacking for child in each.children]:
        if member.is_quoted and (member.may_go or is_scattered) and member.confidence < least:
            member.is_supported = False


def _merge_members(best: Node, objects: Sequence[Node]) -> list[Node]:
    members: dict[str, list[Node]] = {}
    for each in objects:
        for child in each.children:
            members.setdefault(child.key or "", []).append(child)
    return [_merge(members[key]) for key in sorted(members, key=best.place.rank)]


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
    for path, span in spans:  # A cut may have taken either end.
        yield from [(path, "start", span.start), (path, "end", span.end)]


def _earlier(
    item: Node, marks: list[Hashable], known: dict[Hashable, list[Node]]
) -> list[Node] | None:
    """Two records may share some values, as under one heading. Two readings of one share most."""
    if isinstance(marks[0], str) and marks[0] in known:
        return known[marks[0]]
    by_path = {mark[0]: known[mark] for mark in marks if isinstance(mark, tuple) and mark in known}
    if not (found := list(by_path.values())):
        return None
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
    return _with_rivals(best, group)
