"""How a file was saved. This module is light, so that `--help` can import it."""

from dataclasses import dataclass
from enum import StrEnum


class Format(StrEnum):
    """The formats that are read."""

    DELIMITED = "delimited"
    JSON_LINES = "jsonl"
    FASTTEXT = "fasttext"
    ARFF = "arff"
    LIBSVM = "libsvm"
    PARQUET = "parquet"
    XLSX = "xlsx"
    FOLDER = "folder"


@dataclass(frozen=True)
class FileOptions:
    """How one file was saved. None leaves the answer to the file's contents."""

    header: bool | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    quotes: bool | None = None
    skip_ragged: bool = False
    first_index: int | None = None  # whether libsvm's indices count from 0 or from 1
    # The format of the training file. Without its labels, a fastText file is only lines of text.
    trained_on: str | None = None
