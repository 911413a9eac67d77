"""From the user's data to rows that are ready to fit or test, missing outcomes dealt with."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sklearn_plm._data.chunks import Request, read_chunks, usable_rows
from sklearn_plm._data.digest import entangled_columns
from sklearn_plm._data.encoder import columns_of
from sklearn_plm._data.filling import filled
from sklearn_plm._data.learning import Learned, learn
from sklearn_plm._data.outcome import outcome_columns
from sklearn_plm._estimators.missing_outcomes import (
    auxiliary_terms,
    model_missing,
)
from sklearn_plm._estimators.precisions import with_precisions
from sklearn_plm._estimators.recipe import MODELLED, Inputs, Prepared, Recipe
from sklearn_plm._estimators.sets import arranged, set_factors
from sklearn_plm._formula.factors import Factor
from sklearn_plm._formula.terms import Terms, distinct
from sklearn_plm._likelihoods.conditional import Conditional
from sklearn_plm._likelihoods.likelihood import Likelihood
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._tables.table import is_dask
from sklearn_plm._terms.ranked import RankedBackend


def prepare(
    inputs: Inputs,
    recipe: Recipe,
    known: Sequence[Factor] = (),
    extra: Sequence[Factor] = (),
    with_spreads: bool = True,
) -> Prepared:
    """Encode the rows by the `known` factors and by those to learn, `extra` ones included."""
    terms, table = recipe.terms, inputs.table
    auxiliary = auxiliary_terms(table, recipe) if recipe.missing in MODELLED else Terms(())
    if terms.random or auxiliary.random:
        _check_random(terms, auxiliary, recipe, is_dask(table.data))
    sets = set_factors(table, recipe)
    factors = distinct([*known, *terms.factors, *auxiliary.factors, *extra, *sets])
    request = Request(columns_of(factors), True, recipe.outcome_code, None, recipe.outcome_form)
    for name in outcome_columns(recipe.outcome_code, table.names):
        if recipe.outcome_code == name and name in columns_of(terms.factors + auxiliary.factors):
            raise ValueError(f"The outcome {name!r} is also used as a covariate.")
    chunks = read_chunks(
        table, request, inputs.y, inputs.sample_weight, inputs.groups, recipe.n_jobs
    )
    smooths = terms.smooths * with_spreads + auxiliary.smooths
    learned = learn(
        chunks.map(filled, recipe.fills).map(usable_rows, recipe.missing).cached(),
        factors[len(known) :],
        known,
        spread_keys=list(dict.fromkeys(key for smooth in smooths for key in smooth.request.keys)),
        digested=() if known else entangled_columns(terms),
        classes=recipe.classes,
        has_copies=recipe.has_copies,
        are_open=isinstance(recipe.backend, RankedBackend),
    )
    if isinstance(recipe.likelihood, Conditional):
        return arranged(learned, recipe)
    learned = with_precisions(learned, recipe)
    _check_outcomes(learned, recipe.likelihood, is_to_fit=not known)
    if recipe.missing in MODELLED and learned.counts.missing_outcome:
        return model_missing(learned, recipe, auxiliary, is_dask(table.data))
    return Prepared(learned, learned.rows)


def _check_random(terms: Terms, auxiliary: Terms, recipe: Recipe, is_on_dask: bool) -> None:
    label = (terms.random + auxiliary.random)[0].label
    if is_on_dask:
        raise ValueError(
            f"{label} ties rows together, so they must be in memory. Call X.compute()."
        )
    if recipe.missing in MODELLED:
        raise ValueError(
            f'missing="{recipe.missing}" cannot go with {label}. A model with random effects is '
            'valid with missing="drop", if outcomes are missing at random.'
        )


def _check_outcomes(learned: Learned, likelihood: Likelihood, is_to_fit: bool) -> None:
    if type(likelihood).is_impossible is Likelihood.is_impossible:  # spare Dask a pass
        return

    def survey(rows: Rows) -> tuple[list[float], int]:
        y = rows.y if rows.observed is None else rows.y[rows.observed]
        return y[np.flatnonzero(likelihood.is_impossible(y))[:1]].tolist(), int(y.any())

    impossible, has_positive = learned.rows.sum(survey)
    start = f"The outcome {learned.outcome_name!r} is {likelihood.outcome}, but"
    if impossible:
        raise ValueError(f"{start} holds {impossible[0]:g}.")
    if is_to_fit and likelihood.link.name == "log" and not has_positive:
        raise ValueError(f"{start} is zero in every row, so its mean has no logarithm to fit.")
