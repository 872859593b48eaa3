"""The kernels of quantized models."""

import numpy as np

from fastcls import _core
from fastcls.ops.int8 import TABLE_UNIT, pad_columns, round_for_product


class Arguments:
    def pack_int8(self):
        return round_for_product(self.floats(2, self.o, self.i))[:1]

    def int8_linear(self):
        x, packed = self.floats(self.n, 2 * self.i), _core.pack_int8(*self.pack_int8())
        smoothing, residual = self.floats(2, 2 * self.i), self.floats(self.n, 2 * self.o)
        activation = self.pick(["identity", "relu", "gelu", "tanh"])
        options = self.maybe(smoothing), activation, self.maybe(residual)
        options += self.maybe(self.floats(2, 2 * self.o)), 1e-5
        return x, packed, self.floats(2, self.o), self.floats(2, self.o), *options

    def int8_recurrent(self):
        cell, gates = self.pick([("RNN_TANH", 1), ("GRU", 3), ("LSTM", 4)])
        shape, weights = (self.pick([1, 2]), gates * self.o), []
        for inputs in (self.i, self.o):
            values, scales = round_for_product(self.floats(*shape, inputs))
            weights += _core.pack_int8(values), scales, self.floats(*shape)
        return cell, self.floats(2 * self.n + 1, self.i), np.array([self.n, self.n, 1]), *weights

    def _int8_table(self):
        return pad_columns(self.ids(127, self.o, self.i, dtype=np.int8), TABLE_UNIT)

    def int8_sparse_linear(self):
        _, *rows = self.sparse_product()
        return self._int8_table(), self.floats(self.i), self.floats(self.i), *rows

    def int8_lookup(self):
        return self._int8_table(), self.floats(self.o), self.ids(self.o, self.n, 2), self.i
