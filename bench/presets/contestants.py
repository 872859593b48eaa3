"""The tables of FASTCLS_DATA/tables, and each contestant with its defaults on one thread."""

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import fastcls
from bench.estimators.datasets import Split, split_rows


class Table(NamedTuple):
    name: str
    categorical: list[str]
    split: Split


def _folder() -> Path:
    if "FASTCLS_DATA" not in os.environ:
        raise SystemExit("the tables are public data sets: set FASTCLS_DATA to their folder")
    return Path(os.environ["FASTCLS_DATA"]) / "tables"


def index() -> dict[str, Any]:
    """Return the description of each table."""
    return json.loads((_folder() / "index.json").read_text(encoding="utf-8"))


def read_table(name: str) -> Table:
    categorical = index()[name]["categorical"]
    strings = dict.fromkeys(["target", *categorical], str)
    path = _folder() / f"{name}.csv.gz"
    frame = pd.read_csv(path, dtype=strings, keep_default_na=False, na_values=[""])
    return Table(name, categorical, split_rows(frame.drop(columns="target"), frame["target"]))


def _with_categories(table: Table, convert: Callable[[Any, str], Any]) -> Split:
    x_train, x_test = (
        x.assign(**{name: convert(x[name], name) for name in table.categorical})
        for x in table.split[:2]
    )
    return table.split._replace(x_train=x_train, x_test=x_test)


def _fastcls(preset: str, table: Table) -> tuple[Any, Split]:
    model = fastcls.TabularClassifier(
        preset=preset, categorical=table.categorical, random_state=0, progress=False
    )
    return model, table.split


def _catboost(table: Table) -> tuple[Any, Split]:
    from catboost import CatBoostClassifier

    model = CatBoostClassifier(
        cat_features=table.categorical,
        # Without this, it takes minutes over the combinations of splice's 60 categories.
        one_hot_max_size=10 if table.name == "splice" else None,
        thread_count=1,
        random_seed=0,
        verbose=False,
        allow_writing_files=False,
    )
    return model, _with_categories(table, lambda column, name: column.fillna("missing"))


def _lightgbm(table: Table) -> tuple[Any, Split]:
    from lightgbm import LGBMClassifier

    def category(column: Any, name: str) -> Any:
        levels = sorted(table.split.x_train[name].dropna().unique())
        return pd.Categorical(column.where(column.isin(levels)), levels)

    split = _with_categories(table, category)
    # LightGBM refuses some characters in the names of columns.
    x_train, x_test = (x.set_axis(range(x.shape[1]), axis=1) for x in split[:2])
    model = LGBMClassifier(n_jobs=1, random_state=0, verbose=-1)
    return model, split._replace(x_train=x_train, x_test=x_test)


REFERENCE = "CatBoost"
PRESETS = ("fast", "default", "best")
# Each gives a new model, and the table in the form that this model reads.
CONTESTANTS: dict[str, Callable[[Table], tuple[Any, Split]]] = {
    **{preset: partial(_fastcls, preset) for preset in PRESETS},
    "LightGBM": _lightgbm,
    REFERENCE: _catboost,
}
