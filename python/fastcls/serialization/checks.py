"""Checks of loaded data that both checkpoints and classifiers hold."""

from collections.abc import Iterable
from numbers import Real
from typing import Any


def check_history(lists: Iterable[Any]) -> None:
    """Raise ValueError unless each of a history's `lists` is a list of one number or more."""
    if not all(
        type(own) is list and own and all(isinstance(v, Real) for v in own) for own in lists
    ):
        raise ValueError("the history is not lists of numbers")
