"""A grammar's short cuts change no mask: rules without a stack, dropped exits, and plain text."""

import functools
import random

import pytest

import guided
from driving import allowed, llama3, random_walk
from guided.fsm.language.plain_text import PLAIN_TEXTS
from guided.fsm.mask import rules
from guided.fsm.mask.plain import plain_mask
from guided.regex import terms
from guided.regex.lexers import text_lexer

NAMES = 'start: item+\nitem: NAME | "in" NAME | "(" start ")" | %s\nNAME: /[a-z]+/\n%%ignore " "'
GRAMMARS = {
    "keywords under names": guided.Grammar(NAMES % '"if" "." NAME'),
    "a keyword beyond ASCII": guided.Grammar(NAMES % '"fé" ")"'),
    "a lexeme that starts beyond ASCII": guided.Grammar(NAMES % '"é" "."'),
    "keywords in any case": guided.Grammar(NAMES % '"sin"i "("'),
    "strings": guided.Grammar(NAMES % r'/"([^"\\\\]|\\\\.)*"/'),
    "comments": guided.Grammar(NAMES % r"/\.[^\n]*\n/"),
    "followed": guided.Grammar(NAMES % '"."') + guided.Regex("[a-z]*[éü]+"),
    "beside another": guided.Grammar(NAMES % '"."') | guided.Regex("[a-z ]+ü[)]"),
}


@functools.cache
def vocabulary():
    rng = random.Random(0)
    pieces = [*"abfins" * 3, "in", "if", "é", "ü", "ı", "ſ", *'().\\"\n']
    words = {
        (rng.choice(["", " ", " ", "(", "."]) + "".join(rng.choices(pieces, k=rng.randint(1, 4))))
        for _ in range(700)
    }
    tokens = {bytes([byte]) for byte in range(256)} | {word.encode() for word in words}
    tokens |= {token[:-1] for token in tokens if token[:-1] and token[-1] > 127}
    return guided.Vocabulary([*sorted(tokens), None], [len(tokens)])


@pytest.mark.parametrize("name", GRAMMARS)
def test_masks_equal_the_reference(name):
    for seed in range(3):
        random_walk(GRAMMARS[name], vocabulary(), random.Random(seed), 8, against_reference=True)


def test_a_name_spares_the_scans_below_a_keyword_and_before_an_accent(monkeypatch):
    encoding, real = llama3()
    scanner, starts = real.table.scanner, []
    scan = rules.RuleScanner._scan

    def noted(self, known, frontier):
        starts.extend(frontier.members)
        return scan(self, known, frontier)

    monkeypatch.setattr(rules.RuleScanner, "_scan", noted)
    grammar = guided.Grammar(NAMES.replace("a-z", "a-zA-Z_0-9") % '"spared"')
    matcher = guided.compile(grammar, real).matcher()
    assert allowed(matcher, real) == plain_mask(scanner.trie, matcher._state.threads)
    assert encoding.encode_single_token(" index") in allowed(matcher, real)
    assert scanner.trie.find(b" ") in starts
    assert {scanner.trie.find(b" in"), scanner.trie.find(b" caf")}.isdisjoint(starts)


def test_a_token_that_opens_more_rules_than_the_stack_holds():
    deep = guided.Vocabulary([b"(", b")", b"(" * 2000, b"(" * 2000 + b")", b"((]", None], [5])
    matcher = guided.compile(guided.Grammar('root ::= "(" root? ")"'), deep).matcher()
    assert allowed(matcher, deep) == {0, 2, 3}


@pytest.mark.parametrize("members", PLAIN_TEXTS)
def test_plain_text_is_the_characters_that_it_lists(members):
    pairs = [(PLAIN_TEXTS[members], text_lexer(terms.repeat(terms.chars(members))))]
    for own, spelt in pairs:
        assert own.accepting == spelt.accepting
        for pair in {(own.step(byte), spelt.step(byte)) for byte in range(256)} - {*pairs}:
            assert (pair[0] is None) == (pair[1] is None)
            pairs += [pair] if pair[0] else []
