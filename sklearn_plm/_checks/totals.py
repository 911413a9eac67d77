"""Functions of the outcome, and their sums against features and the design over all rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sklearn_plm._checks.features import Features, FeatureSums, Members
from sklearn_plm._checks.projection import Projection
from sklearn_plm._checks.study import Study
from sklearn_plm._checks.variables import scaled
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.rows import Expander, Rows
from sklearn_plm._typing import Array

Evaluate = Callable[[Rows, DesignMatrix], Array]


@dataclass(frozen=True)
class Residuals:
    """Functions of the outcome whose mean is zero at any covariates, if the model is true.

    Arrays have a row for each function, the pivot first, and a column for each row of the pilot.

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
    tested : tuple of (int, int, int)
        The first function to test, and how many of them for a variable and for a pair.
    mean : float or None
        Centre the functions over all rows, and then give them this mean.
    """

    evaluate: Evaluate
    values: Array
    slopes: Array
    roots: tuple[Array, ...]
    tested: tuple[int, int, int] = (0, 1, 1)
    mean: float | None = None

    def span(self, members: Members) -> slice:
        """Return the functions to test against a block."""
        return slice(self.tested[0], self.tested[0] + self.tested[len(members)])


class Totals(NamedTuple):
    """Weighted sums over all rows, with a row for each residual function.

    Attributes
    ----------
    blocks : list of array
        Each block's features times the functions.
    design : array
        The design's columns times the pivot.
    squares : float
        The squared pivot.
    """

    blocks: list[Array]
    design: Array
    squares: float


def sum_residuals(
    study: Study, features: Features, evaluate: Evaluate, mean: float | None = None
) -> Totals:
    """Sum the scores over all rows, with no correction for the fit."""
    arguments = features, evaluate, mean is not None
    if study.is_complete:
        sums, design, moments = _sum_block(study.pilot, study.block, *arguments)
    else:
        sums, design, moments = study.rows.sum(_sum_chunk, study.examination.layout, *arguments)
    blocks = features.split(sums)
    if mean is None:
        return Totals(blocks, design[0], moments[0, 0])
    total, own = moments[1, -1], moments[1, :-1] / moments[1, -1]
    excess = own - mean
    return Totals(
        [block[:-1] - np.outer(excess, block[-1]) for block in blocks],
        design[0] - excess[0] * design[1],
        moments[0, 0] + total * (mean**2 - own[0] ** 2),
    )


def _sum_chunk(
    rows: Rows, layout: Expander, features: Features, evaluate: Evaluate, with_ones: bool
) -> tuple[FeatureSums, Array, Array]:
    return _sum_block(rows, layout.expand(rows), features, evaluate, with_ones)


def _sum_block(
    rows: Rows, block: DesignMatrix, features: Features, evaluate: Evaluate, with_ones: bool
) -> tuple[FeatureSums, Array, Array]:
    values = evaluate(rows, block)
    if with_ones:
        values = np.vstack([values, np.ones(len(rows))])
    ends = [0, -1] if with_ones else [0]
    weighted = values * rows.weights
    moments = values[ends] @ weighted.T
    weighted = scaled(weighted, rows)
    return features.sums(rows, weighted), block.project(weighted[ends]), moments


def distance_to_fit(
    study: Study, residuals: Residuals, projection: Projection, sums: Array
) -> float:
    """Measure the design's scores: about one if nothing was fitted, and zero if all of it was."""
    squares = (study.pilot.weights * residuals.roots[0][0]) ** 2 / study.pilot.cases
    expected = projection.leverages(squares).sum()
    return float(np.sum((projection.whitener @ sums) ** 2) / (expected or np.inf))
