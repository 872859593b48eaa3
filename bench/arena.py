"""The method: check every library against PyTorch, then time them in alternating rounds."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from time import perf_counter
from typing import Self

from bench.check import BFLOAT16_TOLERANCE, TOLERANCES, Sample, largest_error
from bench.contestants import BASELINE, PEERS, PYTORCH, SUBJECT, SUBJECTS
from bench.records import Row, Settings
from bench.worker import Worker, WorkerError
from bench.workloads.base import Workload


@dataclass(frozen=True)
class Pace:
    """How long to spend on one workload."""

    warm_up: float  # most seconds for a library's first calls
    turn: float  # seconds for which a library is timed in one round
    rounds: int
    fewest_rounds: int  # for a workload so slow that its rounds take twice as long as planned


FULL = Pace(warm_up=1.2, turn=0.045, rounds=11, fewest_rounds=3)
QUICK = Pace(warm_up=0.6, turn=0.02, rounds=5, fewest_rounds=2)
# For whole models, whose check has already made their first calls.
LONG_CALLS = Pace(warm_up=0.2, turn=0.08, rounds=9, fewest_rounds=5)


class WrongResultError(Exception):
    """A library disagrees with PyTorch."""


class Arena:
    """One long-lived worker for each library."""

    def __init__(self, settings: Settings, peers: Sequence[str] = ()) -> None:
        contestants = {BASELINE: PYTORCH, SUBJECT: SUBJECTS[settings.subject]}
        contestants |= {name: PEERS[name] for name in peers}
        self._settings = settings
        self._workers = {
            name: Worker(contestant, settings.isa, settings.threads)
            for name, contestant in contestants.items()
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers.values():
            worker.close()

    def describe(self) -> dict[str, dict[str, str]]:
        try:
            return {name: worker.call("describe") for name, worker in self._workers.items()}
        except WorkerError as error:
            sys.exit(f"a library did not start: {error}")

    def measure(self, row: Row, workload: Workload, pace: Pace, peers: Sequence[str] = ()) -> None:
        """Add one run to the row, or its failure. A peer that fails is only left out."""
        try:
            expected = self._load(BASELINE, workload, row.threads)
            error = _verify(self._load(SUBJECT, workload, row.threads), expected, workload)
            row.error = max(row.error, error)
            ready = [name for name in peers if self._enter(name, workload, row, expected)]
            workers = {name: self._workers[name] for name in (BASELINE, SUBJECT, *ready)}
            row.runs.append(alternate(workers, pace))
        except (WorkerError, WrongResultError) as failure:
            row.failure = str(failure).strip()

    def measure_memory(self, row: Row, workload: Workload) -> None:
        """Add peak memory to the row, from new processes that have no buffers left to reuse."""
        try:
            for name in (BASELINE, SUBJECT):
                contestant = self._workers[name].contestant
                with closing(Worker(contestant, self._settings.isa, row.threads)) as worker:
                    worker.call("load", workload, row.threads)
                    row.peak_bytes.setdefault(name, []).append(worker.call("peak_bytes"))
        except WorkerError as failure:
            row.failure = str(failure).strip()

    def _load(self, name: str, workload: Workload, threads: int) -> list[Sample]:
        """The library's results; none if it has no form of the workload."""
        worker = self._workers[name]
        return worker.call("sample") if worker.call("load", workload, threads) else []

    def _enter(self, peer: str, workload: Workload, row: Row, expected: list[Sample]) -> bool:
        try:
            if results := self._load(peer, workload, row.threads):
                _verify(results, expected, workload)
                self._workers[peer].call("warm_up", 0)  # the timed call may yet have to compile
        except (WorkerError, WrongResultError) as failure:
            print(f"{row.name}: left out {PEERS[peer].title}: {failure}", file=sys.stderr)
            return False
        return bool(results)


def _verify(actual: list[Sample], expected: list[Sample], workload: Workload) -> float:
    error = largest_error(actual, expected)
    tolerance = BFLOAT16_TOLERANCE if workload.bfloat16 else TOLERANCES[workload.dtype]
    if error > tolerance:
        raise WrongResultError(
            f"differs from PyTorch by {error:.1e}, over the tolerance of {tolerance:.0e} "
            "(inf means NaN, or another shape or dtype)"
        )
    return error


def alternate(workers: Mapping[str, Worker], pace: Pace) -> dict[str, list[float]]:
    """Seconds per call in each round. The order flips every round, so that drift cancels."""
    for worker in workers.values():
        worker.call("warm_up", pace.warm_up)
    seconds = defaultdict(list)
    order = list(workers)
    deadline = perf_counter() + 2 * pace.rounds * pace.turn * len(order)
    for done in range(pace.rounds):
        if done >= pace.fewest_rounds and perf_counter() > deadline:
            break
        for name in order:
            seconds[name].append(workers[name].call("time", pace.turn))
        order.reverse()
    return dict(seconds)
