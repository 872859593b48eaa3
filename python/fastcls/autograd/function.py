"""Operations whose gradient the user writes."""

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from fastcls.ops import memory
from fastcls.ops.op import Array, Grads, Needs, Op, Saved
from fastcls.tensors import Tensor, aliasing
from fastcls.tensors.grad_mode import mode, no_grad
from fastcls.tensors.hooks import show_gradient
from fastcls.tensors.record import record, wrap

__all__ = ["Function", "FunctionCtx", "once_differentiable"]

_Backward = TypeVar("_Backward", bound=Callable[..., Any])


class FunctionCtx:
    """The `ctx` that carries values from `forward` to `backward`. It takes any attribute.

    Attributes:
        needs_input_grad: For each argument of `apply`, whether it requires a gradient.
        saved_tensors: What was given to `save_for_backward`.
    """

    saved_tensors: tuple[Any, ...] = ()
    _dirty: tuple[Tensor, ...] = ()
    _non_differentiable: tuple[Tensor, ...] = ()
    _materializes = True

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which refuses to run if one is changed in place first."""
        for i, tensor in enumerate(tensors):
            if not (tensor is None or isinstance(tensor, Tensor)):
                raise TypeError(
                    f"save_for_backward: argument {i} is a {type(tensor).__name__}, but must be a "
                    "tensor or None; keep other values as attributes of ctx"
                )
        self.saved_tensors = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Name the inputs that `forward` changed in place. It must return each of them."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Name the outputs that pass no gradient. `backward` still has an argument for each."""
        self._non_differentiable = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Choose what `backward` gets for an output that was not used: zeros, or else None."""
        self._materializes = value


class Function:
    """An operation with a gradient of your own. Subclass it, and call the subclass's `apply`.

    A subclass has two static methods. `forward(ctx, *args)` returns a value or a tuple, and nothing
    in it is recorded. `backward(ctx, *grads)` takes a gradient for each output, and returns one, or
    None, for each argument. With a third, `setup_context(ctx, args, output)`, `forward` takes no
    `ctx`.
    """

    forward: Callable[..., Any]
    backward: Callable[..., Any]
    setup_context: Callable[..., None] | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = type(self).__name__
        raise RuntimeError(f"{name}: call {name}.apply(...), with static forward and backward")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record it so that the backward pass calls `backward`."""
        if not hasattr(cls, "forward"):
            raise NotImplementedError(f"{cls.__name__} has no forward method")
        if kwargs or cls.setup_context:
            args = _positional(cls, args, kwargs)
        parents = [x._node if isinstance(x, Tensor) else None for x in args]
        ctx = FunctionCtx(tuple(parent is not None for parent in parents))
        with no_grad():
            if cls.setup_context:
                output = cls.forward(*args)
                cls.setup_context(ctx, args, output)
            else:
                output = cls.forward(ctx, *args)
        outputs = output if isinstance(output, tuple) else (output,)
        if not all(_is_among(x, args) and _is_among(x, outputs) for x in ctx._dirty):
            raise RuntimeError(
                f"{cls.__name__}: each tensor given to mark_dirty must be an argument of forward, "
                "and be returned by it"
            )
        results = [
            x.detach() if _has_history(x) and not _is_among(x, ctx._dirty) else x for x in outputs
        ]
        if mode.recording and any(parents):
            for position, tensor in _record(cls, ctx, args, parents, outputs).items():
                results[position] = tensor
        return tuple(results) if isinstance(output, tuple) else results[0]


def once_differentiable(backward: _Backward) -> _Backward:
    """Return `backward` as it is: fastcls never differentiates a backward pass."""
    return backward


def _positional(function: type[Function], args: Any, kwargs: Any) -> tuple[Any, ...]:
    """Return the arguments in the order of `forward`'s parameters, as `backward` counts them."""
    ctx = () if function.setup_context else (None,)
    bound = inspect.signature(function.forward).bind(*ctx, *args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise TypeError(
            f"{function.__name__}.apply: {', '.join(bound.kwargs)} must have a position among the "
            "parameters of forward"
        )
    return bound.args[len(ctx) :]


def _is_among(value: Any, values: Sequence[Any]) -> bool:
    return any(value is other for other in values)


def _has_history(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _layout(value: Any) -> tuple[tuple[int, ...], Any] | None:
    """Return the shape and dtype of a tensor, or None for any other value."""
    return (value._array.shape, value.dtype) if isinstance(value, Tensor) else None


def _snapshot(tensor: Tensor, dirty: Sequence[Tensor]) -> Tensor:
    """Return a saved tensor with the history that it has now, whatever it is given later."""
    if _is_among(tensor, dirty):  # giving it its new history will count as another write
        return wrap(memory.clone(tensor._array))
    snapshot = tensor.detach()
    snapshot._node = tensor._node
    return snapshot


def _record(
    function: type[Function],
    ctx: FunctionCtx,
    args: Sequence[Any],
    parents: Sequence[Any],
    outputs: Sequence[Any],
) -> dict[int, Tensor]:
    """Put a call on the tape. Return its differentiable outputs, by their positions."""
    dirty, constant = ctx._dirty, ctx._non_differentiable
    ctx._dirty = ctx._non_differentiable = ()  # the tape must not refer to its own outputs
    inputs = [x._array for x in args if isinstance(x, Tensor)]
    arrays: dict[int, Array] = {}
    for position, x in enumerate(outputs):
        if isinstance(x, Tensor) and x.is_floating_point() and not _is_among(x, constant):
            # As a view of an input, an output would lose `backward` at the next write to either.
            is_view = any(memory.same_owner(x._array, array) for array in inputs)
            arrays[position] = memory.clone(x._array) if is_view else x._array
    if not arrays:
        return {}

    ctx.saved_tensors = tuple(x if x is None else _snapshot(x, dirty) for x in ctx.saved_tensors)
    watched = [x._array for x in ctx.saved_tensors if x is not None]  # the tape checks these
    saved = (function, ctx, [*map(_layout, args)], [*map(_layout, outputs)], [*arrays], watched)
    op = Op(function.__name__, function.forward, _backward, saves_no_values=not watched)
    tensors = dict(zip(arrays, record(op, parents, tuple(arrays.values()), saved), strict=True))
    for position, tensor in tensors.items():
        if _is_among(outputs[position], dirty):
            tensors[position] = aliasing.overwrite(op.name, outputs[position], tensor)
    return tensors


def _backward(grads: list[Array | None], saved: Saved, needs: Needs) -> Grads:
    function, ctx, inputs, outputs, positions, _ = saved
    name = f"{function.__name__}.backward"
    if not hasattr(function, "backward"):
        raise NotImplementedError(f"{function.__name__} has no backward method")
    arrived, given = dict(zip(positions, grads, strict=True)), []
    for position, layout in enumerate(outputs):
        if (grad := arrived.get(position)) is not None:
            given.append(show_gradient(grad, layout[1]))
        else:
            given.append(wrap(memory.zeros(*layout)) if layout and ctx._materializes else None)
    with no_grad():
        result = function.backward(ctx, *given)
    returned = result if isinstance(result, tuple) else (result,)
    if len(returned) < len(inputs) or any(x is not None for x in returned[len(inputs) :]):
        raise RuntimeError(
            f"{name} returned {len(returned)} gradients, but forward took {len(inputs)} arguments; "
            "return None for each that has no gradient"
        )
    return [
        _input_gradient(name, position, returned[position], layout, needs[position])
        for position, layout in enumerate(inputs)
    ]


def _input_gradient(name: str, position: int, grad: Any, layout: Any, need: object) -> Array | None:
    """Check a returned gradient. If its argument was broadcast, sum it to the argument's shape."""
    if grad is not None and layout is None:
        raise RuntimeError(
            f"{name}: argument {position} is no tensor, so its gradient must be None"
        )
    if grad is None or not need:
        return None
    if not isinstance(grad, Tensor):
        raise TypeError(
            f"{name}: gradient {position} is a {type(grad).__name__}, but must be a tensor or None"
        )
    (shape, dtype), given = layout, grad._array.shape
    if given != shape:
        padded = (1,) * (len(given) - len(shape)) + shape
        if len(given) < len(shape) or any(
            a not in (1, b) for a, b in zip(padded, given, strict=True)
        ):
            raise RuntimeError(
                f"{name}: gradient {position} has shape {given}, but its argument has {shape}"
            )
        axes = [axis for axis, size in enumerate(padded) if size == 1]
        grad = grad.detach().sum(axes, keepdim=True).reshape(shape)
    return memory.cast(grad._array, dtype)
