import re
from urllib.parse import urljoin

import pytest
import referencing
from referencing.jsonschema import DRAFT202012

from guided import ConstraintError
from guided.schema.pointers import pointer
from guided.schema.refs.resolver import Resolver
from guided.schema.refs.uris import join

DRAFT_3 = {"$schema": "http://json-schema.org/draft-03/schema#"}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
DRAFT_2019 = {"$schema": "https://json-schema.org/draft/2019-09/schema"}
DRAFT_2020 = {"$schema": "https://json-schema.org/draft/2020-12/schema"}

NESTED = {
    **DRAFT_2020,
    "$id": "https://example.com/shop/order.json",
    "$defs": {
        "a/b~c%": {"title": "escapes"},
        "": {"$defs": {"": {"title": "empty"}}},
        "top": {"$anchor": "spot", "anyOf": [True, {"title": "second"}]},
        "item": {
            "$id": "parts/item.json",
            "$defs": {"top": {"$anchor": "spot"}, "price": {"$id": "../price.json"}},
        },
        "urn": {"$id": "urn:example:tax?=a", "$defs": {"top": {"$anchor": "spot", "title": "urn"}}},
        "data": {"enum": [{"$id": "enum.json"}], "const": {"$anchor": "const"}},
        "odd": {"x-note": {"$id": "unknown.json"}, "properties": {"$id": {"title": "a name"}}},
    },
}


def follow(document, *references, documents=None):
    """Where a chain of references ends. Each is a `$ref`, or a keyword and its value."""
    resolver = Resolver(document, documents)
    scope = resolver.root
    for step in references:
        keyword, reference = step if isinstance(step, tuple) else ("$ref", step)
        target, scope, place = resolver.resolve(scope, keyword, reference, None)
        assert not isinstance(target, dict) or resolver.enter(scope, target) is scope
    return target, scope, pointer(place)


@pytest.mark.parametrize(
    ("references", "place"),
    [
        (["#"], "#"),
        ([""], "#"),
        (["#/$defs/a~1b~0c%25"], "#/$defs/a~1b~0c%"),
        (["#/%24defs//$defs/"], "#/$defs//$defs/"),
        (["#/$defs/top/anyOf/1"], "#/$defs/top/anyOf/1"),
        (["#spot"], "#/$defs/top"),
        (["order.json#spot"], "#/$defs/top"),
        (["parts/item.json#spot"], "#/$defs/item/$defs/top"),
        (["/shop/price.json"], "#/$defs/item/$defs/price"),
        (["parts/item.json", "#/$defs/top"], "#/$defs/item/$defs/top"),
        (["#/$defs/item/$defs/top", "#"], "#/$defs/item"),
        (["#/$defs/item/$defs/price", "order.json"], "#"),
        (["urn:example:tax?=a", "#spot"], "#/$defs/urn/$defs/top"),
        (["#/$defs/odd/x-note", "#spot"], "#/$defs/top"),
    ],
)
def test_references_lead_where_the_referencing_library_goes(references, place):
    oracle = referencing.Registry().resolver_with_root(DRAFT202012.create_resource(NESTED))
    for reference in references:
        resolved = oracle.lookup(reference)
        oracle = resolved.resolver
    target, _, found = follow(NESTED, *references)
    assert target is resolved.contents
    assert found == place


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        (3, "must be a string"),
        ("#/$defs/none", "does not exist"),
        ("#/$defs/top/anyOf/2", "does not exist"),
        ("#/$defs/top/anyOf/-1", "does not exist"),
        ("#const", "has the anchor 'const'"),
        ("enum.json", "'https://example.com/shop/enum.json' was not given"),
        ("unknown.json", "was not given"),
        ("http://[", "was not given"),
    ],
)
def test_a_reference_that_leads_nowhere_is_refused(reference, cause):
    with pytest.raises(ConstraintError, match=re.escape("at #: '$ref'") + ".*" + re.escape(cause)):
        follow(NESTED, reference)


@pytest.mark.parametrize("base", ["https://example.com/a/b/c?q", "https://example.com"])
def test_uris_are_joined_as_the_standard_library_joins_them(base):
    references = "x ./x x/ /x //example.org/x ?y . .. ../x ../../../x x/./y x/../y ..x x. urn:a:b"
    for reference in references.split():
        assert join(base, reference) == urljoin(base, reference)


def test_uris_of_any_scheme_are_joined():
    assert join("app://schemas/a/b", "../c") == "app://schemas/c"
    assert join("a/b.json", "../../c.json") == "../c.json"


@pytest.mark.parametrize(
    ("declared", "draft"),
    [
        (DRAFT_4, 4),
        ({"$schema": "https://json-schema.org/draft-06/hyper-schema"}, 6),
        (DRAFT_7, 7),
        (DRAFT_2019, 2019),
        (DRAFT_2020, 2020),
        ({"$schema": "http://json-schema.org/schema#"}, None),
        ({"$schema": 4}, None),
        (True, None),
    ],
)
def test_the_draft(declared, draft):
    assert Resolver(declared, None).root.draft == draft


def test_an_embedded_draft_holds_below_it_and_draft_3_is_refused():
    document = {"$defs": {"old": {**DRAFT_4, "items": {}}, "older": DRAFT_3}}
    assert follow(document, "#/$defs/old/items")[1].draft == 4
    assert follow(document, "#/$defs/old/items", "#")[1].draft is None
    with pytest.raises(ConstraintError, match="older than 4"):
        follow(document, "#/$defs/older")
    with pytest.raises(ConstraintError, match="older than 4"):
        Resolver(DRAFT_3, None)


@pytest.mark.parametrize(("draft", "place"), [(DRAFT_7, "#"), (DRAFT_2019, "#/definitions/a")])
def test_an_id_beside_a_reference_counts_only_in_new_drafts(draft, place):
    document = {**draft, "definitions": {"a": {"$id": "a.json", "$ref": "#"}}}
    assert follow(document, "#/definitions/a", "#")[2] == place


@pytest.mark.parametrize(("draft", "keyword"), [(DRAFT_4, "id"), (DRAFT_7, "$id"), ({}, "id")])
def test_old_drafts_write_anchors_as_ids(draft, keyword):
    document = {**draft, "items": [{keyword: "#first"}, {keyword: "second.json"}]}
    assert follow(document, "#first")[2] == "#/items/0"
    assert follow(document, "second.json")[2] == "#/items/1"


@pytest.mark.parametrize("inner_draft", [{}, DRAFT_4])
def test_an_id_with_no_draft_declared_is_only_a_fallback(inner_draft):
    inner = {**inner_draft, "id": "inner.json", "definitions": {"both": {}, "own": {}}}
    document = {"definitions": {"both": {}}, "items": inner}
    assert follow(document, "#/items", "#/definitions/both")[2] == "#/definitions/both"
    assert follow(document, "#/items", "#/definitions/own")[2] == "#/items/definitions/own"
    declared = {**DRAFT_4, **document}
    assert follow(declared, "#/items", "#/definitions/both")[2] == "#/items/definitions/both"


def test_two_schemas_with_one_name_are_refused_unless_they_are_equal():
    assert follow({"anyOf": [{"$id": "a"}, {"$id": "a"}]}, "a")[0] == {"$id": "a"}
    with pytest.raises(ConstraintError, match="names both #/anyOf/0 and #/anyOf/1"):
        follow({"anyOf": [{"$id": "a"}, {"$id": "a", "type": "null"}]}, "a")


def test_other_documents_come_from_the_mapping():
    documents = {
        "https://example.com/a.json#": {"$id": "moved/a.json", "items": {"$id": "urn:x:inner"}},
        "https://example.com/moved/b.json": False,
        "local.json": {"not": {}},
    }
    root = {**DRAFT_7, "$id": "https://example.com/root.json"}
    assert follow(root, "a.json", "b.json", documents=documents)[0] is False
    assert follow(root, "a.json", "/root.json", documents=documents)[0] is root
    assert follow(root, "./local.json#/not", documents=documents)[2] == "local.json#/not"
    _, scope, place = follow(root, "urn:x:inner", documents=documents)
    assert (scope.draft, place) == (7, "https://example.com/a.json#/items")
    with pytest.raises(ConstraintError, match="must map URIs"):
        Resolver(root, ["a.json"])


def test_a_file_is_never_opened(tmp_path):
    (tmp_path / "a.json").write_text("{}")
    with pytest.raises(ConstraintError, match="nothing is fetched"):
        follow({}, (tmp_path / "a.json").as_uri())


def lists(anchor_in_list):
    dynamic = {"$dynamicAnchor": "item"}
    return {
        "$defs": {
            "list": {"$id": "list", "items": {anchor_in_list: "item"}},
            "names": {"$id": "names", "items": {**dynamic}, "not": {"$id": "inner"}},
            "ages": {"$id": "ages", "items": {**dynamic}},
        }
    }


@pytest.mark.parametrize(
    ("way", "owner"),
    [
        ([], "list"),
        (["names"], "names"),
        (["ages", "names"], "ages"),
        (["#/$defs/names/not"], "list"),
    ],
)
def test_a_dynamic_reference_takes_the_outermost_anchor(way, owner):
    dynamic, static = lists("$dynamicAnchor"), lists("$anchor")
    assert follow(dynamic, *way, "list", ("$dynamicRef", "#item"))[2] == f"#/$defs/{owner}/items"
    assert follow(dynamic, *way, "list", "#item")[2] == "#/$defs/list/items"
    assert follow(static, *way, "list", ("$dynamicRef", "#item"))[2] == "#/$defs/list/items"


@pytest.mark.parametrize(
    ("outer", "inner", "place"),
    [(True, True, "#"), (True, False, "#/items"), (False, True, "#/items")],
)
def test_a_recursive_reference_needs_both_anchors(outer, inner, place):
    tree = {"$id": "tree", "$recursiveAnchor": inner}
    document = {**DRAFT_2019, "$recursiveAnchor": outer, "items": tree}
    assert follow(document, "tree", ("$recursiveRef", "#"))[2] == place


def test_going_round_a_cycle_makes_no_new_scopes():
    resolver = Resolver(lists("$dynamicAnchor"), None)
    scopes = [resolver.root]
    for reference in ["names", "list", "ages"] * 10:
        scopes.append(resolver.resolve(scopes[-1], "$ref", reference, None)[1])
    assert len(set(scopes)) == 4


def test_deep_and_cyclic_documents_are_indexed():
    document = innermost = {"$anchor": "bottom"}
    for _ in range(5000):
        document = {"items": document}
    innermost["items"] = document
    assert follow(document, "#bottom")[0] is innermost


def test_a_relative_id_inside_itself_meets_a_limit():
    first = {"$id": "a/"}
    first["items"] = {"$id": "b/", "items": first}
    with pytest.raises(ConstraintError, match="make it absolute"):
        follow({"items": first}, "elsewhere")
