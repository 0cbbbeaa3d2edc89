"""Lark's syntax as servers read it."""

import json
import pickle

import pytest

import guided
from driving import accepts, allowed, masks_accept
from guided.grammar.constraint import ServedGrammar
from tag_cases import TOKENS, tokenise, vocabulary

CALLS = """
start: call* TEXT
call: head "=f>" %json {"type": "integer"} "</f>"
head[lazy]: TEXT "<f"
TEXT: /(.|\\n)*/
"""
LANGUAGES = {
    "counts": ('start: "a"{2} "b"{,1} "c"{1,} "d"~1..2', ["aacd", "aabccdd"], ["acd", "aad"]),
    "comments and aliases": ('# x\n?start: "a" -> one // y\n\n  | "b"i', ["a", "B"], ["A"]),
    "escapes": (r'start: "\x41\u00e9\/" "a".."c"', ["Aé/b"], ["Aé/d"]),
    "classes of Rust": (r"start: /[a-z&&[^aeiou]]\p{Lu}[[:^alpha:]]/", ["bÉ1"], ["aÉ1", "bÉa"]),
    "ascii on request": (r"start: /\d(?-u:\d)/", ["٣3"], ["3٣"]),
    "imports": (
        'start: N "," CNAME C_COMMENT\n%import common.SIGNED_NUMBER -> N\n'
        "%import common (CNAME, C_COMMENT)",
        ["-1.5e3,a_1/* * */"],
        ["1,a/**/ */"],
    ),
    "ignored text": ('start: "a" "b"\n%ignore " "', ["a  b", "ab "], [" ab"]),
    "ignored first": (
        '%llguidance {"allow_initial_skip": true}\nstart: "a"\n%ignore " "',
        [" a"],
        ["b"],
    ),
    "ignored once": (
        '%llguidance {"ignore_once": true}\nstart: "a" "b"\n%ignore / {1,2}/',
        ["ab", "a  b"],
        ["a   b"],
    ),
    "a comment takes its line": (
        'start: "a" "b" "\\n"? "c"?\n%ignore /#.*/\n%ignore /[ \\r]+/',
        ["ab #c", "ab#x\nc"],
        ["a#b", "a # b", "ab#x\nb"],
    ),
    "a nested grammar has its own names": (
        'start: x %lark {\n  start: x x\n  x: "b"\n  %ignore "_"\n} x\nx: "a"',
        ["abba", "ab_ba"],
        ["a_bba", "aaaa"],
    ),
    "words": ('start: %regex {"substring_words": "to be, or"}', ["be,", " or", ""], ["e", "to or"]),
    "a quotation within a terminal": (
        'start: Q\nQ: "<" %regex {"substring_chars": "tide"} ">"',
        ["<id>", "<>"],
        ["<te>"],
    ),
    "a lazy terminal wins": (CALLS, ["a<", "a<f=f>1</f>b<f=f>2</f>"], ["a<f", "<f=g>", "<f=f>x"]),
    "over one with a cap too": (
        'start: head "!" | tail\nhead[lazy]: /.*</\ntail[max_tokens=9]: /.*/',
        ["ab", "a<!"],
        ["a<", "a<b"],
    ),
    "a suffix may be a terminal": ('start: x "."\nx[suffix=E]: /.*/\nE: /!+/', ["a!."], ["a!!."]),
    "an empty stop": ('start: x "."\nx[stop=""]: /[a.]+/', ["a.a."], ["a"]),
    "few characters": ('start: x "."\nx[max_chars=2]: /é*/', ["éé."], ["ééé."]),
    "no tokens": ('start: x "."\nx[max_tokens=0]: /a*/', ["."], ["a."]),
    "compact JSON": (
        'start: %json {"items": {"const": 1}, "x-guidance": {"whitespace_flexible": false}}',
        ["[1,1]"],
        ["[1, 1]"],
    ),
    "a list of grammars": (
        json.dumps(
            {
                "grammars": [
                    {"lark_grammar": 'start: @n "," @more'},
                    {"name": "n", "json_schema": {"type": "integer"}},
                    {"name": "more", "lark_grammar": 'start: "x" @more?'},
                ]
            }
        ),
        ["1,xx"],
        ["1,"],
    ),
}


@pytest.mark.parametrize("name", LANGUAGES)
def test_language(name):
    source, good, bad = LANGUAGES[name]
    grammar = pickle.loads(pickle.dumps(guided.Grammar(source, "llguidance")))
    for text in good + bad:
        assert accepts(grammar, text) == (text in good), text


def test_special_tokens_by_name_id_and_range():
    special, think = vocabulary(special=True), TOKENS.index(b"<think>")

    def first_mask(body):
        index = guided.compile(guided.Grammar(f"start: {body}"), special)
        return allowed(index.matcher(), special)

    assert first_mask("<think>") == first_mask(f"<[{think}]>") == {think}
    assert first_mask("<[97-99, 5]>") == {5, 97, 98, 99}
    assert first_mask("<[*]>") == set(range(len(TOKENS))) == first_mask("<[^97]>") | {97}
    index = guided.compile(guided.Grammar('start: x "!"\nx[lazy]: /.*/ </think>'), special)
    assert masks_accept(index, special, tokenise("so</think>!"))


def test_a_cap_forces_the_stop_text():
    grammar = guided.Grammar('start: title "!"\ntitle[stop="\\n", max_tokens=2]: /[a-z]*/')
    matcher = guided.compile(grammar, vocabulary()).matcher()
    assert matcher.count_allowed(b"ab\n!") == 4
    assert matcher.advance(ord("a")) and matcher.advance(ord("b"))
    assert allowed(matcher, vocabulary()) == {ord("\n")}


def test_a_schema_follows_the_options_for_keys():
    source = 'start: %json {"type": "object", "properties": {"a": {}}}'
    assert not accepts(guided.Grammar(source), '{"b": 1}')
    assert accepts(guided.Grammar(source, undeclared_keys=True), '{"b": 1}')


@pytest.mark.parametrize(
    ("source", "subject"),
    [
        ('start[temperature=0.7]: "a"', "temperature"),
        ('start: %json {"x-guidance": {"json_allowed_escapes": "n"}}', "json_allowed_escapes"),
        ('start: /".*?"/', '/".*?"/'),
        ("start[max_tokens=2]: /a*;/", "max_tokens"),
        ('%llguidance {"allow_invalid_utf8": true}\nstart: "a"', "allow_invalid_utf8"),
        ('%llguidance {"colour": 1}\nstart: "a"', "colour"),
    ],
)
def test_what_is_not_enforced_as_written_has_a_note(source, subject):
    (note,) = guided.Grammar(source, "llguidance").notes
    assert note.keyword == subject and note.pointer.startswith("line 1, column ")


FAULTS = [
    ('start: p::0x0\np::_: "a"', 1, 9, "parametric rules"),
    ('start: "a" %if bit_clear(0)', 1, 12, "parametric rules"),
    ('start: t{"a"}', 1, 9, "templates"),
    ('A.2: "a"', 1, 2, "priorities"),
    ("%import unicode.WS", 1, 9, "imports from other than common"),
    ("start: A\n%import common.A", 2, 16, "common has no terminal 'A'"),
    ("start: a", 1, 8, "the rule 'a' is not defined"),
    ('start: "a"\nstart: "b"', 2, 1, "already defined on line 1"),
    ('other: "a"', 1, 1, "no rule 'start'"),
    ('start: ("a"\n "b")', 1, 8, "not closed on its line"),
    ('start: %lark {\nstart: "a"', 1, 8, "never closed"),
    ('start: "a"{3,2}', 1, 11, "runs backwards"),
    ('start: "a"{1.5}', 1, 11, "whole"),
    ("start: A\nA: A", 2, 4, "uses itself"),
    ('start: A\nA: "a" start', 2, 8, "cannot use the rule"),
    ("start: A\nA: <a>", 2, 4, "cannot hold a special token"),
    ("start: A\nA: %json {}", 2, 10, "cannot hold %json"),
    ('start: %json {"type":\n  nil}', 2, 3, "takes JSON"),
    ('start: %json {"minimum": "a"}', 1, 14, "schema at #: 'minimum'"),
    ('start: %regex {"substring_chars": 1}', 1, 15, "takes one field"),
    ("start: /[a/", 1, 8, "never closed"),
    ("start: /[z-a]/", 1, 8, "run forwards"),
    ("start: /a(?=b)/", 1, 8, "no lookarounds"),
    (r"start: /a\b/", 1, 8, "word boundary"),
    ("start: /[:digit:]/", 1, 8, "[[:digit:]]"),
    (r'start: "\q"', 1, 8, "an escape"),
    ('start[eager]: "a"', 1, 7, "no attribute 'eager'"),
    ('start[stop="a", suffix="b"]: "a"', 1, 1, "not both"),
    ('start[lazy]: "(" start? ")"', 1, 1, "does not nest"),
    ('A[lazy]: "a"', 1, 1, "only a rule"),
    ("start: @other", 1, 8, "no grammar named 'other'"),
    ('start: "a" & "b"', 1, 1, "matches nothing"),
]


@pytest.mark.parametrize(("source", "line", "column", "cause"), FAULTS, ids=lambda x: f"{x!s:.30}")
def test_faults_are_named_and_placed(source, line, column, cause):
    with pytest.raises(guided.ConstraintError) as caught:
        guided.Grammar(source, "llguidance")
    assert (caught.value.line, caught.value.column) == (line, column)
    assert cause in str(caught.value)


def test_detection_loses_no_text_of_larks():
    both = 'start: /[0-9]|[1-9][0-9]/ /".*?"/\n%ignore " "'
    detected, own = guided.Grammar(both), guided.Grammar(both, "lark")
    assert detected.syntax == "lark" and detected != own
    assert accepts(detected, ' 4 "a"') and accepts(own, ' 4 "a"')
    assert accepts(pickle.loads(pickle.dumps(detected)), '42""') and not accepts(own, '42""')
    assert not accepts(detected, '4"a"b"')
    assert guided.Grammar('start: "a" /(.*)/').syntax == "llguidance"


def test_a_server_tries_llguidances_reading_first():
    assert ServedGrammar('start: "a"').syntax == "llguidance"
    assert ServedGrammar('start: t{"a"}\nt{x}: x x').syntax == "lark"
    assert ServedGrammar('root ::= "a"').syntax == "gbnf"


@pytest.mark.parametrize("make", [guided.Grammar, ServedGrammar])
def test_the_error_is_that_of_the_dialect_that_got_further(make):
    for head in ('start: "a"{2} x\n', 'start: t{"a"} x\nt{y}: y\n'):
        with pytest.raises(guided.ConstraintError, match="'missing' is not defined"):
            make(head + "x: missing")
