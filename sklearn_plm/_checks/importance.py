"""The chance with which each row joins the pilot."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sklearn_plm._checks.examination import PREDICTOR, Examination
from sklearn_plm._checks.pilot import thin
from sklearn_plm._checks.projection import leverage_probes
from sklearn_plm._checks.variables import (
    Variable,
    scale_of,
    scaled,
)
from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.rows import Expander, Rows
from sklearn_plm._typing import Array

_N_PROBES = 3


@dataclass(frozen=True)
class Importance:
    """Favours the few rows that could dominate a covariance, and that an even sample would miss.

    Those are rows with a high leverage, a large residual, or a rare value of a covariate.
    """

    layout: Expander
    likelihood: ExponentialFamily
    probes: Array
    rarities: tuple[tuple[Variable, Array], ...]
    means: Any = 1.0

    @classmethod
    def learn(
        cls,
        examination: Examination,
        sample: Rows,
        block: DesignMatrix,
        variables: Mapping[str, Variable],
    ) -> Importance:
        """Learn from an even `sample`, whose design is `block`."""
        rarities = []
        for variable in variables.values():
            shares = np.maximum(variable.bins.shares, 0.5 / len(sample))
            if shares.min() * len(shares) < 0.25:
                rarities.append((variable, 1 / (len(shares) * shares)))
        likelihood = examination.likelihood
        weights = likelihood.working(sample.features[PREDICTOR], sample.y, sample.weights).weights
        probes = leverage_probes(scaled(block.to_dense(), sample), weights, _N_PROBES)
        importance = cls(examination.layout, likelihood, probes, tuple(rarities))
        uninflated = replace(sample, weights=sample.weights * len(sample) / examination.n_rows)
        means = importance._measure(uninflated, block).mean(axis=1)
        return replace(importance, means=np.where(means > 0, means, np.inf))

    def _measure(self, rows: Rows, block: DesignMatrix) -> Array:
        weights = rows.weights * scale_of(rows) ** 2
        working = self.likelihood.working(rows.features[PREDICTOR], rows.y, weights)
        measures = np.zeros((3, len(rows)))
        for probe in self.probes:
            measures[0] += block.dot(probe) ** 2
        for variable, rarity in self.rarities:
            measures[1] += rarity.take(variable.codes(rows))
        measures[:2] *= working.weights
        measures[2] = working.score**2
        return measures

    def thin(self, rows: Rows, rate: float) -> Rows:
        """Keep about the share `rate` of the rows."""
        shares = np.array([0.3, 0.2, 0.2]) / self.means
        return thin(rows, rate * (0.5 + shares @ self._measure(rows, self.layout.expand(rows))), 1)
