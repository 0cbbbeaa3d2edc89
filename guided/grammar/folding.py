"""Folds the parts of a grammar that spell out characters into terminals, for the lexer to read.

`name ::= [a-z] [a-z0-9]*` becomes the one terminal `[a-z][a-z0-9]*`. A rule that is made of such
terminals and of literals is not folded further: other rules and grammars share their scans, and an
automaton made of them would need scans of its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from guided.fsm.language import UNBOUNDED
from guided.grammar.nodes import Chain, Fork, Loop, Node, Nonterminal, Terminal
from guided.regex import charset, terms
from guided.regex.kinds import EMPTY, Chars, Term
from guided.regex.lexers import literal_text
from guided.regex.quotations import Quotation

# A term is stepped by recursion, and holds a copy of each rule that it uses.
_MAX_DEPTH = 24
_MAX_SIZE = 1000
# With this many characters, a class goes on into a good part of the vocabulary.
_WIDE_CLASS = 8


class Folder:
    """Makes nodes, folded where that pays."""

    def __init__(self) -> None:
        self._terminals: dict[Term, Terminal] = {}
        self.empty = self.terminal(EMPTY)

    def terminal(self, term: Term) -> Terminal:
        if term not in self._terminals:
            terminal = self._terminals[term] = Terminal(term)
            if isinstance(term, Quotation):  # It scans quickly only by itself.
                terminal.size = _MAX_SIZE + 1
        return self._terminals[term]

    def _folded(self, term: Term, source: Node) -> Terminal:
        terminal = self.terminal(term)
        if terminal.depth == 1:  # so that folding the folded stays within the limits too
            terminal.size, terminal.depth = source.size + 1, source.depth + 1
        return terminal

    def chain(self, parts: Iterable[Node]) -> Node:
        kept: list[Node] = []
        for part in reversed(list(parts)):
            following = kept[-1] if kept else None
            if _is_wide_class(part) and isinstance(following, Terminal) and _may_join(following):
                kept[-1] = self._folded(terms.sequence(term_of(part), following.term), following)
            elif part is not self.empty:
                kept.append(part)
        return Chain(kept[::-1]) if len(kept) > 1 else kept[0] if kept else self.empty

    def fork(self, options: Iterable[Node]) -> Node:
        kept = list(dict.fromkeys(options))
        if any(map(_is_wide_class, kept)):
            single = terms.either(*[term_of(option) for option in kept if _is_class(option)])
            kept = [self.terminal(single), *[option for option in kept if not _is_class(option)]]
        return kept[0] if len(kept) == 1 else Fork(kept)

    def loop(self, body: Node, least: int, most: int) -> Node:
        if _is_foldable(body) and (
            _is_wide_class(body) or (most > 1 and (_shortest(body) <= 1 or _has_wide_class(body)))
        ):
            return self._folded(terms.repeat(term_of(body), least, most), body)
        return Loop(body, least, most)

    def without_recursion(self, rule: Nonterminal, body: Node) -> Node:
        """`ws ::= ([ ] ws)?` as `[ ]*`, and likewise on the left, if that makes it regular."""
        after, rest = self._split(rule, body, 0)
        before, rest = self._split(rule, rest, -1) if rest else (None, None)
        if rest is None or not all(
            part is None or part.is_regular for part in (before, rest, after)
        ):
            return body
        first, last = (
            self.loop(part, 0, UNBOUNDED) if part else self.empty for part in (before, after)
        )
        return self.chain([first, rest, last])

    def _split(self, rule: Nonterminal, node: Node, end: int) -> tuple[Node | None, Node | None]:
        """What stands beside `rule` where it is at that `end` of `node`, and all the rest."""
        if node is rule:
            return self.empty, None
        if node.is_regular:
            return None, node
        if isinstance(node, Chain):
            before, after = (node.parts[:-1], ()) if end else ((), node.parts[1:])
            beside, rest = self._split(rule, node.parts[end], end)
            if beside is None:
                return None, node
            beside = self.chain([*before, beside, *after])
            return beside, rest and self.chain([*before, rest, *after])
        options: Sequence[Node] = node.options if isinstance(node, Fork) else ()
        if isinstance(node, Loop) and (node.least, node.most) == (0, 1):
            options = (node.body, self.empty)
        halves = [self._split(rule, option, end) for option in options]
        besides = [beside for beside, _ in halves if beside]
        if not besides:
            return None, node
        rests = [rest for _, rest in halves if rest]
        return self.fork(besides), self.fork(rests) if rests else None


def _is_class(node: Node, least: int = 1) -> bool:
    return (
        isinstance(node, Terminal)
        and node.is_regular
        and isinstance(node.term, Chars)
        and charset.size(node.term.members) >= least
    )


def _is_wide_class(node: Node) -> bool:
    return _is_class(node, _WIDE_CLASS)


def _may_join(terminal: Terminal) -> bool:
    return terminal.is_regular and literal_text(terminal.term) is None


def _is_foldable(node: Node) -> bool:
    return node.is_regular and node.depth <= _MAX_DEPTH and node.size <= _MAX_SIZE


def _children(node: Node) -> Sequence[Node]:
    if isinstance(node, Loop | Nonterminal):
        return (node.body,)
    return node.parts if isinstance(node, Chain) else node.options if isinstance(node, Fork) else ()


def _has_wide_class(node: Node) -> bool:
    return _is_wide_class(node) or any(map(_has_wide_class, _children(node)))


def _shortest(node: Node) -> int:
    if isinstance(node, Terminal):
        return node.term.shortest
    lengths = map(_shortest, _children(node))
    if isinstance(node, Fork):
        return min(lengths, default=UNBOUNDED)
    return sum(lengths) * (node.least if isinstance(node, Loop) else 1)


def term_of(node: Node) -> Term:
    if isinstance(node, Terminal):
        return node.term
    if isinstance(node, Loop):
        return terms.repeat(term_of(node.body), node.least, node.most)
    parts = map(term_of, _children(node))
    return terms.either(*parts) if isinstance(node, Fork) else terms.sequence(*parts)
