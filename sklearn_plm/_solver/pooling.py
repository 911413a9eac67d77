"""The variances of shrunken terms by REML, with those of one kind drawn towards each other.

Left alone, REML overfits when there are many weak terms, and one shared variance blunts the few
strong ones. So the logarithms of one kind's standard deviations follow a standard Cauchy law, about
a centre that is estimated. A floor under its density lets any term escape, upwards or to zero.

At REML's optimum, a block's sum of squares over its variance equals its degrees of freedom. Each
step multiplies the variance by their ratio (MacKay, 1992; Wood and Fasiolo, 2017).
"""

from __future__ import annotations

from typing import cast

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from sklearn_plm._numerics.linalg import positive_factor
from sklearn_plm._solver.criteria import WorkingModel
from sklearn_plm._solver.penalties import Penalties, Smoothing
from sklearn_plm._solver.priors import Prior
from sklearn_plm._typing import Array

_SCALE = 2.0  # of the Cauchy law, for a log variance
_FLOOR = 0.1  # added to its density, as a share of the peak
_TOLERANCE = 0.1  # in the criterion, a deviance
_MOST_STEPS, _LONGEST_STEP = 40, 3.0
# About its start, a log variance goes from no effect at all to no shrinkage at all.
_LIMITS = np.array([-16.0, 25.0])


def pooled_reml(model: WorkingModel, penalties: Penalties, start: Smoothing) -> Smoothing:
    """Return the parameters of each `Prior`."""
    priors = cast("list[Prior]", penalties.each)
    shapes = linalg.block_diag(*(prior.shapes for prior in priors))
    pools = np.unique([pool for prior in priors for pool in prior.pools], return_inverse=True)[1]
    first = model.coordinates.n_rigid
    gram, moments, square = model.sums.profiled(slice(first, None), slice(first))
    (known_scale, dof), logs = model.noise, np.log(np.concatenate(start))
    limits = np.log(priors[0].start) + _LIMITS
    # With many terms for each row, some would escape by chance, and leave no noise at all.
    strictness = 1 + np.log1p(len(logs) / dof)
    for _ in range(_MOST_STEPS):
        variances = np.exp(logs) @ shapes
        coef, edf = _ridge(gram, moments, variances)
        scale = known_scale or max(square - coef @ moments, 1e-9 * square, 1e-300) / dof
        # Each parameter takes its share of each coefficient's variance.
        each = np.array([coef**2 / variances / scale, edf])
        fitted, free = each / variances @ shapes.T * np.exp(logs)
        step, gain = _step(logs, fitted + 1e-12, free + 1e-12, pools, strictness)
        logs = (logs + step).clip(*limits)
        if gain < _TOLERANCE:
            break
    return np.split(np.exp(logs), np.cumsum([len(prior.pools) for prior in priors[:-1]]))


def _ridge(gram: Array, moments: Array, variances: Array) -> tuple[Array, Array]:
    """Return the coefficients under those prior variances, and each one's degrees of freedom."""
    factor = positive_factor(gram, 1 / variances)
    coef = lapack.dpotrs(factor, moments, True)[0]
    root = lapack.dtrtri(factor, True, overwrite_c=True)[0]
    return coef, (1 - np.einsum("ij,ij->j", root, root) / variances).clip(0)


def _step(
    logs: Array, fitted: Array, free: Array, pools: Array, strictness: float
) -> tuple[Array, float]:
    """Move each log variance, and with it the centre of its pool. Estimate the gain too."""
    gaps = logs - _centres(logs, pools)
    stiffness = strictness * _stiffness(gaps)
    pull = stiffness * gaps
    own = np.log((fitted + stiffness + (-pull).clip(0)) / (free + stiffness + pull.clip(0)))
    # Those that the rows say little about follow the centre, so it must go further than they lead.
    curvature = np.sqrt(fitted * free)
    follows = stiffness / (stiffness + curvature)
    shifts = np.bincount(pools, stiffness * own) / np.bincount(pools, follows * curvature)
    step = own + follows * shifts.clip(-_LONGEST_STEP, _LONGEST_STEP)[pools]
    return step, float(abs(step @ (fitted - free - pull)))


def _stiffness(gaps: Array) -> Array:
    """Return the slope of minus twice the law's log density, over the gap from its centre."""
    density = 1 / (1 + (gaps / _SCALE) ** 2)
    return 4 / _SCALE**2 * density**2 / (density + _FLOOR)


def _centres(logs: Array, pools: Array) -> Array:
    """Return the centre of the Cauchy law of each one's pool, by reweighted means."""
    weights = np.ones(len(logs))
    for _ in range(20):
        centres = (np.bincount(pools, weights * logs) / np.bincount(pools, weights))[pools]
        weights = _stiffness(logs - centres)
    return centres
