"""What a model keeps about its columns' values, to answer questions without the rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sklearn_plm._formula.terms import Terms
from sklearn_plm._tables.columns import Column
from sklearn_plm._typing import Array

# A third value among the first few settles most columns without a pass.
_FIRST_ROWS = 8


class Digest(NamedTuple):
    """A column's weighted distribution, in brief.

    Attributes
    ----------
    totals : dict
        The weight of each level; for numbers, their whole weight at their mean.
    limits : tuple of float
        The least and the greatest of numbers; empty for levels.
    """

    totals: dict[Any, float]
    limits: tuple[float, ...] = ()

    @classmethod
    def of(cls, column: Column, weights: Array, has_levels: bool) -> Digest:
        """Summarise one chunk."""
        if not (has_levels or column.levels is not None):
            values, weight = column.values.astype(float, copy=False), float(weights.sum())
            limits = float(values.min()), float(values.max())
            return cls({float(weights @ values) / weight: weight}, limits)
        codes, levels = column.values, column.levels
        if levels is None:
            distinct, codes = np.unique(column.labels(), return_inverse=True)
            levels = tuple(distinct.tolist())
        totals = np.bincount(codes, weights, len(levels)).tolist()
        return cls({level: total for level, total in zip(levels, totals, strict=True) if total})

    @classmethod
    def merge(cls, parts: Sequence[Digest]) -> Digest:
        """Combine the summaries of several chunks."""
        totals: Counter[Any] = Counter()
        for part in parts:
            totals.update(part.totals)
        whole = cls(dict(totals))
        if not (ends := [end for part in parts for end in part.limits]):
            return whole
        return cls({whole.mean: totals.total()}, (min(ends), max(ends)))

    @property
    def shares(self) -> dict[Any, float]:
        """The `totals`, scaled to sum to one."""
        weight = sum(self.totals.values())
        return {value: total / weight for value, total in self.totals.items()}

    @property
    def mean(self) -> float:
        """The mean, if the values are numbers."""
        return sum(value * share for value, share in self.shares.items())


def entangled_columns(terms: Terms) -> list[str]:
    """List the columns inside expressions, and those of terms that a curve must count."""
    smooths = [(*call.covariates, *filter(None, [call.by])) for call in terms.smooths]
    smoothed = {name for call in terms.smooths for each in call.covariates for name in each.columns}
    found, seen = set[str](), set[str]()
    for term in (*terms.linear, *smooths):
        names = {name for factor in term for name in factor.columns}
        is_shared = names & smoothed and (len(names) > 1 or names & seen)
        if is_shared or not all(factor.is_plain for factor in term):
            found |= names
        seen |= names
    return sorted(found)


def few_values(column: Column) -> set[Any] | None:
    """Return the distinct values of a column of numbers, if there are at most two."""
    values = column.values
    if column.levels is not None or len(set(values[:_FIRST_ROWS].tolist())) > 2:
        return None
    low, high = values.min(), values.max()
    return {low.item(), high.item()} if ((values == low) | (values == high)).all() else None


def pair_of(parts: Sequence[set[Any] | None]) -> tuple[Any, ...] | None:
    """Return a column's two values in order, given each chunk's `few_values`."""
    if None in parts:
        return None
    values = set().union(*filter(None, parts))
    return tuple(sorted(values)) if len(values) == 2 else None
