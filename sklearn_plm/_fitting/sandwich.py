"""The covariance of the score as the rows themselves show it."""

from dataclasses import dataclass, replace
from functools import cached_property

from sklearn_plm._fitting.passes import Batch, Passes
from sklearn_plm._fitting.sample import Sample
from sklearn_plm._fitting.score_covariance import ScoreSums, score_covariance, score_sums
from sklearn_plm._numerics.families import Family
from sklearn_plm._numerics.typing import Array

_MOST_LEVERAGE = 0.99


@dataclass(frozen=True)
class Meat:
    """The middle of the sandwich at `raw`, for the raw design or that times `whitening`."""

    passes: Passes
    sample: Sample
    raw: Array
    whitening: Array | None = None

    def corrected(self, influence: Array, edf: float) -> Array:
        """Apply the leverage correction HC3 to independent rows, and Stata's CR1 to clusters."""
        if not (groups := self.sample.n_groups):
            return self.independent(influence)
        cases = max(self.sample.n, self.sample.n_rows)
        return groups / (groups - 1) * (cases - 1) / max(cases - edf, 1) * self.clustered

    @cached_property
    def clustered(self) -> Array:
        """The cross-products of the clusters' scores."""
        return self._covariance(True, None)

    def independent(self, influence: Array | None = None) -> Array:
        """Return those of the rows' scores, inflated by their leverage given the `influence`."""
        return self._covariance(False, influence)

    def _covariance(self, by_cluster: bool, influence: Array | None) -> Array:
        sums = self.passes.sum(_sums, self.raw, by_cluster, self.whitening, influence)
        return score_covariance(sums, self.sample.influences)


def _sums(
    batch: Batch,
    family: Family,
    raw: Array,
    by_cluster: bool,
    whitening: Array | None,
    influence: Array | None,
) -> ScoreSums:
    rows, block, _ = batch
    _, weights, gain, score, *_ = batch.working(family, raw)
    if whitening is not None:
        block = block.times(whitening)
    if influence is not None:
        leverage = block.quadratic_form(influence) * weights / rows.cases
        score = score / (1 - leverage.clip(0, _MOST_LEVERAGE))
    return score_sums(block, rows if by_cluster else replace(rows, groups=None), score, gain)
