"""Sparse rows as SciPy's matrix."""

from typing import Any

from scipy.sparse import csr_array

from fastcls.ops.sparse import SparseRows


def as_csr(rows: SparseRows, width: int) -> Any:
    return csr_array(rows.compressed(), (len(rows), width))
