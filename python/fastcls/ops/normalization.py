"""Normalisation of x (..., C): `forward(needs, x, weight, bias, eps, by_column, given)`.

Layer norm works on rows and batch norm `by_column`. The outputs are y and the statistics, a row of
means above a row of biased variances, which have no gradient. Batch norm may be `given` them.
"""

from fastcls import _core
from fastcls.ops.op import Array, Grads, Needs, Op, Saved


def _forward(
    needs: Needs,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    eps: float,
    by_column: bool,
    given: Array | None,
) -> tuple[tuple[Array, Array], Saved]:
    y, statistics = _core.normalize(x, weight, bias, given, eps, by_column)
    return (y, statistics), (x, weight, statistics, eps, by_column, given is not None)


def _backward(grads: list[Array], saved: Saved, needs: Needs) -> Grads:
    x, weight, statistics, eps, by_column, given = saved
    return _core.normalize_backward(grads[0], x, weight, statistics, eps, by_column, given, needs)


normalize = Op("a normalisation layer", _forward, _backward, owns_grads=True)
