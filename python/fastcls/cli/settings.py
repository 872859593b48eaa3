"""The estimator's options as `train` takes them: `--set NAME=VALUE`, and the flags for a few."""

import ast
import csv
import io
import re
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

from fastcls.cli.options import ColumnFlags, Data, TrainingFlags
from fastcls.cli.rule import read_rule
from fastcls.data.messages import InputError, listed, quoted
from fastcls.data.options import CellOptions, as_sequence
from fastcls.data.schema import name_hint
from fastcls.models.settings import (
    SequenceSettings,
    Settings,
    TabularSettings,
    TextSettings,
    check_settings,
)

S = TypeVar("S", bound=Settings)

_COLUMN_FLAGS = {
    "numerical": "numeric",
    "categorical": "categorical",
    "text": "text",
    "drop": "drop",
}


def read_options(flags: TrainingFlags) -> dict[str, Any]:
    """Return the options that the flags give, by the estimators' names for them."""
    options = {
        "random_state": flags.seed,
        "class_weight": flags.class_weight,
        "preset": flags.preset,
        "metric": flags.metric,
        "encoder": flags.encoder,
        "fine_tune": flags.fine_tune or None,
        "holdout": "last" if flags.time else None,
        **read_rule(flags.rule),
    }
    options = {name: value for name, value in options.items() if value is not None}
    names = {
        f.name for own in (TabularSettings, TextSettings, SequenceSettings) for f in fields(own)
    }
    for flag in flags.set:
        name, equals, text = (part.strip() for part in flag.partition("="))
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not {quoted(flag)}")
        if name not in names:
            hint = name_hint(name, names) or f"; there are {listed(sorted(names), len(names))}"
            raise InputError(f"--set: no estimator has the option {quoted(name)}{hint}")
        if name in options:
            raise InputError(f"--set: {name} is already set by another flag")
        options[name] = _literal(name, text)
    if flags.validation and options.get("holdout") == "last":
        raise InputError("--validation does not go with holding out the last rows, as --time does")
    return {"random_state": 0} | options


def _literal(name: str, text: str) -> Any:
    """Return a Python literal. A bare word is a string, since a shell removes its quotes."""
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        if re.fullmatch(r"[\w-]+", text):
            return text
    raise InputError(
        f"--set {name}: {quoted(text)} is not a literal such as 0.1, None, lstm or [64, 32]"
    )


def take_reading_options(
    options: dict[str, Any], data: Data, flags: ColumnFlags
) -> tuple[Data, ColumnFlags]:
    """Move the options about cells and columns into the flags of that meaning."""
    cells = {f.name: options.pop(f.name) for f in fields(CellOptions) if f.name in options}
    for name in cells:
        if getattr(data.cells, name):
            raise InputError(f"--set: {name} is already set by another flag")
    more = {
        flag: list(map(str, as_sequence(options.pop(name, None))))
        for name, flag in _COLUMN_FLAGS.items()
    }
    if not isinstance(orders := options.pop("ordinal", None) or {}, Mapping):
        raise InputError("--set ordinal takes a dict such as {'size': ['small', 'big']}")
    more["ordinal"] = [f"{name}={_csv_row(levels)}" for name, levels in orders.items()]
    given = {flag: [*getattr(flags, flag), *names] for flag, names in more.items()}
    return data._replace(cells=replace(data.cells, **cells)), flags._replace(**given)


def _csv_row(values: Any) -> str:
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow(as_sequence(values))
    return row.getvalue()


def with_options(settings: S, options: Mapping[str, Any]) -> S:
    """Return the settings with these options, which their kind of model must have."""
    names = [field.name for field in fields(settings)]
    for name in options:
        if name not in names:
            raise InputError(f"the model is a {settings.kind}, which has no option {quoted(name)}")
    settings = replace(settings, **options)
    check_settings(settings)
    return settings
