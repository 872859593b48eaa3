"""The base of all layers and models."""

import operator
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from fastcls import _core
from fastcls.nn.parameter import Parameter
from fastcls.optim.optimizer import clear_gradients
from fastcls.tensors import Tensor, dtypes
from fastcls.tensors.creation import requested_dtype
from fastcls.tensors.device import left_out
from fastcls.tensors.record import to_array, to_tensor, wrap
from fastcls.tensors.tape import mark_written


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class Module:
    """A layer or a model. Subclasses assign their parts as attributes and define `forward`.

    Parameters, buffers and submodules are plain attributes, so reading one costs nothing extra.
    """

    training = True
    _buffers: Mapping[str, bool] = {}  # name -> whether it is saved; replaced, never changed

    # Python resolves this to `self.forward` without a frame of its own.
    __call__: Callable[..., Any] = property(operator.attrgetter("forward"))  # type: ignore[assignment]

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Call the module rather than this."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def __setattr__(self, name: str, value: Any) -> None:
        if "torch.nn" in sys.modules:
            _refuse_pytorchs(name, value)
        held = self.__dict__.get(name)
        if isinstance(held, Parameter) and not (value is None or isinstance(value, Parameter)):
            raise TypeError(f"{name} is a Parameter; assign a Parameter or None, or set its .data")
        if name in self._buffers and value is not None:
            value = to_tensor(value)
        super().__setattr__(name, value)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        if not (param is None or isinstance(param, Parameter)):
            raise TypeError(f"{name} must be a Parameter or None, not {type(param).__name__}")
        self._register(name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not learned, but is in `state_dict` if it is `persistent`."""
        if not (tensor is None or isinstance(tensor, Tensor)):
            raise TypeError(f"{name} must be a Tensor or None, not {type(tensor).__name__}")
        self._register(name, tensor.detach() if isinstance(tensor, Parameter) else tensor)
        self._buffers = {**self._buffers, name: persistent}

    def add_module(self, name: str, module: "Module | None") -> None:
        if not (module is None or isinstance(module, Module)):
            raise TypeError(f"{name} must be a Module or None, not {type(module).__name__}")
        self._register(name, module)

    def _register(self, name: str, value: object) -> None:
        if not name or "." in name or hasattr(type(self), name):
            raise ValueError(f"the name {name!r} is empty, has a dot, or is taken by the class")
        setattr(self, name, value)

    # Walking the tree

    def _attributes(self, kind: type) -> list[tuple[str, Any]]:
        return [item for item in self.__dict__.items() if isinstance(item[1], kind)]

    def _own_buffers(self) -> list[tuple[str, Tensor]]:
        return [item for item in self._attributes(Tensor) if item[0] in self._buffers]

    @property
    def _modules(self) -> Mapping[str, "Module"]:
        """The children by name, as some scripts read them."""
        return MappingProxyType(dict(self._attributes(Module)))

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        return _distinct(self._attributes(Module))

    def named_modules(
        self, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, "Module"]]:
        """Yield this module and all below it, each before its children."""
        for path, module in self._parts(prefix, True, remove_duplicate):
            yield path[:-1], module

    def _walk(
        self, name: str, seen: set[int] | None, found: list[tuple[str, "Module"]]
    ) -> list[tuple[str, "Module"]]:
        """Add to `found` each module, after the start of its attributes' names: "" or "a.b."."""
        if seen is not None:
            seen.add(id(self))
        path = name and f"{name}."
        found.append((path, self))
        for key, value in self.__dict__.items():
            if isinstance(value, Module) and not (seen and id(value) in seen):
                value._walk(path + key, seen, found)
        return found

    def _parts(self, prefix: str, recurse: bool, distinct: bool) -> list[tuple[str, "Module"]]:
        return self._walk(prefix, set() if distinct else None, [])[: None if recurse else 1]

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        found = [
            (path + name, value)
            for path, module in self._parts(prefix, recurse, remove_duplicate)
            for name, value in module.__dict__.items()
            if isinstance(value, Parameter)
        ]
        return _distinct(found) if remove_duplicate else iter(found)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        parts = self._parts(prefix, recurse, remove_duplicate)
        found = [(path + name, x) for path, module in parts for name, x in module._own_buffers()]
        return _distinct(found) if remove_duplicate else iter(found)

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
        return (module for _, module in self.named_children())

    def modules(self) -> Iterator["Module"]:
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Return each parameter once, tied ones too."""
        # Scripts call this every step, to clip or zero gradients, so it forms no names.
        found: dict[Parameter, None] = {}
        self._collect(found, set() if recurse else None)
        return iter(found)

    def _collect(self, found: dict[Parameter, None], seen: set[int] | None) -> None:
        children = []
        for value in self.__dict__.values():
            if isinstance(value, Parameter):
                found[value] = None
            elif isinstance(value, Module):
                children.append(value)
        for child in children:
            if seen is not None and id(child) not in seen:
                seen.add(id(child))
                child._collect(found, seen)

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
        for _, child in self._attributes(Module):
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
        self, *args: Any, dtype: Any = None, device: Any = None, non_blocking: bool = False
    ) -> Self:
        """Cast floating parameters and buffers in place. The only device is "cpu"."""
        dtype = requested_dtype(args, dtype, device)
        if dtype is None:
            return self
        if dtype.kind != "f":
            raise TypeError(f"a module can be cast to float32 or float64, not {dtype}")
        for tensor in (*self.parameters(), *self.buffers()):
            if tensor.is_floating_point() and tensor.dtype != dtype:
                grad = tensor.grad
                tensor.data = to_array(tensor, dtype)
                tensor.grad = grad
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
    register_forward_hook = register_forward_pre_hook = left_out("a hook", "wrap the module")
    register_backward_hook = register_full_backward_hook = register_forward_hook
    register_full_backward_pre_hook = register_forward_hook
    share_memory = left_out("share_memory", "train on several processes with fastcls.distributed")

    # State

    def _saved(self) -> list[tuple[str, Tensor]]:
        if not self._buffers:
            return self._attributes(Parameter)
        buffers = [item for item in self._own_buffers() if self._buffers[item[0]]]
        return self._attributes(Parameter) + buffers

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> OrderedDict[str, Tensor]:
        """Return the parameters and persistent buffers by PyTorch's keys. They share memory."""
        return OrderedDict(
            (prefix + path + name, tensor if keep_vars else wrap(tensor._array))
            for path, module in self._parts("", True, False)
            for name, tensor in module._saved()
        )

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Copy in tensors or arrays, PyTorch's included. On an error nothing is changed."""
        own = self.state_dict()
        keys = IncompatibleKeys(
            [key for key in own if key not in state_dict],
            [key for key in state_dict if key not in own],
        )
        if strict and any(keys):
            raise ValueError(
                f"load_state_dict: missing keys {keys.missing_keys}, "
                f"unexpected keys {keys.unexpected_keys}"
            )
        pairs = []
        for key, tensor in own.items():
            if key not in state_dict:
                continue
            target, value = tensor._array, to_array(state_dict[key], tensor.dtype)
            if value.shape != target.shape:
                raise ValueError(
                    f"load_state_dict: {key} has shape {value.shape}, not {target.shape}"
                )
            if not target.flags.writeable:
                raise ValueError(f"load_state_dict: {key} is read-only in the model")
            pairs.append((target, value))
        for target, value in pairs:
            _core.assign(target, value)
        mark_written([target for target, _ in pairs])
        return keys

    # Printing

    _shown: tuple[str, ...] = ()

    def extra_repr(self) -> str:
        """Return the settings to print between the parentheses."""
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown)

    def __repr__(self) -> str:
        settings = self.extra_repr()
        children = [f"({name}): {child!r}" for name, child in self._attributes(Module)]
        if not children:
            return f"{type(self).__name__}({settings})"
        body = "\n".join(filter(None, [settings, *children])).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"


def _refuse_pytorchs(name: str, value: object) -> None:
    """Such a part would be left out of `parameters` and `state_dict` without a word."""
    theirs = sys.modules.get("torch.nn")
    if isinstance(value, (getattr(theirs, "Module", ()), getattr(theirs, "Parameter", ()))):
        raise TypeError(
            f"{name} is PyTorch's {type(value).__name__}, which a fastcls module cannot hold; "
            "change each import from torch, as in `from fastcls import nn`"
        )


def _distinct(named: list[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    first: dict[int, tuple[str, Any]] = {}
    for item in named:
        first.setdefault(id(item[1]), item)
    return iter(first.values())
