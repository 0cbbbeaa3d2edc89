import dataclasses
import json

import pytest

from benchmarks.common.corpus import load_encoding, make_case
from benchmarks.common.engines import Cursor, Guided
from benchmarks.common.oracle import UndecidedError, find_fault
from benchmarks.common.walks import Ending, Walker, format_failed_walks

RECURSIVE = {"$schema": "http://json-schema.org/draft-07/schema#", "items": {"$ref": "#"}}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({}, '{"a": 1}', '{"a": 1, "\\u0061": 2}'),
        ({}, "1e308", "NaN"),
        ({}, "1e-999", "1e309"),
        ({"exclusiveMaximum": 0.1}, "0.09999999999999999", "0.09999999999999999999"),
        ({"multipleOf": 0.01}, "1e40", "0.071"),
        ({**RECURSIVE, "type": ["array", "integer"]}, "[1.0]", "[1.0000000000000002]"),
        ({"type": "string", "nullable": True}, "null", "1"),
        ({"format": "date"}, '"0000-02-29"', '"1900-02-29"'),
        ({"format": "uri"}, '"a:b"', '"./b"'),
        ({"pattern": "^a$"}, '"a"', '"a\\n"'),
        ({"pattern": r"^\d."}, '"1a"', '"1\\r"'),
        ({"pattern": r"^[\S|][^]\u{1F98A}"}, '"\\u0085\\n🦊"', '"\\ufeff\\n🦊"'),
        ({"patternProperties": {r"\w": True}, "additionalProperties": False}, '{"e":1}', '{"é":1}'),
    ],
)
def test_the_oracle_is_exact(schema, valid, invalid):
    assert find_fault(json.dumps(schema), valid.encode()) is None
    assert find_fault(json.dumps(schema), invalid.encode())


def test_the_oracle_admits_what_it_cannot_judge():
    with pytest.raises(UndecidedError):
        find_fault('{"$ref": "#/missing"}', b"1")


@pytest.fixture(scope="module")
def engine():
    engine = Guided(load_encoding())
    engine.load_vocabulary()
    return engine


def test_walks_are_repeatable_and_are_judged(engine):
    walker = Walker(engine)
    case = make_case("a", {"type": "object", "required": ["a"]}, [])
    walks = list(walker.walk_case(case, 4, 60))
    assert {walk.ending for walk in walks} == {Ending.VALID}
    assert len({walk.cause for walk in walks}) == 4
    assert list(walker.walk_case(case, 4, 60)) == walks

    judged_otherwise = dataclasses.replace(case, schema_json='{"type": "array"}')
    report = format_failed_walks(list(walker.walk_case(judged_otherwise, 1, 60)))
    assert "- invalid: a walk 0: type at $" in report
    assert next(walker.walk_case(make_case("b", False, []), 1, 60)).ending is Ending.REFUSED


def test_an_empty_mask_is_a_stall(engine, monkeypatch):
    monkeypatch.setattr(engine, "start", lambda _: Cursor(lambda: engine.bitmask.fill(0), bool))
    assert next(Walker(engine).walk_case(make_case("a", True, []), 1, 60)).ending is Ending.STALLED
