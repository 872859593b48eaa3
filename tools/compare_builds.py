"""Check a build where PyTorch cannot run, against results from one that the tests have checked.

`record FILE` saves the results of the tests' table of cases, the optimizers, the random draws and
the kernels under the estimators. `check FILE ISA` repeats them, and expects import to choose ISA.
"""

import pickle
import platform
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

import fastcls
from fastcls import _core, optim
from fastcls.data.vocabulary import Vocabulary

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from cases import CASES
from harness import TOLERANCE, Draw, assert_close, evaluate, rounded

# Less than a vector, whole vectors with a tail, and enough work for threads.
SIZES = [(2, 3), (17, 33), (67, 70)]

Results = Iterator[tuple[str, list[np.ndarray]]]


def _cases(dtype: type) -> Results:
    for case in CASES:
        for size in SIZES:
            arrays = rounded(rounded(case.inputs(Draw(0), *size), np.float32), dtype)
            outputs, grads = evaluate(fastcls, case, arrays)
            yield f"{case.name} {size}", outputs + grads


def _optimizers(dtype: type) -> Results:
    start, *grads = Draw(0).normal(4, 67, 70).astype(np.float32).astype(dtype)
    for kind in (
        optim.SGD,
        optim.Adam,
        optim.AdamW,
        optim.RAdam,
        optim.Adamax,
        optim.Adadelta,
        optim.Adagrad,
        optim.RMSprop,
    ):
        weight = fastcls.tensor(start, requires_grad=True)
        optimizer = kind([weight], lr=0.01)
        for grad in grads:
            weight.grad = fastcls.tensor(grad)
            optimizer.step()
        yield kind.__name__, [weight.detach().numpy()]


def _draws() -> Results:
    fastcls.manual_seed(0)
    dropped = fastcls.nn.functional.dropout(fastcls.ones(67, 70))
    yield "draws", [x.numpy() for x in (dropped, fastcls.randn(999), fastcls.rand(999))]


def _estimator_kernels() -> Results:
    draw = Draw(0)
    texts = ["".join(draw.rng.choice(list("abcé語가\u00ad\u2019 "), 40)) for _ in range(50)]
    keys = Vocabulary.of(texts).keys  # saved models hold these hashes
    rows = Vocabulary(keys, draw.uniform(len(keys))).encode(texts)
    table = draw.normal(len(keys), 19).astype(np.float32)
    rows.descend(table, rows.times(table), 0.1)
    yield "ngrams", [keys, table]

    x, weight = draw.normal(33, 3 * 17), draw.normal(3, 17, 19)
    y = _core.grouped_linear(x, weight, draw.normal(3, 19), True, 0.25, 7)
    yield "grouped", [y, *_core.grouped_linear_backward(y, x, weight, y, 0.25, 0.1, True)]

    ids, ramps = draw.integers(5, 33, 2).astype(np.int32), draw.uniform(3, 40)
    bounds = np.array([0, 3, 21, 40])
    yield "table", [_core.expand_table(x[:, :3], ids, np.arange(5), 5, ramps, bounds)]


def _results(dtype: type) -> Results:
    yield from chain(_cases(dtype), _optimizers(dtype), _draws(), _estimator_kernels())


def _check(expected: dict[str, list[np.ndarray]], isa: str) -> None:
    assert _core.isa() == isa, f"import chose {_core.isa()}, not {isa}"
    for dtype in (np.float32, np.float64):
        for name, arrays in _results(dtype):
            for actual, wanted in zip(arrays, expected[name], strict=True):
                tolerance = TOLERANCE.get(actual.dtype.type, 0)
                assert_close(actual, wanted, tolerance, f"{name} in {dtype.__name__}")
    print(f"ok: {len(expected)} cases, {platform.machine()}, {isa}, {_core.compiler}")


if __name__ == "__main__":
    fastcls.set_num_threads(2)
    match sys.argv[1:]:
        case ["record", file]:
            Path(file).write_bytes(pickle.dumps(dict(_results(np.float64))))
        case ["check", file, isa]:
            _check(pickle.loads(Path(file).read_bytes()), isa)
        case _:
            sys.exit(__doc__)
