"""The base of all layers and models."""

import operator
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, Self

from fastcls.nn import members, state
from fastcls.nn.hooks import CALL, Hookable
from fastcls.nn.members import BUFFER, BUFFERS, PARAMETER, SUBMODULE, UNSAVED_BUFFER
from fastcls.nn.parameter import Buffer, Parameter
from fastcls.nn.state import EXTRA_STATE, IncompatibleKeys
from fastcls.optim.optimizer import clear_gradients
from fastcls.tensors import Tensor, dtypes, layout
from fastcls.tensors.creation import requested_dtype
from fastcls.tensors.device import left_out
from fastcls.tensors.grad_mode import no_grad
from fastcls.tensors.record import to_tensor
from fastcls.tensors.shapes import cast

# Values that `__setattr__` stores without a closer look, unless their name is registered.
_PLAIN_TYPES = frozenset({type(None), bool, int, float, str, tuple, list, Tensor})


class Module(Hookable):
    """A layer or a model. Subclasses assign their parts as attributes and define `forward`.

    Parameters, buffers and submodules are plain attributes, so reading one costs nothing extra.
    """

    training = True
    _version = 1  # of the layout of the state; `_load_from_state_dict` finds it in `local_metadata`

    # The kind of each registered attribute, in the order of registration. A member that is set to
    # None keeps its kind and its place. A module gets its own dict with its first member.
    _member_kinds: dict[str, str] = MappingProxyType({})  # type: ignore[assignment]

    __call__: Callable[..., Any] = CALL
    _unpatched_forward: Any = None  # `forward` as it was when the class was defined

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._unpatched_forward = cls.forward

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.__dict__.setdefault("_member_kinds", {})
        super().__init__(*args, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Call the module rather than this."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    # Registering members

    def __setattr__(self, name: str, value: Any) -> None:
        kind = self._member_kinds.get(name)
        if kind is None and type(value) in _PLAIN_TYPES:
            pass
        elif isinstance(value, Parameter):
            kind = PARAMETER
        elif isinstance(value, Module) and kind != PARAMETER:
            kind = SUBMODULE
        elif name in ("__class__", "__dict__"):
            members.replacements += 1
        elif value is not None:
            if "torch.nn" in sys.modules:
                _refuse_pytorch_member(name, value)
            if kind == PARAMETER:
                raise TypeError(
                    f"{name} is a Parameter; assign a Parameter or None, or set its .data"
                )
            if kind == SUBMODULE:
                raise TypeError(f"{name} is a submodule; assign a Module or None")
            if isinstance(value, Buffer):
                kind = BUFFER if value.persistent else UNSAVED_BUFFER
            elif kind is not None:
                value = to_tensor(value)
        if kind is None:
            super().__setattr__(name, value)
        else:
            self._set_member(name, value, kind)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        if name in self._member_kinds:
            del self._member_kinds[name]

    def _set_member(self, name: str, value: Any, kind: str) -> None:
        super().__setattr__(name, value)
        if name not in self.__dict__:  # a property's setter has stored it under another name
            return
        kinds = self._member_kinds or self.__dict__.setdefault("_member_kinds", {})
        if name in kinds and (old := kinds[name]) != kind and {old, kind} != set(BUFFERS):
            del kinds[name]  # it goes behind the other members of its new kind
        kinds[name] = kind

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None reserves its place in the order of `parameters`."""
        if not (param is None or isinstance(param, Parameter)):
            raise TypeError(f"{name} must be a Parameter or None, not {type(param).__name__}")
        self._check_name(name, PARAMETER)
        self._set_member(name, param, PARAMETER)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not learned, but is in `state_dict` if it is `persistent`."""
        if not (tensor is None or isinstance(tensor, Tensor)):
            raise TypeError(f"{name} must be a Tensor or None, not {type(tensor).__name__}")
        self._check_name(name, *BUFFERS)
        self._set_member(name, tensor, BUFFER if persistent else UNSAVED_BUFFER)

    def add_module(self, name: str, module: "Module | None") -> None:
        """Add a submodule. None reserves its place in the order of `children`."""
        if not (module is None or isinstance(module, Module)):
            raise TypeError(f"{name} must be a Module or None, not {type(module).__name__}")
        self._check_name(name, SUBMODULE)
        self._set_member(name, module, SUBMODULE)

    def _check_name(self, name: str, *kinds: str) -> None:
        """Refuse a name that is malformed, or in use for anything but a member of these kinds."""
        if not name or "." in name or hasattr(type(self), name):
            raise ValueError(f"the name {name!r} is empty, has a dot, or is taken by the class")
        if name in self.__dict__ and (kind := self._member_kinds.get(name)) not in kinds:
            raise ValueError(f"the name {name!r} is taken by a {kind or 'plain attribute'}")

    def _copy_registries(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Return a copy of `attributes` that shares the members, but not the lists of them."""
        return {**attributes, "_member_kinds": dict(attributes.get("_member_kinds", ()))}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        own = self.__dict__
        own.update(self._copy_registries(attributes))
        if "_member_kinds" not in attributes:  # a pickle that lists only its buffers
            kinds, persistent = own["_member_kinds"], own.pop("_buffers", {})
            for name, value in attributes.items():
                if isinstance(value, (Parameter, Module)):
                    kinds[name] = PARAMETER if isinstance(value, Parameter) else SUBMODULE
                elif name in persistent:
                    kinds[name] = BUFFER if persistent[name] else UNSAVED_BUFFER

    # Walking the tree

    def _members(self, *kinds: str) -> list[tuple[str, Any]]:
        """Return the names and values of this module's members of these kinds, without Nones."""
        own, found = self.__dict__, []
        for name, kind in self._member_kinds.items():
            if kind in kinds and (value := own[name]) is not None:
                found.append((name, value))
        return found

    def _view(self, *kinds: str) -> Mapping[str, Any]:
        names = [name for name, kind in self._member_kinds.items() if kind in kinds]
        return MappingProxyType({name: self.__dict__[name] for name in names})

    # PyTorch's private dicts, which some scripts read. Here they are read-only.
    _parameters = property(lambda self: self._view(PARAMETER))
    _buffers = property(lambda self: self._view(*BUFFERS))
    _modules = property(lambda self: self._view(SUBMODULE))

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        seen = set()
        for name, child in self._members(SUBMODULE):
            if id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def named_modules(
        self, memo: set["Module"] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, "Module"]]:
        """Yield this module and all below it, each before its children, but none of `memo`."""
        if memo is None:
            memo = set()
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        if SUBMODULE in self._member_kinds.values():
            for name, child in self._members(SUBMODULE):
                path = f"{prefix}.{name}" if prefix else name
                yield from child.named_modules(memo, path, remove_duplicate)

    def _named_tensors(
        self, kinds: tuple[str, ...], prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        below = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate)
        seen = set()
        for path, module in below if recurse else [(prefix, self)]:
            if not module._member_kinds:
                continue
            for name, tensor in module._members(*kinds):
                if (key := id(tensor)) not in seen or not remove_duplicate:
                    seen.add(key)
                    yield f"{path}.{name}" if path else name, tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named_tensors((PARAMETER,), prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named_tensors(BUFFERS, prefix, recurse, remove_duplicate)

    def get_submodule(self, target: str) -> "Module":
        """Return the module at a dotted path, such as "encoder.0"."""
        return self._find(target, Module) if target else self

    def get_parameter(self, target: str) -> Parameter:
        """Return the parameter at a dotted path."""
        return self._find(target, Parameter)

    def _find(self, path: str, kind: type) -> Any:
        if not isinstance(found := operator.attrgetter(path)(self), kind):
            raise AttributeError(f"{path} is a {type(found).__name__}, not a {kind.__name__}")
        return found

    def children(self) -> Iterator["Module"]:
        for _, module in self.named_children():
            yield module

    def modules(self) -> Iterator["Module"]:
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Return each parameter once, even if it is tied."""
        # Scripts call this every step, to clip or zero gradients. So it skips forming the names,
        # unless a subclass has its own way to list them.
        found: dict[Any, None] = {}
        plain = recurse and type(self).named_parameters is _named_parameters
        if plain and self._collect_parameters(found, {None, self}):
            found.pop(None, None)
            return iter(found)
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def _collect_parameters(self, found: dict[Any, None], seen: set[Any]) -> bool:
        """Add the tree's parameters to `found`. Return False if it overrides `named_modules`."""
        own, children = self.__dict__, []
        for name, kind in self._member_kinds.items():
            if kind == PARAMETER:
                found[own[name]] = None
            elif kind == SUBMODULE:
                children.append(own[name])
        for child in children:
            if child not in seen:
                seen.add(child)
                if not child._collect_parameters(found, seen):
                    return False
        return type(self).named_modules is _named_modules

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[["Module"], object]) -> Self:
        """Call `fn` on every submodule and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Modes and types

    def train(self, mode: bool = True) -> Self:
        """Put this module and all below it in training mode, or with False in evaluation mode."""
        if not isinstance(mode, bool):
            raise TypeError(f"train: mode must be True or False, not {mode!r}")
        object.__setattr__(self, "training", mode)
        if SUBMODULE in self._member_kinds.values():
            for child in self.children():
                child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_gradients(self.parameters(), set_to_none)

    def to(
        self,
        *args: Any,
        dtype: Any = None,
        device: Any = None,
        non_blocking: bool = False,
        memory_format: Any = None,
    ) -> Self:
        """Cast floating parameters and buffers in place. The only device is "cpu".

        `memory_format` changes nothing: each layer chooses its own layout.
        """
        layout.wants_channels_last("to", memory_format, 4)  # which checks it
        dtype = requested_dtype(args, dtype, device)
        if dtype is None:
            return self
        if dtype.kind != "f":
            raise TypeError(f"a module can be cast to float32 or float64, not {dtype}")
        return self._apply(lambda x: cast(x, dtype) if x.is_floating_point() else x)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Convert each parameter and its gradient in place, and replace each buffer."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        with no_grad():
            for _, parameter in self._members(PARAMETER):
                if (converted := fn(parameter)) is not parameter:
                    grad = parameter.grad
                    parameter.data = converted
                    parameter.grad = None if grad is None else fn(grad)
        for name, buffer in self._members(*BUFFERS):
            self.__dict__[name] = fn(buffer)
        return self

    def float(self) -> Self:
        return self.to(dtypes.float32)

    def double(self) -> Self:
        return self.to(dtypes.float64)

    def compile(self, **options: Any) -> None:
        """Do nothing: the kernels are compiled already."""

    def cpu(self) -> Self:
        return self

    cuda, half, bfloat16 = Tensor.cuda, Tensor.half, Tensor.bfloat16
    register_state_dict_pre_hook = left_out("a hook on state_dict", "override state_dict")
    register_state_dict_post_hook = register_state_dict_pre_hook
    register_load_state_dict_pre_hook = left_out(
        "a hook on loading", "override _load_from_state_dict"
    )
    register_load_state_dict_post_hook = register_load_state_dict_pre_hook
    share_memory = left_out("share_memory", "train on several processes with fastcls.distributed")

    # State

    def get_extra_state(self) -> Any:
        """Override this to add any data to `state_dict`, under the key `_extra_state`."""
        raise NotImplementedError(f"{type(self).__name__} has no get_extra_state method")

    def set_extra_state(self, state: Any) -> None:
        """Override this to take back, in `load_state_dict`, what `get_extra_state` returned."""
        raise NotImplementedError(f"{type(self).__name__} has no set_extra_state method")

    def _saved_tensors(self) -> dict[str, Tensor]:
        """Return this module's own parameters, then its persistent buffers."""
        own, parameters, buffers = self.__dict__, {}, {}
        for name, kind in self._member_kinds.items():
            if (value := own[name]) is None:
                continue
            if kind == PARAMETER:
                parameters[name] = value
            elif kind == BUFFER:
                buffers[name] = value
        return parameters | buffers if buffers else parameters

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> OrderedDict[str, Any]:
        """Return the parameters, persistent buffers and extra state by PyTorch's keys.

        The tensors share memory with the model. Each submodule's own `state_dict` is called, and
        adds its entries to `destination`.
        """
        if destination is None:
            destination = OrderedDict()
            destination._metadata = {}
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]] = {"version": self._version}
        self._save_to_state_dict(destination, prefix, keep_vars)
        if SUBMODULE in self._member_kinds.values():
            for name, child in self._members(SUBMODULE):
                path = f"{prefix}{name}."
                child.state_dict(destination=destination, prefix=path, keep_vars=keep_vars)
        return destination

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """Add the state of this module, without its submodules. Subclasses may override it."""
        for name, tensor in self._saved_tensors().items():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if type(self).get_extra_state is not Module.get_extra_state:
            destination[prefix + EXTRA_STATE] = self.get_extra_state()

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Copy in tensors or arrays, PyTorch's included. On an error nothing is changed."""
        return state.load(self, state_dict, strict)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load the state of this module, without its submodules. Subclasses may override it."""
        keys, extra = IncompatibleKeys([], []), prefix + EXTRA_STATE
        state.write(state.match_tensors(self, state_dict, prefix, keys, error_msgs))
        if type(self).set_extra_state is not Module.set_extra_state:
            if extra in state_dict:
                keys.unexpected_keys.remove(extra)
                self.set_extra_state(state_dict[extra])
            else:
                keys.missing_keys.append(extra)
        if strict:
            missing_keys += keys.missing_keys
            unexpected_keys += keys.unexpected_keys

    def _loads_itself(self) -> bool:
        """Whether loading this module's state runs code of the user's."""
        kind = type(self)
        return (
            kind._load_from_state_dict is not _load_from_state_dict
            or kind.set_extra_state is not Module.set_extra_state
            or "_load_from_state_dict" in self.__dict__
        )

    # Printing

    _shown: tuple[str, ...] = ()  # the attributes that `extra_repr` prints

    def extra_repr(self) -> str:
        """Return the settings to print between the parentheses."""
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown)

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._members(SUBMODULE)]

    def __repr__(self) -> str:
        settings, children = self.extra_repr(), self._child_lines()
        if not children:
            return f"{type(self).__name__}({settings})"
        body = "\n".join(filter(None, [settings, *children])).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"


# The methods as defined here, by which a fast path tells whether they were overridden or patched.
_named_modules, _named_parameters = Module.named_modules, Module.named_parameters
_load_from_state_dict = Module._load_from_state_dict


def is_plain(module: Any, kind: type[Module]) -> bool:
    """Return whether calling `module` runs the `forward` that `kind` defined, and nothing else.

    Only then may a fused kernel stand in for the call. A subclass, a patch or a hook rules it out.
    """
    return (
        type(module) is kind
        and kind.forward is kind._unpatched_forward
        and kind.__call__ is CALL
        and not module._hooks
        and "forward" not in module.__dict__
    )


def _refuse_pytorch_member(name: str, value: object) -> None:
    """Refuse a module or parameter of PyTorch's: `parameters` and `state_dict` would omit it."""
    theirs = sys.modules.get("torch.nn")
    if isinstance(value, (getattr(theirs, "Module", ()), getattr(theirs, "Parameter", ()))):
        raise TypeError(
            f"{name} is PyTorch's {type(value).__name__}, which a fastcls module cannot hold; "
            "change each import from torch, as in `from fastcls import nn`"
        )
