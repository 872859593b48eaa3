"""Files as people save them read as the clean file does, or stop with the cause and the cure."""

import csv
import gzip
import io
import unicodedata
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fastcls.cli import delimited, notation, table
from fastcls.cli.columns import Column, Converter
from fastcls.cli.header import open_table
from fastcls.cli.labels import find_classes, read_labelled
from fastcls.cli.messages import InputError
from fastcls.cli.options import FileOptions
from fastcls.cli.rows import TEXT

NAMES = ["city", "joined", "income", "score", "age", "plan"]
ROWS = [
    [
        ("Zürich", "Paris, TX", "it's a-b")[i % 3],
        date(2024, 1 + i % 12, 1 + i),
        1000.25 + 333 * i,
        (i - 10) / 8,
        20 + i if i != 4 else None,
        ("basic", "premium")[i % 2],
    ]
    for i in range(24)
]


def written(rows=ROWS, names=NAMES, change=None, **dialect):
    """The table as CSV text, with `change` mapping a column's name to a function on its cells."""
    text = io.StringIO()
    spell = [(change or {}).get(name, str) for name in NAMES]
    cells = [["" if v is None else f(v) for f, v in zip(spell, row, strict=True)] for row in rows]
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([names, *cells])
    return text.getvalue()


def read_numbers(values):
    return notation.read_numbers(pa.array(values, TEXT))


def european(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


CLEAN = written()
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as `train` does, and return the frame, with the labels last."""

    def read(content, target="plan", spellings=None, **options):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_table(str(path), FileOptions(**options), [target] if target else []) as file:
            converter = Converter(file, keep_spellings=spellings == "keep")
            position = file.columns.find(target or file.names[-1])
            others = [at for at, name in enumerate(file.names) if name and at != position]
            labels, block = read_labelled(file, converter, position, others)
        classes = find_classes(labels, "data", spellings)
        frame = converter.convert(list(map(converter.infer, block)), block)
        return frame.assign(label=classes).rename(columns=str.lower)

    return read


@pytest.fixture
def column(read):
    """Read cells as the only feature of a file."""

    def column(cells, separator=",", **options):
        text = io.StringIO()
        rows = [(cell, "ab"[i % 2]) for i, cell in enumerate(cells)]
        csv.writer(text, delimiter=separator).writerows([("x", "plan"), *rows])
        return read(text.getvalue(), **options)["x"]

    return column


def test_the_clean_file(read):
    frame = read(CLEAN)
    assert list(frame["city"]) == [row[0] for row in ROWS]
    assert list(frame["joined"].dt.date) == [row[1] for row in ROWS]
    numbers = np.array([row[2:5] for row in ROWS], float)
    np.testing.assert_array_equal(frame[["income", "score", "age"]], numbers)
    assert list(frame["label"]) == [row[5] for row in ROWS]


def dates(pattern):
    return written(change={"joined": lambda day: day.strftime(pattern)})


def incomes(spell, **dialect):
    return written(change={"income": spell}, **dialect)


def negatives(pattern):
    return written(change={"score": lambda x: pattern.format(-x) if x < 0 else str(x)})


RESAVED = {
    "gzip": gzip.compress(CLEAN.encode()),
    "byte order mark": "\ufeff" + written(quoting=csv.QUOTE_ALL),
    "crlf": written(lineterminator="\r\n"),
    "cr": written(lineterminator="\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 5),
    "no last line end": CLEAN.rstrip(),
    "semicolons": written(delimiter=";"),
    "tabs": written(delimiter="\t"),
    "bars": written(delimiter="|"),
    "space after separator": CLEAN.replace(",", ", "),
    "separator at line end": CLEAN.replace("\n", ",\n"),
    "separator at header end": f"{HEADER},\n{BODY}",
    "separator at row ends": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "unnamed index": "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.splitlines())),
    "title": "Plan,,,,,\n,,,,,\n" + CLEAN,
    "title that names the target": "Report of,plan\n\n" + CLEAN,
    "comments": '# Exported: today, by me\n# 5" disk\n' + CLEAN,
    "excel separator line": "sep=;\n" + written(delimiter=";"),
    "group names": "Who,,Values,,,\n" + CLEAN,
    "units": f"{HEADER}\n,,EUR,-,years,\n{BODY}",
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,,,\n"),
    "repeated header": CLEAN.replace("premium\n", f"premium\n{HEADER}\n", 1),
    "totals": CLEAN + "Total,,99,1,2,24\n",
    "header case and spaces": written(names=[f" {name.upper()} " for name in NAMES]),
    "value case": CLEAN.replace("Zürich", "ZÜRICH", 2),
    "value spaces": CLEAN.replace("basic", " basic\xa0", 3).replace("s a", "s\xa0 a"),
    "value period": CLEAN.replace("Zürich", "Zürich.", 1),
    "value padded with NUL": CLEAN.replace("Zürich", "Zürich\0\0"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "curly punctuation": CLEAN.replace("it's a-b", "it\u2019s a\u2013b", 2),
    "full width": CLEAN.replace("1000", "\uff11\uff10\uff10\uff10").replace("TX", "\uff34X", 1),
    "decimal commas": written(change={"income": european, "score": european}, delimiter=";"),
    "quoted decimal commas": written(change={"income": european, "score": european}),
    "thousands commas": incomes("{:,}".format),
    "thousands spaces": incomes(lambda x: european(x).replace(".", "\u202f"), delimiter=";"),
    "thousands apostrophes": incomes(lambda x: f"{x:,}".replace(",", "\u2019")),
    "dollars": incomes("${:,}".format),
    "euros": incomes(lambda x: f"{european(x)} €"),
    "exponents": incomes("{:.8E}".format),
    "percentages": written(change={"score": "{:.1%}".format}),
    "whole numbers with a point": written(change={"age": "{:.1f}".format}),
    "minus sign": negatives("\u2212{}"),
    "negatives in brackets": negatives("({})"),
    "minus last": negatives("{}-"),
    **{
        f"gap {gap}": CLEAN.replace(",,", f",{gap},") for gap in ("N/A", "?", "NaN", "#DIV/0!", " ")
    },
    **{
        f"dates {pattern}": dates(pattern)
        for pattern in (
            *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%y", "%B %d, %Y"),
            *("%a, %d %b %Y", "%Y-%m-%dT00:00:00Z", "%m/%d/%Y 12:00 AM", "%Y年%m月%d日"),
        )
    },
}


@pytest.mark.parametrize("form", RESAVED)
@pytest.mark.parametrize("head_rows", [9, 100], ids=["grids", "rows"])
def test_a_resaved_file_reads_as_the_clean_one(read, form, head_rows, monkeypatch):
    clean = read(CLEAN)
    monkeypatch.setattr(delimited, "HEAD_ROWS", head_rows)
    pd.testing.assert_frame_equal(read(RESAVED[form]), clean, check_exact=True)


@pytest.mark.parametrize("method", ["to_parquet", "to_excel"])
def test_parquet_and_xlsx(read, method):
    file = io.BytesIO()
    getattr(pd.DataFrame(ROWS, columns=NAMES, index=np.arange(24) ** 2), method)(file)
    pd.testing.assert_frame_equal(read(file.getvalue()), read(CLEAN), check_exact=True)
    with pytest.raises(InputError, match="not a readable"):
        read(file.getvalue()[:-100])


def test_whole_floats_in_parquet_keep_their_digits(tmp_path):
    path = tmp_path / "data"
    pd.DataFrame({"id": [55512345671, None, -1e15, 0.5, 1e300], "y": "a"}).to_parquet(path)
    with open_table(str(path), FileOptions(), ["y"]) as file:
        [ids] = file.read([0])
    assert ids.values == ["55512345671", "", "-1000000000000000", "0.5", "1e+300"]


def test_a_parquet_file_of_no_columns_is_empty(read):
    with pytest.raises(InputError, match="is empty"):
        read(pd.DataFrame().to_parquet())


def test_the_sheet_with_the_target_is_read_and_two_need_a_choice(read):
    def book(**sheets):
        file = io.BytesIO()
        with pd.ExcelWriter(file) as writer:
            for name, frame in sheets.items():
                frame.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
        return file.getvalue()

    whole = pd.DataFrame(ROWS, columns=NAMES)
    assert len(read(book(notes=whole[["city", "age"]], data=whole))) == 24
    with pytest.raises(InputError, match=r"'old', 'new'.*--sheet"):
        read(book(old=whole, new=whole[:6]))
    assert len(read(book(old=whole, new=whole[:6]), sheet="New")) == 6


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_named(read, encoding):
    with pytest.raises(InputError, match="--encoding"):
        read(CLEAN.encode(encoding))
    pd.testing.assert_frame_equal(read(CLEAN.encode(encoding), encoding=encoding), read(CLEAN))


@pytest.mark.parametrize("separator", ",;\t")
def test_no_header(read, separator):
    text = written(change={"income": european}, delimiter=separator).replace("\n", f"{separator}\n")
    frame = read(text.split("\n", 1)[1], target=None, header=False)
    assert list(frame.columns) == ["1", "2", "3", "4", "5", "label"]
    pd.testing.assert_frame_equal(frame.set_axis(read(CLEAN).columns, axis=1), read(CLEAN))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows below its header"),
        ("plan\na\nb\n", "only the column 'plan'"),
        (CLEAN.replace("plan", "plans"), "no column 'plan'; did you mean 'plans'"),
        (BODY, "--no-header"),
        (CLEAN.replace("age", "plan"), "columns 5 and 6 are both named 'plan'"),
        (CLEAN.replace('"', "", 2), "line 3 has 7 cells where 6 .*--skip-ragged"),
        (CLEAN.replace(",20,", ","), "line 2 has 5 cells where 6"),
        ("x,plan,y\n1,a,2\n1,5,b,\n", "line 3 has 4 cells"),
        (f"```csv\n{CLEAN}```\n", "line 27 has 1 cell"),
        ('x,plan\n"two\nlines",a\n"open,b\nc,d\n', "line 4: a quote is not closed"),
        ('x\tplan\n"one\ta\ntwo"\tb\n', "line 2: .*--quotes .*--no-quotes"),
        (gzip.compress(CLEAN.encode())[:-20], "damaged gzip"),
        (b"\xd0\xcf\x11\xe0 old", "save it as xlsx"),
        (
            CLEAN.replace("1333.25", "about 1333"),
            "line 3: 'about 1333' in column 'income'.*--missing",
        ),
        (CLEAN.replace("1333.25", "inf"), "line 3: 'inf'"),
        (CLEAN.replace("1333.25", "1e999"), "line 3: '1e999'"),
        (CLEAN.replace("1333.25", '"1333,25"'), "line 3: '1333,25'"),
        (incomes("${}".format).replace("$1333", "€1333"), "line 3: '€1333.25'"),
        (CLEAN.replace("2024-02-02", "2024-02-30"), "line 3: '2024-02-30' .* not a date"),
        (CLEAN.replace("premium", "Premium", 1), "line 3: the label 'Premium' .*--spellings"),
        (CLEAN.replace(",21,", ",021,"), "line 3: '021' .* a number or a code"),
        ("x,plan\n1,1.5\n2,1.50\n3,2\n", "line 3: the label '1.50' may be '1.5'"),
        (CLEAN.replace("premium", "basic"), "only the class 'basic'"),
        ("x,plan\n1,\n", "has no labels"),
        ("x,plan\n" + "".join(f"1,{i % 30}.5\n" for i in range(99)), "measurements"),
        ("x,plan\n" + "".join(f"1,id{i}\n" for i in range(99)), "new value in nearly every row"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_fault_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("form", ["csv", "tsv", "gzip", "to_parquet", "to_excel"])
def test_a_spoiled_file_is_read_or_refused(read, form):
    whole = {"csv": CLEAN.encode(), "tsv": RESAVED["tabs"].encode(), "gzip": RESAVED["gzip"]}.get(
        form
    )
    if whole is None:
        getattr(pd.DataFrame(ROWS, columns=NAMES), form)(file := io.BytesIO())
        whole = file.getvalue()
    random = np.random.default_rng(0)
    refused = 0
    for trial in range(100):
        content = bytearray(whole)
        for start in random.integers(0, 60 if trial % 4 == 0 else len(whole), 2):
            junk = random.choice(list(b',;\t"\r\n\0 .-/e09'), random.integers(3))
            content[start : start + random.integers(3)] = junk.tolist()
        headed = trial % 3 > 0
        try:
            frame = read(bytes(content), "plan" if headed else None, header=headed)
            assert 0 < len(frame) <= len(ROWS) + 3
        except InputError:
            refused += 1
    assert refused


def test_limits(read):
    with pytest.raises(InputError, match="50,001 columns; the limit is 50,000"):
        read("x," * 50_000 + "plan\n")
    with pytest.raises(InputError, match="line 2: a cell is past the limit"):
        read(f"x,plan\n{'x' * (delimited.LONGEST_CELL + 1)},a\n")
    with pytest.raises(InputError, match="a line past the limit"):
        read("," * delimited.LONGEST_LINE)
    with pytest.raises(InputError, match="20,001 classes; the limit is 20,000"):
        read("x,plan\n" + "".join(f"1,{i // 2}\n" for i in range(40_002)))


def test_the_flags_that_the_messages_name(read, capsys):
    assert len(read(CLEAN.replace(",20,", ","), skip_ragged=True)) == 23
    assert "left out 1 ragged row, the first on line 2" in capsys.readouterr().err
    assert np.isnan(read(CLEAN.replace("1333.25", "lost"), missing=["LOST"])["income"][1])
    assert np.isnan(read(CLEAN.replace("1333.25", "-999"), missing=["-999"])["income"][1])
    mixed = CLEAN.replace("premium", "Premium", 1)
    assert set(read(mixed, spellings="merge")["label"]) == {"basic", "premium"}
    assert set(read(mixed, spellings="keep")["label"]) == {"basic", "premium", "Premium"}
    assert list(read('x\tplan\n"one\ta\ntwo"\tb\n', quotes=False)["x"]) == ['"one', 'two"']


def test_tab_separated_texts_with_bare_quotes(read):
    assert list(read('x\tplan\n"No" he said\ta\n"Oh\tb\n')["x"]) == ['"No" he said', '"Oh']


def test_rows_with_no_label_are_counted(read, capsys):
    assert len(read(CLEAN.replace("premium", " ", 2))) == 22
    assert "2 rows with no label, the first on line 3" in capsys.readouterr().err


def test_labels_are_not_retyped(read):
    assert list(read("x,plan\n1,NA\n2,None\n3,07\n4,7\n")["label"]) == ["NA", "None", "07", "7"]
    assert list(read("x,plan\n1,1.0\n2,0\n3,1\n")["label"]) == [1, 0, 1]


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "07", "7"],
        ["NA", "None", "DE"],
        ["1", "2", "none"],
        [f"{900 * i:05}" for i in range(11, 99)],
        [str(2**53), str(2**53 + 1)],
        ["2", "4", "more"] * 30,
        [f"{i}" if i % 2 else f"A/{i}" for i in range(60)],
    ],
)
def test_text_is_not_retyped(column, cells):
    assert list(column(cells)) == cells


@pytest.mark.parametrize("gap", [".", "n.a."])
def test_a_point_in_a_gap_does_not_make_numbers_of_codes(column, gap):
    assert list(column(["007", "07", "7", gap]))[:3] == ["007", "07", "7"]


@pytest.mark.parametrize(
    ("cells", "separator", "flag", "readings"),
    [
        (["1,234", "5"], ",", "decimal", {"point": 1234, "comma": 1.234}),
        (["1.234", "5"], "\t", "decimal", {"point": 1.234, "comma": 1234}),
        (
            ["1/13/50"] * 2,
            ",",
            "first_year",
            {year: pd.Timestamp(year + 20, 1, 13) for year in (1930, 2030)},
        ),
        (["1.234", "5"], ";", "decimal", {"point": 1.234, "comma": 1234}),
        (
            ["01/02/2024", "03/03/2024"],
            ",",
            "dates",
            {"day-first": pd.Timestamp(2024, 2, 1), "month-first": pd.Timestamp(2024, 1, 2)},
        ),
    ],
)
def test_an_ambiguous_column_needs_its_flag(column, cells, separator, flag, readings):
    with pytest.raises(InputError, match=f"line 2: '{cells[0]}' in column 'x'.*--{flag[:5]}"):
        column(cells, separator)
    for choice, value in readings.items():
        assert column(cells, separator, **{flag: choice})[0] == value


def test_one_column_settles_another(read, column):
    assert list(read("x;y;plan\n1.234;0,5;a\n7;1;b\n")["x"]) == [1234, 7]
    assert list(read("x;y;plan\n1.234;0.5;a\n7;1;b\n")["x"]) == [1.234, 7]
    assert list(column(["1.234", "7"])) == [1.234, 7]


def test_blocks_join_up_and_keep_their_notation(read, tmp_path, monkeypatch):
    whole = read(CLEAN)
    monkeypatch.setattr(table, "_BLOCK_ROWS", 2)
    monkeypatch.setattr(table, "_BLOCK_CELLS", 15)
    pd.testing.assert_frame_equal(read(CLEAN), whole)

    path = tmp_path / "stream"
    path.write_text("x\n0,5\n1\n1,234\n2\n0.5\n")
    with open_table(str(path), FileOptions(), ["x"], [["x"]]) as file:
        converter = Converter(file)
        frames = (converter.convert([Column("x", "number")], each) for each in file.blocks([0]))
        assert [*next(frames)["x"], *next(frames)["x"]] == [0.5, 1, 1.234, 2]
        with pytest.raises(InputError, match=r"line 6: '0\.5'"):
            next(frames)


def test_a_stray_mark_in_a_later_block_spoils_only_its_cell(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_BLOCK_ROWS", 2)
    path = tmp_path / "stream"
    path.write_text("x;y\n0,5;a\n1;a\n7;a\n2.5;a\n")

    def values(lenient):
        with open_table(str(path), FileOptions(), ["x"]) as file:
            converter, columns = Converter(file), [Column("x", "number", lenient)]
            return pd.concat(converter.convert(columns, each)["x"] for each in file.blocks([0]))

    np.testing.assert_array_equal(values(lenient=True), [0.5, 1, 7, np.nan])
    with pytest.raises(InputError, match=r"line 5: '2\.5'"):
        values(lenient=False)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("diabetes", None),
        ("credit_g", "class"),
        ("hypothyroid", "Class"),
        ("titanic", "survived"),
        ("penguins", "species"),
        ("car", "class"),
        ("letter", "letter"),
        ("telco", "Churn"),
        ("adult_test", "income"),
    ],
)
def test_public_tables_read_as_pandas_reads_them(read, data, name, target):
    path = data / f"{name}.csv.gz"
    expected = pd.read_csv(path, header=0 if target else None, keep_default_na=False, na_values="")
    expected["y"] = expected.pop(target or expected.columns[-1])
    frame = read(path.read_bytes(), target, header=bool(target))
    frames = (each.astype(object).set_axis(expected.columns, axis=1) for each in (frame, expected))
    pd.testing.assert_frame_equal(*frames)


def test_times_and_zones():
    noon = pd.Timestamp("2024-03-31 12:30").timestamp()
    values = ["2024-03-31T14:30+02:00", "2024-03-31 12:30:00 UTC", "31/3/24 12:30 pm"]
    assert list(notation.read_dates(pa.array(values, TEXT)).by_notation["day-first"]) == [noon] * 3


def test_days_and_clocks_are_read_apart_and_joined():
    values = ["1/2/50 1:05 AM", "1/2/24 1:05 AM", "1/2/24", "1/2/24 25:00", "soon, 1:05 AM", ""]
    readings = notation.read_dates(pa.array(values, TEXT))
    for order, day in (("day-first", "02-01"), ("month-first", "01-02")):
        moments = [f"1950-{day}T01:05", f"2024-{day}T01:05", f"2024-{day}", *["NaT"] * 3]
        found = readings.by_notation[order].astype("datetime64[s]")
        np.testing.assert_array_equal(found, np.array(moments, "datetime64[s]"))
    assert list(readings.unsure_centuries) == [True] + [False] * 5


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=4))
def test_numbers_survive_either_notation(numbers):
    for mark, spell in (("point", repr), ("point", "{:,}".format), ("comma", european)):
        readings = read_numbers(list(map(spell, numbers)))
        assert list(readings.by_notation[mark]) == numbers
        assert readings.proven() in (None, mark)


NUMBER_PIECES = [*"0159.,-+eE %$()x_", "123", "000", "nan", "inf", "N/A"]


@given(st.lists(st.lists(st.sampled_from(NUMBER_PIECES), max_size=5).map("".join), max_size=3))
@example(["3,", "5"])
def test_the_quick_way_with_numbers_agrees_with_the_general_one(values):
    quick, general = read_numbers(values), read_numbers([*values, "é"])
    assert (quick.proven(), quick.unit) == (general.proven(), general.unit)
    for mark in filter(None, [quick.proven()]) if quick.proven() else quick.by_notation:
        np.testing.assert_array_equal(quick.by_notation[mark], general.by_notation[mark][:-1])


CELLS = [
    "a",
    "é 1",
    "",
    " ",
    " b",
    '"c"',
    '"d,""e"',
    ' "f"',
    '"g" ',
    'h"',
    '"i\nj"',
    '"',
    "x",
    "plan",
]


@given(
    lines=st.lists(st.lists(st.sampled_from(CELLS), min_size=1, max_size=3), max_size=6),
    options=st.builds(FileOptions, quotes=st.booleans(), skip_ragged=st.booleans()),
    run=st.integers(1, 30),
)
def test_grids_read_as_single_rows_do(tmp_path, lines, options, run):
    def outcome(head_rows):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(delimited, "HEAD_ROWS", head_rows)
            patch.setattr(delimited, "_GRID_CHARACTERS", run)
            patch.setattr(delimited, "_COLUMN_CHARACTERS", 0)
            try:
                with open_table(str(tmp_path / "file"), options, ["x", "plan"]) as file:
                    columns = file.read([0, 1])
            except InputError as error:
                return str(error)
        return [(list(map(c.at, range(len(c.lines)))), list(c.lines)) for c in columns]

    text = "\n".join(["x,plan", "1,2", *map(",".join, lines)])
    (tmp_path / "file").write_text(text, encoding="utf-8")
    assert outcome(2) == outcome(100)


@settings(max_examples=60)
@given(
    rows=st.lists(st.tuples(st.text('ab,;\t"\n é', max_size=6), st.just("y")), min_size=1),
    separator=st.sampled_from(",;\t"),
)
def test_any_cell_survives_quoting(tmp_path, rows, separator):
    with open(tmp_path / "cells", "w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("x", "plan"), *rows])
    with open_table(str(tmp_path / "cells"), FileOptions(quotes=True), ["plan"]) as file:
        [cells] = file.read([0])
    assert [cells.values[code].strip() for code in cells.codes] == [x.strip() for x, _ in rows]
