"""A table's codes as training input: choosing rows, and comparing them."""

from typing import Any, Self

import numpy as np

from fastcls.data.encoding import Codes, TableEncoding
from fastcls.data.scaling import sample_rows
from fastcls.data.vocabulary import TextRows
from fastcls.ops.op import Array
from fastcls.predictor.layers import PREDICTION, embedding_bag
from fastcls.training.near_copies import MOST_COMPARED_ROWS, near_copies
from fastcls.training.repeats import chance_of_equal, hash_rows, join_hashes

_MOST_DIMENSIONS = 64  # Of numbers, and again of ids, by which near copies are looked for.
_LEAST_COLUMNS = 5  # In a narrower table, different cases are often close by chance.
_FARTHEST = 3  # In interquartile ranges. An outlier is as far from all other rows as this.


class TableInputs:
    """The `Inputs` of a model of tables."""

    def __init__(self, encoding: TableEncoding, codes: Codes) -> None:
        self.encoding, self.codes = encoding, codes

    def __len__(self) -> int:
        return len(self.codes.numbers)

    def take(self, rows: Array) -> Self:
        numbers, ids, blocks = self.codes
        blocks = [own.take(rows) if isinstance(own, TextRows) else own[rows] for own in blocks]
        return type(self)(self.encoding, Codes(numbers[rows], ids[rows], blocks))

    def encoded(self, encoding: Any) -> Codes:
        return self.codes

    def _matrices(self) -> list[Array]:
        """Return 4-byte values, which are all equal where two rows are."""
        numbers, ids, blocks = self.codes
        texts = [_text_codes(own)[:, None] for own in blocks[: len(self.encoding.vocabularies)]]
        rng = np.random.default_rng(0)
        projected = [
            own.times(rng.random((width, 2), np.float32))
            for own, width in zip(blocks[len(texts) :], self.encoding.sparse_widths, strict=True)
        ]
        return [numbers, ids, *texts, *projected]

    def keys(self) -> Array:
        keys = np.zeros(len(self), np.uint64)
        for matrix in self._matrices():
            keys = join_hashes(keys, hash_rows(np.ascontiguousarray(matrix)))
        return keys

    def chance(self) -> float:
        if self.codes.texts:  # A text or a sparse row has too many possible values.
            return 0.0
        distinct = sample_rows(np.unique(self.keys(), return_index=True)[1])
        return chance_of_equal(self.codes[:2], distinct)

    def near_copies(self, labels: Array) -> Array | None:
        """Measure by the numbers, and by a sum of random vectors that sets unequal ids 1 apart."""
        numbers, ids, _ = self.codes
        if numbers.shape[1] + ids.shape[1] < _LEAST_COLUMNS or len(self) > MOST_COMPARED_ROWS:
            return None
        parts = [
            numbers[:, :: 1 + numbers.shape[1] // _MOST_DIMENSIONS].clip(-_FARTHEST, _FARTHEST)
        ]
        if ids.shape[1]:
            width = min(_MOST_DIMENSIONS, 4 * ids.shape[1])
            rng = np.random.default_rng(0)
            vectors = rng.standard_normal((self.encoding.id_count, width), np.float32)
            parts.append(embedding_bag(PREDICTION, ids, vectors / np.float32((2 * width) ** 0.5)))
        return near_copies(np.hstack(parts), self._matrices(), labels)


def _text_codes(rows: TextRows) -> Array:
    return (
        np.arange(len(rows), dtype=np.int32) if rows.codes is None else rows.codes.astype(np.int32)
    )
