"""Matrix products and the linear layer."""

from dataclasses import dataclass
from functools import partial

from bench.workloads import data
from bench.workloads.base import Cost, Library, Tensor, Trial, Workload


@dataclass(frozen=True)
class Matmul(Workload):
    """(m, k) @ (k, n), forward. `layout` has a T for each operand that is a transposed view."""

    m: int
    k: int
    n: int
    layout: str = "NN"

    def build(self, lib: Library) -> Trial:
        def operand(name: str, rows: int, columns: int, layout: str) -> Tensor:
            if layout == "T":
                return lib.tensor(data.centred(name, (columns, rows), self.dtype)).T
            return lib.tensor(data.centred(name, (rows, columns), self.dtype))

        a = operand("a", self.m, self.k, self.layout[0])
        b = operand("b", self.k, self.n, self.layout[1])
        return lib.forward(lambda: a @ b)

    def cost(self) -> Cost:
        m, k, n = self.m, self.k, self.n
        return Cost(read=m * k + k * n, written=m * n, flops=2 * m * k * n)


@dataclass(frozen=True)
class Linear(Workload):
    """nn.Linear, with gradients for the input, the weight and the bias."""

    rows: int
    features: int
    outputs: int

    def build(self, lib: Library) -> Trial:
        layer = lib.seeded(lib.nn.Linear(self.features, self.outputs), self.dtype)
        x = lib.leaf(data.centred("x", (self.rows, self.features), self.dtype))
        upstream = lib.tensor(data.upstream((self.rows, self.outputs), self.dtype))
        return lib.backward(partial(layer, x), [x, *layer.parameters()], upstream)

    def cost(self) -> Cost:
        product = Matmul(self.rows, self.features, self.outputs).cost()
        values = product.read + product.written
        return Cost(values, values, flops=3 * product.flops)
