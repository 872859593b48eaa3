"""Every example runs without a data file, and shows what it says it shows."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from porting import EXAMPLES, run

from fastcls import Predictor

pytest.importorskip("sklearn")
imread = pytest.importorskip("matplotlib.image").imread


@pytest.fixture
def lesson(tmp_path):
    """Run a lesson, and check that it draws pictures that the docs show."""

    def run_lesson(name, *arguments):
        names = run(EXAMPLES / name, *arguments, "--pictures", tmp_path)
        pictures = list(tmp_path.iterdir())
        assert pictures
        for picture in pictures:
            assert imread(picture).std() > 0.05
            assert (EXAMPLES.parent / "docs" / "images" / picture.name).exists()
        return names

    return run_lesson


def test_digits():
    assert run(EXAMPLES / "digits.py")["right"].float().mean() > 0.96


def test_diabetes_as_a_command_from_another_folder(tmp_path):
    command = [sys.executable, EXAMPLES / "diabetes.py", "--epochs", "3000"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    losses = [float(line.split()[-1]) for line in printed.stdout.splitlines()]
    assert losses[0] > 0.6 > 0.5 > losses[-1]


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
def test_surnames(cell, capsys):
    run(EXAMPLES / "surnames.py", "--cell", cell, "--epochs", 1)
    assert last_percentage(capsys) > 95


def last_percentage(capsys):
    return float(capsys.readouterr().out.split()[-1].rstrip("%"))


@pytest.mark.whole_model
def test_cnn_on_the_digits_of_scikit_learn(capsys):
    run(EXAMPLES / "mnist_cnn.py", "--epochs", 3)
    assert last_percentage(capsys) > 95


@pytest.mark.whole_model
def test_cnn_reaches_97_percent_on_mnist5k(data, capsys):
    run(EXAMPLES / "mnist_cnn.py", data / "mnist5k.csv.gz")
    assert last_percentage(capsys) >= 97


@pytest.mark.whole_model
def test_text_cnn_reads_the_order_of_words(capsys):
    run(EXAMPLES / "text_cnn.py", "--epochs", 2)
    assert last_percentage(capsys) > 95


@pytest.mark.whole_model
def test_text_cnn_reaches_85_percent_on_trec(data, capsys):
    run(EXAMPLES / "text_cnn.py", data)
    assert last_percentage(capsys) >= 85


def test_the_ways_to_one_hot_agree(lesson):
    names = lesson("lesson1_one_hot.py")
    for way in names["ways"].values():
        np.testing.assert_array_equal(way(names["a"]), np.eye(9)[[5, 2, 8, 6]])


def test_five_losses_train_one_classifier(lesson):
    curves = lesson("lesson2_losses.py")["curves"]
    assert len(curves) == 5
    assert min(curve[-1] for curve in curves.values()) > 0.95
    np.testing.assert_allclose(curves["BCELoss"], curves["BCEWithLogitsLoss"], atol=0.01)


def test_relu_and_small_batches_get_past_logistic_regression(lesson):
    curves = lesson("lesson3_activations.py", "--epochs", 100)["curves"]
    best, baseline = curves["8-6-4-1, relu, batches of 32"], curves["logistic regression"]
    assert best[-1] < baseline[-1] < curves["8-6-4-1, sigmoid, full batch"][-1]


def test_only_regression_needs_ordered_classes(lesson, capsys):
    names = lesson("lesson4_softmax.py")
    softmax, sigmoid = (line.split()[-1] for line in capsys.readouterr().out.splitlines()[:2])
    assert float(softmax) == pytest.approx(float(sigmoid), abs=2e-5)
    for title, (predict, labels) in names["results"].items():
        accuracy = (predict(names["points"]) == labels).float().mean()
        assert accuracy < 0.5 if title.startswith("unordered, regression") else accuracy > 0.95


def test_mse_stalls_where_cross_entropy_arrives(lesson):
    paths = lesson("lesson5_surfaces.py")["paths"]
    np.testing.assert_allclose(paths["MSE"][-1], [-10, 10], atol=1e-3)
    assert paths["cross-entropy"][-1].softmax(0)[0] > 0.95


@pytest.mark.whole_model
def test_dask_scores_each_row_under_its_id(tmp_path):
    pytest.importorskip("distributed")
    script, output = EXAMPLES / "score_with_dask.py", tmp_path / "scores"
    model, data = run(script, name="example")["make_up"](tmp_path)
    subprocess.run([sys.executable, script, model, data, output], check=True, timeout=200)
    rows, scores = pd.read_parquet(data), pd.read_parquet(output)
    assert scores["id"].tolist() == rows["id"].tolist() == list(range(2000, 6000))
    expected = Predictor.load(model).predict_proba(rows)
    np.testing.assert_allclose(scores[["p_basic", "p_premium"]], expected, atol=1e-6)


@pytest.mark.whole_model
def test_dask_without_arguments():
    pytest.importorskip("distributed")
    command = [sys.executable, EXAMPLES / "score_with_dask.py", "--workers", "1"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=200)
    assert printed.stdout.endswith("scored 4,000 rows\n")
