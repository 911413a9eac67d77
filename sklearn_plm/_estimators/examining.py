"""Rows read again for a fitted model, beside its predictions, for the tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from sklearn_plm._checks.examination import Conditioning, Covariate, Examination, ExaminedRows
from sklearn_plm._data.encoder import Encoder, columns_of
from sklearn_plm._estimators.preparation import prepare
from sklearn_plm._estimators.random_effects import with_drawn_effects, without_effects
from sklearn_plm._estimators.recipe import MODELLED, Inputs, Recipe
from sklearn_plm._estimators.state import Features, FittedState, predictor
from sklearn_plm._formula.factors import Factor
from sklearn_plm._formula.terms import distinct
from sklearn_plm._inference.fit import Fit
from sklearn_plm._likelihoods import ExponentialFamily
from sklearn_plm._likelihoods.categorical import Categorical
from sklearn_plm._likelihoods.conditional import Conditional
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows, gather, in_chunks
from sklearn_plm._terms.spline import SplineBackend, spline_counterparts
from sklearn_plm._typing import Array


def examine(
    state: FittedState,
    recipe: Recipe,
    inputs: Inputs,
    weighting: str,
    covariates: Sequence[Any] | None,
) -> Examination:
    """Encode the rows as in ``fit``, but with weights in place of any stand-ins for outcomes."""
    encoder, fit = state.encoder, state.fit
    # The rows may have new levels of a random term, which must stay apart.
    known, exposures = [f for f in encoder.factors if f.role != "level"], exposure_columns(state)
    names = tuple(name for name in columns_of(known) if name not in exposures)
    if covariates is not None:
        names = tuple(inputs.table.name_of(covariate, "covariates") for covariate in covariates)
    factors = {name: _covariate_factor(encoder, name) for name in names}
    missing = "ipw" if state.facts.missing in MODELLED else state.facts.missing
    needs_splines = not isinstance(recipe.backend, SplineBackend)
    prepared = prepare(
        inputs,
        replace(recipe, missing=missing, fills=encoder.fills),
        known,
        distinct(factors.values()),
        with_spreads=needs_splines,
    )
    learned, layout = prepared.learned, fit.layout
    if needs_splines:
        splines = spline_counterparts(layout.smooths, learned.spreads)
        layout = replace(layout, penalised=(*splines, *layout.penalised[len(layout.smooths) :]))
    keys = {key for smooth in fit.layout.smooths for key in smooth.request.keys}
    smoothed = columns_of(factor for factor in encoder.factors if factor.key in keys)
    given, *unused = learned.counts
    has_rates = recipe.has_precisions and inputs.sample_weight is not None
    likelihood, conditioning = fit.likelihood, None
    if prepared.order is None:
        rows = prepared.rows.map(_with_predictor, without_effects(fit)).cached()
        rows = with_drawn_effects(fit, rows, recipe.seed) if fit.layout.random else rows
    else:
        rows, likelihood, conditioning = _conditioned(gather(prepared.rows), prepared.order, fit)
    is_adjusted = fit.raw_adjustment is not None and not (conditioning or fit.layout.random)
    return Examination(
        rows,
        layout,
        likelihood,
        {
            name: Covariate(f.key, _levels(learned.factors[f.key]), name in smoothed)
            for name, f in factors.items()
        },
        given - sum(unused),
        weighting if prepared.observed is None else "sampling",
        learned.n_groups,
        prepared.influences,
        _has_exposure(fit) or (has_rates and fit.likelihood.may_overdisperse),
        fit.parameters,
        conditioning=conditioning,
        unadjust=partial(_unadjusted, fit) if is_adjusted else None,
    )


def _unadjusted(fit: Fit, examination: Examination) -> Examination:
    assert fit.raw_adjustment is not None
    fit = replace(fit, raw_coef=fit.raw_coef - fit.raw_adjustment)
    rows = examination.rows.map(_predicted_again, fit).cached()
    return replace(examination, rows=rows, parameters=fit.parameters, unadjust=None)


def _predicted_again(rows: ExaminedRows, fit: Fit) -> ExaminedRows:
    return replace(rows, predictor=_predictors(fit, rows.features, len(rows)))


def _conditioned(
    rows: Any, order: Array, fit: Fit
) -> tuple[Partitions[ExaminedRows], ExponentialFamily, Conditioning]:
    """Put sorted rows back in the user's order, as outcomes with the means that their sets give."""
    assert isinstance(fit.likelihood, Conditional)
    values = predictor(fit, rows.features, len(rows))
    family = fit.likelihood.family
    means = fit.likelihood.law(rows, values).expected / rows.weights
    plain = {field.name: getattr(rows, field.name) for field in fields(Rows)}
    means = family.link.forward(means.clip(*family.link.means))
    examined = ExaminedRows(**plain, predictor=means, fitted=values).take(order.argsort())
    return in_chunks(examined), family, Conditioning(fit.likelihood, rows, values, order)


def exposure_columns(state: FittedState) -> set[str]:
    """Name the columns that serve only as an exposure, which may depend on the outcome."""
    factors, offsets = state.encoder.factors, state.fit.layout.offsets
    others = columns_of(factor for factor in factors if factor.key not in offsets)
    return set(state.encoder.columns) - set(others) if _has_exposure(state.fit) else set()


def fitted_value(fit: Fit, features: Features, size: int) -> Array:
    """Return the predictor, less any log exposure. Of several, that of not the first class."""
    return _per_exposure(fit, features, _predictors(without_effects(fit), features, size))


def _predictors(fit: Fit, features: Features, size: int) -> Array:
    if not isinstance(fit.likelihood, Categorical):
        return predictor(fit, features, size)
    return fit.predictors(fit.layout.design(features, size), fit.layout.offset(features)).T


def _has_exposure(fit: Fit) -> bool:
    return bool(fit.layout.offsets) and fit.likelihood.link.name == "log"


def _per_exposure(fit: Fit, features: Features, values: Array) -> Array:
    if values.ndim > 1:
        return np.logaddexp.reduce(values, axis=1)
    return values - fit.layout.offset(features) if _has_exposure(fit) else values


def _levels(factor: Factor) -> tuple[Any, ...] | None:
    return (*(factor.levels or ()), "<other>") if factor.is_open else factor.levels


def _covariate_factor(encoder: Encoder, name: str) -> Factor:
    """Take a column as categorical if the model does, and as it stands otherwise."""
    return encoder.categorical_factor(name) or Factor.of_column(name, "covariate")


def _with_predictor(rows: Rows, fit: Fit) -> ExaminedRows:
    values = _predictors(fit, rows.features, len(rows))
    fitted = _per_exposure(fit, rows.features, values)
    return ExaminedRows(**vars(rows), predictor=values, fitted=fitted)
