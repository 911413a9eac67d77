"""A fitted model as plain numbers: the same for every backend, family and estimator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sklearn_plm._fitting.layout import Layout
from sklearn_plm._numerics.block import Block
from sklearn_plm._numerics.families import Family
from sklearn_plm._numerics.typing import Array


@dataclass(frozen=True)
class Aliasing:
    """Terms that the rows cannot tell apart.

    Attributes
    ----------
    involved : bool array
        For each reported coefficient, whether it has no estimate of its own.
    dropped : tuple of int
        The reported coefficients that are held at zero.
    curves : tuple of str
        The curves involved.
    """

    involved: Array
    dropped: tuple[int, ...]
    curves: tuple[str, ...]

    @classmethod
    def of(
        cls,
        readout: Array,
        combinations: Sequence[Array],
        dropped: Sequence[int],
        curves: Sequence[str] = (),
    ) -> Aliasing:
        """Find the rows of `readout` that change along some invisible combination."""
        involved = np.zeros(len(readout), bool)
        involved[list(dropped)] = True
        for combination in combinations:
            involved |= abs(readout @ combination) > 1e-5 * (abs(readout) @ abs(combination))
        return cls(involved, tuple(map(int, dropped)), tuple(curves))


@dataclass(frozen=True)
class SmoothSums:
    """The working problem in the directions in which curves are tested.

    Attributes
    ----------
    gram, moments, meat : array
        D'wD, D'wz and the covariance of D'wz, for those directions and all other terms.
    penalty : array
        The penalty on each direction.
    curves : tuple of array
        Each curve's directions, from the smoothest.
    score : array
        The score that the fit leaves in each direction.
    """

    gram: Array
    moments: Array
    meat: Array
    penalty: Array
    curves: tuple[Array, ...]
    score: Array


@dataclass(frozen=True)
class Smoothing:
    """What the fit found out about its smooths.

    Attributes
    ----------
    parameters : array
        The penalty weights or the bandwidths.
    edf, sizes : array
        Each curve's effective degrees of freedom, and the most that it could have.
    unexplained : array
        The share of each linear column's variance that the smooth covariates leave.
    """

    parameters: Array
    edf: Array
    sizes: Array
    unexplained: Array
    sums: SmoothSums


@dataclass(frozen=True)
class Fit:
    """Estimates and their uncertainty.

    Attributes
    ----------
    raw_coef, raw_covariance : array
        For the columns of `layout`.
    whitening : array or None
        If given, `raw_covariance` is for the design times this matrix, which keeps the digits
        of an ill-conditioned one.
    coef, covariance : array
        For the intercept, if any, and the linear columns as the user named them.
    separated : bool array
        Which of those have no finite estimate.
    separating : tuple of str
        The columns and curves that cause it.
    dof : float
        The degrees of freedom for t intervals; infinite for normal ones.
    scale, edf, deviance, aic : float
        The dispersion, the total effective degrees of freedom, and two measures of fit.
    """

    layout: Layout
    family: Family
    raw_coef: Array
    raw_covariance: Array
    whitening: Array | None
    coef: Array
    covariance: Array
    aliasing: Aliasing
    separated: Array
    separating: tuple[str, ...]
    dof: float
    scale: float
    edf: float
    deviance: float
    aic: float
    smoothing: Smoothing | None = None
    n_iter: int = 1
    converged: bool = True

    @property
    def names(self) -> list[str]:
        """The names of the entries of `coef`."""
        return ["Intercept"] * self.layout.has_intercept + self.layout.names

    def standard_errors(self, contrasts: Block) -> Array:
        """Return the standard error of each row of `contrasts` times the raw coefficients."""
        if self.whitening is not None:
            contrasts = contrasts.times(self.whitening)
        return np.sqrt(contrasts.quadratic_form(self.raw_covariance).clip(0))
