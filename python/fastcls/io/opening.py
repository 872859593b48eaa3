"""`open_file`: telling a file's format by its contents."""

import os
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from fastcls.data.messages import InputError, option
from fastcls.extras import needs_extra
from fastcls.io.arff import ArffFile, is_arff
from fastcls.io.delimited import DelimitedFile, is_one_text_a_line
from fastcls.io.fasttext import FastTextFile, is_fasttext
from fastcls.io.folder import TextFolder
from fastcls.io.header import HEAD_ROWS
from fastcls.io.jsonl import JsonLinesFile, is_json
from fastcls.io.libsvm import LibsvmFile, is_libsvm
from fastcls.io.options import FileOptions
from fastcls.io.streams import Stream, Text, unpacked
from fastcls.io.table_file import Request, TableFile

# How the files start that people may take for tables, and that are not read.
_OTHER_BINARY = {
    "an old or encrypted Excel file": rb"\xd0\xcf\x11\xe0",
    "a zstd, 7z, rar or lz4 archive": rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18",
    "a tar archive": rb"(?s).{257}ustar(\x0000|  \0)",
    "an Arrow or Feather file": rb"ARROW1\0|FEA1\0|\xff\xff\xff\xff",
    "an Avro or ORC file": rb"Obj\x01|ORC[\0-\x08\x0b-\x0c\x0e-\x1f\n]\W",
    "an HDF5, NumPy or MATLAB file": rb"\x89HDF|\x93NUMPY|MATLAB 5\.0",
    "a pickle": rb"\x80[\x02-\x05]",
    "a SQLite database": rb"SQLite format 3\0",
    "an SPSS, Stata, SAS or R file": rb"\$FL[23]@|<stata_dta>|\0{12}\xc2\xea|RD[AX][23]\n|X\n\0\0",
    "a PDF or RTF document": rb"%PDF-|\{\\rtf",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
    "a saved model": rb'(?s).{4}\0{4}\{"',
}
_OTHER_TEXT = {
    "an XML or HTML file": rb"(?i)\s*<(\?xml|!doctype|html\b|table[ >])",
    "a Git LFS pointer": rb"version https://git-lfs\.",
    "a Matrix Market file": rb"%%MatrixMarket",
    "a YAML file": rb"%YAML|(---\n)?- \w+:( .*)?\n  \w+:",
    "a SQL script": rb"(?i)(--.*\n|\n)*+(create table|insert into|begin transaction;|pragma \w+=)",
}


@contextmanager
def open_file(
    path: str,
    options: FileOptions,
    wanted: Sequence[str] = (),
    layouts: Sequence[list[str]] = (),
    is_row: Callable[[list[str]], bool] = lambda cells: True,
) -> Iterator[TableFile]:
    """Open a file, a folder of texts, or standard input for `-`.

    Args:
        wanted: The columns that the caller needs. They decide which row is the header, and which
            separator and sheet fit.
        layouts: The names that a file with no header may have: first all of the training file's,
            and last those without the target. Give none for a file to train on, whose columns are
            then numbered from 1.
        is_row: Whether cells can be a row of their layout. A line is split only where most can.
    """
    request = Request("standard input" if path == "-" else path, options, wanted, layouts, is_row)
    with ExitStack() as stack:
        is_folder = path != "-" and os.path.isdir(path)
        source = None if is_folder else unpacked(path, request.name, stack)
        if isinstance(source, zipfile.ZipFile):
            with needs_extra("formats"):
                from fastcls.io.xlsx import XlsxFile
            yield XlsxFile(source, request)
        elif options.sheet is not None:
            flag = option("sheet")
            raise InputError(f"{request.name} is not an xlsx workbook, so {flag} does not apply")
        else:
            yield _open_stream(source, request) if source else TextFolder(path, request)


def _open_stream(stream: Stream, request: Request) -> TableFile:
    if stream.start.startswith(b"PAR1\x15"):
        from fastcls.io.parquet import ParquetFile

        return ParquetFile(stream.random_access(), request)
    _refuse(_OTHER_BINARY, stream.start, request)
    text = Text(stream, request.options.encoding)
    start = text.head(HEAD_ROWS)
    if is_arff(text.first.data):
        return ArffFile(text, request)
    if is_fasttext(start, request):
        return FastTextFile(text, request)
    if is_json(text.first.data):
        return JsonLinesFile(text, request)
    if is_libsvm(start, request):
        return LibsvmFile(text, request)
    if not is_one_text_a_line(start, request):
        _refuse(_OTHER_TEXT, start, request)
    return DelimitedFile(text, request)


def _refuse(formats: dict[str, bytes], start: bytes, request: Request) -> None:
    for kind, magic in formats.items():
        if re.match(magic, start):
            cure = "unpack it" if kind.endswith("archive") else "save it as xlsx, CSV or Parquet"
            raise InputError(f"{request.name} is {kind}, which is not read as data; {cure}")
