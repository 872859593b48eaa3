"""Decision rules through the commands."""

import json

import numpy as np
import pandas as pd
import pytest
from commands import Page, customers, frame_of, reviews, run, trained
from sklearn import metrics

from fastcls import Predictor, estimators
from fastcls.predictor.decision import Decision
from fastcls.predictor.rule import Rule
from fastcls.training.outcomes import Outcomes, accuracy_by_coverage
from fastcls.training.thresholds import THRESHOLDS

__all__ = ["run", "trained"]  # fixtures
pytestmark = pytest.mark.whole_model


def test_train_tunes_a_rule_that_info_shows_and_python_shares(run):
    output = run("train train.csv -t plan -o tuned --threshold f1 --coverage 0.9")
    model = estimators.load("tuned")
    assert (model.threshold, model.coverage) == ("f1", 0.9)
    threshold, figures = model.rule_["threshold"], model.validation_
    for text in (output, run("info tuned")):
        assert f"'premium' from a probability of {threshold:.4g}, tuned for f1" in text
        assert "tuned to answer 90.0% of known rows" in text
        assert text.splitlines()[-2].split()[3:] == [
            f"{figures['f1']:.3f}",
            *(f"{figures[name]:.1%}" for name in ("coverage", "answered_accuracy")),
        ]
    written = frame_of(run("predict tuned test.csv --keep id"))
    assert "whose prediction is empty" in run.notes
    expected = [label or "" for label in model.predict(customers(200, 1))]
    assert written.prediction.tolist() == expected
    assert 5 < expected.count("") < 40
    assert run("predict model test.csv --keep id --threshold f1 --coverage 0.9") == run(
        "predict tuned test.csv --keep id"
    )
    assert run("predict tuned test.csv --no-rule") == run("predict model test.csv")


def test_evaluate_scores_the_rule_in_force(run):
    flags = "--cost premium,basic=9 --min-confidence 0.8"
    said, truth = (
        frame_of(run(f"predict model test.csv {flags}")).prediction,
        customers(200, 1).plan,
    )
    scores = json.loads(run(f"evaluate model test.csv --json {flags}"))
    answered, right = said != "", said == truth
    paid = (~right * np.where(truth == "premium", 9, 1))[answered]
    actual = [scores[name] for name in ("accuracy", "coverage", "answered_accuracy", "cost")]
    assert actual == pytest.approx([own.mean() for own in (right, answered, right[answered], paid)])
    expected = metrics.classification_report(truth, said, output_dict=True, zero_division=0)
    for name in ("precision", "recall"):
        assert scores["classes"]["premium"][name] == pytest.approx(expected["premium"][name])
    assert scores["rule"] == {"costs": [[0, 1], [9, 0]], "min_confidence": 0.8}
    assert "'premium' as 'basic' 9" in run(f"evaluate model test.csv {flags}")


def test_an_abstained_row_says_which_class_is_explained(run):
    written = frame_of(run("predict model test.csv --threshold 0.2 --coverage 0.5 --explain"))
    assert (written.prediction == "").sum() > 50
    answers = frame_of(run("predict model test.csv --threshold 0.2 --explain"))
    assert written.explained.tolist() == answers.prediction.tolist()
    assert "explained" not in answers


def test_figures_say_what_they_rest_on(run):
    run("set-rule model train.csv --coverage 0.9 -o tuned")
    assert "its scores are too good" in run.notes
    customers(200, 1).assign(plan=["basic", "gold"] * 100).to_csv("gold.csv", index=False)
    output = run("evaluate model gold.csv --cost premium,basic=9 --top-k 1 --report page.html")
    assert "the mean cost leaves its rows out" in run.notes
    assert "top-1 accuracy" in output
    assert {"Top-1 accuracy", "Mean cost of known classes"} <= set(Page("page.html").texts)


@pytest.mark.filterwarnings("default")
def test_a_misspelled_cost_is_noted(run):
    run("predict model test.csv --cost premium,basic=9 --cost basci,premium=2")
    assert "note: costs has 'basci'" in run.notes


def test_set_rule_saves_a_rule_and_prints_only_figures_of_that_rule(run):
    plain = run("info model")
    output = run("set-rule model --threshold 0.9 -o model")
    assert "No rows have been scored under this rule" in output
    assert "log loss" not in output + run("info model")
    assert Predictor.load("model").rule_ == {"threshold": 0.9}
    run("set-rule model --no-rule -o plain")
    assert run("info plain") == plain
    assert "On 200 rows of 'test.csv'" in run("set-rule model test.csv --coverage 0.8 -o tuned")
    scores, figures = json.loads(run("evaluate tuned test.csv --json")), estimators.load("tuned")
    assert scores["coverage"] == pytest.approx(0.8, abs=0.01)
    for name in ("accuracy", "log_loss", "coverage", "answered_accuracy", "baseline_accuracy"):
        assert figures.validation_[name] == pytest.approx(scores[name])


def test_top_classes_and_unknown_ones(run):
    frame = reviews(500, ["=a", "b", "c", "d", "new"])
    frame.to_csv("all.csv", index=False)
    frame[(frame.label != "new") & ~frame.text.str.contains("clue4")].to_csv(
        "known.csv", index=False
    )
    run("train known.csv -t label -o texts --coverage 0.9")
    written = frame_of(run("predict texts all.csv --top-k 2"))
    assert list(written) == ["prediction", "class_1", "class_2", "probability_1", "probability_2"]
    labels, probabilities = Predictor.load("texts").predict_top_k(frame.text, 2)
    np.testing.assert_array_equal(written.iloc[:, 1:3].replace("'=a", "=a"), labels)
    np.testing.assert_allclose(written.iloc[:, 3:], probabilities, 1e-5)
    assert frame_of(run("predict texts all.csv --top-k 9")).shape[1] == 9

    scores = json.loads(run("evaluate texts all.csv --json --top-k 2 --report report.html"))
    is_new, abstained = frame.label == "new", written.prediction == ""
    assert scores["unknown_rejected"] == pytest.approx(abstained[is_new].mean())
    assert scores["known_coverage"] == pytest.approx(1 - abstained[~is_new].mean())
    assert scores["top_k_accuracy"] == (frame.label.to_numpy() == labels.T).any(0).mean()
    assert scores["unknown_rejected"] > 0.7
    assert {"Precision and recall", "Accuracy and coverage", "Coverage"} <= {
        *Page("report.html").texts
    }
    run("set-rule texts all.csv --coverage 0.5 -o half")
    assert "of a class that the model lacks: 'new'" in run.notes


def test_labels_take_a_threshold_each(run):
    frame = customers(300, 0)
    frame = frame.assign(rich=frame.income > 3500, high=frame.floor > 2).drop(columns="plan")
    frame.to_csv("labels.csv", index=False)
    assert "own probability, tuned for f1: 'rich'" in run(
        "train labels.csv -t rich -t high -o labels --preset fast --threshold f1"
    )
    written = frame_of(run("predict labels labels.csv --threshold 0.001,0.9"))
    for name, least in (("rich", 0.001), ("high", 0.9)):
        assert written.prediction.str.contains(name).equals(written[f"probability_{name}"] >= least)
    run("set-rule labels labels.csv -o again")
    again = Predictor.load("labels").with_rule(frame, frame[["high", "rich"]])
    assert again.rule_ == Predictor.load("again").rule_
    assert "macro_f1" in run("evaluate labels labels.csv")


def test_costs_name_labels_that_are_numbers(run):
    assert "'2' as '1' 7" in run("train train.csv -t floor -o floors --preset fast --cost 2,1=7")


def test_a_rule_that_answers_no_row_is_scored(run):
    run("train train.csv -t floor -o floors --preset fast --min-confidence 1 --cost 2,1=7")
    scores = json.loads(run("evaluate floors test.csv --json --report report.html"))
    assert [scores[name] for name in ("coverage", "answered_accuracy", "cost")] == [0, None, None]


def test_notes_tell_of_a_rule_that_is_not_in_force(run):
    pytest.importorskip("onnx")
    run("set-rule model --threshold 0.3 -o model")
    run("export model")
    assert run.notes.startswith("note: the ONNX graph gives probabilities only")
    pd.read_csv("train.csv")[:9].to_csv("few.csv", index=False)
    assert "not tuned yet" in run("train few.csv -t plan -o few --coverage 0.9")
    assert "note: too few rows were held out" in run.notes


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict model test.csv --threshold high", "--threshold takes a probability"),
        ("predict model test.csv --coverage 90", "coverage is 90.0"),
        ("predict model test.csv --cost premium=3", "--cost takes TRUE,PREDICTED=COST"),
        ("evaluate model test.csv --cost premium,gold=3", "costs has 'gold'"),
        ("train train.csv -t size -o sizes --threshold 0.3", "there are 3 classes"),
        ("train train.csv -t plan --coverage 0.9 --set coverage=0.8", "already set"),
        ("set-rule model -o other", "name a rule"),
        ("set-rule model test.csv -o test.csv", "also an input"),
    ],
)
def test_a_wrong_rule_is_refused(run, command, message):
    assert message in run(command, status=1)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_curves_of_the_report(classes):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(500, classes)).astype(np.float32)
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    decision = Decision(np.arange(classes), rule=Rule(min_confidence=0.6))
    outcomes = Outcomes.of(decision, np.split(logits, 2), truth, curves=True)
    scored = slice(int(classes == 2), None)
    applies = np.eye(classes, dtype=bool)[truth, scored].ravel()
    (precision,), (recall,) = outcomes.histogram.precision_recall()
    for at in (200, 240, 260):
        said = decision.probabilities(logits)[:, scored].ravel() >= THRESHOLDS[at]
        assert (precision[at], recall[at]) == (applies[said].mean(), said[applies].mean())
    said = (outcomes.decided[:, None] == np.arange(classes))[:, scored].ravel()
    assert outcomes.precision_recall() == (applies[said].mean(), said[applies].mean())
    margins = outcomes.clarity["margin" if classes == 2 else "entropy"]
    coverage, accuracy = accuracy_by_coverage(margins, outcomes.right)
    clearest = outcomes.right[margins > np.median(margins)]
    assert np.interp(0.5, coverage, accuracy) == pytest.approx(clearest.mean())
