"""Time unchanged PyTorch programs with `fastcls.interop.torch.enable()` and without it."""

import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from typing import Any

from bench import cli, shapes, sweep, tables
from bench.arena import Arena, Pace
from bench.catalog import MODELS, Metric
from bench.contestants import BASELINE, MODEL_PEERS, SUBJECT
from bench.records import Results, Row, mean_speedup, measured
from bench.workloads import data
from bench.workloads.base import Cost, Library, Module, Tensor, Trial, Workload
from bench.workloads.embedding import MeanBags
from bench.workloads.images import LeNet, ResNet, SmallCNN
from bench.workloads.models import MLP, Inference
from bench.workloads.sequences import LSTMClassifier, TextCNN, Transformer

PACE = Pace(warm_up=0.2, turn=0.08, rounds=7, fewest_rounds=3)
LEAST = 0.95  # the speed-up that no row should fall under


@dataclass(frozen=True)
class Routed(Workload):
    """A workload that the fastcls process runs as stock PyTorch does, with the routes enabled."""

    inner: Workload

    @property
    def takes_images(self) -> bool:  # type: ignore[override]
        return self.inner.takes_images

    def build(self, lib: Library) -> Trial:
        if lib.name == "fastcls":
            threads, lib = lib.torch.get_num_threads(), Library("torch", stock=True)
            lib.torch.set_num_threads(threads)
            import_module("fastcls.interop.torch").enable()
        return self.inner.build(lib)

    def cost(self) -> Cost:
        return self.inner.cost()


@dataclass(frozen=True)
class FineTuning(Transformer):
    """transformers' BERT with a classifier's head, on sentences of several lengths, with AdamW."""

    def network(self, lib: Library) -> Module:
        transformers = import_module("transformers")
        config = transformers.BertConfig(
            vocab_size=self.vocabulary,
            hidden_size=self.width,
            num_hidden_layers=self.layers,
            num_attention_heads=self.heads,
            intermediate_size=self.inner,
            num_labels=self.classes,
        )
        lengths = self.length - lib.torch.arange(self.batch) % (self.length // 2)
        mask = (lib.torch.arange(self.length) < lengths[:, None]).long()

        class Network(lib.nn.Module):  # type: ignore[name-defined, misc]
            def __init__(self) -> None:
                super().__init__()
                self.bert = transformers.BertForSequenceClassification(config)

            def forward(self, ids: Tensor) -> Tensor:
                return self.bert(input_ids=ids, attention_mask=mask).logits

        return Network()

    def make_optimizer(self, lib: Library, module: Module) -> Any:
        return lib.optim.AdamW(module.parameters(), lr=2e-5, fused=not lib.stock)


@dataclass(frozen=True)
class BagGradient(MeanBags):
    """nn.EmbeddingBag with its dense gradient, which is where a route takes it over."""

    def build(self, lib: Library) -> Trial:
        layer = lib.seeded(lib.nn.EmbeddingBag(self.rows, self.width), self.dtype)
        bags = lib.tensor(self.bags())
        upstream = lib.tensor(data.upstream((len(bags), self.width), self.dtype))
        return lib.backward(lambda: layer(bags), [layer.weight], upstream)


# The sizes of sentence-transformers/all-MiniLM-L6-v2, which the 6-layer transformer has too.
MINILM = FineTuning(**vars(replace(MODELS["6-layer transformer"][0], classes=2)))
OTHER_SIZES: dict[str, Workload] = {
    "LeNet-5, batch 8": LeNet(batch=8),
    "small CNN, 16 and 32 filters, batch 128": SmallCNN(batch=128, filters=(16, 32)),
    "ResNet-8, width 32, batch 32": ResNet(batch=32, width=32, blocks=1),
    "text CNN, length 200, batch 16": TextCNN(batch=16, length=200),
    "2-layer transformer, length 256, batch 4": Transformer(batch=4, length=256),
    "3-layer transformer, width 256, batch 8": Transformer(
        batch=8, length=32, width=256, layers=3, heads=8, inner=1024, activation="gelu"
    ),
    "MLP 64-64-32-10, batch 32": MLP(batch=32, widths=(64, 64, 32)),
    "LSTM 32 to 64, batch 16": LSTMClassifier(batch=16, length=50, features=32, hidden=64),
}
GROUPS: dict[str, dict[str, Workload]] = {
    "models": {name: model for name, (model, _) in MODELS.items()},
    "sizes": OTHER_SIZES,
    "transformers": {"MiniLM fine-tuning, transformers": MINILM},
    "prediction": {f"predict {name}": Inference(model) for name, (model, _) in MODELS.items()},
}


def _drawn(family: str, seed: int, threads: int) -> Iterator[tuple[Workload, int]]:
    for workload, count in shapes.draw(family, seed, threads):
        yield workload, count
        if isinstance(workload, MeanBags):
            yield BagGradient(**vars(workload)), count


def _measure(
    results: Results, cases: list[tuple[Row, Workload]], pace: Pace, peers: tuple[str, ...] = ()
) -> None:
    with Arena(results.settings, peers) as arena:
        results.libraries = arena.describe()
        for row, workload in cases:
            cli.progress(row.name)
            arena.measure(row, workload, pace, peers)
            results.rows.append(row)


def _table(rows: list[Row]) -> str:
    """Milliseconds a step and both speed-ups, with a geometric mean after each group."""
    lines = [
        "| Step | Routed, ms | Stock PyTorch, ms | Speed-up | At its best, ms | Speed-up | Of the limit |",  # noqa: E501
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for group in GROUPS:
        own = [row for row in measured(rows) if row.group == group]
        for row in own:
            cells = [row.name, tables.figure(1e3 * row.seconds(SUBJECT))]
            for rival in (BASELINE, row.best_pytorch()):
                cells += [tables.figure(1e3 * row.seconds(rival)), f"{row.speedup(rival):.2f}x"]
            lines.append(f"| {' | '.join(cells)} | {row.share():.0%} |")
        if len(own) > 1:
            stock, best = mean_speedup(own, lambda _: BASELINE), mean_speedup(own, Row.best_pytorch)
            lines.append(f"| **Geometric mean** | | | **{stock:.2f}x** | | **{best:.2f}x** | |")
    return "\n".join(lines)


def _time_models(results: Results, groups: list[str]) -> list[str]:
    threads, limit = results.settings.threads, results.machine.limit
    cases: list[tuple[Row, Workload]] = [
        (Row(group, name, threads, LEAST, Metric.OVER_BEST, limit(work.cost())), Routed(work))
        for group in groups
        for name, work in GROUPS[group].items()
    ]
    _measure(results, cases, PACE, MODEL_PEERS)
    return [_table(results.rows)]


def _sweep(results: Results, families: list[str], seed: int, count: int) -> list[str]:
    cases: list[tuple[Row, Workload]] = [
        (Row(family, str(work), threads), Routed(work, dtype=work.dtype))
        for family in families
        for work, threads in islice(_drawn(family, seed, results.settings.threads), count)
    ]
    _measure(results, cases, sweep.GLANCE)
    suspects = [(row, work) for row, work in cases if not row.failure and row.speedup() < LEAST]
    sweep.retime_suspects(suspects, results.settings)
    return [tables.worst(results.rows, "routed", 10), tables.families(results)]


def _parser() -> ArgumentParser:
    parser = cli.make_parser("bench.interop", __doc__)
    parser.add_argument(
        "--groups", nargs="+", choices=GROUPS, help="default: all whose libraries are installed"
    )
    parser.add_argument(
        "--sweep",
        nargs="*",
        choices=shapes.FAMILIES,
        metavar="FAMILY",
        help=f"instead time random shapes of some or all of {', '.join(shapes.FAMILIES)}",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument(
        "--count", type=cli.positive, default=30, metavar="N", help="cases a family; default: 30"
    )
    return parser


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    groups = arguments.groups or [
        group for group in GROUPS if group != "transformers" or find_spec(group)
    ]
    cli.require(parser, {"transformers"} & {*groups})
    results = cli.begin(parser, arguments)
    if arguments.sweep is None:
        sections = _time_models(results, groups)
    else:
        families = arguments.sweep or list(shapes.FAMILIES)
        sections = _sweep(results, families, arguments.seed, arguments.count)
    return cli.finish(results, sections, arguments.json)


if __name__ == "__main__":
    from bench import interop  # workers unpickle the workloads by this name, not from __main__

    sys.exit(interop.main())
