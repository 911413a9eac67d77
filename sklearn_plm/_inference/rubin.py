"""Degrees of freedom for a covariance that is pooled over imputations (Barnard and Rubin, 1999)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sklearn_plm._inference.support import Support
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.linalg import positive_factor, solve
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class Pooled:
    """What `Support` is to a sandwich, with the same methods.

    Attributes
    ----------
    within : array
        The mean of the imputations' covariances.
    deviations : array
        A row for each imputation. Their outer products sum to what the gaps add to the covariance.
    complete, dof
        The support and the degrees of freedom that a table with no gaps would have.
    """

    within: Array
    deviations: Array
    complete: Support | None
    dof: float
    jackknife: None = None
    dof_factor: ClassVar[float] = 1.0

    @property
    def total(self) -> Array:
        """The covariance, by Rubin's rules."""
        return self.within + self.deviations.T @ self.deviations

    @property
    def variance(self) -> Array:
        """That against which `blind` is measured."""
        return self.complete.variance if self.complete else self.total

    @property
    def blind(self) -> Array | None:
        """As in `Support`."""
        return self.complete.blind if self.complete else None

    @property
    def is_blind_modelled(self) -> bool:
        """As in `Support`."""
        return bool(self.complete and self.complete.is_blind_modelled)

    @property
    def has_variance_law(self) -> bool:
        """As in `Support`."""
        return bool(self.complete and self.complete.has_variance_law)

    def mapped(self, matrix: Array) -> Pooled:
        """Return that of `matrix` times what this describes."""
        complete = self.complete and self.complete.mapped(matrix)
        return Pooled(
            matrix @ self.within @ matrix.T, self.deviations @ matrix.T, complete, self.dof
        )

    def shares(self, contrasts: DesignMatrix) -> Array:
        """Return the share of each row's variance that the gaps cause."""
        between = sum(np.square(contrasts.dot(own)) for own in self.deviations)
        return between / (between + contrasts.quadratic_form(self.within).clip(1e-300))

    def dof_of_each(self, contrasts: DesignMatrix) -> Array:
        """Return the degrees of freedom for each row; NaN if it has no variance."""
        shares = self.shares(contrasts)
        complete = self.complete.dof_of_each(contrasts) if self.complete else np.inf
        return self._combined(shares**2, shares, np.minimum(complete, self.dof))

    def joint_dof(self) -> float:
        """Return those of a Wishart law as variable as the `total`; for one row, the same as above.

        The whole `variance` must be the identity.
        """
        whitened = solve(positive_factor(self.total, 1e-300), self.deviations.T)
        shares, size = whitened @ whitened.T, len(whitened)
        noise = (np.vdot(shares, shares) + shares.trace() ** 2) / (size * (size + 1))
        complete = min(self.complete.joint_dof() if self.complete else np.inf, self.dof)
        return float(self._combined(noise, shares.trace() / size, np.array(complete)))

    def _combined(self, squares: Array, shares: Array, complete: Array) -> Array:
        with np.errstate(divide="ignore"):
            observed = complete * (1 - 2 / (complete + 3)) * (1 - shares).clip(1e-12)
            return 1 / (squares / (len(self.deviations) - 1) + 1 / observed)


def deviations_of(estimates: Array) -> Array:
    """Return `Pooled.deviations`, given a row of `estimates` from each imputation."""
    count = len(estimates)
    return (estimates - estimates.mean(0)) * np.sqrt((1 + 1 / count) / (count - 1))
