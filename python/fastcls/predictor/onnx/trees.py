"""The layer "trees", as a `TreeEnsembleRegressor` for each member."""

import numpy as np

from fastcls.ops.op import Array
from fastcls.predictor.graph import require
from fastcls.predictor.onnx.builder import FLOAT, Builder, join

_FIRST_LEAF = 128  # among the nodes of a saved tree
_MODES = np.array([b"BRANCH_LT", b"LEAF"], object)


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
    # ONNX Runtime is quickest when all nodes compare alike. So each id that a split tests for
    # becomes a column of 0 and 1.
    x, count = numbers, g.widths[numbers]
    if (is_id := features >= count).any():
        tests = np.stack([features[is_id] - count, thresholds[is_id]]).astype(np.int64)
        (columns, wanted), places = np.unique(tests, axis=1, return_inverse=True)
        features, thresholds = features.astype(np.int64), np.where(is_id, 1, thresholds)
        features[is_id] = count + places
        is_equal = g.Equal(g.Gather(g.Transpose(ids), columns), wanted[:, None])
        x = g.Concat(numbers, g.Transpose(g.Cast(is_equal, to=FLOAT)), axis=1)
    members = zip(leaves, features, thresholds, children, strict=True)
    sums = [_ensemble(g, x, *member) for member in members]
    return join(g, [g.Pad(own, [0, 1, 0, 0]) for own in sums] if binary else sums, 1)


def _ensemble(
    g: Builder, x: str, leaves: Array, features: Array, thresholds: Array, children: Array
) -> str:
    tree, saved, first_child = _reachable(children)
    # The operator wants each tree's nodes together, and numbers them within their tree.
    order = tree.argsort(kind="stable")
    node_ids = order.argsort() - tree[order].searchsorted(tree)
    tree, saved, first_child = tree[order], saved[order], first_child[order]
    is_leaf = saved >= _FIRST_LEAF
    at_split = tree, np.where(is_leaf, 0, saved)
    if_below = np.where(is_leaf, 0, node_ids[first_child])
    values = leaves[tree[is_leaf], saved[is_leaf] - _FIRST_LEAF]
    outputs = values.shape[1]
    return g.TreeEnsembleRegressor(
        x,
        n_targets=outputs,
        nodes_treeids=tree,
        nodes_nodeids=node_ids[order],
        nodes_modes=_MODES[is_leaf.astype(int)],
        nodes_featureids=np.where(is_leaf, 0, features[at_split]),
        nodes_values=np.where(is_leaf, 0, thresholds[at_split]),
        nodes_truenodeids=if_below,
        nodes_falsenodeids=np.where(is_leaf, 0, if_below + 1),
        target_treeids=tree[is_leaf].repeat(outputs),
        target_nodeids=node_ids[order][is_leaf].repeat(outputs),
        target_ids=np.tile(np.arange(outputs), len(values)),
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
