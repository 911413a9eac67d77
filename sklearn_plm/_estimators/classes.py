"""What the classifier does with three or more classes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from sklearn_plm._data.learning import Learned
from sklearn_plm._estimators.pickling import register
from sklearn_plm._estimators.recipe import Prepared, Recipe
from sklearn_plm._inference.fit import Fit
from sklearn_plm._inference.views import class_views, predictor_views
from sklearn_plm._likelihoods.multinomial import Multinomial
from sklearn_plm._likelihoods.ordinal import Ordinal
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._reports.tables import stacked
from sklearn_plm._tables.table import is_dask
from sklearn_plm._typing import Array

Method = TypeVar("Method", bound=Callable[..., Any])

register(Multinomial, Ordinal)


def with_classes(recipe: Recipe, prepared: Prepared, is_ordinal: bool) -> Recipe:
    """Choose the likelihood, once the outcome's classes are known."""
    learned, link = prepared.learned, recipe.likelihood.link.name
    assert learned.classes is not None
    if is_ordinal:
        _check_order(learned)
    if (count := len(learned.classes)) == 2:
        return recipe
    has = f"The outcome {learned.outcome_name!r} has {count} classes"
    kind = Ordinal if is_ordinal else Multinomial
    if count > kind.most_classes:
        raise ValueError(f"{has}; the limit is {kind.most_classes} for the {kind.name} model.")
    only = "Only binary classification is supported."
    if recipe.has_precisions:
        raise ValueError(f'{only} {has}, which have no precision. Use weight_type="frequency".')
    if not is_ordinal and link != "logit":
        raise ValueError(f'{only} {has}, so link="{link}" needs an order, and ordinal=True.')
    if not is_ordinal and recipe.terms.offsets:
        raise ValueError(f"{has} with no order, so an offset does not say which it favours.")
    totals = prepared.rows.sum(class_totals, count)
    labels, shares = learned.classes.tolist(), (totals / totals.sum()).tolist()
    return replace(recipe, likelihood=kind(link, tuple(labels), tuple(shares)))


def _check_order(learned: Learned) -> None:
    assert learned.classes is not None
    labels = learned.classes.tolist()
    if isinstance(labels[0], str) and not learned.is_ordered:
        raise ValueError(
            f"ordinal=True needs the order of the classes, and {learned.outcome_name!r} holds text "
            f"that declares none: {labels}. List them from lowest to highest in "
            "pandas.Categorical(values, [...], ordered=True) or a polars Enum, or use numbers."
        )


def class_totals(rows: Rows, count: int) -> Array:
    """Return the weight in each of `count` classes."""
    return np.bincount(rows.y.astype(np.intp), rows.weights, count)


def for_each_class(method: Method, inner: str | None = None) -> Method:
    """Make a model's `method` give a table for the chance of each class, one above the other."""
    return _for_each(class_views, method, inner)


def for_each_predictor(method: Method, inner: str | None = None) -> Method:
    """Do so for each class's log odds against the first, if the classes have no order."""
    return _for_each(predictor_views, method, inner)


def _for_each(views: Callable[[Fit], dict[Any, Fit]], method: Any, inner: str | None) -> Any:
    @wraps(method)
    def each(model: Any, *args: Any, **kwargs: Any) -> Any:
        fits = views(model._fitted.fit).items()
        tables = {label: method(_viewing(model, fit), *args, **kwargs) for label, fit in fits}
        if len(tables) > 1 and any(map(is_dask, tables.values())):
            raise ValueError(f"For classes with no order, {method.__name__} needs X in memory.")
        return stacked(tables, inner)

    return each


def _viewing(model: Any, fit: Fit) -> Any:
    """Return the model with one of its views in place of its fit."""
    view = object.__new__(type(model))
    vars(view).update(vars(model), _state=replace(model._state, fit=fit))
    return view
