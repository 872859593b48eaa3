"""scikit-learn classifiers for tables, texts and sequences as they come."""

from typing import TYPE_CHECKING

from fastcls.extras import on_first_use

__all__ = ["SequenceClassifier", "TabularClassifier", "TextClassifier", "load"]

if TYPE_CHECKING:
    from fastcls.estimators.classifiers import (
        SequenceClassifier,
        TabularClassifier,
        TextClassifier,
        load,
    )
else:
    __getattr__ = on_first_use(__name__, "estimators", dict.fromkeys(__all__, "classifiers"))
