"""A column of any type, read as dates or as times of day."""

import datetime
import re
from collections.abc import Callable, Sequence

import numpy as np

from fastcls.data import dates, zones
from fastcls.data.column import OWN_ZONES, Column
from fastcls.data.dates import DAY
from fastcls.data.lazy import lazy
from fastcls.data.messages import option
from fastcls.data.number_columns import blank_missing, not_a
from fastcls.data.numbers import BARE, parse_number
from fastcls.data.options import Dates
from fastcls.data.reading import Cells
from fastcls.data.values import Factor, Zoned, text_of
from fastcls.ops.op import Array

ORDERS = [order.value for order in Dates]  # as the fields of `dates.Day` have them
_YEAR_FIRST = Dates.YEAR_FIRST.value
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(Z|[-+]\d\d(?::?\d\d)?)?)?"
_LEAST_SPAN = 10 * 365 * DAY

Prefer = Callable[[Sequence[str]], str | None]
"""From the orders that explain a column equally well, to the one to read it in."""


def seconds_of(moments: Array) -> Array:
    """Return NumPy's dates as whole seconds since 1970, with NaN where they are missing."""
    return (moments.astype("M8[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def date_parts(seconds: Array) -> Array:
    """Return the (N, 4) `DATE_PARTS`. Days count from 1970, and weekdays from Monday."""
    days = seconds / DAY
    whole = np.floor(days)
    first, last = np.fmin.reduce(whole, initial=np.inf), np.fmax.reduce(whole, initial=-np.inf)
    if 0 <= last - first < len(whole):  # The calendar is slow, so each day is looked up once.
        places = np.nan_to_num(whole - first, nan=last - first + 1).astype(np.intp)
        each = _calendar(np.append(np.arange(first, last + 1), np.nan))
        calendar = each.take(places, axis=1)
    else:
        calendar = _calendar(whole)
    return np.array((days, *calendar, (days - whole) * 24)).T


def _calendar(days: Array) -> Array:
    known = np.nan_to_num(days).astype(np.int64)
    new_year = known.astype("M8[D]").astype("M8[Y]").astype("M8[D]").astype(np.int64)
    return np.array((days - new_year, (days + 3) % 7))


def read_times(cells: Cells) -> Array:
    """Return each row's time of day in seconds, with NaN for any other value."""
    factor, missing = cells.factor, cells.missing
    seconds = [
        value.total_seconds()
        if isinstance(value, datetime.timedelta)
        else dates.parse_time("" if missing.declared and missing.has(value) else text_of(value))
        for value in factor.values
    ]
    return np.array(seconds)[factor.codes]


def unambiguous_moment(text: str, column: Column, first_year: int | None) -> float:
    """Return the clock time of a date that needs no decision and no change of zone, or NaN."""
    day = dates.parse_moment(text, first_year)
    keeps_clock = day.offset != day.offset or column.zone in (None, zones.offset_name(day.offset))
    sure = day.day_first == day.month_first == day.year_first and not day.unsure
    return day.day_first if sure and keeps_clock else np.nan


class WrittenDates:
    """The readings of a column under each order of day and month, of which `read` chooses one.

    Attributes:
        clocks: For each of the `ORDERS`, each row's seconds since 1970 by its own clock.
        offsets: Each row's offset from UTC, or None if no row has one.
        all_read: Each row is known to be a date or a missing value.
    """

    def __init__(self, cells: Cells, first_year: int | None) -> None:
        self.cells, self._first_year = cells, first_year
        self.offsets: Array | None = None
        self._unsure: Array | None = None
        self._zone: str | None = None  # the name that the column's type gives
        self.all_read = True
        values = cells.values
        if isinstance(values, Zoned):
            utc = seconds_of(values.utc)
            self._zone = zones.zone_name(values.zone)
            self.offsets = zones.offsets_in(values.zone, utc)
            self.clocks = [utc + self.offsets] * 3
        elif isinstance(values, np.ndarray) and values.dtype.kind == "M":
            self.clocks = [seconds_of(values)] * 3
        elif isinstance(values, np.ndarray) and values.dtype.kind in "iuf" and values.ndim == 1:
            numbers = blank_missing(values.astype(float), cells.missing)
            self.clocks = [dates.from_numbers(numbers)] * 3
            self.all_read = False
        elif cast := self._cast():
            self.clocks, self.offsets = [seconds_of(cast[0])] * 3, cast[1]
        else:
            self._parse(cells.factor)
            self.all_read = False

    def _cast(self) -> tuple[Array, Array | None] | None:
        """Read ISO 8601 with one call into the library that holds the strings."""
        factor, zoned, gaps = self.cells.factor, set(), [""]
        if len(factor) < 2:
            return None
        for value in self.cells.sample:
            if match := isinstance(value, str) and re.fullmatch(_ISO, value):
                zoned.add(match[1] is not None)
            elif isinstance(value, str) and self.cells.missing.has_or_means(value):
                gaps.append(value)
            else:
                return None
        return factor.cast_moments(gaps, zoned.pop()) if len(zoned) == 1 else None

    def _parse(self, factor: Factor) -> None:
        """Nearly every moment may be distinct, but they share few days and few times of day."""
        days, clocks = factor.split(dates.DAY_AND_CLOCK)
        texts = [text or "" for text in days.values]
        parsed = np.array([dates.parse_day(text, self._first_year) for text in texts]).T
        if len(unread := np.flatnonzero((parsed[:3] != parsed[:3]).all(0)[:-1])):
            numbers = [parse_number(texts[i]) for i in unread.tolist()]
            bare = np.array([n.either if n.affix == BARE else np.nan for n in numbers])
            parsed[:3, unread] = dates.from_numbers(blank_missing(bare, self.cells.missing))
        times = np.array([dates.parse_clock(t) if t else (0, np.nan) for t in clocks.values]).T
        seconds = times[0][clocks.codes]
        self.clocks = [parsed[0][days.codes] + seconds]
        for order in parsed[1:3]:
            same = np.array_equal(order, parsed[0], equal_nan=True)
            self.clocks.append(self.clocks[0] if same else order[days.codes] + seconds)
        if not (np.isnan(parsed[3]).all() and np.isnan(times[1]).all()):
            self.offsets = np.fmax(parsed[3][days.codes], times[1][clocks.codes])
        if parsed[4].any():
            self._unsure = parsed[4].astype(np.uint8)[days.codes]

    def readable(self) -> Array:
        """Mark the rows that some order explains."""
        return ~(np.isnan(self.clocks[0]) & np.isnan(self.clocks[1]) & np.isnan(self.clocks[2]))

    @lazy
    def _best(self) -> dict[str, Array]:
        """The orders that explain the most rows."""
        gaps = [np.isnan(clocks).sum() for clocks in self.clocks]
        orders = zip(ORDERS, self.clocks, gaps, strict=True)
        return {order: clocks for order, clocks, own in orders if own == min(gaps)}

    @lazy
    def _likely(self) -> list[str]:
        """The best orders, without year-first if that would scatter the dates over many years.

        Read year first, 31/01/24 and 02/02/24 would be 29 years apart, and not two days.
        """
        best = self._best
        if _YEAR_FIRST not in best or len(best) == 1 or self.clocks[0] is self.clocks[2]:
            return list(best)
        spans = {o: np.fmax.reduce(own) - np.fmin.reduce(own) for o, own in best.items()}
        scattered = spans.pop(_YEAR_FIRST) > max(_LEAST_SPAN, 2 * min(spans.values()))
        return list(spans if scattered else best)

    def proof(self) -> str | None:
        """Return the one order that the values allow, if there is one."""
        return self._likely[0] if len(self._likely) == 1 else None

    def read(self, column: Column, prefer: Prefer, learn: bool) -> Array:
        """Return each row's clock time in the column's zone. With `learn`, decide that zone."""
        cells, reading = self.cells, self.cells.reading
        order = reading.settled.get(cells.name) or self._choose(column, prefer, learn)
        if order:
            reading.settled[cells.name] = order
        place = ORDERS.index(order or next(iter(self._best)))
        clocks = self.clocks[place]
        if not self.all_read and (strays := cells.strays(clocks != clocks)).any():
            raise not_a(cells, strays, "date")
        if cells.missing.declared:
            words = [dates.parse_moment(w, self._first_year)[place] for w in cells.missing.declared]
            clocks = np.where(np.isin(clocks, words), np.nan, clocks)
        if self._unsure is not None:
            unsure = (self._unsure >> place & 1 > 0) & (clocks == clocks)
            if unsure.any():
                cure = f"pass the earliest that it can be, as in {option('first_year', 1930)}"
                raise cells.error(unsure, f"has a year of two digits; {cure}")
        if learn:
            column.notation, column.zone = order, self._usual_zone()
        return self._in_zone(column, clocks)

    def _choose(self, column: Column, prefer: Prefer, learn: bool) -> str | None:
        first, *others = self._best.values()
        if not others:
            return next(iter(self._best))
        ambiguous = np.zeros(len(first), bool)
        for other in others:
            if other is not first:
                ambiguous |= (first != other) & ((first == first) | (other == other))
        if not ambiguous.any():
            return None
        # The span of the dates is a hint, which a flag or the training data outweighs.
        told = self.cells.reading.options.dates in self._best or column.notation in self._best
        orders = list(self._best) if told else self._likely
        if order := orders[0] if len(orders) == 1 else prefer(orders):
            return order
        parts = [f"the {order.removesuffix('-first')}" for order in orders]
        cures = [option("dates", order) for order in orders]
        problem = f"may have {' or '.join(parts)} first; pass {' or '.join(cures)}"
        if learn:
            problem += f", or {option('categorical', column.name)} if it is no date"
        raise self.cells.error(ambiguous, problem)

    def _usual_zone(self) -> str | None:
        if self._zone or self.offsets is None:
            return self._zone
        least, most = np.fmin.reduce(self.offsets), np.fmax.reduce(self.offsets)
        return OWN_ZONES if least < most else zones.offset_name(least) if least == most else None

    def _in_zone(self, column: Column, clocks: Array) -> Array:
        if column.zone == OWN_ZONES and self._zone == "UTC":
            what = "in UTC, where training had local times with their offsets"
            self.cells.note(clocks == clocks, what, 0)
        if self.offsets is None or column.zone in (None, OWN_ZONES, self._zone):
            return clocks
        utc = clocks - self.offsets
        return np.where(utc == utc, utc + zones.offsets_in(column.zone, utc), clocks)
