"""Equal constraints share an index, and everything pickles."""

import copy
import multiprocessing
import pickle
import re
import weakref
from concurrent.futures import ProcessPoolExecutor
from types import MappingProxyType

import numpy as np
import pydantic
import pytest

import guided
from driving import accepts, allowed, small_vocabulary
from guided import JsonSchema
from safety_cases import MAKERS, cold_vocabulary, limited, masks_on_a_walk


def copied(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_equal_constraints_share_an_index(make):
    first, second, vocabulary = make(), make(), cold_vocabulary()
    assert first == second == copied(first) and hash(first) == hash(second)
    index = guided.compile(first, vocabulary)
    assert guided.compile(second, vocabulary) is index is copy.deepcopy(index)
    assert guided.compile(second, small_vocabulary()) is not index


def test_every_difference_counts():
    a, b = guided.Regex("a"), guided.Regex("b")
    lark = 'start: X\nother: X X\nX: "x"'
    constraints = [
        *(JsonSchema({"const": value}) for value in (1, True, 1.0, "1", [1])),
        JsonSchema({"properties": {"a": {}, "b": {}}}),
        JsonSchema({"properties": {"b": {}, "a": {}}}),
        JsonSchema({}),
        JsonSchema({}, whitespace=""),
        JsonSchema({}, property_order="any"),
        JsonSchema({}, lenient=True),
        *(JsonSchema({"$ref": "x"}, documents={"x": {"const": n}}) for n in (1, 2)),
        *(a, b, guided.Regex(re.compile("a")), guided.Regex(re.compile("a", re.IGNORECASE))),
        *(guided.Choice(options) for options in (["a"], ["a", "b"], ["ab"])),
        *(a + b, b + a, a | b, guided.Repeat(a), guided.Repeat(a, 1), guided.Repeat(a, 0, 1)),
        guided.Repeat(a, separator=","),
        *(guided.Token(97), guided.Token("97"), guided.Token(97, negate=True)),
        *(guided.FreeText("a"), guided.FreeText("b"), guided.Until("a"), guided.Marker("a")),
        *(guided.Grammar(lark), guided.Grammar(lark, start="other")),
        *(guided.Grammar(lark, terminals={"X": each}) for each in (a, b)),
        *(guided.StructuralTag({"type": "any_text", "max_chars": n}) for n in (None, 1, 2)),
    ]
    assert len(set(constraints)) == len(constraints)
    assert list(map(copied, constraints)) == constraints


def test_it_does_not_matter_which_equal_parts_are_one_object():
    term = {"type": "string"}
    text = '{"anyOf": [{"type": "string"}, {"type": "string"}]}'
    assert JsonSchema({"anyOf": [term, term]}) == JsonSchema(text)


def test_a_later_change_to_a_dict_changes_nothing():
    schema, tag = {"enum": [1]}, {"type": "const_string", "value": "1"}
    before = [JsonSchema(schema), guided.StructuralTag(tag)]
    schema["enum"][0], tag["value"] = 2, "2"
    for old, new in zip(before, [JsonSchema(schema), guided.StructuralTag(tag)], strict=True):
        assert old != new and accepts(new, "2")
        assert accepts(old, "1") and accepts(copied(old), "1")


def test_data_that_pickle_alone_cannot_take():
    cyclic = {"type": "array"}
    cyclic["items"] = cyclic
    deep = {"type": "array"}
    for _ in range(2000):
        deep = {"type": "array", "items": deep}

    class Local(pydantic.RootModel):
        root: list[list[int]]

    for constraint in (
        *map(JsonSchema, [cyclic, deep, Local]),
        JsonSchema({"$ref": "x"}, documents=MappingProxyType({"x": {"type": "array"}})),
    ):
        assert copied(constraint) == constraint and accepts(copied(constraint), "[[]]")
    odd = {"default": lambda: None}
    assert JsonSchema(odd) != JsonSchema(odd)


def test_what_has_unknown_content_is_not_shared(tmp_path):
    class Suffixed(guided.Regex):
        def __init__(self, suffix):
            super().__init__("a")
            self.suffix = guided.Choice([suffix])

        def start(self, *then):
            return super().start(self.suffix.start(*then))

    def imported(text):
        (tmp_path / "words.lark").write_text(f'X: "{text}"')
        return guided.Grammar("start: X\n%import words.X", import_paths=[tmp_path])

    kept = [Suffixed("b") + "!", Suffixed("c") + "!", imported("b"), imported("c")]
    indexes = [guided.compile(each, small_vocabulary()) for each in kept]
    assert len(set(kept)) == len(set(indexes)) == 4


def test_a_part_that_doubles_at_each_level_is_compared_once():
    def doubling():
        term = guided.Regex("a")
        for _ in range(40):
            term = guided.Repeat(term, 1, 1, ",")
        return term.parts[0]

    assert doubling() == doubling()


def test_only_indexes_that_recur_are_kept_and_only_so_many():
    vocabulary = cold_vocabulary()

    def compiled(number, times):
        for _ in range(times):
            index = guided.compile(guided.Choice([str(number)]), vocabulary)
        return weakref.ref(index)

    with limited(cache_bytes=20_000_000):
        recurring = compiled(-1, 2)
        assert not any(compiled(number, 1)() for number in range(100))
        assert recurring() is not None
        kept = [compiled(number, 2) for number in range(100)]
    assert recurring() is None and 10 < sum(each() is not None for each in kept) < 40


def test_all_of_it_works_in_a_spawned_process():
    vocabulary = small_vocabulary()
    indexes = [guided.compile(make(), vocabulary) for make in MAKERS.values()]
    matcher = indexes[2].matcher(max_tokens=9)
    assert all(map(matcher.advance, b'{"a":'))
    hook = guided.LogitsHook(MAKERS["choice"](), vocabulary)
    logits = np.zeros(vocabulary.size, dtype=np.float32)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for index in indexes:
            assert pool.submit(masks_on_a_walk, index, 0).result() == masks_on_a_walk(index, 0)
        assert pool.submit(allowed, matcher, vocabulary).result() == allowed(matcher, vocabulary)
        assert pool.submit(guided.compile, MAKERS["tag"](), vocabulary).result().matcher()
        assert pickle.loads(pool.submit(pickle.dumps, hook).result())([], logits).argmax() == 97


def test_a_shallow_copy_of_a_schema_equals_it():
    documents = {"urn:a": {"type": "integer"}}
    for schema in (
        guided.JsonSchema({"type": "integer"}),
        guided.JsonSchema({"$ref": "urn:a"}, documents=documents),
    ):
        assert copy.copy(schema) == schema
