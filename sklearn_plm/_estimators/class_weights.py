"""Weights for the classes, as in scikit-learn."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from sklearn_plm._estimators.classes import class_totals
from sklearn_plm._estimators.recipe import Prepared, Recipe
from sklearn_plm._likelihoods.conditional import Conditional
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._typing import Array


def with_class_weights(prepared: Prepared, recipe: Recipe, class_weight: Any) -> Prepared:
    """Multiply each row's weight by that of its class."""
    learned = prepared.learned
    assert learned.classes is not None
    has_stand_ins = prepared.observed is not None and prepared.observed is not prepared.rows
    for is_refused, other in (
        (has_stand_ins or recipe.missing == "multiple", f'missing="{recipe.missing}"'),
        (recipe.has_precisions or learned.has_trials, "counts out of trials"),
        (isinstance(recipe.likelihood, Conditional), "matched()"),
        (bool(recipe.terms.random), "re()"),
    ):
        if is_refused:
            raise ValueError(f"class_weight cannot go with {other}.")
    labels = learned.classes.tolist()
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = prepared.rows.sum(class_totals, len(labels))
        factors = totals.mean() / totals
    else:
        factors = _read(class_weight, labels)
    rows = prepared.rows.map(_weighted, factors).cached()
    return replace(prepared, rows=rows, observed=prepared.observed and rows)


def _read(class_weight: Any, labels: list[Any]) -> Array:
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f'class_weight must be None, "balanced" or a dict from classes to weights; got '
            f"{class_weight!r}."
        )
    # A fold may lack a class, so a dict may name more classes, if it names all that there are.
    unknown = [label for label in class_weight if label not in labels]
    if unknown and not set(labels) <= set(class_weight):
        raise ValueError(f"class_weight names {unknown[0]!r}, but the classes are {labels}.")
    for label, value in class_weight.items():
        if not (isinstance(value, Real) and 0 < float(value) < np.inf):
            raise ValueError(
                f"class_weight must be positive and finite; got {value!r} for {label!r}."
            )
    return np.array([class_weight.get(label, 1.0) for label in labels], float)


def _weighted(rows: Rows, factors: Array) -> Rows:
    return replace(rows, weights=rows.weights * factors[rows.y.astype(np.intp)])
