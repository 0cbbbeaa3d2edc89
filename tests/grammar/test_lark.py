"""Lark's syntax, feature by feature. Lark's own parser confirms each verdict that it can."""

import pickle
import random
import re
import string

import lark
import pytest

import guided
from driving import accepts, random_walk, small_vocabulary, text_of
from guided.grammar.lark.matching import tokens_of
from guided.regex.derivatives import matches

# A grammar, texts that it accepts, and texts that it rejects.
LANGUAGES = {
    "repeats": ('start: "a"? "b"* "c"+ ["d"]', ["c", "abbccd"], ["", "aac", "cdd"]),
    "counts": ('start: "a"~2 ("b" | "c")~1..3', ["aab", "aacbc"], ["ab", "aa", "aabbbb"]),
    "empty option": ('start: "a" start |', ["", "aaa"], ["b"]),
    "tree shaping": (
        '?start: _x -> one\n    | y\n_x.2: A\n!y.-1: "b"\nA.3: "a"',
        ["a", "b"],
        ["ab"],
    ),
    "comments": ('# one\nstart: "#" \\\n "//" // two\n\n  // three\n  | "b"', ["#//", "b"], ["#"]),
    "escapes": (r'start: "\"\\\n\x41\u00e9\d" /\/\d/', ['"\\\nAé\\d/1'], ['"\\nAé1/1']),
    "ranges": (r'start: ("a".."c" | "\u03b1".."\u03c9")+', ["abλ"], ["d", "A"]),
    "any case": ('start: "Ask_1"i "é"i /x/i', ["aSK_1ÉX", "aſK_1éx"], ["ask_1ex"]),
    "regex flags": ("start: /a.b/s / c\n d/x", ["a\nbcd"], ["a\nb c d"]),
    "unicode classes": (r"start: /\d/ /(?a:\d)/ /(?a)\d/", ["111", "٣11"], ["1٣1", "11٣"]),
    "template": (
        'start: list{"a", ","} ";" list{list{B, "-"}, ","}\nlist{x, by}: x (by x)*\nB: "b"',
        ["a;b", "a,a;b-b,b"],
        ["a-a;b", "a;a"],
    ),
    "template as argument": (
        'start: apply{twice, "a"}\napply{f, x}: f{x} "!"\ntwice{x}: x x',
        ["aa!"],
        ["a!"],
    ),
    "recursive template": ('start: n{"a"}\nn{x}: x | "(" n{x} ")"', ["((a))"], ["(a"]),
    "overlapping numbers": (
        'start: NUMBER ".." NUMBER\n%import common.NUMBER',
        ["1..5", "1...5", "1.5..2e3"],
        ["1.5", "1.....5"],
    ),
    "escaped string": (
        "start: ESCAPED_STRING\n%import common.ESCAPED_STRING",
        ['""', r'"a\"b"', r'"a\\"', '"é"'],
        ['"a"b"', r'"a\"', r'"a\\"b"', '"a\nb"'],
    ),
    "lazy comment": (
        "start: C_COMMENT\n%import common.C_COMMENT",
        ["/**/", "/* a\n* / **/"],
        ["/*/", "/* a */ b */"],
    ),
    "first option of a regex": ('start: /a|ab/ "!"', ["a!"], ["ab!"]),
    "longest option of a terminal": ('start: A "!"\nA: "a" | "ab"', ["a!", "ab!"], ["b!"]),
    "parts of a terminal are not grouped": ('start: A\nA: /a|b/ "c"', ["a", "bc"], ["ac"]),
    "lookahead within": ("start: /(?!00)[0-9]{2}/", ["01", "10"], ["00"]),
    "lookahead that a longer match meets": ("start: /a+(?!a)/ /./", ["aab", "aa"], ["a"]),
    "long count": ('start: /.{1,300}x/ "!"', ["xx!", "a" * 300 + "x!"], ["a" * 301 + "x!"]),
    "ignore": (
        'start: "a" AB\nAB: "a" "b"\n%ignore " "',
        ["aab", "  a  ab "],
        ["aa b", " ", "a\tab"],
    ),
    "ignore alone": ('start: "a"*\n%ignore " "', ["", "  ", " a a"], ["b"]),
    "ignored comment runs to the end of its line": (
        'start: "a" "b"\n%import common (WS, SH_COMMENT)\n%ignore WS\n%ignore SH_COMMENT',
        ["a#x\nb", "#\na b # end", "a # b\n #\n b"],
        ["a#xb", "a # b", "#ab"],
    ),
    "ignored run is taken whole": (
        'start: "a" /[ x]b/\n%ignore / +/',
        ["a b", "a  xb"],
        ["a  b"],
    ),
    "ignored terminal in a rule": (
        'start: "a" WS "b"\n%import common.WS\n%ignore WS',
        ["a b", " a \n b "],
        ["ab"],
    ),
    "import forms": (
        "start: N WORD LF\n%import common.INT -> N\n%import common (WORD, LF)",
        ["12ab\n"],
        ["ab\n"],
    ),
    "import keeps its helpers apart": (
        'start: INT DIGIT\nDIGIT: "x"\n%import common.INT',
        ["12x"],
        ["xx", "12"],
    ),
    "override": (
        'start: INT DIGIT a\na: "a"\n%import common (INT, DIGIT)\n'
        '%override DIGIT: "x"\n%override a: "b"',
        ["1xb"],
        ["xxb", "11b", "1xa"],
    ),
    "extend": (
        'start: INT a\na: "a"\n%import common (INT, DIGIT)\n%extend DIGIT: "x"\n%extend a: "b"',
        ["1a", "x1b"],
        ["1c"],
    ),
    "unused terminal may be empty": ('start: "a"\nB: /b*/', ["a"], [""]),
    "rule that never finishes": ('start: "a" | "b" x\nx: "c" x', ["a"], ["b", "bc"]),
}


def lark_accepts(parser, text):
    try:
        parser.parse(text)
    except lark.UnexpectedInput:
        return False
    return True


@pytest.mark.parametrize("name", LANGUAGES)
def test_language(name):
    source, good, bad = LANGUAGES[name]
    grammar = guided.Grammar(source, "lark")
    parser = lark.Lark(source, lexer="dynamic_complete")
    assert guided.Grammar(source).syntax == "lark"
    assert all("hides" in note.message for note in grammar.notes)
    for text in good + bad:
        assert lark_accepts(parser, text) == accepts(grammar, text) == (text in good), text
    rng, vocabulary = random.Random(0), small_vocabulary()
    for _ in range(3):
        tokens = random_walk(grammar, vocabulary, rng, steps=30)
        assert lark_accepts(parser, text_of(tokens, vocabulary).decode())


# A grammar, the line and column of its fault, and what is said of it.
FAULTS = [
    ('start: "a" b', 1, 12, "the rule 'b' is not defined"),
    ('start: "a"\nunused: B', 2, 9, "the terminal 'B' is not defined"),
    ('start: A\nA: "a" B', 2, 8, "the terminal 'B' is not defined"),
    ('start: "a"\n%ignore WS', 2, 9, "the terminal 'WS' is not defined"),
    ("start: NOPE\n%import common.NOPE", 1, 8, "the terminal 'NOPE' is not defined"),
    ('other: "a"', 1, 1, "there is no rule 'start'"),
    ("", 1, 1, "there is no rule 'start'"),
    ('start: x\n\nx: "a" x\n%ignore " "', 3, 1, "matches nothing, as the rule 'x'"),
    ('start: "a"\nstart: "b"', 2, 1, "already defined on line 1"),
    ('start: INT\nINT: "1"\n%import common.INT', 2, 1, "already imported"),
    ('start: "a"\n%override x: "b"', 2, 11, "'x' is not defined before this"),
    ('start: "a"\n%extend X: "b"', 2, 9, "'X' is not defined before this"),
    ('start: ("a"\nx: "b"', 1, 8, "this '(' is not closed"),
    ('start: "a")', 1, 11, "this ')' closes nothing"),
    ('start: "a"{2,5}', 1, 11, "~2..5"),
    ("start: A{2}", 1, 9, "~2..5"),
    ('start "a"', 1, 7, "and then ':'"),
    ('start: "a', 1, 8, "string is never closed"),
    ('start: "' + "\\" * 200, 1, 8, "string is never closed"),
    ("start: /" + "\\" * 200, 1, 8, "regex is never closed"),
    ("start: 'a'", 1, 8, "double quotes"),
    ("start: <|end|>", 1, 8, 'syntax="llguidance"'),
    ("start: %json {}", 1, 8, 'syntax="llguidance"'),
    ('%llguidance {}\nstart: "a"', 1, 1, "no directive %llguidance"),
    ('start: ""', 1, 8, "empty terminals are not allowed"),
    (r'start: "\xZZ"', 1, 8, "malformed escape"),
    ('start: "a\0"', 1, 8, "cannot hold U+0000"),
    ('start: "b" | /a\udce9/', 1, 14, "cannot hold U+DCE9"),
    ('start: "ab".."c"', 1, 8, "from one character to another"),
    ('start: "z".."a"', 1, 8, "range"),
    ('start: A\nA: "a" | /(b/', 2, 10, "never closed"),
    (r"start: /(a)\1/", 1, 8, "backreferences"),
    ('start: "a"~3..2', 1, 11, "runs backwards"),
    ('start: "a"~-1', 1, 12, "a count must be"),
    ('start: A\nA: "a"~' + "9" * 5000, 2, 8, "a count must be"),
    ("start: A\nA: /a*/", 2, 1, "the terminal A: it may be empty"),
    ("start: A\nA:", 2, 1, "the terminal A: it may be empty"),
    ('start: "a"\n%ignore "b"\n%ignore / */', 3, 1, "%ignore: it may be empty"),
    ('start: A\nA: "a" A?', 2, 8, "uses itself"),
    ('start: A\nA: x\nx: "a"', 2, 4, "cannot use the rule 'x'"),
    ('start: A\nA: "a" -> x', 2, 11, "cannot have an alias"),
    (r"start: /if\b/ /[a-z]+/", 1, 1, "matches nothing"),
    ('start: "a" /(?<!a)b/', 1, 1, "matches nothing"),
    ('start: /a(?=bc)/ "bc"', 1, 8, "more than one character after it"),
    ('start: "ab" /(?<=ab)c/', 1, 13, "more than one character before it"),
    ("start: /(|a)*c/", 1, 8, "cannot loop over what would rather be empty"),
    ('start: t{"a", "b"}\nt{x}: x', 1, 8, "takes 1 argument, not 2"),
    ("start: t\nt{x, y}: x y", 1, 8, "takes 2 arguments, not 0"),
    ('start: t{"a"}\nt: "a"', 1, 8, "'t' is not a template"),
    ('start: t{"a"}\nt{x}: x | t{w{x}}\nw{x}: x x', 2, 13, "keep growing"),
    ("start: A\n%declare A", 2, 10, "%declare A: it has no pattern"),
    ('start: _INDENT "a"\n%declare _INDENT _DEDENT', 2, 10, "%declare _INDENT: indentation"),
    ("start: suite\n%import python.suite", 2, 9, "in python.lark, line"),
    ('start: "a"\n%import common', 2, 9, "a file and a name"),
    ("start: A\n%import nowhere.A", 2, 9, "cannot find nowhere.lark"),
]


@pytest.mark.parametrize(("source", "line", "column", "cause"), FAULTS, ids=lambda x: f"{x!s:.30}")
def test_faults_are_named_and_placed(source, line, column, cause):
    with pytest.raises(guided.ConstraintError) as caught:
        guided.Grammar(source, "lark")
    assert str(caught.value).startswith(f"grammar, line {line}, column {column}: ")
    assert cause in str(caught.value)


LOOKING = {
    "a boundary after": (r'start: /go\b/ " "? /[a-z!]+/', ["go on", "go!"], ["goon"]),
    "boundaries around": (
        'start: NAME IF NAME\nIF: /\\bif\\b/\nNAME: /[a-z]+/\n%ignore " "',
        ["a if b"],
        ["aif b", "a ifb"],
    ),
    "across rules and repeats": (
        'start: x+ "."\nx: /a(?!b)/ y | "b"\ny: "c"?',
        ["acb.", "baa."],
        ["ab.", "aab."],
    ),
    "at the end": ('start: /a$/ "b"? | "c" /^d/? "e"', ["a", "ce"], ["ab", "cde"]),
    "a reserved word": ('start: NAME "!"?\nNAME: /(?!if)[a-z]+/', ["it", "i", "i!"], ["if"]),
    "a loop over optional parts": ("start: /(a?b?)*c/", ["c", "abbac"], ["ab"]),
}


@pytest.mark.parametrize("name", LOOKING)
def test_a_terminal_sees_the_characters_beside_it(name):
    source, good, bad = LOOKING[name]
    grammar, parser = guided.Grammar(source, "lark"), lark.Lark(source, lexer="dynamic_complete")
    for text in good + bad:
        assert lark_accepts(parser, text) == accepts(grammar, text) == (text in good), text


def test_a_longer_lookahead_is_narrowed_with_a_note():
    grammar = guided.Grammar("start: A /[a-z]+/\nA: /!(?!if)/")
    (note,) = grammar.notes
    assert (note.pointer, note.keyword) == ("line 2, column 1", "A")
    assert [accepts(grammar, text) for text in ("!at", "!if", "!it")] == [True, False, False]


def test_a_gap_that_one_character_cannot_end_is_narrowed_with_a_note():
    grammar = guided.Grammar('start: "x" A\nA: /a./\n%ignore / (ab)?/')
    assert [note.keyword for note in grammar.notes] == ["A"]
    assert [accepts(grammar, text) for text in ("x abab", "x ab", "x ac")] == [True, False, False]


def test_ascii_literals_ignore_case_as_re_does():
    everything = "".join(map(chr, range(0x2200)))
    for char in string.ascii_letters + "1_":
        term = tokens_of(lark.lexer.PatternStr(char, "i")).term
        equal = re.findall(char, everything, re.IGNORECASE)
        assert sum(term.members[1::2]) - sum(term.members[::2]) == len(equal)
        assert all(matches(term, each) for each in equal)


def test_options_and_counts_are_not_multiplied_out():
    grammar = guided.Grammar("start: " + '("a" | "b")? ' * 60 + '("<" start ">")~0..1000000')
    assert accepts(grammar, "ab" * 30 + "<><a>")
    assert not accepts(grammar, "a" * 61)


def test_terminals_that_keep_doubling_are_refused():
    lines = [f"T{n}: T{n + 1} T{n + 1}" for n in range(40)]
    with pytest.raises(guided.ConstraintError, match="make it a rule"):
        guided.Grammar("\n".join(["start: T0", *lines, 'T40: "a"']))


def test_deep_nesting_is_refused():
    with pytest.raises(guided.LimitError, match="nest too deeply"):
        guided.Grammar("start: " + "(" * 2000 + '"a"' + ")" * 2000)


def test_another_start_rule():
    assert accepts(guided.Grammar('start: "a"\nother: "b"\n%ignore " "', start="other"), " b ")


def test_a_byte_order_mark_and_crlf():
    assert accepts(guided.Grammar('\ufeffstart: "a" \\\r\n "b"\r\n  | "c"\r\n'), "ab")


def test_terminals_of_larks_python_grammar():
    grammar = guided.Grammar("start: STRING | HEX_NUMBER\n%import python (STRING, HEX_NUMBER)")
    assert [accepts(grammar, text) for text in ("r'a'", "0xF_f", "'a'b'")] == [True, True, False]


class TestBoundTerminals:
    NUMBERS = guided.JsonSchema({"type": "array", "items": {"type": "integer"}})

    @pytest.mark.parametrize("definition", ["", "%declare ARGS", 'ARGS: "x"'])
    def test_a_binding_defines_or_replaces(self, definition):
        source = f'start: "f" ARGS+\n{definition}\n%ignore " "\n%ignore /#.*\\n/'
        grammar = guided.Grammar(source, terminals={"ARGS": self.NUMBERS})
        assert accepts(grammar, "f [1,2] #x\n[] ")
        assert not any(accepts(grammar, text) for text in ("f x", 'f ["a"]', "f #[]"))

    def test_as_an_argument_and_through_pickle(self):
        grammar = guided.Grammar("start: t{A}\nt{x}: x x", terminals={"A": self.NUMBERS})
        assert accepts(pickle.loads(pickle.dumps(grammar)), "[1][2]")

    @pytest.mark.parametrize(
        ("source", "name", "cause"),
        [
            ('start: "a"', "A", "no terminal of the grammar"),
            ('start: a\na: "a"', "a", "no terminal of the grammar"),
            ('start: B\nB: "b" A', "A", "line 2, column 8: A is bound"),
            ('start: "a"\n%ignore A', "A", "line 2, column 9: A is bound"),
        ],
    )
    def test_refusals(self, source, name, cause):
        with pytest.raises(guided.ConstraintError, match=cause):
            guided.Grammar(source, terminals={name: self.NUMBERS})


class TestImports:
    @pytest.fixture
    def folder(self, tmp_path):
        (tmp_path / "parts").mkdir()
        files = {
            "parts/lists.lark": 'list: item ("," item)*\nitem: N\n%import .atoms.N\n%ignore " "',
            "parts/atoms.lark": '\ufeffN: "#" INT\r\n%import common.INT\r\n',
            "circle.lark": "a: b\n%import circle.a -> b",
            "broken.lark": 'a: "a"\nb: )',
        }
        for name, text in files.items():
            (tmp_path / name).write_bytes(text.encode())
        (tmp_path / "binary.lark").write_bytes(b'a: "\xff"')
        return tmp_path

    def test_named_folders_are_read(self, folder):
        source = 'start: list item\nitem: "!"\n%import parts.lists.list'
        grammar = guided.Grammar(source, import_paths=[folder])
        assert accepts(grammar, "#1,#22!")
        assert not any(accepts(grammar, text) for text in ("#1, #2!", "!!", "#1#2"))

    def test_an_override_reaches_imported_rules(self, folder):
        source = 'start: list\n%import parts.lists (list, item)\n%override item: "x"'
        assert accepts(guided.Grammar(source, import_paths=[folder]), "x,x")

    @pytest.mark.parametrize("path", ["parts.atoms.N", ".parts.atoms.N"])
    def test_the_working_directory_is_never_read(self, folder, monkeypatch, path):
        monkeypatch.chdir(folder)
        source = f"start: N\n%import {path}"
        with pytest.raises(guided.ConstraintError, match="import_paths="):
            guided.Grammar(source)
        assert accepts(guided.Grammar(source, import_paths=["."]), "#1")

    @pytest.mark.parametrize(
        ("name", "cause"),
        [
            ("circle", "circle.lark imports itself"),
            ("broken", "in broken.lark, line 2, column 4: "),
            ("binary", "save the file as UTF-8"),
        ],
    )
    def test_faults_in_a_file_are_placed_at_its_import(self, folder, name, cause):
        with pytest.raises(guided.ConstraintError, match=f"^grammar, line 2, column 9: .*{cause}"):
            guided.Grammar(f"start: a\n%import {name}.a", import_paths=[folder])
