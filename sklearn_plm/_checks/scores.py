"""Scores of features against residuals, corrected for the fit, and their covariances.

For a feature f, a residual function g and the design D, the score is

    sum_i w_i (f_i g_i - a'D_i r_i),

where r is the pivot, a residual that the fit responds to, and `a` is chosen so that the sum does
not move with the model's coefficients. That removes the effect of estimating them, and any bias
from a penalty along with it.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sklearn_plm._checks.features import Features, Members
from sklearn_plm._checks.projection import Projection
from sklearn_plm._checks.study import Study
from sklearn_plm._checks.totals import (
    Evaluate,
    Residuals,
    Totals,
)
from sklearn_plm._checks.variables import scaled
from sklearn_plm._numerics.rows import Expander, Rows
from sklearn_plm._typing import Array

# Unions of clusters are independent too, so pooling bounds the totals at little cost in accuracy.
_MOST_CLUSTERS = 1_000
# Where events are rare, the clusters' totals miss variance that the model expects. In simulations
# a test that restores none of it is liberal, and one that restores all of it is conservative.
_TOP_UP = 1 / 3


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
    variances = np.sum([root.functions**2 for root in roots], axis=0)
    slopes = residuals.slopes * pilot.weights
    pivot = projection.whitener @ totals.design
    # The pilot's own features look closer to the design than those of the rows it stands for.
    overfit = 0.0 if study.is_complete else 1 / len(pilot) - 1 / study.examination.n_rows
    is_clustered = study.examination.n_groups > 0
    nuisances = [each.layout.expand(pilot).to_dense() for each in pilot.nuisances]
    seen = None
    if nuisances or is_clustered:
        seen = _RowTerms.of(residuals.values * pilot.weights, basis)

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
        if seen is not None:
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
            covariance=_gram(total) * count / (count - 1)
            + _TOP_UP * _positive_part(result.covariance),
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
