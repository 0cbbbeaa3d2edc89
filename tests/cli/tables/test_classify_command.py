"""`guided classify`, and the files of labels and examples."""

import io
import json

import pytest

import guided

LABELS = {"Ada": "a name, or: two", "Oslo é": ""}
SAVED = {
    "l.txt": "\ufeffAda: a name, or: two\r\n\r\n Oslo e\u0301 \r\n",
    "tabs.txt": "Ada\ta name, or: two\nOslo é\t\n",
    "l.csv": "Our labels;;\n;;\nLabel ;Description;\nAda;a name, or: two;\nOslo é;;\n;;\n",
    "l.jsonl": [{"label": "Ada", "description": "a name, or: two"}, "Oslo é"],
    "l.json": json.dumps(LABELS, indent=2),
}
FLAGS = ("--label", "Ada: a name, or: two", "--label", "Oslo é")


def assert_scores(output, scores):
    best = max(scores, key=scores.get)
    assert (output["label"], output["score"]) == (best, pytest.approx(scores[best]))
    assert output["scores"] == pytest.approx({label or "": each for label, each in scores.items()})


@pytest.mark.parametrize("name", SAVED)
def test_a_text_gets_the_scores_that_the_library_gives(run, name):
    run.write(name, SAVED[name])
    assert run("classify", "--labels", name, "Who?") == 0
    assert_scores(json.loads(run.printed), guided.Model(run.engine).classify("Who?", LABELS))


def test_a_text_may_come_from_standard_input(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"Who?")))
    assert run("classify", *FLAGS, "-") == 0
    assert_scores(json.loads(run.printed), guided.Model(run.engine).classify("Who?", LABELS))


def test_the_scores_may_be_left_uncorrected(run):
    assert run("classify", *FLAGS, "--no-calibrate", "Who?") == 0
    llm = guided.Model(run.engine)
    assert_scores(json.loads(run.printed), scores := llm.classify("Who?", LABELS, calibrate=False))
    assert scores != pytest.approx(llm.classify("Who?", LABELS))


def test_none_of_these_is_an_answer(run):
    run.write("e.csv", "text,label\nLunch?,\n")
    assert run("classify", *FLAGS, "--none", "--examples", "e.csv", "Who?") == 0
    labels, examples = LABELS | {None: ""}, [("Lunch?", None)]
    scores = guided.Model(run.engine).classify("Who?", labels, examples=examples)
    assert_scores(json.loads(run.printed), scores)


def test_a_table_has_the_best_label_and_json_lines_have_all(run):
    run.write("in.csv", "text,label\nWho?,gold\nWhere?,gold\n")
    for name in "out.csv", "out.jsonl":
        for texts in ["Who?", "Where?"], []:
            assert run("classify", *FLAGS, "--input", "in.csv", "--output", name) == 0
            assert run.texts == texts
    expected = guided.Model(run.engine).classify(["Who?", "Where?"], LABELS)
    for row, record, scores in zip(
        run.read("out.csv"), run.read("out.jsonl"), expected, strict=True
    ):
        assert_scores(output := record["output"], scores)
        assert (row["label"], row["guided_label"]) == ("gold", output["label"])
        assert row["score"] == f"{output['score']:.4f}"


@pytest.mark.parametrize(
    "change", [("--label", "Bo"), ("--none",), ("--no-calibrate",), ("--system", "Hi")]
)
def test_a_flag_that_scores_depend_on_cannot_change(run, change):
    run.write("in.jsonl", [{"text": "Who?"}])
    command = ("classify", *FLAGS, "--input", "in.jsonl", "--output", "out.jsonl")
    assert run(*command) == 0
    assert "resume it with the command that wrote it" in run.refuses(*command, *change)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("l.txt", "a\nb\na: again\n", "l.txt, line 3: the label 'a' comes twice"),
        ("l.txt", "\n", "l.txt has no labels"),
        ("l.txt", '["a", "b"]', "holds JSON"),
        ("l.txt", "é\n".encode("cp1252"), "save the file as UTF-8"),
        ("l.csv", "a,first\nb,second\n", "begin the file with the row label,description"),
        ("l.csv", "label,description\n,first\n", "row 2: a label is some text"),
        ("l.csv", "label,description\na,one, two\n", "row 2: it has 3 cells"),
        ("l.jsonl", [{"title": "a"}], "line 1: it needs the key 'label' among 'title'"),
        ("l.jsonl", [{"label": "a", "description": []}], "a description is text"),
    ],
)
def test_bad_labels_are_refused(run, name, content, message):
    run.write(name, content)
    assert message in run.refuses("classify", "--labels", name, "Who?")


@pytest.mark.parametrize(
    ("name", "content", "flags"),
    [
        ("e.csv", "id;Text;Label\r\n1;'=Where?;oslo É\r\n", ()),
        ("e.csv", "text,topic\n=Where?,Oslo é\n", ()),
        ("e.csv", "q,a,b\n=Where?,Oslo é,c\n", ("--column", "q", "--answer-column", "a")),
        ("e.jsonl", [{"text": "=Where?", "label": "Oslo é", "by": "me"}], ()),
        ("e.jsonl", [["=Where?", "Oslo é"]], ()),
    ],
)
def test_examples_reach_the_model(run, name, content, flags):
    run.write(name, content)
    assert run("classify", *FLAGS, "--examples", name, *flags, "Who?") == 0
    scores = guided.Model(run.engine).classify("Who?", LABELS, examples=[("=Where?", "Oslo é")])
    assert_scores(json.loads(run.printed), scores)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\na,Ada\nb,Bo\n", "e.csv, row 3: its label 'Bo' is not one of 'Ada', 'Oslo é'"),
        ("text,label\na,\n", "only with --none"),
        ("text,label\n,Ada\n", "its 'text' is empty"),
        ("text,a,b\nx,y,z\n", "it has 'a', 'b', and no answer under 'label'"),
        ("text,label\n", "has no examples"),
    ],
)
def test_bad_examples_are_refused(run, content, message):
    run.write("e.csv", content)
    assert message in run.refuses("classify", *FLAGS, "--examples", "e.csv", "Who?")


@pytest.mark.parametrize(
    ("content", "cause"), [("Ada, Oslo\n", "the only label"), ("- Ada\n- Oslo\n", "line 1: remove")]
)
def test_a_list_in_another_notation_is_not_taken_for_labels(run, content, cause):
    run.write("l.txt", content)
    assert cause in run.refuses("classify", "--labels", "l.txt", "Hi")
    assert run("classify", "--label", "Ada", "--none", "Hi") == 0
