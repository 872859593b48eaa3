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
from arguments import Arguments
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


def index_and_weigh(keys, weights, tokenizer, texts, least, most, starts, bounds):
    index = _core.NgramIndex(keys, weights, tokenizer)
    index.count_new(texts, least, most)
    index.add(keys, weights)
    return index.spread(texts, *index.weigh(texts), starts, bounds), _core.prenormalize(
        texts[0], tokenizer
    )


# These take no array, and would change the tests that follow.
SETTINGS = {"available_isas", "empty_cache", "get_num_threads", "isa"}
SETTINGS |= {"has_fast_bfloat16", "select_isa", "set_num_threads"}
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
