"""Finding clusters of rows that are slightly different records of one case."""

import numpy as np

from fastcls.ops.op import Array
from fastcls.tensors.record import wrap

_PROBES, _NEIGHBOURS = 48, 64  # The neighbours of a few rows show whether there are such clusters.
_GAP = 3  # A row's near copies are this many times closer than its next neighbour.
_BLOCK, _PROJECTIONS = 512, 4


def near_copies(points: Array, labels: Array) -> Array | None:
    """Return a cluster's number for each of the float32 `points`, or None if they form none.

    Most rows must have such copies, with their own label, while the rows just beyond often differ.
    """
    if len(points) <= 2 * _NEIGHBOURS:
        return None
    rng = np.random.default_rng(0)
    probes = rng.choice(len(points), _PROBES, replace=False)
    radii, differ_within, differ_beyond = [], [], []
    for probe, squares in zip(probes, _squared_distances(points[probes], points), strict=True):
        squares[probe] = np.inf
        nearest = np.flatnonzero(squares <= np.partition(squares, _NEIGHBOURS)[_NEIGHBOURS])
        nearest = nearest[squares[nearest].argsort()][: _NEIGHBOURS + 1]
        # The small constant keeps a gap between two near copies from counting.
        own = np.maximum(0, squares[nearest])
        distances = np.sqrt(own + 1e-3 * own[-1] + 1e-12)
        ratios = distances[1:] / distances[:-1]
        last = ratios.argmax()
        # Rows that are exactly equal are not near copies: they may be so by chance.
        if ratios[last] >= _GAP and (points[nearest[last]] != points[probe]).any():
            differs = (labels[nearest] != labels[probe]).reshape(len(nearest), -1).any(1)
            radii.append(distances[last] * distances[last + 1])
            differ_within.append(differs[: last + 1].mean())
            differ_beyond.append(differs[last + 1 :].mean())
    if len(radii) < _PROBES / 2 or not 8 * np.mean(differ_within) < np.mean(differ_beyond):
        return None
    return _clusters(points, float(np.median(radii)), rng)


def _squared_distances(a: Array, b: Array) -> Array:
    squares = (wrap(-2 * a) @ wrap(b).T)._array
    squares += np.einsum("ij,ij->i", a, a)[:, None]
    squares += np.einsum("ij,ij->i", b, b)
    return squares


def _clusters(points: Array, squared_radius: float, rng: np.random.Generator) -> Array:
    """Link rows within the radius. Only those that a random projection puts close are compared."""
    links = []
    for _ in range(_PROJECTIONS):
        direction = rng.standard_normal(points.shape[1], np.float32)
        order = np.einsum("ij,j", points, direction).argsort()
        for start in range(0, len(order), _BLOCK):
            own, others = (
                order[start : start + _BLOCK],
                order[max(0, start - _BLOCK) : start + _BLOCK],
            )
            is_near = _squared_distances(points[own], points[others]) <= squared_radius
            links.append((own, np.where(is_near.any(1), others[is_near.argmax(1)], own)))
    a, b = map(np.concatenate, zip(*links, strict=True))
    roots = np.arange(len(points))
    while (apart := roots[a] != roots[b]).any():  # Each root joins the lowest that it is linked to.
        a, b = a[apart], b[apart]
        np.minimum.at(roots, np.maximum(roots[a], roots[b]), np.minimum(roots[a], roots[b]))
        while (roots != (further := roots[roots])).any():
            roots = further
    return np.unique(roots, return_inverse=True)[1]
