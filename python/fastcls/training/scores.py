"""Scores of a classifier, each a function of `(logits, labels, weights)` in which more is better.

`labels` is positions among the classes (N), or 0 and 1 for each logit (N, C). With two classes, a
score of one class is that of the second. With more, it is the mean over the classes that occur.

The scores of decisions take `(predicted, labels, classes, weights)`. `predicted` has the form of
`labels`, with -1 for a row on which a rule abstained. Such a row is not right, and is no class's.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array, quietly


def decisions(logits: Array, labels: Array) -> Array:
    """Return the predicted labels, in the form that `labels` has."""
    return logits > 0 if labels.ndim == 2 else logits.argmax(1)


def subset_accuracy(
    predicted: Array, labels: Array, classes: int, weights: Array | None = None
) -> float:
    """Return the share of rows that are wholly right."""
    right = predicted == labels
    return float(np.average(right.all(1) if labels.ndim == 2 else right, weights=weights))


@quietly
def precision_recall_f1(
    predicted: Array, labels: Array, classes: int, weights: Array | None = None
) -> tuple[Array, Array, Array]:
    """Return each class's three scores. A share of no rows is NaN."""
    weights = np.ones(len(labels)) if weights is None else weights
    if labels.ndim == 2:
        marks = labels, predicted, labels * predicted
        rows, chosen, right = (np.einsum("n,nc->c", weights, own) for own in marks)
    else:
        rows, chosen = (np.bincount(1 + c, weights, 1 + classes)[1:] for c in (labels, predicted))
        right = np.bincount(labels, weights * (labels == predicted), classes)
    return right / chosen, right / rows, 2 * right / (rows + chosen)


def mean_recall(
    predicted: Array, labels: Array, classes: int, weights: Array | None = None
) -> float:
    """Return the mean recall of the classes or, for each label, of its 0 and its 1."""
    recalls = [precision_recall_f1(predicted, labels, classes, weights)[1]]
    if labels.ndim == 2:
        recalls.append(precision_recall_f1(~predicted, labels == 0, classes, weights)[1])
    return _mean(np.concatenate(recalls))


def mean_f1(predicted: Array, labels: Array, classes: int, weights: Array | None = None) -> float:
    scores = precision_recall_f1(predicted, labels, classes, weights)[2]
    return _mean(scores[1:] if labels.ndim == 1 and len(scores) == 2 else scores)


@quietly
def rule_scores(
    predicted: Array, labels: Array, weights: Array | None, costs: Array | None, abstains: bool
) -> dict[str, float]:
    """Return the figures that only a rule has: of the rows that it answers, and of its costs."""
    if costs is None and not abstains:
        return {}
    weights = np.ones(len(labels)) if weights is None else weights
    answered, scores = predicted >= 0, {}
    if abstains:
        scores["coverage"] = weights[answered].sum() / weights.sum()
        scores["answered_accuracy"] = weights[predicted == labels].sum() / weights[answered].sum()
    if costs is not None:
        own = answered & (labels < len(costs))  # A class that the model lacks has no costs.
        paid = costs[labels[own], predicted[own]] * weights[own]
        scores["cost"] = paid.sum() / weights[own].sum()
    return {name: float(score) for name, score in scores.items()}


@quietly
def roc_auc(logits: Array, labels: Array, weights: Array | None = None) -> float:
    """Return the area under the ROC curve, of each class against the rest. Ties count half."""
    areas = [
        (false * (true.cumsum() - true / 2)).sum() / (true.sum() * false.sum())
        for true, false in _rankings(logits, labels, weights)
    ]
    return _mean(np.array(areas))


@quietly
def average_precision(logits: Array, labels: Array, weights: Array | None = None) -> float:
    """Return the mean precision at the rank of each row of a class."""
    means = [
        np.nansum(true * true.cumsum() / (true + false).cumsum()) / true.sum()
        for true, false in _rankings(logits, labels, weights)
    ]
    return _mean(np.array(means))


def _rankings(logits: Array, labels: Array, weights: Array | None) -> list[tuple[Array, Array]]:
    """For each class, return the weight of its own and of other rows at each score, best first."""
    weights = np.ones(len(labels)) if weights is None else weights
    if labels.ndim == 2:
        pairs = list(zip(logits.T, labels.T > 0, strict=True))
    elif logits.shape[1] == 2:
        pairs = [(logits[:, 1] - logits[:, 0], labels == 1)]
    else:
        pairs = [(own, labels == c) for c, own in enumerate(_core.softmax(logits, 1, True).T)]
    rankings = []
    for scores, is_own in pairs:
        ranks = np.unique(-scores, return_inverse=True)[1]
        rankings.append(
            (np.bincount(ranks, weights * is_own), np.bincount(ranks, weights * ~is_own))
        )
    return rankings


def _mean(scores: Array) -> float:
    known = scores[~np.isnan(scores)]
    return float(known.mean()) if len(known) else float("nan")


OF_DECISIONS: dict[str, Callable[[Array, Array, int, Array | None], float]] = {
    "accuracy": subset_accuracy,
    "balanced_accuracy": mean_recall,
    "f1": mean_f1,
}


def _of_most_probable(name: str, logits: Array, labels: Array, weights: Array | None) -> float:
    return OF_DECISIONS[name](decisions(logits, labels), labels, logits.shape[1], weights)


SCORES: dict[str, Callable[[Array, Array, Array | None], float]] = {
    **{name: partial(_of_most_probable, name) for name in OF_DECISIONS},
    "roc_auc": roc_auc,
    "average_precision": average_precision,
}
