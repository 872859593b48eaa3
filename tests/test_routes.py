"""A model gives the same probabilities whichever way its rows come, in training and afterwards.

Each seed makes a random table, writes it in every format and builds it as every kind of frame.
Set FASTCLS_ROUTE_SEEDS to try more seeds.
"""

import csv
import datetime
import json
import os
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import fastcls
from fastcls import Predictor, TabularClassifier, TextClassifier
from fastcls.cli import main
from fastcls.preprocessing import TableEncoder

SEEDS = range(int(os.environ.get("FASTCLS_ROUTE_SEEDS", 2)))
ROWS = 90
WORDS = [
    "good",
    "bad",
    "it's",
    "café",
    "so-so",
    "really",
    "not",
    "ever",
    "好评",
    "fine",
    "a",
    "the",
]


@dataclass
class Column:
    """`values` are as a typed format holds them, and `spell` writes one as text."""

    kind: str
    values: list
    spell: object = str
    arff: str = "string"


def numbers(random):
    values = (random.normal(size=ROWS) * 10.0 ** random.integers(0, 5)).round(2).tolist()
    spell = random.choice([repr, "{:.2f}".format, "{:.8e}".format, "{:,.2f}".format, "{:+}".format])
    return Column("numerical", values, spell, "numeric")


def written_numbers(random):
    """Numbers that every format holds as strings."""
    pattern = random.choice(["${:,.2f}", "{:.1f}%", "{:.1f} kg", "({:.2f})"])
    return Column("numerical", list(map(pattern.format, random.uniform(0, 5000, ROWS))))


def integers(random):
    return Column("numerical", random.integers(-50, 500, ROWS).tolist(), arff="numeric")


def categories(random):
    spellings = ["Paris", "Paris", "paris", "ROME ", "Rome", "New York", 'a "b", c', "Zürich"]
    return Column("categorical", random.choice(spellings, ROWS).tolist())


def codes(random):
    return Column("categorical", random.choice(["02134", "00501", "10001", "90210"], ROWS).tolist())


def booleans(random):
    spell = random.choice([str, lambda value: str(value).upper(), lambda v: str(v).lower()])
    return Column("boolean", (random.random(ROWS) < 0.5).tolist(), spell)


def dates(random):
    days = np.datetime64("2021-01-01") + random.integers(0, 1000, ROWS)
    pattern = random.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%Y/%m/%d"])
    return Column("date", days.tolist(), lambda day: day.strftime(pattern))


def timestamps(random):
    moments = np.datetime64("2023-01-01T00:00:00") + random.integers(0, 3 * 10**7, ROWS)
    pattern = random.choice(["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%d.%m.%Y %H:%M:%S"])
    return Column("date", moments.tolist(), lambda moment: moment.strftime(pattern))


def times(random):
    values = [datetime.time(*divmod(minute, 60)) for minute in random.integers(0, 1440, ROWS)]
    pattern = random.choice(["%H:%M:%S", "%H:%M", "%I:%M %p"])
    return Column("time", values, lambda time: time.strftime(pattern))


def texts(random):
    sizes = random.integers(4, 9, ROWS)
    return Column("text", [" ".join(random.choice(WORDS, size)) for size in sizes])


def vectors(random):
    return Column("vector", random.normal(size=(ROWS, 3)).round(3).tolist())


MAKERS = (
    *(numbers, written_numbers, integers, categories, codes, booleans),
    *(dates, timestamps, times, texts, vectors),
)


def random_table(random):
    """Return columns by name, of which some have gaps. The last has the labels."""
    table = {}
    for at in random.permutation(len(MAKERS))[: random.integers(6, len(MAKERS) + 1)]:
        column = table[f"c{at}"] = MAKERS[at](random)
        if len(table) > 1 and random.random() < 0.5:
            for row in random.integers(0, ROWS, 8):
                column.values[row] = None
    return table | {"y": Column("target", random.choice(["no", "yes", "maybe"], ROWS).tolist())}


# Files


def spelled(table, gap="", comma=False):
    def cell(column, value):
        text = column.spell(value)
        is_float = comma and isinstance(value, float)
        return text.translate(str.maketrans(",.", ".,")) if is_float else text

    columns = [
        [
            (gap if own.kind == "numerical" else "") if v is None else cell(own, v)
            for v in own.values
        ]
        for own in table.values()
    ]
    return [list(table), *zip(*columns, strict=True)]


def delimited(delimiter, gap="", comma=False):
    def write(table, path):
        with open(path, "w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(spelled(table, gap, comma))

    return write


def compressed(table, path):
    names, *rows = spelled(table)
    pd.DataFrame(rows, columns=names).to_csv(path, index=False)


def records(table):
    rows = zip(*(column.values for column in table.values()), strict=True)
    return [dict(zip(table, row, strict=True)) for row in rows]


def json_lines(table, path):
    path.write_text("".join(json.dumps(row, default=str) + "\n" for row in records(table)))


def xlsx(table, path):
    book = Workbook()
    for row in (table, *(record.values() for record in records(table))):
        book.active.append([str(cell) if isinstance(cell, list) else cell for cell in row])
    book.save(path)


def arff(table, path):
    def cell(column, value):
        if value is None or column.arff == "numeric":
            return "?" if value is None else repr(value)
        return json.dumps(column.spell(value), ensure_ascii=False)

    lines = ["@relation r", *(f"@attribute {n} {own.arff}" for n, own in table.items()), "@data"]
    lines += [",".join(map(cell, table.values(), row.values())) for row in records(table)]
    path.write_text("\n".join(lines), "utf-8")


def arrow(table):
    return pa.table({name: column.values for name, column in table.items()})


WRITERS = {
    "x.csv": delimited(","),
    "x.tsv": delimited("\t", "NA"),
    "semicolons.csv": delimited(";", comma=True),
    "spaces.txt": lambda table, path: path.write_text(
        "".join(" ".join(map(quoted, row)) + "\n" for row in spelled(table, "?")), "utf-8"
    ),
    **dict.fromkeys(("x.csv.gz", "x.csv.bz2", "x.csv.xz", "x.csv.zip"), compressed),
    "x.parquet": lambda table, path: pq.write_table(arrow(table), path),
    "x.xlsx": xlsx,
    "x.jsonl": json_lines,
    "x.arff": arff,
}


def quoted(cell):
    return '"' + cell.replace('"', '""') + '"' if not cell or " " in cell else cell


def write_all(table, folder):
    for name, write in WRITERS.items():
        write(table, folder / name)
    return [folder / name for name in WRITERS]


def frames(table, folder):
    """Return the table without its labels as each kind of object, and as pandas reads its file."""
    table = {name: column for name, column in table.items() if name != "y"}
    columns = {name: column.values for name, column in table.items()}
    objects = np.empty((ROWS, len(table)), object)
    for at, values in enumerate(columns.values()):
        objects[:, at] = pd.Series(values, dtype=object)
    return {
        "pandas": pd.DataFrame(columns),
        "read_csv": pd.read_csv(folder / "x.csv").drop(columns="y"),
        "polars": pl.DataFrame(columns),
        "arrow": arrow(table),
        "columns": columns,
        "dicts": records(table),
        "objects": objects,
    }


# Routes


def train(path, model, *flags):
    assert main(["train", str(path), "-o", str(model), *flags]) == 0, path


def predicted(model, path, *flags):
    output = model.with_name("predictions.csv")
    assert main(["predict", str(model), str(path), "-o", str(output), *flags]) == 0, path
    return np.array([row[1:] for row in csv.reader(output.read_text().splitlines())][1:], float)


def assert_all_equal(results, expected):
    """A command writes six digits, and a lone row takes another kernel than a batch does."""
    for route, actual in results.items():
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6, err_msg=str(route))


def by_python(model, inputs):
    estimator, predictor = fastcls.estimators.load(model), Predictor.load(model)
    return {
        (name, type(own).__name__): own.predict_proba(X)
        for name, X in inputs.items()
        for own in (estimator, predictor)
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_mixed_tables(seed, tmp_path):
    random = np.random.default_rng(seed)
    table, model = random_table(random), tmp_path / "model"
    files, inputs, y = write_all(table, tmp_path), frames(table, tmp_path), table["y"].values
    reference = TabularClassifier(random_state=0).fit(inputs["pandas"], y)
    kinds = [column.kind for column in table.values()][:-1]
    assert [column.kind for column in reference.encoder_.columns_] == kinds
    expected = reference.predict_proba(inputs["pandas"])

    # pandas has made numbers of the codes, which a model finds again but training cannot know.
    trainable = [name for name in inputs if name != "read_csv" or "c4" not in table]
    codes = {name: TableEncoder().fit_transform(inputs[name]) for name in trainable}
    encoder = reference.encoder_
    codes |= {(name, "fitted"): encoder.transform(X) for name, X in inputs.items()}
    dense = {name: own.toarray() if sparse.issparse(own) else own for name, own in codes.items()}
    assert_all_equal(dense, dense["pandas"])

    for path in files:
        train(path, model, "-t", "y")
        assert_all_equal({path: Predictor.load(model).predict_proba(inputs["pandas"])}, expected)
    for route in (files[random.integers(len(files))], random.choice(trainable[:-1])):
        if route in inputs:
            TabularClassifier(random_state=0).fit(inputs[route], y).save(model)
        else:
            train(route, model, "-t", "y")
        results = by_python(model, inputs) | {path: predicted(model, path) for path in files}
        results["rows"] = np.vstack(list(map(Predictor.load(model).predict_proba, inputs["dicts"])))
        assert_all_equal({(route, name): own for name, own in results.items()}, expected)


@pytest.mark.parametrize("width", [5, 300])
@pytest.mark.parametrize("seed", SEEDS)
def test_tables_of_numbers(seed, width, tmp_path):
    random = np.random.default_rng(seed)
    dense = random.integers(-80, 80, (ROWS, width)) / 8 * (random.random((ROWS, width)) < 3 / width)
    dense[0, [0, -1]] = 1  # libsvm shows its width only by its last index
    y, model, first = random.integers(0, 3, ROWS), tmp_path / "model", seed % 2
    dump_svmlight_file(dense, y, str(tmp_path / "x.svm"), zero_based=not first)
    np.savetxt(tmp_path / "x.csv", np.column_stack((dense, y)), "%g", ",")
    inputs = {"array": dense, "lists": dense.tolist(), "pandas": pd.DataFrame(dense)}
    inputs |= {form: sparse.coo_array(dense).asformat(form) for form in ("csr", "csc", "coo")}
    # A wide sparse matrix trains another network than the same numbers in columns.
    for file, flags, X in (("x.svm", [], inputs["csr"]), ("x.csv", ["--no-header"], dense)):
        estimator = TabularClassifier(random_state=0).fit(X, y)
        expected = estimator.predict_proba(X)
        for by_command in (True, False):
            train(tmp_path / file, model, *flags) if by_command else estimator.save(model)
            results = by_python(model, inputs)
            results["libsvm"] = predicted(model, tmp_path / "x.svm", f"--first-index={first}")
            results["csv"] = predicted(model, tmp_path / "x.csv")
            assert_all_equal({(file, by_command, k): v for k, v in results.items()}, expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_texts(seed, tmp_path):
    random = np.random.default_rng(seed)
    y = sorted(random.choice(["no", "yes"], ROWS).tolist())  # as a folder lists them
    table, model = {"text": texts(random), "y": Column("target", y)}, tmp_path / "model"
    values, files = table["text"].values, write_all(table, tmp_path)
    for row, (text, label) in enumerate(zip(values, y, strict=True)):
        (tmp_path / "folder" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "folder" / label / f"{row:03}.txt").write_text(text + "\n", "utf-8")
    lines = map("__label__{} {}\n".format, y, values)
    (tmp_path / "x.ft").write_text("".join(lines), "utf-8")
    inputs = frames(table, tmp_path) | {"list": values, "series": pd.Series(values, name="text")}
    estimator = TextClassifier(random_state=0).fit(inputs["series"], y)
    expected, nameless = estimator.predict_proba(values), [tmp_path / "folder", tmp_path / "x.ft"]

    for path in files + nameless:
        train(path, model, *(["-t", "y"] if path in files else []))
        assert_all_equal({path: Predictor.load(model).predict_proba(values)}, expected)
    files.remove(tmp_path / "spaces.txt")  # To a model from fastText, its lines are plain texts.
    for route in (*nameless, files[random.integers(len(files))], "Python"):
        if route == "Python":
            estimator.save(model)
        else:
            train(route, model, *(["-t", "y"] if route in files else []))
        results = by_python(model, inputs) | {
            own: predicted(model, own) for own in files + nameless
        }
        assert_all_equal({(route, name): own for name, own in results.items()}, expected)
