"""A saved model at work: `python -m bench.predictor`.

It times a new process up to its first prediction, beside one that only imports NumPy; then one row,
and batches from one thread and from sixteen.
"""

import compileall
import json
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import fastcls
from bench.estimators import generated

_ROUNDS, _THREADS, _BATCH = 21, 16, 2000
_PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
_FIRST_PREDICTION = "import fastcls; fastcls.Predictor.load({path!r}).predict({row})"


def _process(program: str) -> tuple[float, float]:
    """Return the seconds and the peak MB of a new Python process."""
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", f"{program}\n{_PEAK}"])
    return time.perf_counter() - start, int(peak) / 1024


def _rows_per_second(predictor: Any, batch: Any, threads: int) -> float:
    calls = 4 * _THREADS
    time.sleep(0.1)  # Otherwise the last round's threads would still have their share of the cores.
    with ThreadPoolExecutor(threads) as pool:
        start = time.perf_counter()
        list(pool.map(predictor.predict_proba, [batch] * calls))
        return calls * _BATCH / (time.perf_counter() - start)


def _measure(title: str, model: Any, row: Any, batch: Any, path: Path) -> None:
    model.save(path)
    programs = "import numpy", _FIRST_PREDICTION.format(path=str(path), row=ascii(row))
    rounds = [[_process(program) for program in programs] for _ in range(_ROUNDS)]
    (bare, bare_peak), (first, peak) = (
        map(statistics.median, zip(*own, strict=True)) for own in zip(*rounds, strict=True)
    )
    predictor = fastcls.Predictor.load(path)
    one_row = min(timeit.repeat(lambda: predictor.predict(row), number=500, repeat=7)) / 500
    speeds = [[_rows_per_second(predictor, batch, n) for n in (1, _THREADS)] for _ in range(5)]
    one, many = map(statistics.median, zip(*speeds, strict=True))
    print(
        f"| {title} | {path.stat().st_size / 2**20:.1f} | {1e3 * first:.0f} / {1e3 * bare:.0f} "
        f"| {peak - bare_peak:.1f} | {1e6 * one_row:.0f} | {one / 1e3:,.0f} / {many / 1e3:,.0f} |",
        flush=True,
    )


def main() -> None:
    compileall.compile_dir(Path(fastcls.__file__).parent, quiet=1)  # as pip does when it installs
    print("| Model | File, MB | First prediction / `import numpy`, ms | MB added | One row, us "
          "| Thousand rows a second, 1 / 16 threads |\n" + "| --- " * 6 + "|")  # fmt: skip
    table, labels = generated.table()
    texts, topics = generated.texts(4000)
    row = json.loads(table.iloc[0].to_json())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        _measure("Table", fastcls.TabularClassifier().fit(table, labels), row, table[:_BATCH], path)
        for title, model in (
            ("Texts", fastcls.TextClassifier()),
            ("Sequences", fastcls.SequenceClassifier(epochs=1, max_length=20)),
        ):
            _measure(title, model.fit(texts, topics), texts[0], texts[:_BATCH], path)


if __name__ == "__main__":
    main()
