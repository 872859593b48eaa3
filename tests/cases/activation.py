"""Activations and softmax."""

from cases.table import case, cube, functional, label

for name, options in [
    *((name, {}) for name in ["sigmoid", "tanh", "relu", "selu", "silu", "gelu", "hardsigmoid"]),
    ("gelu", {"approximate": "tanh"}),
    ("leaky_relu", {"negative_slope": 0.2}),
    ("elu", {"alpha": 0.7}),
    ("softplus", {}),
    ("softplus", {"beta": 2.0, "threshold": 30.0}),
    ("hardtanh", {"min_val": -0.5, "max_val": 2.0}),
]:
    # PyTorch's hardsigmoid has a float32 1/6 in its float64 gradient.
    exact = name != "hardsigmoid"
    case(
        label(name, options),
        functional(name, **options),
        lambda g, n, d: [g.normal(n, d) * 4],
        exact=exact,
    )

for name in ["softmax", "log_softmax"]:
    case(name, functional(name, dim=-1), lambda g, n, d: [g.normal(n, d) * 4], wide=True)
    for dim in [0, 1]:
        case(f"{name}-dim={dim}", functional(name, dim=dim), cube)
case("relu-inplace", lambda t, x: t.nn.functional.relu(x * 2, inplace=True))
case("silu-inplace", lambda t, x: t.nn.functional.silu(x * 2, inplace=True))
for name in ["relu6", "hardswish", "mish"]:
    for inplace in [False, True]:
        case(
            f"{name}-inplace={inplace}",
            lambda t, x, call=(name, inplace): functional(*call)(t, x * 4),
            exact=name != "hardswish",
        )
case("glu", functional("glu", 1), lambda g, n, d: [g.normal(n, 2 * d)])
case("prelu", functional("prelu"), lambda g, n, d: [g.normal(n, d), g.normal(1)])
case("prelu-channels", functional("prelu"), lambda g, n, d: [g.normal(n, 3, d), g.normal(3)])
