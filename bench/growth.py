"""The estimators on generated inputs, and on ten times as much: `python -m bench.growth`.

Each contestant runs in a new process, which needs Linux to tell its peak memory.
"""

import multiprocessing
import warnings
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import fastcls
from bench.estimators import generated, peers
from bench.estimators.contest import seconds_of

# For each kind of input: the estimator, its peers, and the usual sizes.
KINDS: dict[str, tuple[str, list[str], dict[str, int]]] = {
    "table": (
        "TabularClassifier",
        ["HistGradientBoosting"],
        {"rows": 20_000, "numbers": 12, "categories": 4, "levels": 50, "classes": 3},
    ),
    "texts": (
        "TextClassifier",
        ["LinearSVC", "LogisticRegression"],
        {"rows": 4000, "words": 20, "classes": 10},
    ),
    "sequences": ("SequenceClassifier", [], {"rows": 1000, "words": 10}),
}
_PART = 100  # rows in a call of partial_fit


def _megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def _measure(kind: str, sizes: dict[str, int], name: str) -> str:
    warnings.simplefilter("ignore")  # the peers keep their defaults
    x, y = getattr(generated, kind)(**sizes)
    model: Any
    if name == KINDS[kind][0]:
        model = getattr(fastcls, name)(random_state=0, progress=False)
    else:
        model = (peers.for_table(x, y, 0) if kind == "table" else peers.for_texts(x, 0))[name]
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _megabytes("VmRSS")
    fit, predict = seconds_of(lambda: model.fit(x, y)), seconds_of(lambda: model.predict(x))
    cell = f"{fit:.2f} / {predict:.3f} / {_megabytes('VmHWM') - before:.0f}"
    if name == KINDS[kind][0]:
        parts = [slice(start, start + _PART) for start in range(0, 10 * _PART, _PART)]
        seconds = seconds_of(lambda: [model.partial_fit(x[part], y[part]) for part in parts])
        cell += f" | {1e3 * seconds / len(parts):.1f}"
    return cell


def main() -> None:
    parser = ArgumentParser(prog="python -m bench.growth", description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("sizes", nargs="*", help="usual, or a size to multiply; default: all")
    arguments = parser.parse_args()
    ours, others, usual = KINDS[arguments.kind]
    heads = ["Input", ours, "`partial_fit`, ms", *others]
    print(f"| {' | '.join(heads)} |\n{'| --- ' * len(heads)}|")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for size in arguments.sizes or ["usual", *usual]:
            changed = usual if size == "usual" else {size: 10 * usual[size]}
            title = ", ".join(f"{count:,} {name}" for name, count in changed.items())
            jobs = [
                pool.submit(_measure, arguments.kind, usual | changed, name)
                for name in (ours, *others)
            ]
            print(f"| {title} | {' | '.join(job.result() for job in jobs)} |", flush=True)


if __name__ == "__main__":
    main()
