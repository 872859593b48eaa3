"""PyTorch's own samples of each routed operation, with routing off and on at every size.

By default each operation gets a few of its samples. FASTCLS_ALL_SAMPLES=1 runs all, in both
floating types, and again on strided inputs.
"""

import os
from functools import partial

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")  # which PyTorch's test utilities import

from routed import assert_same, outcome, routed  # noqa: E402

ALL = bool(os.environ.get("FASTCLS_ALL_SAMPLES"))
DTYPES = [torch.float32, torch.float64] if ALL else [torch.float32]
FUSED = "_scaled_dot_product_flash_attention_for_cpu"

# The name of an operation or a module in PyTorch's tables, and a route that its samples must take.
OPERATIONS = {
    "mm": "mm",
    "bmm": "bmm",
    "addmm": "addmm",
    "baddbmm": "baddbmm",
    "matmul": "mm",
    "einsum": "bmm",
    "softmax": "_softmax_backward_data",
    "native_batch_norm": "native_batch_norm",
    "native_layer_norm": "native_layer_norm",
    "nn.functional.linear": "addmm",
    "nn.functional.conv1d": "convolution_backward",
    "nn.functional.conv2d": "convolution_backward",
    "nn.functional.max_pool1d": "max_pool2d_with_indices_backward",
    "nn.functional.max_pool2d": "max_pool2d_with_indices_backward",
    "nn.functional.avg_pool1d": "avg_pool2d_backward",
    "nn.functional.avg_pool2d": "avg_pool2d_backward",
    "nn.functional.adaptive_avg_pool1d": "_adaptive_avg_pool2d_backward",
    "nn.functional.adaptive_avg_pool2d": "_adaptive_avg_pool2d_backward",
    "nn.functional.adaptive_max_pool1d": "adaptive_max_pool2d_backward",
    "nn.functional.adaptive_max_pool2d": "adaptive_max_pool2d_backward",
    "nn.functional.batch_norm": "native_batch_norm_backward",
    "nn.functional.instance_norm": "native_batch_norm_backward",
    "nn.functional.group_norm": "native_group_norm_backward",
    "nn.functional.layer_norm": "native_layer_norm_backward",
    "nn.functional.gelu": "gelu_backward",
    "nn.functional.dropout": "dropout",
    "nn.functional.scaled_dot_product_attention": f"{FUSED}_backward",
    "nn.functional.embedding": "embedding_dense_backward",
    "nn.functional.embedding_bag": "_embedding_bag_backward",
    "nn.functional.cross_entropy": "cross_entropy_loss",
    "nn.functional.binary_cross_entropy": "binary_cross_entropy",
    "nn.functional.binary_cross_entropy_with_logits": "binary_cross_entropy_with_logits",
    "nn.functional.mse_loss": "mse_loss",
    "nn.functional.l1_loss": "l1_loss",
}
MODULES = {
    "RNN": "rnn_tanh.input",
    "GRU": "gru.input",
    "LSTM": "lstm.input",
    "RNNCell": "rnn_relu_cell",
    "GRUCell": "gru_cell",
    "LSTMCell": "lstm_cell",
}
# These routes replace a composition, whose gradients have the strides of its last step.
OWN_GRADIENT_STRIDES = ("loss", "entropy", "dropout")


@pytest.fixture(scope="module")
def database():
    # The import changes global settings, which other tests must not inherit.
    frozen = "__allow_nonbracketed_mutation_flag"
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.common_modules import module_db

    torch.backends.flags_frozen.__globals__[frozen] = True
    return {op.name: op for op in op_db if not op.variant_test_name}, {
        info.module_cls.__name__: info for info in module_db
    }


def some(samples, count=40):
    samples = list(samples)
    return samples if ALL else samples[:: 1 + len(samples) // count | 1]


def attempt(function, inputs):
    """Return an outcome, or the error that took its place."""
    torch.manual_seed(0)
    try:
        return outcome(function, inputs)
    except Exception as error:
        return type(error), str(error)


def compare(calls, expected_route, gradient_strides=True):
    """`calls` are (function, inputs, whether it draws a mask of dropout)."""
    expected = [attempt(function, inputs) for function, inputs, _ in calls]
    with routed() as taken:
        actual = [attempt(function, inputs) for function, inputs, _ in calls]
    for (_, inputs, random), ours, theirs in zip(calls, actual, expected, strict=True):
        try:
            if isinstance(theirs, tuple) or isinstance(ours, tuple):
                assert ours == theirs
            elif random:
                assert [y.stride() for y in ours[0]] == [y.stride() for y in theirs[0]]
            else:
                assert_same(ours, theirs, gradient_strides)
        except AssertionError as error:
            error.add_note(str(torch.utils._pytree.tree_map_only(torch.Tensor, describe, inputs)))
            raise
    assert taken[expected_route] > 0


def describe(x):
    return f"{tuple(x.shape)} by {x.stride()}"


def comparable(name, sample):
    if name.endswith("layer_norm") and sample.args[0] == (1,):
        return False  # the gradient is 0, and PyTorch's is rounding error times 1 / sqrt(eps)
    return "max_norm" not in sample.kwargs  # which changes the table at each call


def run(op, sample):
    # Some operations change an argument that has no gradient, such as running statistics.
    def fresh(x):
        return x.clone() if torch.is_tensor(x) and not x.requires_grad else x

    return op(sample.input, *map(fresh, sample.args), **sample.kwargs)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", OPERATIONS)
def test_operations(database, name, dtype):
    op = database[0][name]
    samples = some(op.sample_inputs("cpu", dtype, requires_grad=True))
    if ALL:
        samples += [sample.noncontiguous() for sample in samples]
    if op.error_inputs_func is not None:
        samples += [error.sample_input for error in op.error_inputs("cpu")]
    calls = [
        (
            partial(run, op, sample),
            (sample.input, sample.args, sample.kwargs),
            name.endswith("dropout") or sample.kwargs.get("dropout_p", 0) > 0,
        )
        for sample in samples
        if comparable(name, sample)
    ]
    compare(calls, OPERATIONS[name], not any(part in name for part in OWN_GRADIENT_STRIDES))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", MODULES)
def test_recurrent_modules(database, name, dtype):
    info, calls = database[1][name], []
    samples = info.module_inputs_func(info, "cpu", dtype, requires_grad=True, training=True)
    for sample in some(samples):
        made, given = sample.constructor_input, sample.forward_input
        module = info.module_cls(*made.args, **made.kwargs).to(dtype)
        inputs = (given.args, given.kwargs, list(module.parameters()))
        calls.append((partial(module, *given.args, **given.kwargs), inputs, False))
    compare(calls, MODULES[name], gradient_strides=False)
