"""Fisher scoring: one pass over the rows per step, and all other work on its sums."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from sklearn_plm._fitting.passes import Passes, WorkingSums, working_sums
from sklearn_plm._fitting.pilot import PILOT_ROWS, pilot_sample
from sklearn_plm._fitting.problem import Problem
from sklearn_plm._fitting.schedule import Schedule
from sklearn_plm._fitting.steps import Stepper
from sklearn_plm._numerics.typing import Array

# If the predictor's root mean square moves less than this, the last cross-products still serve.
_STILL = 0.01
_PILOT_STEPS = 8
_MOST_HALVINGS = 40


@dataclass(frozen=True)
class Solution:
    """Where the iteration ended, with the loss and the Pearson statistic there."""

    raw: Array
    stepper: Stepper
    passes: Passes
    loss: float
    pearson: float
    n_iter: int
    converged: bool


def solve(problem: Problem) -> Solution:
    """Fit the model, starting on many rows from a fit to a few of them."""
    start, is_warm = _null_start(problem), _is_linear(problem)
    if not is_warm and (few := pilot_sample(problem)):
        pilot = _iterate(replace(problem, sample=few, report=None), start, is_pilot=True)
        if pilot.converged:
            start, is_warm = pilot.raw, True
    return _iterate(problem, start, is_warm)


def _is_linear(problem: Problem) -> bool:
    return problem.family.link_name == "identity"


def _null_start(problem: Problem) -> Array:
    sample, layout, link = problem.sample, problem.layout, problem.family.link
    raw = np.zeros(layout.width)
    lowest, highest = link.inverse(np.array(link.bounds))
    if lowest < sample.mean_outcome < highest:
        raw[0] = link.forward(np.array(sample.mean_outcome))
    if layout.offsets:
        raw[0] -= sample.rows.sum(lambda r: r.weights @ layout.offset(r.features)) / sample.n
    return raw


def _iterate(
    problem: Problem, raw: Array, is_warm: bool = False, is_pilot: bool = False
) -> Solution:
    passes = Passes(problem.sample, problem.layout, problem.family)
    sums = passes.sum(working_sums, raw, True, problem.layout.multipliers)
    stepper = Stepper(problem, passes, sums, raw)
    schedule = Schedule(stepper, is_warm, is_pilot) if problem.layout.smooths else None
    # With nothing to tune, the last steps are cheap and the estimate is defined exactly.
    tol = problem.tol if schedule else problem.tol**3
    is_linear = _is_linear(problem)
    is_newton = problem.family.is_canonical and stepper.smoother.is_quadratic and not is_linear
    is_large = schedule is not None and problem.sample.n_rows > PILOT_ROWS
    previous = np.zeros_like(raw)
    for n_iter in range(1, 1 + (_PILOT_STEPS if is_pilot else problem.max_iter)):
        if schedule:
            schedule.tune(n_iter)
        step = stepper.solve() - raw

        pull = sums.gram @ step
        gain = max(step @ pull, 0.0)
        length = sqrt(gain / (problem.scale or _scale_floor(sums, raw, problem.sample.n)))
        movement = 0.0 if is_linear else sqrt(gain / sums.gram[0, 0])
        if problem.report:
            problem.report(n_iter, sums.loss, length)
        # The error left by a true Newton step is its length times the predictor's movement.
        # Rare levels and sparse tails can move far while the average stays still.
        is_steady = movement < _STILL and stepper.is_steady()
        error = length * movement if is_newton and is_steady and movement < tol else length
        converged = error < tol or (is_pilot and movement < 0.1)
        if schedule:
            schedule.record(length, movement)
            converged = converged and schedule.may_stop()
        if converged or n_iter == problem.max_iter:
            break

        if n_iter > 5 and previous @ pull < -0.5 * gain:  # swinging back and forth
            step /= 2
        keep_gram = is_linear or (is_large and is_steady)
        previous, sums = _advance(passes, raw, step, sums, keep_gram)
        raw = raw + previous
        stepper.move_to(sums, raw)
    if not converged:
        step = np.zeros_like(raw)
    change = step @ (sums.gram @ step - 2 * sums.score)
    pearson = sums.pearson + change * is_linear
    return Solution(raw + step, stepper, passes, sums.loss + change, pearson, n_iter, converged)


def _scale_floor(sums: WorkingSums, raw: Array, n: float) -> float:
    """Estimate the dispersion, but no lower than rounding allows in a perfect fit."""
    return sums.pearson / n + 1e-18 * abs(raw @ sums.gram @ raw) + 1e-300


def _advance(
    passes: Passes, raw: Array, step: Array, sums: WorkingSums, keep_gram: bool
) -> tuple[Array, WorkingSums]:
    """Take `step`, halving it while the loss is far above its quadratic forecast.

    Robinson's equation minimises nothing, so the loss itself need not fall.
    """
    for _ in range(_MOST_HALVINGS):
        arrived = passes.sum(working_sums, raw + step, not keep_gram)
        descent, curvature = step @ sums.score, step @ sums.gram @ step
        slack = max(abs(descent), curvature) + 1e-9 * abs(sums.loss) + 1e-6
        allowed = curvature - 2 * descent + slack
        if arrived.loss - sums.loss <= allowed:
            break
        step = step / 2
    return step, arrived._replace(gram=sums.gram) if keep_gram else arrived
