"""JSON Lines, fastText, ARFF, libsvm, Parquet, xlsx and folders give the values that they hold."""

import datetime
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from file_reading import read_path, reader, workbook
from sklearn.datasets import dump_svmlight_file

from fastcls.data.messages import InputError
from fastcls.io import FileOptions, open_file, streams, table_file, xlsx

TEXTS = [["label", "text"], ["text"]]
FEATURES = [["label", "features"], ["features"]]


@pytest.fixture(params=[None, 56], ids=["whole", "chunks"])
def read(tmp_path, request, monkeypatch):
    if request.param:
        monkeypatch.setattr(streams, "FIRST_CHUNK_BYTES", request.param)
        monkeypatch.setattr(streams, "CHUNK_BYTES", request.param)
        monkeypatch.setattr(table_file, "BLOCK_ROWS", 2)
    return reader(tmp_path)


RECORDS = [
    {"x": 1, "v": [1, 2.5], "at": {"city": "Köln", "zip": {"code": "007"}}, "y": "a"},
    {"y": "b", "x": "many", "v": [3, 4], "at": None},
    {"late": True, "x": None, "v": [5, 6], "at": {"city": "two\nlines"}, "y": ["a", "b"]},
]
JSON_FORMS = {
    "lines": ("\n\n".join(map(json.dumps, RECORDS)), [1, 3, 5]),
    "comments": ("```json\n# a, b\n" + " // c\n".join(map(json.dumps, RECORDS)), [3, 4, 5]),
    "array": (json.dumps(RECORDS), [1, 1, 1]),
    "indented array": (json.dumps(RECORDS, indent=1), [2, 16, 25]),
    "indented objects": ("\r\n".join(json.dumps(r, indent=1) for r in RECORDS), [1, 15, 24]),
}


@pytest.mark.parametrize("form", JSON_FORMS)
def test_json_records(read, form):
    found = read(JSON_FORMS[form][0], ["y"])
    assert found.lines == JSON_FORMS[form][1]
    assert found.columns == {
        "x": [1, "many", None],
        "v": [(1, 2.5), (3, 4), (5, 6)],
        "at.city": ["Köln", None, "two\nlines"],
        "at.zip.code": ["007", None, None],
        "y": ["a", "b", ("a", "b")],
        "late": [None, None, True],
    }


def test_a_key_that_a_model_needs_may_come_late_but_must_come(read):
    text = '{"a": 1}\n' * 9 + '{"b": 2}\n'
    assert read(text, ["b"], [["b"]]).columns["b"] == [None] * 9 + [2]
    opening = open_file(read(text).file.name, FileOptions(), ["c"], [["c"]])
    with pytest.raises(InputError, match="no column 'c'"), opening as file:
        list(file.blocks([file.columns.find("c")]))


def test_half_an_emoji_in_json_is_replaced(read):
    found = read('{"t": "a\\ud83d"}\n{"t": "\\ud83d\\ude00"}\n')
    assert found.columns["t"] == ["a\ufffd", "\U0001f600"]


def test_fasttext(read):
    found = read("__label__a so, so good\n\n__label__b\xa0\tdull\nlast __label__é\nnone\n")
    assert (found.file.target, found.lines) == ("label", [1, 3, 4, 5])
    assert found.columns == {
        "label": ["a", "b", "é", None],
        "text": ["so, so good", "dull", "last", "none"],
    }
    several = read("__label__a one\n" * 5 + "__label__a __label__b two\nnone\n")
    assert several.columns["label"] == [("a",)] * 5 + [("a", "b"), ()]


def test_a_fasttext_model_takes_lines_without_labels_and_other_formats(read):
    def texts(content):
        return read(content, ["text"], TEXTS, trained_on="fasttext").columns["text"]

    assert texts('awful, good\n\n"text\n') == ["awful, good", "", '"text']
    assert texts("__label__a fine\nnew\n") == ["fine", "new"]
    assert texts("id,text\n1,fine\n") == texts('{"text": "fine"}') == ["fine"]


def test_a_fasttext_file_takes_the_names_of_a_model_of_one_column(read):
    found = read("__label__a fine\n", ["review", "y"], [["id", "review", "y"], ["id", "review"]])
    assert found.columns == {"y": ["a"], "review": ["fine"]}


def test_a_table_may_hold_fasttexts_labels(read):
    assert read("y,x\n__label__a,so good\n", ["y"]).columns["x"] == ["so good"]
    assert read("y\tx\n__label__a\tso good\n", ["y"]).columns["y"] == ["__label__a"]


ARFF = r"""% A comment
@RELATION 'the table'

@attribute 'the size' REAL [0, 9]
@ATTRIBUTE code{3, 1, 'a b', "?"}
@attribute note string
@attribute day date "dd/MM/yyyy"
@attribute class {no,yes} % the target
@data
"""


def test_arff(read):
    rows = r"""1.5,1,plain,01/02/2024,yes
% between
?, 'a b', 'it\'s, 5% \\ off\n', ?, no % a comment
-2e3,"?",'?',"31/12/1999",?
{0 4, 2 'x, }', 4 yes}
{1 ?}, {2}
{}
"""
    found = read(ARFF + rows)
    assert (found.file.target, found.lines) == ("class", [10, 12, 13, 14, 15, 16])
    day = datetime.datetime
    assert found.columns == {
        "the size": [1.5, None, -2000, 4, 0, 0],
        "code": ["1", "a b", "?", "3", None, "3"],
        "note": ["plain", "it's, 5% \\ off\n", "?", "x, }", None, None],
        "day": [day(2024, 2, 1), None, day(1999, 12, 31), None, None, None],
        "class": ["yes", "no", None, "yes", "no", "no"],
    }
    assert found.file.notes == ["the weights of rows, in braces, are not used"]
    with open_file(found.file.name, FileOptions()) as file:
        assert file.read([1]).factor("code").declared


def test_libsvm(read):
    found = read("# made by hand\n+1 qid:3 1:0.5 4:-2e1 # why: 9:9\n\n-1\n2  3:1\t2:.25\n")
    assert (found.file.target, found.file.first_index, found.lines) == ("label", 1, [2, 4, 5])
    assert found.columns == {
        "label": ["1", "-1", "2"],
        "features": [{0: 0.5, 3: -20}, {}, {2: 1, 1: 0.25}],
    }
    assert read("1,2 1:1\n 2:1\n3 1:1\n").columns["label"] == [("1", "2"), (), ("3",)]


@pytest.mark.parametrize("first_index", [0, 1])
def test_libsvm_indices_are_never_shifted(read, first_index):
    def dumped(rows):
        x = np.array(rows)
        dump_svmlight_file(x, x[:, 2], file := io.BytesIO(), zero_based=not first_index)
        return file.getvalue()

    trained = read(dumped([[0, 1, 1]] * 9 + [[5, 0, 2]]))
    assert trained.file.first_index == first_index
    assert trained.columns["features"] == [{1: 1, 2: 1}] * 9 + [{0: 5, 2: 2}]
    later = dumped([[0, 7, 0]])
    found = read(later, ["features"], FEATURES, first_index=first_index)
    assert found.columns["features"] == [{1: 7}]
    with pytest.raises(InputError, match="--first-index 0 or --first-index 1"):
        read(later, ["features"], FEATURES)


def test_libsvm_rows_to_predict(read):
    options = {"first_index": 1, "trained_on": "libsvm"}
    found = read("2:1\n1:3 2:4\n", ["features"], FEATURES, **options)
    assert found.columns == {"label": [None, None], "features": [{1: 1}, {0: 3, 1: 4}]}
    with pytest.raises(InputError, match="line 2: an index is 0"):
        read("1 1:1\n1 0:1\n", ["features"], FEATURES, **options)


@pytest.mark.parametrize("cell", ["12:30", "2024-01-31 12:30", "31.1.2024 12:30"])
def test_times_are_not_libsvm(read, cell):
    assert read(f"{cell}\n{cell}\n", ["t"], [["t"]], header=False).columns == {"t": [cell] * 2}
    assert read(f"t\n{cell}\n{cell}\n", ["t"], [["t"]]).columns == {"t": [cell] * 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n{"a": 2,}\n', "line 2: not valid JSON"),
        ('{"a": 1}\n{"a": 2\n{"a": 3}\n', "line 3: not valid JSON.* starts on line 2"),
        ('{"a": 1}\n{"a": "cut', "line 2: not valid JSON"),
        ('[{"a": 1},\n{"a": 2}\n', "line 2: the JSON array is not closed"),
        ('{"a": 1}\n5\n', "line 2: each row must be a JSON object"),
        ("[[1, 2], [3, 4]]", "each row must be a JSON object"),
        ('["a", 1]\n["b", 2]\n', "each row must be a JSON object"),
        ('{"a": {"0": 1, "1": 2}}', "one JSON object"),
        ('{"a.b": 1, "a": {"b": 2}}', "two values both have the name 'a.b'"),
        ('{"a":' * 40 + "1" + "}" * 40, "limit of 32 levels"),
        ('{"a":' + "[" * 100_000, "limit of 32 levels"),
        ('{"a": ' + "9" * 5000 + "}", "too many digits"),
        ("[]", "is empty"),
        ("Title\n" + '{"a": 1, "b": 2}\n' * 3, "line 1: not valid JSON"),
        (ARFF + "1,2,x,?,no\n", "line 10: '2' is not a value that the nominal attribute 'code'"),
        (ARFF + "big,1,x,?,no\n", "line 10: 'big' is not a value"),
        (ARFF + "1,1,x,2024,no\n", "line 10: '2024' is not a value"),
        (ARFF + "1,1,x,no\n", "line 10 has 4 cells where 5"),
        (ARFF + "1,1,'x,?,no\n", "line 10: a quote is not closed"),
        (ARFF + "{5 1}\n", "line 10: index 5 "),
        (ARFF + "{0 1\n", "line 10: a sparse row must be"),
        (ARFF, "no rows"),
        (ARFF.replace("@data", ""), "no @data line"),
        (ARFF.replace("string", "relational"), "line 6: attribute 'note' has the type"),
        ("1 1:1\n1 1:1\n1 1:1 2:x\n", "line 3: '2:x' is not index:value"),
        ("1 1:1\n1 2:1 1:1 2:3\n", "line 2: '2:3' repeats an index"),
        ("1 99999999999:1\n", "line 1: .* limit of 10,000,000"),
        ("1 1:1e39\n", "too large for float32"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_fault_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def parquet(table):
    pq.write_table(table, file := io.BytesIO(), row_group_size=2)
    return file.getvalue()


def test_parquet_keeps_its_types(read):
    sizes = pd.Categorical(["large", "small", "large"], ["small", "medium", "large"], True)
    frame = pd.DataFrame(
        {
            "wait": pd.to_timedelta([1, 2, 90], "s"),
            "v": [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]],
            "size": sizes,
            "at": [{"city": "a", "n": 1}, None, {"city": None, "n": 3}],
            "id": [2**53 + 1, 2, 3],
        },
        index=[7, 3, 9],
    )
    found = read(frame.to_parquet(), ["size"])
    assert (found.lines, found.file.unnamed()) == ([2, 3, 4], [6])
    assert found.columns == {
        "wait": [datetime.timedelta(seconds=n) for n in (1, 2, 90)],
        "v": [(1, 2), (3, 4), (5, 6)],
        "size": list(sizes),
        "at.city": ["a", None, None],
        "at.n": [1, None, 3],
        "id": [2**53 + 1, 2, 3],
    }
    with open_file(found.file.name, FileOptions()) as file:
        factor = file.read([2]).factor("size")
    assert (factor.ordered, factor.values[:-1]) == (True, ["small", "medium", "large"])


def test_parquet_touches_only_the_columns_that_are_read(read):
    bad = pa.array([b"\xff"] * 3).view(pa.string())
    far = pa.array([2**62] * 3, pa.timestamp("us"))
    content = parquet(pa.table([bad, far, [1, 2, 3], [4, 5, 6]], ["bad", "far", "x", "x"]))
    assert read(content, only=["x.1", "x"]).columns == {"x.1": [4, 5, 6], "x": [1, 2, 3]}
    with pytest.raises(InputError, match="not a readable Parquet file"):
        read(content, only=["bad"])


def test_parquet_by_position_and_empty(read):
    content = pd.DataFrame([[1, "a"]]).to_parquet()
    assert read(content, header=False).columns == {"1": [1], "2": ["a"]}
    assert read(content, ["1"], [["1", "2"], ["1"]], header=False).columns["1"] == [1]
    with pytest.raises(InputError, match="is empty"):
        read(pd.DataFrame().to_parquet())


def test_xlsx_cells_keep_their_types(read):
    day = datetime.datetime(2024, 1, 31, 12)
    rows = [
        ["Plans"],
        [],
        [None, "n", "text", "day", "ok", "plan"],
        [None, 2.177, "2.177", day, True, "a_x000D_\nb"],
        [],
        [None, "n", "text", "day", "ok", "plan"],
        [None, 5, "007", None, False, "c"],
        [None, "Total", 7],
        ["Source: us"],
    ]
    found = read(workbook(data=rows), ["plan"])
    assert (found.lines, found.file.totals_line) == ([4, 7, 8], 8)
    assert {name: cells[:2] for name, cells in found.columns.items()} == {
        "n": [2.177, 5],
        "text": ["2.177", "007"],
        "day": [day, None],
        "ok": [True, False],
        "plan": ["a\nb", "c"],
    }


def test_a_formula_gives_its_saved_value_and_must_have_one(read):
    rows = [["x", "z", "y"], [1, "=A2*2", "a"], [2, '=""', "b"]]
    with pytest.raises(InputError, match="cell B2 in column 'z' is a formula with no saved value"):
        read(workbook(data=rows), ["y"])
    assert read(workbook(data=rows), ["y"], only=["x"]).columns == {"x": [1, 2]}
    edits = [("*2</f><v />", "*2</f><v>2</v>"), ('r="B3"', 'r="B3" t="str"')]
    assert read(workbook(data=rows, edits=edits), ["y"]).columns["z"] == [2, None]


def test_merged_cells_are_filled(read):
    rows = [["y"], ["x", None, "y"], [1, None, "a"], [2, 3], [4, 5], [6, 7, "b"], [8, 9]]
    merged = ["A1:C1", "A2:B2", "A3:B3", "C3:C5", "C6:XFD1048576"]
    assert read(workbook(data=rows, merged=merged), ["y"]).columns == {
        "x": [1, 2, 4, 6, 8],
        "x.1": [1, 3, 5, 7, 9],
        "y": ["a", "a", "a", "b", "b"],
    }


def test_merged_cells_have_a_limit(read, monkeypatch):
    monkeypatch.setattr(xlsx, "MOST_MERGED_CELLS", 2)
    with pytest.raises(InputError, match="merges over 2 cells"):
        read(workbook(data=[["x", "y"], [1, "a"], [2], [3]], merged=["B2:B4"]), ["y"])


def test_an_empty_cell_is_a_row_of_a_sheet_with_one_column(read):
    found = read(workbook(data=[["text"], ["fine"], [], ["dull"]]), ["text"], [["text"]])
    assert found.columns == {"text": ["fine", None, "dull"]}


def test_the_sheet_with_the_target_is_read_and_two_need_a_choice(read):
    rows = [["x", "plan"], [1, "a"], [2, "b"]]
    assert read(workbook(notes=[["x", "z"]], empty=[], data=rows), ["plan"]).lines == [2, 3]
    with pytest.raises(InputError, match=r"'old', 'new'.*--sheet"):
        read(workbook(old=rows, new=rows[:2]), ["plan"])
    assert read(workbook(old=rows, new=rows[:2]), ["plan"], sheet="New").lines == [2]
    with pytest.raises(InputError, match="no sheet 'newer'; it has 'old'"):
        read(workbook(old=rows), ["plan"], sheet="newer")
    with pytest.raises(InputError, match="--sheet does not apply"):
        read("x,plan\n", ["plan"], sheet="old")


def folder_of(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def test_a_folder_of_texts(tmp_path):
    litter = dict.fromkeys(["a/.DS_Store", "a/._1", ".git/x", "__MACOSX/a/1", "b/Thumbs.db"], b"\0")
    texts = {"b/1.txt": b"dull\r\nfilm\r\n", "a/1.txt": "\ufeffcafé".encode(), "a/old/2": b""}
    found = read_path(folder_of(tmp_path, litter | texts | {"README": b"about"}))
    assert found.columns == {"label": ["a", "a", "b"], "text": ["café", "", "dull\nfilm"]}
    assert found.file.target == "label"
    assert found.file.notes == ["left out 1 file that no subfolder holds: 'README'"]
    assert read_path(tmp_path / "b", ["text"], TEXTS).columns == {
        "label": [""],
        "text": ["dull\nfilm"],
        "file": ["1.txt"],
    }


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no files"),
        ({"1.txt": b"a"}, "no subfolder of texts"),
        ({"2023/a.csv": b"x,y", "2024/a.csv": b"x,y"}, "folder of tables"),
        ({"train/a/1": b"a", "test/a/1": b"a", "train/urls": b"a"}, "holds train and test"),
        ({"cat/1.jpg": b"\xff\xd8\xff"}, r"1\.jpg is not utf-8 text"),
    ],
)
def test_a_folder_of_other_things_is_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_path(folder_of(tmp_path, files))


def test_no_format_imports_pandas(tmp_path):
    files = {
        "csv": b'x,y\n"a", b\n,\nx,y\n1,2\n',
        "jsonl": b'{"y": 1}\n{"y": 2}',
        "fasttext": b"__label__a b",
        "libsvm": b"1 1:1",
        "arff": (ARFF + "{}").encode(),
        "parquet": parquet(pa.table({"y": [1]})),
        "xlsx": workbook(data=[["x", "y"], [1, 2]]),
    }
    program = """
import sys
from fastcls.io import FileOptions, open_file
for path in sys.argv[1:]:
    with open_file(path, FileOptions()) as file:
        file.read(range(len(file.names)))
    assert "pandas" not in sys.modules, path
"""
    subprocess.run(
        [sys.executable, "-c", program, *files], cwd=folder_of(tmp_path, files), check=True
    )
