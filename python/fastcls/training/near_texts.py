"""Finding clusters of texts or sequences that are slightly different versions of one, by MinHash.

A text is taken as the set of its shingles, which are its runs of 8 bytes. For a random hash, two
sets have the same least value with a probability that is their Jaccard similarity.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from fastcls.ops.op import Array
from fastcls.training.near_copies import (
    MOST_COMPARED_ROWS,
    connected_components,
    have_one_size,
    outnumber_classes,
)
from fastcls.training.repeats import hash_rows, label_agreement

_Links: TypeAlias = tuple[Array, Array, Array]
"""Rows a and b, and the similarity of each a[i] to b[i]."""

_SHINGLE = 8
_SHORTEST, _COMPARED = 20, 256  # Bytes. Shorter texts are alike by chance.
_HASHES, _BAND = 32, 2  # Texts are compared if they agree in a whole band of hashes.
# The first is for the sample. All rows are linked by the lowest that gives clusters of versions.
_SIMILARITIES = (0.5, 0.35, 0.25)
_LEAST_ROWS, _LEAST_CASES = 100, 50
_LEAST_AGREEMENT = 0.5
# A sample of so many times the root of the rows is searched first. If each row has one near copy,
# it holds about 18 pairs. With under a third of that, the other rows are not searched.
_SAMPLE, _LEAST_PAIRS = 6, 6


def near_texts(values: Sequence[Any], labels: Array) -> Array | None:
    """Return a cluster's number for each string or list of tokens, or None if they form none."""
    count = len(values)
    if not _LEAST_ROWS <= count <= MOST_COMPARED_ROWS:
        return None
    sample = np.random.default_rng(0).choice(count, int(_SAMPLE * math.sqrt(count)), replace=False)
    links = _links([values[row] for row in sample.tolist()])
    if (np.bincount(_clusters(len(sample), links, _SIMILARITIES[0])) > 1).sum() < _LEAST_PAIRS:
        return None
    links = _links(values)
    candidates = (_clusters(count, links, least) for least in reversed(_SIMILARITIES))
    return next((cases for cases in candidates if _are_cases(cases, labels)), None)


def _are_cases(cases: Array, labels: Array) -> bool:
    sizes = np.bincount(cases)
    return (
        len(sizes) >= _LEAST_CASES
        and have_one_size(cases)
        and outnumber_classes(cases, labels)
        and label_agreement(labels, cases, 1 / sizes**2) >= _LEAST_AGREEMENT
    )


def _clusters(count: int, links: list[_Links], least: float) -> Array:
    """Return a number from 0 for each of `count` rows, which rows of that similarity share."""
    return connected_components(count, [(a[own >= least], b[own >= least]) for a, b, own in links])


def _links(values: Sequence[Any]) -> list[_Links]:
    """Return the pairs of rows that agree in a band of their hashes."""
    starts = [
        (own[:_COMPARED] if isinstance(own, str) else " ".join(map(str, own[:_COMPARED])))
        .casefold()
        .encode(errors="replace")[:_COMPARED]
        for own in values
    ]
    rows = np.flatnonzero([len(start) >= _SHORTEST for start in starts])
    if not len(rows):
        return [(rows, rows, rows)]
    signatures, links = _signatures([starts[row] for row in rows.tolist()]), []
    for band in np.split(signatures, _HASHES // _BAND, 1):
        keys = hash_rows(np.ascontiguousarray(band))
        order = keys.argsort(kind="stable")
        at = np.flatnonzero(np.diff(keys[order]) == 0)
        a, b = order[at], order[at + 1]
        links.append((rows[a], rows[b], (signatures[a] == signatures[b]).mean(1, np.float32)))
    return links


def _signatures(texts: list[bytes]) -> Array:
    """Return (texts, hashes) with the least value of each hash among each text's shingles."""
    joined, lengths = b"".join(texts), np.array([len(text) for text in texts])
    shingles = np.ndarray(len(joined) - _SHINGLE + 1, "<u8", joined, strides=1)
    rng = np.random.default_rng(0)
    mixed = shingles * (rng.integers(2**64, dtype=np.uint64) | np.uint64(1))
    mixed >>= np.uint64(32)
    hashes, ends = mixed.astype(np.uint32), lengths.cumsum()
    # Every second range has the shingles that reach from one text into the next.
    ranges = np.stack((ends - lengths, ends - _SHINGLE + 1), 1).ravel()[:-1]
    factors = rng.integers(2**32, size=_HASHES, dtype=np.uint32) | np.uint32(1)
    return np.stack([np.minimum.reduceat(hashes * own, ranges)[::2] for own in factors], 1)
