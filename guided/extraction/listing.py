"""Lists the values of a settled tree by JSON pointer: those that stay, and those that do not."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from guided.extraction.fields import Field
from guided.extraction.nodes import Node, Path
from guided.schema.pointers import pointer


def list_fields(root: Node) -> tuple[dict[str, Field], dict[str, Field]]:
    kept: dict[str, Field] = {}
    dropped: dict[str, list[Field]] = {}
    rivals: dict[str, list[Field]] = {}
    for path, node, is_gone in _walk(root, (), False):
        name = _pointer(path)
        if node.is_dropped and not (is_gone or node.is_optional):
            kept[name] = Field(None, 1 - node.confidence, None, False)
        elif not (is_gone or node.is_dropped or node.kept) and (path or node.text != "{"):
            doubt = max((each.confidence for each in node.children), default=None)
            kept[name] = replace(
                _field(node), confidence=node.confidence if doubt is None else 1 - doubt
            )
        if (is_gone or node.is_dropped) and _says_something(node):
            dropped.setdefault(name, []).append(_field(node))
        for below, each in _rivals(node, path):
            rivals.setdefault(_pointer(below), []).append(_field(each))
    for name, others in rivals.items():
        if name in kept and name not in dropped:
            kept[name] = _with_others(kept[name], others)
        else:
            dropped.setdefault(name, []).extend(others)
    return kept, {name: _with_others(first, others) for name, (first, *others) in dropped.items()}


def _walk(node: Node, path: Path, is_gone: bool) -> Iterator[tuple[Path, Node, bool]]:
    """With whether something around each is dropped. Dropped items are numbered after the rest."""
    yield path, node, is_gone
    children = sorted(node.children, key=lambda each: each.is_dropped and each.is_optional)
    for number, child in enumerate(children):
        step = number if child.key is None else child.key
        yield from _walk(child, (*path, step), is_gone or node.is_dropped)


def _rivals(node: Node, path: Path) -> Iterator[tuple[Path, Node]]:
    """The values in its other readings, which may have others of their own."""
    for rival in node.rivals:
        for below, each in rival.walk(path):
            if _says_something(each):
                yield below, each
            yield from _rivals(each, below)


def _pointer(path: Path) -> str:
    return pointer((None, *path)).removeprefix("#")


def _says_something(node: Node) -> bool:
    return not (node.is_container or node.is_blank)


def _field(node: Node) -> Field:
    return Field(node.value, node.confidence, node.span, node.was_forced or node.is_unwanted)


def _with_others(first: Field, others: list[Field]) -> Field:
    """Where pieces overlap, two may have read the same words."""
    distinct = {(repr(each.value), each.span): each for each in others}
    distinct.pop((repr(first.value), first.span), None)
    return replace(
        first, others=tuple(sorted(distinct.values(), key=lambda each: -(each.confidence or 0)))
    )
