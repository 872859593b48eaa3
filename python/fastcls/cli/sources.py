"""From the bytes of a file to rows of text: CSV and its kin, gzip, Parquet and xlsx."""

import csv
import datetime
import gzip
import io
import sys
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any

from fastcls.cli.messages import InputError, listed, quoted
from fastcls.cli.options import FileOptions
from fastcls.cli.spelling import fold
from fastcls.extras import needs_extra

LONGEST_CELL = 10_000_000
LONGEST_LINE = 2 * LONGEST_CELL
MOST_COLUMNS = 50_000
HEAD_ROWS = 100  # the header is looked for among these

# In order of preference: 1,5;2,5 splits evenly at either mark, and only one is its separator.
_SEPARATORS = "\t;,|"
_NO_SEPARATOR = "\x1f"

Row = tuple[int, list[str]]  # the line on which it starts, and its cells
Rank = Callable[[list[Row]], tuple[float, ...]]  # how well the first rows fit what is expected


@dataclass
class Source:
    """A file's rows. `separator` is None for the formats that store cells and their types."""

    head: list[Row]
    rows: Iterator[Row]  # all of them, the head included
    separator: str | None = None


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
            yield _stored(_parquet_rows(_seekable(file), name))
        elif magic.startswith(b"\xd0\xcf\x11\xe0"):
            raise InputError(f"{name} is an old or encrypted Excel file; save it as xlsx or CSV")
        else:
            if magic.startswith(b"\x1f\x8b"):
                file = stack.enter_context(gzip.open(file))
            yield _delimited(_lines(file, name, options.encoding), name, options, rank)


def usual_width(head: list[Row]) -> tuple[int, float]:
    """Return the commonest number of cells in the filled rows, and the share that have it."""
    widths = Counter(len(cells) for _, cells in head if "".join(cells).strip())
    if not widths:
        return 0, 0.0
    [(width, count)] = widths.most_common(1)
    return width, count / widths.total()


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


def _delimited(lines: Iterator[str], name: str, options: FileOptions, rank: Rank) -> Source:
    csv.field_size_limit(LONGEST_CELL)
    start: list[str] = []
    size = 0
    while len(start) < HEAD_ROWS and size < LONGEST_LINE and (line := next(lines, "")):
        start.append(line)
        size += len(line)

    def head(separator: str, quotes: bool) -> list[Row]:
        rows: list[Row] = []
        with suppress(InputError):  # if this separator wins, the fault is met again below
            rows.extend(_split(start, name, separator, quotes, strict=False))
        return rows

    quotes = options.quotes is not False
    heads = {separator: head(separator, quotes) for separator in _SEPARATORS + _NO_SEPARATOR}
    separator = max(heads, key=lambda mark: (*rank(heads[mark]), mark == _NO_SEPARATOR))
    unsure = separator == "\t" and options.quotes is None
    if unsure and usual_width(bare := head(separator, False))[1] == 1:
        # Tab-separated texts are often written with no quoting. A cell such as "No" he said
        # is impossible with it, and so proves that.
        try:
            list(_split(start, name, separator, True))
        except InputError:
            heads[separator], quotes = bare, False
    rows = _split(chain(start, lines), name, separator, quotes)
    if unsure and quotes:
        rows = _refuse_swallowed_rows(rows, name)
    return Source(heads[separator], rows, separator)


def _split(
    lines: Iterable[str], name: str, separator: str, quotes: bool, strict: bool = True
) -> Iterator[Row]:
    reader = csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        problem = (
            f"a cell is past the limit of {LONGEST_CELL:,} characters, or a quote is not closed"
            if "field limit" in str(error)
            else "a quote is not closed at the end of its cell"
        )
        raise InputError(
            f"{name}, line {line}: {problem}; --no-quotes reads quotes as ordinary characters"
        ) from None


def _refuse_swallowed_rows(rows: Iterator[Row], name: str) -> Iterator[Row]:
    """Stop where two stray quotes may have made one cell of the rows between them."""
    for line, cells in rows:
        if "\n" in "".join(cells) and any("\n" in cell and "\t" in cell for cell in cells):
            raise InputError(
                f"{name}, line {line}: a quoted cell holds what look like further rows; "
                "pass --quotes if it is one cell, or --no-quotes if they are rows"
            )
        yield line, cells


def _seekable(file: IO[bytes]) -> IO[bytes]:
    return file if file.seekable() else io.BytesIO(file.read())


def _stored(rows: Iterator[Row]) -> Source:
    head = list(islice(rows, HEAD_ROWS))
    return Source(head, chain(head, rows))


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


def _parquet_rows(file: IO[bytes], name: str) -> Iterator[Row]:
    with needs_extra("formats"):
        import pyarrow.parquet

    with _unreadable(name, "Parquet file"):
        table = pyarrow.parquet.ParquetFile(file, pre_buffer=False)
        names = table.schema_arrow.names
        yield 1, ["" if column.startswith("__index_level_") else column for column in names]
        line = 2
        for batch in table.iter_batches(max(1, 100_000 // len(names))):
            columns = [map(_cell, column.to_pylist()) for column in batch.columns]
            yield from enumerate(map(list, zip(*columns, strict=True)), line)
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
