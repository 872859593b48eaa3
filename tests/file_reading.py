"""Reading a file in a test, and the files that several tests need."""

import io
import zipfile
from typing import NamedTuple

import numpy as np
import openpyxl

from fastcls.data.messages import naming_flags
from fastcls.io import FileOptions, open_file


class Read(NamedTuple):
    columns: dict
    lines: list
    file: object


def values(table, name):
    """A column as Python's values, and a sparse one as a dict for each row."""
    column = table.column(name)
    if hasattr(column, "width"):
        ids, numbers = column.rows.ids.tolist(), column.rows.values.tolist()
        return [dict(zip(ids[a:b], numbers[a:b], strict=True)) for a, b in column.rows.spans]
    factor = table.factor(name)
    return [factor.values[code] for code in factor.codes]


def read_path(path, wanted=(), layouts=(), *, only=None, is_row=lambda cells: True, **options):
    """Read every named column: whole, or in blocks if `layouts` say that it is to predict."""
    opening = open_file(str(path), FileOptions(**options), wanted, layouts, is_row)
    with naming_flags(), opening as file:
        names = only or [name for name in file.names if name]
        positions = [file.names.index(name) for name in names]
        tables = list(file.blocks(positions)) if layouts else [file.read(positions)]
    columns = {name: [v for table in tables for v in values(table, name)] for name in names}
    lines = np.concatenate([[], *(table.origin.lines for table in tables)])
    return Read(columns, lines.astype(int).tolist(), file)


def reader(folder):
    """Return a function that reads text or bytes as a file."""

    def read(content, *arguments, **options):
        (folder / "data").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_path(folder / "data", *arguments, **options)

    return read


def zipped(entries):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def workbook(*, merged=(), edits=(), **sheets):
    """An xlsx file. `edits` are replacements in the XML of its first sheet."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    entries = unzipped(file.getvalue())
    ranges = "".join(f'<mergeCell ref="{cells}"/>' for cells in merged)
    merges = [("</sheetData>", f"</sheetData><mergeCells>{ranges}</mergeCells>")] if merged else []
    xml = entries["xl/worksheets/sheet1.xml"].decode()
    for old, new in [*edits, *merges]:
        assert old in xml
        xml = xml.replace(old, new)
    return zipped(entries | {"xl/worksheets/sheet1.xml": xml})
