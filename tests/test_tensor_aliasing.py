"""Who shares memory and history with whom: views amid changes in place, and exchange by DLPack."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import fastcls


def leaf(*values):
    return fastcls.tensor(values, requires_grad=True)


def test_a_view_keeps_its_history_when_its_base_is_detached():
    x = leaf(1.0, 2.0)
    base = x * 3
    view = base[:1]
    base.detach_()
    view.sum().backward()
    assert x.grad.tolist() == [3, 0]
    with pytest.raises(RuntimeError, match="detached since"):
        view.mul_(2)
    base.zero_()
    assert not view.requires_grad


def test_a_detached_view_passes_no_write_to_its_old_base():
    x, w = leaf(1.0, 2.0), leaf(5.0)
    view = (x * 3)[:1].detach_()
    view.mul_(w).sum().backward()
    assert (x.grad, w.grad.tolist()) == (None, [3])


def test_a_leaf_detached_after_the_forward_pass_gets_no_gradient():
    x = leaf(1.0)
    y = x + 2
    x.detach_()
    y.backward()
    assert x.grad is None


def test_a_view_from_before_requires_grad_follows_only_after_a_write():
    x = fastcls.ones(2)
    view = x[:1]
    x.requires_grad_()
    (x * view).sum().backward()
    assert x.grad.tolist() == [1, 1]
    with fastcls.no_grad():
        x.mul_(2)
    assert fastcls.autograd.grad(view, x)[0].tolist() == [1, 0]


def test_a_leaf_that_is_a_view_is_not_written_through_its_views():
    x = fastcls.arange(4.0).view(2, 2).requires_grad_()
    row = x[0]
    with pytest.raises(RuntimeError, match="view of a leaf"):
        row.mul_(2)
    with fastcls.no_grad():
        x.add_(1)
    row.sum().backward()
    assert x.grad.tolist() == [[1, 1], [0, 0]]


def test_a_change_of_shape_under_no_grad_keeps_gradients_right():
    x = leaf(1.0, 2.0)
    y = x * x
    with fastcls.no_grad():
        y.unsqueeze_(1)
    (y * fastcls.tensor([[1.0], [10.0]])).sum().backward()
    assert x.grad.tolist() == [2, 40]


def test_a_write_to_an_empty_view_has_a_gradient():
    x = leaf([1.0, 2.0])
    nothing = x[[False]]
    view = nothing[:, 1:]
    nothing[:0].mul_(2)
    view.sum().backward()
    assert x.grad.tolist() == [[0, 0]]


@pytest.mark.parametrize("text", ["x.t()", "x.flatten()", "t.einsum('i->i', x)", "t.Tensor(x)"])
def test_a_change_of_shape_reaches_the_input_only_where_it_does_in_pytorch(text):
    def shape(t):
        x = t.ones(2)
        eval(text).unsqueeze_(0)
        return tuple(x.shape)

    assert shape(fastcls) == shape(torch)


def test_constructors_share_what_has_their_dtype():
    floats, labels = np.zeros(2, np.float32), np.zeros(2, np.int64)
    fastcls.Tensor(floats).add_(1)
    fastcls.LongTensor(labels).add_(1)
    fastcls.Tensor(labels).add_(1)
    assert floats.tolist() == labels.tolist() == [1, 1]


def test_a_write_to_tensor_of_a_tensor_is_recorded_for_both():
    x = leaf(1.0)
    y = x * 1
    fastcls.Tensor(y).mul_(3)
    y.backward()
    assert x.grad.item() == 3


def test_an_expanded_import_takes_no_writes():
    with pytest.raises(ValueError, match="read-only or expanded"):
        fastcls.from_dlpack(torch.zeros(1).expand(3)).add_(fastcls.arange(3))


def awkward_tensors():
    unaligned = np.zeros(13, np.uint8)[1:].view(np.float32)
    unaligned[:] = [0, 1, 2]
    return {
        "reversed": fastcls.arange(6.0).view(2, 3)[:, ::-1],
        "read-only": fastcls.from_numpy(np.frombuffer(bytes(range(3)), np.uint8)),
        "expanded": fastcls.arange(3.0).expand(2, 3),
        "unaligned": fastcls.from_numpy(unaligned),
        "a field": fastcls.from_numpy(np.array([(1, 2), (3, 4)], "u1, f4")["f1"]),
    }


@pytest.mark.parametrize("name", awkward_tensors())
def test_what_a_consumer_could_misuse_is_exported_as_a_copy(name):
    x = awkward_tensors()[name]
    exported = np.from_dlpack(x)
    assert exported.tolist() == x.tolist()
    assert exported.flags.c_contiguous and exported.flags.aligned
    assert not np.shares_memory(exported, x.numpy())
    with pytest.raises(BufferError, match="only a copy"):
        np.from_dlpack(x, copy=False)


def test_a_byte_swapped_array_is_exported_in_native_order():
    assert torch.from_dlpack(fastcls.from_numpy(np.arange(3, dtype=">f4"))).tolist() == [0, 1, 2]


def test_pytorch_survives_every_export(tmp_path):
    """In a process of its own, since a failure is an abort or a segmentation fault."""
    np.save(tmp_path / "x.npy", np.arange(3.0))
    program = """if True:
        import sys, fastcls, numpy, torch
        mapped = fastcls.from_numpy(numpy.load(sys.argv[1], mmap_mode="r"))
        for x in (fastcls.tensor([2.0, 1.0, 0.0])[::-1], mapped):
            for convert in (torch.from_dlpack, torch.as_tensor, torch.tensor, torch.asarray):
                assert convert(x).add_(1).tolist() == [1, 2, 3], convert
            assert torch.from_dlpack(x.__dlpack__()).add_(1).tolist() == [1, 2, 3]
    """
    subprocess.run([sys.executable, "-c", program, tmp_path / "x.npy"], check=True)
