"""scikit-learn classifiers for tables, texts and sequences as they come."""

from typing import TYPE_CHECKING

from fastcls.extras import on_first_use

__all__ = ["SequenceClassifier", "TabularClassifier", "TextClassifier", "load", "load_pickle"]

if TYPE_CHECKING:
    from fastcls.estimators.classifiers import (
        SequenceClassifier,
        TabularClassifier,
        TextClassifier,
        load,
    )
    from fastcls.estimators.pickles import load_pickle
else:
    _MODULES = dict.fromkeys(__all__, "classifiers") | {"load_pickle": "pickles"}
    __getattr__ = on_first_use(__name__, "estimators", _MODULES)
