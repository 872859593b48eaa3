"""The layer "trees", as one `TreeEnsembleRegressor`."""

import numpy as np

from fastcls.ops.op import Array
from fastcls.predictor.graph import require
from fastcls.predictor.onnx.builder import FLOAT, Builder

_FIRST_LEAF = 128  # among the nodes of a saved tree
_MODES = np.array([b"BRANCH_GTE", b"BRANCH_EQ", b"LEAF"], object)


def trees(
    g: Builder,
    leaves: Array,
    numbers: str,
    ids: str,
    *,
    features: Array,
    thresholds: Array,
    children: Array,
    binary: bool,
) -> str:
    members, count, splits = features.shape
    tree, saved, first_child = _reachable(children.reshape(-1, splits, 2))
    # The operator wants each tree's nodes together, and numbers them within their tree.
    order = tree.argsort(kind="stable")
    node_ids = order.argsort() - tree[order].searchsorted(tree)
    tree, saved, first_child = tree[order], saved[order], first_child[order]
    is_leaf = saved >= _FIRST_LEAF
    at_split = tree * splits + np.where(is_leaf, 0, saved)
    columns = np.where(is_leaf, 0, features.ravel()[at_split])
    if_false = np.where(is_leaf, 0, node_ids[first_child])

    outputs = leaves.shape[3]
    width = outputs + binary
    ends = np.flatnonzero(is_leaf)
    values = leaves.reshape(-1, splits + 1, outputs)[tree[ends], saved[ends] - _FIRST_LEAF]
    targets = (tree[ends] // count * width + binary)[:, None] + np.arange(outputs)
    x = g.Concat(numbers, g.Cast(ids, to=FLOAT), axis=1) if g.widths[ids] else numbers
    return g.TreeEnsembleRegressor(
        x,
        n_targets=members * width,
        nodes_treeids=tree,
        nodes_nodeids=node_ids[order],
        nodes_modes=_MODES[np.where(is_leaf, 2, columns >= g.widths[numbers])],
        nodes_featureids=columns,
        nodes_values=np.where(is_leaf, 0, thresholds.ravel()[at_split]),
        nodes_falsenodeids=if_false,
        nodes_truenodeids=np.where(is_leaf, 0, if_false + 1),
        target_treeids=tree[ends].repeat(outputs),
        target_nodeids=node_ids[order][ends].repeat(outputs),
        target_ids=targets.ravel(),
        target_weights=values.ravel(),
    )


def _reachable(children: Array) -> tuple[Array, Array, Array]:
    """List the nodes of all trees, level by level, without the padding.

    Return each one's tree, its saved number, and the place in these lists of its child for a row
    that fails. The other child comes next.
    """
    tree, saved = np.arange(len(children)), np.zeros(len(children), np.int64)
    levels, total = [], 0
    while len(tree):
        total += len(tree)
        require(total <= len(children) * (2 * children.shape[1] + 1), "trees")
        is_split = saved < _FIRST_LEAF
        levels.append((tree, saved, np.where(is_split, total + 2 * is_split.cumsum() - 2, 0)))
        tree, saved = tree[is_split].repeat(2), children[tree[is_split], saved[is_split]].ravel()
    tree, saved, first_child = np.hstack(levels)
    return tree, saved, first_child
