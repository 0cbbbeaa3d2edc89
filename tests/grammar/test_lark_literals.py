"""Strings, regexes and ranges are spelled as Lark spells them, on any thread."""

import ast
import gc
import inspect
import random
from concurrent.futures import ThreadPoolExecutor

import lark
import pytest
from lark.load_grammar import PrepareLiterals

import guided
from driving import accepts
from guided.grammar.lark.literals import literal_pattern
from guided.grammar.lark.source import Source
from guided.regex.parser import parse

PIECES = [
    *"an4F' é😀\r\t\0\udce9",
    *("\\" + each for each in "\\\"'/ntrfdb0aN.é\r"),
    *(r"\x41", r"\x5c", r"\x22", r"\x4", r"\x", r"\u00e9", r"\u00g9", r"\U0001F600", r"\U00110000"),
]


def text(rng, pieces, most):
    return "".join(rng.choices(pieces, k=rng.randint(0, most)))


def string(rng, most=4):
    return lark.Token("STRING", f'"{text(rng, PIECES, most)}"{text(rng, "i", 1)}', line=1, column=1)


def regex(rng):
    body = rng.choice(PIECES) + text(rng, [*PIECES, '"', '\\\\"', "\n", "\r\n", "\\\n"], 3)
    return lark.Token("REGEXP", f"/{body}/{text(rng, 'ixs', 1)}", line=1, column=1)


NODES = {
    "string": lambda rng: lark.Tree("literal", [string(rng)]),
    "regex": lambda rng: lark.Tree("literal", [regex(rng)]),
    "range": lambda rng: lark.Tree("range", [string(rng, 1), string(rng, 1)]),
}


@pytest.mark.parametrize("make", NODES.values(), ids=NODES)
def test_a_literal_gives_the_pattern_that_lark_gives(make):
    rng, read = random.Random(0), 0
    for node in (make(rng) for _ in range(3000)):
        try:
            [expected] = PrepareLiterals().transform(node.copy()).children
            parse(expected.to_regexp())
        except (lark.LarkError, guided.ConstraintError):
            with pytest.raises(guided.ConstraintError):
                literal_pattern(node, Source())
        else:
            assert literal_pattern(node, Source()) == expected, node
            read += 1
    assert read > 30


def test_a_grammar_is_read_while_another_thread_parses_python():
    """A collection within Python's parser is where another thread may get its turn."""

    def interleave(phase, info):
        caller = inspect.currentframe().f_back
        if caller is not None and caller.f_code is ast.parse.__code__:
            other.submit(ast.parse, "1").result()

    thresholds = gc.get_threshold()
    with ThreadPoolExecutor(1) as other:
        gc.callbacks.append(interleave)
        gc.set_threshold(1, 10**9, 10**9)
        try:
            grammar = guided.Grammar(r'start: "a\n" /b+/ "c".."f"', syntax="lark")
        finally:
            gc.set_threshold(*thresholds)
            gc.callbacks.remove(interleave)
    assert accepts(grammar, "a\nbbd")
