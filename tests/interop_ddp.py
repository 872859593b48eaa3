"""Train on two gloo ranks under `accelerate` and `enable`, beside PyTorch on the joined batches."""

import copy
import sys
from datetime import timedelta

import torch
from torch import distributed, nn

from fastcls.interop.torch import accelerate, cross_entropy, disable, enable

RANKS = 2


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(100, 8)
        self.gru = nn.GRU(8, 16, batch_first=True)
        self.head = nn.Linear(16, 10_000)

    def forward(self, ids):
        return self.head(self.gru(self.embedding(ids))[1][-1])


def train(model, loss, batches):
    optimizer = torch.optim.SGD(model.parameters(), 0.5, momentum=0.9)
    for ids, labels in batches:
        optimizer.zero_grad()
        loss(model(ids), labels).backward()
        optimizer.step()


def run(rank, store):
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{store}", timedelta(seconds=60), RANKS, rank)
    torch.manual_seed(0)
    batches = [(torch.randint(100, (256, 32)), torch.randint(10_000, (256,))) for _ in range(4)]
    plain = Network()
    model, unchanged = accelerate(copy.deepcopy(plain)), copy.deepcopy(plain)
    shards = [(ids[rank::RANKS], labels[rank::RANKS]) for ids, labels in batches]
    train(nn.parallel.DistributedDataParallel(model), cross_entropy, shards)
    enable()
    train(nn.parallel.DistributedDataParallel(unchanged), nn.functional.cross_entropy, shards)
    disable()
    train(plain, nn.functional.cross_entropy, batches)
    torch.testing.assert_close(model.state_dict(), plain.state_dict())
    torch.testing.assert_close(unchanged.state_dict(), plain.state_dict())
    print(f"rank {rank} matches", flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(run, (sys.argv[1],), RANKS, start_method="fork")
