"""A folder of texts: a subfolder for each class, and a file for each text."""

import os
from collections.abc import Iterator, Sequence

import numpy as np

from fastcls.data.adapters.arrow_arrays import arrow_strings
from fastcls.data.messages import InputError, counted, listed, quoted
from fastcls.io.options import Format
from fastcls.io.streams import (
    CHUNK_BYTES,
    LONGEST_LINE,
    check_text,
    cleaned,
    decoding,
    is_litter,
    without_surrogates,
)
from fastcls.io.table_file import BLOCK_ROWS, Piece, Request, TableFile

_TABLES = (".csv", ".tsv", ".jsonl", ".arff", ".parquet", ".xlsx")


class TextFolder(TableFile):
    """The files are rows in the order of their paths, and their numbers stand in for lines.

    Files to predict need no subfolders, and their paths are the column `file`.
    """

    format = Format.FOLDER

    def __init__(self, path: str, request: Request) -> None:
        names = request.label_and_input("text")
        super().__init__(request, names if request.training else [*names, "file"])
        self.target, self._root = self.names[0], path
        files = _files(path)
        if not files:
            raise InputError(f"{self.name} is a folder with no files")
        tables = [file for file in files if file.lower().endswith(_TABLES)]
        if 2 * len(tables) >= len(files):
            raise InputError(f"{self.name} is a folder of tables; name one of {listed(tables)}")
        self._files = [file for file in files if os.sep in file]
        if request.training:
            self._check_classes()
        if not self._files:
            self._files = files
        elif loose := [file for file in files if os.sep not in file]:
            count = counted(len(loose), "file")
            self.notes.append(f"left out {count} that no subfolder holds: {listed(loose, 3)}")

    def _check_classes(self) -> None:
        if not self._files:
            raise InputError(
                f"{self.name} is a folder, but has no subfolder of texts for each class"
            )
        classes = {file.partition(os.sep)[0].lower() for file in self._files}
        if {"train", "test"} <= classes and any(file.count(os.sep) > 1 for file in self._files):
            inner = quoted(os.path.join(self._root, "train"))
            raise InputError(f"{self.name} holds train and test, not classes; name {inner}")

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        texts, size, first = list[str](), 0, 0
        for stop, file in enumerate(self._files, 1):
            texts.append(self._text(file) if 1 in positions else "")
            size += len(texts[-1])
            if size > CHUNK_BYTES or len(texts) == BLOCK_ROWS or stop == len(self._files):
                paths = list(map(without_surrogates, self._files[first:stop]))
                labels = [path.partition(os.sep)[0] if os.sep in path else "" for path in paths]
                columns = [arrow_strings((labels, texts, paths)[at]) for at in positions]
                yield Piece(np.arange(first, stop) + 1, columns)
                texts, size, first = [], 0, stop

    def _text(self, file: str) -> str:
        path, encoding = os.path.join(self._root, file), self.request.options.encoding
        with decoding(path, encoding), open(path, encoding=encoding) as opened:
            text = opened.read(LONGEST_LINE + 1)
            if len(text) > LONGEST_LINE:
                raise InputError(f"{path} is past the limit of {LONGEST_LINE:,} characters")
            check_text(data := text.encode())
            return cleaned(data).decode().removesuffix("\n")


def _files(root: str) -> list[str]:
    """Return the paths of the ordinary files under `root`. Only its own links are followed."""

    def fail(error: OSError) -> None:
        raise error

    paths = []
    for entry in os.listdir(root):
        if is_litter(entry):
            continue
        paths.append(top := os.path.join(root, entry))
        for folder, folders, files in os.walk(top, onerror=fail) if os.path.isdir(top) else ():
            folders[:] = [name for name in folders if not is_litter(name)]
            paths += [os.path.join(folder, name) for name in files if not is_litter(name)]
    prefix = len(os.path.join(root, ""))
    return sorted(path[prefix:] for path in paths if os.path.isfile(path))
