"""`fastcls export`."""

from pathlib import Path

from fastcls.cli.outputs import check_output
from fastcls.cli.terminal import say
from fastcls.predictor import Predictor


def export(model: Path, output: Path | None) -> None:
    predictor = Predictor.load(model)
    output = output or model.with_suffix(".onnx")
    check_output(output, model)
    predictor.export_onnx(output)
    if output.is_file():  # and not a pipe, such as standard output
        say(f"Exported {model} as {output}.")
