"""The lightest smoothing that the rows allow, which shows how wrong the chosen one can be.

A correction by derivatives vanishes when the choice is a straight line. This one does not.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from sklearn_plm._numerics.deferred import Deferred
from sklearn_plm._numerics.linalg import positive_solver
from sklearn_plm._solver.criteria import WorkingModel, restricted_deviance
from sklearn_plm._solver.partialling import Partialling
from sklearn_plm._solver.penalised import Objective, PenalisedFit
from sklearn_plm._solver.penalties import Penalties, Sums
from sklearn_plm._typing import Array

# In the restricted deviance: the end of a 95% likelihood interval.
_ALLOWANCE = 3.84
_N_SCANNED = 24


def roughest_penalty(fit: PenalisedFit, partialling: Partialling | None = None) -> Deferred[Array]:
    """Return P with each chosen parameter at the least of its likelihood interval.

    It is lighter still on a curve where a linear column needed that in the `partialling`.
    """
    objective = fit.objective
    state = fit.point, None, objective.dispersion.of_sample, objective.edf
    model = WorkingModel.at(fit.problem, fit.coordinates, *state)
    sums, noise, penalties, gram = model.sums, model.noise, fit.penalties, fit.point.expansion.gram

    def roughest() -> Array:
        matrix = _penalty(sums, noise, penalties, objective)
        return _eased(matrix, penalties, gram, partialling.directions) if partialling else matrix

    return Deferred(roughest)


def _eased(matrix: Array, penalties: Penalties, gram: Array, directions: Array) -> Array:
    """Ease each penalty to the lightest under which a linear column was smoothed.

    A column that follows a curve can stand in for it, and then the outcome's likelihood does not
    ask for the curve. At a column's own smooth, its penalty balances the pull of the rows.
    """
    curved, pulls = directions * (penalties.roughness > 0)[:, None], gram @ directions
    for penalty, span in zip(penalties.each, penalties.spans, strict=True):
        roughness, own = penalty.roughness, -(curved[span] * pulls[span]).sum(0)
        sizes = roughness @ curved[span] ** 2
        if penalty.given is None and (is_used := (own > 0) & (sizes > 0)).any():
            lightest = np.diag((own[is_used] / sizes[is_used]).min() * roughness)
            # A kernel's penalty has another shape, so compare what they leave of the curve.
            matrix[span, span] = max(
                matrix[span, span], lightest, key=partial(_edf, gram[span, span])
            )
    return matrix


def _edf(gram: Array, penalty: Array) -> float:
    return float(positive_solver(gram + penalty)(gram).trace())


def _penalty(
    sums: Sums, noise: tuple[float, float], penalties: Penalties, objective: Objective
) -> Array:
    inverse, smoothing = objective.inverse, list(objective.smoothing)
    coef = inverse @ sums.moments
    for index, (penalty, span) in enumerate(zip(penalties.each, penalties.spans, strict=True)):
        if penalty.given is not None or not penalty.roughness.any():
            continue
        # The sums with all else refitted, from the inverse: no other curve needs solving for.
        solver = positive_solver(inverse[span, span], 0.0)
        gram, moments = solver(inverse[span] @ sums.gram[:, span]), solver(coef[span])
        square = sums.square - coef @ sums.moments + coef[span] @ moments
        own = Sums((gram + gram.T) / 2, moments, square)
        judge = restricted_deviance(own, noise, penalty.roughness)
        chosen, smoothing[index] = smoothing[index], smoothing[index].copy()
        for axis, ladder in enumerate(penalty.ladders(penalties.limits[index])):
            rungs = np.tile(chosen, (int(ladder.searchsorted(chosen[axis])) + 1, 1))
            rungs[:-1, axis] = ladder[: len(rungs) - 1]
            place = _first_within(lambda at: judge(penalty.matrix(rungs[at])), len(rungs))  # noqa: B023
            smoothing[index][axis] = rungs[place, axis]
    return penalties.matrix(smoothing)


def _first_within(deviance: Callable[[int], float], count: int) -> int:
    """Scan for the first place that is within the allowance of the best, then bisect."""
    stride = -(-count // _N_SCANNED)
    scanned = {at: deviance(at) for at in range(count - 1, -1, -stride)}
    limit = np.fmin.reduce(list(scanned.values())) + _ALLOWANCE
    high = min((at for at, value in scanned.items() if value <= limit), default=count - 1)
    low = max(high - stride, -1)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if deviance(middle) <= limit else (middle, high)
    return high
