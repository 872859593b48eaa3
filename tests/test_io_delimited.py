"""Delimited text as people save it reads as the clean file does, or stops with cause and cure."""

import csv
import io
import subprocess
import sys

import pandas as pd
import pytest
from file_reading import read_path, reader
from hypothesis import given, settings
from hypothesis import strategies as st

from fastcls.data.messages import InputError
from fastcls.io import FileOptions, delimited, open_file, streams, table_file
from fastcls.io.quoting import Dialect, cut_rows

NAMES = ["city", "joined", "income", "score", "age", "plan"]
ROWS = [
    [
        ("Zürich", "Paris, TX", "it's a-b")[i % 3],
        f"2024-01-{1 + i % 28:02}",
        str(1000.25 + 333 * i),
        str((i - 10) / 8),
        str(20 + i) if i != 4 else "",
        ("basic", "premium")[i % 2],
    ]
    for i in range(150)
]
COLUMNS = dict(zip(NAMES, map(list, zip(*ROWS, strict=True)), strict=True))


def written(rows=(NAMES, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


CLEAN = written()
HEADER, BODY = CLEAN.split("\n", 1)
SPACED = written(delimiter=" ", quoting=csv.QUOTE_ALL)
NUMBERED = [[f"r{i}", *row] for i, row in enumerate(ROWS)]
RESAVED = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + written(quoting=csv.QUOTE_ALL),
    "crlf": written(lineterminator="\r\n"),
    "cr": written(lineterminator="\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 5),
    "no last line end": CLEAN.rstrip(),
    "semicolons": written(delimiter=";"),
    "tabs": written(delimiter="\t"),
    "bars": written(delimiter="|"),
    "spaces": SPACED,
    "runs of spaces": SPACED.replace('" "', '"  \t "').replace("\n", "  \n   "),
    "single quotes": written(quotechar="'", quoting=csv.QUOTE_ALL),
    "single quotes where needed": written(quotechar="'"),
    "R's short header": written([NAMES, *NUMBERED]),
    "R's write.table": written([NAMES, *NUMBERED], delimiter=" ", quoting=csv.QUOTE_ALL),
    "space after separator": CLEAN.replace(",", ", ").replace(",  TX", ", TX"),
    "spaces before quotes": written(quoting=csv.QUOTE_ALL).replace('","', '",   "'),
    "separator at line end": CLEAN.replace("\n", ",\n"),
    "separator at header end": f"{HEADER},\n{BODY}",
    "separator at row ends": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "unnamed index": written([["", *NAMES], *NUMBERED]),
    "title": "Plan,,,,,\n,,,,,\n" + CLEAN,
    "title that names the target": "Report of,plan\n\n" + CLEAN,
    "title in brackets": "[Plans]\n" + CLEAN,
    "title with quotes": '"Plans" of 2024\n' + CLEAN,
    "comments": '# Exported: today, by me\n# 5" disk\n' + CLEAN,
    "excel separator line": "sep=;\n" + written(delimiter=";"),
    "group names": "Who,,Values,,,\n" + CLEAN,
    "rule under the header": f"{HEADER}\n" + "---," * 5 + f"---\n{BODY}",
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,,,\n\t,\xa0,,,,\n"),
    "repeated header": CLEAN.replace("premium\n", f"premium\n\ufeff{HEADER}\n", 1),
    "padded with NUL": CLEAN.replace("Zürich", "Zürich\0\0"),
    "source": CLEAN + "Source: the survey, 2024\n",
    "count of rows": CLEAN + "(150 rows)\n\n",
    "footnotes": CLEAN + ",,,,,\nPrepared by finance,,,,,\nIn euros,,,,,\n" + ",,,,,\n" * 200,
    "short totals": CLEAN + "Total,99\n",
}


@pytest.fixture
def read(tmp_path):
    return reader(tmp_path)


def cut_into_chunks(patch, first, later):
    patch.setattr(streams, "FIRST_CHUNK_BYTES", first)
    patch.setattr(streams, "CHUNK_BYTES", later)
    patch.setattr(delimited, "LEAST_ROWS", 1)


@pytest.mark.parametrize("form", RESAVED)
@pytest.mark.parametrize("chunks", [False, True], ids=["whole", "chunks"])
def test_a_resaved_file_reads_as_the_clean_one(read, form, chunks, monkeypatch):
    if chunks:
        cut_into_chunks(monkeypatch, 2000, 700)
    assert read(RESAVED[form], ["plan"]).columns == COLUMNS
    assert read(RESAVED[form], ["City", "age"], [NAMES]).columns == COLUMNS


def test_what_is_left_out_is_noted(read):
    def notes(form):
        return read(RESAVED[form], ["plan"]).file.notes

    assert notes("clean") == notes("empty rows") == []
    assert notes("repeated header") == ["left out 1 repeated header, the first on line 4"]
    assert notes("footnotes") == ["left out a footer of 2 rows, from line 153"]
    assert read(RESAVED["R's short header"], ["plan"]).file.unnamed() == [0]
    assert read(RESAVED["separator at line end"], ["plan"]).file.unnamed() == []


def test_the_header_is_found_with_no_name_to_look_for(read):
    assert read("Plans of 2024\n\n" + CLEAN).columns == COLUMNS


@pytest.mark.parametrize(
    "footer", ["", "Source: us\n", "\nSource: us,,,,,\n* estimated\n", "Average,,1,1,1,\n"]
)
def test_a_row_of_totals_is_the_last_row_and_is_marked(read, footer):
    found = read(CLEAN + "Total,,99,1,2,24\n" + footer, ["plan"])
    assert found.lines[-2:] == [151, 152]
    assert found.file.totals_line == 152


@pytest.mark.parametrize("last", ["Note: so good,a", "* great,b", "unlabelled,", "average,1"])
def test_a_last_row_that_only_resembles_a_footer_is_data(read, last):
    found = read(f"text,y\nfine,a\ndull,b\n{last}\n", ["text"], [["text", "y"]])
    assert found.lines == [2, 3, 4]


def test_a_class_called_sum_is_not_a_row_of_totals(read):
    found = read("y,x\nmax,1\nmax,2\nsum,3\nsum,4\n", ["y"])
    assert (found.lines, found.file.totals_line) == ([2, 3, 4, 5], None)


def test_a_repeated_name_is_made_distinct_as_in_pandas(read):
    text = "x,x,x.1,x,y\n1,2,3,4,a\n"
    found = read(text, ["y"])
    assert found.file.names == list(pd.read_csv(io.StringIO(text)).columns)
    assert list(found.columns.values()) == [["1"], ["2"], ["3"], ["4"], ["a"]]


@pytest.mark.parametrize("separator", ",;\t")
def test_no_header(read, separator):
    text = written(ROWS, delimiter=separator).replace("\n", f"{separator}\n")
    assert read(text, header=False).columns == dict(zip("123456", COLUMNS.values(), strict=True))
    assert read(text, NAMES[:5], [NAMES, NAMES[:5]], header=False).columns == COLUMNS
    with pytest.raises(InputError, match="7 columns; with no header it must have 3 or 2"):
        read(text, ["a", "b"], [["a", "b", "c"], ["a", "b"]], header=False)


def test_aligned_columns_with_a_tab_among_the_spaces(read):
    found = read('18.0   8   1\t"ford torino"\n 9.5  12   3\t"amc rebel"\n', header=False)
    assert list(found.columns.values()) == [
        *(["18.0", "9.5"], ["8", "12"], ["1", "3"], ["ford torino", "amc rebel"])
    ]


def test_words_are_not_taken_for_columns(read):
    texts = ["so good", "so bad", "not, really"]
    assert read("\n".join(["text", *texts]), ["text"], [["text"]]).columns == {"text": texts}
    sentences = "".join(" ".join(["word"] * (2 + i % 7)) + "\n" for i in range(30))
    assert read(sentences, header=False).file.names == ["1"]
    with pytest.raises(InputError, match="no column 'plan'"):
        read("plan type,x\nbasic a,1\nbasic b,2\n", ["plan"])


def test_texts_that_start_with_an_apostrophe_are_not_quoted(read):
    texts = ["'tis so", "'quoted'", "plain", "rock 'n' roll", "the 80s'"]
    assert read("x,y\n" + "".join(f"{t},a\n" for t in texts), ["y"]).columns["x"] == texts


@pytest.mark.parametrize("header", [True, False])
def test_an_empty_line_is_a_row_of_a_file_with_one_column(read, header):
    found = read("text\n" * header + "\nfine\n\ndull\n\n", ["text"], [["text"]], header=header)
    assert found.columns == {"text": ["", "fine", "", "dull", ""]}


@pytest.mark.parametrize("names", [["id", "text", "y"], ["text", "y"], ["a", "b", "text", "y"]])
@pytest.mark.parametrize("texts", [["awful, good"], ["a, b, c", "", '"so; so', "<html> x|y"]])
def test_one_text_a_line(read, names, texts):
    def is_row(cells):
        return len(cells) < len(names) or cells[-1] in "ab"

    options = {"header": False, "quotes": False, "is_row": is_row}
    assert read("\n".join(texts), ["text"], [names, names[:-1]], **options).columns == {
        "text": texts
    }
    for separator in ",\t":  # rows like those of the training file are still split
        row = separator.join([*['"x'] * (len(names) - 1), "a"])
        assert read(row, ["text"], [names, names[:-1]], **options).columns["text"] == ['"x']


def test_a_comma_splits_a_line_only_before_a_label(read):
    def texts(content):
        layouts, is_row = [["1", "2"], ["1"]], lambda cells: cells[-1] in ("a", *cells[:1])
        return read(content, ["1"], layouts, header=False, is_row=is_row).columns["1"]

    assert texts("Hello, world\n") == ["Hello, world"]
    assert texts("Hello,a\n") == ["Hello"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n,,\n", "is empty|no column"),
        (HEADER, "no rows below its header"),
        ("plan\na\nb\n", "only the column 'plan'"),
        (CLEAN.replace("plan", "plans"), "no column 'plan'; did you mean 'plans'"),
        (BODY, "--no-header"),
        (CLEAN.replace('"', "", 2), "line 3 has 7 cells where 6 .*--skip-ragged"),
        (CLEAN.replace(",20,", ","), "line 2 has 5 cells where 6"),
        (CLEAN + "Zürich,2024-01", "line 152 has 2 cells where 6"),
        ("x,plan,y\n1,a,2\n1,5,b,\n", "line 3 has 4 cells"),
        ("x,plan\n1,a,\n1,5,b\n", "line 3 has 3 cells where 2"),
        ("x,plan\n1,5,a\n1,7,b\n", "line 2 has 3 cells where 2"),
        ('x,plan\n"a\n\nb",1\n\n\n1,2,3\n4,5\n', "line 7 has 3 cells"),
        (f"Title\n{CLEAN}stray\n", "line 153 has 1 cell"),
        ('x,plan\n"two\nlines",a\n"open,b\nc,d\n', "line 4: a quote is not closed.*--no-quotes"),
        ('x,plan\n1,a\n"open,b\nc,d\n"shut",e\n', "line 3: a quote is not closed"),
        ('"x,plan\n1,a\n', "line 1: a quote is not closed"),
        ('x\tplan\n"one\ta\ntwo"\tb\n', "line 2: .*--quotes .*--no-quotes"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_fault_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, ["plan"])


def test_a_class_given_as_the_target_is_not_a_header(read):
    with pytest.raises(InputError, match="no column 'basic'"):
        read(CLEAN, ["basic"])


def test_the_flags_that_the_messages_name(read):
    found = read(CLEAN.replace(",20,", ","), ["plan"], skip_ragged=True)
    assert found.lines == list(range(3, 152))
    assert found.file.notes == ["left out 1 ragged row, the first on line 2"]
    text = 'x\tplan\n"one\ta\ntwo"\tb\n'
    assert read(text, ["plan"], quotes=False).columns["x"] == ['"one', 'two"']
    assert read(text, ["plan"], quotes=True).columns["x"] == ["one\ta\ntwo"]


def test_tab_separated_texts_with_bare_quotes(read):
    found = read('x\tplan\n"No" he said\ta\n"Oh\tb\n', ["plan"])
    assert found.columns["x"] == ['"No" he said', '"Oh']


def test_a_header_below_a_title_may_be_longer_than_a_chunk(read, monkeypatch):
    cut_into_chunks(monkeypatch, 20, 20)
    assert read("Title\n" + CLEAN, ["plan"]).columns == COLUMNS


def test_limits(read):
    with pytest.raises(InputError, match="50,001 columns; the limit is 50,000"):
        read("x," * 50_000 + "plan\n", ["plan"])
    with pytest.raises(InputError, match="line 2: a cell is past the limit"):
        read(f"x,plan\n{'x' * (delimited.LONGEST_CELL + 1)},a\n", ["plan"])
    with pytest.raises(InputError, match="line 2: a cell is past the limit"):
        read('x,plan\n"' + f"{'x' * 999}\n" * 26_000, ["plan"])
    with pytest.raises(InputError, match="a line past the limit"):
        read("," * streams.LONGEST_LINE, ["plan"])


def test_blocks_are_short_enough_for_their_output(tmp_path, monkeypatch):
    monkeypatch.setattr(table_file, "BLOCK_CELLS", 600)
    (tmp_path / "data").write_text(CLEAN, encoding="utf-8")
    with open_file(str(tmp_path / "data"), FileOptions(), ["age"], [NAMES]) as file:
        assert list(map(len, file.blocks([4, 4], outputs=10))) == [60, 60, 30]


def test_an_endless_pipe_is_read_a_block_at_a_time_and_without_pandas():
    program = """
import sys
from fastcls.io import FileOptions, open_file
with open_file("-", FileOptions(), ["x"], [["x", "y"]]) as file:
    block = next(file.blocks([0]))
print(block.origin.lines[:2], "pandas" in sys.modules, flush=True)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as child:
        child.stdin.write(b"x,y\n")
        with pytest.raises(BrokenPipeError):
            for _ in range(100):
                child.stdin.write(b'"a\nb", c\n\n,\n' * 10_000)
        assert child.stdout.read() == b"[2 6] False\n"


CELLS = ["a", "é 1", "", " ", " b", '"c"', '"d,""e"', ' "f"', 'h"', '"i\nj"', '"', '""', '"\n"x']


def by_pythons_csv(text):
    """Return each row with its line, and the line of a row whose quotes are at fault."""
    rows, line = [], 1
    parser = csv.reader(io.StringIO(text), skipinitialspace=True, strict=True)
    try:
        for cells in parser:
            rows.append((line, cells or [""]))
            line = parser.line_num + 1
    except csv.Error:
        return rows, line
    return rows, None


@settings(max_examples=500)
@given(st.text('a,"\n ', max_size=25).filter(lambda text: '" ' not in text))
def test_rows_are_cut_where_pythons_csv_cuts_them(text):
    expected, fault = by_pythons_csv(text + "\n")
    cut = cut_rows(f"{text}\n".encode(), Dialect(",", '"'))
    assert (cut.stray_line or (cut.rest_line if cut.rest else None)) == fault
    assert cut.rows.listed()[: len(expected)] == expected


@settings(max_examples=200)
@given(
    rows=st.lists(st.lists(st.sampled_from(CELLS), min_size=1, max_size=3), max_size=8),
    size=st.integers(1, 30),
)
def test_chunks_of_any_size_read_as_pythons_csv_reads_the_whole(tmp_path, rows, size):
    text = "\n".join(["x,plan", "1,2", *map(",".join, rows), "3,4\n"])
    expected, fault = by_pythons_csv(text)
    kept = [(line, cells) for line, cells in expected[1:] if len(cells) == 2]
    kept = [(line, cells) for line, cells in kept if "".join(cells).strip()]
    with pytest.MonkeyPatch.context() as patch:
        cut_into_chunks(patch, 11, size)
        patch.setattr(delimited, "TAIL_ROWS", 2)
        try:
            found = reader(tmp_path)(text, ["plan"], skip_ragged=True)
        except InputError as error:
            assert f"line {fault}: a quote" in str(error)
        else:
            cells = map(list, zip(*found.columns.values(), strict=True))
            assert (list(zip(found.lines, cells, strict=True)), None) == (kept, fault)


@given(
    cells=st.lists(st.text("ab,;\t\"'\n é", max_size=6), min_size=1),
    separator=st.sampled_from(",;\t|"),
)
def test_any_cell_survives_quoting(tmp_path, cells, separator):
    text = written([("x", "plan"), *((cell, "y") for cell in cells)], delimiter=separator)
    found = reader(tmp_path)(text, ["plan"], quotes=True).columns["x"]
    assert list(map(str.strip, found)) == list(map(str.strip, cells))


def test_public_tables_have_the_cells_that_pandas_reads(data):
    for path in sorted(data.glob("*.csv.gz")):
        cells = pd.read_csv(path, header=None, dtype=str, na_filter=False, skipinitialspace=True)
        found = read_path(path, header=False).columns
        assert list(found.values()) == [cells[at].tolist() for at in cells], path.name


@pytest.mark.parametrize(
    "text",
    [
        "|x|y|\n|-|:-:|\n|1|a|\n|2|b|\n",
        "+-+-+\n|x|y|\n+---+\n|1|a|\n|2|b|\n+---+\n2 rows in set (0.00 sec)\n",
        "```csv\nx,y\n1,a\n2,b\n```\n",
    ],
)
def test_rules_and_fences_around_a_table(read, text):
    assert read(text, ["y"], only=["x", "y"]).columns == {"x": ["1", "2"], "y": ["a", "b"]}


def test_a_backslash_escapes_a_separator_only_in_a_row_that_is_too_long(read):
    found = read("x,y\n1,a\nC:\\,b\n3\\, 4,c\n5,d\n", ["y"])
    assert found.columns == {"x": ["1", "C:\\", "3, 4", "5"], "y": ["a", "b", "c", "d"]}
