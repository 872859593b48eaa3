"""all-MiniLM-L6-v2 beside ONNX Runtime and PyTorch: `python -m bench.encoding`.

Each library runs in a process of its own, in alternating rounds. The texts are sst2's, from the
folder that FASTCLS_DATA names. The limit is that of the float32 products.
"""

import argparse
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from operator import truediv
from statistics import median, quantiles
from typing import Any, NamedTuple

import numpy as np

from bench.arena import Pace, alternate
from bench.contestants import PEERS, SUBJECTS, Contestant
from bench.estimators.datasets import GROUPS
from bench.machine import Machine, usable_cores
from bench.pages import markdown_table, replace_marked
from bench.paths import DOCS
from bench.worker import Worker
from bench.workloads.encoding import MAX_LENGTH, Encoding

_CONTESTANTS = {
    "fastcls": SUBJECTS["fastcls"],
    "onnx": Contestant("ONNX Runtime", "onnxruntime"),
    "torch": PEERS["tuned"],
}
_SENTENCES_IN_LONG_TEXT, _SINGLE_SENTENCES = 8, 32


class Precision(NamedTuple):
    """How a row is run and checked.

    Attributes:
        fields: Those of the workload that select it.
        peers: The contestants that have it.
        tolerance: The greatest distance from PyTorch's float32 embedding, whose length is 1.
    """

    fields: dict[str, Any]
    peers: tuple[str, ...]
    tolerance: float


_PRECISIONS = {
    "float32": Precision({}, ("onnx", "torch"), 1e-4),
    "bfloat16": Precision({"bfloat16": True}, ("torch",), 0.05),
    "int8": Precision({"dtype": "int8"}, ("onnx",), 0.35),
}


def _workloads(count: int) -> dict[str, Encoding]:
    sentences = tuple(dict.fromkeys(GROUPS["texts"]["sst2"]().x_test))[:count]
    starts = range(0, count, _SENTENCES_IN_LONG_TEXT)
    joined = tuple(" ".join(sentences[i : i + _SENTENCES_IN_LONG_TEXT]) for i in starts)
    fits = Encoding(joined).lengths() <= MAX_LENGTH  # The peers have no windows.
    return {
        "short": Encoding(sentences),
        "long": Encoding(tuple(text for text, kept in zip(joined, fits, strict=True) if kept)),
        "one": Encoding(sentences[:_SINGLE_SENTENCES], singly=True),
    }


def _check(workers: Mapping[str, Worker], texts: int, precision: str, expected: np.ndarray) -> None:
    for name, worker in workers.items():
        difference = (worker.call("sample")[0].values - expected).reshape(texts, -1)
        distance = np.linalg.norm(difference, axis=1).max()
        if not distance < _PRECISIONS[precision].tolerance:
            raise SystemExit(f"{name}'s {precision} embeddings are off by {distance:.1e}")


def _cells(
    workload: Encoding, precision: str, rounds: Mapping[str, list[float]], machine: Machine
) -> list[str]:
    tokens, seconds = workload.lengths().mean(), {name: median(own) for name, own in rounds.items()}
    texts = "1 text" if workload.singly else f"{len(workload.texts)} texts"
    peer = min(_PRECISIONS[precision].peers, key=seconds.__getitem__)
    low, _, high = quantiles(map(truediv, rounds[peer], rounds["fastcls"]), method="inclusive")
    share = machine.limit(workload.cost()).seconds / seconds["fastcls"]
    return [
        f"{texts} of {tokens:.0f} tokens",
        precision,
        *(f"{1e3 * seconds[name]:.4g}" if name in seconds else "" for name in _CONTESTANTS),
        f"{seconds[peer] / seconds['fastcls']:.2f}x ({low:.2f}-{high:.2f})",
        f"{share:.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=("short", "long", "one"))
    parser.add_argument("--dtypes", nargs="+", choices=_PRECISIONS, default=list(_PRECISIONS))
    parser.add_argument("--sentences", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--report", action="store_true", help="also write docs/encoders.md")
    arguments = parser.parse_args()
    threads, workloads = arguments.threads, _workloads(arguments.sentences)
    machine, pace = Machine.measure("native", threads), Pace(0, 0, *[arguments.rounds] * 2)
    times = [f"{name}, ms" for name in ("fastcls", "ONNX Runtime", "PyTorch")]
    lines = [["Input", "Precision", *times, "Over the faster peer", "Share of the float32 limit"]]
    with ExitStack() as stack:
        workers = {
            name: stack.enter_context(closing(Worker(contestant, "native", threads)))
            for name, contestant in _CONTESTANTS.items()
        }
        for row in arguments.rows or workloads:
            workers["torch"].call("load", workloads[row], threads)
            expected = workers["torch"].call("sample")[0].values
            for precision in arguments.dtypes:
                workload = replace(workloads[row], **_PRECISIONS[precision].fields)
                timed = {name: workers[name] for name in ("fastcls", *_PRECISIONS[precision].peers)}
                for worker in timed.values():
                    worker.call("load", workload, threads)
                _check(timed, len(workload.texts), precision, expected)
                lines.append(_cells(workload, precision, alternate(timed, pace), machine))
    text = f"{markdown_table(lines)}\n\n{machine.processor}, {threads} threads: {machine.limits()}."
    print(text)
    if arguments.report:
        replace_marked(DOCS / "encoders.md", "python -m bench.encoding --report", text)


if __name__ == "__main__":
    main()
