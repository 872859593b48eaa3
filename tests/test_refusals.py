"""Bad input gets an error that names the cause, and nothing is written."""

import re

import numpy as np
import pytest

import fastcls as torch
from fastcls import nn, optim
from fastcls.nn import functional as F
from fastcls.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

z = torch.zeros


def packed(*batch_sizes):
    return PackedSequence(z(3, 2), torch.tensor(batch_sizes))


def parameters():
    return [nn.Parameter(z(2))]


REFUSALS = [
    (
        IndexError,
        "target[1] is 10, but the logits have 10 classes (0 to 9)",
        lambda: F.cross_entropy(z(2, 10), [0, 10]),
    ),
    (IndexError, "target[100] is -1", lambda: F.cross_entropy(z(101, 3), [0] * 100 + [-1])),
    (IndexError, "target[0, 1] is 3", lambda: F.nll_loss(z(1, 3, 2), [[0, 3]])),
    (IndexError, "target[0] is 3", lambda: F.linear_cross_entropy(z(1, 2), z(3, 2), [3])),
    (
        IndexError,
        "past int64",
        lambda: F.cross_entropy(z(1, 3), np.array([2**64 - 100], np.uint64)),
    ),
    (
        IndexError,
        "input[1, 0] is 4, but the table has 4 rows",
        lambda: nn.Embedding(4, 2)([[0], [4]]),
    ),
    (IndexError, "input[0] is -1", lambda: nn.Embedding(4, 2)([-1])),
    (IndexError, "input[0, 1] is 4", lambda: nn.EmbeddingBag(4, 2)([[0, 4]])),
    (IndexError, "labels[0] is -1", lambda: F.one_hot([-1, 2])),
    (IndexError, "labels[1] is 3", lambda: F.one_hot([0, 3], 3)),
    (IndexError, "index[0, 0] is -1", lambda: z(1, 3).gather(1, [[-1]])),
    (IndexError, "index[0] is 3", lambda: z(3).index_select(0, [3])),
    (IndexError, "that dimension has 3 places", lambda: z(3, 2)[torch.tensor([3])]),
    (IndexError, "must be integers or booleans", lambda: z(3)[z(1)]),
    (IndexError, "uint8 index is ambiguous", lambda: z(3)[z(3).byte()]),
    (ValueError, "nan does not fit in int64", lambda: z(3).long().fill_(float("nan"))),
    (ValueError, "300 does not fit in uint8", lambda: z(3).byte() + 300),
    (ValueError, "read-only", lambda: z(2, 3).t().view(-1).zero_()),
    (IndexError, "padding_idx is 4", lambda: nn.Embedding(4, 2, padding_idx=4)),
    (IndexError, "dim is 2", lambda: z(2, 2).sum(2)),
    (IndexError, "dim is 2", lambda: F.softmax(z(2, 2), 2)),
    (TypeError, "labels has dtype float32", lambda: F.one_hot([1.5])),
    (TypeError, "target has dtype float32", lambda: F.cross_entropy(z(2, 3), z(2))),
    (TypeError, "target has dtype int64", lambda: F.cross_entropy(z(2, 3), z(2, 3).long())),
    (TypeError, "input has dtype float32", lambda: nn.Embedding(4, 2)(z(1))),
    (TypeError, "input has dtype int64", lambda: F.softmax(z(2).long(), 0)),
    (TypeError, "float16 is not supported", lambda: torch.from_numpy(np.zeros(2, np.float16))),
    (TypeError, "a tensor holds numbers", lambda: torch.tensor(["a"])),
    (TypeError, "call .float() first", lambda: z(2).long().mean()),
    (TypeError, "does not fit a tensor of int64", lambda: z(2).long().add_(0.5)),
    (TypeError, "only floats", lambda: z(2).long().requires_grad_()),
    (TypeError, "must be bool", lambda: z(2).masked_fill(z(2), 1)),
    (TypeError, "a pair (h, c)", lambda: nn.LSTM(2, 3)(z(4, 1, 2), z(1, 1, 3))),
    (TypeError, "weight is a Parameter", lambda: setattr(nn.Linear(1, 1), "weight", z(1, 1))),
    *[
        (
            ValueError,
            "target has shape (2,) and input has shape (2, 1)",
            lambda loss=loss: loss(z(2, 1), z(2)),
        )
        for loss in (
            F.mse_loss,
            F.l1_loss,
            F.binary_cross_entropy,
            F.binary_cross_entropy_with_logits,
        )
    ],
    (ValueError, "must be labels of shape (2,)", lambda: F.cross_entropy(z(2, 3), [[0], [1]])),
    (ValueError, "classes in dimension 1", lambda: F.cross_entropy(z(2, 5, 3), z(2, 5).long())),
    (ValueError, "weight has shape (2,)", lambda: F.cross_entropy(z(1, 3), [0], z(2))),
    (
        ValueError,
        "pos_weight has shape (3,)",
        lambda: F.binary_cross_entropy_with_logits(z(3, 1), z(3, 1), pos_weight=z(3)),
    ),
    (ValueError, "at least one class", lambda: F.cross_entropy(z(0, 0), z(0).long())),
    (ValueError, "offsets is None", lambda: nn.EmbeddingBag(4, 2)([0, 1])),
    (ValueError, "offsets is given", lambda: nn.EmbeddingBag(4, 2)([[0, 1]], [0])),
    (ValueError, "offsets[1] is 3", lambda: nn.EmbeddingBag(4, 2)([0, 1], [0, 3])),
    (ValueError, "offsets[0] is 1", lambda: nn.EmbeddingBag(4, 2)([0, 1], [1])),
    (ValueError, "offsets[2] is 1", lambda: nn.EmbeddingBag(4, 2)([0, 1], [0, 2, 1])),
    (
        ValueError,
        "must end in 3",
        lambda: nn.EmbeddingBag(4, 2, include_last_offset=True)([0, 1, 2], [0, 2]),
    ),
    (ValueError, "need mode 'sum'", lambda: nn.EmbeddingBag(4, 2)([[0]], None, [[1.0]])),
    (ValueError, "mode is 'median'", lambda: nn.EmbeddingBag(4, 2, mode="median")([[0]])),
    (ValueError, "takes 3 features", lambda: nn.Linear(3, 2)(z(5, 4))),
    (ValueError, "cannot be multiplied", lambda: z(2, 3) @ z(2, 3)),
    (ValueError, "do not broadcast", lambda: z(2, 3) + z(2)),
    (ValueError, "only dimension 0 may differ", lambda: torch.cat([z(2, 3), z(2, 4)])),
    (ValueError, "input has 3 features, but input_size is 2", lambda: nn.GRU(2, 3)(z(4, 1, 3))),
    (ValueError, "but this input needs (1, 5, 3)", lambda: nn.GRU(2, 3)(z(4, 5, 2), z(1, 4, 3))),
    (ValueError, "must have shape (5, 3)", lambda: nn.GRUCell(2, 3)(z(5, 2), z(1, 3))),
    (ValueError, "at least one step", lambda: nn.GRU(2, 3)(z(0, 1, 2))),
    (ValueError, "batch_sizes[1] is 2", lambda: nn.GRU(2, 3)(packed(1, 2))),
    (ValueError, "add up to 2", lambda: nn.GRU(2, 3)(packed(1, 1))),
    (ValueError, "do not describe", lambda: pad_packed_sequence(packed(1, 1))),
    (ValueError, "total_length is 1", lambda: pad_packed_sequence(packed(2, 1), total_length=1)),
    (ValueError, "lengths[0] is 4", lambda: pack_padded_sequence(z(3, 2, 1), [4, 1])),
    (ValueError, "lengths[1] is 0", lambda: pack_padded_sequence(z(3, 2, 1), [1, 0])),
    (ValueError, "lengths has shape (1,)", lambda: pack_padded_sequence(z(3, 2, 1), [1])),
    (ValueError, "enforce_sorted=False", lambda: pack_padded_sequence(z(3, 2, 1), [1, 2])),
    (
        ValueError,
        "label_smoothing is -0.5",
        lambda: F.cross_entropy(z(1, 2), [0], label_smoothing=-0.5),
    ),
    (ValueError, "target[1] is 2.0", lambda: F.binary_cross_entropy(z(2), [0.0, 2.0])),
    (ValueError, "target[0] is -1.0", lambda: F.binary_cross_entropy_with_logits(z(1), [-1])),
    (ValueError, "input[0] is 1.5", lambda: F.binary_cross_entropy([1.5], [0.0])),
    (ValueError, "reduction is 'avg'", lambda: F.mse_loss(z(1), z(1), reduction="avg")),
    (ValueError, "p is 1.5", lambda: nn.Dropout(1.5)),
    (ValueError, "lr is -0.1", lambda: optim.SGD(parameters(), -0.1)),
    (ValueError, "lr is nan", lambda: optim.Adam([{"params": parameters(), "lr": float("nan")}])),
    (ValueError, "betas is (0.9, 1)", lambda: optim.Adam(parameters(), betas=(0.9, 1))),
    (ValueError, "nesterov needs", lambda: optim.SGD(parameters(), nesterov=True)),
    (ValueError, "twice", lambda: optim.SGD(parameters() * 2)),
    (ValueError, "2 values per channel", lambda: nn.BatchNorm1d(2)(z(1, 2))),
    (ValueError, "must end in (3,)", lambda: nn.LayerNorm(3)(z(3, 2))),
    (ValueError, "cannot be negative", lambda: z(-1)),
    (ValueError, "the count is 0", lambda: torch.set_num_threads(0)),
    (ValueError, "CPU only", lambda: nn.Linear(1, 1).to("cuda")),
    (ValueError, "CPU only", lambda: z(1, device="mps")),
    (ValueError, "max_norm=1", lambda: nn.Embedding(2, 2, max_norm=1)),
    (ValueError, "scale_grad_by_freq", lambda: F.embedding([0], z(1, 1), scale_grad_by_freq=True)),
    (ValueError, "proj_size=2", lambda: nn.LSTM(2, 3, proj_size=2)),
    (ValueError, "double backward", lambda: parameters()[0].sum().backward(create_graph=True)),
    (NotImplementedError, "hook", lambda: nn.ReLU().register_state_dict_pre_hook(print)),
    (NotImplementedError, "float32 or float64", lambda: z(1).half()),
    (AttributeError, "fastcls.nn.Conv3d is not supported", lambda: nn.Conv3d),
    (AttributeError, "fastcls.complex64 is not supported", lambda: torch.complex64),
    (ZeroDivisionError, "by zero", lambda: z(1).long() // 0),
    (OverflowError, "300", lambda: torch.tensor([300], dtype=torch.uint8)),
    (
        RuntimeError,
        "weights get no gradient",
        lambda: F.cross_entropy(z(1, 2), [0], parameters()[0]),
    ),
    (MemoryError, "8e+09 GB", lambda: F.one_hot(np.r_[np.zeros(10**6 - 1, int), 10**12])),
    (MemoryError, "GB", lambda: z(2**40, 2**40)),
    (MemoryError, "GB", lambda: nn.Embedding(10**12, 64)),
]


@pytest.mark.parametrize(("error", "message", "call"), REFUSALS, ids=[row[1] for row in REFUSALS])
def test_refusal(error, message, call):
    with pytest.raises(error, match=re.escape(message)):
        call()


@pytest.mark.parametrize("bad", [-1, 3])
def test_a_refused_scatter_writes_nothing(bad):
    x = z(100, 3)
    with pytest.raises(IndexError, match=rf"index\[99, 0\] is {bad}"):
        x.scatter_(1, [[0]] * 99 + [[bad]], 1)
    assert not x.any()


def test_a_scatter_may_write_over_its_own_index():
    x = torch.tensor([1, 2, 0])
    assert x.scatter_(0, x, 10**12).tolist() == [10**12] * 3


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.add_(1),
        lambda x: x.clamp_(1, 2),
        lambda x: x.zero_(),
        lambda x: x.__setitem__(0, 1),
        lambda x: x.scatter_(0, [0], 1),
        lambda x: F.relu(x, inplace=True),
        lambda x: nn.init.normal_(x),
        lambda x: F.batch_norm(torch.rand(3, 2), x, x, training=True),
    ],
)
def test_read_only_memory_is_not_written(write, tmp_path):
    np.save(tmp_path / "x.npy", np.full(2, -5, np.float32))
    x = torch.from_numpy(np.load(tmp_path / "x.npy", mmap_mode="r"))
    with pytest.raises(ValueError, match="read-only"):
        write(x)
    assert x.tolist() == [-5, -5]


def test_a_refused_step_changes_no_parameter():
    frozen = np.zeros(2, np.float32)
    frozen.flags.writeable = False
    good, bad = nn.Parameter(z(2)), nn.Parameter(frozen)
    optimizer = optim.Adam([good, bad])
    (good + bad).sum().backward()
    with pytest.raises(ValueError, match="read-only"):
        optimizer.step()
    assert not good.any()
    assert optimizer.state[good]["step"] == 0


def test_a_refused_state_dict_changes_no_parameter():
    layer = nn.Linear(2, 2)
    before = layer.weight.tolist()
    with pytest.raises(ValueError, match=r"bias has shape \(3,\)"):
        layer.load_state_dict({"weight": z(2, 2), "bias": z(3)})
    with pytest.raises(ValueError, match=r"missing keys \['bias'\]"):
        layer.load_state_dict({"weight": z(2, 2)})
    assert layer.weight.tolist() == before
