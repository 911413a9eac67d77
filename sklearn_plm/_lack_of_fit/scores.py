"""Scores of features against residuals, corrected for the fit, and their covariances.

For a feature f, a residual function g and the design D, the score is

    sum_i w_i (f_i g_i - a'D_i r_i),

where r is the pivot, a residual that the fit responds to, and `a` is chosen so that the sum does
not move with the model's coefficients. That removes the effect of estimating them, and any bias
from a penalty along with it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sklearn_plm._lack_of_fit.features import Features, FeatureSums, Members
from sklearn_plm._lack_of_fit.projection import Projection
from sklearn_plm._lack_of_fit.study import Study, scaled
from sklearn_plm._numerics.block import Block
from sklearn_plm._numerics.rows import Expander, Rows
from sklearn_plm._numerics.typing import Array

Evaluate = Callable[[Rows, Block], Array]

# Unions of clusters are independent too, so pooling bounds the totals at little cost in accuracy.
_MOST_CLUSTERS = 1_000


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


class BlockScore(NamedTuple):
    """One block's scores, for each tested function in turn.

    Attributes
    ----------
    score, covariance : array
        After the correction for the fit.
    sizes : array
        The scale of each score's variance before it, to tell what is left from nothing.
    clusters : array or None
        Each cluster's part of the scores, from which the covariance then comes.
    """

    score: Array
    covariance: Array
    sizes: Array
    clusters: Array | None = None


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
    rows: Rows, block: Block, features: Features, evaluate: Evaluate, with_ones: bool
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


class _RowTerms(NamedTuple):
    """Weighted residual functions, and the projection's basis times the first of them."""

    functions: Array
    pivots: Array

    @classmethod
    def of(cls, functions: Array, basis: Array) -> _RowTerms:
        return cls(functions, basis * functions[0])


class _Correction(NamedTuple):
    """The coefficients `a` of one block, on the projection's basis."""

    members: Members
    span: slice
    centre: Array
    coef: Array

    def influence(self, columns: Array, terms: _RowTerms) -> Array:
        """Return each row's term in the scores, given the block's centred features."""
        own = (terms.functions[self.span, None] * columns).reshape(len(self.coef), columns.shape[1])
        own -= self.coef @ terms.pivots
        return own


def corrected_scores(
    study: Study, features: Features, residuals: Residuals, projection: Projection, totals: Totals
) -> list[BlockScore]:
    """Correct each block for the fit. `projection` is weighted by the slope of the pivot."""
    pilot, basis = study.pilot, projection.basis
    deviations = pilot.weights / np.sqrt(pilot.cases)
    roots = [_RowTerms.of(root * deviations, basis) for root in residuals.roots]
    variances = sum(root.functions**2 for root in roots)
    seen = _RowTerms.of(residuals.values * pilot.weights, basis)
    slopes = residuals.slopes * pilot.weights
    pivot = projection.whitener @ totals.design
    # The pilot's own features look closer to the design than those of the rows it stands for.
    overfit = 0.0 if study.is_complete else 1 / len(pilot) - 1 / study.examination.n_rows
    is_clustered = study.examination.n_groups > 0
    nuisances = [each.layout.expand(pilot).to_dense() for each in pilot.nuisances]

    results, corrections, gains = [], [], []
    for members, sums in zip(features.blocks, totals.blocks, strict=True):
        span, columns = residuals.span(members), features.columns(members, pilot)
        sizes = (variances[span] @ (columns**2).T).ravel()
        centre = np.zeros((len(columns), 1))
        if projection.centring:
            centre[:, 0] = projection.centring * (columns @ pilot.weights) / pilot.weights.sum()
            columns = columns - centre
        sensitive = (slopes[span, None] * columns).reshape(-1, len(pilot))
        correction = _Correction(members, span, centre, sensitive @ basis.T)
        covariance = reduce(add, (_gram(correction.influence(columns, root)) for root in roots))
        if nuisances or is_clustered:
            observed = correction.influence(columns, seen)
            gains.append(_nuisance_gains(study, nuisances, observed))
            # Keep only what the roots add to the observed terms, which return below.
            covariance = covariance - _gram(observed / np.sqrt(pilot.cases))
            if not is_clustered:
                observed += gains[-1] @ _nuisance_scores(pilot, nuisances)
                covariance += _gram(observed / np.sqrt(pilot.cases))
        score = sums[span].ravel() - correction.coef @ pivot
        results.append(BlockScore(score, covariance / (1 - projection.rank * overfit), sizes))
        corrections.append(correction)
    if not is_clustered:
        return results

    count = min(study.examination.n_groups, _MOST_CLUSTERS)
    arguments = study.examination.layout, features, residuals.evaluate, projection.portable()
    clusters = study.rows.sum(_sum_clusters, *arguments, corrections, gains, count)
    return [
        result._replace(
            covariance=_gram(total) * count / (count - 1) + _positive_part(result.covariance),
            clusters=total,
        )
        for result, total in zip(results, clusters, strict=True)
    ]


def _gram(columns: Array) -> Array:
    return columns @ columns.T


def _positive_part(matrix: Array) -> Array:
    eigenvalues, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(eigenvalues, 0) @ vectors.T


def _nuisance_gains(study: Study, designs: Sequence[Array], terms: Array) -> Array:
    """Return the matrix that takes the propensity model's scores to their effect on a block."""
    parts = zip(study.pilot.nuisances, designs, study.examination.influences, strict=True)
    gains = [terms * each.weight_slope @ design.T @ inverse for each, design, inverse in parts]
    return np.hstack([np.empty((len(terms), 0)), *gains])


def _nuisance_scores(rows: Rows, designs: Sequence[Array]) -> Array:
    scores = [design * each.score for design, each in zip(designs, rows.nuisances, strict=True)]
    return np.vstack([np.empty((0, len(rows))), *scores])


def _sum_clusters(
    rows: Rows,
    layout: Expander,
    features: Features,
    evaluate: Evaluate,
    projection: Projection,
    corrections: Sequence[_Correction],
    gains: Sequence[Array],
    count: int,
) -> tuple[Array, ...]:
    assert rows.groups is not None
    position = np.arange(len(rows)), rows.groups % count
    membership = sparse.csr_array((np.ones(len(rows)), position), (len(rows), count))
    block = layout.expand(rows)
    basis = projection.basis_at(scaled(block.to_dense(), rows))
    terms = _RowTerms.of(evaluate(rows, block) * rows.weights, basis)
    designs = [each.layout.expand(rows).to_dense() for each in rows.nuisances]
    nuisance = _nuisance_scores(rows, designs) @ membership
    return tuple(
        each.influence(features.columns(each.members, rows) - each.centre, terms) @ membership
        + gain @ nuisance
        for each, gain in zip(corrections, gains, strict=True)
    )
