"""What a benchmark records, the statistics drawn from it, and its JSON file."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from operator import truediv
from pathlib import Path
from statistics import geometric_mean, median, quantiles
from typing import Self

from bench.catalog import Metric
from bench.contestants import BASELINE, PEERS, SUBJECT, TUNED
from bench.machine import Limit, Machine

# PyTorch timed against itself lands within this of 1x on most rows. Those bound by cache or memory
# can differ by more, steadily within a run, as buffers fall at other addresses: repeat the run.
NOISE = 0.05


@dataclass(frozen=True)
class Settings:
    subject: str
    isa: str
    threads: int


@dataclass
class Row:
    """Every measurement of one workload."""

    group: str
    name: str
    threads: int
    target: float = 1.0
    metric: Metric = Metric.SPEEDUP
    limit: Limit | None = None
    runs: list[dict[str, list[float]]] = field(default_factory=list)  # seconds per call, by round
    peak_bytes: dict[str, list[int]] = field(default_factory=dict)
    error: float = 0.0
    failure: str | None = None

    def timed(self, name: str) -> bool:
        """Whether the library took part in every run, so that its time compares with the rest."""
        return self.failure is None and all(name in run for run in self.runs)

    def seconds(self, name: str = SUBJECT) -> float:
        """The median over every round. Each ratio is a quotient of two of these."""
        return median(self._rounds(name))

    def best_pytorch(self) -> str:
        """The quickest form of eager PyTorch that was timed."""
        return min(filter(self.timed, (BASELINE, *TUNED)), key=self.seconds)

    def fastest_peer(self) -> str:
        return min(filter(self.timed, (BASELINE, *PEERS)), key=self.seconds)

    def rival(self) -> str:
        """The library that the row's target is stated against."""
        return self.best_pytorch() if self.metric is Metric.OVER_BEST else BASELINE

    def megabytes(self, name: str = SUBJECT) -> float:
        return median(self.peak_bytes[name]) / 1e6

    def share(self, name: str = SUBJECT) -> float:
        """Of the physical limit."""
        assert self.limit
        return self.limit.seconds / self.seconds(name)

    def speedup(self, over: str | None = None) -> float:
        """Over the named library, or else over the rival."""
        return self.seconds(over or self.rival()) / self.seconds()

    def spread(self, over: str | None = None) -> tuple[float, float]:
        """The lower and upper quartile of the ratio within a round."""
        ratios = map(truediv, self._rounds(over or self.rival()), self._rounds(SUBJECT))
        lower, _, upper = quantiles(ratios, method="inclusive")
        return lower, upper

    def slower(self, over: str | None = None) -> bool:
        """Whether three rounds in four are lost by more than noise."""
        return self.spread(over)[1] < 1 - NOISE

    def met(self) -> bool:
        if self.failure:
            return False
        match self.metric:
            case Metric.SPEEDUP | Metric.OVER_BEST:
                return not self.slower() if self.target == 1 else self.speedup() >= self.target
            case Metric.SHARE:
                return self.share() >= self.target
            case Metric.MICROSECONDS:
                return self.seconds() * 1e6 <= self.target
            case Metric.MEGABYTES:
                return self.megabytes() <= self.target

    def _rounds(self, name: str) -> list[float]:
        return [seconds for run in self.runs for seconds in run[name]]


def measured(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row.failure is None]


def mean_speedup(rows: Iterable[Row], over: Callable[[Row], str] = Row.rival) -> float:
    """The geometric mean, over the rows that did not fail. `over` picks a library for each row."""
    speedups = [row.speedup(over(row)) for row in measured(rows)]
    return geometric_mean(speedups) if speedups else float("nan")


@dataclass
class Results:
    """One command's rows, with all that is needed to judge or repeat them."""

    command: str
    settings: Settings
    machine: Machine
    libraries: dict[str, dict[str, str]] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)

    def groups(self) -> dict[str, list[Row]]:
        groups: dict[str, list[Row]] = {}
        for row in self.rows:
            groups.setdefault(row.group, []).append(row)
        return groups

    def save(self, path: Path) -> None:
        """Write JSON, with floats cut to five digits and one row a line."""
        record = json.loads(
            json.dumps(asdict(self)), parse_float=lambda s: float(f"{float(s):.5g}")
        )
        rows = ",\n".join(json.dumps(row) for row in record.pop("rows"))
        header = json.dumps(record, indent=1).removesuffix("\n}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'{header},\n "rows": [\n{rows}\n ]\n}}\n')

    @classmethod
    def load(cls, path: Path) -> Self:
        record = json.loads(path.read_text())
        for row in record["rows"]:
            row["metric"] = Metric(row["metric"])
            row["limit"] = row["limit"] and Limit(**row["limit"])
        return cls(
            record["command"],
            Settings(**record["settings"]),
            Machine(**record["machine"]),
            record["libraries"],
            [Row(**row) for row in record["rows"]],
        )
