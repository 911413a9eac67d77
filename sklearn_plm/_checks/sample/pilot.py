"""The pilot: the variables' bins, and a sample of the rows that leaves out none that matters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_plm._checks.examination import Examination, ExaminedRows
from sklearn_plm._checks.sample.bins import Bins
from sklearn_plm._checks.sample.projection import NEGLIGIBLE, Design, Projection
from sklearn_plm._checks.sample.stages import in_stages
from sklearn_plm._checks.sample.thinning import Buckets, joined, marked
from sklearn_plm._likelihoods.exponential import ExponentialFamily, Working
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.linalg import positive_inverse
from sklearn_plm._numerics.partitions import InMemory, Partitions
from sklearn_plm._numerics.rows import Expander, gather
from sklearn_plm._typing import Array

_FITTED = "fitted"
_MOST_BINS = 255
# The sample has this many rows for each column of the design and each stretch of a variable, or
# all that there are. So no row that it leaves out holds more than this part of a variance.
_ROWS_EACH = 20


def pilot_size(n_rows: int) -> int | None:
    """Return how many rows to sample, or None if all of them cost little more."""
    size = int(np.clip(20 * np.sqrt(n_rows), 2_000, 20_000))
    return size if n_rows > 2 * size else None


@dataclass(frozen=True)
class Pilot:
    """A bounded sample of an examination's rows, for everything but the sums of scores.

    Attributes
    ----------
    examination : Examination
        With every row binned, and scaled if it has a precision weight.
    rows : ExaminedRows
        The sample, whose weights and copies make its sums estimate those of all rows.
    design : Design
        The sample's.
    bins : mapping of str to Bins
        Of the covariates, and then of the fitted value unless it repeats the only one.
    """

    examination: Examination
    rows: ExaminedRows
    design: Design
    bins: Mapping[str, Bins]

    @classmethod
    def of(cls, examination: Examination) -> Pilot:
        """Bin and sample the rows."""
        if examination.unadjust:
            examination = examination.unadjust(examination)
        examination = in_stages(examination)
        size = pilot_size(examination.n_rows)
        rows = examination.rows if size is None else marked(examination.rows)
        if examination.weighting == "precision" and examination.is_additive:
            rows = rows.map(_move_precision)
            examination = replace(examination, layout=_Scaled(examination.layout))
        keys = {name: covariate.key for name, covariate in examination.covariates.items()}
        if size is None:
            sample = gather(rows)
            bins = _bin_variables(examination, sample, None)
            rows = InMemory([sample := _add_codes(sample, bins, keys)])
        else:
            rows, rate = rows.cached(), size / examination.n_rows
            buckets = Buckets.count(rows, examination.n_rows)
            even = joined(rows.collect(buckets.thin, rate, 0))
            bins = _bin_variables(examination, even, _MOST_BINS)
            rows = rows.map(_add_codes, bins, keys).cached()
            importance = _Importance.learn(examination, rows, even, bins)
            sample = joined(rows.collect(importance.thin, buckets, rate))
        design = Design(examination.layout.expand(sample))
        return cls(replace(examination, rows=rows), sample, design, bins)

    def changed(self, change: Any, *args: Any) -> Pilot:
        """Apply ``change(rows, block, *args)`` to the sample and to all the rows."""
        sample, examination = change(self.rows, self.design.block, *args), self.examination
        rows: Partitions[ExaminedRows] = InMemory([sample])
        if not self.is_complete:
            rows = examination.rows.map(_expanded, examination.layout, change, *args).cached()
        return replace(self, examination=replace(examination, rows=rows), rows=sample)

    def sum(self, function: Any, *args: Any) -> Any:
        """Add up ``function(rows, block, *args)`` over all the rows."""
        if self.is_complete:
            return function(self.rows, self.design.block, *args)
        return self.examination.rows.sum(_expanded, self.examination.layout, function, *args)

    @property
    def is_complete(self) -> bool:
        """Whether the sample is all the rows, as they came."""
        return self.rows.inflation is None

    @property
    def n_cases(self) -> float:
        """The number of independent cases, frequency weights counted."""
        if self.examination.weighting != "frequency":
            return float(self.examination.n_rows)
        return float(self.rows.weights.sum())

    @cached_property
    def counts(self) -> Array:
        """How many of them each row of the sample is."""
        inflation = 1.0 if self.rows.inflation is None else self.rows.inflation
        return (self.rows.weights > 0) * self.rows.cases / inflation

    @property
    def n_sampled(self) -> float:
        """How many of them the sample holds."""
        return float(self.counts.sum())

    @property
    def fitted_name(self) -> str | None:
        """The name of the fitted value's block, if it has one."""
        return next((name for name in self.bins if name not in self.examination.covariates), None)

    @cached_property
    def working(self) -> Working:
        """The likelihood of each row of the sample, at weight one."""
        return self.rows.working(self.examination.likelihood)

    @cached_property
    def projection(self) -> Projection:
        """Onto the design, weighted by each row's information."""
        return Projection.onto(self.design, self.rows.weights * self.working.weights)

    def leverages(self, projection: Projection) -> Array:
        """Return the leverage of one copy of each row, if the projection has their weights."""
        return projection.leverages(self.design.block) * self.rows.weights / self.rows.cases


@dataclass(frozen=True)
class _Importance:
    """Favours the few rows that could dominate a covariance, and that an even sample would miss.

    Those are rows with a high leverage, a rare value of a variable, or a large residual.
    """

    layout: Expander
    likelihood: ExponentialFamily
    inverse: Array
    rarities: Mapping[str, Array]
    mean_square: float

    @classmethod
    def learn(
        cls,
        examination: Examination,
        rows: Partitions[ExaminedRows],
        even: ExaminedRows,
        bins: Mapping[str, Bins],
    ) -> _Importance:
        rarities = {}
        for (name, own), counts in zip(bins.items(), rows.sum(_count_bins, bins), strict=True):
            stretch = own.pools(examination.n_rows)
            if own.levels is None:
                stretch = (_ROWS_EACH * own.positions).astype(np.intp)
            rarities[name] = 1 / np.maximum(np.bincount(stretch, counts), 1)[stretch]
        working = examination.likelihood.on(even).working(even.predictor, even.y, even.weights)
        block, inverse = examination.layout.expand(even), np.empty((0, 0))
        if block.width:  # a row outside the span of the even sample gets a huge leverage
            gram = block.cross(block, working.weights)
            inverse = positive_inverse(gram, 100 * NEGLIGIBLE * gram.diagonal() + 1e-100)
        squares = even.scaled(working.score) ** 2 / even.cases
        mean_square = squares.sum() / np.sum(even.cases) or np.inf
        return cls(examination.layout, examination.likelihood, inverse, rarities, mean_square)

    def thin(self, rows: ExaminedRows, buckets: Buckets, rate: float) -> ExaminedRows:
        working = self.likelihood.on(rows).working(rows.predictor, rows.y, rows.weights)
        share = np.zeros(len(rows))
        if len(self.inverse):
            share = self.layout.expand(rows).quadratic_form(self.inverse) * working.weights
        for name, rarity in self.rarities.items():
            if _ROWS_EACH * rarity.max() > rate / 2:
                np.maximum(share, rarity.take(rows.codes[name]), out=share)
        squares = rows.scaled(working.score) ** 2 / rows.cases / self.mean_square
        return buckets.thin(rows, np.maximum(rate * (1 + squares) / 2, _ROWS_EACH * share), 1)


@dataclass(frozen=True)
class _Scaled:
    """A design whose rows are multiplied by their `scale`."""

    layout: Expander

    def expand(self, rows: Any) -> DesignMatrix:
        return self.layout.expand(rows).scaled(rows.scale)


def _move_precision(rows: ExaminedRows) -> ExaminedRows:
    return replace(rows, scale=np.sqrt(rows.weights), weights=(rows.weights > 0).astype(float))


def _expanded(rows: ExaminedRows, layout: Expander, function: Any, *args: Any) -> Any:
    return function(rows, layout.expand(rows), *args)


def _bin_variables(
    examination: Examination, rows: ExaminedRows, limit: int | None
) -> dict[str, Bins]:
    """Give each covariate and the fitted value at most `limit` bins."""
    rows, bins = rows.with_weight(), {}
    for name, covariate in examination.covariates.items():
        values = rows.features[covariate.key]
        if covariate.levels is None:
            bins[name] = Bins.from_values(values, rows.weights, limit)
        else:
            bins[name] = Bins.from_levels(values, rows.weights, covariate.levels)
    if len(bins) == 1:
        steps, slack = np.diff(rows.fitted[np.argsort(values)]), 1e-9 * np.ptp(rows.fitted)
        if (steps >= -slack).all() or (steps <= slack).all():
            return bins
    name = _FITTED if _FITTED not in bins else f"<{_FITTED}>"
    return bins | {name: Bins.from_values(rows.fitted, rows.weights, limit, computed=True)}


def _add_codes(
    rows: ExaminedRows, bins: Mapping[str, Bins], keys: Mapping[str, str]
) -> ExaminedRows:
    codes = {}
    for name, own in bins.items():
        values = rows.features[keys[name]] if name in keys else rows.fitted
        codes[name] = own.code(values).astype(np.min_scalar_type(len(own.edges)))
    return replace(rows, codes=codes)


def _count_bins(rows: ExaminedRows, bins: Mapping[str, Bins]) -> tuple[Array, ...]:
    used = slice(None) if rows.weights.all() else rows.weights > 0
    return tuple(np.bincount(rows.codes[name][used], None, len(bins[name].shares)) for name in bins)
