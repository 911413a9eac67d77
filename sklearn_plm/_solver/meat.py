"""The covariance of the score as the rows show it, with weights, clusters and auxiliary models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sklearn_plm._likelihoods.likelihood import Scores
from sklearn_plm._numerics.clusters import ClusterTotals, cross_products
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.linalg import densely
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._solver.sample import Sample
from sklearn_plm._typing import Array

# Of more clusters than this, the curves take too little from the residuals to be worth a sum.
_MANY_CLUSTERS = 1000


class ScoreSums(NamedTuple):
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

    @classmethod
    def of(cls, scores: Scores, inflation: Array | float = 1.0) -> ScoreSums:
        """Sum one chunk, with the model's own scores multiplied by `inflation`."""
        is_totalled = scores.rows.groups is not None and not scores.rows.nuisances
        if len(scores.rows) > len(scores.gain) and not is_totalled:
            scores, inflation = scores.joined(inflation), 1.0
        rows, design, score, _, gain = scores
        auxiliary = [nuisance.layout.expand(rows) for nuisance in rows.nuisances]
        sensitivities = tuple(
            design.cross(other, score * nuisance.weight_slope + gain * nuisance.outcome_slope)
            for other, nuisance in zip(auxiliary, rows.nuisances, strict=True)
        )
        designs = [design, *auxiliary]
        each = [score * inflation, *(nuisance.score for nuisance in rows.nuisances)]
        if rows.groups is not None:
            return cls(ClusterTotals.of(rows.groups, designs, each), sensitivities)
        if not auxiliary:
            return cls(design.cross(design, each[0] ** 2 / rows.cases), ())
        blocks: list[list[Array]] = []
        for i, left in enumerate(designs):
            pairs = zip(designs[i:], each[i:], strict=True)
            later = [left.cross(right, each[i] * own / rows.cases) for right, own in pairs]
            blocks.append([row[i].T for row in blocks] + later)
        return cls(np.block(blocks), sensitivities)

    def combined(self, products: Array, influences: Sequence[Array]) -> Array:
        """Turn the covariance of the stacked scores into that of the model's own."""
        if not influences:
            return products
        corrections = [
            sensitivity @ influence
            for sensitivity, influence in zip(self.sensitivities, influences, strict=True)
        ]
        combine = np.hstack([np.eye(len(corrections[0])), *corrections])
        return combine @ products @ combine.T


def meat(sample: Sample, scores: Partitions[Scores], inverse: Array) -> Array:
    """Return the middle of the sandwich, for a fit that has the `inverse` information.

    A curve can bend to a cluster and hide its residual. So each total is inflated by the leverage
    of its cluster's mean row, which is CR2 if the covariates are constant within clusters.
    """
    sums, means = scores.sum(_sums, 0 < sample.n_groups <= _MANY_CLUSTERS)
    if not sample.n_groups:
        return sums.combined(sums.products, sample.influences)
    totals = means and densely(means.table())

    def inflate(own: slice, rows: Array) -> None:
        weights, pulls = totals[own, 0].clip(1e-300), totals[own, 1:]
        leverages = (pulls @ inverse * pulls).sum(1) / weights
        rows[:, : len(inverse)] /= np.sqrt((1 - leverages).clip(1e-4))[:, None]

    products = cross_products(sums.products.table(), inflate if means else None)
    return sums.combined(products, sample.influences)


def _sums(scores: Scores, has_means: bool) -> tuple[ScoreSums, Any]:
    """Return the sums, and perhaps each cluster's information and its rows' total under that."""
    rows, design, _, information, _ = scores
    if rows.groups is None or not has_means:
        return ScoreSums.of(scores), None
    ones = DesignMatrix.from_dense(np.ones((1, len(rows))))
    return ScoreSums.of(scores), ClusterTotals.of(rows.groups, [ones, design], [information] * 2)
