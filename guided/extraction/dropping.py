"""Leaves out what the text does not support, as far as the result stays valid."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from guided.chat.readers import Reader
from guided.composition.rest import accepts
from guided.errors import InvalidOutputError
from guided.extraction.nodes import Node


def settle(root: Node, reader: Reader, drops_refused: bool) -> Any:
    """Mark what is dropped, and give the value of the rest. A validator may refuse it."""
    try:
        return _without_unsupported(root, reader)
    except InvalidOutputError as error:
        if not drops_refused:
            raise
        refusal = error
    return _without_refused(root, reader, refusal)


def _without_unsupported(root: Node, reader: Reader) -> Any:
    doubted = sorted(_unsupported(root), key=lambda each: each.confidence)
    _mark(doubted, True)
    try:
        return _read(root, reader)
    except InvalidOutputError:
        _mark(doubted, False)

    def fits() -> bool:
        return reader.constraint is not None and accepts(reader.constraint, root.write())

    def passes() -> bool:
        try:
            _read(root, reader)
        except InvalidOutputError:
            return False
        return True

    # A count, a dependency or a validator needs some of them, and those stay.
    is_valid = passes if passes() else fits
    _drop_most(doubted, is_valid)
    # What was needed only by a value that has gone since can go too.
    _drop_most([each for each in doubted if not each.is_dropped], is_valid)
    return _read(root, reader)


def _without_refused(root: Node, reader: Reader, error: InvalidOutputError) -> Any:
    """The value without the optional parts that Pydantic refuses, or else `error` is raised."""
    latest = error
    while refused := [each for path in _paths(latest) if (each := _last_to_go(root, path))]:
        _mark(refused, True)
        try:
            return _read(root, reader)
        except InvalidOutputError as another:
            latest = another
    raise error


def _read(root: Node, reader: Reader) -> Any:
    text = root.write()
    assert reader.constraint is not None
    if not accepts(reader.constraint, text):
        error = InvalidOutputError("the values that were read do not satisfy the schema together")
        error.text = text
        raise error
    return reader.read(text)


def _unsupported(node: Node) -> Iterator[Node]:
    if node.may_go and not (node.is_supported or node.is_dropped):
        yield node
    for child in node.children:
        yield from _unsupported(child)


def _mark(nodes: Sequence[Node], is_dropped: bool) -> None:
    for node in nodes:
        node.is_dropped = is_dropped


def _drop_most(nodes: Sequence[Node], is_valid: Callable[[], bool]) -> None:
    """By halving, since a long text may have thousands, of which few are needed."""
    _mark(nodes, True)
    if nodes and not is_valid():
        _mark(nodes, False)
        if len(nodes) > 1:
            _drop_most(nodes[: len(nodes) // 2], is_valid)
            _drop_most(nodes[len(nodes) // 2 :], is_valid)


def _paths(error: InvalidOutputError) -> list[Sequence[object]]:
    details = getattr(error.__cause__, "errors", None)
    return [each["loc"] for each in details()] if callable(details) else []


def _last_to_go(root: Node, path: Sequence[object]) -> Node | None:
    """The deepest on the path that may be dropped. Pydantic's paths also name a union's options."""
    node, last = root, None
    for step in path:
        kept = enumerate(node.kept)
        node = next(
            (each for n, each in kept if step == (n if each.key is None else each.key)), node
        )
        if node.is_dropped:
            break
        last = node if node.may_go and node is not root else last
    return last
