"""What tools that rank or explain the columns of X read from a model."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from sklearn_plm._data.encoder import columns_of
from sklearn_plm._estimators.state import FittedState
from sklearn_plm._typing import Array

# These take `coef_` for one slope per column of X, and prefer it to `feature_importances_`.
_READ_BY_COLUMN = ("sklearn.feature_selection.", "shap.")


class Slopes:
    """`coef_`, which tools that would pair it with the wrong columns do not see.

    They ask for nothing but the attribute, so only the module that asks can tell them from users.
    """

    def __get__(self, model: Any, owner: type) -> Any:
        if model is None:
            return self
        if "coef_" not in vars(model):
            raise AttributeError(f"This {owner.__name__} has no coef_ until it is fitted.")
        asker = sys._getframe(1).f_globals.get("__name__", "")
        if asker.startswith(_READ_BY_COLUMN) and not _has_slope_per_column(model._fitted):
            # An AttributeError sends selectors to the importances, but SHAP would swallow it.
            raise (TypeError if asker.startswith("shap.") else AttributeError)(
                "coef_ does not follow the columns of X, because the model has a smooth, a factor "
                "or a formula that reorders them. Use feature_importances_, or explain predict."
            )
        return vars(model)["coef_"]

    def __set__(self, model: Any, value: Array) -> None:
        vars(model)["coef_"] = value

    def __delete__(self, model: Any) -> None:
        del vars(model)["coef_"]


def _has_slope_per_column(state: FittedState) -> bool:
    layout, encoder = state.fit.layout, state.encoder
    is_plain = all(factor.code is None and factor.levels is None for factor in encoder.factors)
    return (
        is_plain
        and not (layout.penalised or layout.offsets or layout.random)
        and (tuple(layout.names) == encoder.names)
    )


def importances(state: FittedState) -> Array:
    """Return each column's share of the roots of the Wald statistics of the terms that hold it."""
    fit, encoder = state.fit, state.encoder
    layout, covariance = fit.layout, fit.raw_covariance.value
    if fit.whitening is not None:
        covariance = fit.whitening @ covariance @ fit.whitening.T
    held: dict[str, list[int]] = {name: [] for name in encoder.names}
    for term, span in zip(layout.terms, layout.spans, strict=True):
        for name in columns_of(map(encoder.factor, term.keys)):
            for first in range(0, fit.likelihood.n_predictors * layout.width, layout.width):
                held[name] += range(first + span.start, first + span.stop)
    sizes = np.array([_distance(fit.raw_coef, covariance, held[name]) for name in encoder.names])
    for random in layout.random:
        effects, errors = random.fitted.effects, random.fitted.errors
        is_held = np.isin(encoder.names, columns_of(map(encoder.factor, random.keys)))
        sizes = np.hypot(sizes, is_held * np.linalg.norm(effects / errors))
    return sizes / (sizes.sum() or 1.0)


def _distance(coef: Array, covariance: Array, positions: list[int]) -> float:
    """Return how many standard errors some coefficients lie from zero, jointly."""
    errors = np.sqrt(covariance.diagonal()[positions].clip(0))
    kept, errors = np.array(positions, np.intp)[errors > 0], errors[errors > 0]
    scores = coef[kept] / errors
    correlation = covariance[np.ix_(kept, kept)] / np.outer(errors, errors)
    # Centring a curve or a factor makes its covariance singular.
    return float(np.sqrt(abs(scores @ np.linalg.pinv(correlation, 1e-10, hermitian=True) @ scores)))
