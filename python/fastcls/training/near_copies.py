"""Finding clusters of rows that are slightly different records of one case."""

from collections.abc import Sequence

import numpy as np

from fastcls.ops.op import Array
from fastcls.tensors.record import wrap
from fastcls.training.repeats import EXPECTED_BY_CHANCE, chance_of_equal, hash_rows, label_agreement

MOST_COMPARED_ROWS = 200_000
_PROBES = 48  # The neighbours of a few rows show whether there are such clusters.
_LEAST_NEIGHBOURS, _MOST_NEIGHBOURS = 64, 256
# A row's near copies are so many times closer than its next neighbour. After k neighbours, a ratio
# of exp(_SURPRISE / k) is as rare by chance for any k, so more copies need less of a gap.
_LEAST_GAP, _MOST_GAP, _SURPRISE = 1.25, 3, 3
_PURER, _BEYOND = 2.5, 8  # They differ in label so many times less often than so many rows beyond.
_LEAST_PER_CLASS = 3  # With fewer clusters than this for each class, the clusters are the classes.
_STEADY = 0.8  # A column may describe the case if this share of rows has its neighbour's value.
_LEAST_CASES, _MOST_ALONE, _LEAST_AGREEMENT = 50, 0.05, 0.25
_MOST_RECORDS = 24  # Larger clusters of one size are more likely the types of a designed set.
_STRAY = 4  # A stray cluster has at most so many rows, and most are so many times larger.
_BLOCK, _PROJECTIONS = 512, 4


def near_copies(points: Array, cells: Sequence[Array], labels: Array) -> Array | None:
    """Return a cluster's number for each row, or None if the rows form none.

    Args:
        points: float32 vectors whose distances are those of the rows.
        cells: Matrices of 4-byte values, which together are the rows' columns. Numbers come first.
    """
    if len(points) <= 2 * _LEAST_NEIGHBOURS:
        return None
    rng = np.random.default_rng(0)
    probes = rng.choice(len(points), _PROBES, replace=False)
    squares = _squared_distances(points[probes], points)
    squares[np.arange(_PROBES), probes] = np.inf
    cases = _equal_in_part(cells, labels, probes, squares.argmin(1))
    # Between categories alone, distances have gaps in any table.
    has_numbers = cells[0].shape[1] > 0
    if cases is None and has_numbers and (squared_radius := _gap(points, labels, probes, squares)):
        cases = _clusters(points, squared_radius, rng)
    if cases is None:
        return None
    cases = _with_strays(points, cases)
    if not (has_numbers or have_one_size(cases)):
        return None
    return cases if outnumber_classes(cases, labels) else None


def have_one_size(cases: Array) -> bool:
    """Whether most rows are in clusters of one size, as when each case was recorded k times.

    Rows that are drawn from some templates or types form clusters of many sizes. New rows will come
    from those too, so holding such a cluster out would test the wrong thing.
    """
    sizes = np.bincount(cases)
    return bool(2 * np.bincount(sizes, sizes)[2 : _MOST_RECORDS + 1].max(initial=0) >= len(cases))


def outnumber_classes(cases: Array, labels: Array) -> bool:
    """Whether there are too many clusters for them to be the classes themselves."""
    classes = labels.max() + 1 if labels.ndim == 1 else 2
    return bool(len(np.unique(cases)) > _LEAST_PER_CLASS * classes)


def _with_strays(points: Array, cases: Array) -> Array:
    """Move the rows of unusually small clusters to the nearest usual one, which they may belong to.

    A record in which one category has changed is far from the other records of its case.
    """
    _, firsts, sizes = np.unique(cases, return_index=True, return_counts=True)
    is_usual = sizes > min(np.median(sizes[cases]) / _STRAY, _STRAY)
    strays, heads = np.flatnonzero(~is_usual[cases]), firsts[is_usual]
    usual = points[heads]
    for rows in np.array_split(strays, 1 + len(strays) // _BLOCK):
        cases[rows] = cases[heads[_squared_distances(points[rows], usual).argmin(1)]]
    return cases


def _equal_in_part(
    cells: Sequence[Array], labels: Array, probes: Array, nearest: Array
) -> Array | None:
    """Return the cases, if some columns describe a case and stay the same in all of its rows.

    Independent rows leave many combinations of values with a single row, unless there are few
    combinations. Records of cases leave hardly any, and agree in their labels.
    """
    steady = [(own[probes] == own[nearest]).mean(0) >= _STEADY for own in cells]
    if not any(map(np.any, steady)) or all(map(np.all, steady)):
        return None
    parts = [own.compress(kept, 1).view(np.int32) for own, kept in zip(cells, steady, strict=True)]
    keys = hash_rows(values := np.hstack(parts))
    sizes = np.unique(keys, return_counts=True)[1]
    if len(sizes) < _LEAST_CASES or (sizes == 1).sum() > _MOST_ALONE * len(keys):
        return None
    _, firsts, cases = np.unique(keys, return_index=True, return_inverse=True)
    is_natural = len(firsts) * chance_of_equal([values], firsts) >= EXPECTED_BY_CHANCE
    # Each case counts alike, or a few common combinations would decide.
    agreement = label_agreement(labels, cases, 1 / sizes**2)
    return None if is_natural or agreement < _LEAST_AGREEMENT else cases


def _gap(points: Array, labels: Array, probes: Array, distances_squared: Array) -> float:
    """Return the squared distance that parts most probes' near copies from other rows, or 0."""
    count = min(max(_LEAST_NEIGHBOURS, len(points) // 50), _MOST_NEIGHBOURS)
    needed = np.exp(_SURPRISE / np.arange(1, count + 1)).clip(_LEAST_GAP, _MOST_GAP)
    radii, differ_within, differ_beyond = [], [], []
    for probe, squares in zip(probes, distances_squared, strict=True):
        nearest = np.flatnonzero(squares <= np.partition(squares, count)[count])
        nearest = nearest[squares[nearest].argsort()][: count + 1]
        # The small constant keeps a gap between two near copies from counting.
        own = np.maximum(0, squares[nearest])
        distances = np.sqrt(own + 1e-3 * own[-1] + 1e-12)
        ratios = distances[1:] / distances[:-1] / needed
        last = ratios.argmax()
        # Rows that are exactly equal are not near copies: they may be so by chance.
        if ratios[last] >= 1 and (points[nearest[last]] != points[probe]).any():
            differs = (labels[nearest] != labels[probe]).reshape(len(nearest), -1).any(1)
            radii.append(distances[last] * distances[last + 1])
            differ_within.append(differs[: last + 1].mean())
            differ_beyond.append(differs[last + 1 :][:_BEYOND].mean())
    if len(radii) < _PROBES / 2 or not _PURER * np.mean(differ_within) < np.mean(differ_beyond):
        return 0.0
    return float(np.median(radii))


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
    return connected_components(len(points), links)


def connected_components(count: int, links: Sequence[tuple[Array, Array]]) -> Array:
    """Number the clusters of `count` rows, where each link (a, b) joins each a[i] to b[i]."""
    a, b = map(np.concatenate, zip(*links, strict=True))
    roots = np.arange(count)
    while (apart := roots[a] != roots[b]).any():  # Each root joins the lowest that it is linked to.
        a, b = a[apart], b[apart]
        np.minimum.at(roots, np.maximum(roots[a], roots[b]), np.minimum(roots[a], roots[b]))
        while (roots != (further := roots[roots])).any():
            roots = further
    return np.unique(roots, return_inverse=True)[1]
