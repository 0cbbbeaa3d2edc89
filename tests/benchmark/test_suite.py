import json

from benchmarks.common.results import EngineResult, Outcome, SchemaResult
from benchmarks.masks.suite import format_suite, load_suite, scored_failures


def group(schema, *verdicts):
    tests = [{"data": 1, "valid": valid} for valid in verdicts]
    return {"description": "d", "schema": schema, "tests": tests}


def test_only_groups_that_can_pass_are_scored_but_all_count_invalid_instances(tmp_path):
    files = {
        "format.json": [group({}, True)],
        "optional/big.json": [group({}, True)],
        "ref.json": [group({"$ref": "http://localhost:1234/a.json"}, True)],
        "type.json": [group({}, True), group(True, True), group({}, False, False)],
    }
    for name, groups in files.items():
        path = tmp_path / "tests" / "draft7" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(groups))
    groups = load_suite(tmp_path)
    assert [group.is_scored for group in groups] == [False, False, True, True, False]
    assert groups[0].case.schema == {"$schema": "http://json-schema.org/draft-07/schema#"}

    schemas = [SchemaResult() for _ in groups]
    schemas[1].fail(Outcome.REFUSED, "")
    schemas[2].fail(Outcome.VALID_REJECTED, "")
    schemas[4].fail(Outcome.INVALID_ACCEPTED, "")
    schemas[4].fail(Outcome.INVALID_ACCEPTED, "")
    names = [group.case.name for group in groups]
    result = EngineResult("e", "1", "", 0, dict(zip(names, schemas, strict=True)))
    row = format_suite(groups, [result]).splitlines()[-1]
    assert row.replace(" ", "") == "|e1|7|2|1|50.0|5|2|0|"
    assert set(names) - set(scored_failures(groups, result).schemas) == {names[1]}
