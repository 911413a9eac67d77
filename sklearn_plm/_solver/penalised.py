"""Stage one: minimise loss + θ'Pθ − log|G + P|, for the penalty P and the information G.

The last term is Firth's adjustment, and may be left out. Each step lowers that objective. Between
steps P is chosen anew, from the sums that the step needs anyway, and so is the law's shape.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from sklearn_plm._numerics.linalg import RIDGE, inverse_from, log_determinant, positive_factor
from sklearn_plm._solver.coordinates import Coordinates
from sklearn_plm._solver.criteria import WorkingModel
from sklearn_plm._solver.dispersion import Dispersion, dependence_of, dispersion_at
from sklearn_plm._solver.firth import Firth, firth_at
from sklearn_plm._solver.newton import Point, Quadratic, Step, line_search, newton_change, point_at
from sklearn_plm._solver.penalties import Penalties, Smoothing
from sklearn_plm._solver.problem import Problem
from sklearn_plm._solver.shapes import reshaped
from sklearn_plm._solver.start import Rough, Start, start_of
from sklearn_plm._solver.thinning import thinned
from sklearn_plm._solver.tuning import tune
from sklearn_plm._solver.variances import revise
from sklearn_plm._typing import Array

# The search for smoothing starts afresh after a step of more than this reach.
_FAR = 0.5
# It ends this many standard errors from the minimum; or after so many steps, since a criterion
# that moves with the working weights can cycle.
_SETTLED, _MOST_TUNINGS = 0.05, 15


class Objective(NamedTuple):
    """The objective for some smoothing, worked out about one point.

    Attributes
    ----------
    penalty : array
        P.
    inverse, log_determinant, edf
        Of G + P at that point; and the trace of the inverse times G.
    """

    smoothing: Smoothing
    dispersion: Dispersion
    penalty: Array
    inverse: Array
    log_determinant: float
    edf: float
    firth: Firth | None = None

    @classmethod
    def at(
        cls, point: Point, penalties: Penalties, smoothing: Smoothing, dispersion: Dispersion
    ) -> Objective:
        """Work it out, as yet without the adjustment."""
        penalty, gram = penalties.matrix(smoothing), point.expansion.gram
        factor = positive_factor(gram + penalty)
        size, inverse = log_determinant(factor), inverse_from(factor)
        return cls(smoothing, dispersion, penalty, inverse, size, float(np.vdot(inverse, gram)))

    def value(self, point: Point, is_own: bool = False) -> float:
        """Return the value at `point`, which `is_own` if it is the one worked out about."""
        coef, (gram, _, loss, _), _ = point
        value = loss + coef @ (self.penalty @ coef + RIDGE * coef)
        if not self.firth:
            return value
        size = (
            self.log_determinant
            if is_own
            else log_determinant(positive_factor(gram + self.penalty))
        )
        return value - self.dispersion.of_rows * size

    @property
    def added(self) -> Quadratic:
        """What is added to the loss, to second order about that point."""
        if not self.firth:
            return Quadratic(self.penalty, 0.0)
        return Quadratic(self.penalty + self.firth.added.matrix, self.firth.added.tilt)


@dataclass(frozen=True)
class PenalisedFit:
    """The `point` at which the `objective` is least, and the `start` of the way there.

    The final step, from the point of the `last_pass`, was too short to need one of its own.
    """

    problem: Problem
    start: Start
    objective: Objective
    last_pass: Point
    point: Point
    n_iter: int
    converged: bool

    @property
    def coordinates(self) -> Coordinates:
        """Those of the coefficients."""
        return self.start.coordinates

    @property
    def penalties(self) -> Penalties:
        """Those of the curves."""
        return self.start.penalties


def minimise_penalised(problem: Problem) -> PenalisedFit:
    """Run stage one. On many rows, a rough fit to a few of them gives the start."""
    rough = None
    if few := thinned(problem):
        fit = _iterate(few, start_of(few))
        if fit.converged:
            rough = Rough(fit.problem, fit.coordinates, fit.last_pass)
            problem = problem.under(fit.problem.likelihood)
    return _iterate(problem, start_of(problem, rough))


def _iterate(problem: Problem, start: Start) -> PenalisedFit:
    coordinates, penalties, point, *_ = start
    rises = penalties.rises
    smoothing, dependence, edf, firth = penalties.initial, 1.0, 0.0, None
    reach, error, before, is_retreating = inf, inf, None, False
    has_shape = problem.fits_shape and bool(problem.likelihood.free_shape)
    for n_iter in range(1, problem.max_iter + 1):
        is_due = has_shape and not (start.rough and n_iter <= 2)
        if is_due and (better := reshaped(problem, coordinates.raw(point.coef))):
            problem, information = better, point.expansion.moments[2]
            point = point_at(problem, coordinates, point.coef)
            rise = np.log(point.expansion.moments[2] / information)
            penalties = replace(penalties, limits=penalties.limits + rise)
            error, reach = error + abs(rise), reach + abs(rise)
        tunes = (
            penalties.each and error > _SETTLED and n_iter <= _MOST_TUNINGS and not is_retreating
        )
        # A warm start is near enough for the dependence.
        if tunes and problem.sample.is_dependent and (n_iter == 1 or not start.rough):
            dependence = dependence_of(problem, start, point, penalties.matrix(smoothing))
        dispersion = dispersion_at(problem, coordinates, point, edf, dependence)
        if tunes:
            model = WorkingModel.at(problem, coordinates, point, firth, dispersion.of_sample, edf)
            trusted, smoothing = smoothing, tune(model, penalties, smoothing, reach < _FAR)
        objective = Objective.at(point, penalties, smoothing, dispersion)
        if problem.reduces_bias and (firth or _is_within_bias(objective, point)):
            firth = firth_at(
                problem.likelihood,
                start.enough_rows(problem),
                coordinates,
                point.coef,
                objective.inverse,
                dispersion.of_rows,
            )
            objective = objective._replace(firth=firth)

        change = newton_change(point, objective.added, rises)
        step = Step.of(change, point, dispersion.of_rows, problem)
        if problem.report:
            problem.report(n_iter, point.expansion.loss, step.length)
        now = np.concatenate([objective.inverse.diagonal()[: coordinates.n_slopes], point.diagonal])
        is_steady = rises is None and before is not None and _is_steady(before, now)
        error = step.error(problem, is_steady, firth.shift if firth else 0.0)
        edf, reach = objective.edf, step.reach
        if has_shape and start.rough and n_iter == 1 < problem.max_iter:
            # A warm start's step is short in every direction, so one pass serves it and the shape.
            problem = reshaped(problem, coordinates.raw(point.coef + change)) or problem
            point, before = point_at(problem, coordinates, point.coef + change), now
            continue
        revision = revise(problem, coordinates, point, step, objective.inverse)
        if revision:
            error, reach = error + revision.length, reach + revision.reach
            step = step._replace(length=step.length + revision.length)
        # Standard errors come from these working weights, and move by half as much as they do.
        converged = (
            max(error, min(step.length, reach / 2)) < problem.tol
            and bool(firth) == problem.reduces_bias
        )
        if converged or n_iter == problem.max_iter:
            break
        if revision:  # losses do not compare under different variances, but this step is safe
            problem, is_retreating = problem.under(revision.likelihood), False
            tilt = revision.tilt @ coordinates.transform
            change = newton_change(point, objective.added.tilted(tilt), rises)
            point, before = point_at(problem, coordinates, point.coef + revision.pace * change), now
            continue
        arrived, drop = _descend(problem, coordinates, objective, point, change, n_iter == 1)
        is_retreating = (tunes or is_retreating) and _is_misled(
            objective, penalties.matrix(trusted), point, step, drop
        )
        if is_retreating:
            smoothing = [np.sqrt(old * new) for old, new in zip(trusted, smoothing, strict=True)]
        else:
            point, before = arrived, now
    end = point.moved(step.change, problem) if converged else point
    start = start._replace(penalties=penalties)
    return PenalisedFit(problem, start, objective, point, end, n_iter, converged)


def _descend(
    problem: Problem,
    coordinates: Coordinates,
    objective: Objective,
    point: Point,
    change: Array,
    is_first: bool,
) -> tuple[Point, float]:
    """Take as much of the `change` as lowers the objective, and return the drop too."""
    # No pass has confirmed a warm start's loss, and a subsample gives the adjustment's slope.
    slack = objective.dispersion.of_rows * (1 if is_first else problem.tol * bool(objective.firth))
    measure: Callable[[Point], float]
    if objective.firth and not problem.likelihood.is_jeffreys:  # hold the adjustment as it is here
        measure, value = objective.added.objective, objective.added.objective(point)
    else:
        measure, value = objective.value, objective.value(point, is_own=True)
    evaluate = partial(point_at, problem, coordinates)
    arrived, reached = line_search(evaluate, measure, point, value + slack, change)
    return arrived, value - reached


def _is_within_bias(objective: Objective, point: Point) -> bool:
    """Say whether the minimum is within √edf standard errors, where the adjustment can matter."""
    slope = point.expansion.score - objective.penalty @ point.coef - RIDGE * point.coef
    return slope @ objective.inverse @ slope <= objective.edf * objective.dispersion.of_rows


def _is_misled(objective: Objective, trusted: Array, point: Point, step: Step, drop: float) -> bool:
    """Say whether leaving the `trusted` penalty cost far more than the working model foretold.

    Rows that are fitted almost perfectly have no working weight, so a criterion cannot see what
    smoothing them over would cost. The step brought a `drop` in the objective.
    """
    pull, scale = objective.penalty @ point.coef, objective.dispersion.of_rows
    jump = point.coef @ (pull - trusted @ point.coef)
    foretold = jump - step.change @ (point.expansion.score - pull)
    return jump > scale and jump - drop > 2 * max(foretold, 0.0) + scale


def _is_steady(before: Array, now: Array) -> bool:
    """Say whether the information on each column held: rare levels move while the mean stays."""
    return bool((abs(before - now) <= 0.25 * now).all())
