"""Reading a CSV file and inferring its columns, beside pandas: `python -m bench.reading`.

Both sides go from a path to columns of numbers and of strings:

- `pandas.read_csv` is told the separator, by default, and parses numbers as it reads.
- "Read" also finds the format, separator, header and footer, and each row's line. It gives strings.
- "Read and infer" adds `infer_schema`, which parses the numbers. It also does what pandas leaves
  for later: it finds the levels of categories, and the range and quartiles of numbers.
- "pandas, with levels and quartiles" adds that work to pandas' side, and so is like for like.

Words pick shapes. The row for adult needs the folder that FASTCLS_DATA names.
"""

import csv
import gzip
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fastcls.data.inference import infer_schema
from fastcls.data.options import ColumnKinds
from fastcls.data.table import Table
from fastcls.io import FileOptions, open_file

ROUNDS = 5


def _table(rows: int, numbers: int, categories: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    levels = np.array([f"level {i}" for i in range(50)], object)
    columns = {f"n{i}": rng.normal(size=rows).round(4) for i in range(numbers)}
    columns |= {f"c{i}": rng.choice(levels, rows) for i in range(categories)}
    return pd.DataFrame(columns | {"y": rng.choice(["no", "yes"], rows)})


def _pixels(rows: int, columns: int) -> pd.DataFrame:
    pixels = np.random.default_rng(0).integers(-500, 256, (rows, columns)).clip(0)
    return pd.DataFrame(pixels).add_prefix("p").assign(y=np.arange(rows) % 10)


def _texts(rows: int, words: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    vocabulary = [f"word{i}" for i in range(5000)] + ["so,", '"so"', "café", "end.\n"] * 50
    chosen = rng.choice(np.array(vocabulary, object), (rows, words))
    return pd.DataFrame({"text": list(map(" ".join, chosen)), "y": rng.choice(["a", "b"], rows)})


# The table, and how it is quoted.
SHAPES: dict[str, tuple[Callable[[], pd.DataFrame], int]] = {
    "narrow: 1,000,000 x 3": (partial(_table, 1_000_000, 1, 1), csv.QUOTE_MINIMAL),
    "mixed: 200,000 x 21": (partial(_table, 200_000, 12, 8), csv.QUOTE_MINIMAL),
    "quoted: 200,000 x 21": (partial(_table, 200_000, 12, 8), csv.QUOTE_ALL),
    "wide: 3,000 x 1,001": (partial(_table, 3000, 1000, 0), csv.QUOTE_MINIMAL),
    "wide, of integers: 5,000 x 1,001": (partial(_pixels, 5000, 1000), csv.QUOTE_MINIMAL),
    "very wide: 200 x 10,001": (partial(_table, 200, 10_000, 0), csv.QUOTE_MINIMAL),
    "texts: 30,000 of 100 words": (partial(_texts, 30_000, 100), csv.QUOTE_MINIMAL),
}


def _read(path: Path, target: str) -> Table:
    with open_file(str(path), FileOptions(), [target]) as file:
        return file.read(range(len(file.names)))


def _read_and_infer(path: Path, target: str) -> object:
    return infer_schema(_read(path, target), ColumnKinds(), None)


def _pandas_with_summary(path: Path) -> object:
    frame = pd.read_csv(path)
    numbers, strings = frame.select_dtypes("number"), frame.select_dtypes(exclude="number")
    # A text has no levels.
    levels = [own.astype("category") for name, own in strings.items() if name != "text"]
    return levels, numbers.size and np.quantile(numbers, [0, 0.25, 0.5, 0.75, 1], axis=0)


def _files(path: Path, words: list[str]) -> Iterator[tuple[str, str]]:
    """Write each chosen file to `path` in turn, and yield its title and its target."""
    for title, (make, quoting) in SHAPES.items():
        if not words or any(word in title for word in words):
            make().to_csv(path, index=False, quoting=quoting)
            yield title, "y"
    if (folder := os.environ.get("FASTCLS_DATA")) and (not words or "adult" in words):
        path.write_bytes(gzip.decompress(Path(folder, "adult_train.csv.gz").read_bytes()))
        yield "adult: 32,561 x 15", "income"


def _seconds(work: Callable[[], object]) -> tuple[float, float]:
    """Return the time by the clock, and that of all threads on the processor."""
    clock, processor = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - clock, time.process_time() - processor


def main() -> None:
    ratios = "Ratio, by the clock / CPU time"
    print(f"| Milliseconds | MB | Read | Read and infer | pandas | {ratios} "
          f"| pandas, with levels and quartiles | {ratios} |\n" + "|---" * 8 + "|")  # fmt: skip
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        for title, target in _files(path, sys.argv[1:]):
            ours = [partial(work, path, target) for work in (_read, _read_and_infer)]
            turns = [*ours, partial(pd.read_csv, path), partial(_pandas_with_summary, path)]
            best = np.min([list(map(_seconds, turns)) for _ in range(ROUNDS)], axis=0)
            cells = [f"{path.stat().st_size / 1e6:.1f}", *(f"{1e3 * s:.0f}" for s in best[:2, 0])]
            for peer in best[2:]:
                cells += [f"{1e3 * peer[0]:.0f}", "{:.2f} / {:.2f}".format(*best[1] / peer)]
            print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
