"""Which strings are levels, text or identifiers, and when two values are one level."""

import datetime
import unicodedata
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reading import STRING_ROUTES, assert_same_codes, column, file, fit

from fastcls.data.inference import infer_schema
from fastcls.data.messages import InputError
from fastcls.data.options import CellOptions, ColumnKinds
from fastcls.data.reading import Reading
from fastcls.data.spelling import fold

routes = pytest.mark.parametrize("route", STRING_ROUTES.values(), ids=STRING_ROUTES)


def ids(encoding, values):
    """Return the ids of a batch, which each row alone must give too."""
    batch = encoding.encode({"x": values}).ids[:, 0].tolist()
    assert batch == [encoding.encode({"x": value}).ids[0, 0] for value in values]
    return batch


@routes
@pytest.mark.parametrize(
    "cells",
    [
        ["007", "07", "7"],
        ["007", "07", "7", "n.a."],
        ["NA", "None", "DE"],
        ["1", "2", "none"],
        ["1.1", "1.10", "2.0.1"],
        ["10³", "103", "x"],
        [f"{900 * i:05}" for i in range(11, 99)] * 2,
        ["2", "4", "more"] * 30,
        ["36 months", "60 months"] * 30,
        ["<=50K", ">50K"] * 30,
        [f"{i} {month}" for i in range(1, 29) for month in ("Jan", "Feb")] * 2,
        ["7AM", "2PM", "6PM"] * 30,
        [f"{i}{seat}" for i in range(1, 31) for seat in "ABC"] * 2,
        [f"{i}" if i % 2 else f"A/{i}" for i in range(60)] * 2,
    ],
)
def test_text_is_not_retyped(route, cells):
    assert column(route({"x": cells})).levels == sorted(set(cells))


def test_integers_past_2_to_the_53_stay_apart():
    large = [2**53, 2**53 + 1]
    for table in (file({"x": list(map(str, large))}), {"x": large}, pd.DataFrame({"x": large})):
        assert column(table).levels == large
    for make in (pl.DataFrame, pa.table, lambda own: pd.DataFrame(own, dtype="Int64")):
        assert column(make({"x": [*large, None]})).levels == [*large, None]


@routes
@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"the parcel number {i} came too late" for i in range(770)] * 10, "text"),
        ([f"这家店的菜很好吃{i}" for i in range(30)], "text"),
        ([f"{1950 + i}-01-31 the disk is full" for i in range(60)], "text"),
        ([f"{i} {street} Road" for i in range(30) for street in "ABCDEFG"], "text"),
        (["a long level with many words", "another one"] * 30, "categorical"),
        ([f"North Sector {i}" for i in range(30)] * 20, "categorical"),
        ([f"k{i:x}" for i in range(9000)], "identifier"),
        ([f"k{i % 7500:x}" for i in range(9000)], "categorical"),
        ([f"{i:06}" for i in range(9000)], "identifier"),
        (["a", "A "], "constant"),
        (["", " "], "empty"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_kinds_of_strings(route, cells, kind):
    assert column(route({"x": cells})).kind == kind


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("Zürich", "ZÜRICH"),
        ("Zürich", "Zürich."),
        ("Zürich", "Zürich\0\0"),
        ("Zürich", unicodedata.normalize("NFD", "Zürich")),
        ("Zürich", "Zü\xadrich"),
        ("it's a-b", " it\u2019s\xa0 a\u2013b"),
        ("TX", "\uff34X"),
        ("שמש", "\u200fשמש"),
        ("İzmir", "izmir"),
        ("Diyarbak\u0131r", "DİYARBAKIR"),
        ("2", "2.0"),
    ],
)
def test_spellings_of_one_level(usual, other):
    assert fold(usual) == fold(other)
    encoding, codes = fit({"x": [other, usual, usual, "~"]})
    assert sorted(encoding.schema.columns[0].levels) == sorted([usual, "~"])
    assert len({*codes.ids[:3, 0], *ids(encoding, [usual, other])}) == 1


def test_spellings_can_be_kept_and_merges_are_noted():
    table, reading = file({"x": ["a", "A", "a", "b"]}), Reading()
    assert column(table, spellings="keep").levels == ["A", "a", "b"]
    infer_schema(table, ColumnKinds(), reading)
    assert reading.notes() == [
        "column 'x': 1 cell merged with a commoner spelling, the first on line 3: 'A'"
    ]


@pytest.mark.parametrize(
    "forms",
    [
        [np.float32([0.1, 0.7]), [0.1, 0.7], np.float32([0.1, 0.7]).tolist(), ["0.10", "0.70"]],
        [[b"n", b"y"], ["n", "y"], pa.array([b"n", b"y"]), np.array([b"n", b"y"])],
        [
            ["2024-01-01", "2024-01-02"],
            pd.date_range("2024", periods=2),
            [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
            ["2024-01-01T00:00:00.000", "2024-01-02T00:00:00.000"],
        ],
        [[False, True], [0, 1], ["FALSE", "true"], [0.0, 1.0], ["0", "1"]],
        [["02134", "10001"], [2134, 10001], [2134.0, 10001.0], ["2134", "10001"]],
        [pd.to_timedelta([1, 2], "h"), ["1:00:00", "2:00:00"]],
    ],
)
def test_a_level_keeps_its_id_when_its_type_changes(forms):
    for training in forms:
        encoding, _ = fit({"x": training}, categorical=["x"])
        for values in forms:
            assert ids(encoding, values) == [0, 1]


def test_a_number_that_may_be_two_levels_stops():
    encoding, _ = fit({"x": ["007", "07", "08", "9"]})
    assert ids(encoding, [8, "009"]) == [2, encoding.id_count - 1]
    with pytest.raises(InputError, match="7 in column 'x' may be any of the levels '007', '07'"):
        encoding.encode({"x": 7})


def test_missing_values_among_levels():
    encoding, _ = fit({"x": ["a", "b", None, "?!"]}, missing=["?!"])
    assert ids(encoding, [np.nan, pd.NA, " ", "N/A", "?!", "c"]) == [2] * 5 + [3]
    # pandas.read_csv turns this level into NaN.
    encoding, _ = fit(file({"x": ["Brick", "None", "Stone"]}))
    assert ids(encoding, ["None", np.nan]) == [1, 1]


def test_python_warns_if_most_of_a_batch_is_unseen():
    encoding, _ = fit({"x": ["a", "b"]})
    with pytest.warns(UserWarning, match="'x': 20 cells with a value that was rare or absent"):
        encoding.encode({"x": ["a", *"cd" * 10]})
    with warnings.catch_warnings(action="error"):
        encoding.encode({"x": ["c", *"ab" * 10]})
        encoding.encode({"x": "c"})


def test_ordered_types_give_ranks():
    order, values = ["low", "mid", "high"], ["high", "low", None, "high"]
    frame = pd.DataFrame({"x": pd.Categorical(values, order, ordered=True)})
    encoding, expected = fit(file({"x": ["HIGH", "low", "", "high"]}), ordinal={"x": order})
    assert expected.numbers.tolist() == [[2, 0], [0, 0], [2, 1], [2, 0]]
    for table in (
        frame,
        pa.table(frame),
        pl.DataFrame({"x": pl.Series(values, dtype=pl.Enum(order))}),
    ):
        assert_same_codes(fit(table)[1], expected)
        assert_same_codes(encoding.encode(table), expected)


def test_a_category_type_is_never_read_as_numbers():
    frame = pd.DataFrame({"x": pd.Categorical([f"{i % 30}.5" for i in range(90)])})
    assert column(frame).kind == column(pa.table(frame)).kind == "categorical"


def test_a_text_column_of_any_values():
    encoding, _ = fit({"x": ["a b", "c"]}, text=["x"], missing=["void"])
    schema = encoding.schema
    table = schema.match({"x": ["so", None, "VOID", ["a", "b"], 2.0]})
    assert schema.strings(table, schema.columns[0]) == ["so", "", "", "a b", "2"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"decimal": ","}, "decimal is ',', but must be one of 'point', 'comma'"),
        ({"dates": "dmy"}, "'day-first', 'month-first', 'year-first'"),
        ({"spellings": True}, "'merge', 'keep'"),
        ({"first_year": 30}, "from 1000 to 9900"),
    ],
)
def test_an_option_names_its_allowed_values(arguments, message):
    with pytest.raises(InputError, match=message):
        CellOptions(**arguments)


@pytest.mark.parametrize("mark", ["\u3164", "\ufe00", "\u200d", "\U000e0001"])
def test_levels_ignore_what_the_tokenizer_takes_for_invisible(mark):
    assert column({"x": ["ab", "ab", f"a{mark}b", "c"]}).levels == ["ab", "c"]
