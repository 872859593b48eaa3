"""Made late_member_*.safetensors, checkpoints of format 1. Do not run it again."""

from pathlib import Path

import fastcls
from fastcls import nn, optim


class Model(nn.Module):
    """Has extra state, and a member that is None at first."""

    def __init__(self, width):
        super().__init__()
        self.last = None
        self.first = nn.Linear(4, width)
        self.last = nn.Linear(width, 4)

    def forward(self, x):
        return self.last(self.first(x).tanh())

    def get_extra_state(self):
        return {"unit": "cm"}

    def set_extra_state(self, state):
        assert state == {"unit": "cm"}


def run(checkpoint, epochs, width):
    fastcls.manual_seed(0)
    model, x = Model(width), fastcls.randn(200, 4)
    options = {"loss": nn.CrossEntropyLoss(), "optimizer": optim.Adam(model.parameters(), 0.05)}
    options |= {"validation": 0.2, "patience": 5, "checkpoint": checkpoint}
    return fastcls.fit(model, (x, x.argmax(1)), epochs=epochs, **options)


if __name__ == "__main__":
    for width in (4, 6):
        run(Path(__file__).parent / f"late_member_{width}.safetensors", 2, width)
