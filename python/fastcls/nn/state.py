"""Loading a `state_dict` into a tree of modules, so that an error leaves the tree unchanged."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from copy import deepcopy
from typing import TYPE_CHECKING, Any, NamedTuple

from fastcls import _core
from fastcls.nn.members import SUBMODULE
from fastcls.ops import memory
from fastcls.ops.op import Array
from fastcls.tensors import Tensor
from fastcls.tensors.record import to_array
from fastcls.tensors.tape import mark_written

if TYPE_CHECKING:
    from fastcls.nn.module import Module

EXTRA_STATE = "_extra_state"
"""The name under which a `state_dict` holds what a module's `get_extra_state` returned."""


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def match_tensors(
    module: Module,
    state: Mapping[str, Any],
    prefix: str,
    keys: IncompatibleKeys,
    errors: list[str],
) -> list[tuple[Array, Array]]:
    """Pair each of the module's own tensors with its value in `state`, and write nothing.

    Whatever does not match is added to `keys` and `errors`. Submodules are not visited.
    """
    pairs, tensors = [], module._saved_tensors()
    for name, tensor in tensors.items():
        if (key := prefix + name) not in state:
            keys.missing_keys.append(key)
            continue
        target = tensor._array
        value = state[key]
        ready = type(value) is Tensor and value._array.dtype is target.dtype
        value = value._array if ready else to_array(value, target.dtype)
        if value.shape != target.shape:
            errors.append(f"{key} has shape {value.shape}, not {target.shape}")
        elif not target.flags.writeable:
            errors.append(f"{key} is read-only in the model")
        else:
            pairs.append((target, value))
    if len(pairs) < len(state):
        kinds, start = module._member_kinds, len(prefix)
        for key in state:
            name, dot, _ = key[start:].partition(".")
            known = kinds.get(name) == SUBMODULE if dot else name in tensors
            if not known and key.startswith(prefix):
                keys.unexpected_keys.append(key)
    return pairs


def write(pairs: Sequence[tuple[Array, Array]]) -> None:
    """Copy the second array of each pair into the first."""
    for target, value in pairs:
        _core.assign(target, value)
    mark_written([target for target, _ in pairs])


def load(root: Module, state_dict: Mapping[str, Any], strict: bool) -> IncompatibleKeys:
    """Do the work of `Module.load_state_dict`."""
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"load_state_dict takes a mapping, not a {type(state_dict).__name__}")
    keys = IncompatibleKeys([], [])
    errors: list[str] = []
    modules = _tree(root)
    if not any(module._loads_itself() for module in modules):
        pairs = []
        for module, state, prefix in _states(root, state_dict, ""):
            pairs += match_tensors(module, state, prefix, keys, errors)
        _raise_errors(keys, errors, strict)
        write(pairs)
        return keys
    # A module's own loading code may rename keys or resize tensors, so nothing can be checked
    # ahead of it. Keep a backup instead.
    metadata = getattr(state_dict, "_metadata", {})
    with ExitStack() as undo:
        _back_up(modules, undo)
        for module, state, prefix in _states(root, dict(state_dict), ""):
            own = metadata.get(prefix[:-1], {})
            module._load_from_state_dict(state, prefix, own, True, *keys, errors)
        _raise_errors(keys, errors, strict)
        undo.pop_all()
    return keys


def _tree(root: Module) -> list[Module]:
    """Return `root` and each module below it once, whatever their `named_modules` may hide."""
    modules, seen = [root], {id(root)}
    for module in modules:
        if SUBMODULE not in module._member_kinds.values():
            continue
        for _, child in module._members(SUBMODULE):
            if id(child) not in seen:
                seen.add(id(child))
                modules.append(child)
    return modules


def _states(module: Module, state: Any, prefix: str) -> Iterator[tuple[Module, Any, str]]:
    """Yield each module with the entries under its prefix, and that prefix. Parents come first.

    A parent's entries are shared out only after it was yielded, since its loading may edit them.
    """
    yield module, state, prefix
    if SUBMODULE in module._member_kinds.values():
        by_child: dict[str, dict[str, Any]] = defaultdict(dict)
        start = len(prefix)
        for key, value in state.items():
            name, dot, _ = key[start:].partition(".")
            if dot and key.startswith(prefix):
                by_child[name][key] = value
        for name, child in module._members(SUBMODULE):
            yield from _states(child, by_child[name], f"{prefix}{name}.")


def _raise_errors(keys: IncompatibleKeys, errors: list[str], strict: bool) -> None:
    if strict and any(keys):
        mismatch = f"missing keys {keys.missing_keys}, unexpected keys {keys.unexpected_keys}"
        errors = [mismatch, *errors]
    if errors:
        raise ValueError(f"load_state_dict: {'; '.join(errors)}")


def _back_up(modules: list[Module], undo: ExitStack) -> None:
    """Have `undo` restore the modules' extra state, then their attributes, then their tensors."""
    tensors = {tensor: None for module in modules for tensor in module._saved_tensors().values()}
    for tensor in tensors:
        undo.callback(_restore_tensor, tensor, tensor._array, memory.copy(tensor._array))
    for module in modules:
        undo.callback(_restore_attributes, module, module._copy_registries(vars(module)))
    for module in modules:
        # This raises if the module has no extra state, or has none before its first load.
        with suppress(Exception):
            undo.callback(module.set_extra_state, deepcopy(module.get_extra_state()))


def _restore_tensor(tensor: Tensor, array: Array, values: Array) -> None:
    if tensor._array is not array:
        tensor.data = array
    if array.flags.writeable:
        write([(array, values)])


def _restore_attributes(module: Module, attributes: dict[str, Any]) -> None:
    vars(module).clear()
    vars(module).update(attributes)
