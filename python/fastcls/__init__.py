"""Neural classifiers on a CPU, with PyTorch's names and results: `import fastcls as torch`."""

import importlib as _importlib
import math as _math
import typing as _typing

import numpy as _np

from fastcls import _core, autograd, linalg
from fastcls.compat import (
    accelerator,
    amp,
    backends,
    compile,
    cpu,
    cuda,
    get_default_device,
    set_default_device,
    use_deterministic_algorithms,
)
from fastcls.mixed_precision import (
    autocast,
    get_autocast_dtype,
    get_float32_matmul_precision,
    is_autocast_cpu_enabled,
    is_autocast_enabled,
    set_float32_matmul_precision,
)
from fastcls.runtime import config, empty_cache, get_num_threads, set_num_threads, show_config
from fastcls.tensors import Tensor
from fastcls.tensors import creation as _creation
from fastcls.tensors import elementwise as _elementwise
from fastcls.tensors import generator as random
from fastcls.tensors.comparisons import (
    allclose,
    eq,
    equal,
    ge,
    gt,
    isclose,
    isfinite,
    isin,
    isinf,
    isnan,
    le,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    lt,
    ne,
)
from fastcls.tensors.composite import (
    clamp_max,
    clamp_min,
    column_stack,
    diff,
    hstack,
    index_add,
    ravel,
    repeat_interleave,
    roll,
    scatter_add,
    tile,
    trace,
    tril,
    triu,
    vstack,
)
from fastcls.tensors.creation import (
    arange,
    as_tensor,
    empty,
    empty_like,
    eye,
    from_dlpack,
    from_numpy,
    full,
    full_like,
    is_tensor,
    linspace,
    meshgrid,
    ones,
    ones_like,
    tensor,
    zeros,
    zeros_like,
)
from fastcls.tensors.device import device
from fastcls.tensors.device import missing_name as _missing_name
from fastcls.tensors.distances import cdist
from fastcls.tensors.dtypes import bfloat16
from fastcls.tensors.einsum import einsum
from fastcls.tensors.elementwise import (
    add,
    addcdiv,
    addcmul,
    ceil,
    clamp,
    cos,
    div,
    exp,
    expm1,
    floor,
    floor_divide,
    heaviside,
    lerp,
    log,
    log1p,
    log2,
    log10,
    logit,
    maximum,
    minimum,
    mul,
    nan_to_num,
    neg,
    reciprocal,
    relu,
    remainder,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sqrt,
    square,
    sub,
    tanh,
    trunc,
    where,
)
from fastcls.tensors.generator import (
    Generator,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)
from fastcls.tensors.grad_mode import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
)
from fastcls.tensors.indexing import (
    gather,
    index_select,
    masked_fill,
    masked_select,
    nonzero,
    scatter,
)
from fastcls.tensors.layout import memory_format
from fastcls.tensors.order import (
    argmax,
    argmin,
    argsort,
    bincount,
    bucketize,
    max,
    median,
    min,
    mode,
    quantile,
    sort,
    topk,
    unique,
)
from fastcls.tensors.products import bmm, dot, matmul, mm, outer
from fastcls.tensors.reductions import (
    all,
    amax,
    amin,
    any,
    count_nonzero,
    cumprod,
    cumsum,
    log_softmax,
    logsumexp,
    mean,
    norm,
    prod,
    softmax,
    std,
    sum,
    var,
)
from fastcls.tensors.sampling import (
    bernoulli,
    multinomial,
    normal,
    rand,
    rand_like,
    randint,
    randint_like,
    randn,
    randn_like,
    randperm,
)
from fastcls.tensors.shapes import (
    Size,
    cat,
    chunk,
    clone,
    diag,
    diagonal,
    flatten,
    flip,
    narrow,
    permute,
    reshape,
    split,
    squeeze,
    stack,
    t,
    transpose,
    unbind,
    unflatten,
    unsqueeze,
)

if _typing.TYPE_CHECKING:  # see _LAZY
    from fastcls import nn, optim, utils
    from fastcls.estimators import SequenceClassifier as SequenceClassifier
    from fastcls.estimators import TabularClassifier as TabularClassifier
    from fastcls.estimators import TextClassifier as TextClassifier
    from fastcls.predictor import Predictor as Predictor
    from fastcls.serialization import load as load
    from fastcls.serialization import save as save
    from fastcls.training import fit as fit

__version__ = _core.version

abs, pow, round = _elementwise.absolute, _elementwise.power, _elementwise.rounded
concat = concatenate = cat
clip, numel = clamp, Tensor.numel
inf, nan, pi = _math.inf, _math.nan, _math.pi

dtype, finfo, iinfo = _np.dtype, _np.finfo, _np.iinfo
float16 = half = dtype("float16")  # only to compare with: no tensor has it
float32 = float = dtype("float32")
float64 = double = dtype("float64")
int64 = long = dtype("int64")
int32 = int = dtype("int32")
int16 = short = dtype("int16")
int8, uint8, bool = dtype("int8"), dtype("uint8"), dtype("bool")
uint16, uint32, uint64 = dtype("uint16"), dtype("uint32"), dtype("uint64")
FloatTensor, DoubleTensor = _creation.TensorType(float32), _creation.TensorType(float64)
LongTensor, IntTensor = _creation.TensorType(int64), _creation.TensorType(int32)
ByteTensor, BoolTensor = _creation.TensorType(uint8), _creation.TensorType(bool)
channels_last, contiguous_format = memory_format.channels_last, memory_format.contiguous_format
preserve_format = memory_format.preserve_format


def get_default_dtype() -> _np.dtype[_typing.Any]:
    """Return float32, the dtype that Python floats become."""
    return float32


# fmt: off
__all__ = [
    "BoolTensor",
    "ByteTensor",
    "DoubleTensor",
    "FloatTensor",
    "Generator",
    "IntTensor",
    "LongTensor",
    "Size",
    "Tensor",
    "abs",
    "accelerator",
    "add",
    "addcdiv",
    "addcmul",
    "all",
    "allclose",
    "amax",
    "amin",
    "amp",
    "any",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "as_tensor",
    "autocast",
    "autograd",
    "backends",
    "bernoulli",
    "bfloat16",
    "bincount",
    "bmm",
    "bool",
    "bucketize",
    "cat",
    "cdist",
    "ceil",
    "channels_last",
    "chunk",
    "clamp",
    "clamp_max",
    "clamp_min",
    "clip",
    "clone",
    "column_stack",
    "compile",
    "concat",
    "concatenate",
    "config",
    "contiguous_format",
    "cos",
    "count_nonzero",
    "cpu",
    "cuda",
    "cumprod",
    "cumsum",
    "default_generator",
    "device",
    "diag",
    "diagonal",
    "diff",
    "div",
    "dot",
    "double",
    "dtype",
    "einsum",
    "empty",
    "empty_cache",
    "empty_like",
    "enable_grad",
    "eq",
    "equal",
    "exp",
    "expm1",
    "eye",
    "finfo",
    "flatten",
    "flip",
    "float",
    "float16",
    "float32",
    "float64",
    "floor",
    "floor_divide",
    "from_dlpack",
    "from_numpy",
    "full",
    "full_like",
    "gather",
    "ge",
    "get_autocast_dtype",
    "get_default_device",
    "get_default_dtype",
    "get_float32_matmul_precision",
    "get_num_threads",
    "get_rng_state",
    "gt",
    "half",
    "heaviside",
    "hstack",
    "iinfo",
    "index_add",
    "index_select",
    "inf",
    "inference_mode",
    "initial_seed",
    "int",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_autocast_cpu_enabled",
    "is_autocast_enabled",
    "is_grad_enabled",
    "is_tensor",
    "isclose",
    "isfinite",
    "isin",
    "isinf",
    "isnan",
    "le",
    "lerp",
    "linalg",
    "linspace",
    "log",
    "log1p",
    "log2",
    "log10",
    "log_softmax",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "logit",
    "logsumexp",
    "long",
    "lt",
    "manual_seed",
    "masked_fill",
    "masked_select",
    "matmul",
    "max",
    "maximum",
    "mean",
    "median",
    "memory_format",
    "meshgrid",
    "min",
    "minimum",
    "mm",
    "mode",
    "mul",
    "multinomial",
    "nan",
    "nan_to_num",
    "narrow",
    "ne",
    "neg",
    "nn",
    "no_grad",
    "nonzero",
    "norm",
    "normal",
    "numel",
    "ones",
    "ones_like",
    "optim",
    "outer",
    "permute",
    "pi",
    "pow",
    "preserve_format",
    "prod",
    "quantile",
    "rand",
    "rand_like",
    "randint",
    "randint_like",
    "randn",
    "randn_like",
    "random",
    "randperm",
    "ravel",
    "reciprocal",
    "relu",
    "remainder",
    "repeat_interleave",
    "reshape",
    "roll",
    "round",
    "rsqrt",
    "scatter",
    "scatter_add",
    "seed",
    "set_default_device",
    "set_float32_matmul_precision",
    "set_grad_enabled",
    "set_num_threads",
    "set_rng_state",
    "short",
    "show_config",
    "sigmoid",
    "sign",
    "sin",
    "softmax",
    "sort",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "sub",
    "sum",
    "t",
    "tanh",
    "tensor",
    "tile",
    "topk",
    "trace",
    "transpose",
    "tril",
    "triu",
    "trunc",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unbind",
    "unflatten",
    "unique",
    "unsqueeze",
    "use_deterministic_algorithms",
    "utils",
    "var",
    "vstack",
    "where",
    "zeros",
    "zeros_like",
]
# fmt: on

# Names that are imported on first use, with the module that has each.
_LAZY = {
    "save": "serialization",
    "load": "serialization",
    "fit": "training",
    "Predictor": "predictor",
    "TabularClassifier": "estimators",
    "TextClassifier": "estimators",
    "SequenceClassifier": "estimators",
}
_LAZY_MODULES = (
    *("nn", "optim", "utils"),  # A process that only predicts needs none of these.
    *("distributed", "estimators", "interop", "preprocessing", "pretrained", "training"),
)


def __dir__() -> list[str]:
    return [*{*globals(), *__all__}]


def __getattr__(name: str) -> _typing.Any:
    if name in _LAZY:
        return getattr(_importlib.import_module(f"fastcls.{_LAZY[name]}"), name)
    if name in _LAZY_MODULES:
        return _importlib.import_module(f"fastcls.{name}")
    raise _missing_name(__name__, name)
