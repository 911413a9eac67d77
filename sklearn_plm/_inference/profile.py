"""Intervals where the penalised likelihood falls slowly on one side, as for a level with no events.

At t standard errors from the estimate, its profile has risen by about 2 (exp(γt) − 1 − γt) / γ².
That is exact for a rare level's rate, and right to third order for any coefficient of skewness γ.
"""

from typing import Any

import numpy as np
from scipy import optimize, special

from sklearn_plm._solver.newton import point_at
from sklearn_plm._solver.penalised import PenalisedFit
from sklearn_plm._typing import Array

# That of a level with four events. Below it, Wald's interval covers as well as the profile's.
_NOTABLE_SKEWNESS = 0.5
# About where a separated slope's 95% interval ends, in standard errors.
_FAR = 5.0


def skewness_of(fit: PenalisedFit, readout: Array, is_completely_separated: bool) -> Array:
    """Return γ for each row of the `readout`, or zero where it is slight."""
    problem, coordinates, objective = fit.problem, fit.coordinates, fit.objective
    scale, coef = objective.dispersion.of_rows, fit.point.coef
    skewness = np.zeros(len(readout))
    if objective.firth is None:
        return skewness
    # Along each line, one coefficient moves by its standard error and the others follow it.
    lines = readout @ objective.inverse[: coordinates.n_rigid]
    variances = (lines[:, : coordinates.n_rigid] * readout).sum(1)
    lines *= np.sqrt(scale / np.where(variances > 0, variances, np.inf))[:, None]
    # The adjustment moves a coefficient by γ/2 on its own account, so few need a pass.
    matrix, tilt = objective.firth.added
    suspects = (abs(lines @ (tilt - matrix @ coef)) > scale * _NOTABLE_SKEWNESS / 3).nonzero()[0]
    if len(suspects):
        raws = coordinates.raw(coef), (coordinates.transform @ lines[suspects].T).T
        thirds = fit.start.enough_rows(problem).sum(problem.likelihood.third_derivatives, *raws)
        skewness[suspects] = thirds / scale
    skewness[abs(skewness) < _NOTABLE_SKEWNESS] = 0.0

    # With every row fitted the profile is flatter still, so match it where the interval ends.
    for at in skewness.nonzero()[0] if is_completely_separated else ():
        far = -_FAR * np.sign(skewness[at])
        end = point_at(problem, coordinates, coef + far * lines[at])
        rise = max(objective.value(end) - objective.value(fit.point), 0.1) / scale
        if rise < root_at(skewness[at], far) ** 2:
            bracket = skewness[at], -np.sign(far) * 2 * _FAR / rise
            skewness[at] = optimize.brentq(_excess, *bracket, args=(far, rise))
    return skewness


def _excess(skewness: float, distance: float, rise: float) -> float:
    return root_at(skewness, distance) ** 2 - rise


def root_at(skewness: Any, distance: Any) -> Array:
    """Return the root of the profile's rise at a signed `distance`, but no more than Wald's."""
    product = skewness * distance
    flat = np.minimum(product, 0.0)
    return np.where(
        product < 0, np.sqrt(2 * (np.expm1(flat) - flat)) / abs(skewness), abs(distance)
    )


def reach_of(skewness: Array, root: Array) -> Array:
    """Return how many standard errors away `root_at` is `root`, on the flat side."""
    level = 1 + (skewness * root) ** 2 / 2
    return (level + special.lambertw(-np.exp(-level)).real) / abs(skewness)
