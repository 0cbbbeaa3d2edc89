"""The scaling benchmark's inputs and arithmetic."""

import json

import jsonschema
import pytest

from benchmarks.common.corpus import load_encoding
from benchmarks.common.results import Outcome, SchemaResult
from benchmarks.scaling.sizes import SHAPES, format_growth, sized_case


@pytest.mark.parametrize("shape", SHAPES)
def test_made_up_texts_are_valid_and_differ_between_repeats(shape):
    case = sized_case(shape, 50, seed=0)
    jsonschema.validate(
        json.loads(load_encoding().decode(case.texts[0].token_ids[:-1])), case.schema
    )
    assert case == sized_case(shape, 50, seed=0)
    assert case.texts != sized_case(shape, 50, seed=1).texts


def test_growth_compares_the_median_repeats():
    small = [SchemaResult(first_mask_ns=ns, step_ns=[[1000, 3000]]) for ns in (9000, 1000, 2000)]
    large = [SchemaResult(first_mask_ns=20_000, step_ns=[[3000]])]
    assert format_growth(small, large) == ["2.0", "20.0", "10.0", "2.0", "3.0", "1.5"]
    assert format_growth(small, [SchemaResult(Outcome.REFUSED)])[:3] == ["2.0", "refused", ""]
