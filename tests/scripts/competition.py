"""A competition notebook: device boilerplate, mixed precision, mixup, pooling and a warm-up."""

import numpy as np
import torch
import torch.backends.cudnn as cudnn
import torch.nn.functional as F
from torch import nn
from torch.amp import GradScaler
from torch.optim.lr_scheduler import CosineAnnealingWarmRestarts, LinearLR, SequentialLR

torch.manual_seed(0)
torch.set_float32_matmul_precision("high")
cudnn.benchmark = False
device = torch.accelerator.current_accelerator() if torch.cuda.is_available() else "cpu"
random = np.random.default_rng(0)
labels = torch.randint(3, (400,))
series = torch.randn(400, 8, 4) + F.one_hot(labels, 4)[:, None]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(4, 8, batch_first=True)
        self.pools = nn.ModuleList([nn.AdaptiveAvgPool1d(1), nn.AdaptiveMaxPool1d(1)])
        self.head = nn.Sequential(
            nn.RMSNorm(16),
            nn.Linear(16, 16),
            nn.GLU(),
            nn.PReLU(8),
            nn.utils.weight_norm(nn.Linear(8, 3)),
        )

    def forward(self, x):
        steps = self.rnn(x)[0].permute(0, 2, 1)
        return self.head(torch.cat([pool(steps).squeeze(2) for pool in self.pools], 1))


model = torch.compile(Model().to(device), disable=True)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
parts = [LinearLR(optimizer, 0.1, total_iters=5), CosineAnnealingWarmRestarts(optimizer, 10, 2)]
schedule = SequentialLR(optimizer, parts, milestones=[5])
criterion, scaler = nn.KLDivLoss(reduction="batchmean"), GradScaler("cuda", enabled=False)

for epoch in range(4):
    for rows in torch.randperm(400).split(50):
        share, other = random.beta(0.4, 0.4), rows.flip(0)
        mixed = share * series[rows] + (1 - share) * series[other]
        target = share * F.one_hot(labels[rows], 3) + (1 - share) * F.one_hot(labels[other], 3)
        with torch.autocast(device_type="cpu", enabled=False):
            loss = criterion(model(mixed).log_softmax(1), target)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        schedule.step()
    print(f"epoch {epoch} loss {loss.item():.5f} rate {schedule.get_last_lr()[0]:.5f}")
print(f"accuracy {(model(series).argmax(1) == labels).float().mean().item():.4f}")
