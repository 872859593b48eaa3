"""Several labels a row: BCE with logits and a focal term, dict batches, averaged weights."""

import copy
from collections import OrderedDict

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn, optim
from torch.optim.lr_scheduler import OneCycleLR

torch.manual_seed(3)
EPOCHS, N_LABELS = 8, 5

features = torch.randn(500, 20)
targets = (features @ torch.randn(20, N_LABELS) + 0.5 * torch.randn(500, N_LABELS) > 2).float()
features = (features - features.mean(0, keepdim=True)) / features.std(0, keepdim=True)
train_idx, test_idx = torch.randperm(len(features)).split([400, 100])


class Rows(torch.utils.data.Dataset):
    def __init__(self, x, y):
        self.x, self.y = x.numpy(), y.numpy()

    def __len__(self):
        return self.x.shape[0]

    def __getitem__(self, i):
        return {"x": torch.tensor(self.x[i], dtype=torch.float), "y": self.y[i], "id": i}


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.fc = nn.Linear(width, width)

    def forward(self, x):
        out = F.gelu(self.fc(self.norm(x)))
        out += x
        return out


class FocalLoss(nn.Module):
    def __init__(self, gamma=2.0):
        super().__init__()
        self.gamma = gamma

    def forward(self, logits, y):
        bce = F.binary_cross_entropy_with_logits(logits, y, reduction="none")
        return torch.mean((1 - torch.exp(-bce)) ** self.gamma * bce)


weights = 1 + targets[train_idx].sum(dim=1)
loader = torch.utils.data.DataLoader(
    Rows(features[train_idx], targets[train_idx]),
    batch_size=40,
    sampler=torch.utils.data.WeightedRandomSampler(weights, len(weights)),
)
model = nn.Sequential(
    OrderedDict(stem=nn.Linear(20, 32), block=Residual(32), head=nn.Linear(32, N_LABELS))
)
averaged = copy.deepcopy(model).eval().requires_grad_(False)

positives = targets[train_idx].sum(0)
bce = nn.BCEWithLogitsLoss(pos_weight=((len(train_idx) - positives) / positives).sqrt())
focal = FocalLoss()
optimizer = optim.AdamW(
    [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": 0.05},
        {"params": [p for p in model.parameters() if p.dim() <= 1], "weight_decay": 0.0},
    ]
)
scheduler = OneCycleLR(optimizer, max_lr=0.03, epochs=EPOCHS, steps_per_epoch=len(loader))

for epoch in range(EPOCHS):
    losses = []
    for batch in loader:
        batch = {k: v.to("cpu", non_blocking=True) for k, v in batch.items()}
        logits = model(batch["x"] + 0.05 * torch.randn_like(batch["x"]))
        l1 = sum(p.abs().sum() for p in model.head.parameters())
        loss = bce(logits, batch["y"].type_as(logits)) + focal(logits, batch["y"]) + 1e-4 * l1
        optimizer.zero_grad(set_to_none=True)
        loss.backward()
        optimizer.step()
        scheduler.step()
        with torch.no_grad():
            for slow, fast in zip(averaged.parameters(), model.parameters(), strict=True):
                slow.mul_(0.8).add_(fast, alpha=0.2)
        losses.append(loss.detach().cpu().numpy())
    print(f"epoch {epoch} loss {np.mean(losses):.5f}")

predicted, truth = torch.sigmoid(averaged(features[test_idx])) >= 0.5, targets[test_idx].bool()
tp, fp, fn = (predicted & truth).sum(0), (predicted & ~truth).sum(0), (~predicted & truth).sum(0)
print("f1", (2 * tp / (2 * tp + fp + fn).clamp(min=1)).tolist())
print(f"exact match {(predicted == truth).all(dim=1).float().mean().item():.5f}")
print(f"accuracy {(predicted == truth).type(torch.FloatTensor).mean().item():.5f}")
