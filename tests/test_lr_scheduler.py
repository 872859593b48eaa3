"""Schedules give PyTorch's rates and momenta, and resume exactly."""

import inspect
import io
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastcls
from fastcls.optim import lr_scheduler

pytestmark = pytest.mark.filterwarnings("ignore:Detected call of")

STEPS = 30
METRICS = [1, 0.9, 0.9, 0.95, 0.89999, math.nan, 0.9, 0.5, *[0.6, 0.7, 1.2] * 8]
CYCLE = {"base_lr": 0.01, "max_lr": 1.0, "step_size_up": 3}
CASES = [
    ("StepLR", {"step_size": 4}),
    ("StepLR", {"step_size": 1, "gamma": 0.9}),
    ("MultiStepLR", {"milestones": [9, 0, 3, 3], "gamma": 0.5}),
    ("ExponentialLR", {"gamma": 0.8}),
    ("LambdaLR", {"lr_lambda": lambda step: 1 / (1 + step)}),
    ("LambdaLR", {"lr_lambda": [lambda step: step // 5, math.sqrt]}),
    ("MultiplicativeLR", {"lr_lambda": lambda step: 1 - step / 100}),
    ("ConstantLR", {}),
    ("PolynomialLR", {"total_iters": 20, "power": 2}),
    ("CosineAnnealingWarmRestarts", {"T_0": 4}),
    ("CosineAnnealingWarmRestarts", {"T_0": 4, "T_mult": 2, "eta_min": 0.01}),
    ("CyclicLR", {"base_lr": 0.01, "max_lr": [0.1, 1.0], "step_size_up": 4}),
    (
        "CyclicLR",
        {**CYCLE, "step_size_down": 5, "mode": "triangular2", "max_momentum": [0.9, 0.95]},
    ),
    ("CyclicLR", {**CYCLE, "mode": "exp_range", "gamma": 0.9, "cycle_momentum": False}),
    ("CyclicLR", {**CYCLE, "scale_fn": lambda cycle: 1 / cycle}),
    ("CyclicLR", {**CYCLE, "scale_fn": lambda step: 1 / (1 + step), "scale_mode": "iterations"}),
    ("LinearLR", {}),
    ("LinearLR", {"start_factor": 1.0, "end_factor": 0.0, "total_iters": 20}),
    ("CosineAnnealingLR", {"T_max": 30}),
    ("CosineAnnealingLR", {"T_max": 7, "eta_min": 0.01}),
    ("CosineAnnealingLR", {"T_max": 1}),
    ("OneCycleLR", {"max_lr": 1.0, "total_steps": 31}),
    ("OneCycleLR", {"max_lr": [1.0, 0.2], "epochs": 8, "steps_per_epoch": 4, "three_phase": True}),
    ("OneCycleLR", {"max_lr": 1.0, "total_steps": 40, "anneal_strategy": "linear"}),
    ("OneCycleLR", {"max_lr": 1.0, "total_steps": 40, "cycle_momentum": False, "pct_start": 0.0}),
    ("OneCycleLR", {"max_lr": 1.0, "total_steps": 40, "base_momentum": [0.5, 0.6]}),
    ("ReduceLROnPlateau", {"patience": 1}),
    ("ReduceLROnPlateau", {"mode": "max", "patience": 2, "cooldown": 2, "min_lr": [0.01, 0.0]}),
    ("ReduceLROnPlateau", {"patience": 0, "threshold": 0.2, "threshold_mode": "abs", "eps": 1e-3}),
]


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def new_optimizer(library=fastcls, name="SGD"):
    a, b = (library.zeros(1, requires_grad=True) for _ in range(2))
    return getattr(library.optim, name)([{"params": [a]}, {"params": [b], "lr": 0.5}], lr=0.1)


def new_schedule(name, options, optimizer, library=fastcls):
    return getattr(library.optim.lr_scheduler, name)(optimizer, **options)


def trace(schedules, start=0, stop=STEPS):
    """Return each group's rate and momentum before each step."""
    rows = []
    for step in range(start, stop):
        groups = schedules[0].optimizer.param_groups
        assert schedules[-1].get_last_lr() == [group["lr"] for group in groups]
        rows.append([(g["lr"], g["betas"][0] if "betas" in g else g["momentum"]) for g in groups])
        for schedule in schedules:
            schedule.step(*[METRICS[step]] * ("Plateau" in type(schedule).__name__))
    return rows


def assert_agree(torch, cases, optimizer_name="SGD", stop=STEPS):
    traces = []
    for library in (fastcls, torch):
        optimizer = new_optimizer(library, optimizer_name)
        traces.append(trace([new_schedule(*case, optimizer, library) for case in cases], 0, stop))
    np.testing.assert_allclose(*traces, rtol=1e-10, atol=1e-15)


@pytest.mark.parametrize("optimizer", ["SGD", "Adam"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_values_match_pytorch(torch, case, optimizer):
    assert_agree(torch, [case], optimizer)


def mixes(cases):
    """PyTorch's CyclicLR overwrites the momenta that its OneCycleLR keeps, so not both."""
    lists = st.lists(st.sampled_from(cases), min_size=2, max_size=3)
    return lists.filter(lambda mix: not {"CyclicLR", "OneCycleLR"} <= {name for name, _ in mix})


@given(mixes(CASES))
def test_several_schedules_on_one_optimizer_match_pytorch(torch, cases):
    assert_agree(torch, cases)


@pytest.mark.parametrize("name", lr_scheduler.__all__)
def test_signatures_match_pytorch(torch, name):
    ours, theirs = (
        [(p.name, p.default) for p in inspect.signature(getattr(module, name)).parameters.values()]
        for module in (lr_scheduler, torch.optim.lr_scheduler)
    )
    assert ours == theirs


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_resumes_from_a_file(case):
    schedule, file = new_schedule(*case, new_optimizer()), io.BytesIO()
    trace([schedule], 0, 11)
    fastcls.save([schedule.optimizer.state_dict(), schedule.state_dict()], file)
    optimizer_state, schedule_state = fastcls.load(io.BytesIO(file.getvalue()))

    optimizer = new_optimizer()
    resumed = new_schedule(*case, optimizer)
    optimizer.load_state_dict(optimizer_state)
    resumed.load_state_dict(schedule_state)
    assert trace([resumed], 11) == trace([schedule], 11)


@pytest.mark.parametrize("name, options", [case for case in CASES if "Plateau" not in case[0]])
def test_last_epoch_matches_pytorch(torch, name, options):
    traces = []
    for library in (fastcls, torch):
        optimizer = new_optimizer(library)
        trace([new_schedule(name, options, optimizer, library)], 0, 3)
        traces.append(
            trace([new_schedule(name, {**options, "last_epoch": 2}, optimizer, library)], 3)
        )
    np.testing.assert_allclose(*traces, rtol=1e-10, atol=1e-15)


@pytest.mark.filterwarnings("ignore:The epoch parameter")
@pytest.mark.parametrize("case", [case for case in CASES if "Plateau" not in case[0]])
def test_jumping_to_a_step_matches_pytorch(torch, case):
    ours, theirs = (new_schedule(*case, new_optimizer(t), t) for t in (fastcls, torch))
    for epoch in (9, 3, 25, 0, 4.5):
        ours.step(epoch)
        theirs.step(epoch)
        np.testing.assert_allclose(ours.get_last_lr(), theirs.get_last_lr(), 1e-10, 1e-15)


def in_turn(library, optimizer, cases, **options):
    parts = [new_schedule(*case, optimizer, library) for case in cases]
    return library.optim.lr_scheduler.SequentialLR(
        optimizer, parts, [5, 12][: len(parts) - 1], **options
    )


def at_once(library, optimizer, cases):
    parts = [new_schedule(*case, optimizer, library) for case in cases]
    return library.optim.lr_scheduler.ChainedScheduler(parts)


@given(st.sampled_from([in_turn, at_once]), mixes([c for c in CASES if "Plateau" not in c[0]]))
def test_combined_schedules_match_pytorch_and_resume(torch, combine, cases):
    ours, theirs, resumed = (combine(t, new_optimizer(t), cases) for t in (fastcls, torch, fastcls))
    first, file = trace([ours], 0, 8), io.BytesIO()
    fastcls.save(ours.state_dict(), file)
    resumed.optimizer.load_state_dict(ours.optimizer.state_dict())
    resumed.load_state_dict(fastcls.load(io.BytesIO(file.getvalue())))
    np.testing.assert_allclose(first + trace([resumed], 8), trace([theirs]), 1e-10, 1e-15)


def test_combined_schedules_nest_and_start_late():
    cases = [("LinearLR", {}), ("ExponentialLR", {"gamma": 0.8})]
    for combine in (in_turn, at_once):
        optimizer = new_optimizer()
        inner = [combine(fastcls, optimizer, cases) for _ in range(2)]
        nested = lr_scheduler.SequentialLR(optimizer, inner, [15])
        assert trace([nested]) == 2 * trace([combine(fastcls, new_optimizer(), cases)], 0, 15)
    late = in_turn(fastcls, new_optimizer(), cases, last_epoch=6)
    assert trace([late], 7) == trace([in_turn(fastcls, new_optimizer(), cases)])[7:]


def test_warm_restarts_start_late():
    options = {"T_0": 2, "T_mult": 2}
    whole = lr_scheduler.CosineAnnealingWarmRestarts(new_optimizer(), **options)
    expected = trace([whole])
    late = lr_scheduler.CosineAnnealingWarmRestarts(whole.optimizer, last_epoch=8, **options)
    assert trace([late], 9) == expected[9:]


def test_parts_that_cannot_be_combined_are_named():
    optimizer = new_optimizer()
    step = lr_scheduler.StepLR(optimizer, 1)
    for other, milestones, message in [
        (step, [], "milestones is"),
        (lr_scheduler.StepLR(new_optimizer(), 1), [3], r"schedulers\[1\] belongs to another"),
        (lr_scheduler.ReduceLROnPlateau(optimizer), [3], "needs a metric"),
    ]:
        with pytest.raises(ValueError, match=message):
            lr_scheduler.SequentialLR(optimizer, [step, other], milestones)


def test_a_constant_factor_of_zero_ends():
    schedule = lr_scheduler.ConstantLR(new_optimizer(), 0, 2)
    assert [row[1][0] for row in trace([schedule], 0, 4)] == [0, 0, 0.5, 0.5]


def test_a_subclass_gives_only_get_lr():
    class WarmUp(lr_scheduler.LRScheduler):
        def get_lr(self):
            return [base * min(1, self.last_epoch / 2) for base in self.base_lrs]

    assert [row[1][0] for row in trace([WarmUp(new_optimizer())], 0, 4)] == [0, 0.25, 0.5, 0.5]


def test_one_cycle_stays_within_its_bounds_and_then_refuses():
    for total_steps in range(1, 12):  # PyTorch divides by 0 at 10, and ends below 0
        schedule = lr_scheduler.OneCycleLR(
            new_optimizer(), 1.0, total_steps, pct_start=0.1, anneal_strategy="linear"
        )
        rates = [row[0][0] for row in trace([schedule], 0, total_steps)] + schedule.get_last_lr()
        assert all(0 < rate <= 1 for rate in rates)
        with pytest.raises(ValueError, match=f"all {total_steps} steps"):
            schedule.step()


@pytest.mark.parametrize("mode", ["min", "max"])
def test_a_negative_metric_can_reach_a_plateau(mode):
    schedule = lr_scheduler.ReduceLROnPlateau(new_optimizer(), mode, factor=0.5, patience=1)
    for _ in range(3):
        schedule.step(fastcls.tensor(-2.0))
    assert schedule.get_last_lr() == [0.05, 0.25]


@pytest.mark.parametrize(
    "name, options, message",
    [
        ("StepLR", {"step_size": 0}, "step_size is 0"),
        ("StepLR", {"step_size": 1, "last_epoch": 3}, "initial_lr"),
        ("ExponentialLR", {"gamma": -1}, "gamma is -1"),
        ("LambdaLR", {"lr_lambda": [abs]}, "one per group"),
        ("LinearLR", {"start_factor": 0}, "start_factor is 0"),
        ("CosineAnnealingLR", {"T_max": 0}, "T_max is 0"),
        ("OneCycleLR", {"max_lr": 1}, "give total_steps"),
        ("OneCycleLR", {"max_lr": 1, "total_steps": 9, "pct_start": 30}, "pct_start is 30"),
        ("OneCycleLR", {"max_lr": 1, "total_steps": 9}, "Adagrad has no momentum"),
        ("CyclicLR", CYCLE, "Adagrad has no momentum"),
        ("CyclicLR", {**CYCLE, "mode": "square"}, "mode is 'square'"),
        ("CosineAnnealingWarmRestarts", {"T_0": 0}, "T_0 is 0"),
        ("ReduceLROnPlateau", {"factor": 1}, "factor is 1"),
        ("ReduceLROnPlateau", {"mode": "least"}, "mode is 'least'"),
    ],
)
def test_a_bad_setting_is_named_and_changes_nothing(name, options, message):
    optimizer = new_optimizer(name="Adagrad")
    before = optimizer.state_dict()
    with pytest.raises(ValueError, match=message):
        new_schedule(name, options, optimizer)
    assert optimizer.state_dict() == before


@pytest.mark.parametrize("key", ["optimizer", "step"])
def test_a_state_cannot_replace_the_optimizer_or_a_method(key):
    optimizer = fastcls.optim.SGD([fastcls.ones(1, requires_grad=True)])
    schedule = fastcls.optim.lr_scheduler.StepLR(optimizer, 1)
    with pytest.raises(ValueError, match=key):
        schedule.load_state_dict({"last_epoch": 7, key: 0})
    schedule.step()
    assert schedule.last_epoch == 1


def test_a_state_without_the_derived_settings_loads():
    waves = lr_scheduler.CosineAnnealingWarmRestarts(new_optimizer(), 4)
    waves.load_state_dict({"T_0": 2, "T_mult": 2, "last_epoch": 7})
    assert (waves.T_cur, waves.T_i) == (1, 8)
    plateau = lr_scheduler.ReduceLROnPlateau(new_optimizer())
    plateau.load_state_dict({"min_lr": 0.5})
    assert plateau.min_lrs == [0.5, 0.5]
