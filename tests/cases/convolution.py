"""Convolution."""

from cases.table import case, functional, label, with_parameters


def sequences(g, n, d):
    return [g.normal(2, d, n + 4), g.normal(d // 2 + 1, d, 3), g.normal(d // 2 + 1)]


def images(g, n, d):
    channels, filters = 2 * (d // 8 + 1), 2 * (d // 6 + 1)
    x = g.normal(n // 16 + 1, channels, n % 7 + 4, d % 9 + 5)
    return [x, g.normal(filters, channels, 3, 3) / (3 * channels**0.5), g.normal(filters)]


def in_groups(g, n, d):
    x, weight, bias = images(g, n, d)
    return [x, weight[:, ::2].copy(), bias]


for options in [{}, {"stride": 2, "padding": 3, "dilation": 2}]:
    case(label("conv1d", options), functional("conv1d", **options), sequences)
for options in [{"padding": "same"}, {"stride": (2, 3), "padding": (1, 0), "dilation": (1, 2)}]:
    case(label("conv2d", options), functional("conv2d", **options), images)
case("conv2d-groups", functional("conv2d", groups=2), in_groups)
case(
    "conv2d-depthwise-unbatched",
    lambda t, x, weight: t.nn.functional.conv2d(x, weight, padding=1, groups=len(x)),
    lambda g, n, d: [g.normal(d, n // 4 + 1, 5), g.normal(d, 1, 3, 3)],
)
case(
    "conv2d-over-word-vectors",
    lambda t, x, weight: t.nn.functional.conv2d(x.unsqueeze(1), weight).squeeze(3).amax(2),
    lambda g, n, d: [g.normal(3, n + 3, d), g.normal(10, 1, 4, d)],
    smooth=False,
)
case(
    "Conv2d-Tanh",
    lambda t, x, *values: with_parameters(
        t, t.nn.Sequential(t.nn.Conv2d(1, 1, 3, padding=1), t.nn.Tanh()), values
    )(x),
    images,
)
