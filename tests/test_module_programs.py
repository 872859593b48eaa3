"""Random programs over modules and optimizers, run line by line in fastcls and in PyTorch.

After each line, both must have raised, or both must show the same members, state and numbers.
FASTCLS_PROGRAMS sets how many programs run.
"""

import copy
import os
import random
from types import MethodType

import numpy as np
import pytest
import torch

import fastcls

PROGRAMS, LINES = int(os.environ.get("FASTCLS_PROGRAMS", "60")), 30

# Every module maps (rows, 3) to (rows, 3), in float64.
PRELUDE = """
def values(*shape):
    return t.from_numpy(rng.uniform(0.2, 1, shape))

def parameter():
    return nn.Parameter(values(3))

def made(module):
    module.double()
    for p in module.parameters():
        p.data.copy_(values(*p.shape) - 0.6)
    return module

def run(module, x):
    if isinstance(module, (nn.ModuleList, nn.ModuleDict)):
        for item in module.values() if isinstance(module, nn.ModuleDict) else module:
            x = run(item, x)
        return x
    if isinstance(module, (nn.ParameterList, nn.ParameterDict)):
        for item in module.values() if isinstance(module, nn.ParameterDict) else module:
            x = x if item is None else x * 0.5 + item
        return x
    y = x if module is None else module(x)
    return y[0] if isinstance(y, tuple) else y

class Block(nn.Module):
    def __init__(self, **members):
        super().__init__()
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, x):
        for tensor in (*self.parameters(recurse=False), *self.buffers(recurse=False)):
            x = x * 0.5 + tensor
        for child in self.children():
            x = run(child, x)
        return x

class Counting(Block):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x) + self.calls / 10

    def get_extra_state(self):
        return {"calls": self.calls}

    def set_extra_state(self, state):
        self.calls = state["calls"]

class Tagging(Block):
    def state_dict(self, *args, **options):
        state = super().state_dict(*args, **options)
        state[options.get("prefix", "") + "tag"] = 7
        return state

    def _load_from_state_dict(self, state, prefix, *rest):
        self.tag = state.pop(prefix + "tag", None)
        super()._load_from_state_dict(state, prefix, *rest)

class Doubling(Block):
    _version = 3

    def _save_to_state_dict(self, destination, prefix, keep_vars):
        super()._save_to_state_dict(destination, prefix, keep_vars)
        for name, p in self.named_parameters(recurse=False):
            destination[prefix + name] = p.detach() * 2

    def _load_from_state_dict(self, state, prefix, metadata, *rest):
        super()._load_from_state_dict(state, prefix, metadata, *rest)
        self.tag = metadata.get("version")
        for p in self.parameters(recurse=False):
            p.data.mul_(0.5)

class Hiding(Block):
    def named_parameters(self, *args, **options):
        return (item for item in super().named_parameters(*args, **options) if item[0] != "a")

    def train(self, mode=True):
        return super().train(False)

class Shifted(nn.ReLU):
    def __call__(self, x):
        return super().__call__(x) - 0.1

class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)

def patch(module):
    forward = type(module).forward
    module.forward = MethodType(lambda self, x: run(lambda x: forward(self, x), x) * 0.9, module)

def load(weights, strict):
    # For a BatchNorm1d that the weights know nothing of, PyTorch makes up this one entry.
    keys = model.load_state_dict(weights, strict)
    return [[key for key in part if not key.endswith("num_batches_tracked")] for part in keys]

def step():
    optimizer.zero_grad()
    loss = (run(model, values(4, 3)) - values(4, 3)).square().mean()
    if loss.requires_grad:
        loss.backward()
    optimizer.step()
    return loss
"""

LAYERS = [
    *["nn.Linear(3, 3)", "nn.Linear(3, 3, bias=False)", "nn.ReLU()", "nn.Tanh()", "nn.Sigmoid()"],
    *["nn.ReLU6()", "nn.LeakyReLU()", "Shifted()", "nn.LayerNorm(3, 0.1, bias=False)"],
    *["nn.BatchNorm1d(3, 0.1)", "nn.BatchNorm1d(3, 0.1, None, False)", "nn.RNNCell(3, 3, False)"],
    *["nn.RNNCell(3, 3)", "nn.GRUCell(3, 3)"],
]
SETTINGS = {
    "Linear": ["bias = None", "bias = parameter()", "weight = nn.Parameter(values(3, 3))"],
    "ReLU6": ["max_val = 0.5", "min_val = -1.0"],
    "LeakyReLU": ["negative_slope = 0.5"],
    "LayerNorm": ["eps = 0.5", "bias = parameter()", "weight = None"],
    "RNNCell": ["nonlinearity = 'relu'", "nonlinearity = 'tanh'", "bias_hh = parameter()"],
    "RNN": ["nonlinearity = 'relu'", "mode = 'RNN_RELU'", "weight_hh_l0 = m.weight_ih_l0"],
    "BatchNorm1d": [
        *["momentum = None", "momentum = 0.5", "track_running_stats = False", "bias = parameter()"],
        *["running_mean = m.running_var = None", "num_batches_tracked = None"],
        "reset_running_stats() if m.num_batches_tracked is not None is not m.running_var else None",
    ],
}
# A larger eps keeps rounding errors from growing where a gradient is nearly zero.
OPTIMIZERS = [
    *["SGD({}, 0.05)", "SGD({}, 0.05, 0.9, 0.5)", "SGD({}, 0.05, 0.9, nesterov=True)"],
    *[f"{name}({{}}, 0.02, eps=1e-3)" for name in ["Adam", "AdamW", "RAdam", "Adamax", "Adadelta"]],
    "Adam({}, 0.02, eps=1e-3, amsgrad=True)",
    "Adagrad({}, 0.05, 0.5, initial_accumulator_value=0.1)",
    "RMSprop({}, eps=1e-2, momentum=0.5, centered=True)",
]
SCHEDULES = [
    *["StepLR(optimizer, 2, 0.5)", "CosineAnnealingLR(optimizer, 5)", "LinearLR(optimizer)"],
    *["LambdaLR(optimizer, lambda i: 1 / (i + 1))", "CosineAnnealingWarmRestarts(optimizer, 2, 2)"],
]


def new_module(rng, depth):
    def children():
        return [new_module(rng, depth - 1) for _ in range(rng.randint(1, 3))]

    def item():
        return rng.choice(["parameter()", "parameter()", "None"])

    kind = rng.choice(
        ["layer", "fused", "sequence", "block", "block", "other"][: 6 if depth else 2]
    )
    if kind == "layer":
        return f"made({rng.choice(LAYERS)})"
    if kind == "fused":
        return f"made(nn.Sequential(nn.Linear(3, 3), {rng.choice(LAYERS[2:8])}))"
    if kind == "sequence":
        layers = [f"Block(a={text})" if rng.random() < 0.2 else text for text in children()]
        return f"{rng.choice(['nn.Sequential', 'Residual'])}({', '.join(layers)})"
    if kind == "block":
        members = [*children(), item()]
        rng.shuffle(members)
        name = rng.choice(["Block", "Counting", "Tagging", "Doubling", "Hiding"])
        return f"{name}({', '.join(map('{}={}'.format, 'abcd', members))})"
    other = [
        f"nn.ModuleList([None, {', '.join(children())}])",
        f"nn.ModuleDict(dict(b={children()[0]}, a=None))",
        f"nn.ParameterList([{item()}, {item()}])",
        f"nn.ParameterDict(dict(b={item()}, a={item()}))",
        "made(nn.RNN(3, 3, 2))",
    ]
    return f"Block(a={rng.choice(other)})"


def edit(rng, model):
    """Return a line that changes one module of PyTorch's `model`."""
    path, m = rng.choice(list(model.named_modules()))
    kind, name, new = type(m).__name__, rng.choice("abcde"), new_module(rng, 1)
    lines = ["m.eval()", "m.train()", f"m.requires_grad_({rng.random() < 0.5})"]
    if isinstance(m, torch.nn.Sequential | torch.nn.ModuleList):
        i = rng.randrange(len(m)) if len(m) else 0
        lines += [f"m.append({new})", f"m.insert({i}, {new})", f"m[{i}] = {new}", f"del m[{i}]"]
        lines += [f"result = run(m[{i}:], values(4, 3))", f"m.append(m[{i}])"]
    elif kind == "ParameterList":
        lines += ["m.append(parameter())", "m[0] = parameter()", "m[-1] = None"] * 2
    elif kind == "ModuleDict":
        lines += [f"m['{name}'] = {new}", f"m['{name}'] = None", f"del m['{name}']"] * 2
    elif kind == "ParameterDict":
        lines += [f"m['{name}'] = None", f"del m['{name}']", "m.popitem()"]
        lines += ["m.update(dict(e=parameter(), a=parameter()))", "m.setdefault('c', values(3))"]
    elif type(m).__module__.startswith("torch") or kind == "Shifted":
        lines += ["patch(m)", "vars(m).pop('forward', None)"] * 2
        lines += [f"m.{setting}" for setting in SETTINGS.get(kind, ())] * 2
    else:
        members = ["None", "None", "parameter()", "parameter()", new, "values(3)"]
        lines += [f"m.{name} = {member}" for member in members]
        lines += [
            f"del m.{name}",
            f"m.{name} = m.{rng.choice('abcd')}",
            f"m.{name} = None if m in list(shared.modules()) else shared",
            f"m.register_buffer('{name}', values(3), persistent={rng.random() < 0.5})",
            f"m.register_buffer('{name}', None)",
            f"m.register_parameter('{name}', None)",
            f"m.add_module('{name}', None)",
            "object.__setattr__(m, 'hidden', shared)",
        ]
    return f"m = model.get_submodule({path!r}); {rng.choice(lines)}"


def next_line(rng, model):
    if rng.random() < 0.45:
        return edit(rng, model)
    # An optimizer keeps a copy of what it loads, where PyTorch's shares it: see docs/pytorch.md.
    return rng.choice(
        [
            *["result = step()"] * 6,
            "weights = model.state_dict()",
            "weights = deepcopy(model.state_dict())",
            "result = load(weights, False)",
            "result = load(deepcopy(model.state_dict()), True)",
            "model = deepcopy(model); " + new_optimizer(rng),
            "model, optimizer, schedule = deepcopy((model, optimizer, schedule))",
            "saved = optimizer.state_dict(), schedule.state_dict()",
            "saved = optimizer.state_dict(), schedule.state_dict()",
            "saved = deepcopy((optimizer.state_dict(), schedule.state_dict()))",
            "optimizer.load_state_dict(deepcopy(saved[0])); schedule.load_state_dict(saved[1])",
            "optimizer.load_state_dict(saved[0]); saved = deepcopy(saved)",
            "optimizer.param_groups[0]['weight_decay'] = 0.1",
            *["schedule.step()"] * 2,
        ]
    )


def new_optimizer(rng):
    return (
        f"optimizer = t.optim.{rng.choice(OPTIMIZERS).format('[*model.parameters(), parameter()]')}"
        f"; schedule = t.optim.lr_scheduler.{rng.choice(SCHEDULES)}"
        "; saved = optimizer.state_dict(), schedule.state_dict()"
    )


def observe(names):
    model, optimizer = names["model"], names["optimizer"]
    states = optimizer.state_dict()["state"]
    return {
        "result": names.pop("result", None),
        "modules": [(n, m.training, vars(m).get("tag")) for n, m in model.named_modules()],
        "parameters": [(n, p.requires_grad) for n, p in model.named_parameters()],
        "unnamed": list(model.parameters()),
        "buffers": list(model.named_buffers()),
        "state": list(model.state_dict().items()),
        "rate": optimizer.param_groups[0]["lr"],
        # Only fastcls's SGD counts steps, and only PyTorch's Adagrad has sums before the first.
        "moments": [
            (number, sorted((k, v) for k, v in state.items() if k != "step"))
            for number, state in sorted(states.items())
            if state and state.get("step", 1)
        ],
    }


def difference(ours, theirs):
    """Return the first pair of values that differ, or None."""
    if isinstance(theirs, dict):
        ours, theirs = list(ours.items()), list(theirs.items())
    if isinstance(theirs, list | tuple) and len(ours) == len(theirs):
        return next(filter(None, map(difference, ours, theirs)), None)
    if isinstance(theirs, torch.Tensor):
        a, b = ours.detach().numpy(), theirs.detach().numpy()
        same = (a.shape, a.dtype) == (b.shape, b.dtype) and np.all(
            abs(a - b) <= 1e-7 * (1 + abs(b))
        )
    else:
        same = ours == (pytest.approx(theirs) if isinstance(theirs, float) else theirs)
    return None if same else (ours, theirs)


def execute(code, names):
    try:
        exec(code, names)
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        return error
    return None


@pytest.mark.filterwarnings("ignore:.*lr_scheduler.step", "ignore:Seems like")
@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_random_program_does_what_it_does_in_pytorch(seed):
    rng, both = random.Random(seed), []
    for t in (fastcls, torch):
        names = {"t": t, "nn": t.nn, "rng": np.random.default_rng(seed)}
        names |= {"deepcopy": copy.deepcopy, "MethodType": MethodType}
        exec(PRELUDE, names)
        both.append(names)
    program = [
        f"shared = {new_module(rng, 1)}; model = Block(a={new_module(rng, 2)}, b=shared)"
        f"; weights = model.state_dict(); {new_optimizer(rng)}"
    ]
    for _ in range(LINES):
        ours, theirs = (execute(program[-1], names) for names in both)
        assert (ours is None) == (theirs is None), "\n".join([*program, repr((ours, theirs))])
        if ours is not None and "load(" in program[-1]:
            break  # fastcls has changed nothing, and PyTorch has loaded a part
        found = difference(*map(observe, both))
        assert found is None, "\n".join([*program, repr(found)])
        program.append(next_line(rng, both[1]["model"]))
