"""The bases in which the score test looks for a misfit, and its components along them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from sklearn_plm._checks.examination import PREDICTOR
from sklearn_plm._checks.features import Features, level_indicators, paired_covariates
from sklearn_plm._checks.projection import Projection
from sklearn_plm._checks.scores import BlockScore
from sklearn_plm._checks.study import Study
from sklearn_plm._checks.variables import Variable, scaled
from sklearn_plm._numerics.linalg import standardise_in_turn
from sklearn_plm._typing import Array

# A direction with less than this share of its variance left is one that the model already spans.
_SPANNED = 1e-4
N_PAIRED_LEVELS = 3


def _cosines(position: Array, count: int) -> Array:
    return np.cos(np.arange(count)[:, None] * (np.pi * position))


def _legendre(position: Array, count: int) -> Array:
    return legendre.legvander(2 * position - 1, count - 1).T


BASES: dict[str, Callable[[Array, int], Array]] = {"cosine": _cosines, "legendre": _legendre}


@dataclass(frozen=True)
class Directions:
    """The score test's settings for its basis.

    Attributes
    ----------
    basis : str
        A key of `BASES`.
    max_dimension : int
        The most components for a numeric variable.
    rescale : bool
        Whether to map the covariates onto [0, 1], or take them as they stand.
    """

    basis: str
    max_dimension: int
    rescale: bool

    def position(self, name: str, variable: Variable) -> Array:
        """Place each bin on [0, 1]."""
        values = variable.bins.values
        if self.rescale or variable.key == PREDICTOR:
            return variable.bins.positions
        if values[0] < 0 or values[-1] > 1:
            raise ValueError(
                f"rescale=False needs covariates between 0 and 1, but {name!r} runs from "
                f"{values[0]:g} to {values[-1]:g}."
            )
        return values

    def orders(self, study: Study, projection: Projection, weights: Array) -> dict[str, Array]:
        """Choose each numeric variable's basis functions, by their orders.

        Those of orders zero and one come first, if the model lacks a constant or a trend.
        """
        pilot, n_units = study.pilot, study.examination.n_groups or study.n_cases - projection.rank
        count = min(self.max_dimension, max(int(n_units) // 4, int(n_units > 1)))
        has_constant = projection.spans(scaled(np.ones(len(pilot)), pilot), weights)
        orders = {}
        for name, variable in study.variables.items():
            if variable.bins.levels is None:
                trend = self.position(name, variable)[variable.codes(pilot)]
                trend = scaled(trend - np.average(trend, weights=weights), pilot)
                has_trend = projection.spans(trend, weights, 0.5)
                wanted = np.ones(count + 2, bool)
                wanted[:2] = not has_constant, not has_trend
                orders[name] = np.flatnonzero(wanted)[:count]
        return orders

    def tabulate(self, study: Study, orders: dict[str, Array]) -> Features:
        """Tabulate the basis functions, and products of the variables' positions for pairs."""
        tables, factors, paired = {}, {}, paired_covariates(study)
        for name, variable in study.variables.items():
            if name in orders:
                position = self.position(name, variable)
                count = orders[name].max(initial=0) + 1
                tables[name] = BASES[self.basis](position, count)[orders[name]]
                factor = (position - position @ variable.bins.shares)[None]
            else:
                tables[name] = level_indicators(variable.bins, study.n_cases)[:-1]
                factor = tables[name][:N_PAIRED_LEVELS]
            if name in paired:
                factors[name] = factor
        return Features(study.variables, tables, factors)


def orthonormalise(block: BlockScore) -> tuple[Array, Array]:
    """Standardise each score given the earlier ones. Return them, and which features gave them."""
    return standardise_in_turn(block.score, block.covariance, _SPANNED * block.sizes)
