"""Strata and matched sets: the rows that a conditional likelihood compares."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_plm._data.chunks import Chunk, missing_covariates
from sklearn_plm._data.encoder import columns_of
from sklearn_plm._data.learning import Learned
from sklearn_plm._data.wide_outcome import split_outcome
from sklearn_plm._estimators.pickling import register
from sklearn_plm._estimators.recipe import MODELLED, Prepared, Recipe
from sklearn_plm._estimators.state import FittedState, predictor
from sklearn_plm._formula.factors import Factor, Labels
from sklearn_plm._formula.terms import Terms, terms_of_formula
from sklearn_plm._likelihoods.conditional import Conditional, relative, set_codes
from sklearn_plm._likelihoods.cox import Cox
from sklearn_plm._likelihoods.matched import Matched
from sklearn_plm._numerics.partitions import InMemory
from sklearn_plm._numerics.rows import Rows, gather
from sklearn_plm._solver.sample import Sample
from sklearn_plm._tables.table import Table, as_frame, is_dask
from sklearn_plm._typing import Array

_OWNERS = {"strata": "PartiallyLinearCoxRegressor", "matched": "PartiallyLinearLogisticRegressor"}

register(Cox, Matched)


def set_factors(table: Table, recipe: Recipe) -> list[Factor]:
    """Return the factors that give the sets, and refuse what a model with sets cannot take."""
    likelihood = recipe.likelihood
    for name, _ in recipe.terms.sets:
        if name != getattr(likelihood, "set_term", None):
            raise ValueError(
                f"{name}() is for {_OWNERS[name]}. For an intercept in each group write C(g), and "
                "for a survey's strata pass strata= to fit."
            )
    form, parts = split_outcome(recipe.outcome_code or "y")
    if form == "times":  # of three parts, the times may be those of a covariate that changes
        for name in set(parts[2:] or parts) & set(columns_of(recipe.terms.factors)):
            raise ValueError(f"The outcome {name!r} is also used as a covariate.")
    if isinstance(likelihood, Conditional):
        in_memory(table.data, likelihood)
        if recipe.has_precisions:
            raise ValueError(
                f'weight_type must be "sampling" or "frequency" for a {likelihood.name} model.'
            )
        if recipe.missing in MODELLED:
            raise ValueError(
                f'missing="{recipe.missing}" is not available for a {likelihood.name} model. '
                'Choose missing="drop".'
            )
    return _factors(recipe.terms)


def fitted_set_factors(state: FittedState) -> list[Factor]:
    """Return those of a fitted model, which keeps no list of its matched sets."""
    formula, encoder = state.facts.formula, state.encoder
    return _factors(terms_of_formula(formula, encoder.names, encoder.namespace)) if formula else []


def _factors(terms: Terms) -> list[Factor]:
    return [factor for _, factor in terms.sets]


def in_memory(X: Any, likelihood: Conditional) -> Any:
    """Return `X` in a form that can be read twice, unless it is Dask's."""
    if is_dask(X):
        raise ValueError(
            f"A {likelihood.name} model compares rows with each other, so its sums do not add "
            "over Dask partitions. Bring the columns that it uses into memory with X.compute()."
        )
    return as_frame(X)


def arranged(learned: Learned, recipe: Recipe) -> Prepared:
    """Put all the rows in one chunk, in the order that the likelihood needs."""
    assert isinstance(recipe.likelihood, Conditional)
    if learned.classes is not None and len(learned.classes) > 2:
        raise ValueError(
            f"matched() needs two classes, and {learned.outcome_name!r} has {len(learned.classes)}."
        )
    rows = gather(learned.rows)
    sets = set_codes([rows.features[factor.key] for factor in _factors(recipe.terms)], len(rows))
    rows, order = recipe.likelihood.arrange(rows, sets)
    recipe.likelihood.check(rows)
    learned = replace(learned, rows=InMemory([rows]), n_events=int(rows.y.sum()), has_trials=False)
    return Prepared(learned, learned.rows, order=order)


def with_sets_as_groups(sample: Sample) -> Sample:
    """Make each matched set a cluster, as a sandwich needs if there are no others."""
    rows: Any = gather(sample.rows)
    if rows.copies is not None:
        raise ValueError('With matched(), frequency weights need cov_type="model", or groups.')
    clustered = InMemory([replace(rows, groups=rows.sets)])
    return replace(sample, rows=clustered, n_groups=int(rows.sets[-1]) + 1)


def predictor_and_sets(state: FittedState, X: Any) -> tuple[Array, Array]:
    """Return each row's predictor, NaN if it lacks anything, and its set among those of `X`."""
    facts, factors = state.facts, fitted_set_factors(state)
    assert isinstance(state.fit.likelihood, Conditional)
    X = in_memory(X, state.fit.likelihood)
    table, values = state.encoder.align(X, facts.estimator), state.for_each_row(X, predictor)
    chunk = Chunk({name: table.column(name) for name in columns_of(factors)}, len(values))
    if (gaps := chunk.gaps()) and facts.missing == "raise":
        raise missing_covariates(list(gaps), facts.missing)
    for mask in gaps.values():
        values[mask] = np.nan
    known, sets = ~np.isnan(values), np.zeros(len(values), np.intp)
    if size := int(known.sum()):
        parts = [factor.evaluate(chunk.take(known, size).columns) for factor in factors]
        sets[known] = set_codes([p.codes if isinstance(p, Labels) else p for p in parts], size)
    return values, sets


def chances_of_one_case(state: FittedState, X: Any) -> Array:
    """Return each row's chance of being the case, if its set in `X` has one."""
    values, sets = predictor_and_sets(state, X)
    known = ~np.isnan(values)
    odds = np.exp(relative(values[known], sets[known]))
    values[known] = odds / np.bincount(sets[known], odds)[sets[known]]
    return values


def chances_given_cases(state: FittedState, X: Any, outcome: Array) -> Array:
    """Return each row's chance of being a case, given how many its set has."""
    values, sets = predictor_and_sets(state, X)
    known, chances = np.flatnonzero(~np.isnan(values + outcome)), np.full(len(values), np.nan)
    if len(known):
        rows, order = Matched().arrange(Rows({}, outcome[known], np.ones(len(known))), sets[known])
        chances[known[order]] = Matched().law(rows, values[known[order]]).chances
    return chances
