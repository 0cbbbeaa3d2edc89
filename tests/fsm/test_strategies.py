"""Each way to make a scan, by itself: it applies where it should, and equals the plain scan."""

import pytest

import guided
from driving import small_vocabulary
from guided.fsm.language.lookups import Dictionary
from guided.fsm.language.templates import hole
from guided.fsm.language.tokens import WholeToken
from guided.fsm.language.words import Words
from guided.fsm.mask.plain import plain_scan
from guided.fsm.scan import strategies
from guided.fsm.scan.entries import entry_tokens
from guided.fsm.scan.scanner import AT_HOLE, NO_TOKENS
from guided.regex.lexers import text_lexer
from guided.regex.lowering import pattern_term
from safety_cases import cold_vocabulary


def lexer_of(pattern):
    return text_lexer(pattern_term(pattern))


def expanded(lexer):
    lexer.expand()
    return lexer


def quotation():
    ((lexer, _),) = guided.Substring('ab aab "a" 12 abab').start().expand()
    return lexer


def entries():
    return Dictionary({0: [b'ab"'], 1: [b'true"'], 2: [b'12"']}).offering(0b011)


ROOT, QUOTE, BOTH = [b""], [b'"'], [b" ", b'"']
# A strategy, where it starts, a lexer state that it takes, and one that it leaves to others.
CASES = [
    ("literal", ROOT, lambda: b'": "', lambda: lexer_of("a+")),
    ("literal", QUOTE, lambda: b":", lambda: lexer_of(":+")),
    ("entries", ROOT, entries, lambda: b"ab"),
    ("words", ROOT, lambda: Words.of([b"a", b"ab", b"1", b"tr"]), entries),
    ("spans", ROOT, quotation, lambda: lexer_of("a+")),
    ("shut", QUOTE, lambda: expanded(lexer_of("Q+")), lambda: expanded(lexer_of(",+"))),
    ("uncounted", ROOT, lambda: lexer_of("[ab1]{0,500}"), lambda: lexer_of("[ab1]{0,2}")),
    ("counted", ROOT, lambda: lexer_of("[ab1]{0,2}"), lambda: lexer_of("[ab1]*")),
    ("counted", QUOTE, lambda: lexer_of(".{2,3}"), lambda: lexer_of(".*")),
    ("parts", ROOT, lambda: lexer_of('[a-z]*":'), lambda: lexer_of("[ab]")),
    ("narrow", ROOT, lambda: lexer_of("1[0-9.]*"), lambda: lexer_of("[a-z]+")),
    ("heavy_apart", BOTH, lambda: lexer_of('[a-z",]+'), lambda: lexer_of("[0-9]+")),
    ("between", ROOT, lambda: lexer_of("(?:[ab]+,?){0,37}"), lambda: lexer_of("[ab]+")),
    ("swept", ROOT, lambda: lexer_of('[^"]*"'), None),
    ("swept", BOTH, lambda: lexer_of("[a-z,]+"), None),
]


@pytest.fixture
def scanner():
    scanner = cold_vocabulary().table.scanner
    scanner.trie._heavy = frozenset([0, scanner.trie.find(b" ")])
    return scanner


@pytest.mark.parametrize(("name", "texts", "taken", "left"), CASES, ids=[case[0] for case in CASES])
def test_a_strategy_equals_the_plain_scan(scanner, name, texts, taken, left):
    strategy, trie, lexer = getattr(strategies, name), scanner.trie, taken()
    nodes = [trie.find(text) for text in texts]
    start = scanner.root if texts is ROOT else scanner.frontier_of(nodes)
    scan = strategy(scanner, start, lexer, 0)

    found = [each for node in nodes for each in plain_scan(trie, node, lexer)]
    inside = {token for node, *_ in found for token in trie.ids_at(node)}
    assert set(scanner.rows.tokens(scanner.row_of(scan))) == inside
    assert bool(inside) == (name != "shut")
    # An exit may be left out where every token below it is inside.
    complete = {node for node, _, is_complete, _ in found if is_complete}
    below = {node: trie.tokens_below(scanner.frontier_of([node]).array()) for node in complete}
    needed = {node for node in complete if not inside.issuperset(below[node])}
    exits = set(scan.exit.array().tolist()) if scan.exit else set()
    if name == "entries":  # it names the words that tokens run past instead
        assert needed and entry_tokens(scanner, start, lexer).crossed >= {0}
    else:
        assert needed <= exits <= complete
    assert left is None or strategy(scanner, start, left(), 0) is None


def test_a_hole_says_whether_a_token_may_go_into_it(scanner):
    start = scanner.frontier_of([scanner.trie.find(b"tr")])
    assert strategies.hole(scanner, start, hole(0), 0) is AT_HOLE
    assert strategies.hole(scanner, start, hole(0, b"u"), 0) is NO_TOKENS
    assert strategies.hole(scanner, start, b"u", 0) is None


def test_a_whole_token_comes_only_from_the_root(scanner):
    lexer, below = WholeToken([97, "ab"]), scanner.frontier_of([scanner.trie.find(b"a")])
    scan = strategies.whole_token(scanner, scanner.root, lexer, 0)
    assert set(scan.few) == {97, small_vocabulary().tokens.index(b"ab")}
    assert strategies.whole_token(scanner, below, lexer, 0) is NO_TOKENS
    assert strategies.whole_token(scanner, scanner.root, b"a", 0) is None


def test_every_strategy_is_tested_here():
    tested = {case[0] for case in CASES} | {"hole", "whole_token"}
    assert tested == {strategy.__name__ for strategy in strategies.STRATEGIES}
