"""The whole fit. No stage loops back to an earlier one, and each lowers an objective of its own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sklearn_plm._numerics.linalg import positive_solver
from sklearn_plm._solver.growth import grow
from sklearn_plm._solver.partialling import Partialling, partial_out
from sklearn_plm._solver.penalised import PenalisedFit, minimise_penalised
from sklearn_plm._solver.problem import Problem
from sklearn_plm._solver.targeting import Targeting, target
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class Solution:
    """What each stage found. `partialling` is None if there was nothing to partial out."""

    penalised: PenalisedFit
    partialling: Partialling | None
    targeting: Targeting

    @cached_property
    def raw(self) -> Array:
        """The raw coefficients."""
        return self.penalised.coordinates.raw(self.targeting.coef)

    @cached_property
    def linearised(self) -> tuple[Array, Array]:
        """The maps from the score to the coefficients' errors, and from Pθ to minus their bias.

        With H the gram G plus P, U the directions and T = U (U'GU)⁻¹ U', the second is
        (I − TG) H⁻¹, and the first is that plus T.
        """
        inverse, gram = self.penalised.objective.inverse, self.penalised.point.expansion.gram
        if self.partialling is None:
            return inverse, inverse
        directions = self.partialling.directions
        pulls = directions.T @ gram
        solver = positive_solver(pulls @ directions)
        shrinkage = inverse - directions @ solver(pulls @ inverse)
        return shrinkage + directions @ solver(directions.T), shrinkage

    @property
    def raw_adjustment(self) -> Array | None:
        """How far Firth's adjustment moved the raw coefficients, to first order, if it was made."""
        fit, coordinates = self.penalised, self.penalised.coordinates
        if not fit.objective.firth:
            return None
        matrix, tilt = fit.objective.firth.added
        score, free = (
            tilt - matrix @ fit.point.coef,
            slice(coordinates.n_slopes, coordinates.n_rigid),
        )
        move = fit.objective.inverse @ score
        if free.start < free.stop:  # the constants were refitted without it
            move[free] -= positive_solver(fit.point.expansion.gram[free, free])(score[free])
        return coordinates.transform @ move

    @property
    def raw_influence(self) -> Array:
        """The map from the raw score to the raw coefficients' errors."""
        return self.penalised.coordinates.expand(self.linearised[0])


def solve(problem: Problem) -> Solution:
    """Fit the penalised likelihood, smooth each linear column, and target the slopes."""
    sample, is_plain = problem.sample, not (problem.reduces_bias or problem.sample.has_stand_ins)
    likelihood = problem.likelihood.for_solver(sample.mean_outcome, sample.mean_precision, is_plain)
    penalised = grow(minimise_penalised(problem.under(likelihood)))
    problem = penalised.problem
    if not (problem.partial_out and problem.layout.penalised and problem.layout.linear):
        return Solution(
            penalised, None, target(penalised, np.empty((len(penalised.point.coef), 0)))
        )
    partialling = partial_out(penalised)
    if partialling.determined:  # such a column has no slope of its own, so it takes no part
        return solve(replace(problem, determined=(*problem.determined, *partialling.determined)))
    return Solution(penalised, partialling, target(penalised, partialling.directions))
