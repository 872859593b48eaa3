"""One-hot, scatter and embeddings."""

import numpy as np

from cases.table import case, cube, functional

case("one_hot", functional("one_hot"), lambda g, n, d: [g.integers(d, n)], tall=True)
case("one_hot-2d", functional("one_hot", 300), lambda g, n, d: [g.integers(300, n, 3)])
for dim in [0, 1, -1]:
    case(
        f"scatter-dim={dim}",
        lambda t, x, index, source, dim=dim: x.clone().scatter_(dim, index, source),
        lambda g, n, d, dim=dim: [
            *cube(g, n, d),
            g.uniform(n, 3, d).argsort(dim)[:, :2],
            g.normal(n, 2, d),
        ],
    )
    case(
        f"gather-dim={dim}",
        lambda t, x, index, dim=dim: x.gather(dim, index),
        lambda g, n, d, dim=dim: [*cube(g, n, d), g.integers((n, 3, d)[dim], n, 2, d)],
    )
case(
    "scatter-number",
    lambda t, x, index: x.scatter(1, index, 1.5),
    lambda g, n, d: [g.normal(n, d), g.integers(d, n, 2)],
    tall=True,
)


def lookup(g, n, d):
    return [g.skewed(n + 2, n, 7), g.normal(n + 2, d)]


def bags(g, n, d):
    offsets = np.sort(g.integers(5 * n + 1, n))
    offsets[0] = 0
    return [g.skewed(n + 2, 5 * n), g.normal(n + 2, d), offsets]


case("embedding", functional("embedding"), lookup, tall=True)
case(
    "embedding-large-table",
    functional("embedding"),
    lambda g, n, d: [g.integers(5000, n), g.normal(5000, 2)],
    tall=True,
)
case("embedding-padding", functional("embedding", padding_idx=0), lookup, smooth=False, tall=True)
case(
    "embedding-tied",
    lambda t, ids, w: t.nn.functional.linear(t.nn.functional.embedding(ids[:, 0], w), w),
    lookup,
)
case(
    "embedding-twice",
    lambda t, ids, w: t.nn.functional.embedding(ids, w) * t.nn.functional.embedding(ids.flip(0), w),
    lookup,
)
case("embedding-computed", lambda t, ids, w: t.nn.functional.embedding(ids, w * 2), lookup)
for mode in ["sum", "mean", "max"]:
    case(f"embedding_bag-{mode}", functional("embedding_bag", mode=mode), bags, tall=True)
    case(f"embedding_bag-{mode}-2d", functional("embedding_bag", mode=mode), lookup)
    case(
        f"embedding_bag-{mode}-padding", functional("embedding_bag", mode=mode, padding_idx=0), bags
    )
    case(
        f"embedding_bag-{mode}-long",
        functional("embedding_bag", mode=mode),
        lambda g, n, d: [g.skewed(n, 2, 700), g.normal(n, d)],
    )
case(
    "embedding_bag-weights",
    lambda t, ids, w, offsets, each: t.nn.functional.embedding_bag(
        ids, w, offsets, mode="sum", per_sample_weights=each, padding_idx=1
    ),
    lambda g, n, d: [*bags(g, n, d), g.normal(5 * n)],
)
case(
    "embedding_bag-last-offset",
    functional("embedding_bag", include_last_offset=True),
    lambda g, n, d: [*bags(g, n, d)[:2], np.array([0, n, n, 5 * n])],
)
