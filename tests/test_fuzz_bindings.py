"""Valid calls of every native function, with one or two arguments spoiled: none may crash.

FASTCLS_FUZZ_CALLS sets the calls per function, and FASTCLS_FUZZ_SEED starts another campaign. After
a crash or a hang, the last line of the file that FASTCLS_FUZZ_LOG names has the call's arguments.
"""

import inspect
import math
import os
import random
import signal
from contextlib import suppress

import numpy as np
import pytest
from harness import ISAS, instruction_set

from fastcls import _core

CALLS = int(os.environ.get("FASTCLS_FUZZ_CALLS", "500"))
SEED = os.environ.get("FASTCLS_FUZZ_SEED", "0")
LOG = os.environ.get("FASTCLS_FUZZ_LOG", os.devnull)

REFUSALS = (ValueError, TypeError, IndexError, MemoryError)
HUGE = 2**54  # elements: even a partial sum for each block of them is more than memory holds
INTEGERS = [0, 1, -1, 2, -2, 3, 7, 64, -100, HUGE, -HUGE, 2**62, 2**63 - 1, -(2**63), 2**64]
FLOATS = [0.0, 1.0, -1.0, 0.5, 1e-45, 1e38, 1e300, math.inf, -math.inf, math.nan]
DTYPES = ["?", "u1", "i2", "i4", "u4", "i8", "u8", "q", "f2", "f4", "f8", "g", "c8", "O", "U1"]


class Arguments:
    """For each native function, a method of that name which returns valid arguments."""

    def __init__(self, rng):
        self.rng, self.pick = rng, rng.choice
        self.numbers = np.random.default_rng(rng.getrandbits(32))
        self.dtype = self.pick(["f4", "f8"])
        self.n, self.i, self.o = (self.pick([1, 2, 3, 5, 8, 17, 33, 70]) for _ in range(3))

    def floats(self, *shape):
        return np.asarray(self.numbers.random(shape), self.dtype)

    def ids(self, limit, *shape, dtype="i8"):
        return self.numbers.integers(limit, size=shape, dtype=dtype)

    def batch(self):
        return self.floats(*self.pick([(self.n,), (2, self.n)]), self.i)

    def maybe(self, value):
        return self.pick([value, None])

    def flags(self, count):
        return [self.pick([False, True]) for _ in range(count)]

    def reduction(self):
        return self.pick(["mean", "sum", "none"])

    def activate_in_place(self):
        return self.batch(), self.pick(["sigmoid", "relu", "elu", "gelu", "softplus"]), 1.0, 2.0

    def activate(self):
        return *self.activate_in_place(), (True,)

    def activate_backward(self):
        x, *rest = self.activate_in_place()
        return x.copy(), x, *rest

    def allocate(self):
        return [self.n, self.i], self.floats(), True

    def logsumexp(self):
        return self.batch(), self.pick([0, -1])

    def argmax(self):
        return *self.logsumexp(), *self.flags(1)

    softmax = argmax

    def softmax_backward(self):
        return *self.assign(), self.pick([0, -1]), *self.flags(1)

    def order(self):
        x = self.pick([self.batch(), self.floats(2, 200), self.ids(9, self.n, self.i)])
        return x, -1, 0, self.pick([1, x.shape[-1]]), *self.flags(1)

    def scan(self):
        return *self.logsumexp(), *self.flags(2)

    def where(self):
        _, a, b, out = self.combine()
        return a > 0.5, a, b, out

    def evaluate(self):
        _, a, b, _ = self.combine()
        ids = self.ids(3, *a.shape)
        return self.pick(
            [
                ("sign", a),
                ("exp", a),
                ("power", a, b),
                ("less", a, b),
                ("floor_divide", ids, ids.copy()),
                ("remainder", a, b),
                ("clamp", a, b, self.floats()),
                ("nan_to_num", a, b, b.copy(), self.floats()),
            ]
        )

    def update(self):
        _, a, b, _ = self.combine()
        return self.pick([("exp", a), ("add", a, b), ("addcmul", a, b, b.copy(), self.floats())])

    def addresses(self):
        return (self.batch(),)

    def element_types(self):
        return ([self.batch(), (1, 2.5)],)

    def nonzero(self):
        return (self.batch() > 0.5,)

    def from_the_front(self):
        return self.ids(self.o, self.n) - 1, self.o

    def take_slices(self):
        return self.floats(self.pick([1, 3]), self.o, self.i), self.ids(self.o, self.n)

    def add_slices(self):
        return self.floats(self.pick([1, 3]), self.n, self.i), self.ids(self.o, self.n), self.o

    def gather(self):
        return self.scatter()[:3]

    def assign(self):
        x = self.batch()
        return x, x.copy()

    copy = assign

    def broadcast(self):
        return self.floats(1, self.i), [2, self.n, self.i]

    def check_indices(self):
        return "index", self.ids(self.o, self.n), self.o

    def combine(self):
        a = self.batch()
        b = self.floats(*self.pick([a.shape, (self.i,), (self.n, 1), ()]))
        return self.pick(["add", "divide", "chain"]), a, b, self.pick([None, a, a.copy()])

    def concatenate(self):
        return list(self.assign()), self.pick([0, 1, -1])

    def reduce(self):
        fold = self.pick(["sum", "squares", "product", "maximum"])
        return fold, self.floats(self.n, self.i, self.o), 1, 1, [self.n, self.o], 2.0

    def sum_of_squares(self):
        return (list(self.assign()),)

    def dropout(self):
        return self.batch(), 0.5, 7

    def uniform(self):
        out = self.floats(self.n)
        return self.ids(2**32, out.nbytes // 4), out, -1.0, 2.0

    def box_muller(self):
        return self.floats(self.n, 9), 1.0, 2.0

    def permutation(self):
        return (self.ids(1000, self.n),)

    def one_hot(self):
        return self.ids(self.o, self.n), self.pick([self.o, -1]), np.array(1)

    def scatter(self):
        source = self.floats(*self.pick([(self.n, self.i), ()]))
        return (
            self.floats(self.n, self.o),
            1,
            self.ids(self.o, self.n, self.i),
            source,
            *self.flags(1),
        )

    def take_rows(self):
        return "embedding", self.floats(self.o, self.i), self.ids(self.o, self.n)

    def put_rows(self):
        return self.floats(2 * self.n, self.i), 2 * np.arange(self.n), self.floats(self.n, self.i)

    def merge_rows(self):
        return self.ids(self.o, self.n), self.floats(self.n, self.i), self.o, self.pick([-1, 0])

    def pool(self):
        mode = self.pick(["sum", "mean", "max"])
        weights = self.maybe(self.floats(self.n)) if mode == "sum" else None
        offsets = np.array([0, self.n // 2, self.n])
        return self.floats(self.o, self.i), self.ids(self.o, self.n), offsets, weights, 0, mode

    def pool_backward(self):
        table, *bags = self.pool()
        return self.floats(3, self.i), table, self.o, *bags, True, bags[2] is not None

    def matmul(self):
        stack = self.pick([(), (2,)])
        return self.floats(*stack, self.n, self.i), self.floats(*stack, self.i, self.o)

    def linear(self):
        bias, activation = self.maybe(self.floats(self.o)), self.pick(["identity", "relu", "tanh"])
        return self.batch(), self.floats(self.o, self.i), bias, activation

    def linear_backward(self):
        x, weight, _, activation = self.linear()
        y = self.floats(*x.shape[:-1], self.o)
        return y.copy(), x, weight, y, activation, self.flags(3)

    def targets(self):
        target = self.pick([self.ids(self.o, self.n), self.floats(self.n, self.o)])
        return (
            target,
            self.maybe(self.floats(self.o)),
            -100,
            self.reduction(),
            self.pick([0.0, 0.1]),
        )

    def cross_entropy(self):
        targets = self.targets()
        normalized = targets[0].ndim == 1 and self.pick([False, True])
        return self.floats(self.n, self.o), *targets, normalized, self.flags(1)

    def linear_cross_entropy(self):
        x, scale = self.floats(self.n, self.i), self.maybe(self.floats(self.n))
        return x, *self.linear()[1:3], *self.targets(), scale, self.flags(3)

    def pointwise_loss(self):
        name = self.pick(["mse_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits"])
        weights = self.maybe(self.floats(self.n, 1)), self.maybe(self.floats(self.i))
        return name, *self.assign(), *weights, self.reduction(), self.flags(2)

    def normalize(self):
        weight, bias = self.maybe(self.floats(self.i)), self.maybe(self.floats(self.i))
        given = self.maybe(self.floats(2, self.i))
        return self.batch(), weight, bias, given, 1e-5, given is not None or self.flags(1)[0]

    def normalize_backward(self):
        x, weight, _, given, eps, by_column = arguments = self.normalize()
        statistics = _core.normalize(*arguments)[1]
        return x.copy(), x, weight, statistics, eps, by_column, given is not None, self.flags(3)

    def recurrent(self):
        cell, gates = self.pick([("RNN_TANH", 1), ("GRU", 3), ("LSTM", 4)])
        n, i, o, directions = self.n, self.i, self.o, self.pick([1, 2])
        x, sizes, state = self.pick(
            [
                ((3, n, i), None, (directions, n, o)),
                ((2 * n + 1, i), np.array([n, n, 1]), (directions, n, o)),
                ((n, i), None, (n, o)),
            ]
        )
        shapes = [(gates * o, i), (gates * o, o), (gates * o,), (gates * o,)]
        parameters = [self.floats(*s) for s in shapes * (directions if len(state) == 3 else 1)]
        h, c = (self.maybe(self.floats(*state)) for _ in range(2))
        return cell, self.floats(*x), sizes, h, c, parameters, True

    def recurrent_backward(self):
        cell, x, sizes, _, _, parameters, _ = arguments = self.recurrent()
        *outputs, trace = _core.recurrent(*arguments)
        return cell, x, sizes, parameters, trace, *map(self.maybe, outputs), self.flags(11)

    def step(self, states):
        entries = []
        for ids in (None, np.arange(0, self.n, 2)):
            parameter, *state = (self.floats(self.n, self.i) for _ in range(1 + states))
            grad = self.floats(self.n if ids is None else len(ids), self.i)
            entries.append((parameter, grad, ids, 1, *state))
        return entries, 0.1, self.pick([0.0, 0.1]), False

    def sgd(self):
        states = self.pick([0, 1])
        return *self.step(states), 0.9 * states, 0.0, False

    def adam(self):
        amsgrad = self.pick([False, True])
        return *self.step(2 + amsgrad), 0.9, 0.99, 1e-8, amsgrad, *self.flags(2)

    def radam(self):
        return *self.step(2), 0.9, 0.99, 1e-8, *self.flags(1)

    def adamax(self):
        return *self.step(2), 0.9, 0.99, 1e-8

    def adadelta(self):
        return *self.step(2), 0.9, 1e-6

    def adagrad(self):
        return *self.step(1), 0.1, 1e-8

    def rmsprop(self):
        momentum, centered = self.flags(2)
        return *self.step(1 + momentum + centered), 0.9, 1e-8, 0.5 * momentum, centered

    def muon(self):
        arrays = self.floats(3, *self.pick([(), (2,)]), self.i, self.o)
        return *arrays, 0.1, 0.9, 0.9, *self.flags(1), (3.4, -4.8, 2.0), 4, 1e-7

    def cross_codes(self):
        table = self.floats(self.n, self.i), self.ids(self.o, self.n, self.i, dtype="i4")
        return *table, self.ids(self.i, 5), self.floats(3, 7), np.arange(self.o)

    def cross_cells(self):
        keys = self.pick([(np.arange(2 * self.o), 2 * np.arange(self.o + 1)), (None, None)])
        return self.ids(3, self.n, self.i), self.ids(self.i + 1, self.o, 3) - 1, *keys

    def cell_statistics(self):
        return self.ids(self.i + 1, self.n, 2) - 1, self.floats(self.i, 4), self.floats(3)

    def cross_scores(self):
        crosses = self.ids(self.i + 1, self.o, 3) - 1
        return self.ids(9, self.i, self.n), crosses, self.floats(self.n, 2)

    def grouped_linear(self):
        x = self.floats(self.n, self.pick([1, 3]) * self.i)
        activation = self.pick([(False, 0.0), (True, 0.0), (True, 0.5)])
        return x, self.floats(3, self.i, self.o), self.floats(3, self.o), *activation, 7

    def grouped_linear_backward(self):
        x, weight, _, relu, dropout, _ = self.grouped_linear()
        grad = self.floats(self.n, 3 * self.o)
        return grad, x, weight, grad.copy() if relu else None, dropout, 0.1, x.shape[1] > self.i

    def expand_table(self):
        ids, places = self.ids(self.o, self.n, 2, dtype="i4"), np.arange(self.o) - 1
        ramps = self.floats(3, 2 * self.i), 2 * np.arange(self.i + 1)
        curves = self.ids(self.i, self.o), self.floats(4, self.o), self.floats(4, self.o)
        options = *self.pick([ramps, (None, None)]), *self.pick([curves, (None,) * 3]), 3.0
        return self.floats(self.n, self.i), ids, places, self.o, *options

    def bin_columns(self):
        return self.floats(self.n, self.i), np.sort(self.floats(self.i, 255))

    def boost_trees(self):
        bins, targets = self.ids(256, self.i, self.n, dtype="u1"), self.ids(2, self.o, self.n)
        rows = targets, *self.flags(1), self.floats(2, self.n), self.floats(2, self.o, self.n)
        options = 0.1, 0.01, 20.0, self.pick([1, self.i]), self.pick([0, 3]), 0.5
        return bins, self.i // 2, *rows, 3, self.pick([1, 7, 127]), *options, 0

    def predict_trees(self):
        shape = 2, self.pick([1, 300]), self.pick([1, 7])
        children = self.ids(9, *shape, 2, dtype="u1") + 128 * self.ids(2, *shape, 2, dtype="u1")
        nodes = self.ids(self.i, *shape, dtype="u2"), self.floats(*shape), children
        leaves = self.floats(*shape[:2], shape[2] + 1, self.o)
        return self.floats(self.n, self.i), self.i // 2, *nodes, leaves, self.o == 1

    def sparse_product(self):
        table, ids = self.floats(self.o, self.i).astype("f4"), self.ids(self.o, self.n, dtype="i4")
        return table, ids, self.floats(self.n), np.array([[0, self.n], [self.n // 2, self.n]])

    def sparse_descent(self):
        return *self.sparse_product(), self.floats(2, self.i), 0.1

    def NgramIndex(self):
        texts = ["".join(self.numbers.choice(list(" ab中가\u00ad😀"), self.n)) for _ in range(3)]
        empty = _core.NgramIndex(np.empty(0, np.int64), np.empty(0, np.float32), 2)
        keys, _ = empty.count_new(texts, 1, 1000)
        return keys, self.floats(len(keys)), self.pick([1, 2]), texts, 1, 10


def index_and_weigh(keys, weights, tokenizer, texts, least, most):
    index = _core.NgramIndex(keys, weights, tokenizer)
    index.count_new(texts, least, most)
    index.add(keys, weights)
    return index.weigh(texts), _core.prenormalize(texts[0], tokenizer)


# These take no array, and would change the tests that follow.
SETTINGS = {"available_isas", "empty_cache", "get_num_threads", "isa"}
SETTINGS |= {"select_isa", "set_num_threads"}
FUNCTIONS = {
    name: index_and_weigh if function is _core.NgramIndex else function
    for name, function in inspect.getmembers(_core, callable)
    if not name.startswith("_") and name not in SETTINGS | {"prenormalize"}  # fuzzed above
}


def resized(array, sizes):
    """`array` with the axes of each length in `sizes` cut, or repeated by a stride of 0."""
    shape = [sizes.get(size, size) for size in array.shape]
    cut = [new if new <= old else 1 for old, new in zip(array.shape, shape, strict=True)]
    part = array[(*map(slice, cut), ...)]
    return part if list(part.shape) == shape else np.broadcast_to(part, shape)


def with_element(array, rng):
    changed = array.copy()
    value = rng.choice(FLOATS if array.dtype.kind == "f" else INTEGERS[:-1])
    changed.reshape(-1)[rng.choice([0, -1, array.size // 2])] = np.array(value).astype(array.dtype)
    return changed


def laid_out(array, memory):
    """A copy of `array` in `memory`, or in bytes that start at an odd address if that is None."""
    raw = np.empty(array.nbytes + 1, "u1")[1:] if memory is None else memory.reshape(-1).view("u1")
    placed = raw[: array.nbytes].view(array.dtype).reshape(array.shape)
    placed[...] = array
    return placed


SPOILERS = [
    lambda a, rng, other: a[None],
    lambda a, rng, other: a[..., None],
    lambda a, rng, other: a[0, ...],
    lambda a, rng, other: a.reshape(-1),
    lambda a, rng, other: a.reshape((1,) * (64 - a.ndim) + a.shape),
    lambda a, rng, other: a.T,
    lambda a, rng, other: resized(a, {rng.choice(a.shape): rng.choice([0, 1, 4, 71, HUGE])}),
    lambda a, rng, other: np.empty(rng.choice([(0, HUGE), (HUGE, 0), (0,)]), a.dtype),
    lambda a, rng, other: a.astype(rng.choice(DTYPES)),
    lambda a, rng, other: a.astype(a.dtype.newbyteorder()),
    lambda a, rng, other: np.asfortranarray(a),
    lambda a, rng, other: np.flip(np.flip(a).copy()),
    lambda a, rng, other: np.stack([a, a], -1)[..., 0],
    lambda a, rng, other: np.concatenate([a, a], -1)[..., : a.shape[-1]],
    lambda a, rng, other: np.broadcast_to(a[:1], a.shape),
    lambda a, rng, other: np.broadcast_to(a[..., :1], a.shape),
    lambda a, rng, other: with_element(a, rng),
    lambda a, rng, other: laid_out(a, None),
    lambda a, rng, other: laid_out(a, other),
    lambda a, rng, other: other,
]


def arrays_in(value):
    if isinstance(value, list | tuple):
        return [array for item in value for array in arrays_in(item)]
    return [value] if isinstance(value, np.ndarray) else []


def spoil(value, rng, arrays):
    """Return `value` with one thing in it changed, which may leave it valid."""
    if isinstance(value, list | tuple) and value and rng.random() < 0.97:
        i = rng.randrange(len(value))
        return type(value)([*value[:i], spoil(value[i], rng, arrays), *value[i + 1 :]])
    if isinstance(value, list | tuple):
        return rng.choice([value[:0], value[:-1], value + value])
    if rng.random() < 0.05:
        return rng.choice([None, "", "sum", 1, 0.5, [], ()])
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return rng.choice(INTEGERS if isinstance(value, int) else FLOATS)
    if isinstance(value, np.ndarray) and value.size < HUGE:
        with suppress(*REFUSALS):  # this spoiler does not suit this array
            return np.asarray(rng.choice(SPOILERS)(value, rng, rng.choice(arrays)))
    return rng.choice(arrays)


def resize_all(value, sizes):
    """Change a length wherever it occurs, so that the arguments still agree with each other."""
    if isinstance(value, list | tuple):
        return type(value)(resize_all(item, sizes) for item in value)
    if isinstance(value, np.ndarray):
        with suppress(ValueError):  # too large even for a view
            return resized(value, sizes)
    return sizes.get(value, value) if type(value) is int else value


def spoiled(arguments, rng):
    arrays = arrays_in(arguments)
    for _ in range(rng.choice([1, 2])):
        if rng.random() < 0.25:
            lengths = [size for array in arrays for size in array.shape] or [1]
            arguments = resize_all(arguments, {rng.choice(lengths): rng.choice([0, 0, 1, HUGE])})
        else:
            arguments = spoil(arguments, rng, arrays)
    return arguments


def describe(value):
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(describe, value))}]"
    if isinstance(value, np.ndarray):
        return f"{value.dtype.str}{value.shape} strides {value.strides}"
    return repr(value)


def attempt(function, arguments):
    """A product along a HUGE axis is valid and takes hours, so it must yield as to Ctrl-C."""
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.04)
    with suppress(*REFUSALS, InterruptedError):
        with_time_limit(function, arguments)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def with_time_limit(function, arguments):
    function(*arguments)


def interrupt(number, frame):
    if frame.f_code is with_time_limit.__code__:  # a late signal finds the call over
        raise InterruptedError


@pytest.fixture(scope="module")
def log():
    before = signal.signal(signal.SIGVTALRM, interrupt)
    with open(LOG, "a", buffering=1) as file:
        yield file
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, before)


@pytest.mark.filterwarnings("ignore")  # NumPy's, about casts of extreme values
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_spoiled_call_returns_or_is_refused(name, log):
    for call in range(CALLS):
        rng = random.Random(f"{SEED} {name} {call}")
        with instruction_set(rng.choice(ISAS)):
            arguments = getattr(Arguments(rng), name)()
            if call % 20 == 0:
                FUNCTIONS[name](*arguments)  # unspoiled, it must be accepted
                continue
            arguments = spoiled(arguments, rng)
            print(name, call, describe(arguments), file=log)
            attempt(FUNCTIONS[name], arguments)
