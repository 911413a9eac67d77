"""The covariance of the score as the rows themselves show it."""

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
    groups = sample.n_groups
    sums = passes.sum(_sums, raw, influence, groups, whitening)
    meat = score_covariance(sums, sample.influences)
    if not groups:
        return meat
    cases = max(sample.n, sample.n_rows)
    return meat * (groups / (groups - 1) * (cases - 1) / max(cases - edf, 1))


def _sums(
    batch: Batch,
    family: Family,
    raw: Array,
    influence: Array,
    n_groups: int,
    whitening: Array | None,
) -> ScoreSums:
    rows, block, _ = batch
    _, weights, gain, score = batch.working(family, raw)
    if whitening is not None:
        block = block.times(whitening)
    if not n_groups:
        leverage = block.quadratic_form(influence) * weights
        if rows.copies is not None:
            leverage /= rows.copies
        score = score / (1 - leverage.clip(0, _MOST_LEVERAGE))
    return score_sums(block, rows, score, gain, n_groups)
