"""The rows to fit, with their weights on the scale of information."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sklearn_plm._numerics.families import Family
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._numerics.typing import Array


@dataclass(frozen=True)
class Sample:
    """Rows and their totals.

    Attributes
    ----------
    rows : Partitions of Rows
        With the weights multiplied by `weight_factor`, so that they sum to `n`.
    n_rows : int
        The number of rows with a positive weight.
    n : float
        The effective number of rows.
    largest_weight : float
        The largest weight of one case, as a multiple of the mean.
    constants : array
        The sum of `Family.constants`.
    n_groups : int
        The number of clusters; zero for independent rows.
    influences : tuple of array
        As `score_covariance` takes them.
    """

    rows: Partitions[Rows]
    n_rows: int
    n: float
    weight_factor: float
    largest_weight: float
    mean_outcome: float
    constants: Array
    n_groups: int = 0
    influences: tuple[Array, ...] = ()

    @classmethod
    def of(cls, rows: Partitions[Rows], family: Family, keep_scale: bool = False) -> Sample:
        """Rescale the weights to sum to Kish's effective size, unless told to `keep_scale`.

        Likelihood criteria read weights as information, so their scale must not be left to
        chance. Frequency weights come through unchanged.
        """
        parts = np.array(rows.collect(_totals, family))
        n_rows, cases, total, square, outcome, *constants = parts[:, 1:].sum(0)
        largest = parts[:, 0].max() * cases / total
        sample = cls(rows, int(n_rows), total, 1.0, largest, outcome / total, np.array(constants))
        return sample if keep_scale else sample.resized(total * (total / square))

    def resized(self, n: float) -> Sample:
        """Rescale the weights to sum to `n`."""
        if (factor := n / self.n) == 1.0:
            return self
        return replace(
            self,
            rows=self.rows.map(_rescale, factor).cached(),
            n=n,
            weight_factor=factor * self.weight_factor,
            constants=factor * self.constants,
        )


def _totals(rows: Rows, family: Family) -> Array:
    weights = rows.weights
    per_case = weights if rows.copies is None else weights / rows.copies
    n_rows = np.count_nonzero(is_used := weights > 0)
    cases = n_rows if rows.copies is None else rows.copies @ is_used
    sums = weights.sum(), weights @ per_case, weights @ rows.y
    return np.array(
        [per_case.max(initial=0), n_rows, cases, *sums, *family.constants(rows.y, weights)]
    )


def _rescale(rows: Rows, factor: float) -> Rows:
    return replace(rows, weights=rows.weights * factor)
