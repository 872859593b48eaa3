"""Results as Markdown tables, aligned so that they read as well in a terminal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from bench.catalog import Metric
from bench.contestants import BASELINE, PEERS, SUBJECT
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
    return f"{rounded:,.{0 if rounded >= 100 else 1 if rounded >= 10 else 2}f}"


def _microseconds(name: str, row: Row) -> str:
    return figure(row.seconds(name) * 1e6) if row.timed(name) else "-"


def _error(error: float) -> str:
    return f"{error:.0e}" if error else "0"


def _limit(row: Row) -> str:
    assert row.limit
    if row.limit.bound_by == CALL_OVERHEAD:
        return CALL_OVERHEAD
    return f"{row.share():.0%} of {row.limit.bound_by}"


def _target(row: Row) -> str:
    return f"{_TARGET_FORMATS[row.metric].format(row.target)} {'met' if row.met() else 'MISSED'}"


def _fastest_peer(row: Row) -> str:
    rivals = [name for name in (BASELINE, *PEERS) if row.timed(name)]
    return f"{figure(min(row.speedup(name) for name in rivals))}x"


def _times(subject: str, peers: Sequence[str] = ()) -> list[Column]:
    titles = {BASELINE: "PyTorch", **{name: PEERS[name].title for name in peers}, SUBJECT: subject}
    return [Column(f"{title} µs", partial(_microseconds, name)) for name, title in titles.items()]


_SPEEDUP = Column("Speed-up", lambda row: f"{figure(row.speedup())}x")
_SPREAD = Column("Spread", lambda row: "-".join(map(figure, row.spread())))
_ERROR = Column("Error", lambda row: _error(row.error))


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
    match rows[0].metric:
        case Metric.MEGABYTES:
            figures = [
                Column("PyTorch MB", lambda row: figure(row.megabytes(BASELINE))),
                Column(f"{subject} MB", lambda row: figure(row.megabytes())),
            ]
        case Metric.SHARE:
            figures = [
                Column("PyTorch of peak", lambda row: f"{row.share(BASELINE):.0%}"),
                Column(f"{subject} of peak", lambda row: f"{row.share():.0%}"),
            ]
        case _:
            figures = [Column("Share of limit", _limit)]
    target = Column("Target", _target)
    return _table(rows, [*_times(subject), _SPEEDUP, _SPREAD, *figures, target, _ERROR])


def best_share(rows: Sequence[Row], name: str) -> str:
    return f"{max(row.share(name) for row in rows):.0%}"


def summary(rows: Sequence[Row]) -> str:
    return (
        f"Geometric mean: {figure(mean_speedup(rows))}x PyTorch. "
        f"Targets met: {sum(row.met() for row in rows)} of {len(rows)}."
    )


def peers(rows: Sequence[Row], subject: str) -> str:
    """Every library's time, or nothing if no peer was timed."""
    names = [name for name in PEERS if any(row.timed(name) for row in rows)]
    columns = [*_times(subject, names), Column("Over the fastest", _fastest_peer)]
    return _table(rows, columns) if names else ""


def _verdict(row: Row) -> str:
    return "SLOWER" if row.slower() else "faster" if row.spread()[0] > 1 else "within noise"


def worst(rows: Sequence[Row], subject: str, count: int, all_slower: bool = True) -> str:
    """The lowest speed-ups: `count` of them, or with `all_slower` as many as lose to PyTorch."""
    ranked = sorted(measured(rows), key=Row.speedup)
    shown = [
        row for rank, row in enumerate(ranked) if rank < count or (all_slower and row.slower())
    ]
    threads = Column("Threads", lambda row: str(row.threads))
    return _table(
        shown, [threads, *_times(subject), _SPEEDUP, _SPREAD, Column("Verdict", _verdict)]
    )


def families(results: Results) -> str:
    """A sweep, with a line for each family and one for all."""
    lines = [["Family", "Cases", "Geometric mean", "Lowest", "Slower", "Failed", "Largest error"]]
    for name, rows in {**results.groups(), "all": results.rows}.items():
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


def versions(results: Results) -> str:
    """The two libraries, with the instruction set that each one chose."""
    titles = {SUBJECT: results.settings.subject, BASELINE: "PyTorch"}
    return " beside ".join(
        "{} {version} ({isa})".format(title, **results.libraries[name])
        for name, title in titles.items()
    )
