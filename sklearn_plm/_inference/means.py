"""Totals of the expected outcome and of its slopes over rows, with their gradients.

A total is a vector: its value, and then its derivative by each raw coefficient.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from sklearn_plm._compiled.jit import jit
from sklearn_plm._inference.fit import Fit
from sklearn_plm._likelihoods.categorical import Categorical
from sklearn_plm._likelihoods.links import LINKS, bounded
from sklearn_plm._numerics.clusters import ClusterTotals
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.linalg import densely
from sklearn_plm._terms.linear import LinearTerm
from sklearn_plm._terms.part import Part
from sklearn_plm._terms.smooth import Smooth, Tensor
from sklearn_plm._terms.term import Term
from sklearn_plm._typing import Array

Features = Mapping[str, Array]

# Settings that share one sweep over the design.
_BATCH = 8
# In the predictor, and as a share of a smooth's range.
_PREDICTOR_STEP, _COVARIATE_STEP = 1e-4, 1e-6


def expected(fit: Fit, predictors: Array) -> tuple[Array, Array]:
    """Return the rows' means, and a row of derivatives by each predictor and each parameter.

    This is all that adjusted means and marginal effects know of the outcome's law.
    """
    size, law = predictors.shape[1], fit.likelihood
    result, invert = np.empty((2, size)), _inverter(fit.link.name)
    if fit.focus is None:
        invert(predictors[0], result)
        return result[0], result[1:]
    assert isinstance(law, Categorical)
    log_odds, local = law.log_odds(predictors, fit.parameters, fit.focus)
    invert(log_odds, result)
    ones, codes = DesignMatrix.from_dense(np.ones((1, size))), np.full(size, fit.focus)
    return result[0], law.gradients(ones, codes, local * result[1]).to_dense()


@cache
def _inverter(link_name: str) -> Callable[[Array, Array], None]:
    link = LINKS[link_name]
    inverse, derivative, bounds = link.inverse, link.derivative, link.bounds

    def invert(predictor: Array, out: Array) -> None:
        for row in range(len(predictor)):
            held = bounded(predictor[row], bounds)
            out[0, row] = mean = inverse(held)
            out[1, row] = derivative(held, mean)

    invert.__qualname__ = f"invert_{link_name}"  # which names numba's cache file
    return jit(invert)


class Contribution(NamedTuple):
    """Some rows' entries in a part's `columns`, and what that part adds to each predictor."""

    design: DesignMatrix
    columns: Array
    predictors: Array

    @classmethod
    def of(cls, fit: Fit, part: Part, features: Features, size: int) -> Contribution:
        """Build it, offsets included."""
        block = cls.of_design(fit, part.layout.design(features, size), part.columns)
        if part.layout.offsets or part.layout.random:
            block.predictors[:] += part.layout.offset(features)
        return block

    @classmethod
    def of_design(cls, fit: Fit, design: DesignMatrix, columns: Array) -> Contribution:
        """Take `design` as the given raw columns."""
        places = np.arange(fit.likelihood.n_predictors)[:, None] * fit.layout.width + columns
        return cls(design, places, np.array([design.dot(fit.raw_coef[own]) for own in places]))


@dataclass(frozen=True)
class Averager:
    """Sums over a chunk's rows within each subgroup. `groups` has codes from zero, all in use."""

    fit: Fit
    size: int
    weights: Array | None = None
    groups: Array | None = None

    def sums(self, values: Array) -> Array:
        """Total each row of `values`, giving a row for each subgroup."""
        if self.groups is None:
            return values.sum(1)[None]
        return np.array([np.bincount(self.groups, row) for row in values]).T

    def weigh(self, values: Array) -> Array:
        """Apply the rows' weights."""
        return values if self.weights is None else values * self.weights

    def add(self, totals: Array, block: Contribution, slopes: Array) -> None:
        """Add the gradients in a block's columns, given `slopes` by setting, predictor and row."""
        count = len(block.columns)
        each = slopes[:, :count].reshape(-1, self.size)
        if self.groups is None:
            sums = block.design.project(each)
        else:
            found = ClusterTotals.of(self.groups, [block.design] * len(each), list(each))
            sums = densely(found.table())
        totals[..., 1 + block.columns] += sums.reshape(len(totals), len(slopes), count, -1)

    def means(
        self, still: Contribution, uniform: Contribution, varying: Iterator[Contribution] | None
    ) -> Array:
        """Return the total of the mean, for each subgroup and each setting of some columns.

        The terms are those that are `still` whatever the setting; those that are `uniform`, with
        one row for each setting; and those that are `varying`, with a block for each.
        """
        fit, (count, n_settings) = self.fit, uniform.predictors.shape
        n_groups = 1 if self.groups is None else int(self.groups.max()) + 1
        totals = np.zeros((n_groups, n_settings, 1 + len(fit.raw_coef)))
        rows, parameters = uniform.design.to_dense().T, slice(1 + count * fit.layout.width, None)
        for first in range(0, n_settings, _BATCH):
            batch = range(first, min(first + _BATCH, n_settings))
            slopes = np.empty((len(batch), count + fit.likelihood.n_parameters, self.size))
            for at, own in zip(batch, slopes, strict=True):
                predictors = still.predictors + uniform.predictors[:, at, None]
                if block := varying and next(varying):
                    predictors += block.predictors
                mean, own[:] = map(self.weigh, expected(fit, predictors))
                total, sums = totals[:, at], self.sums(own)
                total[:, :1], total[:, parameters] = self.sums(mean[None]), sums[:, count:]
                total[:, 1 + uniform.columns] = sums[:, :count, None] * rows[at]
                if block:
                    self.add(totals[:, at : at + 1], block, own[None])
            self.add(totals[:, first : batch.stop], still, slopes)
        return totals

    def slopes(self, features: Features, rates: Iterator[Features]) -> Array:
        """Return the total of the mean's derivative by each column, given its features' `rates`."""
        fit, count = self.fit, self.fit.likelihood.n_predictors
        whole = Contribution.of(fit, Part.where(fit.layout, bool, True), features, self.size)
        slopes, totals = self.weigh(expected(fit, whole.predictors)[1]), []
        for own in rates:
            total, rise = np.zeros((1, 1, 1 + len(fit.raw_coef))), np.zeros((count, self.size))
            for block, factors in _differentiated(fit, features, own, self.size):
                rise += block.predictors * factors
                self.add(total, block, (slopes * factors)[None])
            rise += sum(own[key] for key in fit.layout.offsets if key in own)
            for term in fit.layout.random:
                if term.by and term.by in own:
                    rise += own[term.by] * term.effects(features)
            # The slopes' own derivative along that rise, since second derivatives commute.
            steps = _PREDICTOR_STEP / abs(rise).max(0).clip(1e-300)
            above, below = (expected(fit, whole.predictors + s * rise)[1] for s in (steps, -steps))
            bends = self.weigh((above - below) / (2 * steps))
            self.add(total, whole, bends[None])
            total[0, 0, 0] = np.vdot(slopes[:count], rise)
            total[0, 0, 1 + count * fit.layout.width :] = bends[count:].sum(1)
            totals.append(total[0, 0])
        return np.array(totals).reshape(-1, 1 + len(fit.raw_coef))


def _differentiated(
    fit: Fit, features: Features, rates: Features, size: int
) -> Iterator[tuple[Contribution, Array | float]]:
    """Yield blocks and factors for their rows, whose products sum to the design's derivative."""
    for term in fit.layout.terms:
        for key in rates.keys() & term.keys:
            part = Part.of(fit.layout, [term])
            layout = replace(part.layout, centres=0 * part.layout.centres)
            moves: Sequence[tuple[Array, Array | float]] = [(rates[key], 1.0)]
            if not isinstance(term, LinearTerm) and key != term.multiplier:
                x = features[key].astype(float)
                step = np.maximum(_step(term, key), 4 * np.spacing(abs(x)))
                factors = rates[key] / ((x + step) - (x - step))
                moves = [(x + step, factors), (x - step, -factors)]
            for values, factor in moves:
                design = layout.design({**features, key: values}, size)
                yield Contribution.of_design(fit, design, part.columns), factor


def _step(term: Term, key: str) -> float:
    """Return a step in a covariate that is far shorter than any of a smooth's cells."""
    if not isinstance(term, Smooth):
        return _COVARIATE_STEP
    axes = [axis for piece in term.pieces if isinstance(piece, Tensor) for axis in piece.axes]
    share = min([_COVARIATE_STEP, *(1e-3 * np.diff(axis.breaks).min() for axis in axes)])
    return share * np.ptp(term.ranges[term.request.keys.index(key)])
