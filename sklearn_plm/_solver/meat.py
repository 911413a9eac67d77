"""The covariance of the score as the rows show it, with weights, clusters and auxiliary models."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._likelihoods.likelihood import Batch
from sklearn_plm._numerics.clusters import ClusterTotals
from sklearn_plm._solver.problem import Problem
from sklearn_plm._typing import Array

_MOST_LEVERAGE = 0.99


class _ScoreSums(NamedTuple):
    """Sums over rows that add over chunks.

    Attributes
    ----------
    products : array or ClusterTotals
        The cross-products of the stacked scores, the model's own first and then each auxiliary
        model's. With clusters, each cluster's total of those scores instead.
    sensitivities : tuple of array
        The derivative of the model's score by each auxiliary model's coefficients.
    """

    products: Any
    sensitivities: tuple[Array, ...]


def meat(
    problem: Problem, raw: Array, influence: Array | None = None, whitening: Array | None = None
) -> Array:
    """Return the middle of the sandwich at `raw`, for the raw design or that times `whitening`.

    Given the `influence` of the score on the coefficients, each row's is inflated by its leverage.
    """
    sums = problem.batches.sum(_score_sums, problem.likelihood, raw, influence, whitening)
    return _covariance(sums, problem.sample.influences)


def _score_sums(
    batch: Batch,
    likelihood: ExponentialFamily,
    raw: Array,
    influence: Array | None,
    whitening: Array | None,
) -> _ScoreSums:
    rows, design, _ = batch
    _, weights, gain, score, *_ = likelihood.working_at(batch, raw)
    if whitening is not None:
        design = design.times(whitening)
    if influence is not None:
        leverage = design.quadratic_form(influence) * weights / rows.cases
        score = score / (1 - leverage.clip(0, _MOST_LEVERAGE))

    auxiliary = [nuisance.layout.expand(rows) for nuisance in rows.nuisances]
    sensitivities = tuple(
        design.cross(other, score * nuisance.weight_slope + gain * nuisance.outcome_slope)
        for other, nuisance in zip(auxiliary, rows.nuisances, strict=True)
    )
    designs = [design, *auxiliary]
    scores = [score, *(nuisance.score for nuisance in rows.nuisances)]
    if rows.groups is not None:
        return _ScoreSums(ClusterTotals.of(rows.groups, designs, scores), sensitivities)

    edges = np.cumsum([0] + [each.width for each in designs])
    products = np.empty((edges[-1], edges[-1]))
    for i, j in zip(*np.triu_indices(len(designs)), strict=True):
        left, right = slice(*edges[i : i + 2]), slice(*edges[j : j + 2])
        products[left, right] = designs[i].cross(designs[j], scores[i] * scores[j] / rows.cases)
        products[right, left] = products[left, right].T
    return _ScoreSums(products, sensitivities)


def _covariance(sums: _ScoreSums, influences: Sequence[Array]) -> Array:
    products = sums.products
    if isinstance(products, ClusterTotals):
        products = products.cross_products()
    if not influences:
        return products
    corrections = [
        sensitivity @ influence
        for sensitivity, influence in zip(sums.sensitivities, influences, strict=True)
    ]
    combine = np.hstack([np.eye(len(corrections[0])), *corrections])
    return combine @ products @ combine.T
