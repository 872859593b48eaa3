"""The hardware, its measured limits, and the least time in which it could do a workload."""

import json
import os
import platform
import re
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Self

import numpy as np

from bench.native import compiled
from bench.workloads.base import FLOAT_BYTES, Cost

# Work that the hardware could do in less than a few Python calls is bound by those calls.
CALL_SECONDS = 1e-6
CALL_OVERHEAD = "call overhead"

# Stands in for the size of the last cache where the system does not report it.
TYPICAL_CACHE_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Limit:
    bound_by: str
    seconds: float


@dataclass(frozen=True)
class Machine:
    processor: str
    cores: int
    cache_bytes: int
    system: str
    python: str
    date: str
    peak_flops: float
    bandwidth: list[tuple[int, float, float]]  # working set, and bytes read or written a second

    @classmethod
    def measure(cls, isa: str, threads: int) -> Self:
        environment = {**os.environ, "OMP_NUM_THREADS": str(threads), "OMP_PROC_BIND": "spread"}
        return cls(
            processor=processor(),
            cores=usable_cores(),
            cache_bytes=_last_cache_bytes(),
            system=f"{platform.system()} {platform.machine()}",
            python=platform.python_version(),
            date=date.today().isoformat(),
            **json.loads(subprocess.check_output([_compiled_probe(isa)], env=environment)),
        )

    def rates(self, working_set: int) -> list[float]:
        """Bytes per second, reading and writing."""
        sizes, *curves = zip(*self.bandwidth, strict=True)
        return [float(np.interp(np.log(working_set), np.log(sizes), curve)) for curve in curves]

    def limit(self, cost: Cost) -> Limit:
        """The roofline: the slower of doing the arithmetic and moving the bytes."""
        computing = cost.flops / self.peak_flops
        reading, writing = self.rates(cost.nbytes)
        moving = (cost.read / reading + cost.written / writing) * FLOAT_BYTES
        if max(computing, moving) < CALL_SECONDS:
            return Limit(CALL_OVERHEAD, max(computing, moving))
        if computing >= moving:
            return Limit("FMA", computing)
        return Limit("cache" if cost.nbytes <= self.cache_bytes else "memory", moving)

    def limits(self) -> str:
        cache, memory = (
            " and ".join(f"{rate / 1e9:.0f}" for rate in self.rates(working_set))
            for working_set in (self.cache_bytes // 4, self.bandwidth[-1][0])
        )
        return (
            f"{self.peak_flops / 1e9:.0f} GFLOP/s; reads and writes at {cache} GB/s in the last "
            f"cache, {memory} GB/s in memory"
        )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", text, re.MULTILINE))
    if "model name" in facts and "cpu family" in facts:
        return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"
    return platform.processor() or platform.machine()


def _last_cache_bytes() -> int:
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max(
        (1024 * int(size.read_text().rstrip("K\n")) for size in sizes), default=TYPICAL_CACHE_BYTES
    )


def _compiled_probe(isa: str) -> Path:
    native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    target = ["-mavx2", "-mfma"] if isa == "avx2" else [native]
    return compiled("probe.cpp", ["-fopenmp", "-ffp-contract=fast", *target], processor())
