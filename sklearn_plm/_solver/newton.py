"""One step of Fisher scoring, on the loss plus a quadratic. Stages one and three share it."""

from __future__ import annotations

from collections.abc import Callable
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from sklearn_plm._likelihoods.likelihood import Expansion
from sklearn_plm._numerics.linalg import RIDGE, positive_factor, positive_solver
from sklearn_plm._solver.coordinates import Coordinates
from sklearn_plm._solver.problem import Problem
from sklearn_plm._typing import Array

_MOST_HALVINGS = 40


class Point(NamedTuple):
    """Coefficients, the loss about them, and the information on each raw column."""

    coef: Array
    expansion: Expansion
    diagonal: Array

    @classmethod
    def of(cls, coef: Array, raw: Expansion, coordinates: Coordinates) -> Point:
        """Convert the `raw` expansion at `coef`."""
        return cls(coef, coordinates.convert(raw), raw.gram.diagonal() + 1e-3)

    def moved(self, step: Array, problem: Problem) -> Point:
        """Take a step so short that it needs no pass over the rows."""
        expansion = self.expansion.moved(step, problem.likelihood.is_quadratic)
        return Point(self.coef + step, expansion, self.diagonal)


class Quadratic(NamedTuple):
    """What the objective adds to the loss: θ'Qθ − 2 b'θ, for the `matrix` Q and the `tilt` b."""

    matrix: Array
    tilt: Array | float

    def tilted(self, score: Array) -> Quadratic:
        """Return the quadratic with more added to the score."""
        return Quadratic(self.matrix, self.tilt + score)

    def objective(self, point: Point) -> float:
        """Return the loss plus the quadratic and the ridge."""
        return point.expansion.loss + point.coef @ (
            self.matrix @ point.coef + RIDGE * point.coef - 2 * self.tilt
        )


class Step(NamedTuple):
    """A step, with its size.

    Attributes
    ----------
    length : float
        In standard errors.
    reach : float
        About how much it changes the working weights or the scale, relatively.
    """

    change: Array
    length: float
    reach: float

    @classmethod
    def of(cls, change: Array, point: Point, scale: float, problem: Problem) -> Step:
        """Measure `change`, given the `scale` of the information."""
        gram, _, _, moments = point.expansion
        gain = abs(float(change @ gram @ change))  # rounding must not hide a vast step
        reach = 0.0 if problem.likelihood.is_quadratic else sqrt(gain / moments[2])
        if not problem.is_scale_known:
            reach += gain / scale / problem.sample.n
        return cls(change, sqrt(gain / scale), reach)

    def error(self, problem: Problem, is_steady: bool, shift: float = 0.0) -> float:
        """Return about how many standard errors from the minimum the step ends.

        Newton's method errs by the step's length times its reach, if no column fares much worse
        than the average. So does a `shift` that was worked out before the step.
        """
        likelihood = problem.likelihood
        if likelihood.is_quadratic or (likelihood.is_newton and is_steady):
            return min((self.length + shift) * self.reach, self.length)
        return self.length


def point_at(problem: Problem, coordinates: Coordinates, coef: Array) -> Point:
    """Make a pass over the rows."""
    raw = problem.batches.sum(problem.likelihood.expansion, coordinates.raw(coef))
    return Point.of(coef, raw, coordinates)


def newton_change(point: Point, added: Quadratic, rises: Array | None = None) -> Array:
    """Minimise the objective's expansion, with no entry of ``rises @ coef`` below zero."""
    curvature = point.expansion.gram + added.matrix
    slope = point.expansion.score + added.tilt - added.matrix @ point.coef - RIDGE * point.coef
    change = positive_solver(curvature)(slope)
    if rises is None:
        return change
    return constrain(point.coef + change, curvature, rises) - point.coef


def constrain(coef: Array, metric: Array, rises: Array) -> Array:
    """Return the nearest coefficients with no negative rise, by solving the dual problem."""
    factor = positive_factor(metric)
    whitened = linalg.solve_triangular(factor, rises.T, lower=True)
    whitened /= np.linalg.norm(whitened, axis=0)
    multipliers = optimize.nnls(whitened, -factor.T @ coef, maxiter=100 * len(rises))[0]
    return coef + linalg.solve_triangular(factor.T, whitened @ multipliers)


def line_search(
    evaluate: Callable[[Array], Point],
    objective: Callable[[Point], float],
    point: Point,
    allowed: float,
    change: Array,
) -> tuple[Point, float]:
    """Halve the step until the objective is no more than `allowed`, and return it there too."""
    _, _, loss, moments = point.expansion
    for _ in range(_MOST_HALVINGS):
        arrived = evaluate(point.coef + change)
        if (value := objective(arrived)) <= allowed + 1e-11 * (abs(loss) + moments[0]):
            break
        change = change / 2
    return arrived, value
