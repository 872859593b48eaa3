"""Normalisation."""

from fastcls import _core


class Arguments:
    def affine(self, size):
        return self.maybe(self.floats(size)), self.maybe(self.floats(size))

    def by_channel(self):
        pixels = self.pick([(), (self.o,), (3, self.o)])
        return self.either_layout(self.floats(self.n + 1, self.i, *pixels))

    def layer_norm(self):
        return self.batch(), *self.affine(self.i), 1e-5

    def layer_norm_backward(self):
        x, weight, *_ = arguments = self.layer_norm()
        y, mean, inverse = _core.layer_norm(*arguments)
        return y, x, weight, mean, inverse, self.flags(3)

    def batch_norm(self):
        training, relu, tracked = self.flags(3)
        running = [self.floats(self.i) if tracked or not training else None for _ in range(2)]
        return self.by_channel(), *self.affine(self.i), *running, training, 0.1, 1e-5, relu

    def batch_norm_backward(self):
        x, weight, bias, _, _, training, _, _, relu = arguments = self.batch_norm()
        y, mean, inverse = _core.batch_norm(*arguments)
        return y, x, weight, bias, mean, inverse, training, relu, self.flags(3)

    def group_norm(self):
        groups = self.pick([count for count in range(1, self.i + 1) if self.i % count == 0])
        return self.by_channel(), *self.affine(self.i), groups, 1e-5

    def group_norm_backward(self):
        x, weight, _, groups, _ = arguments = self.group_norm()
        y, mean, inverse = _core.group_norm(*arguments)
        return y, x, weight, mean, inverse, groups, self.flags(3)
