"""The results as two tables, which replace the marked part of docs/pretrained.md, and a plot."""

import json
from statistics import mean
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from bench.chart import FASTER, GRID, INK, SLOWER, STYLE
from bench.pages import markdown_table, replace_marked
from bench.paths import DOCS, RESULTS
from bench.pretrained.contestants import AVERAGED, CONTESTANTS, DATA_SETS
from bench.pretrained.race import OURS

FOLDER = RESULTS / "pretrained"
_PLOT = "images/pretrained.svg"


def _cell(figures: dict[str, float] | None) -> str:
    if not figures:
        return "not run"
    seconds = figures["seconds"]
    decimals = (seconds < 10) + (seconds < 1)
    return f"{figures['accuracy']:.1f} / {seconds:.{decimals}f}"


def _draw(means: dict[str, dict[str, float]]) -> None:
    with mpl.rc_context(STYLE):
        figure = Figure(figsize=(6.5, 3.6), layout="constrained")
        axes = figure.subplots()
        for title, own in means.items():
            point = own["seconds"], own["accuracy"]
            axes.scatter(*point, color=FASTER if title.startswith("fastcls") else SLOWER, zorder=3)
            axes.annotate(title, point, (0, 6), textcoords="offset points", color=INK, ha="center")
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.margins(0.15)
        axes.grid(color=GRID)
        axes.set(xlabel="Seconds to fit, on one thread", ylabel="Test accuracy, %")
        title = f"Mean of {', '.join(AVERAGED)}. Higher and further left is better."
        axes.set_title(title, size=9, loc="left")
        figure.savefig(DOCS / _PLOT, metadata={"Date": None})


def _accuracy(stored: dict[str, Any]) -> list[str]:
    others = [name for name in DATA_SETS if name not in AVERAGED]
    lines, means = [["Accuracy in % / seconds", *AVERAGED, "Mean", *others]], {}
    for key, (title, _) in CONTESTANTS.items():
        main, rest = ([stored.get(f"{n}-{key}") for n in names] for names in (AVERAGED, others))
        if all(main):
            means[title] = {k: mean(own[k] for own in main if own) for k in ("accuracy", "seconds")}
        lines.append(
            [title, *map(_cell, main), f"**{_cell(means.get(title))}**", *map(_cell, rest)]
        )
    _draw(means)
    machines = " and ".join(sorted({own["machine"] for own in stored.values()}))
    return [
        f"![Test accuracy against the time to fit]({_PLOT})",
        markdown_table(lines),
        f"Times are CPU time on one thread of {machines}.",
    ]


def _race(stored: dict[str, Any]) -> list[str]:
    lines = [["A step of fine-tuning on sst2", "Milliseconds", "Over fastcls (range)"]]
    for name, own in stored["results"].items():
        ratio = "{ratio:.2f}x ({least:.2f} to {most:.2f})".format(**own)
        lines.append([name, f"{1000 * own['seconds']:.0f}", ratio * (len(lines) > 1)])
    versions = " and ".join(map(" ".join, stored["versions"].items()))
    method = "Medians of {rounds} alternating rounds of {steps} steps, not whole runs, on {machine}"
    return [
        markdown_table(lines),
        f"{method.format(**stored)}, with {versions}. Threads: {stored['threads']}. "
        f"At every step, fastcls's loss is within {stored['results'][OURS]['loss_gap']:.1g} of "
        "that of the same recipe in float32.",
    ]


def write() -> str:
    """Rewrite the page's tables and its plot, and return the text."""
    stored = {path.stem: json.loads(path.read_text()) for path in FOLDER.glob("*.json")}
    race = stored.pop("race", None)
    text = "\n\n".join(_accuracy(stored) + (_race(race) if race else []))
    replace_marked(DOCS / "pretrained.md", "python -m bench.pretrained report", text)
    return text
