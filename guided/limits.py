"""What one request may take, and what all of them may keep."""

from __future__ import annotations

from dataclasses import dataclass, fields

from guided.errors import GuidedError, LimitError

MEGABYTE = 1 << 20
# Nested parts are read by recursion, for which Python's stack has this much room.
DEEPEST = 100


@dataclass(frozen=True, kw_only=True, slots=True)
class Limits:
    """Past any of these but `costly_share` and `cache_bytes` comes a `LimitError` that names it.

    A *compile* is the building of one constraint. A *step* is one mask, or one advance.
    """

    source_size: int = 4 * MEGABYTE  # characters of a constraint's text, or bytes of its data
    nesting: int = DEEPEST  # of groups, combinations and combinators
    repeat_count: int = 2**32 - 2  # in patterns, grammars, tags and `Repeat`
    compile_seconds: float = 10.0  # of the calling thread's processor time
    step_seconds: float = 1.0  # likewise
    regex_seconds: float = 0.2  # of a step in which a pattern has many counts running at once
    request_seconds: float = 20.0  # in a server: of one request's steps, beyond the ordinary
    costly_share: float = 0.1  # of a server's time, for costly requests while others run
    work_bytes: int = 256 * MEGABYTE  # that one compile or step adds to the caches
    schema_alternatives: int = 1_024  # for one value
    schema_steps: int = 1_000_000  # to work out allOf, oneOf, not and if
    regex_states: int = 50_000  # to tell whether a pattern can still match
    partial_parses: int = 250_000  # in one step of an ambiguous grammar
    cache_bytes: int = 400 * MEGABYTE  # past this, caches are emptied

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            is_float = field.type == "float"
            if type(value) not in ((int, float) if is_float else (int,)) or not value > 0:
                kind = "number" if is_float else "integer"
                raise GuidedError(f"Limits.{field.name} must be a positive {kind}, not {value!r}")
        if self.costly_share > 1:
            raise GuidedError(f"Limits.costly_share can be at most 1, not {self.costly_share}")
        if self.nesting > DEEPEST:
            raise GuidedError(f"Limits.nesting can be at most {DEEPEST}, not {self.nesting}")


# Hot loops read `limits.current`.
current = Limits()


def get_limits() -> Limits:
    """The limits that are in force."""
    return current


def set_limits(limits: Limits) -> Limits:
    """Put `limits` in force, and return those that were.

    They hold for the whole process, since work is lazy and its results are shared.
    """
    global current
    if not isinstance(limits, Limits):
        raise GuidedError(f"set_limits takes a guided.Limits, not {type(limits).__name__}")
    previous, current = current, limits
    return previous


def exceeded(field: str, problem: str) -> LimitError:
    return LimitError(f"{problem} (Limits.{field})")


def check_source_size(size: int, what: str) -> None:
    if size > current.source_size:
        raise exceeded("source_size", f"{what} is larger than {current.source_size:,} bytes")


def check_count(count: int, where: str, line: int | None = None, column: int | None = None) -> None:
    if count > current.repeat_count:
        problem = f"{where}: a count is over {current.repeat_count:,}"
        raise exceeded("repeat_count", problem).at(line=line, column=column)
