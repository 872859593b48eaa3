"""The adapted operations and modules against PyTorch's own, with the kernels taking every size."""

import contextlib
import copy
import itertools
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from routed import assert_same, outcome  # noqa: E402
from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402
from torch.nn.utils import rnn  # noqa: E402
from torch.utils._pytree import tree_leaves  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from fastcls.interop import torch as adapter  # noqa: E402

REDUCTIONS = ["mean", "sum", "none"]


@pytest.fixture(autouse=True)
def every_size(monkeypatch):
    torch.manual_seed(0)
    for name in adapter.THRESHOLDS:
        monkeypatch.setitem(adapter.THRESHOLDS, name, 0)


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def unit(*shape):
    return 0.1 + 0.8 * torch.rand(shape, dtype=torch.float64)


def floats(output):
    return [x for x in tree_leaves(output) if torch.is_tensor(x) and x.is_floating_point()]


def on_kernels(output):
    nodes = [floats(output)[0].grad_fn]
    while nodes:
        if (node := nodes.pop()) is not None:
            if node.name() == "KernelBackward":
                return True
            nodes += [parent for parent, _ in node.next_functions]
    return False


def values_and_gradients(run, leaves):
    torch.manual_seed(1)
    outputs = floats(run())
    generator = torch.Generator().manual_seed(2)
    upstream = [torch.randn(y.shape, dtype=y.dtype, generator=generator) for y in outputs]
    return outputs, torch.autograd.grad(outputs, leaves, upstream)


def check(ours, theirs, leaves, kernels=True, gradcheck=True):
    assert on_kernels(ours()) == kernels
    expected = values_and_gradients(theirs, leaves)
    torch.testing.assert_close(values_and_gradients(ours, leaves), expected)
    with torch.no_grad():
        torch.manual_seed(1)
        torch.testing.assert_close(floats(ours()), expected[0])
    if kernels and gradcheck:  # which perturbs the leaves in place
        assert torch.autograd.gradcheck(lambda *_: tuple(floats(ours())), leaves)


def check_function(name, *arguments, kernels=True, gradcheck=True, **options):
    leaves = [x for x in floats((arguments, options)) if x.requires_grad]
    ours, theirs = (getattr(module, name) for module in (adapter, F))
    check(
        lambda: ours(*arguments, **options),
        lambda: theirs(*arguments, **options),
        leaves,
        kernels,
        gradcheck,
    )


def check_module(module, *inputs, prepare=lambda x: x, dtype=torch.float64, **options):
    module.to(dtype)
    fast = adapter.accelerate(copy.copy(module))  # shares the parameters
    leaves = [x for x in (*floats(inputs), *module.parameters()) if x.requires_grad]
    first, *rest = inputs
    check(
        lambda: fast(prepare(first), *rest),
        lambda: module(prepare(first), *rest),
        leaves,
        **options,
    )


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("plain", [False, True])
def test_cross_entropy_alone_and_with_a_linear_layer(reduction, soft, plain):
    options = {"reduction": reduction}
    if not plain:
        options |= {"weight": unit(4), "label_smoothing": 0.2}
    target = unit(5, 4) if soft else torch.tensor([0, 3, -100, 1, 3])
    x, weight, bias = leaf(5, 3), leaf(4, 3), None if plain else leaf(4)
    check_function("linear_cross_entropy", x, weight, target, linear_bias=bias, **options)
    check_function("cross_entropy", leaf(5, 4), target.requires_grad_(soft), **options)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_cross_entropy_of_other_shapes(reduction):
    labels = torch.randint(4, (2, 3))
    check_function("cross_entropy", leaf(4), labels[0, 0], reduction=reduction)
    check_function("cross_entropy", leaf(2, 4, 3), labels, reduction=reduction, kernels=False)
    x = leaf(2, 3, 4)
    for target in (labels, unit(2, 4, 3)):
        check(
            lambda t=target: adapter.cross_entropy(x.mT, t, reduction=reduction),
            lambda t=target: F.cross_entropy(x.mT, t, reduction=reduction),
            [x],
        )


@given(st.integers(1, 70), st.integers(1, 140), st.booleans(), st.sampled_from(REDUCTIONS))
def test_cross_entropy_of_any_size_in_float32(rows, classes, transposed, reduction):
    x = torch.randn(classes, rows).T if transposed else torch.randn(rows, 2 * classes)[:, ::2]
    labels = torch.randint(classes, (rows,))
    check_function(
        "cross_entropy", x.requires_grad_(), labels, reduction=reduction, gradcheck=False
    )


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_binary_cross_entropy_with_logits(reduction):
    name = "binary_cross_entropy_with_logits"
    check_function(name, leaf(4, 3), unit(4, 3).requires_grad_(), reduction=reduction)
    check_function(
        name, leaf(4, 3), unit(4, 3), unit(4, 1), reduction=reduction, pos_weight=unit(3)
    )


@pytest.mark.parametrize("classes", [-1, 9])
@pytest.mark.parametrize("dtype", [torch.int64, torch.float32, torch.bool, torch.bfloat16])
def test_one_hot(classes, dtype):
    labels = torch.tensor([[5, 2], [7, 0]]).T
    expected = F.one_hot(labels, classes).to(dtype)
    torch.testing.assert_close(adapter.one_hot(labels, classes, dtype=dtype), expected)


@pytest.mark.parametrize("padding", [None, 2, -1])
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
def test_embedding(padding, dtype):
    ids = torch.tensor([[0, 2, 2], [4, 1, 0]], dtype=dtype)
    # The padding row has an effect and no gradient, which gradcheck would object to.
    check_function("embedding", ids, leaf(5, 3), padding, gradcheck=padding is None)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("padding", [None, 2])
def test_embedding_bag(mode, padding):
    ids, offsets = torch.tensor([0, 2, 2, 4, 1, 0]), torch.tensor([0, 2, 2, 6])
    options = {"mode": mode, "padding_idx": padding}
    check_function("embedding_bag", ids.view(2, 3), leaf(5, 3), **options)
    if mode == "sum":
        options["per_sample_weights"] = leaf(6)
    check_function("embedding_bag", ids, leaf(5, 3), offsets[:-1], **options)
    check_function("embedding_bag", ids, leaf(5, 3), offsets, include_last_offset=True, **options)


def test_linear_embedding_and_loss_modules():
    labels = torch.tensor([0, 2, 1, 1])
    check_module(nn.Linear(3, 2), leaf(2, 4, 3))
    check_module(nn.Linear(3, 2, bias=False), leaf(3))
    check_module(nn.Embedding(3, 2), labels)
    check_module(nn.EmbeddingBag(3, 2, mode="sum"), labels, torch.tensor([0, 1]), leaf(4))
    options = {"weight": unit(3), "ignore_index": 2, "reduction": "sum", "label_smoothing": 0.1}
    check_module(nn.CrossEntropyLoss(**options), leaf(4, 3), labels)
    check_module(nn.BCEWithLogitsLoss(unit(3), pos_weight=unit(3)), leaf(4, 3), unit(4, 3))
    check_module(nn.BCELoss(unit(3), reduction="none"), unit(4, 3).requires_grad_(), unit(4, 3))
    check_module(nn.MSELoss(reduction="sum"), leaf(4, 3), leaf(4, 3))
    check_module(nn.L1Loss(), leaf(4, 3), leaf(4, 3))
    check_module(nn.LinearCrossEntropyLoss(5, 3, bias=True, **options), leaf(4, 5), labels)


def state(kind, *shape):
    return (leaf(*shape), leaf(*shape)) if kind == "LSTM" else leaf(*shape)


KINDS = [("RNN", {}), ("RNN", {"nonlinearity": "relu"}), ("GRU", {}), ("LSTM", {})]


@pytest.mark.parametrize(("kind", "options"), KINDS)
def test_cells(kind, options):
    cell = getattr(nn, f"{kind}Cell")
    check_module(cell(3, 2, **options), leaf(4, 3), state(kind, 4, 2))
    check_module(cell(3, 2, bias=False, **options), leaf(4, 3))
    check_module(cell(3, 2, **options), leaf(3), state(kind, 2))


def packed(x):
    return rnn.pack_padded_sequence(x, [2, 3, 1], enforce_sorted=False)


@pytest.mark.parametrize(("kind", "options"), KINDS)
@pytest.mark.parametrize("form", ["time first", "batch first", "unbatched", "packed"])
def test_recurrent_layers(kind, options, form):
    batch = () if form == "unbatched" else (3,)
    x = leaf(3, 4, 2) if form == "batch first" else leaf(4, *batch, 2)
    for layers, directions, bias, given_state in itertools.product(
        (1, 2), (1, 2), *[(True, False)] * 2
    ):
        layer = getattr(nn, kind)(
            2,
            2,
            layers,
            bias=bias,
            batch_first=form == "batch first",
            bidirectional=directions == 2,
            **options,
        )
        hx = state(kind, layers * directions, *batch, 2) if given_state else None
        prepare = packed if form == "packed" else lambda x: x
        fullest = (layers, directions, bias, given_state) == (2, 2, True, True)
        check_module(layer, x, hx, prepare=prepare, gradcheck=fullest)


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_dropout_between_layers_draws_the_masks_that_pytorch_does(kind):
    layer, x = getattr(nn, kind)(5, 7, 3, dropout=0.5), torch.randn(4, 3, 5, requires_grad=True)
    check_module(layer, x, dtype=torch.float32, gradcheck=False)
    check_module(layer.eval(), x, dtype=torch.float32, gradcheck=False)


@pytest.mark.filterwarnings("ignore:Using a target size", "ignore:size_average")
def test_what_the_kernels_lack_goes_to_pytorch():
    ids, labels = torch.tensor([[0, 2, 2]]), torch.tensor([0, 1])
    check_function("cross_entropy", leaf(2, 3), labels, size_average=False, kernels=False)
    check_function("cross_entropy", leaf(2, 3), unit(2, 3), leaf(3), kernels=False)
    check_function("binary_cross_entropy_with_logits", leaf(3), unit(3) + 1, kernels=False)
    check_function("embedding", ids, leaf(3, 2), scale_grad_by_freq=True, kernels=False)
    check_function("embedding", ids, leaf(3, 2), sparse=True, kernels=False)
    check_function("embedding_bag", ids, leaf(3, 2), sparse=True, kernels=False)
    check_module(nn.MSELoss(), leaf(2, 1), leaf(2), kernels=False)
    check_module(nn.LSTM(2, 3, proj_size=2), leaf(4, 1, 2), kernels=False)
    check_module(nn.Linear(3, 2), leaf(2, 3).bfloat16(), dtype=torch.bfloat16, kernels=False)
    check_module(nn.Linear(3, 2), torch.eye(3).double().to_sparse(), kernels=False)
    layer = adapter.accelerate(nn.GRU(3, 2, device="meta"))
    assert layer(torch.empty(4, 5, 3, device="meta"))[0].shape == (4, 5, 2)


def test_bad_input_raises_pytorchs_own_error():
    x, gru, lstm = leaf(2, 3), nn.GRU(3, 2, 2).double(), nn.LSTM(3, 2).double()
    for module, *inputs in [
        (nn.CrossEntropyLoss(), x, torch.tensor([0, 3])),
        (nn.CrossEntropyLoss(), x, torch.tensor([0])),
        (nn.CrossEntropyLoss(), x, [0, 1]),
        (nn.CrossEntropyLoss(reduction="all"), x, torch.tensor([0, 1])),
        (nn.Linear(3, 2), x),
        (nn.Linear(3, 2), x.long()),
        (nn.Embedding(3, 2), torch.tensor([3])),
        (gru, leaf(4, 2, 3), leaf(4, 2, 2)),
        (gru, leaf(4, 2, 5)),
        (lstm, leaf(4, 2, 3), (leaf(1, 2, 2),)),
    ]:
        with pytest.raises((RuntimeError, ValueError, IndexError, TypeError)) as expected:
            module(*inputs)
        with pytest.raises(expected.type) as actual:
            adapter.accelerate(copy.copy(module))(*inputs)
        assert str(actual.value) == str(expected.value)
    with pytest.raises(ValueError, match="linear_weight"):
        adapter.linear_cross_entropy(x, leaf(3), torch.tensor([0, 1]))


@pytest.mark.parametrize("edited", ["input", "weight"])
def test_an_edit_in_place_of_a_saved_tensor_is_an_error(edited):
    for module, x in [(nn.Linear(3, 2), torch.randn(4, 3)), (nn.GRU(3, 2), torch.randn(4, 1, 3))]:
        y = floats(adapter.accelerate(module)(x))[0]
        with torch.no_grad():
            (x if edited == "input" else next(module.parameters())).add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


def test_an_edit_is_seen_through_a_view_that_the_operation_saved():
    offsets = torch.tensor([0, 1, 3])
    y = adapter.embedding_bag(torch.arange(3), leaf(3, 2), offsets, include_last_offset=True)
    offsets[1] = 2
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_outputs_may_be_edited_in_place():
    x = leaf(4, 3)
    for module in (nn.Linear(3, 2), nn.GRU(3, 2), nn.GRUCell(3, 2)):
        fast = adapter.accelerate(copy.copy(module.double()))
        ours, theirs = (lambda m=m: floats(m(x))[0].mul_(2).relu_() for m in (fast, module))
        check(ours, theirs, [x])


@pytest.mark.parametrize("saving", [contextlib.nullcontext, torch.autograd.graph.save_on_cpu])
def test_a_retained_graph_adds_the_same_gradient_each_time(saving):
    x, labels = leaf(4, 3), torch.tensor([0, 1, 2, 0])
    (expected,) = torch.autograd.grad(F.cross_entropy(x, labels), x)
    with saving():
        loss = adapter.cross_entropy(x, labels)
    torch.autograd.grad(loss, x, retain_graph=True)[0].zero_()
    for times in (1, 2, 3):
        loss.backward(retain_graph=True)
        torch.testing.assert_close(x.grad, times * expected)


def test_nothing_is_copied_and_backward_frees_what_was_saved():
    x, saved = leaf(4, 3), []

    def note(tensor):
        saved.append((tensor.data_ptr(), weakref.ref(tensor)))
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        y = adapter.accelerate(nn.GRUCell(3, 2).double())(x)
    assert saved[0][0] == x.data_ptr()
    trace = saved[5][1]  # after the input and the four parameters
    assert trace() is not None
    y.sum().backward()
    assert trace() is None


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant):
    cell, x = nn.GRUCell(3, 2).double(), leaf(4, 3)
    (expected,) = torch.autograd.grad(cell(x).sum(), x)
    checkpoint(adapter.accelerate(cell), x, use_reentrant=reentrant).sum().backward()
    torch.testing.assert_close(x.grad, expected)


@pytest.mark.parametrize(
    "text",
    [
        *["Linear(3, 3), x", "Embedding(3, 3), ids", "GRU(3, 3), x", "LSTMCell(3, 3), x"],
        *["CrossEntropyLoss(), x, ids", "BCEWithLogitsLoss(), x, x.detach().sigmoid()"],
    ],
)
def test_second_derivatives_are_pytorchs(text):
    x = leaf(3, 3)
    module, *inputs = eval(f"nn.{text}", {"nn": nn, "x": x, "ids": torch.arange(3)})
    fast = adapter.accelerate(copy.copy(module.double()))
    leaves = [x, *module.parameters()]
    ours, theirs = (
        outcome(lambda m=m: floats(m(*inputs))[0].sin(), leaves, order=2) for m in (fast, module)
    )
    assert_same(ours, theirs, gradient_strides=False)


def test_batched_gradients_are_pytorchs():
    model, x = nn.Sequential(nn.Linear(4, 3), nn.GRUCell(3, 2)), torch.randn(2, 4)
    expected = torch.autograd.functional.jacobian(model, x)
    actual = torch.autograd.functional.jacobian(adapter.accelerate(model), x, vectorize=True)
    torch.testing.assert_close(actual, expected)


def test_a_last_offset_short_of_the_end_is_as_in_pytorch():
    arguments = torch.arange(4), torch.randn(5, 3, requires_grad=True), torch.tensor([0, 2, 3])
    torch.testing.assert_close(
        adapter.embedding_bag(*arguments, include_last_offset=True),
        F.embedding_bag(*arguments, include_last_offset=True),
    )


@pytest.mark.parametrize(
    "text",
    [
        *["Linear(3, 3), x", "Embedding(3, 3), ids", "EmbeddingBag(3, 3), ids[None]"],
        *[f"{name}{end}(3, 3), x" for name in ("RNN", "GRU", "LSTM") for end in ("", "Cell")],
        *[f"{name}Loss(), x, x" for name in ("MSE", "L1", "BCE", "BCEWithLogits")],
        *["CrossEntropyLoss(), x, ids", "LinearCrossEntropyLoss(3, 3), x, ids"],
    ],
)
def test_a_forward_that_is_patched_on_pytorchs_class_runs(text, monkeypatch):
    module, *inputs = eval(f"nn.{text}", {"nn": nn, "x": torch.rand(3, 3), "ids": torch.arange(3)})
    kind = type(module)
    adapter.accelerate(module)
    monkeypatch.setattr(kind, "forward", lambda self, *inputs: "patched")
    assert module(*inputs) == "patched"


def test_a_changed_layer_count_is_left_to_pytorch():
    layer = adapter.accelerate(nn.GRU(3, 3, 2))
    layer.num_layers = 1  # the kernel would take the second layer for a reverse direction
    with pytest.raises(RuntimeError):
        layer(torch.rand(2, 2, 3))
