from benchmarks.common.corpus import Case
from benchmarks.common.results import EngineResult, Outcome, SchemaResult
from benchmarks.masks.large_schemas import format_large


def test_a_time_is_shown_only_for_a_schema_that_passes():
    case = Case("wide", True, " " * 1_500_000, [])
    results = [
        EngineResult(name, "1", "", 0, {"wide": SchemaResult(outcome, first_mask_ns=250_000_000)})
        for name, outcome in [("guided", Outcome.PASSED), ("other", Outcome.REFUSED)]
    ]
    row = format_large([case], results).splitlines()[-1]
    assert row.replace("|", "").split() == ["wide", "1.50", "0.25", "refused"]
