"""Files and pickles of format 2 open as the models that they were. saved/format2 has each kind."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastcls
from fastcls import Predictor
from fastcls.estimators import load

FOLDER = Path(__file__).parent / "saved" / "format2"
EXPECTED = pickle.loads((FOLDER / "expected.pickle").read_bytes())
PICKLES = [name for name in EXPECTED if (FOLDER / f"{name}.pickle").exists()]
STEPS = "reorder select rescale renumber indicators cross_codes target_statistics"
LAYERS = """expand concatenate linear sparse_linear embedding_bag embedding recurrent max_over_time
    trees add relu dropout mean"""

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def rows_of(name):
    return pd.DataFrame(rows) if isinstance(rows := EXPECTED[name]["rows"], dict) else rows


def assert_predicts_as_before(model, name):
    probabilities = model.predict_proba(rows_of(name))
    np.testing.assert_allclose(probabilities, EXPECTED[name]["probabilities"], rtol=0, atol=1e-5)
    assert [(type(c).__name__, str(c)) for c in model.classes_] == EXPECTED[name]["classes"]


def assert_goes_on_learning(model, name):
    """Train towards the least probable label of the first row."""
    X = rows_of(name)
    before = model.predict_proba(X)
    rarest = before[0].argmin()
    y = np.ones(before.shape) if "multilabel" in name else model.classes_[[rarest] * len(before)]
    for _ in range(3):
        model.partial_fit(X, y)
    assert model.predict_proba(X)[:, rarest].mean() > before[:, rarest].mean()


def test_the_files_have_each_kind_of_step_and_layer():
    saved = [fastcls.load(FOLDER / f"{name}.fastcls") for name in EXPECTED]
    assert {own["fastcls_estimator"] for own in saved} == {2}
    for part, kinds in (("steps", STEPS), ("layers", LAYERS)):
        assert {node["type"] for own in saved for node in own[part]} == set(kinds.split())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_predicts_as_before_and_goes_on_learning(name, tmp_path):
    assert_predicts_as_before(Predictor.load(FOLDER / f"{name}.fastcls"), name)
    load(FOLDER / f"{name}.fastcls").save(tmp_path / "again")
    assert_predicts_as_before(model := load(tmp_path / "again"), name)
    assert_goes_on_learning(model, name)


@pytest.mark.parametrize("name", PICKLES)
def test_a_pickle_predicts_as_before_and_goes_on_learning(name):
    model = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    assert_predicts_as_before(model, name)
    assert_goes_on_learning(model, name)
