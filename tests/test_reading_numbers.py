"""Numbers as people write them are read rightly, or stop with the cause and the cure."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from reading import STRING_ROUTES, column, file, fit, predicted, read

from fastcls.data.messages import InputError, naming_flags
from fastcls.data.reading import Reading

NUMBERS = [1000.25 + 333 * i for i in range(24)]
SIGNED = [(i - 10) / 8 for i in range(24)]
routes = pytest.mark.parametrize("route", STRING_ROUTES.values(), ids=STRING_ROUTES)


def european(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def negative(pattern):
    return lambda x: pattern.format(-x) if x < 0 else str(x)


SPELLINGS = {
    "plain": (NUMBERS, str),
    "spaces around": (NUMBERS, " {} ".format),
    "decimal commas": (SIGNED, european),
    "thousands commas": (NUMBERS, "{:,}".format),
    "thousands points": (NUMBERS, european),
    "thousands spaces": (NUMBERS, lambda x: european(x).replace(".", "\u202f")),
    "thousands apostrophes": (NUMBERS, lambda x: f"{x:,}".replace(",", "\u2019")),
    "dollars": (NUMBERS, "${:,}".format),
    "whole dollars": ([1000 + 7 * i for i in range(24)], "${:,}".format),
    "euros": (NUMBERS, lambda x: f"{european(x)} €"),
    "reais": (NUMBERS, lambda x: f"R$ {european(x)}"),
    "currency code": (NUMBERS, "USD {}".format),
    "exponents": (NUMBERS, "{:.8E}".format),
    "percentages": (SIGNED, "{:.1%}".format),
    "minus sign": (SIGNED, negative("\u2212{}")),
    "negatives in brackets": (SIGNED, negative("(${})")),
    "minus last": (SIGNED, negative("{}-")),
    "full width": (NUMBERS, lambda x: str(x).replace("1", "\uff11")),
    "arabic": (NUMBERS, lambda x: str(x).translate(str.maketrans("1.", "\u0661\u066b"))),
    "direction marks": (NUMBERS, "\u200f{}\u200e".format),
    "kilograms": (NUMBERS, "{} kg".format),
    "square metres": (NUMBERS, "{} m²".format),
    "metres": (NUMBERS, "{}m".format),
    "kelvin": (NUMBERS, "{} K".format),
    "plurals": (range(24), lambda n: f"{n} year{'s' * (n != 1)}"),
    "bounds": (range(5, 29), lambda n: {5: "<5", 28: "28+"}.get(n, str(n))),
    "billions": ([n * 1e9 for n in range(1, 25)], lambda x: f"${x / 1e9:g} B"),
    "mixed scales": (
        [800, 2.5e6, *range(1000, 23_000, 1000)],
        lambda x: "800" if x == 800 else "2.5M" if x > 1e6 else f"{x // 1000}k",
    ),
    "latitudes": (SIGNED, lambda x: f"{abs(x)}° {'S' if x < 0 else 'N'}"),
    "laps": ([60.5 + i for i in range(24)], lambda s: f"1:{s - 60:06.3f}"),
    "durations": (range(0, 240_000, 10_000), lambda s: str(pd.Timedelta(s, "s"))),
    "python durations": (range(0, 240_000, 10_000), lambda s: str(datetime.timedelta(0, s))),
}


@routes
@pytest.mark.parametrize("form", SPELLINGS)
def test_numbers_as_people_write_them(route, form):
    numbers, spell = SPELLINGS[form]
    table = route({"x": [*map(spell, numbers), "", "N/A"]})
    assert_allclose(read(table), [*numbers, nan, nan], 1e-15)


@pytest.mark.parametrize("form", SPELLINGS)
def test_one_row_gives_what_it_gives_in_a_batch(form):
    numbers, spell = SPELLINGS[form]
    encoding, codes = fit(file({"x": list(map(spell, numbers))}))
    for number, expected in zip(numbers, codes.numbers[:, 0], strict=True):
        for row in ({"x": spell(number)}, file({"x": [spell(number)]}), {"x": number}):
            assert predicted(encoding, row) == [expected]


@routes
@pytest.mark.parametrize("gap", ["?", "NaN", "#DIV/0!", " ", ".", "n.a.", "None", "-"])
def test_words_for_a_missing_number(route, gap):
    assert_array_equal(read(route({"x": [gap, *map(str, range(24))]})), [nan, *range(24)])


@routes
@pytest.mark.parametrize(
    ("stray", "message"),
    [
        ("about 1333", r"'about 1333' in column 'x' is not a number; .*missing=.*numerical="),
        ("inf", "'inf' in column 'x' is infinity"),
        ("1e999", "'1e999' in column 'x' is infinity"),
        ("1333,25", "'1333,25' in column 'x' is not a number"),
        ("10³", "'10³' in column 'x' is not a number"),
        ("1½", "'1½' in column 'x' is not a number"),
        ("12B", "'12B' in column 'x' is not a number"),
        ("1_000", "'1_000' in column 'x' is not a number"),
    ],
)
def test_a_stray_among_many_numbers_stops(route, stray, message):
    with pytest.raises(InputError, match=f"(x.csv, line 3|row 1): {message}"):
        fit(route({"x": ["0.5", stray, *map(str, NUMBERS)]}))


@routes
@pytest.mark.parametrize(
    "units",
    [("{} kg", "{} lb"), ("{} cm", "{} m"), ("${}", "€{}"), ("{}m", "{}"), ("{} KB", "{} MB")],
)
def test_units_are_not_mixed(route, units):
    cells = [units[i % 3 == 1].format(i + 1) for i in range(30)]
    with pytest.raises(InputError, match=f"'{cells[1]}' in column 'x' is not in .*categorical="):
        fit(route({"x": cells}))


def test_new_data_in_another_unit():
    encoding, _ = fit({"x": [f"{i} cm" for i in range(30)]})
    assert predicted(encoding, {"x": ["3 CM", "4"]}) == [3, 4]
    for value in ("2 m", "2 in", "$2"):
        with pytest.raises(InputError, match="is not in 'cm', unlike the numbers in training"):
            encoding.encode({"x": value})
    with pytest.warns(UserWarning, match=r"another unit than in training \('€'\)"):
        assert predicted(fit({"x": ["1 €", "2 €"]})[0], {"x": "$5"}) == [5]
    shares = fit({"x": ["10%", "50%"]})[0]
    assert predicted(shares, {"x": ["25%", "0.5"]}) == [0.25, 0.5]
    with pytest.warns(UserWarning, match=r"another unit than in training \('%'\)"):
        shares.encode({"x": "25"})


def test_a_column_named_as_numerical_takes_other_cells_as_missing():
    encoding, codes = fit({"x": ["1", "two", "3", "inf"]}, numerical=["x"])
    assert codes.numbers[:, 1].tolist() == [0, 1, 0, 1]
    with pytest.warns(UserWarning, match="1 cell with no number, .* in row 0: 'six'") as caught:
        assert encoding.encode({"x": "six"}).numbers[0, 1] == 1
    assert caught[0].filename == __file__
    with pytest.raises(InputError, match="column 'x' has no number"):
        fit({"x": ["a", "b"]}, numerical=["x"])


@pytest.mark.parametrize(
    "table",
    [
        file({"x": ["1", "-999", "3", "lost"]}),
        file({"x": ["1", "-999.0", "3", "LOST"]}),
        {"x": [1, -999, 3, "lost"]},
        pd.DataFrame({"x": [1, -999, 3, nan]}, dtype="float32"),
    ],
)
def test_declared_missing_values(table):
    encoding, codes = fit(table, missing=[-999, "lost"])
    assert codes.numbers[:, 1].tolist() == [0, 1, 0, 1]
    for value in (-999, -999.0, "-999", "Lost"):
        assert encoding.encode({"x": value}).numbers[0, 1] == 1


@pytest.mark.parametrize(
    ("cell", "separator", "point", "comma"),
    [("1,234", ",", 1234, 1.234), ("1.234", "\t", 1.234, 1234), ("1.234", ";", 1.234, 1234)],
)
def test_an_ambiguous_mark_needs_its_option(cell, separator, point, comma):
    table = file({"x": [cell, "5"]}, separator)
    with pytest.raises(InputError, match=f"line 2: '{cell}' in column 'x'.*decimal=\"point\""):
        fit(table)
    with naming_flags(), pytest.raises(InputError, match="--decimal point or --decimal comma"):
        fit(table)
    assert read(table, decimal="point")[0] == point
    assert read(table, decimal="comma")[0] == comma
    assert predicted(fit(table, decimal="comma")[0], {"x": cell}) == [np.float32(comma)]


def test_one_column_settles_another():
    assert read(file({"x": ["1.234", "7"], "y": ["0,5", "1"]}, ";"))[0] == 1234
    assert read(file({"x": ["1.234", "7"], "y": ["0.5", "1"]}, ";"))[0] == 1.234
    assert read(file({"x": ["1.234", "7"]}))[0] == read({"x": ["1.234", "7"]})[0] == 1.234


def test_the_stored_mark_decides_unless_the_new_file_proves_another():
    encoding, _ = fit(file({"x": ["1.234,5", "7"], "y": ["0,5", "1"]}, ";"))
    assert predicted(encoding, {"x": "2.500", "y": "1"}) == [2500]
    assert predicted(encoding, file({"x": ["2.500", "0.25"], "y": ["1", "1"]})) == [2.5, 0.25]
    assert predicted(encoding, file({"x": ["2.500"], "y": ["0.5"]})) == [2.5]
    assert predicted(encoding, file({"x": ["2.500"], "y": ["1"]}), decimal="point") == [2.5]

    encoding, _ = fit({"x": [1, 2], "y": [0.5, 1]})
    assert predicted(encoding, file({"x": ["2.500"], "y": ["0,5"]}, ";")) == [2500]
    with pytest.raises(InputError, match="may have a decimal mark or a thousands separator"):
        encoding.encode(file({"x": ["2.500"], "y": ["1"]}, ";"))


@pytest.mark.parametrize("lenient", [False, True])
def test_later_blocks_keep_the_notation_of_earlier_ones(lenient):
    encoding, _ = fit({"x": [1, None, 3]}, numerical=["x"] * lenient)
    reading = Reading()
    blocks = ["0,5", "1"], ["1,250", "2"], ["7", "2.5"]
    numbers = (encoding.encode(file({"x": own}, ";"), reading).numbers for own in blocks)
    assert [*next(numbers)[:, 0], *next(numbers)[:, 0]] == [0.5, 1, 1.25, 2]
    if lenient:
        assert next(numbers)[:, 1].tolist() == [0, 1]
    else:
        with pytest.raises(InputError, match=r"line 3: '2\.5'"):
            next(numbers)


def test_a_spreadsheets_column_of_numbers_and_text():
    cells = [2.177, "2.177", 3, "0,5", None]
    assert_array_equal(read({"x": cells}), [2.177, 2177, 3, 0.5, nan])
    assert_array_equal(read({"x": cells[:3]}, decimal="comma"), [2.177, 2177, 3])


def test_a_rare_leading_zero_may_be_a_number_or_a_code():
    for route in STRING_ROUTES.values():
        with pytest.raises(InputError, match=r"'021' in column 'x' may be a number or a code"):
            fit(route({"x": ["021", *map(str, range(30))]}))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *[(name, "identifier") for name in ("id", "user_id", "userId", "index", "Unnamed: 0")],
        *[(name, "numerical") for name in ("price_index", "grid", "body mass index")],
    ],
)
def test_a_measure_is_not_taken_for_an_id(name, kind):
    assert column({name: list(range(30))}).kind == kind


def test_typed_columns_keep_their_types():
    waits = pa.array([1500, None, 3000], pa.duration("ms"))
    assert_array_equal(read(pa.table({"x": waits})), [1.5, nan, 3])
    prices = [decimal.Decimal("0.10"), None, decimal.Decimal("2.00")]
    for table in (pa.table({"x": prices}), {"x": prices}):
        assert_array_equal(read(table), [0.1, nan, 2])
    encoding, _ = fit(pa.table({"x": waits}))
    for wait in (np.timedelta64(5 * 10**9, "ns"), "0 days 00:00:05", "0:00:05", "PT5S", 5):
        assert predicted(encoding, {"x": wait}) == [5]


def test_truth_values_of_any_type():
    encoding, codes = fit(file({"x": ["True", "false", "", "TRUE"]}))
    assert encoding.schema.columns[0].kind == "boolean"
    assert codes.numbers.tolist() == [[1, 0], [0, 0], [1, 1], [1, 0]]
    assert predicted(encoding, {"x": [True, 0, "False", 1.0]}) == [1, 0, 0, 1]


def test_plain_numbers_and_ids_never_become_python_strings():
    rows = range(20_000)
    moments = pd.date_range("2024", periods=len(rows), freq="61s")
    table = file(
        {
            "floats": [f"{i / 7}" if i % 9 else "NA" for i in rows],
            "integers": [f"{i * 3}" for i in rows],
            "commas": [f"{i},5" for i in rows],
            "moments": list(moments.strftime("%Y-%m-%dT%H:%M:%S+01:00")),
            "keys": [f"k{i:x}" for i in rows],
        }
    )
    kinds = [own.kind for own in fit(table)[0].schema.columns]
    assert kinds == ["numerical"] * 3 + ["date", "identifier"]
    assert not any({"values", "codes"} & set(vars(table.column(name))) for name in table.names)


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize("seed", range(30))
def test_columns_that_are_cast_together_are_read_as_they_are_alone(seed, separator, monkeypatch):
    rng = np.random.default_rng(seed)
    usual = ["{:.0f}", "{:.3f}", "{:.1f}", "{:.2e}", "{:04.0f}"]
    odd = ["", None, "NA", "nan", "-nan", "none", "n.a.", "007", "9007199254740993", "1e20", "+5"]
    odd += ["inf", "1e999", " 4", "1,5", "1,234", "1.5", "2.", "0x1F", "12%", "many", "-0"]

    def strings():
        cells = list(map(rng.choice(usual).format, rng.uniform(1, rng.choice([3, 900]), 250)))
        for row in rng.choice([0, 1, 7, 100, 249], rng.integers(3)):
            cells[row] = odd[rng.integers(len(odd))]
        return cells

    def outcome(columns):
        try:
            encoding, codes = fit(file(columns, separator))
            again = encoding.encode(file(columns, separator), reading := Reading())
        except InputError as error:
            return str(error)
        return (
            encoding.schema.columns,
            codes.numbers.tobytes(),
            again.numbers.tobytes(),
            reading.notes(),
        )

    tables = [{f"c{i}": strings() for i in range(3)} for _ in range(4)]
    together = list(map(outcome, tables))
    monkeypatch.setattr("fastcls.data.number_columns.cast_columns", lambda *_: {})
    assert together == list(map(outcome, tables))


@pytest.mark.parametrize(
    ("cells", "detail"),
    [
        ([" $ -   ", " $ 5.50 ", " $ 12.00 "], "0 to 12, in $"),
        (["5m", "19h", *(f"2h {minutes}m" for minutes in range(20))], "300 to 68400"),
        (["1 day 2 hours", "3 min 20 sec"], "200 to 93600"),
    ],
)
def test_accounting_zeros_and_durations_in_words(cells, detail):
    found = column({"x": cells})
    assert found.kind == "numerical"
    assert found.detail.startswith(detail)


def test_codes_and_row_names_are_no_measures():
    codes = [f"{year}{result}" for year in range(1990, 2014) for result in ("PASS", "FAIL")]
    assert column({"x": codes * 2}).kind == "categorical"
    for name in ("row.names", "RowNumber", "_input_hash"):
        assert column({name: range(30)}).kind == "identifier"
