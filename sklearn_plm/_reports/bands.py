"""Pointwise and simultaneous confidence bands for one curve."""

from __future__ import annotations

import numpy as np
from scipy import special

from sklearn_plm._inference.contrasts import Contrasts, limits_of
from sklearn_plm._numerics.options import check_between
from sklearn_plm._reports.tables import critical_value
from sklearn_plm._typing import Array

_N_DRAWS = 10_000
_MOST_CHECKED_POINTS = 1000


def band_limits(
    contrasts: Contrasts, estimates: Array, simultaneous: bool, confidence_level: float
) -> tuple[Array, Array]:
    """Return the edges of a band. A simultaneous one has the same pointwise level everywhere."""
    if simultaneous and len(varying := np.flatnonzero(contrasts.errors > 0)):
        checked = varying[:: len(varying) // _MOST_CHECKED_POINTS + 1]
        some = Contrasts.of(contrasts.fit, contrasts.gradients.to_dense().T[checked])
        confidence_level = max(confidence_level, _pointwise_level(some, confidence_level))
    margins = critical_value(confidence_level, contrasts.dof) * contrasts.errors
    return limits_of(estimates, contrasts.shifts, margins)


def _pointwise_level(contrasts: Contrasts, confidence_level: float) -> float:
    """Return that at which the largest standardised error is covered, from fixed draws."""
    check_between("confidence_level", confidence_level, 0, 1)
    variances, directions = np.linalg.eigh(contrasts.covariance)
    kept = variances > 1e-13 * variances[-1]
    root = directions[:, kept] * np.sqrt(variances[kept])
    root /= np.linalg.norm(root, axis=1, keepdims=True).clip(1e-300)
    rng = np.random.default_rng(0)
    largest = abs(rng.standard_normal((_N_DRAWS, root.shape[1])) @ root.T).max(1)
    # The model's errors share one estimated scale. A sandwich's vary each on its own.
    dof = np.inf if contrasts.fit.support else contrasts.fit.dof
    if np.isfinite(dof):
        largest /= np.sqrt(rng.chisquare(dof, _N_DRAWS) / dof)
    return float(min(2 * special.stdtr(dof, np.quantile(largest, confidence_level)) - 1, 1 - 1e-15))
