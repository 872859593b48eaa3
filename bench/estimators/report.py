"""The results as Markdown tables, which replace the marked part of docs/accuracy.md."""

from collections.abc import Iterable, Sequence
from statistics import geometric_mean, mean
from typing import Any

from bench.estimators.contest import Figures
from bench.estimators.datasets import GROUPS
from bench.paths import DOCS

_MARK = "<!-- The rest is written by `python -m bench.estimators`. -->"


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"## {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(figures: Figures) -> str:
    loss = f"{figures['log_loss']:.3f}" if "log_loss" in figures else "-"
    return f"{figures['accuracy']:.1f} / {loss} / {figures['seconds']:.3g}"


def _overall(runs: list[Figures]) -> Figures:
    means = {key: mean(run[key] for run in runs) for key in runs[0]}
    return means | {"seconds": geometric_mean(run["seconds"] for run in runs)}


def _best_peer(results: dict[str, Figures]) -> Figures:
    peers = [figures for name, figures in results.items() if name != "fastcls"]
    return {
        "accuracy": max(peer["accuracy"] for peer in peers),
        "log_loss": min(peer["log_loss"] for peer in peers if "log_loss" in peer),
        "seconds": min(peer["seconds"] for peer in peers),
        "one_row": min(peer["one_row"] for peer in peers),
    }


def _group(title: str, sets: dict[str, dict[str, Figures]]) -> str:
    sets = {name: own | {"Best of the peers": _best_peer(own)} for name, own in sets.items()}
    names = list(next(iter(sets.values())))
    rows = [
        [
            name,
            *(_cell(own[contestant]) if contestant in own else "-" for contestant in names),
            f"{own['fastcls']['one_row'] * 1e6:.0f} / {own[names[-1]]['one_row'] * 1e6:.0f}",
        ]
        for name, own in sets.items()
    ]
    runs = [[own.get(contestant, {}) for own in sets.values()] for contestant in names]
    overall = [_cell(_overall(own)) if all(own) else "-" for own in runs]
    rows.append(["**Mean**", *overall, ""])
    return _table(title.capitalize(), ["Data", *names, "One row"], rows)


def _costs(results: dict[str, Any]) -> Iterable[list[str]]:
    for key, work in (
        ("encoder", "`fit_transform` of a million rows drawn from adult"),
        ("loop", "An epoch of an 8-16-2 network, 1,000 steps of 64 rows"),
    ):
        if key in results:
            times = [f"{name} {own['seconds']:.3g} s" for name, own in results[key].items()]
            yield [work, "; ".join(times)]


def write(stored: dict[str, Any]) -> str:
    """Rewrite the page's tables, and return them."""
    results, parts = stored["results"], [f"Measured on {stored['machine']}."]
    for title, names in GROUPS.items():
        if sets := {name: results[name] for name in names if name in results}:
            parts.append(_group(title, sets))
    if sequences := results.get("sequences"):
        row = ["names", *map(_cell, sequences.values())]
        parts.append(_table("Sequences", ["Data", *sequences], [row]))
    parts.append(_table("Costs", ["Work", "Time"], _costs(results)))
    page, tables = DOCS / "accuracy.md", "\n\n".join(parts)
    introduction = page.read_text(encoding="utf-8").partition(_MARK)[0]
    page.write_text(f"{introduction}{_MARK}\n\n{tables}\n", encoding="utf-8")
    return tables
