"""The results as a table, which replaces the marked part of docs/accuracy.md, and as a plot."""

from statistics import geometric_mean, mean
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.figure import Figure

from bench.chart import FASTER, GRID, INK, SLOWER, STYLE
from bench.estimators.contest import Figures
from bench.pages import markdown_table, replace_marked
from bench.paths import DOCS
from bench.presets.contestants import CONTESTANTS, PRESETS, REFERENCE

_PLOT = "images/presets.svg"


class Ratios(NamedTuple):
    """A contestant's test log loss and its time to fit, over those of the reference."""

    loss: float
    time: float

    def __str__(self) -> str:
        return f"{self.loss:.3f} / {self.time:.1%}"


def _ratios(own: Figures, reference: Figures) -> Ratios:
    return Ratios(own["log_loss"] / reference["log_loss"], own["seconds"] / reference["seconds"])


def _draw(means: dict[str, Ratios], tables: int) -> None:
    with mpl.rc_context(STYLE):
        figure = Figure(figsize=(6.5, 3.6), layout="constrained")
        axes = figure.subplots()
        ours = [means[name] for name in PRESETS if name in means]
        axes.plot([own.time for own in ours], [own.loss for own in ours], color=FASTER)
        for name, (loss, time) in means.items():
            axes.scatter(time, loss, color=FASTER if name in PRESETS else SLOWER, zorder=3)
            label = f"fastcls, {name}" if name in PRESETS else name
            axes.annotate(label, (time, loss), (6, 5), textcoords="offset points", color=INK)
        axes.set_xscale("log")
        axes.set_xticks(ticks := [0.01, 0.03, 0.1, 0.3, 1], [f"{tick:.0%}" for tick in ticks])
        axes.minorticks_off()
        axes.margins(0.15)
        axes.grid(color=GRID)
        axes.set_xlabel(f"Time to fit, of {REFERENCE}'s (geometric mean)")
        axes.set_ylabel(f"Test log loss over {REFERENCE}'s (mean)")
        axes.set_title(f"Tables: {tables}. Lower and further left is better.", size=9, loc="left")
        figure.savefig(DOCS / _PLOT, metadata={"Date": None})


def write(stored: dict[str, Any]) -> str:
    """Rewrite the page's table and its plot, and return the text.

    Only the tables that every contestant so far has run count, so that the means compare.
    """
    ran = [name for name in CONTESTANTS if any(name in own for own in stored["results"].values())]
    results = {
        table: own
        for table, own in stored["results"].items()
        if all(name in own for name in (*ran, REFERENCE))
    }
    if not results:
        return f"No table has the figures of {REFERENCE} and of all others yet."
    ratios = {
        name: [_ratios(own[name], own[REFERENCE]) for own in results.values()] for name in ran
    }
    means = {
        name: Ratios(mean(r.loss for r in own), geometric_mean(r.time for r in own))
        for name, own in ratios.items()
    }
    others = [name for name in ran if name != REFERENCE]
    header = ["Table", *others, f"{REFERENCE}: log loss / seconds"]
    lines = [header]
    for i, (table, own) in enumerate(results.items()):
        reference = "{log_loss:.4f} / {seconds:.3g}".format(**own[REFERENCE])
        lines.append([table, *(str(ratios[name][i]) for name in others), reference])
    lines.append(["**Mean**", *(f"**{means[name]}**" for name in others), ""])
    lines.append(["Worst loss", *(f"{max(ratios[name]).loss:.3f}" for name in others), ""])
    versions = " and ".join(map(" ".join, stored["versions"].items()))
    text = "\n\n".join(
        [
            f"Measured on {stored['machine']}, with {versions}.",
            f"![Test log loss against the time to fit]({_PLOT})",
            markdown_table(lines),
        ]
    )
    _draw(means, len(results))
    replace_marked(DOCS / "accuracy.md", "python -m bench.presets", text)
    return text
