"""What the estimators' networks are made of.

A network is an ensemble whose members train side by side, on the same batches, each blind to its
own fold of the rows. Its logits are (N, members * classes).
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcls import nn, optim
from fastcls.nn.parameter import Parameter
from fastcls.ops import memory
from fastcls.ops.grouped import grouped_linear
from fastcls.ops.op import Array
from fastcls.ops.random import dropout
from fastcls.ops.sparse import SparseRows
from fastcls.tensors import Tensor, dtypes
from fastcls.tensors.record import apply, wrap
from fastcls.training.state import copy_weights

_LINE = 16  # floats in a cache line
# With more classes than this, sparse features pass through a narrower layer on their way to them.
_MOST_DIRECT_CLASSES = 64
_BOTTLENECK = 64


def zeros(*shape: int) -> Parameter:
    return Parameter(wrap(memory.zeros(shape, dtypes.float32)))


def columns_of(x: Tensor, member: int | None, members: int) -> Tensor:
    """Return one member's part of `x`, without gradients, or for None all of `x`."""
    return x if member is None else wrap(x._array.reshape(len(x), members, -1)[:, member])


def fill_uniform(parameter: Tensor, bound: float, rng: np.random.Generator) -> None:
    array = parameter._array
    rng.random(dtype=np.float32, out=array)
    array -= 0.5
    array *= 2 * bound


@dataclass(frozen=True)
class Run:
    """What the rate of plain gradient descent depends on.

    Attributes:
        terms: The number of losses that a batch's loss is the mean of.
        passes: How often a row is seen, if that is known.
    """

    terms: float
    rows: int
    passes: float | None


class Network(nn.Module):
    """The base of the estimators' networks. It draws on no global stream of random numbers."""

    members: int
    clip_norm: float | None = None
    mask_seeds: Iterator[int]

    def initialize(self, prior: Array, rng: np.random.Generator) -> None:
        """Draw the first weights, so that the logits start near `prior`."""
        raise NotImplementedError

    def optimizers(self, rate: float, run: Run) -> list[optim.Optimizer]:
        raise NotImplementedError

    def member_logits(self, batch: Any, member: int) -> Array:
        """Return one member's logits, without gradients."""
        return columns_of(self(batch), member, self.members)._array

    def snapshot(self) -> Any:
        """Return what `from_snapshot` needs, which later steps do not change."""
        return copy_weights(self)

    def from_snapshot(self, snapshot: Any) -> "Network":
        """Return a network that predicts as this one did then."""
        self.load_state_dict(snapshot)
        return self

    def drop(self, x: Tensor, p: float) -> Tensor:
        if not (self.training and p):
            return x
        return apply(dropout, (x,), p, next(self.mask_seeds))


class GroupedLinear(nn.Module):
    """A linear layer for each member. `lasso` penalises the length of each input's weights."""

    lasso = 0.0

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        self.weight, self.bias = zeros(members, inputs, outputs), zeros(members, outputs)

    def initialize(self, rng: np.random.Generator) -> None:
        bound = 1 / math.sqrt(self.weight.shape[1])
        fill_uniform(self.weight, bound, rng)
        fill_uniform(self.bias, bound, rng)

    def forward(
        self,
        x: Tensor,
        member: int | None = None,
        relu: bool = False,
        dropout: float = 0,
        seed: int = 0,
    ) -> Tensor:
        """Apply every member's layer or, without gradients, one."""
        weight: Tensor = self.weight
        bias: Tensor = self.bias
        if member is not None:
            weight, bias = (wrap(p._array[member : member + 1]) for p in (weight, bias))
        return apply(grouped_linear, (x, weight, bias), relu, dropout, seed, self.lasso)


class SparseLogits(nn.Module):
    """Each member's logits, as a linear function of sparse rows. `SparseDescent` trains it."""

    def __init__(self, members: int, features: int, classes: int) -> None:
        direct = classes <= _MOST_DIRECT_CLASSES
        self.members, self.width = members, members * (classes if direct else _BOTTLENECK)
        # Padded, so that no row straddles more cache lines than it must.
        unit = min(_LINE, 1 << (self.width - 1).bit_length())
        self.table = zeros(features, math.ceil(self.width / unit) * unit)
        self.bias = zeros(self.width)
        self.head = None if direct else GroupedLinear(members, _BOTTLENECK, classes)
        self.pending: tuple[SparseRows, Tensor] | None = None

    @staticmethod
    def least_numbers(members: int, features: int, classes: int) -> int:
        """Return the number of weights, without biases and padding."""
        if classes <= _MOST_DIRECT_CLASSES:
            return members * features * classes
        return members * _BOTTLENECK * (features + classes)

    def initialize(self, prior: Array, rng: np.random.Generator) -> None:
        if self.head is None:
            self.bias._array[:] = np.tile(prior, self.members)
        else:
            fill_uniform(self.head.weight, math.sqrt(3 / _BOTTLENECK), rng)  # columns of length 1
            self.head.bias._array[:] = prior

    def copy_last_member(self, other: "SparseLogits") -> None:
        """Become the last member of `other`."""
        own = slice(other.width - self.width, other.width)
        self.table._array[:, : self.width] = other.table._array[:, own]
        self.bias._array[:] = other.bias._array[own]
        if self.head is not None and other.head is not None:
            self.head.load_state_dict({k: v[-1:] for k, v in other.head.state_dict().items()})

    def grow(self, features: int) -> None:
        """Append rows of zeros. Some are kept spare, so that few calls copy the table."""
        table = self.table._array
        room = memory.owner(table)
        if room.shape[1:] != table.shape[1:] or len(room) < features:
            room = memory.zeros((features + features // 4, table.shape[1]), table.dtype)
            room[: len(table)] = table
        self.table._array = room[:features]

    def optimizers(self, rate: float, run: Run) -> list[optim.Optimizer]:
        """`rate` is that of one row's loss."""
        if self.head is None:
            return [SparseDescent(self, rate * run.terms)]
        return [
            SparseDescent(self, rate * run.terms / 2),
            optim.Adagrad(self.head.parameters(), 0.05),
        ]

    def forward(self, rows: SparseRows) -> Tensor:
        sums = wrap(rows.times(self.table._array)[:, : self.width] + self.bias._array)
        if self.training:
            self.pending = rows, sums.requires_grad_()
        return sums if self.head is None else self.head(sums)


class SparseDescent(optim.Optimizer):
    """Plain gradient descent on the table of a `SparseLogits`, straight from its last batch."""

    _BIAS_RATE = 0.01  # the bias is in every row, so a batch moves it many times over

    def __init__(self, layer: SparseLogits, lr: float) -> None:
        super().__init__([layer.table, layer.bias], {"lr": lr})
        self.layer = layer

    def step(self, closure: Callable[[], Any] | None = None) -> None:
        layer, rate = self.layer, self.param_groups[0]["lr"]
        assert layer.pending is not None
        (rows, sums), layer.pending = layer.pending, None
        assert sums.grad is not None
        table, grad = layer.table._array, sums.grad._array
        layer.bias._array -= self._BIAS_RATE * rate * grad.sum(0)
        padded = np.zeros((len(grad), table.shape[1]), np.float32)
        padded[:, : layer.width] = grad
        rows.descend(table, padded, rate)


class Together(optim.Optimizer):
    """Several optimizers, each with parameters of its own, as one."""

    def __init__(self, parts: Sequence[optim.Optimizer]) -> None:
        self.parts = parts
        self.param_groups = [group for part in parts for group in part.param_groups]

    def step(self, closure: Callable[[], Any] | None = None) -> None:
        for part in self.parts:
            part.step()
