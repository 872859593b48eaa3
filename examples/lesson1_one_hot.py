"""Lesson 1. Three ways to write one-hot encoding, and the one that is built in."""

import timeit

from common import lesson_parser, new_figure, save_figure

import fastcls as torch
import fastcls.nn.functional as F


def by_loop(a):
    z = torch.zeros(len(a), a.max() + 1)
    for row, label in enumerate(a):
        z[row, label] = 1
    return z


def by_index(a):
    z = torch.zeros(len(a), a.max() + 1)
    z[torch.arange(len(a)), a] = 1  # pairs each row number with its label
    return z


def by_scatter(a):
    # Along dimension 1, write 1 at the column that each row of the index names.
    return torch.zeros(len(a), a.max() + 1).scatter_(1, a.reshape(-1, 1), 1)


def built_in(a):
    return F.one_hot(a, dtype=torch.float32)


def microseconds(way, a):
    return 1e6 * min(timeit.repeat(lambda: way(a), number=1, repeat=3 if way is by_loop else 200))


args = lesson_parser(__doc__).parse_args()
ways = {"loop": by_loop, "index": by_index, "scatter_": by_scatter, "F.one_hot": built_in}

a = torch.tensor([5, 2, 8, 6])
print(torch.zeros(len(a), max(a) + 1).scatter_(1, a.reshape(-1, 1), 1))
print("all four agree:", all(torch.equal(way(a), built_in(a)) for way in ways.values()))

# Python's max(a) is itself a loop over the labels, which is why the functions say a.max().
torch.manual_seed(0)
many = torch.randint(9, (10_000,))
times = {name: microseconds(way, many) for name, way in ways.items()}
print(f"\n{'microseconds':12} {'4 labels':>10} {'10,000 labels':>15}")
for name, way in ways.items():
    print(f"{name:12} {microseconds(way, a):10.1f} {times[name]:15,.1f}")

if args.pictures:
    figure = new_figure(8, 2.3)
    left, right = figure.subplots(1, 2)
    left.pcolormesh(range(9), range(4), built_in(a).numpy(), cmap="Blues", vmax=1.4, ec="white")
    left.set(title="Each label lights one column", xticks=range(9), ylim=(3.5, -0.5))
    left.set_yticks(range(4), [f"label {label}" for label in a])
    bars = right.barh(list(times), list(times.values()), log=True)
    right.bar_label(bars, fmt="{:,.0f}", padding=3)
    right.set(title="Microseconds for 10,000 labels", xlim=(1, 5 * times["loop"]))
    right.invert_yaxis()
    save_figure(figure, args.pictures / "one_hot.png")
