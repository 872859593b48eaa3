"""Permutation importance: how far the log loss rises when a column is shuffled among the rows."""

import math
from collections.abc import Callable, Hashable

import numpy as np

from fastcls.data.encoding import Codes, TableEncoding
from fastcls.data.reading import Reading
from fastcls.data.table import Table
from fastcls.ops.op import Array
from fastcls.training.metrics import log_loss

_MOST_ROWS, _MOST_CELLS = 4000, 400_000  # in the sample that is predicted for each shuffle
_MOST_SINGLE_COLUMNS, _GROUPS = 100, 32


def column_importance(
    encoding: TableEncoding,
    logits_of: Callable[[Codes], Array],
    table: Table,
    labels: Array,
    reading: Reading,
) -> dict[Hashable, float]:
    """Return the rise for each column, greatest first. `labels` is as for `log_loss`.

    The sample is encoded once, and its codes are shuffled. A wide table's columns are shuffled in
    groups, and only the better groups are looked into.
    """
    random, names = np.random.default_rng(0), encoding.schema.required
    size = min(_MOST_ROWS, max(100, _MOST_CELLS // len(names)))
    rows = np.resize(random.permutation(len(table)), size)  # a small table is used several times
    codes, labels = encoding.encode(table.take(rows), reading), labels[rows]
    texts, order = [own[:] for own in codes.texts], random.permutation(size)
    owners = _owners(encoding)

    def loss(shuffled: list[Hashable]) -> float:
        chosen = set(shuffled)
        numbers, ids, sparse = ([name in chosen for name in own] for own in owners)
        mixed = Codes(
            np.where(numbers, codes.numbers[order], codes.numbers),
            np.where(ids, codes.ids[order], codes.ids),
            [own[order] if moves else own for own, moves in zip(texts, sparse, strict=True)],
        )
        return log_loss(logits_of(mixed), labels)

    while len(names) > _MOST_SINGLE_COLUMNS:
        step = math.ceil(len(names) / _GROUPS)
        groups = [names[start : start + step] for start in range(0, len(names), step)]
        groups.sort(key=loss, reverse=True)
        names = [name for group in groups[: _GROUPS // 4] for name in group]
    before = loss([])
    rises = {name: loss([name]) - before for name in names}
    return dict(sorted(rises.items(), key=lambda item: -item[1]))


def _owners(encoding: TableEncoding) -> list[list[Hashable]]:
    """Return the name of the column behind each of the numbers, ids and texts of `Codes`."""
    columns = [column for group in encoding.number_groups for column in group]
    numbers = [column.name for column in columns for _ in range(column.number_count)]
    flags = [name for name, has_gaps in zip(numbers, encoding.has_gaps, strict=True) if has_gaps]
    return [
        numbers + flags,
        [column.name for column in encoding.categorical],
        [column.name for column in (*encoding.texts, *encoding.sparse)],
    ]
