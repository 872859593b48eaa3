"""
The native kernels of fastcls, over NumPy arrays. Private: use fastcls.ops.
"""

from __future__ import annotations
import collections.abc
import numpy.typing
import typing

__all__: list[str] = [
    "NgramIndex",
    "activate",
    "activate_backward",
    "activate_in_place",
    "adadelta",
    "adagrad",
    "adam",
    "adamax",
    "add_slices",
    "addresses",
    "allocate",
    "allocate_channels_last",
    "argmax",
    "arrays_in",
    "assign",
    "attention",
    "attention_backward",
    "available_isas",
    "avg_pool",
    "avg_pool_backward",
    "batch_norm",
    "batch_norm_backward",
    "bin_columns",
    "boost_trees",
    "box_muller",
    "broadcast",
    "cell_statistics",
    "check_indices",
    "check_weights",
    "clone",
    "combine",
    "compiler",
    "concatenate",
    "convolution",
    "convolution_backward",
    "copy",
    "cross_cells",
    "cross_codes",
    "cross_entropy",
    "cross_scores",
    "dropout",
    "dropout_in_place",
    "dropout_linear",
    "dropout_linear_backward",
    "element_types",
    "empty_cache",
    "evaluate",
    "expand_table",
    "from_the_front",
    "full",
    "gather",
    "get_num_threads",
    "group_norm",
    "group_norm_backward",
    "grouped_linear",
    "grouped_linear_backward",
    "has_channels_innermost",
    "has_fast_bfloat16",
    "int8_linear",
    "int8_lookup",
    "int8_recurrent",
    "int8_sparse_linear",
    "is_private",
    "isa",
    "layer_norm",
    "layer_norm_backward",
    "linear",
    "linear_backward",
    "linear_cross_entropy",
    "logsumexp",
    "longest_float32_sum",
    "matmul",
    "max_pool",
    "max_pool_backward",
    "merge_rows",
    "mode",
    "most_argmax_columns",
    "muon",
    "nll_loss",
    "nll_loss_backward",
    "nonzero",
    "one_hot",
    "order",
    "out_of_fold_statistics",
    "pack_int8",
    "pack_weight",
    "packed_linear",
    "pad",
    "pad_backward",
    "permutation",
    "pointwise_loss",
    "pool",
    "pool_backward",
    "predict_trees",
    "prenormalize",
    "put_rows",
    "radam",
    "random_words",
    "recurrent",
    "recurrent_backward",
    "reduce",
    "rmsprop",
    "scan",
    "scatter",
    "search_sorted",
    "seed_twister",
    "select_isa",
    "set_num_threads",
    "sgd",
    "softmax",
    "softmax_backward",
    "sparse_descent",
    "sparse_product",
    "stack",
    "sum_of_squares",
    "take_rows",
    "take_slices",
    "tree_shapley",
    "triangle",
    "unfold",
    "unfold_backward",
    "uniform",
    "update",
    "version",
    "where",
    "window_view",
]

class NgramIndex:
    def __init__(
        self,
        keys: numpy.typing.NDArray[typing.Any],
        weights: numpy.typing.NDArray[typing.Any],
        tokenizer: typing.SupportsInt | typing.SupportsIndex,
        word_ngrams: tuple[
            typing.SupportsInt | typing.SupportsIndex, typing.SupportsInt | typing.SupportsIndex
        ]
        | None = (1, 2),
        char_ngrams: tuple[
            typing.SupportsInt | typing.SupportsIndex, typing.SupportsInt | typing.SupportsIndex
        ]
        | None = (2, 5),
        unknown_weight: typing.SupportsFloat | typing.SupportsIndex = 0,
        pivot: typing.SupportsFloat | typing.SupportsIndex = 0,
        key_bits: typing.SupportsInt | typing.SupportsIndex = 64,
    ) -> None: ...
    def add(
        self, keys: numpy.typing.NDArray[typing.Any], weights: numpy.typing.NDArray[typing.Any]
    ) -> bool: ...
    def count_new(
        self,
        texts: list[str],
        least: typing.SupportsInt | typing.SupportsIndex,
        most: typing.SupportsInt | typing.SupportsIndex,
    ) -> tuple[numpy.typing.NDArray[typing.Any], numpy.typing.NDArray[typing.Any]]: ...
    def spread(
        self,
        texts: list[str],
        ids: numpy.typing.NDArray[typing.Any],
        amounts: numpy.typing.NDArray[typing.Any],
        spans: numpy.typing.NDArray[typing.Any],
        starts: numpy.typing.NDArray[typing.Any],
        bounds: numpy.typing.NDArray[typing.Any],
    ) -> numpy.typing.NDArray[typing.Any]: ...
    def weigh(
        self, texts: list[str]
    ) -> tuple[
        numpy.typing.NDArray[typing.Any],
        numpy.typing.NDArray[typing.Any],
        numpy.typing.NDArray[typing.Any],
    ]: ...

class _Host:
    def __init__(
        self,
        tensor_type: type,
        to_dlpack: typing.Any,
        empty_strided: typing.Any,
        dtypes: typing.Any,
        thread_count: typing.Any,
    ) -> None: ...
    def array(self, tensor: typing.Any) -> numpy.typing.NDArray[typing.Any]: ...
    def call(
        self,
        function: typing.Any,
        arguments: typing.Any,
        options: typing.Any,
        alike: str,
        keep_subnormals: bool,
    ) -> typing.Any: ...
    def operator(
        self,
        floats: typing.Any,
        large: typing.Any,
        run: typing.Any,
        declined: typing.Any,
        original: typing.Any,
        alike: str,
    ) -> collections.abc.Callable[..., typing.Any]: ...
    def step(
        self,
        kernel: typing.Any,
        columns: list[typing.Any],
        steps: list[typing.Any],
        settings: tuple[typing.Any, ...],
    ) -> None: ...

def _bound_cpus() -> list[int]: ...
def _force_bfloat16(on: bool) -> None: ...
def _reckon(on: bool) -> None: ...
def _reckoned() -> tuple[int, float, float, float, float]: ...
def _set_memory_limit(bytes: typing.SupportsFloat | typing.SupportsIndex) -> None: ...
def activate(
    x: numpy.typing.NDArray[typing.Any],
    name: str,
    a: typing.SupportsFloat | typing.SupportsIndex,
    b: typing.SupportsFloat | typing.SupportsIndex,
    needs: collections.abc.Sequence[typing.Any],
) -> tuple[numpy.typing.NDArray[typing.Any], numpy.typing.NDArray[typing.Any]]: ...
def activate_backward(
    grad: numpy.typing.NDArray[typing.Any],
    saved: numpy.typing.NDArray[typing.Any],
    name: str,
    a: typing.SupportsFloat | typing.SupportsIndex,
    b: typing.SupportsFloat | typing.SupportsIndex,
) -> numpy.typing.NDArray[typing.Any]: ...
def activate_in_place(
    x: numpy.typing.NDArray[typing.Any],
    name: str,
    a: typing.SupportsFloat | typing.SupportsIndex,
    b: typing.SupportsFloat | typing.SupportsIndex,
    needs: collections.abc.Sequence[typing.Any],
) -> numpy.typing.NDArray[typing.Any]: ...
def adadelta(
    entries: list[typing.Any],
    lr: typing.SupportsFloat | typing.SupportsIndex,
    weight_decay: typing.SupportsFloat | typing.SupportsIndex,
    maximize: bool,
    rho: typing.SupportsFloat | typing.SupportsIndex,
    eps: typing.SupportsFloat | typing.SupportsIndex,
) -> None: ...
def adagrad(
    entries: list[typing.Any],
    lr: typing.SupportsFloat | typing.SupportsIndex,
    weight_decay: typing.SupportsFloat | typing.SupportsIndex,
    maximize: bool,
    lr_decay: typing.SupportsFloat | typing.SupportsIndex,
    eps: typing.SupportsFloat | typing.SupportsIndex,
) -> None: ...
def adam(
    entries: list[typing.Any],
    lr: typing.SupportsFloat | typing.SupportsIndex,
    weight_decay: typing.SupportsFloat | typing.SupportsIndex,
    maximize: bool,
    beta1: typing.SupportsFloat | typing.SupportsIndex,
    beta2: typing.SupportsFloat | typing.SupportsIndex,
    eps: typing.SupportsFloat | typing.SupportsIndex,
    amsgrad: bool,
    decoupled_decay: bool,
    lazy: bool,
) -> None: ...
def adamax(
    entries: list[typing.Any],
    lr: typing.SupportsFloat | typing.SupportsIndex,
    weight_decay: typing.SupportsFloat | typing.SupportsIndex,
    maximize: bool,
    beta1: typing.SupportsFloat | typing.SupportsIndex,
    beta2: typing.SupportsFloat | typing.SupportsIndex,
    eps: typing.SupportsFloat | typing.SupportsIndex,
) -> None: ...
def add_slices(
    slices: numpy.typing.NDArray[typing.Any],
    ids: numpy.typing.NDArray[typing.Any],
    size: typing.SupportsInt | typing.SupportsIndex,
) -> numpy.typing.NDArray[typing.Any]: ...
def addresses(x: numpy.typing.NDArray[typing.Any]) -> tuple[int, int, int]: ...
def allocate(
    shape: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    like: numpy.typing.NDArray[typing.Any],
    zeroed: bool,
) -> numpy.typing.NDArray[typing.Any]: ...
def allocate_channels_last(
    shape: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    like: numpy.typing.NDArray[typing.Any],
    zeroed: bool,
) -> numpy.typing.NDArray[typing.Any]: ...
def argmax(
    x: numpy.typing.NDArray[typing.Any], dim: typing.SupportsInt | typing.SupportsIndex, least: bool
) -> numpy.typing.NDArray[typing.Any]: ...
def arrays_in(data: typing.Any) -> list[numpy.typing.NDArray[typing.Any]]: ...
def assign(
    to: numpy.typing.NDArray[typing.Any], values: numpy.typing.NDArray[typing.Any]
) -> None: ...
def attention(
    query: numpy.typing.NDArray[typing.Any],
    key: numpy.typing.NDArray[typing.Any] | None,
    value: numpy.typing.NDArray[typing.Any] | None,
    mask: numpy.typing.NDArray[typing.Any] | None,
    lengths: numpy.typing.NDArray[typing.Any] | None,
    causal: bool,
    scale: typing.SupportsFloat | typing.SupportsIndex,
    dropout: typing.SupportsFloat | typing.SupportsIndex,
    seed: typing.SupportsInt | typing.SupportsIndex,
    key_mask: numpy.typing.NDArray[typing.Any] | None = None,
    bfloat16: bool = False,
) -> tuple[
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any],
]: ...
def attention_backward(
    grad: numpy.typing.NDArray[typing.Any],
    output: numpy.typing.NDArray[typing.Any],
    log_sum: numpy.typing.NDArray[typing.Any],
    log_sum_error: numpy.typing.NDArray[typing.Any] | None,
    mask_needs_grad: bool,
    query: numpy.typing.NDArray[typing.Any],
    key: numpy.typing.NDArray[typing.Any] | None,
    value: numpy.typing.NDArray[typing.Any] | None,
    mask: numpy.typing.NDArray[typing.Any] | None,
    lengths: numpy.typing.NDArray[typing.Any] | None,
    causal: bool,
    scale: typing.SupportsFloat | typing.SupportsIndex,
    dropout: typing.SupportsFloat | typing.SupportsIndex,
    seed: typing.SupportsInt | typing.SupportsIndex,
    key_mask: numpy.typing.NDArray[typing.Any] | None = None,
    bfloat16: bool = False,
) -> tuple[
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
]: ...
def available_isas() -> list[str]: ...
def avg_pool(
    x: numpy.typing.NDArray[typing.Any],
    windows: tuple[typing.Any, ...],
    count_include_pad: bool,
    divisor_override: typing.SupportsInt | typing.SupportsIndex | None,
) -> tuple[numpy.typing.NDArray[typing.Any], bool]: ...
def avg_pool_backward(
    grad: numpy.typing.NDArray[typing.Any],
    shape: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    channels_last: bool,
    windows: tuple[typing.Any, ...],
    count_include_pad: bool,
    divisor_override: typing.SupportsInt | typing.SupportsIndex | None,
) -> numpy.typing.NDArray[typing.Any]: ...
def batch_norm(
    x: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any] | None,
    bias: numpy.typing.NDArray[typing.Any] | None,
    running_mean: numpy.typing.NDArray[typing.Any] | None,
    running_var: numpy.typing.NDArray[typing.Any] | None,
    training: bool,
    momentum: typing.SupportsFloat | typing.SupportsIndex,
    eps: typing.SupportsFloat | typing.SupportsIndex,
    relu: bool,
) -> tuple[
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any],
]: ...
def batch_norm_backward(
    grad: numpy.typing.NDArray[typing.Any],
    x: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any] | None,
    bias: numpy.typing.NDArray[typing.Any] | None,
    mean: numpy.typing.NDArray[typing.Any],
    inverse_deviation: numpy.typing.NDArray[typing.Any],
    training: bool,
    relu: bool,
    needs: collections.abc.Sequence[typing.Any],
) -> tuple[
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
]: ...
def bin_columns(
    x: numpy.typing.NDArray[typing.Any], edges: numpy.typing.NDArray[typing.Any]
) -> numpy.typing.NDArray[typing.Any]: ...
def boost_trees(
    bins: numpy.typing.NDArray[typing.Any],
    numbers: typing.SupportsInt | typing.SupportsIndex,
    targets: numpy.typing.NDArray[typing.Any],
    softmax: bool,
    weights: numpy.typing.NDArray[typing.Any],
    logits: numpy.typing.NDArray[typing.Any],
    trees: typing.SupportsInt | typing.SupportsIndex,
    splits: typing.SupportsInt | typing.SupportsIndex,
    rate: typing.SupportsFloat | typing.SupportsIndex,
    l2: typing.SupportsFloat | typing.SupportsIndex,
    sample: typing.SupportsFloat | typing.SupportsIndex,
    columns: typing.SupportsInt | typing.SupportsIndex,
    coarsening: typing.SupportsInt | typing.SupportsIndex,
    noise: typing.SupportsFloat | typing.SupportsIndex,
    seed: typing.SupportsInt | typing.SupportsIndex,
) -> tuple[
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any],
]: ...
def box_muller(
    out: numpy.typing.NDArray[typing.Any],
    mean: typing.SupportsFloat | typing.SupportsIndex,
    deviation: typing.SupportsFloat | typing.SupportsIndex,
) -> None: ...
def broadcast(
    x: numpy.typing.NDArray[typing.Any],
    shape: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
) -> numpy.typing.NDArray[typing.Any]: ...
def cell_statistics(
    cells: numpy.typing.NDArray[typing.Any],
    counts: numpy.typing.NDArray[typing.Any],
    shares: numpy.typing.NDArray[typing.Any],
) -> numpy.typing.NDArray[typing.Any]: ...
def check_indices(
    operation: str,
    index: numpy.typing.NDArray[typing.Any],
    size: typing.SupportsInt | typing.SupportsIndex,
) -> None: ...
def check_weights(
    weights: numpy.typing.NDArray[typing.Any],
    samples: typing.SupportsInt | typing.SupportsIndex,
    least: typing.SupportsInt | typing.SupportsIndex,
) -> None: ...
def clone(
    x: numpy.typing.NDArray[typing.Any], like: numpy.typing.NDArray[typing.Any]
) -> numpy.typing.NDArray[typing.Any]: ...
def combine(
    function: str,
    a: numpy.typing.NDArray[typing.Any],
    b: numpy.typing.NDArray[typing.Any],
    out: numpy.typing.NDArray[typing.Any] | None,
) -> numpy.typing.NDArray[typing.Any]: ...
def concatenate(
    parts: collections.abc.Sequence[numpy.typing.NDArray[typing.Any]],
    dim: typing.SupportsInt | typing.SupportsIndex,
) -> numpy.typing.NDArray[typing.Any]: ...
def convolution(
    x: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any],
    bias: numpy.typing.NDArray[typing.Any] | None,
    stride: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    padding: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    dilation: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    groups: typing.SupportsInt | typing.SupportsIndex,
    activation: str,
    row_major: bool,
    algorithm: str = "fastest",
    bfloat16: bool = False,
) -> numpy.typing.NDArray[typing.Any]: ...
def convolution_backward(
    grad: numpy.typing.NDArray[typing.Any],
    x: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any],
    stride: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    padding: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    dilation: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    groups: typing.SupportsInt | typing.SupportsIndex,
    needs: collections.abc.Sequence[typing.Any],
    row_major: bool,
    algorithm: str = "fastest",
    bfloat16: bool = False,
) -> tuple[
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
]: ...
def copy(
    x: numpy.typing.NDArray[typing.Any], like: numpy.typing.NDArray[typing.Any]
) -> numpy.typing.NDArray[typing.Any]: ...
def cross_cells(
    codes: numpy.typing.NDArray[typing.Any],
    crosses: numpy.typing.NDArray[typing.Any],
    keys: numpy.typing.NDArray[typing.Any] | None = None,
    bounds: numpy.typing.NDArray[typing.Any] | None = None,
) -> numpy.typing.NDArray[typing.Any]: ...
def cross_codes(
    numbers: numpy.typing.NDArray[typing.Any],
    ids: numpy.typing.NDArray[typing.Any],
    columns: numpy.typing.NDArray[typing.Any],
    edges: numpy.typing.NDArray[typing.Any],
    levels: numpy.typing.NDArray[typing.Any],
) -> numpy.typing.NDArray[typing.Any]: ...
def cross_entropy(
    logits: numpy.typing.NDArray[typing.Any],
    target: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any] | None,
    ignore_index: typing.SupportsInt | typing.SupportsIndex,
    reduction: str,
    smoothing: typing.SupportsFloat | typing.SupportsIndex,
    needs: collections.abc.Sequence[typing.Any],
    in_planes: bool = False,
) -> tuple[
    numpy.typing.NDArray[typing.Any], float | None, numpy.typing.NDArray[typing.Any] | None
]: ...
def cross_scores(
    codes: numpy.typing.NDArray[typing.Any],
    crosses: numpy.typing.NDArray[typing.Any],
    residuals: numpy.typing.NDArray[typing.Any],
) -> numpy.typing.NDArray[typing.Any]: ...
def dropout(
    x: numpy.typing.NDArray[typing.Any],
    p: typing.SupportsFloat | typing.SupportsIndex,
    seed: typing.SupportsInt | typing.SupportsIndex,
) -> numpy.typing.NDArray[typing.Any]: ...
def dropout_in_place(
    x: numpy.typing.NDArray[typing.Any],
    p: typing.SupportsFloat | typing.SupportsIndex,
    seed: typing.SupportsInt | typing.SupportsIndex,
) -> None: ...
def dropout_linear(
    x: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any],
    bias: numpy.typing.NDArray[typing.Any] | None,
    residual: numpy.typing.NDArray[typing.Any] | None,
    activation: str,
    p: typing.SupportsFloat | typing.SupportsIndex,
    seed: typing.SupportsInt | typing.SupportsIndex,
    needs: collections.abc.Sequence[typing.Any],
    bfloat16: bool = False,
) -> tuple[numpy.typing.NDArray[typing.Any], numpy.typing.NDArray[typing.Any] | None]: ...
def dropout_linear_backward(
    grad: numpy.typing.NDArray[typing.Any],
    x: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any],
    kept: numpy.typing.NDArray[typing.Any] | None,
    activation: str,
    p: typing.SupportsFloat | typing.SupportsIndex,
    seed: typing.SupportsInt | typing.SupportsIndex,
    needs: collections.abc.Sequence[typing.Any],
    bfloat16: bool = False,
) -> tuple[
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
]: ...
def element_types(data: typing.Any) -> tuple[typing.Any, ...]: ...
def empty_cache() -> None: ...
def evaluate(
    function: str,
    a: numpy.typing.NDArray[typing.Any],
    b: numpy.typing.NDArray[typing.Any] | None = None,
    c: numpy.typing.NDArray[typing.Any] | None = None,
    d: numpy.typing.NDArray[typing.Any] | None = None,
) -> numpy.typing.NDArray[typing.Any]: ...
def expand_table(
    numbers: numpy.typing.NDArray[typing.Any],
    ids: numpy.typing.NDArray[typing.Any],
    places: numpy.typing.NDArray[typing.Any],
    hot: typing.SupportsInt | typing.SupportsIndex,
    ramps: numpy.typing.NDArray[typing.Any] | None = None,
    bounds: numpy.typing.NDArray[typing.Any] | None = None,
    curved: numpy.typing.NDArray[typing.Any] | None = None,
    knots: numpy.typing.NDArray[typing.Any] | None = None,
    heights: numpy.typing.NDArray[typing.Any] | None = None,
    limit: typing.SupportsFloat | typing.SupportsIndex = 3.0,
) -> numpy.typing.NDArray[typing.Any]: ...
def from_the_front(
    index: numpy.typing.NDArray[typing.Any], size: typing.SupportsInt | typing.SupportsIndex
) -> numpy.typing.NDArray[typing.Any]: ...
def full(
    shape: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    value: numpy.typing.NDArray[typing.Any],
) -> numpy.typing.NDArray[typing.Any]: ...
def gather(
    x: numpy.typing.NDArray[typing.Any],
    dim: typing.SupportsInt | typing.SupportsIndex,
    index: numpy.typing.NDArray[typing.Any],
) -> numpy.typing.NDArray[typing.Any]: ...
def get_num_threads() -> int: ...
def group_norm(
    x: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any] | None,
    bias: numpy.typing.NDArray[typing.Any] | None,
    groups: typing.SupportsInt | typing.SupportsIndex,
    eps: typing.SupportsFloat | typing.SupportsIndex,
) -> tuple[
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any],
]: ...
def group_norm_backward(
    grad: numpy.typing.NDArray[typing.Any],
    x: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any] | None,
    mean: numpy.typing.NDArray[typing.Any],
    inverse_deviation: numpy.typing.NDArray[typing.Any],
    groups: typing.SupportsInt | typing.SupportsIndex,
    needs: collections.abc.Sequence[typing.Any],
) -> tuple[
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
]: ...
def grouped_linear(
    x: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any],
    bias: numpy.typing.NDArray[typing.Any],
    relu: bool,
    dropout: typing.SupportsFloat | typing.SupportsIndex,
    seed: typing.SupportsInt | typing.SupportsIndex,
) -> numpy.typing.NDArray[typing.Any]: ...
def grouped_linear_backward(
    grad: numpy.typing.NDArray[typing.Any],
    x: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any],
    y: numpy.typing.NDArray[typing.Any] | None,
    dropout: typing.SupportsFloat | typing.SupportsIndex,
    lasso: typing.SupportsFloat | typing.SupportsIndex,
    need_x: bool,
) -> tuple[
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any],
]: ...
def has_channels_innermost(x: numpy.typing.NDArray[typing.Any]) -> bool: ...
def has_fast_bfloat16() -> bool: ...
def int8_linear(
    x: numpy.typing.NDArray[typing.Any],
    packed: numpy.typing.NDArray[typing.Any],
    scales: numpy.typing.NDArray[typing.Any],
    bias: numpy.typing.NDArray[typing.Any],
    smoothing: numpy.typing.NDArray[typing.Any] | None,
    activation: str,
    residual: numpy.typing.NDArray[typing.Any] | None,
    norm: numpy.typing.NDArray[typing.Any] | None,
    eps: typing.SupportsFloat | typing.SupportsIndex,
) -> numpy.typing.NDArray[typing.Any]: ...
def int8_lookup(
    table: numpy.typing.NDArray[typing.Any],
    scales: numpy.typing.NDArray[typing.Any],
    ids: numpy.typing.NDArray[typing.Any],
    width: typing.SupportsInt | typing.SupportsIndex,
) -> numpy.typing.NDArray[typing.Any]: ...
def int8_recurrent(
    cell: str,
    x: numpy.typing.NDArray[typing.Any],
    batch_sizes: numpy.typing.NDArray[typing.Any],
    packed_ih: numpy.typing.NDArray[typing.Any],
    scales_ih: numpy.typing.NDArray[typing.Any],
    bias_ih: numpy.typing.NDArray[typing.Any],
    packed_hh: numpy.typing.NDArray[typing.Any],
    scales_hh: numpy.typing.NDArray[typing.Any],
    bias_hh: numpy.typing.NDArray[typing.Any],
) -> numpy.typing.NDArray[typing.Any]: ...
def int8_sparse_linear(
    table: numpy.typing.NDArray[typing.Any],
    scales: numpy.typing.NDArray[typing.Any],
    bias: numpy.typing.NDArray[typing.Any],
    ids: numpy.typing.NDArray[typing.Any],
    values: numpy.typing.NDArray[typing.Any],
    spans: numpy.typing.NDArray[typing.Any],
) -> numpy.typing.NDArray[typing.Any]: ...
def is_private(x: typing.Any) -> bool: ...
def isa() -> str: ...
def layer_norm(
    x: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any] | None,
    bias: numpy.typing.NDArray[typing.Any] | None,
    eps: typing.SupportsFloat | typing.SupportsIndex,
) -> tuple[
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any],
]: ...
def layer_norm_backward(
    grad: numpy.typing.NDArray[typing.Any],
    x: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any] | None,
    mean: numpy.typing.NDArray[typing.Any],
    inverse_deviation: numpy.typing.NDArray[typing.Any],
    needs: collections.abc.Sequence[typing.Any],
) -> tuple[
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
]: ...
def linear(
    x: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any],
    bias: numpy.typing.NDArray[typing.Any] | None,
    activation: str,
    bfloat16: bool = False,
) -> numpy.typing.NDArray[typing.Any]: ...
def linear_backward(
    grad: numpy.typing.NDArray[typing.Any],
    x: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any],
    y: numpy.typing.NDArray[typing.Any] | None,
    activation: str,
    needs: collections.abc.Sequence[typing.Any],
    bfloat16: bool = False,
) -> tuple[
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
]: ...
def linear_cross_entropy(
    x: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any],
    bias: numpy.typing.NDArray[typing.Any] | None,
    target: numpy.typing.NDArray[typing.Any],
    class_weight: numpy.typing.NDArray[typing.Any] | None,
    ignore_index: typing.SupportsInt | typing.SupportsIndex,
    reduction: str,
    smoothing: typing.SupportsFloat | typing.SupportsIndex,
    row_scale: numpy.typing.NDArray[typing.Any] | None,
    needs: collections.abc.Sequence[typing.Any],
    bfloat16: bool = False,
) -> tuple[
    numpy.typing.NDArray[typing.Any],
    float | None,
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
]: ...
def logsumexp(
    x: numpy.typing.NDArray[typing.Any], dim: typing.SupportsInt | typing.SupportsIndex
) -> numpy.typing.NDArray[typing.Any]: ...
def matmul(
    a: numpy.typing.NDArray[typing.Any], b: numpy.typing.NDArray[typing.Any], bfloat16: bool = False
) -> numpy.typing.NDArray[typing.Any]: ...
def max_pool(
    x: numpy.typing.NDArray[typing.Any], windows: tuple[typing.Any, ...], keep: str
) -> tuple[numpy.typing.NDArray[typing.Any], numpy.typing.NDArray[typing.Any] | None, bool]: ...
def max_pool_backward(
    grad: numpy.typing.NDArray[typing.Any],
    positions: numpy.typing.NDArray[typing.Any],
    shape: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    channels_last: bool,
    windows: tuple[typing.Any, ...],
) -> numpy.typing.NDArray[typing.Any]: ...
def merge_rows(
    ids: numpy.typing.NDArray[typing.Any],
    grad: numpy.typing.NDArray[typing.Any],
    rows: typing.SupportsInt | typing.SupportsIndex,
    padding: typing.SupportsInt | typing.SupportsIndex,
) -> tuple[numpy.typing.NDArray[typing.Any], numpy.typing.NDArray[typing.Any]]: ...
def mode(
    x: numpy.typing.NDArray[typing.Any], dim: typing.SupportsInt | typing.SupportsIndex
) -> numpy.typing.NDArray[typing.Any]: ...
def muon(
    parameter: numpy.typing.NDArray[typing.Any],
    grad: numpy.typing.NDArray[typing.Any],
    momentum_buffer: numpy.typing.NDArray[typing.Any],
    lr: typing.SupportsFloat | typing.SupportsIndex,
    decay: typing.SupportsFloat | typing.SupportsIndex,
    momentum: typing.SupportsFloat | typing.SupportsIndex,
    nesterov: bool,
    coefficients: typing.Annotated[
        collections.abc.Sequence[typing.SupportsFloat | typing.SupportsIndex], "FixedSize(3)"
    ],
    steps: typing.SupportsInt | typing.SupportsIndex,
    eps: typing.SupportsFloat | typing.SupportsIndex,
) -> None: ...
def nll_loss(
    input: numpy.typing.NDArray[typing.Any],
    target: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any] | None,
    ignore_index: typing.SupportsInt | typing.SupportsIndex,
    reduction: str,
) -> tuple[numpy.typing.NDArray[typing.Any], float | None]: ...
def nll_loss_backward(
    grad: numpy.typing.NDArray[typing.Any],
    divisor: typing.SupportsFloat | typing.SupportsIndex | None,
    shape: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    target: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any] | None,
    ignore_index: typing.SupportsInt | typing.SupportsIndex,
) -> numpy.typing.NDArray[typing.Any]: ...
def nonzero(mask: numpy.typing.NDArray[typing.Any]) -> numpy.typing.NDArray[typing.Any]: ...
def one_hot(
    labels: numpy.typing.NDArray[typing.Any],
    classes: typing.SupportsInt | typing.SupportsIndex,
    one: numpy.typing.NDArray[typing.Any],
) -> numpy.typing.NDArray[typing.Any]: ...
def order(
    x: numpy.typing.NDArray[typing.Any],
    dim: typing.SupportsInt | typing.SupportsIndex,
    first: typing.SupportsInt | typing.SupportsIndex,
    count: typing.SupportsInt | typing.SupportsIndex,
    descending: bool,
) -> numpy.typing.NDArray[typing.Any]: ...
def out_of_fold_statistics(
    cells: numpy.typing.NDArray[typing.Any],
    bounds: numpy.typing.NDArray[typing.Any],
    folds: numpy.typing.NDArray[typing.Any],
    fold_count: typing.SupportsInt | typing.SupportsIndex,
    least: typing.SupportsInt | typing.SupportsIndex,
    columns: numpy.typing.NDArray[typing.Any],
    weights: numpy.typing.NDArray[typing.Any] | None,
    shares: numpy.typing.NDArray[typing.Any],
) -> tuple[
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any],
]: ...
def pack_int8(weight: numpy.typing.NDArray[typing.Any]) -> numpy.typing.NDArray[typing.Any]: ...
def pack_weight(
    weight: numpy.typing.NDArray[typing.Any], bfloat16: bool = False
) -> numpy.typing.NDArray[typing.Any]: ...
def packed_linear(
    x: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any],
    packed: numpy.typing.NDArray[typing.Any] | None,
    bias: numpy.typing.NDArray[typing.Any] | None,
    residual: numpy.typing.NDArray[typing.Any] | None,
    activation: str,
    bfloat16: bool = False,
) -> numpy.typing.NDArray[typing.Any]: ...
def pad(
    x: numpy.typing.NDArray[typing.Any],
    amounts: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    mode: str,
    value: numpy.typing.NDArray[typing.Any],
) -> tuple[numpy.typing.NDArray[typing.Any], bool]: ...
def pad_backward(
    grad: numpy.typing.NDArray[typing.Any],
    amounts: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    mode: str,
    channels_last: bool,
) -> numpy.typing.NDArray[typing.Any]: ...
def permutation(draws: numpy.typing.NDArray[typing.Any]) -> numpy.typing.NDArray[typing.Any]: ...
def pointwise_loss(
    name: str,
    input: numpy.typing.NDArray[typing.Any],
    target: numpy.typing.NDArray[typing.Any],
    weight: numpy.typing.NDArray[typing.Any] | None,
    pos_weight: numpy.typing.NDArray[typing.Any] | None,
    reduction: str,
    needs: collections.abc.Sequence[typing.Any],
) -> tuple[
    numpy.typing.NDArray[typing.Any],
    float | None,
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
]: ...
def pool(
    table: numpy.typing.NDArray[typing.Any],
    ids: numpy.typing.NDArray[typing.Any],
    offsets: numpy.typing.NDArray[typing.Any],
    weights: numpy.typing.NDArray[typing.Any] | None,
    padding: typing.SupportsInt | typing.SupportsIndex,
    mode: str,
) -> numpy.typing.NDArray[typing.Any]: ...
def pool_backward(
    grad: numpy.typing.NDArray[typing.Any],
    table: numpy.typing.NDArray[typing.Any] | None,
    rows: typing.SupportsInt | typing.SupportsIndex,
    ids: numpy.typing.NDArray[typing.Any],
    offsets: numpy.typing.NDArray[typing.Any],
    weights: numpy.typing.NDArray[typing.Any] | None,
    padding: typing.SupportsInt | typing.SupportsIndex,
    mode: str,
    need_table: bool,
    need_weights: bool,
) -> tuple[
    tuple[numpy.typing.NDArray[typing.Any], numpy.typing.NDArray[typing.Any]] | None,
    numpy.typing.NDArray[typing.Any] | None,
]: ...
def predict_trees(
    x: numpy.typing.NDArray[typing.Any],
    numbers: typing.SupportsInt | typing.SupportsIndex,
    features: numpy.typing.NDArray[typing.Any],
    thresholds: numpy.typing.NDArray[typing.Any],
    children: numpy.typing.NDArray[typing.Any],
    leaves: numpy.typing.NDArray[typing.Any],
    binary: bool,
) -> numpy.typing.NDArray[typing.Any]: ...
def prenormalize(text: str, tokenizer: typing.SupportsInt | typing.SupportsIndex) -> str: ...
def put_rows(
    table: numpy.typing.NDArray[typing.Any],
    ids: numpy.typing.NDArray[typing.Any],
    rows: numpy.typing.NDArray[typing.Any],
) -> None: ...
def radam(
    entries: list[typing.Any],
    lr: typing.SupportsFloat | typing.SupportsIndex,
    weight_decay: typing.SupportsFloat | typing.SupportsIndex,
    maximize: bool,
    beta1: typing.SupportsFloat | typing.SupportsIndex,
    beta2: typing.SupportsFloat | typing.SupportsIndex,
    eps: typing.SupportsFloat | typing.SupportsIndex,
    decoupled_decay: bool,
) -> None: ...
def random_words(
    state: numpy.typing.NDArray[typing.Any], count: typing.SupportsInt | typing.SupportsIndex
) -> numpy.typing.NDArray[typing.Any]: ...
def recurrent(
    cell: str,
    x: numpy.typing.NDArray[typing.Any],
    batch_sizes: numpy.typing.NDArray[typing.Any] | None,
    h0: numpy.typing.NDArray[typing.Any] | None,
    c0: numpy.typing.NDArray[typing.Any] | None,
    parameters: collections.abc.Sequence[numpy.typing.NDArray[typing.Any] | None],
    keep_trace: bool,
    bfloat16: bool = False,
) -> tuple[
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any],
    numpy.typing.NDArray[typing.Any] | None,
    numpy.typing.NDArray[typing.Any] | None,
]: ...
def recurrent_backward(
    cell: str,
    x: numpy.typing.NDArray[typing.Any],
    batch_sizes: numpy.typing.NDArray[typing.Any] | None,
    parameters: collections.abc.Sequence[numpy.typing.NDArray[typing.Any] | None],
    trace: numpy.typing.NDArray[typing.Any],
    grad_y: numpy.typing.NDArray[typing.Any] | None,
    grad_h: numpy.typing.NDArray[typing.Any] | None,
    grad_c: numpy.typing.NDArray[typing.Any] | None,
    needs: collections.abc.Sequence[typing.Any],
    bfloat16: bool = False,
) -> list[numpy.typing.NDArray[typing.Any] | None]: ...
def reduce(
    fold: str,
    x: numpy.typing.NDArray[typing.Any],
    first: typing.SupportsInt | typing.SupportsIndex,
    last: typing.SupportsInt | typing.SupportsIndex,
    shape: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    divisor: typing.SupportsFloat | typing.SupportsIndex,
) -> numpy.typing.NDArray[typing.Any]: ...
def rmsprop(
    entries: list[typing.Any],
    lr: typing.SupportsFloat | typing.SupportsIndex,
    weight_decay: typing.SupportsFloat | typing.SupportsIndex,
    maximize: bool,
    alpha: typing.SupportsFloat | typing.SupportsIndex,
    eps: typing.SupportsFloat | typing.SupportsIndex,
    momentum: typing.SupportsFloat | typing.SupportsIndex,
    centered: bool,
) -> None: ...
def scan(
    x: numpy.typing.NDArray[typing.Any],
    dim: typing.SupportsInt | typing.SupportsIndex,
    product: bool,
    backwards: bool,
) -> numpy.typing.NDArray[typing.Any]: ...
def scatter(
    out: numpy.typing.NDArray[typing.Any],
    dim: typing.SupportsInt | typing.SupportsIndex,
    index: numpy.typing.NDArray[typing.Any],
    source: numpy.typing.NDArray[typing.Any],
    add: bool,
) -> None: ...
def search_sorted(
    edges: numpy.typing.NDArray[typing.Any], values: numpy.typing.NDArray[typing.Any], right: bool
) -> numpy.typing.NDArray[typing.Any]: ...
def seed_twister(
    state: numpy.typing.NDArray[typing.Any], seed: typing.SupportsInt | typing.SupportsIndex
) -> None: ...
def select_isa(name: str) -> None: ...
def set_num_threads(count: typing.SupportsInt | typing.SupportsIndex) -> None: ...
def sgd(
    entries: list[typing.Any],
    lr: typing.SupportsFloat | typing.SupportsIndex,
    weight_decay: typing.SupportsFloat | typing.SupportsIndex,
    maximize: bool,
    momentum: typing.SupportsFloat | typing.SupportsIndex,
    dampening: typing.SupportsFloat | typing.SupportsIndex,
    nesterov: bool,
) -> None: ...
def softmax(
    x: numpy.typing.NDArray[typing.Any], dim: typing.SupportsInt | typing.SupportsIndex, log: bool
) -> numpy.typing.NDArray[typing.Any]: ...
def softmax_backward(
    grad: numpy.typing.NDArray[typing.Any],
    y: numpy.typing.NDArray[typing.Any],
    dim: typing.SupportsInt | typing.SupportsIndex,
    log: bool,
) -> numpy.typing.NDArray[typing.Any]: ...
def sparse_descent(
    table: numpy.typing.NDArray[typing.Any],
    ids: numpy.typing.NDArray[typing.Any],
    values: numpy.typing.NDArray[typing.Any],
    spans: numpy.typing.NDArray[typing.Any],
    grad: numpy.typing.NDArray[typing.Any],
    rate: typing.SupportsFloat | typing.SupportsIndex,
    gain: typing.SupportsFloat | typing.SupportsIndex = 0,
) -> None: ...
def sparse_product(
    table: numpy.typing.NDArray[typing.Any],
    ids: numpy.typing.NDArray[typing.Any],
    values: numpy.typing.NDArray[typing.Any],
    spans: numpy.typing.NDArray[typing.Any],
) -> numpy.typing.NDArray[typing.Any]: ...
def stack(
    parts: collections.abc.Sequence[numpy.typing.NDArray[typing.Any]],
    dim: typing.SupportsInt | typing.SupportsIndex,
) -> numpy.typing.NDArray[typing.Any]: ...
def sum_of_squares(arrays: collections.abc.Sequence[numpy.typing.NDArray[typing.Any]]) -> float: ...
def take_rows(
    operation: str, table: numpy.typing.NDArray[typing.Any], ids: numpy.typing.NDArray[typing.Any]
) -> numpy.typing.NDArray[typing.Any]: ...
def take_slices(
    x: numpy.typing.NDArray[typing.Any], ids: numpy.typing.NDArray[typing.Any]
) -> numpy.typing.NDArray[typing.Any]: ...
def tree_shapley(
    x: numpy.typing.NDArray[typing.Any],
    references: numpy.typing.NDArray[typing.Any],
    numbers: typing.SupportsInt | typing.SupportsIndex,
    features: numpy.typing.NDArray[typing.Any],
    thresholds: numpy.typing.NDArray[typing.Any],
    children: numpy.typing.NDArray[typing.Any],
    leaves: numpy.typing.NDArray[typing.Any],
    directions: numpy.typing.NDArray[typing.Any],
) -> numpy.typing.NDArray[typing.Any]: ...
def triangle(
    x: numpy.typing.NDArray[typing.Any],
    diagonal: typing.SupportsInt | typing.SupportsIndex,
    lower: bool,
) -> numpy.typing.NDArray[typing.Any]: ...
def unfold(
    x: numpy.typing.NDArray[typing.Any], windows: tuple[typing.Any, ...]
) -> numpy.typing.NDArray[typing.Any]: ...
def unfold_backward(
    grad: numpy.typing.NDArray[typing.Any],
    shape: collections.abc.Sequence[typing.SupportsInt | typing.SupportsIndex],
    windows: tuple[typing.Any, ...],
) -> numpy.typing.NDArray[typing.Any]: ...
def uniform(
    words: numpy.typing.NDArray[typing.Any],
    out: numpy.typing.NDArray[typing.Any],
    low: typing.SupportsFloat | typing.SupportsIndex,
    high: typing.SupportsFloat | typing.SupportsIndex,
) -> None: ...
def update(
    function: str,
    a: numpy.typing.NDArray[typing.Any],
    b: numpy.typing.NDArray[typing.Any] | None = None,
    c: numpy.typing.NDArray[typing.Any] | None = None,
    d: numpy.typing.NDArray[typing.Any] | None = None,
) -> numpy.typing.NDArray[typing.Any]: ...
def where(
    mask: numpy.typing.NDArray[typing.Any],
    a: numpy.typing.NDArray[typing.Any],
    b: numpy.typing.NDArray[typing.Any],
    out: numpy.typing.NDArray[typing.Any] | None,
) -> numpy.typing.NDArray[typing.Any]: ...
def window_view(
    x: numpy.typing.NDArray[typing.Any],
    dim: typing.SupportsInt | typing.SupportsIndex,
    size: typing.SupportsInt | typing.SupportsIndex,
    step: typing.SupportsInt | typing.SupportsIndex,
) -> numpy.typing.NDArray[typing.Any]: ...

compiler: str
longest_float32_sum: int = 256
most_argmax_columns: int = 16777216
version: str
