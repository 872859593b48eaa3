"""Lesson 4. The softmax classifier: its kinship with sigmoid, and why classes are not numbers."""

from common import lesson_parser, new_figure, save_figure

import fastcls as torch
import fastcls.nn.functional as F
from fastcls import nn

args = lesson_parser(__doc__).parse_args()
torch.manual_seed(0)

# Three clouds of points in a row.
cloud = torch.arange(300) % 3
points = torch.tensor([[-3.0, -1.0], [0.0, 0.0], [3.0, 1.0]])[cloud] + 0.7 * torch.randn(300, 2)


def fit(outputs, criterion, x, target):
    """Return a linear layer that is trained to lower `criterion`."""
    layer = nn.Linear(2, outputs)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.1)
    for _ in range(300):
        optimizer.zero_grad()
        criterion(layer(x), target).backward()
        optimizer.step()
    return layer.requires_grad_(False)


def softmax_classifier(labels):
    """One score for each class; the highest wins."""
    layer = fit(3, F.cross_entropy, points, labels)
    return lambda x: layer(x).argmax(dim=1)


def regression(labels):
    """One number, rounded to the nearest class."""
    layer = fit(1, F.mse_loss, points, labels.float().unsqueeze(1))
    return lambda x: layer(x).squeeze(1).round().clamp(0, 2).long()


# With two classes only the difference of the scores counts: e^b / (e^a + e^b) = sigmoid(b - a).
x, y = points[cloud < 2], cloud[cloud < 2]
scores = fit(2, F.cross_entropy, x, y)(x)
chance = torch.sigmoid(scores[:, 1] - scores[:, 0])
print(f"two classes, softmax and cross-entropy: loss {F.cross_entropy(scores, y):.5f}")
print(f"two classes, sigmoid and BCE:           loss {F.binary_cross_entropy(chance, y):.5f}\n")

# The same clouds, numbered along the row or not. Softmax cannot tell; regression can.
results = {}
for numbering, numbers in (("ordered", [0, 1, 2]), ("unordered", [0, 2, 1])):
    labels = torch.tensor(numbers)[cloud]
    for method, train in (("softmax", softmax_classifier), ("regression", regression)):
        predict = train(labels)
        title = f"{numbering}, {method}: {(predict(points) == labels).float().mean():.0%} right"
        results[title] = predict, labels
        print(title)

if args.pictures:
    from matplotlib.colors import ListedColormap

    colours = {"cmap": ListedColormap(["C0", "C1", "C2"]), "vmin": 0, "vmax": 2}
    u, v = torch.meshgrid(torch.linspace(-6, 6, 400), torch.linspace(-3.5, 3.5, 240), indexing="xy")
    figure = new_figure(7, 4.6)
    for axes, title in zip(figure.subplots(2, 2).flat, results, strict=True):
        predict, labels = results[title]
        regions = predict(torch.stack([u.flatten(), v.flatten()], dim=1)).reshape(u.shape)
        axes.imshow(regions, origin="lower", extent=(-6, 6, -3.5, 3.5), alpha=0.2, **colours)
        dots = axes.scatter(points[:, 0], points[:, 1], c=labels, s=7, **colours)
        axes.set_title(title)
        axes.set_axis_off()
    figure.legend(*dots.legend_elements(fmt="class {x:.0f}"), loc="outside lower center", ncols=3)
    save_figure(figure, args.pictures / "softmax.png")
