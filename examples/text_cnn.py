"""Tell what a question asks for, with filters that slide over its words' vectors.

The folder holds trec_train.csv.gz and trec_test.csv.gz, the TREC questions: a header, and then a
text and its label on each line. Without a folder, texts are made up.
"""

import argparse
import csv
import gzip
from collections import Counter
from pathlib import Path

from common import made_up_questions

import fastcls as torch
from fastcls import nn
from fastcls.nn.utils.rnn import pad_sequence
from fastcls.utils.data import DataLoader, TensorDataset

PADDING, UNKNOWN = 0, 1
MOST_WORDS = 20


class TextCNN(nn.Module):
    def __init__(self, words, classes, width=64, filters=64):
        super().__init__()
        self.embedding = nn.Embedding(words, width, padding_idx=PADDING)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(width, filters, size, padding=size // 2) for size in (2, 3, 4)
        )
        self.dropout = nn.Dropout(0.3)
        self.output = nn.Linear(filters * len(self.convolutions), classes)

    def forward(self, ids):
        vectors = self.dropout(self.embedding(ids)).transpose(1, 2)  # (texts, width, words)
        # How well each filter matches at its best place in the text.
        matches = [convolution(vectors).max(dim=2).values for convolution in self.convolutions]
        return self.output(self.dropout(torch.cat(matches, dim=1).relu()))


def read(path):
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        return [(row["text"], row["label"]) for row in csv.DictReader(file)]


def words_of(text):
    return text.lower().split()[:MOST_WORDS]


def encode(pairs, vocabulary, labels):
    """Return a data set of each text's word ids, padded, and its label."""
    texts = [[vocabulary.get(word, UNKNOWN) for word in words_of(text)] for text, _ in pairs]
    return TensorDataset(
        pad_sequence([torch.tensor(ids) for ids in texts], True, PADDING),
        torch.tensor([labels.index(label) for _, label in pairs]),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--epochs", type=int, default=8)
    args = parser.parse_args()

    if args.folder:
        train, test = (read(args.folder / f"trec_{part}.csv.gz") for part in ("train", "test"))
    else:
        train, test = made_up_questions(2000, seed=0), made_up_questions(500, seed=1)
    labels = sorted({label for _, label in train + test})
    # Words that occur once stay unknown, so that the model learns what to make of new ones.
    counts = Counter(word for text, _ in train for word in words_of(text))
    known = [word for word, count in counts.items() if count > 1]
    vocabulary = {word: i for i, word in enumerate(known, UNKNOWN + 1)}
    test_ids, test_labels = encode(test, vocabulary, labels).tensors

    torch.manual_seed(0)
    model = TextCNN(len(vocabulary) + 2, len(labels))
    loader = DataLoader(encode(train, vocabulary, labels), batch_size=50, shuffle=True)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)
    for epoch in range(1, args.epochs + 1):
        model.train()
        total = 0.0
        for ids, targets in loader:
            loss = nn.functional.cross_entropy(model(ids), targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        schedule.step()

        model.eval()
        with torch.no_grad():
            accuracy = (model(test_ids).argmax(dim=1) == test_labels).float().mean()
        print(f"epoch {epoch}  loss {total / len(loader):.4f}  test accuracy {accuracy:.1%}")


if __name__ == "__main__":
    main()
