"""What all optimizers share: parameter groups, state, and gathering a step for its kernel."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastcls.ops import memory
from fastcls.ops.op import Array
from fastcls.ops.rows import RowGradient
from fastcls.tensors import Tensor
from fastcls.tensors.grad_mode import enable_grad
from fastcls.tensors.record import to_new_array, wrap
from fastcls.tensors.tape import mark_written

Params: TypeAlias = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]
Group: TypeAlias = dict[str, Any]
Entries: TypeAlias = list[tuple[Any, ...]]
"""For each parameter: (array, gradient, the ids of its rows or None, step, *state arrays)."""

_NOT_NEGATIVE = (
    "lr",
    "lr_decay",
    "weight_decay",
    "eps",
    "momentum",
    "alpha",
    "initial_accumulator_value",
)


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    for parameter in parameters:
        leaf = parameter._leaf
        if leaf is None:
            continue
        if set_to_none:
            leaf.grad = None
        elif type(leaf.grad) is RowGradient:
            leaf.grad = RowGradient(leaf.grad.ids[:0], leaf.grad.values[:0], leaf.grad.height)
        elif (grad := parameter.grad) is not None:
            grad.zero_()


class Optimizer:
    """The base of all optimizers. `params` is tensors, or groups of them with their own options.

    A step is one native call per group. `fused`, `foreach` and `capturable` change nothing.
    """

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("params must be an iterable of tensors or of groups, not one tensor")
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError("the optimizer got no parameters")
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        """Add parameters, with options that override the defaults."""
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("params must be in a fixed order, which a set does not have")
        items = [given] if isinstance(given, Tensor) else given
        params = [item[1] if isinstance(item, tuple) else item for item in items]
        seen = {id(p) for group in self.param_groups for p in group["params"]}
        for i, parameter in enumerate(params):
            if not isinstance(parameter, Tensor):
                kind = f"{type(parameter).__module__}.{type(parameter).__name__}"
                raise TypeError(f"params[{i}] is a {kind}, not a fastcls.Tensor")
            if not parameter.is_leaf:
                raise ValueError(f"params[{i}] is the result of an operation, not a leaf tensor")
            if id(parameter) in seen:
                raise ValueError(f"params[{i}] is given to the optimizer twice")
            seen.add(id(parameter))
        group = {**self.defaults, **param_group, "params": params}
        self._check(group)
        self.param_groups.append(group)

    def _check(self, group: Group) -> None:
        name = type(self).__name__
        for option in _NOT_NEGATIVE:
            if not group.get(option, 0) >= 0:
                raise ValueError(f"{name}: {option} is {group[option]}, but cannot be negative")
        if not all(0 <= beta < 1 for beta in group.get("betas", ())):
            raise ValueError(f"{name}: betas is {group['betas']}, but each must be in [0, 1)")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients, or set them to zero."""
        for group in self.param_groups:
            clear_gradients(group["params"], set_to_none)

    def _state_names(self, group: Group) -> Sequence[str]:
        """Name the tensors that the kernel keeps for each parameter, in its order."""
        return ()

    def _first_state(self, group: Group, like: Array) -> Array:
        return memory.zeros(like.shape, like.dtype)

    def _update(self, entries: Entries, group: Group) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no step method")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. `closure` runs first and gives the result."""
        loss = None if closure is None else enable_grad(closure)()
        for group in self.param_groups:
            names = self._state_names(group)
            entries: Entries = []
            changed, states = [], []
            for parameter in group["params"]:
                leaf = parameter._leaf
                if leaf is None or (grad := leaf.grad) is None:
                    continue
                ids = None
                if type(grad) is not np.ndarray:
                    grad, ids = (
                        (grad.values, grad.ids) if type(grad) is RowGradient else (grad._array, None)
                    )
                array = parameter._array
                changed.append(array)
                if not names:
                    entries.append((array, grad, ids, 1))
                    continue
                state = self.state[parameter]
                entry = [array, grad, ids, state.setdefault("step", 0) + 1]
                for name in names:
                    if name not in state:
                        state[name] = wrap(self._first_state(group, array))
                    entry.append(state[name]._array)
                entries.append(tuple(entry))
                states.append(state)
            self._update(entries, group)
            mark_written(changed)
            for state in states:
                state["step"] += 1
        return loss

    def state_dict(self) -> dict[str, Any]:
        """Return the state and the options in PyTorch's layout, with parameters as numbers."""
        params = [p for group in self.param_groups for p in group["params"]]
        numbers = {parameter: i for i, parameter in enumerate(params)}
        return {
            "state": {numbers[p]: dict(self.state[p]) for p in params if self.state.get(p)},
            "param_groups": [
                {**group, "params": [numbers[p] for p in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Copy in what `state_dict` returned, here or in PyTorch. An error changes nothing."""
        saved_groups = state_dict["param_groups"]
        saved, own = ([len(g["params"]) for g in gs] for gs in (saved_groups, self.param_groups))
        if saved != own:
            raise ValueError(f"load_state_dict: the groups have {saved} parameters, not {own}")
        groups, states = [], {}
        for stored, group in zip(saved_groups, self.param_groups, strict=True):
            groups.append({**group, **copy.deepcopy(stored), "params": group["params"]})
            self._check(groups[-1])
            names = self._state_names(groups[-1])
            for number, parameter in zip(stored["params"], group["params"], strict=True):
                if number in state_dict["state"]:
                    state = state_dict["state"][number]
                    states[parameter] = _restored(state, parameter, number, names)
        for group, restored in zip(self.param_groups, groups, strict=True):
            group.update(restored)
        self.state = defaultdict(dict, states)

    def __repr__(self) -> str:
        options = [{k: v for k, v in group.items() if k != "params"} for group in self.param_groups]
        return f"{type(self).__name__}({', '.join(map(str, options))})"


def _restored(
    stored: dict[str, Any], parameter: Tensor, number: int, kernel_names: Sequence[str]
) -> dict[str, Any]:
    state = {"step": int(stored.get("step", 1))}  # PyTorch's SGD counts no steps
    for name, value in stored.items():
        if name == "step" or value is None:
            continue
        if hasattr(value, "shape"):
            value = wrap(to_new_array(value, parameter.dtype))
            if (value.ndim or name in kernel_names) and value.shape != parameter.shape:
                raise ValueError(
                    f"load_state_dict: {name} of parameter {number} has shape {value.shape}, "
                    f"but the parameter has {parameter.shape}"
                )
        elif name in kernel_names:
            raise ValueError(
                f"load_state_dict: {name} of parameter {number} is a {type(value).__name__}, "
                "not a tensor"
            )
        state[name] = value
    return state
