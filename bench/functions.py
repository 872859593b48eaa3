"""Time every case of the tests beside PyTorch, at three sizes, with and without gradients."""

import importlib
import re
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from bench import cli, tables
from bench.arena import Arena, Pace
from bench.paths import CHECKOUT
from bench.records import Row
from bench.workloads import data
from bench.workloads.base import Cost, Function, Library, Tensor, Trial, Workload
from bench.workloads.data import Array

# The table is written for pytest, which puts its folder on the path.
sys.path.append(str(CHECKOUT / "tests"))
harness: Any = importlib.import_module("harness")

# Rows and columns. Each case makes its own shapes from them, most often (n, d) or (n, 3, d).
SIZES = {"small": (29, 21), "large": (1003, 101), "tenfold": (3167, 319)}

# These build a module in every call, which would be timed too. `bench.sweep` times their layers.
BUILDS_A_MODULE = re.compile("RNN|GRU|LSTM|linear-fused")

GLANCE = Pace(warm_up=0.003, turn=0.0015, rounds=3, fewest_rounds=2)
SECOND_LOOK = Pace(warm_up=0.02, turn=0.003, rounds=5, fewest_rounds=3)


@cache
def cases() -> dict[str, Any]:
    table = importlib.import_module("cases").CASES
    return {case.name: case for case in table if not BUILDS_A_MODULE.match(case.name)}


@lru_cache(1)  # neighbours in the table mostly share their inputs
def _arrays(inputs: Function, size: str) -> list[Array]:
    return harness.rounded(inputs(harness.Draw(0), *SIZES[size]), "float32")


@dataclass(frozen=True)
class Call(Workload):
    """One case. With `gradients`, also the backward pass from its first output that has one."""

    name: str
    size: str
    gradients: bool

    def build(self, lib: Library) -> Trial:
        trial = self._trial(lib)
        if self.size != "tenfold":
            return trial
        # Millions of float32 draws have ties and PyTorch's sums drift, so only shapes must agree.
        return replace(trial, results=lambda: [np.array(x.shape) for x in trial.results()])

    def _trial(self, lib: Library) -> Trial:
        case, library = cases()[self.name], lib.torch
        function, arrays = case.function, _arrays(case.inputs, self.size)
        inputs = [lib.tensor(np.asarray(array)) for array in arrays]
        if not self.gradients:
            trial = lib.forward(lambda: function(library, *inputs))
            return replace(trial, results=lambda: harness.flattened(trial.step()))
        pairs = zip(inputs, arrays, strict=True)
        leaves = [x.requires_grad_() for x, array in pairs if harness.differentiable(array)]
        outputs = harness.flattened(function(library, *inputs))
        position = [output.requires_grad for output in outputs].index(True)

        def output() -> Tensor:
            result = function(library, *inputs)
            return result[position] if isinstance(result, tuple | list) else result

        upstream = lib.tensor(data.upstream(tuple(outputs[position].shape), self.dtype))
        trial = lib.backward(output, leaves, upstream)
        return replace(trial, results=lambda: [x for x in trial.results() if x is not None])

    def cost(self) -> Cost:
        return Cost(0, 0)  # no limit is worked out for these


def _has_gradients(name: str) -> bool:
    case = cases()[name]
    library = importlib.import_module("fastcls")
    arrays = _arrays(case.inputs, "small")
    inputs = [library.tensor(x, requires_grad=harness.differentiable(x)) for x in arrays]
    return any(y.requires_grad for y in harness.flattened(case.function(library, *inputs)))


def _rows(names: list[str], sizes: list[str], threads: int) -> Iterator[tuple[Row, Call]]:
    modes = {name: [False, True] if _has_gradients(name) else [False] for name in names}
    for size in sizes:
        for name in names:
            for gradients in modes[name]:
                group = f"{size}, with gradients" if gradients else size
                yield Row(group, f"{name} ({group})", threads), Call(name, size, gradients)


def _parser() -> ArgumentParser:
    parser = cli.make_parser("bench.functions", __doc__)
    parser.add_argument("words", nargs="*", metavar="WORD", help="time the names that contain one")
    parser.add_argument(
        "--sizes", nargs="+", choices=SIZES, default=list(SIZES), help="default: all"
    )
    parser.add_argument(
        "--worst", type=cli.positive, default=15, metavar="N", help="cases to print; default: 15"
    )
    return parser


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    names = [name for name in cases() if any(word in name for word in arguments.words or [""])]
    if not names:
        parser.error(f"no case's name contains any of {arguments.words}")
    results = cli.begin(parser, arguments)
    with Arena(results.settings) as arena:
        results.libraries = arena.describe()
        for row, call in _rows(names, arguments.sizes, arguments.threads):
            cli.progress(row.name)
            arena.measure(row, call, GLANCE)
            if not row.failure and row.speedup() < 1:
                row.runs.clear()  # the glance is biased: the row was picked for how it came out
                arena.measure(row, call, SECOND_LOOK)
            results.rows.append(row)
    worst = tables.worst(results.rows, arguments.subject, arguments.worst)
    return cli.finish(results, [worst, tables.families(results)], arguments.json)


if __name__ == "__main__":
    from bench import functions  # workers unpickle the workloads by this name, not from __main__

    sys.exit(functions.main())
