"""Rows read again for a fitted model, beside its predictions, for the tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sklearn_plm._checks.examination import PREDICTOR, Covariate, Examination
from sklearn_plm._data.encoder import Encoder
from sklearn_plm._estimators.preparation import prepare
from sklearn_plm._estimators.recipe import MODELLED, Inputs, Recipe
from sklearn_plm._estimators.state import FittedState, predictor
from sklearn_plm._formula.factors import Factor
from sklearn_plm._formula.terms import distinct
from sklearn_plm._inference.fit import Fit
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._terms.spline import SplineBackend, spline_counterparts


def examine(
    state: FittedState,
    recipe: Recipe,
    inputs: Inputs,
    weighting: str,
    covariates: Sequence[Any] | None,
) -> Examination:
    """Encode the rows as in ``fit``, but with weights in place of any stand-ins for outcomes."""
    encoder, fit = state.encoder, state.fit
    names = encoder.columns
    if covariates is not None:
        names = tuple(inputs.table.name_of(covariate, "covariates") for covariate in covariates)
    factors = {name: _covariate_factor(encoder, name) for name in names}
    missing = "ipw" if state.facts.missing in MODELLED else state.facts.missing
    needs_splines = not isinstance(recipe.backend, SplineBackend)
    prepared = prepare(
        inputs,
        replace(recipe, missing=missing),
        encoder.factors,
        distinct(factors.values()),
        with_spreads=needs_splines,
    )
    learned, layout = prepared.learned, fit.layout
    if needs_splines:
        splines = spline_counterparts(layout.smooths, learned.spreads)
        layout = replace(layout, penalised=(*splines, *layout.penalised[len(layout.smooths) :]))
    given, *unused = learned.counts
    return Examination(
        prepared.rows.map(_with_predictor, fit).cached(),
        layout,
        fit.likelihood,
        {name: Covariate(f.key, learned.factors[f.key].levels) for name, f in factors.items()},
        given - sum(unused),
        weighting if prepared.observed is None else "sampling",
        learned.n_groups,
        prepared.influences,
    )


def _covariate_factor(encoder: Encoder, name: str) -> Factor:
    """Take a column as categorical if the model does, and as it stands otherwise."""
    return encoder.categorical_factor(name) or Factor.of_column(name, "covariate")


def _with_predictor(rows: Rows, fit: Fit) -> Rows:
    return rows.with_features({PREDICTOR: predictor(fit, rows.features, len(rows))})
