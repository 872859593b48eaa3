"""The outlines of dates, times, durations, decimals and pandas' scalars, which need no arrays.

Nothing here imports pandas. Its types come back as such only in a program that has imported it.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class PandasText(str):
    """The text of an `Interval`, a `Period` or `NaT`, for a program without pandas.

    It keeps the outline that it was loaded from, so saving it again loses nothing.
    """

    outline: dict[str, Any]

    def __eq__(self, other: object) -> bool:
        """Two periods may have the same text, and must still be two keys of a dict."""
        if isinstance(other, PandasText):
            return self.outline == other.outline
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def outline_of(value: Any, nested: Callable[[Any], Any]) -> dict[str, Any] | None:
    """Return the outline of `value`, or None for another type. `nested` outlines a part of it."""
    if pd := sys.modules.get("pandas"):  # first, since some derive from the types below
        if value is pd.NaT:
            return {"nat": str(value)}
        if isinstance(value, pd.Timestamp):
            if not date.min.year <= value.year <= date.max.year:
                raise ValueError(f"save: the year of {value} is not from 1 to 9999")
            return {"timestamp": [value.isoformat(), _zone_name(value), value.unit]}
        if isinstance(value, pd.Timedelta):
            return {"duration": [int(value.asm8.view(np.int64)), value.unit]}
        if isinstance(value, pd.Period):
            return {"period": [str(value), value.ordinal, value.freqstr]}
        if isinstance(value, pd.Interval):
            ends = [e.item() if isinstance(e, np.generic) else e for e in (value.left, value.right)]
            return {"interval": [str(value), *map(nested, ends), value.closed]}
    match value:
        case PandasText():
            return value.outline
        case datetime():
            return {"datetime": [value.isoformat(), _zone_name(value)]}
        case date():
            return {"date": value.isoformat()}
        case time():
            return {"time": value.isoformat()}
        case timedelta():
            return {"timedelta": [value.days, value.seconds, value.microseconds]}
        case Decimal():
            return {"decimal": str(value)}
    return None


def rebuild(outline: dict[str, Any], nested: Callable[[Any], Any]) -> Any:
    """Undo `outline_of`. `nested` rebuilds a part of the value."""
    pd = sys.modules.get("pandas")
    match outline:
        case {"date": text}:
            return date.fromisoformat(text)
        case {"time": text}:
            return time.fromisoformat(text)
        case {"datetime": [text, zone]}:
            return _in_zone(datetime.fromisoformat(text), zone)
        case {"timedelta": [days, seconds, microseconds]}:
            return timedelta(days, seconds, microseconds)
        case {"decimal": str(text)}:
            return Decimal(text)
        case {"timestamp": [text, zone, "s" | "ms" | "us" | "ns" as unit]}:
            moment = datetime.fromisoformat(text)  # also a check, as pandas would accept "now"
            return _in_zone(pd.Timestamp(text).as_unit(unit) if pd else moment, zone)
        case {"duration": [int(count), unit]}:
            microseconds = count * _NANOSECONDS[unit] // 1000
            if pd:
                return pd.Timedelta(np.timedelta64(count, unit))
            return timedelta(microseconds=microseconds)
        case {"nat": str(text)}:
            return pd.NaT if pd else _stand_in(text, outline)
        case {"period": [str(text), int(ordinal), str(frequency)]}:
            return pd.Period(ordinal=ordinal, freq=frequency) if pd else _stand_in(text, outline)
        case {"interval": [str(text), left, right, str(closed)]}:
            ends = nested(left), nested(right)
            return pd.Interval(*ends, closed) if pd else _stand_in(text, outline)
    raise KeyError(f"{next(iter(outline)):.20}")


def _stand_in(text: str, outline: dict[str, Any]) -> PandasText:
    value = PandasText(text)
    value.outline = outline
    return value


def _zone_name(moment: datetime) -> str | None:
    """Return a name such as "Europe/Oslo", which zoneinfo calls `key` and pytz calls `zone`."""
    name = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
    return name if isinstance(name, str) else None


def _in_zone(moment: datetime, name: str | None) -> datetime:
    """Return the same instant in this zone. It keeps its offset if this machine lacks the zone."""
    if name is not None and moment.tzinfo is not None:
        from zoneinfo import ZoneInfo

        with suppress(LookupError, OSError, OverflowError):
            return moment.astimezone(ZoneInfo(name))
    return moment
