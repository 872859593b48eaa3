"""Every command takes every model, with labels of any type and in any number."""

import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import Page, customers, frame_of, probabilities_in, reviews, run, trained
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file

import fastcls
from fastcls import Predictor, SequenceClassifier, TabularClassifier, TextClassifier

__all__ = ["run", "trained"]  # fixtures
QUICK = {"epochs": 3, "random_state": 0}


def assert_same(output, expected):
    np.testing.assert_allclose(probabilities_in(output), expected, rtol=1e-4, atol=1e-7)


def assert_scores(run, arguments, accuracy):
    assert json.loads(run(f"evaluate {arguments} --json"))["accuracy"] == pytest.approx(accuracy)


def measures(rows=120, columns=4):
    X = np.random.default_rng(0).normal(size=(rows, columns)).round(3)
    X[:, -1] = 7  # a column that the model does not use
    return X, (X[:, 0] > 0).astype(int)


def test_a_model_of_a_frame(run):
    X, test = customers(300, 0), customers(200, 1)
    y = X.pop("plan")
    model = TabularClassifier(**QUICK).fit(X, y)
    model.save("named")
    clone(model).fit(X, y.to_numpy()).save("new")
    expected, score = model.predict_proba(test), model.score(test, test["plan"])
    assert_same(run("predict new test.csv"), expected)
    assert_scores(run, "named test.csv", score)
    assert "pass --target" in run("evaluate new test.csv", status=1)
    assert_scores(run, "new test.csv --target plan --report new.html", score)
    assert "'plan': 'basic', 'premium'" in run("info named")
    test.to_csv("last.csv", index=False, header=False)
    test[["plan", *X]].to_csv("first.csv", index=False, header=False)
    assert_same(run("predict new last.csv --no-header"), expected)
    assert_scores(run, "new last.csv --no-header", score)
    assert_scores(run, "named first.csv --no-header -t 1", score)


def test_a_model_of_an_array_takes_columns_by_position(run):
    X, y = measures()
    model = TabularClassifier(**QUICK).fit(X, y)
    model.save("new")
    expected, frame = model.predict_proba(X), pd.DataFrame(X, columns=list("abcd"))
    np.savetxt("bare.txt", X)
    np.savetxt("labelled.csv", np.column_stack((X, y)), "%g", ",")
    frame.to_csv("indexed.csv")
    frame.assign(y=y).to_csv("named.csv", index=False)
    pd.DataFrame(X).assign(y=y).iloc[:, ::-1].to_csv("numbered.csv", index=False)
    dump_svmlight_file(X, y, "x.svm")
    for file in ("bare.txt", "labelled.csv", "indexed.csv", "numbered.csv", "x.svm"):
        assert_same(run(f"predict new {file}"), expected)
    assert "--drop" in run("predict new named.csv", status=1)
    for flag in ("--drop", "--keep"):
        assert_same(run(f"predict new named.csv {flag} y"), expected)
    for file in ("labelled.csv", "named.csv -t y --report new.html", "numbered.csv -t y", "x.svm"):
        assert_scores(run, f"new {file}", model.score(X, y))
    assert "by position" in run("info new")


def test_a_model_of_a_sparse_matrix(run):
    X = sparse.random(150, 400, 0.01, "csr", np.float32, rng=0)
    y = np.arange(150) % 3
    model = TabularClassifier(**QUICK).fit(X, y)
    model.save("new")
    dump_svmlight_file(X, y, "x.svm", zero_based=False)
    pd.DataFrame(X.toarray()).add_prefix("f").assign(y=y).to_csv("x.csv", index=False)
    assert "--first-index 0 or --first-index 1" in run("predict new x.svm", status=1)
    assert_same(run("predict new x.svm --first-index 1"), model.predict_proba(X))
    assert_same(run("predict new x.csv --drop y"), model.predict_proba(X))
    for file in ("x.svm --first-index 1", "x.csv -t y"):
        assert_scores(run, f"new {file} --report new.html", model.score(X, y))
    assert "400 columns" in run("info new")
    run("train x.svm -o own")
    assert_same(run("predict own x.svm"), Predictor.load("own").predict_proba(X))


@pytest.mark.parametrize("kind", [TextClassifier, SequenceClassifier])
def test_a_model_of_texts_with_or_without_a_name(run, kind):
    rows = reviews(60, ["a", "b"])
    model = kind(**QUICK).fit(rows["text"].rename("review"), rows["label"])
    model.save("named")
    clone(model).fit(list(rows["text"]), list(rows["label"])).save("new")
    expected, score = model.predict_proba(rows["text"]), model.score(rows["text"], rows["label"])
    rows.to_csv("x.csv", index=False)
    rows.rename(columns={"text": "review"}).to_csv("review.csv", index=False)
    rows[["text"]].to_csv("one.csv", index=False)
    rows.assign(id=1).iloc[:, ::-1].to_csv("bare.csv", index=False, header=False)
    Path("lines.txt").write_text("\n".join(rows["text"]))
    Path("x.ft").write_text("\n".join("__label__" + rows["label"] + " " + rows["text"]))
    assert "--text" in run("predict new train.csv", status=1)
    assert "--no-header" in run("predict new lines.txt", status=1)
    for arguments in ("named review.csv", "new one.csv", "new x.csv"):
        assert_same(run(f"predict {arguments}"), expected)
    for name in ("named", "new"):
        for file in (
            *("x.csv --text text", "x.ft", "lines.txt --no-header --no-quotes"),
            "bare.csv --no-header --text 3",
        ):
            assert_same(run(f"predict {name} {file}"), expected)
        for file in ("x.csv -t label --text text", "x.ft", "bare.csv --no-header --text 3 -t 2"):
            assert_scores(run, f"{name} {file}", score)
        assert kind.__name__ in run(f"info {name}")
    assert_scores(run, "new x.csv -t label --report new.html", score)


def test_a_model_of_lists_of_tokens(run):
    X = np.random.default_rng(0).integers(10, 20, (40, 5)).tolist()
    model = SequenceClassifier(**QUICK).fit(X, [row[0] % 2 for row in X])
    model.save("new")
    Path("x.csv").write_text("tokens\n" + "".join(" ".join(map(str, row)) + "\n" for row in X))
    pd.DataFrame({"tokens": X}).to_json("x.jsonl", orient="records", lines=True)
    for file in ("x.csv --text tokens", "x.jsonl"):
        assert_same(run(f"predict new {file}"), model.predict_proba(X))


@pytest.mark.parametrize(
    ("classes", "names", "spelled"),
    [
        ([False, True], ["False", "True"], ["0", "TRUE"]),
        ([1.0, 2.0], ["1.0", "2.0"], ["1", "2"]),
        (
            np.array(["2024-01-31", "2024-02-29"], "M8[ns]"),
            None,
            ["2024-01-31 00:00:00", "29-Feb-2024"],
        ),
        ([datetime.date(2024, 1, 31), datetime.date(2024, 2, 29)], None, None),
        ([b"no", b"yes"], ["no", "yes"], None),
    ],
    ids=["bool", "float", "datetime64", "date", "bytes"],
)
def test_labels_of_any_type(run, classes, names, spelled):
    names = names or ["2024-01-31", "2024-02-29"]
    X, y = measures()
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = TabularClassifier(**QUICK).fit(frame, np.array(classes)[y])
    model.save("new")
    chosen = model.predict_proba(frame).argmax(1)
    frame.assign(y=np.array(spelled or names)[y]).to_csv("x.csv", index=False)
    frame.assign(
        y=np.array(classes)[y].tolist() if type(classes) is list else classes[y]
    ).to_parquet("x.parquet")
    assert list(frame_of(run("predict new x.csv"))["prediction"]) == [names[at] for at in chosen]
    for file in ("x.csv", "x.parquet"):
        scores = json.loads(run(f"evaluate new {file} -t y --json"))
        assert list(scores["classes"]) == names and scores["accuracy"] == np.mean(chosen == y)
    assert names[1] in run("info new")


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("saved/*.fastcls")), ids=str)
def test_a_file_of_format_1_from_python(run, path):
    assert "It predicts a class" in run("info", str(path))


@pytest.mark.parametrize(
    "flags",
    [
        "-t plan --missing 4 --drop size --categorical floor --spellings keep --seed 3",
        "--no-header --ordinal 4=small,medium,big --drop 2 --numeric 1",
    ],
)
def test_a_loaded_model_refits_alike(run, flags):
    rows, named = customers(200, 0), "--no-header" not in flags
    rows.to_csv("x.csv", index=False, header=named)
    run(f"train x.csv -o new {flags}")
    frame = pd.read_csv("x.csv", header=0 if named else None, keep_default_na=False, dtype=str)
    y = frame.pop(frame.columns[-1])
    loaded = fastcls.estimators.load("new")
    np.testing.assert_array_equal(
        clone(loaded).fit(frame, y).predict_proba(frame), loaded.predict_proba(frame)
    )
    assert_same(run("predict new x.csv"), loaded.predict_proba(frame))


def test_python_reads_cells_as_the_training_command_did(run):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "city": random.choice(["Paris", "paris", "ROME ", "Rome"], 300),
            "level": random.choice([-999, *range(30)], 300, p=[0.4] + [0.02] * 30),
            "price": [f"${price:.2f}" for price in random.uniform(5, 50, 300)],
            "member": random.random(300) < 0.5,
        }
    )
    y = (rows["city"].str.lower() == "paris") & (rows["level"] < 0)
    rows.assign(y=y).to_csv("x.csv", index=False)
    run("train x.csv -t y -o new --missing -999")
    predictor = Predictor.load("new")
    assert list(predictor.predict(pd.read_csv("x.csv"))) == list(map(str, y))
    assert_same(run("predict new x.csv"), predictor.predict_proba(pd.read_csv("x.csv")))


def comments(rows=200):
    random = np.random.default_rng(0)
    y = random.random((rows, 3)) < [0.5, 0.3, 0.2]
    clues = np.where(y ^ (random.random(y.shape) < 0.05), ["idiot", "or else", "buy now"], "well")
    texts = [f"{' '.join(own)} then" for own in clues]
    names = np.array(["rude", "threat", "wares"])
    frame = pd.DataFrame(y.astype(int), columns=names).assign(text=texts)
    return frame, y, [names[own].tolist() for own in y]


def test_several_targets_are_labels_that_are_learned_together(run):
    frame, y, lists = comments()
    frame.assign(threat=y[:, 1], wares=np.where(y[:, 2], "Yes", "no")).to_csv("x.csv", index=False)
    assert "TextClassifier" in run("train x.csv -t rude -t threat -t wares --text text -o new")
    expected = TextClassifier(random_state=0).fit(frame["text"], y).predict_proba(frame["text"])
    output = run("predict new x.csv")
    assert_same(output, expected)
    assert output.startswith("prediction,probability_rude,probability_threat,probability_wares\n")
    names, chosen = ["rude", "threat", "wares"], expected > 0.5
    assert list(frame_of(output)["prediction"]) == ["|".join(np.array(names)[c]) for c in chosen]
    assert list(Predictor.load("new").classes_) == names

    scores = json.loads(run("evaluate new x.csv --json --report new.html"))
    assert scores["accuracy"] == metrics.accuracy_score(y, chosen) < 1
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(y.ravel(), expected.ravel()), 1e-4)
    for mean in ("macro", "micro"):
        assert scores[f"{mean}_f1"] == pytest.approx(metrics.f1_score(y, chosen, average=mean))
    own = np.transpose(metrics.precision_recall_fscore_support(y, chosen))
    np.testing.assert_allclose([list(scores["classes"][name].values()) for name in names], own)
    assert json.loads(run("evaluate new x.csv -t wares -t rude -t threat --json")) == scores
    assert "'rude', 'threat', 'wares'" in run("info new") and "threat" in run("evaluate new x.csv")
    assert {*names, "Most confident mistakes"} <= set(Page("new.html").texts)

    lines = [" ".join(f"__label__{name}" for name in own) for own in lists]
    Path("x.ft").write_text("\n".join(lines + (" " + frame["text"])))
    frame[["text"]].assign(tags=lists).to_json("x.jsonl", orient="records", lines=True)
    for file in ("x.ft", "x.jsonl -t tags"):
        assert json.loads(run(f"evaluate new {file} --json")) == scores
        run(f"train {file} -o lists --kind text")
        assert run("predict lists x.csv") == output


def test_a_multi_label_table_from_python_and_from_libsvm(run):
    X, _ = measures()
    y = (X[:, :3] > 0).astype(int)
    dump_svmlight_file(X, y, "x.svm", multilabel=True)
    pd.DataFrame(np.hstack((X, y)), columns=list("abcdxyz")).to_csv("x.csv", index=False)
    model = TabularClassifier(random_state=0).fit(X, y)
    model.save("new")
    run("train x.svm -o own")
    accuracy = np.mean(model.predict(X) == y)
    for name in ("new", "own"):
        assert run(f"predict {name} x.svm").startswith("prediction,probability_0,probability_1,")
        assert_scores(run, f"{name} x.svm --report new.html", accuracy)
        assert_scores(run, f"{name} x.csv -t x,y,z", accuracy)


def train_on(run, labels, flags="", status=0):
    rows = pd.DataFrame({"x": np.arange(4 * len(labels)) % 7, "y": labels * 4})
    rows.to_csv("x.csv", index=False)
    output = run(f"train x.csv -t y -o new {flags}", status=status)
    return output if status else Predictor.load("new").classes_.tolist()


def test_the_spellings_of_labels(run):
    assert train_on(run, ["yes", "yes\u200f", " no", "n\xado"]) == ["no", "yes"]
    assert train_on(run, ["10", "9", "10.0", ""]) == [9, 10]
    assert "left out 4 rows with no label, the first on line 5" in run.notes
    assert train_on(run, ["01", "1", "NA"]) == ["01", "1", "NA"]
    assert "--missing 'NA' leaves its rows out" in run.notes
    assert train_on(run, ["a", "b", "NA"], "--missing na") == ["a", "b"]
    labels = ["Yes", "yes", "yes", "no"]
    assert "line 2: the label 'Yes' may be 'yes'" in train_on(run, labels, status=1)
    assert train_on(run, labels, "--spellings merge") == ["no", "yes"]
    assert train_on(run, labels, "--spellings keep") == ["Yes", "no", "yes"]
    assert "only the class 'a'" in train_on(run, ["a", ""], status=1)
