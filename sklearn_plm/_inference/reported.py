"""The coefficients that tables show, and their order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sklearn_plm._likelihoods.likelihood import Likelihood
from sklearn_plm._terms.layout import Layout
from sklearn_plm._typing import Array


class Reported(NamedTuple):
    """Each predictor in turn shows its constants and then its slopes.

    The solver has all the intercepts, the likelihood's own parameters, and then all the slopes.

    Attributes
    ----------
    terms : list of str
        The names, for one predictor.
    constants : array
        The map from the intercepts and parameters to the constants that are shown.
    places : int array
        The position of each of those, and then of each slope.
    """

    terms: list[str]
    constants: Array
    places: Array

    @classmethod
    def of(cls, layout: Layout, likelihood: Likelihood) -> Reported:
        """Ask the likelihood for its constants."""
        names, constants = likelihood.reported_constants()
        if not layout.has_intercept:
            names, constants = [], np.empty((0, 0))
        terms = names + layout.names
        count = likelihood.n_predictors
        places = np.arange(count * len(terms)).reshape(count, len(terms))
        return cls(terms, constants, np.append(places[:, : len(names)], places[:, len(names) :]))

    @property
    def slopes(self) -> Array:
        """The positions of the slopes."""
        return self.places[len(self.constants) :]

    def arrange(self, rows: Array) -> Array:
        """Convert `rows`, of which there is one for each of the solver's constants and slopes."""
        count, arranged = self.constants.shape[1], np.empty((len(self.places), *rows.shape[1:]))
        arranged[self.places[: len(self.constants)]] = self.constants @ rows[:count]
        arranged[self.slopes] = rows[count:]
        return arranged

    def restore(self, rows: Array) -> Array:
        """Undo `arrange`, with zero for any constant that is not shown."""
        constants = np.linalg.pinv(self.constants) @ rows[self.places[: len(self.constants)]]
        return np.concatenate([constants, rows[self.slopes]])


def constant_places(layout: Layout, likelihood: Likelihood) -> list[int]:
    """Return the raw positions of the intercepts and of the likelihood's own parameters."""
    stop = likelihood.n_predictors * layout.width
    intercepts = range(0, stop * layout.has_intercept, layout.width)
    return [*intercepts, *range(stop, stop + likelihood.n_parameters)]
