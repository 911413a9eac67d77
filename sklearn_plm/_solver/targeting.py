"""Stage three: minimise the loss along the partialled-out columns, with no penalty.

With stage one's predictor as the offset, that solves Robinson's equation, Σ X̃ r = 0. The problem
is convex, and the curves move with the slopes so that the two stay consistent.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sklearn_plm._likelihoods.likelihood import Expansion
from sklearn_plm._solver.newton import (
    Point,
    Quadratic,
    Step,
    constrain,
    line_search,
    newton_change,
    point_at,
)
from sklearn_plm._solver.penalised import PenalisedFit
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class Targeting:
    """The final coefficients, with the loss and the `Expansion.moments` there."""

    coef: Array
    loss: float
    moments: Array
    converged: bool


def target(fit: PenalisedFit, directions: Array) -> Targeting:
    """Run stage three along the columns of `directions`, of which there may be none.

    Firth's adjustment draws the mean prediction towards one half. So the constants then move too,
    and without it (Puhr and others, 2017).
    """
    problem, firth, start = fit.problem, fit.objective.firth, fit.point.coef
    p, n_rigid, count = fit.coordinates.n_slopes, fit.coordinates.n_rigid, directions.shape[1]
    if not (count or firth):
        return Targeting(start, *fit.point.expansion[2:], True)
    along = np.zeros((len(start), count + n_rigid - p))
    along[:, :count], along[p:n_rigid, count:] = directions, np.eye(n_rigid - p)
    added = Quadratic(np.zeros((along.shape[1],) * 2), tilts := np.zeros(along.shape[1]))
    if firth:
        matrix, tilt = firth.added
        added.matrix[:count, :count] = directions.T @ matrix @ directions
        tilts[:count] = (tilt - matrix @ start) @ directions

    def restricted(moves: Array, whole: Point) -> Point:
        gram, score, loss, moments = whole.expansion
        return Point(
            moves, Expansion(along.T @ gram @ along, score @ along, loss, moments), whole.diagonal
        )

    def evaluate(moves: Array) -> Point:
        return restricted(moves, point_at(problem, fit.coordinates, start + along @ moves))

    point, scale = restricted(np.zeros(along.shape[1]), fit.point), fit.objective.dispersion.of_rows
    # Of several constants, a rare class's can move far while the average row stands still.
    is_steady = n_rigid - p == 1
    for n_passes in range(problem.max_iter):
        step = Step.of(newton_change(point, added), point, scale, problem)
        if converged := step.error(problem, is_steady) < problem.tol:
            point = point.moved(step.change, problem)
            break
        # No pass has confirmed the first loss.
        allowed = added.objective(point) + scale * (n_passes == 0)
        point, _ = line_search(evaluate, added.objective, point, allowed, step.change)
    coef = start + along @ point.coef
    if fit.penalties.rises is not None and count:  # the curves must keep their shape
        metric = (fit.point.expansion.gram + fit.objective.penalty)[p:, p:]
        coef[p:] = constrain(coef[p:], metric, fit.penalties.rises[:, p:])
        point = point_at(problem, fit.coordinates, coef)
    return Targeting(coef, *point.expansion[2:], converged)
