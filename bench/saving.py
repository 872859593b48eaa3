"""Saving and loading beside PyTorch and joblib: `python -m bench.saving`.

`fastcls.save` flushes a draft to disk and renames it. So a peer's save is timed twice: as people
write it, and through the same `atomic_write`.
"""

import statistics
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch

import fastcls
from bench.estimators import generated, peers
from fastcls.files import atomic_write

# The number of tensors, and of floats in each.
STATE_DICTS = {
    "6 tensors, 24 KB": (6, 1000),
    "2,000 tensors, 2 MB": (2000, 250),
    "20 tensors, 20 MB": (20, 250_000),
    "20 tensors, 200 MB": (20, 2_500_000),
}


def _milliseconds(work: Callable[[], object]) -> str:
    once = timeit.timeit(work, number=1)
    times = timeit.repeat(work, number=1, repeat=int(np.clip(0.3 / once, 3, 50)))
    return f"{1e3 * statistics.median(times):.3g}"


def _row(
    title: str,
    folder: Path,
    save: Callable[[Path], None],
    load: Callable[[Path], object],
    peer_save: Callable[[Any], object],
    peer_load: Callable[[Path], object],
) -> None:
    def flushed(path: Path) -> None:
        with atomic_write(path) as file:
            peer_save(file)

    ours, theirs = folder / "ours", folder / "theirs"
    turns = (save, ours), (peer_save, theirs), (flushed, theirs), (load, ours), (peer_load, theirs)
    cells = [_milliseconds(partial(work, path)) for work, path in turns]
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def _state_dicts(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for title, (count, size) in STATE_DICTS.items():
        arrays = {f"layers.{i}.weight": rng.random(size, np.float32) for i in range(count)}
        ours = {name: fastcls.from_numpy(array) for name, array in arrays.items()}
        theirs = {name: torch.from_numpy(array) for name, array in arrays.items()}
        save, peer_save = partial(fastcls.save, ours), partial(torch.save, theirs)
        _row(title, folder, save, fastcls.load, peer_save, torch.load)


def _estimators(folder: Path) -> None:
    def row(title: str, ours: Any, peer: Any, x: Any, y: Any) -> None:
        save, peer_save = ours.fit(x, y).save, partial(joblib.dump, peer.fit(x, y))
        _row(title, folder, save, fastcls.estimators.load, peer_save, joblib.load)

    for title, levels in (("A table", 10), ("A table with 40,000 levels", 10_000)):
        x, y = generated.table(rows=10 * max(levels, 200), levels=levels)
        peer = peers.for_table(x, y, 0)["HistGradientBoosting"]
        row(title, fastcls.TabularClassifier(epochs=1), peer, x, y)
    texts, y = generated.texts(rows=5000)
    row("Texts", fastcls.TextClassifier(), peers.for_texts(texts, 0)["LinearSVC"], texts, y)


def main() -> None:
    print("| Milliseconds | Save | Peer | Peer, flushed | Load | Peer |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        _state_dicts(Path(folder))
        _estimators(Path(folder))


if __name__ == "__main__":
    main()
