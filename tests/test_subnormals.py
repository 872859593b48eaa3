"""Subnormal numbers are kept in users' arithmetic, and flushed in the kernels that they slow."""

import numpy as np
import pytest
import torch as reference
from harness import threads
from test_process import run

import fastcls as torch
from fastcls import _core
from fastcls.nn import functional as F

pytestmark = pytest.mark.usefixtures("isa")

LEAST_NORMAL = np.finfo(np.float32).tiny


def subnormals_in(tensor):
    sizes = abs(tensor.detach().numpy())
    return int(((sizes > 0) & (sizes < LEAST_NORMAL)).sum())


def test_a_tiny_constant_keeps_a_logarithm_finite():
    p = torch.tensor([1.0, 0.0], requires_grad=True)
    entropy = -(p * (p + 1e-38).log()).sum()
    entropy.backward()
    assert entropy.item() == 0
    assert p.grad.tolist() == pytest.approx([-1, -np.log(1e-38)])


FORMULAS = {
    "add": lambda t, x: x + 1e-39,
    "subtract in place": lambda t, x: x.clone().sub_(1e-39),
    "multiply": lambda t, x: x * 0.5,
    "divide": lambda t, x: x / 4,
    "square": lambda t, x: (x * 1e19).square(),
    "exp": lambda t, x: (x - 90).exp(),
    "lerp": lambda t, x: t.lerp(x, 2 * x, 0.5),
    "sum": lambda t, x: x[:, :4].sum(1),
    "mean": lambda t, x: x.mean(0),
    "cumsum": lambda t, x: x[:, :4].cumsum(1),
    "prod": lambda t, x: (x[:, :2] * 1e19).prod(1),
    "norm": lambda t, x: (x[:, :4] * 1e19).norm(dim=1),
    "leaky_relu": lambda t, x: t.nn.functional.leaky_relu(-x, 0.5),
    "l1_loss": lambda t, x: t.nn.functional.l1_loss(x, -x, reduction="none"),
    "mse_loss": lambda t, x: t.nn.functional.mse_loss(x * 1e19, 0 * x, reduction="none"),
    "layer_norm": lambda t, x: t.nn.functional.layer_norm(t.eye(2), (2,), x[0, :2]),
    "embedding_bag": lambda t, x: t.nn.functional.embedding_bag(t.tensor([[0, 1]]), x),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_formulas_keep_subnormals_on_every_thread(name):
    x = np.random.default_rng(0).uniform(2e-39, 2.5e-39, (300, 400)).astype(np.float32)
    expected = FORMULAS[name](reference, reference.from_numpy(x)).numpy()
    results = []
    for count in (1, 3):
        with threads(count):
            torch.ones(200, 200) @ torch.ones(200, 200)  # which makes every thread flush
            results.append(FORMULAS[name](torch, torch.from_numpy(x)).numpy())
    assert expected.all()
    np.testing.assert_allclose(results[0], expected, rtol=1e-4)
    assert results[0].tobytes() == results[1].tobytes()


def recurrent_output(x, weight):
    layer = torch.nn.RNN(200, 200, nonlinearity="relu", bias=False)
    layer.load_state_dict({"weight_ih_l0": weight, "weight_hh_l0": torch.zeros(200, 200)})
    return layer(x.view(2, 100, 200))[0]


def weight_gradient(x, grad):
    weight = torch.zeros(200, 200, requires_grad=True)
    F.linear(x, weight).backward(grad)
    return weight.grad


def grouped_product(x, weight):
    bias = np.zeros((1, 200), np.float32)
    return _core.grouped_linear(x.numpy(), weight.numpy()[None], bias, False, 0, 0)


def sparse_product(x, table):
    ids, starts = np.tile(np.arange(200, dtype=np.int32), 200), 200 * np.arange(200)
    spans = np.stack([starts, starts + 200], 1)
    return _core.sparse_product(table.numpy(), ids, x.numpy().ravel(), spans)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("sizes", [(1e-21, 1e-21), (1e-40, 1e10)], ids=["results", "operands"])
@pytest.mark.parametrize(
    "product",
    [
        torch.matmul,
        F.linear,
        lambda a, b: a.view(4, 50, 200) @ b.expand(4, 200, 200),
        weight_gradient,
        recurrent_output,
        grouped_product,
        sparse_product,
    ],
)
def test_products_flush_on_every_thread(product, sizes, count):
    a, b = (torch.from_numpy(np.full((200, 200), size, np.float32)) for size in sizes)
    with threads(count):
        assert not product(a, b).any()


def test_decaying_moments_reach_zero():
    weight = torch.ones(100_000, requires_grad=True)
    optimizer = torch.optim.Adam([weight], betas=(0.5, 0.5))
    with threads(3):
        for size in (1e-37, 0, 0, 0):
            weight.grad = torch.full((100_000,), size, dtype=torch.float32)
            optimizer.step()
    assert not optimizer.state[weight]["exp_avg"].any()


@pytest.mark.parametrize("name", ["Adam", "RAdam", "Adamax", "Adadelta", "Adagrad", "RMSprop"])
def test_a_subnormal_eps_still_prevents_a_division_by_zero(name):
    weight = torch.ones(3, requires_grad=True)
    optimizer = getattr(torch.optim, name)([weight], eps=1e-38)
    for _ in range(7):
        weight.grad = torch.zeros(3)
        optimizer.step()
    assert weight.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "function",
    [
        torch.sigmoid,
        F.softplus,
        F.silu,
        lambda x: F.softmax(x, 1),
        lambda x: F.cross_entropy(x, torch.full((len(x),), x.size(1) - 1)),
        lambda x: F.binary_cross_entropy_with_logits(x, torch.zeros_like(x)),
    ],
)
def test_saturated_logits_make_no_subnormals_to_slow_what_follows(function):
    x = torch.linspace(-110, 0, 1000).repeat(100, 1).requires_grad_()
    with threads(3):
        y = function(x)
        y.backward(torch.ones_like(y))
    assert subnormals_in(y) == subnormals_in(x.grad) == 0


def test_threads_follow_the_flags_that_the_program_sets():
    x = torch.full((300, 400), 1e-37)
    with threads(3):
        assert (x / 100).all()
        assert reference.set_flush_denormal(True)
        try:
            flushed = x / 100
        finally:
            reference.set_flush_denormal(False)
    assert not flushed.any()


def test_a_signal_handler_keeps_subnormals_during_a_product(isa):
    script = """
    import signal, sys
    import fastcls as torch

    def handler(*_):
        print(sys.float_info.min / 4 > 0, (torch.tensor([1e-37]) / 100).item() > 0)
        sys.exit()

    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    torch.zeros(1, 1).expand(9000, 90_000) @ torch.zeros(1, 1).expand(90_000, 9000)
    """
    assert run(script, FASTCLS_ISA=isa) == "True True"


def test_threads_that_start_during_a_product_do_not_flush_for_pytorch():
    script = """
    import numpy as np, torch, fastcls
    x = fastcls.from_numpy(np.ones((300, 300), np.float32))
    x @ x  # the first parallel region of the OpenMP runtime that the two share
    tiny = torch.from_numpy(np.full(1 << 20, 2e-39, np.float32))
    print((tiny * 0.5).numpy().all())
    """
    assert run(script) == "True"
