"""The bases in which the score test looks for a misfit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from sklearn_plm._checks.sample.pilot import Pilot
from sklearn_plm._checks.scores.features import FeatureTables, paired_covariates
from sklearn_plm._typing import Array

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

    def position(self, pilot: Pilot, name: str) -> Array:
        """Place each of a variable's bins on [0, 1]."""
        values = pilot.bins[name].values
        if self.rescale or name == pilot.fitted_name:
            return pilot.bins[name].positions
        if values[0] < 0 or values[-1] > 1:
            raise ValueError(
                f"rescale=False needs covariates between 0 and 1, but {name!r} runs from "
                f"{values[0]:g} to {values[-1]:g}."
            )
        return values

    def orders(self, pilot: Pilot) -> dict[str, Array]:
        """Choose each numeric variable's basis functions, by their orders.

        Those of orders zero and one come first, if the model lacks a constant or a trend.
        """
        rows, design, projection = pilot.rows, pilot.design, pilot.projection
        n_units = pilot.examination.n_groups or pilot.n_cases - projection.rank
        count = min(self.max_dimension, max(int(n_units) // 4, int(n_units > 1)))
        weights = rows.weights * pilot.working.weights
        has_constant = projection.spans(design, rows.along_predictor(np.ones(len(rows))), weights)
        orders = {}
        for name, bins in pilot.bins.items():
            if bins.levels is None:
                trend = self.position(pilot, name)[rows.codes[name]]
                trend = rows.along_predictor(trend - trend @ weights / weights.sum())
                wanted = np.ones(count + 2, bool)
                wanted[:2] = not has_constant, not projection.spans(design, trend, weights, 0.5)
                orders[name] = np.flatnonzero(wanted)[:count]
        return orders

    def tabulate(self, pilot: Pilot, orders: dict[str, Array]) -> FeatureTables:
        """Tabulate the basis functions, and products of the variables' positions for pairs."""
        tables, factors, paired = {}, {}, paired_covariates(pilot)
        for name, bins in pilot.bins.items():
            if name in orders:
                position = self.position(pilot, name)
                count = orders[name].max(initial=0) + 1
                tables[name] = BASES[self.basis](position, count)[orders[name]]
                factor = (position - position @ bins.shares)[None]
            else:
                tables[name] = bins.indicators(pilot.n_cases)[:-1]
                factor = tables[name][:N_PAIRED_LEVELS]
            if name in paired:
                factors[name] = factor
        return FeatureTables(tables, factors)
