"""From seconds since 1970 to the parts of a date, as `fastcls.data.date_columns` has them."""

import numpy as np

from fastcls.data import dates, zones
from fastcls.data.column import OWN_ZONES, Column
from fastcls.data.date_columns import seconds_of
from fastcls.data.dates import DAY
from fastcls.data.schema import Schema
from fastcls.predictor.onnx.builder import DOUBLE, INT64, Builder, count_below

_DAYS_BEFORE_1970 = 719_162  # since 1 January of the year 1, which was a Monday
_DAYS_BEFORE_10000 = 3_652_059
_CHANGES_OF_CLOCKS = np.array(["1900", "2200"], "M8[Y]")  # A zone's are listed for these years.
_WEEK = 7 * DAY
# Dates as a spreadsheet's days and as 20240131. As seconds, these are 26 days of 1970.
_OTHER_NUMBERINGS = (1, 100_000), (1900_00_00, 2100_00_00)


def takes_utc(column: Column) -> bool:
    """Whether the input is Unix time. If not, it is the time on the clock, as if that were UTC."""
    return column.zone not in (None, OWN_ZONES)


def is_no_date(g: Builder, x: str) -> str:
    """Mark the numbers that count something else than seconds, such as milliseconds or days."""
    first, last = -_DAYS_BEFORE_1970 * DAY, (_DAYS_BEFORE_10000 - _DAYS_BEFORE_1970) * DAY
    marked = g.Or(g.Less(x, np.float64(first)), g.GreaterOrEqual(x, np.float64(last)))
    is_off_the_hour = g.Greater(g.Mod(x, np.float64(3600), fmod=1), np.float64(0))
    for least, most in _OTHER_NUMBERINGS:
        is_within = g.And(g.Greater(x, np.float64(least)), g.Less(x, np.float64(most)))
        marked = g.Or(marked, g.And(is_within, is_off_the_hour))
    return marked


def date_parts(g: Builder, x: str, schema: Schema, column: Column) -> str:
    """Return the float64 (4, N) `DATE_PARTS` of seconds (1, N), with NaN where those have it."""
    is_known = g.Equal(x, x)
    since_year_1 = g.Cast(g.Add(x, np.float64(_DAYS_BEFORE_1970 * DAY)), to=INT64)
    seconds = g.Sub(g.Clip(since_year_1, 0, _DAYS_BEFORE_10000 * DAY), _DAYS_BEFORE_1970 * DAY)
    if takes_utc(column):
        seconds = g.Add(seconds, _offsets(g, g.Cast(seconds, to=DOUBLE), column.zone))
    clock = g.Cast(seconds, to=DOUBLE)
    for word in schema.options.missing:
        for moment in set(dates.parse_moment(word, schema.options.first_year)[:3]):
            is_known = g.And(is_known, g.Not(g.Equal(clock, np.float64(moment))))

    day = g.Div(g.Add(seconds, _DAYS_BEFORE_1970 * DAY), DAY)
    # Take away whole periods of 400, 100, 4 and 1 years. A leap day lengthens the last of four.
    day_of_year = g.Mod(day, 146_097)
    for period, most in ((36_524, 3), (1461, 24), (365, 3)):
        day_of_year = g.Sub(day_of_year, g.Mul(g.Min(g.Div(day_of_year, period), most), period))
    days = g.Div(clock, np.float64(DAY))
    hour = g.Mul(g.Sub(days, g.Cast(g.Sub(day, _DAYS_BEFORE_1970), to=DOUBLE)), np.float64(24))
    calendar = g.Cast(g.Concat(day_of_year, g.Mod(day, 7), axis=0), to=DOUBLE)
    return g.Where(is_known, g.Concat(days, calendar, hour, axis=0), np.float64(np.nan))


def _offsets(g: Builder, utc: str, zone: str | None) -> str:
    """Return the zone's offset at each moment, from a list of the moments when it changes."""
    first, last = seconds_of(_CHANGES_OF_CLOCKS).tolist()
    weeks = np.arange(first, last, _WEEK)
    offsets = zones.offsets_in(zone, weeks)
    changes = np.flatnonzero(np.diff(offsets))
    before, after = weeks[changes], weeks[changes + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        is_before = zones.offsets_in(zone, middle) == offsets[changes]
        before, after = np.where(is_before, middle, before), np.where(is_before, after, middle)
    table = np.append(offsets[changes], offsets[-1]).astype(np.int64)
    return g.Gather(table, count_below(g, utc, before[None]))
