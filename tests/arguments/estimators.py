"""The kernels that only the estimators use."""

import numpy as np

from fastcls import _core


class Arguments:
    def cross_codes(self):
        table = self.floats(self.n, self.i), self.ids(self.o, self.n, self.i, dtype="i4")
        return *table, self.ids(self.i, 5), self.floats(3, 7), np.arange(self.o)

    def cross_cells(self):
        keys = self.pick([(np.arange(2 * self.o), 2 * np.arange(self.o + 1)), (None, None)])
        return self.ids(3, self.n, self.i), self.ids(self.i + 1, self.o, 3) - 1, *keys

    def cross_scores(self):
        crosses = self.ids(self.i + 1, self.o, 3) - 1
        return self.ids(9, self.i, self.n), crosses, self.floats(self.n, 2)

    def grouped_linear(self):
        x = self.floats(self.n, self.pick([1, 3]) * self.i)
        activation = self.pick([(False, 0.0), (True, 0.0), (True, 0.5)])
        return x, self.floats(3, self.i, self.o), self.floats(3, self.o), *activation, 7

    def grouped_linear_backward(self):
        x, weight, _, relu, dropout, _ = self.grouped_linear()
        grad = self.floats(self.n, 3 * self.o)
        return grad, x, weight, grad.copy() if relu else None, dropout, 0.1, x.shape[1] > self.i

    def expand_table(self):
        ids, places = self.ids(self.o, self.n, 2, dtype="i4"), np.arange(self.o) - 1
        ramps = self.floats(3, 2 * self.i), 2 * np.arange(self.i + 1)
        curves = self.ids(self.i, self.o), self.floats(4, self.o), self.floats(4, self.o)
        options = *self.pick([ramps, (None, None)]), *self.pick([curves, (None,) * 3]), 3.0
        return self.floats(self.n, self.i), ids, places, self.o, *options

    def boost_trees(self):
        bins, targets = self.ids(256, self.i, self.n, dtype="u1"), self.ids(2, self.o, self.n)
        rows = targets, *self.flags(1), self.floats(2, self.n), self.floats(2, self.o, self.n)
        options = 0.1, 0.01, 20.0, self.pick([1, self.i]), self.pick([0, 3]), 0.5
        return bins, self.i // 2, *rows, 3, self.pick([1, 7, 127]), *options, 0

    def predict_trees(self):
        shape = 2, self.pick([1, 300]), self.pick([1, 7])
        children = self.ids(9, *shape, 2, dtype="u1") + 128 * self.ids(2, *shape, 2, dtype="u1")
        nodes = self.ids(self.i, *shape, dtype="u2"), self.floats(*shape), children
        leaves = self.floats(*shape[:2], shape[2] + 1, self.o)
        return self.floats(self.n, self.i), self.i // 2, *nodes, leaves, self.o == 1

    def tree_shapley(self):
        x, *trees, _ = self.predict_trees()
        return x, self.floats(3, self.i), *trees, self.floats(self.n, self.o)

    def sparse_product(self):
        table, ids = self.floats(self.o, self.i).astype("f4"), self.ids(self.o, self.n, dtype="i4")
        return table, ids, self.floats(self.n), np.array([[0, self.n], [self.n // 2, self.n]])

    def sparse_descent(self):
        return *self.sparse_product(), self.floats(2, self.i), 0.1

    def NgramIndex(self):
        texts = ["".join(self.numbers.choice(list(" ab中가\u00ad😀"), self.n)) for _ in range(3)]
        empty = _core.NgramIndex(np.empty(0, np.int64), np.empty(0, np.float32), 2)
        keys, _ = empty.count_new(texts, 1, 1000)
        words = self.ids(self.n + 1, 6), np.array([0, 1, 1, 6])
        return keys, self.floats(len(keys)), self.pick([1, 2]), texts, 1, 10, *words
