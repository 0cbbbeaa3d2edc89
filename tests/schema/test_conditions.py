"""Many conditions on one object make one diagram, which means what their product does."""

import json
import random
from dataclasses import replace

import jsonschema
import pytest

import guided
from budgets import budgeted_walk, needed
from driving import accepts, advances_over, allowed, random_walk, small_vocabulary, text_of
from guided import limits
from guided.schema.algebra import diagram_choice
from guided.schema.arguments.constraint import Arguments

FLAG, TEXT = {"type": "boolean"}, {"type": "string", "maxLength": 2}
KEYS = "abcdef"
VALUES = [True, False, None, 0, 3, 0.5, "", "ab", "abc", [], {}, {"a": 0}]
TESTS = [
    *[{"const": value} for value in (True, 3, "ab", "")],
    *[{"type": name} for name in ("string", "integer", ["null", "array"])],
    {"enum": [0, "", None]},
    {"not": {"const": "ab"}},
    {"minimum": 1},
    {"type": "object", "required": ["a"]},
    TEXT,
    False,
    True,
]


def random_leaf(rng):
    keys = rng.sample(KEYS, rng.randint(1, 2))
    properties = {"properties": {key: rng.choice(TESTS) for key in keys}}
    leaf = rng.choice([properties, {"required": keys}, properties | {"required": keys}])
    return leaf | rng.choice([{}] * 8 + [{"type": "object"}, {"minLength": 1}])


def random_branch(rng, depth):
    if depth and rng.random() < 0.25:
        return random_condition(rng, depth - 1)
    others = [{"additionalProperties": each} for each in (False, True, TEXT)]
    return random_leaf(rng) | rng.choice([{}] * 20 + others)


def random_condition(rng, depth=1):
    key, *others = rng.sample(KEYS, 3)
    test, then, otherwise = random_leaf(rng), random_branch(rng, depth), random_branch(rng, depth)
    return rng.choice(
        [
            *[{"if": test, "then": then}] * 3,
            {"if": test, "then": then, "else": otherwise},
            {"if": {"oneOf": [test, random_leaf(rng)]}, "then": then},
            {"if": test, "then": {"anyOf": [then, otherwise]}},
            {"if": test, "then": {"not": random_leaf(rng)}},
            {"dependentRequired": {key: others[: rng.randint(1, 2)]}},
            {"dependentSchemas": {key: then}},
            {"oneOf": [random_leaf(rng) | {"required": [each]} for each in (key, *others)]},
        ]
    )


def random_schema(rng):
    declared = sorted(rng.sample(KEYS, rng.choice([6, 6, 3, 0])))
    schema = {"allOf": [random_condition(rng) for _ in range(rng.randint(2, 3))]}
    if declared:
        schema["properties"] = {key: rng.choice([{}, {}, {}, FLAG, TEXT]) for key in declared}
    schema["required"] = rng.sample(declared or KEYS, rng.randint(0, 2))
    return schema | rng.choice([{"type": "object"}] * 6 + [{}, {"maxProperties": 4}])


def random_texts(rng, count):
    for _ in range(count):
        keys = rng.sample(KEYS + "z", rng.randint(0, 5))
        keys = sorted(keys) if rng.random() < 0.5 else keys
        yield json.dumps({key: rng.choice(VALUES) for key in keys})
    yield from map(json.dumps, VALUES)


def built(schema, few, monkeypatch, **options):
    """With a diagram for more than `few` conditions. None if no document satisfies it."""
    monkeypatch.setattr(diagram_choice, "_FEW_CONDITIONS", few)
    try:
        return guided.JsonSchema({**schema, "title": str(few)}, **options)
    except guided.ConstraintError:
        return None


def walk_within(budget, index, rng):
    matcher, tokens = index.matcher(budget), []
    while not matcher.is_finished:
        tokens.append(rng.choice(sorted(allowed(matcher, small_vocabulary()))))
        assert matcher.advance(tokens[-1])
    assert len(tokens) <= budget
    return json.loads(small_vocabulary().decode(tokens))


@pytest.mark.parametrize("seed", range(40))
def test_a_diagram_accepts_just_the_valid_documents(seed, monkeypatch):
    rng = random.Random(seed)
    schema = random_schema(rng)
    constraint = built(schema, 0, monkeypatch, undeclared_keys=True, property_order="any")
    validator = jsonschema.Draft202012Validator(schema)
    for text in random_texts(rng, 60):
        is_accepted = constraint is not None and advances_over(constraint, text)
        assert is_accepted == validator.is_valid(json.loads(text)), text


@pytest.mark.parametrize("seed", range(40))
def test_walks_through_a_diagram_end_valid_with_a_budget_and_without(seed, monkeypatch):
    rng, vocabulary = random.Random(seed), small_vocabulary()
    schema, order = random_schema(rng), rng.choice(["any", "required", "required", "schema"])
    options = {"undeclared_keys": rng.random() < 0.3, "whitespace": "", "property_order": order}
    if (constraint := built(schema, 0, monkeypatch, **options)) is None:
        return
    for _ in range(3):
        if (tokens := random_walk(constraint, vocabulary, rng, steps=120)) is not None:
            jsonschema.validate(json.loads(text_of(tokens, vocabulary)), schema)
    jsonschema.validate(walk_within(70, guided.compile(constraint, vocabulary), rng), schema)


@pytest.mark.parametrize("seed", range(40))
def test_a_diagram_keeps_to_a_count_of_keys(seed, monkeypatch):
    rng, vocabulary = random.Random(seed), small_vocabulary()
    least = rng.randint(0, 4)
    schema = random_schema(rng) | {
        "minProperties": least,
        "maxProperties": least + rng.randint(0, 2),
    }
    schema |= rng.choice([{}, {"additionalProperties": False}])
    constraint = built(schema, 0, monkeypatch, undeclared_keys=True, property_order="any")
    validator = jsonschema.Draft202012Validator(schema)
    for text in random_texts(rng, 60):
        is_accepted = constraint is not None and advances_over(constraint, text)
        assert is_accepted == validator.is_valid(json.loads(text)), text
    order = rng.choice(["any", "required", "schema"])
    if constraint := built(schema, 0, monkeypatch, property_order=order):
        index = guided.compile(constraint, vocabulary)
        for spare in (0, 10):
            tokens = budgeted_walk(index, vocabulary, needed(index) + spare, rng)
            validator.validate(json.loads(vocabulary.decode(tokens)))


def kinds(count, then, test=None, **more):
    conditions = [
        {"if": {"properties": {"kind": {"const": f"k{n}"}}, **(test or {})}, **then(n)}
        for n in range(count)
    ]
    properties = {"kind": {"enum": [f"k{n}" for n in range(count)]}}
    return {"type": "object", "properties": properties, "allOf": conditions, **more}


def having(*keys, **more):
    return {"properties": dict.fromkeys(keys, TEXT), "required": list(keys), **more}


def with_fields(count, schema):
    properties = schema.get("properties", {}) | {f"f{n}": TEXT for n in range(count + 1)}
    return {**schema, "type": "object", "properties": properties}


def needs_field(n):
    return {"then": {"required": [f"f{n}"]}}


def else_chain(count):
    schema = kinds(min(count, 50), needs_field)
    first, *others = conditions = schema.pop("allOf")
    for outer, inner in zip(conditions, others, strict=False):
        outer["else"] = inner
    return with_fields(count, schema | first)


def dependent(count, needs, **more):
    wanted = {f"f{n}": [f"f{each}" for each in needs(n)] for n in range(1, count + 1)}
    return with_fields(count, {"dependentRequired": wanted, **more})


ONE_KIND = {"kind": "k1", "f1": "x"}
# Each makes a schema of so many conditions, and has a document that is valid.
FAMILIES = {
    "kinds": (lambda n: with_fields(n, kinds(n, needs_field)), ONE_KIND),
    "kinds, if there is one": (
        lambda n: with_fields(n, kinds(n, needs_field, {"required": ["kind"]})),
        ONE_KIND,
    ),
    "kinds that declare keys": (
        lambda n: kinds(n, lambda i: {"then": having(f"f{i}", f"g{i}")}, required=["kind"]),
        ONE_KIND | {"g1": "x"},
    ),
    "kinds that forbid other keys": (
        lambda n: kinds(
            n,
            lambda i: {"then": having("kind", f"f{i}", additionalProperties=False)},
            required=["kind"],
        ),
        ONE_KIND,
    ),
    "kinds with else": (
        lambda n: with_fields(
            n, kinds(n, lambda i: needs_field(i) | {"else": {"not": {"required": [f"f{i}"]}}})
        ),
        ONE_KIND,
    ),
    "kinds with a payload": (
        lambda n: kinds(
            n, lambda i: {"then": {"properties": {"spec": having(f"f{i}")}}}, required=["kind"]
        ),
        {"spec": {"f1": "x"}, "kind": "k1"},
    ),
    "a chain of else": (else_chain, ONE_KIND),
    "one key of many": (
        lambda n: {"oneOf": [having(f"f{i}", type="object") for i in range(n)]},
        {"f1": "x"},
    ),
    "one key of many, and no other": (
        lambda n: {"oneOf": [having(f"f{i}", additionalProperties=False) for i in range(n)]},
        {"f1": "x"},
    ),
    "one declared key of many": (
        lambda n: with_fields(n, {"oneOf": [{"required": [f"f{i}"]} for i in range(n)]}),
        {"f1": "x"},
    ),
    "a hub": (lambda n: dependent(n, lambda i: [0]), {"f2": "x", "f0": "x", "f1": "x"}),
    "hubs": (
        lambda n: dependent(n, lambda i: [i % 3] if i > 2 else [], required=["f4"]),
        {"f4": "x", "f1": "x"},
    ),
    "a hub with a count": (
        lambda n: dependent(n, lambda i: [0], maxProperties=3),
        {"f2": "x", "f0": "x", "f1": "x"},
    ),
    "kinds with a count": (
        lambda n: with_fields(n, kinds(n, needs_field, minProperties=2, maxProperties=2)),
        ONE_KIND,
    ),
    "a chain": (lambda n: dependent(n, lambda i: [i - 1]), {"f2": "x", "f0": "x", "f1": "x"}),
}


@pytest.mark.parametrize("undeclared_keys", [False, True])
@pytest.mark.parametrize("name", FAMILIES)
def test_masks_equal_those_of_the_product(name, undeclared_keys, monkeypatch):
    make, document = FAMILIES[name]
    rng, vocabulary = random.Random(name), small_vocabulary()
    options = {"undeclared_keys": undeclared_keys, "whitespace": ""}
    constraints = [built(make(4), few, monkeypatch, **options) for few in (100, 1)]
    for _ in range(8):
        members = [*document.items(), (f"f{rng.randrange(4)}", rng.choice(["x", 3]))]
        chosen = dict(rng.sample(members, len(members)))
        matchers = [guided.compile(each, vocabulary).matcher() for each in constraints]
        for token in json.dumps(chosen, separators=(",", ":")).encode():
            assert allowed(matchers[0], vocabulary) == allowed(matchers[1], vocabulary)
            if not all(matcher.advance(token) for matcher in matchers):
                break


@pytest.mark.parametrize("undeclared_keys", [False, True])
@pytest.mark.parametrize("name", FAMILIES)
def test_two_hundred_conditions_take_few_steps(name, undeclared_keys, monkeypatch):
    make, document = FAMILIES[name]
    schema = make(200)
    monkeypatch.setattr(limits, "current", replace(limits.current, schema_steps=200_000))
    constraint = guided.JsonSchema(schema, undeclared_keys=undeclared_keys)
    assert not constraint.notes
    validator = jsonschema.Draft202012Validator(schema)
    assert validator.is_valid(document)
    fewer = [{key: value for key, value in document.items() if key != gone} for gone in document]
    for each in [document, *fewer, document | {"f7": "x"}, document | {"f1": 3}]:
        if advances_over(constraint, json.dumps(each)):
            assert validator.is_valid(each)
        else:
            assert not validator.is_valid(each) or (each is not document and not undeclared_keys)


@pytest.mark.parametrize("name", ["kinds", "a hub", "hubs", "a chain"])
def test_seven_conditions_on_declared_keys_make_a_diagram_with_the_same_masks(name, monkeypatch):
    schema, vocabulary = FAMILIES[name][0](9 if name == "hubs" else 7), small_vocabulary()
    diagram = guided.compile(guided.JsonSchema(schema), vocabulary)
    assert len(diagram.matcher()._state.threads) <= 2
    monkeypatch.setattr(diagram_choice, "_FEW_ON_OWN_KEYS", 100)
    product = guided.compile(built(schema, 100, monkeypatch), vocabulary)
    assert len(product.matcher()._state.threads) > 2
    for seed in range(5):
        matchers = diagram.matcher(), product.matcher()
        for token in budgeted_walk(diagram, vocabulary, 50, random.Random(seed)):
            assert allowed(matchers[0], vocabulary) == allowed(matchers[1], vocabulary)
            assert all(matcher.advance(token) for matcher in matchers)


def test_a_branch_keeps_the_order_of_its_keys_and_closes_the_object():
    constraint = guided.JsonSchema(FAMILIES["kinds that declare keys"][0](30))
    assert advances_over(constraint, '{"kind": "k9", "f9": "", "g9": ""}')
    assert not advances_over(constraint, '{"kind": "k9", "g9": "", "f9": ""}')
    assert not advances_over(constraint, '{"f9": "", "kind": "k9", "g9": ""}')
    assert not advances_over(constraint, '{"kind": "k9", "f9": "", "g9": "", "f8": ""}')


def test_unique_items_with_a_dozen_kinds_are_still_told_apart():
    items = with_fields(12, kinds(12, needs_field, required=["kind", "f0"]))
    constraint = guided.JsonSchema({"type": "array", "items": items, "uniqueItems": True})
    assert advances_over(constraint, '[{"kind": "k0", "f0": "a"}, {"kind": "k0", "f0": "b"}]')


def test_tool_arguments_follow_a_diagram():
    def spelt(**members):
        return "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in members.items())

    constraint = Arguments(FAMILIES["kinds"][0](30), "qwen_xml", ())
    assert accepts(constraint, spelt(f7="x", kind="k7"))
    assert not accepts(constraint, spelt(f8="x", kind="k7"))
    for seed in range(3):
        random_walk(constraint, small_vocabulary(), random.Random(seed), steps=150)


def test_a_diagram_backs_up_the_product(monkeypatch):
    monkeypatch.setattr(limits, "current", replace(limits.current, schema_alternatives=20))
    constraint = guided.JsonSchema(FAMILIES["a hub"][0](6))
    assert advances_over(constraint, '{"f3": "", "f0": ""}')
    assert not advances_over(constraint, '{"f3": ""}')


def test_a_least_count_beside_a_diagram_leaves_the_object_closed():
    constraint = guided.JsonSchema(dependent(12, lambda i: [0], minProperties=2))
    assert advances_over(constraint, '{"f0": "", "f1": ""}')
    assert not advances_over(constraint, '{"f0": ""}')
    assert not advances_over(constraint, '{"f0": "", "other": ""}')


@pytest.mark.parametrize("count", [{}, {"maxProperties": 2}, {"minProperties": 1}], ids=str)
def test_a_diagram_that_tests_its_own_recursion_comes_round(count):
    nested = {"if": {"properties": {"a": {"type": "object", "required": ["a"]}}}}
    conditions = [nested | {"then": {"properties": {"f": False}}}]
    conditions += [{"dependentRequired": {f"p{i}": [f"q{i}"]}} for i in range(5)]
    schema = {"properties": {"a": {"$ref": "#"}}, "allOf": conditions} | count
    constraint = guided.JsonSchema(schema, undeclared_keys=True)
    assert advances_over(constraint, '{"a": {"a": {"a": 1, "f": 1}}}')
    assert not advances_over(constraint, '{"a": {"a": {"a": 1}, "f": 1}}')


def test_a_count_that_meets_a_diagram_holds():
    one_key = FAMILIES["one declared key of many"][0](12)
    halves = [{"properties": {"x": each}} for each in (one_key, {"minProperties": 2})]
    constraint = guided.JsonSchema({"allOf": halves})
    assert advances_over(constraint, '{"x": {"f3": "", "f12": ""}}')
    assert not advances_over(constraint, '{"x": {"f3": ""}}')
    assert not advances_over(constraint, '{"x": {"f3": "", "f4": ""}}')


def test_two_diagrams_that_meet_on_one_value_become_one():
    halves = [FAMILIES[name][0](30) for name in ("a hub", "kinds")]
    constraint = guided.JsonSchema({"allOf": [{"properties": {"x": each}} for each in halves]})
    assert advances_over(constraint, '{"x": {"kind": "k5", "f5": "", "f0": ""}}')
    assert not advances_over(constraint, '{"x": {"kind": "k5", "f5": ""}}')
    assert not advances_over(constraint, '{"x": {"kind": "k5", "f0": ""}}')


def survey(count, **more):
    """For each question: if `has`, then `why` is needed, and only then allowed."""
    conditions = [
        {
            "if": {"properties": {f"has{n}": {"const": True}}, "required": [f"has{n}"]},
            "then": {"properties": {f"why{n}": TEXT}, "required": [f"why{n}"]},
        }
        for n in range(count)
    ]
    properties = {f"has{n}": FLAG for n in range(count)}
    return {"type": "object", "properties": properties, "allOf": conditions, **more}


def test_thirty_conditions():
    constraint = guided.JsonSchema(survey(30))
    whole = {f"{key}{n}": value for n in range(30) for key, value in [("has", True), ("why", "x")]}
    assert advances_over(constraint, json.dumps(whole))
    assert not advances_over(constraint, json.dumps(whole | {"has17": False}))
    del whole["why17"]
    assert not advances_over(constraint, json.dumps(whole))
    assert advances_over(constraint, json.dumps(whole | {"has17": False}))


@pytest.mark.parametrize("seed", range(5))
def test_a_budget_leaves_room_for_what_a_condition_asks(seed):
    schema = survey(8, required=["has3"])
    index = guided.compile(guided.JsonSchema(schema), small_vocabulary())
    jsonschema.validate(walk_within(40, index, random.Random(seed)), schema)
