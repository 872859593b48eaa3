"""Writes random tensor programs, one line of Python at a time, for a module named `t`."""

import math

import numpy as np

NUMPY_DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64"]
ORDINARY = ["0", "1", "2", "-1", "-3", "0.5", "-1.5", "2.0", "True", "False"]
EXTREME = [
    *["np.nan", "np.inf", "-np.inf", "300", "-300.7", "70000.5", "2**31", "2**53 + 1"],
    *["3e9 + 257", "-3e9 - 257", "1700000001.5", "1e19", "1e39"],
]


def only_claims_a_gradient(x):
    """Whether PyTorch says that `x` requires a gradient, though none may flow from it to a leaf."""
    if x.grad_fn is None:
        return x._base is not None and x._base.requires_grad
    nodes = [x.grad_fn]
    for node in nodes:
        nodes += {parent for parent, _ in node.next_functions if parent and parent not in nodes}
    return not any(hasattr(node, "variable") and node.variable.requires_grad for node in nodes)


def is_mask_that_pytorch_miscounts(item):
    """Beside `...`, PyTorch takes a mask that is no tensor to cover just one dimension."""
    is_mask = "True" in item or "False" in item or "'bool'" in item
    return is_mask and item[0] != "t" and ("[[" in item or item.startswith("(("))


class Writer:
    """`tensors` maps the names that exist so far to PyTorch's tensors, for their shapes.

    With `images`, programs start from `layer(x)`: a copy that fastcls keeps channels last.
    """

    def __init__(self, rng, images=False):
        self.rng, self.images = rng, images
        self.tensors = {}
        # Most programs keep to ordinary floats, so that their gradients are worth comparing.
        self.wild = rng.random() < 0.4

    def line(self, tensors):
        self.tensors = tensors
        new = f"x{len(tensors)}"
        if not tensors or self.chance(0.1):
            return f"{new} = {self.image() if self.images else self.construction()}"
        x = self.pick(list(tensors))
        if self.images and self.chance(0.25):
            return self.pick([f"{new} = {self.image_function(x)}"] * 9 + [f"{x}.data.numpy()"])
        if self.chance(0.5):
            kind = self.pick([self.view, self.view, self.read, self.read, self.cast, self.compute])
            text = f"{new} = {kind(x)}"
        else:
            text = self.pick([self.assignment, self.update, self.change])(x)
        return f"with t.no_grad(): {text}" if self.chance(0.12) else text

    def pick(self, options):
        return self.rng.choice(options)

    def chance(self, probability):
        return self.rng.random() < probability

    def shape(self, x):
        return tuple(self.tensors[x].shape)

    def dim(self, x, extra=0):
        ndim = max(1, len(self.shape(x)) + extra)
        return self.rng.randrange(-ndim, ndim)

    def dtype(self):
        return self.pick(NUMPY_DTYPES if self.wild else ["float32", "float32", "float64"])

    def number(self):
        text = self.pick(EXTREME if self.wild and self.chance(0.3) else ORDINARY)
        if self.chance(0.2):
            return self.pick(
                [f"np.float64({text})", "np.float32(2.5)", "np.int32(3)", "np.uint8(2)"]
            )
        return text

    def nested(self, shape, element, brackets="[]"):
        if not shape:
            return element()
        items = "".join(f"{self.nested(shape[1:], element, brackets)}, " for _ in range(shape[0]))
        return brackets[0] + items + brackets[1]

    def array(self, shape, dtype):
        start = self.rng.randrange(-3, 3)
        values = f"np.arange({start}, {start + math.prod(shape)})"
        return f"{values}.reshape({shape}).astype('{dtype}')"

    def construction(self):
        shape = tuple(self.pick([1, 2, 3, 3, 4]) for _ in range(self.pick([0, 1, 1, 2, 2, 2, 3])))
        if self.chance(0.6 - 0.4 * self.wild):
            wanted = self.chance(0.7)
            source = self.array(shape, self.pick(["float32", "float32", "float64"]))
            return f"t.tensor({source}, requires_grad={wanted}){self.pick(['', ' * 1'])}"

        def element():
            own = self.pick(NUMPY_DTYPES)
            typed = [f"np.dtype('{own}').type(1)", f"t.ones({self.pick(['()', 1])}, dtype=t.{own})"]
            return self.pick(typed) if self.chance(0.15) else self.number()

        data = self.pick(
            [
                self.nested(shape, element, self.pick(["[]", "()"])),
                self.nested(shape or (2,), element),
                self.nested((2,), lambda: self.array(shape or (1,), self.dtype())),
                f"[{self.array((2,), self.dtype())}, {self.nested((2,), self.number)}]",
                self.pick(["shared", "shared[1:]", "shared.T", "range(3)", "deque([0.1, 2])"]),
            ]
        )
        function = self.pick(["tensor", "tensor", "as_tensor", "Tensor"])
        if function == "Tensor" and data[0] in "[s":
            return f"t.{self.pick(['Tensor', 'FloatTensor', 'DoubleTensor', 'LongTensor'])}({data})"
        dtype = f", dtype=t.{self.dtype()}" if self.chance(0.4) else ""
        return f"t.{function.lower()}({data}{dtype})"

    def image(self):
        sizes = [self.pick([1, 2, 3, 4]) for _ in range(self.pick([2, 3]))]
        shape = (sizes[0], self.pick([2, 3, 4]), *sizes[1:])
        if self.tensors and self.chance(0.6):
            shape = self.shape(self.pick(list(self.tensors)))
        dtype = self.dtype()
        wanted = dtype[0] == "f" and self.chance(0.7)
        source = f"t.tensor({self.array(shape, dtype)}, requires_grad={wanted})"
        return self.pick([f"layer({source})"] * 4 + [source])

    def image_function(self, x):
        shape, dim = self.shape(x), self.dim(x)
        windows = f"{dim}, {self.pick([1, 2])}"
        return self.pick(
            [
                *[
                    f"layer({x})",
                    f"{x}.view({shape[:1]} + (-1,))",
                    f"{x}.view({shape[:2]} + (-1,))",
                ],
                *[f"{x}[:, :, ::2]", f"{x}[:, 1:]", f"{x}.transpose(1, -1)"],
                f"{x}.permute({[0, *range(2, len(shape)), 1]})",
                *[f"{x}.unfold({windows}, 1)", f"{x}.unfold({windows}, 2)"],
                *[f"t.cat([{x}, {x} * {x}], {dim})", f"{x} * {x}.sum({dim}, True)"],
                *[f"{x}.relu()", f"{x}.amax({dim})", f"{x}.max({dim})[0]"],
                f"{x}.min({dim}, True)[1]",
            ]
        )

    def view(self, x):
        shape, dim = self.shape(x), self.dim(x)
        order = self.rng.sample(range(len(shape)), len(shape))
        return self.pick(
            [
                *[f"{x}[{self.key(x, arrays=False)}]"] * 5,
                *[f"{x}.{name}()" for name in ("t", "flatten", "ravel", "squeeze", "contiguous")],
                *[f"{x}.view(-1)", f"{x}.reshape({shape[::-1]})", f"{x}.permute({order})"],
                *[f"{x}.transpose({dim}, {self.dim(x)})", f"{x}.flatten({dim})"],
                *[f"{x}.squeeze({dim})", f"{x}.unsqueeze({self.dim(x, 1)})"],
                *[f"{x}.narrow({dim}, 0, 1)", f"{x}.expand({(self.pick([1, 2]), *shape)})"],
                *[f"{x}.unbind({dim})[0]", f"{x}.chunk(2, {dim})[-1]", f"{x}.split(2, {dim})[0]"],
                *[f"{x}.detach()", f"{x}.data", f"t.as_tensor({x})", f"t.Tensor({x})"],
                f"{x}.diagonal()" if len(shape) == 2 else f"+{x}.float()",
            ]
        )

    def spelled(self, nested, dtype):
        """The same index as lists, tuples, a NumPy array or a tensor."""
        array = f"np.array({nested}).astype('{dtype}')"
        as_tuple = nested.replace("[", "(").replace("]", ")")
        return self.pick([nested, nested, as_tuple, array, f"t.tensor({array})", f"list({array})"])

    def key(self, x, arrays=True):
        sizes, items = list(self.shape(x)), []
        count = self.pick([1, 2, 2, 3, 0])  # the length of every index array, so that they match
        while sizes and (not items or self.chance(0.6)):
            size = sizes.pop(0)

            def place(size=size):
                return str(self.rng.randrange(-size, size) if size else 0)

            kind = self.rng.randrange(9 if arrays else 4)
            if kind == 0:
                items.append(
                    self.pick(["{}", "{}", "np.int32({})", "t.tensor({})"]).format(place())
                )
            elif kind in (1, 2):
                start, stop = (self.pick(["None", place()]) for _ in range(2))
                items.append(f"slice({start}, {stop}, {self.pick([None, None, 2])})")
            elif kind == 3 and "..." not in items and self.chance(0.5):
                items.append("...")
                sizes = sizes[self.rng.randint(0, len(sizes)) :]
            elif kind == 3:
                items.append("None")
                sizes.insert(0, size)
            elif kind in (4, 5, 6):
                shape = self.pick([(count,), (count,), (2, 1), (2, count), (1,)])
                dtype = self.pick(["int64", "int64", "int32", self.pick(NUMPY_DTYPES)])
                items.append(self.spelled(self.nested(shape, place), dtype))
            elif kind == 7:
                shape = (size, sizes.pop(0)) if sizes and self.chance(0.3) else (size,)
                mask = self.nested(shape, lambda: self.pick(["True", "False"]))
                items.append(self.spelled(mask, self.pick(["bool", self.pick(NUMPY_DTYPES)])))
            else:
                scalars = [
                    "True",
                    "t.tensor(False)",
                    "t.tensor(True)",
                    "t.tensor(1).byte()",
                    "np.uint8(0)",
                ]
                items.append(self.pick([*scalars, "np.array(0)", "range(1)", "[t.tensor(0)]"]))
        if arrays and self.chance(0.08):
            return f"{x} > 0"
        if "..." in items and any(map(is_mask_that_pytorch_miscounts, items)):
            return self.key(x, arrays)
        text = ", ".join(items) or self.pick(["...", "None", "()"])
        return f"[{text}]" if arrays and self.chance(0.25) else text

    def read(self, x):
        return f"{x}[{self.key(x)}]"

    def cast(self, x):
        other = self.pick(list(self.tensors))
        return self.pick([f"{x}.to(t.{self.dtype()})"] * 3 + [f"{x}.type_as({other})"])

    def operand(self, x):
        """A number, or a tensor that broadcasts to the shape of `x`."""
        shape = self.shape(x)
        fitting = [y for y in self.tensors if self.shape(y) in (shape, shape[1:], shape[-1:], ())]
        return self.number() if self.chance(0.3) else self.apart(self.pick(fitting), x)

    def apart(self, y, x):
        """`y`, or a clone if it overlaps `x`: PyTorch may overwrite it before reading it."""
        a, b = (self.tensors[name].detach().numpy() for name in (x, y))
        return f"{y}.clone()" if x != y and np.shares_memory(a, b) else y

    def compute(self, x):
        y, dim = self.operand(x), self.dim(x)
        return self.pick(
            [
                *[f"{x} {operator} {y}" for operator in ("+", "-", "*", "*")],
                *[f"{x} < {y if y[0] == 'x' else 1}", f"{x} == 0.5"],
                *[f"-{x}", f"{x}.clone()", f"{x}.abs()", f"{x}.flip({dim})", f"{x}.sum({dim})"],
                *[f"t.stack([{x}, {x}])", f"t.where({x} > 0, {x}, {y})"],
                f"{x}.masked_fill({x} > 0, {self.number()})",
                f"t.full_like({x}, {self.number()})",
            ]
        )

    def assignment(self, x):
        target = f"{x}[{self.key(x, self.chance(0.7))}]"
        other = self.apart(self.pick(list(self.tensors)), x)
        ramp = f"t.arange({target}.numel()).view({target}.shape)"
        value = self.pick(
            [
                *[self.number(), self.number(), other, f"{target} * 2"],
                f"{other}.sum().to({x}.dtype)",
                *[f"({other}.sum() * {ramp}).to({x}.dtype)", f"{ramp}[None].to({x}.dtype)"],
            ]
        )
        return f"{target} {self.pick(['=', '=', '=', '+=', '*='])} {value}"

    def update(self, x):
        y, number = self.operand(x), self.number()
        return self.pick(
            [
                *[f"{x}.{name}_({y})" for name in ("add", "sub", "mul", "mul", "copy")],
                *[f"{x}.{name}_()" for name in ("zero", "neg", "abs", "relu")],
                *[f"{x}.fill_({number})", f"{x}.masked_fill_({x} > 0, {number})", f"{x}.div_(2)"],
                *[f"{x}.clamp_(-1, 2)", f"{x}.add_({y}, alpha=2)"],
            ]
        )

    def change(self, x):
        tensor = self.tensors[x]
        flags = [f"{x}.detach_()", f"{x}.requires_grad_()", f"{x}.requires_grad_(False)"]
        places = [y.untyped_storage().data_ptr() for y in self.tensors.values()]
        in_views = tensor._base is not None or places.count(tensor.untyped_storage().data_ptr()) > 1
        return self.pick(
            [
                *([] if only_claims_a_gradient(tensor) else flags * 2),
                *([] if in_views else [f"{x}.data = {x}.data.contiguous() * 2"]),
                *[f"{x}.squeeze_()", f"{x}.squeeze_({self.dim(x)})"],
                f"{x}.unsqueeze_({self.dim(x, 1)})",
            ]
        )
