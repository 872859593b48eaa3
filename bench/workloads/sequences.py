"""Classifiers of texts and other sequences, written as PyTorch's users write them."""

from dataclasses import dataclass

from bench.workloads import data
from bench.workloads.base import Library, Module, Tensor
from bench.workloads.data import Array
from bench.workloads.models import Classifier
from bench.workloads.recurrent import GATES


@dataclass(frozen=True)
class TextClassifier(Classifier):
    """The input is (batch, length) token ids that follow Zipf's law, with no padding."""

    length: int = 64
    vocabulary: int = 20_000
    width: int = 128

    has_dropout = True

    def input(self) -> Array:
        return data.zipf("ids", (self.batch, self.length), self.vocabulary)


@dataclass(frozen=True)
class TextCNN(TextClassifier):
    """An embedding, convolutions of several lengths, and the maximum of each over time."""

    filters: int = 100
    kernels: tuple[int, ...] = (3, 4, 5)

    def network(self, lib: Library) -> Module:
        torch, nn, F, sizes = lib.torch, lib.nn, lib.F, self

        class Network(nn.Module):  # type: ignore[name-defined, misc]
            def __init__(self) -> None:
                super().__init__()
                self.embedding = nn.Embedding(sizes.vocabulary, sizes.width)
                self.convs = nn.ModuleList(
                    nn.Conv1d(sizes.width, sizes.filters, kernel) for kernel in sizes.kernels
                )
                self.dropout = nn.Dropout(0.5)
                self.head = nn.Linear(len(sizes.kernels) * sizes.filters, sizes.classes)

            def forward(self, ids: Tensor) -> Tensor:
                x = self.embedding(ids).permute(0, 2, 1)
                maps = [F.relu(conv(x)) for conv in self.convs]
                pooled = [F.max_pool1d(each, each.size(2)).squeeze(2) for each in maps]
                return self.head(self.dropout(torch.cat(pooled, dim=1)))

        return Network()

    def multiply_adds(self) -> list[int]:
        taps = sum(kernel * (self.length - kernel + 1) for kernel in self.kernels)
        head = len(self.kernels) * self.filters * self.classes
        return [0, taps * self.width * self.filters, head]


@dataclass(frozen=True)
class Transformer(TextClassifier):
    """Embeddings of tokens and positions, encoder layers, and the mean over time."""

    layers: int = 2
    heads: int = 4
    inner: int = 512
    activation: str = "relu"

    def network(self, lib: Library) -> Module:
        torch, nn, sizes = lib.torch, lib.nn, self

        class Network(nn.Module):  # type: ignore[name-defined, misc]
            def __init__(self) -> None:
                super().__init__()
                self.tokens = nn.Embedding(sizes.vocabulary, sizes.width)
                self.positions = nn.Embedding(sizes.length, sizes.width)
                layer = nn.TransformerEncoderLayer(
                    sizes.width, sizes.heads, sizes.inner, 0.1, sizes.activation, batch_first=True
                )
                self.encoder = nn.TransformerEncoder(
                    layer, sizes.layers, enable_nested_tensor=False
                )
                self.head = nn.Linear(sizes.width, sizes.classes)

            def forward(self, ids: Tensor) -> Tensor:
                x = self.tokens(ids) + self.positions(torch.arange(ids.size(1)))
                return self.head(self.encoder(x).mean(dim=1))

        return Network()

    def multiply_adds(self) -> list[int]:
        per_token = self.width * (4 * self.width + 2 * self.length + 2 * self.inner)
        return [0, self.layers * self.length * per_token, self.width * self.classes]


@dataclass(frozen=True)
class LSTMClassifier(Classifier):
    """An LSTM over (batch, length, features), and a linear layer on its last step."""

    length: int = 100
    features: int = 128
    hidden: int = 256

    compilable = False  # torch.compile leaves recurrent layers to eager PyTorch

    def input(self) -> Array:
        return data.centred("x", (self.batch, self.length, self.features), self.dtype)

    def network(self, lib: Library) -> Module:
        nn, sizes = lib.nn, self

        class Network(nn.Module):  # type: ignore[name-defined, misc]
            def __init__(self) -> None:
                super().__init__()
                self.lstm = nn.LSTM(sizes.features, sizes.hidden, batch_first=True)
                self.head = nn.Linear(sizes.hidden, sizes.classes)

            def forward(self, x: Tensor) -> Tensor:
                output, _ = self.lstm(x)
                return self.head(output[:, -1])

        return Network()

    def multiply_adds(self) -> list[int]:
        gates = self.length * GATES["LSTM"] * self.hidden
        return [gates * self.features, gates * self.hidden, self.hidden * self.classes]
