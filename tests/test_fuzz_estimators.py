"""Model files with a valid checksum but spoiled contents, and odd texts."""

import random
from pathlib import Path

import numpy as np
import pytest
from spoiling import places, save_with, spoiled

from fastcls.estimators import TextClassifier, load
from fastcls.predictor.model import Model

SAVED = Path(__file__).parent / "saved"


def in_format_2(kind):
    return Model.load(SAVED / f"{kind}.fastcls").state()


@pytest.mark.parametrize("kind", ["tabular", "text", "sequence"])
def test_a_spoiled_model_predicts_or_raises_value_error(kind, tmp_path):
    whole, rng, file = in_format_2(kind), random.Random(0), tmp_path / "model"
    refused, paths = 0, list(places(whole))
    for path in rng.choices(paths, k=200):
        save_with(whole, path, lambda value: spoiled(value, rng), file)
        try:
            model = load(file)
            probabilities = model.predict_proba(whole["record"]["metadata"]["rows"])
        except ValueError:
            refused += 1
        except TypeError as error:  # a whole model, but no longer one of characters
            assert "X has a string" in str(error), path
        else:
            assert probabilities.shape[1] == len(model.classes_), path
            assert np.isfinite(probabilities).all(), path
    assert 0 < refused < 200


def find(whole, part, type_):
    return part, [node["type"] for node in whole[part]].index(type_), "options"


@pytest.mark.parametrize(
    ("kind", "path", "value"),
    [
        ("sequence", ("encoding", "tokens"), ["a"]),
        ("sequence", ("encoding", "max_length"), 0),
        ("tabular", (("layers", "expand"), "hot"), 10**9),
        ("tabular", (("layers", "expand"), "places"), np.array([0, 1, 2**30, -1])),
        ("tabular", (("layers", "mean"), "members"), 3),
        ("tabular", (("steps", "reorder"), "order"), np.zeros(8, np.int64)),
        ("tabular", (("steps", "indicators"), "scales"), np.ones(3, np.float32)),
        ("tabular", ("encoding", "schema", "columns", 0, "detail"), 1),
        ("text", ("decision", "temperature"), -1),
        ("text", ("decision", "classes"), np.arange(50)),
        ("text", ("record", "validation"), {}),
        ("text", ("record", "history", "step"), b"x"),
        ("text", ("record", "settings", "epochs"), -1),
        ("text", ("layers", 0, "inputs"), ["rows"]),
    ],
)
def test_parts_that_do_not_fit_are_refused_by_load(kind, path, value, tmp_path):
    whole = in_format_2(kind)
    path = (*find(whole, *path[0]), path[1]) if isinstance(path[0], tuple) else path
    save_with(whole, path, lambda _: value, tmp_path / "edited")
    with pytest.raises(ValueError, match="edited' is not a whole classifier"):
        load(tmp_path / "edited")


def test_keys_that_would_crowd_the_index_are_refused(tmp_path):
    crowd = {"keys": np.arange(1, 2**13, 2), "weights": np.ones(2**12, np.float32)}
    path = "encoding", "vocabulary"
    save_with(in_format_2("text"), path, lambda own: own | crowd, tmp_path / "model")
    with pytest.raises(ValueError, match="not hashes"):
        load(tmp_path / "model")


def test_odd_texts_give_probabilities_that_do_not_depend_on_their_batch():
    rng = random.Random(0)
    pieces = [
        "",
        " ",
        "\0",
        "\r\n",
        "\ud800",
        "\U0010ffff",
        "\ufdfa",
        "\u0301",
        "ß",
        "好",
        "a" * 300,
    ]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(8))) for _ in range(100)]
    model = TextClassifier(random_state=0).fit(texts[:50], np.arange(50) % 2)
    together = model.predict_proba(texts)
    np.testing.assert_allclose(together.sum(1), 1, atol=1e-6)
    np.testing.assert_allclose([model.predict_proba(t)[0] for t in texts], together, atol=1e-6)
