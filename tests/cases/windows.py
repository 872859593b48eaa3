"""Windows, differences and buckets of tensors."""

from cases.table import pair
from cases.tensors import expression

for text in [
    "x.unfold(0, 1, 1)",
    "x.unfold(1, 2, 1)",
    "x.unfold(-1, (x.size(-1) + 1) // 2, 3)",
    "x.unfold(1, 2, 2).unfold(0, min(len(x), 3), 2)",
    "t.diff(x)",
    "x.diff(2, 1)",
    "t.diff(x > 0, dim=0)",
    "t.diff(x, 3, 1, prepend=x[:, :1] * 2, append=x)",
    "t.bucketize(x, t.linspace(-2, 2, 9))",
    "t.bucketize(x.detach().log(), t.linspace(-2, 2, 65))",
    "t.bucketize((x * 3).long(), t.tensor([-2, 0, 0, 0, 1, 4]))",
    "t.bucketize(x, t.empty(0))",
    "t.bucketize(x.round(), t.arange(-1, 3), right=True, out_int32=True)",
]:
    expression(text)

expression("t.column_stack([x[:, 0], y, x])", pair)
