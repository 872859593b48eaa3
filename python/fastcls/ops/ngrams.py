"""Texts in the form that the n-gram kernels read."""

from collections.abc import Sequence
from itertools import accumulate
from unicodedata import normalize

import numpy as np

from fastcls.ops.op import Array


def code_points(texts: Sequence[str]) -> tuple[Array, Array]:
    """Return the characters of all `texts` as uint32, and the bounds of each text among them."""
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
    return points, np.fromiter(accumulate(map(len, texts), initial=0), np.int64, len(texts) + 1)


def folded(texts: Sequence[str]) -> tuple[Array, Array]:
    """Return `code_points` without the differences of letter case, width and composition."""
    return code_points([normalize("NFKC", text).casefold() for text in texts])
