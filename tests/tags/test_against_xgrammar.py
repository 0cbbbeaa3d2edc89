"""XGrammar defined the format, so it judges: what it writes we accept, and the other way round."""

import functools
import itertools
import random

import numpy as np
import pytest

import guided
from driving import allowed, allowed_array, masks_accept
from tag_cases import (
    ANY_TEXT,
    END,
    TOKENS,
    const,
    form,
    schema,
    sequence,
    tag,
    token,
    tokenise,
    triggered,
    vocabulary,
)

WEATHER = {
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "days": {"type": "integer", "minimum": 1, "maximum": 14},
        "unit": {"enum": ["C", "F"]},
        "flags": {"type": "array", "items": {"type": "boolean"}, "maxItems": 2},
    },
    "required": ["city"],
    "additionalProperties": False,
}
NOTHING = {"type": "object", "properties": {}, "additionalProperties": False}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": parameters}}
    for name, parameters in [("weather", WEATHER), ("we", NOTHING)]
]
CALLS = {
    "llama": '{"name": "weather", "parameters": {"city": "Zoé", "days": 3}}',
    "qwen_3": '<tool_call>\n{"name": "weather", "arguments": {"city": "Zoé", "days": 3}}\n'
    "</tool_call>",
    "qwen_3_coder": "<tool_call>\n<function=weather>\n<parameter=city>\nZoé\n</parameter>\n"
    "<parameter=days>\n3\n</parameter>\n</function>\n</tool_call>",
}
REQUESTS = [
    {},
    {"tool_choice": "required", "reasoning": "disabled"},
    {"tool_choice": {"type": "function", "function": {"name": "weather"}}, "reasoning": "auto"},
    {"parallel_tool_calls": False, "reasoning": "disabled"},
    {"token_markers": True},
]
MODEL_CASES = [
    pytest.param(model, request, id=f"{model}-{number}")
    for model in CALLS
    for number, request in enumerate(REQUESTS)
    if not (model == "llama" and "token_markers" in request)
]


def xgrammar():
    return pytest.importorskip("xgrammar")


@functools.cache
def compiler():
    info = xgrammar().TokenizerInfo([*TOKENS, b"</s>"], stop_token_ids=[END])
    return xgrammar().GrammarCompiler(info, max_threads=1)


class Engines:
    def __init__(self, structural_tag):
        ours = guided.StructuralTag(structural_tag, property_order="schema")  # as XGrammar's
        self.index = guided.compile(ours, vocabulary())
        self.compiled = compiler().compile_structural_tag(structural_tag)
        self.bitmask = xgrammar().allocate_token_bitmask(1, END + 1)

    def ours(self, tokens):
        return masks_accept(self.index, vocabulary(), tokens)

    def theirs(self, tokens):
        matcher = xgrammar().GrammarMatcher(self.compiled)
        return all(map(matcher.accept_token, [*tokens, END]))

    def their_mask(self, matcher):
        matcher.fill_next_token_bitmask(self.bitmask)
        bits = np.unpackbits(self.bitmask.numpy().view(np.uint8), bitorder="little")
        return bits[: END + 1].nonzero()[0]

    def our_walk(self, rng):
        matcher = self.index.matcher()
        return walk(lambda: allowed_array(matcher, vocabulary()), matcher.advance, rng)

    def their_walk(self, rng, without=()):
        matcher = xgrammar().GrammarMatcher(self.compiled)
        return walk(
            lambda: np.setdiff1d(self.their_mask(matcher), without).astype(int),
            matcher.accept_token,
            rng,
            tidy=True,
        )


def walk(mask, advance, rng, tidy=False):
    """Tokens up to the end. A `tidy` walk has white space only where it must."""
    tokens = []
    for _ in range(250):
        choices = mask().tolist()
        assert choices, "dead end"
        if END in choices and rng.random() < 0.1:
            return tokens
        choices = [each for each in choices if each != END]
        if not choices:
            return tokens
        # XGrammar lets malformed UTF-8 and lone surrogates through.
        plain = [each for each in choices if not 128 <= each < 256 and each != ord("\\")]
        visible = [each for each in plain if not (tidy and TOKENS[each].isspace())]
        words = [each for each in visible if each >= 256 and rng.random() < 0.8]
        tokens.append(rng.choice(words if words and rng.random() < 0.7 else visible or plain))
        assert advance(tokens[-1])
    raise AssertionError(f"runs on: {b''.join(TOKENS[each] for each in tokens)!r}")


@pytest.mark.parametrize(("model", "request_"), MODEL_CASES)
def test_tools_of_real_models(model, request_):
    engines = Engines(xgrammar().get_model_structural_tag(model, TOOLS, **request_))
    call, verdicts = CALLS[model], set()
    bodies = [
        *["", "Hello.", call, f"So.{call} and {call}!", f"{call}\n{call}", call[:-1], "<think>"],
        *[call.replace(*change) for change in [("3", "15"), ("weather", "wet"), ("city", "town")]],
    ]
    for thought, body in itertools.product(["", "a</think>\n\n", "<think></think>\n\n"], bodies):
        tokens = tokenise(thought + body)
        verdicts.add((call in body, verdict := engines.theirs(tokens)))
        assert engines.ours(tokens) == verdict, thought + body
    assert {(True, True), (False, False)} <= verdicts

    rng = random.Random(0)
    # These two could run on from the blank line after the reasoning, a difference tested below.
    crossing = tokenise("\n\n\n</") if "token_markers" in request_ else []
    their_walk = functools.partial(engines.their_walk, without=crossing)
    for write, check in (engines.our_walk, engines.theirs), (their_walk, engines.ours):
        for _ in range(6):
            tokens = write(rng)
            assert check(tokens), b"".join(TOKENS[each] for each in tokens)


A, B, C = (token(ord(letter)) for letter in "abc")
ANY_TOKENS = form("any_tokens")
TAGS = [tag("aab", const("c"), "b"), tag("aac", ANY_TEXT, "b")]
TOKEN_TAGS = [tag(A, ANY_TOKENS, B), tag(A, const("c"), "c")]
COUNTS = [
    {"at_least_one": first, "stop_after_first": second}
    for first, second in itertools.product([False, True], repeat=2)
]
SMALL_FORMATS = [
    form("or", elements=[const(""), const("ab"), form("regex", pattern="^b.c*$")]),
    form("grammar", grammar='root ::= "a" root "b" | "c"'),
    sequence(form("optional", content=const("a")), form("plus", content=const("ab"))),
    form("star", content=form("or", elements=[const("a"), form("star", content=const("bc"))])),
    form("repeat", min=2, max=3, content=form("regex", pattern="a|bc?")),
    form("repeat", min=2, max=-1, content=const("a")),
    form("any_text", excludes=["ab", "cc"]),
    sequence(form("any_text", max_chars=2), const("c")),
    tag("a", ANY_TEXT, ["bb", "c"]),
    tag("", sequence(ANY_TEXT, const("b"), tag("", ANY_TEXT, "a")), "c"),
    tag("c", triggered(["a"], [tag("ab", const(""), "c")]), "cc"),
    *[triggered(["aa"], TAGS, excludes=["ca"], **count) for count in COUNTS],
    triggered(["ab", "ba"], [tag("ab", const("c"), ""), tag("bab", const(""), "")]),
    *[form("tags_with_separator", tags=TOKEN_TAGS[1:] + TAGS, separator="b", **c) for c in COUNTS],
    form("dispatch", rules=[["ab", const("c")], ["c", const("a")]], excludes=["bb"]),
    form("dispatch", rules=[["ab", const("c")]], loop=False),
    tag(A, sequence(form("exclude_token", exclude_tokens=["a"]), ANY_TOKENS), B),
    *[form("token_triggered_tags", trigger_tokens=[97], tags=TOKEN_TAGS, **c) for c in COUNTS],
    form("token_dispatch", rules=[["a", const("b")]], exclude_tokens=["c"]),
]


@pytest.mark.parametrize("format_", SMALL_FORMATS, ids=lambda each: each["type"])
def test_every_short_text(format_):
    """Both matchers go down the tree of all texts together."""
    engines = Engines(form("structural_tag", format=format_))
    theirs, ours = xgrammar().GrammarMatcher(engines.compiled), engines.index.matcher()
    our_texts, their_texts = set(), set()

    def visit(matcher, mask, advance, found, text):
        choices = mask()
        if END in choices:
            found.add(text)
        for letter in b"abc" if len(text) < 6 else ():
            if letter in choices:
                assert advance(letter)
                visit(matcher, mask, advance, found, text + chr(letter))
                matcher.rollback(1)

    visit(ours, lambda: allowed(ours, vocabulary()), ours.advance, our_texts, "")
    visit(theirs, lambda: engines.their_mask(theirs), theirs.accept_token, their_texts, "")
    assert our_texts == their_texts != set()


def test_the_older_form_as_pydantic_objects():
    item = xgrammar().StructuralTagItem(begin="<function=f>", schema=NOTHING, end="</function>")
    old = guided.StructuralTag({"structures": [item], "triggers": ["<function="]})
    index = guided.compile(old, vocabulary())
    engines = Engines(xgrammar().StructuralTag.from_legacy_structural_tag([item], ["<function="]))
    for text, verdict in [("a<function=f>{}</function>b", True), ("<function=g>", False)]:
        assert masks_accept(index, vocabulary(), tokenise(text)) == verdict
        assert engines.theirs(tokenise(text)) == verdict


def test_both_forbid_undeclared_keys():
    open_object = schema({"type": "object", "properties": {"a": {"type": "null"}}})
    engines = Engines(form("structural_tag", format=open_object))
    for text, verdict in [('{"a": null}', True), ('{"b": 1}', False)]:
        assert engines.ours(tokenise(text)) == engines.theirs(tokenise(text)) == verdict


def test_whole_tokens_begin_between_tokens_where_xgrammar_lets_text_run_into_them():
    engines = Engines(form("structural_tag", format=sequence(const("a\n"), ANY_TOKENS)))
    assert not engines.ours(tokenise("a\n</"))
    assert engines.theirs(tokenise("a\n</"))


def test_a_trigger_within_an_exclude_still_fires_where_xgrammar_lets_text_go_on():
    format_ = triggered(["c"], [tag("cb", const(""), "")], excludes=["cac"])
    engines = Engines(form("structural_tag", format=format_))
    assert not engines.ours(b"ca")
    assert engines.theirs(b"ca")
