"""Finding a value among the levels of a categorical or ordinal column.

`Levels.place` decides every entry of the tables here, so its rules are not written again.
"""

import datetime
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np

from fastcls.data.column import Column
from fastcls.data.levels import UNSEEN
from fastcls.data.numbers import TRUTHS
from fastcls.data.options import Spellings
from fastcls.data.reading import MISSING_WORDS, missing_values
from fastcls.data.schema import AS_GIVEN, Schema
from fastcls.data.spelling import plain
from fastcls.data.values import LARGEST_EXACT, text_of
from fastcls.ops.op import Array
from fastcls.predictor.onnx.builder import DOUBLE, FLOAT, INT64, Builder, look_up, split

_NOT_FOUND = -1
_OTHER_SPACES = "\t\r\n\xa0"


def has_number_levels(column: Column) -> bool:
    """Whether the levels are numbers or truth values, which a float64 input can tell apart."""
    levels: list[Any] = [level for level in column.levels if level is not None]
    if not levels or any(isinstance(x, str) or not abs(x) < LARGEST_EXACT for x in levels):
        return False
    fractions = [level for level in levels if level % 1]
    return len(set(np.array(fractions, np.float32))) == len(fractions)


def find_level(
    g: Builder, x: str, schema: Schema, column: Column, first: int, unseen: int, absent: int
) -> str:
    """Return `first` plus each value's place among the levels, or else `unseen`.

    A missing value gets `absent`, unless it has a level of its own.
    """
    levels, missing = schema.levels(column), missing_values(tuple(schema.options.missing))

    def code_of(value: Any) -> int:
        place = levels.place(value, missing)
        return first + place if place >= 0 else unseen if place <= UNSEEN else absent

    known = [level for level in (*column.levels, *missing.declared) if level is not None]
    if has_number_levels(column):
        return _find_number(g, x, _numbers_among(known), code_of, unseen)
    texts = ["", *map(text_of, known)]
    if schema.cleaning == AS_GIVEN:  # Each spelling is a level of its own.
        return _find(g, x, {text.encode(): code_of(text) for text in _valid([" ", *texts])}, unseen)
    found = _find(g, x, {text.encode(): code_of(text) for text in _valid(texts)}, _NOT_FOUND)
    folds_case = schema.options.spellings != Spellings.KEEP

    def respelled() -> list[str]:
        rows = g.Squeeze(g.NonZero(g.Equal(found, _NOT_FOUND)), [0])
        spellings = _spellings([*texts, *MISSING_WORDS, "NaN", "NaT", *TRUTHS, "0", "1"])
        codes = _find_words(g, g.Gather(x, rows), spellings, code_of, unseen, folds_case)
        return [g.ScatterElements(found, rows, codes)]

    return g.If(
        g.Equal(g.ReduceMin(g.Concat(found, [0], axis=0)), _NOT_FOUND),
        then_branch=g.subgraph([], [(INT64, 1)], respelled),
        else_branch=g.subgraph([], [(INT64, 1)], lambda: [found]),
    )


def _find(g: Builder, x: str, codes: dict[Any, int], default: int, dtype: Any = object) -> str:
    codes = {key: code for key, code in codes.items() if code != default}
    keys: Array = np.array(list(codes), dtype)
    return look_up(g, x, keys, np.array(list(codes.values()), np.int64), default)


def _find_number(
    g: Builder, x: str, numbers: list[float], code_of: Callable[[Any], int], unseen: int
) -> str:
    """Whole numbers must be equal, and others equal as float32."""
    fractions = {number: code_of(number) for number in numbers if number % 1}
    integers = {int(number): code_of(int(number)) for number in numbers if not number % 1}
    whole = g.Cast(x, to=INT64)
    others = _find(g, g.Cast(x, to=FLOAT), fractions, unseen, np.float32)
    others = g.Where(g.Equal(x, x), others, code_of(None))
    is_whole = g.Equal(g.Cast(whole, to=DOUBLE), x)
    return g.Where(is_whole, _find(g, whole, integers, unseen, np.int64), others)


def _find_words(
    g: Builder,
    x: str,
    spellings: list[str],
    code_of: Callable[[Any], int],
    unseen: int,
    folds_case: bool,
) -> str:
    """Look strings up by their words, whatever the spaces and with `folds_case` the ASCII case."""
    count = 1 + max(len(text.split()) for text in spellings)
    codes = {}
    for text in spellings:
        words = (text.encode().lower() if folds_case else text.encode()).split()
        codes[b" ".join(words) + b" " * (count + 1 - max(1, len(words)))] = code_of(text)
    if folds_case:  # Every system has the locale "C", in which only ASCII letters have a case.
        x = g.StringNormalizer(x, case_change_action="LOWER", is_case_sensitive=1, locale="C")
    for delimiter in _OTHER_SPACES:
        x = _rejoined(g, x, count + 1, delimiter)
    return _find(g, _rejoined(g, x, count, ""), codes, unseen)


def _rejoined(g: Builder, x: str, count: int, delimiter: str) -> str:
    """Split strings at `delimiter`, or else at runs of spaces, and put a space after each part.

    No operator joins a varying number of strings, so each gets `count` parts, with empty ones last.
    """
    widest = np.array([(delimiter or " ").join("x" * count)], object)  # It sets the split's width.
    strings = g.Concat(widest, x, axis=0)
    parts = g.node("StringSplit", [strings], 2, delimiter=delimiter, maxsplit=count - 1)[0]
    joined = reduce(
        g.StringConcat, split(g, g.StringConcat(parts, np.array(" ", object)), count, 1)
    )
    return g.Slice(g.Reshape(joined, [-1]), [1], [np.iinfo(np.int64).max])


def _spellings(texts: list[str]) -> list[str]:
    """Return these texts, and the other ways in which programs and people commonly write them."""
    found = {*texts, *map(plain, texts), *(text.removesuffix(".") for text in texts)}
    found |= {spell(number) for number in _numbers_among(found) for spell in (text_of, repr)}
    found |= {notation for text in texts for notation in _iso_notations(text)}
    found |= {case(text) for text in found for case in (str.lower, str.upper, str.title)}
    found |= {text.capitalize() for text in found}
    found |= {text.replace("'", "\u2019") for text in found}
    found |= {unicodedata.normalize("NFD", text) for text in found}
    return _valid(sorted(found | {f"{text}." for text in found}))


def _iso_notations(text: str) -> list[str]:
    """Return the forms of ISO 8601 in which libraries write this date, or none if it is no date."""
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        return []
    forms = [moment.isoformat(mark, unit) for mark in "T " for unit in ("auto", "milliseconds")]
    return [text_of(moment), *forms, *(form.replace("+00:00", "Z") for form in forms)]


def _valid(texts: list[str]) -> list[str]:
    """Leave out any with a lone surrogate, which UTF-8 and so no input can hold."""
    return [text for text in texts if text.encode(errors="replace").decode() == text]


def _numbers_among(values: Iterable[Any]) -> list[float]:
    numbers = []
    for value in values:
        with suppress(ValueError):
            numbers.append(float(value))
    return [number for number in numbers if abs(number) < LARGEST_EXACT]
