"""scikit-learn classifiers for tables, texts and sequences as they come."""

from fastcls.extras import needs_extra

with needs_extra("estimators"):
    from fastcls.estimators.base import load
    from fastcls.estimators.sequence import SequenceClassifier
    from fastcls.estimators.tabular import TabularClassifier
    from fastcls.estimators.text import TextClassifier

__all__ = ["SequenceClassifier", "TabularClassifier", "TextClassifier", "load"]
