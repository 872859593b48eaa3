"""A column of strings, or of strings and typed values together, read as numbers."""

import re
from array import array
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from itertools import compress, filterfalse

import numpy as np

from fastcls.data.column import Column
from fastcls.data.lazy import lazy
from fastcls.data.messages import option, quoted
from fastcls.data.numbers import (
    BARE,
    TRUTHS,
    Affix,
    is_padded,
    is_sign,
    multiplier,
    parse_number,
    usual_unit,
)
from fastcls.data.options import Decimal
from fastcls.data.reading import Cells, Missing
from fastcls.data.spelling import fold
from fastcls.data.table import Table
from fastcls.data.values import Cast, Factor, spread, text_of
from fastcls.ops.op import Array, quietly

_POINT, _COMMA = Decimal.POINT.value, Decimal.COMMA.value
_MARKS = {".": _POINT, ",": _COMMA}
_USUAL_GAPS = ("", "NA", "N/A", "NaN", "nan", "null", "NULL", "?", "-", "#N/A")
_PLAIN = r" *[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)? *"
# A mark that cannot be between thousands, as in 1.5, .125, 0.125 or 1234.567.
_PROOF = r"[.,](?:(?!\d{3}(?![\deE]))|(?<!\d.)|(?<=(?<!\d)0.)|(?<=\d{4}.))"
_GROUP_CELLS = 1 << 16  # are cast at a time, within the processor's cache
_GLANCE = 4  # rows that are looked at before a whole sample is taken
FEW_NUMBERS = 12  # So few may be categories, as in a rating from 0 to 10 or "refused".

Prefer = Callable[[str], str | None]
"""From the notation whose decimal mark an ambiguous value has, to the notation to read it in."""


@lru_cache(64)
def missing_numbers(missing: Missing) -> Array:
    words = [word for word in missing.declared if not is_padded(word)]
    found = np.array([n.either for n in map(parse_number, words) if n.affix == BARE], float)
    with np.errstate(over="ignore"):  # a column of float32 holds them rounded
        return np.concatenate((found, found.astype(np.float32)))


def blank_missing(numbers: Array, missing: Missing) -> Array:
    """Write NaN over the numbers that the user declared missing, and return the array."""
    if missing.declared:
        numbers[np.isin(numbers, missing_numbers(missing))] = np.nan
    return numbers


def not_a(cells: Cells, strays: Array, what: str, cures: str = "") -> ValueError:
    """Return the error for a value that does not belong in its column."""
    cure = option("missing", text_of(cells.first(strays)))
    is_first = strays[0] and strays.sum() == 1 < len(strays)
    fix = "correct it, or delete its row if that holds units" if is_first else "correct it"
    return cells.error(strays, f"is not a {what}; {fix}, or pass {cure}{cures}")


def cast_columns(table: Table, names: Iterable[Hashable]) -> dict[Hashable, Cast]:
    """Return `WrittenNumbers.cast` for those of the columns that can be cast many at a time.

    In a wide table, a cast of each column by itself would take many times longer.
    """
    if not 0 < len(table) <= _GROUP_CELLS:
        return {}
    size = _GROUP_CELLS // len(table)
    is_plain, has_proof = re.compile(_PLAIN).fullmatch, re.compile(_PROOF).search
    rows, casts = spread(len(table))[:_GLANCE].tolist(), {}
    likely: dict[type[Factor], list[tuple[Hashable, Factor, str]]] = {}
    for name in names:
        # Only a subclass, which keeps its strings in a library's buffers, has a quicker cast.
        if isinstance(factor := table.column(name), Factor) and type(factor) is not Factor:
            first = next((v for v in map(factor.at, rows) if v and v not in _USUAL_GAPS), "0")
            if is_plain(first) and "," not in first:
                likely.setdefault(type(factor), []).append((name, factor, first))
    for kind, columns in likely.items():
        for start in range(0, len(columns), size):
            group = columns[start : start + size]
            found = kind.cast_together([factor for _, factor, _ in group], _USUAL_GAPS)
            for (name, factor, first), cast in zip(group, found, strict=True):
                if cast and cast.mark:
                    proven = (
                        has_proof(first)
                        or any(has_proof(factor.at(row) or "") for row in rows)
                        or has_proof("\n".join(factor.sample()))
                    )
                    casts[name] = Cast(cast.numbers, cast.mark, None, bool(proven))
                elif cast:
                    casts[name] = cast
    return casts


class WrittenNumbers:
    """The readings of a column under both decimal marks, of which `read` chooses one."""

    def __init__(self, cells: Cells, cast: Cast | None = None) -> None:
        self.cells = cells
        if cast:
            self.cast = cast

    @lazy
    def cast(self) -> Cast | None:
        """All rows from one cast, if they are plain numbers or missing."""
        cells, sample = self.cells, self.cells.sample
        if not set(map(type, sample)) <= {str}:
            return None
        gaps = list(filterfalse(re.compile(_PLAIN).fullmatch, sample))
        if not all(map(cells.missing.has_or_means, gaps)):
            return None
        if len(sample) - len(gaps) <= FEW_NUMBERS and "none" in map(fold, gaps):
            return None  # Beside a few numbers, "none" may be a level.
        text = "\n".join(set(sample).difference(gaps))
        words = {*_USUAL_GAPS, *cells.missing.declared, *map(str.strip, gaps)}
        cast = cells.factor.cast_numbers(list(words), "," in text)
        if cast is None or np.isinf(blank_missing(cast.numbers, cells.missing)).any():
            return None
        return cast._replace(proven=re.search(_PROOF, text) is not None)

    @lazy
    def _parsed(self) -> tuple[Array, Factor]:
        values, missing = self.cells.factor.values, self.cells.missing
        if missing.declared:
            values = [None if missing.has(value) else value for value in values]
        points, commas, codes, places = array("d"), array("d"), array("i"), {BARE: 0}
        for point, comma, affix in map(parse_number, values):
            points.append(point)
            commas.append(comma)
            codes.append(places.setdefault(affix, len(places)))
        return np.array((points, commas)), Factor(np.array(codes), places)

    @property
    def both(self) -> Array:
        """(2, distinct values): the numbers with a decimal point, and with a decimal comma."""
        return self._parsed[0]

    @lazy
    def affixes(self) -> dict[Affix, int]:
        """How many of the distinct values have each affix."""
        found = self._parsed[1]
        return dict(zip(found.values[:-1], found.counts.tolist(), strict=False))

    def by_affix(self, function: Callable[[Affix], object]) -> Array:
        """Return `function` of each distinct value's affix."""
        return np.array(list(map(function, self.affixes)))[self._parsed[1].codes]

    def proof(self) -> str | None:
        """Return the notation that explains more values than the other."""
        if self.cast:
            return _MARKS[self.cast.mark] if self.cast.proven else None
        return _proof(self.both)

    def read(self, column: Column, prefer: Prefer, learn: bool) -> Array:
        """Return a new array of each row's number. With `learn`, `column` gets the decisions."""
        cells, reading = self.cells, self.cells.reading
        notation = reading.settled.get(cells.name) or self.proof()
        if cast := self.cast:
            own = _MARKS.get(cast.mark)
            if not own or (notation or prefer(own)) == own:
                if own:
                    reading.settled[cells.name] = own
                if learn and own == _COMMA:
                    column.notation = own
                if column.unit:
                    self._note_bare(column, cast.numbers, cast.numbers == cast.numbers)
                return cast.numbers
        point, comma = self.both
        notation = (
            notation or _proof(self.both) or self._choose((point < comma) | (point > comma), prefer)
        )
        if notation:
            reading.settled[cells.name] = notation
        numbers = comma if notation == _COMMA else point
        if learn:
            self._learn(column, notation)
        return self._finish(column, numbers, learn)

    def _choose(self, ambiguous: Array, prefer: Prefer) -> str | None:
        if not ambiguous.any():
            return None
        # A value is smaller where its mark is the decimal one.
        own = np.where(abs(self.both[0]) < abs(self.both[1]), _POINT, _COMMA)
        choices = {prefer(str(notation)) for notation in set(own[ambiguous])}
        if len(choices) == 1 and None not in choices:
            return choices.pop()
        raise self.cells.error(
            ambiguous[self.cells.factor.codes],
            "may have a decimal mark or a thousands separator; pass "
            f"{option('decimal', _POINT)} or {option('decimal', _COMMA)}",
        )

    def _learn(self, column: Column, notation: str | None) -> None:
        column.unit, column.scaled = usual_unit(self.affixes)
        if notation:
            has_thousands = re.compile(r"\d,\d" if notation == _POINT else r"\d\.\d").search
            values = compress(self.cells.factor.values, (self.both == self.both).any(0).tolist())
            column.thousands = any(has_thousands(v) for v in values if isinstance(v, str))
            if column.thousands or notation == _COMMA:
                column.notation = notation

    @quietly
    def _finish(self, column: Column, numbers: Array, learn: bool) -> Array:
        """Put the distinct `numbers` on the column's scale, and deal with all other values."""
        cells, codes = self.cells, self.cells.factor.codes
        factors = self.by_affix(lambda own: float(multiplier(own, column.unit, column.scaled)))
        bare = self.by_affix(lambda own: not (own.unit or own.letter))
        # New data may have another currency or percent sign, which is read with a warning.
        foreign = np.zeros(len(numbers), bool)
        if not learn and (not column.unit or is_sign(column.unit)):
            foreign = self.by_affix(lambda own: is_sign(own.unit)) & (factors != factors)
            factors[foreign] = 1
        if learn and column.unit and any(own.letter == column.unit for own in self.affixes):
            factors[bare & (numbers != 0)] = np.nan  # 5m beside 800 may be metres or millions
        other_units = (factors != factors) & (numbers == numbers)
        numbers = numbers * factors
        unread = numbers != numbers
        blank_missing(numbers, cells.missing)
        strays = np.zeros(len(numbers), bool)
        for i in np.flatnonzero(unread).tolist():
            value = cells.factor.values[i]
            if not cells.missing.has_or_means(value):
                numbers[i] = TRUTHS.get(fold(text_of(value)), np.nan)
                strays[i] = numbers[i] != numbers[i]
        if strays.any() and not column.lenient:
            marked = strays[codes]
            if other_units[codes[marked.argmax()]]:
                raise cells.error(marked, in_another_unit(column.unit, cells, learn))
            raise not_a(cells, marked, "number")
        if strays.any():
            cells.note(strays[codes], "with no number, read as missing", 0)
        if foreign.any():
            cells.note(foreign[codes], _unit_note(column), 0)
        numbers = numbers[codes]
        if column.unit:
            self._note_bare(column, numbers, bare[codes] & (numbers == numbers))
        return numbers

    def _note_bare(self, column: Column, numbers: Array, bare: Array) -> None:
        """A number with no unit is taken to be in the column's, but 12 beside 12% is suspect."""
        if column.unit == "%":
            self.cells.note(bare & (abs(numbers) > 1), _unit_note(column), 0)


def _unit_note(column: Column) -> str:
    return f"in another unit than in training ({quoted(column.unit) if column.unit else 'no sign'})"


def in_another_unit(unit: str, cells: Cells, learn: bool) -> str:
    """Say what is wrong with 12 lb beside 12 kg."""
    own = f"is not in {quoted(unit)}" if unit else "has a unit"
    if not learn:
        return f"{own}, unlike the numbers in training; convert it"
    return (
        f"{own}, unlike most of its column; convert it, or pass {option('categorical', cells.name)}"
    )


def _proof(both: Array) -> str | None:
    """Return the notation that explains more of the values, or None for a tie."""
    point, comma = (both == both).sum(1).tolist()
    return _POINT if point > comma else _COMMA if comma > point else None
