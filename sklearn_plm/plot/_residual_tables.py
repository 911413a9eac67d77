"""The numbers behind `ResidualDisplay`."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from sklearn_plm._checks.sample.bins import Bins
from sklearn_plm._estimators.checks.subject import Data, Subject
from sklearn_plm._estimators.recipe import MODELLED
from sklearn_plm._numerics.rows import gather
from sklearn_plm._tables.columns import Column, restore
from sklearn_plm._tables.table import read_table
from sklearn_plm._typing import Array
from sklearn_plm.plot import _drawing as drawing
from sklearn_plm.plot._population import weights_of


def row_weights(model: Any, data: Data, values: Array) -> tuple[Array, str]:
    """Return the rows' weights, zero where `values` is NaN, and what they mean."""
    weights = weights_of(read_table(data.X), data.sample_weight)
    is_missing = np.isnan(values)
    if model._fitted.facts.missing in MODELLED and is_missing.any() and not is_missing.all():
        rows = gather(Subject.of(model).examine(data, None, number_rows=True).rows)
        weights = np.bincount(np.asarray(rows.positions), rows.weights, len(weights))
        return weights, "sampling"
    return np.where(is_missing, 0.0, weights), model.weight_type


def qq_table(scores: Array, weights: Array, n: float, confidence_level: float) -> pd.DataFrame:
    """Set sorted scores against normal quantiles, given `n` rows' worth of information."""
    order = np.argsort(scores)
    shares = weights[order] / weights.sum()
    levels = (shares.cumsum() - shares / 2).clip(1e-15, 1 - 1e-15)
    expected = special.ndtri(levels)
    shown = np.arange(len(order))
    if len(order) > drawing.MOST_MARKS:  # evenly along the axis, which keeps the tails whole
        targets = np.linspace(expected[0], expected[-1], drawing.MOST_MARKS)
        shown = np.unique(expected.searchsorted(targets))
    # The k-th smallest of n uniform draws follows the law Beta(k, n + 1 - k).
    ranks = n * levels[shown] + 0.5
    lower, upper = (
        special.ndtri(special.betaincinv(ranks, n + 1 - ranks, (1 + sign * confidence_level) / 2))
        for sign in (-1, 1)
    )
    return pd.DataFrame(
        {
            "expected": expected[shown],
            "residual": scores[order][shown],
            "lower": lower,
            "upper": upper,
        }
    )


def binned_table(
    column: Column, n_bins: int, critical: float, residuals: Array, weights: Array, variances: Array
) -> pd.DataFrame:
    """Average the residuals in bins of `column`."""
    if column.levels is not None or column.kind == "boolean":
        used, codes = np.unique(column.values, return_inverse=True)
        positions = pd.Series(column._replace(values=used).labels(), dtype=object)
        if column.kind == "text":  # its levels come in the order of the rows
            positions = positions.sort_values()
    else:
        if np.isinf(column.values).any():
            raise ValueError(f"against names {column.name!r}, which contains infinity.")
        ties = Bins.from_values(column.values, weights, computed=True)
        codes = ties.code(column.values)
        if len(ties.values) > n_bins:
            codes = np.unique(np.floor(n_bins * ties.midranks), return_inverse=True)[1][codes]
        centres = np.bincount(codes, weights * column.values) / np.bincount(codes, weights)
        positions = pd.Series(restore(centres, column.kind))
    totals = np.bincount(codes, weights)
    means = np.bincount(codes, weights * residuals) / totals
    margins = critical * np.sqrt(np.bincount(codes, variances)) / totals
    table = pd.DataFrame({"residual": means, "lower": -margins, "upper": margins})
    return positions.to_frame("position").join(table).reset_index(drop=True)
