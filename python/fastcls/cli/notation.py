"""Numbers and dates, each read in both of the ways that people write them.

A function here gives two readings of a column, with NaN for what a reading cannot explain.
5,25 has only one reading, and so proves what the 1,234 beside it means.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fastcls.cli.options import Dates, Decimal
from fastcls.cli.rows import Strings, joined, matching
from fastcls.cli.spelling import plain

Floats = NDArray[np.float64]


@dataclass
class Readings:
    """The same values under each of two notations."""

    by_notation: dict[str, Floats]
    unit: str = ""  # the percent or currency sign that was dropped
    unsure_centuries: NDArray[np.bool_] | None = None

    def readable(self) -> NDArray[np.bool_]:
        """Mark the values that at least one notation explains."""
        first, second = self.by_notation.values()
        return ~(np.isnan(first) & np.isnan(second))

    def ambiguous(self) -> NDArray[np.bool_]:
        """Mark the values that both notations explain, differently."""
        first, second = self.by_notation.values()
        return (first < second) | (first > second)

    def proven(self) -> str | None:
        """Return the notation that explains more values than the other."""
        gaps = {name: np.isnan(values).sum() for name, values in self.by_notation.items()}
        return min(gaps, key=gaps.__getitem__) if len(set(gaps.values())) > 1 else None


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    # Groups of two are the Indian way: 1,23,456.
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+|[1-9]\d?(?:,\d\d)+{thousands}\d{{3}}"
    return re.compile(rf"(?:(?:\d+|{grouped})(?:{decimal}\d*)?|{decimal}\d+)(?:[eE][-+]?\d+)?")


_NUMBER = {
    Decimal.POINT: (_number_pattern(r"\.", ","), str.maketrans("", "", ", '")),
    Decimal.COMMA: (_number_pattern(",", r"\."), str.maketrans(",", ".", ". '")),
}
_MARKS = {Decimal.POINT: ".", Decimal.COMMA: ","}
# A mark that cannot be between thousands: 1.5, 0.125 or 1234.567.
_PROOFS = {
    notation: re.compile(rf"[{mark}](?:(?!\d{{3}}(?!\d))|(?<=(?<!\d)0.)|(?<=\d{{4}}.))")
    for notation, mark in _MARKS.items()
}
_MAY_BE_NUMBER = r"^[^a-df-zA-DF-Z:/]+$"
_CURRENCY = re.compile("[$\xa3\xa5\u20a0-\u20bf]")
_SIGNED = re.compile(r"([-+(]?) ?([\d.,](?:[\d., ']*\d|\.)?(?:[eE][-+]?\d+)?) ?(%?)([-)]?)")
_SIGNS = {("", ""): 1, ("+", ""): 1, ("-", ""): -1, ("", "-"): -1, ("(", ")"): -1}


def read_numbers(strings: Strings, settled: str | None = None) -> Readings:
    """Read `strings` with a decimal point and with a decimal comma.

    The reading that they disprove may be left empty, unless earlier rows have `settled` on it.
    """
    readings = {notation: np.full(len(strings), np.nan) for notation in Decimal}
    text, unit = joined(strings), ""
    strays = settled and any(mark in text for other, mark in _MARKS.items() if other != settled)
    if strays or not _read_bare_numbers(strings, text, readings):
        # Only one currency is dropped, since amounts in two are not on one scale.
        currencies = Counter(_CURRENCY.findall(text))
        currency = max(currencies, key=currencies.__getitem__, default="")
        unit = currency or ("%" if "%" in text else "")
        for index, value in _candidates(strings, _MAY_BE_NUMBER):
            match = len(value) < 100 and _SIGNED.fullmatch(
                plain(value).replace(currency, "").strip()
            )
            if not match or not (sign := _SIGNS.get((match[1], match[4]))):
                continue
            for notation, (pattern, marks) in _NUMBER.items():
                if pattern.fullmatch(match[2]):
                    number = sign * float(match[2].translate(marks))
                    readings[notation][index] = number / (100 if match[3] else 1)
    for numbers in readings.values():
        numbers[np.isinf(numbers)] = np.nan
    return Readings({str(notation): numbers for notation, numbers in readings.items()}, unit)


def _candidates(strings: Strings, pattern: str) -> Iterator[tuple[int, str]]:
    """Yield the positions and the values that are worth a closer look in Python."""
    positions = np.flatnonzero(matching(strings, pattern))
    return zip(positions.tolist(), strings.take(positions).to_pylist(), strict=True)


def _read_bare_numbers(strings: Strings, text: str, readings: dict[Decimal, Floats]) -> bool:
    """Fill `readings` if the numbers are as most programs write them, with no step per value."""
    marked = [notation for notation, mark in _MARKS.items() if mark in text]
    if len(marked) > 1 or "%" in text or "$" in text or not text.isascii():
        return False
    if marked == [Decimal.COMMA]:
        if re.search(r",(?!\d)", text):  # 3. is a number, but 3, is not
            return False
        strings = pc.replace_substring(strings, ",", ".")
    filled = np.ones(len(strings), bool)
    if (numbers := _cast(strings)) is None:  # gaps, perhaps
        filled = matching(strings, r"\d")
        strings = pc.ascii_trim(strings.filter(pa.array(filled)), " ")
        if (numbers := _cast(strings)) is None:
            return False
        text = joined(strings).replace(".", _MARKS[marked[0]]) if marked else text
    if marked and not _PROOFS[marked[0]].search(text):
        return False
    for notation in marked or Decimal:
        readings[notation][filled] = numbers
    return True


def _cast(strings: Strings) -> Floats | None:
    try:
        strings[:100].cast(pa.float64())  # a failure is slow, as each value gets a message
        return strings.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None


_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d.*)?|[12]\d{7}")
_BARE_ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:\d\d)?)?$"
_DAY_AND_CLOCK = r"^(?P<day>[^:]{6,40}?),?[ Tt](?P<clock>\d{1,2}:\d\d.{0,30})$"
_MAY_BE_DATE = r"\d\D+\d|\d{8}|[^\x00-\x7f]"
_OTHER_DATE = re.compile(
    r"(?:[a-z]{3,9},? )??"  # a weekday
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/.\u5e74 ]) ?"
    r"(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?([-/.,\u6708 ]) ?"
    r"(\d{1,4})\u65e5?(?:,?[ t](\d{1,2}:\d\d.*))?"
)
_MONTHS = "january february march april may june july august september october november december"
_MONTH = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, 9)
}
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H:%M:%S%z", " %I:%M%p", " %I:%M:%S%p")
# A year of two digits is read from 1940 to 2039, but births and due dates both reach into these.
_UNSURE_YEARS = range(1940, 1969)


def read_dates(strings: Strings, first_year: int | None = None) -> Readings:
    """Read `strings` as seconds since 1970 (UTC, if a zone is given), day first and month first.

    A year of two digits is in the hundred years from `first_year`.
    """
    if not (matching(strings, _DAY_AND_CLOCK) & ~matching(strings, _BARE_ISO_DATE)).any():
        return _read_each_date(strings, first_year)
    # Nearly every moment is distinct, but they share few days and few times of day.
    day, clock = pc.extract_regex(strings, _DAY_AND_CLOCK).flatten()
    days = pc.coalesce(day, strings).dictionary_encode()
    clocks = clock.fill_null("00:00").dictionary_encode()
    dates = _read_each_date(days.dictionary, first_year)
    times = _read_each_date(pc.replace_substring_regex(clocks.dictionary, "^.", r"1970-01-01 \0"))
    on, at = days.indices.to_numpy(), clocks.indices.to_numpy()
    readings = {
        order: midnights[on] + times.by_notation[order][at]
        for order, midnights in dates.by_notation.items()
    }
    assert dates.unsure_centuries is not None
    return Readings(readings, unsure_centuries=dates.unsure_centuries[on])


def _read_each_date(strings: Strings, first_year: int | None = None) -> Readings:
    bare = matching(strings, _BARE_ISO_DATE)
    iso = dict(
        zip(np.flatnonzero(bare).tolist(), strings.filter(pa.array(bare)).to_pylist(), strict=True)
    )
    spelled: dict[Dates, dict[int, str]] = {Dates.DAY_FIRST: {}, Dates.MONTH_FIRST: {}}
    unsure, start = np.zeros(len(strings), bool), first_year or _UNSURE_YEARS.start
    for index, value in _candidates(pc.if_else(bare, "", strings), _MAY_BE_DATE):
        if not 6 <= len(value) < 60:
            continue
        value = plain(value)
        if _ISO_DATE.fullmatch(value):
            iso[index] = value.removesuffix(" UTC")
        if not (match := _OTHER_DATE.fullmatch(value.lower())):
            continue
        *parts, clock = match.groups("")
        for order, (year, month, day) in zip(spelled, _year_month_day(*parts), strict=False):
            if len(year) == 2:
                year = str(start + (int(year) - start) % 100)
                unsure[index] = first_year is None and int(year) in _UNSURE_YEARS
            spelled[order][index] = f"{year} {month} {day} {clock.replace(' ', '').upper()}".strip()
    known = _parse(iso, ["ISO8601"], np.full(len(strings), np.nan))
    formats = [f"%Y %m %d{clock}" for clock in _CLOCKS]
    readings = {str(order): _parse(spelled[order], formats, known.copy()) for order in spelled}
    return Readings(readings, unsure_centuries=unsure)


def _year_month_day(a: str, mark: str, b: str, mark2: str, c: str) -> list[tuple[str, str, str]]:
    """Put a date's parts in order, if the day comes first and if the month does."""
    if a in _MONTH:
        return [(c, _MONTH[a], b)] * 2
    if b in _MONTH:
        return [(a, _MONTH[b], c) if len(a) == 4 else (c, _MONTH[b], a)] * 2
    if mark == " " or mark2 != mark.replace("\u5e74", "\u6708"):
        return []
    return [(a, b, c)] * 2 if len(a) == 4 else [(c, b, a), (c, a, b)]


def _parse(texts: dict[int, str], formats: list[str], seconds: Floats) -> Floats:
    """Fill the gaps in `seconds` from `texts`, each by the first format that fits it."""
    if not texts:
        return seconds
    left = pd.Series(texts, dtype=object)
    for pattern in formats:
        left = left[np.isnan(seconds[left.index.to_numpy(np.intp)])]
        if left.empty:
            break
        times = pd.to_datetime(left, format=pattern, errors="coerce", utc=True)
        whole = times.dt.tz_localize(None).to_numpy("datetime64[s]")
        seconds[left.index] = (whole - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return seconds
