"""Lesson 3. From logistic regression to a network, and why the activation matters."""

import numpy as np
from common import lesson_parser, made_up_patients, new_figure, save_figure

import fastcls as torch
from fastcls import nn
from fastcls.utils.data import DataLoader, TensorDataset

ACTIVATIONS = {
    "sigmoid": nn.Sigmoid(),
    "tanh": nn.Tanh(),
    "relu": nn.ReLU(),
    "leaky_relu": nn.LeakyReLU(0.1),
    "elu": nn.ELU(),
    "gelu": nn.GELU(),
    "silu": nn.SiLU(),
    "softplus": nn.Softplus(),
}

parser = lesson_parser(__doc__)
parser.add_argument("path", nargs="?", help="diabetes.csv.gz; without it, rows are made up")
parser.add_argument("--activation", choices=ACTIVATIONS, default="relu", help="sigmoid's rival")
parser.add_argument("--epochs", type=int, default=500)
args = parser.parse_args()
xy = np.loadtxt(args.path, delimiter=",", dtype=np.float32) if args.path else made_up_patients()
x, y = torch.from_numpy(xy[:, :-1]), torch.from_numpy(xy[:, [-1]])


def logistic_regression():
    return nn.Sequential(nn.Linear(8, 1), nn.Sigmoid())


def network(activation):
    """Logistic regression again, on four features that two more layers learn."""
    f = ACTIVATIONS[activation]
    return nn.Sequential(nn.Linear(8, 6), f, nn.Linear(6, 4), f, nn.Linear(4, 1), nn.Sigmoid())


def train(model, batch_size):
    """Return the loss on all rows after each epoch."""
    loader = DataLoader(TensorDataset(x, y), batch_size, shuffle=True)
    criterion = nn.BCELoss()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    losses = []
    for _ in range(args.epochs):
        for rows, labels in loader:
            optimizer.zero_grad()
            criterion(model(rows), labels).backward()
            optimizer.step()
        losses.append(criterion(model(x), y).item())
    return losses


torch.manual_seed(0)
curves = {"logistic regression": train(logistic_regression(), len(x))}
for activation in ("sigmoid", args.activation):
    for batches, size in (("full batch", len(x)), ("batches of 32", 32)):
        torch.manual_seed(0)
        curves[f"8-6-4-1, {activation}, {batches}"] = train(network(activation), size)
for name, losses in curves.items():
    print(f"{name:35} training loss {losses[-1]:.3f}")

if args.pictures:
    figure = new_figure(8, 3)
    axes = figure.subplots()
    for name, losses in curves.items():
        axes.plot(losses, label=name, linewidth=1.2)
    axes.set(title="The same rate of 0.1, five ways", xlabel="epoch", ylabel="training loss")
    figure.legend(loc="outside right center")
    save_figure(figure, args.pictures / "networks.png")

    figure = new_figure(8, 3.6)
    panels = figure.subplots(2, 4, sharex=True, sharey=True).flat
    for axes, (name, f) in zip(panels, ACTIVATIONS.items(), strict=True):
        z = torch.linspace(-4, 4, 400, requires_grad=True)
        f(z).sum().backward()  # each output depends on one input, so z.grad holds the slopes
        with torch.no_grad():
            lines = axes.plot(z, f(z), z, z.grad)
        axes.set(title=name, ylim=(-1.2, 2.2))
        axes.grid(color="0.92")
    figure.legend(lines, ["value", "slope"], loc="outside lower center", ncols=2)
    save_figure(figure, args.pictures / "activations.png")
