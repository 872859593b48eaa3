"""The libsvm or SVMlight format: `label index:value index:value ... # comment` on each line."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fastcls.data.adapters.arrow_arrays import (
    Arrow,
    Integers,
    Mask,
    arrow_integers,
    arrow_lists,
    as_numpy,
    bounds_of,
)
from fastcls.data.messages import InputError, option, quoted
from fastcls.io.options import Format
from fastcls.io.streams import Text
from fastcls.io.table_file import Piece, Request, TableFile
from fastcls.ops.sparse import SparseRows

LARGEST_INDEX = 10_000_000

_ENTRY = r"[0-9]+:[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"


def is_libsvm(start: bytes, request: Request) -> bool:
    """Whether the first lines have entries, and nothing else but a label."""
    lines = [
        words for line in start.split(b"\n") if (words := line.partition(b"#")[0].split(None, 3))
    ]
    entry = re.compile(rf"{_ENTRY}|qid:\d+".encode())
    if not lines or not all(map(entry.fullmatch, lines[0][1:3])):
        return False
    if request.options.trained_on == Format.LIBSVM:
        # A row of zeros has only its label. Lines such as `1,0,3` and no others are a table's.
        return bool(entry.search(start)) or not re.search(rb"[,;|]", start)
    # `12:30` alone is a time of day, and a first line of one word may be a header.
    paired = [len(words) > 1 and all(map(entry.fullmatch, words[1:3])) for words in lines]
    is_label = re.fullmatch(rb"[-+\d.,]+", lines[0][0])
    has_dates = re.match(rb"\d+[-/.]\d+[-/.]", lines[0][0])
    return bool(paired[0] or is_label) and not has_dates and 2 * sum(paired) >= len(lines)


class _Rows(NamedTuple):
    """Rows as they are written. Entry i belongs to row `owners[i]`."""

    lines: Integers
    labels: Arrow  # a list for each row
    owners: Integers
    indices: Integers
    values: NDArray[np.float32]


class LibsvmFile(TableFile):
    """Two columns: the labels, and sparse features whose first is at `first_index`."""

    format = Format.LIBSVM

    def __init__(self, text: Text, request: Request) -> None:
        super().__init__(request, request.label_and_input("features"))
        self.target, self.first_index = self.names[0], request.options.first_index
        self._parts: Iterator[_Rows] = (self._parse(*chunk) for chunk in text.lines())
        if self.first_index not in (None, 0, 1):
            raise InputError(f"{option('first_index')} must be 0 or 1, not {self.first_index}")
        if self.first_index is None:
            self.first_index = self._find_first_index()

    def _find_first_index(self) -> int:
        """An index 0 decides. Without one, only a training file may be taken to count from 1."""
        seen = []
        for rows in self._parts:
            seen.append(rows)
            if (rows.indices == 0).any():
                self._parts = chain(seen, self._parts)
                return 0
            if not self.request.training:
                raise InputError(
                    f"{self.name} does not show whether its indices count from 0 or from 1; "
                    f"pass {option('first_index', 0)} or {option('first_index', 1)}"
                )
        self._parts = iter(seen)
        return 1

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        for lines, labels, owners, indices, values in self._parts:
            if self.first_index and not indices.all():
                raise self.request.error(
                    lines[owners[indices.argmin()]],
                    "an index is 0, but indices count from 1 here; if those of the training file "
                    f"count from 0 too, train with {option('first_index', 0)}",
                )
            bounds = bounds_of(np.bincount(owners, minlength=len(lines)))
            ids = (indices - (self.first_index or 0)).astype(np.int32)
            columns = [labels, SparseRows(ids, values, np.stack([bounds[:-1], bounds[1:]], 1))]
            yield Piece(lines, [columns[position] for position in positions])

    def _parse(self, numbers: Integers, lines: Arrow) -> _Rows:
        # A row with no label and no entry is written as one space, so only an empty line goes.
        rows = np.flatnonzero(as_numpy(pc.match_substring_regex(lines, r"^ $|^\s*[^\s#]")))
        numbers, lines = numbers[rows], lines.take(arrow_integers(rows))
        split = pc.ascii_split_whitespace(pc.replace_substring_regex(lines, r"#.*|\bqid:\d+", ""))
        words, owners = split.flatten(), as_numpy(pc.list_parent_indices(split))

        def marked(among: Mask) -> tuple[Arrow, Integers]:
            return words.take(arrow_integers(np.flatnonzero(among))), owners[among]

        def refuse(bad: Mask, problem: str) -> None:
            if bad.any():
                at = int(bad.argmax())
                entry = quoted(words[at].as_py())
                raise self.request.error(numbers[owners[at]], f"{entry} {problem}")

        words, owners = marked(as_numpy(pc.binary_length(words)) > 0)
        is_first = np.diff(owners, prepend=-1) > 0
        is_label = is_first & ~as_numpy(pc.match_substring(words, ":"))
        labels = _label_lists(*marked(is_label), len(lines))
        words, owners = marked(~is_label)

        refuse(~as_numpy(pc.match_substring_regex(words, f"^{_ENTRY}$")), "is not index:value")
        pairs = as_numpy(pc.split_pattern(words, ":").flatten().cast(pa.float64()))
        indices, values = pairs[::2].clip(max=LARGEST_INDEX + 1).astype(np.int64), pairs[1::2]
        refuse(indices > LARGEST_INDEX, f"has an index past the limit of {LARGEST_INDEX:,}")
        refuse(np.abs(values) > np.finfo(np.float32).max, "has a value too large for float32")
        keys = owners * (LARGEST_INDEX + 1) + indices
        if (np.diff(keys) <= 0).any():
            order = keys.argsort(kind="stable")
            repeated = np.zeros(len(keys), bool)
            repeated[order[1:]] = np.diff(keys[order]) == 0
            refuse(repeated, "repeats an index")
        return _Rows(numbers, labels, owners, indices, values.astype(np.float32))


def _label_lists(words: Arrow, owners: Integers, rows: int) -> Arrow:
    """Split the labels of the rows `owners` at commas. `+1` is the label 1."""
    split = pc.split_pattern(words, ",")
    counts = np.zeros(rows, np.int64)
    counts[owners] = as_numpy(pc.list_value_length(split))
    return arrow_lists(pc.replace_substring_regex(split.flatten(), r"^\+(\d)", r"\1"), counts)
