"""The contract between a workload and the harness."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

from bench.workloads import data
from bench.workloads.data import Array

Tensor = Any  # of whichever library is being timed
Module = Any
Function = Callable[..., Any]

FLOAT_BYTES = 4
INDEX_SIZE = 2  # of an int64, in floats


@dataclass(frozen=True)
class Cost:
    """The least that one float32 call must do, whatever the implementation."""

    read: int  # floats
    written: int
    flops: int = 0  # in matrix products

    @property
    def nbytes(self) -> int:
        return (self.read + self.written) * FLOAT_BYTES


@dataclass(frozen=True)
class Trial:
    """A workload made ready in one library."""

    step: Callable[[], object]  # the call that is timed
    results: Callable[[], Sequence[Tensor]]  # runs the step and returns what must match PyTorch
    context: Callable[[], AbstractContextManager[object]] = nullcontext  # around either
    repeats: int = 1  # times that one step runs the workload


class Library:
    """PyTorch or fastcls, with the few helpers that every workload needs."""

    def __init__(
        self, name: str, *, stock: bool = False, channels_last: bool = False, compiled: bool = False
    ) -> None:
        self.torch: Any = importlib.import_module(name)
        self.nn: Any = importlib.import_module(f"{name}.nn")
        self.F: Any = importlib.import_module(f"{name}.nn.functional")
        self.optim: Any = importlib.import_module(f"{name}.optim")
        self.name = name
        self.stock = stock  # whole models use the default Adam, not the fused one
        self.channels_last = channels_last  # images and filters are converted to that layout
        self.compiled = compiled

    def submodule(self, path: str) -> Any:
        return importlib.import_module(f"{self.name}.{path}")

    def compile(self, function: Function) -> Function:
        """The function under torch.compile in that column, and unchanged in the others."""
        if not self.compiled:
            return function
        self.torch.compiler.reset()
        compiled: Function = self.torch.compile(function, dynamic=False)
        return compiled

    def autocast(self, function: Function, enabled: bool) -> Function:
        """If `enabled`, the function under bfloat16 autocast, with its result as float32."""
        if not enabled:
            return function

        def call(*arguments: Any) -> Tensor:
            with self.torch.autocast("cpu", dtype=self.torch.bfloat16):
                return function(*arguments).float()

        return call

    def tensor(self, array: Array) -> Tensor:
        """A copy in the library's own memory, so with its alignment and its page size."""
        return self.torch.from_numpy(array).clone()

    def laid_out(self, value: Tensor | Module) -> Tensor | Module:
        """A batch of images or a model, in the layout that this column uses."""
        return value.to(memory_format=self.torch.channels_last) if self.channels_last else value

    def leaf(self, array: Array) -> Tensor:
        return self.tensor(array).requires_grad_()

    def seeded(self, module: Module, dtype: str = "float32") -> Module:
        """The module, with weights that are the same in every library."""
        if dtype == "float64":
            module.double()
        # Normalization layers start from ones and zeros in every library.
        norms = {name for name, layer in module.named_modules() if "Norm" in type(layer).__name__}
        state = {
            name: self.torch.from_numpy(data.weights(name, tuple(value.shape), dtype))
            for name, value in module.named_parameters()
            if name.rpartition(".")[0] not in norms
        }
        module.load_state_dict(state, strict=False)
        return module

    def optimizer(self, name: str, module: Module, learning_rate: float) -> Any:
        """The optimizer in PyTorch's fastest form."""
        options = {"fused": True} if name == "Adam" else {}
        return getattr(self.optim, name)(module.parameters(), lr=learning_rate, **options)

    def forward(self, function: Callable[[], Tensor]) -> Trial:
        """Time a function with no tape, and check its output."""
        return Trial(function, lambda: [function()], context=self.torch.no_grad)

    def backward(
        self, function: Callable[[], Tensor], leaves: Sequence[Tensor], upstream: Tensor = None
    ) -> Trial:
        """Time a function and its backward pass, and check the output and every gradient."""

        def step() -> Tensor:
            for leaf in leaves:
                leaf.grad = None
            output = function()
            output.backward(upstream)
            return output

        return Trial(step, lambda: [step(), *(leaf.grad for leaf in leaves)])


@dataclass(frozen=True)
class Workload(ABC):
    """A computation at one size. It holds no arrays: each worker makes its own from seeds."""

    dtype: str = field(default="float32", kw_only=True)
    bfloat16: bool = field(default=False, kw_only=True)  # under autocast; for whole models only

    compilable: ClassVar[bool] = False  # whether build() has anything for torch.compile
    takes_images: ClassVar[bool] = False  # whether PyTorch has a choice of memory layouts

    @abstractmethod
    def build(self, lib: Library) -> Trial: ...

    @abstractmethod
    def cost(self) -> Cost: ...

    def __str__(self) -> str:
        """The constructor call, without the arguments that have their defaults."""
        arguments = (
            f"{spec.name}={value!r}"
            for spec in sorted(fields(self), key=lambda spec: spec.kw_only is True)
            if (value := getattr(self, spec.name)) != spec.default
        )
        return f"{type(self).__name__}({', '.join(arguments)})"
