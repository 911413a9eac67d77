"""A fitted model as plain numbers: the same for every backend, likelihood and estimator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._numerics.deferred import Deferred
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._terms.layout import Layout
from sklearn_plm._typing import Array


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
class CurveFindings:
    """What the fit found out about its curves.

    Attributes
    ----------
    parameters : array
        The penalty weights or the bandwidths.
    edf, sizes : array
        Each curve's effective degrees of freedom, and the most that it could have.
    unexplained : array
        The share of each linear column's variance that the smooth covariates leave.
    components : Deferred list of array
        For each curve, two rows of independent standard scores along its directions, from the
        smoothest: of the outcome, and of the residuals.
    """

    parameters: Array
    edf: Array
    sizes: Array
    unexplained: Array
    components: Deferred[list[Array]]


@dataclass(frozen=True)
class Fit:
    """Estimates and their uncertainty.

    Attributes
    ----------
    raw_coef, raw_covariance : array, Deferred array
        For the columns of `layout`.
    whitening : array or None
        If given, `raw_covariance` is for the design times this matrix, which keeps the digits
        of an ill-conditioned one.
    coef, covariance : array
        For the intercept, if any, and the linear columns as the user named them.
    separated : bool array
        Which of those have no finite maximum of the likelihood.
    separating : tuple of str
        The columns and curves that cause it.
    dof : float
        The degrees of freedom for t intervals; infinite for normal ones.
    scale, edf, deviance, aic : float
        The dispersion, the total effective degrees of freedom, and two measures of fit.
    skewness : array or None
        If Firth's adjustment was made, the `skewness_of` each entry of `coef`.
    offset_misfit : float
        The deviance, over that of an intercept with no offset. Zero if there is no offset.
    """

    layout: Layout
    likelihood: ExponentialFamily
    raw_coef: Array
    raw_covariance: Deferred[Array]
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
    curves: CurveFindings | None = None
    n_iter: int = 1
    converged: bool = True
    skewness: Array | None = None
    offset_misfit: float = 0.0

    @property
    def names(self) -> list[str]:
        """The names of the entries of `coef`."""
        return ["Intercept"] * self.layout.has_intercept + self.layout.names

    @property
    def is_bias_reduced(self) -> bool:
        """Whether Firth's adjustment was made."""
        return self.skewness is not None

    @property
    def is_infinite(self) -> Array:
        """Which entries of `coef` only mark where the iteration stopped."""
        return self.separated & (not self.is_bias_reduced)

    def standard_errors(self, contrasts: DesignMatrix) -> Array:
        """Return the standard error of each row of `contrasts` times the raw coefficients."""
        if self.whitening is not None:
            contrasts = contrasts.times(self.whitening)
        return np.sqrt(contrasts.quadratic_form(self.raw_covariance.value).clip(0))
