"""How each family of models writes its tool calls."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from guided.composition.text import shared_marker
from guided.constraint import Constraint, Either, Sequence
from guided.regex.constraint import Regex

# What varies in a format: the pattern for it, and the way in which guided writes it.
_GAP = r"[ \t\n]{0,8}"
_VARIABLES = {"\n": (_GAP, "\n"), "\t": (_GAP, " "), "\v": (_GAP, ""), "{id}": (r"\w{1,32}", "0")}
_PIECES = re.compile(f"({'|'.join(map(re.escape, _VARIABLES))})")


@dataclass(frozen=True, eq=False)
class Format:
    """A call is `before`, the tool's name, one of `heads`, its arguments and one of `tails`.

    One of `openings` comes before each call, or if there is a `closing`, once before them all.
    Except in those, a line feed, a tab and a vertical tab each stand for any short white space.
    """

    openings: tuple[str, ...]
    before: str
    heads: tuple[str, ...]
    tails: tuple[str, ...]
    style: str = "json"
    closing: str | None = None
    separator: str = "\n"
    first: str = ""  # between the opening and the first call
    is_parallel: bool = True
    lead_in: str = ""  # may stand between the text and the calls, and belongs to neither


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


def _first_key(key: str) -> tuple[str, ...]:
    gaps = ("", " ", "\n", "\n  ", "\n    ", "\n\t")
    return tuple(f'{{{gap}"{key}"' for gap in gaps)


def _deepseek(*names: str) -> list[str]:
    return [f"<\uff5ctool\u2581{name.replace(' ', chr(0x2581))}\uff5c>" for name in names]


def _dsml(section: str, space: str, style: str) -> Format:
    calls, call = (f"\uff5cDSML\uff5c{space}{name}" for name in (section, "invoke"))
    return Format(
        (f"<{calls}>",),
        f'\n<{call} name="',
        ('">\n',),
        (f"\n</{call}>",),
        style,
        f"\n</{calls}>",
        "",
    )


_CALLS, _CALL, _SEP, _CALL_END, _CALLS_END = _deepseek(
    "calls begin", "call begin", "sep", "call end", "calls end"
)
_NAME, _ARGUMENTS = '{\v"name":\t"', '",\t"arguments":\t'

# The first that reads a template's own call is taken for its format.
FORMATS = {
    "hermes": Format(("<tool_call>",), f"\n{_NAME}", (_ARGUMENTS,), ("\v}\n</tool_call>",)),
    "qwen_xml": Format(
        ("<tool_call>",), "\n<function=", (">\n",), ("\n</function>\n</tool_call>",), "qwen_xml"
    ),
    "glm": Format(("<tool_call>",), "", ("\v",), ("\v</tool_call>",), "glm_xml"),
    "gemma": Format(("<|tool_call>",), "call:", ("",), ("<tool_call|>",), "gemma", separator="\v"),
    "mistral": Format(
        ("[TOOL_CALLS]",), "", ("[ARGS]", "[CALL_ID]{id}[ARGS]"), ("",), separator="\v"
    ),
    "mistral_list": Format(
        ("[TOOL_CALLS]",),
        f"\v{_NAME}",
        (_ARGUMENTS,),
        ("\v}", ',\t"id":\t"{id}"}'),
        closing="\v]",
        separator=",\t",
        first="\v[",
    ),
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
    ),
    "minimax": Format(
        ("<minimax:tool_call>",),
        '\n<invoke name="',
        ('">\n',),
        ("\n</invoke>",),
        "minimax_xml",
        "\n</minimax:tool_call>",
        "",
    ),
    "llama": Format(
        ('{"name"', '<|python_tag|>{"name"', '{"type": "function", "name"'),
        ':\t"',
        ('",\t"parameters":\t',),
        ("\v}",),
        is_parallel=False,
    ),
    "plain": Format(
        _first_key("tool"), ':\t"', (_ARGUMENTS,), ("\v}", "\v}\n```"), lead_in="```json"
    ),
}
