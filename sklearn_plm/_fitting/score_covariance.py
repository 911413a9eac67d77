"""The covariance of a sum of scores, allowing for weights, clusters and auxiliary models."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sklearn_plm._numerics.block import Block
from sklearn_plm._numerics.clusters import ClusterTotals
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._numerics.typing import Array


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


def score_sums(block: Block, rows: Rows, score: Array, gain: Array) -> ScoreSums:
    """Sum what the covariance of ``block' score`` needs from one chunk.

    `gain` is the derivative of `score` by the outcome.
    """
    auxiliary = [nuisance.layout.expand(rows) for nuisance in rows.nuisances]
    sensitivities = tuple(
        block.cross(design, score * nuisance.weight_slope + gain * nuisance.outcome_slope)
        for design, nuisance in zip(auxiliary, rows.nuisances, strict=True)
    )
    blocks = [block, *auxiliary]
    scores = [score, *(nuisance.score for nuisance in rows.nuisances)]
    if rows.groups is not None:
        return ScoreSums(ClusterTotals.of(rows.groups, blocks, scores), sensitivities)

    edges = np.cumsum([0] + [design.width for design in blocks])
    products = np.empty((edges[-1], edges[-1]))
    for i, j in zip(*np.triu_indices(len(blocks)), strict=True):
        weights = scores[i] * scores[j] / rows.cases
        left, right = slice(*edges[i : i + 2]), slice(*edges[j : j + 2])
        products[left, right] = blocks[i].cross(blocks[j], weights)
        products[right, left] = products[left, right].T
    return ScoreSums(products, sensitivities)


def score_covariance(sums: ScoreSums, influences: Sequence[Array]) -> Array:
    """Return the covariance of the score, with no small-sample factor.

    Each of `influences` maps an auxiliary model's score to the error in its coefficients.
    """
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
