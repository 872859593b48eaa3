"""Files and pickles of format 1 open as the models that they were. saved/format1 has each kind."""

import io
import pickle
import random
import subprocess
import sys
import tracemalloc
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from spoiling import ODD, save_with

import fastcls
from fastcls import Predictor
from fastcls.cli import main
from fastcls.data.column import Column
from fastcls.data.schema import AS_GIVEN, Schema
from fastcls.estimators import load, load_pickle
from fastcls.predictor.model import FORMAT, FORMAT_KEY, Model

SAVED = Path(__file__).parent / "saved"
FOLDER = SAVED / "format1"
EXPECTED = pickle.loads((FOLDER / "expected.pickle").read_bytes())
FILES = sorted(path.stem for path in FOLDER.glob("*.fastcls"))
COMMANDS = [name for name in FILES if name.startswith("command")]
PICKLES = [f"pickled_{kind}" for kind in ("table", "text", "sequence", "enum", "partial")]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def path_of(name):
    return FOLDER / f"{name}.fastcls"


def rows_of(name):
    """The recorded rows. Those of a CSV file are columns of strings."""
    if "csv" not in (expected := EXPECTED[name]):
        return pd.DataFrame(rows) if isinstance(rows := expected["rows"], dict) else rows
    options = {"sep": ";" if ";" in expected["csv"] else ",", "dtype": str, "na_filter": False}
    if name == "command_no_header":
        options["names"] = ["1", "2", "3"]
    return pd.read_csv(io.StringIO(expected["csv"]), **options)


def assert_predicts_as_before(model, name):
    probabilities = model.predict_proba(rows_of(name))
    np.testing.assert_allclose(probabilities, EXPECTED[name]["probabilities"], rtol=0, atol=1e-6)
    assert [(type(c).__name__, str(c)) for c in model.classes_] == EXPECTED[name]["classes"]


def assert_goes_on_learning(model, name):
    """Train towards the least probable label of the first row."""
    X = rows_of(name)
    before, entries = model.predict_proba(X), len(model.history_["loss"])
    rarest = before[0].argmin()
    y = np.ones(before.shape) if "multilabel" in name else model.classes_[[rarest] * len(before)]
    for _ in range(3):
        model.partial_fit(X, y)
    assert model.predict_proba(X)[:, rarest].mean() > before[:, rarest].mean()
    assert len(model.history_["loss"]) > entries


# Files


@pytest.mark.parametrize("name", FILES)
def test_a_file_predicts_as_before_and_so_does_its_copy_in_the_current_format(name, tmp_path):
    assert_predicts_as_before(Predictor.load(path_of(name)), name)
    load(path_of(name)).save(tmp_path / "again")
    assert fastcls.load(tmp_path / "again")[FORMAT_KEY] == FORMAT
    assert_predicts_as_before(load(tmp_path / "again"), name)


@pytest.mark.parametrize("kind", ["tabular", "text", "sequence"])
def test_the_first_files_predict_as_before(kind):
    model = load(SAVED / f"{kind}.fastcls")
    rows, expected = model.metadata_["rows"], model.metadata_["probabilities"]
    np.testing.assert_allclose(model.predict_proba(rows), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", FILES)
def test_all_that_is_known_of_training_is_kept(name, tmp_path):
    old = fastcls.load(path_of(name))
    load(path_of(name)).save(tmp_path / "again")
    for model in (load(path_of(name)), load(tmp_path / "again")):
        np.testing.assert_equal(dict(model.history_), old["history"])
        assert (model.validation_, model.metadata_) == (old["validation"], old["metadata"])
        assert model.temperature_ == old["temperature"]
        settings = dict(old["settings"])
        if name.startswith("labels"):
            settings["class_weight"] = {model.classes_[0]: 2}
        elif name == "names_dates":
            settings["numerical"] = list(EXPECTED[name]["rows"])[:1]
        assert {key: model.get_params()[key] for key in settings} == settings
    record = Model.load(tmp_path / "again").record
    assert (record.source.rows, record.mean_weight) == old["weight_seen"]


@pytest.mark.parametrize("name", FILES)
def test_a_file_goes_on_with_partial_fit_and_saves_again(name, tmp_path):
    assert_goes_on_learning(model := load(path_of(name)), name)
    model.save(tmp_path / "more")
    again = Predictor.load(tmp_path / "more").predict_proba(rows_of(name))
    np.testing.assert_array_equal(again, model.predict_proba(rows_of(name)))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_commands_read_a_file_as_they_did(name, tmp_path):
    (tmp_path / "new.csv").write_text(EXPECTED[name]["csv"], "utf-8")
    arguments = path_of(name), tmp_path / "new.csv", "-o", tmp_path / "out.csv"
    assert main(["predict", *map(str, arguments)]) == 0
    written = pd.read_csv(tmp_path / "out.csv").iloc[:, 1:]
    np.testing.assert_allclose(written, EXPECTED[name]["probabilities"], rtol=0, atol=1e-6)

    notes = fastcls.load(path_of(name))["metadata"]["command_line"]
    source = Model.load(path_of(name)).record.source
    assert source[:4] == (notes["rows"], [notes["target"]], notes["names"], notes["header"])


@pytest.mark.parametrize("own", ["train.py --fast", {"kind": "text"}, None])
def test_a_users_own_metadata_may_be_called_command_line(own, tmp_path):
    saved = fastcls.load(path_of("text")) | {"metadata": {"command_line": own}}
    fastcls.save(saved, tmp_path / "model")
    assert_predicts_as_before(model := load(tmp_path / "model"), "text")
    assert model.metadata_ == {"command_line": own}


def test_every_file_opens_and_saves_again_without_pandas(tmp_path):
    program = """if True:
        import pickle, sys
        from pathlib import Path
        import numpy as np
        from fastcls import Predictor
        from fastcls.predictor.model import Model

        folder, out = map(Path, sys.argv[1:])
        expected = pickle.loads((folder / "expected.pickle").read_bytes())
        for path in folder.glob("*.fastcls"):
            predictor, own = Predictor.load(path), expected[path.stem]
            if "rows" in own:
                found = predictor.predict_proba(own["rows"])
                np.testing.assert_allclose(found, own["probabilities"], 0, 1e-6, err_msg=path.stem)
            if path.stem != "labels_duration":  # The standard library spells those differently.
                assert list(map(str, predictor.classes_)) == [text for _, text in own["classes"]]
            Model.load(path).save(out / path.name)
        names = Model.load(folder / "names_pandas.fastcls").encoding.schema.names
        assert list(names) == expected["names_pandas"]["names"], names
        assert not {"pandas", "scipy", "sklearn", "pyarrow"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", program, FOLDER, tmp_path], check=True)
    for name in ("labels_interval", "labels_period"):
        assert_predicts_as_before(load(tmp_path / f"{name}.fastcls"), name)
    names = [column.name for column in load(tmp_path / "names_pandas.fastcls").encoder_.columns_]
    assert {type(name) for name in names} == {pd.Period, pd.Interval}
    assert list(map(str, names)) == EXPECTED["names_pandas"]["names"]


# Files with a valid checksum and spoiled contents


def places(node, path=()):
    """Yield the path of each part. Of a list, the first few items stand for all."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(min(4, len(node))):
            yield (*path, key)
            yield from places(node[key], (*path, key))


def spoiled(value, rng):
    if isinstance(value, fastcls.Tensor):
        return rng.choice([value[:1], value * np.nan, value * 0, value.double(), None])
    if isinstance(value, np.ndarray) and value.dtype.kind in "if" and rng.random() < 0.8:
        twice = np.concatenate([value, value])
        return rng.choice([value[:-1], value[::-1], value[None], twice, -value, value + 2**30])
    if isinstance(value, list | tuple) and rng.random() < 0.5:
        return rng.choice([value[:-1], value[::-1], value * 2])
    return rng.choice(ODD)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name",
    ["table_frame", "table_effects", "table_texts", "text", "sequence_layers", *COMMANDS[2::2]],
)
def test_a_spoiled_file_predicts_or_raises_value_error(name, tmp_path):
    whole, rng, file = fastcls.load(path_of(name)), random.Random(0), tmp_path / "model"
    refused, paths, X = 0, list(places(whole)), rows_of(name)
    for path in rng.choices(paths, k=100):
        save_with(whole, path, lambda value: spoiled(value, rng), file)
        try:
            model = load(file)
            probabilities = model.predict_proba(X)
        except ValueError:
            refused += 1
        except TypeError as error:  # a whole model, but no longer one of characters
            assert "X has a string" in str(error), path
        else:
            assert probabilities.shape[1] == len(model.classes_), path
            assert np.isfinite(probabilities).all(), path
    assert 0 < refused < 100


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("sequence_gru", ("design", "num_layers"), 10**9),
        ("sequence_gru", ("design", "hidden_size"), 10**6),
        ("sequence_layers", ("design", "num_layers"), 1),
        ("sequence_gru", ("design", "cell"), "lstm"),
        ("table_frame", ("design", "hidden"), [10**6, 10**6]),
        ("table_frame", ("design", "members"), 10**9),
        ("table_frame", ("encoding", "features", "places"), np.array([0, 1, 2**30, -1])),
        ("table_frame", ("encoding", "encoder", "columns", 0, "detail"), 1),
        ("table_array", ("encoding", "features", "number_order"), np.zeros(4, np.int64)),
        ("table_texts", ("encoding", "features", "text_order"), np.zeros(2, np.int64)),
        ("text", ("temperature",), -1),
        ("text", ("classes",), np.arange(50)),
        ("text", ("validation",), {}),
        ("text", ("history", "step"), b"x"),
        ("text", ("encoding",), {"keys": np.array([1]), "weights": np.ones(1, np.float32)}),
        ("text", ("encoding", "keys"), np.arange(1, 2**13, 2)),
        ("text", ("settings", "class_weight"), ("fastcls value", "color", "red")),
        ("text", ("settings", "class_weight"), ("fastcls value", "duration", "long")),
        ("text", ("settings", "class_weight"), ("fastcls value", "period", 2**70, "D")),
        ("command_table", ("metadata", "command_line", "names"), [1]),
    ],
)
def test_parts_that_do_not_fit_are_refused_before_memory_is_taken(name, path, value, tmp_path):
    load(path_of(name))  # so that imports are not counted
    save_with(fastcls.load(path_of(name)), path, lambda _: value, tmp_path / "edited")
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="edited' is not a whole classifier"):
            load(tmp_path / "edited")
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


# Pickles


def unpickled(name):
    return load_pickle(FOLDER / f"{name}.pickle")


@pytest.mark.parametrize("name", [*PICKLES, "pickled_pipeline", "pickled_search"])
def test_a_pickle_predicts_as_before_and_pickles_again_without_stand_ins(name):
    assert_predicts_as_before(model := unpickled(name), name)
    data = pickle.dumps(model)
    assert b"fastcls.estimators.pickles" not in data
    assert_predicts_as_before(pickle.loads(data), name)
    assert_predicts_as_before(load_pickle(io.BytesIO(data)), name)


@pytest.mark.parametrize("name", PICKLES)
def test_a_pickled_classifier_goes_on_with_partial_fit(name):
    assert_goes_on_learning(unpickled(name), name)


def test_partial_fit_goes_on_from_the_pickled_optimizer_and_random_streams():
    name, model = "pickled_partial_then_more", unpickled("pickled_partial")
    for own in (pickle.loads(pickle.dumps(model)), model):
        assert_predicts_as_before(own.partial_fit(rows_of(name), EXPECTED[name]["labels"]), name)


def test_a_pickled_classifier_keeps_its_settings_and_record_and_saves(tmp_path):
    model = unpickled("pickled_table")
    assert isinstance(model.random_state, np.random.RandomState)
    assert (model.hidden_sizes, model.drop, model.metadata_) == ([4], ["secret"], {})
    assert model.validation_["rows"] >= 20
    assert len(model.history_["val_loss"]) > 1
    model.save(tmp_path / "model")
    assert_predicts_as_before(load(tmp_path / "model"), "pickled_table")


def test_a_pickled_encoder_transforms_as_before():
    encoder, expected = unpickled("pickled_encoder"), EXPECTED["pickled_encoder"]
    features = encoder.transform(rows_of("pickled_encoder"))
    np.testing.assert_allclose(features, expected["features"], rtol=0, atol=1e-6)
    assert encoder.get_feature_names_out().tolist() == expected["names"]
    assert clone(encoder).get_params() == encoder.get_params()


@pytest.mark.parametrize("read", [load_pickle, lambda path: pickle.loads(path.read_bytes())])
def test_unfitted_estimators_open_either_way_and_fit(read):
    table, text, encoder = read(FOLDER / "pickled_unfitted.pickle")
    assert (table.members, text.epochs, encoder.drop) == (2, 3, [0])
    assert clone(text).fit(["a b", "c d"] * 5, [0, 1] * 5).predict("a b") == [0]
    assert clone(encoder).fit_transform([[1, 2.5], [2, 3.5]]).shape == (2, 1)


@pytest.mark.parametrize("name", ["plain", "compressed"])
def test_a_joblib_file_opens_by_path_or_as_a_file(name):
    path = FOLDER / f"{name}.joblib"
    for both in (load_pickle(str(path)), load_pickle(io.BytesIO(path.read_bytes()))):
        assert both["table"] is both["again"]
        assert both["array"].tolist() == [0, 1, 2]
        assert_predicts_as_before(both["table"], "pickled_table")
        assert_predicts_as_before(both["text"], "joblib_text")
        assert_predicts_as_before(both["objects"][0], "joblib_text")


def test_a_new_joblib_file_opens(tmp_path):
    joblib.dump(load(path_of("table_frame")), tmp_path / "model.gz")
    assert_predicts_as_before(load_pickle(tmp_path / "model.gz"), "table_frame")


@pytest.mark.parametrize("name", [*PICKLES, "pickled_encoder", "pickled_search"])
def test_a_plain_load_of_an_old_pickle_names_the_call_that_opens_it(name):
    with pytest.raises(ImportError, match=r"fastcls\.estimators\.load_pickle"):
        pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("value", [1.0, b"a", (0, 1), pd.Timestamp(2020, 1, 1), pd.Period("2020")])
def test_format_1_spells_texts_and_tuples_by_str(value):
    columns = [Column("note", "text"), Column("pair", "categorical", levels=["(0, 1)"])]
    schema = Schema([*columns, Column("x", "numerical")], True, cleaning=AS_GIVEN)
    row = {"note": value, "pair": (0, 1), "x": 1}
    for X in (row, [row] * 2, pd.DataFrame([row] * 2), [list(row.values())] * 2):
        table = schema.match(X)
        assert schema.strings(table, columns[0])[0] == str(value)
        assert table.factor("pair").at(0) == "(0, 1)"
