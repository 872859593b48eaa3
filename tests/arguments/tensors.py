"""Tensor functions, activations, embeddings and losses."""

import numpy as np


class Arguments:
    def images(self):
        x = self.floats(self.n, self.i, self.o, 2)
        return self.pick([x, x.transpose(0, 3, 1, 2), x[..., 0].copy().transpose(0, 2, 1)])

    def activate(self):
        name = self.pick(["sigmoid", "relu", "elu", "gelu", "softplus"])
        return self.pick([self.batch(), self.images()]), name, 1.0, 2.0, self.flags(1)

    activate_in_place = activate

    def activate_backward(self):
        x, *rest, _ = self.activate()
        return x.copy(self.pick("CK")), x, *rest

    def allocate(self):
        return [self.n, self.i], self.floats(), True

    def allocate_channels_last(self):
        return [self.n, self.i, self.o], self.floats(), True

    def has_channels_innermost(self):
        return (self.images(),)

    is_private = has_channels_innermost

    def full(self):
        return [self.n, self.i], self.floats(*self.pick([(), (self.i,)]))

    def clone(self):
        return self.images(), self.ids(2, 1)

    def window_view(self):
        return self.floats(self.n + 2, self.i), 0, 2, self.pick([1, 3])

    def triangle(self):
        return self.batch(), self.pick([-2, 0, 1]), *self.flags(1)

    def logsumexp(self):
        return self.batch(), self.pick([0, -1])

    def argmax(self):
        return *self.logsumexp(), *self.flags(1)

    softmax = argmax

    def softmax_backward(self):
        return *self.assign(), self.pick([0, -1]), *self.flags(1)

    def order(self):
        x = self.pick([self.batch(), self.floats(2, 200), self.ids(9, self.n, self.i)])
        return x, -1, 0, self.pick([1, x.shape[-1]]), *self.flags(1)

    def mode(self):
        return self.order()[:2]

    def search_sorted(self):
        return np.sort(self.floats(self.n, self.i)), self.floats(self.n, self.o), *self.flags(1)

    def check_weights(self):
        return self.floats(self.n, self.i), 3, 1

    def scan(self):
        return *self.logsumexp(), *self.flags(2)

    def where(self):
        _, a, b, out = self.combine()
        return a > 0.5, a, b, out

    def evaluate(self):
        _, a, b, _ = self.combine()
        ids = self.ids(3, *a.shape)
        return self.pick(
            [
                ("sign", a),
                ("exp", a),
                ("power", a, b),
                ("less", a, b),
                ("floor_divide", ids, ids.copy()),
                ("remainder", a, b),
                ("clamp", a, b, self.floats()),
                ("nan_to_num", a, b, b.copy(), self.floats()),
            ]
        )

    def addresses(self):
        return (self.batch(),)

    def element_types(self):
        return ([self.batch(), (1, 2.5)],)

    arrays_in = element_types

    def nonzero(self):
        return (self.batch() > 0.5,)

    def from_the_front(self):
        return self.ids(self.o, self.n) - 1, self.o

    def take_slices(self):
        return self.floats(self.pick([1, 3]), self.o, self.i), self.ids(self.o, self.n)

    def add_slices(self):
        return self.floats(self.pick([1, 3]), self.n, self.i), self.ids(self.o, self.n), self.o

    def gather(self):
        return self.scatter()[:3]

    def assign(self):
        x = self.batch()
        return x, x.copy()

    copy = assign

    def broadcast(self):
        return self.floats(1, self.i), [2, self.n, self.i]

    def check_indices(self):
        return "index", self.ids(self.o, self.n), self.o

    def combine(self):
        a = self.pick([self.batch(), self.images()])
        b = self.floats(*self.pick([a.shape, a.shape[-1:], (a.shape[-2], 1), ()]))
        return self.pick(["add", "divide", "chain"]), a, b, self.pick([None, a, a.copy()])

    def concatenate(self):
        x = self.pick([self.batch(), self.images()])
        return [x, x.copy(self.pick("CK"))], self.pick([0, 1, -1])

    stack = concatenate

    def reduce(self):
        fold = self.pick(["sum", "squares", "product", "maximum"])
        return fold, self.floats(self.n, self.i, self.o), 1, 1, [self.n, self.o], 2.0

    def sum_of_squares(self):
        return (list(self.assign()),)

    def dropout(self):
        return self.pick([self.batch(), self.images()]), 0.5, 7

    dropout_in_place = dropout

    def uniform(self):
        out = self.floats(self.n)
        return self.ids(2**32, out.nbytes // 4), out, -1.0, 2.0

    def random_words(self):
        return np.arange(625, dtype=np.uint32), self.pick([self.n, 700])

    seed_twister = random_words

    def box_muller(self):
        return self.floats(self.n, 9), 1.0, 2.0

    def permutation(self):
        return (self.ids(1000, self.n),)

    def one_hot(self):
        return self.ids(self.o, self.n), self.pick([self.o, -1]), np.array(1)

    def scatter(self):
        source = self.floats(*self.pick([(self.n, self.i), ()]))
        return (
            self.floats(self.n, self.o),
            1,
            self.ids(self.o, self.n, self.i),
            source,
            *self.flags(1),
        )

    def take_rows(self):
        return "embedding", self.floats(self.o, self.i), self.ids(self.o, self.n)

    def put_rows(self):
        return self.floats(2 * self.n, self.i), 2 * np.arange(self.n), self.floats(self.n, self.i)

    def merge_rows(self):
        return self.ids(self.o, self.n), self.floats(self.n, self.i), self.o, self.pick([-1, 0])

    def pool(self):
        mode = self.pick(["sum", "mean", "max"])
        weights = self.maybe(self.floats(self.n)) if mode == "sum" else None
        offsets = np.array([0, self.n // 2, self.n])
        return self.floats(self.o, self.i), self.ids(self.o, self.n), offsets, weights, 0, mode

    def pool_backward(self):
        table, *bags = self.pool()
        return self.floats(3, self.i), table, self.o, *bags, True, bags[2] is not None

    def targets(self):
        target = self.pick([self.ids(self.o, self.n), self.floats(self.n, self.o)])
        return (
            target,
            self.maybe(self.floats(self.o)),
            -100,
            self.reduction(),
            self.pick([0.0, 0.1]),
        )

    def cross_entropy(self):
        _, *options = targets = self.targets()
        if self.pick([False, True]):
            return self.floats(self.n, self.o), *targets, self.flags(1), False
        x = self.floats(self.n, self.o, 3)
        target = self.pick([self.floats(*x.shape), self.ids(self.o, self.n, 3)])
        return x, target, *options, self.flags(1), True

    def nll_loss(self):
        places = self.pick([(), (3,), (2, 3)])
        x, labels = self.floats(self.n, self.o, *places), self.ids(self.o, self.n, *places)
        return x, labels, self.maybe(self.floats(self.o)), -100, self.reduction()

    def nll_loss_backward(self):
        x, labels, weight, ignored, _ = self.nll_loss()
        grad = self.floats(*self.pick([(), labels.shape]))
        return grad, self.maybe(2.0), list(x.shape), labels, weight, ignored

    def linear_cross_entropy(self):
        x, scale = self.floats(self.n, self.i), self.maybe(self.floats(self.n))
        return x, *self.linear()[1:3], *self.targets(), scale, self.flags(3)

    def pointwise_loss(self):
        name = self.pick(["mse_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits"])
        weights = self.maybe(self.floats(self.n, 1)), self.maybe(self.floats(self.i))
        return name, *self.assign(), *weights, self.reduction(), self.flags(2)

    def sgd(self):
        states = self.pick([0, 1])
        return *self.step(states), 0.9 * states, 0.0, False

    def adam(self):
        amsgrad = self.pick([False, True])
        return *self.step(2 + amsgrad), 0.9, 0.99, 1e-8, amsgrad, *self.flags(2)

    def radam(self):
        return *self.step(2), 0.9, 0.99, 1e-8, *self.flags(1)

    def adamax(self):
        return *self.step(2), 0.9, 0.99, 1e-8

    def adadelta(self):
        return *self.step(2), 0.9, 1e-6

    def adagrad(self):
        return *self.step(1), 0.1, 1e-8

    def rmsprop(self):
        momentum, centered = self.flags(2)
        return *self.step(1 + momentum + centered), 0.9, 1e-8, 0.5 * momentum, centered

    def cell_statistics(self):
        return self.ids(self.i + 1, self.n, 2) - 1, self.floats(self.i, 4), self.floats(3)

    def out_of_fold_statistics(self):
        cells, rows = self.ids(self.n, 2, self.n).astype(np.int32), self.ids(3, self.n)
        bounds, weights = np.arange(3) * self.n, np.abs(self.floats(self.n))
        return cells, bounds, rows, 3, 2, self.ids(4, self.n), weights, self.floats(3)

    def bin_columns(self):
        return self.floats(self.n, self.i), np.sort(self.floats(self.i, 255))
