"""Giving new classes or labels their logits."""

import math

import numpy as np

from fastcls.data.targets import Targets
from fastcls.models.builder import padded, summed_layers
from fastcls.models.growth.editor import NEW, Editor
from fastcls.ops.op import Array
from fastcls.predictor.graph import Node

# A class that is rare so far may be common from now on. So its share is taken among its first part
# and only some earlier rows, and its logit has a floor.
_RECENT_ROWS, _LEAST_LOGIT = 100, -3
_BOTTLENECK = 128  # Up to so many classes, each has weights of its own for every sparse feature.


def add_classes(editor: Editor, targets: Targets, sources: Array) -> None:
    """Give the model the classes of `targets`. Class i was number `sources[i]`, or is `NEW`.

    The earlier classes keep their logits. That of a new class is their mean, less an amount for its
    rarity, so it takes little probability from them. That of a new label starts at its share.
    """
    model, members, is_new = editor.model, editor.members, sources == NEW
    decision, count = model.decision, len(model.decision.classes)
    # New logits are the old ones times this matrix.
    mixing = (np.arange(count)[:, None] == sources).astype(np.float32)
    mixing[:, is_new] = 0 if decision.multilabel else 1 / count

    biases = []
    is_direct = len(sources) <= _BOTTLENECK
    for layer in summed_layers({own.name: own for own in editor.layers}, editor.layers[-1].name):
        if layer.type == "linear":
            for name in layer.inputs[1:]:
                fresh = 0 if decision.multilabel else editor.weights[name].mean(-1, keepdims=True)
                editor.rearrange(name, -1, sources)[..., is_new] = fresh
            # Where all classes have equal weights, no gradient reaches the layers below.
            weight = editor.weights[layer.inputs[1]]
            noise = editor.rng.uniform(-1, 1, weight[..., is_new].shape)
            weight[..., is_new] += noise / math.sqrt(weight.shape[1])
            biases.append(layer.inputs[2])
        elif layer.type == "sparse_linear" and is_direct:
            _rearrange_sparse(editor, layer, sources, not decision.multilabel)
            biases.append(layer.inputs[2])
        else:
            biases.append(_add_head(editor, layer, mixing, is_new))

    if targets.multilabel:
        starts = targets.prior()
    else:
        rows = len(targets.labels) + min(model.record.source.rows, _RECENT_ROWS)
        shares = (np.bincount(targets.labels, minlength=len(sources)) + 0.5) / rows
        starts = np.log(shares * count).clip(max=0)
    bias = editor.weights[biases[0]].reshape(members, -1)
    bias[:, is_new] += starts[is_new].clip(min=_LEAST_LOGIT) * decision.temperature
    model.decision = decision.with_classes(targets.classes, sources)


def _rearrange_sparse(editor: Editor, layer: Node, sources: Array, averaged: bool) -> None:
    """Rearrange each member's outputs. New ones are zero or, if `averaged`, the others' mean."""
    members, (table, bias) = editor.members, layer.inputs[1:]
    count, is_new = len(editor.weights[bias]) // members, sources == NEW
    flat = np.where(is_new, NEW, sources + count * np.arange(members)[:, None]).ravel()
    padding = np.full(padded(len(flat)) - len(flat), NEW)
    for name, own in ((table, np.append(flat, padding)), (bias, flat)):
        old, new = editor.weights[name], editor.rearrange(name, -1, own)
        for i in range(members if averaged else 0):
            mean = old[..., i * count : (i + 1) * count].mean(-1, keepdims=True)
            new[..., i * len(sources) + np.flatnonzero(is_new)] = mean


def _add_head(editor: Editor, layer: Node, mixing: Array, is_new: Array) -> str:
    """Follow `layer` with a linear map that starts as `mixing`, and name its bias."""
    if layer.type == "sparse_linear":
        # With so many classes, sparse features pass through a bottleneck. Each new class reads it
        # with random weights of length 1, which tell it from the others.
        units = np.append(np.arange(len(mixing)), np.full(_BOTTLENECK - len(mixing), NEW))
        _rearrange_sparse(editor, layer, units, averaged=False)
        mixing = np.pad(mixing, ((0, _BOTTLENECK - len(mixing)), (0, 0)))
        mixing += editor.rng.uniform(-1, 1, mixing.shape) * math.sqrt(3 / _BOTTLENECK) * is_new
    head = f"{layer.name}.head"
    editor.splice(layer.name, lambda: editor.linear(head, layer.name, *mixing.shape))
    editor.weights[f"{head}.weight"][:] = mixing
    editor.weights[f"{head}.bias"][:] = 0
    return f"{head}.bias"
