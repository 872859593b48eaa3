"""`fastcls demo`: the other commands, on data that scikit-learn ships."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from fastcls.cli.terminal import say
from fastcls.files import atomic_write


def demo(folder: Path, run: Callable[[Sequence[str]], int]) -> None:
    """Write the digits as two CSV files in `folder`, and show and `run` the commands on them."""
    digits = load_digits()
    table = np.column_stack((digits.data, digits.target))
    header = ",".join([*digits.feature_names, "digit"])
    folder.mkdir(parents=True, exist_ok=True)
    train, test, model, report = (
        str(folder / f"digits{end}") for end in ("_train.csv", "_test.csv", ".model", ".html")
    )
    parts = train_test_split(table, test_size=0.25, random_state=0, stratify=digits.target)
    for path, part in zip((train, test), parts, strict=True):
        with atomic_write(path) as file:
            np.savetxt(file, part, "%d", ",", header=header, comments="")
    for command in (
        ["train", train, "--target", "digit", "-o", model],
        ["evaluate", model, test, "--report", report],
    ):
        say(f"$ fastcls {shlex.join(command)}")
        run(command)
        say()
    say("Open that page in a browser.")
