"""Optimizers and clipping against PyTorch, with dense gradients and with rows."""

import copy

import numpy as np
import pytest
import torch
from harness import assert_close, threads

import fastcls
from fastcls.ops.rows import RowGradient

OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"weight_decay": 0.1, "maximize": True}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    ("Adam", {}),
    ("Adam", {"betas": (0.5, 0.6), "amsgrad": True, "eps": 1e-3}),
    ("Adam", {"weight_decay": 0.1, "maximize": True}),
    ("AdamW", {}),
    ("AdamW", {"weight_decay": 0.3, "amsgrad": True}),
    ("RAdam", {"weight_decay": 0.1}),
    ("RAdam", {"weight_decay": 0.3, "decoupled_weight_decay": True, "maximize": True}),
    ("Adamax", {}),
    ("Adamax", {"betas": (0.5, 0.6), "eps": 1e-3, "weight_decay": 0.1, "maximize": True}),
    ("Adadelta", {}),
    ("Adadelta", {"rho": 0.5, "eps": 0.1, "weight_decay": 0.1, "maximize": True}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "maximize": True}),
    ("Adagrad", {"weight_decay": 0.1}),
    ("RMSprop", {}),
    ("RMSprop", {"momentum": 0.5, "weight_decay": 0.1}),
    ("RMSprop", {"centered": True, "alpha": 0.9}),
    ("RMSprop", {"centered": True, "momentum": 0.5, "maximize": True}),
    ("SparseAdam", {}),
    ("SparseAdam", {"betas": (0.5, 0.6), "eps": 1e-2, "maximize": True}),
]
every_optimizer = pytest.mark.parametrize(("name", "options"), OPTIMIZERS, ids=str)


class Run:
    """A table, a transposed matrix and a bias that is sometimes unused, in two groups."""

    def __init__(self, t, name, options, dtype=np.float64):
        rng = np.random.default_rng(0)
        arrays = [rng.normal(size=(3000, 19)), rng.normal(size=(19, 70)).T, rng.normal(size=70)]
        self.t, self.sparse = t, name == "SparseAdam"
        self.parameters = [
            t.nn.Parameter(t.from_numpy(a.astype(np.float32).astype(dtype))) for a in arrays
        ]
        groups = [{"params": self.parameters[:1]}, {"params": self.parameters[1:], "lr": 0.003}]
        self.optimizer = getattr(t.optim, name)(
            groups[: 1 if self.sparse else 2], lr=0.01, **options
        )

    def backward(self, step):
        t, (table, matrix, bias) = self.t, self.parameters
        ids = t.from_numpy(np.random.default_rng(step).integers(0, 3000, 900))
        rows = t.nn.functional.embedding(ids, table, sparse=self.sparse)
        ((rows - 9).square().sum() + (matrix - 9).square().sum()).mul(0.1).backward()
        if step % 2:
            (bias - 9).square().sum().backward()

    def train(self, steps, between=lambda run: None):
        for step in steps:
            self.optimizer.zero_grad()
            self.backward(step)
            between(self)
            self.optimizer.step()
        return [p.detach().numpy() for p in self.parameters]


@every_optimizer
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-13)])
def test_matches_pytorch(name, options, dtype, tolerance, isa):
    ours, theirs = Run(fastcls, name, options, dtype), Run(torch, name, options)
    for a, b in zip(ours.train(range(6)), theirs.train(range(6)), strict=True):
        assert_close(a, b, tolerance)


@every_optimizer
def test_same_bits_at_any_thread_count_and_after_reading_the_gradient(name, options):
    expected = Run(fastcls, name, options, np.float32).train(range(3))
    for count, between in [(1, lambda run: run.parameters[0].grad), (3, id), (8, id)]:
        with threads(count):
            actual = Run(fastcls, name, options, np.float32).train(range(3), between)
        assert all(map(np.array_equal, actual, expected))


@every_optimizer
@pytest.mark.parametrize("source", [fastcls, torch], ids=["fastcls", "torch"])
def test_resumes_from_a_state_dict(name, options, source):
    first, second = Run(source, name, options), Run(fastcls, name, options)
    for parameter, values in zip(second.parameters, first.train(range(3)), strict=True):
        parameter.data.copy_(values)
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    for a, b in zip(second.train(range(3, 6)), first.train(range(3, 6)), strict=True):
        assert_close(a, b, 0 if source is fastcls else 1e-13)


@pytest.mark.parametrize(
    "clip",
    [
        lambda utils, parameters: utils.clip_grad_norm_(parameters, 0.5),
        lambda utils, parameters: utils.clip_grad_norm_(parameters, 1e9),
        lambda utils, parameters: utils.clip_grad_norm_(parameters, 0.5, 1),
        lambda utils, parameters: utils.clip_grad_norm_(parameters, 0.5, "inf"),
        lambda utils, parameters: utils.clip_grad_value_(parameters, 1.7) or 0.0,
    ],
)
def test_clipping_matches_pytorch_and_keeps_rows(clip):
    runs = [Run(t, "SGD", {}) for t in (fastcls, torch)]
    for run in runs:
        run.backward(0)
        run.backward(1)
    assert_close(*(clip(run.t.nn.utils, run.parameters) for run in runs), 1e-12)
    assert isinstance(runs[0].parameters[0]._leaf.grad, RowGradient)
    for ours, theirs in zip(*(run.parameters for run in runs), strict=True):
        assert_close(ours.grad, theirs.grad, 1e-12)


def test_radam_matches_pytorch_once_its_steps_are_adaptive():
    runs = [Run(t, "RAdam", {"betas": (0.5, 0.9), "eps": 1e-3}) for t in (fastcls, torch)]
    for a, b in zip(*(run.train(range(20)) for run in runs), strict=True):
        assert_close(a, b, 1e-13)


def test_zeroed_gradients_keep_momentum_going():
    results = []
    for t in (fastcls, torch):
        run = Run(t, "SGD", {"momentum": 0.9})
        run.train([1])
        run.optimizer.zero_grad(set_to_none=False)
        run.optimizer.step()
        results.append(run.train([]))
    for a, b in zip(*results, strict=True):
        assert_close(a, b, 1e-13)


def test_a_closure_and_a_copied_optimizer():
    x = fastcls.nn.Parameter(fastcls.ones(1))
    y, optimizer = copy.deepcopy((x, fastcls.optim.SGD([x], 0.25)))
    with fastcls.no_grad():
        assert optimizer.step(lambda: (y * y).backward() or "loss") == "loss"
    assert (x.item(), y.item()) == (1, 0.5)


@pytest.mark.parametrize("value", [[], 0.5, fastcls.tensor(0.5)])
def test_a_state_that_the_kernel_cannot_use_is_refused(value):
    optimizer = fastcls.optim.Adam([fastcls.ones(2, requires_grad=True)])
    with pytest.raises(ValueError, match="exp_avg of parameter 0"):
        optimizer.load_state_dict({**optimizer.state_dict(), "state": {0: {"exp_avg": value}}})
    assert not optimizer.state


@pytest.mark.parametrize(
    "name", ["SGD", "Adam", "AdamW", "RAdam", "Adamax", "Adadelta", "Adagrad", "RMSprop"]
)
def test_pytorchs_defaults_are_accepted_and_differentiable_is_refused(name):
    options = getattr(torch.optim, name)([torch.ones(1)]).defaults
    if name == "AdamW":
        del options["decoupled_weight_decay"]
    kind, params = getattr(fastcls.optim, name), [fastcls.ones(1, requires_grad=True)]
    assert kind(params, **options).defaults == kind(params).defaults
    with pytest.raises(ValueError, match=f"{name}: differentiable=True is not supported"):
        kind(params, differentiable=True)


@every_optimizer
@pytest.mark.parametrize("steps_before", [0, 2])
def test_loading_a_state_dict_from_before_later_steps_matches_pytorch(name, options, steps_before):
    results = []
    for t in (fastcls, torch):
        run = Run(t, name, options)
        run.train(range(steps_before))
        saved = run.optimizer.state_dict()
        for _ in range(2):
            run.train(range(2))
            # On the second load, PyTorch's SparseAdam would mix an old count with new moments.
            if not (t is torch and run.sparse and steps_before):
                run.optimizer.load_state_dict(saved)
        results.append(run.train(range(2)))
    for a, b in zip(*results, strict=True):
        assert_close(a, b, 1e-13)


@every_optimizer
def test_a_snapshot_can_be_loaded_again_and_again(name, options):
    run, results = Run(fastcls, name, options), []
    run.train(range(2))
    weights, snapshot = copy.deepcopy((run.parameters, run.optimizer.state_dict()))
    for _ in range(2):
        run.optimizer.load_state_dict(snapshot)
        for parameter, weight in zip(run.parameters, weights, strict=True):
            parameter.data.copy_(weight.detach())
        results.append(copy.deepcopy(run.train(range(2))))
    assert all(map(np.array_equal, *results))


LATER_CHANGES = {
    "a group that the caller holds": """
group = {"params": [p]}; o = t.optim.SGD([group], 0.1); group["lr"] = 0.3
""",
    "a momentum buffer that is dropped": """
o = t.optim.SGD([p], 0.1, 0.9, 0.5); step(); del o.state[p]["momentum_buffer"]
""",
    "a momentum buffer of None": """
o = t.optim.SGD([p], 0.1, 0.9, 0.5)
o.load_state_dict({**o.state_dict(), "state": {0: {"momentum_buffer": None}}})
""",
    "an empty state": """
o = t.optim.Adam([p], 0.1); o.load_state_dict({**o.state_dict(), "state": {0: {}}})
""",
    "the options of Adam in AdamW": """
o = t.optim.AdamW([p]); o.load_state_dict(t.optim.Adam([p], 0.1, weight_decay=0.5).state_dict())
""",
    "the keys that a schedule added": """
o = t.optim.SGD([p], 0.1); saved = o.state_dict(); t.optim.lr_scheduler.OneCycleLR(o, 1, 9)
o.load_state_dict(saved); t.optim.lr_scheduler.LambdaLR(o, lambda i: 1)
""",
    "the state of a subclass": """
class Own(t.optim.Optimizer):
    def step(self):
        state = self.state[p]
        state.setdefault("past", []).append(p.grad.clone())
        self.state["calls"] = self.state.get("calls", 0) + 1
        p.data -= sum(state["past"]) * len(state) * self.state["calls"] / 100
o = Own([p], {}); step(); o.load_state_dict(deepcopy(o.state_dict()))
""",
    "the length of a cosine wave": """
o = t.optim.SGD([p], 0.1); s = t.optim.lr_scheduler.CosineAnnealingWarmRestarts(o, 2)
for i in range(6): step(); s.step(); s.T_mult = 3 if i > 2 else 1
""",
    "the floor of a plateau schedule": """
o = t.optim.SGD([p], 0.1); s = t.optim.lr_scheduler.ReduceLROnPlateau(o, patience=0)
s.min_lrs = [0.05]; s.step(1); s.step(1)
""",
    "a list in a schedule's state": """
class Own(t.optim.lr_scheduler.LRScheduler):
    def get_lr(self):
        vars(self).setdefault("seen", []).append(0)
        return [0.1 / len(self.seen)]
o = t.optim.SGD([p]); s = Own(o); saved = s.state_dict(); step(); s.step()
s.load_state_dict(saved); s.step()
""",
}


@pytest.mark.parametrize("text", LATER_CHANGES.values(), ids=LATER_CHANGES)
def test_steps_after_a_change_match_pytorch(text):
    start = (
        "p = t.nn.Parameter(t.ones(2, dtype=t.float64))\n"
        "def step(): p.grad = p.detach() * 2; o.step()"
    )
    results = []
    for t in (fastcls, torch):
        names = {"t": t, "deepcopy": copy.deepcopy}
        exec(f"{start}{text}step(); step()", names)
        results.append(names["p"].detach())
    assert_close(*results, 1e-13)
