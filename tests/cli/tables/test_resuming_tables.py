"""A second run on a table of results."""

import errno
from pathlib import Path

import pytest

ROWS = [["id", "text"], ["1", 'Zoé said\r\n"hi"'], ["2", "=1+1"], ["3", "Three,\n"]]
FILES = ("--input", "in.csv", "--output", "out.csv")
COMMAND = ("generate", "--regex", "[a-z]{3}", "--no-describe", "--temperature", "1", *FILES)
SEEDED = (*COMMAND, "--seed", "1")


def edit(run, change, name="out.csv"):
    rows = [change(row) for row in run.read("out.csv")]
    run.write(name, [list(rows[0]), *(list(row.values()) for row in rows)])


@pytest.mark.parametrize("step", [7, pytest.param(1, marks=pytest.mark.slow)])
def test_a_file_that_ends_at_any_byte_is_resumed(run, step):
    run.write("in.csv", [ROWS[0], ROWS[2], ROWS[1]])
    assert run(*SEEDED) == 0
    whole = Path("out.csv").read_bytes()
    ends = [whole.index(b"\r\n", whole.index(b"line=%d " % number)) for number in (2, 3)]
    for size in range(0, len(whole), step):
        run.write("out.csv", whole[:size])
        assert run(*SEEDED) == 0, size
        assert Path("out.csv").read_bytes() == whole
        assert len(run.texts) == sum(size < end for end in ends), size


@pytest.mark.parametrize(
    ("stop", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space"), 1)]
)
def test_a_run_that_stops_in_a_write_loses_no_earlier_row(run, monkeypatch, stop, status):
    def open_and_stop(path, mode="r", *more, **options):
        modes.append(mode)
        if "b" in mode and mode != "rb" and modes.count("ab") >= 2:
            with plain_open(path, mode) as file:
                file.write(b'3,"Three,\n')
            raise stop
        return plain_open(path, mode, *more, **options)

    run.write("in.csv", ROWS)
    modes, plain_open = [], Path.open
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", open_and_stop)
        assert run(*COMMAND, "--batch-size", "1") == status
    assert run.files().keys() == {"in.csv", "out.csv"}
    assert run(*COMMAND) == 0 and run.texts == ["=1+1", "Three,"]
    assert [row["id"] for row in run.read("out.csv")] == ["1", "2", "3"]


def test_rows_may_be_moved_removed_and_put_back(run):
    rows = [["id", "text"], *([str(n), "=Same"] for n in range(4))]
    run.write("in.csv", rows)
    run(*COMMAND)
    first = {row["id"]: row["output"] for row in run.read("out.csv")}
    for order in (4, 2), (3, 1, 2, 4):
        run.write("in.csv", [rows[0], *(rows[n] for n in order)])
        assert run(*COMMAND) == 0 and not run.texts
        found = [(row["id"], row["output"]) for row in run.read("out.csv")]
        assert found == [(str(n - 1), first[str(n - 1)]) for n in order]
        assert ("out.csv.unused" in run.files()) == (len(order) == 2)


def test_corrections_and_added_columns_are_kept(run):
    run.write("in.csv", [*ROWS, ["4", ""]])
    assert run(*COMMAND, "--max-tokens", "1") == 1
    edit(run, lambda row: row | {"output": "mine" * (row["id"] == "1"), "note": f"n{row['id']}"})
    # As a spreadsheet in much of Europe saves it
    edit(run, dict, "saved.tsv")
    run.write("out.csv", Path("saved.tsv").read_bytes().replace(b"\t", b";"))
    for texts in ["=1+1", "Three,"], []:
        assert run(*COMMAND) == 1 and run.texts == texts
        rows = run.read("out.csv")
        assert [row["note"] for row in rows] == ["n1", "n2", "n3", "n4"]
        assert rows[0]["output"] == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*COMMAND, "--regex", "a"), "3 outputs from another constraint"),
        ((*COMMAND, "--model", "other"), "another model"),
        ((*COMMAND, "--examples", "examples.csv"), "--examples"),
        ((*COMMAND, "--input", "other.csv"), "3 outputs for another input"),
        ((*COMMAND, "--column", "id"), "3 outputs for another input"),
        ((*COMMAND, "--output", "other.csv"), "other.csv is not a table of results"),
        (("classify", "--label", "a", "--none", *FILES), "from another command"),
    ],
)
def test_a_file_of_another_task_or_input_is_left_alone(run, arguments, message):
    run.write("in.csv", ROWS)
    run.write("other.csv", "id,text\n1,Else\n")
    run.write("examples.csv", "text,output\nOne,abc\n")
    run(*COMMAND)
    assert message in run.refuses(*arguments)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.replace(b"output", b"word"), "no column 'output'"),
        (lambda data: data + b"Total,3\r\n", "row 5 is not a result"),
        (lambda data: data.replace(b'\n"2"', b'\n"2'), "row 3 has a cell that begins with a quote"),
        (
            lambda data: data.replace(b'"', b"").replace(b"\n1,", b'\n"1,'),
            "row 2 has a cell that begins",
        ),
        (lambda data: data.replace(b"version=2", b"version=3"), "later version"),
        (lambda data: data.decode("utf-8-sig").encode("cp1252"), "is not UTF-8"),
    ],
)
def test_a_damaged_file_is_left_alone(run, damage, message):
    run.write("in.csv", ROWS)
    run(*COMMAND)
    run.write("out.csv", damage(Path("out.csv").read_bytes()))
    assert message in run.refuses(*COMMAND)


def test_cells_that_were_filled_in_by_hand_are_kept(run):
    rows = [["id", "text", "checked"], ["1", "One", ""], ["2", "", ""], ["3", "Three", "old"]]
    run.write("in.csv", rows)
    assert run(*COMMAND) == 1
    typed = {"1": {"checked": "yes"}, "2": {"output": "mine", "checked": "no"}, "3": {}}
    edit(run, lambda row: row | typed[row["id"]])
    run.write("in.csv", [*rows[:3], ["3", "Three", "new"]])
    for _ in range(2):
        assert run(*COMMAND) == 1 and not run.texts
        found = run.read("out.csv")
        assert [row["checked"] for row in found] == ["yes", "no", "new"]
        assert found[1]["output"] == "mine" and found[1]["error"]


def test_rows_with_one_text_and_no_ids_keep_their_own_cells_when_they_move(run):
    header, *rows = [["text", "name", "town"], ["Thanks", "Ann", "Oslo"], ["Thanks", "Bo", ""]]
    run.write("in.csv", [header, *rows])
    assert run(*COMMAND) == 0
    edit(run, lambda row: row | {"note": f"for {row['name']}"})
    run.write("in.csv", [header, *rows[::-1]])
    assert run(*COMMAND) == 0 and not run.texts
    found = [(row["name"], row["town"], row["note"]) for row in run.read("out.csv")]
    assert found == [("Bo", "", "for Bo"), ("Ann", "Oslo", "for Ann")]
    run.write("in.csv", [header, ["Thanks", "Cy", ""]])
    assert run(*COMMAND) == 0 and run.read("out.csv")[0]["town"] == ""


def test_a_resume_adds_no_column_for_keys_that_are_empty_or_alike(run):
    run.write("in.jsonl", [{"prompt": "One", "": 1, " x": 2, "x": 3}])
    command = (*COMMAND, "--input", "in.jsonl")
    assert run(*command) == 0
    first = run.files()
    assert run(*command) == 0 and run.files() == first


def test_results_are_an_input_with_the_same_texts(run):
    run.write("in.csv", ROWS)
    assert run(*COMMAND) == 0
    texts = run.texts
    assert run(*COMMAND, "--input", "out.csv", "--output", "next.csv") == 0
    assert run.texts == texts and "=1+1" in texts
