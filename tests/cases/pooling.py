"""Pooling."""

from cases.table import case, functional

for kind in ["avg", "max"]:
    for name, size in [(f"{kind}_pool1d", 2), (f"adaptive_{kind}_pool1d", 1)]:
        case(name, functional(name, size), lambda g, n, d: [g.normal(n, 3, d + 1)])
    name = f"adaptive_{kind}_pool1d"
    case(f"{name}-thirds", functional(name, (3,)), lambda g, n, d: [g.normal(n, 3 * d)])
