"""How each family of models writes its tool calls."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from guided.chat.reasoning import BLOCKS, Block
from guided.composition.text import shared_marker
from guided.constraint import Constraint, Either, Sequence
from guided.regex.constraint import Regex
from guided.schema.arguments.styles import STYLES, Style

# What varies in a format: the pattern for it, and the way in which guided writes it.
_GAP = r"[ \t\n]{0,8}"
_VARIABLES = {"\n": (_GAP, "\n"), "\t": (_GAP, " "), "\v": (_GAP, ""), "{id}": (r"\w{1,32}", "0")}
_INDENTS = ("", " ", "\n", "\n  ", "\n    ", "\n\t")
_PIECES = re.compile(f"({'|'.join(map(re.escape, _VARIABLES))})")


@dataclass(frozen=True, eq=False)
class Format:
    """A call is `before`, the tool's name, one of `heads`, its arguments and one of `tails`.

    One of `openings` comes before each call, or if there is a `closing`, once before them all.
    Except in those, a line feed, a tab and a vertical tab each stand for any short white space.
    `{name}` in a head stands for the tool's name again.
    """

    openings: tuple[str, ...]
    before: str
    heads: tuple[str, ...]
    tails: tuple[str, ...]
    style: Style | None = None  # of the arguments, unless they are JSON
    closing: str | None = None
    separator: str = "\n"
    first: str = ""  # between the opening and the first call
    is_parallel: bool = True
    lead_in: str = ""  # may stand between the text and the calls, and belongs to neither
    sorts_keys: bool = False  # The model learnt its calls with the keys in alphabetical order.
    call_id: str = ""  # what the template needs as an earlier call's id, if not just any
    is_bare: bool = False  # An opening is ordinary JSON, which may stand in an answer too.
    # Where a turn is a series of messages, `block` has the markers of its thinking and its answer,
    # and `preamble` begins a message in words before the calls.
    block: Block | None = None
    preamble: str = ""
    is_addressed: bool = False  # A call's message begins at `before`, and its opening is in a head.


def constraint_of(*options: str) -> Constraint:
    return Either(*[Sequence(*_parts(each)) for each in options])


def _parts(text: str) -> Iterator[Constraint]:
    for piece in filter(None, _PIECES.split(text)):
        yield _variable(_VARIABLES[piece][0]) if piece in _VARIABLES else shared_marker(piece)


_variable = cache(Regex)


def pattern_of(*options: str) -> str:
    patterns = (
        "".join(_VARIABLES[p][0] if p in _VARIABLES else re.escape(p) for p in _PIECES.split(each))
        for each in sorted(options, key=len, reverse=True)
    )
    return f"(?:{'|'.join(patterns)})"


def spelling_of(text: str) -> str:
    return _PIECES.sub(lambda match: _VARIABLES[match[0]][1], text)


def first_key(key: str) -> tuple[str, ...]:
    return tuple(f'{{{gap}"{key}"' for gap in _INDENTS)


def _llama_openings() -> tuple[str, ...]:
    typed = [f'{{{gap}"type": "function",{gap or " "}"name"' for gap in _INDENTS]
    return tuple(
        tag + each for tag in ("", "<|python_tag|>") for each in (*first_key("name"), *typed)
    )


def _style(name: str, is_python: bool = False) -> Style:
    return replace(STYLES[name], has_any_keys=True, is_python=is_python)


def _block(opening: str) -> Block:
    return next(each for each in BLOCKS if each.opening == opening)


def _json_list(opening: str, closing: str = "") -> Format:
    tails = ("\v}", ',\t"id":\t"{id}"}')
    return Format(
        (opening,), f"\v{_NAME}", (_ARGUMENTS,), tails, None, f"\v]{closing}", ",\t", "\v["
    )


def _qwen(is_python: bool) -> Format:
    tail, style = "\n</function>\n</tool_call>", _style("qwen_xml", is_python)
    return Format(("<tool_call>",), "\n<function=", (">\n",), (tail,), style)


def _deepseek(*names: str) -> list[str]:
    return [f"<\uff5ctool\u2581{name.replace(' ', chr(0x2581))}\uff5c>" for name in names]


def _dsml(section: str, space: str, style: str) -> Format:
    calls, call = (f"\uff5cDSML\uff5c{space}{name}" for name in (section, "invoke"))
    return Format(
        (f"<{calls}>",),
        f'\n<{call} name="',
        ('">\n',),
        (f"\n</{call}>",),
        _style(style),
        f"\n</{calls}>",
        "",
    )


_CALLS, _CALL, _SEP, _CALL_END, _CALLS_END = _deepseek(
    "calls begin", "call begin", "sep", "call end", "calls end"
)
_NAME, _ARGUMENTS = '{\v"name":\t"', '",\t"arguments":\t'
_KEYWORDS = Style(
    "",
    "=\t",
    "",
    spaces_json=False,
    brackets=("(", ")", "", ""),
    separator=",",
    has_any_keys=True,
    is_python=True,
    has_literals=True,
)

# The first that reads a template's own call is taken for its format.
FORMATS = {
    "hermes": Format(("<tool_call>",), f"\n{_NAME}", (_ARGUMENTS,), ("\v}\n</tool_call>",)),
    "qwen_xml_json": _qwen(is_python=False),
    "qwen_xml": _qwen(is_python=True),
    "glm": Format(("<tool_call>",), "", ("\v",), ("\v</tool_call>",), _style("glm_xml")),
    "gemma": Format(
        ("<|tool_call>",),
        "call:",
        ("",),
        ("<tool_call|>",),
        _style("gemma", is_python=True),
        separator="\v",
        sorts_keys=True,
    ),
    "mistral": Format(
        ("[TOOL_CALLS]",), "", ("[ARGS]", "[CALL_ID]{id}[ARGS]"), ("",), separator="\v"
    ),
    "mistral_list": _json_list("[TOOL_CALLS]"),
    "apriel": _json_list("<tool_calls>", "\v</tool_calls>"),
    "harmony": Format(
        ("<|channel|>commentary to=functions.", " to=functions."),
        "",
        tuple(
            f"{channel}\t{kind}json<|message|>"
            for channel in ("", "<|channel|>commentary")
            for kind in ("<|constrain|>", "")
        ),
        ("",),
        is_parallel=False,
        block=_block("<|channel|>analysis<|message|>"),
        preamble="<|channel|>commentary<|message|>",
    ),
    "muse": Format(
        ("<atem:function_calls>",),
        " to=",
        ('<|message|><atem:function_calls>\n<atem:invoke name="{name}">\n',),
        ("\n</atem:invoke>\n</atem:function_calls>",),
        Style('<atem:parameter name="', '">', "</atem:parameter>", has_any_keys=True),
        separator="<|eom|><|start|>assistant",
        block=_block(" to=self<|message|>"),
        preamble=" to=commentary<|message|>",
        is_addressed=True,
    ),
    "inkling": Format(
        ("<|content_invoke_tool_json|>",),
        "",
        ('<|content_invoke_tool_json|>{"name":\v"{name}",\v"args":\v',),
        ("}<|end_message|>",),
        separator="<|message_model|>",
        sorts_keys=True,
        block=_block("<|content_thinking|>"),
        preamble="<|content_text|>",
        is_addressed=True,
    ),
    "lfm2": Format(
        ("<|tool_call_start|>",), "", ("",), ("",), _KEYWORDS, "]<|tool_call_end|>", ",\t", "["
    ),
    "olmo": Format(
        ("<function_calls>",), "", ("",), ("",), _KEYWORDS, "\v</function_calls>", first="\v"
    ),
    "deepseek_v3": Format(
        (_CALLS,),
        f"{_CALL}function{_SEP}",
        ("\n```json\n",),
        (f"\n```{_CALL_END}",),
        closing=_CALLS_END,
    ),
    "deepseek_v3_1": Format(
        (_CALLS,), _CALL, (_SEP,), (_CALL_END,), closing=_CALLS_END, separator="\v"
    ),
    "deepseek_v3_2": _dsml("function_calls", "", "deepseek_xml"),
    "deepseek_v4": _dsml("tool_calls", "", "deepseek_xml"),
    "deepseek_v4_1": _dsml("calls", " ", "deepseek_v4_1_xml"),
    "kimi": Format(
        ("<|tool_calls_section_begin|>",),
        "\v<|tool_call_begin|>functions.",
        (":{id}<|tool_call_argument_begin|>",),
        ("<|tool_call_end|>",),
        closing="\v<|tool_calls_section_end|>",
        separator="",
        call_id="functions.{name}:{number}",
    ),
    "minimax": Format(
        ("<minimax:tool_call>",),
        '\n<invoke name="',
        ('">\n',),
        ("\n</invoke>",),
        _style("minimax_xml"),
        "\n</minimax:tool_call>",
        "",
    ),
    "llama": Format(
        _llama_openings(),
        ':\t"',
        ('",\t"parameters":\t',),
        ("\v}",),
        is_parallel=False,
        is_bare=True,
    ),
    "plain": Format(
        first_key("tool"), ':\t"', (_ARGUMENTS,), ("\v}", "\v}\n```"), lead_in="```json"
    ),
}
