"""What a classifier's file needs beyond `fastcls.save`: more types of label, and checks."""

import datetime
from collections.abc import Callable, Mapping
from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

_TAG = "fastcls value"
# For each name in a file: the type, its plain arguments, and what makes it from them. Subclasses
# come before their bases.
_TYPES: dict[str, tuple[type, Callable[[Any], tuple[Any, ...]], Callable[..., Any]]] = {
    "interval": (pd.Interval, lambda v: (v.left, v.right, v.closed), pd.Interval),
    "period": (
        pd.Period,
        lambda v: (v.ordinal, v.freqstr),
        lambda n, f: pd.Period(ordinal=n, freq=f),
    ),
    "timestamp": (datetime.datetime, lambda v: (v.isoformat(),), pd.Timestamp),
    "date": (datetime.date, lambda v: (v.isoformat(),), datetime.date.fromisoformat),
    "time": (datetime.time, lambda v: (v.isoformat(),), datetime.time.fromisoformat),
    "duration": (datetime.timedelta, lambda v: (pd.Timedelta(v).isoformat(),), pd.Timedelta),
    "decimal": (Decimal, lambda v: (str(v),), Decimal),
}
TAGGED = tuple(kind for kind, _, _ in _TYPES.values())


def _map_items(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {function(key): function(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        plain = {str, int, float, type(None)}.issuperset(map(type, value))
        return value if plain else type(value)(map(function, value))
    if isinstance(value, np.ndarray) and value.dtype == object:
        return np.fromiter(map(function, value.flat), object, value.size).reshape(value.shape)
    return value


def pack(value: Any) -> Any:
    """Return nested data with a tagged tuple in place of each interval, date and the like."""
    if not isinstance(value, TAGGED):
        return _map_items(pack, value)
    name = next(name for name, (kind, _, _) in _TYPES.items() if isinstance(value, kind))
    return _TAG, name, *pack(_TYPES[name][1](value))


def unpack(value: Any) -> Any:
    """Undo `pack`."""
    if type(value) is tuple and value and isinstance(value[0], str) and value[0] == _TAG:
        return _TYPES[value[1]][2](*unpack(value[2:]))
    return _map_items(unpack, value)


def require(holds: object, what: str) -> None:
    """Refuse a file whose `what` does not go with the rest of it."""
    if not holds:
        raise ValueError(f"something is wrong with its {what}")


def sizes(*values: Any, least: int = 1) -> list[int]:
    """Return sizes from a file as integers whose products cannot overflow."""
    require(all(isinstance(v, Integral) and int(v) >= least for v in values), "sizes")
    return list(map(int, values))


def check_room(weights: Mapping[str, Any], layers: int, numbers: int) -> None:
    """Refuse a design that has more layers or numbers than the file has weights for."""
    held = sum(tensor.numel() for tensor in weights.values())
    require(layers <= len(weights) and numbers <= held, "design, which is larger than its weights")
