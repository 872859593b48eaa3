"""The sizes and random arrays that all arguments are made of."""

import numpy as np


class Arguments:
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
