"""Records accuracy and times in bench/results/pretrained, and reports them in the manual."""

import argparse
import json
from importlib.metadata import version
from pathlib import Path
from statistics import mean
from time import process_time
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import fastcls
from bench.cli import positive
from bench.machine import processor, usable_cores
from bench.pretrained import report
from bench.pretrained.contestants import CONTESTANTS, DATA_SETS
from bench.pretrained.race import race


def _record(name: str, figures: dict[str, Any]) -> None:
    """Each row has a file of its own, so that rows can run side by side."""
    report.FOLDER.mkdir(parents=True, exist_ok=True)
    figures["machine"] = f"{processor()} ({fastcls.config()['isa']})"
    (report.FOLDER / f"{name}.json").write_text(json.dumps(figures, indent=1) + "\n")
    print(name, figures, flush=True)


def _score(name: str, contestant: str, keep: Path | None) -> dict[str, Any]:
    data, accuracies, times = DATA_SETS[name], [], []
    for seed in range(data.seeds):
        split, model = data.split(seed), CONTESTANTS[contestant][1](data.encoder, seed)
        with threadpool_limits(1):
            start = process_time()  # On one thread, this is the wait on an idle machine.
            model.fit(split.x_train, split.y_train)
            times.append(process_time() - start)
            if keep and hasattr(model, "save"):
                model.save(keep / f"{name}-{contestant}.fastcls")
            accuracies.append(100 * float(np.mean(model.predict(split.x_test) == split.y_test)))
    return {"accuracy": mean(accuracies), "seconds": mean(times)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.pretrained", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    accuracy = commands.add_parser("accuracy", help="fit and score on one thread")
    accuracy.add_argument("--sets", nargs="+", choices=DATA_SETS, default=list(DATA_SETS))
    accuracy.add_argument("--only", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    accuracy.add_argument("--keep", type=Path, help="a folder to save fastcls's models in")
    steps = commands.add_parser("race", help="time steps of fine-tuning beside transformers")
    steps.add_argument("--rounds", type=positive, default=5)
    steps.add_argument("--steps", type=positive, default=8, help="in each round")
    steps.add_argument("--threads", type=positive, default=usable_cores())
    commands.add_parser("report", help="write the tables and the chart of docs/pretrained.md")
    arguments = parser.parse_args()

    if arguments.command == "accuracy":
        fastcls.set_num_threads(1)
        for name in arguments.sets:
            for contestant in arguments.only:
                _record(f"{name}-{contestant}", _score(name, contestant, arguments.keep))
    elif arguments.command == "race":
        sizes = {name: getattr(arguments, name) for name in ("rounds", "steps", "threads")}
        versions = {name: version(name) for name in ("transformers", "torch")}
        _record("race", {"results": race(**sizes), "versions": versions} | sizes)
    else:
        print(report.write())


if __name__ == "__main__":
    main()
