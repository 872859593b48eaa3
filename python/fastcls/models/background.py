"""Learning the `Background` of a table's explanations, in `fit` and in `partial_fit`.

Importances are found later, on rows that are made up from the background. Texts and sparse rows
cannot be made up, so only a table that has those is measured here, on a few of its rows.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcls.data.encoding import Codes
from fastcls.models.table_inputs import TableInputs
from fastcls.models.training_set import Inputs
from fastcls.ops.op import Array
from fastcls.predictor.background import QUANTILES, Background
from fastcls.predictor.model import Model

_LEAST_ROWS, _MOST_ROWS, _MOST_CELLS = 4 * QUANTILES, 2000, 1 << 18  # of a sample
_ROWS_PER_MEASURED, _LEAST_MEASURED = 32, 64  # Explaining one row takes less than training on 32.
_EARLIER_ROWS = 16  # An earlier measurement counts as so many rows, which steadies small parts.


class Sample(NamedTuple):
    """What is kept of a table's rows while training overwrites their codes.

    Attributes:
        measured: A copy of the rows on which to measure importances, if that is needed.
    """

    background: Background
    measured: Codes | None


def sample_of(inputs: Inputs, weights: Array | None) -> Sample | None:
    """Return the sample of a table, or None for other input."""
    if not isinstance(inputs, TableInputs):
        return None
    rows = _drawn_rows(len(inputs), len(inputs.encoding.schema.columns), weights)
    count = max(_LEAST_MEASURED, len(inputs) // _ROWS_PER_MEASURED)
    measured = inputs.take(rows[:count]).codes if inputs.codes.texts else None
    return Sample(Background.of(inputs.encoding, inputs.codes, rows), measured)


def learn_background(model: Model, sample: Sample | None) -> None:
    """Give a newly trained model its background."""
    if sample is not None:
        model.background = sample.background
        update_importances(model, sample.measured)


def update_background(model: Model, codes: Any, weights: Array | None) -> Codes | None:
    """Give the `codes` of further rows their share, as in reservoir sampling.

    Each time that the number of rows has doubled, return some for `update_importances`.
    """
    if model.background is None:
        return None
    count, earlier = len(codes.ids), model.record.source.rows
    rng = np.random.default_rng(earlier)
    drawn = int(rng.binomial(QUANTILES, count / (earlier + count)))
    is_due = codes.texts and (earlier + count).bit_length() > earlier.bit_length()
    sample = sample_of(TableInputs(model.encoding, codes), weights) if drawn or is_due else None
    if sample is None:
        return None
    model.background = model.background.mixed(sample.background, drawn, rng)
    return sample.measured if is_due else None


def update_importances(model: Model, codes: Codes | None) -> None:
    """Measure a table's importances on some of the rows that it has just learned."""
    if codes is None or model.background is None:
        return
    from fastcls.predictor.explain.tables import TableExplainer

    sizes = TableExplainer(model).mean_sizes(codes)
    if (earlier := model.background.importances) is not None:
        sizes += (earlier - sizes) * (_EARLIER_ROWS / (_EARLIER_ROWS + len(codes.ids)))
    model.background = model.background._replace(importances=sizes)


def _drawn_rows(count: int, columns: int, weights: Array | None) -> Array:
    """Return rows in a random order, each about as often as its weight says."""
    rng, size = np.random.default_rng(0), min(_MOST_ROWS, max(_LEAST_ROWS, _MOST_CELLS // columns))
    if weights is None:
        return rng.choice(count, min(size, count), replace=False)
    shares = weights.astype(np.float64) / weights.max()
    return rng.choice(count, size, p=shares / shares.sum())
