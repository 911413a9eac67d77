"""The rows to fit, with their totals."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sklearn_plm._likelihoods.likelihood import Likelihood
from sklearn_plm._numerics.clusters import Strata
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._typing import Array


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
        The sum of `Likelihood.constants`.
    n_groups : int
        The number of clusters; zero for independent rows.
    influences : tuple of array
        For each of the rows' nuisances, the map from its score to its error.
    has_stand_ins : bool
        Whether some outcomes stand in for missing ones.
    keeps_scale : bool
        Whether the weights are as given, as precisions must be.
    strata : Strata or None
        Those within which the clusters were drawn.
    mean_precision : float
        That of the rows, by which `mean_outcome` is weighted too.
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
    has_stand_ins: bool = False
    keeps_scale: bool = False
    strata: Strata | None = None
    mean_precision: float = 1.0

    @classmethod
    def of(cls, rows: Partitions[Rows], likelihood: Likelihood, keep_scale: bool = False) -> Sample:
        """Rescale the weights to sum to Kish's effective size, unless told to `keep_scale`.

        Then no result depends on their scale. Frequency weights come through unchanged.
        """
        parts = np.array(rows.collect(_totals, likelihood))
        n_rows, cases, total, square, outcome, precision, *constants = parts[:, 1:].sum(0)
        largest = parts[:, 0].max() * cases / total
        factor = 1.0 if keep_scale else total / square
        rows = rows if factor == 1.0 else rows.map(_rescale, factor).cached()
        scaled = factor * np.array(constants)
        sizes = int(n_rows), factor * total, factor, largest
        means: dict[str, Any] = {"keeps_scale": keep_scale, "mean_precision": precision / total}
        return cls(rows, *sizes, outcome / precision, scaled, **means)

    @property
    def is_uneven(self) -> bool:
        """Whether cases have unequal weights, which say nothing of their variances."""
        return not self.keeps_scale and self.largest_weight > 1 + 1e-9

    @property
    def is_dependent(self) -> bool:
        """Whether rows share a cluster, or the model that gave their stand-ins."""
        return bool(self.n_groups) or self.has_stand_ins

    @property
    def is_complex(self) -> bool:
        """Whether the rows are anything but a simple random sample."""
        return self.is_uneven or self.is_dependent

    @property
    def design_dof(self) -> float:
        """The most degrees of freedom that the clusters allow."""
        if self.strata:
            return self.strata.dof
        return self.n_groups - 1 if self.n_groups else np.inf

    def with_dependence(
        self, n_groups: int, influences: tuple[Array, ...], has_stand_ins: bool
    ) -> Sample:
        """Record how the rows depend on each other."""
        return replace(self, n_groups=n_groups, influences=influences, has_stand_ins=has_stand_ins)


def _totals(rows: Rows, likelihood: Likelihood) -> Array:
    weights = rows.weights
    per_case = weights if rows.copies is None else weights / rows.copies
    n_rows = np.count_nonzero(is_used := weights > 0)
    cases = n_rows if rows.copies is None else rows.copies @ is_used
    worth = weights if rows.precisions is None else weights * rows.precisions
    sums = (total := weights.sum()), weights @ per_case, worth @ rows.y
    precision = total if rows.precisions is None else worth.sum()
    constants = likelihood.on(rows).constants(rows.y, weights)
    return np.array([per_case.max(initial=0), n_rows, cases, *sums, precision, *constants])


def _rescale(rows: Rows, factor: float) -> Rows:
    return replace(rows, weights=rows.weights * factor)
