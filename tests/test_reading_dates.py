"""Dates, times of day and zones are read rightly, or stop with the cause and the cure."""

import datetime
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from reading import (
    STRING_ROUTES,
    assert_same_codes,
    column,
    days,
    file,
    fit,
    predicted,
    read,
    seconds,
)

from fastcls.data.messages import InputError

DAYS = pd.date_range("2024-01-03", periods=24, freq="11D")
MOMENTS = pd.date_range("2024-01-03 01:02:03", periods=240, freq="99991s")
routes = pytest.mark.parametrize("route", STRING_ROUTES.values(), ids=STRING_ROUTES)


def hours(encoding, X):
    return encoding.encode(X).numbers[:, 3].round(3).tolist()


@routes
@pytest.mark.parametrize(
    "pattern",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%Y/%m/%d", "%d %b %Y"),
        *("%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%d%b%Y", "%Y-%m-%dT00:00:00Z", "%G-W%V-%u"),
        *("%m/%d/%Y 12:00 AM", "%Y年%m月%d日", "%Y. %m. %d.", "%dth of %B %Y"),
    ],
)
def test_days_as_people_write_them(route, pattern):
    assert_array_equal(read(route({"x": [*DAYS.strftime(pattern), "?"]})), seconds(*DAYS, None))


@routes
@pytest.mark.parametrize(
    "pattern",
    [
        *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f000", "%Y-%m-%d %H:%M:%S UTC", "%c"),
        *("%d %b %Y %H:%M:%S GMT", "%a %b %d %H:%M:%S +0000 %Y", "%d/%b/%Y:%H:%M:%S +0900"),
        *("%m/%d/%Y %I:%M:%S %p", "%Y-%m-%dT%H:%M:%S-05:30", "%Y%m%dT%H%M%SZ"),
        *("%B %d, %Y at %I:%M:%S %p", "%a %b %d %Y %H:%M:%S GMT+0100 (Central European Time)"),
    ],
)
def test_moments_as_people_write_them(route, pattern):
    table = route({"x": [*MOMENTS.strftime(pattern), ""]})
    assert_array_equal(read(table), seconds(*MOMENTS, None))


@pytest.mark.parametrize("frequency", ["M", "Q", "W", "D"])
def test_periods_are_their_first_day(frequency):
    periods = pd.period_range("2020", periods=9, freq=frequency)
    frame = pd.DataFrame({"x": periods})
    for table in (
        frame,
        pa.table(frame),
        {"x": list(periods)},
        file({"x": list(map(str, periods))}),
    ):
        assert_array_equal(read(table), seconds(*periods.start_time))


@pytest.mark.parametrize(
    "numbers",
    [
        DAYS.strftime("%Y%m%d").astype(int),
        (DAYS - pd.Timestamp("1899-12-30")).days,
        DAYS.as_unit("s").asi8,
        DAYS.as_unit("ms").asi8,
    ],
)
def test_numbers_under_a_dates_name_are_dates(numbers):
    for name in ("order_date", "createdAt", "signupDate", "closed_on"):
        for table in (pd.DataFrame({name: numbers}), file({name: list(map(str, numbers))})):
            assert_array_equal(read(table), seconds(*DAYS))
    for name in ("salary", "update_size", "sales_per_day", "days_since_date", "revenue_to_date"):
        assert column({name: numbers}).kind == "numerical"
    assert column({"date": numbers}, numerical=["date"]).kind == "numerical"
    encoding, codes = fit({"x": DAYS})
    assert_same_codes(encoding.encode({"x": numbers}), codes)
    assert_same_codes(encoding.encode(file({"x": list(map(str, numbers))})), codes)


def test_times_of_day():
    times = [datetime.time(14, 30), datetime.time(0, 15), None, datetime.time(9)]
    for table in (
        {"x": times},
        pa.table({"x": times}),
        pl.DataFrame({"x": times}),
        file({"x": ["14:30:00", "00:15:00", "", "09:00:00"]}),
        {"x": ["2:30 PM", "12:15 am", "NA", "9 a.m."]},
    ):
        encoding, codes = fit(table)
        assert encoding.schema.columns[0].detail == "00:15 to 14:30, 1 missing"
        assert codes.numbers.tolist() == [[14.5, 0], [0.25, 0], [9, 1], [9, 0]]
    with pytest.raises(InputError, match="'noon' in column 'x' is not a time of day"):
        encoding.encode({"x": "noon"})
    assert column({"x": ["09:00-17:00", "08:00-12:00"]}).kind == "categorical"


@routes
@pytest.mark.parametrize("stray", ["2024-02-30", "today", "now", "2024", "2024-01-31 25:00"])
def test_a_stray_among_dates_stops(route, stray):
    cells = list(DAYS.strftime("%Y-%m-%d"))
    with pytest.raises(InputError, match=f"'{stray}' in column 'x' is not a date"):
        fit(route({"x": [*cells, stray]}))
    with pytest.raises(InputError, match=f"'{stray}' in column 'x' is not a date"):
        fit({"x": DAYS})[0].encode(route({"x": [*cells, stray]}))


@pytest.mark.parametrize(
    ("cells", "readings"),
    [
        (["01/02/2024", "03/03/2024"], {"day-first": "2024-02-01", "month-first": "2024-01-02"}),
        (["24/01/31", "24/02/15"], {"day-first": "2031-01-24", "year-first": "2024-01-31"}),
    ],
)
def test_an_ambiguous_order_needs_its_option(cells, readings):
    cure = " or ".join(f'dates="{order}"' for order in readings)
    with pytest.raises(InputError, match=f"line 2: '{cells[0]}' in column 'x'.*{cure}"):
        fit(file({"x": cells}))
    for order, day in readings.items():
        encoding, codes = fit({"x": cells}, dates=order)
        assert [codes.numbers[0, 0]] == predicted(encoding, {"x": cells[0]}) == days(day)


def test_years_first_are_never_taken_for_days():
    with pytest.raises(InputError, match="year-first"):
        fit({"x": list(DAYS.strftime("%y/%m/%d"))})
    assert_array_equal(read({"x": ["99/01/31", "01/02/03"]}), seconds("1999-01-31", "2001-02-03"))


def test_years_of_two_digits():
    with pytest.raises(InputError, match=r"'1/13/50' .* two digits; .*first_year=1930"):
        fit({"x": ["1/13/50", "1/14/24"]})
    for year in (1930, 2030):
        encoding, _ = fit({"x": ["1/13/50", "1/14/51"]}, first_year=year)
        assert predicted(encoding, {"x": "1/2/52"}) == days(f"{year + 22}-01-02")


def test_the_stored_order_decides():
    encoding, _ = fit({"x": ["31/01/2024", "01/02/2024"], "y": ["01/31/2024", "01/02/2024"]})
    assert predicted(encoding, {"x": "01/02/2024", "y": "12/25/2024"}) == days("2024-02-01")
    proven = {"x": ["01/02/2024", "01/31/2024"], "y": [None, None]}
    assert predicted(encoding, proven) == days("2024-01-02", "2024-01-31")

    encoding, _ = fit({"x": ["31/01/2024", "01/02/2024"], "y": ["31/01/2024", "01/02/2024"]})
    changed = {"x": "01/02/2024", "y": "12/25/2024"}
    with pytest.raises(InputError, match="may have the day or the month first"):
        encoding.encode(changed)
    assert predicted(encoding, changed, dates="month-first") == days("2024-01-02")


def test_one_column_settles_another():
    table = {"x": ["01/02/2024", "03/03/2024"], "y": ["31/01/2024", "03/03/2024"]}
    assert read(table)[:1].tolist() == seconds("2024-02-01")


def test_a_declared_missing_date_of_any_type():
    cells = ["2024-01-01", "1900-01-01", "2024-01-03"]
    for table in (file({"x": cells}), {"x": pd.to_datetime(cells)}):
        assert_array_equal(read(table, missing=["1900-01-01"]), seconds(cells[0], None, cells[2]))


def test_the_parts_of_a_date_are_local():
    moments = pd.to_datetime(["1970-01-02 06:00", "2024-03-01 00:00"]).tz_localize("Europe/Oslo")
    assert fit({"x": moments})[1].numbers.tolist() == [[1.25, 1, 4, 6], [19783, 60, 4, 0]]


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Europe/Oslo", "Australia/Lord_Howe"])
def test_zones_by_every_route(zone):
    local = pd.date_range("2024-03-28", "2024-04-09", freq="37min", tz=zone)
    frame = pd.DataFrame({"x": local})
    naive = {"x": local.tz_localize(None)}
    tables = [
        *(frame, pa.table(frame), pl.from_pandas(frame), {"x": list(local.to_pydatetime())}),
        *(route({"x": list(map(str, local))}) for route in STRING_ROUTES.values()),
    ]
    expected = fit(naive)[1]
    for training in tables:
        encoding, codes = fit(training)
        assert_same_codes(codes, expected)
        for table in (*tables, naive):
            assert_same_codes(encoding.encode(table), expected)


def test_a_time_from_another_zone_is_converted_to_the_stored_one():
    encoding, _ = fit({"x": MOMENTS.tz_localize("UTC").tz_convert("Europe/Oslo")})
    noon = datetime.datetime(2024, 7, 1, 12, tzinfo=ZoneInfo("Asia/Tokyo"))
    moments = ["2024-07-01T10:00Z", "2024-01-01 10:00 GMT", noon, "2024-07-01 10:00"]
    assert hours(encoding, {"x": moments}) == [12, 11, 5, 10]


def test_mixed_offsets_keep_their_local_hours():
    moments = ["2024-01-01T09:00+09:00", "2024-01-01T01:00+01:00"]  # one moment
    for cells in (moments, list(map(datetime.datetime.fromisoformat, moments))):
        encoding, codes = fit({"x": cells})
        assert codes.numbers[:, 3].round(3).tolist() == [9, 1]
    assert hours(encoding, {"x": "2024-01-01 17:00-05:00"}) == [17]
    with pytest.warns(UserWarning, match="in UTC, where training had local times"):
        encoding.encode({"x": pd.to_datetime(moments, utc=True)})


def test_an_unused_column_is_never_converted():
    table = pa.table({"x": [1, 2], "bad": pa.array([2**62, 0], pa.timestamp("s", "No/Where"))})
    assert fit(table, drop=["bad"])[0].encode(table).numbers.tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("pattern", "unit"),
    [("%d/%m/%Y %H.%M.%S", "s"), ("%d.%m.%Y %H.%M", "m"), ("%a, %d.%m.%y", "D"), ("%b-%y", "M")],
)
def test_dotted_clocks_and_a_spreadsheets_months(pattern, unit):
    moments = pd.date_range("2023-01-13 04:05:06", periods=30, freq="997003s")
    expected = moments.to_numpy().astype(f"M8[{unit}]").astype("M8[s]")
    codes = fit({"x": expected})[1]
    for X in ({"x": list(moments.strftime(pattern))}, file({"x": list(moments.strftime(pattern))})):
        assert_same_codes(fit(X)[1], codes)


def test_three_dotted_numbers_are_a_time_only_if_they_are_no_date():
    hours = column({"x": [f"{hour:02}.30.00" for hour in range(24)]})
    assert (hours.kind, hours.detail) == ("time", "00:30 to 23:30")
    assert column({"x": [f"{day:02}.03.24" for day in range(1, 24)]}).kind == "date"
    assert column({"x": [f"{hour}.30" for hour in range(24)]}).kind == "numerical"
