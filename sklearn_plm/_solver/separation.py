"""Whether some unpenalised columns predict some outcomes perfectly. No estimate depends on this.

Plain scoring steps on those columns settle it either way. If a step leaves every row's linearised
score with its sign, those scores are a proof that the likelihood has a maximum. If no row loses by
going on along the step, the step is a proof that it has none (Albert and Anderson, 1984).
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from sklearn_plm._numerics.linalg import positive_inverse
from sklearn_plm._solver.coordinates import Coordinates
from sklearn_plm._solver.newton import Point, line_search, point_at
from sklearn_plm._solver.penalised import PenalisedFit
from sklearn_plm._solver.problem import Problem
from sklearn_plm._typing import Array

_MOST_STEPS = 50
# Each such step multiplies the variance of a separated coefficient by about e, and any other by 1.
_GROWTH = 1.5


class Separation(NamedTuple):
    """The covariances of `Coordinates.free`, before and after a step that could go on for ever."""

    before: Array
    after: Array

    @property
    def is_complete(self) -> bool:
        """Whether every one of them is lost, as when every row can be fitted."""
        return bool((self.after.diagonal() > _GROWTH * self.before.diagonal()).all())

    def is_lost(self, combinations: Array) -> Array:
        """Flag the rows of `combinations` of the first coefficients that have no finite maximum."""
        own = (slice(combinations.shape[1]),) * 2
        before, after = ((combinations @ v[own] * combinations).sum(1) for v in self)
        return after > _GROWTH * before


def find_separation(fit: PenalisedFit) -> Separation | None:
    """Search from stage one's fit. A subsample that sees every column can rule separation out."""
    if fit.problem.likelihood.is_quadratic or (fit.start.rough and not _search(*fit.start.rough)):
        return None
    return _search(fit.problem, fit.coordinates, fit.last_pass)


def _search(problem: Problem, coordinates: Coordinates, point: Point) -> Separation | None:
    free, change = coordinates.free, np.zeros(len(point.coef))
    evaluate = partial(point_at, problem, coordinates)
    variances = _variances(point, free)
    for _ in range(_MOST_STEPS):
        change[free] = variances @ point.expansion.score[free]
        arguments = coordinates.raw(point.coef), coordinates.transform @ change
        n_carried, n_losing = problem.batches.sum(problem.likelihood.escape, *arguments)
        if not n_carried:
            break
        allowed = point.expansion.loss
        point, _ = line_search(evaluate, lambda at: at.expansion.loss, point, allowed, change)
        before, variances = variances, _variances(point, free)
        if not n_losing:
            return Separation(before, variances)
    return None


def _variances(point: Point, free: Array) -> Array:
    gram = point.expansion.gram[free][:, free]
    return positive_inverse(gram, 1e-13 * gram.diagonal().max())
