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
ROUNDS = 3
# What a user would write in place of each command. Its arguments are the data and the model.
_READ = """
import sys, joblib, pandas
x = pandas.read_csv(sys.argv[1])
y = x.pop(x.columns[-1])
x = x.astype({name: "category" for name in x.select_dtypes(exclude="number")})
"""
SCRIPTS = {
    "train": """
from sklearn.ensemble import HistGradientBoostingClassifier
joblib.dump(HistGradientBoostingClassifier(random_state=0).fit(x, y), sys.argv[2])
""",
    "predict": """
model = joblib.load(sys.argv[2])
chances = pandas.DataFrame(model.predict_proba(x), columns=model.classes_)
chances.assign(prediction=chances.idxmax(axis=1)).to_csv(sys.argv[2] + ".csv", index=False)
""",
    "evaluate": """
from sklearn.metrics import classification_report
print(classification_report(y, joblib.load(sys.argv[2]).predict(x)))
""",
}
GENERATED = {"small": {"rows": 500}, "long": {"rows": 200_000}, "wide": {"numbers": 300}}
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


def speed(data: Path, scratch: Path, name: str) -> None:
    """Time each command and its script as whole processes, in alternating rounds."""
    from bench.estimators import generated

    package = find_spec("fastcls")
    assert package is not None and package.origin is not None
    compileall.compile_dir(Path(package.origin).parent, quiet=1)  # as pip did for the peers
    file, target, model = data / "adult_train.csv.gz", "income", scratch / "model"
    if name in GENERATED:
        x, y = generated.table(**GENERATED[name])
        file, target = scratch / "table.csv", "y"
        x.assign(y=y).to_csv(file, index=False)
    arguments: dict[str, tuple[str | Path, ...]] = {
        "train": (file, "-t", target, "-o", model),
        "predict": (model, file, "-o", scratch / "predictions.csv"),
        "evaluate": (model, file),
    }
    cells = []
    for command, script in SCRIPTS.items():
        ours = (*FASTCLS, command, *arguments[command])
        theirs = (sys.executable, "-c", _READ + script, file, scratch / "peer")
        rounds = [(_seconds(*ours), _seconds(*theirs)) for _ in range(ROUNDS)]
        cells.append(
            " / ".join(f"{statistics.median(own):.2f}" for own in zip(*rounds, strict=True))
        )
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def _seconds(*command: str | Path) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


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
    sets, timed = [*TABLES, *TEXTS], {f"speed-{name}": name for name in ("adult", *GENERATED)}
    known = ["memory", *timed, *sets]
    parser = ArgumentParser(prog="python -m bench.command_line", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(known)}")
    parts = parser.parse_args().parts or known
    if unknown := set(parts) - set(known):
        parser.error(f"no part is called {min(unknown)}")
    if not os.environ.get("FASTCLS_DATA"):
        parser.error("FASTCLS_DATA does not name the folder of data sets")
    data = Path(os.environ["FASTCLS_DATA"])
    with tempfile.TemporaryDirectory() as scratch:
        if "memory" in parts:
            memory(data, Path(scratch))
        for part in filter(parts.__contains__, timed):
            speed(data, Path(scratch), timed[part])
        for name in filter(parts.__contains__, sets):
            accuracy(data, Path(scratch), name)


if __name__ == "__main__":
    main()
