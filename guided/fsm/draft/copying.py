"""Finds where in the prompt, or in the output so far, a value is being copied from.

It searches bytes and not tokens, since `"Oslo"` and ` Oslo` have no token in common.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

# Only the end of a longer text is searched, so that a guess takes bounded time.
_MAX_BYTES = 1 << 16
_MAX_TRIES = 24
_MAX_HEADER = 32
_WORD = re.compile(rb"[A-Za-z\x80-\xff]+|[0-9]+(?:[.,:/-][0-9]+)*")
_PIECE = re.compile(rb" ?[A-Za-z\x80-\xff]{1,24}| ?[0-9]{1,3}|'[a-z]{1,2}\b|[\s\S]")
_LAST_WORD = re.compile(rb"[A-Z]?[a-z]{3,}")

OTHER, LOWER, UPPER, DIGIT, SPACE, STOP = range(6)


def class_of(byte: int) -> int:
    if 97 <= byte <= 122 or byte >= 128:
        return LOWER
    if 65 <= byte <= 90:
        return UPPER
    if 48 <= byte <= 57:
        return DIGIT
    return SPACE if byte == 32 else STOP if byte in b'.,;:!?)"\n\0' else OTHER


class Source:
    """The text that may be copied. A token with no text is a zero byte, which ends any match."""

    def __init__(self, texts: Sequence[bytes | None]) -> None:
        self.text = bytearray(b"".join([text or b"\0" for text in texts])[-_MAX_BYTES:] + b"\0")
        self._folded = self.text.lower()
        self._prompt_end = len(self.text)
        # A chat's last message lies between special tokens, and only a short header follows it.
        self.last_message = self.text.rfind(0, 0, max(self._prompt_end - _MAX_HEADER, 0)) + 1

    def append(self, text: bytes) -> None:
        self.text += text
        self._folded += text.lower()

    def truncate(self, length: int) -> None:
        del self.text[length:], self._folded[length:]

    def continues(self, place: int, text: bytes) -> bool:
        return self._folded.startswith(text.lower(), place)

    def piece_at(self, place: int) -> bytes:
        """The rest of a word, or the next one: as much as one token is likely to hold."""
        match = _PIECE.match(self.text, place)
        return bytes(match[0]) if match else b""

    def class_at(self, place: int) -> int:
        return class_of(self.text[place]) if place < len(self.text) else STOP

    def find_value(self, start: bytes, cursor: int) -> int:
        """The place after a word of the prompt that begins with `start`, or -1.

        Values tend to come in the prompt's order, so the first after `cursor` is preferred.
        """
        needle, begin = start.lower(), self.last_message
        for low, high in (cursor, self._prompt_end), (begin, cursor), (0, begin):
            for _ in range(_MAX_TRIES):
                place = self._folded.find(needle, low, high + len(needle) - 1)
                if place < 0 or place >= self._prompt_end:
                    break
                if not self._is_within_word(place):
                    return place + len(start)
                low = place + 1
        return -1

    def is_name(self, place: int, word: bytes) -> bool:
        """Whether a word has a capital for another reason than that it starts a sentence."""
        end = place + len(word)
        is_followed = self.class_at(end) == SPACE and self.class_at(end + 1) == UPPER
        return word[:1].isupper() and (is_followed or self.text[place - 2 : place - 1].isalnum())

    def _is_within_word(self, place: int) -> bool:
        before = bytes(self.text[max(place - 2, 0) : place])
        return before[-1:].isalnum() or (before[:1].isdigit() and before[1:] == b".")

    def find_ending(self, ending: bytes) -> int:
        """The place after the latest earlier occurrence of the output's `ending`, or -1."""
        stop = len(self.text) - 1
        place = self.text.rfind(ending, max(stop - _MAX_BYTES, 0), stop)
        return place + len(ending) if place >= 0 else -1

    def find_key(self, key: bytes) -> int:
        """The place after the prompt's last mention of a word of `key`, or -1."""
        for word in reversed(_LAST_WORD.findall(key)):
            if (place := self._folded.rfind(word.lower(), 0, self._prompt_end)) >= 0:
                return place + len(word)
        return -1

    def words_from(self, cursor: int) -> Iterator[tuple[int, bytes]]:
        """The prompt's words and numbers from `cursor` on, and then some of those before it."""
        earlier = max(cursor - 400, min(self.last_message, cursor))
        matches = chain(
            islice(_WORD.finditer(self.text, cursor, self._prompt_end), 4 * _MAX_TRIES),
            _WORD.finditer(self.text, earlier, cursor),
        )
        return iter([(match.start(), bytes(match[0])) for match in matches])
