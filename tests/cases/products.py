"""Products."""

from cases.table import case, functional, with_parameters

case(
    "linear",
    functional("linear"),
    lambda g, n, d: [g.normal(n, d), g.normal(d + 2, d), g.normal(d + 2)],
    tall=True,
)
case(
    "linear-narrow",
    functional("linear"),
    lambda g, n, d: [g.normal(n, d), g.normal(2, d), g.normal(2)],
    tall=True,
    wide=True,
)
case("linear-3d", functional("linear"), lambda g, n, d: [g.normal(2, n, d), g.normal(5, d)])
case("linear-1d", functional("linear"), lambda g, n, d: [g.normal(d), g.normal(n, d), g.normal(n)])
for name, left, right in [
    ("matrices", "n d", "d n"),
    ("vectors", "d", "d"),
    ("matrix-vector", "n d", "d"),
    ("vector-stack", "n", "2 n d"),
    ("stacks", "3 n d", "3 d 5"),
    ("stack-matrix", "3 n d", "d 5"),
    ("broadcast", "2 1 n d", "3 d 2"),
]:
    case(
        f"matmul-{name}",
        lambda t, a, b: a @ b,
        lambda g, n, d, shapes=(left, right): [
            g.normal(*[{"n": n, "d": d}.get(size) or int(size) for size in shape.split()])
            for shape in shapes
        ],
    )
case(
    "matmul-transposed",
    lambda t, a, b: a.T @ b.T,
    lambda g, n, d: [g.normal(d, n), g.normal(n + 1, d)],
)
case(
    "matmul-transposed-heads",
    lambda t, a, b: a.transpose(1, 2) @ b.permute(0, 2, 3, 1),
    lambda g, n, d: [g.normal(2, n, 3, d), g.normal(2, 5, 3, d)],
)


for name in ["ReLU", "Sigmoid", "Tanh"]:
    case(
        f"linear-fused-{name}",
        lambda t, x, *values, name=name: with_parameters(
            t, t.nn.Sequential(t.nn.Linear(1, 1), getattr(t.nn, name)()), values
        )(x),
        lambda g, n, d: [g.normal(n, d), g.normal(d + 1, d) / d**0.5, g.normal(d + 1)],
    )
