"""The test that quantile residuals are independent of the covariates."""

from dataclasses import replace
from functools import partial

import numpy as np

from sklearn_plm._checks.examination import Examination
from sklearn_plm._checks.features import Features, Members, level_indicators, paired_covariates
from sklearn_plm._checks.findings import Findings
from sklearn_plm._checks.misfit import LazyShapes, estimate_shapes
from sklearn_plm._checks.projection import Projection
from sklearn_plm._checks.ranks import rank_residuals
from sklearn_plm._checks.refit import without_far_rows
from sklearn_plm._checks.residuals import DEPTH, quantile_residuals
from sklearn_plm._checks.scores import corrected_scores
from sklearn_plm._checks.spectra import SPECTRA, Spectrum, cosine_weights
from sklearn_plm._checks.study import Study
from sklearn_plm._checks.totals import Residuals, Totals, distance_to_fit, sum_residuals
from sklearn_plm._checks.variances import count_dispersion
from sklearn_plm._numerics.null_laws import cauchy_combination, weighted_chi2_sf
from sklearn_plm._typing import Array

_N_FEATURES, _N_PAIR_FEATURES = 10, 3
# A block with less than this share of its variance left is one that the model already spans.
_SPANNED = 1e-7
_LEAST_FREEDOM = 4


def check_independence(examination: Examination, statistic: str) -> tuple[Findings, LazyShapes]:
    """Test each block, with the weighted chi-squared law of its statistic."""
    study, residuals, projection, remarks = _prepare(examination)
    spectrum = SPECTRA[statistic]
    features = _tabulate(study, spectrum)
    totals = sum_residuals(study, features, residuals.evaluate, residuals.mean)
    residuals = _undo_shrinkage(study, residuals, projection, totals)
    scores = corrected_scores(study, features, residuals, projection, totals)

    scales = _scales(study, spectrum)
    has_freedom = study.n_cases >= projection.rank + _LEAST_FREEDOM
    statistics, pvalues = np.full((2, len(scores)), np.nan)
    for position, (members, block) in enumerate(zip(features.blocks, scores, strict=True)):
        depth = residuals.tested[len(members)]
        weights = np.repeat(scales[:depth], len(block.score) // depth)
        covariance = block.covariance * np.outer(weights, weights)
        if has_freedom and covariance.trace() > _SPANNED * (block.sizes @ weights**2) > 0:
            statistics[position] = np.sum((weights * block.score) ** 2)
            clusters = None if block.clusters is None else weights[:, None] * block.clusters
            pvalues[position] = _tail(statistics[position], covariance, clusters)

    tested = ~np.isnan(pvalues)
    priors = np.array([_prior(members, study) for members in features.blocks])
    findings = Findings(
        features.blocks,
        statistics,
        pvalues,
        np.minimum(pvalues * tested.sum(), 1),
        float(np.nansum(statistics)),
        cauchy_combination(pvalues[tested], priors[tested]) if tested.any() else np.nan,
        study.fitted_name,
        remarks=remarks | features.remarks,
    )
    return findings, partial(estimate_shapes, study, features, residuals, totals)


def dependence_score(examination: Examination, statistic: str) -> float:
    """Sum the statistic over the blocks, with no correction for a fit."""
    study, residuals, _, _ = _prepare(examination)
    spectrum = SPECTRA[statistic]
    features = _tabulate(study, spectrum)
    totals = sum_residuals(study, features, residuals.evaluate, residuals.mean)
    weights = _scales(study, spectrum)[:, None]
    blocks = zip(features.blocks, totals.blocks, strict=True)
    tested = (sums[residuals.span(members)] for members, sums in blocks)
    return float(sum(np.sum((sums * weights[: len(sums)]) ** 2) for sums in tested))


def _prior(members: Members, study: Study) -> float:
    """Weigh a block in the overall p-value. Pairs are many, and the fitted value repeats others."""
    return 1 / 2 if members == (study.fitted_name,) else 2 / 3 if len(members) > 1 else 1.0


def _tail(statistic: float, covariance: Array, clusters: Array | None) -> float:
    """Refer a sum of squared scores to its weighted chi-squared law."""
    eigenvalues = np.linalg.eigvalsh(covariance)
    if clusters is not None:
        # Each cluster's own square is in the law's mean too, so only cross terms are left to vary.
        own = np.sum(np.sum(clusters**2, axis=0) ** 2) / (eigenvalues @ eigenvalues)
        statistic += (statistic - eigenvalues.sum()) * (max(1 - own, 0.5) ** -0.5 - 1)
    return weighted_chi2_sf(statistic, eigenvalues)


def _prepare(examination: Examination) -> tuple[Study, Residuals, Projection, dict[str, float]]:
    study = Study.of(examination)
    if examination.likelihood.name != "gaussian":
        dispersion = count_dispersion(examination.likelihood, study.pilot)
        residuals = quantile_residuals(study, dispersion)
        projection = Projection.onto(study.design, study.pilot.weights * residuals.slopes[0])
        return study, residuals, projection, {"dispersion": dispersion} if dispersion else {}

    projection = Projection.onto(study.design, study.pilot.weights, 1.0)
    study, n_far = without_far_rows(study, projection)
    if n_far:
        projection = Projection.onto(study.design, study.pilot.weights, 1.0)
    residuals = rank_residuals(study, projection)
    projection = projection.reweighted(residuals.slopes[0, 0])
    return study, residuals, projection, {"far rows": n_far} if n_far else {}


def _undo_shrinkage(
    study: Study, residuals: Residuals, projection: Projection, totals: Totals
) -> Residuals:
    """Restore the variance that the fit took from each row, by the share of its leverage used."""
    used = max(1 - distance_to_fit(study, residuals, projection, totals.design), 0)
    leverages = projection.leverages(study.pilot.weights * residuals.slopes[0] / study.pilot.cases)
    root = residuals.roots[0].copy()
    # Of a continuous outcome's cosines, only the first moves with the fit to any extent.
    moved = slice(1) if study.examination.likelihood.name == "gaussian" else slice(None)
    root[moved] /= np.sqrt(1 - used * np.minimum(leverages, 0.5))
    return replace(residuals, roots=(root, *residuals.roots[1:]))


def _tabulate(study: Study, spectrum: Spectrum) -> Features:
    tables = {
        name: spectrum.features(bins, _N_FEATURES)
        if bins.levels is None or len(bins.levels) <= 2
        else level_indicators(bins, study.n_cases)
        for name, (_, bins) in study.variables.items()
    }
    factors = {name: tables[name][:_N_PAIR_FEATURES] for name in paired_covariates(study)}
    return Features(study.variables, tables, factors)


def _scales(study: Study, spectrum: Spectrum) -> Array:
    """Weigh the sums so that their squares add up to the statistic times the sample size."""
    squared_weights = study.pilot.weights**2 / study.pilot.cases
    return cosine_weights(spectrum, DEPTH) * np.sqrt(spectrum.factor / squared_weights.sum())
