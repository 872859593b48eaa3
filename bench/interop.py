"""Time PyTorch with `fastcls.interop.torch` beside plain PyTorch: listed models, or a sweep."""

import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from types import SimpleNamespace

from bench import cli, shapes, sweep, tables
from bench.arena import FULL, Arena
from bench.records import Results, Row
from bench.workloads import data
from bench.workloads.base import Cost, Library, Module, Trial, Workload
from bench.workloads.embedding import MeanBags
from bench.workloads.linear import Linear
from bench.workloads.loss import CrossEntropy, LinearCrossEntropy, PointwiseLoss
from bench.workloads.models import ReluStep, SequenceStep, SigmoidStep
from bench.workloads.recurrent import Recurrent

FAMILIES = [family for family in shapes.FAMILIES if family != "softmax"]  # which is not adapted
LOSS_MODULES = {"binary_cross_entropy": "BCELoss", "mse_loss": "MSELoss", "l1_loss": "L1Loss"}


class AdaptedLibrary(Library):
    """PyTorch, with every module accelerated and the adapter's functions in place of its own."""

    def __init__(self, threads: int) -> None:
        from fastcls.interop import torch as adapter  # only the subject's process may load it

        super().__init__("torch")
        self.torch.set_num_threads(threads)
        self.name, nn = "adapter", self.nn
        self._accelerate = accelerate = adapter.accelerate
        functions = {name: getattr(adapter, name) for name in adapter.__all__}
        for function, module in LOSS_MODULES.items():
            functions[function] = accelerate(getattr(nn, module)()).forward
        criteria = {
            "CrossEntropyLoss": lambda: accelerate(nn.CrossEntropyLoss()),
            "BCELoss": lambda: accelerate(nn.BCELoss()),
        }
        self.F = SimpleNamespace(**vars(self.F) | functions)
        self.nn = SimpleNamespace(**vars(nn) | criteria)

    def submodule(self, path: str) -> Module:
        return Library("torch").submodule(path)

    def seeded(self, module: Module, dtype: str = "float32") -> Module:
        return self._accelerate(super().seeded(module, dtype))


@dataclass(frozen=True)
class Adapted(Workload):
    """A workload that the fastcls process runs in PyTorch, through the adapter."""

    inner: Workload

    def build(self, lib: Library) -> Trial:
        adapted = lib.name == "fastcls"
        return self.inner.build(AdaptedLibrary(lib.torch.get_num_threads()) if adapted else lib)

    def cost(self) -> Cost:
        return self.inner.cost()


@dataclass(frozen=True)
class BagGradient(MeanBags):
    """nn.EmbeddingBag with its dense gradient, which is where the adapter takes it over."""

    def build(self, lib: Library) -> Trial:
        layer = lib.seeded(lib.nn.EmbeddingBag(self.rows, self.width), self.dtype)
        bags = lib.tensor(self.bags())
        upstream = lib.tensor(data.upstream((len(bags), self.width), self.dtype))
        return lib.backward(lambda: layer(bags), [layer.weight], upstream)


# A name, a workload, and the speed-up that it should reach.
LISTED: list[tuple[str, Workload, float]] = [
    ("Embedding, GRU, 10,000 classes: step", SequenceStep(10_000, 64, 128, 10_000, 50, 64), 2),
    ("784-512-512-10 network: step", ReluStep((784, 512, 512, 10), 256), 1),
    ("8-6-4-1 network: step", SigmoidStep(32), 1),
    ("GRU 50x32, 64 to 128", Recurrent("GRU", 50, 32, 64, 128), 1),
    ("LSTM 50x32, 64 to 128", Recurrent("LSTM", 50, 32, 64, 128), 1),
    ("Linear 256x512x512", Linear(256, 512, 512), 1),
    ("cross_entropy 1024x10,000", CrossEntropy(1024, 10_000), 1),
    ("linear_cross_entropy 1024x128x10,000", LinearCrossEntropy(1024, 128, 10_000), 1),
    ("BCE with logits, 1,000,000", PointwiseLoss("binary_cross_entropy_with_logits", 10**6), 1),
    ("embedding_bag 256x64 ids, 50,000x64", BagGradient(256 * 64, 50_000, 64, 64), 1),
]


def _drawn(family: str, seed: int, threads: int) -> Iterator[tuple[Workload, int]]:
    for workload, count in shapes.draw(family, seed, threads):
        yield workload, count
        if isinstance(workload, MeanBags):
            yield BagGradient(**vars(workload)), count


def _measure(results: Results, cases: list[tuple[Row, Workload]], listed: bool) -> None:
    cases = [(row, Adapted(workload, dtype=workload.dtype)) for row, workload in cases]
    with Arena(results.settings) as arena:
        results.libraries = arena.describe()
        for row, workload in cases:
            cli.progress(row.name)
            arena.measure(row, workload, FULL if listed else sweep.GLANCE)
            results.rows.append(row)
    if not listed:
        # Small inputs go to PyTorch, so parity is the expected result and needs no second look.
        sweep.retime_suspects([case for case in cases if _loses(case[0])], results.settings)


def _loses(row: Row) -> bool:
    return not row.failure and row.speedup() < 0.93


def _parser() -> ArgumentParser:
    parser = cli.make_parser("bench.interop", __doc__)
    parser.add_argument(
        "--sweep",
        nargs="*",
        choices=FAMILIES,
        metavar="FAMILY",
        help=f"time random shapes of some or all of {', '.join(FAMILIES)}",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument(
        "--count", type=cli.positive, default=30, metavar="N", help="cases a family; default: 30"
    )
    return parser


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    results, threads = cli.begin(parser, arguments), arguments.threads
    if arguments.sweep is None:
        cases = [
            (Row("adapter", name, threads, goal, limit=results.machine.limit(work.cost())), work)
            for name, work, goal in LISTED
        ]
        _measure(results, cases, listed=True)
        return cli.finish(results, [tables.targets(results.rows, "adapter")], arguments.json)
    cases = [
        (Row(family, str(workload), count), workload)
        for family in arguments.sweep or FAMILIES
        for workload, count in islice(_drawn(family, arguments.seed, threads), arguments.count)
    ]
    _measure(results, cases, listed=False)
    sections = [tables.worst(results.rows, "adapter", 10), tables.families(results)]
    return cli.finish(results, sections, arguments.json)


if __name__ == "__main__":
    from bench import interop  # workers unpickle the workloads by this name, not from __main__

    sys.exit(interop.main())
