"""Time zones, which a model stores by name: "UTC", "+09:00" or "Asia/Tokyo"."""

import datetime
import re
from typing import Any

import numpy as np

from fastcls.data.dates import DAY
from fastcls.data.messages import InputError, quoted
from fastcls.ops.op import Array

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_FIRST_DAY, _LAST_DAY = -719_000, 2_932_000  # a little within the years 1 and 9999


def offset_name(seconds: float) -> str:
    """Return the name of a zone whose offset never changes."""
    hours, minutes = divmod(abs(int(seconds)) // 60, 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}" if seconds else "UTC"


def zone_name(zone: Any) -> str | None:
    """Return the name of a library's zone, if it has one."""
    if isinstance(zone, datetime.timezone):
        return offset_name(zone.utcoffset(None).total_seconds())
    name = zone if isinstance(zone, str) else getattr(zone, "key", getattr(zone, "zone", None))
    return "UTC" if name in ("Etc/UTC", "+00:00", "Z") else name


def find_zone(zone: Any) -> datetime.tzinfo:
    """Return the zone of a name. A `tzinfo` stays as it is."""
    if isinstance(zone, datetime.tzinfo):
        return zone
    if zone_name(zone) == "UTC":
        return datetime.UTC
    if match := re.fullmatch(r"([-+])([01]\d|2[0-3]):?([0-5]\d)", zone):
        offset = datetime.timedelta(hours=int(match[2]), minutes=int(match[3]))
        return datetime.timezone(-offset if match[1] == "-" else offset)
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"this system does not know the time zone {quoted(zone)}; pip install tzdata"
        ) from None


def offsets_in(zone: Any, utc: Array) -> Array:
    """Return the zone's offset at each moment. Both are in seconds, and NaN where missing."""
    found = find_zone(zone)
    if isinstance(found, datetime.timezone):
        return utc * 0 + found.utcoffset(None).total_seconds()

    def at(moments: Array) -> Array:
        local = ((_EPOCH + datetime.timedelta(0, s)).astimezone(found) for s in moments.tolist())
        offsets = (own.utcoffset() or datetime.timedelta() for own in local)
        return np.array([offset.total_seconds() for offset in offsets])

    offsets, known = np.full(len(utc), np.nan), utc == utc
    moments = utc[known].clip(_FIRST_DAY * DAY, _LAST_DAY * DAY)
    days, day = np.unique(moments // DAY * DAY, return_inverse=True)
    first, last = at(days)[day], at(days + (DAY - 1))[day]
    changes = first != last  # Only on the days when the clocks change is each moment looked up.
    first[changes] = at(moments[changes])
    offsets[known] = first
    return offsets
