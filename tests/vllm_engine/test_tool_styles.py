"""guided serves every style of tool call that vLLM knows. XGrammar is the judge."""

import functools
import random
import re

import pytest
import xgrammar
from cases import TOOL
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionToolsParam
from vllm.tool_parsers import structural_tag_registry as registry

import guided
from driving import allowed, ending, masks_accept

END = 256
MARKERS = {"<ctrl3>": 257, "<ctrl4>": 258}  # Ergo's calls are between control tokens.
BYTES = [bytes([byte]) for byte in range(256)]
VOCABULARY = guided.Vocabulary([*BYTES, None, None, None], [END], special_tokens=MARKERS)
# XGrammar takes more layouts of white space, and malformed UTF-8.
COMPARED = {*range(33, 127), END}
BACKSLASH = ord("\\")
CONTINUATIONS = range(0x80, 0xC0)

ARGUMENTS = '{"city": "Zoé", "days": 7}'
NAMED = f'{{"name": "weather", "arguments": {ARGUMENTS}}}'
PAIRS = (
    "<tool_call>weather<arg_key>city</arg_key><arg_value>Zoé</arg_value>"
    "<arg_key>days</arg_key><arg_value>7</arg_value></tool_call>"
)
PARAMETERS = "<parameter=city>\nZoé\n</parameter>\n<parameter=days>\n7\n</parameter>"
QWEN_XML = f"<tool_call>\n<function=weather>\n{PARAMETERS}\n</function>\n</tool_call>"


def deepseek(call):
    text = f"<|tool_calls_begin|><|tool_call_begin|>{call}<|tool_call_end|><|tool_calls_end|>"
    return text.replace("|", "\uff5c").replace("_", "\u2581")


def dsml(calls, space=""):
    return (
        f'\n\n<@{calls}>\n<@invoke name="weather">\n'
        '<@parameter name="city" string="true">Zoé</@parameter>\n'
        '<@parameter name="days" string="false">7</@parameter>\n'
        f"</@invoke>\n</@{calls}>"
    ).replace("@", f"\uff5cDSML\uff5c{space}")


CALLS = {
    "deepseek_r1": deepseek(f"function<|tool_sep|>weather\n```json\n{ARGUMENTS}\n```"),
    "deepseek_v3_1": deepseek(f"weather<|tool_sep|>{ARGUMENTS}"),
    "deepseek_v3_2": dsml("function_calls"),
    "deepseek_v4": dsml("tool_calls"),
    "deepseek_v4_1": dsml("calls", " "),
    "ergo": f'<ctrl3>{{"name":"weather","arguments":{ARGUMENTS}}}<ctrl4>',
    "glm_4_7": PAIRS,
    "hermes": f"<tool_call>\n{NAMED}\n</tool_call>",
    "hy_v4": f"<tool_calls>{PAIRS}</tool_calls>",
    "kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.weather:0"
    f"<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
    "kimi_k3": '<|close|>response<|sep|><|open|>tools<|sep|><|open|>call tool="weather" index="1"'
    '<|sep|><|open|>argument key="city" type="string"<|sep|>Zoé<|close|>argument<|sep|>'
    '<|open|>argument key="days" type="number"<|sep|>7<|close|>argument<|sep|>'
    "<|close|>call<|sep|><|close|>tools<|sep|>",
    "llama": NAMED.replace("arguments", "parameters"),
    "longcat": f"<longcat_tool_call>\n{NAMED}\n</longcat_tool_call>",
    "mimo": f"<tool_call><function=weather>{PARAMETERS}</function></tool_call>",
    "plamo3": (
        "<|begin_tool_requests|><|begin_tool_request|><|begin_tool_name|>weather<|end_tool_name|>"
        "<|begin_tool_arguments|>@<|end_tool_arguments|><|end_tool_request|><|end_tool_requests|>"
    )
    .replace("<|", "<|plamo:")
    .replace("|>", ":plamo|>")
    .replace("@", f"<|plamo:constrain|>json<|plamo:msg|>{ARGUMENTS}"),
    "qwen_3": f"<tool_call>\n{NAMED}\n</tool_call>",
    "qwen_3_5": QWEN_XML,
    "qwen_3_coder": QWEN_XML,
}

every_style = pytest.mark.parametrize("style", sorted(registry.SUPPORTED_STRUCTURAL_TAG_MODELS))
every_choice = pytest.mark.parametrize("choice", ["auto", "required"])


@functools.cache
def compiler():
    tokens = [*BYTES, b"</s>", *map(str.encode, MARKERS)]
    info = xgrammar.TokenizerInfo(tokens, stop_token_ids=[END])
    return xgrammar.GrammarCompiler(info, max_threads=1)


@functools.cache
def engines(style, choice):
    """Our index and XGrammar's compiled grammar."""
    tools = [ChatCompletionToolsParam.model_validate(TOOL)]
    tag = registry.get_model_structural_tag(style, tools, choice, reasoning=False)
    index = guided.compile(guided.StructuralTag(tag.model_dump_json()), VOCABULARY)
    return index, compiler().compile_structural_tag(tag)


def they_accept(compiled, tokens):
    return all(map(xgrammar.GrammarMatcher(compiled).accept_token, [*tokens, END]))


def their_mask(matcher):
    bitmask = xgrammar.allocate_token_bitmask(1, VOCABULARY.size)
    matcher.fill_next_token_bitmask(bitmask)
    words = bitmask[0].tolist()
    return {token for token in COMPARED if words[token >> 5] >> (token & 31) & 1}


def tokenised(text):
    pieces = re.split(f"({'|'.join(MARKERS)})", text)
    return [n for each in pieces for n in ([MARKERS[each]] if each in MARKERS else each.encode())]


def known_differences(style, text):
    # XGrammar has no escapes in a string with `maxLength`.
    if re.search('"city": "[^"]*$', text):
        return {BACKSLASH}
    # Under `any_order` it lets a key come twice.
    if style == "ergo" and text.endswith(('"Zoé", "', '"days": 7')):
        return {ord("c"), ord(",")}
    return set()


def near_misses(call):
    yield from ["", "Hello.", f"So. {call}", f"{call} Done.", call * 2, f"{call}\n{call}"]
    changes = [("7", "1"), ("7", "2"), ("Zoé", "Zoéabc"), ("Zoé", "Zoéabcd"), ("days", "city")]
    yield from (call.replace(*change) for change in changes)


@every_style
@every_choice
def test_masks_equal_xgrammars_all_through_a_call(style, choice):
    index, compiled = engines(style, choice)
    ours, theirs, call = index.matcher(), xgrammar.GrammarMatcher(compiled), tokenised(CALLS[style])
    assert choice == "auto" or not ours.can_end
    for at, token in enumerate([*call, END]):
        mask = allowed(ours, VOCABULARY)
        if token not in CONTINUATIONS:
            text = VOCABULARY.decode(call[:at])
            assert (mask & COMPARED) ^ their_mask(theirs) <= known_differences(style, text), text
        assert token in mask and ours.advance(token) and theirs.accept_token(token)


@every_style
@every_choice
def test_near_misses_are_judged_as_by_xgrammar(style, choice):
    index, compiled = engines(style, choice)
    assert not masks_accept(index, VOCABULARY, tokenised(CALLS[style].replace("weather", "wether")))
    for text in near_misses(CALLS[style]):
        tokens = tokenised(text)
        assert masks_accept(index, VOCABULARY, tokens) == they_accept(compiled, tokens), text


@every_style
@every_choice
def test_walks_end_in_what_xgrammar_accepts(style, choice):
    index, compiled = engines(style, choice)
    rng, call = random.Random(0), tokenised(CALLS[style])
    # Each walk sets out from a point in the call, as free text would hardly ever open one.
    for cut in range(0, len(call), 13):
        matcher, tokens = index.matcher(), call[:cut]
        assert all(map(matcher.advance, tokens))
        for _ in range(rng.randrange(40)):
            choices = allowed(matcher, VOCABULARY)
            assert choices, f"dead end after {VOCABULARY.decode(tokens)!r}"
            if choices == {END}:
                break
            tokens.append(rng.choice(sorted(choices - {END, BACKSLASH})))
            assert matcher.advance(tokens[-1])
        tokens += ending(index, VOCABULARY, tokens)
        assert they_accept(compiled, tokens), VOCABULARY.decode(tokens)
