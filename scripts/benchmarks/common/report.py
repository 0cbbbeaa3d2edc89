"""Turns results into Markdown tables."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Sequence

import numpy as np

from benchmarks.common.results import EngineResult, Outcome, SchemaResult, shared_schemas


def format_report(results: list[EngineResult]) -> str:
    """Give each engine's outcomes, then guided's times beside those of each other engine."""
    sections = [_format_runs(results), _format_outcomes(results), _format_memory(results)]
    ours = next((result for result in results if result.engine == "guided"), None)
    if ours is None or len(results) == 1:
        sections += [_format_times(result) for result in results]
    else:
        sections += [_format_comparison(ours, peer) for peer in results if peer is not ours]
    if floor_ns := (ours or results[0]).floor_ns:
        sections.append(f"The floor for a step, one row copy, is {floor_ns / 1000:.2f} µs.")
    return "\n\n".join(sections)


def format_failures(result: EngineResult) -> str:
    lines = [
        f"- {outcome.value}: {name}: {textwrap.shorten(schema.cause, 300)}"
        for outcome in Outcome
        for name, schema in result.schemas.items()
        if schema.outcome is outcome and outcome is not Outcome.PASSED
    ]
    return "\n".join([f"Failures of {result.engine}: {len(lines)}", *lines])


def summarise_times(schemas: list[SchemaResult]) -> dict[str, float]:
    """Return each figure in microseconds, leaving out those that have no measurements."""
    first_masks = np.array([schema.first_mask_ns for schema in schemas]) / 1000
    steps = np.array([ns for schema in schemas for text in schema.step_ns for ns in text]) / 1000
    first_texts = [ns for schema in schemas for text in schema.step_ns[:1] for ns in text]
    figures = {}
    if len(first_masks):
        figures["first mask, mean"] = np.mean(first_masks)
        figures["first mask, p50"] = np.percentile(first_masks, 50)
        figures["first mask, p99"] = np.percentile(first_masks, 99)
    if len(steps):
        figures["step, mean"] = np.mean(steps)
        figures["step, p50"] = np.percentile(steps, 50)
        figures["step, p99"] = np.percentile(steps, 99)
        figures["step, p99.9"] = np.percentile(steps, 99.9)
        figures["step, worst"] = steps.max()
        figures["step, mean over each schema's first text"] = np.mean(first_texts) / 1000
    return {name: float(figure) for name, figure in figures.items()}


def _format_runs(results: list[EngineResult]) -> str:
    if len({result.run for result in results}) == 1:
        return f"One run: {results[0].run}"
    runs = [f"- {result.engine}: {result.run}" for result in results]
    return "\n".join(["These figures are NOT from one run, so the ratios are only a guide.", *runs])


def _format_outcomes(results: list[EngineResult]) -> str:
    outcomes = [outcome.value for outcome in Outcome]
    rows = [["engine", "schemas", *outcomes, "slowest schema, s", "vocabulary, s"]]
    for result in results:
        counts = Counter(schema.outcome for schema in result.schemas.values())
        slowest_ns = max((schema.total_ns for schema in result.schemas.values()), default=0)
        rows.append(
            [
                f"{result.engine} {result.version}",
                f"{len(result.schemas):,}",
                *(f"{counts[outcome]:,}" for outcome in Outcome),
                f"{slowest_ns / 1e9:.2f}",
                f"{result.vocabulary_ns / 1e9:.2f}",
            ]
        )
    return format_table(rows)


def _format_memory(results: list[EngineResult]) -> str:
    rows = [["resident MB", "peak", "after imports", "added"]]
    for result in results:
        if peak := max((schema.peak_bytes for schema in result.schemas.values()), default=0):
            sizes = (peak, result.imported_bytes, peak - result.imported_bytes)
            rows.append([result.engine, *(f"{size / 1e6:,.0f}" for size in sizes)])
    return format_table(rows)


def _format_times(result: EngineResult) -> str:
    schemas = [result.schemas[name] for name in result.passed()]
    rows = [["microseconds", result.engine]]
    rows += [[name, f"{figure:,.1f}"] for name, figure in summarise_times(schemas).items()]
    return f"Over the {len(schemas):,} schemas that {result.engine} passes:\n\n{format_table(rows)}"


def _format_comparison(ours: EngineResult, peer: EngineResult) -> str:
    shared = shared_schemas([ours, peer])
    our_times = summarise_times([ours.schemas[name] for name in shared])
    peer_times = summarise_times([peer.schemas[name] for name in shared])
    rows = [["microseconds", ours.engine, peer.engine, "times faster"]]
    for name, our_time in our_times.items():
        peer_time = peer_times[name]
        rows.append([name, f"{our_time:,.1f}", f"{peer_time:,.1f}", f"{peer_time / our_time:.2f}"])
    title = f"Over the {len(shared):,} schemas that both {ours.engine} and {peer.engine} pass:"
    return f"{title}\n\n{format_table(rows)}"


def format_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = []
    for label, *cells in (rows[0], rule, *rows[1:]):
        padded = [label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]
        lines.append(f"| {' | '.join(padded)} |")
    return "\n".join(lines)
