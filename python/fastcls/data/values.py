"""The forms in which the values of one column are held, whichever library they came from."""

import datetime
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from fastcls.data.lazy import lazy
from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows

LARGEST_EXACT = 2**53  # from here on, a float64 merges neighbouring integers
SAMPLE = 200  # rows that show what a column may hold
_PLAIN = frozenset((str, int, bool, type(None)))


class Cast(NamedTuple):
    """A column of strings that were all plain numbers or missing."""

    numbers: Array
    mark: str  # the decimal mark that some of them have, or ""
    padded: Array | None  # the rows with a leading zero, or None if no value can be a code
    proven: bool = False  # a value such as 1.5 shows that the mark is not one between thousands


class Factor:
    """Row i holds `values[codes[i]]`. The last value is None, and a code of -1 is missing.

    The values are as `plain_value` returns them. Strings are untouched, so one may be blank.

    Attributes:
        declared: The column's type says that it is categorical.
        ordered: It also says that `values` are in order, lowest first.
    """

    declared = ordered = False

    def __init__(
        self, codes: Array, values: Iterable[Any], declared: bool = False, ordered: bool = False
    ) -> None:
        self.codes = codes
        self.values: list[Any] = [*values, None]
        self.declared, self.ordered = declared, ordered

    @classmethod
    def of(cls, items: Sequence[Any]) -> "Factor":
        """Find the distinct values among Python's objects."""
        types = set(map(type, items))
        if not types <= _PLAIN:
            items = list(map(plain_value, items))
            types = set(map(type, items))
        if bool in types and types & {int, float}:  # True and 1 are the same key of a dict.
            items = [str(item) if type(item) is bool else item for item in items]
        distinct = dict.fromkeys(items)
        distinct.pop(None, None)
        places = dict(zip(distinct, range(len(distinct)), strict=True)) | {None: -1}
        return cls(np.fromiter(map(places.__getitem__, items), np.int32, len(items)), distinct)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def size(self) -> int:
        """The length of `values`."""
        return len(self.values)

    @lazy
    def counts(self) -> Array:
        """How many rows have each value."""
        return np.roll(np.bincount(self.codes + np.int32(1), minlength=self.size), -1)

    def at(self, row: int) -> Any:
        """Return the value of one row."""
        return self.values[self.codes[row]]

    def sample(self) -> list[Any]:
        """Return the distinct values of a few rows from all over the column, without None."""
        codes = dict.fromkeys(self.codes[spread(len(self))].tolist())
        return [value for code in codes if (value := self.values[code]) is not None]

    def some_values(self) -> list[Any]:
        """Return a few of the values, whether they are rare or common, without None."""
        return [v for i in spread(self.size).tolist() if (v := self.values[i]) is not None]

    def cast_numbers(self, gaps: list[str], with_commas: bool) -> Cast | None:
        """Read all rows at once as plain numbers or `gaps`, or return None."""
        if not set(map(type, self.values)) <= {str, type(None)}:
            return None
        absent = {None, *gaps}
        texts = ["nan" if value in absent else value for value in self.values]
        whole = "".join(texts)
        mark = "," if with_commas else "." * ("." in whole)
        # `float` would also take 1_000.
        if not re.fullmatch(rf"[-+0-9eEna {mark}]*", whole) or (
            with_commas and ",\n" in "\n".join(texts)
        ):
            return None
        try:
            floats = map(
                float, (text.replace(",", ".") for text in texts) if with_commas else texts
            )
            numbers = np.fromiter(floats, float, len(texts))[self.codes]
        except ValueError:
            return None
        if mark:
            return Cast(numbers, mark, None)
        padded = [text[0] == "0" and len(text) > 1 for text in map(str.strip, texts)]
        return Cast(numbers, mark, np.array(padded)[self.codes])

    @classmethod
    def cast_together(cls, factors: Sequence[Self], gaps: Sequence[str]) -> list[Cast | None]:
        """Do `cast_numbers` for many columns of one length at once, where that is quicker.

        A column gets None unless it has only `gaps`, and finite numbers with no comma or space.
        """
        return [None] * len(factors)

    def is_surely_distinct(self) -> bool:
        """Whether a look at some of the rows shows that over nine tenths of all differ."""
        return False

    def cast_moments(self, gaps: list[str], zoned: bool) -> tuple[Array, Array | None] | None:
        """Read all rows at once as ISO 8601 or `gaps`, giving clock times and offsets, or None."""
        absent = {None, *gaps}
        texts = ["NaT" if value in absent else text_of(value) for value in self.values]
        # NumPy would also take "today" and "2024".
        naive = r"(?:(?:NaT|\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]{0,13})?)\n)*+"
        if not zoned and re.fullmatch(naive, "\n".join([*texts, ""])):
            with suppress(ValueError):
                return np.array(texts, "M8[s]")[self.codes], None
        return None

    def split(self, pattern: str) -> tuple["Factor", "Factor"]:
        """Cut each value's text in two: groups 1 and 3 of `pattern`, and its group 2.

        A text that does not match is all in the first part.
        """
        match, outer, inner = re.compile(pattern).match, [], []
        for text in map(text_of, self.values):
            found = match(text := text.strip())
            outer.append(found[1] + (found[3] or "") if found else text)
            inner.append(found[2] if found else "")
        first, second = Factor.of(outer), Factor.of(inner)
        first.codes, second.codes = first.codes[self.codes], second.codes[self.codes]
        return first, second

    def take(self, rows: Array) -> "Factor":
        """Return some rows, without the values that only the others had."""
        codes = self.codes[rows]
        if self.ordered:
            return Factor(codes, self.values[:-1], True, True)
        used, codes = np.unique(codes, return_inverse=True)
        gap = int(len(used) > 0 and used[0] < 0)
        values = [self.values[code] for code in used[gap:].tolist()]
        return Factor((codes - gap).astype(np.int32), values, self.declared)


class Zoned(NamedTuple):
    """Timestamps with a time zone, which is a name, an offset such as +09:00, or a `tzinfo`."""

    utc: Array
    zone: Any


class SparseColumn(NamedTuple):
    """A sparse matrix. With no `width`, it is as wide as its entries or as a model wants."""

    rows: SparseRows
    width: int | None


Values: TypeAlias = Array | Factor | Zoned | SparseColumn
"""An array holds NumPy's numbers, booleans, dates or durations, or in two dimensions vectors."""


@lru_cache(16)
def spread(rows: int) -> Array:
    """Return the rows to sample. Steps of the golden ratio match no repeating pattern of rows."""
    if rows <= SAMPLE:
        return np.arange(rows)
    return np.sort((np.arange(SAMPLE) * 0.6180339887498949 % 1 * rows).astype(np.int64))


def floats_are_exact(numbers: Array) -> bool:
    """Whether integers that were converted to float64 are all small enough to have stayed apart."""
    return not (abs(numbers) >= LARGEST_EXACT).any()


def length_of(values: Values) -> int:
    """Return the number of rows."""
    return len(values[0]) if isinstance(values, Zoned | SparseColumn) else len(values)


def take(values: Values, rows: Array) -> Values:
    """Return the given rows of a column."""
    if isinstance(values, Zoned):
        return Zoned(values.utc[rows], values.zone)
    if isinstance(values, SparseColumn):
        return SparseColumn(values.rows[rows], values.width)
    return values.take(rows) if isinstance(values, Factor) else values[rows]


def plain_value(value: Any) -> Any:
    """Return a value of any library as one of Python's own, and any missing one as None.

    A list becomes a tuple, and an object of no known type its string.
    """
    if type(value) in _PLAIN:
        return value
    if isinstance(value, float):
        return float(value) if value == value else None
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, np.floating):  # the 0.1 of float32 is the 0.1 of float64
        return plain_value(float(str(value)))
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _plain_time(value)
    if isinstance(value, np.generic | np.ndarray):
        return None if value is np.ma.masked else plain_value(value.tolist())
    if isinstance(value, list | tuple):
        return tuple(map(plain_value, value))
    if isinstance(value, dict | set | complex):
        raise TypeError(f"must hold single values or lists, but has a {type(value).__name__}")
    name = type(value).__name__
    if name in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        # 09:00 UTC equals 10:00 CET, so as keys of a dict they would lose their local hours.
        return text_of(value) if getattr(value, "tzinfo", None) else value
    if name == "Decimal":
        whole = value.is_finite() and value.adjusted() < 40 and value == int(value)
        return int(value) if whole else plain_value(float(value))
    if hasattr(value, "as_py"):  # one of Arrow's scalars
        return plain_value(value.as_py())
    if name == "Period":
        return value.start_time
    return float(value) if name == "Fraction" else str(value)


def as_list(items: Any) -> list[Any]:
    """Return an array or a series of any library, or any other iterable, as Python's objects."""
    for method in ("to_pylist", "to_list", "tolist"):  # Arrow's, the series' and NumPy's
        if hasattr(items, method):
            return getattr(items, method)()
    return list(items)


def is_missing(value: Any) -> bool:
    """Whether `value` is None, NaN, NaT, `pd.NA` or a blank string."""
    if isinstance(value, str):
        return not value or value.isspace()
    return (
        not (hasattr(value, "__len__") or isinstance(value, complex)) and plain_value(value) is None
    )


def _plain_time(value: Any) -> Any:
    if np.isnat(value):
        return None
    with suppress(TypeError, OverflowError):  # Python has no months, and no year past 9999.
        fine = np.datetime_data(value.dtype)[0] in ("ns", "ps", "fs", "as")
        item = (value.astype(f"{value.dtype.kind}8[us]") if fine else value).item()
        if not isinstance(item, int):
            return item
    return str(value)


def text_of(value: Any) -> str:
    """Return a plain value as a file would spell it. A missing one is empty."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < LARGEST_EXACT:
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        clock = datetime.datetime.min + datetime.timedelta(0, value.seconds, value.microseconds)
        return f"{value.days} days {clock.time()}"
    if isinstance(value, tuple):
        words = all(isinstance(item, str) for item in value)
        return " ".join(value) if words else f"[{', '.join(map(text_of, value))}]"
    return str(value)


def from_objects(items: Sequence[Any]) -> Values:
    """Return Python's objects as a factor, unless they are numbers, vectors or in one zone."""
    types = set(map(type, items))
    if types & {int, float} and types <= {int, float, type(None)}:
        with suppress(OverflowError):
            numbers = np.array(items, float)
            if float in types or floats_are_exact(numbers):
                return numbers
    elif types and all(issubclass(own, datetime.datetime | type(None)) for own in types):
        moments = [item for item in items if item is not None and item == item]
        zones = {id(moment.tzinfo): moment.tzinfo for moment in moments}
        if len(zones) == 1 and (zone := zones.popitem()[1]):
            seconds = [np.nan if i is None or i != i else i.timestamp() // 1 for i in items]
            return Zoned(np.array(seconds).astype("M8[s]"), zone)
    elif types and types <= {list, tuple, np.ndarray}:
        with suppress(ValueError):  # they differ in length
            first = np.asarray(items[0])
            if first.ndim == 1 and first.size and first.dtype.kind in "biuf":
                vectors = np.array(items)
                if vectors.dtype.kind in "biuf":
                    return vectors
    return Factor.of(items)


def from_array(array: Array) -> Values:
    """Return a NumPy array, which may be masked, as a column."""
    if array.dtype.kind == "c":
        raise ValueError("has complex numbers. Complex data not supported")
    if type(array) is not np.ndarray:
        array = np.asarray(unmasked(array))
    if array.ndim > 2:
        array = array.reshape(len(array), np.prod(array.shape[1:]))
    if array.dtype.kind in "biuf" or (array.dtype.kind in "mM" and array.ndim == 1):
        return array
    return from_objects(array.tolist())


def unmasked(data: Any) -> Any:
    """Return a masked array with missing values where it is masked, and anything else as it is."""
    if type(data) is np.ndarray or not isinstance(data, np.ndarray) or not hasattr(data, "mask"):
        return data
    masked: Any = data
    if masked.dtype.names:
        return masked
    if not masked.mask.any():
        return masked.data
    if masked.dtype.kind in "fmM":
        return masked.filled(np.nan if masked.dtype.kind == "f" else masked.dtype.type("NaT"))
    return np.where(masked.mask, np.array(None), masked.data.astype(object))


def as_factor(values: Values) -> Factor:
    """Return any column but a sparse one as its distinct values."""
    if isinstance(values, Factor):
        return values
    if isinstance(values, SparseColumn):
        raise TypeError("must hold single values, but is a sparse matrix")
    if isinstance(values, Zoned):
        from fastcls.data.zones import find_zone

        utc, zone = as_factor(values.utc.astype("M8[us]")), find_zone(values.zone)
        local = [
            value if isinstance(value, str) else value.replace(tzinfo=datetime.UTC).astimezone(zone)
            for value in utc.values[:-1]
        ]
        return Factor(utc.codes, map(text_of, local))
    if values.ndim > 1:
        return Factor.of(values.tolist())
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) and distinct[-1] != distinct[-1]:  # NaN and NaT sort last
        distinct = distinct[:-1]
        codes[codes == len(distinct)] = -1
    direct = values.dtype.kind in "biu" or values.dtype == float
    return Factor(
        codes.astype(np.int32), distinct.tolist() if direct else map(plain_value, distinct)
    )
