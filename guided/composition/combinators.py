"""Sequence, alternative and repeat."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from guided import limits
from guided.choice import Choice
from guided.composition.loops import Loop
from guided.composition.positions import Fork, Unstarted
from guided.constraint import Constraint, Note
from guided.errors import ConstraintError, brief
from guided.fsm.lexeme import UNBOUNDED
from guided.fsm.position import END, Position
from guided.fsm.whole_tokens import PlacesTokens, TokenPlace
from guided.work import COMPILE, metered, tick


class Composite(Constraint):
    def __init__(self, parts: Iterable[Constraint | str]) -> None:
        self.parts = tuple(map(_as_constraint, parts))
        limits.check_source_size(len(self.parts), "the list of parts")
        self.footprint = 500 + sum(part.footprint for part in self.parts)
        self.depth: int = 1 + max(map(_depth, self.parts), default=0)
        self._check_depth()

    def _check_depth(self) -> None:
        # Positions look through whatever may be empty, and do so by recursion.
        if self.depth > (most := limits.current.nesting):
            raise limits.exceeded(
                "nesting",
                f"constraints nest, or may be empty one after another, more than {most} deep",
            )

    def content(self) -> object:
        digests = [part.digest for part in self.parts]
        return None if None in digests else digests

    def _leaves(self) -> list[Constraint]:
        """Each once, since one part may be used many times over."""
        seen = set()
        pending: list[Constraint] = [self]
        for constraint in pending:
            for part in constraint.parts if isinstance(constraint, Composite) else ():
                if id(part) not in seen:
                    seen.add(id(part))
                    pending.append(part)
        return [each for each in pending if not isinstance(each, Composite)]

    @property
    def notes(self) -> tuple[Note, ...]:
        return tuple(dict.fromkeys(note for leaf in self._leaves() for note in leaf.notes))

    def required_tokens(self) -> Iterable[int | str]:
        return [token for leaf in self._leaves() for token in leaf.required_tokens()]

    def token_places(self) -> Iterator[TokenPlace]:
        seen = set()
        pending: list[tuple[Constraint, bool]] = [(self, True)]
        for part, is_last in pending:
            if (id(part), is_last) in seen:
                continue
            seen.add((id(part), is_last))
            if isinstance(part, Composite):
                pending += [(inner, is_last and may_end) for inner, may_end in part._endings()]
            elif not is_last:
                yield from (TokenPlace(token, False) for token in part.required_tokens())
            elif isinstance(part, PlacesTokens):
                yield from part.token_places()
            else:
                yield from (TokenPlace(token, None) for token in part.required_tokens())

    def _endings(self) -> Iterator[tuple[Constraint, bool]]:
        """Each part, and whether this constraint's text may always end right after it."""
        return ((part, True) for part in self.parts)

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return all(leaf.always_finishes_with(single_bytes) for leaf in self._leaves())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.parts))})"


class Sequence(Composite):
    """Each of `parts` in turn. A string stands for itself. `a + b` is the same."""

    @metered(COMPILE)
    def __init__(self, *parts: Constraint | str) -> None:
        super().__init__(each for part in parts for each in _flattened(part, Sequence))
        run = 0
        for part in reversed(self.parts):
            run = _depth(part) + 1 + (run if part.start().can_end else 0)
            self.depth = max(self.depth, run)
        self._check_depth()

    def start(self, then: Position = END) -> Position:
        for part in reversed(self.parts):
            then = part.start(then)
        return then

    def _endings(self) -> Iterator[tuple[Constraint, bool]]:
        may_end = True
        for part in reversed(self.parts):
            yield part, may_end
            may_end = may_end and part.start().can_end


class Either(Composite):
    """Any one of `options`. A string stands for itself. `a | b` is the same."""

    def __init__(self, *options: Constraint | str) -> None:
        if not options:
            raise ConstraintError("Either needs an option, or nothing can match")
        super().__init__(each for option in options for each in _flattened(option, Either))

    def start(self, then: Position = END) -> Position:
        return Fork([option.start(then) for option in self.parts])


class Repeat(Composite):
    """`part`, from `least` to `most` times (None for no limit), with `separator` between."""

    @metered(COMPILE)
    def __init__(
        self,
        part: Constraint | str,
        least: int = 0,
        most: int | None = None,
        separator: Constraint | str | None = None,
    ) -> None:
        limit = UNBOUNDED if most is None else most
        if type(least) is not int or type(limit) is not int or not 0 <= least <= limit:
            raise ConstraintError(f"Repeat needs 0 <= least <= most, not {least!r} and {most!r}")
        limits.check_count(most or least, "Repeat")
        super().__init__([part] if separator is None else [part, Sequence(separator, part)])
        self.least, self.most, self.separator = least, most, separator
        self._limit = min(limit, UNBOUNDED)
        self._round_may_be_empty = self.parts[-1].start().can_end

    def content(self) -> object:
        parts = super().content()
        return parts and (parts, self.least, self.most)

    def start(self, then: Position = END) -> Position:
        if self.separator is None or self._limit == 0:
            return self._loop(self.least, self._limit, then)
        most = self._limit - (self._limit < UNBOUNDED)
        some = self.parts[0].start(self._loop(max(self.least - 1, 0), most, then))
        return some if self.least else Fork([then, some])

    def _endings(self) -> Iterator[tuple[Constraint, bool]]:
        return ((part, self.least <= 1 or self._round_may_be_empty) for part in self.parts)

    def _loop(self, least: int, most: int, then: Position) -> Position:
        return Loop(self.parts[-1], self._round_may_be_empty, least, most, then)

    def __repr__(self) -> str:
        return f"Repeat({self.parts[0]!r}, {self.least}, {self.most}, {self.separator!r})"


class Deferred(Composite):
    """`part`, whose positions are not made until a text reaches it."""

    def __init__(self, part: Constraint) -> None:
        super().__init__([part])
        self._may_be_empty = part.start().can_end

    def start(self, then: Position = END) -> Position:
        part = self.parts[0]
        return part.start(then) if self._may_be_empty else Unstarted(part, then)


def _as_constraint(part: object) -> Constraint:
    tick()
    if isinstance(part, str):
        return Choice([part])
    if not isinstance(part, Constraint):
        raise ConstraintError(f"expected a constraint or literal text, not {brief(part)}")
    return part


def _flattened(part: Constraint | str, kind: type[Composite]) -> Iterable[Constraint | str]:
    return part.parts if isinstance(part, Composite) and type(part) is kind else (part,)


def _depth(part: Constraint) -> int:
    return part.depth if isinstance(part, Composite) else 0
