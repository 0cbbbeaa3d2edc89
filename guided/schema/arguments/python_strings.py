"""A string between single quotes, as Python writes one. Its escapes are JSON's, and `\\'`."""

from __future__ import annotations

import json
import re
from functools import lru_cache

from guided.regex.charset import CharSet
from guided.regex.encodings import PLAIN_JSON_STRING, Encoding, Spelling, Target

_SINGLE, _DOUBLE, _BACKSLASH = b"'\"\\"
_STRING = re.compile(r"'((?:[^'\\]|\\.)*)'")
_QUOTE_OR_ESCAPE = re.compile(r"""\\.|["']""")


def _targets(spelling: Target | None) -> dict[int, Target]:
    if not isinstance(spelling, Spelling):
        return {}
    return {byte: spelling.targets[n - 1] for byte, n in enumerate(spelling.table) if n}


def _spelling(targets: dict[int, Target]) -> Spelling:
    return Spelling([(byte, byte + 1, target) for byte, target in targets.items()])


@lru_cache(maxsize=512)
def _spell(classes: tuple[CharSet, ...]) -> Spelling:
    plain = _targets(PLAIN_JSON_STRING.spell(classes))
    escaped = _targets(plain.get(_BACKSLASH))
    if _DOUBLE in escaped:
        plain[_DOUBLE] = escaped[_DOUBLE]
    if _SINGLE in plain:
        escaped[_SINGLE] = plain.pop(_SINGLE)
    return _spelling(plain | {_BACKSLASH: _spelling(escaped)} if escaped else plain)


SINGLE_QUOTED = Encoding(_spell, closer=_SINGLE)


def single_quoted(text: str) -> str:
    inside = json.dumps(text, ensure_ascii=False)[1:-1]
    return "'" + _swapped(inside, {'\\"': '"', "'": "\\'"}) + "'"


def read_single_quoted(text: str, at: int) -> tuple[str, int] | None:
    """The JSON for the string that begins at `at`, if one does, and where it ends."""
    found = _STRING.match(text, at)
    return found and ('"' + _swapped(found[1], {'"': '\\"', "\\'": "'"}) + '"', found.end())


def _swapped(inside: str, changes: dict[str, str]) -> str:
    return _QUOTE_OR_ESCAPE.sub(lambda match: changes.get(match[0], match[0]), inside)
