"""Learning the `Background` of a table's explanations, in `fit` and in `partial_fit`.

Importances are found later, on rows that are made up from the background. Texts and sparse rows
cannot be made up, so only a table that has those is measured here, on a few of its rows.
"""

from typing import Any

import numpy as np

from fastcls.models.table_inputs import TableInputs
from fastcls.models.training_set import Inputs
from fastcls.ops.op import Array
from fastcls.predictor.background import QUANTILES, Background
from fastcls.predictor.model import Model

_LEAST_ROWS, _MOST_ROWS, _MOST_CELLS = 4 * QUANTILES, 2000, 1 << 18  # of a sample
_ROWS_PER_MEASURED, _LEAST_MEASURED = 32, 64  # Explaining one row takes less than training on 32.
_EARLIER_ROWS = 16  # An earlier measurement counts as so many rows, which steadies small parts.


def sample_of(inputs: Inputs, weights: Array | None) -> TableInputs | None:
    """Return a copy of some rows of a table, whose own codes training will overwrite."""
    if not isinstance(inputs, TableInputs):
        return None
    return inputs.take(_sample(len(inputs), len(inputs.encoding.schema.columns), weights))


def learn_background(model: Model, sample: TableInputs | None) -> None:
    """Give a newly trained model its background."""
    if sample is not None:
        model.background = Background.of(sample.encoding, sample.codes)
        update_importances(model, sample, model.record.source.rows)


def update_background(model: Model, codes: Any, weights: Array | None) -> TableInputs | None:
    """Give the `codes` of further rows their share, as in reservoir sampling.

    Each time that the number of rows has grown by √2, return a sample for `update_importances`.
    """
    if model.background is None:
        return None
    count, earlier = len(codes.ids), model.record.source.rows
    rng = np.random.default_rng(earlier)
    drawn = int(rng.binomial(QUANTILES, count / (earlier + count)))
    is_due = codes.texts and ((earlier + count) ** 2).bit_length() > (earlier**2).bit_length()
    sample = sample_of(TableInputs(model.encoding, codes), weights) if drawn or is_due else None
    if sample is not None:
        later = Background.of(model.encoding, sample.codes)
        model.background = model.background.mixed(later, drawn, rng)
    return sample if is_due else None


def update_importances(model: Model, sample: TableInputs | None, rows: int) -> None:
    """Measure a table's importances in a `sample` of the `rows` that it has just learned."""
    if sample is None or not sample.codes.texts or model.background is None:
        return
    from fastcls.predictor.explain.tables import TableExplainer

    count = min(len(sample), max(_LEAST_MEASURED, rows // _ROWS_PER_MEASURED))
    sizes = TableExplainer(model).mean_sizes(sample.take(np.arange(count)).codes)
    if (earlier := model.background.importances) is not None:
        sizes += (earlier - sizes) * (_EARLIER_ROWS / (_EARLIER_ROWS + count))
    model.background = model.background._replace(importances=sizes)


def _sample(count: int, columns: int, weights: Array | None) -> Array:
    """Return rows in a random order, each about as often as its weight says."""
    rng, size = np.random.default_rng(0), min(_MOST_ROWS, max(_LEAST_ROWS, _MOST_CELLS // columns))
    if weights is None:
        return rng.choice(count, min(size, count), replace=False)
    shares = weights.astype(np.float64) / weights.max()
    return rng.choice(count, size, p=shares / shares.sum())
