"""Encoded rows under the names that steps and layers know them by."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array
from fastcls.predictor.graph import Graph

_MANY_ROWS = 256
_CHUNK_ROWS = 512  # So that the layers of a table work within the cache.


def _take(value: Any, rows: Array) -> Any:
    if type(value) is not np.ndarray:
        return value[rows]
    # The kernel fetches rows ahead of their use, which pays for its slower call only with many.
    is_many = len(rows) >= _MANY_ROWS and value.ndim == 2
    return _core.take_rows("batch", value, rows) if is_many else value.take(rows, 0)


class Features:
    """Named values with one entry for each of `count` rows. Indexing gives a batch.

    A value is an array, or anything else that rows can be chosen from, such as `SparseRows`. Its
    attribute `chunk`, if it has one, limits how many rows are evaluated at a time.
    """

    __slots__ = ("count", "values")

    def __init__(self, values: dict[str, Any], count: int) -> None:
        self.values, self.count = values, count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, rows: Array) -> dict[str, Any]:
        return {name: _take(value, rows) for name, value in self.values.items()}

    def chunks(self, rows: Array | None = None) -> Iterator[dict[str, Any]]:
        """Yield all rows, or those listed, in batches that take little memory to evaluate."""
        size = min(getattr(value, "chunk", _CHUNK_ROWS) for value in self.values.values())
        for start in range(0, self.count if rows is None else len(rows), size):
            part = slice(start, start + size)
            yield self.slice(part) if rows is None else self[rows[part]]

    def select(self, names: list[str]) -> "Features":
        return Features({name: self.values[name] for name in names}, self.count)

    def slice(self, rows: slice) -> dict[str, Any]:
        return {name: value[rows] for name, value in self.values.items()}

    def cached(self) -> "Features":
        """Return the same features with texts encoded once, for the many passes of training."""
        values = {n: v.cached() if hasattr(v, "cached") else v for n, v in self.values.items()}
        return Features(values, self.count)


def named_codes(codes: Any) -> dict[str, Any]:
    """Name what an encoding's `encode` returned: a table's `Codes`, or texts or sequences."""
    if not isinstance(codes, tuple):
        return {"rows": codes}
    numbers, ids, blocks = codes
    return {"numbers": numbers, "ids": ids} | {f"sparse.{i}": v for i, v in enumerate(blocks)}


def run_steps(steps: Graph, codes: Any, wanted: list[str], encoder: Any = None) -> Features:
    """Return the `wanted` features of an encoding's `codes`, which the steps may overwrite.

    `encoder` is the pretrained one that a step "embed" reads.
    """
    values = named_codes(codes)
    count = len(next(iter(values.values())))
    if steps.nodes:
        values["encoder"] = encoder
        steps.run(values)
        values = {name: values[name] for name in wanted}
    return Features(values, count)


def code_sizes(encoding: Any) -> dict[str, int]:
    """Return, for each name of `named_codes`, how many columns or distinct ids it has."""
    if hasattr(encoding, "size"):
        return {"rows": encoding.size}
    widths = [*map(len, encoding.vocabularies), *encoding.sparse_widths]
    sizes = {"numbers": encoding.number_count, "ids": encoding.id_count}
    return sizes | {f"sparse.{i}": width for i, width in enumerate(widths)}
