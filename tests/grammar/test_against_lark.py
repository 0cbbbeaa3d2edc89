"""Made-up grammars have the same language here as in Lark's Earley parser."""

import itertools
import os
import re
from collections import Counter

import lark
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import guided
from driving import allowed

# The seeded default is small enough for every run. Raise it after a change to the reader.
EXAMPLES = int(os.environ.get("GUIDED_LARK_EXAMPLES", "50"))
SEEDED = settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)

ALPHABET = "ab "
END = len(ALPHABET)
VOCABULARY = guided.Vocabulary([*(char.encode() for char in ALPHABET), None], [END])


def texts(longest):
    for length in range(longest + 1):
        yield from map("".join, itertools.product(ALPHABET, repeat=length))


def our_texts(grammar, longest):
    """Every way through the masks, up to a length."""
    found = set()
    pending = [("", guided.compile(grammar, VOCABULARY).matcher())]
    for text, matcher in pending:
        tokens = allowed(matcher, VOCABULARY)
        assert tokens, f"dead end after {text!r}"
        if END in tokens:
            found.add(text)
        for token in tokens - {END} if len(text) < longest else ():
            fork = matcher.fork()
            assert fork.advance(token)
            pending.append((text + ALPHABET[token], fork))
    return found


def parses(parser, text):
    try:
        parser.parse(text)
    except lark.UnexpectedInput:
        return False
    except RuntimeError as error:
        # Lark has found more than one parse, each before a different run of ignored text.
        assert "multiple start symbol items" in str(error)
    return True


def terminal_ends(pattern, text, start):
    """As Lark scans: the match, and what matches of each of its prefixes by itself."""
    if not (match := pattern.match(text, start)):
        return set()
    shorter = (pattern.match(match[0][:cut]) for cut in range(1, len(match[0])))
    return {match.end(), *(start + each.end() for each in shorter if each)}


def ignored_ends(pattern, text, start):
    return {match.end()} if (match := pattern.match(text, start)) else set()


def is_unsettled(text, patterns, ends):
    """Whether a match in `text` could be undone by what comes after its next character."""
    matches = [
        (pattern, start, end)
        for pattern in patterns
        for start in range(len(text))
        for end in ends(pattern, text, start) - {start, len(text)}
    ]
    return any(
        end not in ends(pattern, text[: end + 1] + rest, start)
        for rest in texts(8)
        for pattern, start, end in matches
    )


def unexplained(lost, parser, notes):
    """A text may be lost only to a documented narrowing that has a note and bears on that text."""
    messages = {note.message for note in notes}
    patterns = {each.name: re.compile(each.pattern.to_regexp()) for each in parser.terminals}
    ignored = [patterns.pop(name) for name in parser.ignore_tokens]
    if "no ignored text may precede it that its first character could extend" in messages:
        lost = {text for text in lost if not is_unsettled(text, ignored, ignored_ends)}
    if "narrowed: of the text around it, only one character is asked" in messages:
        lost = {text for text in lost if not is_unsettled(text, patterns.values(), terminal_ends)}
    return lost


def loses_few(test):
    """Gives `test` a tally, and holds that it had many texts and that notes excused few of them."""

    def counted():
        tally = Counter()
        test(tally)
        assert tally["valid"] > 5 * EXAMPLES and tally["lost"] < 0.15 * tally["valid"], tally

    return counted


def compare(source, tally, longest=4, refusals=()):
    try:
        parser = lark.Lark(source, lexer="dynamic_complete", ambiguity="forest")
    except lark.GrammarError as error:
        # Lark cannot build a tree for such as `a? a?`, so it has no verdict.
        assume("Rules defined twice" not in str(error))
        with pytest.raises(guided.ConstraintError, match="may be empty"):
            guided.Grammar(source, "lark")
        return
    theirs = {text for text in texts(longest) if parses(parser, text)}
    try:
        grammar = guided.Grammar(source, "lark")
    except guided.ConstraintError as error:
        assume(not any(refusal in str(error) for refusal in refusals))
        assert "matches nothing" in str(error)
        assert not theirs
        return
    ours = our_texts(grammar, longest)
    assert ours <= theirs
    assert not unexplained(theirs - ours, parser, grammar.notes)
    tally.update(valid=len(theirs), lost=len(theirs - ours))


def expressions(leaves, repeats, separator, max_leaves):
    return st.recursive(
        st.sampled_from(leaves),
        lambda inner: st.one_of(
            st.builds(f"{{}}{separator}{{}}".format, inner, inner),
            st.builds("({}|{})".format, inner, inner),
            st.builds(str.format, st.sampled_from(repeats), inner),
        ),
        max_leaves=max_leaves,
    )


REPEATS = ["({})*", "({})+", "({})?", "[{}]", "({})~2", "({})~1..2"]
LITERALS = ['"a"', '"b"', '"ab"', '" "', '"A"i', '"a".."b"', "/a+/", "/[b ]+/", "/a|ab/", "/a.*?b/"]
rules = expressions([*LITERALS, "start", "x", "x", "T", "pair{x}", 'pair{"a"}'], REPEATS, " ", 3)
terminals = expressions(LITERALS, REPEATS, " ", 3)
IGNORED = ['" "', "/ +/", "/b[^ ]*/", '"b" /.*?/ "b"', "/ (ab)?/", "/ |  a/", "/b(?!a)/"]
ignores = st.lists(st.sampled_from(IGNORED), max_size=2, unique=True).map(
    lambda patterns: "".join(f"%ignore {pattern}\n" for pattern in patterns)
)

CHARACTERS = ["a", "b", " ", ".", "[ab]", "ab"]
QUANTIFIERS = ["({})*", "({})+", "({})?", "({})*?", "({})+?", "({})??", "({}){{1,2}}"]
LOOKS = ["(?=a)", "(?!b)", "(?!ab)", "(?<!a)", "(?<=b)", r"\b", "$"]
regexes = expressions(CHARACTERS, QUANTIFIERS, "", 5)
looking_regexes = expressions([*CHARACTERS, *CHARACTERS, *LOOKS], QUANTIFIERS, "", 4)
EMPTY_LOOP = "cannot loop over what would rather be empty"


@loses_few
@SEEDED
@given(rules, rules, rules, terminals, ignores)
def test_rules(tally, start, first, second, terminal, ignored):
    source = f'start: {start}\n?x: {first} -> one\n | {second}\nT.2: "a" {terminal}\n'
    compare(source + "pair{y}: y y\n" + ignored, tally, refusals=[EMPTY_LOOP])


@settings(SEEDED, max_examples=3 * EXAMPLES)
@given(regexes, regexes)
def test_a_terminal_is_what_re_match_takes_whole(head, tail):
    pattern = re.compile(f"{head}[ab]{tail}")
    try:
        grammar = guided.Grammar(f"start: /{pattern.pattern}/", "lark")
    except guided.ConstraintError as error:
        assert EMPTY_LOOP in str(error)
        return
    whole = {text for text in texts(5) if (match := pattern.match(text)) and match[0] == text}
    assert our_texts(grammar, 5) == whole
    has_more = any(pattern.fullmatch(text) for text in set(texts(5)) - whole)
    is_lazy = re.search(r"[*+?]\?", pattern.pattern)
    assert all("hides" in note.message for note in grammar.notes)
    assert grammar.notes or is_lazy or not has_more


@loses_few
@SEEDED
@given(looking_regexes, looking_regexes, ignores)
def test_lookarounds_let_nothing_through_that_lark_rejects(tally, head, tail, ignored):
    source = f"start: /./? /{head}[ab]{tail}/ /[ab ]+/?\n{ignored}"
    compare(source, tally, refusals=[EMPTY_LOOP, "depends on more than one character"])


@loses_few
@SEEDED
@given(regexes, st.sampled_from(LITERALS), st.sampled_from(LITERALS))
def test_ignored_text_ends_where_lark_ends_it(tally, ignored, first, second):
    compare(f"start: {first} {second}?\n%ignore /[b ]{ignored}/\n", tally, refusals=[EMPTY_LOOP])
