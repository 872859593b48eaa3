"""Train one PyTorch model twice, as it is and on the fastcls kernels, and compare the runs.

`train` knows nothing of fastcls. A script of your own needs not even the call of `enable`:

    python -m fastcls.interop.torch your_script.py
"""

import argparse
import statistics
import time

import torch
from torch import nn

from fastcls.interop.torch import enable

WORDS, LENGTH, BATCH = 10_000, 50, 64


class NextWord(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WORDS, 64)
        self.gru = nn.GRU(64, 128, batch_first=True)
        self.head = nn.Linear(128, WORDS)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        _, state = self.gru(self.embedding(ids))
        return self.head(state[-1])


def train(steps: int) -> str:
    torch.manual_seed(0)
    model = NextWord()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)

    seconds = []
    for _ in range(steps):
        ids = (WORDS ** torch.rand(BATCH, LENGTH)).long() - 1  # a few words are common, most rare
        following = (7 * ids[:, -1] + 1) % WORDS
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(ids), following)
        loss.backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    return f"loss {loss.item():.4f}, {1000 * statistics.median(seconds):.1f} ms a step"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    steps = parser.parse_args().steps
    print("PyTorch:", train(steps))
    enable()
    print("routed: ", train(steps))
