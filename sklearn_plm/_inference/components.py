"""Degrees of freedom for a covariance that rests on estimated variances (Satterthwaite, 1946)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class Components:
    """What `Support` is to a sandwich, with the same methods.

    Attributes
    ----------
    variance : array
        The covariance.
    parts : array
        Its derivative by each log variance.
    uncertainty : array
        The covariance of the log variances.
    loadings : array
        A row for each of the most influential rows whose own squared residual is in the covariance.
    jackknife : None
        There are no clusters to leave out.
    """

    variance: Array
    parts: Array
    uncertainty: Array
    loadings: Array
    jackknife: None = None
    blind: ClassVar[None] = None
    has_variance_law: ClassVar[bool] = False
    dof_factor: ClassVar[float] = 1.0

    def mapped(self, matrix: Array) -> Components:
        """Return that of `matrix` times what this describes."""
        variance, *parts = (matrix @ (matrix @ each).T for each in (self.variance, *self.parts))
        return replace(
            self, variance=variance, parts=np.array(parts), loadings=self.loadings @ matrix.T
        )

    def dof_of_each(self, contrasts: DesignMatrix) -> Array:
        """Return the degrees of freedom for each row."""
        slopes = np.array([contrasts.quadratic_form(part) for part in self.parts])
        noise = (self.uncertainty @ slopes * slopes).sum(0)
        noise += 2 * sum(np.square(np.square(contrasts.dot(own))) for own in self.loadings)
        total = contrasts.quadratic_form(self.variance)
        return np.divide(
            2 * total**2, noise, out=np.full(len(total), np.inf), where=noise > 0
        ).clip(1)

    def joint_dof(self) -> float:
        """Return those of the F law, from the directions' mean. `variance` must be the identity."""
        size, parts = len(self.variance), self.parts.reshape(len(self.parts), -1)
        noise = np.vdot(self.uncertainty, parts @ parts.T)
        noise += 2 * np.square(np.square(self.loadings).sum(1)).sum()
        return 2 * size / noise if noise > 0 else np.inf
