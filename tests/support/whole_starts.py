"""The slow twin of `Reader.follow`: what is certain of a result, from all of the text so far."""

import json

from guided.chat import calls, readers, reasoning
from guided.chat.partial_json import _TOKEN
from guided.chat.readers import without_start_of
from guided.chat.reasoning import Reasoned

_CLOSERS = {"{": "}", "[": "]"}


def read_start(reader, text):
    match reader:
        case readers.JsonReader():
            return read_partial_json(text)
        case readers.Framed():
            if not text or any(each.startswith(text) for each in reader._leads):
                return None
            rest = next(text.removeprefix(e) for e in reader._leads if text.startswith(e))
            rest = without_start_of([f"{each} " for each in reader._endings], rest)
            return read_start(reader._answer, rest)
        case readers.Continuing():
            return read_start(reader._whole, reader._given + text)
        case reasoning.AfterThinking():
            return _thinking(reader, text).answer
        case calls.ThinkingReply():
            return calls._joined(_thinking(reader, text))
        case reasoning.Thinking():
            return _thinking(reader, text)
        case reasoning.OnlyReasoning():
            return Reasoned(text.strip(), None)
        case reasoning.AfterReasoning():
            return Reasoned(reader._reasoning, read_start(reader._answer, text))
        case calls.LaterReply():
            return read_start(reader._reader, text).with_new_ids(reader._salt)
        case calls.ReplyReader():
            if reader._calls.start_in(text) is None:
                text = without_start_of(reader._ends, reader._calls.without_start(text)).rstrip()
                text = without_start_of((reader._calls.format.lead_in + "\n",), text)
            return reader.read(text)
    return text


def _thinking(reader, text):
    if reader._block.opening.startswith(text.lstrip("\n")):
        return Reasoned("", None)
    thought, rest = reader._split(text)
    if rest is None:
        return Reasoned(without_start_of((reader._block.closing,), thought).rstrip(), None)
    return Reasoned(thought, read_start(reader._answer, rest))


def read_partial_json(text):
    """It closes what is open, and leaves the rest to `json.loads`."""
    closers, is_key = "", False
    document = 0, ""  # how much of the text stands, and what closes it
    for token in _TOKEN.finditer(text):
        mark = token["mark"]
        if mark in _CLOSERS:
            closers = _CLOSERS[mark] + closers
        elif mark in ("}", "]"):
            closers = closers[1:]
        if token["string"] and not token["closed"]:
            document = document if is_key else (token.end(), '"' + closers)
            break
        is_growing = token["word"] is not None and token.end() == len(text)
        if not (mark in (":", ",") or is_growing or (is_key and not mark)):
            document = token.end(), closers
        is_key = mark in ("{", ",") and closers.startswith("}")
    length, ending = document
    return json.loads(text[:length] + ending) if length else None
