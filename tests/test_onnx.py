"""ONNX Runtime gives what `predict_proba` does, from the exported file alone."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from onnx_running import inputs_of, metadata, open_session, padded, run, table_inputs, token_ids

from fastcls import Predictor, SequenceClassifier, TabularClassifier
from fastcls.cli import main
from fastcls.predictor.int8_layers import INT8_LAYERS
from fastcls.predictor.layers import LAYERS
from fastcls.predictor.onnx.export import EXPORTS, REFUSALS
from fastcls.predictor.steps import STEPS

SAVED = Path(__file__).parent / "saved"
TABLES = {
    "format1": "array effects fit_then_partial frame multilabel partial wide zoned",
    "format2": "groups groups_grown multilabel sparse wide",
}
SEQUENCES = {
    "format1": "gru layers lstm numbers rnn words",
    "format2": "grown gru lstm multilabel rnn",
}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of unseen values


@pytest.fixture
def export(tmp_path):
    def exported(model):
        model.export_onnx(tmp_path / "model.onnx")
        return open_session(tmp_path / "model.onnx")

    return exported


def assert_agrees(session, model, X, inputs=None):
    actual = run(session, inputs or inputs_of(session, X))
    np.testing.assert_allclose(actual, model.predict_proba(X), rtol=0, atol=1e-5)


def fitted(X, y=None, **options):
    """A barely trained model, whose probabilities differ for any two values of a column."""
    small = {"hidden_sizes": [8], "members": 2, "epochs": 3, "preset": "fast", "random_state": 0}
    y = np.arange(len(X)) % 3 if y is None else y
    return TabularClassifier(**small | options).partial_fit(X, y)


def saved(kind, names):
    return [(folder, f"{kind}_{name}") for folder in names for name in names[folder].split()]


def load(folder, name):
    rows = pickle.loads((SAVED / folder / "expected.pickle").read_bytes())[name]["rows"]
    return Predictor.load(SAVED / folder / f"{name}.fastcls"), rows


def spoiled(X, rng):
    """Return rows drawn from the values of X, with missing and unseen ones among them."""
    columns = {}
    for name, column in X.items():
        column = column.sample(1100, replace=True, random_state=rng).reset_index(drop=True)
        draws = rng.random(len(column))
        if column.dtype.kind in "iuf":
            column = column.astype(float).mask(draws < 0.1, column * 7.5 + 1000)
        elif column.dtype == "str":
            column = column.mask(draws < 0.1, "never seen").mask(draws < 0.05, column.str.upper())
        columns[name] = column.mask(draws > 0.9)
    return pd.DataFrame(columns)


def test_each_step_and_layer_is_exported_or_refused():
    assert EXPORTS.keys() | REFUSALS.keys() == {*STEPS, *LAYERS, *INT8_LAYERS, "dequantize"}
    assert EXPORTS.keys().isdisjoint(REFUSALS)


# Tables


@pytest.mark.parametrize(("folder", "name"), saved("table", TABLES))
def test_saved_tables(folder, name, export):
    model, rows = load(folder, name)
    session, X = export(model), pd.DataFrame(rows)
    if name == "table_sparse":
        X = X.to_numpy(float) * [[1], [-3], [np.nan], [0]]
        return assert_agrees(session, model, X, {"0": X})
    for column in model._model.encoding.schema.columns:
        if column.kind == "date":
            X[column.name] = pd.to_datetime(X[column.name], utc=True, format="mixed")
    for rows in (X, X[:1], spoiled(X, np.random.default_rng(0))):
        assert_agrees(session, model, rows)
    assert run(session, table_inputs(session, X[:0])).shape == (0, len(model.classes_))


def mixed_table(rows, rng):
    seconds = rng.integers(-2 * 10**9, 4 * 10**9, rows)
    return pd.DataFrame(
        {
            "number": rng.lognormal(0, 3, rows),
            "count": rng.integers(9, size=rows),
            "code": rng.choice([-4, 0, 7, 2**40, 2**40 + 1], rows),
            "fraction": rng.choice([0.1, 0.25, 3], rows),
            "word": rng.choice([f"w{i}" for i in range(70)], rows),
            "flag": rng.random(rows) < 0.5,
            "size": rng.choice(["small", "medium", "big"], rows),
            "day": pd.to_datetime(seconds // 86400, unit="D"),
            "moment": pd.to_datetime(seconds + 0.75, unit="s", utc=True).tz_convert("Europe/Oslo"),
            "wait": pd.to_timedelta(rng.integers(9000, size=rows), "s"),
        }
    )


@pytest.mark.whole_model
@pytest.mark.parametrize("seed", range(6))
def test_random_tables(seed, export):
    rng = np.random.default_rng(seed)
    X = mixed_table(500, rng)
    labels = pd.DataFrame({"a": (X["count"] + X["flag"]) % 2 == 0, "b": X["number"] > 1})
    y = [labels["a"], labels["a"] + 2 * labels["b"], labels][seed % 3]
    X = X.mask(rng.random(X.shape) < 0.05 * (seed % 2))
    X = X[[name for name in X if seed < 2 or rng.random() < 0.6]]
    model = TabularClassifier(
        categorical=[name for name in ("code", "fraction") if name in X],
        ordinal={"size": ["small", "medium", "big"]} if "size" in X else None,
        preset=["best", "default", "fast"][seed // 2],
        members=1 + seed % 3,
        epochs=4,
        random_state=seed,
    ).fit(X, y)
    assert_agrees(export(model), model, new := spoiled(X, rng))
    model.partial_fit(new[:500], y)
    assert_agrees(export(model), model, spoiled(new, rng))


@pytest.mark.whole_model
@pytest.mark.parametrize(("name", "target"), [("titanic", "survived"), ("penguins", "species")])
def test_real_tables(name, target, data, export):
    X = pd.read_csv(data / f"{name}.csv.gz")
    y = X.pop(target)
    model = TabularClassifier(random_state=0).fit(X, y)
    assert_agrees(export(model), model, pd.concat([X, spoiled(X, np.random.default_rng(0))]))


@pytest.mark.parametrize("spellings", ["merge", "keep"])
@pytest.mark.parametrize("gaps", [[], [None], ["N/A"]])
def test_spellings_of_categories(spellings, gaps, export):
    levels = ["New York", "McDonald's", "Århus", "Straße", "東京", "St. Ives.", "7", "09", *gaps]
    model = fitted(pd.DataFrame({"x": levels * 30}), spellings=spellings, missing=["Not given"])
    written = [
        *(case(text) for text in levels[:8] for case in (str, str.upper, str.lower, str.title)),
        *("  nEW   yORK     ", "New York.", "New", "New York City", "New York a b c d e", "York"),
        *("McDonald\u2019s", "A\u030arhus", "St. Ives", "7.0", "9", "07", "x", "x x x x"),
        *("New\tYork", "7\r\n", "\t", "New\xa0York"),
        *("", "   ", "n/a", "NULL", "NaN", "None", "?", ".", "Not given", " NOT GIVEN"),
    ]
    session = export(model)
    for rows in (written, written[:1], [""], ["  "]):
        assert_agrees(session, model, pd.DataFrame({"x": rows}))


def test_codes_that_a_float_cannot_hold_are_strings(export):
    X = pd.DataFrame({"long": [2**60, 2**60 + 1, 5] * 9, "zip": ["007", "7", "010"] * 9})
    session = export(model := fitted(X))
    assert [own.type for own in session.get_inputs()] == ["tensor(string)"] * 2
    assert_agrees(session, model, X)


@pytest.mark.parametrize(("zone", "ends"), [(None, [""]), ("UTC", ["+00:00", "Z"])])
def test_dates_as_categories_in_each_iso_notation(zone, ends, export):
    days = pd.Series(pd.date_range("2024-01-31", periods=3, freq="12h", tz=zone).repeat(9))
    session = export(model := fitted(days.to_frame("day"), categorical=["day"]))
    expected = model.predict_proba(days[::9].to_frame("day"))
    for form in ("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S.000"):
        for end in ends:
            written = days[::9].dt.strftime(form + end).to_numpy(object)
            np.testing.assert_allclose(run(session, {"day": written}), expected, atol=1e-5)


def test_levels_are_in_the_metadata(export):
    X = pd.DataFrame({"city": ["Oslo", None, "Lima"], "code": [7, 2, 7], "size": ["S", "L", "S"]})
    model = fitted(pd.concat([X] * 9), categorical=["code"], ordinal={"size": ["S", "M", "L"]})
    levels = [own["levels"] for own in json.loads(metadata(export(model))["inputs"])]
    assert levels == [["Lima", "Oslo"], [2, 7], ["S", "M", "L"]]


def test_written_numbers_times_and_vectors(export):
    X = pd.DataFrame(
        {
            "mass": [f"{i} kg" for i in range(40)],
            "share": [f"{i}%" for i in range(40)],
            "clock": [f"{i % 24:02}:{i:02}:00" for i in range(40)],
            "vector": [[i, -i / 3] for i in range(40)],
            "born": pd.to_datetime(["1900-01-01", *(f"{1950 + i}-03-01" for i in range(39))]),
            "age": [-999, *range(39)],
        }
    )
    session = export(model := fitted(X, missing=["-999", "1900-01-01"]))
    takes = [own["takes"] for own in json.loads(metadata(session)["inputs"])]
    assert takes[:2] == ["a number of kg", "a fraction: 0.12 for 12%"]
    numbers = X.assign(mass=np.arange(40), share=np.arange(40) / 100)
    assert_agrees(session, model, X, table_inputs(session, numbers))


def test_the_hours_when_clocks_change_and_leap_days(export):
    starts = ["2024-03-31", "2024-10-27", "1969-12-31", "2000-12-31", "2100-02-28", "2024-12-31"]
    utc = [
        pd.Timestamp(s, tz="UTC") + pd.Timedelta(minutes=30 * i) for s in starts for i in range(60)
    ]
    moments = pd.Series([*utc, *(moment - pd.Timedelta(seconds=1) for moment in utc)])
    model = fitted(pd.DataFrame({"at": moments.dt.tz_convert("Europe/Oslo")}))
    X = pd.DataFrame({"at": moments[moments.dt.year != 1970]})
    assert_agrees(export(model), model, X)


def test_a_row_that_cannot_be_read_gets_nan(export):
    X = pd.DataFrame({"x": range(30), "any": range(30), "at": pd.date_range("2024", periods=30)})
    session = export(model := fitted(X, numerical=["any"]))
    inputs = {name: own.copy() for name, own in table_inputs(session, X[:6]).items()}
    inputs["x"][0], inputs["any"][4] = np.inf, -np.inf
    inputs["at"][1:4] = 1.7e12, 20240131, 45_000  # milliseconds, digits and a spreadsheet's days
    actual = run(session, inputs)
    assert np.isnan(actual[:4]).all()
    expected = model.predict_proba(X[4:6].assign(any=[-np.inf, 5]))
    np.testing.assert_allclose(actual[4:], expected, atol=1e-5)


def test_names_of_columns(export):
    names = ["probabilities", "probabilities_", "_0", "_7", "a b/c:0\n€", "", 3, "3", "input_ids"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, len(names))), columns=names)
    session = export(model := fitted(X.assign(same=1), drop=["same"]))
    expected = ["probabilities__", *names[1:5], "_", "3_", "3", "input_ids"]
    assert [own.name for own in session.get_inputs()] == expected
    assert_agrees(session, model, X)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (["b", "é"] * 5, ["b", "é"]),
        ([3, 1] * 5, [1, 3]),
        (np.array(["2024-01-31", "2024-02-01"] * 5, "M8[ns]"), ["2024-01-31", "2024-02-01"]),
        (pd.DataFrame({"red": [0, 1] * 5, "tall": [1, 1, 0, 0, 1] * 2}), ["red", "tall"]),
    ],
)
def test_classes_are_in_the_metadata(y, classes, export):
    known = metadata(export(fitted(np.arange(10.0)[:, None], y)))
    assert json.loads(known["classes"]) == classes
    assert json.loads(known["multilabel"]) == (np.ndim(y) == 2)


# Sequences


@pytest.mark.parametrize(("folder", "name"), saved("sequence", SEQUENCES))
def test_saved_sequences(folder, name, export):
    model, rows = load(folder, name)
    session = export(model)
    assert_agrees(session, model, rows)
    if isinstance(rows[0], str):
        assert_agrees(session, model, [f" {rows[0]}e\u0301\t"])
    assert run(session, padded([])).shape == (0, len(model.classes_))


@pytest.mark.parametrize("max_length", [None, 1, 6, 7])
def test_padding_and_long_or_empty_sequences(max_length, export):
    rng = np.random.default_rng(0)
    rows = ["".join(rng.choice(list("abcdé"), size)) for size in rng.integers(20, size=300)]
    model = SequenceClassifier(hidden_size=4, max_length=max_length, random_state=0)
    session = export(model.partial_fit(rows[:50], np.arange(50) % 2))
    for new in ([*rows, "a?z"], [""]):
        for left in (False, True):
            assert_agrees(session, model, new, padded(token_ids(session, new), left))


# Refusals and the command


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("text", "hashed n-grams.*word_ngrams=None and char_ngrams=None"),
        ("tabular", r"'note' as text.*drop=\['note'\]"),
        ("encoders/frozen", "hashed n-grams"),
        ("encoders/table", "'text' as text"),
        ("quantized/table", "quantized.*export the float32 model"),
        ("quantized/sequence", "quantized"),
    ],
)
def test_a_refusal_leaves_the_old_file(name, reason, tmp_path):
    (path := tmp_path / "model.onnx").write_text("old")
    with pytest.raises(ValueError, match=reason):
        Predictor.load(SAVED / f"{name}.fastcls").export_onnx(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    for name in [name for name in sys.modules if name.startswith("fastcls.predictor.onnx")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[onnx\]"'):
        load("format2", "table_wide")[0].export_onnx(tmp_path / "model.onnx")


def test_the_command(tmp_path, capsys):
    model, rows = load("format2", "table_groups")
    model.save(path := tmp_path / "shop.fastcls")
    assert main(["export", str(path)]) == 0
    assert "shop.onnx" in capsys.readouterr().out
    assert_agrees(open_session(tmp_path / "shop.onnx"), model, pd.DataFrame(rows))
    assert main(["export", str(path), "-o", str(path)]) != 0
    assert "is also an input" in capsys.readouterr().err
    assert main(["export", str(SAVED / "tabular.fastcls"), "-o", str(tmp_path / "no")]) != 0
    assert "--drop 'note'" in capsys.readouterr().err and not (tmp_path / "no").exists()
