"""Whether some bytes are enough to finish any match of a term."""

from __future__ import annotations

from guided.regex import charset
from guided.regex.charset import CharSet
from guided.regex.derivatives import character_sets
from guided.regex.terms import Term

_CONTINUATION_BYTES = frozenset(range(0x80, 0xC0))


def always_finishes_with(term: Term, single_bytes: frozenset[int]) -> bool:
    """A term cannot tell the members of a class apart, so one that can be spelt is enough."""
    if not single_bytes >= _CONTINUATION_BYTES:
        return False
    classes = charset.partition(character_sets(term, first_only=False))
    return all(_has_spellable_member(members, single_bytes) for members in classes)


def _has_spellable_member(members: CharSet, single_bytes: frozenset[int]) -> bool:
    return any(
        chr(code_point).encode()[0] in single_bytes
        for start, stop in charset.ranges(members)
        for code_point in (*range(start, min(stop, start + 128)), stop - 1)
    )
