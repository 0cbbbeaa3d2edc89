"""The text that `%ignore` allows after a terminal.

The lexer takes all of an ignored terminal that it can, so a comment runs to the end of its line:
in `a # b`, the `b` is never a terminal. Such an *open* terminal must be followed by a character
that could not extend it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from guided.grammar.rules import Expression, all_of, any_of
from guided.regex import charset, terms
from guided.regex.charset import CharSet
from guided.regex.derivatives import branches, starting_with
from guided.regex.kinds import EMPTY, NOTHING, Repeat, Term
from guided.regex.liveness import is_live
from guided.util.work import tick


class Skips:
    def __init__(self, ignored: Sequence[Term], is_once: bool) -> None:
        """With `is_once`, what stands between two terminals is one match."""
        whole = terms.either(*ignored)
        extensions = {piece: _extending_chars(piece) for piece in _pieces(whole)}
        self._stoppers = {
            piece: charset.complement(chars) for piece, chars in extensions.items() if chars
        }
        closed = terms.either(*[piece for piece, chars in extensions.items() if not chars])
        stopped = [
            terms.sequence(piece, starting_with(closed, chars))
            for piece, chars in self._stoppers.items()
        ]
        self.after = terms.repeat(terms.either(closed, *stopped))
        if is_once:
            self.after = terms.optional(terms.both(whole, self.after) if stopped else whole)
        self.at_end = terms.optional(terms.either(*self._stoppers))

    def around(self, terminal: Term) -> Expression:
        """`terminal` with what follows it, and with any open terminal that it stops."""
        options: list[Expression] = [terminal]
        for piece, chars in self._stoppers.items():
            if (stopping := starting_with(terminal, chars)) is not NOTHING:
                options.append(all_of([piece, stopping]))
        return all_of([any_of(options), self.after])


def _pieces(term: Term) -> Iterator[Term]:
    """Terms whose repeats are those of `term`: `(a|b+)+` gives `a` and `b`."""
    for option in terms.options(term):
        if isinstance(option, Repeat) and option.least <= 1:
            yield from _pieces(option.body)
        elif option is not EMPTY:
            yield option


def _extending_chars(term: Term) -> CharSet:
    """Those that may follow a match within a longer one."""
    states, found = [term], []
    seen = {term}
    for state in states:
        for chars, rest in branches(state):
            tick()
            if is_live(rest):
                found += [chars] if state.nullable else []
                states += [] if rest in seen else [rest]
                seen.add(rest)
    return charset.union(*found)
