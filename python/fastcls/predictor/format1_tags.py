"""Format 1 wrote a date, a decimal or a pandas scalar as `("fastcls value", type, *arguments)`.

Each is turned into the outline that `fastcls.save` writes for it, and read as `fastcls.load` reads
that. An outline has pandas' text of the value, which is worked out here without pandas.
"""

import re
from typing import Any

import numpy as np

from fastcls.serialization import tree

_TAG = "fastcls value"
_INTERVALS = {"right": "({}, {}]", "left": "[{}, {})", "both": "[{}, {}]", "neither": "({}, {})"}
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_NUMPY_UNITS = {"M": "M", "D": "D", "min": "m", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}


def untagged(value: Any) -> Any:
    """Return nested data with the value that each tagged tuple stands for in its place."""
    if _is_tagged(value):
        return tree.rebuild(_outline_and_text(value)[0], {})
    if isinstance(value, dict):
        return {untagged(key): untagged(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        is_plain = {str, int, float, type(None)}.issuperset(map(type, value))
        return value if is_plain else type(value)(map(untagged, value))
    if isinstance(value, np.ndarray) and value.dtype == object:
        return np.fromiter(map(untagged, value.flat), object, value.size).reshape(value.shape)
    return value


def _is_tagged(value: Any) -> bool:
    return type(value) is tuple and bool(value) and isinstance(value[0], str) and value[0] == _TAG


def _outline_and_text(value: Any) -> tuple[Any, str]:
    if not _is_tagged(value):  # a number, at one end of an interval
        return tree.flatten(value.item() if isinstance(value, np.generic) else value)[0], str(value)
    match value[1:]:
        case ("date" | "time" | "decimal" as tag, text):
            return {tag: text}, text
        case ("timestamp", "NaT"):
            return {"nat": "NaT"}, "NaT"
        case ("timestamp", text):
            unit = "ns" if re.search(r"\.\d{9}", text) else "us"
            return {"timestamp": [text, None, unit]}, text.replace("T", " ")
        case ("duration", text):
            return _duration(text)
        case ("period", ordinal, frequency):
            text = _period_text(int(ordinal), frequency)
            return {"period": [text, int(ordinal), frequency]}, text
        case ("interval", *ends, closed):
            (left, left_text), (right, right_text) = map(_outline_and_text, ends)
            text = _INTERVALS[closed].format(left_text, right_text)
            return {"interval": [text, left, right, closed]}, text
    raise ValueError(f"it has a value of the unknown type {value[1]!r:.40}")


def _duration(iso: str) -> tuple[Any, str]:
    """In pandas' ISO 8601, as in its text, only the days can be negative."""
    if not (found := re.fullmatch(r"P(-?\d+)DT(\d+)H(\d+)M(\d+)\.?(\d{0,9})S", iso)):
        raise ValueError(f"{iso!r:.40} is not a duration")
    days, hours, minutes, seconds = map(int, found.groups()[:4])
    unit, digits = ("ns", 9) if len(found[5]) > 6 else ("us", 6)
    fraction = found[5].ljust(digits, "0")
    count = (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 10**digits + int(fraction)
    text = f"{days} days {'+' if days < 0 else ''}{hours:02}:{minutes:02}:{seconds:02}"
    return {"duration": [count, unit]}, f"{text}.{fraction}" if int(fraction) else text


def _period_text(ordinal: int, frequency: str) -> str:
    """`ordinal` counts periods from the start of 1970, and `frequency` is such as "2W-SUN"."""
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    match unit:
        case "Y":
            return str(1970 + ordinal)
        case "Q":
            return f"{1970 + ordinal // 4}Q{ordinal % 4 + 1}"
        case "W":  # Week 1 that ends on a Sunday does so on day 3.
            last = np.datetime64(7 * ordinal - 4 + _WEEKDAYS.index(anchor), "D")
            return f"{last - 6}/{last}"
        case "B":
            return str(np.busday_offset(np.datetime64(0, "D"), ordinal))
        case "h":
            return _period_text(60 * ordinal, "min")
    return str(np.array(ordinal, f"datetime64[{_NUMPY_UNITS[unit]}]")).replace("T", " ")
