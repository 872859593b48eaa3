"""The table of cases: each operation, written once for PyTorch and fastcls.

A case is a name, `function(library, *tensors)`, and `inputs(draw, n, d)`, which makes arrays for
about n rows and d columns. Float arrays get gradients unless they are `Fixed`.
"""

from harness import Case

CASES = []


def case(name, function, inputs=lambda g, n, d: [g.normal(n, d)], **options):
    CASES.append(Case(name, function, inputs, **options))


def functional(name, *args, **options):
    return lambda t, *xs: getattr(t.nn.functional, name)(*xs, *args, **options)


def label(name, options):
    return "-".join([name, *(f"{key}={value}" for key, value in options.items())])


def pair(g, n, d):
    return [g.normal(n, d), g.normal(n, d)]


def positive(g, n, d):
    return [g.uniform(n, d) + 0.5]


def cube(g, n, d):
    return [g.normal(n, 3, d)]


def with_parameters(t, module, values):
    """Make `values` the module's parameters, in order, so that gradients reach them."""
    for (name, _), value in zip(list(module.named_parameters()), values, strict=True):
        owner = module
        *path, last = name.split(".")
        for part in path:
            owner = getattr(owner, part)
        delattr(owner, last)
        setattr(owner, last, value)
    return module
