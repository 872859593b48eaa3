"""What all optimizers share: parameter groups, state, and the arguments of a step's kernel."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from numpy import generic, ndarray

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

_IMMUTABLE = frozenset({type(None), bool, int, float, str})


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    """Drop the gradients or zero them. An embedding's row gradient is zeroed by emptying it."""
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
        self.state: defaultdict[Any, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        """Add parameters, with options that override the defaults.

        As in PyTorch, `param_group` itself becomes the group, and the defaults are added to it.
        """
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("params must be in a fixed order, which a set does not have")
        items = [given] if isinstance(given, Tensor) else list(given)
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
        if items and isinstance(items[0], tuple) and all(isinstance(i, tuple) for i in items):
            group["param_names"] = [name for name, _ in items]
        param_group.update(group)
        self.param_groups.append(param_group)

    def _check(self, group: Group) -> None:
        """Refuse options that are out of range."""
        name = type(self).__name__
        for option in _NOT_NEGATIVE:
            if not group.get(option, 0) >= 0:
                raise ValueError(f"{name}: {option} is {group[option]}, but cannot be negative")
        for beta in group.get("betas", ()):
            if not 0 <= beta < 1:
                raise ValueError(f"{name}: betas is {group['betas']}, but each must be in [0, 1)")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients, or set them to zero."""
        for group in self.param_groups:
            clear_gradients(group["params"], set_to_none)

    def _state_names(self, group: Group) -> Sequence[str]:
        """Name the tensors that the kernel keeps for each parameter, in its order."""
        return ()

    def _first_state(self, group: Group, like: Array) -> Array:
        """Return the value that each of those tensors starts with, for the parameter `like`."""
        return memory.zeros(like.shape, like.dtype)

    def _complete_state(self, state: dict[str, Any], group: Group, like: Array) -> None:
        """Add to a parameter's state whatever the kernel needs and it lacks."""
        names = self._state_names(group)
        # PyTorch's SGD counts no steps. It is past its first one if it has a momentum buffer.
        state["step"] = 0 if state.get(names[0]) is None else state.get("step", 1)
        for name in names:
            if state.get(name) is None:
                state[name] = wrap(self._first_state(group, like))

    def _update(self, entries: Entries, group: Group) -> None:
        """Run the kernel on one group's parameters."""
        raise NotImplementedError(f"{type(self).__name__} has no step method")

    def _step_from_factors(self, table: Array, rows: Any, grad: Array, group: Group) -> bool:
        """Update `table`, whose gradient is `rows.T @ grad`, if that needs no such product."""
        return False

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
                array = parameter._array
                changed.append(array)
                if type(grad) is not ndarray:
                    if type(grad) is not RowGradient:
                        grad = grad._array
                    elif grad.factors and self._step_from_factors(array, *grad.factors, group):
                        continue
                    else:
                        ids, grad = grad.ids, grad.values
                if not names:
                    entries.append((array, grad, ids, 1))
                    continue
                state = self.state[parameter]
                try:
                    entry = [array, grad, ids, state["step"] + 1]
                    for name in names:
                        entry.append(state[name]._array)
                except (KeyError, AttributeError):  # the state is new, or a part of it is None
                    self._complete_state(state, group, array)
                    entry = [array, grad, ids, state["step"] + 1]
                    entry += [state[name]._array for name in names]
                entries.append(tuple(entry))
                states.append(state)
            self._update(entries, group)
            mark_written(changed)
            for state in states:
                state["step"] += 1
        return loss

    def state_dict(self) -> dict[str, Any]:
        """Return the state and the options in PyTorch's layout, with parameters as numbers.

        As in PyTorch, each parameter's state is shared, so later steps change it, step count
        included. `copy.deepcopy` makes a snapshot of it.
        """
        params = [p for group in self.param_groups for p in group["params"]]
        numbers = {parameter: i for i, parameter in enumerate(params)}
        states = {i: self.state[p] for i, p in enumerate(params) if p in self.state}
        own = {key: value for key, value in self.state.items() if not isinstance(key, Tensor)}
        return {
            "state": states | own,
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
        groups, states, unclaimed = [], {}, dict(state_dict["state"])
        for stored, group in zip(saved_groups, self.param_groups, strict=True):
            # An option that was not saved keeps its value. What a schedule added since is dropped.
            kept = {k: group[k] for k in (*self.defaults, "param_names") if k in group}
            options = {k: _copy(value) for k, value in stored.items() if k != "params"}
            # The keys keep their order, so that a resumed run saves the same bytes.
            groups.append({**dict.fromkeys(stored), **kept, **options, "params": group["params"]})
            self._check(groups[-1])
            names = self._state_names(groups[-1])
            for number, parameter in zip(stored["params"], group["params"], strict=True):
                if (state := unclaimed.pop(number, None)) is None:
                    continue
                if state is not self.state.get(parameter):
                    state = _copy_state(state, parameter.dtype)
                _check_state(state, parameter, number, names)
                states[parameter] = state
        for key, value in unclaimed.items():  # what a subclass keeps under keys of its own
            states[key] = _copy(value)
        for group, restored in zip(self.param_groups, groups, strict=True):
            group.clear()
            group.update(restored)
        self.__setstate__({"state": defaultdict(dict, states), "param_groups": self.param_groups})

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """Take over attributes, at the end of `load_state_dict` and when unpickled or copied."""
        vars(self).update(attributes)

    def __repr__(self) -> str:
        options = [{k: v for k, v in group.items() if k != "params"} for group in self.param_groups]
        return f"{type(self).__name__}({', '.join(map(str, options))})"


def _copy(value: Any) -> Any:
    return value if type(value) in _IMMUTABLE else copy.deepcopy(value)


def _copy_state(value: Any, dtype: Any) -> Any:
    """Copy a parameter's state at every depth. Its tensors get `dtype`, except a step count."""
    if type(value) is Tensor:
        return wrap(memory.copy(value._array, dtype))
    if isinstance(value, dict):
        return {k: _copy_state(v, None if k == "step" else dtype) for k, v in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_copy_state(item, dtype) for item in value)
    if hasattr(value, "shape") and not isinstance(value, generic):
        return wrap(to_new_array(value, dtype))
    return _copy(value)


def _check_state(
    state: dict[str, Any], parameter: Tensor, number: int, kernel_names: Sequence[str]
) -> None:
    """Refuse tensors that the kernel cannot use, and make its step count an int."""
    for name in kernel_names:
        if (value := state.get(name)) is None:
            continue
        if not isinstance(value, Tensor):
            fault = f"is a {type(value).__name__}, not a tensor"
        elif value._array.shape != parameter._array.shape:
            fault = f"has shape {value.shape}, but the parameter has {parameter.shape}"
        else:
            continue
        raise ValueError(f"load_state_dict: {name} of parameter {number} {fault}")
    if kernel_names and "step" in state:
        state["step"] = int(state["step"])
