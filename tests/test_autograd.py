"""The tape: accumulation, modes, aliasing, and refusing stale values."""

import gc
import threading
import weakref

import numpy as np
import pytest

import fastcls as torch
from fastcls import nn, optim
from fastcls.nn import functional as F


def leaf(*values):
    return torch.tensor(values, requires_grad=True)


def test_gradients_accumulate_in_the_tensor_that_the_user_holds():
    x = leaf(1.0, 2.0)
    (x * x).sum().backward()
    held = x.grad
    (x * 3).sum().backward()
    assert x.grad is held
    assert held.tolist() == [5, 7]


@pytest.mark.parametrize("retain_graph", [False, True])
def test_a_gradient_that_passes_through_views_is_still_the_leafs_own(retain_graph):
    a, b, held = leaf(1.0, 2.0), leaf(1.0, 2.0), torch.tensor([[7.0, 7.0]])
    hooked = a.view(1, 2)
    hooked.register_hook(lambda grad: held)
    for output, expected in [
        (lambda: (a.clone().view(1, 2) + b.view(1, 2)).exp().log().sum(), [1, 1]),
        (lambda: F.mse_loss(a.view(2, 1), torch.zeros(2, 1)), [1, 2]),
        (lambda: a.expand(3, 2).clone().sum(), [3, 3]),
        (lambda: (hooked * 2).sum(), [7, 7]),
    ]:
        loss = output()
        for _ in range(1 + retain_graph):
            a.grad = b.grad = None
            loss.backward(retain_graph=retain_graph)
            assert a.grad.tolist() == pytest.approx(expected)
            a.grad.zero_()
            assert b.grad is None or b.grad.tolist() == pytest.approx(expected)
    assert held.tolist() == [[7, 7]]


def test_leaves_share_no_gradient_memory():
    a, b, start = leaf(1.0), leaf(1.0), torch.tensor([2.0])
    (a + b).backward(start)
    a.grad.zero_()
    start.zero_()
    assert b.grad.tolist() == [2]


def test_retain_graph():
    x = leaf([1.0, 2.0])
    loss = F.cross_entropy(x, [0])
    loss.backward(retain_graph=True)
    once = x.grad.clone()
    x.grad.zero_()
    loss.backward()
    assert torch.equal(x.grad, once)
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        loss.backward()


def test_a_view_of_a_parameter_serves_many_steps():
    x = leaf(1.0)
    state = x.expand(3)
    for _ in range(2):
        (state * 2).sum().backward()
    assert x.grad.item() == 12


@pytest.mark.parametrize(
    "change",
    [
        lambda layer, x: x.add_(1),
        lambda layer, x: x[0].zero_(),
        lambda layer, x: x.T.__setitem__(0, 1),
        lambda layer, x: x.scatter_(1, [[0]], 1),
        lambda layer, x: torch.from_numpy(x.numpy()).mul_(2),
        lambda layer, x: next(layer.parameters()).data.mul_(2),
        lambda layer, x: next(layer.parameters()).detach().clamp_(0, 1),
        lambda layer, x: nn.init.ones_(next(layer.parameters())),
        lambda layer, x: layer.load_state_dict(layer.state_dict()),
        lambda layer, x: optim.SGD(layer.parameters()).step(),
    ],
)
@pytest.mark.parametrize(
    "make", [lambda: nn.Linear(40, 40), lambda: nn.GRUCell(40, 2), lambda: nn.LayerNorm(40)]
)
def test_stale_values_are_refused_and_no_gradient_changes(make, change):
    layer, after, x = make(), leaf(1.0), torch.randn(30, 40)
    layer(x).sum().backward()
    loss = (layer(x) * after).sum()
    change(layer, x)
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()
    assert after.grad is None


def test_changed_ids_and_outputs_are_stale_too():
    ids = torch.tensor([0, 1])
    loss = nn.Embedding(2, 2)(ids).sum()
    ids.zero_()
    y = leaf(1.0).sigmoid()
    y += 1
    for output in (loss, y):
        with pytest.raises(RuntimeError, match="changed in place"):
            output.backward()


def test_changes_to_what_backward_does_not_need_are_allowed():
    x = leaf(1.0, 2.0)
    y = x + 1
    z = y * 3
    y += 10
    z.sum().backward()
    assert x.grad.tolist() == [3, 3]


@pytest.mark.parametrize(
    "write", [lambda x: x.add_(1), lambda x: x[0].zero_(), lambda x: x.relu_()]
)
def test_a_leaf_is_changed_in_place_only_off_the_tape(write):
    x = leaf(-1.0)
    with pytest.raises(RuntimeError, match="no_grad"):
        write(x)
    assert x.item() == -1
    with torch.no_grad():
        write(x)
    assert (x.item(), x.is_leaf, x.requires_grad) == (0, True, True)


def test_backward_needs_a_gradient_and_a_graph():
    with pytest.raises(RuntimeError, match="needs a `gradient`"):
        (leaf(1.0, 2.0) * 2).backward()
    with pytest.raises(RuntimeError, match="none that requires"):
        torch.ones(1).backward()


def test_modes():
    x = leaf(1.0)

    @torch.no_grad()
    def steps():
        yield (x * 2).requires_grad

    assert not torch.no_grad(lambda: x * 2)().requires_grad
    assert [(tracked, torch.is_grad_enabled()) for tracked in steps()] == [(False, True)]
    with torch.inference_mode():
        assert not (x * 2).requires_grad
        with torch.enable_grad():
            assert (x * 2).requires_grad
    with torch.set_grad_enabled(False):
        assert not (x * 2).requires_grad
    assert torch.is_grad_enabled()


def test_no_grad_is_per_thread():
    x, seen = leaf(1.0), []
    with torch.no_grad():
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()
    assert seen == [True]


def test_a_dropped_graph_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        x = np.ones((4, 2, 3), np.float32)
        alive = weakref.ref(x)
        output, _ = nn.LSTM(3, 2)(torch.from_numpy(x))
        output[0].mul_(2)
        del x
        assert alive() is not None
        del output, _
        assert alive() is None
    finally:
        gc.enable()


def test_a_very_deep_graph():
    x = y = leaf(1.0)
    for _ in range(50_000):
        y = y + x
    y.backward()
    del y
    assert x.grad.item() == 50_001


def test_grad_leaves_dot_grad_alone():
    x, unused = leaf(3.0), leaf(1.0)
    by_x, by_unused = torch.autograd.grad(x * x, [x, unused], allow_unused=True)
    assert (by_x.item(), by_unused, x.grad) == (6, None, None)


@pytest.mark.parametrize(
    "function",
    [torch.log, torch.abs, torch.sign, lambda x: x**3, lambda x: (x * 1).clamp_(0, 5)],
)
def test_an_output_that_the_slope_does_not_read_may_be_changed(function):
    x = leaf(2.0)
    (expected,) = torch.autograd.grad(function(x) * 3, x)
    function(x).mul_(3).backward()
    assert torch.equal(x.grad, expected)


def test_the_input_of_a_frozen_layer_may_be_changed():
    x = leaf(1.0, 2.0)
    hidden = x * 1
    output = F.linear(hidden, torch.ones(1, 2))
    hidden += 1
    output.backward()
    assert x.grad.tolist() == [1, 1]


def test_a_view_from_off_the_tape_takes_no_recorded_write():
    base = leaf(1.0, 2.0) * 1
    with torch.no_grad():
        view = base[0]
    assert not view.requires_grad
    with pytest.raises(RuntimeError, match="made under no_grad"):
        view.mul_(2)


@pytest.mark.parametrize("tie", [lambda data: data, lambda data: data.t()])
def test_parameters_that_share_memory_both_get_their_update(tie):
    a = nn.Parameter(torch.ones(300, 300))
    b = nn.Parameter(tie(a.data))
    (a.sum() + 2 * b.sum()).backward()
    optim.SGD([a, b], 0.125).step()
    assert a.unique().tolist() == [0.625]


def test_a_slice_keeps_the_bounds_that_it_had():
    x, start = leaf(1.0, 2.0), torch.tensor(0)
    part = x[start : start + 1]
    start += 1
    part.sum().backward()
    assert x.grad.tolist() == [1, 0]


def test_a_leaf_frozen_after_the_forward_pass_gets_no_gradient():
    x = leaf(1.0)
    y = x * 2
    x.requires_grad = False
    y.backward()
    assert x.grad is None
