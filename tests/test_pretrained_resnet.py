"""Published ResNet-18 weights give PyTorch's logits."""

from collections import OrderedDict

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import fastcls


def resnet18(nn):
    """Return the network in the layers of `nn`, with the `state_dict` keys of timm's."""

    class Block(nn.Module):
        def __init__(self, inputs, width, stride):
            super().__init__()
            self.conv1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False)
            self.bn1 = nn.BatchNorm2d(width)
            self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
            self.bn2 = nn.BatchNorm2d(width)
            self.relu = nn.ReLU(inplace=True)
            self.downsample = nn.Identity()
            if stride > 1:
                shortcut = nn.Conv2d(inputs, width, 1, stride, bias=False)
                self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(width))

        def forward(self, x):
            y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
            y += self.downsample(x)
            return self.relu(y)

    layers = OrderedDict(
        conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, 2, 1),
    )
    stages = [(64, 64, 1), (64, 128, 2), (128, 256, 2), (256, 512, 2)]
    for i, (inputs, width, stride) in enumerate(stages, 1):
        layers[f"layer{i}"] = nn.Sequential(Block(inputs, width, stride), Block(width, width, 1))
    layers.update(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(512, 1000))
    return nn.Sequential(layers).eval()


@pytest.fixture
def weights():
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except OSError as error:
        pytest.skip(f"timm/resnet18.a1_in1k is not cached, and cannot be downloaded: {error}")


@pytest.mark.whole_model
def test_resnet18_gives_pytorchs_logits(weights):
    photos = np.stack(pytest.importorskip("sklearn.datasets").load_sample_images().images)
    x = ((photos[:, 100:324, 200:424] / 255 - 0.45) / 0.225).astype("f4").transpose(0, 3, 1, 2)
    ours, theirs = resnet18(fastcls.nn), resnet18(torch.nn)
    ours.load_state_dict(fastcls.load(weights))
    theirs.load_state_dict(load_file(weights))
    with fastcls.no_grad(), torch.no_grad():
        actual, expected = ours(fastcls.tensor(x)).numpy(), theirs(torch.tensor(x)).numpy()
    assert expected.std() > 1
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4)
