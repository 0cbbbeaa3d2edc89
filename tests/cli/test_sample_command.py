import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import lark
import pytest

from guided.cli import main

ROOT = Path(__file__).parents[2]
PERSON = ROOT / "examples" / "person.json"
ARITHMETIC = ROOT / "examples" / "grammars" / "arithmetic.lark"
OPEN = {
    "type": "object",
    "properties": {
        "id": {"type": "integer", "minimum": 1},
        'a "key"': {"type": "number"},
        "tags": {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
        "child": {"$ref": "#"},
    },
}


@pytest.fixture
def sample(capsys):
    def run(*flags, count=20, seed=0):
        arguments = ["sample", "--quoted", "--count", count, "--seed", seed, *flags]
        assert main(list(map(str, arguments))) == 0
        texts = list(map(json.loads, capsys.readouterr().out.split("\n")[:-1]))
        assert len(texts) == count
        return texts

    return run


@pytest.mark.parametrize("flags", [[], ["--compact", "--property-order", "any"]])
def test_documents_are_valid_varied_and_readable(sample, flags):
    people = list(map(json.loads, sample("--schema", PERSON, *flags)))
    validator = jsonschema.Draft202012Validator(json.loads(PERSON.read_text()))
    assert all(map(validator.is_valid, people))
    assert len({person["mood"] for person in people}) == 3
    assert len({person["name"] for person in people}) > 15
    assert sum(bool(re.fullmatch("[a-z ]+", person["name"])) for person in people) > 15


def test_an_open_object_gets_mostly_its_declared_keys(sample, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(OPEN))
    documents = list(map(json.loads, sample("--schema", tmp_path / "s.json", count=40)))
    assert all(map(jsonschema.Draft202012Validator(OPEN).is_valid, documents))
    keys = [key for document in documents for key in document]
    assert set(keys) >= set(OPEN["properties"])
    assert sum(key in OPEN["properties"] for key in keys) > 0.7 * len(keys)


def test_a_recursive_grammar_ends_within_the_budget(sample):
    parser = lark.Lark(ARITHMETIC.read_text())
    for text in sample("--grammar", ARITHMETIC, "--max-tokens", 12):
        assert len(text) < 12
        parser.parse(text)


@pytest.mark.parametrize("pattern", [r"\d{4}-\d\d", ".*", "[α-ω]{3,8}", r"[\x00-\x08]{900}"])
def test_patterns(sample, pattern):
    texts = sample("--regex", pattern, count=3)
    assert len(set(texts)) == 3
    assert all(re.fullmatch(pattern, text) for text in texts)


def test_every_choice_comes_up(sample):
    assert set(sample("--choice", "é", "--choice", "yes", "--choice", "\\")) == {"é", "yes", "\\"}


def test_whole_tokens_are_written_by_name(sample, tmp_path):
    (tmp_path / "g.gbnf").write_text('root ::= "A" <|im_start|> <[65]> !<[66]>')
    for text in sample("--grammar", tmp_path / "g.gbnf", count=3):
        assert re.fullmatch(r"A<\|im_start\|><\[65\]>\w", text)


def test_the_seed_decides(sample):
    first, again, other = (sample("--schema", PERSON, count=2, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--regex", "abc", "--max-tokens", "3"], 1, "needs 4 tokens.*raise --max-tokens"),
        (["--regex", "a", "--count", "0"], 2, "--count: expected a whole number"),
        (["--regex", "a", "--compact"], 1, "only with --schema"),
        ([], 2, "is required"),
    ],
)
def test_bad_input(capsys, flags, status, message):
    assert main(["sample", *flags]) == status
    out, err = capsys.readouterr()
    assert out == ""
    assert re.fullmatch(f"guided: error: .*{message}.*\n", err)


def test_it_needs_neither_torch_nor_transformers():
    program = (
        "import sys; from guided.cli import main;"
        "status = main(['sample', '--regex', 'a', '--count', '2']);"
        "sys.exit(99 if {'torch', 'transformers'} & set(sys.modules) else status)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT)
    assert (done.returncode, done.stdout, done.stderr) == (0, "a\na\n", "")
