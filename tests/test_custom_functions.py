"""`autograd.Function`: operations whose gradient the user writes."""

import gc
import re
import weakref

import pytest
from programs import cases, check, run

import fastcls

FUNCTIONS = """
class Cube(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x, None)
        return x**3
    @staticmethod
    @t.autograd.function.once_differentiable
    def backward(ctx, grad):
        x, nothing = ctx.saved_tensors
        return 3 * x**2 * grad

class Reverse(Function):
    @staticmethod
    def forward(ctx, x, alpha, view=True):
        ctx.alpha = alpha
        return x.view_as(x) if view else x
    @staticmethod
    def backward(ctx, grad):
        return grad.neg() * ctx.alpha, None, None

class Exp_(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        ctx.save_for_backward(x.exp_())
        return x
    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0]

class Several(Function):
    @staticmethod
    def forward(ctx, x, fill):
        sign = x.sign()
        ctx.mark_non_differentiable(sign)
        ctx.set_materialize_grads(fill)
        return x * 2, "text", sign, x * 3, x.argmax(1)
    @staticmethod
    def backward(ctx, *grads):
        result.append(grads[:4])
        return grads[0] * 2, None

def returning(*grads):
    class Given(Function):
        forward = staticmethod(lambda ctx, x, number: x * number)
        backward = staticmethod(lambda ctx, grad: grads)
    return Given.apply(x, 2).sum()
"""


@cases(
    saved="y = Cube.apply(x); (y * y).sum().backward(); result = y, x.grad",
    twice="y = Cube.apply(x).sum(); y.backward(retain_graph=True); y.backward(); result = x.grad",
    twice_with_nothing_saved="""
y = Reverse.apply(x, 2).sum(); y.backward(); y.backward(); result = x.grad
""",
    not_recorded="""
with t.no_grad(): result = [Cube.apply(x)]
result.append(Cube.apply(x.detach()))
""",
    reversal="""
for view in (True, False):
    h = x * 2; y = Reverse.apply(h, 0.5, view)
    (y.exp() + h).sum().backward(); result += [y is h, y, x.grad.clone()]
""",
    dirty="h = x * 1; y = Exp_.apply(h); (h * x).sum().backward(); result = y is h, h, x.grad",
    dirty_view="h = x * 1; Exp_.apply(h[1:3]); (h * x).sum().backward(); result = h, x.grad",
    several_outputs="""
for fill in (True, False):
    y = Several.apply(x, fill); y[0].exp().sum().backward(); result += [y, x.grad.clone()]
""",
    setup_context="""
class Scale(Function):
    @staticmethod
    def forward(x, w, factor=3): return x * w * factor
    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs[:2]); ctx.factor = inputs[2]
    @staticmethod
    def backward(ctx, grad):
        result.append(ctx.needs_input_grad)
        x, w = ctx.saved_tensors
        return grad * w * ctx.factor, grad * x * ctx.factor, None
w = t.randn(3, requires_grad=True)
Scale.apply(x, w).sum().backward(); Scale.apply(x.detach(), w, factor=2).sum().backward()
result += [x.grad, w.grad]
""",
    another_dtype="returning(t.ones(5, 3).double(), None).backward(); result = x.grad",
    a_returned_gradient_is_not_kept="""
g = t.ones(5, 3); returning(g, None).backward(); returning(g, None).backward(); result = g, x.grad
""",
    from_an_embedding="""
e = nn.Embedding(4, 3); Cube.apply(nn.functional.embedding(t.tensor([1, 1]), Cube.apply(e.weight))
).sum().backward(); result = e.weight.grad
""",
    recomputing_in_backward="""
layer = nn.Linear(3, 2)
class Checkpoint(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x); return layer(x).tanh()
    @staticmethod
    def backward(ctx, grad):
        x = ctx.saved_tensors[0].detach().requires_grad_()
        with t.enable_grad(): layer(x).tanh().backward(grad)
        return x.grad
Checkpoint.apply(x * 2).square().sum().backward(); result = x.grad, layer.weight.grad
""",
)
def test_follows_pytorch(text):
    check(FUNCTIONS + text)


REFUSALS = {
    "returned 1 gradients, but forward took 2": "returning(x).backward()",
    "returned 3 gradients": "returning(x, None, x).backward()",
    "argument 1 is no tensor": "returning(x, x).backward()",
    "gradient 0 has shape (3,), but its argument has (5, 3)": "returning(x[0], None).backward()",
    "gradient 0 is a float": "returning(1.0, None).backward()",
    "Cube needs was changed": "h = x * 1; y = Cube.apply(h); h.add_(1); y.sum().backward()",
    "what Cube saved was freed": "y = Cube.apply(x).sum(); y.backward(); y.backward()",
    "Exp_: a leaf tensor": "Exp_.apply(x)",
    "call Cube.apply": "Cube()(x)",
    "argument 0 is a int": "Cube.apply(2)",
    "Function has no forward": "Function.apply(x)",
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises((RuntimeError, TypeError), match=re.escape(message)):
        run(FUNCTIONS + REFUSALS[message])


def test_a_write_after_a_function_that_returns_its_input_keeps_its_gradient():
    text = (
        "h = x * 1; y = Reverse.apply(h, 1); y[0] = 0; h += 1; y.sum().backward(); result = x.grad"
    )
    assert run(FUNCTIONS + text).tolist() == [[0] * 3] + [[-1] * 3] * 4


def test_a_graph_that_saves_its_output_is_freed_without_the_cycle_collector():
    contexts = []

    class Exp(fastcls.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            contexts.append(weakref.ref(ctx))
            ctx.save_for_backward(y := x.exp())
            return y

    gc.disable()
    try:
        y = Exp.apply(fastcls.ones(2, requires_grad=True))
        y.retain_grad()
        y.register_hook(print)
        assert contexts[0]() is not None
        del y
        assert contexts[0]() is None
    finally:
        gc.enable()
