"""Whole models: a training step, and a prediction."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar

from bench.workloads import data
from bench.workloads.base import Cost, Library, Module, Tensor, Trial, Workload
from bench.workloads.data import Array
from bench.workloads.recurrent import weight_count

# A step is checked by the losses of this many in a row, which depend on every gradient and on the
# update. The weights would not do: Adam turns the rounding of a gradient near 0 into a full step.
CHECKED_STEPS = 3


def layer_sizes(widths: tuple[int, ...]) -> list[int]:
    return [features * outputs for features, outputs in pairwise(widths)]


def _dense_step_cost(widths: tuple[int, ...], batch: int) -> Cost:
    """Three products for each layer but the first, whose input needs no gradient."""
    sizes = layer_sizes(widths)
    return Cost(
        read=sum(sizes) + batch * widths[0],
        written=sum(sizes) + batch * sum(widths[1:]),
        flops=2 * batch * (3 * sum(sizes) - sizes[0]),
    )


def _relu_network(lib: Library, widths: tuple[int, ...]) -> Module:
    layers = []
    for features, outputs in pairwise(widths):
        layers += [lib.nn.Linear(features, outputs), lib.nn.ReLU()]
    return lib.nn.Sequential(*layers[:-1])


@dataclass(frozen=True)
class TrainingStep(Workload):
    """zero_grad, forward, loss, backward and the optimizer's step, on one batch."""

    criterion: ClassVar[str] = "CrossEntropyLoss"
    optimizer: ClassVar[str] = "Adam"
    learning_rate: ClassVar[float] = 1e-3
    has_dropout: ClassVar[bool] = False

    @abstractmethod
    def model(self, lib: Library) -> Module: ...

    @abstractmethod
    def inputs(self) -> tuple[Array, Array]:
        """A batch and its targets."""

    def make_optimizer(self, lib: Library, module: Module) -> Any:
        return lib.optimizer(self.optimizer, module, self.learning_rate)

    def build(self, lib: Library) -> Trial:
        module = lib.laid_out(self.model(lib))
        eager, compiled = (lib.autocast(m, self.bfloat16) for m in (module, lib.compile(module)))
        criterion = getattr(lib.nn, self.criterion)()
        optimizer = self.make_optimizer(lib, module)
        x, target = map(lib.tensor, self.inputs())
        x = lib.laid_out(x)

        def step(model: Module = compiled) -> Tensor:
            optimizer.zero_grad()
            loss = criterion(model(x), target)
            loss.backward()
            optimizer.step()
            return loss

        def losses() -> list[Tensor]:
            # Libraries draw different masks, so dropout is off for the check. That would make
            # torch.compile compile a second time, so the check then runs its model eagerly.
            module.train(not self.has_dropout)
            values = [step(eager if self.has_dropout else compiled) for _ in range(CHECKED_STEPS)]
            module.train()
            return values

        return Trial(step, losses)


@dataclass(frozen=True)
class Classifier(TrainingStep):
    """A whole model at a realistic size, trained with cross-entropy and Adam."""

    batch: int = 64
    classes: int = 10

    compilable = True

    @abstractmethod
    def network(self, lib: Library) -> Module:
        """The model, with the library's own initial weights."""

    @abstractmethod
    def input(self) -> Array: ...

    @abstractmethod
    def multiply_adds(self) -> list[int]:
        """For one example's forward pass. The first entry is the layer that reads the input."""

    def model(self, lib: Library) -> Module:
        return lib.seeded(self.network(lib), self.dtype)

    def inputs(self) -> tuple[Array, Array]:
        return self.input(), data.integers("labels", (self.batch,), self.classes)

    def make_optimizer(self, lib: Library, module: Module) -> Any:
        if lib.stock:
            return lib.optim.Adam(module.parameters(), lr=self.learning_rate)
        return super().make_optimizer(lib, module)

    def cost(self) -> Cost:
        """The products alone: three for each layer, but the input needs no gradient."""
        first, *later = self.multiply_adds()
        return Cost(read=1, written=1, flops=2 * self.batch * (2 * first + 3 * sum(later)))


@dataclass(frozen=True)
class Inference(Workload):
    """A classifier's logits for one batch, in evaluation mode and with no tape."""

    classifier: Classifier

    @property
    def compilable(self) -> bool:  # type: ignore[override]
        return self.classifier.compilable

    @property
    def takes_images(self) -> bool:  # type: ignore[override]
        return self.classifier.takes_images

    def build(self, lib: Library) -> Trial:
        model = lib.compile(lib.laid_out(self.classifier.model(lib)).eval())
        model = lib.autocast(model, self.bfloat16)
        return lib.forward(partial(model, lib.laid_out(lib.tensor(self.classifier.input()))))

    def cost(self) -> Cost:
        flops = 2 * self.classifier.batch * sum(self.classifier.multiply_adds())
        return Cost(read=1, written=1, flops=flops)

    def __str__(self) -> str:
        return f"Inference({self.classifier})"


@dataclass(frozen=True)
class MLP(Classifier):
    """A Sequential of Linear and ReLU layers."""

    widths: tuple[int, ...] = (784, 256, 128)  # of the input and the hidden layers

    def network(self, lib: Library) -> Module:
        return _relu_network(lib, (*self.widths, self.classes))

    def input(self) -> Array:
        return data.centred("x", (self.batch, self.widths[0]), self.dtype)

    def multiply_adds(self) -> list[int]:
        return layer_sizes((*self.widths, self.classes))


@dataclass(frozen=True)
class SigmoidStep(TrainingStep):
    """The 8-6-4-1 network, with its layers called one by one from a Module subclass."""

    batch: int

    widths: ClassVar[tuple[int, ...]] = (8, 6, 4, 1)
    criterion = "BCELoss"
    optimizer = "SGD"
    learning_rate = 0.1
    compilable = True

    def model(self, lib: Library) -> Module:
        nn, widths = lib.nn, self.widths

        class Network(nn.Module):  # type: ignore[name-defined, misc]
            def __init__(self) -> None:
                super().__init__()
                self.l1, self.l2, self.l3 = (nn.Linear(*shape) for shape in pairwise(widths))
                self.sigmoid = nn.Sigmoid()

            def forward(self, x: Tensor) -> Tensor:
                x = self.sigmoid(self.l1(x))
                x = self.sigmoid(self.l2(x))
                return self.sigmoid(self.l3(x))

        return lib.seeded(Network(), self.dtype)

    def inputs(self) -> tuple[Array, Array]:
        x = data.centred("x", (self.batch, self.widths[0]), self.dtype, bound=1.0)
        return x, (x[:, :1] > 0.3).astype(self.dtype)

    def cost(self) -> Cost:
        return _dense_step_cost(self.widths, self.batch)


@dataclass(frozen=True)
class ReluStep(TrainingStep):
    """A Sequential of Linear and ReLU layers."""

    widths: tuple[int, ...]
    batch: int

    compilable = True

    def model(self, lib: Library) -> Module:
        return lib.seeded(_relu_network(lib, self.widths), self.dtype)

    def inputs(self) -> tuple[Array, Array]:
        return (
            data.centred("x", (self.batch, self.widths[0]), self.dtype),
            data.integers("labels", (self.batch,), self.widths[-1]),
        )

    def cost(self) -> Cost:
        return _dense_step_cost(self.widths, self.batch)


@dataclass(frozen=True)
class SequenceStep(TrainingStep):
    """Embedding, GRU, and a Linear layer on the last state."""

    vocabulary: int
    features: int
    hidden: int
    classes: int
    steps: int
    batch: int

    def model(self, lib: Library) -> Module:
        nn, sizes = lib.nn, self

        class Network(nn.Module):  # type: ignore[name-defined, misc]
            def __init__(self) -> None:
                super().__init__()
                self.embedding = nn.Embedding(sizes.vocabulary, sizes.features)
                self.gru = nn.GRU(sizes.features, sizes.hidden)
                self.head = nn.Linear(sizes.hidden, sizes.classes)

            def forward(self, ids: Tensor) -> Tensor:
                _, state = self.gru(self.embedding(ids))
                return self.head(state[-1])

        return lib.seeded(Network(), self.dtype)

    def inputs(self) -> tuple[Array, Array]:
        return (
            data.zipf("ids", (self.steps, self.batch), self.vocabulary),
            data.integers("labels", (self.batch,), self.classes),
        )

    def cost(self) -> Cost:
        gru, head = weight_count("GRU", self.features, self.hidden), self.hidden * self.classes
        weights = self.vocabulary * self.features + gru + head
        states = self.steps * self.batch * (self.features + self.hidden)
        return Cost(weights, weights + states, flops=6 * self.batch * (self.steps * gru + head))


@dataclass(frozen=True)
class Prediction(Workload):
    """Probabilities from a Sequential of Linear and ReLU layers."""

    widths: tuple[int, ...]
    batch: int

    compilable = True

    def model(self, lib: Library) -> Module:
        return lib.seeded(_relu_network(lib, self.widths), self.dtype)

    def input(self) -> Array:
        return data.centred("x", (self.batch, self.widths[0]), self.dtype)

    def build(self, lib: Library) -> Trial:
        model, softmax, x = self.model(lib).eval(), lib.F.softmax, lib.tensor(self.input())
        return lib.forward(lib.compile(lambda: softmax(model(x), dim=1)))

    def cost(self) -> Cost:
        weights = sum(layer_sizes(self.widths))
        return Cost(
            read=weights + self.batch * self.widths[0],
            written=self.batch * sum(self.widths[1:]),
            flops=2 * self.batch * weights,
        )
