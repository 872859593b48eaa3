"""Which columns matter: how far the log loss rises when a column is shuffled among the rows."""

import math

import numpy as np

from fastcls.cli.scores import Evaluation, log_loss, predict_outcomes

_MOST_ROWS, _MOST_CELLS = 4000, 400_000  # in the sample that is predicted for each shuffle
_MOST_SINGLE_COLUMNS, _GROUPS = 100, 32


def column_importance(evaluation: Evaluation) -> dict[str, float]:
    """Return the rise for each column, greatest first.

    A wide table's columns are shuffled in groups, and only the better groups are looked into.
    """
    random = np.random.default_rng(0)
    names = list(evaluation.frame.columns)
    size = min(_MOST_ROWS, max(100, _MOST_CELLS // len(names)))
    known = np.flatnonzero(~np.isnan(evaluation.likelihood))
    rows = np.resize(random.permutation(known), size)  # a small file is shuffled several times over
    sample, truth = (
        evaluation.frame.iloc[rows].reset_index(drop=True),
        evaluation.truth[rows],
    )
    shuffled = sample.iloc[random.permutation(size)].reset_index(drop=True)
    before = log_loss(evaluation.likelihood[rows])

    def rise(group: list[str]) -> float:
        frame = sample.copy()
        frame.loc[:, group] = shuffled[group]  # in place, as a frame of many pieces is slow to read
        return log_loss(predict_outcomes(evaluation.model, frame, truth)[2]) - before

    while len(names) > _MOST_SINGLE_COLUMNS:
        step = math.ceil(len(names) / _GROUPS)
        groups = [names[start : start + step] for start in range(0, len(names), step)]
        groups.sort(key=rise, reverse=True)
        names = [name for group in groups[: _GROUPS // 4] for name in group]
    rises = {name: rise([name]) for name in names}
    return dict(sorted(rises.items(), key=lambda item: -item[1]))
