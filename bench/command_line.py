"""The `fastcls` command as a whole process: its time, its memory and its accuracy.

The data sets are read from the folder that FASTCLS_DATA names.
"""

import compileall
import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path

FASTCLS = (sys.executable, "-m", "fastcls")
ROUNDS = 7
BOOSTING = """
import sys, joblib, pandas
from sklearn.ensemble import HistGradientBoostingClassifier
x = pandas.read_csv(sys.argv[1])
y = x.pop("income")
x = x.astype({name: "category" for name in x.select_dtypes(exclude="number")})
joblib.dump(HistGradientBoostingClassifier(random_state=0).fit(x, y), sys.argv[2])
"""
# Each set's target. None is the last column of a file with no header.
TABLES = {
    "diabetes": None,
    "adult": "income",
    "credit_g": "class",
    "hypothyroid": "Class",
    "titanic": "survived",
    "penguins": "species",
    "car": "class",
    "letter": "letter",
    "telco": "Churn",
    "mnist5k": "label",
}
TEXTS = {"names": None} | dict.fromkeys(("trec", "sst2", "banking77", "waimai_zh"), "label")


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def speed(data: Path, scratch: Path) -> None:
    """Time whole processes in alternating rounds."""
    package = find_spec("fastcls")
    assert package is not None and package.origin is not None
    compileall.compile_dir(Path(package.origin).parent, quiet=1)  # as pip did for the peers
    adult, model = data / "adult_train.csv.gz", scratch / "model"
    commands: dict[str, tuple[str | Path, ...]] = {
        "fastcls --help": (*FASTCLS, "--help"),
        "fastcls train on adult": (*FASTCLS, "train", adult, "-t", "income", "-o", model),
        "pandas + HistGradientBoosting": (sys.executable, "-c", BOOSTING, adult, model),
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            start = time.perf_counter()
            run(*command)
            seconds[name].append(time.perf_counter() - start)
    for name, times in seconds.items():
        print(f"{name:30} {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})")


def memory(data: Path, scratch: Path) -> None:
    """Pipe adult's rows through `predict` again and again, each with an id of its own to keep."""
    adult, model = data / "adult_train.csv.gz", scratch / "model"
    run(*FASTCLS, "train", adult, "-t", "income", "-o", model)
    header, *rows = gzip.decompress(adult.read_bytes()).splitlines(keepends=True)
    peaks = []
    for count in (500_000, 5_000_000):
        command = (*FASTCLS, "predict", str(model), "-", "--keep", "id")
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        assert process.stdin is not None
        with process.stdin as pipe:
            pipe.write(b"id," + header)
            pipe.writelines(b"%d,%b" % row for row in enumerate(islice(cycle(rows), count)))
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise subprocess.CalledProcessError(status, command)
        peaks.append(usage.ru_maxrss / 1024)
        print(f"predict {count:9,} rows: {time.perf_counter() - start:5.1f} s, {peaks[-1]:.0f} MB")
    print(f"memory ratio: {peaks[1] / peaks[0]:.2f}")


def accuracy(data: Path, scratch: Path, name: str) -> None:
    """Compare the three commands with the estimator on the frame that pandas reads."""
    # A child's peak memory starts at its parent's, so `memory` runs before these are loaded.
    import pandas as pd
    from sklearn.model_selection import train_test_split

    import fastcls

    target = (TABLES | TEXTS)[name]

    def read(path: Path) -> pd.DataFrame:
        header = 0 if target else None
        return pd.read_csv(path, header=header, keep_default_na=False, na_values=[""])

    paths = [data / f"{name}_{part}.csv.gz" for part in ("train", "test")]
    if not paths[0].exists():
        whole = read(data / f"{name}.csv.gz")
        labels = whole[target or whole.columns[-1]]
        parts = train_test_split(whole, test_size=0.25, random_state=0, stratify=labels)
        paths = [scratch / "train.csv", scratch / "test.csv"]
        for part, path in zip(parts, paths, strict=True):
            part.to_csv(path, index=False, header=bool(target))

    model = scratch / "model"
    flag = f"--target={target}" if target else "--no-header"
    run(*FASTCLS, "train", paths[0], flag, "-o", model)
    scores = json.loads(run(*FASTCLS, "evaluate", model, paths[1], "--json"))
    predictions = run(*FASTCLS, "predict", model, paths[1]).splitlines()[1:]

    train, test = map(read, paths)
    y_train, y_test = (frame.pop(target or frame.columns[-1]) for frame in (train, test))
    if not len(predictions) == scores["rows"] == len(test):
        raise AssertionError(f"{name}: the commands did not see {len(test)} rows")
    estimator = (fastcls.TabularClassifier if name in TABLES else fastcls.TextClassifier)()
    x_train, x_test = (frame.squeeze(axis=1) for frame in (train, test))
    expected = estimator.set_params(random_state=0).fit(x_train, y_train).score(x_test, y_test)
    print(f"{name:12} command {scores['accuracy']:.2%}  estimator {expected:.2%}", flush=True)


def main() -> None:
    sets = [*TABLES, *TEXTS]
    parser = ArgumentParser(prog="python -m bench.command_line", description=__doc__)
    parser.add_argument("parts", nargs="*", help="speed, memory or a set's name; default: all")
    parts = parser.parse_args().parts or ["speed", "memory", *sets]
    if unknown := set(parts) - {"speed", "memory", *sets}:
        parser.error(f"no part is called {min(unknown)}; the sets are {', '.join(sets)}")
    if not os.environ.get("FASTCLS_DATA"):
        parser.error("FASTCLS_DATA does not name the folder of data sets")
    data = Path(os.environ["FASTCLS_DATA"])
    with tempfile.TemporaryDirectory() as scratch:
        for part in (speed, memory):
            if part.__name__ in parts:
                part(data, Path(scratch))
        for name in filter(parts.__contains__, sets):
            accuracy(data, Path(scratch), name)


if __name__ == "__main__":
    main()
