"""Some rows of a memory map, read only when they are needed."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fastcls.ops.op import Array


class MappedRows(NDArrayOperatorsMixin):
    """Stands for `source[rows]`. Indexing reads the rows asked for; any other use reads all."""

    def __init__(self, source: "np.memmap[Any, Any]", rows: Array) -> None:
        self.source, self.rows = source, rows
        self.shape = (len(rows), *source.shape[1:])
        self.dtype, self.ndim, self.filename = source.dtype, source.ndim, source.filename

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, tuple):
            return self.source[self.rows[index]]
        if index and type(index[0]) is slice:
            return self[index[0]][:, *index[1:]]
        if index and (type(index[0]) is int or isinstance(index[0], np.integer)):
            return self.source[self.rows[index[0]], *index[1:]]
        return np.asarray(self)[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.source[self.rows], dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(out, MappedRows) for out in options.get("out", ())):
            raise TypeError("the shard of a memory map is read-only; copy it with numpy.array")
        arrays = [np.asarray(x) if isinstance(x, MappedRows) else x for x in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"MappedRows has no attribute {name!r}")
        return getattr(np.asarray(self), name)
