"""The vocabulary of layers. docs/model-format.md describes each one for readers of the file.

A layer is written once, in terms of operations. The `Pass` that it is given decides whether those
run on plain arrays, for a prediction, or on the tape, for training.

The members of an ensemble stand side by side: a value of D features is (N, members * D).
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastcls import _core
from fastcls.ops import attention as attention_ops
from fastcls.ops import dense as dense_ops
from fastcls.ops import elementwise
from fastcls.ops import embedding as embedding_ops
from fastcls.ops import normalization as normalization_ops
from fastcls.ops import random as random_ops
from fastcls.ops import recurrent as recurrent_ops
from fastcls.ops import sparse as sparse_ops
from fastcls.ops import trees as tree_ops
from fastcls.ops.activation import activation
from fastcls.ops.grouped import grouped_linear
from fastcls.ops.op import Array, Op

_NO_GRADIENTS = (None,) * 16  # At least as long as any operation's list of inputs.


class Pass(NamedTuple):
    """How one run through the layers computes.

    Attributes:
        apply: `(op, inputs, *options) -> output`.
        seeds: A seed for each dropout mask. None turns dropout off.
    """

    apply: Callable[..., Any]
    seeds: Iterator[int] | None = None


def _apply_to_arrays(op: Op, inputs: tuple[Any, ...], *options: Any) -> Any:
    return op.forward(_NO_GRADIENTS, *inputs, *options)[0]


PREDICTION = Pass(_apply_to_arrays)


def expand(
    run: Pass,
    numbers: Array,
    ids: Array,
    *,
    places: Array,
    hot: int,
    ramps: Array,
    bounds: Array,
    curved: Array | None = None,
    knots: Array | None = None,
    heights: Array | None = None,
    limit: float = 3,
) -> Array:
    """Return squashed numbers, their ramps and curves, and `hot` one-hot columns."""
    options = places, hot, ramps, bounds, curved, knots, heights, limit
    return _core.expand_table(numbers, ids, *options)


def concatenate(run: Pass, x: Array, extra: Array, *, p: float) -> Array:
    """Join two inputs. In training, the share `p` of the (shuffled) rows gets zeros for `extra`."""
    joined = _core.concatenate([x, extra], 1)
    if run.seeds:
        joined[: round(p * len(x)), x.shape[1] :] = 0
    return joined


def linear(
    run: Pass, x: Any, weight: Any, bias: Any, *, relu: bool = False, p: float = 0, lasso: float = 0
) -> Any:
    """Apply each member's linear map, and then a ReLU and dropout with probability `p`.

    `weight` is (members, inputs, outputs). `lasso` adds a group lasso to its gradient.
    """
    if p and run.seeds:
        return run.apply(grouped_linear, (x, weight, bias), relu, p, next(run.seeds), lasso)
    return run.apply(grouped_linear, (x, weight, bias), relu, 0, 0, lasso)


def sparse_linear(run: Pass, rows: sparse_ops.SparseRows, table: Any, bias: Any) -> Any:
    """Return `rows @ table + bias`. Columns of `table` past the length of `bias` are padding."""
    return run.apply(sparse_ops.sparse_linear, (table, bias), rows)


def embedding_bag(run: Pass, ids: Array, table: Any) -> Any:
    """Sum the rows of `table` that each row of `ids` (N, K) names, except for the last row."""
    return run.apply(
        embedding_ops.embedding_bag, (table, ids, None, None), len(table) - 1, "sum", False
    )


def embedding(run: Pass, sequences: Any, table: Any) -> Any:
    """Return the row of `table` for each step of packed sequences."""
    return run.apply(embedding_ops.embedding, (table, sequences.ids), -1)


def recurrent(run: Pass, x: Any, sequences: Any, *weights: Any, cell: str) -> Any:
    """Run a recurrent layer over packed steps. Each direction has PyTorch's four `weights`."""
    inputs = x, None, None, *weights
    return run.apply(recurrent_ops.recurrent, inputs, cell, sequences.batch_sizes)[0]


def max_over_time(run: Pass, x: Any, sequences: Any) -> Any:
    inputs = x, sequences.steps, sequences.starts, None
    return run.apply(embedding_ops.embedding_bag, inputs, -1, "max", False)


def trees(
    run: Pass,
    leaves: Any,
    numbers: Array,
    ids: Array,
    *,
    features: Array,
    thresholds: Array,
    children: Array,
    binary: bool,
) -> Any:
    """Sum the `leaves` that each row reaches in each member's decision trees."""
    x = np.concatenate((numbers, ids), 1, dtype=np.float32) if ids.shape[1] else numbers
    nodes = features, thresholds, children
    return run.apply(tree_ops.trees, (leaves,), x, numbers.shape[1], nodes, binary)


def position_embedding(run: Pass, tokens: Any, table: Any) -> Any:
    """Return the row of `table` for each token's place in its window."""
    return run.apply(embedding_ops.embedding, (table, tokens.positions), -1)


def dense(
    run: Pass,
    x: Any,
    weight: Any,
    bias: Any,
    residual: Any = None,
    *,
    activation: str = "identity",
    p: float = 0,
) -> Any:
    """Return `dropout(activation(x @ weight.T + bias)) + residual`, for a weight (O, I)."""
    return run.apply(dense_ops.dense, (x, weight, bias, residual), activation, *_mask(run, p))


def self_attention(run: Pass, x: Any, tokens: Any, *, heads: int, p: float = 0) -> Any:
    """Attend within each window. A row of `x` has a token's query, key and value."""
    return run.apply(attention_ops.self_attention, (x,), tokens.lengths, heads, *_mask(run, p))


def layer_norm(run: Pass, x: Any, weight: Any, bias: Any, *, eps: float) -> Any:
    return run.apply(normalization_ops.layer_norm, (x, weight, bias), eps)


def pool_tokens(run: Pass, x: Any, tokens: Any, *, mode: str) -> Any:
    """Return the "mean" or the "max" of each window's rows, or for "cls" the first of them."""
    if mode == "cls":
        return run.apply(embedding_ops.embedding, (x, tokens.starts), -1)
    inputs = x, np.arange(len(tokens.ids)), tokens.starts, None
    return run.apply(embedding_ops.embedding_bag, inputs, -1, mode, False)


def _mask(run: Pass, p: float) -> tuple[float, int]:
    """Return the probability and the seed of a dropout, which is off in a prediction."""
    return (p, next(run.seeds)) if p and run.seeds else (0, 0)


def add(run: Pass, a: Any, b: Any) -> Any:
    return run.apply(elementwise.add, (a, b))


def relu(run: Pass, x: Any) -> Any:
    return run.apply(activation, (x,), "relu", 0.0, 0.0)


def dropout(run: Pass, x: Any, *, p: float) -> Any:
    return run.apply(random_ops.dropout, (x,), p, next(run.seeds)) if p and run.seeds else x


def mean(run: Pass, x: Array, *, members: int) -> Array:
    """Average the members' logits. Training stops before this layer."""
    total = np.add.reduce(x.reshape(len(x), members, x.shape[1] // members), 1)
    total *= 1 / members
    return total


LAYERS: dict[str, Callable[..., Any]] = {
    layer.__name__: layer
    for layer in (
        *(expand, linear, sparse_linear, embedding_bag, embedding, recurrent, max_over_time),
        *(position_embedding, dense, self_attention, layer_norm, pool_tokens),
        *(concatenate, trees, add, relu, dropout, mean),
    )
}
