"""GBNF, feature by feature. XGrammar confirms each verdict, where it is installed."""

import functools
import random

import pytest

import guided
from driving import accepts, allowed, random_walk, small_vocabulary, text_of

# A grammar, texts that it accepts, and texts that it rejects.
COMMON = {
    "options": ('root ::= "a" ("b" | "c") | "d"', ["ab", "ac", "d"], ["a", "ad", ""]),
    "repeats": ('root ::= "a"? "bc"* "d"+', ["d", "abcbcdd"], ["aad", "bd", "a"]),
    "counts": ('root ::= "a"{2} "b"{1,} "c"{ 0 , 2 }', ["aab", "aabbbcc"], ["ab", "aa", "aabccc"]),
    "empty string": ('root ::= "a" root | ""', ["", "aaa"], ["b"]),
    "classes": ("root ::= [a-cx] [^a-c\\n]", ["ad", "x道"], ["da", "aa", "a\n"]),
    "marks in a class": (r"root ::= [-+] [a-] [\]\\^#]", ["-a]", "+-\\", "--#"], [",a]", "-b]"]),
    "escapes": (r'root ::= "\"\\\n\t\x41 \u00e9\U0001F98A"', ['"\\\n\tA é🦊'], [""]),
    "wide ranges": (r"root ::= [ぁ-ん\U0001F980-\U0001F98F]+", ["ねこ🦊"], ["ネ", "a"]),
    "comments": ('# one\nroot ::= "#" x # two\n\n# three\nx ::= [#]', ["##"], ["#"]),
    "lines": ('root ::= (\n  "a" |\n  "b"\n) x\n  | "c"\nx ::=\n  "!"', ["a!", "c"], ["c!"]),
    "names": ('root ::= my-rule_2 B\nmy-rule_2 ::= "a"\nB ::= "b"', ["ab"], ["a"]),
    "root comes last": ('x ::= "a"\nroot ::= x x', ["aa"], ["a"]),
    "left recursion": ('root ::= root "+" [0-9] | [0-9]', ["1", "1+2+3"], ["1+", "+1"]),
    "nesting": ('root ::= "(" root* ")"', ["()", "(()(()))"], ["(", "()()"]),
    "recursive space": ('root ::= "a" ws "b"\nws ::= ([ \\n] ws)?', ["ab", "a \n b"], ["a b "]),
}
# What only one of llama.cpp and XGrammar reads, or what they read differently.
DIALECTS = {
    "dot": ('root ::= . "a" .x\nx ::= "x"', ["\naéx"], ["ax"]),
    "dot in a name": ('root ::= a.b\na.b ::= "x"', ["x"], ["axb"]),
    "empty option": ('root ::= | "a" ( | "b")', ["", "a", "ab"], ["b"]),
    "open counts": ('root ::= "a"{,2} "b"{1,-1}', ["b", "aabbb"], ["aaab"]),
    "two hex digits": (r'root ::= "\x41B"', ["AB"], ["\u041b"]),
    "surrogate pair": (r'root ::= "\ud83e\udd8a"', ["🦊"], [""]),
    "regex macro": ('root ::= Regex("[a-c]{2}") "!"', ["ab!"], ["a!"]),
    "rule named like a macro": ('root ::= Token ("b")\nToken ::= "a"', ["ab"], ["a"]),
    "byte order mark and CRLF": ('\ufeffroot ::= x\r\nx ::= "a" # b\r\n', ["a"], ["a\r"]),
}


@pytest.mark.parametrize("name", COMMON | DIALECTS)
def test_language(name):
    source, good, bad = (COMMON | DIALECTS)[name]
    grammar = guided.Grammar(source)
    assert (grammar.syntax, grammar.notes) == ("gbnf", ())
    for text in good + bad:
        assert accepts(grammar, text) == (text in good), text


@functools.cache
def xgrammar_compiler():
    xgrammar = pytest.importorskip("xgrammar")
    tokens = xgrammar.TokenizerInfo([b"a", b"<end>"], stop_token_ids=[1])
    return xgrammar, xgrammar.GrammarCompiler(tokens, max_threads=1)


@pytest.mark.parametrize("name", COMMON)
def test_xgrammar_agrees(name):
    source, good, bad = COMMON[name]
    xgrammar, compiler = xgrammar_compiler()
    compiled = compiler.compile_grammar(source)
    grammar, rng, vocabulary = guided.Grammar(source), random.Random(0), small_vocabulary()
    walks = [random_walk(grammar, vocabulary, rng, steps=30) for _ in range(5)]
    walked = [text_of(tokens, vocabulary).decode() for tokens in walks]
    for text in good + bad + walked:
        matcher = xgrammar.GrammarMatcher(compiled)
        assert (matcher.accept_string(text) and matcher.accept_token(1)) == (text not in bad), text


FAULTS = [
    ('root ::= "a" b', 1, 14, "the rule 'b' is not defined"),
    ('root ::= "a"\nunused ::= b', 2, 12, "the rule 'b' is not defined"),
    ('other ::= "a"', 1, 1, "there is no rule 'root'"),
    ('root ::= x\nx ::= "a" x', 2, 1, "matches nothing"),
    ('root ::= "a"\nroot ::= "b"', 2, 1, "already defined on line 1"),
    ('"a"\nroot ::= "a"', 1, 1, "expected a rule"),
    ('root ::= ("a"', 1, 10, "never closed"),
    ('root ::= "a")', 1, 13, "closes nothing"),
    ('root ::= "a', 1, 10, "string is never closed"),
    ('root ::= "a\nx ::= "b"', 1, 10, "not closed on its line"),
    ("root ::= [a", 1, 10, "class is never closed"),
    ("root ::= 'a'", 1, 10, "double quotes"),
    ("root ::= /a/", 1, 10, "no regexes"),
    ("root ::= * x", 1, 10, "nothing before"),
    ('root ::= "a"{3,2}', 1, 13, "runs backwards"),
    ('root ::= "a"{x}', 1, 13, "expected {m}"),
    ('root ::= "a"{' + "9" * 5000 + "}", 1, 13, "a count must be below"),
    ("root ::= [az-b]", 1, 12, "runs backwards"),
    (r"root ::= [\d]", 1, 11, r"GBNF has no \d"),
    (r'root ::= "a\u12"', 1, 12, "takes 4 hex digits"),
    (r'root ::= "\UFFFFFFFF"', 1, 11, "beyond Unicode"),
    (r'root ::= "\ud83e"', 1, 10, "half a surrogate pair"),
    ('root ::= "a" (= "b") "c"', 1, 14, "a lookahead hint must end its rule"),
    ('root ::= TagDispatch(("a", x), stop_eos=true)', 1, 10, "has no argument 'stop_eos'"),
    ('root ::= TagDispatch(("a", x))', 1, 28, "'x' is not defined"),
    ('root ::= TagDispatch(("", root))', 1, 10, "not empty"),
    ('root ::= TagDispatch("a")', 1, 22, "takes parentheses"),
    ('root ::= Substring("a", 1)', 1, 25, "takes a string"),
    ('root ::= Substring("a"', 1, 10, "never closed"),
    ('root ::= Regex("a", flags="x")', 1, 10, "the flags are i, s and u"),
    ('root ::= Regex("a", json_string=1)', 1, 33, "true or false"),
    ('root[eager] ::= "a"', 1, 6, "no attribute 'eager'"),
    ('root[max_tokens=x] ::= "a"', 1, 6, "takes a whole number"),
    ('root[lazy, lazy] ::= "a"', 1, 11, "each once"),
    ('root[lazy] ::= "(" root? ")"', 1, 1, "does not nest"),
    ('root ::= Regex("(")', 1, 16, "never closed"),
    ("root ::= <[2-1]>", 1, 10, "runs backwards"),
]


@pytest.mark.parametrize(("source", "line", "column", "cause"), FAULTS, ids=lambda x: f"{x!s:.30}")
def test_faults_are_named_and_placed(source, line, column, cause):
    with pytest.raises(guided.ConstraintError) as caught:
        guided.Grammar(source, "gbnf")
    assert str(caught.value).startswith(f"grammar, line {line}, column {column}: ")
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("body", "tokens"),
    [
        ("<[1]>", {1}),
        ("<[0,2-3]>", {0, 2, 3}),
        ("!<[1]>", {0, 2, 3}),
        ("Token(1, 2)", {1, 2}),
        ("ExcludeToken(1, 2)", {0, 3}),
    ],
)
def test_whole_tokens(body, tokens):
    vocabulary = guided.Vocabulary([b"a", b"b", b"c", b"d", None], [4])
    matcher = guided.compile(guided.Grammar(f"root ::= {body}"), vocabulary).matcher()
    assert allowed(matcher, vocabulary) == tokens


@pytest.mark.parametrize(
    ("source", "syntax"),
    [
        ('# start: "a"\n\n  root::="a"', "gbnf"),
        ('root\n  ::= "a"', "gbnf"),
        ('start: "::="', "lark"),
        ('// root ::= "a"\nstart: "a"', "lark"),
        ('%ignore "::="\nstart: "a"', "lark"),
    ],
)
def test_the_syntax_is_detected(source, syntax):
    assert guided.Grammar(source).syntax == syntax


def test_another_start_rule():
    assert accepts(guided.Grammar('root ::= "a"\nother ::= "b"', start="other"), "b")


def test_terminals_are_bound_only_in_lark():
    with pytest.raises(guided.ConstraintError, match="terminals= is for Lark"):
        guided.Grammar("root ::= A", terminals={"A": guided.Regex("a")})


def test_start_spares_a_grammar_its_root():
    assert accepts(guided.Grammar('other ::= "b"', start="other"), "b")
    with pytest.raises(guided.ConstraintError, match="no rule 'missing'"):
        guided.Grammar('root ::= "b"', start="missing")


@pytest.mark.parametrize("text", ['# a\rroot ::= x\rx ::= "b"', '// a\rstart: x\rx: "b"'])
def test_a_lone_carriage_return_ends_a_line(text):
    assert accepts(guided.Grammar(text), "b")
