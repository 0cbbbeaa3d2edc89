import json
import subprocess
import sys
from pathlib import Path

import pytest

from guided.cli import main

PET = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "kind": {"enum": ["cat", "dog"]}},
    "required": ["name", "kind"],
    "additionalProperties": False,
}
TOM = '{"name": "Tom", "kind": "cat"}'


@pytest.fixture
def check(capsys, monkeypatch, tmp_path):
    """Runs the command in a folder that holds a file for each keyword argument."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **files):
        for name, content in {"pet": PET, **files}.items():
            content = json.dumps(content) if isinstance(content, dict) else content
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return main(["check", *arguments]), *capsys.readouterr()

    return run


def test_each_text_gets_a_verdict(check):
    bad = '{\n  "name": "Zoë",\n  "kind": "emu"\n}\n'
    assert check("pet", "bad", "gone", "good", good=TOM, bad=bad) == (
        1,
        "bad: refused at line 3, column 12: found 'e', expected 'cat\"' or 'dog\"'\n"
        '    "kind": "emu"\n'
        "             ^\n"
        "gone: not checked: cannot read 'gone': No such file or directory\n"
        "good: accepted\n",
        "guided: error: texts not accepted: 2 of 3\n",
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_byte_order_mark_and_a_final_line_break_are_ignored(check, encoding):
    files = {"pet": json.dumps(PET).encode(encoding), "tom": f"{TOM}\r\n".encode(encoding)}
    assert check("pet", "tom", **files) == (0, "tom: accepted\n", "")


@pytest.mark.parametrize(
    ("flags", "text", "message"),
    [
        (["--regex", r"[0-9]+"], "12x", "3: found 'x', expected '0' to '9' or the end of the text"),
        (["--regex", "ab"], "", "column 1: found the end of the text, expected 'ab'"),
        (["--regex", "a*"], "a" * 1000 + "\n\n", "column 1001: found '\\n'"),
        (["--regex", "[^,]*"], "a,", "expected a printable character other than ','"),
        (["--regex", "[α-ω]"], "a", "expected some non-ASCII characters"),
        (["--choice", "éa", "--choice", "no"], "è", "column 1: found 'è', expected 'no' or 'éa'"),
        (["--schema", "pet"], '{"name": "Tom"}', "column 15: found '}', expected ','"),
        (["pet"], b'{"name": "\xe9"}', "not checked: line 1, column 11: byte 0xE9 is not UTF-8"),
        (["--regex", "a"], "\x1b[2J", "\\u001b[2J"),
    ],
)
def test_what_was_expected(check, flags, text, message):
    status, out, _ = check(*flags, "text", text=text)
    assert status == 1
    assert message in out


LISTS = {
    "gbnf": '# Listes imbriquées\nroot ::= "(" item* ")"\nitem ::= root | "é"\n',
    "lark": '// Listes imbriquées\nstart: "(" item* ")"\nitem: start | "é"\n',
}


@pytest.mark.parametrize("syntax", LISTS)
@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_grammar_is_read_as_editors_save_it(check, syntax, line_break, encoding):
    lists = LISTS[syntax].replace("\n", line_break).encode(encoding)
    status, out, _ = check("--grammar", "lists", "a", "b", lists=lists, a="(é(é))", b="(é))")
    assert status == 1
    assert out.startswith(
        "a: accepted\nb: refused at line 1, column 4: found ')', expected the end"
    )


@pytest.mark.parametrize("syntax", LISTS)
def test_a_grammar_is_known_by_its_suffix(check, syntax):
    name = f"lists.{syntax}"
    assert check(name, "a", a="()", **{name: LISTS[syntax]}) == (0, "a: accepted\n", "")


def test_a_grammar_imports_from_its_own_folder(check):
    Path("in").mkdir()
    files = {"in/g.lark": "start: WORD\n%import .words.WORD\n", "in/words.lark": 'WORD: "hi"\n'}
    assert check("--grammar", "in/g.lark", "a", a="hi", **files) == (0, "a: accepted\n", "")


def test_a_whole_token_cannot_be_checked(check):
    status, out, _ = check("--grammar", "g", "a", g='root ::= "a" </think>', a="a</think>")
    assert status == 1
    assert "column 2: found '<', expected a whole token (which cannot be checked" in out


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g", 'root ::= "a"\r\n  | b\r\n', "line 2, column 5"),
        ("g", 'start: "a"\r\n  | b\r\n', "line 2, column 5"),
        ("g", b'root ::= "\xe9"', "line 1, column 11: byte 0xE9 is not UTF-8"),
        ("g.gbnf", "", "root"),
        ("g.lark", "", "start"),
    ],
)
def test_a_bad_grammar_is_named(check, name, content, message):
    status, out, err = check("--grammar", name, **{name: content})
    assert (status, out) == (1, "")
    assert err.startswith(f"guided: error: {name}: ")
    assert message in err


def test_notes_are_printed(check):
    schema = {"$schema": "http://json-schema.org/draft-07/schema#"}
    schema["items"] = {"$ref": "#", "maxItems": 1}
    status, out, _ = check("schema", schema=schema)
    assert status == 0
    assert out.startswith("note: #/items: maxItems: ")
    assert check("pet")[1].startswith("no notes")


def test_a_text_refused_for_its_layout_is_told_the_flag(check):
    swapped = '{"kind": "cat", "name": "Tom"}'
    assert "accepted with --property-order any\n" in check("pet", "text", text=swapped)[1]
    assert check("pet", "--property-order", "any", "text")[0] == 0
    assert "accepted with --whitespace" in check("pet", "text", text=TOM.replace(" ", "\r\n"))[1]


def test_other_documents_and_leniency(check):
    status, _, err = check("list", list={"items": {"$ref": "urn:x:pet?v=1"}}, text="[1]")
    assert status == 1
    assert "--document URI=FILE" in err
    assert "column 2: found '1'" in check("list", "text", "--document", "urn:x:pet?v=1=pet")[1]
    status, out, _ = check("list", "text", "--lenient")
    assert status == 0
    assert out.startswith("note: #/items: $ref: ")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "give a schema file"),
        (["pet", "--strict"], 2, "unrecognized arguments: --strict"),
        (["pet", "--document", "pet"], 2, "expected URI=FILE"),
        (["pet", "--document", "a=pet", "--document", "a=pet"], 1, "given twice"),
        (["--regex", "a", "--lenient"], 1, "only with --schema"),
        (["--grammar", "pet", "--compact"], 1, "only with --schema"),
        (["--grammar", "gone"], 1, "cannot read 'gone'"),
        (["broken"], 1, "broken: the schema is not valid JSON: line 1, column 8: "),
        (["pet", "--document", "a=broken"], 1, "error: broken: "),
    ],
)
def test_bad_input_is_one_message(check, arguments, status, message):
    result = check(*arguments, broken='{"a": 1,}')
    assert result[:2] == (status, "")
    assert message in result[2]
    assert result[2].count("\n") == 1


def test_standard_input_is_checked_without_torch():
    command = [sys.executable, "-X", "importtime", "-m", "guided", "check", "--choice", "a", "-"]
    root = Path(__file__).parents[2]
    result = subprocess.run(command, input="a\n", capture_output=True, text=True, cwd=root)
    assert (result.returncode, result.stdout) == (0, "-: accepted\n")
    assert not {"torch", "transformers", "yaml"}.intersection(result.stderr.split())
