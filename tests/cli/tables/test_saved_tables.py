"""A table as a spreadsheet saves it reads as a clean one does, or the message says why not."""

import pytest

CLEAN = 'id,text,amount\n1,"Café, très bon",12\n2,"He said ""hi""\nand left",-5\n'
INPUTS = [
    {"id": "1", "text": "Café, très bon", "amount": "12"},
    {"id": "2", "text": 'He said "hi"\nand left', "amount": "-5"},
]
SEMICOLONS = 'id;text;amount\n1;Café, très bon;12\n2;"He said ""hi""\nand left";-5\n'
GENERATE = ("generate", "--choice", "a", "--no-describe", "--output", "out.jsonl", "--input")
SAVED = {
    "clean": CLEAN,
    "a mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16 with tabs": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "semicolons": SEMICOLONS,
    "bars": SEMICOLONS.replace(";", "|"),
    "a sep line": "sep=^\r\n" + SEMICOLONS.replace(";", "^"),
    "blank rows": "\n,,\n" + CLEAN.replace("12\n", "12\n  \n,,\n") + ",,\n\n",
    "titles": "Text,,\nMade by me;you,,\n,,\n" + CLEAN,
    "comments": "# From: a, b, c\n" + CLEAN,
    "empty columns": CLEAN.replace("t\n", "t,,\n").replace("12\n", "12,,,,\n"),
    "a padded header": CLEAN.replace("id,text,amount", " id ,\xa0text ,amount "),
    "spaces": CLEAN.replace("id,text,", "id, text, ").replace('1,"', '1, "').replace(",-", ", -"),
    "a padded text": CLEAN.replace('"Café', '" Cafe\u0301').replace("s b", "s\xa0b"),
    "two files joined": CLEAN.replace("12\n", "12\n\ufeffid,text,amount\n"),
    "no last break": CLEAN.rstrip(),
}


@pytest.mark.parametrize("way", SAVED)
def test_it_reads_as_a_clean_one(run, way):
    run.write("in.CSV", SAVED[way])
    assert run(*GENERATE, "in.CSV") == 0
    assert [each["input"] for each in run.read("out.jsonl")] == INPUTS
    assert run.texts == [each["text"] for each in INPUTS]
    assert ("has its header in row" in run.errors) == (way in ("titles", "comments"))


@pytest.mark.parametrize(
    ("content", "flags", "inputs"),
    [
        ("TEXT\nOne, two; three\n", (), [{"TEXT": "One, two; three"}]),
        ("Report\n\ntext\ntext\n", (), [{"text": "text"}]),
        ("ID,review\n7,Good\n", (), [{"ID": "7", "review": "Good"}]),
        ("text,My Note\na,b\n", ("--column", "my_note"), [{"text": "a", "My Note": "b"}]),
        ("Keys,,More,\na,text,b,c\n1,2\n", (), [{"a": "1", "text": "2", "b": "", "c": ""}]),
        (
            ",text,n,n\n0,a,1,2\n",
            (),
            [{"column 1": "0", "text": "a", "n": "1", "n (column 4)": "2"}],
        ),
        ('text\tn\n"Good" film\t1\n', (), [{"text": '"Good" film', "n": "1"}]),
        (f"text,n\na,{'b' * 200_000}\n", (), [{"text": "a", "n": "b" * 200_000}]),
    ],
    ids=range(8),
)
def test_the_columns_are_found(run, content, flags, inputs):
    run.write("in.csv", content)
    assert run(*GENERATE, "in.csv", *flags) == 0
    assert [each["input"] for each in run.read("out.jsonl")] == inputs


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.csv", CLEAN.encode("cp1252"), "line 2, column 7: byte 0xE9 is not UTF-8: save"),
        ("in.csv", "Title\n\nid;kind;body\n1;text;Hi\n", "columns 'id', 'kind', 'body' (in row 3)"),
        ("in.csv", "One\nTwo\n", "the columns 'One' (in row 1), and none is named 'prompt' or"),
        ("in.csv", "text,text\na,b\n", "two columns named 'text'"),
        ("in.csv", 'text,n\na,1\n"b,2\nc,3\n', "row 3 has a cell that begins with a quote"),
        ("in.csv", f"```csv\n{CLEAN}```\n", "Markdown code fence"),
        ("in.csv", "id,text\n,\n", "has no prompts"),
        ("in.csv", ",,\n", "is empty"),
        ("in.txt", CLEAN, "only a name that ends in .csv or .tsv is a table"),
        ("in.xlsx", b"PK", "names a workbook"),
    ],
    ids=range(10),
)
def test_the_message_names_the_cause(run, name, content, message):
    run.write(name, content)
    assert message in run.refuses(*GENERATE, name)


def test_a_bad_row_is_recorded_and_stops_no_other(run):
    run.write("in.csv", 'n,text\n1,"One\nline more"\n2,Two, three\n3, \n4,Four\n')
    assert run("generate", "--choice", "a", "--input", "in.csv", "--output", "out.csv") == 1
    rows = run.read("out.csv")
    assert [row["output"] for row in rows] == ["a", "", "", "a"] and rows[1]["text"] == "Two, three"
    assert "put quotes around a cell that holds ','" in rows[1]["error"]
    assert "in.csv, row 4: its cell under 'text' is empty" in run.errors
    assert run.errors.endswith("2 of 4 rows have no output\n")


@pytest.mark.parametrize("sign", ",;|")
@pytest.mark.parametrize("after", [[], ["Last"]])
def test_a_text_that_holds_a_columns_name_is_no_header(run, sign, after):
    texts = ["First", f"Call{sign} text{sign} or write", *after]
    run.write("in.csv", "\n".join(["text", *texts]))
    assert run(*GENERATE, "in.csv") == 0 and run.texts == texts


def test_a_title_may_be_a_columns_name(run):
    run.write("in.csv", "Text\nid,text\n1,One\n")
    assert run(*GENERATE, "in.csv") == 0 and run.texts == ["One"]


def test_stray_quotes_between_tabs_swallow_no_rows(run):
    texts = ['"Hello, he said', "Fine", 'A screen of 12"']
    run.write("in.tsv", "id\ttext\n" + "".join(f"{n}\t{each}\n" for n, each in enumerate(texts)))
    assert run(*GENERATE, "in.tsv") == 0 and run.texts == texts
