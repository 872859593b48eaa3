"""How the files here were made. It runs on commit b7b898e, which wrote format 1, and on no other.

Later versions must open these files, so replace none. `expected.pickle` holds, in the standard
library's types, each model's input rows and the probabilities that b7b898e gave for them by the
route that trained it.
"""

import datetime as dt
import pickle
import tempfile
import uuid
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import joblib
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from fastcls import SequenceClassifier, TabularClassifier, TextClassifier
from fastcls.cli import main
from fastcls.cli.model import Model
from fastcls.estimators.sequence import SequenceLearner
from fastcls.estimators.tabular import TabularLearner
from fastcls.preprocessing import TableEncoder

FOLDER = Path(__file__).parent
rng = np.random.default_rng(0)
expected = {}

TEXTS = ["good “tea”", "it\u2019s bad", "好吃", "BAD tea", "so good", "ça va"] * 8
MOODS = ["up", "down", "up", "down", "up", "flat"] * 8
NEW_TEXTS = ["good", "it's BAD", "it\u2019s “bad”", "好吃 tea", "", None]


def tabular(**options):
    return TabularClassifier(**{"hidden_sizes": [4], "members": 2, "random_state": 0} | options)


def sequence(**options):
    return SequenceClassifier(embedding_size=3, hidden_size=4, random_state=0, **options)


def record(name, model, rows):
    """`rows` is a list, or a dict of columns, which is given to the model as a frame."""
    X = pd.DataFrame(rows) if isinstance(rows, dict) else rows
    expected[name] = {
        "rows": rows,
        "probabilities": model.predict_proba(X).tolist(),
        "classes": [(type(label).__name__, str(label)) for label in model.classes_],
    }


def save(name, model, rows):
    model.save(FOLDER / f"{name}.fastcls", {"owner": name, "version": (1, 2)})
    record(name, model, rows)


def mixed(rows):
    """A column of each kind, and labels that depend on several of them."""
    X = {
        "id": list(range(rows)),
        "age": [None if i % 9 == 0 else int(a) for i, a in enumerate(rng.integers(18, 80, rows))],
        "city": rng.choice(["Paris", "paris", "ROME ", "東京", None], rows).tolist(),
        "member": (rng.random(rows) < 0.5).tolist(),
        "size": rng.choice(["small", "medium", "big"], rows).tolist(),
        "day": [f"2024-{1 + i % 12:02}-{1 + i % 28:02}" for i in range(rows)],
        "wait": [dt.timedelta(minutes=int(m)) for m in rng.integers(90, size=rows)],
        "floor": rng.integers(3, size=rows).tolist(),
        "same": ["x"] * rows,
        "secret": rng.random(rows).tolist(),
    }
    score = np.array(X["member"]) + (np.array(X["city"]) == "Paris") + rng.normal(0, 0.4, rows)
    return X, np.array(["low", "mid", "high"])[np.digitize(score, [0.4, 1.2])]


MIXED = {
    "ordinal": {"size": ["small", "medium", "big"]},
    "categorical": ["floor"],
    "drop": ["secret"],
}


def head(columns, count=12):
    return {name: values[:count] for name, values in columns.items()}


def tables():
    X, y = mixed(240)
    rows = head(X) | {"city": ["Paris", "paris", "PARIS", "ROME ", "ROME", "Oslo"] * 2}
    model = tabular(**MIXED, hidden_sizes=[5, 3], class_weight={"low": 2}, dropout=0.1)
    save("table_frame", model.fit(pd.DataFrame(X), y), rows)
    save("table_fit_then_partial", model.partial_fit(pd.DataFrame(X), y), rows)
    model = tabular(**MIXED)
    for weight in (1, 3):
        model.partial_fit(pd.DataFrame(X), y, sample_weight=np.full(len(y), weight))
    save("table_partial", model, rows)

    x = rng.normal(size=(120, 70)).round(2)
    x[::7, 1] = np.nan
    save("table_array", tabular().fit(x[:, :3], x[:, 0] > 0), x[:8, :3].tolist())
    save("table_wide", tabular().fit(x, x[:, 0] > 0), x[:4].tolist())
    save("table_multilabel", tabular().fit(x[:, :3], x[:, 2:5] > 0), x[:8, :3].tolist())

    price, shop = rng.integers(60, size=5000), rng.integers(70, size=5000)
    X = {"price": (price / 2).tolist(), "shop": [f"s{i}" for i in shop]}
    X["shop"][-1] = "rare"
    y = price % 2 + shop % 2 + rng.normal(0, 0.5, 5000) > 1
    model = tabular().fit(pd.DataFrame(X), y)
    assert model._features.exact
    assert model._features.large.size
    rows = {"price": [*X["price"][:6], 0.25, None], "shop": [*X["shop"][:6], "new", None]}
    save("table_effects", model, rows)

    classes = np.arange(330) % 66
    X = {"shop": [f"s{c}" for c in classes], "note": ["ab", "ba", "b"] * 110}
    model = tabular(text=["note"], hidden_sizes=[2], members=1, epochs=5).fit(
        pd.DataFrame(X), classes
    )
    save("table_classes", model, head(X, 3))

    X = {"title": TEXTS, "body": ["yes", "no", "no no"] * 16}
    model = tabular(text=["title", "body"]).fit(pd.DataFrame(X), MOODS)
    save("table_texts", model, {"title": NEW_TEXTS, "body": X["body"][:6]})

    start = dt.datetime(2024, 3, 1, tzinfo=ZoneInfo("America/New_York"))
    X = {"when": [start + dt.timedelta(hours=7 * i + 1) for i in range(200)]}
    X["written"] = [
        (moment - dt.timedelta(days=i)).isoformat() for i, moment in enumerate(X["when"])
    ]
    model = tabular().fit(pd.DataFrame(X), [moment.hour < 12 for moment in X["when"]])
    save("table_zoned", model, {name: values[::20] for name, values in X.items()})


def tagged():
    """Labels, column names and settings of the types that format 1 wrote as tagged tuples."""
    x = rng.normal(size=(40, 2)).round(2)
    noon = pd.Timestamp("2024-01-31 12:00:00.5", tz="Europe/Oslo")
    day = pd.Timedelta(days=1)
    frequencies = [
        "Y",
        "Y-JUN",
        "Q",
        "Q-MAR",
        "M",
        "2M",
        "W",
        "W-WED",
        "D",
        "h",
        "min",
        "s",
        "ms",
        "us",
        "ns",
    ]
    for name, labels in {
        "interval": list(pd.cut([0.0, 1.0], 2)),
        "period": [pd.Period("2024-01"), pd.Period("2024-02")],
        "timestamp": [noon, noon + day],
        "date": [dt.date(2024, 1, 31), dt.date(2024, 2, 1)],
        "time": [dt.time(9), dt.time(17, 30)],
        "duration": [-day / 7, day],
        "decimal": [Decimal("1.10"), Decimal(2)],
    }.items():
        y = np.fromiter((labels[int(v > 0)] for v in x[:, 0]), object)
        model = tabular(hidden_sizes=[2], epochs=2, class_weight={labels[0]: 2}).fit(x[:, :1], y)
        save(f"labels_{name}", model, x[:4, :1].tolist())
    names = [dt.date(2024, 1, 31), ("a", 1)]
    model = tabular(numerical=names[:1]).fit(pd.DataFrame(x, columns=names), x[:, 0] > 0)
    save("names_dates", model, dict(zip(names, x[:4].T.tolist(), strict=True)))
    names = [
        *(
            pd.Period(when, f)
            for f in frequencies
            for when in ("2024-11-05 06:07:08", "1969-02-03")
        ),
        pd.Interval(1, 2, "both"),
        pd.Interval(noon, noon + day, "left"),
        pd.Interval(-day / 7, day, "neither"),
    ]
    x = rng.integers(2, size=(40, len(names)))
    frame = pd.DataFrame(x, columns=pd.Index(names, dtype=object))
    save("names_pandas", tabular(hidden_sizes=[2], epochs=2).fit(frame, x[:, 0]), x[:4].tolist())
    expected["names_pandas"]["names"] = list(map(str, names))


def texts():
    model = TextClassifier(random_state=0).fit(TEXTS, MOODS)
    save("text", model, NEW_TEXTS)
    model.partial_fit(["vile brew", "fine brew"] * 4, ["down", "up"] * 4)
    save("text_grown", model, [*NEW_TEXTS, "vile"])
    model = TextClassifier(random_state=0).fit(["ab", "ba", "b"] * 66, np.arange(198) % 66)
    save("text_classes", model, ["ab", "b", ""])
    y = np.array([[mood == "up", "tea" in text] for text, mood in zip(TEXTS, MOODS, strict=True)])
    save("text_multilabel", TextClassifier(random_state=0).fit(TEXTS, y), NEW_TEXTS)


def sequences():
    for cell in ("rnn", "gru", "lstm"):
        save(f"sequence_{cell}", sequence(cell=cell).fit(TEXTS, MOODS), NEW_TEXTS)
    model = sequence(num_layers=2, max_length=5).fit(TEXTS, MOODS)
    save("sequence_layers", model.partial_fit(TEXTS, MOODS), NEW_TEXTS)
    model = sequence().fit([text.split() for text in TEXTS], MOODS)
    save("sequence_words", model, [["so", "good"], ["BAD", "new", "a"], ["so good"], []])
    model = sequence().fit([[1, 2, 3], [3, 2], [7]] * 16, [0, 1, 2] * 16)
    save("sequence_numbers", model, [[1, 2], [7, 9, 3], []])


def command(name, train, rows, *flags, header=True):
    """Train and predict by command. The probabilities are taken before they are rounded."""
    path, seen, probabilities = FOLDER / f"{name}.fastcls", [], Model.probabilities
    Model.probabilities = lambda *both: seen.append(probabilities(*both)) or seen[-1]
    with tempfile.TemporaryDirectory() as folder:
        for file, lines in (("train.csv", train), ("new.csv", rows)):
            Path(folder, file).write_text("\n".join(lines) + "\n", "utf-8")
        target = ["-t", "y"] if header else ["--no-header"]
        assert main(["train", f"{folder}/train.csv", "-o", str(path), *target, *flags]) == 0
        assert main(["predict", str(path), f"{folder}/new.csv"]) == 0
    Model.probabilities = probabilities
    expected[name] = {
        "csv": "\n".join(rows) + "\n",
        "probabilities": np.concatenate(seen).tolist(),
        "classes": [("str", label) for label in Model.load(path).classes],
    }


def commands():
    # The commands have no flags for sizes, and these files should be small.
    TabularLearner.__init__.__kwdefaults__.update(hidden_sizes=[4], members=2)
    SequenceLearner.__init__.__kwdefaults__.update(embedding_size=3, hidden_size=4)

    header = "age;weight;price;share;day;city;score;size;member;note;y"
    lines = []
    for i in range(200):
        age, city = rng.integers(18, 80), rng.choice(["Paris", "paris", "ROME ", "Rome", "N/A"])
        cells = [
            -999 if i % 9 == 0 else age,
            f"{rng.integers(40, 99)},{i % 9}",
            f"€1.{rng.integers(100, 999)},50",
            f"{i % 50}%",
            f"{1 + i % 28:02}/{1 + i % 12:02}/2024",
            city,
            "high" if i % 11 == 0 else i % 30,
            rng.choice(["small", "Big"]),
            rng.choice(["TRUE", "false"]),
            ["it\u2019s ok", "no"][i % 2],
            "yes" if (age > 50) ^ (city.lower() == "paris") else "no",
        ]
        lines.append(";".join(map(str, cells)))
    rows = [
        *lines[9:17],
        "-999;1.234;€1.234;5%;01/02/2024;PARIS;none;BIG;True;it's OK;no",
        ";;;;03/04/2024; rome;;small;;;no",
        "30;55,5;€2,5;7,5%;05/06/2024;Oslo;3;big;FALSE;IT\u2019S  ok;no",
    ]
    flags = "--missing", "-999", "--numeric", "score", "--text", "note"
    flags += "--ordinal", "size=small,big", "--decimal", "comma"
    command("command_table", [header, *lines], [header, *rows], *flags)

    lines = [f"{i % 17}.5,{'aAb'[i % 3]},{i % 4},{'no' if i % 3 else 'yes'}" for i in range(90)]
    rows = ["1.5,a,0", "2.5,A,1", "3,B,7", ",b,2"]
    flags = "--spellings", "keep", "--categorical", "3"
    command("command_no_header", lines, rows, *flags, header=False)

    lines = ["text,y", *(f"{text},{mood}" for text, mood in zip(TEXTS, MOODS, strict=True))]
    rows = ["id,text", *(f"1,{text}" for text in [*NEW_TEXTS[:5], " so  good ", "N/A", "“tea”"])]
    for kind in ("text", "sequence", "tokens"):
        command(f"command_{kind}", lines, rows, "--kind", kind)

    TabularLearner.__init__.__kwdefaults__.update(hidden_sizes=None, members=None)


def dump(name, obj):
    (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(obj, 4))


def pickles():
    X, y = mixed(120)
    X["note"] = ["ab", "ba", "b"] * 40
    frame, rows, options = pd.DataFrame(X), head(X, 6), MIXED | {"text": ["note"]}
    table = tabular(**options, random_state=np.random.RandomState(0))
    search = GridSearchCV(sequence(epochs=2), {"cell": ["rnn", "gru"]}, cv=2)
    labels = [list(uuid.SafeUUID)[["up", "down", "flat"].index(mood)] for mood in MOODS]
    for name, model, new in [
        ("pickled_table", table.fit(frame, y), rows),
        ("pickled_text", TextClassifier(random_state=0).fit(TEXTS, MOODS), NEW_TEXTS),
        ("pickled_sequence", sequence(cell="lstm").fit(TEXTS, MOODS), NEW_TEXTS),
        ("pickled_enum", TextClassifier(random_state=0).fit(TEXTS, labels), NEW_TEXTS),
        ("pickled_partial", tabular(**options).partial_fit(frame, y).partial_fit(frame, y), rows),
        ("pickled_search", search.fit(TEXTS, MOODS), NEW_TEXTS),
    ]:
        dump(name, model)
        record(name, model, new)
    more = pickle.loads((FOLDER / "pickled_partial.pickle").read_bytes())
    record("pickled_partial_then_more", more.partial_fit(pd.DataFrame(rows), y[:6]), rows)
    expected["pickled_partial_then_more"]["labels"] = y[:6].tolist()
    dump("pickled_unfitted", [tabular(**options), TextClassifier(epochs=3), TableEncoder(drop=[0])])

    encoder = TableEncoder(**options, sparse_output=False).fit(frame)
    dump("pickled_encoder", encoder)
    expected["pickled_encoder"] = {
        "rows": rows,
        "features": encoder.transform(pd.DataFrame(rows)).tolist(),
        "names": encoder.get_feature_names_out().tolist(),
    }
    pipeline = make_pipeline(TableEncoder(**options), LogisticRegression()).fit(frame, y)
    dump("pickled_pipeline", pipeline)
    record("pickled_pipeline", pipeline, rows)

    grown = TextClassifier(random_state=0).fit(TEXTS, MOODS).partial_fit(["vile"], ["down"])
    record("joblib_text", grown, [*NEW_TEXTS, "vile"])
    both = {"table": table, "again": table, "text": grown, "array": np.arange(3)}
    both["objects"] = np.fromiter([grown], object)
    joblib.dump(both, FOLDER / "plain.joblib")
    joblib.dump(both, FOLDER / "compressed.joblib", compress=3)


if __name__ == "__main__":
    for make in (tables, tagged, texts, sequences, commands, pickles):
        make()
    dump("expected", expected)
