"""Read handwritten digits with a small convolutional network.

The file is a CSV with a header, and on each line 28 x 28 pixels from 0 to 255 and then the digit.
Without a file, the 8 x 8 digits that scikit-learn ships are enlarged.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastcls as torch
from fastcls import nn
from fastcls.utils.data import DataLoader, TensorDataset


def read(path):
    """Return images (N, 1, 28, 28) from 0 to 1, and their digits."""
    if path is None:
        bunch = load_digits()
        enlarged = np.kron(bunch.images / 16, np.ones((3, 3)))
        images, digits = np.pad(enlarged, ((0, 0), (2, 2), (2, 2))), bunch.target
    else:
        rows = np.loadtxt(path, np.uint8, delimiter=",", skiprows=1)
        images, digits = rows[:, :-1] / 255, rows[:, -1]
    return images.reshape(-1, 1, 28, 28).astype(np.float32), digits.astype(np.int64)


def block(channels, filters):
    """Return layers that find `filters` patterns of 5 x 5, and halve the height and the width."""
    return nn.Sequential(
        nn.Conv2d(channels, filters, 5, bias=False),
        nn.BatchNorm2d(filters),
        nn.ReLU(),
        nn.MaxPool2d(2),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--epochs", type=int, default=8)
    args = parser.parse_args()

    images, digits = read(args.file)
    x_train, x_test, y_train, y_test = map(
        torch.from_numpy, train_test_split(images, digits, random_state=0, stratify=digits)
    )

    torch.manual_seed(0)
    model = nn.Sequential(
        block(1, 16),  # to (N, 16, 12, 12)
        block(16, 32),  # to (N, 32, 4, 4)
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(32 * 4 * 4, 10),
    )
    loader = DataLoader(TensorDataset(x_train, y_train), batch_size=32, shuffle=True)
    criterion = nn.CrossEntropyLoss(label_smoothing=0.1)
    optimizer = torch.optim.AdamW(model.parameters())
    steps = args.epochs * len(loader)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)

    for epoch in range(1, args.epochs + 1):
        total = 0.0
        for x, y in loader:
            loss = criterion(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.item() * len(x)
        print(f"epoch {epoch}  loss {total / len(x_train):.4f}")

    model.eval()
    with torch.no_grad():
        right = model(x_test).argmax(dim=1) == y_test
    print(f"accuracy on {len(right)} held-out digits: {right.float().mean():.1%}")


if __name__ == "__main__":
    main()
