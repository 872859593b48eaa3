"""Modules: PyTorch's keys, initial weights, outputs and containers."""

import copy
import operator
import pickle
from collections import OrderedDict

import pytest
import torch
from harness import assert_close
from hypothesis import given
from hypothesis import strategies as st

import fastcls
from fastcls import nn


def floats(*shape):
    return lambda t: [t.randn(*shape)]


def ids(t):
    return [t.randint(9, (4, 5))]


def labelled(t):
    return [t.randn(4, 3), t.randint(3, (4,))]


def unit(t):
    return [t.rand(4, 3), t.rand(4, 3)]


MODULES = [
    *[
        (f"nn.{name}", floats(4, 3))
        for name in [
            *["Linear(3, 5)", "Linear(3, 5, bias=False)", "Identity(7)", "ReLU()", "ReLU(True)"],
            *[
                "Sigmoid()",
                "Tanh()",
                "LeakyReLU(0.3)",
                "ELU(0.5)",
                "SELU()",
                "GELU('tanh')",
                "SiLU()",
            ],
            *[
                "Softplus(2, 1)",
                "Hardtanh(-2, 0.5)",
                "Hardsigmoid()",
                "Softmax(0)",
                "LogSoftmax(1)",
            ],
            *[
                "Dropout(0.0)",
                "Dropout().eval()",
                "LayerNorm(3, bias=False)",
                "LayerNorm([4, 3], 0.1, False)",
            ],
            *[
                "BatchNorm1d(3)",
                "BatchNorm1d(3, momentum=None, affine=False)",
                "BatchNorm1d(3).eval()",
            ],
            *[
                "BatchNorm1d(3, track_running_stats=False).eval()",
                "RNNCell(3, 5, False, 'relu')",
                "GRUCell(3, 5)",
            ],
            *["PReLU()", "PReLU(3, 0.1)", "ReLU6()", "Hardswish()", "Mish(True)", "GLU(0)"],
            *["LogSigmoid()", "RMSNorm(3)", "RMSNorm([4, 3], 0.1, False)", "Dropout1d().eval()"],
            "Sequential(nn.utils.weight_norm(nn.Linear(3, 5)), nn.ReLU())",
            *["AdaptiveAvgPool1d(1)", "AdaptiveMaxPool1d(1)"],
            "Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Tanh(), nn.Sequential(nn.BatchNorm1d(5)))",
        ]
    ],
    ("nn.Flatten()", floats(2, 3, 4)),
    ("nn.RNN(3, 5, 2, 'relu', False, True)", floats(2, 4, 3)),
    ("nn.GRU(3, 5, 2, bidirectional=True, dropout=0.5).eval()", floats(2, 4, 3)),
    ("nn.LSTM(3, 5, 3, dropout=1.0)", floats(2, 4, 3)),
    ("nn.Embedding(9, 20, padding_idx=-1)", ids),
    ("nn.Embedding.from_pretrained(t.rand(9, 2), padding_idx=1)", ids),
    ("nn.EmbeddingBag(9, 2, mode='max')", ids),
    ("nn.EmbeddingBag.from_pretrained(t.rand(9, 2), freeze=False, mode='sum')", ids),
    ("nn.CrossEntropyLoss(t.rand(3), ignore_index=1, label_smoothing=0.1)", labelled),
    ("nn.NLLLoss(reduction='sum')", labelled),
    ("nn.LinearCrossEntropyLoss(3, 6, bias=True, weight=t.rand(6))", labelled),
    ("nn.BCELoss(t.rand(3), size_average=False)", unit),
    ("nn.BCEWithLogitsLoss(pos_weight=t.rand(3))", unit),
    ("nn.MSELoss(reduce=False)", unit),
    ("nn.L1Loss()", unit),
    ("nn.KLDivLoss(reduction='batchmean')", unit),
]


@pytest.mark.filterwarnings("ignore:size_average", "ignore:.*weight_norm")
@pytest.mark.parametrize(("text", "inputs"), MODULES, ids=[text for text, _ in MODULES])
def test_one_seed_gives_pytorchs_weights_outputs_and_state(text, inputs):
    results = []
    for t in (fastcls, torch):
        t.manual_seed(1)
        module = eval(text, {"t": t, "nn": t.nn})
        if t is fastcls:
            module = pickle.loads(pickle.dumps(copy.deepcopy(module)))
        outputs = [module(*inputs(t)) for _ in range(2)]
        output = outputs[1][0] if isinstance(outputs[1], tuple) else outputs[1]
        learned = [(name, p.requires_grad) for name, p in module.named_parameters()]
        results.append((learned, {"output": output.detach(), **module.state_dict()}))
        assert type(module).__name__ in repr(module)
    (our_names, ours), (their_names, theirs) = results
    assert (our_names, list(ours)) == (their_names, list(theirs))
    for key in theirs:
        assert_close(ours[key], theirs[key], 2e-6, key)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(5, 3)
        self.heads = nn.ModuleDict({"a": nn.Linear(3, 5), "b": nn.ModuleList([nn.Dropout()])})
        self.heads["a"].weight = self.table.weight
        self.register_buffer("seen", fastcls.zeros(1))
        self.register_buffer("scratch", fastcls.zeros(1), persistent=False)
        self.scale = nn.Parameter(fastcls.ones(1))


def test_tied_weights_are_one_parameter_under_two_keys():
    model = copy.deepcopy(Tied())
    assert [name for name, _ in model.named_parameters()] == [
        "scale",
        "table.weight",
        "heads.a.bias",
    ]
    assert list(map(id, model.parameters())) == [id(p) for _, p in model.named_parameters()]
    assert list(model.state_dict()) == [
        "scale",
        "seen",
        "table.weight",
        "heads.a.weight",
        "heads.a.bias",
    ]
    assert model.heads["a"].weight is model.table.weight


def test_modes_casts_and_freezing_reach_every_part():
    model = Tied().eval().double().requires_grad_(False).to("cpu")
    assert not any(module.training for module in model.modules())
    assert {t.dtype for t in (*model.parameters(), *model.buffers())} == {fastcls.float64}
    assert not any(p.requires_grad for p in model.parameters())


def test_parameter_list():
    parameters = nn.ParameterList([fastcls.ones(1)]).append(nn.Parameter(fastcls.zeros(2)))
    assert list(parameters.state_dict()) == ["0", "1"]
    assert [len(p) for p in parameters] == [len(p) for p in parameters.parameters()] == [1, 2]


EDITS = {
    "List": st.sampled_from(
        ["c.append(new())", "c.extend([new(), None])", "c += [new()]", "c[-1] = new()", "c = c[:3]"]
    ),
    "Dict": st.sampled_from(
        ["c['b'] = new()", "c['a'] = new()", "c['n'] = None", "c['z'] = new(); del c['z']"]
    ),
}


@pytest.mark.parametrize("name", ["ModuleList", "ParameterList", "ModuleDict", "ParameterDict"])
@given(data=st.data())
def test_containers_follow_pytorchs_through_edits(name, data):
    edits, results = data.draw(st.lists(EDITS[name[-4:]], max_size=6)), []
    for t in (fastcls, torch):
        t.manual_seed(0)

        def new(t=t):
            layer = t.nn.Linear(1, 1)
            return layer if "Module" in name else layer.bias

        start = [None, new()] if "List" in name else {"y": new(), "b": new()}
        names = {"c": getattr(t.nn, name)(start), "new": new}
        exec("\n".join(edits), names)
        c = pickle.loads(pickle.dumps(names["c"]))
        keys = range(len(c)) if "List" in name else list(c)
        members = [c[key] if c[key] is None else getattr(c[key], "bias", c[key]) for key in keys]
        values = [m if m is None else round(m.item(), 5) for m in members]
        results.append((keys, values, list(c.state_dict())))
    assert results[0] == results[1]


def test_a_slice_or_a_copy_of_a_sequential_grows_by_itself():
    model = nn.Sequential(nn.Tanh(), nn.ReLU(), nn.GELU())
    longer, tail = copy.copy(model).append(nn.ELU()), model[1:].append(nn.ELU())
    assert (len(model), len(longer), len(model + tail)) == (3, 4, 6)
    assert [type(module) for module in tail] == [nn.ReLU, nn.GELU, nn.ELU]
    assert list(tail._modules.values()) == list(tail)


def test_a_part_of_pytorchs_is_refused_and_not_left_out():
    for part in (torch.nn.Linear(1, 1), torch.nn.Parameter(torch.ones(1))):
        with pytest.raises(TypeError, match="head is PyTorch's"):
            Tied().head = part


def test_parts_are_found_by_their_names():
    model = Tied()
    assert all(model.get_submodule(name) is module for name, module in model.named_modules())
    assert all(model.get_parameter(name) is p for name, p in model.named_parameters())
    assert next(model.named_parameters("top", recurse=False)) == ("top.scale", model.scale)
    with pytest.raises(AttributeError, match="not a Module"):
        model.get_submodule("table.weight")


def test_a_container_names_a_layer_of_pytorchs():
    with pytest.raises(TypeError, match=r"holds fastcls\.nn\.Module, not torch\.nn"):
        nn.Sequential(torch.nn.ReLU())


@pytest.mark.parametrize("bias", [True, False])
def test_all_weights_are_grouped_as_in_pytorch(bias):
    layers = [t.nn.GRU(3, 5, 2, bias, bidirectional=True) for t in (fastcls, torch)]
    ours, theirs = ([[tuple(w.shape) for w in ws] for ws in m.all_weights] for m in layers)
    assert ours == theirs


def test_loads_a_pytorch_state_dict():
    theirs, ours = torch.nn.LSTM(3, 4), nn.LSTM(3, 4)
    assert ours.load_state_dict(theirs.state_dict()) == ([], [])
    assert ours.weight_hh_l0.tolist() == theirs.weight_hh_l0.tolist()
    assert ours.load_state_dict({"other": 1}, strict=False).unexpected_keys == ["other"]


def test_sequential_follows_changes_to_its_modules():
    model = nn.Sequential(OrderedDict(first=nn.Linear(2, 2), second=nn.ReLU()))
    x = fastcls.randn(9, 2)
    for change in [
        lambda: None,
        lambda: model.__setitem__(1, nn.Tanh()),
        lambda: setattr(model, "second", nn.Sigmoid()),
        lambda: model.append(nn.Linear(2, 2)),
        lambda: model.insert(1, nn.GELU()),
        lambda: model.__delitem__(0),
    ]:
        change()
        expected = x
        for module in model:
            expected = module(expected)
        assert fastcls.equal(model(x), expected)
        assert fastcls.equal(model[1:](model[0](x)), expected)


def test_a_module_may_appear_twice_in_a_sequential():
    tanh = nn.Tanh()
    x = fastcls.ones(1)
    assert fastcls.equal(nn.Sequential(tanh, tanh)(x), x.tanh().tanh())


@pytest.mark.parametrize(
    "text",
    [
        *[
            "uniform_(w, -2, 3)",
            "normal_(w, 1, 2)",
            "constant_(w, 3)",
            "eye_(w)",
            "trunc_normal_(w, std=0.02)",
            "orthogonal_(w, 2)",
        ],
        *["xavier_uniform_(w, 2)", "xavier_normal_(w)", "kaiming_uniform_(w, 0.5)"],
        "kaiming_normal_(w, mode='fan_out', nonlinearity='relu')",
    ],
)
def test_init_matches_pytorch(text):
    results = []
    for t in (fastcls, torch):
        t.manual_seed(2)
        weight = t.nn.Parameter(t.empty(5, 8))
        results.append(eval(f"init.{text}", {"init": t.nn.init, "w": weight}).detach())
    assert_close(*results, 2e-6)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [(nn.Dropout1d, (2000, 5)), (nn.Dropout1d, (40, 50, 5)), (nn.Dropout2d, (40, 50, 1, 5))],
)
def test_channel_dropout_drops_whole_channels(layer, shape):
    fastcls.manual_seed(0)
    x = fastcls.ones(shape, requires_grad=True)
    output = layer(0.2)(x)
    output.sum().backward()
    assert fastcls.equal(output.detach(), x.grad)
    assert set(map(tuple, x.grad.reshape(-1, 5).tolist())) == {(0,) * 5, (1.25,) * 5}
    assert x.grad.mean().item() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nn.PReLU(2)(x)", "takes one weight, or 3"),
        ("nn.utils.weight_norm(nn.GRU(1, 1))", "only 'weight' of a Linear"),
        ("nn.GLU()(x)", "must be even"),
        ("nn.RMSNorm(4)(x)", "must end in"),
        ("nn.KLDivLoss()(x, x[0])", "target has shape"),
    ],
)
def test_an_input_that_does_not_fit_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        eval(text, {"nn": nn, "x": fastcls.ones(4, 3)})


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("nn.LazyLinear", "use Linear"),
        ("nn.init.xavier_uniform", "use xavier_uniform_"),
        ("optim.NAdam", "use Adam"),
        ("utils.data.DistributedSampler", "distributed.shard"),
        ("cuda.get_device_name", "on the CPU"),
    ],
)
def test_a_missing_name_says_what_to_use(path, advice):
    with pytest.raises(AttributeError, match=f"{path} is not supported: .*{advice}"):
        operator.attrgetter(path)(fastcls)


def test_trunc_normal():
    values = nn.init.trunc_normal_(fastcls.empty(20_000), 1, 2, 1, 50)
    assert values.min() >= 1
    assert values.mean().item() == pytest.approx(1 + 2 * 0.7979, abs=0.03)


def test_an_embedding_can_be_made_frozen():
    assert not fastcls.nn.Embedding(3, 2, _freeze=True).weight.requires_grad
    assert fastcls.nn.Embedding(3, 2, _weight=fastcls.ones(3, 2)).weight.requires_grad
