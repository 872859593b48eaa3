"""Tables for the tests of the commands, and ways to run a command and read what it wrote."""

import io
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from fastcls.cli import main


def customers(rows, seed):
    """A table whose plan follows from the city and the income."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": [f"{number:05}" for number in range(rows)],
            "city": random.choice(["Oslo", "New York", "NA"], rows),
            "income": random.normal(3000, 900, rows).round(2),
            "size": random.choice(["small", "medium", "big"], rows),
            "floor": random.integers(1, 5, rows),
            "joined": pd.Timestamp(2024, 1, 1)
            + pd.to_timedelta(random.integers(0, 700, rows), "D"),
        }
    )
    score = frame["income"] + 900 * (frame["city"] == "Oslo") + random.normal(0, 200, rows)
    return frame.assign(plan=np.where(score > 3400, "premium", "basic"))


def reviews(rows, labels):
    """Texts in which one word gives the label away, except in a tenth of the rows."""
    random = np.random.default_rng(0)
    kinds = random.integers(0, len(labels), rows)
    texts = [f"<b>it's</b> clue{kind} of {random.integers(999)}, I think" for kind in kinds]
    kinds[::10] = (kinds[::10] + 1) % len(labels)
    return pd.DataFrame({"text": texts, "label": np.array(labels)[kinds]})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    customers(600, 0).to_csv(folder / "train.csv", index=False)
    customers(200, 1).to_csv(folder / "test.csv", index=False)
    assert main(["train", f"{folder}/train.csv", "-t", "plan", "-o", f"{folder}/model"]) == 0
    return folder


@pytest.fixture
def run(trained, tmp_path, monkeypatch, capsys):
    """Run a command beside train.csv, test.csv and a model; return its output or its error."""
    for file in trained.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    monkeypatch.chdir(tmp_path)

    def run(command, *more, status=0):
        capsys.readouterr()
        actual = main([*command.split(), *more])
        out, run.notes = capsys.readouterr()
        assert actual == status, run.notes
        if status:
            assert run.notes.splitlines()[-1].startswith("error: ")
        return run.notes if status else out

    return run


def frame_of(output):
    return pd.read_csv(
        io.StringIO(output), keep_default_na=False, dtype={"id": str, "prediction": str}
    )


def probabilities_in(output):
    return frame_of(output).filter(like="probability_").to_numpy()


def kinds_in(output):
    return dict(line.split()[:2] for line in output.split("\n\n")[1].splitlines()[1:])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        with open(path, encoding="utf-8") as file:
            self.feed(file.read())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts += [text.strip()] if text.strip() else []
