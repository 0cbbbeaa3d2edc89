"""Sets of numbers and their lexer states, judged by `Fraction`."""

import json
import random
import re
import sys
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guided.errors import ConstraintError, LimitError
from guided.fsm.language.measures import shortest
from guided.schema.numerals.lexers import number_lexer
from guided.schema.numerals.sets import Numbers
from guided.util.ageing import AUTOMATA

SEEDS = st.integers(0, 2**32)
SEEDED = settings(max_examples=120, derandomize=True, deadline=None, database=None)
JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
STEPS = ["1", "2", "3", "5", "7", "12", "1000", "0.5", "0.25", "0.3", "0.01", "1.5", "4e-6", "1e-7"]


def between(low=None, high=None, step=None, not_steps=(), **flags):
    low, high, step = (None if each is None else Decimal(each) for each in (low, high, step))
    not_steps = frozenset(map(Decimal, not_steps))
    return Numbers(low=low, high=high, step=step, not_steps=not_steps, **flags)


def random_decimal(rng):
    digits = "".join(rng.choices("00112599", k=rng.randint(1, 4)))
    return Decimal(f"{rng.choice('++-')}{digits}e{rng.choice([-9, -7, -3, -2, -1, 0, 0, 0, 2])}")


def random_numbers(rng, bound=random_decimal, steps=STEPS):
    low, high = sorted([bound(rng), bound(rng)])
    return between(
        rng.choice([low, low, low, high, None]),
        rng.choice([high, high, high, None]),
        rng.choice([None, rng.choice(steps)]),
        rng.sample(steps, rng.choice([0, 0, 0, 1, 2])),
        low_open=rng.random() < 0.4,
        high_open=rng.random() < 0.4,
        integral=rng.random() < 0.3,
    )


def inhabited(rng):
    while (numbers := random_numbers(rng)).is_empty():
        pass
    return numbers


def holds(numbers, number):
    value = Fraction(number)
    for bound, is_open, sign in [
        (numbers.low, numbers.low_open, 1),
        (numbers.high, numbers.high_open, -1),
    ]:
        if bound is not None:
            margin = sign * (value - Fraction(bound))
            if margin < 0 or (is_open and margin == 0):
                return False
    return (
        (numbers.step is None or value % Fraction(numbers.step) == 0)
        and all(value % Fraction(step) for step in numbers.not_steps)
        and (value.denominator == 1 or not numbers.integral)
    )


def after(numbers, text):
    lexer = number_lexer(numbers)
    for byte in text.encode():
        lexer = lexer and lexer.step(byte)
    return lexer


def accepts(numbers, text):
    lexer = after(numbers, text)
    return lexer is not None and lexer.accepting


def successors(lexer):
    table, targets = lexer.transitions or lexer.expand()
    return {chr(byte): targets[move] for byte, move in enumerate(table) if move}


def states(numbers):
    found = [number_lexer(numbers)]
    for lexer in found:
        found.extend(set(successors(lexer).values()).difference(found))
    return found


def small_numbers(rng):
    return random_numbers(
        rng, lambda rng: Decimal(rng.randint(-6, 6)) / 2, ["0.5", "1", "1.5", "2"]
    )


# Fine and wide enough to hold a member of any piece of `small_numbers`.
GRID = [Decimal(quarters) / 4 for quarters in range(-38, 39)]


def members(*pieces):
    return sorted(value for piece in pieces for value in GRID if holds(piece, value))


@SEEDED
@given(SEEDS)
def test_set_operations_agree_with_brute_force(seed):
    rng = random.Random(seed)
    first, second = small_numbers(rng), small_numbers(rng)
    inside, others = members(first), set(members(second))
    assert [value for value in GRID if first.admits(value)] == inside
    assert first.is_empty() == (not inside)
    assert first.covers(second) == others.issubset(inside)

    both = first.intersect(second)
    assert (both and members(both)) == (sorted(others.intersection(inside)) or None)

    removed = rng.sample(GRID[26:51], 6)
    outside, left = first.complement(), first.without(removed)
    assert members(*outside) == [value for value in GRID if value not in inside]
    assert members(*left) == [value for value in inside if value not in removed]
    assert not any(piece.is_empty() for piece in outside + left)

    bounded = first.low is not None and first.high is not None
    finite = not inside or (bounded and (first.unit or first.low == first.high))
    assert first.count(50) == (len(inside) if finite else 50)
    assert first.count(2) == min(2, first.count(50))


@SEEDED
@given(SEEDS)
def test_a_spelling_is_accepted_exactly_when_its_value_is_a_member(seed):
    rng = random.Random(seed)
    numbers = inhabited(rng)
    stepped = numbers.step or numbers.not_steps
    unit = numbers.unit or Decimal(rng.choice(STEPS))
    values = [random_decimal(rng) for _ in range(6)]
    for centre in (numbers.low or Decimal(0), numbers.high or Decimal(0), values[0]):
        values += [centre, -centre, centre * 10, centre / 10]
        values += [centre + Decimal(nudge) for nudge in ("1e-10", "-1e-10")]
        values += [(centre // unit + offset) * unit for offset in (-1, 0, 1, 2)]
    for value in values:
        valid, plain = holds(numbers, value), f"{value.normalize():f}"
        if numbers.not_steps and len(value.normalize().as_tuple().digits) > 15:
            continue  # it may load as a multiple
        assert accepts(numbers, plain) == valid, (numbers, plain)
        padded = plain + ("00" if "." in plain else ".0")
        assert accepts(numbers, padded) == (valid and not numbers.integral), (numbers, padded)
        if value:
            offered = not numbers.integral and (not stepped or value.adjusted() <= -5)
            mantissa, power = f"{value:e}".split("e")
            for text in (f"{mantissa}e{int(power):+03}", f"{mantissa}E{int(power)}"):
                assert accepts(numbers, text) == (valid and offered), (numbers, text)


def check_walk(numbers, rng, wander):
    """Wander and then hurry to the end, holding `shortest` to its definition on the way."""
    lexer, text = number_lexer(numbers), ""
    while True:
        following = successors(lexer)
        assert not (lexer.has_no_transitions and following)
        lengths = {target: shortest(target) for target in set(following.values())}
        if lexer.accepting:
            assert JSON_NUMBER.fullmatch(text)
            assert holds(numbers, text), (numbers, text)
            assert shortest(lexer) == 0
            if len(text) >= wander or not following:
                return
        else:
            assert shortest(lexer) == 1 + min(lengths.values()), (numbers, text)
        # Choosing among states, not characters, keeps the walk close to the bounds.
        lexer = rng.choice(list(dict.fromkeys(following.values())))
        if len(text) >= wander:
            lexer = min(following.values(), key=lengths.get)
        text += rng.choice([char for char, target in following.items() if target is lexer])


@SEEDED
@given(SEEDS)
def test_every_walk_ends_in_a_member(seed):
    rng = random.Random(seed)
    numbers = inhabited(rng)
    for wander in (0, 2, 4, 6, 7, 7):
        check_walk(numbers, rng, wander)


def pitfalls():
    keywords = {"type", "minimum", "maximum", "multipleOf"}
    for line in (
        (Path(__file__).parents[1] / "corpus" / "pitfalls.jsonl").read_text("utf-8").splitlines()
    ):
        case = json.loads(line, parse_float=Decimal)
        schema = case["constraint"]
        simple = isinstance(schema, dict) and schema.keys() <= keywords
        if simple and schema.get("type") in ("number", "integer"):
            yield pytest.param(schema, case["accept"], case["reject"], id=case["id"])


@pytest.mark.parametrize(("schema", "good", "bad"), list(pitfalls()))
def test_pitfalls(schema, good, bad):
    limits = map(schema.get, ("minimum", "maximum", "multipleOf"))
    numbers = between(*limits, integral=schema["type"] == "integer")
    assert [text for text in good + bad if accepts(numbers, text)] == good


@pytest.mark.parametrize(
    ("numbers", "good", "bad"),
    [
        (between(), "-0 0e0 12.5E+001 1e308 -1.7976931348623157e308", "+1 01 1. .5 1e 2e308 1e999"),
        (between(), f"{'9' * 40} 0.{'1' * 24}", f"{'9' * 41} 0.{'1' * 25} 1e0001 {'9' * 40}e269"),
        (between(integral=True), "-0 0 -120", "1.0 1e2 00 -"),
        (between(0), f"-0.0 1e-324 1E2 10e1 {sys.float_info.max}", "1.8e308 1e309 1e-999"),
        (between(0, low_open=True), "5e-324 0.001", "-0 0 0.0 4e-324 1e-400"),
        (between(high=0, high_open=True), "-1 -1e-9", "-0 -0.0 0"),
        (between(0, "1e400"), "1e308 1.5", "1e400 9.9e399 " + "9" * 41),
        (between("1e400"), "1" + "0" * 400, "1e400 9e399 " + "9" * 400),
        (between(0, 2**256, integral=True), f"{2**256}", f"{2**256 + 1}"),
        (between("5e-324", "1e308"), "5e-324 9.9e+307 1", "4.9e-324 1.01e308 0"),
        (between("1e-30", "2e-30"), "1e-30 1.5e-30", "0.0 3e-30"),
        (between(step="1e-8"), "1e-08 1.25e-6 0.00000001", "1.5e-8 1e-9 1e2"),
        (between(step="5e-324"), "1 0", f"{Decimal('16e-324'):f}"),
        (between(step="1e308", integral=True), "0 3" + "0" * 308, "3" + "0" * 307),
        (between(step="0.123456789", integral=True), "0 123456789", "1 123456788"),
        (between(not_steps=[1]), "0.5 1.0001 1e-7", "1 1.000 -0 1e0"),
    ],
)
def test_spellings(numbers, good, bad):
    assert [text for text in f"{good} {bad}".split() if accepts(numbers, text)] == good.split()


def test_long_bounds_are_exact():
    low = int("1234567890" * 40)
    numbers = between(low, low + 20, 7, integral=True)
    expected = [value for value in range(low, low + 21) if value % 7 == 0]
    nearby = range(low - 9, low + 30)
    assert [value for value in nearby if accepts(numbers, str(value))] == expected
    assert [value for value in nearby if numbers.admits(Decimal(value))] == expected
    assert numbers.count(10) == len(expected)
    assert number_lexer(numbers).shortest() == 400


@pytest.mark.parametrize("text", ["1e999999999", "-1e999999999", "1e-999999999", "1e1000"])
def test_huge_exponents_hit_a_limit(text):
    with pytest.raises(LimitError, match="1,000 digits"):
        between(high=text)
    with pytest.raises(LimitError, match="1,000 digits"):
        between(step=3).admits(Decimal(text))


@pytest.mark.parametrize("fields", [{"step": 0}, {"not_steps": [-1]}, {"low": "NaN"}])
def test_nonsense_is_refused(fields):
    with pytest.raises(ConstraintError):
        between(**fields)


@pytest.mark.parametrize(
    "numbers",
    [
        between(not_steps=["0.5"], integral=True),
        between(0, "1e-400", low_open=True),
        between(1, "1.0000000000000001", low_open=True),
        between(2**52, not_steps=[1]),
    ],
)
def test_a_set_that_no_reader_could_load_has_no_lexer(numbers):
    assert number_lexer(numbers) is None


def test_counting_is_bounded():
    assert between(1, "1e30", 1).count(10**40) == 10**30
    with pytest.raises(LimitError, match="tries"):
        between(1, "1e30", 1, [2]).count(10**40)


@pytest.mark.parametrize(
    ("numbers", "most"),
    [
        (between(0, integral=True), 45),
        (between(0, 255, integral=True), 10),
        (between(0), 200),
        (between(step=1), 210),
        (between(step="0.01"), 230),
        (between(step="0.5"), 270),
        (between(step=5, integral=True), 85),
        (between(step=1000, integral=True), 160),
    ],
)
def test_common_sets_have_few_states_for_each_count_of_digits(numbers, most):
    assert len(states(numbers)) <= most


@pytest.mark.parametrize("integral", [False, True])
def test_states_clear_of_the_bounds_are_shared(integral):
    AUTOMATA.evict()  # so that no eviction falls between the two
    first = between(12, 7345, integral=integral)
    second = replace(first, low=Decimal(25), high=Decimal(9100))
    assert after(first, "4") is after(second, "5") is not None


def test_eviction_changes_nothing():
    lexer = after(between(1, "2.55", "0.05"), "2.")
    AUTOMATA.evict()
    assert set(successors(lexer.step(ord("5")))) == {"0", "5"}
