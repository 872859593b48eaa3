"""How checkpoint_2.safetensors was made: a run with weights in its loss, and a seeded sampler."""

from pathlib import Path

import numpy as np

import fastcls
from fastcls import nn, optim
from fastcls.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset


def run(checkpoint, **options):
    fastcls.manual_seed(0)
    x = (np.arange(240) ** 2 % 17 - 8).astype(np.float32).reshape(80, 3) / 4
    y = (x[:, 0] > x[:, 1]).astype(np.int64)
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.2))
    loss = nn.LinearCrossEntropyLoss(4, 2, weight=fastcls.tensor([1.0, 3.0]))
    optimizer = optim.AdamW([*model.parameters(), *loss.parameters()], 0.05)
    rows = TensorDataset(x[:64], y[:64])
    sampler = RandomSampler(rows, generator=fastcls.Generator().manual_seed(1))
    return fastcls.fit(
        model,
        DataLoader(rows, batch_sampler=BatchSampler(sampler, 16, False)),
        loss=loss,
        optimizer=optimizer,
        scheduler=optim.lr_scheduler.CosineAnnealingLR(optimizer, 16),
        validation=(x[64:], y[64:]),
        patience=3,
        checkpoint=checkpoint,
        **options,
    )


if __name__ == "__main__":
    run(Path(__file__).with_name("checkpoint_2.safetensors"), epochs=2)
