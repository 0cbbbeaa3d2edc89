"""Sweeps that take a short cut give what each token gives when it is read by itself."""

import random

import numpy as np
import pytest

from driving import llama3
from guided.fsm.scan import sweep
from guided.fsm.scan.automata import automaton_of
from guided.regex.encodings import JSON_STRING, UTF8
from guided.regex.lexers import text_lexer
from guided.regex.lowering import pattern_term

FOLDED = ["[a-z0-9_-]+", "(?s).*", r"\S+(?: \S+)*", r"(?:[A-Za-z]|%[0-9a-f]{2})*", "[^A-Z]*[A-Z]"]
TOLD_APART = ["[a-y ]+", "[^é]*", "[^中]+", "[^ж]*", r"[^ ]* [^q]*", "(?s)..[^Q]*", "(?s).*ing"]
COUNTING_RUNS = ["(?s)(?:..)*", r"[\w ]*(?:[-=*/ ]{3})*"]


def swept(pattern, encoding, prefix):
    trie = llama3()[1].table.scanner.trie
    lexer = text_lexer(pattern_term(pattern), encoding)
    return lexer, sweep.sweep(trie, np.array([trie.find(prefix)]), lexer)


def read(lexer, text):
    for byte in text:
        if (lexer := lexer.step(byte)) is None:
            break
    return lexer


@pytest.mark.parametrize("prefix", [b"", b" "])
@pytest.mark.parametrize("encoding", [UTF8, JSON_STRING], ids=["UTF-8", "JSON"])
@pytest.mark.parametrize("pattern", FOLDED + TOLD_APART + COUNTING_RUNS)
def test_each_token_ends_in_its_own_state(pattern, encoding, prefix):
    lexer, found = swept(pattern, encoding, prefix)
    tokens, entries = found.token_entries()
    texts = llama3()[1].tokens
    ids = range(len(texts)) if tokens is None else tokens.tolist()
    states = dict(zip(ids, found.states.take(entries).tolist(), strict=True))
    long_tokens = [token for token, text in enumerate(texts) if text and len(text) > 20]
    for token in random.Random(0).sample(range(len(texts)), 6000) + long_tokens:
        text, state = texts[token] or b"", states.get(token, 0)
        is_below = text.startswith(prefix) and text != prefix
        expected = read(lexer, text[len(prefix) :]) if is_below else None
        assert (found.automaton.lexers[state] if state >= sweep.FIRST_LIVE else None) is expected


@pytest.mark.parametrize("encoding", [UTF8, JSON_STRING], ids=["UTF-8", "JSON"])
@pytest.mark.parametrize("pattern", FOLDED)
def test_the_skeleton_has_the_exits_and_counts_of_the_trie(pattern, encoding):
    lexer, by_class = swept(pattern, encoding, b"")
    assert isinstance(by_class, sweep._ByClass)
    whole = sweep._Dense(by_class.trie, automaton_of(lexer), by_class.trie, 0)
    assert np.array_equal(by_class.exits(), whole.exits())
    is_live = whole.states.take(whole.token_entries()[1]) >= sweep.FIRST_LIVE
    first, second = (
        each.character_counts().take(each.token_entries()[1])[is_live] for each in (by_class, whole)
    )
    assert np.array_equal(first, second)


@pytest.mark.parametrize("pattern", TOLD_APART)
def test_a_lexer_that_tells_letters_apart_goes_through_the_trie(pattern):
    assert not isinstance(swept(pattern, UTF8, b"")[1], sweep._ByClass)
