"""The three classifiers. `fastcls.models.settings` lists their arguments."""

from typing import Any

from fastcls.estimators.base import Classifier, load_as
from fastcls.models.settings import SequenceSettings, TabularSettings, TextSettings
from fastcls.ops.op import Array
from fastcls.preprocessing.table_encoder import TableEncoder
from fastcls.serialization import File

_ENCODER_SETTINGS = (
    *("numerical", "categorical", "ordinal", "text", "drop"),
    *("decimal", "dates", "first_year", "missing", "spellings"),
)


class TabularClassifier(TabularSettings, Classifier):
    """Classifies the rows of a pandas, polars, Arrow or NumPy table, or of a sparse matrix.

    Columns are matched by name when predicting, and a row may be given as a dict.

    Args:
        numerical, categorical, ordinal, text, drop: As for `TableEncoder`.
        decimal, dates, first_year, missing, spellings: How cells are written, likewise.
        preset: How much time to spend: "fast" takes about a third of that of "default", and "best"
            about eight times as much. It chooses only what the settings below leave open.
        hidden_sizes: The widths of the ReLU layers. By default two of 64, or of 128 for over four
            classes or many rows.
        members: The size of each group of the ensemble, up to 100. By default it shrinks as the
            table grows.
        dropout: The share of each layer's outputs that training drops. By default 0.05, or 0.15
            for under 1,000 rows or over 64 numbers.
        encoder: A pretrained encoder for the text columns, as for `TextClassifier`.
        fine_tune: Must be False, since a table's encoder stays frozen.
        epochs: Passes over the rows. By default many for a small table and few for a large one.
        batch_size: By default from 64 up, growing with the table.
        learning_rate: The networks' rate at the peak of its schedule. By default 0.007 to 0.03.
        class_weight: "balanced", or a dict from labels to weights.
        threshold: The probability from which the second of two classes is predicted, or the metric
            to tune it for: "f1", "balanced_accuracy" or "accuracy". A multi-label target has one
            for each label, and also takes a list.
        costs: Predict the class of least expected cost. `costs[true][predicted]` is a matrix in the
            order of `classes_`, or a dict of dicts by label in which other mistakes cost 1.
        min_confidence: Abstain where the top probability is below this.
        coverage: Abstain on the least clear rows, so that this share of known rows is answered.
        random_state: An integer gives the same model at any number of threads.
        progress: As for `fastcls.fit`.
    """

    @property
    def encoder_(self) -> TableEncoder:
        """The `TableEncoder`, whose `summary()` shows how each column was read."""
        settings = {name: getattr(self, name) for name in _ENCODER_SETTINGS}
        return TableEncoder._of(self._fitted().model.encoding, **settings)

    @property
    def n_features_in_(self) -> int:
        return self.encoder_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self.encoder_.feature_names_in_

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the mean absolute contribution of `explain`. They add up to 1."""
        return self.predictor().feature_importances_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class TextClassifier(TextSettings, Classifier):
    """Classifies texts, in any script, by their n-grams and optionally a pretrained encoder.

    `X` is a list, series or array of strings, in which a missing value is an empty text. To predict
    one text, pass the string.

    Args:
        encoder: A model's name on the Hugging Face Hub, a folder, or what
            `fastcls.pretrained.load_encoder` returned. A head on its embeddings is mixed with the
            n-grams. `epochs`, `batch_size` and `learning_rate` then apply to that head, by default
            10 (more for few texts), 128 and 0.003.
        fine_tune: Train the encoder too. Those three then default to 2 (more for few texts), 32
            and 0.0001 (less for an encoder wider than 384).
        word_ngrams: The least and the most tokens in an n-gram, up to 8, or None for no such.
        char_ngrams: The same for characters. These n-grams also reach across spaces. With both
            None, the `encoder` alone reads the texts.
        max_features: The most n-grams to keep, or None for all. Below the default, `fit` keeps
            those with the largest weights in a first model.
        missing: Strings that stand for an empty text.
        epochs: Passes over the texts. By default 5, rising to 10 from 1,000 texts down to 500.
        batch_size: By default 32.
        learning_rate: The step size for one text's loss, by default 1, or 0.5 for two classes. It
            falls to 0.
        class_weight: "balanced", or a dict from labels to weights.
        threshold, costs, min_confidence, coverage: The decision rule, as for `TabularClassifier`.
        random_state: An integer gives the same model at any number of threads.
        progress: As for `fastcls.fit`.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, False
        return tags


class SequenceClassifier(SequenceSettings, Classifier):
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
        missing: Strings that stand for an empty sequence.
        epochs: Passes over the sequences. By default 20 for 1,000 sequences and 8 for 100,000.
        batch_size: By default 128, and less for few or long sequences.
        learning_rate: Adam's rate at the peak of its schedule, by default 0.01.
        class_weight: "balanced", or a dict from labels to weights.
        threshold, costs, min_confidence, coverage: The decision rule, as for `TabularClassifier`.
        random_state: An integer gives the same model at any number of threads.
        progress: As for `fastcls.fit`.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = True
        return tags


def load(path: File) -> Any:
    """Return the classifier that `save` wrote. A damaged or foreign file raises ValueError."""
    return load_as(path, [TabularClassifier, TextClassifier, SequenceClassifier])
