"""Results as Markdown tables, aligned so that they read as well in a terminal."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from bench.catalog import Metric
from bench.contestants import BASELINE, PEERS, SUBJECT, TUNED
from bench.machine import CALL_OVERHEAD
from bench.records import Results, Row, mean_speedup, measured

_TARGET_FORMATS = {
    Metric.SPEEDUP: "{:g}x",
    Metric.OVER_BEST: "{:g}x",
    Metric.SHARE: "{:.0%}",
    Metric.MICROSECONDS: "{:g} µs",
    Metric.MEGABYTES: "{:g} MB",
}


@dataclass(frozen=True)
class Column:
    title: str
    cell: Callable[[Row], str]


def figure(value: float) -> str:
    """Three significant digits, and never an exponent."""
    rounded = float(f"{value:.3g}")
    magnitude = math.floor(math.log10(abs(rounded))) if 0 < abs(rounded) < math.inf else 0
    return f"{rounded:,.{max(0, 2 - magnitude)}f}"


def _error(error: float) -> str:
    return f"{error:.0e}" if error else "0"


def _limit(row: Row) -> str:
    assert row.limit
    if row.limit.bound_by == CALL_OVERHEAD:
        return CALL_OVERHEAD
    return f"{row.share():.0%} of {row.limit.bound_by}"


def _target(row: Row) -> str:
    return f"{_TARGET_FORMATS[row.metric].format(row.target)} {'met' if row.met() else 'MISSED'}"


def _stock(_: Row) -> str:
    return BASELINE


def _rivals(rows: Sequence[Row]) -> dict[str, Callable[[Row], str]]:
    """What to compare these rows with: a title, and how to pick that library in a row."""
    timed = {name for name in PEERS for row in rows if row.timed(name)}
    rivals: dict[str, Callable[[Row], str]] = {"stock PyTorch": _stock}
    if timed & set(TUNED):
        rivals["PyTorch at its best"] = Row.best_pytorch
    if timed - set(TUNED):
        rivals["the fastest peer"] = Row.fastest_peer
    return rivals


def _comparison(rows: Sequence[Row], subject: str) -> list[Column]:
    """Each library's time, then the quotients of those times."""
    whole_models = all(row.metric is Metric.OVER_BEST for row in rows)
    unit, scale = ("ms", 1e3) if whole_models else ("µs", 1e6)

    def time(title: str, pick: Callable[[Row], str]) -> Column:
        def cell(row: Row) -> str:
            return figure(row.seconds(pick(row)) * scale) if row.timed(pick(row)) else "-"

        return Column(f"{title} {unit}", cell)

    def speedup(pick: Callable[[Row], str], row: Row) -> str:
        text = f"{figure(row.speedup(pick(row)))}x"
        return f"**{text}**" if row.speedup(pick(row)) < 1 else text

    def named(name: str) -> Callable[[Row], str]:
        return lambda _: name

    rivals = _rivals(rows)
    others = [n for n in PEERS if n not in TUNED and any(row.timed(n) for row in rows)]
    return [
        *(time(title, pick) for title, pick in rivals.items() if pick != Row.fastest_peer),
        *(time(PEERS[name].title, named(name)) for name in others),
        time(subject, named(SUBJECT)),
        *(Column(f"Over {title}", partial(speedup, pick)) for title, pick in rivals.items()),
        Column("Spread", lambda row: "-".join(map(figure, row.spread()))),
    ]


def _markdown(lines: Sequence[Sequence[str]]) -> str:
    """A table under its header line: names to the left, figures to the right."""
    first, *others = (max(3, *map(len, column)) for column in zip(*lines, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in others)]
    return "\n".join(
        f"| {' | '.join([name.ljust(first), *map(str.rjust, cells, others)])} |"
        for name, *cells in [lines[0], rule, *lines[1:]]
    )


def _table(rows: Sequence[Row], columns: Sequence[Column]) -> str:
    def cells(row: Row) -> list[str]:
        if row.failure:
            return ["FAILED", *[""] * (len(columns) - 1)]
        return [column.cell(row) for column in columns]

    header = ["Workload", *(column.title for column in columns)]
    return _markdown([header, *([row.name, *cells(row)] for row in rows)])


def targets(rows: Sequence[Row], subject: str) -> str:
    """One group's rows beside their targets."""
    share, target = Column("Share of limit", _limit), Column("Target", _target)
    return _table(rows, [*_comparison(rows, subject), share, target])


def memory(rows: Sequence[Row], subject: str) -> str:
    """The rows whose peak memory was measured, or nothing if there are none."""
    columns = [
        Column("stock PyTorch MB", lambda row: figure(row.megabytes(BASELINE))),
        Column(f"{subject} MB", lambda row: figure(row.megabytes())),
    ]
    rows = [row for row in rows if row.peak_bytes]
    return _table(rows, columns) if rows else ""


def means(rows: Sequence[Row]) -> str:
    """The geometric mean of the speed-ups over each rival, the strongest first."""
    rivals = reversed(_rivals(rows).items())
    return ", ".join(f"{figure(mean_speedup(rows, pick))}x {title}" for title, pick in rivals)


def summary(rows: Sequence[Row]) -> str:
    return (
        f"Geometric mean: {means(rows)}. "
        f"Targets met: {sum(row.met() for row in rows)} of {len(rows)}. "
        f"Largest error: {_error(max(row.error for row in rows))}."
    )


def _verdict(row: Row) -> str:
    return "SLOWER" if row.slower() else "faster" if row.spread()[0] > 1 else "within noise"


def worst(rows: Sequence[Row], subject: str, count: int, all_slower: bool = True) -> str:
    """The lowest speed-ups: `count` of them, or with `all_slower` as many as lose to PyTorch."""
    ranked = sorted(measured(rows), key=Row.speedup)
    shown = [
        row for rank, row in enumerate(ranked) if rank < count or (all_slower and row.slower())
    ]
    threads = Column("Threads", lambda row: str(row.threads))
    return _table(shown, [threads, *_comparison(rows, subject), Column("Verdict", _verdict)])


def overview(groups: Mapping[str, Sequence[Row]]) -> str:
    """A line for each group of rows."""
    lines = [["Group", "Cases", "Geometric mean", "Lowest", "Slower", "Failed", "Largest error"]]
    for name, rows in groups.items():
        timed = measured(rows)
        lines.append(
            [
                name,
                str(len(rows)),
                f"{figure(mean_speedup(rows))}x",
                f"{figure(min(map(Row.speedup, timed), default=float('nan')))}x",
                str(sum(row.slower() for row in timed)),
                str(len(rows) - len(timed)),
                _error(max(row.error for row in rows)),
            ]
        )
    return _markdown(lines)


def families(results: Results) -> str:
    """A sweep, with a line for each family and one for all."""
    return overview({**results.groups(), "all": results.rows})


def versions(results: Results) -> str:
    """The two libraries, with the instruction set that each one chose."""
    titles = {SUBJECT: results.settings.subject, BASELINE: "PyTorch"}
    return " beside ".join(
        "{} {version} ({isa})".format(title, **results.libraries[name])
        for name, title in titles.items()
    )
