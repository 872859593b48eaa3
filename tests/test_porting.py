"""Names that PyTorch scripts use around their models, and PyTorch's tensors in a loader."""

import importlib
import subprocess
import sys

import pytest
import torch
from programs import assert_same, cases, check

import fastcls
from fastcls import nn
from fastcls.utils import data


@cases(
    buffer="""
m = nn.Module(); m.a = nn.Buffer(t.ones(2)); m.b = nn.Buffer(t.ones(3), persistent=False)
m.c = nn.Buffer(t.ones(1)); m.c = t.zeros(1); m.a += 1; m = copy.deepcopy(m).double()
result = list(m.state_dict().items()), list(m.named_buffers()), list(m.parameters())
""",
    data_parallel="""
m = nn.DataParallel(nn.Linear(3, 2), device_ids=[0])
result = list(m.state_dict()), m(x), m.module(input=x), isinstance(m, nn.parallel.DataParallel)
""",
    vectors="""
m = nn.Linear(3, 2); v = nn.utils.parameters_to_vector(m.parameters()); v.square().sum().backward()
nn.utils.vector_to_parameters(v * 2, m.parameters()); result = v, m.weight.grad, m(x)
""",
    printing="""
result = repr(nn.ModuleList([nn.Tanh(), nn.Tanh(), nn.Sequential(nn.Tanh()), nn.Tanh()]))
""",
    memory_format="m = nn.Conv2d(2, 3, 1).to(memory_format=t.channels_last); result = m.weight",
    weight_norm="""
m = nn.Sequential(nn.Conv2d(1, 2, 2), nn.ReLU(), nn.Flatten(2), nn.Conv1d(2, 3, 2), nn.Tanh())
m(x[None, None]); nn.utils.weight_norm(m[0]); nn.utils.weight_norm(m[3])
m(x[None, None]).sum().backward(); result = [(k, p, p.grad) for k, p in m.named_parameters()]
""",
    volatile="result = t.autograd.Variable(x.detach(), volatile=True)",
    helpers="u = nn.modules.utils; result = u._pair(3), u._pair([1, 2]), u._single(4)",
)
@pytest.mark.filterwarnings("ignore:.*(weight_norm|volatile)")
def test_follows_pytorch(text):
    check(text)


def test_a_vector_of_the_wrong_length_changes_nothing():
    layer = nn.Linear(3, 2)
    with pytest.raises(ValueError, match=r"shape \(7,\), but the parameters need \(8,\)"):
        nn.utils.vector_to_parameters(fastcls.zeros(7), layer.parameters())
    assert layer.weight.all()


def test_each_layer_is_at_pytorchs_path():
    theirs = torch.nn.modules
    layers = [getattr(theirs, name) for name in nn.__all__ if name in theirs.__all__]
    layers += [theirs.loss._WeightedLoss, theirs.batchnorm._BatchNorm, theirs.conv._ConvNd]
    assert len(layers) > 50
    for layer in layers:
        module = importlib.import_module(layer.__module__.replace("torch", "fastcls", 1))
        assert getattr(module, layer.__name__).__name__ == layer.__name__
    assert nn.modules.Module is nn.modules.module.Module is nn.Module


class Images(torch.utils.data.Dataset):
    """Gives PyTorch's tensors, as torchvision's data sets do."""

    pixels = torch.arange(240.0).reshape(10, 2, 4, 3)

    def __getitem__(self, i):
        image = self.pixels[i].permute(2, 0, 1)
        return image, int(i) % 3, [image.sum().long(), image.byte(), image > 50]

    def __len__(self):
        return len(self.pixels)


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(Images.pixels)


LOADERS = {
    "shuffled": lambda t, d: d.DataLoader(Images(), 4, shuffle=True),
    "unbatched": lambda t, d: d.DataLoader(Images(), None),
    "split": lambda t, d: d.DataLoader(d.random_split(Images(), [7, 3])[0], 3),
    "own indices": lambda t, d: d.DataLoader(d.Subset(Images(), t.arange(2, 9)), 3),
    "their indices": lambda t, d: d.DataLoader(d.Subset(Images(), torch.arange(2, 9)), 3),
    "sampler": lambda t, d: d.DataLoader(Images(), 2, sampler=d.SubsetRandomSampler(t.arange(5))),
    "joined": lambda t, d: d.DataLoader(d.ConcatDataset([Images(), Images()]), 8),
    "tensors": lambda t, d: d.DataLoader(d.TensorDataset(Images.pixels), 4, shuffle=True),
    "their tensors": lambda t, d: d.DataLoader(torch.utils.data.TensorDataset(Images.pixels), 4),
    "stream": lambda t, d: d.DataLoader(Stream(), 4),
    "collate_fn": lambda t, d: d.DataLoader(Images.pixels, 4, collate_fn=t.stack),
}


@pytest.mark.parametrize("name", LOADERS)
def test_a_loader_takes_pytorchs_tensors(name):
    batches = []
    for t in (fastcls, torch):
        t.manual_seed(1)
        batches.append(list(LOADERS[name](t, t.utils.data)))
    assert_same(*batches)


def test_a_pytorch_mask_is_refused_as_indices():
    with pytest.raises(TypeError, match="indices is a mask"):
        data.Subset(Images(), torch.ones(10, dtype=torch.bool))


def test_none_of_this_imports_pytorch():
    code = """
import sys, numpy
from fastcls.nn.modules.loss import _Loss
from fastcls.utils.data import DataLoader
list(DataLoader(numpy.ones((3, 2))))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
