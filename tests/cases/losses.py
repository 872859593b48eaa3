"""Losses."""

from functools import partial
from itertools import product

from harness import Fixed

from cases.table import case, functional, label, pair


def labelled(g, n, d):
    labels = g.integers(d, n)
    labels[1::5] = -100
    return [g.normal(n, d) * 3, labels]


def weighted(inputs):
    return lambda g, n, d: [*inputs(g, n, d), Fixed(g.uniform(d) + 0.1)]


def soft(g, n, d):
    return [g.normal(n, d) * 3, g.uniform(n, d) / d]


def labelled_planes(g, n, d):
    labels = g.integers(d, 2, n + 16)
    labels[:, 1::5] = -100
    return [g.normal(2, d, n + 16) * 3, labels, Fixed(g.uniform(d) + 0.1)]


def soft_planes(g, n, d):
    return [g.normal(2, d, n + 16) * 3, g.uniform(2, d, n + 16) / d, Fixed(g.uniform(d) + 0.1)]


def probabilities(g, n, d):
    return [g.uniform(n, d) * 0.98 + 0.01, g.uniform(n, d) * 0.98 + 0.01]


def logits(g, n, d):
    return [g.normal(n, d) * 4, g.uniform(n, d) * 0.98 + 0.01]


def linear_loss(t, x, weight, bias, target, class_weight=None, **options):
    options |= {"weight": class_weight}
    return t.nn.functional.linear_cross_entropy(x, weight, target, linear_bias=bias, **options)


def linear_labelled(g, n, d):
    return [g.normal(n, 9), g.normal(d, 9), g.normal(d), labelled(g, n, d)[1]]


for reduction in ["mean", "sum", "none"]:
    reduced = {"reduction": reduction}
    for smoothing, (kind, inputs) in product(
        [0.0, 0.2], {"labels": labelled, "soft": soft}.items()
    ):
        options = {**reduced, "label_smoothing": smoothing}
        loss = functional("cross_entropy", **options)
        case(label(f"cross_entropy-{kind}", options), loss, inputs, wide=True, tall=True)
        case(label(f"cross_entropy-{kind}-weight", options), loss, weighted(inputs))
    case(label("nll_loss", reduced), functional("nll_loss", **reduced), labelled, tall=True)
    case(label("nll_loss-weight", reduced), functional("nll_loss", **reduced), weighted(labelled))
    for name in ["cross_entropy", "nll_loss"]:
        loss = functional(name, **reduced)
        case(
            label(f"{name}-3d", reduced),
            loss,
            lambda g, n, d: [g.normal(n, d, 3), g.integers(d, n, 3)],
        )
        case(
            label(f"{name}-unbatched", reduced), loss, lambda g, n, d: [g.normal(d), g.integers(d)]
        )
    case(
        label("cross_entropy-4d-soft", reduced),
        functional("cross_entropy", **reduced),
        lambda g, n, d: [g.normal(2, d, n, 2), g.uniform(2, d, n, 2)],
    )
    for kind, inputs in {"labels": labelled_planes, "soft": soft_planes}.items():
        case(
            label(f"cross_entropy-planes-{kind}-weight", reduced),
            functional("cross_entropy", label_smoothing=0.2, **reduced),
            inputs,
        )
    case(
        label("linear_cross_entropy", reduced),
        partial(linear_loss, **reduced),
        linear_labelled,
        wide=True,
    )
    case(
        label("linear_cross_entropy-options", reduced),
        partial(linear_loss, label_smoothing=0.1, **reduced),
        weighted(linear_labelled),
    )
    for name, inputs in [
        ("mse_loss", pair),
        ("l1_loss", pair),
        ("binary_cross_entropy", probabilities),
        ("binary_cross_entropy_with_logits", logits),
    ]:
        case(label(name, reduced), functional(name, **reduced), inputs, tall=True)
    case(
        label("binary_cross_entropy-weight", reduced),
        functional("binary_cross_entropy", **reduced),
        weighted(probabilities),
    )
    case(
        label("binary_cross_entropy_with_logits-weights", reduced),
        lambda t, x, y, w, p, reduced=reduced: t.nn.BCEWithLogitsLoss(w, pos_weight=p, **reduced)(
            x, y
        ),
        lambda g, n, d: [*logits(g, n, d), Fixed(g.normal(n, 1)), Fixed(g.uniform(d) * 3)],
    )
    case(
        label("mse_loss-weight", reduced),
        lambda t, x, y, w, reduced=reduced: t.nn.functional.mse_loss(x, y, weight=w, **reduced),
        lambda g, n, d: [*pair(g, n, d), Fixed(g.uniform(n, d) + 0.1)],
    )
case(
    "cross_entropy-ignore_index",
    functional("cross_entropy", ignore_index=0, reduction="sum"),
    lambda g, n, d: [g.normal(n, d), g.integers(d, n)],
)

for options in [{"reduction": "batchmean"}, {"reduction": "sum", "log_target": True}]:
    case(
        label("kl_div", options),
        functional("kl_div", **options),
        lambda g, n, d: [g.normal(n, d), g.uniform(n, d) + 0.1],
    )
case(
    "kl_div-zeros",
    functional("kl_div", reduction="none"),
    lambda g, n, d: [g.normal(n, d), Fixed(g.normal(n, d).clip(0))],
)
