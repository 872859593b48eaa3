"""Any cells are read or refused with an `InputError`, in time that grows with their length."""

import contextlib
import datetime
import random
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from reading import STRING_ROUTES, file, fit, read

from fastcls.data.dates import parse_moment, parse_time
from fastcls.data.messages import InputError
from fastcls.data.numbers import parse_number, parse_vector
from fastcls.data.reading import Reading

NUMBER_PIECES = [*"0159.,-+eE %$()x_'<k²\u0663", "123", "000", "nan", "inf", "N/A", " kg", "9" * 20]
DATE_PIECES = [
    *"-/.:, TZ+0年\u0663²",
    *("2024", "0000", "9999", "01", "31", "13", "60", "Jan", "pm", "GMT", "Q1", "W5", "th"),
    *("2024-01-31", "10:30", "+09:00", "1 days ", "P", "[", "]"),
]


def cells_of(pieces):
    return st.lists(st.sampled_from(pieces), max_size=5).map("".join)


@pytest.mark.parametrize("pieces", [NUMBER_PIECES, DATE_PIECES], ids=["numbers", "dates"])
def test_the_parsers_take_any_string(pieces):
    rng = random.Random(0)
    read_some = 0
    for _ in range(15_000):
        text = "".join(rng.choices(pieces, k=rng.randint(1, 7)))
        parse_vector(text)
        found = [*parse_number(text)[:2], *parse_moment(text)[:3], parse_time(text)]
        read_some += any(value == value for value in found)
    assert read_some > 100


def outcome(table):
    try:
        encoding, codes = fit(table)
    except InputError as error:
        return str(error).partition(": ")[2]
    assert np.isfinite(codes.numbers).all()
    return encoding.schema.state(), codes.numbers.tolist(), codes.ids.tolist()


@pytest.mark.parametrize("seed", range(4))
def test_spoiled_columns_are_read_alike_by_every_route(seed):
    rng = random.Random(seed)
    forms = ["{}", "{}.25", "{},5", "${}", "{} kg", "2024-01-{:02}", "{}/01/2024 10:30", "10:{:02}"]
    forms += ["2024-01-{:02}T10:00+01:00", "[{}, 1]", "1.{:03}", "{:03}", "True"]
    for _ in range(60):
        form = rng.choice(forms)
        clean = [form.format(i) for i in range(1, rng.choice([4, 29]))]
        cells = clean.copy()
        for _ in range(rng.randint(1, 2)):
            row, cut = rng.randrange(len(cells)), rng.randrange(12)
            junk = rng.choice(NUMBER_PIECES + DATE_PIECES)
            cells[row] = cells[row][:cut] + junk + cells[row][cut + rng.randrange(12) :]
        first, *others = (outcome(route({"x": cells})) for route in STRING_ROUTES.values())
        assert all(other == first for other in others), cells
        with contextlib.suppress(InputError):
            codes = fit({"x": clean})[0].encode(file({"x": cells}), Reading())
            assert np.isfinite(codes.numbers).all()


@given(st.lists(cells_of(NUMBER_PIECES), min_size=1, max_size=3))
@example(["3,", "5"])
@example(["5", "3,"])
@example(["1e5", "0x1"])
def test_the_cast_agrees_with_the_parser(cells):
    def numbers(table):
        try:
            return repr(read(table, numerical=["x"])[: len(cells)].tolist())
        except InputError:
            return None

    general = numbers({"x": [*cells, "1", "é"]})  # The word keeps the column from being cast.
    assert numbers(file({"x": [*cells, "1"]})) == numbers({"x": [*cells, "1"]}) == general


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_survive_either_notation(number):
    assert parse_number(repr(number)).point == parse_number(f"{number:,}").point == number
    assert parse_number(f"{number:,}".translate(str.maketrans(",.", ".,"))).comma == number


@given(st.datetimes(datetime.datetime(1000, 1, 1)))
def test_dates_survive_their_notations(moment):
    expected = (moment - datetime.datetime(1970, 1, 1)) // datetime.timedelta(0, 1)
    for text in (moment.isoformat(), moment.ctime(), f"{moment:%d.%m.%Y %I:%M:%S %p}"):
        assert parse_moment(text).day_first == expected


def test_long_cells_under_a_cap_on_memory_and_processor_time():
    """Quadratic work on a cell of this length would take hours."""
    script = """
import contextlib, resource, tracemalloc
from fastcls.data.encoding import TableEncoding
from fastcls.data.inference import infer_schema
from fastcls.data.messages import InputError
from fastcls.data.options import ColumnKinds
from fastcls.data.reading import Reading

resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for clean in ("{}", "${},5", "2024-01-{:02}", "10:{:02}", "[{}, 1]", "x{}"):
    column = [clean.format(i) for i in range(1, 29)]
    encoding = TableEncoding.fit(infer_schema({"x": column}, ColumnKinds(), Reading()))[0]
    for piece in ("1", " ", "1,", "1 ", "0.", "1:", "a", "[", "\\xb2"):
        table = {"x": [*column, "1" + piece * 200_000 + "!"]}
        with contextlib.suppress(InputError):
            infer_schema(table, ColumnKinds(), Reading())
        with contextlib.suppress(InputError):
            encoding.encode(table, Reading())
tracemalloc.start()
with contextlib.suppress(InputError):
    infer_schema({"x": ["1" * 200_000, *map(str, range(5000))]}, ColumnKinds(), Reading())
assert tracemalloc.get_traced_memory()[1] < 20 << 20
"""
    subprocess.run([sys.executable, "-c", script], check=True)
