"""`type()`, `set_`, `unfold` and the names that scripts compare dtypes with."""

import pytest
import torch

import fastcls

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64", "uint16"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_type_names_are_pytorchs_and_cast_back(dtype):
    x = fastcls.ones(2, dtype=getattr(fastcls, dtype))
    assert x.type() == torch.ones(2, dtype=getattr(torch, dtype)).type()
    assert fastcls.ones(2).type(x.type()).dtype == x.dtype
    assert x.type(x.type()) is x
    assert x.dtype not in (fastcls.float16, fastcls.half)


def test_set_shares_memory_and_keeps_a_parameter():
    weight, source = fastcls.nn.Parameter(fastcls.ones(2)), fastcls.zeros(3, 2)
    with fastcls.no_grad():
        assert weight.set_(source) is weight
    source += 2
    (weight * weight).sum().backward()
    assert weight.grad.tolist() == [[4, 4]] * 3
    assert source.set_().shape == (0,)


@pytest.mark.parametrize("step", [1, 2, 3])
def test_windows_follow_a_recorded_write_to_their_base(step):
    results = []
    for t in (fastcls, torch):
        x = t.arange(14.0).view(2, 7).requires_grad_()
        y = x * 1
        windows = y.unfold(1, 2, step)
        y[0].mul_(3)
        if step > 1:
            windows[1].mul_(5)
        (windows * windows).sum().backward()
        results.append((windows.tolist(), x.grad.tolist()))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("error", "message", "text"),
    [
        (TypeError, "float16 is not supported", "t.zeros(2, dtype=t.half)"),
        (TypeError, "float16 is not supported", "x.to(t.float16)"),
        (ValueError, "the name is 'torch.cuda.FloatTensor'", "x.type('torch.cuda.FloatTensor')"),
        (TypeError, "source has dtype int64", "x.set_(x.long())"),
        (RuntimeError, "set_ passes no gradient", "x.requires_grad_().set_(x * 2)"),
        (ValueError, "size must be from 0 to 3", "x.unfold(1, 4, 1)"),
        (ValueError, "step is 0", "x.unfold(1, 2, 0)"),
        (ValueError, "read-only", "x.unfold(1, 2, 1).zero_()"),
        (ValueError, "n is -1", "x.diff(-1)"),
        (ValueError, "must be 1-D", "t.bucketize(x, x)"),
        (ValueError, "tensor 1 has shape", "t.stack([x, x.T])"),
        (IndexError, "dim is 3, but must be from -3 to 2", "t.stack([x, x], 3)"),
    ],
)
def test_bad_arguments_are_named(error, message, text):
    with pytest.raises(error, match=message):
        eval(text, {"t": fastcls, "x": fastcls.ones(2, 3)})
