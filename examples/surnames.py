"""Tell a surname's language from its letters, with a bidirectional GRU over packed sequences.

The folder holds names_train.csv.gz and names_test.csv.gz of github.com/hunkim/PyTorchZeroToAll:
a name and its language on each line. Without a folder, names are made up.
"""

import argparse
import csv
import gzip
from pathlib import Path

from common import made_up_surnames

import fastcls as torch
from fastcls import nn
from fastcls.nn.utils.rnn import pack_padded_sequence, pad_sequence
from fastcls.utils.data import DataLoader, TensorDataset

CELLS = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}


class Classifier(nn.Module):
    def __init__(self, cell, languages, width=64):
        super().__init__()
        self.embedding = nn.Embedding(256, width, padding_idx=0)
        self.rnn = CELLS[cell](width, width, num_layers=2, bidirectional=True, batch_first=True)
        self.output = nn.Linear(2 * width, languages)

    def forward(self, letters, lengths):
        vectors = self.embedding(letters)  # (names, letters, width)
        _, state = self.rnn(
            pack_padded_sequence(vectors, lengths, batch_first=True, enforce_sorted=False)
        )
        hidden = state[0] if isinstance(state, tuple) else state  # an LSTM adds its cell state
        # The top layer's last state in each direction: both have read the whole name.
        return self.output(torch.cat([hidden[-2], hidden[-1]], dim=1))


def read(path):
    with gzip.open(path, "rt", encoding="utf-8-sig", newline="") as file:
        return [row for row in csv.reader(file) if row]


def encode(pairs, languages):
    """Return a data set of each name's UTF-8 bytes, padded with 0, its length and its label."""
    names = [torch.tensor(list(name.encode())) for name, _ in pairs]
    return TensorDataset(
        pad_sequence(names, batch_first=True),
        torch.tensor([len(name) for name in names]),
        torch.tensor([languages.index(language) for _, language in pairs]),
    )


def training(model, loader, optimizer):
    """Train for one epoch, and yield the loss of each step."""
    for letters, lengths, labels in loader:
        loss = nn.functional.cross_entropy(model(letters, lengths), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


@torch.no_grad()
def accuracy(model, dataset):
    right = 0
    for letters, lengths, labels in DataLoader(dataset, batch_size=1024):
        right += (model(letters, lengths).argmax(dim=1) == labels).sum().item()
    return right / len(dataset)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--cell", choices=CELLS, default="gru")
    parser.add_argument("--epochs", type=int, default=6)
    args = parser.parse_args()

    if args.folder:
        train, test = (read(args.folder / f"names_{part}.csv.gz") for part in ("train", "test"))
    else:
        train, test = made_up_surnames(2000, seed=0), made_up_surnames(500, seed=1)
    languages = sorted({language for _, language in train + test})
    train_set, test_set = encode(train, languages), encode(test, languages)

    torch.manual_seed(0)
    model = Classifier(args.cell, len(languages))
    loader = DataLoader(train_set, batch_size=128, shuffle=True)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)
    for epoch in range(1, args.epochs + 1):
        loss = sum(training(model, loader, optimizer)) / len(loader)
        schedule.step()
        print(f"epoch {epoch}  loss {loss:.4f}  test accuracy {accuracy(model, test_set):.1%}")


if __name__ == "__main__":
    main()
