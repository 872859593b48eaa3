"""What modules register, save and load, and how they follow patches and changed settings.

Most cases are a few lines that run in both libraries and must give the same `result`.
"""

import copy

import numpy as np
import pytest
import torch
from harness import assert_close
from programs import cases

import fastcls
from fastcls import nn

PRELUDE = """
t.manual_seed(0)
x = t.randn(5, 3)
new = lambda: nn.Parameter(t.rand(3))
names = lambda m: [name for name, _ in m.named_parameters()]
m = nn.Module()

class Vocabulary(nn.Module):
    words = ()
    def get_extra_state(self): return {"words": self.words}
    def set_extra_state(self, state): self.words = state["words"]
"""


def run(text, t):
    names = {"t": t, "nn": t.nn, "copy": copy}
    exec(PRELUDE + text, names)
    return names["result"]


def check(text):
    ours, theirs = run(text, fastcls), run(text, torch)
    if isinstance(theirs, torch.Tensor):
        assert_close(ours.detach(), theirs.detach(), 2e-6)
    else:
        assert ours == theirs


@cases(
    extra_state="""
m.v = Vocabulary(); m.v.words = ("a",); saved = m.state_dict(); m.v.words = ()
m.load_state_dict(saved)
result = dict(saved), m.v.words, tuple(m.load_state_dict({}, strict=False))
""",
    extra_state_that_builds_a_child="""
class Head(nn.Module):
    def get_extra_state(self): return self.linear.out_features
    def set_extra_state(self, width): self.linear = nn.Linear(3, width)
first, m.head = Head(), Head(); first.set_extra_state(7)
m.load_state_dict(first.state_dict(prefix="head."), strict=False)
result = m.head.linear(x)
""",
    state_dict_of_a_child="""
class Secret(nn.Linear):
    def state_dict(self, *args, **options):
        state = super().state_dict(*args, **options); del state[options["prefix"] + "weight"]
        return state
result = list(nn.Sequential(Secret(3, 3)).state_dict())
""",
    save_to_state_dict="""
class Tagged(nn.ReLU):
    def _save_to_state_dict(self, destination, prefix, keep_vars): destination[prefix + "tag"] = 1
result = dict(nn.Sequential(Tagged()).state_dict())
""",
    renaming_by_version="""
class Old(nn.Module):
    def __init__(self): super().__init__(); self.gamma = new()
class New(nn.Module):
    _version = 2
    def __init__(self): super().__init__(); self.scale = new()
    def _load_from_state_dict(self, state, prefix, metadata, *rest):
        if metadata["version"] < 2: state[prefix + "scale"] = state.pop(prefix + "gamma")
        super()._load_from_state_dict(state, prefix, metadata, *rest)
m, old = nn.Sequential(New()), nn.Sequential(Old()).state_dict()
m.load_state_dict(old); m.load_state_dict(m.state_dict()); assert list(old) == ["0.gamma"]
result = m[0].scale
""",
    keys_of_a_removed_child="""
m.a = nn.Linear(3, 3); saved = m.state_dict(); m.a = None
result = tuple(m.load_state_dict(saved, strict=False))
""",
    apply_reaches_plain_tensors="""
class Table(nn.Module):
    values = t.ones(1)
    def _apply(self, fn): self.values = fn(self.values); return super()._apply(fn)
result = nn.Sequential(Table()).double()[0].values.dtype == t.float64
""",
    a_cast_leaves_the_callers_tensor="""
weight = t.ones(3); nn.CrossEntropyLoss(weight).double(); result = weight.dtype == t.float32
""",
)
def test_state(text):
    check(text)


@cases(
    plain_none="m.a = None; m.b = new(); m.a = new(); result = names(m)",
    plain_none_of_a_child="m.a = None; m.b = nn.PReLU(); m.a = nn.PReLU(); result = names(m)",
    another_kind="m.a = nn.ReLU(); m.b = new(); m.a = new(); result = names(m)",
    buffer_becomes_parameter="""
m.register_buffer("a", t.ones(3)); m.a = new(); result = list(m.state_dict()), len([*m.buffers()])
""",
    deleted_buffer="""
m.register_buffer("a", t.ones(3)); del m.a; m.a = t.ones(3); result = list(m.state_dict())
""",
    hidden_child="object.__setattr__(m, 'teacher', nn.PReLU()); result = names(copy.deepcopy(m))",
    list_item="m = nn.ParameterList([None, new()]); m[0] = new(); result = names(m)",
    dict_update="m = nn.ParameterDict(); m.update({'b': new(), 'a': new()}); result = names(m)",
    dict_popitem="result = nn.ParameterDict({'a': new(), 'b': new()}).popitem()[0]",
    own_named_parameters="""
class Frozen(nn.Linear):
    def named_parameters(self, **options): return list(super().named_parameters(**options))[1:]
result = len(list(Frozen(3, 3).parameters()))
""",
    all_weights="m = nn.GRU(3, 3); m.scale = new(); result = len(m.all_weights)",
)
def test_registration(text):
    check(text)


@pytest.mark.parametrize("index", [0, 1, 2])
@pytest.mark.parametrize("run_first", [False, True])
@cases(
    instance="layer.forward = lambda x: forward(layer, x) - 1",
    instance_dict="vars(layer)['forward'] = lambda x: forward(layer, x) - 1",
    forward="patch(kind, 'forward', lambda self, x: forward(self, x) - 1)",
    call="patch(kind, '__call__', lambda self, x: call(self, x) - 1)",
    base_call="patch(nn.Module, '__call__', lambda self, x: call(self, x) - (self is layer))",
    new_class="layer.__class__ = type('K', (kind,), {'forward': lambda s, x: forward(s, x) - 1})",
)
def test_a_sequential_runs_what_was_patched(text, index, run_first, monkeypatch):
    model, x = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3)), fastcls.randn(5, 3)
    before = model(x) if run_first else model[:](x)
    kind = type(model[index])
    names = {"layer": model[index], "kind": kind, "nn": nn, "patch": monkeypatch.setattr}
    exec(text, names | {"forward": kind.forward, "call": nn.Module.__call__})
    assert fastcls.equal(model(x), model[2](model[1](model[0](x))))
    assert not fastcls.equal(model(x), before)


@cases(
    nonlinearity="m = nn.RNNCell(3, 3); m.nonlinearity = 'relu'; result = m(x)",
    relu6="m = nn.ReLU6(); m.max_val = 0.5; result = m(x)",
    no_batch_count="m = nn.BatchNorm1d(3).eval(); m.num_batches_tracked = None; result = m(x)",
    no_statistics="""
m = nn.BatchNorm1d(3).eval(); m.running_mean = m.running_var = None; result = m(x)
""",
    own_iteration="""
class Dropping(nn.Sequential):
    count = 2
    def __iter__(self): return iter(list(super().__iter__())[: vars(self).get("count", 2)])
m = Dropping(nn.Linear(3, 3), nn.ReLU()); m(x); vars(m)["count"] = 1; result = m(x)
""",
    slice_of_a_subclass="""
class Residual(nn.Sequential):
    def forward(self, x): return x + super().forward(x)
result = Residual(nn.Linear(3, 3), nn.ReLU())[:1](x)
""",
)
def test_a_layer_follows_later_changes(text):
    check(text)


@pytest.mark.parametrize(
    ("layer", "name", "value"),
    [
        (nn.Embedding, "max_norm", 1.0),
        (nn.EmbeddingBag, "scale_grad_by_freq", True),
        (nn.GRU, "num_layers", 2),
        (nn.RNN, "bidirectional", True),
        (nn.LSTM, "bias", False),
        (nn.LSTM, "proj_size", 1),
        (nn.LinearCrossEntropyLoss, "out_features", (2,)),
    ],
)
def test_a_change_that_would_have_no_effect_is_refused(layer, name, value):
    with pytest.raises(ValueError, match=f"{layer.__name__}: {name} is"):
        setattr(layer(3, 3), name, value)


def test_a_member_is_not_dropped_by_a_value_of_another_kind():
    model = nn.Sequential(nn.Linear(3, 3, bias=False))
    with pytest.raises(TypeError, match="bias is a Parameter"):
        model[0].bias = fastcls.ones(3)
    with pytest.raises(TypeError, match="0 is a submodule"):
        setattr(model, "0", abs)
    with pytest.raises(ValueError, match="taken by a submodule"):
        model.register_buffer("0", fastcls.ones(3))


class Growing(nn.Linear):
    """Its loading changes a list in place, and replaces a buffer."""

    def __init__(self):
        super().__init__(2, 2)
        self.words = ["old"]
        self.register_buffer("counts", fastcls.zeros(1))

    def get_extra_state(self):
        return self.words

    def set_extra_state(self, state):
        self.words[:] = state

    def _load_from_state_dict(self, state_dict, prefix, *rest):
        self.counts = fastcls.zeros(len(state_dict[prefix + "counts"]))
        super()._load_from_state_dict(state_dict, prefix, *rest)


def test_a_refused_load_undoes_what_the_modules_own_code_did():
    model = nn.Sequential(Growing(), nn.Linear(2, 2))
    before = copy.deepcopy(model.state_dict())
    other = {**before, "0.weight": np.ones((2, 2)), "0.counts": [1, 2], "0._extra_state": ["new"]}
    with pytest.raises(ValueError, match=r"1\.bias has shape \(3,\)"):
        model.load_state_dict({**other, "1.bias": np.ones(3)})
    assert repr(model.state_dict()) == repr(before)
    model.load_state_dict(other)
    assert (model[0].words, model[0].counts.tolist()) == (["new"], [1, 2])


def test_a_module_that_was_pickled_without_a_registry_keeps_its_members():
    """Such a pickle holds plain attributes, and `_buffers` to say which buffers are saved."""
    layer = nn.BatchNorm1d(2)
    attributes = {name: value for name, value in vars(layer).items() if name != "_member_kinds"}
    attributes["_buffers"] = {"running_mean": True, "running_var": False}
    restored = nn.BatchNorm1d.__new__(nn.BatchNorm1d)
    restored.__setstate__(attributes)
    assert list(restored.state_dict()) == ["weight", "bias", "running_mean"]
    assert len(list(restored.buffers())) == 2
