"""Recurrent cells and layers."""

from dataclasses import dataclass
from functools import partial

from bench.workloads import data
from bench.workloads.base import Cost, Library, Module, Tensor, Trial, Workload
from bench.workloads.data import Array

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def weight_count(kind: str, features: int, hidden: int) -> int:
    return GATES[kind] * hidden * (features + hidden)


@dataclass(frozen=True)
class Cell(Workload):
    """One step of RNNCell, GRUCell or LSTMCell, forward."""

    kind: str
    batch: int
    features: int
    hidden: int

    compilable = True

    def inputs(self) -> tuple[Array, Array]:
        """Input and state."""
        return (
            data.centred("x", (self.batch, self.features), self.dtype),
            data.centred("state", (self.batch, self.hidden), self.dtype, bound=1.0),
        )

    def model(self, lib: Library) -> Module:
        cell = getattr(lib.nn, f"{self.kind}Cell")(self.features, self.hidden)
        return lib.seeded(cell, self.dtype)

    def build(self, lib: Library) -> Trial:
        cell = lib.compile(self.model(lib))
        x, state = map(lib.tensor, self.inputs())
        if self.kind == "LSTM":
            return lib.forward(lambda: cell(x, (state, state))[0])
        return lib.forward(partial(cell, x, state))

    def cost(self) -> Cost:
        weights = weight_count(self.kind, self.features, self.hidden)
        read = weights + self.batch * (self.features + self.hidden)
        return Cost(read, written=self.batch * self.hidden, flops=2 * self.batch * weights)


@dataclass(frozen=True)
class Recurrent(Workload):
    """RNN, GRU or LSTM over a sequence, with gradients for the input and every weight."""

    kind: str
    steps: int
    batch: int
    features: int
    hidden: int
    layers: int = 1
    bidirectional: bool = False
    packed: bool = False  # random lengths, with packing and padding in the timed call

    @property
    def _directions(self) -> int:
        return 2 if self.bidirectional else 1

    def inputs(self) -> tuple[Array, Array]:
        """The sequence, and the gradient of the output."""
        return (
            data.centred("x", (self.steps, self.batch, self.features), self.dtype),
            data.upstream((self.steps, self.batch, self._directions * self.hidden), self.dtype),
        )

    def model(self, lib: Library) -> Module:
        layer = getattr(lib.nn, self.kind)(
            self.features, self.hidden, num_layers=self.layers, bidirectional=self.bidirectional
        )
        return lib.seeded(layer, self.dtype)

    def build(self, lib: Library) -> Trial:
        sequence, upstream = self.inputs()
        layer, x, rnn = self.model(lib), lib.leaf(sequence), lib.submodule("nn.utils.rnn")
        lengths = lib.tensor(1 + data.integers("lengths", (self.batch,), self.steps))

        def whole() -> Tensor:
            return layer(x)[0]

        def packed() -> Tensor:
            output, _ = layer(rnn.pack_padded_sequence(x, lengths, enforce_sorted=False))
            return rnn.pad_packed_sequence(output, total_length=self.steps)[0]

        leaves = [x, *layer.parameters()]
        return lib.backward(packed if self.packed else whole, leaves, lib.tensor(upstream))

    def cost(self) -> Cost:
        positions, outputs = self.steps * self.batch, self._directions * self.hidden
        widths = [self.features] + [outputs] * (self.layers - 1)
        weights = self._directions * sum(weight_count(self.kind, w, self.hidden) for w in widths)
        values = weights + positions * (self.features + outputs)
        return Cost(values, values, flops=6 * positions * weights)
