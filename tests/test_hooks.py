"""Hooks on tensors and on modules."""

import pickle
import re
import subprocess
import sys

import pytest
from programs import cases, check, run

import fastcls
from fastcls import nn

pytestmark = pytest.mark.filterwarnings("ignore:.*backward hook")

MODEL = """
m = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2), nn.Tanh())
m(x)  # which plans the fusions
note = lambda module, *values: result.append(values)
def step():
    m.zero_grad(); x.grad = None
    y = m(x); y.square().sum().backward(); result.extend([y, x.grad, m[0].weight.grad])
class Pair(nn.Module):
    def forward(self, a, number, b, unused, scale=1): return a * b * scale, number, a + number
"""


@cases(
    sees_the_sum="h = x * 2; h.register_hook(result.append); (h.exp() + h).sum().backward()",
    replaces_in_order="""
h = x * 2; h.register_hook(lambda g: g + 1); h.register_hook(lambda g: g * 3)
x.register_hook(lambda g: g.clamp(max=9)); (h * x).sum().backward(); result = x.grad
""",
    leaf_sees_each_pass="""
x.register_hook(lambda g: result.append(g.clone()))
for _ in range(2): (x * x).sum().backward()
result += [x.grad, t.autograd.grad(x.exp().sum(), x)]
""",
    removed="""
h = x * 2
for tensor in (x, h):
    handle = tensor.register_hook(lambda g: g * 0); handle.remove(); handle.remove()
    with tensor.register_hook(lambda g: g * 0): pass
h.sum().backward(); result = x.grad
""",
    before_a_write="h = x * 2; h.register_hook(result.append); h.relu_(); h.sum().backward()",
    one_of_several="a, b = x.chunk(2); b.register_hook(lambda g: -g); (a[0] * b).sum().backward()"
    "\nresult = x.grad",
    embedding="""
e = nn.Embedding(4, 2); e.weight.register_hook(lambda g: g * t.arange(4.0)[:, None])
e(t.tensor([1, 3, 3])).sum().backward(); result = e.weight.grad
""",
    loss="y = nn.functional.mse_loss(x, x.detach() * 2); y.register_hook(lambda g: g * 5)\n"
    "y.backward(); result = x.grad",
    retained="""
h = x * 2; h.retain_grad(); h.retain_grad(); x.retain_grad(); h.register_hook(lambda g: g * 3)
y = (h * h).sum(); y.backward(retain_graph=True); y.backward(); result = h.grad, x.grad
""",
    retained_through_writes="""
h = x * 2; h.retain_grad(); h += x; h[0] *= 3; (h * x).sum().backward()
result = h.grad, h.retains_grad, x.retains_grad
""",
    grad_of_inner_tensors="""
h = x.exp(); k = h.sin(); y = (k * h).sum()
result = [t.autograd.grad(y, [k, x, h], retain_graph=True), t.autograd.grad(y, h), x.grad]
h.sum().backward(); result.append(x.grad)
""",
)
def test_tensor_hooks_follow_pytorch(text):
    check(text)


@cases(
    forward="for layer in [m, *m]: layer.register_forward_hook(note)\nstep()",
    forward_replaces="m[0].register_forward_hook(lambda m, args, y: y * 2); step()",
    pre="m[1].register_forward_pre_hook(lambda m, args: -args[0]); step()",
    pre_tuple="m[2].register_forward_pre_hook(lambda m, args: (-args[0],)); step()",
    removed="h = m[1].register_forward_hook(note); step(); h.remove(); h.remove(); step()",
    removes_itself="h = m.register_forward_hook(lambda *_: h.remove() or note(0, 1)); m(x); m(x)",
    forward_itself_runs_none="m.register_forward_hook(note); result.append(m.forward(x))",
    through_the_base_class="m.register_forward_hook(note); nn.Module.__call__(m, x)",
    prepend="""
for i in range(4):
    m.register_forward_hook(lambda *_, i=i: result.append(i), prepend=i % 2 == 1)
    m.register_forward_pre_hook(lambda *_, i=i: result.append(-i), prepend=i == 2)
m(x)
""",
    with_kwargs="""
p = Pair()
p.register_forward_pre_hook(lambda m, a, k: (a, {"scale": k["scale"] + 1}), with_kwargs=True)
p.register_forward_hook(lambda m, a, k, y: result.extend([k, y]), with_kwargs=True)
p(x, 2, x, None, scale=3)
""",
    always_call="""
m.register_forward_hook(lambda m, a, y: result.append(y), always_call=True)
m.register_forward_hook(note)
try: m(x.T)
except (RuntimeError, ValueError): result.append("raised")
""",
    copied="""
m.handle = m[1].register_forward_hook(lambda m, args, y: y + 1)
original, m = m, copy.deepcopy(m); step(); m.handle.remove(); step(); m = original; step()
""",
    full="for layer in [m, *m]: layer.register_full_backward_hook(note)\nstep()",
    full_replaces="m[1].register_full_backward_hook(lambda m, i, o: (i[0].clamp(min=0),)); step()",
    full_pre="""
m[2].register_full_backward_pre_hook(lambda m, o: (o[0] * 2,))
m[2].register_full_backward_hook(note); step()
""",
    full_on_constant_input="m[0].register_full_backward_hook(note); m(x.detach()).sum().backward()",
    full_with_several_values="""
p = Pair(); p.register_full_backward_hook(note)
p(x, 2, x.detach(), x * 2)[0].sum().backward(); result.append(x.grad)
""",
    full_under_no_grad="m.register_full_backward_hook(note)\nwith t.no_grad(): result = m(x)",
    inside_an_encoder="""
m = nn.TransformerEncoder(nn.TransformerEncoderLayer(3, 1, 4, 0.0), 1, enable_nested_tensor=False)
for layer in m.modules():
    with layer.register_forward_hook(lambda m, args, y: result.append(type(m).__name__)): m(x)
""",
    old="m[1].register_backward_hook(note); m.register_backward_hook(lambda m, i, o: note(m, o))\n"
    "step()",
    old_guided="""
m[1].inplace = True; m[1].register_backward_hook(lambda m, i, o: (i[0].clamp(min=0),)); step()
""",
)
def test_module_hooks_follow_pytorch(text):
    check(MODEL + text)


def test_full_backward_hooks_allow_writes_in_place():
    text = """
relu = nn.ReLU(inplace=True)
if hooked: relu.register_full_backward_hook(lambda *_: result.append("ran"))
h = x * 2; relu(h); y = relu(h - 1); (h * y).sum().backward()
result += [h.tolist(), x.grad.tolist()]
"""
    assert run("hooked = True" + text) == ["ran", *run("hooked = False" + text)]


REFUSALS = {
    "does not require a gradient": "x.detach().register_hook(print)",
    "retain_grad: this tensor does not": "x.detach().retain_grad()",
    "must be callable, not int": "m.register_forward_hook(1)",
    "must keep the shape (5, 3)": "x.register_hook(lambda g: g[0]); step()",
    "a tensor or None, not int": "x.register_hook(lambda g: 1); step()",
    "tuple of 1 gradients, not 2": "m.register_full_backward_hook(lambda m, i, o: i + o); step()",
    "of Sequential returned a gradient of shape (5, 2)": (
        "m.register_full_backward_hook(lambda m, i, o: o); step()"
    ),
    "(args, kwargs)": "m.register_forward_pre_hook(lambda *_: x, with_kwargs=True); step()",
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises((RuntimeError, TypeError), match=re.escape(message)):
        run(MODEL + REFUSALS[message])


def test_a_hook_that_fails_leaves_every_gradient_alone():
    a, b = fastcls.ones(2, requires_grad=True), fastcls.ones(2, requires_grad=True)
    b.register_hook(lambda grad: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        (a * b).sum().backward()
    assert a.grad is b.grad is None


def test_pickled_hooks_run_in_another_process():
    model = nn.Sequential(nn.Linear(1, 1), nn.ReLU())
    model[1].register_forward_pre_hook(print)
    code = "import pickle, sys; pickle.load(sys.stdin.buffer)([[1.0]])"
    done = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(model), capture_output=True, check=True
    )
    assert done.stdout.startswith(b"ReLU(")
