"""`Tensor` as a Python object: making one, dtypes, and exchange with other libraries."""

import copy
import operator
import pickle
from itertools import product

import numpy as np
import pytest
import torch

import fastcls

DTYPES = ["bool", "uint8", "int8", "int32", "int64", "float32", "float64"]


def described(tensor):
    return str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape), tensor.tolist()


@pytest.mark.filterwarnings("ignore:This overload")
@pytest.mark.parametrize(
    "text",
    [
        *[
            "t.tensor(1.5)",
            "t.tensor([1, 2])",
            "t.tensor([1, 2.5])",
            "t.tensor([True])",
            "t.tensor([])",
        ],
        *["t.tensor(np.ones(2))", "t.tensor([np.float64(1)])", "t.tensor([0.1], dtype=t.float64)"],
        *[
            "t.tensor([t.tensor(1.0), t.tensor(2.0)])",
            "t.tensor([1.7], dtype=t.long)",
            "t.as_tensor([[1], [2]])",
        ],
        *[
            "t.tensor([t.tensor([1]), t.tensor([2])])",
            "t.tensor([t.tensor(1.0), 2.0])",
            "t.Tensor(t.ones(2, 3).shape[1:]).zero_()",
            "t.flip(t.arange(3), dims=[0])",
            "t.arange(4).narrow(0, -3, 2)",
            "t.ones(2).add_(-2, t.ones(2))",
            "t.tensor(2.0).cumsum(0)",
            "t.tensor([0, 2.0**80, 2.0**81]).std()",
            "t.ones(2).expand(1, 2).contiguous().zero_()",
            "t.full((1,), np.float64(3))",
            "t.nn.utils.rnn.pad_sequence([t.arange(2), t.tensor([])])",
            "t.tensor(isinstance(t.ones(1), t.FloatTensor))",
            "t.Tensor([[1, 2]])",
            "t.Tensor()",
            "t.LongTensor([1, 2])",
            "t.FloatTensor(np.ones(2))",
            "t.Tensor(2, 3).zero_()",
        ],
        *[
            "t.zeros(2, 3)",
            "t.zeros((2,), dtype=t.long)",
            "t.ones(size=(1, 2))",
            "t.full((2,), 7)",
            "t.full((2,), 7.0)",
        ],
        *[
            "t.zeros(2, t.tensor(2) + 1)",
            "t.ones_like(t.arange(3))",
            "t.full_like(t.ones(2), 3)",
            "t.eye(2, 3)",
        ],
        *[
            "t.arange(3)",
            "t.arange(1, 2, 0.25)",
            "t.arange(5, 0, -2)",
            "t.linspace(0, 1, 5)",
            "t.arange(0)",
        ],
        *[
            "t.arange(2).new_zeros(3)",
            "t.ones(1).double().new_tensor([1])",
            "t.meshgrid(t.arange(2), t.arange(3), indexing='xy')[1]",
        ],
        *[
            "t.ones(2).to(t.long)",
            "t.ones(2).to('cpu', t.float64)",
            "t.ones(2).type(t.LongTensor)",
            "t.ones(2).type_as(t.arange(1))",
        ],
        *[
            "t.cat([t.tensor([]), t.ones(1, 2)])",
            "t.cat([t.arange(2), t.ones(1)])",
            "t.arange(4).view(2, 2) @ t.arange(2)",
        ],
        *[
            "t.arange(5) % 2",
            "t.arange(5) // 2",
            "t.arange(3) ** 2",
            "-t.arange(2)",
            "t.arange(3).clamp(max=1)",
        ],
        *[
            "t.tensor([True, True]).sum()",
            "t.arange(3).exp().round()",
            "t.tensor(3.0).sum(0)",
            "t.tensor(3.0).max(0)[0]",
        ],
        *[
            "t.tensor([1, 1, 0]).sort(descending=True).indices[:2]",
            "t.tensor([0.1]) == 0.1",
            "t.arange(3).byte() == 300 - 299",
        ],
    ],
)
def test_matches_pytorch(text):
    ours, theirs = (eval(text, {"t": t, "np": np}) for t in (fastcls, torch))
    assert described(ours) == described(theirs)


@pytest.mark.parametrize("function", [operator.add, operator.mul, operator.truediv, operator.lt])
def test_type_promotion_is_pytorchs(function):
    def operands(t):
        tensors = [t.ones(shape, dtype=getattr(t, name)) for name in DTYPES for shape in [(), (1,)]]
        return [
            pair
            for pair in product([*tensors, True, 2, 2.0], repeat=2)
            if any(map(t.is_tensor, pair))
        ]

    for ours, theirs in zip(operands(fastcls), operands(torch), strict=True):
        assert described(function(*ours)) == described(function(*theirs)), theirs


def test_numpy_and_dlpack_share_memory():
    array = np.zeros((2, 3), np.float32)
    x = fastcls.from_numpy(array[:, 1:])
    for shared in (
        x.numpy(),
        np.asarray(x),
        np.from_dlpack(x),
        torch.from_dlpack(x),
        fastcls.as_tensor(array),
    ):
        assert np.shares_memory(np.asarray(shared), array)
    theirs = torch.zeros(2)
    fastcls.from_dlpack(theirs).add_(1)
    assert theirs.tolist() == [1, 1]
    assert not np.shares_memory(fastcls.tensor(array).numpy(), array)
    assert isinstance(array[:, 1:] + x, fastcls.Tensor)


def test_the_graph_is_not_dropped_in_silence():
    x = fastcls.ones(2, requires_grad=True)
    for convert in (np.asarray, fastcls.Tensor.numpy, lambda x: fastcls.sum([x, x])):
        with pytest.raises(RuntimeError, match="detach"):
            convert(x)
    assert fastcls.tensor([x[0], x[1]]).tolist() == [1, 1]


def test_python_protocols():
    x = fastcls.tensor([5, 2, 8])
    assert (len(x), [int(v) for v in x], max(x).item(), "abc"[x[1]], 8 in x) == (
        3,
        [5, 2, 8],
        8,
        "c",
        True,
    )
    assert (f"{x[0] / 2:.2f}", f"{x[0]}", float(x[1]), bool(x[1])) == ("2.50", "5", 2.0, True)
    assert x != None  # noqa: E711
    assert {x: 1}[x] == 1
    with pytest.raises(ValueError, match="not one number"):
        bool(x)


@pytest.mark.parametrize(
    ("tensor", "text"),
    [
        (fastcls.tensor([[1, 2], [3, 4]]), "tensor([[1, 2],\n        [3, 4]])"),
        (fastcls.tensor(0.5, requires_grad=True), "tensor(0.5, requires_grad=True)"),
        (fastcls.ones(1, requires_grad=True) * 2, "tensor([2.], grad_fn=<backward of multiply>)"),
        (fastcls.zeros(0, 2).double(), "tensor([], size=(0, 2), dtype=fastcls.float64)"),
    ],
)
def test_repr(tensor, text):
    assert repr(tensor) == text


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent(duplicate):
    parameter = fastcls.nn.Parameter(fastcls.ones(2000))
    parameter.note = "kept"
    twin, view = duplicate((parameter, parameter.data[:2]))
    twin.data.zero_()
    twin.sum().backward()
    assert (type(twin), twin.note, parameter.grad) == (fastcls.nn.Parameter, "kept", None)
    assert parameter.all()
    assert view.tolist() == [1, 1]


def test_overlapping_updates_read_before_they_write():
    x = fastcls.arange(100.0)
    x[1:] += x[:-1]
    assert x.tolist() == [0, *range(1, 198, 2)]
    x = fastcls.ones(40, 40)
    x /= x[0, 0] * 2
    x.T.sub_(x[0])
    assert not x.any()
