"""An exported model in ONNX Runtime, beside `Predictor`: `python -m bench.onnx_runtime`.

Both run on one thread, and times are CPU time. ONNX Runtime is given its input arrays ready made,
while `Predictor` reads a frame or strings.
"""

import argparse
import json
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import fastcls
from bench.estimators import generated

_LENGTH = 20  # characters of a sequence


def _milliseconds(call: Callable[[], object], repeat: int) -> float:
    return 1e3 * min(timeit.repeat(call, timer=time.process_time, number=1, repeat=repeat))


def _inputs(session: Any, X: Any) -> dict[str, Any]:
    if isinstance(X, list):
        pairs = json.loads(session.get_modelmeta().custom_metadata_map["vocabulary"])
        known = {token: i for i, token in pairs}
        ids = np.array([[known.get(token, 0) for token in row] for row in X])
        return {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return {
        own.name: X[own.name].to_numpy(float)
        if own.type == "tensor(double)"
        else X[own.name].astype("string").fillna("").to_numpy(object)
        for own in session.get_inputs()
    }


def _measure(title: str, model: Any, batches: list[Any], path: Path) -> None:
    predictor, options = model.predictor(), onnxruntime.SessionOptions()
    cells = [title, f"{_milliseconds(partial(predictor.export_onnx, path), 2):.0f}"]
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    for X in batches:
        run = partial(session.run, None, _inputs(session, X))
        is_row = len(X) == 1 and not isinstance(X, list)
        predict = partial(predictor.predict_proba, X.iloc[0].to_dict() if is_row else X)
        np.testing.assert_allclose(run()[0], predict(), rtol=0, atol=1e-4)
        times = (_milliseconds(call, 1 + min(100, 5000 // len(X))) for call in (run, predict))
        cells.append(" / ".join(f"{each:,.{2 if each < 10 else 0}f}" for each in times))
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 1000, 100_000])
    sizes = parser.parse_args().rows
    fastcls.set_num_threads(1)
    heads = ["Model", "Export, ms", *(f"{size:,} rows, ms" for size in sizes)]
    print("|", " | ".join(heads), "|\n" + "| --- " * len(heads) + "|")
    table, labels = generated.table()
    texts, topics = generated.texts(4000)
    strings = [text.replace(" ", "_").ljust(_LENGTH, "_")[:_LENGTH] for text in texts]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        model: Any = fastcls.TabularClassifier(random_state=0).fit(table, labels)
        frames = [table.sample(size, replace=True, random_state=0) for size in sizes]
        _measure("Table", model, frames, path)
        model = fastcls.SequenceClassifier(epochs=1, random_state=0).fit(strings, topics)
        _measure("Sequences", model, [np.resize(strings, size).tolist() for size in sizes], path)


if __name__ == "__main__":
    main()
