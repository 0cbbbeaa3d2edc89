"""Saves charts."""

from __future__ import annotations

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def save_svg(figure: Figure, path: Path) -> None:
    """Text stays text, which keeps the file small, and the same results give the same file."""
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "guided"}):
        figure.savefig(path, format="svg", metadata={"Date": None, "Creator": None})
