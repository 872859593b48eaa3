"""JSON Lines, and a JSON array of records: an object for each row."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from fastcls.data.messages import InputError, quoted
from fastcls.io.options import Format
from fastcls.io.streams import LONGEST_LINE, Text, without_surrogates
from fastcls.io.table_file import Piece, Request, TableFile

DEEPEST = 32  # objects and lists inside each other
_LONGEST_KEY = 1000  # with those of the objects around it
_COMMENT = r"(?:#|//|```).*+"  # lines that are skipped between records
_SCALARS = {str, int, float, bool, type(None)}

Records: TypeAlias = list[tuple[int, dict[str, Any]]]  # each with the line on which it starts


def is_json(start: bytes) -> bool:
    """Whether the text starts as an object or an array, or has objects below a few other lines."""
    array = rb'\[\s*(\[|\]\s*$|\{|("[^"\n]*"|-?[\d.]+)\s*,[^\n]*\],?\n|\n)'
    if re.match(rb"(?:\s|" + _COMMENT.encode() + rb')*+(\{\s*("|\}\s*\n)|' + array + b")", start):
        return True
    # Read as delimited text, such lines would give columns of fragments.
    lines = b"\n" + start[: start.rfind(b"\n", 0, 100_000) + 1]
    return 2 * len(re.findall(rb'\n\{"[^"\n]*":', lines)) > lines.count(b"\n") - 1 > 2


class JsonLinesFile(TableFile):
    """Each key is a column, and `{"a": {"b": 1}}` has the column `a.b`. A key may be left out."""

    format = Format.JSON_LINES

    def __init__(self, text: Text, request: Request) -> None:
        self.request = request
        self._keys: dict[str, None] = {}  # all that have been seen, in order
        self._objects: set[str] = set()  # the keys that have held an object
        chunks = self._records(text)
        # Training reads all rows anyway. A prediction starts once it has read the first chunk.
        seen = list(chunks) if request.training else [next(chunks)]
        self._chunks = chain(seen, chunks)
        if not any(seen) and (request.training or text.first.last):
            raise InputError(f"{request.name} is empty")
        if request.training:
            self._check_table(seen)
        self._read_keys = [key for key in self._keys if key not in self._objects or _has(seen, key)]
        super().__init__(request, self._read_keys)
        if not (request.training or text.first.last):  # a wanted key may yet come
            self._read_keys += [name for name in request.wanted if not self.columns.matches(name)]
            super().__init__(request, self._read_keys)

    def _check_table(self, chunks: list[Records]) -> None:
        rows = sum(map(len, chunks))
        if rows == 1:
            raise InputError(
                f"{self.request.name} is one JSON object, but a table needs one for each row, on "
                'lines or in an array; pandas writes that with to_json(orient="records")'
            )
        cells = sum(len(record) for records in chunks for _, record in records)
        self.request.check_empty_cells(rows * len(self._keys) - cells)

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        keys = [self._read_keys[position] for position in positions]
        most = max(1, 10_000_000 // max(1, len(keys)))
        for records in self._chunks:
            for start in range(0, len(records), most):
                lines, rows = zip(*records[start : start + most], strict=True)
                yield Piece(np.array(lines), [[row.get(key) for row in rows] for key in keys])
        for key in keys:
            if key not in self._keys:
                raise InputError(f"{self.name} has no column {quoted(key)}")

    def _records(self, text: Text) -> Iterator[Records]:
        """Yield the records that end in each chunk. One may take several lines."""
        decode = json.JSONDecoder().raw_decode
        between = re.compile(rf"(?:[\s,]|{_COMMENT})*+").match
        waiting, line, in_array = "", 1, False
        for data, last in text.chunks():
            source, records = waiting + data.decode(), []
            has_surrogates = "\\ud" in source or "\\uD" in source
            counted = end = 0
            while (start := between(source, end).end()) < len(source):  # type: ignore[union-attr]
                line, counted = line + source.count("\n", counted, start), start
                if source[start] == ("]" if in_array else "["):
                    in_array, end = not in_array, start + 1
                    continue
                try:
                    value, end = decode(source, start)
                except json.JSONDecodeError as error:
                    if not last and error.pos >= len(source):
                        break
                    at = line + source.count("\n", start, min(error.pos, len(source.rstrip())))
                    begun = f", in the record that starts on line {line}" if at > line else ""
                    cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
                    raise self.request.error(at, f"not valid JSON: {cause}{begun}") from None
                except RecursionError:
                    raise self._too_deep(line) from None
                except ValueError:
                    raise self.request.error(line, "a number has too many digits") from None
                if not isinstance(value, dict):
                    problem = 'each row must be a JSON object, such as {"name": 1}, not '
                    raise self.request.error(line, problem + quoted(source[start:end][:100]))
                if has_surrogates or not _SCALARS.issuperset(map(type, value.values())):
                    value = self._flattened(value, line, "", {}, 1)
                if not value.keys() <= self._keys.keys():
                    self._keys.update(dict.fromkeys(value))
                    self.request.check_width(len(self._keys))
                records.append((line, value))
            waiting, line = source[start:], line + source.count("\n", counted, start)
            if len(waiting) > LONGEST_LINE:
                problem = f"a record is past the limit of {LONGEST_LINE:,} characters"
                raise self.request.error(line, problem)
            if last and in_array:
                raise self.request.error(line - 1, "the JSON array is not closed")
            yield records

    def _flattened(
        self, record: dict[str, Any], line: int, prefix: str, cells: dict[str, Any], depth: int
    ) -> dict[str, Any]:
        """Add the values of an object, and of those inside it, to `cells`."""
        if depth > DEEPEST:
            raise self._too_deep(line)
        for key, value in record.items():
            name = prefix + (key if key.isascii() else without_surrogates(key))
            if len(name) > _LONGEST_KEY:
                raise self.request.error(
                    line, f"a key is past the limit of {_LONGEST_KEY:,} characters"
                )
            if isinstance(value, dict):
                self._objects.add(name)
                self._flattened(value, line, f"{name}.", cells, depth + 1)
            elif name in cells:
                raise self.request.error(line, f"two values both have the name {quoted(name)}")
            else:
                cells[name] = self._cell(value, line, depth)
        return cells

    def _cell(self, value: Any, line: int, depth: int) -> Any:
        """Return a value whose strings UTF-8 can hold. An object inside a list stays JSON text."""
        if depth > DEEPEST:
            raise self._too_deep(line)
        if isinstance(value, str):
            return value if value.isascii() else without_surrogates(value)
        if isinstance(value, dict):
            cells = self._flattened(value, line, "", {}, depth + 1)
            return json.dumps(cells, ensure_ascii=False)
        if isinstance(value, list) and not {int, float}.issuperset(map(type, value)):
            return [self._cell(element, line, depth + 1) for element in value]
        return value

    def _too_deep(self, line: int) -> InputError:
        return self.request.error(line, f"the JSON is nested past the limit of {DEEPEST} levels")


def _has(chunks: list[Records], key: str) -> bool:
    """Whether a key ever has a value. One that is either null or an object is no column itself."""
    return any(record.get(key) is not None for records in chunks for _, record in records)
