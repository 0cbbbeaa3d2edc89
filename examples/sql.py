"""Answer questions about a SQLite database: python examples/sql.py [DATABASE QUESTION ...]

The grammar allows only the database's own tables, columns and foreign keys. It does not know which
columns are in scope, so SQLite checks each query, and the model corrects one that is refused.
"""

import argparse
import contextlib
import re
import sqlite3
from pathlib import Path

import guided

MODEL = "ibm-granite/granite-4.0-350m"
SHOP = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, city TEXT);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers, item TEXT, price REAL);
INSERT INTO customers VALUES (1, 'Ada', 'Oslo'), (2, 'Ben', 'Lima'), (3, 'Chen', 'Oslo');
INSERT INTO orders VALUES
    (1, 1, 'lamp', 40), (2, 1, 'desk', 250), (3, 2, 'chair', 90), (4, 3, 'rug', 120);
"""
QUESTIONS = [
    "How many customers live in Oslo?",
    "Which item has the highest price?",
    "What is the total price of Ada's orders?",
]
SELECT = r"""
start: select ";"?
select: "SELECT " "DISTINCT "? results source where? group? order? limit?
source: " FROM " TABLE (" JOIN " LINK)~0..3
results: "*" | value (", " value)~0..7
where: " WHERE " tests
group: " GROUP BY " COLUMN (", " COLUMN)~0..2 (" HAVING " tests)?
order: " ORDER BY " value (" ASC" | " DESC")?
limit: " LIMIT " /[0-9]{1,4}/
tests: test ((" AND " | " OR ") test)~0..3
test: value (COMPARISON (value | NUMBER | TEXT | "(" select ")") | " IS " "NOT "? "NULL")
    | COLUMN " NOT"? " IN (" select ")"
    | COLUMN " BETWEEN " (NUMBER " AND " NUMBER | TEXT " AND " TEXT)
value: term | "COUNT(*)" | FUNCTION "(" "DISTINCT "? term ")"
term: COLUMN ((" + " | " - " | " * " | " / ") (COLUMN | NUMBER))?
FUNCTION: "COUNT" | "SUM" | "AVG" | "MIN" | "MAX"
COMPARISON: " = " | " != " | " < " | " <= " | " > " | " >= " | " LIKE "
NUMBER: /-?[0-9]{1,12}(\.[0-9]{1,6})?/
TEXT: /'([^'\x00-\x1f]|''){0,80}'/
"""


def spelt(name: str) -> str:
    """Bare if SQLite then reads it as a name. In double quotes, a wrong name would be a string."""
    if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        query = f"WITH {name}({name}) AS (SELECT 7) SELECT {name}, {name}.{name} FROM {name}"
        with contextlib.closing(sqlite3.connect("")) as empty, contextlib.suppress(sqlite3.Error):
            if empty.execute(query).fetchone() == (7, 7):
                return name
    return "`" + name.replace("`", "``") + "`"


def read_tables(database: sqlite3.Connection) -> dict[str, list[str]]:
    """Each table or view, with its columns."""
    tables: dict[str, list[str]] = {}
    for (table,) in database.execute(
        "SELECT name FROM sqlite_master "
        "WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
    ):
        with contextlib.suppress(sqlite3.OperationalError):  # A view may name a table that is gone.
            rows = database.execute(
                "SELECT name FROM pragma_table_xinfo(?) WHERE hidden != 1", [table]
            )
            tables[spelt(table)] = [spelt(column) for (column,) in rows]
    return tables


def read_keys(database: sqlite3.Connection) -> dict[tuple[str, str, int], list[tuple[str, str]]]:
    """Each foreign key between two tables, with its pairs of columns."""
    keys: dict[tuple[str, str, int], list[tuple[str, str]]] = {}
    for number, *names in database.execute(
        'SELECT k.id, child.name, k."from", parent.name, c.name '
        "FROM sqlite_master child, pragma_foreign_key_list(child.name) k, "
        'sqlite_master parent, pragma_table_info(k."table") c '
        "WHERE child.type = 'table' AND parent.name = k.\"table\" COLLATE NOCASE "
        'AND parent.name != child.name AND CASE WHEN k."to" IS NULL THEN c.pk = k.seq + 1 '
        'ELSE c.name = k."to" COLLATE NOCASE END'
    ):
        child, own, parent, other = map(spelt, names)
        pair = f"{child}.{own}", f"{parent}.{other}"
        keys.setdefault((child, parent, number), []).append(pair)
    return keys


def grammar_of(database: sqlite3.Connection) -> guided.Grammar:
    """Names are bound to terminals, so none is ever read as a part of the grammar's text."""
    tables = read_tables(database)
    columns = [lead + each for t in tables for each in tables[t] for lead in ("", f"{t}.")]
    links = [
        f"{table} ON " + " AND ".join(" = ".join(pair[::step]) for pair in pairs)
        for (child, parent, _), pairs in read_keys(database).items()
        for table in (child, parent)
        for step in (1, -1)
    ]
    names = {"TABLE": list(tables), "COLUMN": columns, "LINK": links}
    source = SELECT if links else SELECT.replace('(" JOIN " LINK)~0..3', "")
    terminals = {name: guided.Choice(texts) for name, texts in names.items() if texts}
    return guided.Grammar(source, terminals=terminals)


def write_queries(
    llm: guided.Model, database: sqlite3.Connection, questions: list[str]
) -> list[str | guided.GuidedError]:
    def explain(query: str) -> None:
        database.execute(f"EXPLAIN {query}")  # It runs nothing, and raises for a wrong query.

    tables, keys = read_tables(database), read_keys(database)
    lines = [f"{table}({', '.join(columns)})" for table, columns in tables.items()]
    lines += [f"{own} refers to {other}" for pairs in keys.values() for own, other in pairs]
    # Without an example, a model writes aliases, which the grammar does not have.
    first = next(iter(tables))
    examples = [(f"How many {first} are there?", f"SELECT COUNT(*) FROM {first};")]
    for (child, parent, _), pairs in list(keys.items())[:1]:
        ours, theirs = tables[child][-1], tables[parent][-1]
        question = f"List the {ours} of all {child}, with the {theirs} of their {parent}."
        link = " AND ".join(map(" = ".join, pairs))
        query = f"SELECT {child}.{ours}, {parent}.{theirs} FROM {child} JOIN {parent} ON {link};"
        examples.append((question, query))
    results: list[str | guided.GuidedError] = llm.generate(
        questions,
        grammar_of(database),
        system="Answer each question with one SQLite query. The tables are:\n" + "\n".join(lines),
        examples=examples,
        describe=False,
        check=explain,
        retries=3,
        return_exceptions=True,
    )
    return results


def open_database(path: Path | None) -> sqlite3.Connection:
    if path is not None:
        return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
    database = sqlite3.connect(":memory:")
    database.executescript(SHOP)
    return database


def main() -> None:
    parser = argparse.ArgumentParser(description="Answer questions about a SQLite database.")
    parser.add_argument("database", nargs="?", type=Path, help="by default, a small shop")
    parser.add_argument("questions", nargs="*")
    parser.add_argument("--model", default=MODEL)
    arguments = parser.parse_args()
    if arguments.database and not arguments.questions:
        parser.error("give a question after the database")
    try:
        database = open_database(arguments.database)
        if not read_tables(database):
            parser.error(f"{arguments.database} has no tables")
    except sqlite3.Error as error:
        parser.error(f"cannot read {arguments.database}: {error}")

    questions = arguments.questions or QUESTIONS
    with contextlib.closing(database):
        queries = write_queries(guided.load(arguments.model), database, questions)
        for question, query in zip(questions, queries, strict=True):
            print(question)
            try:
                if isinstance(query, guided.GuidedError):
                    raise query
                print(f"  {query}")
                for row in database.execute(query):
                    print(f"  {row}")
            except (guided.GuidedError, sqlite3.Error) as error:
                print(f"  No answer: {error}")


if __name__ == "__main__":
    main()
