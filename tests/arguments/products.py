"""Products, recurrent layers and optimizers."""

import numpy as np

from fastcls import _core


class Arguments:
    def update(self):
        _, a, b, _ = self.combine()
        return self.pick([("exp", a), ("add", a, b), ("addcmul", a, b, b.copy(), self.floats())])

    def matmul(self):
        stack = self.pick([(), (2,), (2, 3)])
        left, right = (
            self.pick([s, s, (self.i,)])
            for s in [(*stack, self.n, self.i), (*stack, self.i, self.o)]
        )
        return self.floats(*left), self.floats(*right)

    def linear(self):
        bias, activation = self.maybe(self.floats(self.o)), self.pick(["identity", "relu", "tanh"])
        return self.batch(), self.floats(self.o, self.i), bias, activation

    def pack_weight(self):
        return (self.floats(self.o, self.i),)

    def packed_linear(self):
        x, weight, bias, activation = self.linear()
        bfloat16, residual = self.pick([False, True]), self.floats(*x.shape[:-1], self.o)
        packed = _core.pack_weight(weight, bfloat16)
        return x, weight, packed, bias, self.maybe(residual), activation, bfloat16

    def linear_backward(self):
        x, weight, _, activation = self.linear()
        y = self.floats(*x.shape[:-1], self.o)
        return y.copy(), x, weight, y, activation, self.flags(3)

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

    def muon(self):
        arrays = self.floats(3, *self.pick([(), (2,)]), self.i, self.o)
        return *arrays, 0.1, 0.9, 0.9, *self.flags(1), (3.4, -4.8, 2.0), 4, 1e-7
