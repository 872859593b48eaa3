"""Forms of input that need no conversion by the user. `test_cases` covers memory layouts."""

import math

import numpy as np
import pytest

import fastcls as torch
from fastcls import nn
from fastcls.nn import functional as F


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", ">i8", "q"])
def test_labels_and_ids_of_any_integer_type(dtype):
    ids, table = np.array([2, 0, 1]), torch.randn(3, 3)
    for function in [
        F.one_hot,
        lambda ids: F.cross_entropy(table, ids),
        lambda ids: F.embedding(ids, table),
        lambda ids: F.embedding_bag(ids, table, ids[1:]),
        lambda ids: table.index_select(0, ids) if dtype == "u1" else table[ids],
        lambda ids: table.gather(0, ids[None]),
        lambda ids: table.scatter(0, ids[None], 1),
    ]:
        assert torch.equal(function(ids.astype(dtype)), function(torch.from_numpy(ids)))


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.uint8, torch.int16, torch.float32, torch.float64]
)
def test_one_hot_in_any_dtype(dtype):
    result = F.one_hot([2, 0], dtype=dtype)
    assert result.dtype == dtype
    assert result.tolist() == [[0, 0, 1], [1, 0, 0]]


def test_offsets_past_32_bits():
    labels = np.arange(32769) * 2 - 1
    labels[0] = 0
    result = F.one_hot(labels, 65536, dtype=torch.uint8)
    assert result[-1].nonzero().tolist() == [[65535]]
    assert result[torch.tensor([32768])].nonzero().tolist() == [[0, 65535]]


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Linear(3, 2),
        lambda: nn.GRUCell(3, 2),
        lambda: nn.LayerNorm(3),
        lambda: nn.BatchNorm1d(3),
    ],
)
def test_lists_arrays_and_float64_into_a_float32_layer(make):
    layer, x = make(), torch.randn(4, 3)
    wide = x.double().requires_grad_()
    for form in (x.tolist(), x.numpy(), x.double().numpy(), wide):
        assert layer(form).dtype == torch.float32
        assert torch.equal(layer(form), layer(x))
    layer(wide).sum().backward()
    assert wide.grad.dtype == torch.float64


@pytest.mark.parametrize(
    "loss", [F.binary_cross_entropy, F.binary_cross_entropy_with_logits, F.mse_loss, F.l1_loss]
)
@pytest.mark.parametrize("target", [[1, 0], [True, False], np.array([1.0, 0.0])])
def test_targets_are_cast(loss, target):
    x = torch.tensor([0.3, 0.6])
    assert torch.equal(loss(x, target), loss(x, torch.tensor([1.0, 0.0])))


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Sequential(
            nn.Linear(3, 4), nn.ReLU(), nn.LayerNorm(4), nn.Dropout(), nn.Softmax(1)
        ),
        lambda: nn.BatchNorm1d(3),
        lambda: nn.RNNCell(3, 4),
        lambda: nn.GRUCell(3, 4),
    ],
)
def test_an_empty_batch_gives_zero_gradients(make):
    layer, x = make(), torch.zeros(0, 3, requires_grad=True)
    loss = F.cross_entropy(layer(x), torch.zeros(0, dtype=torch.long))
    loss.backward()
    assert math.isnan(loss.item())
    assert x.grad.shape == (0, 3)
    assert all(p.grad.shape == p.shape and not p.grad.any() for p in layer.parameters())


def test_an_empty_batch_of_sequences():
    table, lstm = nn.Embedding(5, 3), nn.LSTM(3, 4, bidirectional=True)
    output, (h, _) = lstm(table(torch.zeros(6, 0, dtype=torch.long)))
    output.sum().backward()
    torch.optim.Adam([*table.parameters(), *lstm.parameters()]).step()
    assert (output.shape, h.shape) == ((6, 0, 8), (2, 0, 4))
    assert not table.weight.grad.any()
    assert F.one_hot([], 3).shape == (0, 3)
    assert F.embedding_bag([], table.weight, [0, 0]).tolist() == [[0] * 3] * 2
    assert F.mse_loss(torch.zeros(0), torch.zeros(0), reduction="sum").item() == 0


def test_negative_weights_and_targets_that_do_not_sum_to_one():
    x = torch.zeros(1, 2)
    assert F.cross_entropy(x, [0], [-2.0, 1.0], reduction="sum").item() == pytest.approx(
        -2 * math.log(2)
    )
    assert F.cross_entropy(x, [[2.0, 1.0]]).item() == pytest.approx(3 * math.log(2))


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("soft", [False, True])
def test_linear_cross_entropy_over_several_slabs(reduction, soft):
    rows, classes = 70, 300_000  # 84 MB of logits
    x, weight, bias = torch.randn(rows, 3), torch.rand(classes, 3), torch.rand(classes)
    target = (
        torch.rand(1, classes).expand(rows, -1) / classes
        if soft
        else torch.randint(classes, (rows,))
    )
    inputs = [tensor.requires_grad_() for tensor in (x, weight, bias)]
    fused = F.linear_cross_entropy(x, weight, target, linear_bias=bias, reduction=reduction)
    plain = F.cross_entropy(F.linear(*inputs), target, reduction=reduction)
    scale = torch.rand_like(plain)
    assert torch.allclose(fused, plain)
    for a, b in zip(*(torch.autograd.grad(y, inputs, scale) for y in (fused, plain)), strict=True):
        assert (a - b).abs().max() <= 2e-5 * b.abs().max()
