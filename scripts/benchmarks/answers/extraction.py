"""Score `extract` by F1 over fields, with no examples and with five, beside XGrammar.

Each kind of text has a schema of optional strings, with the keys that its examples have. A value is
right if it equals the label, but for case. The texts are those of test.jsonl. A set with fewer than
300 also gets the last examples of each kind, on which nothing was tuned. AUROC and ECE are for the
confidence of all values written, kept or dropped, and then for those kept.

XGrammar gets the prompt that `generate` writes, with the keys listed and the same examples. Its
masks run on guided's backend, only to save time. Of an output that is cut off, its whole members
count. With --time, `extract` is timed against `generate` instead. CORPUS has snips and oa-mine.
"""

from __future__ import annotations

import json
import math
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import guided
from benchmarks.answers.labels import auroc, calibration_error
from benchmarks.common.arguments import make_parser, positive
from benchmarks.common.peers import Cursor, load_xgrammar
from benchmarks.common.report import format_table
from benchmarks.jobs.command import MODEL
from benchmarks.jobs.workloads import read_by_kind
from guided.chat.readers import Reader
from guided.chat.requests import Request
from guided.decoding.backend import Logits
from guided.decoding.outputs import Output
from guided.decoding.sampling import Sampler, Sampling
from guided.jobs.generation import Generate
from guided.jobs.outcomes import Outcome
from guided.jobs.settings import Settings

_SETS, _SHOWN, _LEAST_TEXTS, _MAX_TOKENS = ("snips", "oa-mine"), (0, 5), 300, 256
_SINGLY = 2  # texts of each kind
_MEMBER = re.compile(r'("(?:[^"\\]|\\.)*")\s*:\s*("(?:[^"\\]|\\.)*")')


class Kind(NamedTuple):
    schema: dict[str, Any]
    examples: list[tuple[str, Any]]
    texts: list[str]
    labels: list[dict[str, str]]


class Value(NamedTuple):
    key: str
    text: str
    is_kept: bool = True
    confidence: float = math.nan


def kinds_of(folder: Path, shown: int, most: int | None) -> Iterator[Kind]:
    known, tests = (read_by_kind(folder / f"{name}.jsonl") for name in ("examples", "test"))
    more = math.ceil((_LEAST_TEXTS - sum(map(len, tests.values()))) / len(tests))
    for name, rows in tests.items():
        rows = (rows + known[name][-more:] if more > 0 else rows)[:most]
        members = {key: {"type": "string"} for each in known[name] for key in each["fields"]}
        yield Kind(
            {"type": "object", "properties": members},
            [(each["text"], each["fields"]) for each in known[name][:shown]],
            [each["text"] for each in rows],
            [each["fields"] for each in rows],
        )


def by_extract(llm: guided.Model, kind: Kind, together: bool = False) -> Iterator[list[Value]]:
    options: dict[str, Any] = {"examples": kind.examples, "progress": False, "together": together}
    for found in llm.extract(kind.texts, kind.schema, return_exceptions=True, **options):
        fields = {} if isinstance(found, Exception) else found.fields | found.dropped
        yield [Value(k[1:], v.value, k in found.fields, v.confidence) for k, v in fields.items()]


def by_xgrammar(llm: guided.Model, kind: Kind) -> Iterator[list[Value]]:
    for text in _PeerJob(llm._engine, kind).run():
        members = [[json.loads(each, strict=False) for each in m] for m in _MEMBER.findall(text)]
        yield [Value(key, value) for key, value in members if value.strip()]


class _PeerSampler(Sampler):
    def __init__(self, cursor: Cursor) -> None:
        super().__init__(Sampling(temperature=1), None)  # so that it is asked for every token
        self._cursor = cursor

    def pick(self, logits: Logits, tokens: Sequence[int]) -> int:
        import torch

        bitmask = guided.allocate_bitmask(1, len(logits))
        self._cursor.fill(torch.from_numpy(bitmask), 0)
        guided.apply_bitmask(logits[None], bitmask)
        if not self._cursor.advance(token := int(logits.argmax())):
            sys.exit(f"XGrammar refused token {token}, which it had allowed")
        return token


class _PeerJob(Generate):
    """To guided the outputs are free."""

    def __init__(self, engine: Any, kind: Kind) -> None:
        settings = Settings(examples=kind.examples, max_tokens=_MAX_TOKENS, progress=False)
        super().__init__(engine, kind.texts, kind.schema, replace(settings, batch_size=64))
        self.requests = [replace(each, reader=Reader(None)) for each in self.requests]
        start = load_xgrammar(engine.tokenizer, engine.loop.backend.width)
        self.call.usual_sampler = lambda _: _PeerSampler(start(kind.schema))

    def _read(self, request: Request, output: Output) -> Outcome:
        return Outcome(output.read().text)


Method = Callable[[guided.Model, Kind], Iterator[list[Value]]]
_METHODS: dict[str, Method] = {
    "extract": by_extract,
    "together": partial(by_extract, together=True),
    "XGrammar": by_xgrammar,
}


def score(llm: guided.Model, method: Method, kinds: list[Kind]) -> list[str]:
    judged, wanted = [], 0
    for kind in kinds:
        for labels, values in zip(kind.labels, method(llm, kind), strict=True):
            judged += [(v, v.text.lower() == labels.get(v.key, "").lower()) for v in values]
            wanted += len(labels)
    kept = [each for each in judged if each[0].is_kept]
    right = sum(is_right for _, is_right in kept)
    shares = 2 * right / (len(kept) + wanted), right / max(len(kept), 1), right / wanted
    row = [f"{100 * each:.1f}" for each in shares]
    for some in judged, kept:
        figures = [value.confidence for value, _ in some], [is_right for _, is_right in some]
        is_known = method is not by_xgrammar
        row += [f"{each(*figures):.3f}" if is_known else "" for each in (auroc, calibration_error)]
    return row


def time_ratios(llm: guided.Model, kinds: list[Kind], methods: list[str]) -> list[list[str]]:
    """A kind's first text pays for its prefix. A few more run singly, and the rest as a list."""
    jobs: dict[str, Any] = {"generate": llm.generate}
    for name in [each for each in methods if each != "XGrammar"]:
        jobs[name] = partial(llm.extract, together=name == "together")
    seconds = {name: [0.0] * 3 for name in jobs}
    for kind in kinds:
        first, *rest = kind.texts
        options: dict[str, Any] = {"examples": kind.examples, "return_exceptions": True}
        ways: list[Sequence[object]] = [[first], rest[:_SINGLY], [rest[_SINGLY:]]]
        for name, job in jobs.items():
            while llm._engine.loop.prefixes.evict():  # So that no job gains from the one before.
                pass
            for number, calls in enumerate(ways):
                started = time.perf_counter()
                for each in calls:
                    job(each, kind.schema, progress=False, **options)
                seconds[name][number] += time.perf_counter() - started
    plain = seconds.pop("generate")
    return [
        [name, *(f"{a / b:.2f} ({a:.0f} s)" for a, b in zip(own, plain, strict=True))]
        for name, own in seconds.items()
    ]


def main(argv: list[str]) -> None:
    parser = make_parser("extraction", __doc__)
    parser.add_argument("corpus", metavar="CORPUS", type=Path)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--texts", type=positive, help="of each kind (default: all)")
    parser.add_argument("--methods", nargs="+", choices=_METHODS, default=list(_METHODS))
    parser.add_argument("--examples", nargs="+", type=int, default=_SHOWN, help="(default: 0 5)")
    parser.add_argument("--time", action="store_true", help="time it against generate")
    options = parser.parse_args(argv)
    llm = guided.load(options.model)
    scores = ["", "F1", "precision", "recall", "AUROC", "ECE", "AUROC, kept", "ECE, kept"]
    rows = [
        ["", "examples", "texts", *(["", "first", "singly", "list"] if options.time else scores)]
    ]
    for name in _SETS:
        for shown in options.examples:
            kinds = list(kinds_of(options.corpus / name, shown, options.texts))
            start = [name, str(shown), str(sum(len(each.texts) for each in kinds))]
            if options.time:
                found = time_ratios(llm, kinds, options.methods)
            else:
                found = [[each, *score(llm, _METHODS[each], kinds)] for each in options.methods]
            for row in found:
                rows.append(start + row)
                print(*rows[-1], sep=" | ", file=sys.stderr)
    print(format_table(rows))
