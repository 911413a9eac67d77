"""The covariance of the score as the rows themselves show it."""

from dataclasses import replace

from sklearn_plm._fitting.passes import Batch, Passes
from sklearn_plm._fitting.sample import Sample
from sklearn_plm._fitting.score_covariance import ScoreSums, score_covariance, score_sums
from sklearn_plm._numerics.families import Family
from sklearn_plm._numerics.typing import Array

_MOST_LEVERAGE = 0.99


def observed_meat(
    passes: Passes,
    sample: Sample,
    raw: Array,
    influence: Array,
    edf: float,
    whitening: Array | None = None,
) -> Array:
    """Return the middle of the sandwich, for the raw design or that times `whitening`.

    Independent rows get the leverage correction HC3. Clusters get Stata's factor, CR1.
    """
    if not (groups := sample.n_groups):
        return score_covariance(passes.sum(_sums, raw, 0, whitening, influence), sample.influences)
    cases = max(sample.n, sample.n_rows)
    factor = groups / (groups - 1) * (cases - 1) / max(cases - edf, 1)
    return factor * plain_meat(passes, sample, raw, groups, whitening)


def plain_meat(
    passes: Passes, sample: Sample, raw: Array, n_groups: int, whitening: Array | None = None
) -> Array:
    """Return it with no correction, and as if rows were independent if `n_groups` is zero."""
    return score_covariance(passes.sum(_sums, raw, n_groups, whitening, None), sample.influences)


def _sums(
    batch: Batch,
    family: Family,
    raw: Array,
    n_groups: int,
    whitening: Array | None,
    influence: Array | None,
) -> ScoreSums:
    rows, block, _ = batch
    _, weights, gain, score, *_ = batch.working(family, raw)
    if whitening is not None:
        block = block.times(whitening)
    if influence is not None:
        leverage = block.quadratic_form(influence) * weights
        if rows.copies is not None:
            leverage /= rows.copies
        score = score / (1 - leverage.clip(0, _MOST_LEVERAGE))
    return score_sums(
        block, rows if n_groups else replace(rows, groups=None), score, gain, n_groups
    )
