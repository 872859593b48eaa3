"""Numbers as people write them, each read with a decimal point and with a decimal comma.

5,25 has only one reading, and so proves what the 1,234 beside it means.
"""

import datetime
import re
from collections import Counter
from collections.abc import Mapping
from functools import cache, lru_cache
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np

from fastcls.data.spelling import plain
from fastcls.ops.op import Array

DURATION = "duration"  # the unit of values such as "2 days 01:30:00", which count in seconds
TRUTHS = {"true": 1, "false": 0}
_LONGEST = 100  # characters
_SIGNS = {("", ""): 1, ("+", ""): 1, ("-", ""): -1, ("", "-"): -1, ("(", ")"): -1, ("", "+"): 1}
_SCALES = {
    word: 10.0**power
    for power, words in {
        3: "k thousand",
        4: "\u4e07",
        5: "lakh",
        6: "m mn mio mln million",
        7: "crore",
        8: "\u4ebf \u5104",
        9: "b bn mrd billion",
        12: "t tn trillion",
    }.items()
    for word in words.split()
}
_SECONDS_IN = {
    word: seconds
    for seconds, words in {
        86400: "d day",
        3600: "h hr hour",
        60: "m min minute",
        1: "s sec second",
    }.items()
    for word in words.split()
}
_CODES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|RMB|INR|BRL|MXN|SEK|NOK|DKK|PLN|RUB|ZAR|AED|KRW"
_CURRENCY = rf"[A-Z]{{0,3}}\$|[\xa3\xa5\u0e3f\u20a0-\u20c0]|{_CODES}|Rs\.?|Rp\.?|kr\.?|z\u0142"
_MONTH = "(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_ARABIC_MARKS = str.maketrans("\u066a\u066b\u066c", "%.,")


class Affix(NamedTuple):
    """What stands beside the digits of a number, but for its sign and a word such as "million"."""

    unit: str = ""
    letter: str = ""  # a lone suffix such as k or m, which is a multiplier or else a unit
    spaced: bool = False  # a space sets the unit or the letter off
    worded: bool = False  # it could as well be the name of a category, as "<5" or "36 months" can


class Written(NamedTuple):
    """A number under each decimal mark, which is NaN where that mark cannot explain it."""

    point: float
    comma: float
    affix: Affix = Affix()

    @property
    def either(self) -> float:
        return self.point if self.point == self.point else self.comma


BARE, SECONDS, UNREAD = Affix(), Affix(DURATION), Written(nan, nan)


class _Patterns:
    """The regular expressions, which are compiled on first use so that importing stays quick."""

    def __init__(self) -> None:
        self.whole = re.compile(
            rf"(?P<bound>[<>]=?|[\u2264\u2265~\u2248])? ?(?P<open>[-+(])? ?"
            rf"(?P<currency>{_CURRENCY}|%)? ?(?P<inner>[-+(])? ?"
            r"(?P<digits>[\d.,](?:[\d., ']*\d|\.)?(?:[eE][-+]?\d+)?)(?:(?<=\d)[.,]-)?"
            r"(?P<shut>[)+])?(?P<space> ?)(?P<suffix>[^-+()\d ,.:;_][^-+()\d,:;_]{0,19}?)? ?"
            r"(?P<close>[-+)])?"
        )
        self.point, self.comma = self._digits(r"\.", ","), self._digits(",", r"\.")
        self.currency = re.compile(_CURRENCY)
        self.unit = re.compile(rf"(?:{_CURRENCY}|[%\u2030\xb0\"']|[^\W\d_])(?:[\w/.%\xb0]| \w)*")
        self.clock = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d{1,3}):([0-5]\d):([0-5]\d(?:\.\d+)?)")
        self.accounting_zero = re.compile(rf"({_CURRENCY}) ?-|- ?({_CURRENCY})")
        self.spelled = re.compile(
            r"(?i)(?:(\d+) ?d(?:ays?)?,? ?)?(?:(\d+) ?h(?:(?:ou)?rs?)?,? ?)?"
            r"(?:(\d+) ?m(?:in(?:ute)?s?)?,? ?)?(?:(\d+(?:\.\d+)?) ?s(?:ec(?:ond)?s?)?)?"
        )
        self.lap = re.compile(r"(\d{1,3}):([0-5]\d\.\d+)")
        self.period = re.compile(r"(-?)P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+\.?\d*)S)?)")

    @staticmethod
    def _digits(decimal: str, thousands: str) -> re.Pattern[str]:
        # Groups of two are the Indian way: 1,23,456.
        triples = rf"(?!0)\d{{1,3}}(?:[{thousands} ']\d{{3}})+"
        if thousands == ",":
            triples += r"|(?!0)\d\d?(?:,\d\d)+,\d{3}"
        fraction = rf"(?:{decimal}\d{'*' if thousands == ',' else '+'})?"
        return re.compile(
            rf"(?:\d+{fraction}|{decimal}\d+)(?:[eE][-+]?\d+)?|(?:{triples}){fraction}"
        )


_patterns = cache(_Patterns)
_WITH_POINT, _WITH_COMMA = str.maketrans("", "", ", '"), str.maketrans(",", ".", ". '")


def simple_number(text: str) -> float | None:
    """Return a number such as -12 or 3.25, which can be read in only one way."""
    whole, point, fraction = text.removeprefix("-").partition(".")
    if not whole.isdecimal() or len(text) > _LONGEST:
        return None
    if point and not (
        fraction.isdecimal() and (len(fraction) != 3 or len(whole) > 3 or whole[0] == "0")
    ):
        return None
    return float(text)


def is_padded(text: str) -> bool:
    """Whether `text` is digits with a leading zero, as a code such as 007 is."""
    return len(text) > 1 and text[0] == "0" and text.isdecimal()


def is_sign(unit: str) -> bool:
    """Whether a unit is a currency or the percent sign."""
    return unit == "%" or _patterns().currency.fullmatch(unit) is not None


def parse_number(value: Any) -> Written:
    """Read a plain value. A typed number is the same under both marks."""
    if isinstance(value, str):
        if (number := simple_number(value)) is not None:
            return Written(number, nan if "." in value else number)
        return _parse_text(value) if len(value) <= _LONGEST else UNREAD
    if isinstance(value, datetime.timedelta):
        return Written(value.total_seconds(), value.total_seconds(), SECONDS)
    if isinstance(value, datetime.time):  # as a spreadsheet stores a duration below one day
        return _parse_duration(value.isoformat())
    if isinstance(value, int | float) and not isinstance(value, bool):
        number = float(value) if abs(value) < 1.79e308 or isinstance(value, float) else inf
        return Written(number, number)
    return UNREAD


def _parse_text(text: str) -> Written:
    text, patterns = plain(text), _patterns()
    if not text.isascii():
        text = text.translate(_ARABIC_MARKS)
    if not (match := patterns.whole.fullmatch(text)):
        if text.lower().lstrip("+-") in ("inf", "infinity"):
            return Written(inf, inf)
        if zero := patterns.accounting_zero.fullmatch(text):  # as Excel shows $0.00
            return Written(0, 0, Affix(zero[1] or zero[2]))
        return _parse_duration(text)
    factor, affix = _parse_affix(*match.group(1, 2, 3, 4, 6, 7, 8, 9))
    digits, point, comma = match[5], nan, nan
    if patterns.point.fullmatch(digits):
        point = factor * float(digits.translate(_WITH_POINT))
    # No price in dollars or pounds has three decimals after a comma.
    is_price = point == point and "," in digits and affix.unit in ("$", "\xa3")
    if not is_price and patterns.comma.fullmatch(digits):
        comma = factor * float(digits.translate(_WITH_COMMA))
    if point != point and comma != comma:
        return UNREAD
    if affix.unit == "%":
        point, comma = point / 100, comma / 100
    return Written(point, comma, affix)


@lru_cache(1024)
def _parse_affix(*parts: str | None) -> tuple[float, Affix]:
    """Return the factor that all but the digits stand for, which is NaN if they make no number."""
    bound, opening, unit, inner, shut, space, suffix, close = (part or "" for part in parts)
    factor: float = _SIGNS.get((opening + inner, shut + close), nan)
    worded = bool(bound) or "+" in (shut, close)
    if not suffix or suffix in ("st", "nd", "rd", "th"):
        return factor, Affix(unit, "", False, worded or bool(suffix))
    if re.fullmatch("\xb0 ?[NESW]", suffix):  # a latitude or a longitude
        return -factor if suffix[-1] in "SW" else factor, Affix("\xb0", "", False, True)
    if re.fullmatch(_MONTH, suffix):
        return nan, BARE
    first, _, rest = suffix.partition(" ")
    word = first.lower().removesuffix(".").removesuffix("s" * (len(first) > 3))
    if word in _SCALES and len(word) == 1 and not (rest or unit):
        return factor, Affix("", first.removesuffix("."), bool(space), True)
    if word in _SCALES and (len(word) > 1 or is_sign(rest or unit)):
        factor, suffix = factor * _SCALES[word], rest
    elif word[:1] in _SCALES and is_sign(suffix[1:]):  # as in 30k$
        factor, suffix = factor * _SCALES[word[0]], suffix[1:]
    is_power = suffix[:1].isnumeric() and not suffix[0].isalpha()  # or a fraction
    if suffix and (is_power or not _patterns().unit.fullmatch(suffix)):
        return nan, BARE
    unit += _usual_spelling(suffix)
    return factor, Affix(unit, "", bool(space), worded or not is_sign(unit))


def _usual_spelling(unit: str) -> str:
    """Return what kg and KG share, or year and years. mW and MW stay apart."""
    if is_sign(unit):
        return unit
    unit = unit.removesuffix(".")
    unit = (unit[0] if len(unit) < 4 and unit[:1] == "M" else unit[:1].lower()) + unit[1:].lower()
    return unit.removesuffix("s") if len(unit) > 2 and unit[-2].isalpha() else unit


def _parse_duration(text: str) -> Written:
    """Read a duration such as 2 days 01:30:00, 2h 50m, 1:35.720 or PT5S."""
    patterns, sign = _patterns(), ""
    if text and (match := patterns.clock.fullmatch(text) or patterns.spelled.fullmatch(text)):
        parts = match.groups()
    elif match := patterns.lap.fullmatch(text):
        parts = "", "", *match.groups()
    elif (match := patterns.period.fullmatch(text)) and text[-1] != "T":
        sign, parts = match[1], match.groups()[1:]
    else:
        return UNREAD
    lengths = 86400, 3600, 60, 1
    seconds = sum(float(part or 0) * length for part, length in zip(parts, lengths, strict=True))
    seconds = -seconds if sign else seconds
    return Written(seconds, seconds, SECONDS)


def usual_unit(counts: Mapping[Affix, int]) -> tuple[str, bool]:
    """Return the commonest unit, and whether lone letters are multipliers.

    The m of 12m and the K of 300 K are units, if no other suffix and no currency is beside them.
    """
    units: Counter[str] = Counter()
    for affix, count in counts.items():
        if affix.unit:
            units[affix.unit] += count
    lettered = [affix for affix in counts if affix.letter]
    if units:
        unit = DURATION if DURATION in units else max(sorted(units), key=units.__getitem__)
        return unit, bool(lettered) and _is_money(unit)
    if len({affix.letter for affix in lettered}) == 1 and all(map(_may_be_unit, lettered)):
        return lettered[0].letter, False
    return "", bool(lettered)


def _is_money(unit: str) -> bool:
    return unit != "%" and is_sign(unit)


def _may_be_unit(affix: Affix) -> bool:
    return affix.letter == "m" or (affix.spaced and affix.letter.isascii() and affix.letter != "k")


def multiplier(affix: Affix, unit: str, scaled: bool) -> float:
    """Return what puts a number on the scale of a column, or NaN if its unit is another."""
    if unit == DURATION and (seconds := _SECONDS_IN.get(affix.unit or affix.letter)):
        return seconds  # as for 19h beside 2h 50m
    if affix.letter and affix.letter != unit:
        is_scale = scaled or _is_money(unit) or not (unit or _may_be_unit(affix))
        return _SCALES[affix.letter.lower()] if is_scale else nan
    return 1 if affix.unit in ("", unit or DURATION) else nan


def parse_vector(value: Any) -> Array | None:
    """Read a list of numbers, or a string such as "[0.5, 1]" or "[0.5 1]"."""
    if isinstance(value, str) and (text := value.strip())[:1] + text[-1:] == "[]":
        items = text[1:-1].replace(",", " ").split()
        value = tuple(None if item in ("None", "null") else item for item in items)
    elif not isinstance(value, tuple) or any(isinstance(item, str) for item in value):
        return None
    try:
        return np.array(value, float).ravel() if value else None
    except (TypeError, ValueError, OverflowError):
        return None
