"""Draws each method's speed as a multiple of free generation's."""

from __future__ import annotations

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.common.figures import save_svg

_COLOURS = {
    "guided": "#1b6ca8",
    "prompt lookup": "#e0a030",
    "XGrammar": "#808080",
    "llguidance": "#bdbdbd",
}
_TITLES = {
    "extraction": "Extraction,\none schema",
    "BFCL": "Function calls,\nevery schema new",
    "prose": "Prose in\none string",
    "batches": "Extraction in\nbatches of 8",
}


def draw_chart(speeds: dict[str, dict[str, float]], path: Path) -> None:
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes = figure.subplots()
    width = 0.8 / len(_COLOURS)
    for number, (method, colour) in enumerate(_COLOURS.items()):
        bars = {place: each[method] for place, each in enumerate(speeds.values()) if method in each}
        places = [place + (number - 1.5) * width for place in bars]
        if bars:
            drawn = axes.bar(places, list(bars.values()), width, color=colour, label=method)
            axes.bar_label(drawn, fmt="%.1f", fontsize=9, padding=2)
    axes.axhline(1, color="black", linestyle="--", linewidth=1, label="no constraint", zorder=0)
    axes.set_xticks(range(len(speeds)), [_TITLES[name] for name in speeds])
    axes.set(ylabel="times as fast", title="Whole calls of SmolLM2-135M on a CPU; higher is better")
    axes.margins(y=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    save_svg(figure, path)
