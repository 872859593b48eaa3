"""A table of numbers and categories: embeddings, batch norm, a Dataset class, early stopping."""

import copy
import io

import numpy as np
import torch
import torch.nn as nn
import torch.optim as optim
from torch.utils.data import DataLoader, Dataset, random_split

np.random.seed(0)  # noqa: NPY002
torch.manual_seed(0)
if torch.cuda.is_available():
    torch.cuda.manual_seed_all(0)
torch.backends.cudnn.deterministic = True
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

rng = np.random.default_rng(0)
numbers = rng.normal([40, 3, 0, 100], [12, 1, 1, 30], (600, 4))
categories = np.stack([rng.integers(0, 5, 600), rng.integers(0, 12, 600)], axis=1)
score = (numbers[:, 0] - 40) / 12 + numbers[:, 2] * (categories[:, 0] % 2) + rng.normal(0, 0.3, 600)
labels = np.digitize(score, [-0.3, 1.2])


class TableDataset(Dataset):
    def __init__(self, cats, conts, y):
        self.cats = torch.tensor(cats, dtype=torch.long)
        self.conts = torch.from_numpy(conts).float()
        self.y = torch.LongTensor(y)

    def __len__(self):
        return self.y.size(0)

    def __getitem__(self, idx):
        return self.cats[idx], self.conts[idx], self.y[idx]


class TabularModel(nn.Module):
    def __init__(self, emb_sizes, n_cont, hidden, n_out):
        super().__init__()
        self.embeds = nn.ModuleList([nn.Embedding(n, d) for n, d in emb_sizes])
        self.bn_cont = nn.BatchNorm1d(n_cont)
        n_in = sum(e.embedding_dim for e in self.embeds) + n_cont
        layers = []
        for size in hidden:
            layers += [nn.Linear(n_in, size, bias=False), nn.BatchNorm1d(size), nn.ReLU(True)]
            n_in = size
        self.layers = nn.Sequential(*layers, nn.Linear(n_in, n_out))

    def forward(self, x_cat, x_cont):
        x = torch.cat([e(x_cat[:, i]) for i, e in enumerate(self.embeds)], 1)
        return self.layers(torch.cat((x, self.bn_cont(x_cont)), 1))


def init_weights(m):
    if isinstance(m, nn.Linear):
        nn.init.kaiming_normal_(m.weight, nonlinearity="relu")
        if m.bias is not None:
            m.bias.data.fill_(0.01)


dataset = TableDataset(categories, numbers, labels)
train_ds, val_ds = random_split(dataset, [0.8, 0.2], generator=torch.Generator().manual_seed(42))
loaders = {
    "train": DataLoader(train_ds, batch_size=32, shuffle=True, drop_last=True, num_workers=0),
    "val": DataLoader(val_ds, batch_size=64),
}
model = TabularModel([(5, 3), (12, 4)], 4, [24, 12], 3).to(device)
model.apply(init_weights)
print("parameters:", sum(p.numel() for p in model.parameters() if p.requires_grad))

class_weights = 1.0 / torch.bincount(dataset.y).float()
criterion = nn.CrossEntropyLoss(weight=class_weights / class_weights.sum(), label_smoothing=0.05)
optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=1e-4)
scheduler = optim.lr_scheduler.ReduceLROnPlateau(optimizer, mode="min", factor=0.5, patience=0)

best_acc, best_weights = 0.0, None
for epoch in range(8):
    for phase in ["train", "val"]:
        model.train(phase == "train")
        running_loss, corrects = 0.0, 0
        for x_cat, x_cont, y in loaders[phase]:
            x_cat, x_cont, y = x_cat.to(device), x_cont.to(device), y.to(device)
            optimizer.zero_grad()
            with torch.set_grad_enabled(phase == "train"):
                outputs = model(x_cat, x_cont)
                _, preds = torch.max(outputs, 1)
                loss = criterion(outputs, y)
                if phase == "train":
                    loss.backward()
                    optimizer.step()
            running_loss += loss.item() * y.size(0)
            corrects += torch.sum(preds == y.data)
        epoch_loss = running_loss / len(loaders[phase].dataset)
        epoch_acc = corrects.double() / len(loaders[phase].dataset)
        print(f"{epoch} {phase} loss {epoch_loss:.5f} acc {epoch_acc:.5f}")
    scheduler.step(epoch_loss)
    print("lr", optimizer.param_groups[0]["lr"])
    if epoch_acc > best_acc:
        best_acc, best_weights = epoch_acc, copy.deepcopy(model.state_dict())

buffer = io.BytesIO()
torch.save({"model": best_weights, "acc": best_acc}, buffer)
buffer.seek(0)
checkpoint = torch.load(buffer, map_location=device, weights_only=True)
model.load_state_dict(checkpoint["model"])
model.eval()
confusion = torch.zeros(3, 3, dtype=torch.int64)
with torch.no_grad():
    for x_cat, x_cont, y in loaders["val"]:
        for t, p in zip(y.view(-1), model(x_cat, x_cont).argmax(dim=1).view(-1), strict=True):
            confusion[t.long(), p.long()] += 1
print("recall", (confusion.diag() / confusion.sum(1)).tolist())
print(f"accuracy {checkpoint['acc']:.5f}")
