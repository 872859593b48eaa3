"""The sparse, grouped and table kernels, against plain references."""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

import fastcls
from fastcls import _core
from fastcls.ops.grouped import grouped_linear
from fastcls.ops.sparse import SparseRows, sparse_linear
from fastcls.tensors.record import apply


@pytest.fixture(params=_core.available_isas(), autouse=True)
def isa(request):
    chosen = _core.isa()
    _core.select_isa(request.param)
    yield
    _core.select_isa(chosen)


@pytest.mark.parametrize("width", [1, 2, 7, 16, 48, 131])
def test_sparse_product_and_descent(width):
    rng = np.random.default_rng(0)
    ids, values = rng.integers(50, size=3000, dtype=np.int32), rng.random(3000, np.float32)
    rows = SparseRows(ids, values, np.sort(rng.integers(3001, size=(20, 2))))[[*range(20), 3]]
    matrix = csr_array(rows.compressed(), (21, 50)).astype(float).toarray()
    table, grad = rng.random((50, width), np.float32), rng.random((21, width), np.float32)
    np.testing.assert_allclose(rows.times(table), matrix @ table, 1e-5)
    expected = table + 0.5 * matrix.T @ grad
    rows.descend(table, grad, -0.5)
    np.testing.assert_allclose(table, expected, 1e-5)


@pytest.mark.parametrize(("id_", "end"), [(-1, 1), (3, 1), (-(2**31), 1), (0, 2)])
def test_sparse_rows_out_of_range_are_refused(id_, end):
    rows = SparseRows(np.array([id_], np.int32), np.ones(1, np.float32), np.array([[0, end]]))
    with pytest.raises(IndexError):
        rows.descend(np.zeros((3, 2), np.float32), np.ones((1, 2), np.float32), 1)


@pytest.mark.parametrize(("groups", "shared"), [(1, False), (3, False), (3, True)])
@pytest.mark.parametrize(("relu", "dropout"), [(False, 0), (True, 0), (True, 0.25)])
def test_grouped_linear_matches_pytorch(groups, shared, relu, dropout):
    shapes = (37, 19 if shared else groups * 19), (groups, 19, 21), (groups, 21), (37, groups * 21)
    *arrays, grad = (fastcls.randn(shape).numpy() for shape in shapes)
    x, weight, bias = (torch.tensor(a, dtype=torch.float64, requires_grad=True) for a in arrays)
    parts = x.view(37, -1, 19).expand(37, groups, 19)
    expected = (torch.einsum("ngi,gio->ngo", parts, weight) + bias).flatten(1)
    needs = (not shared, True, True)
    y, saved = grouped_linear.forward(needs, *arrays, relu, dropout, 5, 0.3)
    if relu:
        assert (y[expected.detach() > 0] == 0).mean() == pytest.approx(dropout, abs=0.07)
        expected = expected.relu() * torch.tensor(y != 0) / (1 - dropout)
    ((expected * torch.tensor(grad)).sum() + 0.3 * weight.norm(dim=2).sum()).backward()

    np.testing.assert_allclose(y, expected.detach(), atol=1e-5)
    grads = grouped_linear.backward(grad, saved, needs)
    for own, reference in list(zip(grads, (x, weight, bias), strict=True))[shared:]:
        np.testing.assert_allclose(own, reference.grad, atol=2e-5)


def test_expand_table():
    rng = np.random.default_rng(0)
    numbers, ramps = rng.normal(size=(9, 3)).astype(np.float32), rng.random((3, 25), np.float32)
    ids, places = rng.integers(4, size=(9, 1), dtype=np.int32), np.array([2, -1, 0, 1])
    heights = (numbers.repeat([20, 0, 5], 1) - ramps[0]) * ramps[1]
    squashed, hot = numbers / np.sqrt(1 + (numbers / 3) ** 2), places[ids] == np.arange(3)
    result = _core.expand_table(numbers, ids, places, 3, ramps, np.array([0, 20, 20, 25]))
    expected = np.hstack((squashed, heights.clip(0, 0.5) - ramps[2], hot))
    np.testing.assert_allclose(result, expected, atol=1e-6)
    with pytest.raises(IndexError, match="no place"):
        _core.expand_table(numbers, ids + 4, places, 3)


@pytest.mark.parametrize(
    ("name", "options"), [("SGD", {}), ("SGD", {"momentum": 0.9}), ("Adagrad", {}), ("Adam", {})]
)
@pytest.mark.parametrize("batches", [1, 2])
def test_ordinary_optimizers_train_a_sparse_linear_map_as_pytorch_does(name, options, batches):
    rng = np.random.default_rng(0)
    ids, values = rng.integers(50, size=60, dtype=np.int32), rng.random(60, np.float32)
    rows = SparseRows(ids, values, np.sort(rng.integers(61, size=(9, 2))))
    matrix = torch.tensor(csr_array(rows.compressed(), (9, 50)).astype(float).toarray())
    first = rng.random((50, 4), np.float32), rng.random(3, np.float32)  # one column is padding
    ours = [fastcls.tensor(array, requires_grad=True) for array in first]
    theirs = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in first]
    for library, parameters, forward in (
        (fastcls, ours, lambda: apply(sparse_linear, ours, rows)),
        (torch, theirs, lambda: (matrix @ theirs[0])[:, :3] + theirs[1]),
    ):
        optimizer = getattr(library.optim, name)(parameters, 0.01, **options)
        for _ in range(3):
            optimizer.zero_grad()
            for _ in range(batches):
                forward().square().mean().backward()
            optimizer.step()
    for own, reference in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(own.detach(), reference.detach(), 1e-5, 1e-6)
