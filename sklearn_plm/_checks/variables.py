"""What a study adds to its rows: each variable's bins, and the scale of precision weights."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sklearn_plm._checks.bins import Bins
from sklearn_plm._checks.examination import PREDICTOR, Examination
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._typing import Array

FITTED = "fitted"
_SCALE = "<scale>"


class Variable(NamedTuple):
    """A covariate, or the fitted value."""

    key: str
    bins: Bins

    def codes(self, rows: Rows) -> Array:
        """Return the bin of each of a study's rows."""
        return rows.features[f"<bin of {self.key}>"]


def scale_of(rows: Rows) -> Array | float:
    """Return the square roots of the precision weights, which multiply a study's rows."""
    return rows.features.get(_SCALE, 1.0)


def scaled(columns: Array, rows: Rows) -> Array:
    """Multiply columns by `scale_of` the rows."""
    return columns * rows.features[_SCALE] if _SCALE in rows.features else columns


def move_precision(rows: Rows) -> Rows:
    """Turn precision weights into `scale_of` the rows."""
    features = {**rows.features, _SCALE: np.sqrt(rows.weights)}
    return replace(rows, features=features, weights=(rows.weights > 0).astype(float))


def add_codes(rows: Rows, variables: Mapping[str, Variable]) -> Rows:
    """Add the features that `Variable.codes` reads."""
    codes = {
        f"<bin of {key}>": bins.code(rows.features[key]).astype(np.min_scalar_type(len(bins.edges)))
        for key, bins in variables.values()
    }
    return rows.with_features(codes)


def bin_variables(examination: Examination, rows: Rows, limit: int | None) -> dict[str, Variable]:
    """Give each covariate and the fitted value at most `limit` bins."""
    rows = rows.with_weight()
    variables = {}
    for name, covariate in examination.covariates.items():
        values = rows.features[covariate.key]
        if covariate.levels is None:
            bins = Bins.from_values(values, rows.weights, limit)
        else:
            bins = Bins.from_levels(values, rows.weights, covariate.levels)
        variables[name] = Variable(covariate.key, bins)

    predictor = rows.features[PREDICTOR]
    if len(variables) == 1:
        steps = np.diff(predictor[np.argsort(values)])
        slack = 1e-9 * np.ptp(predictor)
        if (steps >= -slack).all() or (steps <= slack).all():
            return variables
    name = FITTED if FITTED not in variables else f"<{FITTED}>"
    fitted = Bins.from_values(predictor, rows.weights, limit, computed=True)
    return {**variables, name: Variable(PREDICTOR, fitted)}
