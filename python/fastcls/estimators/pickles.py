"""`load_pickle`, which also opens the pickles of format 1.

Those hold objects of private classes that no longer exist. Each is read as a bare set of
attributes. From them, what `save` wrote in format 1 is put together, and migrated like any file.
"""

import os
import pickle
from collections.abc import Iterator
from typing import IO, Any

from joblib.numpy_pickle import NumpyArrayWrapper, NumpyUnpickler
from joblib.numpy_pickle_utils import _validate_fileobject_and_memmap

from fastcls import nn
from fastcls.estimators.base import Classifier
from fastcls.models.settings import settings_state
from fastcls.models.trainer import Trainer
from fastcls.predictor.migrations import migrate
from fastcls.predictor.model import FORMAT_KEY
from fastcls.preprocessing.table_encoder import TableEncoder
from fastcls.serialization import File

_REMOVED_CLASSES = {
    "fastcls.estimators.features": ("Features",),
    "fastcls.estimators.layers": ("GroupedLinear", "SparseDescent", "SparseLogits", "Together"),
    "fastcls.estimators.sequence": ("_Ids", "_SequenceNetwork"),
    "fastcls.estimators.tabular": ("_TableNetwork",),
    "fastcls.estimators.text": ("_TextNetwork",),
    "fastcls.preprocessing.columns": ("Column",),
    "fastcls.preprocessing.vocabulary": ("Vocabulary",),
}
# What fitting left in an encoder and in a classifier. Their other attributes stay as they are.
_ENCODER_ATTRIBUTES = {
    *("columns_", "vocabularies_", "required_columns_", "id_count_", "number_count_"),
    *("n_features_in_", "feature_names_in_", "_named", "_names", "_scaling", "_has_gaps"),
    *("_categorical", "_texts", "_groups_of_one_row"),
}
_CLASSIFIER_ATTRIBUTES = {
    *("encoder_", "_features", "vocabulary_", "tokens_", "_knows_characters", "_ids"),
    *("network_", "_network_design", "_optimizer", "_rng", "_weight_seen", "_multilabel"),
    *("classes_", "history_", "temperature_", "validation_"),
}
_COLUMN_FIELDS = ("name", "kind", "detail", "levels", "has_other")


def load_pickle(path: File) -> Any:
    """Return what `pickle.dump` or `joblib.dump` wrote, with this or any earlier fastcls.

    `path` is a path or a binary file. Classifiers and encoders may be anywhere in the object, as in
    a pipeline or a search. Like any pickle, the file can run code: open only files that you trust.
    """
    if isinstance(path, str | os.PathLike):
        with open(path, "rb") as file:
            return load_pickle(file)
    with _validate_fileobject_and_memmap(path, "", None) as (decompressed, _):
        return _Unpickler(decompressed).load()


class _StandIn:
    """Holds what a pickle gives an object of a removed class: its attributes or `arguments`."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setitem__(self, key: Any, value: Any) -> None:
        """One such class was a dict, whose items follow from the list of tokens."""


class _ArrayWrapper(NumpyArrayWrapper):  # type: ignore[misc]
    def read_array(self, unpickler: Any, *options: Any) -> Any:
        """joblib writes an array of objects as a pickle of its own, which may hold classifiers."""
        if self.dtype.hasobject:
            return _Unpickler(unpickler.file_handle).load()
        return super().read_array(unpickler, *options)


class _Unpickler(NumpyUnpickler):  # type: ignore[misc]
    """joblib's unpickler, which reads plain pickles too."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__("", file, ensure_native_byte_order=True)
        # By `id`, the attributes of each encoder and module as the pickle has them.
        self.attributes: dict[int, dict[str, Any]] = {}

    def find_class(self, module: str, name: str) -> Any:
        if name in _REMOVED_CLASSES.get(module, ()):
            return _StandIn
        found = super().find_class(module, name)
        return _ArrayWrapper if found is NumpyArrayWrapper else found

    def load_build(self) -> None:
        """Give an object its attributes, which are first converted if they are of format 1."""
        instance, state = self.stack[-2:]
        if isinstance(instance, TableEncoder | nn.Module | _StandIn):
            self.attributes[id(instance)] = state
        if isinstance(instance, TableEncoder) and "_scaling" in state:
            self.stack[-1] = _without(_ENCODER_ATTRIBUTES, state)
            self.stack[-1]["_encoding"] = _encoder_state(state)
        elif isinstance(instance, Classifier) and "_network_design" in state:
            self.stack[-1] = _without(_CLASSIFIER_ATTRIBUTES, state)
            instance.__setstate__(self.stack[-1])  # so that its settings can be read
            self.stack[-1]["_trainer"] = self._trainer(instance, state)
        super().load_build()

    dispatch = NumpyUnpickler.dispatch | {pickle.BUILD[0]: load_build}

    def _trainer(self, classifier: Classifier, old: dict[str, Any]) -> Trainer:
        saved = {
            FORMAT_KEY: 1,
            "kind": classifier.kind,
            "settings": settings_state(classifier),
            "encoding": self._encoding(old),
            "design": old["_network_design"],
            "weights": dict(self._parameters(old["network_"])),
            "classes": old["classes_"],
            "weight_seen": old["_weight_seen"],
            "multilabel": old["_multilabel"],
            "temperature": old["temperature_"],
            "history": dict(old["history_"]),
            "validation": old["validation_"],
            "metadata": old["metadata_"],
        }
        model = migrate(saved)
        names = {id(array): name for name, array in model["weights"].items()}
        optimizers = old["_optimizer"].parts if old["_optimizer"] else ()  # kept by `partial_fit`
        moments = {names[id(p._array)]: own for each in optimizers for p, own in each.state.items()}
        # A network of n-grams has no dropout, and may have no seeds for it.
        streams = old["_rng"], getattr(old["network_"], "mask_seeds", iter(()))
        return Trainer.from_state({"model": model, "random": streams, "moments": moments})

    def _encoding(self, old: dict[str, Any]) -> dict[str, Any]:
        if "encoder_" in old:
            encoder = _encoder_state(self.attributes[id(old["encoder_"])])
            return {"encoder": encoder, "features": vars(old["_features"])}
        if "vocabulary_" in old:
            keys, weights = old["vocabulary_"].arguments
            return {"keys": keys, "weights": weights}
        return {"tokens": old["tokens_"], "forms": old["_ids"].forms}

    def _parameters(self, module: Any, prefix: str = "") -> Iterator[tuple[str, nn.Parameter]]:
        """Yield the items of what was the module's `state_dict`."""
        for name, value in self.attributes[id(module)].items():
            if isinstance(value, nn.Parameter):
                yield prefix + name, value
            elif isinstance(value, nn.Module | _StandIn):
                yield from self._parameters(value, f"{prefix}{name}.")


def _without(names: set[str], state: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in state.items() if name not in names}


def _encoder_state(old: dict[str, Any]) -> dict[str, Any]:
    return {
        "columns": [{n: getattr(column, n) for n in _COLUMN_FIELDS} for column in old["columns_"]],
        "named": old["_named"],
        "scaling": old["_scaling"],
        "has_gaps": old["_has_gaps"],
        "vocabularies": [vocabulary.arguments for vocabulary in old["vocabularies_"]],
    }
