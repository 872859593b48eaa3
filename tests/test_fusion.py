"""What `Sequential` runs as one call gives the results of its layers, and yields to user code."""

from unittest import mock

import pytest
from programs import cases, check

import fastcls
from fastcls import _core, nn

MODEL = """
x = t.randn(3, 2, 7, 6, requires_grad=True)
m = nn.Sequential(
    nn.Conv2d(2, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(True),
    nn.Conv2d(4, 4, 1), nn.ReLU(), nn.Conv2d(4, 4, 1, bias=False), nn.BatchNorm2d(4), nn.Tanh(),
    nn.Flatten(2), nn.Conv1d(4, 3, 2), nn.Sigmoid(), nn.BatchNorm1d(3), nn.ReLU(),
)
m(x)  # which plans the fusions
def step():
    m.zero_grad(); x.grad = None; y = m(x); (y * t.rand(y.shape)).mean().backward()
    result.extend([y, x.grad, [p.grad for p in m.parameters()], list(m.buffers())])
"""


@cases(
    training="step()",
    evaluation="m.eval(); step()",
    hooked="""
for layer in m:
    with layer.register_forward_hook(lambda m, args, y: y * 0.5 - 0.1): result.append(m(x))
""",
    patched="""
for layer in m:
    layer.forward = lambda x, own=layer.forward: own(x) * 0.5 - 0.1
    result.append(m(x)); del layer.forward
""",
    patched_class="""
for kind in (nn.Conv2d, nn.BatchNorm2d, nn.ReLU):
    with mock.patch.object(kind, "forward", lambda m, x, own=kind.forward: own(m, x) * 0.5 - 0.1):
        result.append(m(x))
""",
    pooling="""
x = t.randn(4, 2, 40, 40, requires_grad=True)
m = nn.Sequential(nn.Conv2d(2, 4, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1)); step()
y = m(x); y += 1; y.square().sum().backward(); result.append(x.grad)
m[2].return_indices = True; result.append(m(x))
""",
    old_hook_on_the_container="""
x = t.randn(4, 2, 40, 40, requires_grad=True)
m = nn.Sequential(nn.Conv2d(2, 4, 3), nn.ReLU(), nn.MaxPool2d(2)); m(x)
m.register_backward_hook(lambda m, i, o: result.append([i, o])); step()
""",
    grad_cam="""
m.eval()
m[3].register_forward_hook(lambda m, args, y: result.append(y))
m[3].register_backward_hook(lambda m, i, o: result.append([i, o]))
m[5].register_full_backward_hook(lambda m, i, o: result.append([i, o]))
step()
""",
)
@pytest.mark.filterwarnings("ignore:.*backward hook")
def test_follows_pytorch(text):
    check("from unittest import mock" + MODEL + text)


def test_fused_activations_make_no_call_of_their_own():
    model = nn.Sequential(nn.Conv1d(2, 2, 1), nn.ReLU(), nn.BatchNorm1d(2), nn.ReLU())
    assert model(fastcls.randn(2, 2, 3)).grad_fn.parents[0].op.name == "convolution"


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(("bias", "affine"), [(False, True), (True, True), (True, False)])
def test_a_folded_batch_norm_gives_the_result_of_the_layers(bias, affine, relu):
    convolution = nn.Conv2d(2, 32, 3, padding=1, groups=2, bias=bias, padding_mode="reflect")
    norm = nn.BatchNorm2d(32, eps=0.1, affine=affine)
    model = nn.Sequential(convolution, norm, nn.ReLU() if relu else nn.Identity()).eval()
    x = fastcls.randn(16, 2, 32, 32)
    for _ in range(2):  # a write through NumPy, which nothing can see, must count as well
        for tensor in model.state_dict().values():
            tensor.numpy()[...] = fastcls.rand(tensor.shape).numpy()
        expected = model[2](norm(convolution(x)))
        with (
            fastcls.no_grad(),
            mock.patch.object(_core, "batch_norm", wraps=_core.batch_norm) as spy,
        ):
            assert fastcls.allclose(model(x), expected, atol=1e-5)
        assert max(call.args[0].size for call in spy.call_args_list) < 1000
