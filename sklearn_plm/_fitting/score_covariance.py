"""The covariance of a sum of scores, allowing for weights, clusters and auxiliary models."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_plm._numerics.block import Block
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._numerics.typing import Array


class ScoreSums(NamedTuple):
    """Sums over rows that add over chunks.

    Attributes
    ----------
    products : array or sparse array
        The cross-products of the stacked scores, the model's own first and then each auxiliary
        model's. With clusters, each cluster's total of those scores instead.
    sensitivities : tuple of array
        The derivative of the model's score by each auxiliary model's coefficients.
    """

    products: Any
    sensitivities: tuple[Array, ...]


def score_sums(
    block: Block,
    rows: Rows,
    score: Array,
    gain: Array,
    n_groups: int = 0,
    variance: Array | None = None,
) -> ScoreSums:
    """Sum what the covariance of ``block' score`` needs from one chunk.

    `gain` is the derivative of `score` by the outcome. `variance`, where a model supplies each
    row's, replaces the squared scores of independent rows.
    """
    auxiliary = [nuisance.layout.expand(rows) for nuisance in rows.nuisances]
    sensitivities = tuple(
        block.cross(design, score * nuisance.weight_slope + gain * nuisance.outcome_slope)
        for design, nuisance in zip(auxiliary, rows.nuisances, strict=True)
    )
    blocks = [block, *auxiliary]
    scores = [score, *(nuisance.score for nuisance in rows.nuisances)]
    if rows.groups is not None:
        position = rows.groups, np.arange(len(rows))
        totals = [
            sparse.csr_array((values, position), (n_groups, len(rows))) @ design.to_sparse()
            for design, values in zip(blocks, scores, strict=True)
        ]
        return ScoreSums(sparse.hstack(totals, format="csr"), sensitivities)

    edges = np.cumsum([0] + [design.width for design in blocks])
    products = np.empty((edges[-1], edges[-1]))
    for i, j in zip(*np.triu_indices(len(blocks)), strict=True):
        if j == 0 and variance is not None:
            weights = variance
        else:
            weights = scores[i] * scores[j] / (1.0 if rows.copies is None else rows.copies)
        left, right = slice(*edges[i : i + 2]), slice(*edges[j : j + 2])
        products[left, right] = blocks[i].cross(blocks[j], weights)
        products[right, left] = products[left, right].T
    return ScoreSums(products, sensitivities)


def score_covariance(sums: ScoreSums, influences: Sequence[Array]) -> Array:
    """Return the covariance of the score, with no small-sample factor.

    Each of `influences` maps an auxiliary model's score to the error in its coefficients.
    """
    products = sums.products
    if sparse.issparse(products):
        products = _cluster_products(products)
    if not influences:
        return products
    corrections = [
        sensitivity @ influence
        for sensitivity, influence in zip(sums.sensitivities, influences, strict=True)
    ]
    combine = np.hstack([np.eye(len(corrections[0])), *corrections])
    return combine @ products @ combine.T


def _cluster_products(totals: sparse.csr_array, batch: int = 4096) -> Array:
    products = np.zeros((totals.shape[1], totals.shape[1]))
    for start in range(0, totals.shape[0], batch):
        dense = totals[start : start + batch].toarray()
        products += dense.T @ dense
    return products
