"""A classifier as data, and its saved form. docs/model-format.md describes that for readers."""

import copy
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastcls import serialization
from fastcls.data.reading import Reading
from fastcls.ops.op import Array
from fastcls.predictor.background import Background
from fastcls.predictor.checks import blank_row, check_model
from fastcls.predictor.decision import Decision
from fastcls.predictor.features import Features, run_steps
from fastcls.predictor.graph import Graph, Node, nodes_from_state, nodes_state, require
from fastcls.predictor.network import Network
from fastcls.predictor.rule import Rule
from fastcls.predictor.steps import STEPS
from fastcls.serialization.checks import check_history

if TYPE_CHECKING:
    from fastcls.predictor.encoder import Encoder
    from fastcls.predictor.held_out import HeldOut

FORMAT = 2
FORMAT_KEY = "fastcls_estimator"

# For each estimator, the module and the class that encode its input. A model loads only its own.
_ENCODINGS = {
    "TabularClassifier": ("fastcls.data.encoding", "TableEncoding"),
    "TextClassifier": ("fastcls.data.texts", "TextEncoding"),
    "SequenceClassifier": ("fastcls.data.sequences", "SequenceEncoding"),
}
_VALIDATION_FIGURES = ("rows", "accuracy", "log_loss", "baseline_accuracy", "baseline_log_loss")
_UNREPEATED_FIGURES = ("unrepeated_rows", "unrepeated_accuracy", "unrepeated_log_loss")
_ALL_ROWS = slice(None)


class Source(NamedTuple):
    """The data that a model was trained on, so that a later file can be read in the same way.

    Attributes:
        rows: The number of rows that training has seen, if that is known.
        targets: The names of the columns that held the labels, if they had any.
        names: All columns of the training file in their order, or None if there was no file.
        header: Whether that file had a row of names.
        first_index: Whether a libsvm file counted its features from 0 or from 1.
        format: The training file's format, as `fastcls.io.Format` spells it, if that is known.
    """

    rows: int = 0
    targets: Sequence[str] = ()
    names: Sequence[str] | None = None
    header: bool = True
    first_index: int | None = None
    format: str | None = None


class Record(NamedTuple):
    """What is known of a model's training. Predictions need none of it.

    Attributes:
        settings: The estimator's arguments.
        history: The lists of a `History`.
        validation: The figures on held-out rows, if there were any, without a decision rule.
        mean_weight: The mean weight of the `source.rows` rows, to which `partial_fit` relates more.
        metadata: The user's own data.
        fixed_classes: `partial_fit` was given the classes, and so refuses others.
        held_out: Facts about the rows of `validation`, which docs/model-format.md lists. Each has
            the name of its column or file, or "".
        rule_validation: The figures of the model's rule, if it has one and those rows scored it.
    """

    settings: dict[str, Any]
    history: dict[str, list[float]]
    validation: dict[str, float] | None
    mean_weight: float
    source: Source
    metadata: dict[str, Any]
    fixed_classes: bool = False
    held_out: Mapping[str, str] = {}
    rule_validation: dict[str, float] | None = None

    def state(self) -> dict[str, Any]:
        return self._asdict() | {"history": dict(self.history), "source": self.source._asdict()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Record":
        record = cls(**{**state, "source": Source(**state["source"])})
        check_history(record.history.values())
        for figures in (record.validation, record.rule_validation):
            if figures is not None:
                own = _VALIDATION_FIGURES + _UNREPEATED_FIGURES * ("unrepeated_rows" in figures)
                require(all(isinstance(figures[name], Real) for name in (*own, *figures)), "scores")
        source = record.source
        require(isinstance(source.rows, int) and 0 <= source.rows < 2**63, "number of rows")
        require(0 <= record.mean_weight < math.inf, "rows' weight")
        require(isinstance(source.targets, list | tuple), "targets")
        require(isinstance(source.names, list | tuple | None), "training file's columns")
        names = [*source.targets, *(source.names or ())]
        require(all(isinstance(name, str) for name in names), "training file's columns")
        require(source.first_index in (None, 0, 1), "training file's first index")
        require(isinstance(source.format, str | None), "training file's format")
        require(isinstance(record.settings, dict) and isinstance(record.metadata, dict), "settings")
        require(all(isinstance(name, str) for name in record.held_out.values()), "validation")
        return record


class Model:
    """From input to labels: an encoding, feature steps, a network and a decision rule.

    `kind` names the estimator that can go on training it. `encoder` is the pretrained one, if a
    step reads texts with it. A table's `background` is for explanations; older files have none.
    """

    def __init__(
        self,
        kind: str,
        encoding: Any,
        steps: Sequence[Node],
        network: Network,
        decision: Decision,
        record: Record,
        encoder: "Encoder | None" = None,
    ) -> None:
        self.kind, self.encoding, self.network = kind, encoding, network
        self.decision, self.record, self.encoder = decision, record, encoder
        self.steps = Graph(steps, STEPS)
        self.background: Background | None = None

    def features(self, codes: Any) -> Features:
        """Run the steps on what `encoding.encode` returned, which they may overwrite."""
        return run_steps(self.steps, codes, self.network.features, self.encoder)

    def logits(self, X: Any, reading: Any = None) -> Array:
        """Return float32 logits (N, classes), before the decision rule's temperature."""
        return self.logits_of(self.encoding.encode(X, reading))

    def logits_of(self, codes: Any) -> Array:
        """Return the `logits` of what `encoding.encode` returned, which may be overwritten."""
        features = self.features(codes)
        if features.count == 1:
            return self.network(features.slice(_ALL_ROWS))
        logits, start = np.empty((features.count, len(self.decision.classes)), np.float32), 0
        for batch in features.chunks():
            part = self.network(batch)
            logits[start : (start := start + len(part))] = part
        return logits

    @property
    def validation(self) -> dict[str, float] | None:
        """The held-out figures of the rule in force, if they are known."""
        record = self.record
        return record.validation if self.decision.rule.is_plain else record.rule_validation

    def with_rule(self, rule: Rule, rows: "HeldOut | None" = None, name: str = "") -> "Model":
        """Return a model that decides by `rule`, and shares this one's arrays.

        Any `rows` take the place of those that training held out. `name` is their file's.
        """
        model, decision, record = copy.copy(self), self.decision, self.record
        if rows is None:
            model.decision = decision.with_rule(rule)
            figures = record.rule_validation if rule == decision.rule else None
        else:
            rows.check()
            decision = replace(decision, tuning=rows.tuning(decision))
            metric = record.settings.get("metric")
            model.decision = decision.with_rule(rule)
            figures = None if rule.is_plain else rows.figures(model.decision, metric)
            facts = {"validation": name} | ({} if rows.weights is None else {"weight": ""})
            plain = rows.figures(replace(decision, rule=Rule()), metric)
            record = record._replace(validation=plain, held_out=facts)
        if (rule.threshold, rule.costs) != (decision.rule.threshold, decision.rule.costs):
            model.decision.warn_if_misleading(record.settings.get("class_weight"))
        settings = record.settings | rule._asdict()
        model.record = record._replace(settings=settings, rule_validation=figures)
        return model

    def held_out(self, X: Any, y: Any, sample_weight: Any) -> "HeldOut | None":
        """Return the user's rows, if any are given, as `with_rule` takes them."""
        if X is None and y is None and sample_weight is None:
            return None
        if X is None or y is None:
            raise ValueError("X and y must be given together")
        from fastcls.predictor.held_out import HeldOut

        logits = self.decision.calibrate(self.logits(X))
        return HeldOut.of(logits, y, sample_weight, self.decision, self.record.source.targets)

    @property
    def is_quantized(self) -> bool:
        return any(own.network.is_quantized for own in (self, self.encoder) if own)

    def quantized(self) -> "Model":
        """Return a model that only predicts, with int8 weights. It shares the other arrays."""
        from fastcls.predictor.quantization import quantize, with_short_keys

        model = copy.copy(self)
        features = self.features(self.encoding.encode(blank_row(self), Reading()))
        model.network = quantize(self.network, features.slice(_ALL_ROWS))
        model.encoder = self.encoder and self.encoder.quantized()
        if model.is_quantized:
            model.encoding = with_short_keys(self.encoding)
        return model

    def detached(self) -> "Model":
        """Return a copy that shares no arrays, so that training one leaves the other as it is."""
        return Model.from_state(copy.deepcopy(self.state()))

    # The saved form

    def state(self) -> dict[str, Any]:
        """Return the model as data, which shares its arrays."""
        return {
            FORMAT_KEY: FORMAT,
            "kind": self.kind,
            "encoding": self.encoding.state(),
            "steps": nodes_state(self.steps.nodes),
            "layers": nodes_state(self.network.layers),
            "weights": dict(self.network.weights),
            "decision": self.decision.state(),
            "record": self.record.state(),
            **({"encoder": self.encoder.state()} if self.encoder else {}),
            **({"background": self.background.state()} if self.background else {}),
        }

    @classmethod
    def from_state(cls, saved: Any, name: str = "the state") -> "Model":
        """Undo `state`, of this or any earlier format. Other data raises ValueError."""
        if not isinstance(saved, dict) or FORMAT_KEY not in saved:
            raise ValueError(f"{name} is not a saved classifier; try fastcls.load")
        if not isinstance(version := saved[FORMAT_KEY], int) or not 1 <= version <= FORMAT:
            raise ValueError(f"{name} is from a later version of fastcls; upgrade")
        if (kind := str(saved.get("kind"))) not in _ENCODINGS:
            raise ValueError(f"{name} holds a {kind!r:.40}, not a {' or '.join(_ENCODINGS)}")
        try:
            with np.errstate(all="ignore"):
                if version < FORMAT:
                    from fastcls.predictor.migrations import migrate

                    saved = migrate(saved)
                return cls._checked(saved)
        except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
            raise ValueError(f"{name} is not a whole classifier ({error!r})") from None

    @classmethod
    def _checked(cls, saved: Mapping[str, Any]) -> "Model":
        module, name = _ENCODINGS[saved["kind"]]
        model = cls(
            saved["kind"],
            getattr(import_module(module), name).from_state(saved["encoding"]),
            nodes_from_state(saved["steps"]),
            Network(nodes_from_state(saved["layers"]), saved["weights"]),
            Decision.from_state(saved["decision"]),
            Record.from_state(saved["record"]),
        )
        if "encoder" in saved:
            from fastcls.predictor.encoder import Encoder

            model.encoder = Encoder.from_state(saved["encoder"])
        if "background" in saved:
            model.background = Background.from_state(saved["background"], model.encoding)
        check_model(model)
        return model

    def save(self, path: serialization.File, *, quantize: bool = False) -> None:
        """Write the model as one file of data. If that fails, an old file stays whole."""
        for label in self.decision.classes.tolist():
            try:
                serialization.tree.flatten(label)
            except TypeError:
                raise TypeError(
                    f"a file of data cannot hold the label {label!r:.60}; fit on strings, as with "
                    "y.astype(str), or pickle the model"
                ) from None
        model = self.quantized() if quantize else self
        serialization.write(model.state(), path, compress=quantize or model.is_quantized)

    @classmethod
    def load(cls, path: serialization.File) -> "Model":
        name = repr(os.fspath(path)) if isinstance(path, str | os.PathLike) else "the file"
        return cls.from_state(serialization.load(path), name)
