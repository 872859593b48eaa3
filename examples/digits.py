"""Read handwritten digits: the 1,797 pictures of 8 x 8 pixels that scikit-learn ships."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastcls as torch
from fastcls import nn
from fastcls.utils.data import DataLoader, TensorDataset

EPOCHS = 30

torch.manual_seed(0)
pixels, digits = load_digits(return_X_y=True)
pixels = (pixels / 16).astype("float32")
x_train, x_test, y_train, y_test = map(
    torch.from_numpy, train_test_split(pixels, digits, random_state=0, stratify=digits)
)
loader = DataLoader(TensorDataset(x_train, y_train), batch_size=32, shuffle=True)

model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 10))
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.AdamW(model.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=EPOCHS * len(loader))

for epoch in range(1, EPOCHS + 1):
    total = 0.0
    for x, y in loader:
        loss = criterion(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        total += loss.item() * len(x)
    if epoch % 5 == 0:
        print(f"epoch {epoch:2}  loss {total / len(x_train):.4f}")

model.eval()
with torch.no_grad():
    right = model(x_test).argmax(dim=1) == y_test
print(f"held-out accuracy: {right.float().mean():.1%} of {len(right)} digits")
