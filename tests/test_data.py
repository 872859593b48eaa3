"""Loaders give PyTorch's batches in PyTorch's order, and leave its random stream behind them."""

import inspect
from collections import namedtuple
from collections.abc import Mapping

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastcls
from fastcls.utils import data as D

Point = namedtuple("Point", "x y")
X = np.arange(23 * 4, dtype=np.float32).reshape(23, 2, 2)
Y = np.arange(23)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def plain(value):
    """Return a batch as built-in types that compare by value, dtype and container."""
    if hasattr(value, "numpy"):
        return str(value.numpy().dtype), tuple(value.shape), value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value).__name__, [plain(item) for item in value]
    return value


def assert_agree(torch, make_loader, seed=0):
    """Compare two epochs, an abandoned one, and the global stream after every batch."""
    seen = []
    for library in (fastcls, torch):
        library.manual_seed(seed)
        loader = make_loader(library, library.utils.data)
        epochs = [[(batch, library.rand(1)) for batch in loader] for _ in range(2)]
        seen.append(plain([len(loader), epochs, next(iter(loader), None), library.rand(3)]))
    assert seen[0] == seen[1]


def table(t):
    return t.utils.data.TensorDataset(t.tensor(X), t.tensor(Y))


def subclass(base, *arguments, **methods):
    return type("Custom", (base,), methods)(*arguments)


DATASETS = {
    "tensors": lambda t, d: table(t),
    "strided": lambda t, d: d.TensorDataset(t.tensor(X)[:, :, 1], t.tensor(Y) > 9),
    "split": lambda t, d: d.random_split(table(t), [0.3, 0.7])[1],
    "nested subsets": lambda t, d: d.Subset(d.Subset(table(t), range(2, 20)), Y[::-2] - 10),
    "subset by tensor": lambda t, d: d.Subset(table(t), t.randperm(23)[:15]),
    "joined": lambda t, d: d.Subset(table(t), [4, 2]) + table(t),
    "own getitem": lambda t, d: subclass(
        d.TensorDataset, t.tensor(X), __getitem__=lambda self, i: self.tensors[0][i].sum()
    ),
    "own getitems": lambda t, d: d.Subset(
        subclass(d.TensorDataset, t.tensor(X), __getitems__=lambda _, ids: [-i for i in ids]),
        range(3, 20),
    ),
    "mixed fields": lambda t, d: [
        {"a": (X[i], Y[i], i, i / 2, i > 3), "b": [str(i), b"x"], "c": Point(X[i, 0, 0], [i, 1])}
        for i in range(23)
    ],
    "array": lambda t, d: X,
}
GENERATORS = {
    "none": lambda t: None,
    "own": lambda t: t.Generator().manual_seed(7),
    "global": lambda t: t.default_generator,
}
ORDERS = {
    "sequential": lambda d, rows, g: {},
    "shuffled": lambda d, rows, g: {"shuffle": True},
    "fewer": lambda d, rows, g: {"sampler": d.RandomSampler(rows, False, 5, g)},
    "more": lambda d, rows, g: {"sampler": d.RandomSampler(rows, False, 50, g)},
    "replaced": lambda d, rows, g: {"sampler": d.RandomSampler(rows, True, 70, g)},
    "subset": lambda d, rows, g: {"sampler": d.SubsetRandomSampler(Y[1:10].tolist(), g)},
    "weighted": lambda d, rows, g: {"sampler": d.WeightedRandomSampler(Y[:10], 30, True, g)},
    "weighted once": lambda d, rows, g: {"sampler": d.WeightedRandomSampler(Y[:10], 6, False, g)},
    "list": lambda d, rows, g: {"sampler": [3, -1, 3, 0]},
    "own iter": lambda d, rows, g: {
        "sampler": subclass(d.SequentialSampler, rows, __iter__=lambda _: iter([2, 1]))
    },
}


@pytest.mark.parametrize("order", ORDERS)
@given(
    dataset=st.sampled_from(list(DATASETS)),
    generator=st.sampled_from(list(GENERATORS)),
    batch_size=st.sampled_from([None, 1, 2, 5, 23, 32, 100]),
    drop_last=st.booleans(),
    seed=st.integers(0, 2**40),
)
def test_batches_match_pytorch(torch, order, dataset, generator, batch_size, drop_last, seed):
    def make_loader(t, d):
        rows, g = DATASETS[dataset](t, d), GENERATORS[generator](t)
        options = ORDERS[order](d, rows, g)
        return d.DataLoader(
            rows, batch_size, drop_last=drop_last and bool(batch_size), generator=g, **options
        )

    assert_agree(torch, make_loader, seed)


def stream(d):
    return subclass(
        d.IterableDataset, __iter__=lambda _: zip(X, Y, strict=True), __len__=lambda _: 23
    )


@pytest.mark.parametrize(
    "make_loader",
    [
        lambda t, d: d.DataLoader(stream(d), 5),
        lambda t, d: d.DataLoader(stream(d), 5, drop_last=True),
        lambda t, d: d.DataLoader(stream(d), None),
        lambda t, d: d.DataLoader(table(t), 5, True, collate_fn=lambda rows: rows[::-1]),
        lambda t, d: d.DataLoader(table(t), batch_sampler=[[1, 2], [22], [0, 0, 5]]),
        lambda t, d: d.DataLoader(table(t), None, sampler=d.BatchSampler(range(23), 4, False)),
        lambda t, d: d.DataLoader(d.TensorDataset(t.arange(9000)), 1001),
        lambda t, d: d.DataLoader(d.TensorDataset(t.zeros(0, 3)), 4),
        lambda t, d: d.DataLoader([t.tensor(1), t.tensor(0.5)], 2),
    ],
)
def test_other_loaders_match_pytorch(torch, make_loader):
    assert_agree(torch, make_loader)


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_change_nothing_that_they_do_not_in_pytorch(torch, persistent):
    options = {"num_workers": 1, "persistent_workers": persistent}
    assert_agree(torch, lambda t, d: d.DataLoader(table(t), 8, shuffle=True, **options))


def test_signature_matches_pytorch(torch):
    ours, theirs = (
        [(p.name, p.default, p.kind) for p in inspect.signature(kind.__init__).parameters.values()]
        for kind in (D.DataLoader, torch.utils.data.DataLoader)
    )
    assert ours == theirs


@pytest.mark.parametrize("lengths", [[20, 3], [0.5, 0.25, 0.25], [0.1] * 10, [23, 0], [1]])
def test_random_split_matches_pytorch(torch, lengths):
    ours, theirs = (
        [part.indices for part in t.utils.data.random_split(Y, lengths, t.manual_seed(1))]
        for t in (fastcls, torch)
    )
    assert ours == theirs


def test_a_batch_is_gathered_with_one_call_per_tensor(monkeypatch):
    calls, getitem = [], fastcls.Tensor.__getitem__
    monkeypatch.setattr(fastcls.Tensor, "__getitem__", lambda *a: calls.append(a) or getitem(*a))
    part, _ = D.random_split(D.TensorDataset(X, Y), [20, 3])
    assert len(list(D.DataLoader(part, 10, shuffle=True))) == 2
    assert len(calls) == 4


def test_a_subset_with_its_own_getitem_is_obeyed():
    rows = subclass(D.Subset, table(fastcls), [5, 6], __getitem__=lambda self, i: -self.indices[i])
    assert next(iter(D.DataLoader(rows, 2))).tolist() == [-5, -6]


@pytest.mark.parametrize("gathered", [False, True])
def test_a_batch_is_a_copy_that_passes_gradients_on(gathered):
    x, y = fastcls.ones(3, 2, requires_grad=True), fastcls.ones(3)
    rows = D.TensorDataset(x, y) if gathered else list(zip(x, y, strict=True))
    batch, labels = next(iter(D.DataLoader(rows, 3, sampler=[0, 2, 0])))
    labels.zero_()
    batch.sum().backward()
    assert y.tolist() == [1, 1, 1]
    assert x.grad.tolist() == [[2, 2], [0, 0], [1, 1]]


def test_overlapping_epochs_do_not_disturb_each_other():
    rows = D.TensorDataset(Y)
    loader = D.DataLoader(rows, 23, sampler=D.RandomSampler(rows, num_samples=46))
    list(loader)
    seen = []
    for overlap in (False, True):
        fastcls.manual_seed(0)
        epoch = iter(loader)
        next(epoch)
        if overlap:
            list(loader)
        seen.append(plain(next(epoch)))
    assert seen[0] == seen[1]


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: D.TensorDataset(X, Y[1:]), ValueError, r"\(23, 2, 2\), \(22,\)"),
        (lambda: D.TensorDataset(), ValueError, "there must be tensors"),
        (lambda: D.Subset(X, Y > 3), TypeError, "mask"),
        (lambda: D.random_split(Y, [20, 2]), ValueError, "the 23 samples"),
        (lambda: D.random_split(Y, [25, -2]), ValueError, "not negative"),
        (lambda: D.DataLoader(Y, 0), ValueError, "batch_size is 0"),
        (lambda: D.DataLoader([], shuffle=True), ValueError, "empty"),
        (lambda: D.DataLoader(Y, shuffle=True, sampler=[1]), ValueError, "not both"),
        (lambda: D.DataLoader(Y, 2, batch_sampler=[[1]]), ValueError, "give it alone"),
        (lambda: D.DataLoader(stream(D), shuffle=True), ValueError, "IterableDataset"),
        (lambda: setattr(D.DataLoader(Y), "batch_size", 2), ValueError, "new loader"),
        (lambda: list(D.DataLoader(D.TensorDataset(Y), sampler=[23])), IndexError, "23"),
        (lambda: D.default_collate([[1], [1, 2]]), ValueError, "from 1 to 2 items"),
        (lambda: D.default_collate([X[:1], X[:2]]), ValueError, r"tensor 1 has shape \(2, 2, 2\)"),
        (lambda: D.default_collate([None]), TypeError, "NoneType"),
        (lambda: D.default_collate([0.5, None]), TypeError, "holds object"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_an_epoch_goes_on_after_a_batch_that_fails():
    epoch = iter(D.DataLoader([1, None, 3]))
    assert next(epoch).tolist() == [1]
    with pytest.raises(TypeError):
        next(epoch)
    assert next(epoch).tolist() == [3]


def test_a_subclass_may_keep_its_data_set_before_it_is_set_up():
    class Loader(D.DataLoader):
        def __init__(self):
            self.dataset = Y
            super().__init__(self.dataset, 10)

    assert [len(batch) for batch in Loader()] == [10, 10, 3]
