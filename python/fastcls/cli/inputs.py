"""Opening a file for a saved model: which columns are its input, its labels, and kept."""

import os
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from fastcls.cli.model import SavedModel
from fastcls.cli.options import ColumnFlags, Data
from fastcls.cli.terminal import note
from fastcls.data.labels import INDICATORS
from fastcls.data.messages import InputError, counted, listed, quoted
from fastcls.data.reading import MISSING_WORDS
from fastcls.data.spelling import fold
from fastcls.data.table import Table
from fastcls.data.values import text_of
from fastcls.io import Format, TableFile, open_file
from fastcls.io.table_file import MOST_COLUMNS

# These formats have a column of labels and then one of input, and no names of their own.
NAMELESS = (Format.FASTTEXT, Format.LIBSVM, Format.FOLDER)
_NUMBER = r"[-+]?\.?\d[\d.,:/ -]*(?:[eE][-+]?\d+)?(?:\.\d+)?"
_LONGEST_NAME = 3  # in words. A longer one, above a column of texts, is taken for the first text.


class Columns:
    """The names, in an open `file`, of the model's `inputs`, the `targets` and the `kept` ones."""

    def __init__(self, model: SavedModel, file: TableFile, plan: "_Plan") -> None:
        self.file, self._model = file, model
        self.kept = [file.names[at] for at in file.columns.find_all(plan.flags.keep)]
        self.targets = self._find_targets(plan) if plan.labelled else []
        dropped = [file.names[at] for at in file.columns.find_all(plan.flags.drop)]
        self._renamed: Sequence[Hashable] | None = None  # None leaves the inputs to go by position
        schema = model.schema
        if file.format == Format.LIBSVM or (file.format in NAMELESS and not model.is_table):
            self.inputs = [self._find(name) for name in plan.flags.text] or [file.names[1]]
        elif plan.inputs or (model.is_table and self._has_numbered_columns()):
            self.inputs = [self._find(name) for name in plan.inputs or map(str, schema.required)]
            self._renamed = schema.required
        else:
            self.inputs = self._by_position(plan, dropped)
        used: set[str] = set()
        for name in (*self.inputs, *self.targets):
            if name in used:
                raise InputError(f"{file.name}: column {quoted(name)} is needed for two purposes")
            used.add(name)
        for name in used.intersection(dropped):
            raise InputError(f"--drop: the model needs the column {quoted(name)}")

    @property
    def positions(self) -> list[int]:
        """The positions in the file of all columns that are needed."""
        return [self.file.columns.find(name) for name in (*self.inputs, *self.targets, *self.kept)]

    def input_of(self, block: Table) -> Table:
        """Return the model's input, from rows that have the columns at `positions`."""
        table, names = block.select(self.inputs, self._renamed), self._model.schema.names
        return table if self._renamed is None else with_unread_columns(table, names)

    def _find(self, name: str) -> str:
        return self.file.names[self.file.columns.find(name)]

    def _has_numbered_columns(self) -> bool:
        """Whether the header is that of an array which pandas wrote: 0, 1, 2 and so on."""
        names = self._model.schema.names
        return len(names) == self._model.schema.width and {*map(str, names)} <= {*self.file.names}

    def _find_targets(self, plan: "_Plan") -> list[str]:
        file, model = self.file, self._model
        is_named = plan.flags.target or (
            plan.targets and all(map(file.columns.matches, plan.targets))
        )
        if file.target and not is_named:
            return [file.target]
        if not plan.targets:
            raise InputError("the model does not know which column has the labels; pass --target")
        targets = list(map(self._find, plan.targets))
        if len(targets) == 1:
            return targets
        if not model.multilabel or len(targets) != len(model.names):
            takes = f", or one for each of its {len(model.names):,} labels" * model.multilabel
            raise InputError(f"--target is given {len(targets)} times; the model takes one{takes}")
        by_name = {fold(name): name for name in targets}
        keys = list(map(fold, model.names))
        if sorted(by_name) == sorted(keys):
            return [by_name[key] for key in keys]
        return targets

    def _by_position(self, plan: "_Plan", dropped: list[str]) -> list[str]:
        """Return the columns that have no other use, which must be as many as the model takes."""
        file, width = self.file, self._model.schema.width
        labels = [at for name in plan.label_columns for at in file.columns.matches(name)]
        others = {"", file.target, *self.targets, *dropped, *(file.names[at] for at in labels)}
        if file.format == Format.ARFF and len(file.names) == width:
            others.discard(file.target)  # a file with no labels
        names = [name for name in file.names if name not in others]
        rest = [name for name in names if name not in self.kept]
        if self._model.is_table and len(names) > len(rest) == width:
            names = rest
            note(f"the model's columns have no names, and are taken to be {listed(names, 20)}")
        if len(names) == width:
            is_lone = len(file.names) == 1 and file.header_line and not plan.wanted
            if is_lone and plan.options.header is None:
                note(f"line {file.header_line}, {quoted(names[0])}, is taken for the header")
            return names
        found = f"{file.name} has {counted(len(names), 'column')} ({listed(names, 3)})"
        if not self._model.is_table:
            raise InputError(f"{found}, and the model does not know its own; name it with --text")
        cure = "; leave the others out with --drop" if len(names) > width else ""
        raise InputError(f"{found}, but the model takes {width:,}, by position{cure}")


class _Plan:
    """What is expected of a file before it is opened.

    Attributes:
        inputs, targets: The names of those columns, as far as the model or the flags give them.
        layouts: The columns of a file with no header: with its labels, and without.
        label_columns: The columns that are no input, even if labels are not needed. For a model
            that knows of none, that is a column called `label`.
    """

    def __init__(self, model: SavedModel, data: Data, flags: ColumnFlags, labelled: bool) -> None:
        source, file = model.source, data.file
        if flags.text and model.is_table:
            raise InputError("--text names the one column of a model of texts or sequences")
        self.flags, self.labelled = flags, labelled
        self.options = replace(
            file,
            header=False if file.header is None and not source.header else file.header,
            first_index=source.first_index if file.first_index is None else file.first_index,
            trained_on=source.format,
        )
        self.targets = list(flags.target or source.targets)
        if len(flags.target) == 1 and flags.target[0].count(",") == len(model.names) - 1:
            self.targets = flags.target[0].split(",") if model.multilabel else self.targets
        self.inputs = list(map(str, model.schema.required)) if model.knows_columns else []
        if source.names and model.knows_columns:
            full = list(source.names)
            self.label_columns = list(source.targets)
            self.targets = [self._numbered(name, full) for name in self.targets]
        else:
            full = self._layout_from_python(model)
        self.layouts = [full, [name for name in full if name not in self.label_columns]]
        if flags.text:
            self.inputs = [self._numbered(flags.text[0], full)]
            if self.options.header is False and not (source.names and self.inputs[0] in full):
                # The model's layout does not apply, so the columns are numbered from 1.
                self.inputs, self.layouts = list(flags.text), []
                self.targets = list(flags.target)
        self.wanted = [*(self.targets if labelled else ()), *self.inputs]
        if self.options.header is False:
            kept = [name for flag in flags.keep for name in flag.split(",") if name in full]
            self.wanted = list(dict.fromkeys(self.wanted + kept))

    def _numbered(self, name: str, layout: list[str]) -> str:
        """With no header, a column may be given by its number from 1."""
        if self.options.header is False and name not in layout:
            return {str(number): own for number, own in enumerate(layout, 1)}.get(name, name)
        return name

    def _layout_from_python(self, model: SavedModel) -> list[str]:
        """Return the model's columns and the targets, which are last unless flags number them."""
        count = len(self.targets) or (len(model.names) if model.multilabel else 1)
        width = min(model.schema.width, MOST_COLUMNS) + count
        numbers = [str(number) for number in range(1, width + 1)]
        is_bare = self.options.header is False
        given = self.flags.target and set(self.targets) <= set(numbers)
        places = self.targets if is_bare and given else numbers[-count:]
        if is_bare:
            self.targets = self.targets or places
        self.label_columns = self.targets or (["label"] if count == 1 else [])
        labels = dict(zip(places, self.label_columns, strict=False))
        names = iter(map(str, model.schema.names) if model.schema.named else ())
        layout = [labels.get(number) or next(names, number) for number in numbers]
        if is_bare and not (model.schema.named or model.is_table):
            self.inputs = [name for name in layout if name not in self.label_columns]
        return layout


@contextmanager
def open_for(
    model: SavedModel, data: Data, flags: ColumnFlags, labelled: bool = False
) -> Iterator[Columns]:
    """Open a file that has the model's input and, if `labelled`, the true labels."""
    plan = _Plan(model, data, flags, labelled)
    is_row = _row_test(model, data, plan)
    with open_file(data.path, plan.options, plan.wanted, plan.layouts, is_row) as file:
        check_format_flags(data, file)
        if plan.wanted or plan.options.header is not None or not _header_is_data(model, file):
            yield Columns(model, file, plan)
            return
    if not (model.is_table and os.path.isfile(data.path)):
        bare = "--no-header" if model.is_table else "--no-header --no-quotes"
        raise InputError(
            f"{file.name}, line {file.header_line} looks like data; pass {bare} if it is, or "
            "--header if it names the columns"
        )
    data = data._replace(file=replace(data.file, header=False))
    with open_for(model, data, flags, labelled) as columns:
        yield columns


def check_format_flags(data: Data, file: TableFile) -> None:
    """Refuse a flag that is for another format than the file's."""
    if data.file.first_index is not None and file.format != Format.LIBSVM:
        raise InputError(f"{file.name} is not a libsvm file, so --first-index does not apply")


def with_unread_columns(table: Table, names: Sequence[Hashable], named: bool = True) -> Table:
    """Return a table of all `names`. Those that `table` lacks must never be asked for."""
    return Table(
        names, len(table), lambda at: table.column(names[at]), named=named, origin=table.origin
    )


def _row_test(model: SavedModel, data: Data, plan: _Plan) -> Callable[[list[str]], bool]:
    """The line `Hello, world` is one text, unless `world` can be its label."""
    if plan.labelled or len(plan.inputs) != 1 or not plan.layouts:
        return lambda cells: True
    layout, missing = plan.layouts[0], (*model.schema.options.missing, *data.cells.missing)
    places = [at for at, name in enumerate(layout) if name in plan.label_columns]
    labels = {"", *MISSING_WORDS, *map(fold, (*missing, *model.names))}
    labels.update(INDICATORS if len(places) > 1 else ())
    return lambda cells: (
        len(cells) != len(layout) or all(fold(cells[at]) in labels for at in places)
    )


def _header_is_data(model: SavedModel, file: TableFile) -> bool:
    """Whether the row that was taken for a header has values, for a model that knows no names."""
    names = [name for name in file.names if name]
    if not file.header_line or file.format == Format.ARFF:
        return False
    if not model.is_table:
        return any(len(name.split()) > _LONGEST_NAME for name in names)
    width = model.schema.width
    if any(set(map(str, range(first, first + width))) <= set(names) for first in (0, 1)):
        return False
    levels = {text_of(level) for column in model.schema.columns for level in column.levels}
    values = [name for name in names if name in levels or re.fullmatch(_NUMBER, name)]
    return 2 * len(values) >= len(names)
