"""Topics of short texts: EmbeddingBag with offsets, a collate function, a step schedule."""

import random
from collections import Counter

import torch
from torch import nn
from torch.utils.data import DataLoader
from torch.utils.data.dataset import random_split

random.seed(0)
torch.manual_seed(0)

TOPICS = {
    1: "goal match coach league striker referee season",
    2: "shares profit market bank merger investors quarter",
    3: "chip software robot network laptop browser server",
}
FILLER = "the a of after says new big today report with on in"
corpus = []
for _ in range(400):
    topic = random.choice(list(TOPICS))
    words = random.choices(f"{TOPICS[topic]} {FILLER}".split(), k=random.randint(4, 14))
    corpus.append((topic, " ".join(words)))

counts = Counter(word for _, text in corpus for word in text.split())
vocab = {word: i for i, (word, _) in enumerate(counts.most_common(), start=1)}


def text_pipeline(text):
    return [vocab.get(word, 0) for word in text.split()]


def collate_batch(batch):
    label_list, text_list, offsets = [], [], [0]
    for label, text in batch:
        label_list.append(label - 1)
        ids = torch.tensor(text_pipeline(text), dtype=torch.int64)
        text_list.append(ids)
        offsets.append(ids.size(0))
    offsets = torch.tensor(offsets[:-1]).cumsum(dim=0)
    return torch.tensor(label_list, dtype=torch.int64), torch.cat(text_list), offsets


class TextClassifier(nn.Module):
    def __init__(self, vocab_size, embed_dim, num_class):
        super().__init__()
        self.embedding = nn.EmbeddingBag(vocab_size, embed_dim, sparse=False)
        self.fc = nn.Linear(embed_dim, num_class)
        self.embedding.weight.data.uniform_(-0.5, 0.5)
        self.fc.weight.data.uniform_(-0.5, 0.5)
        self.fc.bias.data.zero_()

    def forward(self, text, offsets):
        return self.fc(self.embedding(text, offsets))


def evaluate(loader):
    model.eval()
    correct = total = 0
    with torch.no_grad():
        for label, text, offsets in loader:
            correct += (model(text, offsets).argmax(1) == label).sum().item()
            total += label.size(0)
    return correct / total


train_set, valid_set = random_split(corpus, [320, 80])
train_loader = DataLoader(train_set, batch_size=16, shuffle=True, collate_fn=collate_batch)
valid_loader = DataLoader(valid_set, batch_size=16, shuffle=True, collate_fn=collate_batch)
model = TextClassifier(len(vocab) + 1, 16, len(TOPICS))
criterion = torch.nn.CrossEntropyLoss()
optimizer = torch.optim.SGD(model.parameters(), lr=4.0)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2.0, gamma=0.5)

for epoch in range(1, 7):
    model.train()
    losses = []
    for label, text, offsets in train_loader:
        optimizer.zero_grad()
        loss = criterion(model(text, offsets), label)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        losses.append(loss.detach())
    scheduler.step()
    mean_loss = torch.stack(losses).mean()
    print(f"epoch {epoch} loss {mean_loss:.5f} norm {norm:.5f} lr {scheduler.get_last_lr()[0]}")

with torch.inference_mode():
    ids = torch.tensor(text_pipeline("the bank reports a record quarter"))
    print(torch.softmax(model(ids, torch.tensor([0])), dim=-1).squeeze().tolist())

vectors = nn.functional.normalize(model.embedding.weight.detach(), dim=1)
print("nearest to goal:", (vectors @ vectors[vocab["goal"]]).topk(3).indices.tolist())
print(f"accuracy {evaluate(valid_loader):.5f}")
