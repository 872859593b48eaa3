"""The rules that decide the kind of a column from its name and its values."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import compress, filterfalse, islice
from typing import Any

import numpy as np

from fastcls.data import dates
from fastcls.data.column import Column
from fastcls.data.date_columns import WrittenDates, read_times
from fastcls.data.levels import count_levels
from fastcls.data.messages import InputError, option
from fastcls.data.number_columns import FEW_NUMBERS, WrittenNumbers, in_another_unit, not_a
from fastcls.data.numbers import (
    BARE,
    TRUTHS,
    Affix,
    is_padded,
    multiplier,
    parse_number,
    parse_vector,
    usual_unit,
)
from fastcls.data.reader import TableReader
from fastcls.data.reading import Cells
from fastcls.data.spelling import fold
from fastcls.data.values import LARGEST_EXACT, SAMPLE, Factor, SparseColumn, Zoned, text_of
from fastcls.ops.op import Array

FEW_LEVELS = 20  # So few distinct strings are never text or identifiers, and none is rare.
_TRIED = 40  # A kind is tried on so many values before the whole column is read as it.
_FEW_STRAYS = 3  # So few distinct words among many numbers probably mark missing values.
_FEW_UNITS = 4  # With more suffixes than this, the values are codes or addresses.
_MANY_WORDS = 4  # Strings with so many words on average are text, however often they repeat.
_RECENT_DAYS = 32874, 58440  # from 1990 to 2059, as a spreadsheet counts them
_WORD = r"[\u0e00-\u109f\u3040-\u9fff]{1,2}|\S+"  # Some scripts have no spaces.
_IDENTIFIER_NAME = (
    r"(?i:(^|[\W_])(id|hash)|^index|^row[\W_]?(index|id|names?|num(ber)?)|^unnamed: 0)$|[a-z]I[dD]$"
)
_DATE_NAME = (
    r"(?i:(?<![a-z])(date|datum|fecha|dob|datetime|timestamp|born|created|joined)(?![a-z])"
    r"|(birth|start|end)(date|day)(?![a-z])|_(at|on)$)|Date(?![a-z])|[a-z](At|On)$"
    r"|\u65e5\u671f|\u65e5\u4ed8"
)
_DAY_NAME = r"(?i:(?<![a-z])(?<!per.)(day|time)(?![a-z]))"  # These may also name a measure.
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
    if not isinstance(name, str) or not re.search(f"{_DATE_NAME}|{_DAY_NAME}", name):
        return False
    return not re.search(_COUNT_NAME, name)


def are_dates(name: Hashable, numbers: Array) -> bool:
    """Whether all numbers under a date's name are 20240131, or all counts of days or seconds."""
    numbers = numbers[numbers == numbers]
    if not len(numbers) or np.isnan(dates.from_numbers(numbers)).any():
        return False
    least, most = numbers.min(), numbers.max()
    # These bounds lie between counts of days, 20240131, seconds and milliseconds.
    if any(least < bound <= most for bound in (1e5, 1e8, 1e10)):
        return False
    recent = _RECENT_DAYS[0] <= least and most < _RECENT_DAYS[1]
    is_compact = 1900_00_00 < least <= most < 2100_00_00
    return bool(re.search(_DATE_NAME, str(name)) or recent or is_compact)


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
    if values.ordered and values.size > 1:
        return Column(name, "ordinal")
    return (not values.declared and _of_written(reader, cells)) or _of_words(reader, cells)


def _of_written(reader: TableReader, cells: Cells) -> Column | None:
    """Recognize numbers, dates and the like among strings.

    A few other values among many of them are an error, since as levels they would be lost.
    """
    numbers = WrittenNumbers(cells, reader.casts.pop(cells.name, None))
    if numbers.cast:
        return _of_cast(reader, numbers)
    some = cells.sample if len(cells.sample) > FEW_LEVELS else cells.factor.some_values()
    sample = list(filterfalse(cells.missing.has_or_means, some[:: 1 + len(some) // _TRIED]))
    if sample and all(map(_is_truth, sample)):
        values = filterfalse(cells.missing.has_or_means, cells.factor.values)
        return Column(cells.name, "boolean") if all(map(_is_truth, values)) else None
    if not re.search(r"\d", "".join(map(text_of, sample))):
        return None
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


def _is_truth(value: Any) -> bool:
    return fold(text_of(value)) in TRUTHS


def _is_date(value: Any) -> bool:
    """Whether any order of day, month and year explains a value."""
    return any(map(math.isfinite, dates.parse_moment(text_of(value))[:3]))


def _is_likely(readable: list[bool]) -> bool:
    """Whether enough of a sample is of some kind to make reading the whole column worthwhile."""
    return 2 * sum(readable) >= len(readable)


def _are_many(cells: Cells, readable: Array) -> bool:
    """Whether the readable rows have too many distinct values to be categories."""
    rows = np.flatnonzero(readable)
    few = min(FEW_NUMBERS, max(4, len(rows) / 2))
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
    if math.isnan(cast.numbers[0]) and np.isnan(cast.numbers).all():
        return None
    if cast.padded is not None:
        readable = cast.numbers == cast.numbers
        codes, large = cast.padded & readable, abs(cast.numbers) >= LARGEST_EXACT
        if large.any() and _is_code(cells.first(large)):  # written in digits, unlike 1e20
            codes |= large
        if codes.any():
            return _of_codes(reader, cells, codes, readable)
    reader.written[cells.name] = numbers
    return Column(cells.name, "numerical")


def _of_numbers(reader: TableReader, numbers: WrittenNumbers, sample: list[Any]) -> Column | None:
    cells, some = numbers.cells, list(map(parse_number, sample))
    few_units = _are_units([number.affix for number in some])
    if not _is_likely(
        [math.isfinite(n.either) and (few_units or not n.affix.worded) for n in some]
    ):
        return None
    factor, is_number = cells.factor, (numbers.both == numbers.both).any(0)
    values, rows = list(compress(factor.values, is_number.tolist())), is_number[factor.codes]
    if not any("." in text_of(value) for value in values):
        codes = is_number.copy()
        codes[is_number] = list(map(_is_code, values))
        if codes.any():
            return _of_codes(reader, cells, codes[factor.codes], rows)
    many = _are_many(cells, rows)
    if not many and any(affix.worded for affix in numbers.affixes):
        return None  # as in "36 months" and "60 months"
    if not many and any(
        fold(text_of(v)) == "none" and not cells.missing.has(v) for v in factor.values
    ):
        return None  # as in 1, 2 and none
    unit, scaled = usual_unit(numbers.affixes)
    fits = is_number & numbers.by_affix(lambda affix: multiplier(affix, unit, scaled) > 0)
    if _have_rare_letter(numbers.affixes):
        fits &= numbers.by_affix(lambda affix: not affix.worded)
    elif (others := is_number & ~fits).any():
        if not _are_units(numbers.affixes):
            fits &= numbers.by_affix(lambda affix: not affix.worded)
        elif many and not cells.strays(~rows).any():
            raise cells.error(others[factor.codes], in_another_unit(unit, cells, True))
    if not _explains(cells, fits[factor.codes], "number", ("numerical", "categorical")):
        return None
    reader.written[cells.name] = numbers
    return Column(cells.name, "numerical")


def _are_units(affixes: Iterable[Affix]) -> bool:
    """Whether suffixes are units or multipliers, and not parts of codes.

    Codes have several suffixes with no space before them, each a letter as in the seats 12A and
    12C, or a whole word as in 2013PASS and 2013FAIL. The symbols of units are in between.
    """
    affixes = set(affixes)
    units = {affix.unit for affix in affixes if affix.unit}
    joined = {a.unit for a in affixes if a.worded and a.unit.isalpha() and not a.spaced}
    codes = {unit for unit in joined if len(unit) == 1 or max(map(len, joined)) > 3}
    has_multiplier = any(affix.letter for affix in affixes)
    return len(units) <= _FEW_UNITS and not (codes == units and len(codes) + has_multiplier > 1)


def _have_rare_letter(counts: dict[Affix, int]) -> bool:
    """Whether a few of the numbers end in one letter, as the house number 12B does."""
    letters = {affix.unit or affix.letter for affix in counts if affix.worded and not affix.spaced}
    is_letter = len(letters) == 1 and re.fullmatch("[a-jA-J]", letters.pop()) is not None
    return is_letter and 2 * counts[BARE] > sum(counts.values())


def _is_code(value: Any) -> bool:
    """Whether digits would lose something as a number, as 007 or those past 2^53 do."""
    text = text_of(value).strip()
    is_long = len(text) >= 16 and text.removeprefix("-").isdecimal()
    return is_padded(text) or (is_long and abs(float(text)) >= LARGEST_EXACT)


def _of_codes(
    reader: TableReader, cells: Cells, codes: Array, readable: Array | None = None
) -> Column:
    """Decide for digits of which some, the `codes`, have a leading zero or are past 2^53."""
    example = text_of(cells.first(codes)).strip()
    # A rare 05 among numbers of many lengths may be a slip of the keyboard.
    if readable is not None and is_padded(example) and codes.sum() * 10 <= len(codes):
        some = cells.distinct(readable).some_values()
        lengths = {len(text_of(value).strip()) for value in (example, *some)}
        if len(lengths) > 1 and _are_many(cells, readable):
            cures = " or ".join(option(kind, cells.name) for kind in ("numerical", "categorical"))
            raise cells.error(codes, f"may be a number or a code; pass {cures}")
    column = _of_words(reader, cells)
    column.detail = column.detail or f"codes such as {example}"
    return column


def _of_times(reader: TableReader, numbers: WrittenNumbers, sample: list[Any]) -> Column | None:
    cells = numbers.cells
    are_times = [dates.parse_time(text_of(value)) >= 0 for value in sample]
    if not _is_likely(are_times) or sum(map(_is_date, sample)) >= sum(are_times):
        return None  # 10.03.24 can be either, and a date is the more likely
    seconds = read_times(cells)
    if not any(":" in text_of(v) for v in sample) and not _are_many(cells, seconds == seconds):
        return None  # as in "7AM" and "2PM"
    if not _explains(cells, seconds == seconds, "time of day", ("categorical",)):
        return None
    reader.parsed[cells.name] = seconds / 3600
    return Column(cells.name, "time")


def _of_dates(reader: TableReader, numbers: WrittenNumbers, sample: list[Any]) -> Column | None:
    cells = numbers.cells
    if not _is_likely(list(map(_is_date, sample))):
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
    distinct = rows = len(factor)
    if (len(cells.sample) == SAMPLE and factor.is_surely_distinct()) or (
        not factor.declared and factor.size > 1000 + 0.9 * rows
    ):
        sample = cells.sample  # Merging their spellings would take long, and change little.
    else:
        counts, gaps, _ = reader.counts[name] = count_levels(cells, reader.schema.level_key)
        distinct, rows = len(counts), rows - gaps
        if distinct + bool(gaps) == 1:
            is_empty = gaps or cells.missing.has_or_means(next(iter(counts)))
            return Column(name, "empty" if is_empty else "constant")
        if distinct <= FEW_LEVELS:
            return Column(name, "categorical")
        sample = sorted(counts)[:: 1 + distinct // SAMPLE]
    texts = [text[:1000] for text in map(text_of, sample)]
    found = islice(re.finditer(_WORD, " ".join(texts)), _MANY_WORDS * len(texts))  # enough to tell
    words = len(list(found)) / max(1, len(texts))
    if distinct > 0.9 * rows and words < 2:
        return Column(name, "identifier", "nearly all values differ")
    is_text = distinct > 0.9 * rows or words >= (3 if distinct > 0.1 * rows else _MANY_WORDS)
    return Column(name, "text" if is_text else "categorical")
