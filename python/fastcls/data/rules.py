"""The rules that decide the kind of a column from its name and its values."""

import re
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from fastcls.data import dates
from fastcls.data.column import Column
from fastcls.data.date_columns import WrittenDates, read_times
from fastcls.data.levels import count_levels
from fastcls.data.messages import InputError, option
from fastcls.data.number_columns import WrittenNumbers, in_another_unit, not_a
from fastcls.data.numbers import (
    TRUTHS,
    is_padded,
    multiplier,
    parse_number,
    parse_vector,
    usual_unit,
)
from fastcls.data.reader import TableReader
from fastcls.data.reading import Cells
from fastcls.data.spelling import fold
from fastcls.data.values import LARGEST_EXACT, Factor, SparseColumn, Zoned, text_of
from fastcls.ops.op import Array

FEW_LEVELS = 20  # So few are categories whatever they look like, and none of them is rare.
_FEW_NUMBERS = 12  # as in a rating from 0 to 10 or "refused"
_FEW_STRAYS = 3  # distinct words, which among many numbers are probably marks for missing ones
_FEW_UNITS = 4  # With more suffixes than this, the values are codes or addresses.
_MANY_WORDS = 4  # on average, which makes strings text however often they repeat
_RECENT_DAYS = 32874, 58440  # from 1990 to 2059, as a spreadsheet counts them
_WORD = r"[\u0e00-\u109f\u3040-\u9fff]{1,2}|\S+"  # Some scripts have no spaces.
_IDENTIFIER_NAME = r"(?i:(^|[\W_])id|^(row[\W_]?)?index|^unnamed: 0)$|[a-z]I[dD]$"
_DATE_NAME = (
    r"(?i:(?<![a-z])(date|datum|fecha|dob|datetime|timestamp|born|created|joined)(?![a-z])"
    r"|(birth|start|end)(date|day)(?![a-z])|_(at|on)$)|Date(?![a-z])|\u65e5\u671f|\u65e5\u4ed8"
)
_DAY_NAME = r"(?i)(?<![a-z])(?<!per.)(day|time)(?![a-z])"  # These may also name a measure.
_COUNT_NAME = r"(?i)(?<![a-z])(days|since|until|count|total|amount|to.date)(?![a-z])"


def is_identifier_name(name: Hashable) -> bool:
    return isinstance(name, str) and re.search(_IDENTIFIER_NAME, name) is not None


def is_row_number(name: Hashable, numbers: Array) -> bool:
    """Whether a column is named like an identifier, and has another integer in each row."""
    return (
        is_identifier_name(name)
        and len(numbers) > FEW_LEVELS
        and bool((numbers == np.floor(numbers)).all())
        and bool(np.diff(np.sort(numbers)).all())
    )


def has_date_name(name: Hashable) -> bool:
    """Whether numbers under this name may be dates."""
    if not isinstance(name, str) or not re.search(f"{_DATE_NAME}|(?i:day|time)", name):
        return False
    return not re.search(_COUNT_NAME, name) and bool(
        re.search(_DATE_NAME, name) or re.search(_DAY_NAME, name)
    )


def are_dates(name: Hashable, numbers: Array) -> bool:
    """Whether all numbers under a date's name are 20240131, or all counts of days or seconds."""
    numbers = numbers[numbers == numbers]
    if not len(numbers) or np.isnan(dates.from_numbers(numbers)).any():
        return False
    least, most = numbers.min(), numbers.max()
    if least < 1e5 < most or least < 1e8 <= most or least < 1e10 < most:
        return False
    recent = _RECENT_DAYS[0] <= least and most < _RECENT_DAYS[1]
    return bool(re.search(_DATE_NAME, str(name)) or recent or 1.9e7 < least <= most < 2.1e7)


def infer_kind(reader: TableReader, name: Hashable) -> Column:
    """Decide a column's kind. That of numbers or dates may yet turn out constant or empty."""
    cells = reader.cells(name)
    values = cells.values
    if isinstance(values, SparseColumn):
        return Column(name, "sparse")
    if isinstance(values, Zoned):
        return Column(name, "date")
    if not isinstance(values, Factor):
        if values.ndim > 1:
            return Column(name, "vector", size=values.shape[1])
        if values.dtype.kind in "iu" and max(values.max(), -int(values.min())) >= LARGEST_EXACT:
            return _of_codes(reader, cells, np.abs(values.astype(float)) >= LARGEST_EXACT)
        return Column(name, {"b": "boolean", "M": "date"}.get(values.dtype.kind, "numerical"))
    if values.ordered:
        return Column(name, "ordinal")
    return (not values.declared and _of_written(reader, cells)) or _of_words(reader, cells)


def _of_written(reader: TableReader, cells: Cells) -> Column | None:
    """Recognize numbers, dates and the like among strings.

    A few other values among many of them are an error, since as levels they would be lost.
    """
    numbers = WrittenNumbers(cells)
    if numbers.cast:
        return _of_cast(reader, numbers)
    is_value = _not_missing(cells)
    if len(sample := list(filter(is_value, cells.sample))) <= FEW_LEVELS:
        sample = list(filter(is_value, cells.factor.some_values()))
    if not sample:
        return None
    if all(fold(text_of(value)) in TRUTHS for value in sample):
        truths = (fold(text_of(v)) in TRUTHS for v in filter(is_value, cells.factor.values))
        return Column(cells.name, "boolean") if all(truths) else None
    fault = None
    for recognize in (_of_times, _of_numbers, _of_dates, _of_vectors):
        try:
            if column := recognize(reader, numbers, sample):
                return column
        except InputError as error:
            fault = fault or error
    if fault:
        raise fault
    return None


def _not_missing(cells: Cells) -> Callable[[Any], bool]:
    return lambda value: not cells.missing.has_or_means(value)


def _is_likely(readable: list[bool]) -> bool:
    """Whether enough of a sample is of some kind to make reading the whole column worthwhile."""
    return 2 * sum(readable) >= len(readable)


def _are_many(cells: Cells, readable: Array) -> bool:
    """Whether the readable rows have too many distinct values to be categories."""
    rows = np.flatnonzero(readable)
    few = min(_FEW_NUMBERS, max(4, len(rows) / 2))
    return any(cells.factor.take(own).size - 1 > few for own in (rows[:1000], rows))


def _explains(cells: Cells, readable: Array, what: str, kinds: tuple[str, ...]) -> bool:
    """Whether all rows are readable or missing. Raise if only a few are neither."""
    strays = cells.strays(~readable)
    if not strays.any():
        return True
    rare = strays.sum() * 9 <= readable.sum()
    if (rare or cells.distinct(strays).size - 1 <= _FEW_STRAYS) and _are_many(cells, readable):
        cures = " or ".join(option(kind, cells.name) for kind in kinds)
        raise not_a(cells, strays, what, f", or {cures}")
    return False


def _of_cast(reader: TableReader, numbers: WrittenNumbers) -> Column | None:
    cells, cast = numbers.cells, numbers.cast
    assert cast is not None
    readable = cast.numbers == cast.numbers
    if not readable.any():
        return None
    if cast.padded is not None:
        large = abs(cast.numbers) >= LARGEST_EXACT
        large = (
            large if large.any() and text_of(cells.first(large)).strip("- ").isdecimal() else False
        )
        if (codes := cast.padded & readable | large).any():
            return _of_codes(reader, cells, codes, readable)
    return _unless_none_is_a_level(reader, numbers, readable)


def _of_numbers(reader: TableReader, numbers: WrittenNumbers, sample: list[Any]) -> Column | None:
    cells, some = numbers.cells, list(map(parse_number, sample))
    few_units = len({number.unit or number.letter for number in some} - {""}) <= _FEW_UNITS
    if not _is_likely([np.isfinite(n[:2]).any() and (few_units or not n.worded) for n in some]):
        return None
    parsed, factor = numbers.parsed, cells.factor
    is_number = (numbers.both == numbers.both).any(0)
    texts = [text_of(factor.values[i]).strip() for i in np.flatnonzero(is_number).tolist()]
    if not any("." in text for text in texts):
        codes = is_number.copy()
        codes[is_number] = [is_padded(text) or _is_too_large(text) for text in texts]
        if codes.any():
            return _of_codes(reader, cells, codes[factor.codes], is_number[factor.codes])
    unit, scaled = usual_unit(parsed)
    fits = is_number & [not any(n[2:4]) or multiplier(n, unit, scaled) > 0 for n in parsed]
    if any(number.worded for number in parsed) and not _are_many(cells, is_number[factor.codes]):
        return None  # as in "36 months" and "60 months"
    if (others := is_number & ~fits).any():
        units = {(n.unit or n.letter, n.spaced) for n in parsed if n.unit or n.letter}
        are_seats = all(len(own) == 1 and own.isalpha() and not spaced for own, spaced in units)
        if are_seats or len({own for own, _ in units}) > _FEW_UNITS:
            fits = is_number & [not number.worded for number in parsed]
        elif (
            _are_many(cells, is_number[factor.codes])
            and not cells.strays(~is_number[factor.codes]).any()
        ):
            raise cells.error(others[factor.codes], in_another_unit(unit, cells, True))
    readable = fits[factor.codes]
    if not _explains(cells, readable, "number", ("numerical", "categorical")):
        return None
    return _unless_none_is_a_level(reader, numbers, readable)


def _is_too_large(text: str) -> bool:
    return len(text) >= 16 and text.lstrip("-").isdecimal() and abs(float(text)) >= LARGEST_EXACT


def _unless_none_is_a_level(
    reader: TableReader, numbers: WrittenNumbers, readable: Array
) -> Column | None:
    """In 1, 2 or none, the word is a value of its own."""
    cells = numbers.cells
    if not readable.all() and not _are_many(cells, readable):
        words = cells.distinct(~readable).values
        if any(fold(text_of(word)) == "none" and not cells.missing.has(word) for word in words):
            return None
    reader.written[cells.name] = numbers
    return Column(cells.name, "numerical")


def _of_codes(
    reader: TableReader, cells: Cells, codes: Array, readable: Array | None = None
) -> Column:
    """Decide for digits of which some, the `codes`, have a leading zero or are past 2^53."""
    example = text_of(cells.first(codes)).strip()
    if readable is not None and is_padded(example) and codes.sum() * 10 <= len(codes):
        some = cells.distinct(readable).some_values()
        if len({len(text_of(v).strip()) for v in (example, *some)}) > 1 and _are_many(
            cells, readable
        ):
            cures = " or ".join(option(kind, cells.name) for kind in ("numerical", "categorical"))
            raise cells.error(codes, f"may be a number or a code; pass {cures}")
    column = _of_words(reader, cells)
    column.detail = column.detail or f"codes such as {example}"
    return column


def _of_times(reader: TableReader, numbers: WrittenNumbers, sample: list[Any]) -> Column | None:
    cells = numbers.cells
    if not _is_likely([dates.parse_time(text_of(value)) >= 0 for value in sample]):
        return None
    seconds = read_times(cells)
    if not any(":" in text_of(v) for v in sample) and not _are_many(cells, seconds == seconds):
        return None  # as in "7AM" and "2PM"
    if not _explains(cells, seconds == seconds, "time of day", ("categorical",)):
        return None
    reader.parsed[cells.name] = seconds / 3600
    return Column(cells.name, "time")


def _of_dates(reader: TableReader, numbers: WrittenNumbers, sample: list[Any]) -> Column | None:
    cells, days = numbers.cells, [dates.parse_moment(text_of(value)) for value in sample]
    if not _is_likely([bool(np.isfinite(day[:3]).any()) for day in days]):
        return None
    written = WrittenDates(cells, reader.first_year)
    if not written.all_read and not _explains(cells, written.readable(), "date", ("categorical",)):
        return None
    reader.written[cells.name] = written
    return Column(cells.name, "date")


def _of_vectors(reader: TableReader, numbers: WrittenNumbers, sample: list[Any]) -> Column | None:
    """Lists of one length are vectors. Lists of many lengths are read as their text."""
    sizes = Counter(0 if own is None else len(own) for own in map(parse_vector, sample))
    [(size, count)] = sizes.most_common(1)
    if size and count >= 0.9 * len(sample):
        return Column(numbers.cells.name, "vector", size=size)
    return None


def _of_words(reader: TableReader, cells: Cells) -> Column:
    """Decide between levels, text and identifiers."""
    factor, name = cells.factor, cells.name
    distinct, rows = factor.size - 1, len(factor)
    if factor.declared or not (distinct > 1000 and distinct > 0.9 * rows):
        counts, gaps, _ = reader.counts[name] = count_levels(cells, reader.schema.level_key)
        distinct, rows = len(counts), rows - gaps
        if distinct + bool(gaps) == 1:
            is_empty = gaps or cells.missing.has_or_means(next(iter(counts)))
            return Column(name, "empty" if is_empty else "constant")
        if distinct <= FEW_LEVELS:
            return Column(name, "categorical")
        sample = sorted(counts)[:: 1 + distinct // 200] if distinct < 5000 else None
    else:
        sample = None
    sample = sample or [text_of(value) for value in factor.some_values()]
    words = sum(len(re.findall(_WORD, text[:1000])) for text in sample) / len(sample)
    if distinct > 0.9 * rows and words < 2:
        return Column(name, "identifier", "nearly all values differ")
    is_text = distinct > 0.9 * rows or words >= (3 if distinct > 0.1 * rows else _MANY_WORDS)
    return Column(name, "text" if is_text else "categorical")
