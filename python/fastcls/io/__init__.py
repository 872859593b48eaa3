"""From a file to columns, with one module for each format. Nothing here knows of models."""

from typing import TYPE_CHECKING

from fastcls.extras import on_first_use
from fastcls.io.options import FileOptions, Format

if TYPE_CHECKING:
    from fastcls.io.opening import open_file
    from fastcls.io.table_file import TableFile

__all__ = ["FileOptions", "Format", "TableFile", "open_file"]
__getattr__ = on_first_use(__name__, "cli", {"open_file": "opening", "TableFile": "table_file"})
