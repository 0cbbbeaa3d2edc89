"""The grammars in examples/grammars, against their samples, Lark's parser and SQLite."""

import contextlib
import functools
import json
import random
import sqlite3
from pathlib import Path

import lark
import pytest

import guided
from driving import llama3, masks_accept, random_walk, small_vocabulary, text_of
from models import SMOLLM, load_model, load_tokenizer

FOLDER = Path(__file__).parents[2] / "examples" / "grammars"


def read(name):
    return (FOLDER / name).read_text(encoding="utf-8")


SAMPLES = json.loads(read("samples.json"))


@functools.cache
def grammar(name):
    return guided.Grammar(read(name))


def accepts(name, text):
    encoding, vocabulary = llama3()
    index = guided.compile(grammar(name), vocabulary)
    return masks_accept(index, vocabulary, encoding.encode(text))


@pytest.fixture
def shop():
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.executescript(read("shop.sql"))
        yield database


@pytest.fixture
def one_thread():
    """On busy cores, torch's threads spend ten times as long waiting for each other as working."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_every_grammar_has_samples():
    names = {path.name for path in FOLDER.iterdir() if path.suffix in (".lark", ".gbnf")}
    assert names == SAMPLES.keys()


@pytest.mark.parametrize("name", SAMPLES)
def test_the_masks_accept_the_samples(name):
    assert grammar(name).notes == ()
    for text in SAMPLES[name]:
        assert accepts(name, text), text
        assert not accepts(name, text + ")"), text


@pytest.mark.parametrize("name", [name for name in SAMPLES if name.endswith(".lark")])
def test_lark_parses_the_samples(name):
    parser = lark.Lark(read(name), lexer="dynamic_complete", ambiguity="forest")
    for text in SAMPLES[name]:
        parser.parse(text)


def test_sqlite_runs_the_samples(shop):
    for query in SAMPLES["sql.lark"]:
        assert shop.execute(query).fetchall()


@pytest.mark.parametrize(
    "query",
    [
        "SELECTname FROM customers;",
        "SELECT price FROM customers;",
        "SELECT id FROM customers JOIN orders ON customers.id = orders.customer_id;",
        "SELECT name FROM customers WHERE MAX(age) > 1;",
        "SELECT name FROM customers ORDER BY COUNT(*);",
        "SELECT SUM(MAX(price)) FROM orders;",
        "SELECT name FROM customers WHERE id IN (SELECT id, price FROM orders);",
    ],
)
def test_what_sqlite_refuses_is_masked(shop, query):
    with pytest.raises(sqlite3.OperationalError):
        shop.execute(query)
    assert not accepts("sql.lark", query)


def test_sqlite_runs_random_walks(shop):
    vocabulary, rng = small_vocabulary(), random.Random(0)
    for _ in range(40):
        query = text_of(random_walk(grammar("sql.lark"), vocabulary, rng), vocabulary).decode()
        shop.execute(query).fetchall()


def test_smollm_writes_sql_that_sqlite_runs(shop, one_thread):
    from guided.hf import generate

    tables = "Tables: customers(id, name, city, age), orders(id, customer_id, product, price)."
    questions = ["the names of customers older than 30", "the average price of orders"]
    chats = [[{"role": "user", "content": f"{tables} Write SQL for {each}."}] for each in questions]
    model, tokenizer = load_model(SMOLLM), load_tokenizer(SMOLLM)
    for query in generate(model, tokenizer, chats, grammar("sql.lark"), max_new_tokens=60):
        shop.execute(query).fetchall()  # The answer may be wrong, but it must not be an error.
