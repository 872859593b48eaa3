"""What each column of a training file is for."""

import csv
from collections.abc import Hashable

from fastcls.cli.options import ColumnFlags, Data, TrainingFlags
from fastcls.data.messages import InputError, quoted
from fastcls.data.options import CellOptions, Spellings
from fastcls.data.spelling import exact, fold, tidy
from fastcls.io import TableFile
from fastcls.models.settings import TabularSettings


class Roles:
    """The flags about columns, with each name found in the file.

    Attributes:
        features: The columns besides the targets, the dropped ones included.
        flags: For each column that has one, the flag that says how to read it.
        special: The columns of --group, --time and --weight, by flag. They count as dropped.
        orders: The levels of each ordinal column.
    """

    def __init__(
        self, file: TableFile, given: ColumnFlags, data: Data, training: TrainingFlags
    ) -> None:
        names, find_all = file.names, file.columns.find_all
        self.has_names = data.file.header is not False
        if not (given.target or file.target) and self.has_names:
            raise InputError("name the column to predict with --target, or pass --no-header")
        self.targets = [names[at] for at in find_all(given.target)] or [file.target or names[-1]]
        self.features = [name for name in names if name and name not in self.targets]
        self.orders: dict[str, list[str]] = {}
        for flag in given.ordinal:
            name, levels = _parse_order(flag, data.cells)
            if self.orders.setdefault(names[file.columns.find(name)], levels) != levels:
                raise InputError(f"--ordinal gives column {quoted(name)} two orders")
        self.flags = dict.fromkeys(self.orders, "ordinal")
        named = {
            flag: [names[at] for at in find_all(getattr(given, flag))]
            for flag in ("numeric", "categorical", "text", "drop")
        }
        self.special = {
            flag: names[file.columns.find(name)]
            for flag in ("group", "time", "weight")
            if (name := getattr(training, flag)) is not None
        }
        named["drop"] = [name for name in named["drop"] if name not in self.special.values()]
        for flag, own in (named | {flag: [n] for flag, n in self.special.items()}).items():
            for name in own:
                if (other := self.flags.setdefault(name, flag)) != flag:
                    raise InputError(f"column {quoted(name)} has both --{other} and --{flag}")
        for name in self.flags.keys() & self.targets:
            flag = self.flags[name]
            raise InputError(f"{quoted(name)} is the target, so --{flag} does not apply to it")
        self.flags |= dict.fromkeys(self.special.values(), "drop")
        # A column with the target's name is probably its copy, which would give the answer away.
        for name in self.features:
            if file.renamed.get(name) in self.targets and name not in self.flags:
                self.flags[name] = "drop"
                file.notes.append(f"{quoted(name)} repeats the target's name, and is not used")
        self.used = [name for name in self.features if self.flags.get(name) != "drop"]
        if not self.used:
            cure = "; commas, semicolons, tabs or bars must separate the columns"
            raise InputError(
                f"{file.name} has no column to learn from, besides the target"
                + (cure if len(names) == 1 else "")
            )

    def named(self, flag: str) -> list[str]:
        return [name for name, given in self.flags.items() if given == flag]

    def settings(self, cells: CellOptions) -> TabularSettings:
        """Return the estimator's arguments. With no header, they give columns by position."""
        keys: dict[str, Hashable] = {
            name: name if self.has_names else at for at, name in enumerate(self.features)
        }
        numerical, categorical, text, drop = (
            [keys[name] for name in self.named(flag)]
            for flag in ("numeric", "categorical", "text", "drop")
        )
        return TabularSettings(
            numerical=numerical,
            categorical=categorical,
            ordinal={keys[name]: levels for name, levels in self.orders.items()} or None,
            text=text,
            drop=drop,
            **vars(cells),
        )


def _parse_order(flag: str, cells: CellOptions) -> tuple[str, list[str]]:
    name, equals, order = flag.partition("=")
    if not equals or not tidy(order):
        raise InputError(f"--ordinal takes COLUMN=LOW,...,HIGH, not {quoted(flag)}")
    levels = list(map(exact, next(csv.reader([tidy(order)], skipinitialspace=True))))
    keys = set(levels if cells.spellings == Spellings.KEEP else map(fold, levels))
    if "" in keys or len(keys) < len(levels):
        raise InputError(f"--ordinal: {quoted(order)} has an empty or a repeated value")
    return name, levels
