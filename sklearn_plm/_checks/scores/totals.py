"""Functions of the outcome, and their sums against features and the design over all rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sklearn_plm._checks.examination import ExaminedRows, Members
from sklearn_plm._checks.sample.pilot import Pilot
from sklearn_plm._checks.sample.projection import Projection
from sklearn_plm._checks.scores.features import FeatureTables
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._typing import Array

Evaluate = Callable[[ExaminedRows, DesignMatrix], Array]


@dataclass(frozen=True)
class Residuals:
    """Functions of the outcome whose mean is zero at any covariates, if the model is true.

    Arrays have a row for each function and a column for each row of the pilot. The first function
    is the pivot, which the fit responds to.

    Attributes
    ----------
    evaluate : callable
        Computes the functions, given rows and their design matrix.
    values : array
        The functions themselves.
    slopes : array
        Minus their expected derivatives by the linear predictor.
    roots : tuple of array
        Factors whose outer products add up to each row's covariance of the functions.
    projection : Projection
        Onto the design, weighted by the pivot's slope.
    tested : tuple of (int, int, int)
        The first function to test, and how many of them for a variable and for a pair.
    mean : float or None
        Centre the functions over all rows, and then give them this mean.
    remarks : mapping of str to float
        As in `Findings`.
    means : range
        The functions that are the scores of the predictors.
    correct : callable or None
        Takes the place of `corrected_scores`, if the rows' scores depend on each other.
    """

    evaluate: Evaluate
    values: Array
    slopes: Array
    roots: tuple[Array, ...]
    projection: Projection
    tested: tuple[int, int, int] = (0, 1, 1)
    mean: float | None = None
    remarks: Mapping[str, float] = field(default_factory=dict)
    means: range = range(1)
    correct: Callable[[RawScores], list[Any]] | None = None

    def span(self, members: Members) -> slice:
        """Return the functions to test against a block."""
        return slice(self.tested[0], self.tested[0] + self.tested[len(members)])


class Totals(NamedTuple):
    """Weighted sums over all rows.

    Attributes
    ----------
    blocks : list of array
        Each block's features times the functions, with a row for each function.
    design : array
        The design's columns times the pivot.
    squares : float
        The squared pivot.
    """

    blocks: list[Array]
    design: Array
    squares: float


@dataclass(frozen=True)
class RawScores:
    """Residuals set against features, before any correction for the fit.

    For ordered classes, `across_cuts` has those that test proportional odds.
    """

    pilot: Pilot
    features: FeatureTables
    residuals: Residuals
    totals: Totals
    across_cuts: RawScores | None = None

    @classmethod
    def of(cls, pilot: Pilot, features: FeatureTables, residuals: Residuals) -> RawScores:
        """Sum over all the rows."""
        totals = sum_residuals(pilot, features, residuals.evaluate, residuals.mean)
        return cls(pilot, features, residuals, totals)


def sum_residuals(
    pilot: Pilot, features: FeatureTables, evaluate: Evaluate, mean: float | None = None
) -> Totals:
    """Sum the scores over all rows, with no correction for the fit."""
    blocks, design, moments = pilot.sum(_sum_chunk, features, evaluate, mean is not None)
    if mean is None:
        return Totals(list(blocks), design[0], moments[0, 0])
    total, own = moments[1, -1], moments[1, :-1] / moments[1, -1]
    excess = own - mean
    return Totals(
        [block[:-1] - np.outer(excess, block[-1]) for block in blocks],
        design[0] - excess[0] * design[1],
        moments[0, 0] + total * (mean**2 - own[0] ** 2),
    )


def _sum_chunk(
    rows: ExaminedRows,
    block: DesignMatrix,
    features: FeatureTables,
    evaluate: Evaluate,
    with_ones: bool,
) -> tuple[tuple[Array, ...], Array, Array]:
    values = evaluate(rows, block)
    if with_ones:
        values = np.vstack([values, np.ones(len(rows))])
    ends = [0, -1] if with_ones else [0]
    weighted = values * rows.weights
    return features.sums(rows, weighted), block.project(weighted[ends]), values[ends] @ weighted.T


def distance_to_fit(pilot: Pilot, residuals: Residuals, sums: Array, leverages: Array) -> float:
    """Measure the design's scores: about one if nothing was fitted, and zero if all of it was."""
    expected = leverages @ (pilot.rows.weights * residuals.roots[0][0] ** 2)
    return residuals.projection.explained(sums) / float(expected or np.inf)
