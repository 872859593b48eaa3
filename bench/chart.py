"""The speed-ups as a bar chart."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from bench.records import Row, mean_speedup
from bench.tables import figure as three_digits

FASTER, SLOWER, INK, GRID = "#2f6fb3", "#c8553d", "#222222", "#e4e4e4"

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "svg.fonttype": "none",  # text stays text, which keeps the file small
    "svg.hashsalt": "bench",  # the same results give the same file
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
}


def draw(rows: Sequence[Row], subtitle: str, path: Path) -> None:
    """Bars grow from 1x on a log scale, so a loss is as visible as a win of the same factor."""
    speedups = [row.speedup() for row in rows]
    lows, highs = zip(*(row.spread() for row in rows), strict=True)
    positions = range(len(rows))
    with mpl.rc_context(STYLE):
        figure = Figure(figsize=(8, 1.2 + 0.23 * len(rows)), layout="constrained")
        axes = figure.subplots()
        colours = [SLOWER if row.slower() else FASTER for row in rows]
        axes.barh(positions, [value - 1 for value in speedups], height=0.7, left=1, color=colours)
        axes.hlines(positions, lows, highs, color=INK, linewidth=1)
        axes.axvline(1, color=INK, linewidth=0.8)
        for position, speedup, high in zip(positions, speedups, highs, strict=True):
            label, end = f"{three_digits(speedup)}x", max(1, speedup, high)
            axes.annotate(label, (end, position), (4, 0), textcoords="offset points", va="center")

        axes.set_xscale("log")
        axes.set_xticks(ticks := [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50], [f"{t:g}x" for t in ticks])
        axes.set_xlim(0.9 * min(1, *lows), 1.4 * max(2, *highs))
        axes.set_xlabel("Speed-up over eager PyTorch (median, with quartiles)")
        axes.set_yticks(positions, [row.name for row in rows])
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.minorticks_off()
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x", color=GRID)

        mean = three_digits(mean_speedup(rows))
        figure.suptitle(f"fastcls is {mean}x PyTorch in the geometric mean", weight="bold", size=12)
        axes.set_title(subtitle, size=9, loc="left")
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, metadata={"Date": None})
