"""A small summary of where a covariate's values lie, from which knots and grids are placed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sklearn_plm._compiled.columns import extremes
from sklearn_plm._typing import Array

_MOST_POINTS = 256
# Sorting every value of a full chunk would take a tenth of a fit, and move no knot by much.
_MANY_ROWS = 20_000
_STRIDE = 19


@dataclass(frozen=True)
class Spread:
    """Sorted distinct values, the extremes included, each standing for `counts` of them.

    Only distinct values count. So repeated rows and weights move no knot, and a value that
    most rows share does not use up the knots.
    """

    values: Array
    counts: Array

    @classmethod
    def of(cls, x: Array) -> Spread:
        """Summarise one chunk."""
        x = x.astype(float, copy=False)
        distinct, stride = _distinct(x[::_STRIDE]) if len(x) >= _MANY_ROWS else x[:0], _STRIDE
        if len(distinct) > _MOST_POINTS:
            distinct[0], distinct[-1] = extremes(x)
        else:
            distinct, stride = _distinct(x), 1
        values = distinct
        if len(distinct) > _MOST_POINTS:
            values = distinct[np.arange(_MOST_POINTS) * (len(distinct) - 1) // (_MOST_POINTS - 1)]
        return cls(values, np.full(len(values), stride * len(distinct) / max(len(values), 1)))

    @classmethod
    def merge(cls, parts: Sequence[Spread]) -> Spread:
        """Combine the summaries of several chunks."""
        if len(parts) == 1:
            return parts[0]
        values = np.concatenate([part.values for part in parts])
        order = values.argsort()
        kept = order[_is_new(values[order])]
        return cls(values[kept], np.concatenate([part.counts for part in parts])[kept])

    @property
    def low(self) -> float:
        """The smallest value."""
        return float(self.values[0])

    @property
    def span(self) -> float:
        """The length of the range."""
        return float(self.values[-1] - self.values[0])

    def breaks(self, count: int, even_share: float) -> Array:
        """Return up to `count` points from 0 to 1, the range so scaled, that follow the values.

        With an `even_share` of the density spread evenly, long tails and gaps get some too.
        """
        ranks = np.cumsum(self.counts) - self.counts / 2
        unit = (self.values - self.low) / self.span
        blend = (1 - even_share) * (ranks - ranks[0]) / (ranks[-1] - ranks[0]) + even_share * unit
        return apart(np.interp(np.linspace(0, 1, count), blend / blend[-1], unit))

    def crowding(self, n_cells: int) -> float:
        """Return the fullest of `n_cells` equal cells, as a multiple of the average."""
        cells = ((self.values - self.low) * (n_cells * 0.999999 / self.span)).astype(np.intp)
        counts = np.bincount(cells, self.counts)
        return float(counts.max() * n_cells / counts.sum())


def apart(breaks: Array) -> Array:
    """Leave out each of the `breaks` that rounding could merge with the next."""
    kept = breaks[np.diff(breaks, append=2.0) > 1e-10]
    kept[0] = 0.0
    return kept


def _distinct(x: Array) -> Array:
    ordered = np.sort(x)
    return ordered[_is_new(ordered)]


def _is_new(ordered: Array) -> Array:
    is_new = np.ones(len(ordered), bool)
    np.greater(ordered[1:], ordered[:-1], out=is_new[1:])
    return is_new
