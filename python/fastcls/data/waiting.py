"""Levels and tokens that a stream has shown, and that have no place in the model yet."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

from fastcls.data.rules import FEW_LEVELS

MOST_KNOWN = 1 << 16  # A column with so many levels, or a model with so many tokens, gets no more.
_MOST_WAITING = 1 << 16
# A new encoding takes time in proportion to the values that it knows. So it is made only once the
# waiting ones have occurred once for every so many of those.
_KNOWN_PER_OCCURRENCE = 64


class Waiting:
    """Counts new values. As in `fit`, one among many must occur twice to get a place.

    Attributes:
        values: For each key, the first value that had it and how often the key has occurred.
    """

    def __init__(self) -> None:
        self.values: dict[Hashable, tuple[Any, int]] = {}
        self._repeated: dict[Hashable, None] = {}
        self._occurrences = 0  # of the repeated keys

    def state(self) -> dict[str, Any]:
        return {"values": dict(self.values), "occurrences": self._occurrences}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        self = cls()
        self.add((key, *own) for key, own in state["values"].items())
        self._occurrences = state["occurrences"]
        return self

    def add(self, found: Iterable[tuple[Hashable, Any, int]]) -> None:
        """Count (key, value, occurrences). Values of one key are spellings of the same thing."""
        if len(self.values) > _MOST_WAITING:
            self.values = {key: self.values[key] for key in self._repeated}
        for key, value, count in found:
            first, earlier = self.values.get(key, (value, 0))
            self.values[key] = first, earlier + count
            if earlier + count > 1:
                self._repeated[key] = None
                self._occurrences += count

    def take(self, known: int) -> list[Any]:
        """Remove and return the values that now get places, beside `known` others."""
        if self._occurrences < known // _KNOWN_PER_OCCURRENCE:
            return []
        keys = list(self.values if known + len(self.values) <= FEW_LEVELS else self._repeated)
        self._repeated, self._occurrences = {}, 0
        keys.sort(key=str)
        return [self.values.pop(key)[0] for key in keys][: max(0, MOST_KNOWN - known)]
