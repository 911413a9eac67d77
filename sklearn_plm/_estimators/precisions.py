"""Trials and precision weights, moved to where the outcome's law looks for them."""

from dataclasses import replace

import numpy as np

from sklearn_plm._data.learning import Learned
from sklearn_plm._data.wide_outcome import shares_and_trials
from sklearn_plm._estimators.recipe import Recipe
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._typing import Array


def with_precisions(learned: Learned, recipe: Recipe) -> Learned:
    """Give the rows their `Rows.precisions`. Counts out of trials become a proportion."""
    if not (recipe.has_precisions or learned.has_trials):
        return learned
    rows, name = learned.rows.map(_moved, recipe.has_precisions).cached(), learned.outcome_name
    if not learned.has_trials:
        return replace(learned, rows=rows)
    counts, (n_empty, cases, controls) = learned.counts, rows.sum(_totals)
    if (
        counts.missing_outcome
        and recipe.missing in ("aipw", "impute")
        and not recipe.has_precisions
    ):
        raise ValueError(
            f'missing="{recipe.missing}" needs the trials of the rows that lack {name!r}. Use '
            '"ipw", or give a proportion and its trials with weight_type="precision".'
        )
    if recipe.classes is True and not (cases and controls):
        raise ValueError(f"The outcome {name!r} has no {'controls' if cases else 'cases'}.")
    counts = counts._replace(zero_weight=counts.zero_weight + int(n_empty))
    return replace(learned, rows=rows, counts=counts)


def _moved(rows: Rows, has_precisions: bool) -> Rows:
    if has_precisions:
        rows = replace(rows, weights=np.ones(len(rows)), precisions=rows.weights)
    if rows.y.ndim == 1:
        return rows
    shares, trials = shares_and_trials(rows.y)
    weights = rows.weights * ((trials > 0) | ~np.asarray(rows.observed))
    precisions = np.where(trials > 0, trials, 1) * (rows.precisions if has_precisions else 1)
    copies = None if rows.copies is None else weights
    return replace(rows, y=shares, weights=weights, copies=copies, precisions=precisions)


def _totals(rows: Rows) -> Array:
    seen = rows.weights * np.asarray(rows.observed)
    return np.array([np.sum(rows.weights == 0), seen @ rows.y, seen @ (1 - rows.y)])
