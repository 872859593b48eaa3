"""Whole PyTorch models under `accelerate`, with the thresholds that users get."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn.utils import parametrizations, prune  # noqa: E402

import fastcls  # noqa: E402
from fastcls.interop import torch as adapter  # noqa: E402

TESTS = Path(__file__).parent


@pytest.fixture(autouse=True)
def seeded_torch():
    torch.manual_seed(0)


@pytest.fixture
def wide():
    """A model and a batch that are large enough for the kernels."""
    return nn.Sequential(nn.Linear(128, 128), nn.ReLU(inplace=True)), torch.randn(128, 128)


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=120)


def test_small_inputs_go_to_pytorch_and_large_ones_to_the_kernels():
    for rows, expected in [(4, "NllLossBackward0"), (4096, "KernelBackward")]:
        logits = torch.randn(rows, 10, requires_grad=True)
        assert adapter.cross_entropy(logits, torch.randint(10, (rows,))).grad_fn.name() == expected
    layer = adapter.accelerate(nn.Linear(128, 128))
    assert layer(torch.randn(2, 128)).grad_fn.name() == "AddmmBackward0"
    assert layer(torch.randn(128, 128)).grad_fn.name() == "KernelBackward"


def test_parameters_keys_hooks_and_optimizers_stay(wide):
    model, x = wide
    plain, calls = copy.deepcopy(model), []
    optimizers = [torch.optim.SGD(m.parameters(), 0.1, momentum=0.9) for m in (model, plain)]
    model[0].register_forward_hook(lambda *_: calls.append("module"))
    model[0].weight.register_hook(lambda _: calls.append("weight"))
    assert adapter.accelerate(adapter.accelerate(model)) is model
    for _ in range(3):
        for module, optimizer in zip((model, plain), optimizers, strict=True):
            optimizer.zero_grad()
            module(x).square().mean().backward()
            optimizer.step()
    assert calls == ["module", "weight"] * 3
    assert repr(model) == repr(plain)
    torch.testing.assert_close(model.state_dict(), plain.state_dict())


def test_copies_stay_accelerated_and_restore_undoes_it(wide):
    model, x = wide
    adapter.accelerate(model)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin[0](x).grad_fn.name() == "KernelBackward"
    assert type(adapter.restore(model)[0]) is nn.Linear
    assert b"fastcls" not in pickle.dumps(model)


def test_subclasses_and_other_libraries_are_left_alone():
    class Own(nn.Linear):
        pass

    assert type(adapter.accelerate(Own(2, 2))) is Own
    with pytest.raises(TypeError, match=r"fastcls.nn.linear.Linear, not a torch.nn.Module"):
        adapter.accelerate(fastcls.nn.Linear(2, 2))


@pytest.mark.parametrize(
    "change", [parametrizations.weight_norm, lambda m, name: prune.l1_unstructured(m, name, 0.5)]
)
def test_weights_that_are_computed_before_each_call(change):
    plain, x = nn.GRU(3, 4), torch.randn(5, 2, 3)
    models = [change(m, "weight_hh_l0") for m in (adapter.accelerate(copy.deepcopy(plain)), plain)]
    for model in models:
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(2):
            model(x)[0].sum().backward()
            optimizer.step()
    torch.testing.assert_close(*(model.state_dict() for model in models))


def _autocast(model, x):
    with torch.autocast("cpu"):
        return model(x)


def _forward_mode(model, x):
    with torch.autograd.forward_ad.dual_level():
        return torch.autograd.forward_ad.unpack_dual(
            model(torch.autograd.forward_ad.make_dual(x, x))
        ).tangent


TRANSFORMS = {
    "autocast": _autocast,
    "forward mode": _forward_mode,
    "vmap": lambda model, x: torch.vmap(model)(x[None]),
    "grad": lambda model, x: torch.func.grad(lambda x: model(x).sum())(x),
    "compile": lambda model, x: torch.compile(model, backend="eager", fullgraph=True)(x),
    "export": lambda model, x: torch.export.export(model, (x,)).module()(2 * x),
    "fx": lambda model, x: torch.fx.symbolic_trace(model)(x),
    "trace": lambda model, x: torch.jit.trace(model, x)(2 * x),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "error::torch.jit.TracerWarning")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_see_pytorchs_own_operations(name, wide):
    model, x = wide
    expected = TRANSFORMS[name](model, x)
    assert torch.equal(TRANSFORMS[name](adapter.accelerate(model), x), expected)


@pytest.mark.parametrize("order", ["torch, fastcls", "fastcls, torch"])
def test_either_import_order_keeps_the_thread_counts_apart(order):
    script = f"""
import {order}
before = torch.get_num_threads(), fastcls.get_num_threads()
from fastcls.interop.torch import accelerate
assert (torch.get_num_threads(), fastcls.get_num_threads()) == before
layer, x = accelerate(torch.nn.Linear(256, 256)), torch.randn(256, 256)
for theirs, ours in (1, 2), (2, 1):
    torch.set_num_threads(theirs)
    fastcls.set_num_threads(ours)
    torch.testing.assert_close(layer(x), x @ layer.weight.T + layer.bias)
    print(torch.get_num_threads(), fastcls.get_num_threads())
"""
    assert python("-c", script).split() == ["1", "2", "2", "1"]


def test_distributed_data_parallel_matches_one_process(tmp_path):
    output = python(TESTS / "interop_ddp.py", tmp_path / "store", GLOO_SOCKET_IFNAME="lo")
    assert output.count("matches") == 2


def test_example():
    lines = python(TESTS.parent / "examples" / "accelerate_pytorch.py", "--steps", 3).splitlines()
    plain, fast = (float(line.split("loss ")[1].split(",")[0]) for line in lines)
    assert fast == pytest.approx(plain, abs=1e-3)
