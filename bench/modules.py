"""Time what a script does around its steps, beside PyTorch: building, state, schedules, loading."""

import collections
import copy
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bench import cli, sweep, tables
from bench.arena import Arena
from bench.records import Row
from bench.workloads.base import Cost, Library, Trial, Workload


@dataclass(frozen=True)
class Snippet(Workload):
    """Times the expression `timed` after `setup`, and compares the list `checked` after one run."""

    setup: str
    timed: str
    checked: str

    def build(self, lib: Library) -> Trial:
        names: dict[str, Any] = {
            "t": lib.torch,
            "nn": lib.nn,
            "data": lib.submodule("utils.data"),
            "schedules": lib.submodule("optim.lr_scheduler"),
            "deepcopy": copy.deepcopy,
            "last": lambda items: collections.deque(items, 1)[0],
        }
        lib.torch.manual_seed(0)
        exec(self.setup, names)
        step = eval(f"lambda: {self.timed}", names)
        return Trial(step, lambda: eval(self.checked, names | {"result": step()}))

    def cost(self) -> Cost:
        return Cost(0, 0)  # no limit is worked out for these


Cases = Iterator[tuple[str, Snippet]]


def _building() -> Cases:
    for layer in [
        *["Linear(8, 6)", "Linear(2048, 2048)", "Embedding(50, 8)", "Embedding(50_000, 100)"],
        *["LSTM(64, 128, 2)", "BatchNorm1d(64)"],
    ]:
        yield layer, Snippet("", f"nn.{layer}", "[*result.parameters()]")
    for shape in ("16, 16", "1024, 512"):
        for call in [
            *["zeros_(w)", "xavier_uniform_(w)", "kaiming_normal_(w)"],
            *["trunc_normal_(w, std=0.02)", "orthogonal_(w)"],
        ]:
            yield f"{call} {shape}", Snippet(f"w = t.empty({shape})", f"nn.init.{call}", "[w]")


def _state() -> Cases:
    for depth, width in [(2, 16), (100, 16), (3, 1024)]:
        setup = (
            f"block = lambda: [nn.Linear({width}, {width}), nn.BatchNorm1d({width}), nn.ReLU()]\n"
            f"m = nn.Sequential(*[layer for _ in range({depth}) for layer in block()])\n"
            "saved = deepcopy(m.state_dict())"
        )
        for timed in [
            *["m.state_dict()", "m.load_state_dict(saved)", "deepcopy(saved)", "deepcopy(m)"],
            *["m.eval()", "[*m.named_parameters()]", "[m[i] for i in range(len(m))]"],
        ]:
            yield f"{timed} {depth}x{width}", Snippet(setup, timed, "[*m.state_dict().values()]")


def _optimizers() -> Cases:
    for optimizer in [
        "SGD(ps, momentum=0.9, weight_decay=1e-4, fused=True)",
        "Adam(ps, weight_decay=1e-4, amsgrad=True, fused=True)",
        *(f"{name}(ps, fused=True)" for name in ("AdamW", "Adagrad")),
        *(f"{name}(ps, foreach=True)" for name in ("RAdam", "Adamax", "Adadelta", "RMSprop")),
    ]:
        for count, size in [(4, 64), (300, 64), (2, 10**6)]:
            setup = (
                f"ps = [t.randn({size}, requires_grad=True) for _ in range({count})]\n"
                f"for p in ps: p.grad = t.randn({size})\n"
                f"o = t.optim.{optimizer}"
            )
            yield f"{optimizer} {count}x{size}", Snippet(setup, "o.step()", "ps")


def _schedules() -> Cases:
    for schedule in [
        *["StepLR(o, 30)", "CosineAnnealingLR(o, 10**9)", "OneCycleLR(o, 1, 10**9)"],
        *["CyclicLR(o, 0.1, 1)", "CosineAnnealingWarmRestarts(o, 10)"],
    ]:
        setup = f"o = t.optim.SGD([t.ones(1)], 0.1); s = schedules.{schedule}; o.step()"
        yield schedule, Snippet(setup, "s.step()", "[t.tensor(s.get_last_lr())]")


def _loading() -> Cases:
    for width in (16, 8192):
        for sample in ["x[i], y[i]", "a[i], i", "t.tensor(a[i]), t.tensor(i)"]:
            setup = (
                f"x, y = t.rand(512, {width}), t.arange(512); a = x.numpy()\n"
                "class Rows(data.Dataset):\n"
                "    def __len__(self): return 512\n"
                f"    def __getitem__(self, i): return {sample}\n"
                "loader = data.DataLoader(Rows(), 64, shuffle=True)"
            )
            yield f"samples of {sample}, width {width}", Snippet(setup, "last(loader)", "result")
    for count in (100, 300_000):
        setup = f"ids = list(range({count})); weights = t.rand({count})"
        for timed in [
            "last(data.RandomSampler(ids))",
            "last(data.SubsetRandomSampler(ids))",
            "last(data.WeightedRandomSampler(weights, len(ids)))",
            "data.random_split(ids, [0.8, 0.2])[0][0]",
        ]:
            yield f"{timed} {count}", Snippet(setup, timed, "[t.tensor(result)]")


GROUPS = {
    "building": _building,
    "state": _state,
    "optimizers": _optimizers,
    "schedules": _schedules,
    "loading": _loading,
}


def main() -> int:
    parser = cli.make_parser("bench.modules", __doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    arguments = parser.parse_args()
    results = cli.begin(parser, arguments)
    with Arena(results.settings) as arena:
        results.libraries = arena.describe()
        for group in arguments.groups:
            for name, snippet in GROUPS[group]():
                cli.progress(name)
                results.rows.append(Row(group, name, arguments.threads))
                arena.measure(results.rows[-1], snippet, sweep.GLANCE)
    worst = tables.worst(results.rows, arguments.subject, 25)
    return cli.finish(results, [worst, tables.families(results)], arguments.json)


if __name__ == "__main__":
    from bench import modules  # workers unpickle the workloads by this name, not from __main__

    sys.exit(modules.main())
