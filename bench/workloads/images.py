"""Convolutional classifiers of images, written as PyTorch's users write them."""

from dataclasses import dataclass
from typing import ClassVar

from bench.workloads import data
from bench.workloads.base import Library, Module, Tensor
from bench.workloads.data import Array
from bench.workloads.models import Classifier, layer_sizes


@dataclass(frozen=True)
class ImageClassifier(Classifier):
    """The input is (batch, channels, side, side), in row-major memory."""

    channels: int = 1
    side: int = 28

    takes_images = True

    def input(self) -> Array:
        return data.centred("x", (self.batch, self.channels, self.side, self.side), self.dtype)


@dataclass(frozen=True)
class LeNet(ImageClassifier):
    """LeNet-5: two 5x5 convolutions, each with max pooling, then three linear layers."""

    filters: tuple[int, int] = (6, 16)
    hidden: tuple[int, int] = (120, 84)

    @property
    def _widths(self) -> tuple[int, ...]:
        return (self.filters[1] * ((self.side // 2 - 4) // 2) ** 2, *self.hidden, self.classes)

    def network(self, lib: Library) -> Module:
        nn, F, sizes = lib.nn, lib.F, self

        class Network(nn.Module):  # type: ignore[name-defined, misc]
            def __init__(self) -> None:
                super().__init__()
                self.conv1 = nn.Conv2d(sizes.channels, sizes.filters[0], 5, padding=2)
                self.conv2 = nn.Conv2d(*sizes.filters, 5)
                self.fc1 = nn.Linear(*sizes._widths[:2])
                self.fc2 = nn.Linear(*sizes.hidden)
                self.fc3 = nn.Linear(sizes.hidden[1], sizes.classes)

            def forward(self, x: Tensor) -> Tensor:
                x = F.max_pool2d(F.relu(self.conv1(x)), 2)
                x = F.max_pool2d(F.relu(self.conv2(x)), 2)
                # PyTorch cannot view channels-last memory as rows.
                x = x.flatten(1) if lib.channels_last else x.view(x.size(0), -1)
                return self.fc3(F.relu(self.fc2(F.relu(self.fc1(x)))))

        return Network()

    def multiply_adds(self) -> list[int]:
        first, second = self.filters
        return [
            self.side**2 * 25 * self.channels * first,
            (self.side // 2 - 4) ** 2 * 25 * first * second,
            *layer_sizes(self._widths),
        ]


@dataclass(frozen=True)
class SmallCNN(ImageClassifier):
    """Two 3x3 convolutions, max pooling and two linear layers, with dropout."""

    filters: tuple[int, int] = (32, 64)
    hidden: int = 128

    has_dropout = True

    @property
    def _widths(self) -> tuple[int, ...]:
        return (self.filters[1] * ((self.side - 4) // 2) ** 2, self.hidden, self.classes)

    def network(self, lib: Library) -> Module:
        nn = lib.nn
        return nn.Sequential(
            nn.Conv2d(self.channels, self.filters[0], 3),
            nn.ReLU(),
            nn.Conv2d(*self.filters, 3),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Dropout(0.25),
            nn.Flatten(),
            nn.Linear(*self._widths[:2]),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(self.hidden, self.classes),
        )

    def multiply_adds(self) -> list[int]:
        first, second = self.filters
        return [
            (self.side - 2) ** 2 * 9 * self.channels * first,
            (self.side - 4) ** 2 * 9 * first * second,
            *layer_sizes(self._widths),
        ]


@dataclass(frozen=True)
class ResNet(ImageClassifier):
    """A residual network of depth 6 * blocks + 2, in three stages.

    Each later stage halves the side and doubles the width.
    """

    channels: int = 3
    side: int = 32
    width: int = 16
    blocks: int = 3

    stages: ClassVar[int] = 3
    # At 1e-3, rounding grows so fast that PyTorch's own two layouts fail the check of the losses.
    learning_rate = 1e-4

    def block_shapes(self) -> list[tuple[int, int, int]]:
        """The input channels, output channels and stride of each block."""
        shapes = [(self.width, self.width, 1)] * self.blocks
        for stage in range(1, self.stages):
            width = self.width * 2**stage
            shapes += [(width // 2, width, 2), *[(width, width, 1)] * (self.blocks - 1)]
        return shapes

    def network(self, lib: Library) -> Module:
        nn, F = lib.nn, lib.F

        class Block(nn.Module):  # type: ignore[name-defined, misc]
            def __init__(self, inputs: int, outputs: int, stride: int) -> None:
                super().__init__()
                self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
                self.bn1 = nn.BatchNorm2d(outputs)
                self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
                self.bn2 = nn.BatchNorm2d(outputs)
                self.shortcut = nn.Sequential()
                if stride > 1:
                    self.shortcut = nn.Sequential(
                        nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
                    )

            def forward(self, x: Tensor) -> Tensor:
                out = F.relu(self.bn1(self.conv1(x)))
                out = self.bn2(self.conv2(out))
                out += self.shortcut(x)
                return F.relu(out)

        shapes = self.block_shapes()
        return nn.Sequential(
            nn.Conv2d(self.channels, self.width, 3, padding=1, bias=False),
            nn.BatchNorm2d(self.width),
            nn.ReLU(inplace=True),
            *(Block(*shape) for shape in shapes),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(shapes[-1][1], self.classes),
        )

    def multiply_adds(self) -> list[int]:
        side, counts = self.side, [self.side**2 * 9 * self.channels * self.width]
        for inputs, outputs, stride in self.block_shapes():
            side = (side - 1) // stride + 1
            shortcut = inputs if stride > 1 else 0
            counts.append(side**2 * outputs * (9 * inputs + 9 * outputs + shortcut))
        return [*counts, outputs * self.classes]
