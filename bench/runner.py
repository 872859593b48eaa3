"""The inside of a worker process: build a workload in one library, run it, time it."""

import ctypes
import gc
import importlib
import os
import re
import statistics
import sys
import traceback
from itertools import repeat
from multiprocessing.connection import Connection
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from bench.check import Sample
from bench.contestants import Contestant
from bench.workloads.base import Library, Tensor, Trial, Workload
from bench.workloads.data import Array

# Calls are timed in batches of at least this many seconds, which hides the clock's own cost.
SHORTEST_SAMPLE = 2e-4

# The first ten or so calls grow the heap, and in a virtual machine they draw on pages that the host
# has yet to supply. Timing them would make PyTorch look 5 to 100 times slower on large outputs.
WARM_UP_CALLS = 20

# glibc maps large blocks afresh until it has seen one freed, for sizes up to 32 MiB. Freeing one
# at the start gives every workload the state of a long-running program, whatever ran before it.
LARGEST_REUSED_BLOCK = 32 * 2**20 - 2**16


def _to_numpy(value: Tensor) -> Array:
    return np.asarray(value.detach().numpy() if hasattr(value, "detach") else value)


def _resident_bytes(key: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(rf"{key}:\s*(\d+) kB", status)[0])


class Runner:
    """Holds one trial at a time. Its public methods are what a Worker can ask for."""

    def __init__(self, contestant: Contestant) -> None:
        np.empty(LARGEST_REUSED_BLOCK, np.uint8)
        self._contestant = contestant
        self._module = importlib.import_module(contestant.module)
        self._trial: Trial | None = None
        gc.freeze()  # or each collection would walk everything that the import made

    def describe(self) -> dict[str, str]:
        """The library's version, and what it says of its build."""
        if self._contestant.module == "fastcls":
            return {key: str(value) for key, value in self._module.config().items()}
        description = {"version": str(self._module.__version__)}
        if self._contestant.module == "torch":
            description["isa"] = self._module.backends.cpu.get_cpu_capability().lower()
            description["blas"] = "MKL" if self._module.backends.mkl.is_available() else "other"
        return description

    def load(self, workload: Workload, threads: int) -> bool:
        """Make a workload ready; False if this library has no form of it."""
        self._trial = None
        gc.collect()
        self._trial = self._build(workload, threads)
        return self._trial is not None

    def sample(self) -> list[Sample]:
        return [Sample.of(array) for array in self._results()]

    def warm_up(self, seconds: float) -> None:
        """Make the first calls, as far as they fit in `seconds`."""
        assert self._trial
        deadline = perf_counter() + seconds
        with self._trial.context():
            for _ in range(WARM_UP_CALLS):
                self._trial.step()
                if perf_counter() >= deadline:
                    break

    def time(self, seconds: float) -> float:
        """Seconds per call: the median over `seconds`, of which the first samples are warm-up."""
        assert self._trial
        step, calls, samples = self._trial.step, 1, []
        deadline = perf_counter() + seconds
        with self._trial.context():
            while True:
                start = perf_counter()
                for _ in repeat(None, calls):
                    step()
                end = perf_counter()
                samples.append((end - start) / calls)
                if end >= deadline:
                    break
                if end - start < SHORTEST_SAMPLE:
                    calls *= 2
        warm_up = (len(samples) + 1) // 3
        return statistics.median(samples[warm_up:]) / self._trial.repeats

    def peak_bytes(self) -> int:
        """How far the calls raise resident memory, beyond the results. Needs Linux and glibc."""
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
        before = _resident_bytes("VmRSS")
        kept = sum(array.nbytes for array in self._results())
        self.warm_up(0)  # the timed call can need more, as for the masks of dropout
        return _resident_bytes("VmHWM") - before - kept

    def _results(self) -> list[Array]:
        assert self._trial
        with self._trial.context():
            return [_to_numpy(value) for value in self._trial.results()]

    def _build(self, workload: Workload, threads: int) -> Trial | None:
        contestant, name = self._contestant, self._contestant.module
        if name == "jax" and hasattr(os, "sched_setaffinity"):  # JAX has no thread count to set
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
        if name in ("jax", "numpy", "onnxruntime"):
            if workload.bfloat16:
                return None
            peer = importlib.import_module(f"bench.peers.{name}_peer")
            trial: Trial | None = peer.build(workload)
            return trial
        channels_last = contestant.channels_last and workload.takes_images
        if contestant.compiled and not workload.compilable:
            return None
        if contestant.channels_last and not (channels_last or contestant.compiled):
            return None  # it would repeat the row-major column
        self._module.set_num_threads(threads)
        return workload.build(
            Library(
                name,
                stock=contestant.stock,
                channels_last=channels_last,
                compiled=contestant.compiled,
            )
        )


def serve(connection: Connection) -> None:
    """Answer each (method, arguments) with (value, None), or with (None, traceback)."""
    runner = Runner(connection.recv())
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        reply: tuple[Any, str | None]
        try:
            reply = getattr(runner, method)(*arguments), None
        except Exception:
            reply = None, traceback.format_exc()
        connection.send(reply)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
