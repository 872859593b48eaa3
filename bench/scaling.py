"""The speed-up that more cores would allow, reckoned on one: `python -m bench.scaling`.

Kernels cut their work as they would for that many threads. The tasks then run one after another,
and a region is taken to last as long as its busiest thread, plus the cost of starting it. The
method and what it leaves out are in docs/runtime.md.
"""

import json
import statistics
import sys
import time
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from operator import add
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

import fastcls
from bench.catalog import MODELS
from bench.estimators import generated
from bench.machine import processor
from bench.workloads.base import Library
from fastcls import _core

Call = Callable[[], object]

_BATCH_FACTOR = 4
_ROWS = 200_000
_SECONDS = 1.0  # A short call is repeated for about this long at each thread count.
_SAMPLING_SECONDS = 10e-6
_PACKAGE = f"{Path(fastcls.__file__).parent}/"


class Reckoned(NamedTuple):
    """The number of parallel regions, and the parts of the time, in seconds.

    Attributes:
        serial: Outside the regions.
        shared: The regions' work, if all threads had equal shares.
        uneven: How much longer their busiest threads take.
        overhead: Starting the regions.
    """

    regions: float
    serial: float
    shared: float
    uneven: float
    overhead: float

    @classmethod
    def so_far(cls) -> "Reckoned":
        regions, serial, shared, uneven, overhead = _core._reckoned()
        return cls(regions, serial / 1e9, shared / 1e9, uneven / 1e9, overhead / 1e9)

    def since(self, start: "Reckoned") -> "Reckoned":
        return Reckoned(*(now - then for now, then in zip(self, start, strict=True)))

    @property
    def seconds(self) -> float:
        return self.serial + self.shared + self.uneven + self.overhead


@contextmanager
def _threads(count: int, *, reckoned: bool) -> Iterator[None]:
    before = fastcls.get_num_threads()
    fastcls.set_num_threads(count)
    _core._reckon(reckoned)
    try:
        yield
    finally:
        _core._reckon(False)
        fastcls.set_num_threads(before)


def reckon(call: Call, threads: int, repeats: int = 1) -> Reckoned:
    """Return the quickest of these calls, since noise only ever adds to a region's longest task."""
    runs = []
    with _threads(threads, reckoned=True):
        for _ in range(repeats):
            start = Reckoned.so_far()
            call()
            runs.append(Reckoned.so_far().since(start))
    return min(runs, key=lambda run: run.seconds)


def _measure(call: Call, threads: int, repeats: int) -> float:
    """Return the quickest call's time by the wall clock, on real threads."""
    times = []
    with _threads(threads, reckoned=False):
        for _ in range(repeats):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
    return min(times)


def losses(call: Call, threads: int, repeats: int = 1) -> dict[str, dict[str, float]]:
    """Return the lines of fastcls with the most time that is not shared, and its kinds.

    Each figure is a share of the whole reckoned time. Profiling slows Python's own calls, so lines
    that do little else get more than their due.
    """
    parts: defaultdict[tuple[CodeType, int], list[float]] = defaultdict(lambda: [0.0] * 5)
    last, due = Reckoned(0, 0, 0, 0, 0), 0.0

    def sample(frame: FrameType, event: str, _: object) -> None:
        nonlocal last, due
        if time.perf_counter() < due:
            return
        spent = Reckoned.so_far().since(last)
        if event == "call" and frame.f_back:  # The time was spent before this frame began.
            frame = frame.f_back
        while frame.f_back and not frame.f_code.co_filename.startswith(_PACKAGE):
            frame = frame.f_back
        own = parts[frame.f_code, frame.f_lineno]
        own[:] = map(add, own, spent)
        last, due = Reckoned.so_far(), time.perf_counter() + _SAMPLING_SECONDS

    with _threads(threads, reckoned=True):
        sys.setprofile(sample)
        try:
            for _ in range(repeats):
                call()
        finally:
            sys.setprofile(None)
    lines = {
        f"{code.co_filename.removeprefix(_PACKAGE)}:{line} {code.co_name}": Reckoned(*own)
        for (code, line), own in parts.items()
    }
    total = sum(own.seconds for own in lines.values())
    kinds = ("serial", "uneven", "overhead")
    shares = {place: {k: getattr(own, k) / total for k in kinds} for place, own in lines.items()}
    return dict(sorted(shares.items(), key=lambda item: -sum(item[1].values())))


def _step(name: str) -> Call:
    model = MODELS[name][0]
    step = replace(model, batch=_BATCH_FACTOR * model.batch).build(Library("fastcls")).step
    for _ in range(2):  # These allocate the optimizer's state, and fill the buffer cache.
        step()
    return step


def _fit(estimator: str, data: Callable[[int], tuple[Any, Any]], rows: int) -> Call:
    def fit(x: Any, y: Any) -> object:
        return getattr(fastcls, estimator)(random_state=0, progress=False).fit(x, y)

    fit(*data(1000))  # This imports what a fit needs.
    return partial(fit, *data(rows))


WORKLOADS: dict[str, Callable[[], Call]] = {
    **{f"train {name}": partial(_step, name) for name in MODELS},
    "fit table": partial(_fit, "TabularClassifier", generated.table, _ROWS),
    "fit table, wide categories": partial(
        _fit, "TabularClassifier", partial(generated.table, levels=1000, classes=2), _ROWS
    ),
    "fit small table": partial(_fit, "TabularClassifier", generated.table, _ROWS // 10),
    "fit texts": partial(_fit, "TextClassifier", generated.texts, _ROWS // 2),
}


def _record(call: Call, cores: list[int], measure: bool, worst: int) -> dict[str, Any]:
    one = reckon(call, 1).seconds
    repeats = round(_SECONDS / one)
    if repeats:  # The first call may have found the caches cold.
        one = reckon(call, 1, repeats := max(3, repeats)).seconds
    repeats = max(1, repeats)
    runs = {count: reckon(call, count, repeats) for count in cores}
    record: dict[str, Any] = {
        "seconds": one,
        "speedups": {count: one / run.seconds for count, run in runs.items()},
        "parts": {count: run._asdict() for count, run in runs.items()},
    }
    if measure:
        record["measured"] = _measure(call, 1, repeats) / _measure(call, 2, repeats)
    if worst:
        record["worst"] = dict(list(losses(call, _middle(cores), repeats).items())[:worst])
    return record


def _middle(cores: list[int]) -> int:
    return statistics.median_high(cores)


def _show(name: str, record: dict[str, Any], cores: int) -> None:
    speedups = [f"{value:.1f}x at {count}" for count, value in record["speedups"].items()]
    if "measured" in record:
        speedups.append(f"measured {record['measured']:.2f}x at 2")
    print(f"{name}: {1e3 * record['seconds']:,.1f} ms on one core; {', '.join(speedups)}")
    run = Reckoned(**record["parts"][cores])
    parts = [f"{value / run.seconds:.0%} {kind}" for kind, value in run._asdict().items()][1:]
    print(f"  at {cores}: {run.regions:,.0f} regions; {', '.join(parts)}")
    for place, shares in record.get("worst", {}).items():
        print("  ", *(f"{share:6.1%} {kind}" for kind, share in shares.items()), " ", place)
    print(flush=True)


def _table(records: dict[str, Any], cores: list[int]) -> str:
    """The speed-ups in Markdown, as docs/runtime.md has them."""
    rows = [["Workload", "One core, ms", *(f"{count} cores" for count in cores)]]
    rows.append(["---", *["--:"] * (1 + len(cores))])
    for name, record in records.items():
        speedups = (f"{value:.1f}x" for value in record["speedups"].values())
        rows.append([name, f"{1e3 * record['seconds']:,.0f}", *speedups])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = ArgumentParser(prog="python -m bench.scaling", description=__doc__)
    parser.add_argument("words", nargs="*", help=f"parts of the names: {', '.join(WORKLOADS)}")
    parser.add_argument("--cores", type=int, nargs="+", default=[2, 8, 16, 64])
    parser.add_argument("--worst", type=int, default=5, help="how many lines to name, or 0")
    parser.add_argument("--measure", action="store_true", help="also time two real threads")
    parser.add_argument("--json", type=Path, help="where to record the results")
    arguments = parser.parse_args()
    words = [word.lower() for word in arguments.words] or [""]
    names = [name for name in WORKLOADS if any(word in name.lower() for word in words)]
    if not names:
        parser.error(f"no workload matches {' or '.join(words)}; --help shows their names")
    records = {}
    for name in names:
        call = WORKLOADS[name]()
        records[name] = _record(call, arguments.cores, arguments.measure, arguments.worst)
        _show(name, records[name], _middle(arguments.cores))
    print(_table(records, arguments.cores))
    if arguments.json:
        results = {"processor": processor(), "isa": _core.isa(), "workloads": records}
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
