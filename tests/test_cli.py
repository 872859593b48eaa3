"""The commands, from arguments to output, exit status and files."""

import csv
import gzip
import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import Page, customers, frame_of, kinds_in, reviews, run, trained
from sklearn import metrics

import fastcls
from fastcls.cli import main
from fastcls.io import table_file
from fastcls.training.outcomes import calibration_curve

__all__ = ["run", "trained"]  # fixtures

COMMAND = [sys.executable, "-m", "fastcls"]
MARKUP = ["=1+1", "<script>$x^$</script>", "[bold]\x1b[31m好评"]


def test_train_says_how_it_read_each_column_and_how_well_it_did(run):
    output = run("train train.csv --target PLAN -o new")
    assert kinds_in(output) == {
        "id": "identifier",
        "city": "categorical",
        "income": "numerical",
        "size": "categorical",
        "floor": "numerical",
        "joined": "date",
        "plan": "target",
    }
    model, baseline = (line.split()[-2:] for line in output.splitlines()[-2:])
    assert float(model[0][:-1]) > 80 > float(baseline[0][:-1])
    assert float(model[1]) < float(baseline[1])
    assert run("predict new test.csv") == run("predict model test.csv")
    run("train train.csv -t plan -o other --seed 1")
    assert run("predict other test.csv") != run("predict model test.csv")


def test_flags_set_the_kinds_of_column(run):
    flags = "--categorical floor --ordinal size=Small,medium,big --drop joined,city --numeric id"
    kinds = kinds_in(run(f"train train.csv -t plan -o new {flags}"))
    assert [kinds[name] for name in ("floor", "size", "joined", "city", "id")] == [
        *("categorical", "ordinal", "dropped", "dropped", "numerical")
    ]
    few = customers(50, 2).drop(columns=["joined", "city"]).assign(id="unknown")
    few.to_csv("few.csv", index=False)
    assert len(frame_of(run("predict new few.csv"))) == 50
    assert "column 'id': 50 cells with no number" in run.notes


def test_predictions_are_those_of_the_estimator_in_python(run):
    output = frame_of(run("predict model test.csv --keep id --keep Plan"))
    test, estimator = customers(200, 1), fastcls.estimators.load("model")
    assert list(output) == ["id", "plan", "prediction", "probability_basic", "probability_premium"]
    assert list(output["id"]) == list(test["id"])
    assert list(output["prediction"]) == list(estimator.predict(test))
    np.testing.assert_allclose(output.iloc[:, 3:], estimator.predict_proba(test), rtol=1e-5)


def test_a_resaved_file_gives_the_same_model_and_predictions(run, monkeypatch):
    def resave(frame, path):
        frame = frame.rename(columns=lambda name: f" {name.upper()}")
        text = frame.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
        with gzip.open(path, "wt", encoding="utf-8-sig", newline="\r\n") as file:
            file.write("Customers\n\n" + text.replace("\n", "\n;;\n", 3))

    expected = run("predict model test.csv")
    resave(customers(600, 0), "train.gz")
    run("train train.gz -t plan -o new")
    assert run("predict new test.csv") == expected
    test = customers(200, 1).iloc[:, ::-1].drop(columns="plan").assign(more="x")
    resave(test.assign(city=test["city"].str.lower()), "test.gz")
    assert run("predict model test.gz") == expected
    monkeypatch.setattr(table_file, "BLOCK_ROWS", 64)
    pd.testing.assert_frame_equal(frame_of(run("predict model test.csv")), frame_of(expected))


def test_unseen_values_are_reported_and_are_not_gaps(run):
    customers(1, 0).loc[[0] * 4].assign(size=["huge", "", "N/A", "big"]).to_csv("odd.csv")
    output = run("predict model odd.csv").splitlines()
    assert output[2] == output[3] != output[4]
    assert "'size': 1 cell with a value that was rare or absent" in run.notes


def test_rows_of_units_and_totals_are_predicted_with_a_note(run):
    with open("test.csv") as file:
        header, *rows = file
    with open("odd.csv", "w") as file:
        file.writelines([header, ",,-,,-,,\n", *rows, "Total,,60000,,500,,\n"])
    assert len(frame_of(run("predict model odd.csv"))) == 202
    assert "missing, the first on line 2" in run.notes and "line 203 looks like" in run.notes


def test_a_model_remembers_notations_and_units(run, tmp_path):
    rows = "".join(f"{i}.000,50 €\t{i > 20}\n" for i in range(1, 41))
    (tmp_path / "de.tsv").write_text("amount\ty\n" + rows, encoding="utf-8")
    run("train de.tsv -t y -o new")
    (tmp_path / "one.csv").write_text("id,amount\n1,$38.000\n")
    assert "\nFalse," in run("predict new one.csv --decimal point")
    assert "\nTrue," in run("predict new one.csv")
    assert "in another unit than in training ('€')" in run.notes


def test_dates_saved_as_counts_of_days_are_dates(run):
    rows = customers(200, 1)
    days = (rows["joined"] - pd.Timestamp("1899-12-30")).dt.days
    rows.assign(joined=days).to_csv("days.csv", index=False)
    assert run("predict model days.csv") == run("predict model test.csv")
    assert kinds_in(run("train days.csv -t plan -o new"))["joined"] == "date"
    assert kinds_in(run("train days.csv -t plan -o new --numeric joined"))["joined"] == "numerical"


def test_dates_with_the_year_first(run):
    rows = customers(600, 0)
    rows.to_csv("short.csv", index=False, date_format="%y/%m/%d")
    run("train short.csv -t plan -o new --dates year-first")
    assert run("predict new test.csv") == run("predict model test.csv")


def test_a_header_that_is_read_as_data_is_noted(run):
    run("train train.csv --no-header -o new --drop 1,3,6")
    assert "only the first row has the class 'plan'" in run.notes


def test_a_stored_carriage_return_does_not_split_a_row(run):
    customers(1, 0).assign(id="a\r=1+1").to_parquet("one.parquet")
    assert list(frame_of(run("predict model one.parquet --keep id"))["id"]) == ["a\r'=1+1"]


@pytest.mark.parametrize("junk", [None, 7, [], [7], {"income": 7}, "x"], ids=repr)
def test_an_edited_source_is_read_or_refused(run, junk):
    saved = fastcls.load("model")
    source = saved["record"]["source"]
    for name in [*source, "unknown"]:
        saved["record"]["source"] = source | {name: junk}
        fastcls.save(saved, "edited")
        assert main(["info", "edited"]) in (0, 1)
        assert main(["evaluate", "edited", "test.csv"]) in (0, 1)
        assert main(["predict", "edited", "test.csv", "--no-header"]) in (0, 1)


def test_files_with_no_header(run):
    for name, rows in (("train", customers(600, 0)), ("test", customers(200, 1))):
        rows.to_csv(f"{name}.bare", index=False, header=False)
    rows.drop(columns="plan").to_csv("new.bare", index=False, header=False)
    run("train train.bare --no-header -o bare")
    expected = run("predict model test.csv")
    assert run("predict bare test.bare") == run("predict bare new.bare") == expected
    assert run("predict model new.bare --no-header") == expected
    assert run("evaluate bare test.bare --json") == run("evaluate model test.csv --json")


@pytest.mark.parametrize(
    ("flags", "estimator"),
    [("", "Text"), ("--kind table", "Tabular"), ("--kind tokens", "Sequence")],
)
def test_texts(run, flags, estimator):
    texts = reviews(300, ["a", "b"])
    texts.assign(id=[f"r{number}" for number in range(300)]).to_csv("texts.csv", index=False)
    assert f"{estimator}Classifier" in run(f"train texts.csv -t label -o new {flags}")
    assert json.loads(run("evaluate new texts.csv --json"))["accuracy"] > 0.8
    assert f"{estimator}Classifier" in run("info new")
    with open("lines.txt", "w") as file:  # with one column, a comma separates nothing
        file.write("\n".join(["text", *texts["text"]]))
    assert run("predict new lines.txt") == run("predict new texts.csv")


def test_a_handful_of_texts_are_texts(run):
    reviews(8, ["a", "b"]).to_csv("few.csv", index=False)
    assert "TextClassifier" in run("train few.csv -t label -o new")


@pytest.mark.parametrize("ending", ["", ",a", ",", ",?"])
def test_a_comma_in_a_bare_text_does_not_cut_it_short(run, ending):
    reviews(60, ["a", "b"]).to_csv("few.csv", index=False)
    run("train few.csv -t label -o new")
    texts = ["well clue0", "well clue1"] if ending else ["well, clue0", "well, clue1"]
    with open("lines.txt", "w") as file:
        file.writelines(f"{text}{ending}\n" for text in texts)
    assert list(frame_of(run("predict new lines.txt --no-header --keep text"))["text"]) == texts


def test_sequences(run):
    with open("names.csv", "w") as file:
        file.writelines(f"{i % 7},{i}ov,ru\n{i % 7},{i}ez,es\n" for i in range(100))
    assert "SequenceClassifier" in run("train names.csv --no-header --kind sequence -o new")
    with open("more.csv", "w") as file:
        file.write("1,777ez\n1,777ov\n")
    assert list(frame_of(run("predict new more.csv"))["prediction"]) == ["es", "ru"]


def test_metrics_are_scikit_learns(run):
    scores = json.loads(run("evaluate model test.csv --json"))
    output = frame_of(run("predict model test.csv --keep plan"))
    truth, predicted, chance = output["plan"], output["prediction"], output["probability_premium"]
    expected = metrics.classification_report(truth, predicted, output_dict=True)
    assert scores["accuracy"] == expected["accuracy"]
    assert scores["macro_f1"] == pytest.approx(expected["macro avg"]["f1-score"])
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(truth, chance), rel=1e-4)
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, chance), rel=1e-3)
    assert scores["baseline_accuracy"] == truth.value_counts(normalize=True).max()
    for name in ("basic", "premium"):
        assert list(scores["classes"][name].values()) == pytest.approx([*expected[name].values()])
    assert f"{scores['classes']['basic']['recall']:.1%}" in run("evaluate model test.csv")


@pytest.mark.parametrize("seed", range(3))
def test_roc_auc_counts_equal_rows_as_ties(run, seed):
    random = np.random.default_rng(seed)
    group = random.integers(0, 2, 400)
    y = random.random(400) < 0.1 + 0.2 * group
    pd.DataFrame({"group": group, "y": y}).to_csv("ties.csv", index=False)
    run("train ties.csv -t y -o new")
    scores = json.loads(run("evaluate new ties.csv --json"))
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(y, group))


def test_calibration_is_the_same_in_a_file_sorted_by_label():
    stated, actual = calibration_curve(np.full(300, 0.7), np.repeat([True, False], [210, 90]))
    assert len(stated) == 10 and actual == pytest.approx(stated)


def test_a_new_label_is_a_mistake_and_another_spelling_is_not(run):
    before = json.loads(run("evaluate model test.csv --json"))
    test = customers(200, 1)
    pd.concat([test.assign(plan=test["plan"].str.upper()), test.assign(plan="gold")]).to_csv(
        "x.csv"
    )
    after = json.loads(run("evaluate model x.csv --json --report x.html"))
    assert "200 rows with a label that the model has not seen" in run.notes
    assert after["accuracy"] == before["accuracy"] / 2
    assert after["log_loss"] == pytest.approx(before["log_loss"])
    assert after["classes"]["gold"] == {"precision": None, "recall": 0, "f1": 0, "rows": 200}


def test_the_report(run):
    run("evaluate model test.csv --report report.html")
    page = Page("report.html")
    assert [link[:19] for link in page.links] == ["data:image/svg+xml;"] * 4
    columns = page.texts[page.texts.index("Columns that matter most") + 2 :]
    assert (columns[0], columns[2]) == ("income", "city")

    output = frame_of(run("predict model test.csv --keep plan"))
    matrix = page.texts[page.texts.index("Confusion matrix") + 4 :]
    counts = metrics.confusion_matrix(output["plan"], output["prediction"]).astype(str)
    assert matrix[:6] == ["basic", *counts[0], "premium", *counts[1]]
    wrong = output[output["plan"] != output["prediction"]]
    surest = wrong.iloc[:, 2:].max(axis=1).idxmax()
    assert page.texts[page.texts.index("Probability") + 7] == str(surest + 2)


def test_the_report_of_a_wide_table_with_many_classes(run):
    random = np.random.default_rng(0)
    labels = np.arange(1050) % 105
    wide = pd.DataFrame(random.integers(0, 2, (1050, 110))).add_prefix("c")
    wide.assign(c77=[f"k{label}" for label in labels], y=labels).to_csv("wide.csv", index=False)
    assert "109 columns  numerical" in run("train wide.csv -t y -o new")
    run("evaluate new wide.csv --report wide.html")
    texts = Page("wide.html").texts
    assert texts[texts.index("Columns that matter most") + 2] == "c77"
    assert "the 100 classes in the most mistakes" in " ".join(texts)


def test_labels_and_cells_stay_text(run):
    cells = ["@SUM(A1)", " -2+3", "-1.5", "+", "a\rb"] * 30
    reviews(150, MARKUP).assign(**{"=kept": cells}).to_csv("x.csv", index=False, quoting=1)
    outputs = [
        run("train x.csv -t label -o new --drop =kept"),
        run("evaluate new x.csv --report x.html"),
        run("info new"),
    ]
    for output in outputs:
        assert "\x1b" not in output and "[bold]\\x1b[31m好评" in output
    page = Page("x.html")
    assert not page.tags & {"script", "b"} and MARKUP[1] in page.texts
    header, *rows = csv.reader(io.StringIO(run("predict new x.csv --keep =kept")))
    assert header[0] == "'=kept"
    assert [row[0] for row in rows[:5]] == ["'@SUM(A1)", "' -2+3", "-1.5", "+", "a\nb"]
    assert {row[1] for row in rows} == {"'=1+1", *MARKUP[1:]}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train train.csv -o new", "--target"),
        ("train train.csv -t pln -o new", "no column 'pln'; did you mean 'plan'?"),
        ("train train.csv -t premium -o new", "no column 'premium'; it has 'id', 'city'"),
        ("train train.csv -t plan -o new --drop incme", "did you mean 'income'?"),
        ("train train.csv -t plan -o new --drop plan", "is the target"),
        ("train train.csv -t plan -o new --drop id --text id", "both --text and --drop"),
        ("train train.csv -t plan -o new --ordinal size", "COLUMN=LOW"),
        (
            "train train.csv -t plan -o new --ordinal size=small,big",
            "'medium' in column 'size' is not",
        ),
        ("train train.csv -t plan -o new --ordinal size=big,BIG", "a repeated value"),
        ("train train.csv -t plan -o new --ordinal size=a,b --ordinal size=b,a", "two orders"),
        ("train train.csv -t plan -o new --kind text --text city --numeric id", "applies only"),
        ("train train.csv -t plan -o new --first-index 0", "not a libsvm file"),
        ("train train.csv -t plan -t city -o new", "must hold 0 and 1"),
        ("evaluate model test.csv -t plan -t id", "the model takes one"),
        ("predict model test.csv --text city", "a model of texts"),
        ("predict model test.csv --drop city", "needs the column 'city'"),
        ("train train.csv -t plan -o new --numeric city", "'city' has no number"),
        ("train train.csv -t plan -o new --kind text", "choose it with --text"),
        ("train train.csv -t plan -o new --encoding klingon", "not a text encoding"),
        ("train train.csv -t income -o new", "measurements"),
        ("train nowhere.csv -t plan -o new", "nowhere.csv: No such file"),
        ("train train.csv -t plan -o no/new", "the folder no does not exist"),
        ("train train.csv -t plan -o .", "is a folder"),
        ("train train.csv -t plan -o ./train.csv", "also an input"),
        ("predict model test.csv -o test.csv", "also an input"),
        ("predict model test.csv -o model", "also an input"),
        ("predict model test.csv -o new.xlsx", "written as CSV"),
        ("predict model test.csv --keep idd", "did you mean 'id'?"),
        ("predict test.csv model", "test.csv"),
        ("evaluate model test.csv --report model", "also an input"),
        ("info nothing", "nothing: No such file"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, tmp_path, command, message):
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    error = run(command, status=1)
    assert message in error and error.count("\n") == 1
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_usage(run):
    assert run("--version") == f"fastcls {fastcls.__version__}\n"
    assert "--seed" in run("train train.csv -t plan -o new --sede 1", status=2)
    assert "MODEL" in run("predict", status=2)


def test_a_link_to_an_input_is_an_input(run):
    os.symlink("test.csv", "link.csv")
    assert "also an input" in run("predict model test.csv -o link.csv", status=1)


@pytest.mark.parametrize(
    "command",
    [
        "train train.csv -t plan -o new -o other",
        "train train.csv -t plan -o new --seed 1 --seed=2",
        "train train.csv -t plan -o new --header --no-header",
        "predict model test.csv --decimal point --decimal comma",
        "evaluate model test.csv --report a.html --report b.html",
    ],
)
def test_an_option_of_one_value_is_not_given_twice(run, command):
    assert "is given 2 times" in run(command, status=2)


def test_an_unwritable_folder_is_refused_before_the_data_is_read(run, monkeypatch):
    def refuse(path, *_):  # Permissions would not stop root.
        raise PermissionError(13, "Permission denied", path)

    monkeypatch.setattr(os, "mkdir", refuse)
    for output in ("model", "new"):
        assert "cannot write in the folder" in run(f"train no.csv -t plan -o {output}", status=1)


@pytest.mark.parametrize("separator", ",;\t")
def test_no_separator_splits_a_formula_off_a_cell(run, separator):
    cells = ["a;=1+1;", "a\t@b", "a; +b", 'a;"=1"', "a\n-b", "\t=1", "a,=1", "a;-1.5;b", "a-b"]
    labels = ["x;=2", "y"] * 45
    reviews(90, ["a"]).assign(label=labels, cell=cells * 10).to_parquet("x.parquet")
    run("train x.parquet -t label -o new --drop cell")
    output = run("predict new x.parquet --keep label,cell")
    split = [cell for row in csv.reader(io.StringIO(output), delimiter=separator) for cell in row]
    assert {c for c in split if c.lstrip('" \t').startswith(tuple("=+-@"))} <= {"-1.5"}
    assert [cell.replace("'", "") for cell in frame_of(output)["cell"][:9]] == cells


def test_every_row_of_one_column_has_a_prediction(run):
    reviews(60, ["a", "b"]).to_csv("few.csv", index=False)
    run("train few.csv -t label -o new")
    pd.DataFrame({"text": ["fine", "", "dull"]}).to_csv("quoted.csv", index=False)
    Path("bare.csv").write_text("text\nfine\n\ndull\n")
    for name in ("quoted.csv", "bare.csv"):
        assert list(frame_of(run(f"predict new {name} --keep text"))["text"]) == [
            "fine",
            "",
            "dull",
        ]


def test_each_line_is_one_text_whatever_else_the_training_file_had(run):
    texts = reviews(60, ["a", "b"])
    texts.insert(0, "id", [f"r{number}" for number in range(60)])
    texts.to_csv("few.csv", index=False)
    run("train few.csv -t label -o new")
    for lines in (["awful, good", "so, so"], ["one, two, three", 'a, "b", c']):
        Path("lines.txt").write_text("\n".join(lines) + "\n")
        output = run("predict new lines.txt --no-header --no-quotes --keep text")
        assert list(frame_of(output)["text"]) == lines


def test_totals_above_a_source_line_are_no_class(run):
    rows = customers(600, 0)
    rows = rows[["plan", *rows.columns[:-1]]].to_csv(index=False)
    Path("sheet.csv").write_text(rows + "Total,,,1800000,,1500,\nSource: our books\n")
    assert "2 classes" in run("train sheet.csv -t plan -o new")
    assert "left out line 602, which is a row of totals" in run.notes
    assert run("predict new test.csv") == run("predict model test.csv")
    assert json.loads(run("evaluate new sheet.csv --json"))["rows"] == 600


def test_a_late_fault_leaves_the_old_output(run, tmp_path, monkeypatch):
    monkeypatch.setattr(table_file, "BLOCK_ROWS", 64)
    run("predict model test.csv -o out.csv")
    with open("train.csv", "a") as file:
        file.write("1,2\n")
    assert "line 602" in run("predict model train.csv -o out.csv", status=1)
    assert (tmp_path / "out.csv").read_text() == run("predict model test.csv")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_the_old_output(run, tmp_path, number):
    (tmp_path / "out.csv").write_text("old")
    before = set(tmp_path.iterdir())
    with subprocess.Popen(
        [*COMMAND, "predict", "model", "-", "-o", "out.csv"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a runner may ignore it
    ) as process:
        while set(tmp_path.iterdir()) == before and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(number)
        assert process.stderr.read() == b"" and process.wait() == 128 + number
    assert set(tmp_path.iterdir()) == before and (tmp_path / "out.csv").read_text() == "old"


def test_standard_input_to_a_pipe_that_closes(run):
    customers(20_000, 1).to_csv("long.csv.gz")
    with (
        open("long.csv.gz", "rb") as file,
        subprocess.Popen(
            [*COMMAND, "predict", "model", "-"],
            stdin=file,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process,
    ):
        assert process.stdout.readline().startswith(b"prediction,")
        process.stdout.close()
        assert process.stderr.read() == b"" and process.wait() == 0


def test_training_outlives_a_closed_pipe(run):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as closed:
        command = [*COMMAND, "train", "train.csv", "-t", "plan", "-o", "new"]
        subprocess.run(command, stdout=closed, stderr=closed, check=True)
    assert run("predict new test.csv") == run("predict model test.csv")


def test_help_and_info_are_light():
    script = (
        "import sys; from fastcls.cli import main\n"
        "assert main([]) == main(['train', '--help']) == main(['info']) == 0\n"
        "assert not {'pandas', 'sklearn', 'matplotlib'} & set(sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "evaluate" in output and "--target" in output and "isa: " in output


def test_the_commands_do_without_pandas_and_scikit_learn(run):
    rows = customers(300, 0).assign(price=[f"${n}.50" for n in range(300)], new=[True, None] * 150)
    rows.loc[::7, ["income", "joined", "plan"]] = None
    rows.to_csv("x.csv", index=False, na_rep="NA")
    rows.to_parquet("x.parquet")
    rows.to_json("x.jsonl", orient="records", lines=True, date_format="iso")
    Path("x.txt").write_text(
        "".join(f"__label__{n % 2} __label__c word{n % 2}\n" for n in range(40))
    )
    script = (
        "import sys; from fastcls.cli import main\n"
        "for name in ('x.csv', 'x.parquet', 'x.jsonl', 'x.txt'):\n"
        "    target = [] if name == 'x.txt' else ['-t', 'plan']\n"
        "    assert main(['train', name, '-o', 'new', *target]) == main(['info', 'new']) == 0\n"
        "    assert not any(main([own, 'new', name]) for own in ('evaluate', 'predict'))\n"
        "    assert not {'pandas', 'sklearn', 'scipy', 'matplotlib'} & set(sys.modules), name"
    )
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)


def test_a_text_beside_other_columns_is_read_alike_in_training_and_predicting(run):
    texts = reviews(300, ["a", "b"]).assign(size=np.arange(300) % 7)
    texts.to_csv("plain.csv", index=False)
    texts.replace("'", "\u2019", regex=True).to_csv("curly.csv", index=False)
    for name in ("plain", "curly"):
        run(f"train {name}.csv -t label -o {name}")
    assert run("predict curly curly.csv") == run("predict plain plain.csv")


def test_a_missing_extra_is_one_line(run, monkeypatch):
    customers(5, 0).to_excel("test.xlsx")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    monkeypatch.delitem(sys.modules, "fastcls.io.xlsx", raising=False)
    assert 'pip install ".[formats]"' in run("predict model test.xlsx", status=1)
    monkeypatch.setitem(sys.modules, "typer", None)
    assert run("--help", status=1).endswith('pip install ".[cli]"\n')


def test_demo(run):
    output = run("demo -o shown")
    accuracy = [line.split()[1] for line in output.splitlines() if line.startswith("model ")][-1]
    assert float(accuracy[:-1]) > 95 and accuracy in Page("shown/digits.html").texts


def test_a_copy_of_the_target_is_no_feature(run):
    customers(100, 0)[["income", "city", "plan", "plan"]].to_csv("twice.csv", index=False)
    assert kinds_in(run("train twice.csv -t plan -o new"))["plan.1"] == "dropped"
    assert "'plan.1' repeats the target's name" in run.notes
    kinds = kinds_in(run("train twice.csv -t plan -o new --categorical plan.1"))
    assert kinds["plan.1"] == "categorical"


def test_a_second_header_is_no_class(run):
    header, rows = customers(100, 0)[["city", "size", "plan"]].to_csv(index=False).split("\n", 1)
    Path("survey.csv").write_text(f"{header}\nResponse,Response,Response\n{rows}")
    assert "2 classes" in run("train survey.csv -t plan -o new")
    assert "left out line 2" in run.notes


def test_a_refusal_names_a_row_of_units(run):
    header, rows = Path("test.csv").read_text().split("\n", 1)
    Path("units.csv").write_text(f"{header}\n,,$,,,,\n{rows}")
    assert "if that holds units" in run("predict model units.csv", status=1)
