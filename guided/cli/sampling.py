"""The flags that say how tokens are picked."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Mapping
from typing import Any

from guided.jobs.settings import DEFAULT_MAX_TOKENS, Settings, read_settings

# The flags that are a job's options as they stand. No command has them all.
_OPTIONS = (
    "batch_size",
    "budget",
    "calibrate",
    "describe",
    "draft",
    "raw",
    "min_confidence",
    "piece_tokens",
)


def add_sampling_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "sampling", "Decoding is greedy unless --temperature, --top-p or --top-k is given."
    )
    group.add_argument(
        "--max-tokens",
        metavar="N",
        type=COUNT,
        help=f"fail if the output needs more tokens than this (default: {DEFAULT_MAX_TOKENS})",
    )
    group.add_argument(
        "--budget",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="steer the output to finish within --max-tokens, which may shorten or invent values",
    )
    group.add_argument(
        "--draft",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="check several guessed tokens in each model call, which is quicker (the default)",
    )
    group.add_argument("--temperature", metavar="T", type=_NOT_NEGATIVE, help="0 is greedy")
    group.add_argument(
        "--top-p", metavar="P", type=_SHARE, help="sample from this share of the probability"
    )
    group.add_argument("--top-k", metavar="K", type=COUNT, help="sample from the K best tokens")
    group.add_argument(
        "--repetition-penalty", metavar="R", type=_POSITIVE, help="above 1 discourages repeats"
    )
    group.add_argument("--seed", metavar="N", type=SEED, help="makes sampling repeatable")


def sampling_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those of `NUMBERS` that were given."""
    return {name: value for name in NUMBERS if (value := vars(arguments).get(name)) is not None}


def job_settings(arguments: argparse.Namespace, flags: Mapping[str, Any]) -> Settings:
    """`flags` are those of `NUMBERS`, and a request's own."""
    options = {name: value for name, value in vars(arguments).items() if name in _OPTIONS}
    options |= {name: value for name, value in flags.items() if name in (*NUMBERS, "raw")}
    if arguments.system is not None:  # It makes a chat even of a request for a completion.
        options |= {"system": arguments.system, "raw": False}
    return read_settings("", options | picking(flags), [*options, *NUMBERS])


def picking(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that have a say in which token is picked."""
    settings = {}
    neutral = {"temperature": 1.0, "top_p": 1.0, "top_k": 0}
    if flags.get("temperature") != 0 and neutral.keys() & flags.keys():
        settings = {name: flags.get(name, each) for name, each in neutral.items()}
    for name in ("repetition_penalty", "seed") if settings else ("repetition_penalty",):
        if name in flags:
            settings[name] = flags[name]
    return settings


def _number(
    parse: Callable[[str], float], is_valid: Callable[[float], bool], expected: str
) -> Callable[[str], float]:
    """Make an argparse type that says what it expected."""

    def convert(text: str) -> float:
        try:
            value = parse(text)
        except ValueError:
            value = math.nan
        if not is_valid(value):
            raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}")
        return value

    return convert


COUNT = _number(int, lambda value: 1 <= value < 2**31, "a whole number from 1 to 2**31 - 1")
SEED = _number(int, lambda value: 0 <= value < 2**64, "a whole number from 0 to 2**64 - 1")
_NOT_NEGATIVE = _number(float, lambda value: 0 <= value < math.inf, "a number, 0 or more")
_POSITIVE = _number(float, lambda value: 0 < value < math.inf, "a number above 0")
_SHARE = _number(float, lambda value: 0 < value <= 1, "a number above 0 and at most 1")
CONFIDENCE = _number(float, lambda value: 0 <= value <= 1, "a number from 0 to 1")
PIECE = _number(int, lambda value: value >= 32, "a whole number from 32")
NUMBERS = {
    "max_tokens": COUNT,
    "temperature": _NOT_NEGATIVE,
    "top_p": _SHARE,
    "top_k": COUNT,
    "repetition_penalty": _POSITIVE,
    "seed": SEED,
}
