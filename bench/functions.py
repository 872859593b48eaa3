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

# Attention's work grows with the square of the rows, so fewer of them make it tenfold.
TENFOLD_ATTENTION = (1783, 319)

# These build a module in every call, which would be timed too. `bench.sweep` times their layers.
BUILDS_A_MODULE = re.compile("RNN|GRU|LSTM|linear-fused")

# Where PyTorch lets a leaf's `.grad` share the memory of the gradient that `backward` was given,
# fastcls copies it, so that changing one does not change the other. Those rows are listed apart.
COPYING = "copying the given gradient"

GLANCE = Pace(warm_up=0.003, turn=0.0015, rounds=3, fewest_rounds=2)
SECOND_LOOK = Pace(warm_up=0.02, turn=0.003, rounds=5, fewest_rounds=3)


@cache
def cases() -> dict[str, Any]:
    table = importlib.import_module("cases").CASES
    return {case.name: case for case in table if not BUILDS_A_MODULE.match(case.name)}


@lru_cache(1)  # neighbours in the table mostly share their inputs
def _arrays(inputs: Function, rows: int, columns: int) -> list[Array]:
    return harness.rounded(inputs(harness.Draw(0), rows, columns), "float32")


_upstream = lru_cache(4)(data.upstream)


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
        attends = self.size == "tenfold" and "attention" in self.name.lower()
        shape = TENFOLD_ATTENTION if attends else SIZES[self.size]
        function, arrays = case.function, _arrays(case.inputs, *shape)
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

        upstream = lib.tensor(_upstream(tuple(outputs[position].shape), self.dtype))
        trial = lib.backward(output, leaves, upstream)
        return replace(trial, results=lambda: [x for x in trial.results() if x is not None])

    def cost(self) -> Cost:
        return Cost(0, 0)  # no limit is worked out for these


def _inputs_and_output(name: str, module: str) -> tuple[list[Tensor], Tensor | None]:
    """Run a small case in this process. The output is its first that has a gradient, if any."""
    case, library = cases()[name], importlib.import_module(module)
    arrays = _arrays(case.inputs, *SIZES["small"])
    inputs = [library.tensor(x, requires_grad=harness.differentiable(x)) for x in arrays]
    outputs = harness.flattened(case.function(library, *inputs))
    return inputs, next((y for y in outputs if y.requires_grad), None)


def _backward_label(name: str) -> str | None:
    """What the case's rows with gradients are called, or None if it has none."""
    if _inputs_and_output(name, "fastcls")[1] is None:
        return None
    inputs, output = _inputs_and_output(name, "torch")
    assert output is not None
    given = output.new_ones(output.shape)
    output.backward(given)
    shared = any(np.shares_memory(x.grad, given) for x in inputs if x.grad is not None)
    return COPYING if shared else "with gradients"


def _rows(names: list[str], sizes: list[str], threads: int) -> Iterator[tuple[Row, Call]]:
    labels = {name: _backward_label(name) for name in names}
    for size in sizes:
        for name in names:
            yield Row(size, f"{name} ({size})", threads), Call(name, size, False)
            if labels[name]:
                group = f"{size}, {labels[name]}"
                yield Row(group, f"{name} ({group})", threads), Call(name, size, True)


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
    like_for_like = [row for row in results.rows if COPYING not in row.group]
    worst = tables.worst(like_for_like, arguments.subject, arguments.worst)
    return cli.finish(results, [worst, tables.families(results)], arguments.json)


if __name__ == "__main__":
    from bench import functions  # workers unpickle the workloads by this name, not from __main__

    sys.exit(functions.main())
