"""Estimating the Shapley values of tokens from a network's scores of texts with some deleted.

The tokens of a short text are the players of one game. A longer text is cut into spans, which play
first; the parts of each span then play for its share, and so on down to single tokens. Those games
read only their own span, so a level of games with G players costs about G predictions.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from fastcls.data.tokens import ranges
from fastcls.ops.op import Array
from fastcls.predictor.explain.scores import scored, settled
from fastcls.predictor.explain.shapley import design

Logits: TypeAlias = Callable[[Array, Array], Array]
"""From the places of tokens, and how many of them make each text, to the logits of those texts."""

_PAIRS = 20  # Of coalitions, for a short text. A coalition and its complement cost one prediction.
_ONE_LEVEL, _TWO_LEVELS = 12, 48  # The most tokens for each. Halving costs least beyond that.
_BATCH_TOKENS = 1 << 17
_OUT_AND_IN = np.array([[False], [True]])  # The coalitions of a single player.
_LEAST_FACTOR = 1e-6  # Values that were shrunk to 0 would lose their proportions.


class _Spans(NamedTuple):
    """Runs of tokens.

    Attributes:
        amounts: What each has to share among its tokens.
        gains: For a long span, what it adds to the score of its margins.
    """

    texts: Array
    starts: Array
    lengths: Array
    amounts: Array
    gains: Array

    def take(self, chosen: Array) -> "_Spans":
        return _Spans(*(own[chosen] for own in self))


class Deletion(NamedTuple):
    """Explains the texts of a batch.

    Attributes:
        bounds: Text t has the tokens from `bounds[t]` up to `bounds[t + 1]`.
        directions: A text's score is its logits times its row of these.
        margin: A span is read with so many tokens on each side, which keep short patterns whole.
    """

    logits: Logits
    bounds: Array
    directions: Array
    margin: int

    def contributions(self, totals: Array) -> Array:
        """Return one for each token. Those of a text add up to its entry of `totals`."""
        lengths, result = np.diff(self.bounds), np.empty(self.bounds[-1])
        spans = _Spans(np.arange(len(lengths)), self.bounds[:-1], lengths, totals, totals)
        spans = spans.take(lengths > 0)
        while True:
            is_token = spans.lengths == 1
            result[spans.starts[is_token]] = spans.amounts[is_token]
            if is_token.all():
                return result
            spans = self._split(spans.take(~is_token))

    def _split(self, spans: _Spans) -> _Spans:
        """Cut each span into parts, and share its amount among them."""
        sizes, is_long = spans.lengths, spans.lengths > _TWO_LEVELS
        roots = np.ceil(np.sqrt(sizes)).astype(np.int64)
        players = np.select([is_long, sizes > _ONE_LEVEL], [2, roots], sizes)
        # A whole text gets the pairs that any second level can spare.
        is_whole = sizes == np.diff(self.bounds)[spans.texts]
        pairs = np.where(is_whole, _PAIRS - players * (players < sizes), players)

        owners, ranks = np.arange(len(sizes)).repeat(players), ranges(0 * players, players)
        starts, ends = ((ranks + i) * sizes[owners] // players[owners] for i in range(2))
        places = spans.texts[owners], spans.starts[owners] + starts, ends - starts
        parts = _Spans(*places, *np.zeros((2, len(owners))))
        for count, most in set(
            zip(*(own[~is_long].tolist() for own in (players, pairs)), strict=True)
        ):
            chosen = ((players == count) & (pairs == most) & ~is_long)[owners]
            coalitions, weights = design(count, most)
            worths = self._worths(parts.take(chosen), coalitions)
            parts.amounts[chosen] = np.einsum("gc,cp->gp", worths, weights).ravel()
        if is_long.any():  # The gain of both halves is known, so only each one's own is needed.
            halves = is_long[owners]
            gains = np.diff(self._worths(parts.take(halves), _OUT_AND_IN)).reshape(-1, 2)
            parts.gains[halves] = gains.ravel()
            parts.amounts[halves] = (
                spans.gains[is_long, None] + gains - gains[:, ::-1]
            ).ravel() / 2
        return parts._replace(amounts=_within_text(parts.amounts, owners, spans))

    def _worths(self, parts: _Spans, coalitions: Array) -> Array:
        """Return (games, coalitions): the score of each. The parts of a game stand together."""
        texts, starts, lengths = (own.reshape(-1, coalitions.shape[1]) for own in parts[:3])
        texts, first, end = texts[:, 0], starts[:, 0], starts[:, -1] + lengths[:, -1]
        before = np.minimum(self.margin, first - self.bounds[texts])
        after = np.minimum(self.margin, self.bounds[texts + 1] - end)
        starts = np.column_stack([first - before, starts, end])
        lengths = np.column_stack([before, lengths, after])
        kept = np.ones((len(coalitions), lengths.shape[1]), np.int64)
        kept[:, 1:-1] = coalitions
        sizes = (lengths @ kept.T).ravel()
        order = sizes.argsort(kind="stable")  # Texts of like lengths run faster together.
        worths, batches = np.empty(len(sizes)), (sizes[order] + 1).cumsum() // _BATCH_TOKENS
        for batch in np.split(order, np.flatnonzero(np.diff(batches)) + 1):
            game, coalition = np.divmod(batch, len(kept))
            places = ranges(starts[game].ravel(), (lengths[game] * kept[coalition]).ravel())
            worths[batch] = scored(self.logits(places, sizes[batch]), self.directions[texts[game]])
        return worths.reshape(len(texts), -1)


def _within_text(values: Array, owners: Array, spans: _Spans) -> Array:
    """Turn the `values` of parts, from their owners' games, into shares of the owners' amounts.

    A span says more alone than within its text, above all if tokens are averaged. So each text's
    values are shrunk by the factor that best takes their sums to those amounts.
    """
    alone = np.bincount(owners, values)
    products, squares = (np.bincount(spans.texts, alone * own) for own in (spans.amounts, alone))
    factors = (products / np.where(squares > 0, squares, 1)).clip(_LEAST_FACTOR, 1)
    shares = values * factors[spans.texts[owners]]
    is_silent = np.bincount(owners, abs(shares)) == 0  # Such parts share equally.
    return settled(shares + is_silent[owners], owners, spans.amounts)
