"""The design matrices of linear members: centred inputs, followed by a column of ones."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fastcls import _core
from fastcls.models.builder import NetworkBuilder
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows
from fastcls.predictor.features import Features
from fastcls.predictor.layers import PREDICTION, expand
from fastcls.training.convex import BlockGram

_BESIDE_CURVE = 0.25  # The scale of a number that has a curve, which usually says more.


class Design(Protocol):
    """A matrix X with a row for each training row.

    Attributes:
        means: What was taken from each column to centre it. The last is 0.
        entries: The multiplications in a product of X with a vector.
        total_variance: The variance of a logit, if the weights have a variance of 1.
    """

    means: Array
    entries: int
    total_variance: float

    def times(self, weights: Array) -> Array: ...

    def transposed_times(self, errors: Array) -> Array: ...

    def solver(self, ridge: float) -> Callable[[Array], Array]:
        """Return a function that roughly solves `(X.T @ X + ridge * I) @ w = b` for a matrix b."""

    def add_layers(self, builder: NetworkBuilder, weight: Array, bias: Array) -> None:
        """Apply `weight` (members, inputs, classes) and `bias` to rows that are not centred."""


class DenseDesign:
    """The standardised result of a layer "expand" with the options `expansion`."""

    def __init__(self, expansion: dict[str, Any], features: Features, rows: Array) -> None:
        self._expansion, batch = expansion, features.select(["ordered", "ids"])[rows]
        options = expansion | {"hot": expansion["hot"] + 1}  # a column for the bias
        self.x = x = expand(PREDICTION, batch["ordered"], batch["ids"], **options)
        self.means, self.entries = np.einsum("nd->d", x) / len(x), x.size
        x -= self.means
        # Numbers get one spread, but those that hardly vary are not blown up to it.
        self._scales, numbers = np.ones_like(self.means), x[:, : -options["hot"]]
        curved = options.get("curved", [])
        if (spreads := np.sqrt(np.einsum("nd,nd->d", numbers, numbers) / len(x))).any():
            main = np.delete(spreads, curved)
            usual = np.median(main[main > 0] if main.any() else spreads.max())
            self._scales[: len(spreads)] = 1 / np.maximum(spreads, usual)
        self._scales[curved] *= _BESIDE_CURVE
        x *= self._scales
        self.total_variance = max(1.0, float(np.einsum("nd,nd->d", x, x).sum()) / len(x))
        x[:, -1] = 1

    def times(self, weights: Array) -> Array:
        return _core.matmul(self.x, weights)

    def transposed_times(self, errors: Array) -> Array:
        return _core.matmul(self.x.T, errors)

    @cached_property
    def _gram(self) -> BlockGram:
        return BlockGram(self.x)

    def solver(self, ridge: float) -> Callable[[Array], Array]:
        return self._gram.solver(ridge)

    def add_layers(self, builder: NetworkBuilder, weight: Array, bias: Array) -> None:
        weight = weight * self._scales[:-1, None]
        bias = bias - np.einsum("mdc,d->mc", weight, self.means[:-1])
        x = builder.add("expand", "linear.dense", "ordered", "ids", **self._expansion)
        for name, values in (("linear.weight", weight), ("linear.bias", bias)):
            builder.weights[builder.weight(name, *values.shape)][:] = values
        builder.add("linear", "linear", x, "linear.weight", "linear.bias")


class SparseDesign:
    """The sparse matrix `name` of `width` columns. It stays sparse, and products are centred."""

    def __init__(self, name: str, width: int, features: Features, rows: Array) -> None:
        self._name, self._rows = name, features.values[name][rows]
        self._columns = self._rows.transposed(width + 1)  # The last is empty, for the bias.
        ids, values, spans = self._columns.ids, self._columns.values, self._columns.spans
        ones = np.ones((len(rows), 1), np.float32)
        self.means, self.entries = self._columns.times(ones)[:, 0] / len(rows), len(values)
        squares = SparseRows(ids, values * values, spans).times(ones)[:, 0]
        self._diagonal = np.maximum(0, squares - len(rows) * self.means**2)
        self.total_variance = max(1.0, float(self._diagonal.sum()) / len(rows))
        self._diagonal[-1] = len(rows)

    def times(self, weights: Array) -> Array:
        return self._rows.times(weights) + (weights[-1] - np.einsum("d,dk", self.means, weights))

    def transposed_times(self, errors: Array) -> Array:
        totals = np.einsum("nk->k", errors)
        product = self._columns.times(errors) - self.means[:, None] * totals
        product[-1] = totals
        return product

    def solver(self, ridge: float) -> Callable[[Array], Array]:
        inverse = 1 / (self._diagonal[:, None] + np.float32(ridge))
        return lambda b: b * inverse

    def add_layers(self, builder: NetworkBuilder, weight: Array, bias: Array) -> None:
        members, width, classes = weight.shape
        name = builder.sparse_linear(f"linear.{self._name}", self._name, width, classes)
        table = weight.transpose(1, 0, 2).reshape(width, -1)
        builder.weights[f"{name}.table"][:, : members * classes] = table
        bias = bias - np.einsum("mdc,d->mc", weight, self.means[:-1])
        builder.weights[f"{name}.bias"][:] = bias.ravel()
