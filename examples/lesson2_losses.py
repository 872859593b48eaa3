"""Lesson 2. Five losses train one classifier. Each wants its own kind of output and target."""

from common import lesson_parser, new_figure, save_figure
from sklearn.datasets import load_digits

import fastcls as torch
import fastcls.nn.functional as F
from fastcls import nn

args = lesson_parser(__doc__).parse_args()
pixels, digits = load_digits(return_X_y=True)
x, y = torch.tensor(pixels / 16, dtype=torch.float32), torch.tensor(digits)
held_out = torch.arange(len(x)) % 4 == 0
x_train, y_train, x_test, y_test = x[~held_out], y[~held_out], x[held_out], y[held_out]

targets = {"one-hot": F.one_hot(y_train).float(), "class number": y_train}
outputs = {"softmax": nn.Softmax(dim=1), "sigmoid": nn.Sigmoid(), "none": nn.Identity()}
recipes = [
    # These compare two tensors of one shape, so scores must first become probabilities.
    (nn.L1Loss(), "softmax", "one-hot"),
    (nn.MSELoss(), "softmax", "one-hot"),
    (nn.BCELoss(), "sigmoid", "one-hot"),
    # These have the output function inside them, and take the raw scores, or logits.
    (nn.BCEWithLogitsLoss(), "none", "one-hot"),
    (nn.CrossEntropyLoss(), "none", "class number"),
]

curves = {}
print(f"{'loss':18} {'output':8} {'target':13} held-out accuracy")
for criterion, output, target in recipes:
    torch.manual_seed(0)  # every loss starts from the same weights
    model = nn.Sequential(nn.Linear(64, 32), nn.Tanh(), nn.Linear(32, 10))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    name = type(criterion).__name__
    curves[name] = []
    for _ in range(200):
        loss = criterion(outputs[output](model(x_train)), targets[target])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        # Predicting needs no output function: the highest score is the highest probability.
        curves[name].append((model(x_test).argmax(dim=1) == y_test).float().mean().item())
    print(f"{name:18} {output:8} {target:13} {curves[name][-1]:.1%}")

if args.pictures:
    figure = new_figure(6.5, 3)
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot(curve, "--" if name == "BCEWithLogitsLoss" else "-", label=name)
    axes.set(title="One network, five losses", xlabel="step", ylabel="held-out accuracy")
    axes.legend()
    save_figure(figure, args.pictures / "losses.png")
