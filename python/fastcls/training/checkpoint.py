"""The file from which a run resumes, and the checks that it belongs to that run."""

import copy
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Real
from operator import index
from typing import Any

import fastcls
from fastcls.files import remove_drafts
from fastcls.serialization.checks import check_history
from fastcls.tensors import Tensor
from fastcls.training.early_stopping import EarlyStopping
from fastcls.training.fingerprint import data_fingerprint, settings_of
from fastcls.training.history import History
from fastcls.training.loader_state import LoaderState, RandomSplits
from fastcls.training.old_checkpoints import fit_to_model, from_format_1
from fastcls.training.ranks import Distributed
from fastcls.training.state import RandomState, Stateful, Weights

_FORMAT = "fastcls.fit 2"
_RECORDED = ("step", "lr", "loss", "val_loss", "seconds")  # a callback may add anything else


class Checkpoint:
    """A run's checkpoint file. Each rank reads it, and rank 0 writes it.

    `fit` makes this, builds its loaders with `split_seed`, and calls `attach`, which resumes the
    run if the file exists. A rank without a `path` only contributes its state.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None, ranks: Distributed, split_seed: int
    ) -> None:
        self._path, self._ranks, self.split_seed = path, ranks, split_seed
        self._saved = None if path is None else _read(path)
        if self._saved is not None:
            with self._refusing():
                self.split_seed = index(self._own_part(self._saved)["split_seed"])

    def attach(
        self,
        weights: Weights,
        loss: Any,
        optimizer: Any,
        scheduler: Any,
        early_stopping: EarlyStopping,
        loaders: dict[str, Any],
        callbacks: Sequence[Any],
    ) -> tuple[History, bool]:
        """Take the parts of the run, and resume it. If the file does not suit, nothing changes.

        Returns the history so far, and whether a callback has ended the run.
        """
        if any(found := self._ranks.gather(self._saved is not None)) and not all(found):
            raise RuntimeError(
                f"fit: rank {found.index(True)} finds a checkpoint, but rank {found.index(False)} "
                "does not; all ranks must read it, so keep it on a shared file system"
            )
        self._weights, self._optimizer, self._scheduler = weights, optimizer, scheduler
        self._loaders = loaders
        self._shared: dict[str, Stateful] = {"optimizer": optimizer, "best": early_stopping}
        if scheduler is not None:
            self._shared["scheduler"] = scheduler
        holders = {**loaders, "model": weights.model, "loss": loss, "optimizer": optimizer}
        self._random, self._loader_state = RandomState(holders), LoaderState(loaders, callbacks)
        self._first_settings, self._splits = self._settings(), RandomSplits(loaders)
        self._has_saved = False

        saved, self._saved, progress = self._saved, None, (History(), False)
        if saved is None:
            self._data = data_fingerprint(loaders)
        else:
            with self._refusing(), ExitStack() as undo:
                progress = _history_in(saved), bool(saved["stopped"])
                self._restore(saved, undo)
                undo.pop_all()
        if self._path is not None and self._ranks.rank == 0:
            remove_drafts(self._path)
        return progress

    def save(self, history: History, stopped: bool) -> None:
        """Replace the file. All ranks must call this."""
        if not self._has_saved:  # what an epoch changes, such as a cache, cannot identify the data
            now = data_fingerprint(self._loaders)
            self._data = {key: value for key, value in self._data.items() if now.get(key) == value}
            self._has_saved = True
        own = {
            "split_seed": self.split_seed,
            "data": self._data,
            "splits": self._splits.state_dict(),
            "random": self._random.state_dict(),
            "loaders": self._loader_state.state_dict(),
        }
        first, *others = self._ranks.gather(own)
        if self._path is None or self._ranks.rank:
            return
        contents = {
            "format": _FORMAT,
            "classes": self._classes(),
            "settings": {"first": self._first_settings, "last": self._settings()},
            **self._weights.state_dict(),
            **{name: part.state_dict() for name, part in self._shared.items()},
            "history": dict(history),
            "stopped": stopped,
            **first,
            "other_ranks": others,
        }
        fastcls.save(contents, self._path)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
            raise _refusal(self._path, error) from None

    def _settings(self) -> dict[str, Any]:
        return settings_of(self._optimizer, self._scheduler, self._weights.loss_modules)

    def _classes(self) -> str:
        optimizer = getattr(self._optimizer, "optimizer", self._optimizer)  # inside a Distributed
        scheduler = "no scheduler" if self._scheduler is None else type(self._scheduler).__name__
        return f"{type(optimizer).__name__} and {scheduler}"

    def _own_part(self, saved: dict[str, Any]) -> dict[str, Any]:
        parts = [saved, *saved["other_ranks"]]
        return parts[self._ranks.rank % len(parts)]  # the run may go on with more ranks

    def _restore(self, saved: dict[str, Any], undo: ExitStack) -> None:
        def load(part: Stateful, state: Any, before: Any) -> None:
            undo.callback(part.load_state_dict, before)
            part.load_state_dict(state)

        if saved["classes"] != self._classes():
            raise ValueError(f"it has {saved['classes']}, not {self._classes()}")
        if saved["format"] != _FORMAT:
            fit_to_model(saved, self._weights.model, self._optimizer)
        position = saved.get("scheduler", {}).get("last_epoch", math.inf)
        scheduler_is_ahead = getattr(self._scheduler, "last_epoch", 0) > position
        for name, part in self._shared.items():
            if not _is_like(saved[name], before := part.state_dict()):
                raise ValueError(f"the state of its {name} has another form")
            load(part, saved[name], before)
        undo.callback(self._weights.load_state_dict, copy.deepcopy(self._weights.state_dict()))
        for state in (*(saved["best"]["best_states"] or ()), saved):  # loading checks the best too
            self._weights.load_state_dict(state)
        self._check_settings(saved["settings"], scheduler_is_ahead)
        own = self._own_part(saved)
        load(self._random, own["random"], self._random.state_dict())
        load(self._splits, own.get("splits", {}), self._splits.state_dict())
        self._data = data_fingerprint(self._loaders)
        if 1 + len(saved["other_ranks"]) == self._ranks.world_size:
            self._check_data(own["data"])
            self._data = own["data"] or self._data  # format 1 has none
            self._loader_state.load_state_dict(own["loaders"])
        else:
            self._check_row_counts([saved, *saved["other_ranks"]])

    def _check_settings(self, saved: Mapping[str, Any], scheduler_is_ahead: bool) -> None:
        """Accept the run's first settings, which a new process has, and its latest ones."""
        first, last = saved["first"], saved["last"]
        for name, value in self._first_settings.items():
            if scheduler_is_ahead and name.startswith("lr "):
                continue  # this process was interrupted after its scheduler had changed the rate
            if name in first and value not in (first[name], last.get(name)):
                raise ValueError(f"its {name} was {first[name]}, not {value}")
        self._first_settings |= first

    def _check_data(self, saved: Mapping[str, Any]) -> None:
        for key, value in self._data.items():
            if saved.get(key, value) != value:
                raise ValueError(
                    f"it was made with other data: {key} was {saved[key]}, not {value}; data "
                    "that is drawn or split at random needs a seed"
                )

    def _check_row_counts(self, parts: Sequence[Mapping[str, Any]]) -> None:
        """Compare the total rows only, since another number of ranks has other shards."""
        for name in self._loaders:
            now = sum(self._ranks.gather(self._data[name][1]))
            if all(name in part["data"] for part in parts):
                then = sum(part["data"][name][1] for part in parts)
                # On each rank, evening out the shards and holding out a share may each add a row.
                if abs(now - then) > 2 * max(len(parts), self._ranks.world_size):
                    raise ValueError(
                        f"it was made with other data: {then} rows of {name}, not {now}"
                    )


def _refusal(path: Any, cause: Exception) -> ValueError:
    return ValueError(
        f"fit: the checkpoint {path} does not suit this run ({cause}); delete it to start again"
    )


def _read(path: str | os.PathLike[str]) -> dict[str, Any] | None:
    if not os.path.exists(path):
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise FileNotFoundError(f"fit: the folder of the checkpoint {path} does not exist")
        return None
    saved = fastcls.load(path)
    version = str(saved.get("format")) if isinstance(saved, dict) else None
    if version == "fastcls.fit 1":
        try:
            return from_format_1(saved)
        except (ValueError, LookupError, TypeError) as error:
            raise _refusal(path, error) from None
    if version != _FORMAT:
        raise ValueError(f"fit: {path} exists, but is not a checkpoint that this fit can resume")
    return saved


def _history_in(saved: dict[str, Any]) -> History:
    history = History(saved["history"])
    check_history(history[name] for name in _RECORDED if name in history)
    if not 0 < history.last("step") < math.inf or not math.isfinite(history.last("seconds")):
        raise ValueError("its history has no steps")
    return history


def _is_like(saved: Any, own: Any) -> bool:
    """Whether two states have numbers, lists and dicts in the same places, where both have any."""
    if isinstance(own, dict):
        return isinstance(saved, dict) and all(
            _is_like(saved[k], own[k]) for k in own if k in saved
        )
    if isinstance(own, list | tuple):
        return isinstance(saved, list | tuple) and all(map(_is_like, saved, own))
    # A scheduler keeps what it was given, which may be a tensor or None in place of a number.
    return isinstance(saved, Real | Tensor | None) or not isinstance(own, Real)
