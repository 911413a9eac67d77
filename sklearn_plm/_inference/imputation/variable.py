"""A column with gaps: the values that can fill them, in bins, and the columns that describe it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from sklearn_plm._numerics.linalg import independent_factor
from sklearn_plm._typing import Array

_MOST_BINS = _TAIL_VALUES = 32
# Harrell's quantiles for five knots. The first three columns are enough for a predictor.
_KNOTS, _PREDICTOR_COLUMNS = (0.05, 0.95, 0.5, 0.275, 0.725), 3


@dataclass(frozen=True)
class Variable:
    """Whatever fills a gap is the value of a *donor*: a row that has one, or a point of a tail.

    The points of the `tails` are numbered on from the last row.

    Attributes
    ----------
    gaps, donors : int array
        The rows that lack a value; and the donors, bin by bin.
    bins : int array
        The bin of each donor, by its number.
    edges : int array
        Where each bin starts among the `donors`, and where the last ends.
    basis : array of shape (n_columns, n_bins)
        Splines of a number, or indicators of a factor's levels, for each bin.
    columns : array or None
        For a number, the first of those splines at each donor.
    tail_bins, anchors : int array
        The bin of each tail, and the observed row that is nearest to it.
    """

    gaps: Array
    donors: Array
    bins: Array
    edges: Array
    basis: Array
    columns: Array | None
    tail_bins: Array
    anchors: Array

    @classmethod
    def of(cls, values: Array, is_known: Array, is_factor: bool) -> Variable:
        """Describe numbers or level codes. Any `values` after the rows' own are the tails'."""
        donors = np.append(np.flatnonzero(is_known), np.arange(len(is_known), len(values)))
        donors = donors[values[donors].argsort(kind="stable")]
        is_row, ordered = donors < len(is_known), values[donors]
        distinct, inner, counts = np.unique(ordered[is_row], False, True, True)
        inner = inner if is_factor else _bins(distinct.astype(float), counts)[inner]
        own = np.where(ordered < distinct[0], -1, inner[-1] + 1)
        own[is_row] = inner
        own -= own[0]
        bins, sizes = np.zeros(len(values), np.intp), np.bincount(own)
        bins[donors], edges, columns = own, np.append(0, sizes.cumsum()), None
        if is_factor:
            basis = (np.eye(len(sizes)) - sizes[:, None] / len(donors))[int(len(sizes) <= 2) :]
        else:
            splines = _splines(ordered.astype(float), is_row)
            basis = np.add.reduceat(splines, edges[:-1], axis=1) / sizes
            columns = np.zeros((min(len(splines), _PREDICTOR_COLUMNS), len(values)))
            columns[:, donors] = splines[:_PREDICTOR_COLUMNS]
        ends = [end for end in (0, -1) if not is_row[end]]
        gaps = np.flatnonzero(~is_known)
        return cls(gaps, donors, bins, edges, basis, columns, own[ends], donors[is_row][ends])

    @property
    def width(self) -> int:
        """The number of its `predictors`."""
        return len(self.basis if self.columns is None else self.columns)

    def predictors(self, sources: Array) -> Array:
        """Return the columns that tell other variables of rows whose donors are `sources`."""
        if self.columns is None:
            return self.basis.take(self.bins[sources], axis=1)
        return self.columns.take(sources, axis=1)

    def bends(self, count: int) -> Array:
        """Flag those of its first `count` columns that are not straight."""
        return (np.arange(count) > 0) & (self.columns is not None)


def first_sources(is_known: Array) -> Array:
    """Return the row whose value each row holds, once the gaps are filled in no special way."""
    sources, donors = np.arange(len(is_known)), np.flatnonzero(is_known)
    sources[~is_known] = np.resize(np.random.default_rng(0).permutation(donors), (~is_known).sum())
    return sources


def tails(observed: Array) -> list[Array]:
    """Return points below and above the `observed` numbers, as in an exponential tail.

    Gaps that depend on the outcome hide the most extreme values, and cutting those off would bias
    the slopes. An end at which values are tied is a limit, and no tail crosses zero.
    """
    ordered, found = np.sort(observed).astype(float), []
    quantiles = -np.log((np.arange(_TAIL_VALUES) + 0.5) / _TAIL_VALUES)
    for side in (ordered, ordered[::-1]) if len(ordered) > 3 else ():
        count = int(np.sqrt(len(side)))
        points = side[0] + (side[:count].mean() - side[count]) * quantiles
        if ordered[0] >= 0 or ordered[-1] <= 0:
            points = points[points * ordered.sum() > 0]
        if side[0] != side[1]:
            found.append(points)
    return found


def _bins(distinct: Array, counts: Array) -> Array:
    """Cut halfway between ranks and values, so that neither a tail nor the bulk is coarse."""
    size = min(_MOST_BINS, int(np.sqrt(counts.sum())) + 2)
    if len(distinct) <= size:
        return np.arange(len(distinct))
    places = (counts.cumsum() - counts / 2) / counts.sum()
    places += (distinct - distinct[0]) / np.ptp(distinct)
    return np.unique((places * size / 2).astype(np.intp), return_inverse=True)[1]


def _splines(values: Array, is_row: Array) -> Array:
    """Return natural cubic splines that are orthonormal over the rows. The first is straight."""
    values = (values - np.median(values)) / (np.ptp(values) or 1.0)
    low, high, *inner = np.quantile(values[is_row], _KNOTS)

    def ramp(knot: float) -> Array:
        inside, beyond = (values.clip(knot, high) - knot), (values - high).clip(0)
        return inside**3 / (high - knot) + 3 * (high - knot) * beyond

    bends = [ramp(low) - ramp(knot) for knot in inner if low < knot < high]
    columns = np.array([values, *bends])
    columns -= columns[:, is_row].mean(1, keepdims=True)
    gram = columns * is_row @ columns.T / is_row.sum()
    factor, kept = independent_factor(gram, 1e-9 * gram.diagonal())
    return linalg.solve_triangular(factor, columns[kept], lower=True) if len(kept) else columns[:0]
