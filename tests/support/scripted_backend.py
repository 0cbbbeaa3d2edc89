"""A backend that answers `extract` as a script says, with chosen probabilities."""

import functools
import json
import re
import zlib

import numpy as np

import guided
from toy_backend import Toy, small_tokenizer


class Said(dict):
    """The spellings that the model has in mind for a value, each with its probability."""


@functools.cache
def _vocabulary():
    return guided.Vocabulary.from_tokenizer(small_tokenizer())


@functools.cache
def _ids():
    return {text: token for token, text in enumerate(_vocabulary().tokens) if text}


def spellings(value):
    """Each way to write a value, with its probability. Bytes are written as they are."""
    if isinstance(value, Said):
        return [(text.encode(), chance) for text, chance in value.items()]
    if isinstance(value, bytes):
        return [(value, 1)]
    if not isinstance(value, dict | list):
        return [(json.dumps(value, ensure_ascii=False).encode(), 1)]
    is_list, ways = isinstance(value, list), [(b"", 1)]
    for number, each in enumerate(value):
        lead = b", " * bool(number) + (b"" if is_list else spellings(each)[0][0] + b": ")
        own = spellings(each if is_list else value[each])
        ways = [(text + lead + more, a * b) for text, a in ways for more, b in own]
    return [((b"[%s]" if is_list else b"{%s}") % text, chance) for text, chance in ways]


class Scripted(Toy):
    """`script` is the model's whole turn as data, or a function from the user's words to it.

    It writes a byte at a time, so a value's probability is exactly that of its spelling. A key that
    the script lacks is null. Once a mask has led it off the script, it closes what is open.
    """

    def __init__(self, script, **options):
        super().__init__(**options)
        self._script = script if callable(script) else lambda words: script
        self._turns, self.prompts = {}, []

    def score(self, feeds):
        self.before(feeds)
        self.calls.append(feeds)
        rows, texts = [], _vocabulary().tokens
        for sequence, tokens, scored in feeds:
            before = self.sequences.get(sequence, [])
            self.sequences[sequence] = whole = before + tokens
            for place in scored:
                rows.append(self.logits(whole[: len(before) + place + 1], texts))
        return np.array(rows, np.float32).reshape(-1, self.width)

    def logits(self, tokens, texts):
        mark, backwards = small_tokenizer().convert_tokens_to_ids("<|im_start|>"), tokens[::-1]
        own = backwards.index(mark)
        user = tuple(backwards[own + 1 : backwards.index(mark, own + 1)])
        if user not in self._turns:
            words = b"".join(texts[each] or b"" for each in user[::-1]).decode()
            self._turns[user] = self._script(words)
            self.prompts.append(words)
        written = b"".join(texts[each] or b"" for each in backwards[:own][::-1])
        chances = _next_bytes(self._turns[user], written.removeprefix(b"assistant\n"))
        row = np.full(self.width, -40, np.float32)
        for rank, closer in enumerate(b'"}],0'):
            row[_ids()[bytes([closer])]] = -30 - rank
        for byte, chance in chances.items():
            row[_ids()[byte]] = np.log(chance / sum(chances.values()))
        return row


def _next_bytes(script, written):
    ways = [(text, chance) for text, chance in spellings(script) if text.startswith(written)]
    if not ways:  # It is asked for a key by itself.
        members = next(iter(script.values())) if _is_wrapped(script, written) else script
        keys = [*re.finditer(rb'[{ ]("(?:[^"\\]|\\.)*"):', written)]
        for key in keys if isinstance(members, dict) else []:
            value = members.get(json.loads(key[1]))
            rest = written[key.end() :]
            own = [(b" " + text + b",", chance) for text, chance in spellings(value)]
            if ways := [(written[: key.end()] + t, p) for t, p in own if t.startswith(rest)]:
                break
    chances = {}
    for text, chance in ways:
        if byte := text[len(written) : len(written) + 1]:
            chances[byte] = chances.get(byte, 0) + chance
    return chances


def _is_wrapped(script, written):
    return len(script) == 1 and written.startswith(b"{%s: {" % spellings(*script)[0][0])


class Random(Toy):
    """Its logits are a hash of the latest tokens. It likes to close what is open, and so ends."""

    def score(self, feeds):
        rows = []
        for sequence, tokens, scored in feeds:
            before = self.sequences.get(sequence, [])
            self.sequences[sequence] = whole = before + tokens
            for place in scored:
                seed = zlib.crc32(np.array(whole[: len(before) + place + 1], np.int64).tobytes())
                noise = np.random.default_rng(seed).standard_normal(self.width, dtype=np.float32)
                rows.append(3 * noise + _liking())
        return np.array(rows, np.float32).reshape(-1, self.width)


@functools.cache
def _liking():
    liking = np.zeros(len(small_tokenizer()), np.float32)
    for characters, bonus in [(b'"', 9), (b"]},", 5), (b"ab12", 6), (b"[{", 2), (b" ", -3)]:
        liking[[_ids()[bytes([each])] for each in characters]] = bonus
    return liking


# Too few for guided's own demonstrations, which a script has no use for.
CONTEXT = 1999


def scripted(script, context=CONTEXT, **options):
    backend = Scripted(script, context=context, **options)
    return guided.Model(backend, small_tokenizer()), backend


def extracted(text, schema, script, **options):
    return scripted(script)[0].extract(text, schema, **options)


def random_model(context=CONTEXT):
    return guided.Model(Random(context=context), small_tokenizer())
