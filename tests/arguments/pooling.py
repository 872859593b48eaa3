"""Pooling, padding and unfold."""

import numpy as np

from fastcls import _core


class Arguments:
    def either_layout(self, x):
        return self.pick([x, np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)])

    def pooled(self, dims):
        leading = self.pick([(self.i,), (2, self.i)])
        return self.either_layout(self.floats(*leading, *(6, self.o + 4)[-dims:]))

    def sliding_windows(self, dims, dilation):
        kernel = tuple(self.pick([1, 2, 3]) for _ in range(dims))
        padding = tuple(self.pick([0, size // 2]) for size in kernel)
        return dims, kernel, self.pick([None, 1, 2, 5]), padding, dilation, self.flags(1)[0]

    def pooling(self, dilation):
        dims = self.pick([1, 2])
        adaptive = dims, self.pick([1, 3, None, (2, 9)[-dims:]])
        return self.pooled(dims), self.pick([adaptive, self.sliding_windows(dims, dilation)])

    def max_pool(self):
        return *self.pooling(self.pick([1, 2])), self.pick(["nothing", "positions", "indices"])

    def max_pool_backward(self):
        x, windows, _ = self.max_pool()
        y, positions, last = _core.max_pool(x, windows, self.pick(["positions", "indices"]))
        return y, positions, x.shape, last, windows

    def avg_pool(self):
        return *self.pooling(1), *self.flags(1), self.maybe(3)

    def avg_pool_backward(self):
        x, *options = self.avg_pool()
        y, last = _core.avg_pool(x, *options)
        return y, x.shape, last, *options

    def unfold(self):
        return self.pooled(2), self.sliding_windows(2, self.pick([1, 2]))

    def unfold_backward(self):
        x, windows = self.unfold()
        return _core.unfold(x, windows), x.shape, windows

    def pad(self):
        amounts = [self.pick([-1, 0, 1, 3]) for _ in range(self.pick([0, 2, 4]))]
        mode = self.pick(["constant", "reflect", "replicate", "circular"])
        return self.pooled(2), amounts, mode, self.floats()

    def pad_backward(self):
        _, amounts, mode, _ = arguments = self.pad()
        y, last = _core.pad(*arguments)
        return y, amounts, mode, last
