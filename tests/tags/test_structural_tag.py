import functools
import json
import pickle
import random

import pytest

import guided
from driving import allowed, masks_accept, random_walk
from guided import ConstraintError, LimitError, StructuralTag, UnsupportedTagError
from tag_cases import (
    ANY_TEXT,
    END,
    TOKENS,
    const,
    form,
    judge,
    schema,
    sequence,
    tag,
    token,
    tokenise,
    triggered,
    vocabulary,
)

A = const("a")
CALL = tag("<tool_call>\n", schema({"type": "integer"}), "\n</tool_call>")
GOOD_CALL = "<tool_call>\n1\n</tool_call>"


def wrapped(format_):
    return form("structural_tag", format=format_)


@pytest.mark.parametrize(
    "source", [CALL, wrapped(CALL), {"format": CALL}, json.dumps(CALL), json.dumps(CALL).encode()]
)
def test_sources_and_pickling(source):
    constraint = pickle.loads(pickle.dumps(StructuralTag(source) + "!"))
    index = guided.compile(constraint, vocabulary())
    assert masks_accept(index, vocabulary(), tokenise(GOOD_CALL + "!"))


@pytest.mark.parametrize("special", [False, True])
@pytest.mark.parametrize("trigger", ["<tool", "<tool_call>", "<tool_call>\n"])
def test_markers_may_be_special_tokens(trigger, special):
    thought = tag("<think>", ANY_TEXT, "</think>")
    format_ = sequence(thought, triggered([trigger], [CALL], excludes=["<think>"]))
    allows = judge(format_, special)
    assert allows(f"<think>a</think>b{GOOD_CALL}c{GOOD_CALL}")
    assert not allows("<think>a</think>b<tool_call>\nc")
    assert not allows("<think>a</think>b<think>")
    # The reference knows only text, so with special tokens the walk just looks for dead ends.
    random_walk(StructuralTag(format_), vocabulary(special), random.Random(0), 25, not special)


def test_any_tokens_are_counted_in_tokens():
    allows = judge(tag(token("<think>"), form("any_tokens", max_tokens=2), token("</think>")), True)
    assert allows("<think>aa<tool_call></think>")
    assert not allows("<think>aaaaa</think>")
    with pytest.raises(guided.VocabularyError, match="<none>"):
        judge(token("<none>"))


def test_a_dot_matches_a_line_feed():
    assert judge(form("regex", pattern="(?i)a.b"))("A\nb")


def test_notes_point_into_the_tag():
    inner = schema({"properties": {"a": {"format": "colour"}}})
    constraint = "x" + StructuralTag(wrapped(sequence(A, inner)))
    assert [note.pointer for note in constraint.notes] == [
        "#/format/elements/1/json_schema/properties/a"
    ]


def test_free_text_costs_the_same_with_many_tools():
    def threads(count):
        tags = [tag(f"<function=f{n}>", schema(True), "</function>") for n in range(count)]
        return len(StructuralTag(triggered(["<function="], tags)).start().expand())

    assert threads(200) == threads(1)


UNSUPPORTED = [
    (form("yaml"), "/type: the format 'yaml'"),
    (schema(True, style="toml"), "/style: the style 'toml'"),
    (form("grammar", grammar="", syntax="peg"), "/syntax: the syntax 'peg'"),
    ({**A, "a/b": 1}, "/a~1b: the field 'a/b'"),
    (triggered(["<"], [{**CALL, "strict": True}]), "/tags/0/strict: "),
    (tag({**token(1), "lazy": True}, A, ""), "/begin/lazy: "),
]
MALFORMED = [
    ([], ": expected an object"),
    ({"value": "a"}, ": 'type' is missing"),
    (const(1), "/value: expected a string, not 1"),
    (const("\ud800"), "/value: holds a lone surrogate"),
    (sequence(), "/elements: expected an array that is not empty"),
    (form("repeat", min=2, max=1, content=A), "/max: expected -1, or at least"),
    (form("repeat", min=True, max=1, content=A), "/min: expected an integer"),
    (form("repeat", min=10**5000, max=-1, content=A), "/min: expected an integer"),
    (form("any_text", excludes=[""]), "/excludes/0: "),
    (tag(None, A, ""), "/begin: expected a string or a token"),
    (triggered(["x"], [CALL]), "/tags/0: 'begin' must start with one trigger, not 0"),
    (triggered(["<", "x"], [CALL]), "/triggers/1: no tag begins with 'x'"),
    (triggered(["<"], [A]), "/tags/0/type: expected 'tag'"),
    (triggered(["<"], [CALL], at_least_one=1), "/at_least_one: expected true or false"),
    (form("regex", pattern="("), "/pattern: "),
    (form("grammar", grammar="root ::= x"), "/grammar: "),
    (schema({"const": "ab"}, excludes=["b"]), "/json_schema: every value .* has an excluded text"),
    (form("any_text", max_tokens=-1), "/max_tokens: expected an integer"),
    (schema({"minimum": "a"}), "/json_schema: schema at #: 'minimum'"),
]


@pytest.mark.parametrize(("format_", "message"), UNSUPPORTED + MALFORMED, ids=lambda _: "")
def test_errors_name_their_place(format_, message):
    with pytest.raises(ConstraintError, match="^structural tag at #/format" + message) as caught:
        StructuralTag(wrapped(format_))
    is_unsupported = message in [each for _, each in UNSUPPORTED]
    assert isinstance(caught.value, UnsupportedTagError) == is_unsupported


def test_faulty_json_text():
    with pytest.raises(ConstraintError, match="not valid JSON: line 1"):
        StructuralTag('{"type": ')
    with pytest.raises(guided.GuidedError):
        StructuralTag('{"type": "star", "content": ' * 5000 + "{}" + "}" * 5000)


def nested(wrap, depth):
    return functools.reduce(lambda inner, _: wrap(inner), range(depth), A)


def test_tags_that_are_too_large():
    cycle = form("star")
    cycle["content"] = cycle
    for format_, message in [
        (cycle, "nest more than 32"),
        (nested(lambda inner: sequence(*[inner] * 200), 5), "more than 20,000 formats"),
        (sequence(*[form("optional", content=A)] * 500), "empty one after another"),
        (tag("", ANY_TEXT, "a" * 300), "256 characters each"),
        (form("any_text", excludes=[str(n) for n in range(2000)]), "4,096 in all"),
    ]:
        with pytest.raises(LimitError, match=message):
            StructuralTag(format_)


MAYBE = form("or", elements=[form("regex", pattern="a?"), form("regex", pattern="b?")])


@pytest.mark.parametrize(
    "format_",
    [
        nested(lambda inner: form("plus", content=inner), 31),
        nested(lambda inner: form("star", content=inner), 31),
        nested(lambda inner: form("plus", content=form("optional", content=inner)), 15),
        nested(lambda x: form("tags_with_separator", tags=[tag("", x, "")], separator=","), 10),
        nested(lambda inner: triggered(["<t"], [tag("<think>", inner, ".")]), 6),
        sequence(*[MAYBE] * 40, A),
    ],
    ids=["plus", "star", "mixed", "separator", "triggers", "forks"],
)
def test_deep_tags_do_not_multiply_the_work(format_):
    matcher = guided.compile(StructuralTag(format_), vocabulary()).matcher()
    for _ in range(20):
        if TOKENS.index(b"a") in allowed(matcher, vocabulary()):
            assert matcher.advance(ord("a"))
    assert END in allowed(matcher, vocabulary())


def test_free_text_takes_the_special_tokens_that_have_no_bearing_on_it():
    call = tag("<tool_call>", const("a"), "</tool_call>")
    allows = judge(triggered(["<tool_call>"], [call], excludes=["</think>"]), special=True)
    assert allows("<think>so<tool_call>a</tool_call><think></tool_call>")
    assert not allows("<think></think>") and not allows("<think><tool_call>b")
    # Were it free, the trigger could be put together from it and the text after it.
    allows = judge(triggered(["<think>a"], [tag("<think>a", const("b"), "")]), special=True)
    assert allows("<think>ab") and not allows("<think>ac")
    assert not judge(schema({"type": "string"}), special=True)('"<think>"')


def test_a_trigger_opens_its_tag_whatever_it_holds():
    allows = judge(triggered(["<tool"], [tag("<tool>", const("a"), ";")], excludes=["oo"]))
    assert allows("x<tool>a;") and not allows("too") and not allows("<tool>b;")
    by_name = [tag(token("a"), const("b"), ";")]
    allows = judge(form("token_triggered_tags", trigger_tokens=[97], tags=by_name))
    assert allows("xab;") and not allows("xac")


def test_sglangs_older_form():
    structures = [{"begin": "<f>", "schema": None, "end": "</f>"}]
    allows = judge({"structures": structures, "triggers": ["<f"], "at_least_one": True})
    assert allows("<f>{}</f> and so") and not allows("so <f>{}</f>") and not allows("")
