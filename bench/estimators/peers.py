"""scikit-learn's pipelines: each classifier with its defaults and its usual preprocessing."""

from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import LinearSVC

_MOST_TREE_LEVELS = 255
_MOST_MLP_LEVELS = 5000  # With more one-hot columns, MLPClassifier takes minutes and overfits.


def _strings(frame: Any) -> list[str]:
    return list(frame.select_dtypes(exclude="number"))


def column_transformer(frame: Any, **options: Any) -> Any:
    """Impute and scale the numbers, and one-hot encode the strings."""
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    numbers = (make_pipeline(imputer, StandardScaler()), list(frame.select_dtypes("number")))
    strings = (OneHotEncoder(handle_unknown="ignore"), _strings(frame))
    return ColumnTransformer([("numbers", *numbers), ("strings", *strings)], **options)


def _boosting(frame: Any, y: Any, seed: int) -> Any:
    """Trees take gaps and categories as they are; those with too many levels are target-encoded."""
    large = [name for name in _strings(frame) if frame[name].nunique() > _MOST_TREE_LEVELS]
    small = [name for name in _strings(frame) if name not in large]
    empty = [name for name in frame if frame[name].isna().all()]
    # Without a penalty, boosting diverges on a class of a row or two.
    penalty = float(min((y == label).sum() for label in set(y)) < 5)
    trees = HistGradientBoostingClassifier(
        categorical_features=small or None, l2_regularization=penalty, random_state=seed
    )
    if not large and not empty:
        return trees
    steps = [("large", TargetEncoder(), large), ("empty", "drop", empty)]
    encoder = ColumnTransformer(steps, remainder="passthrough", verbose_feature_names_out=False)
    return make_pipeline(encoder.set_output(transform="pandas"), trees)


def for_table(frame: Any, y: Any, seed: int) -> dict[str, Any]:
    peers = {
        "LogisticRegression": make_pipeline(column_transformer(frame), LogisticRegression()),
        "HistGradientBoosting": _boosting(frame, y, seed),
    }
    if sum(frame[name].nunique() for name in _strings(frame)) <= _MOST_MLP_LEVELS:
        network = MLPClassifier(random_state=seed)
        peers["MLPClassifier"] = make_pipeline(column_transformer(frame), network)
    return peers


def for_texts(texts: list[str], seed: int, multilabel: bool = False) -> dict[str, Any]:
    """Single words and Chinese have no words to count, so their n-grams are of characters."""
    sample = texts[:: max(1, len(texts) // 500)]
    spaced = sum(" " in text for text in sample) > len(sample) / 2
    chinese = sum(map(str.isascii, sample)) < len(sample) / 2
    characters = {"analyzer": "char_wb", "ngram_range": (1, 3) if chinese else (2, 5)}
    both = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(**characters, sublinear_tf=True),
    )
    plain = TfidfVectorizer() if spaced else TfidfVectorizer(**characters)
    peers = (plain, LogisticRegression()), (both, LinearSVC(random_state=seed))
    return {
        type(model).__name__: make_pipeline(
            tf_idf, OneVsRestClassifier(model) if multilabel else model
        )
        for tf_idf, model in peers
    }
