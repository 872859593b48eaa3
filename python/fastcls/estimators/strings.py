"""Reading a column of texts or sequences, however it is held."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np


def as_list(X: Any, what: str) -> list[Any]:
    """Return the items of a list, a series, an array or a table of one column. A string is one."""
    if type(X) is list:
        return X
    if isinstance(X, str):
        return [X]
    X = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(X, nw.DataFrame):
        if len(X.columns) != 1:
            raise ValueError(
                f"X has {len(X.columns)} columns, but must be one column of {what}; "
                "TabularClassifier takes several"
            )
        X = X.get_column(X.columns[0])
    if isinstance(X, nw.Series):
        return X.to_list()
    if isinstance(X, Mapping | Set | bytes) or not isinstance(X, Iterable):
        raise TypeError(f"X must be a list of {what}, not a {type(X).__name__}")
    if not hasattr(X, "tolist"):
        return list(X)
    return (X[:, 0] if isinstance(X, np.ndarray) and X.shape[1:] == (1,) else X).tolist()
