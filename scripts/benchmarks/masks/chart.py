"""Draws each engine's times by percentile."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common.figures import save_svg
from benchmarks.common.results import EngineResult, shared_schemas

# Spaced by their number of nines, so that the tail gets as much room as the middle.
_PERCENTILES = 100 - np.geomspace(100, 0.1, 46)[1:]
_TICKS = (50, 90, 99, 99.9)
_TIMES = {100: "0.1 µs"} | {
    count * 1000**power: f"{count} {unit}"
    for power, unit in enumerate(("µs", "ms", "s"), start=1)
    for count in (1, 10, 100)
}


def draw_chart(results: list[EngineResult], path: Path) -> None:
    """Only the schemas that every engine passes are counted, so that the lines can be compared."""
    names = shared_schemas(results)
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    steps, first_masks = figure.subplots(1, 2)
    for result in results:
        schemas = [result.schemas[name] for name in names]
        step_ns = [ns for schema in schemas for text in schema.step_ns for ns in text]
        first_mask_ns = [schema.first_mask_ns for schema in schemas]
        label = f"{result.engine} {result.version}"
        for axes, times in ((steps, step_ns), (first_masks, first_mask_ns)):
            if times:
                axes.plot(100 - _PERCENTILES, np.percentile(times, _PERCENTILES), label=label)
    if floor_ns := results[0].floor_ns:
        steps.axhline(floor_ns, color="grey", linestyle="--", linewidth=1, label="one row copy")

    for axes, title in ((steps, "Step: one fill and one advance"), (first_masks, "First mask")):
        axes.set(title=title, xlabel="percentile", xscale="log", yscale="log", xlim=(100, 0.1))
        axes.set_xticks([100 - tick for tick in _TICKS], [f"{tick:g}" for tick in _TICKS])
        low, high = axes.get_ylim()
        decades = {ns: text for ns, text in _TIMES.items() if low / 10 < ns < high * 10}
        axes.set_yticks(list(decades), list(decades.values()))
        axes.minorticks_off()
        axes.grid(color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
    steps.legend(frameon=False)
    runs = "one run" if len({result.run for result in results}) == 1 else "separate runs"
    figure.suptitle(f"{len(names):,} schemas that every engine passes, {runs}; lower is better")
    save_svg(figure, path)
