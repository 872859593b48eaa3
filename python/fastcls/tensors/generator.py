"""Random numbers. A seed gives the numbers that it gives in PyTorch, dropout's masks apart.

So a ported script starts from the same weights and sees the same batches. For that, the engine must
be PyTorch's Mersenne Twister, and each distribution must use its draws as PyTorch's does.
"""

from __future__ import annotations

import math
import operator
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcls import _core
from fastcls.ops import memory
from fastcls.ops.op import Array
from fastcls.tensors import dtypes
from fastcls.tensors.device import check_device
from fastcls.tensors.record import to_array, wrap

if TYPE_CHECKING:
    from fastcls.tensors.tensor import Tensor

_CHUNK = 1 << 14  # numbers made at a time, so that temporaries stay in cache
_BLOCK = 16  # normal numbers made together from as many uniform ones
_KEY_WORDS = 624
_STATE = np.dtype(
    [
        ("key", "<u4", _KEY_WORDS),
        ("position", "<i8"),
        ("seed", "<u8"),
        ("masks", "<u8"),
        ("spare", "<f8"),
    ]
)


class Generator:
    """A stream of random numbers."""

    _has_manual_seed = False

    def __init__(self, device: Any = None) -> None:
        check_device(device)
        self._twister = np.empty(_KEY_WORDS + 1, np.uint32)  # the key, and then the position in it
        self.seed()

    def manual_seed(self, seed: int) -> Generator:
        """Start the stream again from `seed`."""
        self._seed, self._has_manual_seed = operator.index(seed) % 2**64, True
        _core.seed_twister(self._twister, self._seed % 2**32)
        self._masks = 0
        self._spare_normal = math.nan
        return self

    def seed(self) -> int:
        """Start the stream again from a seed that the system draws, and return it."""
        self.manual_seed(int.from_bytes(os.urandom(8)))
        self._has_manual_seed = False
        return self._seed

    def initial_seed(self) -> int:
        return self._seed

    def get_state(self) -> Tensor:
        """Return the stream's position as bytes, for `set_state`."""
        key, position = self._twister[:-1], self._twister[-1]
        state = np.array([(key, position, self._seed, self._masks, self._spare_normal)], _STATE)
        return wrap(state.view(np.uint8))

    def set_state(self, new_state: Tensor) -> Generator:
        data = to_array(new_state)
        if data.nbytes != _STATE.itemsize:
            raise ValueError(f"the state has {data.nbytes} bytes, but must have {_STATE.itemsize}")
        key, position, seed, masks, spare = np.frombuffer(data.tobytes(), _STATE)[0]
        if not 0 <= position <= len(key):
            raise ValueError("the state is not one that get_state returned")
        self._twister = np.append(key, np.uint32(position))
        self._seed, self._masks, self._spare_normal = int(seed), int(masks), float(spare)
        return self

    def mask_seed(self) -> int:
        """Return the seed of the next dropout mask. Masks leave the main stream where it is."""
        self._masks += 1
        return (self._seed * 0x9E3779B97F4A7C15 + self._masks) % 2**64

    def _words(self, count: int) -> Array:
        """Return `count` int64 of 32 random bits each."""
        return _core.random_words(self._twister, count)

    def bits(self, count: int, wide: bool = False) -> Array:
        """Return `count` uint64 of 32 random bits each, or of 64 if `wide`."""
        words = self._words(2 * count if wide else count).view(np.uint64)
        return words[::2] << 32 | words[1::2] if wide else words

    def uniform(self, count: int, dtype: dtypes.DType, low: float = 0, high: float = 1) -> Array:
        """Return `count` numbers from [low, high)."""
        out = memory.empty((count,), dtype)
        for start in range(0, count, _CHUNK):
            part = out if count <= _CHUNK else out[start : start + _CHUNK]
            _core.uniform(self._words(part.nbytes // 4), part, low, high)
        return out

    def normal(self, count: int, dtype: dtypes.DType, mean: float = 0, std: float = 1) -> Array:
        """Return `count` normal numbers, by the Box-Muller transform."""
        if count < _BLOCK:
            return np.array([self._one_normal() * std + mean for _ in range(count)], dtype)
        out = self.uniform(count, dtype)
        _core.box_muller(out, mean, std)
        if count % _BLOCK:
            out[-_BLOCK:] = self.normal(_BLOCK, dtype, mean, std)
        return out

    def _one_normal(self) -> float:
        value, self._spare_normal = self._spare_normal, math.nan
        if not math.isnan(value):
            return value
        turn, depth = self.uniform(2, dtypes.float64).tolist()
        radius = math.sqrt(-2 * math.log1p(-depth))
        self._spare_normal = radius * math.sin(math.tau * turn)
        return radius * math.cos(math.tau * turn)

    def integers(self, count: int, low: int, high: int) -> Array:
        """Return `count` int64 from [low, high)."""
        if not -(2**63) <= low < high <= 2**63:
            raise ValueError(f"there are no int64 to draw from {low} up to {high}")
        out = memory.empty((count,), dtypes.int64)
        draws = self.bits(count, high - low >= 2**28)
        out[...] = draws if high - low == 2**64 else draws % (high - low)
        out += low
        return out

    def permutation(self, count: int) -> Array:
        """Return 0 to `count - 1` in a random order."""
        return _core.permutation(self._words(count - 1)) if count else np.empty(0, np.int64)


default_generator = Generator()
manual_seed = default_generator.manual_seed
seed = default_generator.seed
initial_seed = default_generator.initial_seed
get_rng_state = default_generator.get_state
set_rng_state = default_generator.set_state
