"""Tensor functions."""

import operator

import numpy as np

from cases.table import case, cube, pair, positive


def expression(text, inputs=cube, **options):
    """Add a case from the text of an expression in the library `t` and the tensors x and y."""
    case(text, eval(f"lambda t, x, y=None: {text}", {"np": np}), inputs, **options)


for name in ["add", "sub", "mul", "truediv"]:
    function = getattr(operator, name)
    for form, shapes in {
        "same": lambda n, d: [(n, d), (n, d)],
        "row": lambda n, d: [(n, d), (d,)],
        "column": lambda n, d: [(n, 1), (n, d)],
        "outer": lambda n, d: [(n, 1, d), (3, 1)],
        "scalar": lambda n, d: [(), (n, d)],
    }.items():
        case(
            f"{name}-{form}",
            lambda t, a, b, function=function: function(a, b),
            lambda g, n, d, shapes=shapes: [g.uniform(*shape) + 0.5 for shape in shapes(n, d)],
            tall=form != "outer",
        )

for text in [
    *(f"t.{name}(x)" for name in ["exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "square"]),
    *[
        "x ** 2",
        "x ** -1.5",
        "2 ** x",
        "x ** x",
        "1 / x",
        "1 - x",
        "-x",
        "x % 0.25",
        "x.detach() // 0.25",
    ],
]:
    expression(text, positive)

for text in [
    *(
        f"t.{name}(x, y)"
        for name in ["maximum", "minimum", "max", "min", "eq", "lt", "ge", "isclose"]
    ),
    *[
        "t.add(x, y, alpha=3)",
        "t.sub(x, y, alpha=0.5)",
        "t.where(x > y, x, y * 2)",
        "(x > 0) & (y < 0)",
    ],
    *[
        "t.cat([x, y])",
        "t.cat([x, y, x], -1)",
        "t.cat([x.T, y.T], 1)",
        "t.stack([x, y])",
        "t.stack([x, y], -1)",
    ],
    *["(x * 1).add_(y)", "(x * 1).mul_(y)", "(x * 1).div_(y * y + 1)", "(x * 1).copy_(y[0])"],
    *["x.masked_fill(y > 0, 2.0)", "x.masked_select(y > 0)", "x[y > 0]", "t.dot(x[0], y[0])"],
    *["t.div(x * 5, y, rounding_mode='trunc')", "t.heaviside(x.detach(), y.detach())"],
]:
    expression(text, pair, smooth="detach" not in text)

for text in [
    *(f"x.{name}()" for name in ["abs", "sign", "floor", "ceil", "round", "clone", "long", "bool"]),
    *(
        f"x.{name}()"
        for name in ["sum", "mean", "var", "std", "norm", "max", "min", "argmax", "argmin"]
    ),
    *(
        f"x.{name}({dims})"
        for name in ["sum", "mean", "amax", "amin", "logsumexp", "var"]
        for dims in ["1", "(0, 1)", "(-1, 1), keepdim=True"]
    ),
    *[
        "x.sum(0)",
        "x.sum(-1)",
        "x.sum((0, 2))",
        "x.sum(axis=1, keepdims=True)",
        "x.std(1, unbiased=False)",
    ],
    *["x.norm(1, 1)", "x.norm(3, dim=1)", "x.norm(float('inf'))", "x.cumsum(0)", "x.softmax(1)"],
    *[
        "tuple(x.max(1))",
        "tuple(x.min(-1, True))",
        "x.argmax(-1)",
        "x.argmin(0, keepdim=True)",
        "x.argmax(2, True)",
    ],
    *[
        "tuple(x.sort(1))",
        "tuple(x.sort(1, descending=True))",
        "x.argsort(1)",
        "tuple(x.sort())",
        "(x * 3).long().argsort(dim=0, descending=True, stable=True)",
        "tuple(x.topk(1 + x.size(2) // 20))",
        "x.transpose(1, 2).contiguous()",
        "x[0].T.long().contiguous()",
        "x.norm(dim=(0, 2))",
        "tuple(x.topk(2, 1))",
    ],
    *[
        "tuple(x.topk(1))",
        "tuple(x.topk(2, 1, largest=False))",
        "(x > 0).all(1)",
        "(x > 1).any()",
        "(x > 0).sum(1)",
    ],
    *[
        "x.clamp(-0.5, 1)",
        "x.clamp(max=0)",
        "t.where(x > 0, x, 0.5)",
        "(x > 0).nonzero()",
        "t.where(x > 0)",
    ],
    *[
        "x.view(-1)",
        "x.flatten(1)",
        "x.unsqueeze(-1)",
        "x[:1].squeeze(0)",
        "x.permute(2, 0, 1).reshape(-1, 3)",
    ],
    *[
        "x.transpose(0, -1).contiguous()",
        "x[:, :1].expand(2, -1, 4, -1)",
        "x.repeat(2, 1, 2, 1)",
        "x.flip(0, 2)",
    ],
    *[
        "x.split(2, 1)",
        "x.split([1, 2], 1)[1]",
        "x.chunk(2, -1)",
        "x.unbind(1)",
        "tuple(x[0])",
        "x.mT",
    ],
    *[
        "x[0]",
        "x[-1, 1, 0]",
        "x[..., ::2]",
        "x[:, None, -1]",
        "x[[0, 0, -1]]",
        "x[t.tensor([[0], [0]])]",
    ],
    *[
        "x[:, [2, 0, 2]]",
        "x[0, :, [0, 0]]",
        "x[np.array([0, 0]), t.tensor([1, 1])]",
        "x[[0], :, [0]]",
    ],
    *[
        "x[t.tensor(0)]",
        "x[x[:, 0, 0] > 0]",
        "x[..., x[0, 0] > 0]",
        "x.index_select(1, t.tensor([2, 2, 0]))",
    ],
    *["x.long().unique()", "x.long().abs().flatten().bincount()", "x.count_nonzero(1)", "~(x > 0)"],
]:
    expression(text)


for text in [
    *["x[0].diag()", "x[0].diag(-1)", "x[0, 0].diag(1)", "x[0].diagonal(1)", "x.median()"],
    *["tuple(x.median(1))", "t.hstack([x, x])", "t.vstack([x[0, 0], x[0]])", "x.clamp_min(0)"],
    *["x.repeat_interleave(2)", "x.repeat_interleave(t.tensor([2, 0, 1]), 1)", "x.abs().log2()"],
    *["t.nn.functional.pad(x, (1, 2))", "t.nn.functional.pad(x, (0, 1, -1, 2), value=3.0)"],
    *["x.scatter_add(1, (x > 0).long(), x * x)", "(x * 1).unsqueeze_(0).squeeze_()"],
    *["t.nn.functional.logsigmoid(x * 9)", "t.nn.functional.cosine_similarity(x, x[:1] + 1)"],
    "x.masked_fill(x > 1, float('nan')).nan_to_num(2.0)",
]:
    expression(text)

for text in [
    *["x.prod(1)", "x.cumprod(1)", "(x * (x > -1)).prod(1)", "(x * (x > -1)).cumprod(1)"],
    *[
        "x.cumsum(-1)",
        "x.amax(-1)",
        "x.amin(0)",
        "x.mT.amax(-1)",
        "x.std((0, 1))",
        "tuple(x.median(0))",
    ],
    *["t.zeros_like(x)", "t.ones_like(x)", "t.full_like(x, 2)", "t.arange(x.numel())"],
    *["x.clone().fill_(2)", "x.clone().zero_()", "x[t.arange(len(x)), (x[:, 0, 0] > 0).long()]"],
    "x[t.tensor([[0], [-1]]), t.tensor([2, -1, 0]), t.tensor([-1])]",
    "x.mT > x[0, :, 0]",
    *["x.trunc()", "x.tile(2)", "x.roll(1, 0)", "x.roll((-2, 5), (1, 2))", "x.roll(4)"],
    *["x.tril()", "x.triu(1)", "x[0].trace()", "x.mT.ravel()", "x.unflatten(1, (-1, 1))"],
    *["x.view_as(x.mT)", "x.mT.reshape_as(x)", "x[:1].expand_as(x)", "x.repeat_interleave(3, 1)"],
    *["x.long().mode(1).values", "x.quantile(0.25, 1)", "t.isin(x.long(), t.tensor([0, 2]))"],
    "x.quantile(t.tensor([0, 0.5, 1], dtype=x.dtype), -1, keepdim=True)",
    *["t.linalg.norm(x)", "t.linalg.vector_norm(x, 1, -1)", "t.logical_xor(x > 0, x.long())"],
    "x.index_add(1, t.tensor([2, 0, 2]), x * x, alpha=2)",
    *["t.einsum('bth,bt->bh', x, x[..., 0])", "t.einsum('...ij,...kj', x, x)"],
    *["t.einsum('bij,bkj->bik', x, x[:1])", "t.einsum('bii->b', x @ x.mT)"],
    *["t.einsum('bij,ij,b->j', x, x[0], x[:, 0, 0])", "t.einsum('bij->jb', x)"],
]:
    expression(text)

for text in [
    *["x.log10()", "x.reciprocal()", "x.rsqrt()", "(x / 2).logit()", "(x - 0.5).logit(0.25)"],
    *["x ** 3", "x ** 0.5", "x ** -1", "x[:9, :9].prod()"],
]:
    expression(text, positive)

for text in [
    *["x.lerp(y, 0.25)", "(x * 1).lerp_(y, 0.75)", "x.lerp(y, x.sigmoid())", "t.outer(x[0], y[0])"],
    *["(x * 1).addcmul_(x, y, value=0.5)", "x.addcdiv(x, y * y + 1, value=-2)"],
    *["t.cdist(x, y[:40] + 9)", "t.cdist(x, y[:5], 1.0)"],
    "t.cdist(t.stack([x[:40], x[:40] * 2]), y[:5] + 9)",
]:
    expression(text, pair)


def assignments(t, x, y):
    out = t.zeros_like(x)
    out[0] = y[0]
    out[:, 1] += x[:, 2] * 2
    out[..., [0]] = y[..., [-1]] * 3
    out[x > 1] = 0.5
    return out


def writes_through_views(t, x, y):
    out = x * 2
    before = out.transpose(0, 1)[1]
    out[0][1] = y[0, 0] * 3
    out.view(-1)[-1:].mul_(y[0, 0, 0])
    out[:, 2].add_(y[:, 0])
    return out, before * 1


def filling_a_buffer(t, x, y):
    buffer = t.zeros_like(x)
    first = buffer[:, 0]
    for i in range(3):
        buffer[:, i].copy_(x[:, i] * y[:, 0])
    return buffer, first * 1


for function in [assignments, writes_through_views, filling_a_buffer]:
    case(function.__name__, function, lambda g, n, d: cube(g, n, d) + cube(g, n, d))
