"""Convolution."""

from fastcls import _core

ALGORITHMS = [
    "direct",
    "depthwise",
    "planar",
    "sparse",
    "winograd_8",
    "winograd_4x4",
    "winograd_6x6",
]


class Arguments:
    def convolution(self):
        axes, groups = self.pick([1, 2]), self.pick([1, 1, 3])
        channels, filters = self.pick([(1, 1), (self.i % 20, self.o % 20)])
        x = self.floats(self.pick([1, 3]), groups * channels, *[5 + self.n % 7, 6][:axes])
        taps = [self.pick([1, 2, 3]) for _ in range(axes)]
        weight = self.floats(groups * filters, channels, *taps)
        stride, dilation = ([self.pick([1, 1, 2]) for _ in range(axes)] for _ in range(2))
        padding = [self.pick([0, 1]) for _ in range(self.pick([1, axes, 2 * axes]))]
        bias, activation = self.maybe(self.floats(len(weight))), self.pick(["identity", "relu"])
        last = *self.flags(1), self.pick(["fastest", *ALGORITHMS])
        return x, weight, bias, stride, padding, dilation, groups, activation, *last

    def convolution_backward(self):
        x, weight, _, *settings, _, row_major, algorithm = arguments = self.convolution()
        grad = _core.convolution(*arguments)
        return grad, x, weight, *settings, self.flags(3), row_major, algorithm
