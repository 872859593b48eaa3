"""Noticing numbers that a model cannot tell apart, because its first rows had other ones."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastcls.data.scaling import measure
from fastcls.models.table_features import piecewise_linear
from fastcls.ops.op import Array
from fastcls.predictor.model import Model

_LEAST_ROWS, _MOST_ROWS = 64, 256  # that are looked at together
_REACH = 3  # A number without ramps is told apart up to so many of its units from its centre.
_MARGIN = 0.05  # of the range of the knots, within which a value beyond them is not yet outside
_TOO_SMALL = 1 / 64  # of its unit, for the whole range of a number
_PIECES, _MOST_PIECEWISE = 16, 64  # With more numbers than this, a view has no ramps.
_MOST_VIEWS = 8  # of one number. The wait for a further one is four times the last.


class View(NamedTuple):
    """A number as a network sees it: less `shift`, times `gain`, and with `ramps` on that."""

    column: int
    shift: float
    gain: float
    ramps: Array

    def knots(self) -> Array:
        """Return the values of the number between which this view varies evenly."""
        starts, slopes = self.ramps[:2].astype(float)
        knots = (
            np.append(starts, starts[-1] + 0.5 / slopes[-1]) if len(starts) else [-_REACH, _REACH]
        )
        return np.divide(knots, self.gain) + self.shift


def new_view(column: int, numbers: Array) -> View:
    """Return a view that suits the values in one column of `numbers`."""
    values = numbers[:, column : column + 1].astype(float)
    found = measure(values)
    shift, unit, ramps = found.median[0], found.spread[0], np.empty((3, 0))
    if numbers.shape[1] > _MOST_PIECEWISE:
        unit = np.clip(found.most[0] - found.least[0], unit, 2 * _REACH * unit)
    unit = max(unit, 1e-20)  # so that no number overflows a float32
    if numbers.shape[1] <= _MOST_PIECEWISE:
        ramps = piecewise_linear(*np.unique((values - shift) / unit, return_counts=True), _PIECES)
    shift, gain = np.array([shift, 1 / unit], np.float32).tolist()
    return View(column, shift, gain, ramps.astype(np.float32))


class Coverage:
    """Compares the latest values of each number with the views that the `model` has of it.

    Attributes:
        window: The values that are not yet compared. Each column is sorted on its own.
        waits: For each number, the rows until it may get another view.
    """

    def __init__(self, model: Model) -> None:
        count = model.encoding.number_count
        self.window, self.waits = np.empty((0, count), np.float32), np.zeros(count)
        self._views: list[list[View]] = [[] for _ in range(count)]
        self._add(list(_views_of(model)))

    def _add(self, views: list[View]) -> None:
        for view in views:
            self._views[view.column].append(view)
        knots = [np.concatenate([[], *(view.knots() for view in own)]) for own in self._views]
        self._knots = np.full((len(knots), max(map(len, knots), default=1)), np.nan, np.float32)
        for out, own in zip(self._knots, knots, strict=True):
            out[: len(own)] = own
        low, high = np.fmin.reduce(self._knots, 1), np.fmax.reduce(self._knots, 1)
        self._low, self._high = low - _MARGIN * (high - low), high + _MARGIN * (high - low)
        gains = [max((view.gain for view in own), default=1) for own in self._views]
        self._least_range = _TOO_SMALL / np.array(gains)
        self.waits[np.array([len(own) >= _MOST_VIEWS for own in self._views], bool)] = np.inf

    def needed(self, numbers: Array) -> list[View]:
        """Look at more rows, and return the views that the model must be given."""
        self.waits -= len(numbers)
        window = np.concatenate([self.window, numbers[:: 1 + len(numbers) // _MOST_ROWS]])
        window.sort(0)
        if len(window) < _LEAST_ROWS:
            self.window = window
            return []
        self.window = self.window[:0]
        columns = np.flatnonzero(self._is_blurred(window) & (self.waits <= 0)).tolist()
        if views := [new_view(column, window) for column in columns]:
            self.waits[columns] = [_LEAST_ROWS * 4 ** len(self._views[j]) for j in columns]
            self._add(views)
        return views

    def _is_blurred(self, window: Array) -> Array:
        """Mark the numbers that lie outside their knots, or mostly between the same two."""
        span = window[-1] - window[0]
        blurred: Array = (span > 0) & (span < self._least_range)
        if ((window[0] < self._low) | (window[-1] > self._high)).any():
            distinct = np.diff(window, axis=0, prepend=np.float32(-np.inf)) > 0
            outside = distinct & ((window < self._low) | (window > self._high))
            blurred |= 8 * outside.sum(0) > distinct.sum(0)
        if window.shape[1] <= _MOST_PIECEWISE:
            # Three eighths of the rows, with values of their own in the middle, span no knot.
            octiles = window[np.arange(9) * (len(window) - 1) // 8]
            low, inner, high = octiles[:-3], octiles[1:-2], octiles[3:]
            has_knot = ((self._knots > low[..., None]) & (self._knots < high[..., None])).any(2)
            blurred |= ((low < inner) & (inner < high) & ~has_knot).any(0)
        return blurred


def _views_of(model: Model) -> Iterator[View]:
    """Yield what the model's layers of type "expand" see of the encoding's numbers."""
    count = model.encoding.number_count
    traced = {"numbers": (np.arange(count), np.zeros(count), np.ones(count))}
    for step in model.steps.nodes:
        if step.type in ("reorder", "rescale") and step.inputs[0] in traced:
            chosen = step.options["order" if step.type == "reorder" else "columns"]
            columns, shifts, gains = (own[chosen] for own in traced[step.inputs[0]])
            shifts = shifts + step.options.get("shifts", 0) / gains
            own_gains = step.options["gains"]
            traced[step.name] = columns, shifts, gains if own_gains is None else gains * own_gains
    for layer in model.network.layers:
        if layer.type == "expand" and (found := traced.pop(layer.inputs[0], None)):
            ramps = np.split(layer.options["ramps"], layer.options["bounds"][1:-1], 1)
            yield from map(View, *(own.tolist() for own in found), ramps)
