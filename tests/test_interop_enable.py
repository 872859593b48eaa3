"""A program cannot tell that `enable` is on, apart from rounding and the draws of dropout."""

import copy
import itertools
import os
import pickle
import sys
import threading
import traceback
from contextlib import nullcontext
from functools import partial

import pytest

torch = pytest.importorskip("torch")

from routed import assert_same, outcome, routed, tensors  # noqa: E402
from torch import nn  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402
from torch.nn import functional as F  # noqa: E402
from torch.nn.utils import rnn  # noqa: E402
from torch.overrides import TorchFunctionMode  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from fastcls.interop import torch as adapter  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")


@pytest.fixture(autouse=True)
def seeded_torch():
    torch.manual_seed(0)


def leaf(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def check(function, inputs=(), *names, order=1, gradient_strides=True):
    """Compare `function()` with routing off and on, where it must take the routes in `names`."""
    torch.manual_seed(1)
    expected = outcome(function, inputs, order)
    with routed() as taken:
        torch.manual_seed(1)
        actual = outcome(function, inputs, order)
    assert_same(actual, expected, gradient_strides)
    assert taken.keys() >= set(names)
    return taken


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(2, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.GELU(), nn.MaxPool2d(2)
        )
        self.gru = nn.GRU(4, 3, batch_first=True)
        self.norm = nn.LayerNorm(3)
        self.head = nn.Linear(3, 5)

    def forward(self, x):
        states, _ = self.gru(self.features(x).view(-1, 4, 4))
        logits = self.head(self.norm(states[:, -1]))
        return F.cross_entropy(logits, torch.arange(3, device=x.device), reduction="none")


def _autocast(model, x):
    with torch.autocast("cpu"):
        return model.float()(x.float()).double()


def _forward_mode(model, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(model(forward_ad.make_dual(x, x))).tangent.detach()


def _inference(model, x):
    with torch.inference_mode():
        y = model(x)
    assert y.is_inference()
    return y.clone()


def _in_thread(model, x):
    results = []
    thread = threading.Thread(target=lambda: results.append(model(x)))
    thread.start()
    thread.join()
    return results


def _with_graph_breaks(model, x):
    torch.compiler.reset()
    return torch.compile(model, backend="aot_eager")(x)


class Tagged(torch.Tensor):
    pass


def _subclass(model, x):
    y = model(x.as_subclass(Tagged))
    assert type(y) is Tagged
    return y.as_subclass(torch.Tensor)


USES = {
    "plain": lambda model, x: model(x),
    "autocast": _autocast,
    "forward mode": _forward_mode,
    "inference mode": _inference,
    "thread": _in_thread,
    "subclass": _subclass,
    "negative bit": lambda model, x: model(x._neg_view()),
    "expanded": lambda model, x: model(x[:1].expand(3, -1, -1, -1)),
    "meta": lambda model, x: torch.tensor(model.to("meta")(x.to("meta")).shape),
    "grad": lambda model, x: torch.func.grad(lambda x: model(x).sum())(x),
    "vmap": lambda model, x: torch.vmap(model.features)(x[None]),
    "jacobian": lambda model, x: torch.autograd.functional.jacobian(model, x, vectorize=True),
    "checkpoint": lambda model, x: checkpoint(model, x, use_reentrant=False),
    "compile": _with_graph_breaks,
    "export": lambda model, x: torch.export.export(model, (x,)).module()(2 * x),
    "script": lambda model, x: torch.jit.script(model)(x),
    "trace": lambda model, x: torch.jit.trace(model, x)(2 * x),
    "pickle": lambda model, x: pickle.loads(pickle.dumps(model))(x),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", USES)
def test_uses_of_a_model(name):
    model, x = Network().double(), leaf(3, 2, 4, 4)
    if name == "autocast":  # bfloat16 would magnify the rounding of the layers that stay float32
        model = nn.Sequential(nn.Flatten(2), nn.GRU(16, 3).requires_grad_(False))
        model.register_forward_hook(lambda module, inputs, outputs: outputs[0])
        x = x.detach()
    check(lambda: USES[name](copy.deepcopy(model), x), x, gradient_strides=False)


def test_second_derivatives_of_a_model():
    model, x = Network().double(), leaf(3, 2, 4, 4)
    routes = ("convolution", "gru.input", "cross_entropy_loss", "native_layer_norm", "mm")
    check(lambda: model(x), (x, *model.parameters()), *routes, order=2, gradient_strides=False)


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize("bias", [False, True])
def test_second_derivatives_of_packed_sequences(kind, bias):
    layer, x = kind(2, 3, 2, bias=bias, bidirectional=True).double(), leaf(3, 2, 2)
    run = lambda: layer(rnn.pack_padded_sequence(x, [2, 3], enforce_sorted=False))  # noqa: E731
    assert check(run, (x, *layer.parameters()), order=2, gradient_strides=False)


def test_modes_see_the_same_calls():
    model, x = Network().double(), leaf(3, 2, 4, 4)

    def record(self, function, types, arguments=(), options=None):
        seen.append(function)
        return function(*arguments, **(options or {}))

    for base, method in [
        (TorchFunctionMode, "__torch_function__"),
        (TorchDispatchMode, "__torch_dispatch__"),
    ]:
        runs = []
        for context in (nullcontext, routed):
            runs.append(seen := [])
            with context(), type("Recorder", (base,), {method: record})():
                torch.autograd.grad(model(x).sum(), x)
        assert runs[0] == runs[1]


def test_compiled_dropout_keeps_its_own_form():
    from torch._dynamo.backends.common import aot_autograd

    def traced():
        graphs = []
        backend = aot_autograd(fw_compiler=lambda graph, _: graphs.append(graph.code) or graph)
        torch.compiler.reset()
        torch.compile(lambda x: F.dropout(x), backend=backend)(leaf(4))
        return graphs

    expected = traced()
    with routed():
        assert traced() == expected


def layouts(*shape):
    """Images of one shape: row-major, channels last, cut from each of those, and transposed."""
    wide = torch.randn(*shape[:-1], 2 * shape[-1])
    images = [wide[..., ::2].contiguous(), wide[..., ::2], wide[..., ::2].mT.contiguous().mT]
    last = partial(torch.clone, memory_format=torch.channels_last)
    return [x.detach() for x in (*images, last(images[0]), last(wide)[..., ::2])]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(2, 4, 3, 5), (2, 1, 4, 4), (2, 4, 1, 1), (1, 4, 1, 6)])
def test_strides_of_image_layers(shape, dtype):
    channels = shape[1]
    layers = [
        nn.Conv2d(channels, 4, 3, padding=1),
        nn.Conv2d(channels, 1, 1),
        nn.Conv2d(channels, 4, 1, stride=9),
        nn.Conv2d(channels, channels, 3, padding=1, groups=channels),
        nn.Conv2d(channels, channels, 3, padding=2, dilation=2),
        *[nn.BatchNorm2d(channels), nn.BatchNorm2d(channels).eval(), nn.GroupNorm(1, channels)],
        *[nn.MaxPool2d(3, 2, 1, return_indices=True), nn.AvgPool2d(3, 2, 1)],
        *[nn.AdaptiveMaxPool2d(1), nn.AdaptiveAvgPool2d(2)],
        *[nn.LayerNorm(shape[-1]), nn.Softmax(1), nn.GELU()],
    ]
    layers += [copy.deepcopy(layer).to(memory_format=torch.channels_last) for layer in layers[:5]]
    cases = [
        (layer.to(dtype), x.to(dtype).requires_grad_())
        for layer, x in itertools.product(layers, layouts(*shape))
        # In float64 PyTorch joins a convolution's groups with `cat`, which can give other strides
        # to axes of length 1.
        if dtype is torch.float32 or getattr(layer, "groups", 1) == 1 or shape[2:] != (1, 1)
    ]

    def outcomes():
        return [outcome(partial(layer, x), (x, *layer.parameters())) for layer, x in cases]

    expected = outcomes()
    with routed():
        actual = outcomes()
    for (layer, x), ours, theirs in zip(cases, actual, expected, strict=True):
        try:
            assert_same(ours, theirs)
        except AssertionError as error:
            error.add_note(f"{layer} on strides {x.stride()}")
            raise


def test_a_window_of_zeros_leaves_the_next_relu_closed():
    layer, x = nn.Conv1d(128, 128, 3), torch.randn(8, 128, 64)
    nn.init.zeros_(layer.bias)
    x[..., 15:] = 0
    check(lambda: layer(x).relu(), layer.bias, "convolution")


@pytest.mark.parametrize("transposed", [False, True])
def test_attention_with_masked_rows(transposed):
    inputs = [leaf(2, 5, 3, 4).transpose(1, 2) if transposed else leaf(2, 3, 5, 4) for _ in "qkv"]
    mask = torch.rand(2, 1, 5, 5) < 0.6
    mask[0, 0, 1] = False
    run = partial(F.scaled_dot_product_attention, *inputs, mask)
    check(run, inputs, "_scaled_dot_product_flash_attention_for_cpu_backward")


@pytest.mark.parametrize("settings", [(2,), (5,), (3, 2, 1, 2, True)])
def test_max_pooling_over_time_at_prediction(settings):
    x = torch.randn(2, 3, 5)
    x[0, 1, 2] = float("nan")
    inputs = (x, x[0], x.mT.contiguous().mT)
    check(lambda: [F.max_pool1d(each, *settings) for each in inputs], (), "max_pool1d")


def test_a_transformer_layer_at_prediction():
    for activation in ("relu", "gelu"):
        layer = nn.TransformerEncoderLayer(8, 2, 16, activation=activation, batch_first=True)
        check(torch.no_grad()(partial(layer.eval(), torch.randn(2, 3, 8))), (), "_addmm_activation")


RANDOM = {
    "dropout": lambda x: F.dropout(x.sin().transpose(0, 2), 0.3),
    "scaled_dot_product_attention": lambda x: F.scaled_dot_product_attention(
        x, x.sin(), x.cos(), torch.ones(3, 3, dtype=torch.bool).tril(), 0.3
    ),
}


@pytest.mark.parametrize("name", RANDOM)
def test_dropout_follows_the_seed_through_checkpoints_and_second_derivatives(name):
    def seeded(function, x, seed=0):
        torch.manual_seed(seed)
        return function(x)

    x, function = leaf(2, 2, 3, 2), RANDOM[name]
    strides = function(x).stride()
    with routed() as taken:
        first = outcome(lambda: seeded(function, x), x)
        assert taken[name] and first[0][0].stride() == strides
        assert not torch.equal(first[0][0], function(x))
        assert not torch.equal(first[0][0], seeded(function, x, 1))
        again = partial(checkpoint, function, use_reentrant=False)
        assert_same(outcome(lambda: seeded(again, x), x), first)
        assert_same(outcome(lambda: seeded(again, x), x, order=2)[:2], first, False)
        assert torch.autograd.gradcheck(partial(seeded, function), x, fast_mode=True)
        assert torch.autograd.gradgradcheck(partial(seeded, function), x, fast_mode=True)


def test_dropout_drops_its_share_and_other_draws_are_pytorchs():
    with routed():
        y = F.dropout(torch.ones(10_000), 0.2)
    assert y.unique().tolist() == [0, 1.25] and y.mean().item() == pytest.approx(1, abs=0.02)
    check(lambda: torch.empty(10_000).bernoulli_(0.3))


def test_second_derivatives_allow_an_edit_of_dropouts_input():
    def run(add):
        torch.manual_seed(0)
        hidden = x.sin()
        return add(hidden, F.dropout(hidden)).square()

    x = leaf(4, 3)
    with routed():
        assert_same(*[outcome(partial(run, add), x, 2) for add in (torch.Tensor.add_, torch.add)])


def test_a_dropout_mask_does_not_depend_on_the_gradients_layout():
    x = torch.ones(2, 4, 3, 5, requires_grad=True)
    with routed():
        y = F.dropout(x)
        for ones in layouts(*x.shape):
            assert torch.equal(torch.autograd.grad(y, x, ones.fill_(1), retain_graph=True)[0], y)


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_a_nan_in_a_loss(reduction):
    x = torch.tensor([1, torch.nan, -1], requires_grad=True)
    check(lambda: F.l1_loss(x, torch.zeros(3), reduction=reduction), x)


def test_special_values_in_products():
    values = torch.tensor([1e-40, float("inf"), float("nan"), 0.0, -2.0])
    a, b = values[:, None], torch.tensor([[1e10, 0.0, 1.0]])
    expected = a @ b, torch.addmm(values[2], a, b, beta=0)
    with routed() as taken:
        actual = a @ b, torch.addmm(values[2], a, b, beta=0)
    assert taken == {"mm": 1, "addmm": 1}
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def test_tensors_stay_ordinary():
    x, weight = torch.randn(4, 4), leaf(4, 4, dtype=torch.float32)
    with routed():
        y = x @ weight
        y.mul_(2).sum().backward()
        assert y._base is None and (x._version, y._version) == (0, 1)
        for tensor in (x, y.detach(), weight.grad):
            tensor.untyped_storage().resize_(1000)
        out = torch.empty(0)
        assert torch.mm(x, x, out=out) is out and out.shape == (4, 4)


def test_logits_may_be_edited_after_the_loss():
    x, labels = leaf(4, 3), torch.tensor([0, 1, 2, 0])

    def run():
        loss = F.cross_entropy(logits := x + 1, labels)
        logits.detach().zero_()
        return loss

    check(run, x, "cross_entropy_loss")
    with routed(), pytest.raises(RuntimeError, match="modified by an inplace operation"):
        torch.autograd.grad(run(), x, create_graph=True)


@pytest.mark.parametrize(
    "text",
    [
        *["x @ x.double()", "x @ x.long()", "x @ x[:2]", "torch.mm(x[0], x)", "torch.bmm(x, x)"],
        *["torch.addmm(x[:2], x, x)", "x.softmax(2)", "F.gelu(x, approximate='some')"],
        *["F.conv1d(x[None], x[None, :2])", "F.conv1d(x[None], x[None], stride=0)"],
        *["F.max_pool2d(x[None], 4)", "F.layer_norm(x, [3], x)", "torch.dropout(x, 2, True)"],
        *["F.cross_entropy(x, torch.arange(1, 4))", "F.cross_entropy(x, torch.arange(3).int())"],
        *["F.binary_cross_entropy(x + 2, x)", "F.mse_loss(x.long(), x.long())"],
        *["F.binary_cross_entropy(x * torch.nan, x)", "torch.mm(x, x[0])", "torch.mm(x, x[None])"],
    ],
)
def test_errors_are_pytorchs(text):
    def error():
        with pytest.raises((RuntimeError, IndexError, ValueError)) as caught:
            eval(text, {"torch": torch, "F": F, "x": torch.rand(3, 3)})
        frames = traceback.extract_tb(caught.tb)
        return caught.type, str(caught.value), [frame.name for frame in frames]

    expected = error()
    with routed():
        assert error() == expected


OPTIMIZERS = [
    "SGD(lr=0.1)",
    "SGD(lr=0.1, momentum=0.9, dampening=0.1, weight_decay=0.1)",
    "SGD(lr=0.1, momentum=0.9, nesterov=True, maximize=True)",
    "Adam(weight_decay=0.1)",
    "AdamW(amsgrad=True, maximize=True)",
    "Adadelta(weight_decay=0.1)",
    "Adagrad(lr_decay=0.1, initial_accumulator_value=0.1)",
    "RMSprop()",
    "RMSprop(centered=True)",
    "RMSprop(momentum=0.9, centered=True, weight_decay=0.1)",
]


def three_steps(text, change=lambda grad: grad):
    images = torch.randn(2, 3, 2, 2).double().to(memory_format=torch.channels_last)
    parameters = [leaf(5, dtype=torch.float32), leaf(), leaf(0, 2), images.requires_grad_()]
    optimizer = eval(f"torch.optim.{text.replace('(', '(parameters, ', 1)}")
    for _ in range(3):
        for parameter in parameters:
            parameter.grad = change(torch.randn_like(parameter))
        optimizer.step()
    stale = parameters[0].square().sum()
    optimizer.step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()
    return [x.detach() for x in tensors((parameters, optimizer.state_dict()["state"]))]


@pytest.mark.parametrize("text", OPTIMIZERS)
def test_optimizers(text):
    assert check(partial(three_steps, text)).total() >= 3


def test_what_the_optimizers_kernels_lack_goes_to_pytorch():
    assert not check(partial(three_steps, "Adam(lr=torch.tensor(0.1))"))
    assert not check(partial(three_steps, "Adam(eps=0.0)"))
    assert not check(partial(three_steps, "Adam(foreach=True)"))
    assert not check(partial(three_steps, "Adam()", torch._neg_view))
    assert not check(partial(three_steps, "SGD()", lambda x: x.to_sparse() if x.dim() else x))


@pytest.mark.parametrize("name", ["Adam", "RMSprop", "Adagrad"])
@pytest.mark.parametrize("tie", [lambda x: x, lambda x: x.detach().T], ids=["twice", "transposed"])
def test_optimizers_with_shared_weights(name, tie):
    def run():
        parameters = [x := leaf(3, 2), tie(x)]
        optimizer = getattr(torch.optim, name)(parameters, lr=0.1)
        for _ in range(2):
            for parameter in parameters:
                parameter.grad = torch.randn_like(parameter)
            optimizer.step()
        return x.detach(), optimizer.state_dict()["state"]

    check(run)


@pytest.mark.parametrize("data", [torch.ones(1).expand(3), torch.ones(4), torch.ones(3).double()])
def test_a_parameter_that_an_optimizer_cannot_update(data):
    x = leaf(3, dtype=torch.float32)
    x.grad = torch.ones(3)
    optimizer = torch.optim.Adam([x])
    with routed():
        optimizer.step()
        x.data = data
        x.grad = torch.ones_like(x)
        with pytest.raises(RuntimeError):
            optimizer.step()
    assert x.eq(1).all()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_an_optimizer_can_be_scripted_and_compiled():
    module = sys.modules["torch.optim.sgd"]

    def descend(x: torch.Tensor, grad: torch.Tensor):
        buffers: list[torch.Tensor | None] = [None]
        module.sgd(
            [x],
            [grad],
            buffers,
            weight_decay=0.0,
            momentum=0.0,
            lr=0.1,
            dampening=0.0,
            nesterov=False,
            maximize=False,
        )

    def run():
        x = leaf(3)
        x.grad = torch.ones_like(x)
        torch.jit.script(descend)(x.detach(), x.grad)
        torch.compiler.reset()
        torch.compile(torch.optim.Adam([x]).step, backend="eager")()
        return x.detach()

    with routed():
        actual = run()
    torch.manual_seed(0)
    torch.testing.assert_close(actual, run())


def test_loader_workers_fork_after_the_kernels_have_run():
    x = torch.randn(256, 256)
    loader = torch.utils.data.DataLoader(
        [x, -x], None, num_workers=1, collate_fn=lambda x: x @ x, multiprocessing_context="fork"
    )
    check(lambda: [x @ x, *loader], (), "mm")


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads as Linux does")
def test_the_thread_count_is_pytorchs():
    def count_new_threads(threads):
        torch.set_num_threads(threads)
        before = set(os.listdir("/proc/self/task"))
        x @ x
        counts.append(len(set(os.listdir("/proc/self/task")) - before))

    x, counts, before = torch.randn(256, 256), [], torch.get_num_threads()
    with routed():
        for threads in (1, 7):
            # Each new thread starts an OpenMP team of its own.
            thread = threading.Thread(target=count_new_threads, args=[threads])
            thread.start()
            thread.join()
    torch.set_num_threads(before)
    assert counts[0] == 0 and counts[1] > 0


def test_disable_leaves_no_trace():
    def state():
        tables = [torch._C._dispatch_dump_table(f"aten::{name}") for name in ("mm", "dropout")]
        update = sys.modules["torch.optim.adam"].adam
        return tables, dict(torch.ops.aten.dropout.default.py_kernels), update

    before = state()
    adapter.enable()
    adapter.enable()
    assert state() != before
    adapter.disable()
    adapter.disable()
    assert state() == before
