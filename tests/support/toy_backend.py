"""A backend whose logits are a hash of all the tokens before, so that any slip in a cache shows."""

import functools
import zlib

import numpy as np

import guided
from models import SMOLLM, load_tokenizer

_TEXTS = [
    '{"name": "Ada", "age": 36, "town": "Oslo"}',
    "Ada is 36, from Oslo. system user assistant",
]


@functools.cache
def small_tokenizer():
    """SmolLM2's template and special tokens, on few enough tokens that a step is quick."""
    return load_tokenizer(SMOLLM).train_new_from_iterator(_TEXTS * 2, 330, show_progress=False)


def logits_after(tokens):
    generator = np.random.default_rng(zlib.crc32(np.array(tokens, np.int64).tobytes()))
    logits = generator.standard_normal(len(small_tokenizer()), dtype=np.float32)
    # Like a trained model it prefers long tokens, so that drafts are often right.
    return logits + _lengths()


@functools.cache
def _lengths():
    tokens = guided.Vocabulary.from_tokenizer(small_tokenizer()).tokens
    return np.array([min(len(each or b"end"), 3) for each in tokens], np.float32)


class Toy(guided.Backend):
    """With `is_recurrent` it cannot go back. `capacity` bounds the tokens of all sequences."""

    def __init__(self, max_sequences=64, is_recurrent=False, capacity=None, context=None):
        self.width, self.context, self.max_sequences = (
            len(small_tokenizer()),
            context,
            max_sequences,
        )
        self.max_draft = 0 if is_recurrent else 32
        self.capacity, self.sequences = capacity, {}
        self.calls, self.before = [], lambda feeds: None

    @property
    def fed(self):
        return sum(len(feed.tokens) for feeds in self.calls for feed in feeds)

    @property
    def held(self):
        return sum(map(len, self.sequences.values()))

    def score(self, feeds):
        self.before(feeds)
        assert feeds and len({feed.sequence for feed in feeds}) == len(feeds)
        if self.capacity and self.held + sum(len(feed.tokens) for feed in feeds) > self.capacity:
            raise MemoryError("the toy is full")
        self.calls.append(feeds)
        rows = []
        for sequence, tokens, scored in feeds:
            assert tokens and 0 <= sequence < self.max_sequences
            before = self.sequences.get(sequence, [])
            self.sequences[sequence] = before + tokens
            assert len(before + tokens) <= (self.context or np.inf)
            rows += [logits_after(before + tokens[: place + 1]) for place in scored]
        return np.array(rows, np.float32).reshape(-1, self.width)

    def truncate(self, sequence, length):
        self.sequences[sequence] = self._first(sequence, length)
        return len(self.sequences[sequence])

    def share(self, source, target, length):
        assert not self.sequences.get(target) and length <= len(self.sequences[source])
        self.sequences[target] = self._first(source, length)
        return len(self.sequences[target])

    def _first(self, sequence, length):
        tokens = self.sequences.get(sequence, [])
        return [] if not self.max_draft and length < len(tokens) else tokens[:length]


def toy_model(cache_tokens=16_384, **options):
    backend = Toy(**options)
    return guided.Model(backend, small_tokenizer(), cache_tokens=cache_tokens), backend


def plain_greedy(prompt, constraint, limit=200):
    """The slow twin of the loop: one token a call, and no cache."""
    tokenizer = small_tokenizer()
    vocabulary = guided.Vocabulary.from_tokenizer(tokenizer)
    matcher, tokens = guided.compile(constraint, vocabulary).matcher(), tokenizer.encode(prompt)
    start, bitmask = len(tokens), guided.allocate_bitmask(1, vocabulary.size)
    while not matcher.is_finished and len(tokens) - start < limit:
        matcher.fill_bitmask(bitmask)
        guided.apply_bitmask(logits := logits_after(tokens)[None], bitmask)
        tokens.append(int(logits.argmax()))
        matcher.advance(tokens[-1])
    return vocabulary.decode(tokens[start:])
