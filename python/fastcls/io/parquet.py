"""Parquet, whose columns keep their types."""

from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from fastcls.data.messages import InputError
from fastcls.io.options import Format
from fastcls.io.streams import unreadable
from fastcls.io.table_file import Piece, Request, TableFile, names_by_position, rows_for

# A few bytes can describe billions of equal rows. A file to train on must be within one of these.
MOST_BYTES, MOST_EXPANSION = 500_000_000, 5000


class ParquetFile(TableFile):
    """The fields of a struct `a` are the columns `a.b`, and so on. The names count as line 1."""

    format = Format.PARQUET
    header_line = 1

    def __init__(self, file: IO[bytes], request: Request) -> None:
        with unreadable(request.name, "Parquet file"):
            self._file = pyarrow.parquet.ParquetFile(file, pre_buffer=False)
            schema = self._file.schema_arrow
            # For each column: the name of its field, how many earlier fields have that name too,
            # and its path through the field's structs.
            self._paths: list[tuple[str, int, list[int]]] = []
            names, seen = [], dict[str, int]()
            for field in schema:
                seen[field.name] = seen.get(field.name, -1) + 1
                for name, path in _leaves(field):
                    names.append("" if name.startswith("__index_level_") else name)
                    self._paths.append((field.name, seen[field.name], path))
        if not names:
            raise InputError(f"{request.name} is empty")
        self._size = file.seek(0, 2)
        super().__init__(request, names_by_position(names, request))

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        paths = [self._paths[position] for position in positions]
        fields = list(dict.fromkeys(field for field, _, _ in paths))
        line, size = 2, 0
        with unreadable(self.name, "Parquet file"):
            for batch in self._file.iter_batches(rows_for(len(paths)), columns=fields):
                columns = []
                for field, repeat, path in paths:
                    column = batch.column(batch.schema.get_all_field_indices(field)[repeat])
                    for step in path:
                        column = column.flatten()[step]
                    column.validate(full=True)
                    columns.append(column)
                if self.request.training:
                    size += batch.get_total_buffer_size() + 8 * len(batch)
                    if size > max(MOST_BYTES, MOST_EXPANSION * self._size):
                        raise InputError(
                            f"{self.name} holds over {MOST_BYTES:,} bytes of values, and over "
                            f"{MOST_EXPANSION:,} times its size, which is the limit"
                        )
                yield Piece(np.arange(line, line + len(batch)), columns)
                line += len(batch)


def _leaves(field: pa.Field) -> Iterator[tuple[str, list[int]]]:
    """Yield the name and the path of each column in a field, which is one unless it is a struct."""
    if not pa.types.is_struct(field.type):
        yield field.name, []
        return
    for step, child in enumerate(field.type):
        for name, path in _leaves(child):
            yield f"{field.name}.{name}", [step, *path]
