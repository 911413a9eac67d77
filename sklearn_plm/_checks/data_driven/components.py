"""From each block's scores to its data-driven statistic."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from sklearn_plm._checks.data_driven.order_selection import Selection
from sklearn_plm._checks.scores.correction import BlockScore, corrected_scores
from sklearn_plm._checks.scores.totals import RawScores
from sklearn_plm._numerics.linalg import standardise_in_turn
from sklearn_plm._typing import Array

# A direction with less than this share of its variance left is one that the model already spans.
_SPANNED = 1e-4


@dataclass(frozen=True)
class Choices:
    """What the rule chose in each block.

    Attributes
    ----------
    statistics, pvalues, adjusted : array
        NaN for a block with nothing to test.
    selected : list of array
        The positions of the chosen features.
    dimensions : array
        The number of chosen components. A feature has one for each function that is tested.
    """

    statistics: Array
    pvalues: Array
    adjusted: Array
    selected: list[Array]
    dimensions: Array

    @classmethod
    def make(
        cls,
        raw_scores: RawScores,
        selection: Selection,
        residual_sum: tuple[float, float] | None = None,
    ) -> Choices:
        """Apply the rule to numeric variables. Levels and pairs have no order, so all count.

        `residual_sum` is a sum of squares and its degrees of freedom, if the scores' covariances
        are known only up to a factor that it estimates.
        """
        blocks, bins, scores = (
            raw_scores.features.blocks,
            raw_scores.pilot.bins,
            corrected_scores(raw_scores),
        )
        statistics, pvalues = np.full((2, len(scores)), np.nan)
        selected, dimensions = [], np.zeros(len(scores), int)
        for position, (members, block) in enumerate(zip(blocks, scores, strict=True)):
            depth = raw_scores.residuals.tested[len(members)]
            components, kept = standardised(_by_feature(block, depth), residual_sum)
            count = len(components)
            if count and len(members) == 1 and bins[members[0]].levels is None:
                count, statistics[position] = selection.choose(components)
                pvalues[position] = selection.pvalue(statistics[position], len(components))
            elif count:
                statistics[position] = components @ components
                pvalues[position] = special.chdtrc(count, statistics[position])
            selected.append(np.unique(kept[:count] // depth))
            dimensions[position] = count

        # Bonferroni's rule, with all the pairs together counting as one block.
        tested = ~np.isnan(pvalues)
        is_pair = np.array([len(members) > 1 for members in blocks], bool)
        n_pairs = np.sum(tested & is_pair)
        factor = (np.sum(tested & ~is_pair) + (n_pairs > 0)) * np.where(is_pair, n_pairs, 1)
        return cls(statistics, pvalues, np.minimum(pvalues * factor, 1), selected, dimensions)


def _by_feature(block: BlockScore, depth: int) -> BlockScore:
    """Put the first feature's scores first, for all `depth` functions, and so on."""
    if depth == 1:
        return block
    order = np.arange(len(block.score)).reshape(depth, -1).T.ravel()
    return BlockScore(
        block.score[order], block.covariance[order][:, order], block.sizes[order], block.clusters
    )


def orthonormalise(block: BlockScore) -> tuple[Array, Array]:
    """Standardise each score given the earlier ones. Return them, and which features gave them."""
    return standardise_in_turn(block.score, block.covariance, _SPANNED * block.sizes)


def standardised(
    block: BlockScore, residual_sum: tuple[float, float] | None = None
) -> tuple[Array, Array]:
    """Do so, and allow for a covariance that comes from few clusters or from a `residual_sum`."""
    components, kept = orthonormalise(block)
    if block.clusters is not None:  # as in Hotelling's test
        residual_sum = (n_clusters := block.clusters.shape[1]) - 1, n_clusters
    return (_studentise(components, *residual_sum) if residual_sum else components), kept


def _studentise(components: Array, sum_of_squares: float, freedom: float) -> Array:
    """Turn each component's t statistic into a normal one, which is exact for normal errors."""
    components = components[: max(int(freedom) - 1, 0)]
    freedoms = freedom - np.arange(1, len(components) + 1)
    left = np.maximum(sum_of_squares - np.cumsum(components**2), 1e-14 * sum_of_squares)
    ratio = components**2 / left
    tail = special.stdtr(freedoms, -np.sqrt(ratio * freedoms))
    return np.where(tail > 1e-300, -special.ndtri(tail), np.sqrt(freedoms * np.log1p(ratio)))
