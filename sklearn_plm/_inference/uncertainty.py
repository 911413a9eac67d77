"""The covariance of the solver's coefficients: their noise, and the bias of smoothing."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sklearn_plm._solver.dispersion import Dispersion
from sklearn_plm._solver.stages import Solution
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class Uncertainty:
    """The parts of the covariance. They hold no rows.

    Attributes
    ----------
    influence, shrinkage : array
        As in `Solution.linearised`.
    meat : array
        The covariance of the score.
    penalty, dispersion
        Read as a prior, these give the squared bias to expect (Nychka).
    """

    influence: Array
    shrinkage: Array
    meat: Array
    penalty: Array
    dispersion: float

    @classmethod
    def of(
        cls, solution: Solution, meat: Array, dispersion: Dispersion, unseen: Array
    ) -> Uncertainty:
        """Gather them. The rows of `unseen` are combinations that keep the model's own variance.

        Separated rows have no residuals, which a sandwich would take for precision.
        """
        objective, (influence, shrinkage) = solution.penalised.objective, solution.linearised
        if size := unseen.size and unseen.shape[1]:
            unseen = np.pad(unseen, [(0, 0), (0, len(meat) - size)])
            information = np.linalg.pinv(unseen @ influence @ unseen.T)
            meat = meat + dispersion.of_rows * unseen.T @ information @ unseen
        return cls(influence, shrinkage, meat, objective.penalty, dispersion.of_sample)

    def of_combinations(self, combinations: Array) -> Array:
        """Return the covariance of the rows of `combinations` of the first coefficients."""
        first = slice(combinations.shape[1])
        noise, bias = combinations @ self.influence[first], combinations @ self.shrinkage[first]
        return noise @ self.meat @ noise.T + self.dispersion * (bias @ self.penalty @ bias.T)
