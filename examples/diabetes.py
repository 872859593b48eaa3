"""A PyTorch script in which only the import is changed: an 8-6-4-1 network on a table.

The file has no header, eight numbers from -1 to 1 a row, and then a label of 0 or 1, as
diabetes.csv.gz of github.com/hunkim/PyTorchZeroToAll does. Without a file, rows are made up.
"""

import argparse

import numpy as np
from common import made_up_patients

import fastcls as torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", nargs="?", help="diabetes.csv.gz")
parser.add_argument("--epochs", type=int, default=10_000)
args = parser.parse_args()

xy = np.loadtxt(args.path, delimiter=",", dtype=np.float32) if args.path else made_up_patients()
x_data = torch.from_numpy(xy[:, :-1])
y_data = torch.from_numpy(xy[:, [-1]])


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear1 = torch.nn.Linear(8, 6)
        self.linear2 = torch.nn.Linear(6, 4)
        self.linear3 = torch.nn.Linear(4, 1)
        self.sigmoid = torch.nn.Sigmoid()

    def forward(self, x):
        x = self.sigmoid(self.linear1(x))
        x = self.sigmoid(self.linear2(x))
        return self.sigmoid(self.linear3(x))


torch.manual_seed(0)
model = Model()
criterion = torch.nn.BCELoss(size_average=True)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

losses = []
for epoch in range(1, args.epochs + 1):
    loss = criterion(model(x_data), y_data)
    losses.append(loss.item())
    if epoch % 1000 == 0 or epoch == args.epochs:
        print(f"epoch {epoch:5}  loss {losses[-1]:.4f}")

    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
