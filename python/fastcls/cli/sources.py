"""From the bytes of a file to rows of text: CSV and its kin, gzip, Parquet and xlsx."""

import datetime
import gzip
import io
import sys
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from fastcls.cli.delimited import LONGEST_LINE, read_delimited
from fastcls.cli.messages import InputError, listed, quoted
from fastcls.cli.options import FileOptions
from fastcls.cli.rows import (
    HEAD_ROWS,
    LEAST_ROWS,
    TEXT,
    Grid,
    Rank,
    Row,
    Source,
    Strings,
    arrow_table,
)
from fastcls.cli.spelling import fold
from fastcls.extras import needs_extra

_BATCH_CELLS = 500_000


@contextmanager
def open_source(path: str, name: str, options: FileOptions, rank: Rank) -> Iterator[Source]:
    """Open `path`, or standard input for `-`, by its contents rather than by its extension.

    Of the possible separators, or of a workbook's sheets, the one that `rank` likes best is read.
    """
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        magic = file.peek(8)
        if magic.startswith(b"PK\x03\x04"):
            yield _workbook(_seekable(file), name, options, rank)
        elif options.sheet is not None:
            raise InputError(f"{name} is not an xlsx workbook, so --sheet does not apply")
        elif magic.startswith(b"PAR1\x15"):
            yield _stored(_parquet_parts(_seekable(file), name))
        elif magic.startswith(b"\xd0\xcf\x11\xe0"):
            raise InputError(f"{name} is an old or encrypted Excel file; save it as xlsx or CSV")
        else:
            if magic.startswith(b"\x1f\x8b"):
                file = stack.enter_context(gzip.open(file))
            yield read_delimited(_lines(file, name, options.encoding), name, options, rank)


def _lines(file: IO[bytes], name: str, encoding: str) -> Iterator[str]:
    try:
        text = io.TextIOWrapper(file, encoding=encoding)
    except LookupError:
        raise InputError(f"--encoding: {quoted(encoding)} is not a text encoding") from None
    try:
        line = text.readline(LONGEST_LINE).removeprefix("\ufeff")
        if line.count("\0") * 3 > len(line):  # UTF-16 of ASCII text is valid UTF-8
            raise UnicodeError
        while line:
            if len(line) >= LONGEST_LINE - 1:
                raise InputError(f"{name} has a line past the limit of {LONGEST_LINE:,} characters")
            yield line
            line = text.readline(LONGEST_LINE)
    except UnicodeError:
        raise InputError(
            f"{name} is not {encoding} text; name its encoding with --encoding "
            "(Excel on Windows writes cp1252, gbk or utf-16, for example)"
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged gzip file: {error}") from None


def _seekable(file: IO[bytes]) -> IO[bytes]:
    return file if file.seekable() else io.BytesIO(file.read())


def _stored(parts: Iterator[Row | Grid]) -> Source:
    head: list[Row] = []
    taken = []
    while len(head) < HEAD_ROWS and (part := next(parts, None)):
        taken.append(part)
        if isinstance(part, Grid):
            head += Grid(part.line, part.cells[: HEAD_ROWS - len(head)]).rows()
        else:
            head.append(part)
    return Source(head, chain(taken, parts))


def _cell(value: object) -> str:
    """Return a stored value as a CSV file would hold it."""
    if value is None or value != value:
        return ""
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return str(value).replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def _unreadable(name: str, kind: str) -> Iterator[None]:
    """Damage reaches us as whatever the library's zip, XML or Thrift parser happens to raise."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{name} is not a readable {kind}: {error}") from None


def _column_of_cells(column: Any) -> Strings:
    """Return a stored column as a CSV file would hold it."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type in (pa.float32(), pa.float64()):
        column = pc.if_else(pc.is_nan(column), None, column)
        # One gap makes floats of a column of ids, which Arrow would spell 5.5512345671e+10.
        whole = pc.and_(pc.equal(column, pc.floor(column)), pc.less(pc.abs(column), 1e16))
        digits = pc.if_else(whole, column, None).cast(pa.int64()).cast(TEXT)
        column = pc.coalesce(digits, column.cast(TEXT))
    elif column.type in (pa.string(), TEXT):
        column.validate(full=True)
        if pc.any(pc.match_substring(column, "\r")).as_py():
            column = pc.replace_substring_regex(column, r"\r\n?", "\n")
    elif not pa.types.is_integer(column.type):
        return pa.array(map(_cell, column.to_pylist()), TEXT)
    return column.cast(TEXT).fill_null("")


def _parquet_parts(file: IO[bytes], name: str) -> Iterator[Row | Grid]:
    import pyarrow.parquet

    with _unreadable(name, "Parquet file"):
        table = pyarrow.parquet.ParquetFile(file, pre_buffer=False)
        names = table.schema_arrow.names
        yield 1, ["" if column.startswith("__index_level_") else column for column in names]
        line = 2
        for batch in table.iter_batches(max(LEAST_ROWS, _BATCH_CELLS // max(1, len(names)))):
            yield Grid(line, arrow_table(map(_column_of_cells, batch.columns)))
            line += len(batch)


def _workbook(file: IO[bytes], name: str, options: FileOptions, rank: Rank) -> Source:
    with needs_extra("formats"):
        import openpyxl

    def rows(sheet: Any) -> Iterator[Row]:
        with _unreadable(name, "xlsx workbook"):
            sheet.reset_dimensions()  # some programs record a wrong size
            for line, values in enumerate(sheet.values, 1):
                yield line, list(map(_cell, values))

    warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which are not read
    with _unreadable(name, "xlsx workbook (if it is a zip archive, unpack it)"):
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    sheets = {
        sheet.title: _stored(rows(sheet))
        for sheet in book.worksheets
        if options.sheet is None or fold(sheet.title) == fold(options.sheet)
    }
    if not sheets:
        raise InputError(
            f"{name} has no sheet {quoted(options.sheet or '')}; it has {listed(book.sheetnames)}"
        )
    fits = {title: rank(sheet.head)[0] for title, sheet in sheets.items()}
    best = [title for title in sheets if fits[title] == max(fits.values())]
    if len(best) > 1 and fits[best[0]] > 0:
        raise InputError(f"{name}: the sheets {listed(best)} all fit; choose one with --sheet")
    return sheets[best[0]]
