"""Scores of features against residuals, corrected for the fit, and their covariances.

For a feature f, a residual function g and the design D, the score is

    sum_i w_i (f_i g_i - a'D_i r_i),

where r is the pivot, and `a` is chosen so that the sum does not move with the model's
coefficients. That removes the effect of estimating them, and any bias from a penalty with it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sklearn_plm._checks.examination import ExaminedRows, Members
from sklearn_plm._checks.sample.projection import Design, Projection
from sklearn_plm._checks.scores.features import FeatureTables
from sklearn_plm._checks.scores.totals import Evaluate, RawScores
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._typing import Array

# Unions of clusters are independent too, so pooling bounds the totals at little cost in accuracy.
_MOST_CLUSTERS = 1_000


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


class _Correction(NamedTuple):
    """The coefficients `a` of one block, and the effect on it of the propensity model's scores."""

    members: Members
    span: slice
    centre: Array | float
    coef: Array
    gain: Array | None = None

    def terms(self, columns: Array, fitted: Array, functions: Array) -> Array:
        """Return each row's term in the scores, given the centred features and a'D."""
        terms = fitted * -functions[0]
        for at, function in enumerate(functions[self.span]):
            terms[at * len(columns) : (at + 1) * len(columns)] += function * columns
        return terms


def corrected_scores(raw_scores: RawScores) -> list[BlockScore]:
    """Correct each block for the fit."""
    pilot, features, residuals = raw_scores.pilot, raw_scores.features, raw_scores.residuals
    if residuals.correct:
        return residuals.correct(raw_scores)
    rows, design, projection = pilot.rows, pilot.design, residuals.projection
    n_groups, root_cases = pilot.examination.n_groups, np.sqrt(rows.cases)
    roots = [root * (rows.weights / root_cases) for root in residuals.roots]
    variances = sum(root**2 for root in roots)
    slopes, seen = residuals.slopes * rows.weights, residuals.values * rows.weights
    nuisances = [each.layout.expand(rows).to_dense() for each in rows.nuisances]
    # The pilot's own features look closer to the design than those of the rows it stands for.
    unseen = 0.0 if rows.inflation is None else np.mean(1 - 1 / rows.inflation)
    kept = 1 - projection.rank * unseen / len(rows)

    results, corrections = [], []
    for members, sums in zip(features.blocks, raw_scores.totals.blocks, strict=True):
        span, columns = residuals.span(members), features.columns(members, rows)
        sizes, centre = (variances[span] @ (columns**2).T).ravel(), 0.0  # type: ignore[index]
        if projection.centring:
            centre = projection.centring * (columns @ rows.weights)[:, None] / rows.weights.sum()
            columns = columns - centre
        sensitive = projection.sums(design, (slopes[span, None] * columns).reshape(-1, len(rows)))
        correction = _Correction(members, span, centre, projection.solve(sensitive))
        fitted = projection.predict(design, correction.coef)
        covariance = sum(_gram(correction.terms(columns, fitted, root)) for root in roots)
        if nuisances or n_groups:
            observed = correction.terms(columns, fitted, seen)
            # Keep only what the roots add to the observed terms, which return below.
            covariance = covariance - _gram(observed / root_cases)
        if nuisances:
            parts = zip(rows.nuisances, nuisances, pilot.examination.influences, strict=True)
            gains = [observed * each.weight_slope @ own.T @ inverse for each, own, inverse in parts]
            correction = correction._replace(gain=np.hstack(gains))
            if not n_groups:
                observed += correction.gain @ _nuisance_scores(rows, nuisances)
                covariance += _gram(observed / root_cases)
        score = sums[span].ravel() - correction.coef @ raw_scores.totals.design
        results.append(BlockScore(score, covariance / kept, sizes))  # type: ignore[arg-type]
        corrections.append(correction)
    if not n_groups:
        return results

    totals = pilot.sum(
        _sum_clusters, features, residuals.evaluate, projection, corrections, n_groups
    )
    return list(map(clustered, results, totals))


def membership(groups: Array, n_groups: int) -> sparse.csr_array:
    """Return the matrix that totals rows by their cluster, or by a pool of clusters."""
    count = min(n_groups, _MOST_CLUSTERS)
    position = np.arange(len(groups)), groups % count
    return sparse.csr_array((np.ones(len(groups)), position), (len(groups), count))


def clustered(block: BlockScore, totals: Array) -> BlockScore:
    """Take the covariance from the `totals`, given what the model adds to the rows' own squares.

    Where events are rare, the totals miss variance that the model expects. So the model counts
    wherever it raises it, and a direction with few clusters is never overrated.
    """
    count = totals.shape[1]
    covariance = _gram(totals) * count / (count - 1) + positive_part(block.covariance)
    return block._replace(covariance=covariance, clusters=totals)


def _gram(columns: Array) -> Array:
    return columns @ columns.T


def positive_part(matrix: Array) -> Array:
    """Return a symmetric matrix without its negative eigenvalues."""
    eigenvalues, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(eigenvalues, 0) @ vectors.T


def _nuisance_scores(rows: ExaminedRows, designs: Sequence[Array]) -> Array:
    return np.vstack([own * each.score for own, each in zip(designs, rows.nuisances, strict=True)])


def _sum_clusters(
    rows: ExaminedRows,
    block: DesignMatrix,
    features: FeatureTables,
    evaluate: Evaluate,
    projection: Projection,
    corrections: Sequence[_Correction],
    n_groups: int,
) -> tuple[Array, ...]:
    assert rows.groups is not None
    members = membership(rows.groups, n_groups)
    design, functions = Design(block), evaluate(rows, block) * rows.weights
    if rows.nuisances:
        designs = [each.layout.expand(rows).to_dense() for each in rows.nuisances]
        nuisance = _nuisance_scores(rows, designs) @ members

    def total(each: _Correction) -> Array:
        columns = features.columns(each.members, rows) - each.centre
        own = each.terms(columns, projection.predict(design, each.coef), functions) @ members
        return own if each.gain is None else own + each.gain @ nuisance

    return tuple(map(total, corrections))
