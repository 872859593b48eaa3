"""Dates and times of day as people write them. Both count in seconds, dates from 1970."""

import datetime
import re
from functools import cache
from math import nan
from typing import NamedTuple

import numpy as np

from fastcls.data.spelling import plain
from fastcls.ops.op import Array

DAY = 86400
# Splits a date from its time of day. In ctime's format the year comes last. Arrow runs this pattern
# too, so it may not look ahead or behind.
DAY_AND_CLOCK = (
    r"^(?P<day>[^:\d]{0,30}\d[^:]{0,39}?)(?:,? +|,? at |[Tt:_])"
    r"(?P<clock>\d\d?(?:(?::\d\d| ?[AaPp]\.?[Mm]).{0,60}?|(?:\.\d\d){1,2}))(?P<year> \d{4})?$"
)
# A year of two digits is read as 1940 to 2039. But 55 may be a birth in 1955 or a due date in 2055,
# so these years need the option `first_year`.
UNSURE_YEARS = range(1940, 1969)
_LONGEST = 80  # characters
_EPOCH = datetime.datetime(1970, 1, 1)
_SPREADSHEET_EPOCH = 25569  # 1970, in days from the end of 1899
_DAY_COUNTS = 3654, 73051  # from 1910 to 2099
_UNIX_SECONDS = 1e8, 4.2e9  # from 1973 to 2103
_MONTHS = "january february march april may june july august september october november december"
_MONTH = {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)
}
# The zones of RFC 822 and a few others with one meaning. Any other abbreviation is ignored.
_ZONE_HOURS = {"z": 0, "ut": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "jst": 9, "kst": 9}
_ZONE_HOURS |= {"est": -5, "cst": -6, "mst": -7, "pst": -8}
_ZONE_HOURS |= {"edt": -4, "cdt": -5, "mdt": -6, "pdt": -7}


class Day(NamedTuple):
    """A date under each order of its parts, which is NaN where that order cannot explain it."""

    day_first: float
    month_first: float
    year_first: float
    offset: float = nan  # from UTC, if the date has a zone
    unsure: int = 0  # bit i is set if the i-th reading has one of the `UNSURE_YEARS`


NO_DAY = Day(nan, nan, nan)


class _Patterns:
    """The regular expressions, which are compiled on first use so that importing stays quick."""

    def __init__(self) -> None:
        weekday = r"(?:[a-z]{3,9}\.?,? )?"
        self.numbers = re.compile(
            rf"{weekday}(\d{{1,4}})([-/.\u5e74\ub144]) ?(\d\d?)([-/.\u6708\uc6d4]) ?(\d{{1,4}})"
            r"[.\u65e5\uc77c]?"
        )
        self.parts = re.compile(r"[a-z]{3,}|\d+")
        year = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
        self.periods = [
            re.compile(pattern)
            for pattern in (
                rf"{year}[-/m\u5e74](?P<month>\d\d)\u6708?",
                rf"(?P<month>\d\d)/{year}",
                rf"{year}[- ]?q(?P<quarter>[1-4])",
                rf"q(?P<quarter>[1-4])[- /]?{year}",
            )
        ]
        self.iso = re.compile(r"(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d|\d{4}-[\dW].*|\d{8}T\d.*")
        self.month_and_year = re.compile(r"([a-z]{3})(?:-| ?')(\d\d)")  # a spreadsheet's Jan-24
        self.dotted_clock = re.compile(r"\d\d?(?:\.\d\d){1,2}")  # as in Italy and Finland
        self.clock = re.compile(
            r"(\d{1,3})(?::([0-5]\d)(?::([0-5]\d|60)(?:[.,]\d+)?)?)? ?(?:([ap])\.?m\.?)?"
            r" ?(z|[a-z]{2,5})? ?(?:([-+])(\d\d?)(?::?([0-5]\d))?)?"
            r"(?: [a-z]{3,5}| ?[(\[][^\d]+[)\]])?"
        )


_patterns = cache(_Patterns)


def from_numbers(numbers: Array) -> Array:
    """Read a spreadsheet's count of days, 20240131, or Unix time in seconds or milliseconds."""
    seconds = np.full(len(numbers), nan)
    counts = (numbers >= _DAY_COUNTS[0]) & (numbers < _DAY_COUNTS[1])
    seconds[counts] = np.rint((numbers[counts] - _SPREADSHEET_EPOCH) * DAY)
    for per_second in (1, 1000):
        least, most = (bound * per_second for bound in _UNIX_SECONDS)
        unix = (numbers >= least) & (numbers < most)
        seconds[unix] = numbers[unix] // per_second
    compact = (numbers >= 1e7) & (numbers < 3e7) & (numbers == np.floor(numbers))
    year, rest = np.divmod(numbers[compact].astype(np.int64), 10_000)
    month, day = np.divmod(rest, 100)
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1)
    valid = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    seconds[compact] = np.where(valid, days.astype(np.int64) * DAY, nan)
    return seconds


def parse_day(text: str, first_year: int | None = None) -> Day:
    """Read a date. A year of two digits is in the hundred years from `first_year`."""
    if not 4 <= len(text) <= _LONGEST:
        return NO_DAY
    text, patterns = plain(text), _patterns()
    if iso := patterns.iso.fullmatch(text):
        try:  # A week, as pandas writes it, is read as its first day.
            moment = datetime.datetime.fromisoformat(iso[1] or text)
        except ValueError:
            pass
        else:
            seconds = (moment.replace(tzinfo=None) - _EPOCH) // datetime.timedelta(0, 1)
            offset = moment.utcoffset()
            return Day(seconds, seconds, seconds, nan if offset is None else offset.total_seconds())
    start = first_year or UNSURE_YEARS.start
    readings, unsure = [nan] * 3, 0
    for i, parts in enumerate(_orders(text.lower())):
        if parts is None or len(parts[0]) not in (2, 4) or len(parts[2]) > 2:
            continue
        year, month, day = map(int, parts)
        if len(parts[0]) == 2:
            year = start + (year - start) % 100
            unsure |= (first_year is None and year in UNSURE_YEARS) << i
        try:
            readings[i] = (datetime.datetime(year, month, day) - _EPOCH).total_seconds()
        except ValueError:
            continue
    return Day(readings[0], readings[1], readings[2], nan, unsure)


def _orders(text: str) -> list[tuple[str, str, str] | None]:
    """Return the year, the month and the day, if the day, the month or the year comes first."""
    patterns = _patterns()
    if match := patterns.numbers.fullmatch(text):
        a, mark, b, second_mark, c = match.groups()
        if not mark.isascii() and not second_mark.isascii():  # the signs for year and month
            return [(a, b, c)] * 3
        if mark != second_mark:
            return []
        if len(a) == 4:
            return [(a, b, c)] * 3
        return [(c, b, a), (c, a, b), (a, b, c) if len(c) <= 2 else None]
    for pattern in patterns.periods:
        if match := pattern.fullmatch(text):
            found = match.groupdict()
            month = found.get("month") or str(int(found["quarter"]) * 3 - 2)
            return [(found["year"], month, "1")] * 3
    if (match := patterns.month_and_year.fullmatch(text)) and match[1] in _MONTH:
        return [(match[2], str(_MONTH[match[1]]), "1")] * 3
    parts = patterns.parts.findall(text)
    rest = patterns.parts.sub(" ", text)
    if len(parts) > 4 or not re.fullmatch(r"(?:[-/.,' ]|st|nd|rd|th|of)*", rest):
        return []
    if len(parts) == 4 and parts[0].isalpha():  # a weekday
        del parts[0]
    months = [i for i, part in enumerate(parts) if part in _MONTH]
    if len(months) != 1:
        return []
    month = str(_MONTH[parts.pop(months[0])])
    if not all(map(str.isdecimal, parts)):
        return []
    if len(parts) == 1 and len(parts[0]) == 4:
        return [(parts[0], month, "1")] * 3
    if len(parts) != 2:
        return []
    return [(parts[0], month, parts[1]) if len(parts[0]) == 4 else (parts[1], month, parts[0])] * 3


def parse_clock(text: str, most_hours: int = 24) -> tuple[float, float]:
    """Return the seconds since midnight, and the offset from UTC if a zone is given."""
    if ":" not in text and _patterns().dotted_clock.fullmatch(text):
        text, most_hours = text.replace(".", ":"), 24
    # HH:MM:SS is by far the commonest, so it is read without a regular expression.
    if len(text) == 8 and text[2::3] == "::" and (digits := text.replace(":", "")).isdecimal():
        hour, rest = divmod(int(digits), 10_000)
        if len(digits) == 6 and hour < 24 and rest < 6000 and rest % 100 < 60:
            return hour * 3600 + rest // 100 * 60 + rest % 100, nan
    if len(text) > _LONGEST or not (match := _patterns().clock.fullmatch(plain(text).lower())):
        return nan, nan
    hours, minutes, seconds, half, name, sign, zone_hours, zone_minutes = match.groups("")
    hour = int(hours)
    if not (minutes or half) or (half and hour > 12):
        return nan, nan
    if half:
        hour = hour % 12 + 12 * (half == "p")
    clock = hour * 3600 + int(minutes or 0) * 60 + int(seconds or 0)
    offset = _ZONE_HOURS.get(name, nan) * 3600
    if sign:
        offset = int(sign + "1") * (int(zone_hours) * 3600 + int(zone_minutes or 0) * 60)
    # A word in lower case is no zone, and 09:00-17:00 is a span of time.
    is_zone = (not name or name in _ZONE_HOURS or name.upper() in text) and not (
        offset < -12 * 3600 or offset > 14 * 3600
    )
    return (clock, offset) if clock <= most_hours * 3600 and is_zone else (nan, nan)


def parse_time(text: str) -> float:
    """Read a time of day. A timetable or a stopwatch may go past 24 hours."""
    if text.replace(".", "", 1).isdecimal():  # 18.30 is a time only after a date
        return nan
    seconds, offset = parse_clock(text, 999)
    is_span = offset == offset and text.count(":") == 2 and text[-3] == ":"  # as 09:00-11:00 is
    return nan if is_span else seconds


def parse_moment(text: str, first_year: int | None = None) -> Day:
    """Read a date with its time of day, if it has one."""
    if not (match := re.match(DAY_AND_CLOCK, text.strip())):
        return parse_day(text, first_year)
    day = parse_day(match["day"] + (match["year"] or ""), first_year)
    clock, offset = parse_clock(match["clock"])
    return Day(day[0] + clock, day[1] + clock, day[2] + clock, offset, day.unsure)
