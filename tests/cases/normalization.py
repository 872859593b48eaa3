"""Normalisation."""

from functools import partial
from itertools import product

from harness import Fixed

from cases.table import case, functional

case(
    "layer_norm",
    lambda t, x, w, b: t.nn.functional.layer_norm(x, w.shape, w, b),
    lambda g, n, d: [g.normal(n, d + 3) + 3, g.normal(d + 3), g.normal(d + 3)],
    tall=True,
    wide=True,
)
case(
    "layer_norm-2d",
    lambda t, x, w: t.nn.functional.layer_norm(x, w.shape, w),
    lambda g, n, d: [g.normal(n, 4, d), g.normal(4, d)],
)
case(
    "layer_norm-plain",
    lambda t, x: t.nn.functional.layer_norm(x, x.shape[-1:]),
    lambda g, n, d: [g.normal(n, d + 3)],
)


def batch_norm(t, x, weight, bias, mean, variance, training):
    mean, variance = mean.clone(), variance.clone()
    return (
        t.nn.functional.batch_norm(x, mean, variance, weight, bias, training, 0.3),
        mean,
        variance,
    )


for training, extra in product([False, True], [(), (3,)]):
    case(
        f"batch_norm-training={training}-{2 + len(extra)}d",
        partial(batch_norm, training=training),
        lambda g, n, d, extra=extra: [
            g.normal(n + 4, d, *extra) + 3,
            g.normal(d),
            g.normal(d),
            Fixed(g.normal(d)),
            Fixed(g.uniform(d) + 0.5),
        ],
        tall=True,
        smooth=not training,  # the running statistics move with x, yet have no gradient
    )
case(
    "batch_norm-plain",
    functional("batch_norm", None, None, training=True),
    lambda g, n, d: [g.normal(n + 4, d)],
)
case("normalize", functional("normalize"), lambda g, n, d: [g.normal(n, d + 1)])
case(
    "rms_norm",
    lambda t, x, w: t.nn.functional.rms_norm(x, w.shape, w, 1e-3),
    lambda g, n, d: [g.normal(n, 3, d), g.normal(3, d)],
)
case(
    "group_norm",
    lambda t, x, w, b: t.nn.functional.group_norm(x, 2, w, b),
    lambda g, n, d: [g.normal(n, 6, d + 1) + 3, g.normal(6), g.normal(6)],
)
