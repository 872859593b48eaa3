"""The learners as scikit-learn estimators.

Importing scikit-learn takes longer than most fits. So the work is in learners that do without it,
which the command line uses as they are.
"""

import os
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin

from fastcls.estimators.base import Learner, load_learner
from fastcls.estimators.sequence import SequenceLearner
from fastcls.estimators.tabular import TabularLearner
from fastcls.estimators.text import TextLearner
from fastcls.preprocessing.table_encoder import TableEncoder


class Classifier(Learner, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What the three classifiers share.

    Attributes:
        classes_: The sorted labels; for a multi-label target, the numbers of its columns.
        history_: The `History` of training.
        validation_: The "accuracy" and "log_loss" on so many held-out "rows", and the
            "baseline_accuracy" and "baseline_log_loss" of the classes' shares alone. None if no
            rows were held out.
        temperature_: What the logits are divided by.
        metadata_: What was given to `save`, if the model was loaded.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.classifier_tags.multi_label = True
        return tags


class TabularClassifier(TabularLearner, Classifier):
    """Classifies the rows of a pandas, polars, Arrow or NumPy table, with strings and gaps.

    Columns are matched by name when predicting, and a row may be given as a dict.

    Args:
        numerical, categorical, ordinal, text, drop: As for `TableEncoder`.
        hidden_sizes: The widths of the ReLU layers. By default two of 64, or of 128 for over four
            classes or many rows.
        members: The size of the ensemble, up to 100. By default it shrinks as the table grows.
        dropout: The share of each layer's outputs that training drops. By default 0.05, or 0.15
            for under 1,000 rows or over 64 numbers.
        epochs: Passes over the rows. By default many for a small table and few for a large one.
        batch_size: By default from 64 up, growing with the table.
        learning_rate: Adam's rate at the peak of its schedule. By default 0.015, or 0.007 likewise.
        class_weight: "balanced", or a dict from labels to weights.
        random_state: An integer gives the same model at any number of threads.
        progress: As for `fastcls.fit`.

    Attributes:
        encoder_: The `TableEncoder`, whose `summary()` shows how each column was read.
    """

    _encoder_type = TableEncoder
    encoder_: TableEncoder


class TextClassifier(TextLearner, Classifier):
    """Classifies texts, in any script, by their word and character n-grams.

    `X` is a list, series or array of strings, in which a missing value is an empty text. To predict
    one text, pass the string.

    Args:
        epochs: Passes over the texts. By default 5, or 10 for under 2,000 texts.
        batch_size: By default 32.
        learning_rate: The step size for one text's loss, by default 1. It falls to 0.
        class_weight: "balanced", or a dict from labels to weights.
        random_state: An integer gives the same model at any number of threads.
        progress: As for `fastcls.fit`.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, False
        return tags


class SequenceClassifier(SequenceLearner, Classifier):
    """Classifies sequences with an embedding, a bidirectional recurrent network and pooling.

    `X` is a list of strings, read as characters, or of lists of tokens such as words or integers.
    To predict one string, pass it as it is.

    Args:
        cell: "gru", "lstm" or "rnn".
        embedding_size: The size of a token's vector.
        hidden_size: The size of the state in each direction.
        num_layers: Recurrent layers.
        dropout: The share of the pooled states that training drops; of embeddings, a third of it.
        max_length: Of a longer sequence, only so many tokens are read, half from each end.
        epochs: Passes over the sequences. By default 20 for 1,000 sequences and 8 for 100,000.
        batch_size: By default 128, and less for few or long sequences.
        learning_rate: Adam's rate at the peak of its schedule, by default 0.01.
        class_weight: "balanced", or a dict from labels to weights.
        random_state: An integer gives the same model at any number of threads.
        progress: As for `fastcls.fit`.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = True
        return tags


def load(path: str | os.PathLike[str]) -> Any:
    """Return the classifier that `save` wrote. A damaged or foreign file raises ValueError."""
    return load_learner(path, [TabularClassifier, TextClassifier, SequenceClassifier])
