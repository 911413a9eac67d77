"""The models for missing outcomes, from the user's options."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from sklearn_plm._data.coding import build_layout
from sklearn_plm._data.learning import Learned
from sklearn_plm._estimators.propensity import Propensity, linear_columns
from sklearn_plm._estimators.recipe import Prepared, Recipe
from sklearn_plm._estimators.routing import fit_with
from sklearn_plm._formula.factors import Factor
from sklearn_plm._formula.parsing import split_formula
from sklearn_plm._formula.terms import Terms, terms_of_formula
from sklearn_plm._inference import missing
from sklearn_plm._inference.missing import Auxiliary
from sklearn_plm._likelihoods import ExponentialFamily
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.resampling import N_FOLDS
from sklearn_plm._numerics.rows import Rows, gather, in_chunks
from sklearn_plm._tables.table import Table
from sklearn_plm._terms.layout import Layout
from sklearn_plm._terms.spline import SplineBackend
from sklearn_plm._typing import Array
from sklearn_plm.exceptions import PositivityWarning


def auxiliary_terms(table: Table, recipe: Recipe) -> Terms:
    """Return the terms that predict whether an outcome is observed."""
    extra = Terms(tuple((Factor.of_column(name, "column"),) for name in recipe.auxiliary_names))
    if isinstance(recipe.propensity, str):
        if split_formula(recipe.propensity)[0] is not None:
            raise ValueError(f"propensity takes a right-hand side only; got {recipe.propensity!r}.")
        terms = terms_of_formula(recipe.propensity, table.names, table.namespace).joined(extra)
        if not terms.has_intercept:
            raise ValueError("propensity must keep its intercept.")
        return terms
    is_model = hasattr(recipe.propensity, "predict_proba") and is_classifier(recipe.propensity)
    if recipe.propensity is not None and not is_model:
        raise ValueError(
            "propensity must be a formula, or a scikit-learn classifier with predict_proba; got "
            f"{recipe.propensity!r}. Pass known probabilities as sample_weight=1 / probabilities."
        )
    return recipe.terms.straightened().joined(extra)


def model_missing(learned: Learned, recipe: Recipe, auxiliary: Terms, on_dask: bool) -> Prepared:
    """Reweight the observed rows, or give the others stand-ins, as the recipe says."""
    if recipe.missing != "ipw" and learned.classes is not None and len(learned.classes) > 2:
        raise ValueError(
            f'missing="{recipe.missing}" needs a number to stand in for each missing outcome, and '
            f'{learned.outcome_name!r} has {len(learned.classes)} classes. Use missing="ipw".'
        )

    def layout_of(terms: Terms) -> Layout:
        terms = replace(terms, has_intercept=True)
        return build_layout(terms, learned, SplineBackend(), learned.counts.given)

    rows = learned.rows
    propensity: Auxiliary | None = None
    if recipe.propensity is None or isinstance(recipe.propensity, str):
        propensity = missing.fit_propensity(rows, layout_of(auxiliary))
        rows = rows.map(missing.with_propensities, propensity).cached()
        kept = Propensity(propensity.layout, propensity.coef)
    elif on_dask:
        raise ValueError("On Dask input, propensity must be a formula, not a classifier.")
    else:
        rows, kept = _cross_fit(rows, layout_of(auxiliary), recipe)
    _check_positivity(rows)

    weighted = rows.map(missing.weight_observed, propensity)
    influences: tuple[Array, ...] = (propensity.influence,) if propensity else ()
    if recipe.missing == "ipw":
        weighted = weighted.cached()
        return Prepared(learned, weighted, influences, weighted, kept)
    augment, layout = recipe.missing == "aipw", layout_of(recipe.terms.joined(auxiliary))
    assert isinstance(recipe.likelihood, ExponentialFamily)
    outcome = missing.fit_outcome(rows, layout, recipe.likelihood, augment)
    augmented = (propensity, missing.augmentation(rows, outcome)) if augment else (None, None)
    filled = rows.map(missing.fill_outcomes, outcome, *augmented).cached()
    observed = weighted if augment else rows.map(missing.complete_cases)
    influences = (outcome.influence, *influences * augment)
    return Prepared(learned, filled, influences, observed, kept, outcome.likelihood.for_users()[0])


def _cross_fit(
    rows: Partitions[Rows], layout: Layout, recipe: Recipe
) -> tuple[Partitions[Rows], Propensity]:
    """Give each row a propensity from a classifier that was fitted without it."""
    whole, classifiers = gather(rows), []
    observed, weights, groups = np.asarray(whole.observed), whole.weights, whole.groups
    n_folds = min(N_FOLDS, observed.sum(), (~observed).sum())
    if n_folds < 2:
        raise ValueError("A propensity classifier needs two missing and two observed outcomes.")

    classifier = clone(recipe.propensity)
    unseeded = [
        k for k, v in classifier.get_params().items() if k.endswith("random_state") and v is None
    ]
    classifier.set_params(**dict.fromkeys(unseeded, recipe.seed))
    per_row = {"sample_weight": weights if np.ptp(weights) else None, "groups": groups}
    X, propensities = linear_columns(layout, whole.features, len(whole)), np.empty(len(whole))
    splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
    folds = splitter(n_folds, shuffle=True, random_state=recipe.seed)
    for train, test in folds.split(X, observed, groups):
        given = {name: values[train] for name, values in per_row.items() if values is not None}
        fitted = fit_with(classifier, X.iloc[train], observed[train].astype(int), given)
        propensities[test] = fitted.predict_proba(X.iloc[test]) @ fitted.classes_
        classifiers.append(fitted)
    if n_impossible := (propensities[observed] == 0).sum():
        raise ValueError(
            f"The propensity classifier gives probability zero to {n_impossible} outcomes that "
            "were observed, so their weights are infinite. Use a smoother or calibrated one."
        )
    rows = in_chunks(replace(whole, propensity=propensities), recipe.n_jobs)
    return rows, Propensity(layout, classifiers=tuple(classifiers))


def _check_positivity(rows: Partitions[Rows]) -> None:
    total, unlikely = rows.sum(missing.positivity_totals)
    if unlikely > 0.01 * total:
        warnings.warn(
            f"{unlikely / total:.1%} of the rows have less than a {missing.LOW_PROPENSITY:.0%} "
            "chance of an observed outcome, so the data say little about rows like them. No "
            "weight was clipped. Consider restricting the analysis to the other rows.",
            PositivityWarning,
            stacklevel=5,
        )
