"""Fits contestants on tables, and merges the figures into the results and docs/accuracy.md."""

import argparse
import json
from importlib.metadata import version
from time import process_time
from typing import Any

import numpy as np
from sklearn.metrics import log_loss

import fastcls
from bench.estimators.contest import Figures
from bench.estimators.datasets import Split
from bench.machine import processor
from bench.paths import RESULTS
from bench.presets import report
from bench.presets.contestants import CONTESTANTS, PRESETS, index, read_table


def _score(model: Any, split: Split) -> Figures:
    start = process_time()  # On one thread this is the time waited, less any other program's turns.
    model.fit(split.x_train, split.y_train)
    seconds = process_time() - start
    probabilities = model.predict_proba(split.x_test)
    return {
        "log_loss": float(log_loss(split.y_test, probabilities, labels=model.classes_)),
        "accuracy": 100 * float(np.mean(model.classes_[probabilities.argmax(1)] == split.y_test)),
        "seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.presets", description=__doc__)
    parser.add_argument("tables", nargs="*", help="names in FASTCLS_DATA/tables; all by default")
    parser.add_argument("--only", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.tables if name not in index()]:
        parser.error(f"there is no table named {unknown[0]}; there are {', '.join(index())}")
    fastcls.set_num_threads(1)

    machine = f"{processor()} ({fastcls.config()['isa']}), one thread"
    stored: dict[str, Any] = {"machine": machine, "versions": {}, "results": {}}
    path = RESULTS / "presets" / "results.json"
    if path.exists() and (earlier := json.loads(path.read_text()))["machine"] == machine:
        stored = earlier
    stored["versions"] |= {name: version(name) for name in arguments.only if name not in PRESETS}
    path.parent.mkdir(parents=True, exist_ok=True)
    # A first fit pays for imports, which are no part of any table's time.
    fastcls.TabularClassifier(progress=False).fit(np.arange(20.0)[:, None], [0, 1] * 10)
    for table in map(read_table, arguments.tables or index()):
        for name in arguments.only:
            figures = _score(*CONTESTANTS[name](table))
            print(table.name, name, *(f"{k} {v:.4g}" for k, v in figures.items()), flush=True)
            stored["results"].setdefault(table.name, {})[name] = figures
            path.write_text(json.dumps(stored, indent=1) + "\n")
    print(report.write(stored))


if __name__ == "__main__":
    main()
