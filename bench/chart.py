"""The speed-ups over the fastest peer as a bar chart, with those over stock PyTorch as marks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from bench.contestants import BASELINE
from bench.records import Row
from bench.tables import figure as three_digits

FASTER, SLOWER, MARK, INK, GRID = "#2f6fb3", "#c8553d", "#999999", "#222222", "#e4e4e4"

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
    speedups = [row.speedup(row.fastest_peer()) for row in rows]
    over_stock = [row.speedup(BASELINE) for row in rows]
    lows, highs = zip(*(row.spread(row.fastest_peer()) for row in rows), strict=True)
    positions = range(len(rows))
    with mpl.rc_context(STYLE):
        figure = Figure(figsize=(8, 1.5 + 0.23 * len(rows)), layout="constrained")
        axes = figure.subplots()
        colours = [SLOWER if speedup < 1 else FASTER for speedup in speedups]
        axes.barh(positions, [value - 1 for value in speedups], height=0.7, left=1, color=colours)
        axes.hlines(positions, lows, highs, color=INK, linewidth=1)
        axes.axvline(1, color=INK, linewidth=0.8)
        axes.plot(over_stock, positions, "o", color=MARK, markersize=4, label="Over stock PyTorch")
        figure.legend(loc="outside lower right", frameon=False)

        axes.set_xscale("log")
        axes.set_xticks(
            ticks := [0.2, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10, 20], [f"{t:g}x" for t in ticks]
        )
        axes.set_xlim(0.9 * min(1, *lows), 1.1 * max(2, *highs, *over_stock))
        axes.set_xlabel("Speed-up over the fastest peer of each row, with quartiles")
        axes.set_yticks(positions, [row.name for row in rows])
        figures = axes.secondary_yaxis("right")
        figures.set_yticks(positions, [f"{three_digits(speedup)}x" for speedup in speedups])
        figures.tick_params(length=0)
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.minorticks_off()
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x", color=GRID)

        figure.suptitle("Whole models in fastcls", weight="bold", size=12)
        axes.set_title(subtitle, size=9, loc="left")
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, metadata={"Date": None})
