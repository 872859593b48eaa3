"""`Explanation`: what `explain` returns."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from fastcls.ops.op import Array
from fastcls.ops.sparse import SparseRows


class Explanation:
    """Why each row has its score: its `contributions` add up to `scores - baseline`.

    Attributes:
        labels: The class that each row's explanation is about.
        class_indices: The position of that class in `classes_`.
        scores: Each row's calibrated logit of that class, less the mean of the other classes'. For
            two classes, and in a multi-label model, that is the log-odds.
        baseline: The same class's score for typical rows of a table, or for an empty text.
        names: A table's columns. For texts and sequences, a list of each row's words or tokens.
    """

    def __init__(
        self,
        classes: Array,
        class_indices: Array,
        scores: Array,
        baseline: Array,
        names: Sequence[Any],
        values: Any,
    ) -> None:
        self.labels, self.class_indices = classes[class_indices], class_indices
        self.scores, self.baseline, self.names, self._values = scores, baseline, names, values

    @property
    def contributions(self) -> Any:
        """For a table, float32 (rows, columns). Otherwise a list with an array for each row.

        A model that keeps a sparse matrix sparse gives SciPy's `csr_array`.
        """
        if isinstance(self._values, SparseRows):
            from fastcls.data.adapters.scipy import as_csr

            return as_csr(self._values, len(self.names))
        return self._values

    def top(self, count: int = 3) -> list[list[tuple[Any, float]]]:
        """Return each row's largest contributions, for or against, as pairs of name and value."""
        if not isinstance(count, Integral) or count < 1:
            raise ValueError(f"top: count is {count!r:.40}, but must be a positive integer")
        tops = []
        for names, values in self._rows():
            order = (-abs(values)).argsort(kind="stable")[:count]
            pairs = zip(order.tolist(), values[order].tolist(), strict=True)
            tops.append([(names[place], value) for place, value in pairs if value])
        return tops

    def _rows(self) -> Iterator[tuple[Sequence[Any], Array]]:
        values = self._values
        if isinstance(values, SparseRows):
            spans = values.spans.tolist()
            return ((values.ids[a:b].tolist(), values.values[a:b]) for a, b in spans)
        if isinstance(values, list):
            return zip(self.names, values, strict=True)
        return ((self.names, row) for row in values)

    def __len__(self) -> int:
        return len(self.scores)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if not isinstance(self._values, np.ndarray):
            raise TypeError("this explanation is no dense matrix; use its contributions")
        return np.array(self._values, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Explanation of {len(self):,} row{'s' * (len(self) != 1)}>"
