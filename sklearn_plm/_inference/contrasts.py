"""Inference on any functions of the coefficients, given their gradients."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from sklearn_plm._inference.components import Components
from sklearn_plm._inference.fit import EXACT_SLACK, Fit
from sklearn_plm._inference.support import MOST_BLIND_SHARE, Support
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.linalg import independent_factor
from sklearn_plm._typing import Array

_ROUNDING = 1e-13


class JointTest(NamedTuple):
    """Wald's statistic, the number of directions that could be tested, and the p-value."""

    statistic: float
    df: int
    pvalue: float


@dataclass(frozen=True)
class Contrasts:
    """Some functions of a fit's coefficients. Each property has an entry for each function.

    Attributes
    ----------
    gradients : DesignMatrix
        A row for each function, with its derivatives by the raw coefficients.
    given : array or None
        Their covariance, if it is known already.
    """

    fit: Fit
    gradients: DesignMatrix
    given: Array | None = None

    @classmethod
    def of(cls, fit: Fit, gradients: Array) -> Contrasts:
        """Take the gradients as the rows of an array."""
        return cls(fit, DesignMatrix.from_dense(gradients.T))

    @classmethod
    def of_coefficients(cls, fit: Fit, combinations: Any) -> Contrasts:
        """Take combinations of `Fit.coef`, as the rows of an array that may be sparse."""
        gradients = DesignMatrix.from_dense((combinations @ fit.readout).T)
        return cls(fit, gradients, combinations @ (combinations @ fit.covariance).T)

    @cached_property
    def whitened(self) -> DesignMatrix:
        """The gradients in the coordinates of `Fit.raw_covariance`."""
        whitening = self.fit.whitening
        return self.gradients if whitening is None else self.gradients.times(whitening)

    @cached_property
    def _drifts(self) -> Array:
        """How each moves along each combination that the rows cannot see, beyond rounding."""
        invisible, slack = self.fit.invisible.T, self.fit.aliasing.slack
        if not len(slack):
            return np.empty((self.gradients.dense.shape[1], 0))
        rows = self.gradients.to_sparse()
        drifts, sizes = rows @ invisible, abs(rows) @ abs(invisible)
        # A rough one's column has unit variance, and rows near its mean miss it as much as others.
        # Any column was rounded before it was centred.
        centres = abs(self.fit.layout.centres)
        rounding = _ROUNDING * centres @ abs(invisible[: len(centres)]) / slack
        sizes += abs(self.gradients.dense[0, :, None]) * ((slack > EXACT_SLACK) + rounding)
        # A constant column is listed without the intercept, which is left out of the blame.
        width, count = self.fit.layout.width, self.fit.likelihood.n_predictors
        levels = np.arange(count * self.fit.layout.has_intercept) * width
        is_constant = np.count_nonzero(np.delete(invisible, levels, axis=0), axis=0) == 1
        drifts -= rows[:, levels] @ (invisible[levels] * is_constant)
        return drifts * (abs(drifts) > slack * sizes)

    @property
    def is_estimable(self) -> Array:
        """Whether the rows determine it."""
        return np.count_nonzero(self._drifts, axis=1) == 0

    @cached_property
    def dof(self) -> Array:
        """The degrees of freedom of its t law; NaN if the rows cannot show its variance."""
        if self.fit.support is None:
            return np.full(self.gradients.dense.shape[1], float(self.fit.dof))
        return np.minimum(self.fit.support.value.dof_of_each(self.whitened), self.fit.dof)

    @cached_property
    def errors(self) -> Array:
        """Its standard error; NaN where `dof` is."""
        if self.given is None:
            errors = self.fit.standard_errors(self.whitened)
        else:
            errors = np.sqrt(self.given.diagonal().clip(0))
        return np.where(np.isnan(self.dof), np.nan, errors)

    @cached_property
    def shifts(self) -> Array:
        """From its estimate to the centre of its interval and test. Smoothing biases the first."""
        if self.given is not None or self.fit.raw_shift is None:
            return np.zeros(len(self.dof))
        return self.gradients.dot(self.fit.raw_shift.value)

    @cached_property
    def covariance(self) -> Array:
        """Their covariance, with the model's own part where the rows show none."""
        if self.given is not None:
            return self.given
        columns = self.whitened.to_dense()
        return columns.T @ self.fit.raw_covariance.value @ columns

    def joint_test(self, departures: Array) -> JointTest:
        """Test that all are at their null values, from which the estimates have `departures`.

        The test is of those combinations of them that have an estimate and a variance.
        """
        if self.fit.is_shrunken:
            return JointTest(np.nan, 0, np.nan)
        errors = np.sqrt(self.covariance.diagonal().clip(0))
        basis = np.diag(1 / np.where(errors > 0, errors, errors.max(initial=0) or 1.0))
        if (drifts := basis @ self._drifts).any():
            drifts /= np.linalg.norm(drifts, axis=0).clip(1e-300)
            basis = linalg.null_space(drifts.T, rcond=1e-6).T @ basis
        support = None
        if self.fit.support:
            support = self.fit.support.value.mapped(basis @ self.whitened.to_dense().T)
        covariance = basis @ self.covariance @ basis.T
        return wald_test(basis @ (departures + self.shifts), covariance, support, self.fit.dof)


def limits_of(estimates: Array, shifts: Array, margins: Array) -> tuple[Array, Array]:
    """Return the ends of intervals about the shifted `estimates`, stretched to hold those."""
    return estimates + np.minimum(shifts - margins, 0), estimates + np.maximum(shifts + margins, 0)


def wald_test(
    estimates: Array, covariance: Array, support: Support | Components | None, dof: float
) -> JointTest:
    """Test that the `estimates` are zero; by Hotelling's law if their `support` gives the df."""
    expected = support.variance if support else covariance
    factor, kept = independent_factor(expected, 1e-10 * expected.diagonal().clip(0))
    if not len(kept):
        return JointTest(np.nan, 0, np.nan)
    basis = linalg.solve_triangular(factor, np.eye(len(expected))[kept], lower=True)
    if support and support.blind is not None and not support.is_blind_modelled:
        shares, axes = np.linalg.eigh(basis @ support.blind @ basis.T)
        basis = axes[:, shares <= MOST_BLIND_SHARE].T @ basis
    size, shrinkage = len(basis), 1.0
    if isinstance(support, Components):
        dof = support.mapped(basis).joint_dof()
    elif size and support and support.dof_factor is not None:
        wishart = min(support.mapped(basis).joint_dof(), dof)
        dof, shrinkage = wishart - size + 1, 1 - (size - 1) / wishart
    elif size > dof:
        shrinkage = 0.0
    variances, axes = np.linalg.eigh(basis @ covariance @ basis.T)
    if not size or shrinkage <= 0 or not variances[0] > 1e-12 * variances[-1]:
        return JointTest(np.nan, size, np.nan)
    statistic = float(np.sum((estimates @ basis.T @ axes) ** 2 / variances))
    return JointTest(statistic, size, float(wald_pvalue(shrinkage * statistic, size, dof)))


def wald_pvalue(statistic: Any, df: Any, dof: Any) -> Array:
    """Refer a Wald statistic to the F law or, where `dof` is infinite, to the chi-squared law."""
    finite = special.fdtrc(df, np.where(np.isinf(dof), 1.0, dof), statistic / df)
    return np.where(np.isinf(dof), special.chdtrc(df, statistic), finite)
