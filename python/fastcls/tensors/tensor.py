"""The `Tensor` class: an array, its place on the tape, and its methods."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, overload

import numpy as np

from fastcls import tensors
from fastcls._core import is_private
from fastcls.ops import memory
from fastcls.ops.op import Array
from fastcls.ops.rows import RowGradient
from fastcls.ops.shapes import reverse_axes
from fastcls.tensors import (
    aliasing,
    comparisons,
    composite,
    creation,
    dtypes,
    elementwise,
    export,
    hooks,
    indexing,
    layout,
    order,
    products,
    reductions,
    sampling,
    shapes,
    tape,
    updates,
)
from fastcls.tensors.aliasing import in_place
from fastcls.tensors.device import device, left_out
from fastcls.tensors.record import to_array, wrap
from fastcls.tensors.shapes import Size


def _reflected(function: Callable[[Any, Any], Tensor]) -> Callable[[Tensor, Any], Tensor]:
    return lambda self, other: function(other, self)


def _equality(function: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Any]:
    return lambda self, other: (
        NotImplemented if other is None or isinstance(other, str) else function(self, other)
    )


def _caster(dtype: type) -> Callable[[Tensor], Tensor]:
    resolved = dtypes.resolve(dtype)
    return lambda self: shapes.cast(self, resolved)


class Tensor:
    """An n-dimensional array that records the operations on it, so as to find gradients.

    `fastcls.tensor` is the usual way to make one. `Tensor(data)` and `Tensor(*sizes)` give float32,
    and share the memory of a float32 array. `Tensor(tensor)` is a view with the same dtype.
    """

    __slots__ = ("__weakref__", "_array", "_leaf", "_node", "_sharers")
    __array_priority__ = 1000  # so that `array + tensor` is a tensor

    _array: Array
    _node: tape.Node | tape.Leaf | None  # None unless it requires a gradient
    _leaf: tape.Leaf | None  # holds .grad, also while requires_grad is off
    _sharers: layout.Sharers | None  # unset unless it shares private memory

    def __new__(cls, *args: Any, **options: Any) -> Any:
        if cls is not Tensor:
            return object.__new__(cls)
        of_tensor = len(args) == 1 and isinstance(args[0], Tensor)  # which gives a `View`
        return creation.TensorType(args[0].dtype if of_tensor else dtypes.float32)(*args, **options)

    def __init__(self, *args: Any, device: Any = None) -> None:
        if builtins.type(self) not in (Tensor, tensors.View):  # `__new__` has completed those
            made = Tensor(*args, device=device)
            self._array, self._node, self._leaf = layout.expose(made), made._node, None

    # Shape and type

    @property
    def shape(self) -> Size:
        return Size(self._array.shape)

    @property
    def ndim(self) -> builtins.int:
        return self._array.ndim

    @property
    def dtype(self) -> dtypes.DType:
        return self._array.dtype

    @overload
    def size(self) -> Size: ...
    @overload
    def size(self, dim: builtins.int) -> builtins.int: ...
    def size(self, dim: builtins.int | None = None) -> Size | builtins.int:
        """Return the shape, or the size of one dimension."""
        shape = self._array.shape
        if dim is None:
            return Size(shape)
        if not -len(shape) <= dim < len(shape):
            raise IndexError(f"dim is {dim}, but the tensor has shape {shape}")
        return shape[dim]

    def dim(self) -> builtins.int:
        return self._array.ndim

    def numel(self) -> builtins.int:
        return self._array.size

    def element_size(self) -> builtins.int:
        return self._array.itemsize

    def is_floating_point(self) -> builtins.bool:
        return self._array.dtype.kind == "f"

    @overload
    def stride(self) -> tuple[builtins.int, ...]: ...
    @overload
    def stride(self, dim: builtins.int) -> builtins.int: ...
    def stride(self, dim: builtins.int | None = None) -> Any:
        """Return how many elements apart neighbours are, along each dimension or along one."""
        array = layout.apparent(self)
        strides = tuple([stride // array.itemsize for stride in array.strides])
        return strides if dim is None else strides[shapes.axis_of(dim, array.ndim)]

    def to(
        self,
        *args: Any,
        dtype: Any = None,
        device: Any = None,
        non_blocking: builtins.bool = False,
        copy: builtins.bool = False,
        memory_format: layout.memory_format | None = None,
    ) -> Tensor:
        """Cast to a dtype, or to another tensor's. The only device is "cpu"."""
        dtype = creation.requested_dtype(args, dtype, device)
        result = self if dtype is None else shapes.cast(self, dtype)
        if memory_format not in (None, layout.memory_format.preserve_format):
            result = result.contiguous(memory_format=memory_format)
        return self.clone(memory_format=memory_format) if copy and result is self else result

    def type(self, dtype: Any = None, non_blocking: builtins.bool = False) -> Any:
        """Return a name such as "torch.LongTensor", or cast to a name, constructor or dtype."""
        if dtype is None:
            return dtypes.type_name(self.dtype)
        if isinstance(dtype, str):
            dtype = dtypes.of_type_name(dtype)
        return self.to(dtype=dtype.dtype if isinstance(dtype, creation.TensorType) else dtype)

    def cpu(self) -> Self:
        return self

    # Autograd

    @property
    def requires_grad(self) -> builtins.bool:
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, wanted: builtins.bool) -> None:
        if isinstance(self._node, tape.Node):
            if not wanted:
                raise RuntimeError("requires_grad can be turned off only on a leaf; use detach()")
        elif wanted and self._array.dtype.kind != "f":
            raise TypeError(f"only floats can require a gradient, not {self._array.dtype}")
        elif builtins.bool(wanted) != (self._node is not None):
            leaf = self._own_leaf()
            self._node, leaf.frozen = leaf if wanted else None, not wanted
            leaf.dropped = tape.last_write

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    def _own_leaf(self) -> tape.Leaf:
        if self._leaf is None:
            self._leaf = tape.Leaf()
        return self._leaf

    @property
    def is_leaf(self) -> builtins.bool:
        return not isinstance(self._node, tape.Node)

    @property
    def grad_fn(self) -> tape.Node | None:
        return self._node if isinstance(self._node, tape.Node) else None

    @property
    def grad(self) -> Tensor | None:
        """The gradient that `backward` left. Reading an embedding's makes it dense."""
        leaf = self._leaf
        if leaf is None or leaf.grad is None:
            return None
        if not isinstance(leaf.grad, Tensor):
            array = leaf.grad.dense() if isinstance(leaf.grad, RowGradient) else leaf.grad
            if array.shape != self._array.shape and array.size == self._array.size:
                array = array.reshape(self._array.shape)  # from a graph older than a `squeeze_`
            leaf.grad = wrap(to_array(array, self._array.dtype))
        return leaf.grad

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is not None:
            value = creation.as_tensor(value, self._array.dtype)
            if value.shape != self.shape:
                raise ValueError(f"grad has shape {value.shape}, but the tensor has {self.shape}")
        (self._leaf or self._own_leaf()).grad = value

    def backward(
        self,
        gradient: Any = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
    ) -> None:
        """Add to `.grad` of every leaf the gradient of this tensor, weighted by `gradient`."""
        tape.accumulate(self._gradients(gradient, retain_graph, create_graph))

    def _gradients(
        self, gradient: Any, retain_graph: builtins.bool | None, create_graph: builtins.bool
    ) -> dict[tape.Leaf, Any]:
        node, array = self._node, self._array
        if node is None:
            raise RuntimeError("backward: this tensor depends on none that requires a gradient")
        if create_graph:
            raise ValueError("backward: create_graph (double backward) is not supported by fastcls")
        if gradient is not None:
            start = to_array(gradient, array.dtype)
            if start.shape != array.shape:
                raise ValueError(f"backward: gradient has shape {start.shape}, not {array.shape}")
        elif array.ndim == 0:
            start = memory.ONE[array.dtype]
        elif array.size == 1:
            start = np.ones_like(array)
        else:
            raise RuntimeError(f"backward: a tensor of shape {array.shape} needs a `gradient`")
        return tape.propagate(node, start, retain_graph)

    detach, detach_, set_ = aliasing.detach, aliasing.detach_, aliasing.set_

    @property
    def data(self) -> Tensor:
        array = self._array
        return aliasing.detach(self) if is_private(array) else wrap(array)

    @data.setter
    def data(self, value: Any) -> None:
        aliasing.set_data(self, value)

    # Leaving fastcls

    def item(self) -> Any:
        """Return the only element as a Python number."""
        if self._array.size != 1:
            raise ValueError(f"a tensor of shape {self._array.shape} is not one number")
        return self._array.item()

    def tolist(self) -> Any:
        return self._array.tolist()

    numpy, __array__, __dlpack__ = export.numpy, export.as_array, export.dlpack
    __repr__, __reduce__, __deepcopy__ = export.describe, export.reduce, export.deep_copy

    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]:
        return self._array.__dlpack_device__()

    def __bool__(self) -> builtins.bool:
        return builtins.bool(self.item())

    def __int__(self) -> builtins.int:
        return builtins.int(self.item())

    def __float__(self) -> builtins.float:
        return builtins.float(self.item())

    def __index__(self) -> builtins.int:
        if self._array.size != 1 or self._array.dtype.kind == "f":
            raise TypeError(f"only one integer is an index, not {self.dtype} of shape {self.shape}")
        return operator.index(self._array.item())

    def __len__(self) -> builtins.int:
        return len(self._array)

    def __iter__(self) -> Iterator[Tensor]:
        if self._node is not None and self._array.ndim:
            return iter(self.unbind())  # which records one node for all the rows
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> builtins.bool:
        return builtins.bool((self == value).any())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if self.ndim == 0 or spec else repr(self)

    # Methods that are functions too

    @property
    def T(self) -> Tensor:
        return aliasing.apply_view(reverse_axes, self)

    @property
    def mT(self) -> Tensor:
        return shapes.transpose(self, -2, -1)

    def expand_as(self, other: Tensor) -> Tensor:
        return shapes.expand(self, other._array.shape)

    def where(self, condition: Tensor, other: Any) -> Tensor:
        return elementwise.where(condition, self, other)

    def new(self, *args: Any) -> Tensor:
        """Return a tensor of this dtype, from data or from sizes."""
        return creation.TensorType(self.dtype)(*args)

    def squeeze_(self, dim: builtins.int | Sequence[builtins.int] | None = None) -> Tensor:
        return aliasing.reshape_("squeeze_", self, shapes.squeeze, dim)

    def unsqueeze_(self, dim: builtins.int) -> Tensor:
        return aliasing.reshape_("unsqueeze_", self, shapes.unsqueeze, dim)

    def __pos__(self) -> Self:
        return self

    register_hook, retain_grad = hooks.register_hook, hooks.retain_grad
    retains_grad = property(hooks.retains_grad)
    nelement, ndimension, type_as = numel, dim, to
    clone, contiguous, is_contiguous = shapes.clone, shapes.contiguous, layout.is_contiguous
    view, reshape, narrow = shapes.view, shapes.reshape, shapes.narrow
    view_as, reshape_as = shapes.view_as, shapes.reshape_as
    flatten, squeeze, unsqueeze = shapes.flatten, shapes.squeeze, shapes.unsqueeze
    permute, transpose, t = shapes.permute, shapes.transpose, shapes.t
    expand, repeat, flip = shapes.expand, shapes.repeat, shapes.flip
    split, chunk, unbind, unfold = shapes.split, shapes.chunk, shapes.unbind, shapes.unfold

    __getitem__, __setitem__ = indexing.getitem, indexing.setitem
    copy_ = fill_ = indexing.copy_
    zero_ = indexing.zero_
    gather, scatter, scatter_ = indexing.gather, indexing.scatter, indexing.scatter_
    index_select, nonzero = indexing.index_select, indexing.nonzero
    masked_select, masked_fill = indexing.masked_select, indexing.masked_fill
    masked_fill_ = in_place(indexing.masked_fill)

    add = __add__ = elementwise.add
    sub = __sub__ = elementwise.sub
    mul = __mul__ = __rmul__ = elementwise.mul
    div = __truediv__ = elementwise.div
    pow = __pow__ = elementwise.power
    remainder = __mod__ = elementwise.remainder
    floor_divide = __floordiv__ = elementwise.floor_divide
    matmul = __matmul__ = products.matmul
    neg = __neg__ = elementwise.neg
    abs = __abs__ = elementwise.absolute
    __radd__, __rsub__ = _reflected(elementwise.add), _reflected(elementwise.sub)
    __rtruediv__, __rpow__ = _reflected(elementwise.div), _reflected(elementwise.power)
    __rmod__, __rfloordiv__ = _reflected(remainder), _reflected(floor_divide)
    __rmatmul__ = _reflected(products.matmul)
    add_ = __iadd__ = updates.add_
    sub_ = __isub__ = updates.sub_
    mul_ = __imul__ = updates.mul_
    div_ = __itruediv__ = updates.div_
    pow_ = __ipow__ = in_place(elementwise.power)
    __imod__, __ifloordiv__ = in_place(remainder), in_place(floor_divide)
    dot, mm, bmm = products.dot, products.mm, products.bmm

    exp, expm1, log, log1p = elementwise.exp, elementwise.expm1, elementwise.log, elementwise.log1p
    sqrt, square, sin, cos = elementwise.sqrt, elementwise.square, elementwise.sin, elementwise.cos
    floor, ceil, round = elementwise.floor, elementwise.ceil, elementwise.rounded
    log10, trunc = elementwise.log10, elementwise.trunc
    sign, heaviside = elementwise.sign, elementwise.heaviside
    sigmoid, tanh, relu = elementwise.sigmoid, elementwise.tanh, elementwise.relu
    maximum, minimum = elementwise.maximum, elementwise.minimum
    clamp = clip = elementwise.clamp
    clamp_, abs_, neg_ = updates.clamp_, updates.abs_, updates.neg_
    relu_, sigmoid_, tanh_ = updates.relu_, updates.sigmoid_, updates.tanh_
    exp_, log_, sqrt_ = updates.exp_, updates.log_, updates.sqrt_

    eq, ne = comparisons.eq, comparisons.ne
    __eq__, __ne__, __hash__ = _equality(eq), _equality(ne), object.__hash__
    lt = __lt__ = comparisons.lt
    le = __le__ = comparisons.le
    gt = __gt__ = comparisons.gt
    ge = __ge__ = comparisons.ge
    __and__ = __rand__ = comparisons.bitwise_and
    __or__ = __ror__ = comparisons.bitwise_or
    __xor__ = __rxor__ = comparisons.bitwise_xor
    __iand__, __ior__, __ixor__ = in_place(__and__), in_place(__or__), in_place(__xor__)
    __invert__ = comparisons.bitwise_not
    logical_and, logical_or = comparisons.logical_and, comparisons.logical_or
    logical_xor, logical_not = comparisons.logical_xor, comparisons.logical_not
    isnan, isinf, isfinite = comparisons.isnan, comparisons.isinf, comparisons.isfinite
    equal, isclose, allclose = comparisons.equal, comparisons.isclose, comparisons.allclose

    sum, mean, var, std = reductions.sum, reductions.mean, reductions.var, reductions.std
    norm, logsumexp, cumsum = reductions.norm, reductions.logsumexp, reductions.cumsum
    prod, cumprod = reductions.prod, reductions.cumprod
    mode, quantile = order.mode, order.quantile
    softmax, log_softmax = reductions.softmax, reductions.log_softmax
    max, min, amax, amin = order.max, order.min, reductions.amax, reductions.amin
    argmax, argmin = order.argmax, order.argmin
    sort, argsort, topk = order.sort, order.argsort, order.topk
    all, any, count_nonzero = reductions.all, reductions.any, reductions.count_nonzero
    unique, bincount = order.unique, order.bincount

    diag, diagonal, median = shapes.diag, shapes.diagonal, order.median
    repeat_interleave, nan_to_num = composite.repeat_interleave, elementwise.nan_to_num
    clamp_min, clamp_max, log2 = composite.clamp_min, composite.clamp_max, elementwise.log2
    scatter_add, scatter_add_ = composite.scatter_add, in_place(composite.scatter_add)

    index_add, index_add_ = composite.index_add, in_place(composite.index_add)
    lerp, lerp_ = elementwise.lerp, updates.lerp_
    addcmul, addcmul_ = elementwise.addcmul, updates.addcmul_
    addcdiv, addcdiv_ = elementwise.addcdiv, updates.addcdiv_
    reciprocal, rsqrt, logit = elementwise.reciprocal, elementwise.rsqrt, elementwise.logit
    tile, roll, ravel = composite.tile, composite.roll, composite.ravel
    tril, triu, trace = composite.tril, composite.triu, composite.trace
    unflatten, outer, diff = shapes.unflatten, products.outer, composite.diff

    new_zeros, new_ones = creation.new(creation.zeros), creation.new(creation.ones)
    new_empty, new_full = creation.new(creation.empty), creation.new(creation.full)
    new_tensor = creation.new(creation.tensor)
    bernoulli_ = sampling.bernoulli_
    uniform_, normal_, random_ = sampling.uniform_, sampling.normal_, sampling.random_
    bernoulli, multinomial = sampling.bernoulli, sampling.multinomial

    float, double = _caster(np.float32), _caster(np.float64)
    long, int, short = _caster(np.int64), _caster(np.int32), _caster(np.int16)
    byte, bool = _caster(np.uint8), _caster(np.bool_)
    device, is_cuda, is_sparse = device(), False, False

    cuda = left_out("cuda", "fastcls runs on the CPU only")
    half = bfloat16 = left_out("half precision", "use float32 or float64")


def _restore(kind: type[Tensor], array: Array, requires_grad: bool) -> Tensor:
    tensor = object.__new__(kind)
    tensor._array, tensor._node, tensor._leaf = array, None, None
    return tensor.requires_grad_(requires_grad)
