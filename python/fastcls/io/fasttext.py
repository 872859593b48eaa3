"""fastText's format: a text on each line, among whose words the labels start with `__label__`."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow.compute as pc

from fastcls.data.adapters.arrow_arrays import arrow_integers, arrow_lists, arrow_strings, as_numpy
from fastcls.data.spelling import fold
from fastcls.io.options import Format
from fastcls.io.streams import Text
from fastcls.io.table_file import Piece, Request, TableFile

_PREFIX = "__label__"


def is_fasttext(start: bytes, request: Request) -> bool:
    """Whether the first lines have labels, or are plain texts for a model of this format."""
    first = start.partition(b"\n")[0].decode()
    names = set(map(fold, re.split(r'["\t;,|]', first[:100_000])))
    if request.options.header is not False and not names.isdisjoint(map(fold, request.wanted)):
        # A header, unless its name is only part of a text.
        return _PREFIX in first
    lines = [line for line in start.split(b"\n") if line.strip()]
    labelled = [bool(re.search(rb"(^|\s)__label__\S", line)) for line in lines]
    if labelled and (labelled[0] or 2 * sum(labelled) > len(lines)):
        # In `__label__a,the text` a comma separates two columns.
        return not re.match(rf"{_PREFIX}[^\s,;]*[,;]\S", first)
    return request.options.trained_on == Format.FASTTEXT and not re.match(r'\[?\s*\{\s*"', first)


class FastTextFile(TableFile):
    """Every line is a row. Its label is null if it has none, and a list if any row has several."""

    format = Format.FASTTEXT

    def __init__(self, text: Text, request: Request) -> None:
        super().__init__(request, request.label_and_input("text"))
        self.target, self._text = self.names[0], text

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        for numbers, lines in self._text.lines():
            if self.request.training:  # an empty line is not worth a note about its label
                filled = np.flatnonzero(as_numpy(pc.binary_length(lines)))
                numbers, lines = numbers[filled], lines.take(arrow_integers(filled))
            split = pc.utf8_split_whitespace(lines)
            words, rows = split.flatten(), as_numpy(pc.list_parent_indices(split))
            is_label = as_numpy(pc.starts_with(words, _PREFIX))
            is_word = ~is_label & (as_numpy(pc.binary_length(words)) > 0)
            labels, texts = (
                arrow_lists(
                    words.take(arrow_integers(np.flatnonzero(marked))),
                    np.bincount(rows[marked], minlength=len(lines)),
                )
                for marked in (is_label, is_word)
            )
            names = pc.utf8_replace_slice(labels.flatten(), 0, len(_PREFIX), "")
            # A comma may follow a label, as in `__label__2, the text`.
            columns = [
                arrow_lists(pc.ascii_rtrim(names, ","), as_numpy(pc.list_value_length(labels))),
                pc.binary_join(texts, arrow_strings([" "])[0]),
            ]
            yield Piece(numbers, [columns[position] for position in positions])
