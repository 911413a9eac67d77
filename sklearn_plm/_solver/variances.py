"""The variances of random effects, which move along with each step of stage one."""

from sklearn_plm._likelihoods.likelihood import Revision
from sklearn_plm._solver.coordinates import Coordinates
from sklearn_plm._solver.newton import Point, Step
from sklearn_plm._solver.problem import Problem
from sklearn_plm._typing import Array


def revise(
    problem: Problem, coordinates: Coordinates, point: Point, step: Step, inverse: Array
) -> Revision | None:
    """Return their move. There is none without random effects, or if `step` needs a line search."""
    if not problem.likelihood.has_variances:
        return None
    (batch,) = problem.batches.collect(lambda own: own)
    raw, change = coordinates.raw(point.coef), coordinates.transform @ step.change
    return problem.likelihood.revised(batch, raw, change, coordinates.expand(inverse), step.length)
