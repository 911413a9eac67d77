"""How much the rows are worth: the variance of their score, over the information they claim.

It is a ratio of sums, which a few rows with tiny means cannot spoil as they do Pearson's statistic.
"""

from typing import NamedTuple

from sklearn_plm._likelihoods.cox import Cox
from sklearn_plm._numerics.linalg import RIDGE, positive_inverse
from sklearn_plm._solver.coordinates import Coordinates
from sklearn_plm._solver.meat import meat
from sklearn_plm._solver.newton import Point
from sklearn_plm._solver.problem import Problem
from sklearn_plm._solver.start import Start
from sklearn_plm._typing import Array


class Dispersion(NamedTuple):
    """The ratio, with ever more of its causes counted.

    Attributes
    ----------
    of_outcome : float
        The outcome's own scale.
    of_rows : float
        With the weights too: Σ s²r² / Σ s w, for prior weights s, scores r and information w.
    dependence : float
        What multiplies that when clusters' totals replace rows, and stand-ins are no new data.
    """

    of_outcome: float
    of_rows: float
    dependence: float

    @property
    def of_sample(self) -> float:
        """The ratio with every cause counted."""
        return self.of_rows * self.dependence


def is_scale_estimated(problem: Problem, edf: float) -> bool:
    """Say so. A saturated table of counts cannot show its dispersion, and keeps that of its law."""
    is_saturated = problem.sample.n - edf < 0.5
    return not problem.is_scale_known and (problem.likelihood.has_scale or not is_saturated)


def dispersion_of(problem: Problem, moments: Array, edf: float, dependence: float) -> Dispersion:
    """Estimate the ratio after a fit with `edf` parameters, given that for the `dependence`."""
    squares, weighted_squares, information, _ = moments.tolist()
    scale, n = 1.0, problem.sample.n
    if is_scale_estimated(problem, edf):
        scale = max(squares / information * n / max(n - edf, 1.0), 1e-300)
    # With a known scale Σ s r² estimates Σ s w, and unweighted rows are worth exactly one each.
    of_rows = scale * (weighted_squares / squares if weighted_squares > 0 else 1.0)
    return Dispersion(scale, of_rows, dependence)


def dispersion_at(
    problem: Problem, coordinates: Coordinates, point: Point, edf: float, dependence: float
) -> Dispersion:
    """Do so for the solver. Rounding and the ridge count as noise, so a perfect fit has some."""
    moments = point.expansion.moments.copy()
    if not problem.is_scale_known:
        # Any link but the identity rounds the mean, even where the predictor is zero.
        size = coordinates.origin[0] ** 2 + (not problem.likelihood.is_quadratic)
        moments[:2] += 100 * RIDGE * (point.coef @ point.coef) + 1e-28 * size * moments[3]
    return dispersion_of(problem, moments, edf, dependence)


def dependence_of(problem: Problem, start: Start, point: Point, penalty: Array) -> float:
    """Return how many rows count as one for the curves, at a fit under the `penalty`."""
    likelihood, coordinates, gram = problem.likelihood, start.coordinates, point.expansion.gram
    raw = coordinates.raw(point.coef)
    batches = problem.batches if problem.sample.n_groups else start.enough_rows(problem)
    if isinstance(likelihood, Cox):  # its own scores are dense, and take several times as long
        scores = batches.map(likelihood.as_counts, raw).cached()
        gram = coordinates.reduce(scores.sum(lambda s: s.design.cross(s.design, s.information)))
    else:
        scores = batches.map(likelihood.scores, raw)
    curves, inverse = slice(coordinates.n_rigid, None), positive_inverse(gram + penalty)
    variance = coordinates.reduce(meat(problem.sample, scores, coordinates.expand(inverse)))
    _, weighted_squares, information, _ = point.expansion.moments
    independent = gram[curves, curves].trace() * weighted_squares / information
    ratio = variance[curves, curves].trace() / independent if independent > 0 else 1.0
    if problem.sample.has_stand_ins and problem.is_scale_known:  # these do not have that scale
        ratio *= point.expansion.moments[0] / information
    return max(ratio, 1.0)
