"""Dtypes, which are NumPy's, and type promotion, which is PyTorch's."""

from typing import Any, TypeAlias

import numpy as np

from fastcls.ops.memory import ONE

DType: TypeAlias = np.dtype[Any]

float32: DType = np.dtype(np.float32)
float64: DType = np.dtype(np.float64)
int64: DType = np.dtype(np.int64)
boolean: DType = np.dtype(np.bool_)


class _BFloat16:
    """A name for `autocast(dtype=...)`. NumPy has no such dtype, and no tensor holds it."""

    def __repr__(self) -> str:
        return "bfloat16"

    def __reduce__(self) -> str:
        return "bfloat16"  # so that a copy is this same object


bfloat16: Any = _BFloat16()

CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2}
OF_PYTHON: dict[Any, DType] = {bool: boolean, int: int64, float: float32}


_TYPE_NAMES = {
    np.dtype(code): f"torch.{name}Tensor"
    for code, name in [
        *[("f4", "Float"), ("f8", "Double"), ("?", "Bool"), ("u1", "Byte"), ("i1", "Char")],
        *[("i2", "Short"), ("i4", "Int"), ("i8", "Long")],
        *[("u2", "UInt16"), ("u4", "UInt32"), ("u8", "UInt64")],
    ]
}


def type_name(dtype: DType) -> str:
    """Return PyTorch's name for tensors of this dtype, which scripts compare with."""
    return _TYPE_NAMES[dtype]


def of_type_name(name: str) -> DType:
    """Undo `type_name`."""
    for dtype, own in _TYPE_NAMES.items():
        if name in (own, own.replace("torch", "fastcls")):
            return dtype
    raise ValueError(f"type: the name is {name!r}, but must be one of {[*_TYPE_NAMES.values()]}")


def resolve(dtype: Any) -> DType:
    """Return the supported dtype that `dtype` names, in native byte order."""
    if (one := ONE.get(dtype)) is not None:
        return one.dtype
    if dtype is bfloat16:
        raise TypeError(
            "dtype bfloat16 is not supported for a tensor; keep float32, and compute within "
            'autocast("cpu") for products in bfloat16'
        )
    resolved = np.dtype(dtype)
    if resolved.kind in CATEGORY and (one := ONE.get(resolved.newbyteorder("="))) is not None:
        return one.dtype
    raise TypeError(
        f"dtype {resolved} is not supported; a tensor holds bool, integers, float32 or float64"
    )


def promote_types(a: DType, b: DType) -> DType:
    """Return the dtype of an operation on two tensors; float32 with int64 is float32."""
    if CATEGORY[a.kind] != CATEGORY[b.kind]:
        return max(a, b, key=lambda dtype: CATEGORY[dtype.kind])
    promoted = np.promote_types(a, b)
    return promoted if CATEGORY[promoted.kind] == CATEGORY[a.kind] else int64


def result_type(a: Any, b: Any) -> DType:
    """Return the dtype of an operation on two arrays or Python numbers.

    A number yields to a 0-d array, and that to any other array, unless it is of a higher category.
    """
    (weak, weak_dtype), (strong, strong_dtype) = sorted((_rank(a), _rank(b)), key=lambda r: r[0])
    if weak == strong or CATEGORY[weak_dtype.kind] > CATEGORY[strong_dtype.kind]:
        return promote_types(weak_dtype, strong_dtype)
    return strong_dtype


def _rank(value: Any) -> tuple[int, DType]:
    if isinstance(value, np.ndarray):
        return 1 + (value.ndim > 0), value.dtype
    return 0, OF_PYTHON[type(value)]
