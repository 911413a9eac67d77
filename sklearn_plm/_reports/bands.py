"""Pointwise and simultaneous confidence bands for one curve."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse

from sklearn_plm._compiled.runs import RUN
from sklearn_plm._inference.fit import Fit
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._reports.tables import critical_value
from sklearn_plm._terms.smooth import Smooth
from sklearn_plm._typing import Array

_N_DRAWS = 10_000
_MOST_CHECKED_POINTS = 1000


def band(
    fit: Fit,
    smooth: int,
    curve: int,
    points: Array,
    reference: Array | None,
    simultaneous: bool,
    confidence_level: float,
) -> pd.DataFrame:
    """Return a curve at the rows of `points`, less its value at `reference`, with its band."""
    basis = fit.layout.smooths[smooth]
    first = fit.layout.penalised_spans[smooth].start + curve * basis.curve_size
    own = slice(first, first + basis.curve_size)
    design = _design(basis, points)
    if reference is not None:
        design = design - _design(basis, reference)[np.zeros(len(points), int)]

    effect = design @ fit.raw_coef[own]
    root = design @ covariance_root(fit.raw_covariance.value[own, own])
    error, margin = errors_and_margins(root, fit.dof, simultaneous, confidence_level)
    return pd.DataFrame(
        {"effect": effect, "se": error, "lower": effect - margin, "upper": effect + margin}
    )


def covariance_root(covariance: Array) -> Array:
    """Return R with RR' = `covariance`, and no more columns than it needs."""
    variances, directions = np.linalg.eigh(covariance)
    kept = variances > 1e-13 * variances[-1]
    return directions[:, kept] * np.sqrt(variances[kept])


def errors_and_margins(
    root: Array, dof: float, simultaneous: bool, confidence_level: float
) -> tuple[Array, Array]:
    """Return standard errors and a band's half-widths, for estimates with covariance RR'."""
    errors = np.linalg.norm(root, axis=1)
    critical = critical_value(confidence_level, dof)
    if simultaneous and errors.any():
        critical = max(critical, _largest_deviation(root[errors > 0], dof, confidence_level))
    return errors, critical * errors


def _design(basis: Smooth, points: Array) -> sparse.csr_array:
    """Return the basis functions of one curve, whatever its ``by`` variable."""
    starts = np.empty((basis.n_runs, len(points)), np.uint32)
    values = np.empty((basis.n_runs, len(points), RUN))
    basis.fill_curve(list(points.T), 0, starts, values)
    return DesignMatrix(np.empty((0, len(points))), starts, values, basis.curve_size).to_sparse()


def _largest_deviation(root: Array, dof: float, confidence_level: float) -> float:
    """Return a quantile of the largest standardised error, from a fixed set of draws."""
    root = root[:: len(root) // _MOST_CHECKED_POINTS + 1]
    rng = np.random.default_rng(0)
    standardised = root / np.linalg.norm(root, axis=1, keepdims=True)
    largest = abs(rng.standard_normal((_N_DRAWS, root.shape[1])) @ standardised.T).max(1)
    if np.isfinite(dof):
        largest /= np.sqrt(rng.chisquare(dof, _N_DRAWS) / dof)
    return float(np.quantile(largest, confidence_level))
