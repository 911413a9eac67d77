"""The test that quantile residuals are independent of the covariates."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from sklearn_plm._checks.examination import DEPTH, Examination, Members
from sklearn_plm._checks.findings import Findings
from sklearn_plm._checks.independence.spectra import SPECTRA, Spectrum, cosine_weights
from sklearn_plm._checks.residuals.conditional import conditional_residuals
from sklearn_plm._checks.residuals.errors import (
    Refit,
    is_coarse,
    is_interpolated,
    robust_residuals,
    without_far_rows,
)
from sklearn_plm._checks.residuals.likelihood import quantile_residuals, unpenalised
from sklearn_plm._checks.residuals.ranks import rank_residuals
from sklearn_plm._checks.sample.pilot import Pilot
from sklearn_plm._checks.sample.projection import Projection
from sklearn_plm._checks.scores.correction import BlockScore, corrected_scores
from sklearn_plm._checks.scores.features import FeatureTables, paired_covariates
from sklearn_plm._checks.scores.totals import RawScores, Residuals, distance_to_fit
from sklearn_plm._numerics.null_laws import cauchy_combination, weighted_chi2_tails
from sklearn_plm._typing import Array

_N_FEATURES, _N_PAIR_FEATURES = 10, 3
# A block with less than this share of its variance left is one that the model already spans.
_SPANNED = 1e-7
_LEAST_FREEDOM = 4


def check_independence(examination: Examination, statistic: str) -> tuple[Findings, RawScores]:
    """Test each block, with the weighted chi-squared law of its statistic."""
    pilot, spectrum = Pilot.of(examination), SPECTRA[statistic]
    remarks: dict[str, float] = {}
    if examination.conditioning:
        residuals = conditional_residuals(pilot, is_quantile=True)
    elif not examination.is_additive:
        pilot, remarks = unpenalised(pilot)
        residuals = quantile_residuals(pilot)
    elif is_coarse(pilot, Refit().of(pilot)):
        refit, remarks = Refit.least_squares(pilot), {"coarse": 1.0}
        is_interpolated(pilot, refit.of(pilot), pilot.projection.rank)
        residuals = robust_residuals(pilot, refit)
    else:
        pilot, residuals, remarks = _ranks(pilot)
    raw_scores = RawScores.of(pilot, _tabulate(pilot, spectrum), residuals)
    if "coarse" not in remarks:  # those variances allow for it already
        raw_scores = _undo_shrinkage(raw_scores)

    blocks, scales = raw_scores.features.blocks, _scales(raw_scores, spectrum)
    statistics, pvalues = np.full((2, len(blocks)), np.nan)
    if pilot.n_cases >= residuals.projection.rank + _LEAST_FREEDOM:
        scores, alike = corrected_scores(raw_scores), defaultdict(list)
        for position, (members, block) in enumerate(zip(blocks, scores, strict=True)):
            alike[residuals.tested[len(members)], len(block.score)].append(position)
        for (depth, size), some in alike.items():
            weights = np.repeat(scales[:depth], size // depth)
            statistics[some], pvalues[some] = _test([scores[at] for at in some], weights)

    tested = ~np.isnan(pvalues)
    priors = np.array([_prior(members, pilot) for members in blocks])
    findings = Findings(
        blocks,
        statistics,
        pvalues,
        np.minimum(pvalues * tested.sum(), 1),
        float(np.nansum(statistics)),
        cauchy_combination(pvalues[tested], priors[tested]) if tested.any() else np.nan,
        pilot.fitted_name,
        remarks={**remarks, **residuals.remarks, **raw_scores.features.remarks(pilot)},
    )
    return findings, raw_scores


def dependence_score(examination: Examination, statistic: str) -> float:
    """Sum the statistic over the blocks, with no correction for a fit."""
    pilot, spectrum = Pilot.of(examination), SPECTRA[statistic]
    if examination.conditioning:
        residuals = conditional_residuals(pilot, is_quantile=True)
    else:
        residuals = _ranks(pilot)[1] if examination.is_additive else quantile_residuals(pilot)
    raw_scores = RawScores.of(pilot, _tabulate(pilot, spectrum), residuals)
    weights = _scales(raw_scores, spectrum)[:, None]
    blocks = zip(raw_scores.features.blocks, raw_scores.totals.blocks, strict=True)
    tested = (sums[residuals.span(members)] for members, sums in blocks)
    return float(sum(np.sum((sums * weights[: len(sums)]) ** 2) for sums in tested))


def _prior(members: Members, pilot: Pilot) -> float:
    """Weigh a block in the overall p-value. Pairs are many, and the fitted value repeats others."""
    return 1 / 2 if members == (pilot.fitted_name,) else 2 / 3 if len(members) > 1 else 1.0


def _test(blocks: list[BlockScore], weights: Array) -> tuple[Array, Array]:
    """Refer each weighted sum of squared scores to its weighted chi-squared law."""
    scores, covariances, sizes, clusters = map(np.array, zip(*blocks, strict=True))
    eigenvalues = np.linalg.eigvalsh(covariances * np.outer(weights, weights))
    means, floors = eigenvalues.sum(axis=1), _SPANNED * (sizes @ weights**2)
    statistics = standard = np.where(
        (means > floors) & (floors > 0), scores**2 @ weights**2, np.nan
    )
    if blocks[0].clusters is not None:
        # Each cluster's own square is in the law's mean too, so only cross terms are left to vary.
        own = np.sum((weights**2 @ clusters**2) ** 2, axis=1)
        crossed = 1 - own / np.maximum(np.sum(eigenvalues**2, axis=1), 1e-300)
        standard = means + (statistics - means) / np.sqrt(np.maximum(crossed, _SPANNED))
    return statistics, weighted_chi2_tails(standard, eigenvalues)


def _ranks(pilot: Pilot) -> tuple[Pilot, Residuals, dict[str, float]]:
    projection = Projection.onto(pilot.design, pilot.rows.weights, 1.0)
    pilot, remarks = without_far_rows(pilot, projection)
    if remarks:
        projection = Projection.onto(pilot.design, pilot.rows.weights, 1.0)
    return pilot, rank_residuals(pilot, projection), remarks


def _undo_shrinkage(raw_scores: RawScores) -> RawScores:
    """Restore the variance that the fit took from each row, by the share of its leverage used."""
    pilot, residuals = raw_scores.pilot, raw_scores.residuals
    unit = pilot.leverages(residuals.projection)
    used = max(1 - distance_to_fit(pilot, residuals, raw_scores.totals.design, unit), 0)
    root = residuals.roots[0].copy()
    # Of the cosines of ranks, only the first moves with the fit to any extent.
    moved = slice(1) if pilot.examination.is_additive else slice(None)
    root[moved] /= np.sqrt(1 - used * np.minimum(unit * residuals.slopes[0], 0.5))
    return replace(raw_scores, residuals=replace(residuals, roots=(root, *residuals.roots[1:])))


def _tabulate(pilot: Pilot, spectrum: Spectrum) -> FeatureTables:
    tables = {
        name: spectrum.features(bins, _N_FEATURES)
        if bins.levels is None or len(bins.levels) <= 2
        else bins.indicators(pilot.n_cases)
        for name, bins in pilot.bins.items()
    }
    factors = {name: tables[name][:_N_PAIR_FEATURES] for name in paired_covariates(pilot)}
    return FeatureTables(tables, factors)


def _scales(raw_scores: RawScores, spectrum: Spectrum) -> Array:
    """Weigh the sums so that their squares add up to the statistic times the sample size."""
    rows, residuals = raw_scores.pilot.rows, raw_scores.residuals
    squares = rows.weights**2 / rows.cases
    if len(residuals.values) == 1:  # a test of the mean: give it the variance of a cosine
        squares = squares * residuals.values[0] ** 2
    weights, classes = cosine_weights(spectrum, DEPTH), raw_scores.pilot.examination.classes
    if classes and classes.n_predictors > 1:  # no class comes before another
        weights = np.full(len(classes.labels), weights[0] / np.sqrt(classes.n_predictors))
    return weights * np.sqrt(spectrum.factor / (squares.sum() or 1.0))
