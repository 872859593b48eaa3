"""Lesson 5. Why classifiers use cross-entropy: MSE is flat where the answer is most wrong."""

from common import lesson_parser, new_figure, save_figure

import fastcls as torch
import fastcls.nn.functional as F

args = lesson_parser(__doc__).parse_args()


def logits(pairs):
    """Add to each pair of logits a third of -1000: a class that is out of the race."""
    return torch.cat([pairs, torch.full((len(pairs), 1), -1000.0)], dim=1)


# Both give one loss for each pair. The true class is the first.
def mse(pairs):
    one_hot = torch.tensor([1.0, 0.0, 0.0]).expand(len(pairs), 3)
    return F.mse_loss(logits(pairs).softmax(dim=1), one_hot, reduction="none").mean(dim=1)


def cross_entropy(pairs):
    labels = torch.zeros(len(pairs), dtype=torch.long)
    return F.cross_entropy(logits(pairs), labels, reduction="none")


def descend(loss, steps=100, rate=0.5):
    """Return the path of plain gradient descent from the corner that is sure and wrong."""
    pair = torch.tensor([[-10.0, 10.0]], requires_grad=True)
    path = [pair.detach().clone()]
    for _ in range(steps):
        pair.grad = None
        loss(pair).backward()
        with torch.no_grad():
            pair -= rate * pair.grad
        path.append(pair.detach().clone())
    return torch.cat(path)


losses = {"MSE": mse, "cross-entropy": cross_entropy}
paths = {name: descend(loss) for name, loss in losses.items()}
for name, path in paths.items():
    true, wrong = path[-1]
    chance = logits(path).softmax(dim=1)[-1, 0]
    print(f"{name:13} ends at ({true:6.2f}, {wrong:6.2f}), where the true class gets {chance:.1%}")

if args.pictures:
    u, v = torch.meshgrid(torch.linspace(-10, 10, 41), torch.linspace(-10, 10, 41), indexing="xy")
    grid = torch.stack([u.flatten(), v.flatten()], dim=1)
    figure = new_figure(8, 3.9)
    panels = figure.subplots(1, 2, subplot_kw={"projection": "3d", "computed_zorder": False})
    for axes, (name, loss) in zip(panels, losses.items(), strict=True):
        heights, path = loss(grid).reshape(u.shape), paths[name]
        axes.plot_surface(u.numpy(), v.numpy(), heights.numpy(), cmap="viridis", alpha=0.85)
        axes.plot(*path.numpy().T, loss(path).numpy(), "o-", color="crimson", markersize=3)
        axes.set(
            xlabel="true logit", ylabel="wrong logit", xticks=[-10, 0, 10], yticks=[-10, 0, 10]
        )
        axes.set_title(f"{name}: 100 steps")
        axes.set_box_aspect(None, zoom=0.88)
    save_figure(figure, args.pictures / "surfaces.png")
