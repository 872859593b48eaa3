"""One-hot encoding."""

from dataclasses import dataclass

from bench.workloads import data
from bench.workloads.base import INDEX_SIZE, Cost, Library, Trial, Workload
from bench.workloads.data import Array


@dataclass(frozen=True)
class OneHot(Workload):
    """Labels to floats. PyTorch's one_hot gives only int64, so it takes its fastest way round."""

    rows: int
    classes: int

    def labels(self) -> Array:
        return data.integers("labels", (self.rows,), self.classes)

    def build(self, lib: Library) -> Trial:
        labels, dtype = lib.tensor(self.labels()), getattr(lib.torch, self.dtype)
        rows, classes = self.rows, self.classes
        if lib.name == "torch":
            zeros, column = lib.torch.zeros, labels[:, None]
            return lib.forward(lambda: zeros(rows, classes, dtype=dtype).scatter_(1, column, 1.0))
        one_hot = lib.F.one_hot
        return lib.forward(lambda: one_hot(labels, classes, dtype=dtype))

    def cost(self) -> Cost:
        return Cost(read=self.rows * INDEX_SIZE, written=self.rows * self.classes)
