"""The feature step "embed": texts as a pretrained encoder's vectors, computed when asked for."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcls.data.vocabulary import TextRows
from fastcls.ops.op import Array
from fastcls.ops.precision import full_precision

if TYPE_CHECKING:
    from fastcls.predictor.encoder import Encoder

_SHORTEST = 1e-12  # A vector of zeros has no direction, and stays as it is.


class Embeddings:
    """Indexing by rows gives `(units - center) * gain`, as float32 (N, columns * width).

    `units` are the `encoder`'s vectors of the texts in `columns`, each scaled to length 1.
    """

    chunk = 4096

    def __init__(
        self,
        columns: Sequence[TextRows],
        encoder: "Encoder",
        center: Array | float = 0,
        gain: float = 1,
    ) -> None:
        self.columns, self.encoder, self.center, self.gain = columns, encoder, center, gain
        self.width = len(columns) * encoder.width
        self._cache: tuple[Array, Array] | None = None  # All rows' units, and which are known.

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, rows: Array | slice) -> Array:
        units = self.units(np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows)
        units -= self.center
        units *= self.gain
        return units

    def cached(self) -> "Embeddings":
        """From now on, encode each row only once."""
        if self._cache is None:
            self._cache = np.empty((len(self), self.width), np.float32), np.zeros(len(self), bool)
        return self

    def use(self, encoder: "Encoder") -> None:
        """Change to a fine-tuned copy of the encoder."""
        self.encoder, self._cache = encoder, None

    def units(self, rows: Array) -> Array:
        """Return a new array of these rows' vectors, before `center` and `gain`."""
        if self._cache is None:
            return self._encode(rows)
        self.prefetch(rows)
        return self._cache[0].take(rows, 0)

    def prefetch(self, rows: Array, progress: Callable[[int], object] | None = None) -> None:
        """Put these rows in the cache. `progress` is told how many more texts are done."""
        assert self._cache is not None
        values, is_known = self._cache
        missing = rows[~is_known[rows]]
        for start in range(0, len(missing), self.chunk):
            part = missing[start : start + self.chunk]
            values[part], is_known[part] = self._encode(part, progress), True

    @full_precision
    def _encode(self, rows: Array, progress: Callable[[int], object] | None = None) -> Array:
        parts = [self.encoder.embed(column.strings(rows), progress) for column in self.columns]
        for part in parts:
            part /= np.sqrt(np.einsum("nd,nd->n", part, part)).clip(_SHORTEST)[:, None]
        return np.hstack(parts)


def embed(*inputs: Any, center: Array, gain: float) -> Embeddings:
    """The `inputs` are columns of texts, and then the model's encoder."""
    return Embeddings(inputs[:-1], inputs[-1], center, gain)
