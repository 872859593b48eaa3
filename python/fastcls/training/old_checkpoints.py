"""Resuming from checkpoints of format 1."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from fastcls.nn.module import Module
from fastcls.tensors import Tensor


def from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Migrate. Format 1 has nothing of the loss, the data or the settings, so none is checked."""

    def rank_part(old: dict[str, Any]) -> dict[str, Any]:
        default, *own = old["random"]  # then the loader's and its sampler's, where they had one
        random = {"fastcls": default}
        if own:
            random |= {"data.generator": own[0], "data.sampler.generator": own[-1]}
        return {"split_seed": old["split_seed"], "random": random, "data": {}, "loaders": {}}

    best, loss, epochs = saved["best"]
    outside_model: dict[str, Any] = {"loss": None, "parameters": {}}
    best_states = None if best is None else [{"model": best, **outside_model}]
    return saved | {
        **outside_model,
        "best": {"best_loss": loss, "epochs_since_best": epochs, "best_states": best_states},
        "settings": {"first": {}, "last": {}},
        "stopped": False,
        **rank_part(saved),
        "other_ranks": list(map(rank_part, saved["other_ranks"])),
    }


def fit_to_model(saved: dict[str, Any], model: Module, optimizer: Any) -> None:
    """Finish the migration in place, with the two steps that need the model."""
    places = {key: place for place, key in enumerate(saved["model"])}
    named = list(model.named_parameters(remove_duplicate=False))
    tensors = dict(named) | dict(model.named_buffers(remove_duplicate=False))
    # Format 1 has no extra state, nor what overrides add. The model keeps what it has of those.
    extra = {key: value for key, value in model.state_dict().items() if key not in tensors}
    for states in (saved, *(saved["best"]["best_states"] or ())):
        states["model"] = {**extra, **states["model"]}

    # In format 1, a member that was first set to None had its place from then on. So `parameters`
    # may have had another order, and an optimizer's state goes by that order.
    old_places: dict[Tensor, int] = {}  # in today's order
    for key, parameter in named:
        if key in places:
            old_places[parameter] = min(places[key], old_places.get(parameter, len(places)))
    state = saved["optimizer"]
    for stored, group in zip(state.get("param_groups", ()), optimizer.param_groups, strict=False):
        now, numbers = group["params"], stored["params"]
        then = _in_old_order(now, old_places)
        if list(map(id, now)) == list(map(id, then)) or len(numbers) != len(now):
            continue
        states = [state["state"].get(number, {}) for number in numbers]
        if not any(states) or not _shapes_fit(states, then):
            continue
        if _shapes_fit(states, now):
            warnings.warn(
                "fit: the checkpoint is from a version that listed this model's parameters in "
                "another order. The optimizer's state was reordered to match, which is right if "
                "the optimizer got them from parameters(), and wrong if they were listed by hand",
                stacklevel=5,
            )
        number_of = dict(zip(then, numbers, strict=True))
        stored["params"] = [number_of[parameter] for parameter in now]


def _in_old_order(parameters: Sequence[Tensor], old_places: Mapping[Tensor, int]) -> list[Tensor]:
    """Reorder each stretch that is in the model's order, as one call of `parameters` gives."""
    places = {parameter: place for place, parameter in enumerate(old_places)}
    stretches: list[list[Tensor]] = []
    previous = None
    for parameter in parameters:
        place = places.get(parameter)  # None for a parameter outside the model
        if place is None or previous is None or place < previous:
            stretches.append([])
        stretches[-1].append(parameter)
        previous = place
    return [p for own in stretches for p in sorted(own, key=lambda p: old_places.get(p, 0))]


def _shapes_fit(states: Sequence[Mapping[str, Any]], parameters: Sequence[Tensor]) -> bool:
    return all(
        value.shape == parameter.shape
        for state, parameter in zip(states, parameters, strict=True)
        for value in state.values()
        if isinstance(value, Tensor) and value.ndim
    )
