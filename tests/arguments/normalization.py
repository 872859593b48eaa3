"""Normalisation."""

from fastcls import _core


class Arguments:
    def normalize(self):
        weight, bias = self.maybe(self.floats(self.i)), self.maybe(self.floats(self.i))
        given = self.maybe(self.floats(2, self.i))
        return self.batch(), weight, bias, given, 1e-5, given is not None or self.flags(1)[0]

    def normalize_backward(self):
        x, weight, _, given, eps, by_column = arguments = self.normalize()
        statistics = _core.normalize(*arguments)[1]
        return x.copy(), x, weight, statistics, eps, by_column, given is not None, self.flags(3)
