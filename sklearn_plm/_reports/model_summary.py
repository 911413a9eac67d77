"""The summary of a fitted model."""

from __future__ import annotations

import numpy as np

from sklearn_plm._inference.fit import Fit
from sklearn_plm._inference.rubin import Pooled
from sklearn_plm._reports import advice, tables
from sklearn_plm._reports.facts import Facts
from sklearn_plm._reports.random_effects import spreads
from sklearn_plm._reports.summary import Summary, first_few
from sklearn_plm._typing import Array

_TREATMENTS = {
    "drop": "dropped",
    "indicator": "dropped",
    "ipw": "inverse probability weighting",
    "aipw": "augmented inverse probability weighting",
    "impute": "imputed",
}


def summarise(fit: Fit, facts: Facts, confidence_level: float) -> Summary:
    """Gather the facts, the tables and the advice."""
    coefficients = tables.coefficients(fit, confidence_level)
    found = {f"Coefficients, with {100 * confidence_level:g}% intervals": coefficients}
    if facts.n_imputations:
        coefficients["missing_information"] = _missing_information(fit)
    if (ratio := fit.likelihood.ratio_name) and fit.layout.names:
        slopes = coefficients.iloc[fit.slopes]
        found[f"{ratio}s"] = tables.ratios(slopes, ratio.lower().replace(" ", "_"))
    if fit.layout.penalised:
        found["Smooth terms"] = tables.smooths(fit)
    if fit.layout.random:
        found["Random effects"] = spreads(fit.layout.random, confidence_level)
    return Summary(facts.estimator, _facts(fit, facts), found, advice.notes(fit, facts))


def _missing_information(fit: Fit) -> Array:
    """Return Rubin's (1987) fraction for each coefficient."""
    assert fit.support is not None
    contrasts, pooled = tables.each_coefficient(fit), fit.support.value
    assert isinstance(pooled, Pooled)
    shares = np.where(fit.aliasing.involved, np.nan, pooled.shares(contrasts.whitened))
    return shares + (1 - shares) * 2 / (contrasts.dof + 3)


def _facts(fit: Fit, facts: Facts) -> dict[str, str]:
    errors = "model-based" if facts.cov_type == "model" else facts.cov_type
    if facts.n_groups:
        errors = f"clustered, {facts.n_groups:,} groups" + ", cr1" * (facts.cov_type == "cr1")
    is_weighted = facts.weight_type == "sampling" or (
        facts.n_missing and _TREATMENTS[facts.missing] != "dropped"
    )
    rows = "Rows used" if facts.imputed else "Rows observed"
    lines = {
        "Formula": facts.formula,
        "Outcome": f"{facts.target} ({fit.likelihood.name}, {fit.likelihood.link.name} link)",
        "Method": facts.method + ", Firth's adjustment" * fit.is_bias_reduced,
        rows: f"{facts.n_observed:,} of {facts.n_given:,}",
        "Events": facts.n_events is not None and f"{facts.n_events:,} rows with {facts.target}",
        "Trials": facts.n_trials and f"{facts.n_trials:,.10g}",
        "Outcomes missing": facts.n_missing
        and f"{facts.n_missing:,} ({_TREATMENTS[facts.missing]})",
        "Covariates missing": facts.n_incomplete and f"{facts.n_incomplete:,} rows (dropped)",
        "Values imputed": first_few([f"{n:,} of {name}" for name, n in facts.imputed.items()]),
        "Imputations": facts.n_imputations,
        "Weight zero": facts.n_zero_weight and f"{facts.n_zero_weight:,} rows",
        "Weights": facts.weight_type,
        "Effective sample size": (is_weighted or facts.weight_type) and f"{facts.n_effective:,.1f}",
        "Largest weight": is_weighted and f"{facts.largest_weight:.3g} times the mean",
        "Standard errors": "Bayesian" if fit.is_shrunken else errors,
        "Strata": facts.n_strata
        and f"{facts.n_strata:,}, leaving {fit.dof:,.0f} degrees of freedom",
        **{name.title(): f"{value:.4g}" for name, value in fit.likelihood.reported_shape.items()},
        "Scale": fit.scale != 1 and f"{fit.scale:.4g}",
        "Deviance": f"{fit.deviance:.6g} with {fit.edf:.3g} effective parameters",
        "AIC": f"{fit.aic:.6g}",
    }
    return {label: str(value) for label, value in lines.items() if value}
