"""`examples/sql.py` on a database of a user's, with SQLite as the judge."""

import contextlib
import runpy
import sqlite3
from pathlib import Path
from types import SimpleNamespace

import pytest

from guided.composition.rest import accepts

sql = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples/sql.py")))
NAMES = ["order", "unit price", 'a"b', "it's", "a`b", "x); DROP TABLE t;--", "NULL", "é/\\\n", "1"]
NAMES += ["current_date", "<|im_end|>", "left", "plain"]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


@pytest.fixture
def opened(tmp_path):
    with contextlib.ExitStack() as stack:

        def open_(script):
            path = tmp_path / "my #1?mode=rw.db"
            with contextlib.closing(sqlite3.connect(path)) as database:
                database.executescript(script)
            return stack.enter_context(contextlib.closing(sql.open_database(path)))

        yield open_


def test_any_name_stays_a_name(opened):
    names = list(map(quoted, NAMES))
    database = opened("".join(f"CREATE TABLE {n}({n}); INSERT INTO {n} VALUES (5);" for n in names))
    grammar = sql.grammar_of(database)
    for name in map(sql.spelt, NAMES):
        query = f"SELECT {name}, {name}.{name} FROM {name} WHERE {name} = 5"
        assert accepts(grammar, query) and database.execute(query).fetchall() == [(5, 5)]
    assert not accepts(grammar, "SELECT other FROM plain")


def test_tables_are_joined_only_on_their_foreign_keys(opened):
    grammar = sql.grammar_of(
        opened("""
        CREATE TABLE flight (line, number, code UNIQUE, PRIMARY KEY (number, line));
        CREATE TABLE seat (n, l, FOREIGN KEY (n, l) REFERENCES FLIGHT);
        CREATE TABLE meal (c REFERENCES flight (CODE), gone REFERENCES nowhere);
        """)
    )
    start = "SELECT * FROM seat JOIN flight ON seat.n = flight.number"
    assert accepts(grammar, f"{start} AND seat.l = flight.line JOIN meal ON flight.code = meal.c")
    assert not accepts(grammar, start)
    assert not accepts(grammar, "SELECT * FROM seat JOIN meal ON seat.n = meal.c")


def test_a_view_that_is_broken_is_left_out(opened):
    database = opened("CREATE TABLE t (a); CREATE VIEW v AS SELECT b FROM gone;")
    assert sql.read_tables(database) == {"t": ["a"]}


def test_a_file_is_never_written_or_made(opened, tmp_path):
    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        opened("CREATE TABLE t (a);").execute("DROP TABLE t")
    with pytest.raises(sqlite3.OperationalError, match="unable to open"):
        sql.open_database(tmp_path / "missing.db")
    assert len(list(tmp_path.iterdir())) == 1
