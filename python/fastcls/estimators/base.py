"""What the three learners share: training, predicting and their file."""

import copy
import dataclasses
import inspect
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

import fastcls
from fastcls.estimators.files import TAGGED, pack, require, sizes, unpack
from fastcls.estimators.layers import Network, Together
from fastcls.estimators.lessons import Inputs, Judge, Lessons, Plan, deal_folds
from fastcls.estimators.targets import Targets, read_targets, weigh_rows
from fastcls.nn import functional as F
from fastcls.ops.op import Array
from fastcls.optim.lr_scheduler import LambdaLR
from fastcls.preprocessing.values import as_level
from fastcls.tensors.grad_mode import no_grad
from fastcls.tensors.record import wrap
from fastcls.training import History, fit
from fastcls.training.progress import Setting

FEW_ROWS = 20  # that fewer are mostly new may be chance
_FORMAT = 1
_FIGURES = {"rows", "accuracy", "log_loss", "baseline_accuracy", "baseline_log_loss"}
_PARTIAL_RATE = 0.3  # of the peak rate: about where a schedule spends its useful middle


class Learner:
    """The base of the learners. A subclass says how to encode rows, and which network to train."""

    kind: ClassVar[str]  # the name of its classifier, and its mark in a file
    _counts: ClassVar[tuple[str, ...]] = ("epochs", "batch_size")  # each is positive, or None

    epochs: int | None
    batch_size: int | None
    learning_rate: float | None
    class_weight: Any
    random_state: Any
    progress: Setting
    validation_: dict[str, float] | None
    _optimizer: Together | None
    _weight_seen: tuple[int, float]  # the rows so far, and their mean weight

    # What a subclass defines

    def _read(self, X: Any) -> Any:
        """Return X checked, as something with a length."""
        raise NotImplementedError

    def _learn_encoding(self, data: Any, targets: Targets) -> Inputs:
        raise NotImplementedError

    def _extend_encoding(self, data: Any) -> None:
        """Learn what is new in later rows, if the network can grow to take it."""

    def _lost_in(self, data: Any, inputs: Any) -> str:
        """Name what later rows have that the encoding has no place for, if that is much."""
        return ""

    def _encode(self, data: Any) -> Inputs:
        raise NotImplementedError

    def _plan(self, inputs: Any, classes: int) -> Plan:
        raise NotImplementedError

    def _design(self, inputs: Any, classes: int, members: int) -> dict[str, Any]:
        """Return the arguments of the network, as plain data."""
        raise NotImplementedError

    def _build(self, design: Mapping[str, Any]) -> Network:
        raise NotImplementedError

    def _finish(self) -> None:
        """Drop from the trained network what predictions do not need."""

    def _encoding_state(self) -> dict[str, Any]:
        raise NotImplementedError

    def _load_encoding(self, state: Mapping[str, Any]) -> None:
        raise NotImplementedError

    def _check_design(self, design: Mapping[str, Any], weights: Mapping[str, Any]) -> None:
        """Refuse a design from a file that does not suit the encoding, or outgrows `weights`."""
        raise NotImplementedError

    def _blank_row(self) -> Any:
        """Return an X of one row in which all is missing."""
        return [None]

    # Training

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from the start. If that fails or is interrupted, an earlier model stays whole.

        `y` is labels of any type, or a matrix of 0 and 1 with a column for each label.
        """
        draft = copy.copy(self)
        data, targets = draft._read_rows(X, y, sample_weight, None)
        inputs, plan = draft._start(data, targets)
        draft._weigh_call(targets)
        folds = deal_folds(targets, plan, draft._rng)
        judges = []
        if folds.max() >= 0:
            judges.append(Judge(draft.network_, inputs, targets, folds, plan.checks, draft._rng))
        lessons = Lessons(inputs, targets, folds, plan, draft._rng)
        optimizer = Together(draft.network_.optimizers(plan.rate, lessons.run))
        steps = len(lessons) * plan.checks
        draft.history_ = fit(
            draft.network_,
            lessons,
            loss=lessons.loss,
            optimizer=optimizer,
            epochs=plan.checks,
            scheduler=LambdaLR(optimizer, lambda step: plan.schedule((step + 0.5) / steps)),
            clip_norm=draft.network_.clip_norm,
            callbacks=judges,
            progress=self.progress,
        )
        for judge in judges:
            draft.network_, draft.validation_ = judge.verdict()
            draft.temperature_ = judge.temperature
        draft.network_.zero_grad()
        draft._finish()
        self.__dict__ = draft.__dict__
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over these rows, going on from any earlier training.

        The first call fixes the `classes`, which by default are those in `y`, and the encoding: a
        table's kinds, scales and levels, or the tokens of sequences. A later call warns if many of
        its values have no place in that. Only the n-grams of a `TextClassifier` grow.

        No rows are held out, so the temperature stays as it is. Rows that weigh more or less than
        those so far get that much more or less than one pass.
        """
        if self.class_weight == "balanced":
            raise ValueError("class_weight='balanced' needs all rows at once; pass a dict")
        if not self.__sklearn_is_fitted__():
            draft = copy.copy(self)
            data, targets = draft._read_rows(X, y, sample_weight, classes)
            inputs, plan = draft._start(data, targets)
            draft._finish()
            self.__dict__ = draft.__dict__
        else:
            if classes is not None and set(classes) != set(self.classes_):
                raise ValueError(f"classes is {classes}, but was {self.classes_} at first")
            data, targets = self._read_rows(X, y, sample_weight, self.classes_)
            if targets.multilabel != self._multilabel:
                raise ValueError("y must be multi-label in every call or in none")
            self._extend_encoding(data)
            inputs = self._encode(data)
            if lost := self._lost_in(data, inputs):
                warnings.warn(
                    f"partial_fit cannot learn from {lost}, which its first call did not have; "
                    "start with a larger part that is drawn from all of the rows",
                    stacklevel=2,
                )
            plan = self._plan(inputs, len(self.classes_))
        steps = math.ceil(len(inputs) / plan.batch_size)
        if (weight := self._weigh_call(targets)) != 1:  # as rows are drawn within a call
            steps = math.floor(steps * weight + self._rng.random())
        if not steps:
            return self
        plan = dataclasses.replace(plan, members=self.network_.members, steps=steps, checks=1)
        lessons = Lessons(inputs, targets, np.full(len(inputs), -1), plan, self._rng)
        run = dataclasses.replace(lessons.run, passes=None)
        fresh = Together(self.network_.optimizers(plan.rate, run))
        self._optimizer = self._optimizer or fresh  # which holds the moments of earlier calls
        for group, peak in zip(self._optimizer.param_groups, fresh.param_groups, strict=True):
            group["lr"] = _PARTIAL_RATE * peak["lr"]
        latest = fit(
            self.network_,
            lessons,
            loss=lessons.loss,
            optimizer=self._optimizer,
            epochs=1,
            clip_norm=self.network_.clip_norm,
            progress=self.progress,
        )
        entry = dict.fromkeys(self.history_, math.nan) | {k: v[0] for k, v in latest.items()}
        for name in ("step", "seconds"):
            entry[name] += self.history_.get(name, [0])[-1]
        self.history_.record(**entry)
        self.validation_ = None
        self.network_.zero_grad()
        return self

    def _weigh_call(self, targets: Targets) -> float:
        """Count these rows as seen, and return their mean weight over that of all so far."""
        (rows, mean), new = self._weight_seen, len(targets.labels)
        mean += (targets.mean_weight - mean) * (new / (rows + new))
        self._weight_seen = rows + new, mean
        return targets.mean_weight / mean

    def _read_rows(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> tuple[Any, Targets]:
        self._check_settings()
        data = self._read(X)
        if not len(data):
            raise ValueError("X has no rows")
        targets = read_targets(y, len(data), classes)
        weigh_rows(targets, sample_weight, self.class_weight)
        return data, targets

    def _check_settings(self) -> None:
        for name in self._counts:
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) > 0):
                raise ValueError(f"{name} is {value!r}, but must be a positive integer")
        rate, dropout = self.learning_rate, getattr(self, "dropout", None)
        if rate is not None and not (isinstance(rate, Real) and 0 < rate < math.inf):
            raise ValueError(f"learning_rate is {rate!r}, but must be positive")
        if dropout is not None and not (isinstance(dropout, Real) and 0 <= float(dropout) < 1):
            raise ValueError(f"dropout is {dropout!r}, but must be at least 0 and below 1")
        if not isinstance(seed := self.random_state, Integral | np.random.RandomState | None):
            raise ValueError(f"random_state is {seed!r}, but must be an integer or a RandomState")

    def _start(self, data: Any, targets: Targets) -> tuple[Inputs, Plan]:
        """Learn the encoding, and make a new network."""
        inputs = self._learn_encoding(data, targets)
        plan = self._plan(inputs, len(targets.classes))
        self._adopt(self._design(inputs, len(targets.classes), plan.members))
        self.network_.initialize(targets.prior(), self._rng)
        self.classes_, self._multilabel = targets.classes, targets.multilabel
        self.history_, self.temperature_ = History(), 1.0
        self.validation_ = None
        self.metadata_: dict[str, Any] = {}
        return inputs, plan

    def _adopt(self, design: dict[str, Any]) -> None:
        seeds = self.random_state
        seeds = np.random.RandomState(int(seeds)) if isinstance(seeds, Integral) else seeds
        self._rng = np.random.default_rng((seeds or np.random).randint(2**31))
        self._network_design, self.network_ = design, self._build(design)
        self.network_.mask_seeds = iter(range(self._rng.integers(2**61), 2**62))
        self._optimizer, self._weight_seen = None, (0, 0.0)

    def _length(self, rows: int, batch_size: int, steps: float) -> tuple[int, int]:
        """Return the batch size and the steps: these defaults, unless the user has set others."""
        size = min(rows, self.batch_size or batch_size)
        if self.epochs:
            return size, math.ceil(self.epochs * rows / size)
        return size, math.ceil(steps * min(rows, batch_size) / size)

    # Predicting

    def __sklearn_is_fitted__(self) -> bool:
        return "network_" in self.__dict__

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _logits(self, X: Any) -> Array:
        self._check_fitted()
        inputs, network = self._encode(self._read(X)), self.network_
        rows, chunk, members = len(inputs), inputs.chunk, network.members
        logits = np.empty((rows, len(self.classes_)), np.float32)
        if network.training:  # after an interrupted partial_fit
            network.eval()
        with no_grad():
            for start in range(0, rows, chunk):
                part = slice(start, min(rows, start + chunk))
                each = network(inputs[np.arange(part.start, part.stop)])._array
                logits[part] = each.reshape(len(each), members, -1).sum(1) if members > 1 else each
        logits *= 1 / (members * self.temperature_)
        return logits

    def predict_proba(self, X: Any) -> Array:
        """Return calibrated float32 probabilities, with a column for each of `classes_`."""
        logits = wrap(self._logits(X))
        return (logits.sigmoid() if self._multilabel else F.softmax(logits, 1))._array

    def predict(self, X: Any) -> Array:
        """Return the most probable labels, or for a multi-label target a matrix of 0 and 1."""
        logits = self._logits(X)
        return (
            (logits > 0).astype(np.int64) if self._multilabel else self.classes_[logits.argmax(1)]
        )

    # The file

    def save(self, path: str | os.PathLike[str], metadata: Mapping[str, Any] | None = None) -> None:
        """Write the model and its encoding as one file of data, for `fastcls.estimators.load`.

        `metadata` is the caller's own data, in the types that `fastcls.save` takes.
        """
        self._check_fitted()
        for label in self.classes_.tolist():
            if not isinstance(label, (str, bytes, int, float, np.generic, *TAGGED)):
                raise TypeError(
                    f"a file of data cannot hold the label {label!r:.60}; fit on strings, as with "
                    "y.astype(str), or pickle the model"
                )
        names = inspect.signature(type(self)).parameters
        settings = {name: _plain(getattr(self, name)) for name in names}
        if not isinstance(self.random_state, Integral):
            settings["random_state"] = None
        if callable(self.progress):
            settings["progress"] = None
        contents = {
            "fastcls_estimator": _FORMAT,
            "kind": self.kind,
            "settings": pack(settings),
            "encoding": pack(self._encoding_state()),
            "design": self._network_design,
            "weights": self.network_.state_dict(),
            "classes": pack(self.classes_),
            "weight_seen": self._weight_seen,
            "multilabel": self._multilabel,
            "temperature": self.temperature_,
            "history": dict(self.history_),
            "validation": self.validation_,
            "metadata": dict(self.metadata_ if metadata is None else metadata),
        }
        fastcls.save(contents, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Return what `save` wrote, which must be a classifier of this kind."""
        return load_learner(path, [cls])

    def _restore(self, saved: Mapping[str, Any]) -> None:
        """Take over a file's contents. Sizes are checked before any memory is taken for them."""
        self._check_settings()
        design, weights, classes = saved["design"], saved["weights"], unpack(saved["classes"])
        require(classes.shape == tuple(sizes(design["classes"], least=2)), "classes")
        require(0 <= design.get("dropout", 0) < 1, "dropout")
        require(all(np.isfinite(tensor._array).all() for tensor in weights.values()), "weights")
        self._load_encoding(unpack(saved["encoding"]))
        self._check_design(design, weights)
        self._adopt(design)
        self.network_.eval().load_state_dict(weights)
        self.classes_, self._multilabel = classes, saved["multilabel"]
        require(isinstance(self._multilabel, bool), "kind of target")
        self.temperature_, self.validation_ = float(saved["temperature"]), saved["validation"]
        require(1e-6 < self.temperature_ < 1e6, "temperature")
        if self.validation_ is not None:
            require(all(isinstance(self.validation_[n], Real) for n in _FIGURES), "validation")
        rows, mean = self._weight_seen = saved["weight_seen"]
        require(0 <= rows < 2**63 and 0 <= mean < math.inf, "rows' weight")
        self.history_, self.metadata_ = History.restored(saved["history"]), dict(saved["metadata"])
        require(np.isfinite(self._logits(self._blank_row())).all(), "predictions")


def _plain(value: Any) -> Any:
    """Return a setting with lists in place of other collections, such as a pandas index."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, str | bytes) or not hasattr(value, "__len__"):
        return value
    if isinstance(value, tuple):
        return tuple(value)
    return [item if isinstance(item, TAGGED) else as_level(item) for item in value]


def load_learner(path: str | os.PathLike[str], types: Sequence[type[Learner]]) -> Any:
    """Return what `save` wrote, as the one among `types` that is of its kind."""
    saved = fastcls.load(path)
    if not isinstance(saved, dict) or "fastcls_estimator" not in saved:
        raise ValueError(f"{os.fspath(path)!r} is not a saved classifier; try fastcls.load")
    if not isinstance(version := saved["fastcls_estimator"], int) or version != _FORMAT:
        raise ValueError(f"{os.fspath(path)!r} is from a later version of fastcls; upgrade")
    kinds = {own.kind: own for own in types}
    if (kind := str(saved.get("kind"))) not in kinds:
        raise ValueError(f"{os.fspath(path)!r} holds a {kind!r:.40}, not a {' or '.join(kinds)}")
    try:
        model = kinds[kind](**unpack(saved["settings"]))
        with np.errstate(all="ignore"):
            model._restore(saved)
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        raise ValueError(f"{os.fspath(path)!r} is not a whole classifier ({error!r})") from None
    return model
