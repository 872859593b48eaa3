"""Pooling, padding and unfold. test_image_layers.py draws their other settings at random."""

from cases.table import case, functional


def sequences(g, n, d):
    return [g.normal(n, 3, d + 1)]


def images(g, n, d):
    return [g.normal(2, n, 3, d + 1)]


for kind in ["avg", "max"]:
    case(f"{kind}_pool1d", functional(f"{kind}_pool1d", 2), sequences)
    case(f"{kind}_pool2d", functional(f"{kind}_pool2d", 3, 2, 1, ceil_mode=True), images)
    case(f"adaptive_{kind}_pool1d", functional(f"adaptive_{kind}_pool1d", 1), sequences)
    case(f"adaptive_{kind}_pool2d", functional(f"adaptive_{kind}_pool2d", (2, 3)), images)
case("unfold", functional("unfold", 2, padding=(0, 1), stride=(2, 1)), images)
for mode in ["reflect", "replicate", "circular"]:
    case(f"pad-{mode}", functional("pad", (1, 1, 2, 0), mode), images)
