"""The flags of `fastcls train` that choose held-out rows, weights and the estimator's options."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import customers, kinds_in, probabilities_in, reviews, run, trained

from fastcls import TabularClassifier
from fastcls.estimators import load

__all__ = ["run", "trained"]  # fixtures

TRAIN = "train x.csv -t plan -o new"


def write(frame, name="x.csv"):
    frame.to_csv(name, index=False)
    return frame


def assert_is_model_of(run, frame, settings=(), **fit):
    """The command's model predicts, without any further column, as `fit` on `frame` does."""
    X = frame[["city", "income"]]
    model = TabularClassifier(random_state=0, **dict(settings)).fit(X, frame["plan"], **fit)
    write(X, "rows.csv")
    output = probabilities_in(run("predict new rows.csv"))
    np.testing.assert_allclose(output, model.predict_proba(X), atol=1e-3)
    assert load("new").validation_ == pytest.approx(model.validation_, rel=1e-3)


def few_columns(rows=300, seed=0):
    return customers(rows, seed)[["city", "income", "plan"]]


def test_groups_and_weights_are_no_features(run):
    frame = write(few_columns().assign(shop=np.arange(300) // 5, share=1 + np.arange(300) % 3 / 4))
    output = run(f"{TRAIN} --group shop --weight share --class-weight balanced")
    assert (kinds_in(output)["shop"], kinds_in(output)["share"]) == ("group", "weight")
    remarks = "groups by 'shop' held out whole; weighted by 'share'; classes weighted"
    assert remarks in output and remarks in run("info new")
    fit = {"groups": frame["shop"].astype(str), "sample_weight": frame["share"]}
    assert_is_model_of(run, frame, {"class_weight": "balanced"}, **fit)


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%j"])
def test_time_sorts_the_rows_and_holds_out_the_last(run, spelling):
    days = pd.date_range("2024-01-01", periods=300).strftime(spelling)
    frame = few_columns().assign(when=days.astype(int) if spelling == "%j" else days)
    write(frame.sample(frac=1, random_state=0))
    assert "On the last 60 rows by 'when'" in run(f"{TRAIN} --time when")
    assert_is_model_of(run, frame, {"holdout": "last"})


def test_a_validation_file_gives_the_figures(run):
    frame, other = write(few_columns()), few_columns(80, 1)
    write(pd.concat([other, other[:2].assign(plan="gold")]).iloc[:, ::-1], "v.csv")
    output = run(f"{TRAIN} --validation v.csv --metric roc_auc")
    assert "On 80 rows of 'v.csv':" in output and "roc_auc" in output
    assert "left out 2 rows of v.csv with a class that training lacks: 'gold'" in run.notes
    given = {"X_val": other[["city", "income"]], "y_val": other["plan"]}
    assert_is_model_of(run, frame, {"metric": "roc_auc"}, **given)


def test_a_validation_file_has_weights_too(run):
    frame = write(few_columns().assign(share=1 + np.arange(300) % 3 / 4))
    other = write(few_columns(80, 1).assign(share=np.arange(80) % 4), "v.csv")
    output = run(f"{TRAIN} --validation v.csv --weight share")
    assert "of 'v.csv' (weighted by 'share'):" in output
    given = {"X_val": other[["city", "income"]], "y_val": other["plan"]}
    weights = {"sample_weight": frame["share"], "sample_weight_val": other["share"]}
    assert_is_model_of(run, frame, **given, **weights)


def test_rows_that_do_not_repeat_are_scored_apart(run):
    write(customers(3000, 0).sample(900, replace=True, random_state=0))
    assert "Some rows repeat others. On the " in run(TRAIN)


@pytest.mark.parametrize("form", ["csv", "bare", "fasttext", "libsvm"])
def test_a_validation_file_of_each_form_scores_as_evaluate_does(run, form):
    frame, flags = reviews(200, ["a", "b"]), ""
    if form in ("csv", "bare"):
        text = frame.to_csv(index=False, header=form == "csv")
        flags = "-t label" if form == "csv" else "--no-header"
    elif form == "fasttext":
        text = "".join("__label__" + frame["label"] + " " + frame["text"] + "\n")
    else:
        text = "".join(f"{i % 2} {1 + i % 6}:1 {9 + i * 7}:2\n" for i in range(200))
    Path("x.txt").write_text(text)
    Path("v.txt").write_text("".join(text.splitlines(True)[:60]))
    run(f"train x.txt -o new --validation v.txt {flags}")
    scores, figures = json.loads(run("evaluate new v.txt --json")), load("new").validation_
    for name in ("rows", "accuracy", "log_loss"):
        assert figures[name] == pytest.approx(scores[name], abs=1e-3)


def test_accuracy_of_several_labels_is_the_share_of_wholly_right_rows(run):
    frame = few_columns().assign(oslo=lambda f: f["city"] == "Oslo", odd=np.arange(300) % 3 == 0)
    write(frame.drop(columns="plan"))
    write(frame.drop(columns="plan")[:99], "v.csv")
    run("train x.csv -t oslo -t odd -o new --validation v.csv")
    scores, model = json.loads(run("evaluate new v.csv --json")), load("new")
    expected = model.score(frame[:99], frame[["oslo", "odd"]][:99])
    assert scores["accuracy"] == model.validation_["accuracy"] == pytest.approx(expected)
    assert scores["baseline_accuracy"] == pytest.approx(model.validation_["baseline_accuracy"])


def test_merged_copies_are_named(run):
    write(pd.concat([customers(300, 0)] * 3))
    assert "On 300 held-out rows (copies merged" in run(TRAIN)


def test_set_takes_any_option(run):
    frame = write(few_columns())
    options = "--set hidden_sizes=[8,4] --set dropout=0.2 --set metric=f1 --preset fast"
    run(f"{TRAIN} {options}", "--set", "ordinal={'city': ['NA', 'New York', 'Oslo']}")
    settings = {"hidden_sizes": [8, 4], "dropout": 0.2, "metric": "f1", "preset": "fast"}
    assert_is_model_of(run, frame, settings | {"ordinal": {"city": ["NA", "New York", "Oslo"]}})


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ("--set hiden_sizes=[8]", "the nearest name is 'hidden_sizes'"),
        ("--set epochs", "NAME=VALUE"),
        ("--set epochs=open('made','w')", "is not a literal"),
        ("--set epochs=-1", "must be a positive integer"),
        ("--set cell=lstm", "TabularClassifier, which has no option 'cell'"),
        ("--set metric=f1 --metric f1", "already set"),
        ("--metric auc", "must be one of"),
        ("--time income --validation x.csv", "does not go with"),
        ("--time city", "must hold dates or numbers"),
        ("--time gap", "line 3: column 'gap' has no time"),
        ("--weight gap", "line 3"),
        ("--weight city", "is not a number"),
        ("--weight plan", "is the target"),
        ("--group city --categorical city", "has both"),
        ("--validation new", "new"),
    ],
)
def test_a_wrong_flag_is_named(run, flags, error):
    write(few_columns().assign(gap=[1, None, *range(298)]))
    assert error in run(f"{TRAIN} {flags}", status=1)
    assert not Path("new").exists() and not Path("made").exists()


def test_quantize_saves_int8_as_the_estimator_does(run):
    run("train train.csv -t plan -o small --quantize")
    assert "quantized to int8" in run("info small")
    assert "int8" not in run("info model")
    load("model").save("same", quantize=True)
    assert run("predict small test.csv") == run("predict same test.csv")
