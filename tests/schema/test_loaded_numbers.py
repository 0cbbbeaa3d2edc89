"""Numbers as `json.loads` reads them, judged by `jsonschema` on what it loads."""

import json
import math
import random
import struct
from fractions import Fraction

import jsonschema
import pytest

import guided
from driving import advances_over, allowed_array, small_vocabulary

NUMBER = {"type": "number"}
BOUNDS = [0, 1, -1, 0.1, 0.3, 1e-7, 5e-324, 2.5e-30, 1e15, 1e23, 1.7e308, 2**53, 2**53 + 1]
BOUNDS += [2**63 - 1, -(2**63), 2**64 - 1, float(2**63), 1023.9999999999999, 4503599627370495.5]
NOT_WHOLE = {"oneOf": [NUMBER, {"type": "integer"}]}


def random_bounds(rng):
    low, high = sorted(rng.sample(BOUNDS, 2))
    bounds = [
        {rng.choice(["minimum", "exclusiveMinimum"]): low},
        {rng.choice(["maximum", "exclusiveMaximum"]): high},
    ]
    schema = {**NUMBER, **rng.choice([*bounds, bounds[0] | bounds[1], {}])}
    return rng.choice(
        [
            schema,
            schema,
            {**schema, **NOT_WHOLE},
            {**NUMBER, "not": bounds[0] | bounds[1]},
            {**schema, "not": {"enum": [low, high]}},
            {**schema, "type": "integer"},
        ]
    )


def built(schema):
    try:
        return guided.JsonSchema(schema)
    except guided.ConstraintError as error:
        assert "no document satisfies" in str(error)
        return None


def hugging_walk(constraint, rng):
    """A text that keeps to the least or the greatest digit on offer, and so to a bound."""
    vocabulary = small_vocabulary()
    matcher, text = guided.compile(constraint, vocabulary).matcher(), ""
    pick, patience = rng.choice([min, max]), rng.choice([3, 20, 30, 70])
    while len(text) < 3000:
        chars = [chr(token) for token in allowed_array(matcher, vocabulary) if 32 < token < 127]
        if matcher.can_end and (not chars or rng.random() < 1 / patience):
            return text
        assert chars, f"dead end after {text}"
        digits = [char for char in chars if char.isdigit()]
        char = pick(digits) if digits and rng.random() < 0.9 else rng.choice(chars)
        assert matcher.advance(ord(char))
        text += char
    raise AssertionError(f"runs on: {text[:80]}")


def random_double(rng):
    while not math.isfinite(double := struct.unpack("d", rng.randbytes(8))[0]):
        pass
    return rng.choice([double, rng.uniform(-1, 1) * 10 ** rng.randint(-6, 18)])


@pytest.mark.parametrize("seed", range(40))
def test_bounds_hold_once_loaded_and_keep_all_that_dumps_writes(seed):
    rng = random.Random(seed)
    schema = random_bounds(rng)
    constraint, validator = built(schema), jsonschema.Draft202012Validator(schema)
    for _ in range(12 if constraint else 0):
        value = json.loads(text := hugging_walk(constraint, rng))
        assert validator.is_valid(value) and (type(value) is int or math.isfinite(value)), text
    values = [random_double(rng) for _ in range(30)]
    for centre in [*BOUNDS, *(rng.getrandbits(rng.randint(1, 52)) for _ in range(10))]:
        values += [math.nextafter(centre, way) for way in (math.inf, -math.inf)] + [float(centre)]
        values += [int(centre) + offset for offset in (-1, 0, 1) if abs(centre) < 2**64]
    for value in values:
        is_offered = type(value) is int or schema["type"] == "number"
        accepted = constraint is not None and advances_over(constraint, json.dumps(value))
        assert accepted == (is_offered and validator.is_valid(value)), (schema, value)


def as_printed(value):
    return Fraction(value) if abs(value) >= 2**53 else Fraction(repr(value))


@pytest.mark.parametrize("step", [1, 3, 10, 0.5, 0.25, 0.3, 0.01, 0.07, 1e-9, 3e-12])
def test_a_multiple_is_still_one_once_loaded_and_no_other_becomes_one(step):
    rng, multiple = random.Random(0), {"multipleOf": step}
    for schema, is_multiple in [(multiple, True), ({"not": multiple}, False)]:
        constraint = guided.JsonSchema({**NUMBER, **schema})
        for _ in range(25):
            value = json.loads(text := hugging_walk(constraint, rng))
            assert (as_printed(value) % as_printed(step) == 0) == is_multiple, text
            # It divides in doubles, and so finds 19.99 no multiple of 0.01.
            if not is_multiple or math.log2(step).is_integer() or type(step) is int:
                jsonschema.validate(value, schema)


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"multipleOf": 0.01}, "19.99 0.07 1e+20 123456789012345.67", "0.001 1e-07"),
        ({"multipleOf": 3}, "9007199254740993 9007199254740990.0", "9007199254740993.0"),
        ({"multipleOf": 0.5}, "1e+300 2.5", "0.75"),
        ({"not": {"multipleOf": 2}}, "3.0 0.30000000000000004", "2.0000000000000001 4.0"),
        ({"const": 1e23}, "1e+23 99999999999999991611392", f"{10**23}"),
        ({"const": 10**23}, f"{10**23}", "1e+23"),
        ({"type": "integer", "maximum": 1e23}, "99999999999999991611392", f"{10**23}"),
        (
            NOT_WHOLE,
            "1.0000000000000002 0.9999999999999999",
            "1.0000000000000001 0.99999999999999999",
        ),
        (
            {"type": "array", "uniqueItems": True},
            "[0.1,0.10000000000000002] [1e300,1e301] [9007199254740993,9007199254740992.0]",
            "[0.1,0.100000000000000001] [0.100000000000000001,0.1] [0,1e-324] [1e-324,0] "
            "[9007199254740993.0,9007199254740992] [9007199254740992,9007199254740993.0]",
        ),
        ('{"exclusiveMaximum": 1.00000000000000000001}', "0 0.5", "1 1.0"),
    ],
)
def test_spellings(schema, good, bad):
    constraint = guided.JsonSchema(schema)
    texts = f"{good} {bad}".split()
    assert [text for text in texts if advances_over(constraint, text)] == good.split()


@pytest.mark.parametrize(
    "items",
    [
        {**NUMBER, "minimum": 1, "maximum": 1.0000000000000007},
        {**NUMBER, "minimum": 2**53, "maximum": 2**53 + 3},
        {**NUMBER, "minimum": 0, "maximum": 1},
        {**NOT_WHOLE, "minimum": 0},
    ],
)
def test_unique_numbers_differ_once_loaded(items):
    schema = {"type": "array", "items": items, "uniqueItems": True, "minItems": 2, "maxItems": 4}
    constraint, rng = guided.JsonSchema(schema, whitespace=""), random.Random(0)
    for _ in range(4):
        jsonschema.validate(json.loads(hugging_walk(constraint, rng)), schema)


def test_a_range_that_holds_no_double_is_refused():
    with pytest.raises(guided.ConstraintError, match="no document satisfies"):
        guided.JsonSchema({**NUMBER, "exclusiveMinimum": 1, "exclusiveMaximum": 1.0000000000000002})


def test_large_integers_that_are_no_multiple_of_a_fraction():
    schema = {"type": "integer", "minimum": 1e15, "not": {"multipleOf": 1.5}}
    constraint, validator = guided.JsonSchema(schema), jsonschema.Draft202012Validator(schema)
    for number in (*range(10**15, 10**15 + 4), *range(2**51 - 4, 2**51)):
        assert advances_over(constraint, str(number)) == validator.is_valid(number)
