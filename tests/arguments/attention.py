"""Attention, and the fused products of a transformer."""

import numpy as np

from fastcls import _core


class Arguments:
    def attention(self):
        n, i, o = self.n, self.i, self.o
        options = *self.flags(1), 0.5, self.pick([0.0, 0.2]), 3
        if self.pick([False, True]):
            lengths = self.maybe(np.array([n // 2, 0, n - n // 2]))
            return self.floats(1, 6, n, i), None, None, None, lengths, *options, None
        mask = self.maybe(self.floats(*self.pick([(n, o), (2, 1, 1, o)])))
        key, value = (
            self.floats(2, self.pick([1, 2]), o, i),
            self.floats(2, 2, o, self.pick([i, 4])),
        )
        key_mask = self.maybe(self.floats(2, 1, 1, o))
        return self.floats(2, 2, n, i), key, value, mask, None, *options, key_mask

    def attention_backward(self):
        arguments = self.attention()
        output, log_sum, error = _core.attention(*arguments)
        return output.copy(), output, log_sum, self.maybe(error), *self.flags(1), *arguments

    def dropout_linear(self):
        x, weight, bias, _ = self.linear()
        activation = self.pick(["identity", "relu", "gelu"])
        residual = None if activation == "relu" else self.maybe(self.floats(*x.shape[:-1], self.o))
        return x, weight, bias, residual, activation, self.pick([0.0, 0.2]), 3, self.flags(3)

    def dropout_linear_backward(self):
        x, weight, _, _, *options = self.dropout_linear()
        kept = self.floats(*x.shape[:-1], self.o)
        return kept.copy(), x, weight, kept, *options
