"""Do the main job of an installed fastcls, or that of one extra: `python smoke.py [EXTRA]`."""

import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np

import fastcls
from fastcls import nn

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
SAVED = EXAMPLES.parent / "tests" / "saved"
SCRIPTS = Path(sys.executable).parent
X = np.random.default_rng(0).standard_normal((600, 8), np.float32)
Y = X[:, :3].argmax(1)


def _network() -> nn.Module:
    return nn.Sequential(nn.Linear(8, 256), nn.ReLU(), nn.Linear(256, 3))


def _train(model: nn.Module) -> "fastcls.training.History":
    optimizer = fastcls.optim.Adam(model.parameters(), lr=0.01)
    loss = nn.CrossEntropyLoss()
    return fastcls.fit(model, (X, Y), loss=loss, optimizer=optimizer, epochs=10, progress=True)


def _run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _check_saved(path: Path, tolerance: float = 1e-5) -> None:
    predictor = fastcls.Predictor.load(path)
    rows, expected = predictor.metadata_["rows"], predictor.metadata_["probabilities"]
    np.testing.assert_allclose(predictor.predict_proba(rows), expected, atol=tolerance)
    assert (predictor.explain(rows).labels == predictor.predict(rows)).all()
    abstained = [label is None for label in predictor.with_rule(min_confidence=0.9).predict(rows)]
    assert abstained == (predictor.predict_proba(rows).max(1) < 0.9).tolist()


def _base() -> None:
    trained, loaded = _network(), _network()
    _train(trained)
    fastcls.save(trained.state_dict(), "weights")
    loaded.load_state_dict(fastcls.load("weights"))
    assert (loaded(fastcls.from_numpy(X)).argmax(1).numpy() == Y).mean() > 0.9
    for path in SAVED.glob("*.fastcls"):
        _check_saved(path)
    _check_saved(SAVED / "quantized/table.fastcls", tolerance=2e-3)


def _estimators() -> None:
    import pandas as pd

    from fastcls import estimators

    names = np.array(["red apple", "green pear", "blue plum"])[Y].tolist()
    for model, inputs in [
        (estimators.TabularClassifier(random_state=0), pd.DataFrame(X).add_prefix("x")),
        (estimators.TextClassifier(random_state=0), names),
        (estimators.SequenceClassifier(random_state=0, epochs=3), names),
    ]:
        model.fit(inputs, Y).save("model")
        assert estimators.load("model").score(inputs, Y) > 0.9, model


def _plot() -> None:
    _train(_network()).plot().figure.savefig("history.png")
    assert Path("history.png").read_bytes().startswith(b"\x89PNG")


def _cli() -> None:
    assert "--target" in _run(SCRIPTS / "fastcls", "train", "--help")
    _run(SCRIPTS / "fastcls", "demo")
    assert "data:image/svg" in Path("fastcls-demo/digits.html").read_text(encoding="utf-8")


def _formats() -> None:
    import pandas as pd

    from fastcls.cli import main

    table = pd.DataFrame(X).add_prefix("x").assign(y=Y)
    table.to_parquet("table.parquet")
    table.to_excel("table.xlsx", index=False)
    assert main(["train", "table.parquet", "--target", "y", "-o", "model"]) == 0
    assert main(["predict", "model", "table.xlsx", "-o", "predicted.csv"]) == 0
    assert (pd.read_csv("predicted.csv").iloc[:, 0] == Y).mean() > 0.9


def _pretrained() -> None:
    for path in SAVED.glob("encoders/*.fastcls"):
        _check_saved(path)
    encoder = fastcls.pretrained.load_encoder("sentence-transformers/all-MiniLM-L6-v2")
    tasty, delicious, late = encoder.embed(["Very tasty", "Delicious", "An hour late"])
    assert tasty @ delicious > 0.5 > tasty @ late


def _onnx() -> None:
    import onnx
    import onnxruntime

    def run(name: str, inputs: dict[str, Any], rows: Any) -> None:
        predictor = fastcls.Predictor.load(SAVED / name)
        predictor.export_onnx("model.onnx")
        onnx.checker.check_model("model.onnx", full_check=True)
        [actual] = onnxruntime.InferenceSession("model.onnx").run(None, inputs)
        np.testing.assert_allclose(actual, predictor.predict_proba(rows), atol=1e-4)

    unknown = np.zeros((1, 3), np.int64)
    run("sequence.fastcls", {"input_ids": unknown, "attention_mask": unknown + 1}, ["###"])
    table = {"price": np.array([28.5, np.nan, 7]), "shop": np.array(["S55", "new", ""])}
    run("format1/table_effects.fastcls", table, table)


def _torch() -> None:
    import torch

    from fastcls.interop.torch import accelerate

    layer, x = torch.nn.GRU(8, 64), torch.from_numpy(X).view(20, 30, 8)
    expected = torch.autograd.grad(layer(x)[0].mean(), layer.weight_hh_l0)
    layer = accelerate(layer)
    actual = torch.autograd.grad(layer(x)[0].mean(), layer.weight_hh_l0)
    torch.testing.assert_close(actual, expected)


def _mpi() -> None:
    os.environ.update(UCX_NET_DEVICES="lo", FI_TCP_IFACE="lo", FI_SOCKETS_IFACE="lo")
    os.environ.update(MPIEXEC_TIMEOUT="60")
    script = EXAMPLES / "train_with_mpi.py"
    report = _run(SCRIPTS / "mpiexec", "-iface", "lo", "-n", "2", sys.executable, script)
    assert report.startswith("ranks: 2") and float(report.split()[-1]) > 0.9, report


JOBS = {
    job.__name__[1:]: job
    for job in (_base, _estimators, _plot, _cli, _formats, _pretrained, _onnx, _torch, _mpi)
}

if __name__ == "__main__":
    fastcls.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        JOBS[sys.argv[1] if sys.argv[1:] else "base"]()
