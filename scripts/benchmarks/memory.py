"""Show that resident memory levels off, on the Llama 3 vocabulary and under the default limits.

`schemas` compiles distinct schemas, each twice so that its index is kept, and replays a text
through each. They are the MaskBench files in CORPUS, and on each further pass the same files with
other key names. The other loads each feed one long sequence through its masks.

Run one load in each process. It needs Linux, for /proc.
"""

from __future__ import annotations

import itertools
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import guided
from benchmarks.common import corpus
from benchmarks.common.arguments import make_parser
from guided.limits import MEGABYTE
from guided.util import memo

_REPORTS = 10
_MOST = 10**8
_RECORD = {
    "properties": {"id": {"type": "integer"}, "tags": {"items": {"type": "string"}}},
    "additionalProperties": True,  # each record has a key of its own
}
_LISTS = r"""
root  ::= "[" value ("," value)* "]"
value ::= [0-9]+ | "\"" [a-z ]* "\"" | root
"""


def _words(number: int) -> str:
    return "lorem ipsum dolor sit amet "


def _record(number: int) -> str:
    return json.dumps({"id": number, "tags": ["a", "b"], f"key {number}": [number]}) + ", "


def _list(number: int) -> str:
    return f'[{number},["some words",[{number % 7}]]],'


# A constraint, the start of its text, and the text's next piece.
SEQUENCES: dict[str, tuple[Callable[[], guided.Constraint], str, Callable[[int], str]]] = {
    "string": (lambda: guided.JsonSchema({"maxLength": _MOST}), '"', _words),
    "key": (lambda: guided.JsonSchema({"type": "object"}), '{"', _words),
    "array": (lambda: guided.JsonSchema({"items": _RECORD, "maxItems": _MOST}), "[", _record),
    "grammar": (lambda: guided.Grammar(_LISTS), "[", _list),
    "counted-grammar": (
        lambda: guided.Grammar(_LISTS.replace(")*", f"){{0,{_MOST}}}")),
        "[",
        _list,
    ),
    "regex": (lambda: guided.Regex(rf"(\w+ ){{0,{_MOST}}}"), "", _words),
    "repeat": (
        lambda: guided.Repeat(guided.Repeat(guided.JsonSchema(_RECORD) + ", ", 0, _MOST) + "."),
        "",
        _record,
    ),
}


def resident_megabytes() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / MEGABYTE


def run_sequence(
    name: str, vocabulary: guided.Vocabulary, max_tokens: int | None
) -> Iterator[None]:
    make, opening, piece = SEQUENCES[name]
    matcher = guided.compile(make(), vocabulary).matcher(max_tokens)
    bitmask = guided.allocate_bitmask(1, vocabulary.size)
    for text in itertools.chain([opening], map(piece, itertools.count())):
        for token in corpus.load_encoding().encode_ordinary(text):
            matcher.fill_bitmask(bitmask)
            if not matcher.advance(token):
                raise SystemExit(f"token {matcher.token_count} was refused")
            yield


def run_schemas(folder: Path, vocabulary: guided.Vocabulary) -> Iterator[None]:
    paths = sorted(folder.glob("*.json"))
    if not paths:
        raise SystemExit(f"{folder} has no MaskBench files")
    bitmask = guided.allocate_bitmask(1, vocabulary.size)
    for number, path in enumerate(itertools.cycle(paths)):
        content = json.loads(path.read_bytes())
        if not isinstance(content["schema"], dict):
            continue
        valid = [test for test in content.get("tests", []) if test["valid"]]
        schema, tests = _renamed([content["schema"], valid[:1]], number // len(paths))
        try:
            constraint = guided.JsonSchema({**schema, "$comment": str(number)})
        except guided.GuidedError:
            continue
        guided.compile(constraint, vocabulary)
        matcher = guided.compile(constraint, vocabulary).matcher()
        matcher.fill_bitmask(bitmask)
        for text in corpus.make_case(path.name, None, tests).texts:
            for token in itertools.takewhile(matcher.advance, text.token_ids):  # noqa: B007
                matcher.fill_bitmask(bitmask)
        yield


def _renamed(case: list[Any], lap: int) -> Any:
    """`case` with a suffix on the names of its properties, wherever they occur."""
    names: set[str] = set()
    pending = [case[0]] if lap else []
    for value in pending:
        if isinstance(value, dict):
            names.update(value["properties"] if isinstance(value.get("properties"), dict) else ())
        if isinstance(value, (dict, list)):
            pending += value.values() if isinstance(value, dict) else value
    # Those that are also keywords must stay.
    names -= {"type", "properties", "items", "required", "enum", "format", "data", "valid"}
    names -= {"string", "object", "array", "number", "integer", "boolean", "null"}

    def rename(value: Any) -> Any:
        if isinstance(value, dict):
            return {rename(key): rename(each) for key, each in value.items()}
        if isinstance(value, list):
            return [rename(each) for each in value]
        return f"{value}{lap}" if isinstance(value, str) and value in names else value

    return rename(case)


def report(steps: Iterable[None], count: int) -> None:
    base, began, peak = resident_megabytes(), time.perf_counter(), 0.0
    print(f"Megabytes above the {base:.0f} that were resident at the start")
    print(f"{'done':>10} {'resident':>9} {'peak':>6} {'counted':>8} {'seconds':>8}")
    for done, _ in enumerate(itertools.islice(steps, count), 1):
        if done % max(count // 1000, 1) == 0:
            peak = max(peak, resident_megabytes() - base)
        if done % max(count // _REPORTS, 1) == 0:
            counted = sum(pool.spent for pool in (memo.TERMS, memo.SCANS, memo.STATES)) / MEGABYTE
            resident, seconds = resident_megabytes() - base, time.perf_counter() - began
            print(
                f"{done:10,} {resident:9.0f} {peak:6.0f} {counted:8.0f} {seconds:8.0f}", flush=True
            )


def main(argv: list[str]) -> None:
    parser = make_parser("memory", __doc__)
    parser.add_argument("load", choices=["schemas", *SEQUENCES])
    parser.add_argument("--corpus", type=Path, help="a folder of MaskBench files, for `schemas`")
    parser.add_argument("--count", type=int, help="default: 20,000 schemas, or 1,000,000 tokens")
    parser.add_argument("--budget", action="store_true", help="give the sequence a max_tokens")
    parser.add_argument("--cache-megabytes", type=int, help="instead of the default")
    options = parser.parse_args(argv)
    if options.load == "schemas" and options.corpus is None:
        parser.error("schemas needs --corpus")
    if options.cache_megabytes:
        guided.set_limits(guided.Limits(cache_bytes=options.cache_megabytes * MEGABYTE))
    tokens = corpus.token_bytes(corpus.load_encoding())
    vocabulary = guided.Vocabulary(tokens, [corpus.EOS_TOKEN_ID])
    if options.load == "schemas":
        report(run_schemas(options.corpus, vocabulary), options.count or 20_000)
    else:
        count = options.count or 1_000_000
        max_tokens = count + 100 if options.budget else None
        report(run_sequence(options.load, vocabulary, max_tokens), count)
