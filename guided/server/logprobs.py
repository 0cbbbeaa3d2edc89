"""The tokens of a text, each with what the model thought of it before any mask."""

from __future__ import annotations

from typing import NamedTuple

from guided.decoding.logprobs import Logprobs
from guided.decoding.outputs import Output, is_text, name_of
from guided.vocabulary import Vocabulary


class Token(NamedTuple):
    data: bytes
    logprob: float | None  # None for the first of a prompt
    top: list[tuple[bytes, float]]


def token_of(
    vocabulary: Vocabulary, token: int, record: Logprobs | None, count: int, is_start: bool = False
) -> Token:
    data = _bytes_of(vocabulary, token, is_start)
    if record is None:
        return Token(data, None, [])
    ranked = sorted(record.likely.items(), key=lambda each: -each[1])[:count]
    return Token(data, record.before, [(_bytes_of(vocabulary, t, is_start), p) for t, p in ranked])


def _bytes_of(vocabulary: Vocabulary, token: int, is_start: bool) -> bytes:
    if token >= vocabulary.size:
        return b""
    return vocabulary.bytes_of([token], is_start) or name_of(token, vocabulary).encode()


class TokenReader:
    """Gives an output's tokens as it grows, each once."""

    def __init__(self, output: Output, count: int, is_start: bool) -> None:
        """Without `is_start`, the content goes on from an earlier text."""
        self._output, self._count, self._is_start = output, count, is_start
        self._tokens: list[Token] = []
        self._start: int | None = None  # of the content, in the bytes of all the tokens
        self._given = self._offset = 0

    def read_all(self) -> list[Token]:
        """With an end token, and those of a stop string."""
        places = range(self._given, len(self._output.token_ids))
        self._given = places.stop
        return list(map(self._token, places))

    def read(self, content: str, closing: str) -> list[Token]:
        """Only those that spell a part of the content. Any thinking ends with `closing`."""
        output, tokens, data = self._output, self._tokens, content.encode()
        for place in range(len(tokens), len(output.token_ids)):
            token, new = output.token_ids[place], self._token(place)
            is_dropped = output.index is None and not is_text(token, output.vocabulary)
            is_end = token in output.vocabulary.eos_token_ids
            tokens.append(new._replace(data=b"") if is_dropped or is_end else new)
        if self._start is None:
            whole = b"".join(each.data for each in tokens)
            self._start = _start_of(data.partition("\ufffd".encode())[0], whole, closing.encode())
        found = []
        while self._given < len(tokens) and self._offset < self._start + len(data):
            each = tokens[self._given]
            self._given, self._offset = self._given + 1, self._offset + len(each.data)
            if each.data and self._offset > self._start:
                found.append(each)
        return found

    def _token(self, place: int) -> Token:
        output, is_start = self._output, self._is_start and not place
        assert output.logprobs is not None
        token, record = output.token_ids[place], output.logprobs[place]
        return token_of(output.vocabulary, token, record, self._count, is_start)


def _start_of(content: bytes, whole: bytes, closing: bytes) -> int:
    """Reasoning before the content may quote it, and so may a stop string or a call after it."""
    start = whole.find(closing) + len(closing) if closing in whole else 0
    is_next = whole[start:].lstrip().startswith(content.lstrip())
    return max(whole.find(content, start) if is_next else whole.rfind(content), 0)
