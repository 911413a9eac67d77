"""A weighted distribution of numbers, small enough to send between chunks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sklearn_plm._typing import Array

_MOST_VALUES = 2048


@dataclass(frozen=True)
class Distribution:
    """Sorted distinct `values` and their `weights`. Of many, quantiles stand for the rest."""

    values: Array
    weights: Array

    @classmethod
    def of(cls, values: Array, weights: Array) -> Distribution:
        """Summarise some rows."""
        values, codes = np.unique(values[is_used := weights > 0], return_inverse=True)
        weights = np.bincount(codes, weights[is_used], len(values))
        if len(values) <= _MOST_VALUES:
            return cls(values, weights)
        # Half go by weight and half by count, so that a tail beside a spike keeps some.
        totals, shares = weights.cumsum(), np.linspace(0, 1, _MOST_VALUES // 2)
        by_count = np.rint(shares * (len(values) - 1)).astype(np.intp)
        kept = np.union1d(totals.searchsorted(shares * totals[-1]), by_count)
        return cls(values[kept], np.diff(totals[kept], prepend=0))

    def __add__(self, other: Distribution) -> Distribution:
        return self.of(np.append(self.values, other.values), np.append(self.weights, other.weights))

    @property
    def ranks(self) -> Array:
        """The share of the weight below each value, with half of its own."""
        return (self.weights.cumsum() - self.weights / 2) / self.weights.sum()

    @property
    def median(self) -> float:
        """The lowest of the values that has half the weight at or below it."""
        totals = self.weights.cumsum()
        return self.values[totals.searchsorted(totals[-1] * (0.5 - 1e-12))].item()
