"""The data-driven score test of Inglot and Ledwina, for any outcome."""

from typing import NamedTuple

import numpy as np

from sklearn_plm._checks.data_driven.components import Choices, orthonormalise
from sklearn_plm._checks.data_driven.continuous import LeastSquares
from sklearn_plm._checks.data_driven.directions import Directions
from sklearn_plm._checks.data_driven.order_selection import Selection
from sklearn_plm._checks.data_driven.repair import Repair
from sklearn_plm._checks.examination import Examination
from sklearn_plm._checks.findings import Findings, smallest
from sklearn_plm._checks.residuals.conditional import conditional_residuals
from sklearn_plm._checks.residuals.errors import (
    Refit,
    is_coarse,
    is_interpolated,
    robust_residuals,
    without_far_rows,
)
from sklearn_plm._checks.residuals.likelihood import score_residuals, unpenalised
from sklearn_plm._checks.sample.pilot import Pilot
from sklearn_plm._checks.scores.correction import corrected_scores
from sklearn_plm._checks.scores.totals import RawScores
from sklearn_plm._typing import Array

# The test of the variance first mends the mean in the strongest block, and in all of these.
_MENDED_LEVEL = 0.05


class ScoreSettings(NamedTuple):
    """The options of the test."""

    directions: Directions
    rule: str
    threshold: float
    is_adaptive: bool
    wants_repair: bool


def check_scores(
    examination: Examination, settings: ScoreSettings
) -> tuple[Findings, RawScores, Repair | None]:
    """Test each block, with the finite-sample law of the selected statistic."""
    raw_scores, orders, remarks = _examine_mean(examination, settings.directions)
    pilot, features = raw_scores.pilot, raw_scores.features
    selection = Selection(settings.rule, settings.threshold, examination.n_groups or pilot.n_cases)
    aspects: dict[str, Array] = {}
    if examination.is_additive:
        count = max(map(len, orders.values()), default=0)
        choices, aspects, remarks = _check_errors(
            raw_scores, selection, settings.is_adaptive, count
        )
    else:
        choices = Choices.make(raw_scores, selection)

    strongest = np.lexsort([-choices.statistics, choices.adjusted])[0]
    findings = Findings(
        features.blocks,
        choices.statistics,
        choices.pvalues,
        choices.adjusted,
        float(choices.statistics[strongest]),
        smallest(choices.adjusted),
        pilot.fitted_name,
        choices.dimensions,
        aspects,
        {**remarks, **raw_scores.residuals.remarks, **features.remarks(pilot)},
    )
    repair = None
    if settings.wants_repair:
        repair = Repair.of(settings.directions, pilot, features, orders, choices.selected)
    return findings, raw_scores, repair


def component_score(examination: Examination, directions: Directions) -> float:
    """Sum all squared components of the covariates and their pairs, for a fixed predictor.

    The fitted value is left out, because its directions differ between the models to compare.
    """
    raw_scores = _examine_mean(examination, directions)[0]
    return sum(
        float(np.sum(orthonormalise(block)[0] ** 2))
        for members, block in zip(
            raw_scores.features.blocks, corrected_scores(raw_scores), strict=True
        )
        if members != (raw_scores.pilot.fitted_name,)
    )


def _examine_mean(
    examination: Examination, directions: Directions
) -> tuple[RawScores, dict[str, Array], dict[str, float]]:
    """Return the raw scores of the mean, each variable's orders, and any remarks."""
    pilot = Pilot.of(examination)
    remarks: dict[str, float] = {}
    if examination.is_additive:
        residuals = robust_residuals(pilot, Refit.least_squares(pilot))
    elif examination.conditioning:
        residuals, remarks = conditional_residuals(pilot, is_quantile=False), {}
    else:
        pilot, remarks = unpenalised(pilot)
        residuals = score_residuals(pilot)
    orders = directions.orders(pilot)
    return RawScores.of(pilot, directions.tabulate(pilot, orders), residuals), orders, remarks


def _check_errors(
    raw_scores: RawScores, selection: Selection, is_adaptive: bool, count: int
) -> tuple[Choices, dict[str, Array], dict[str, float]]:
    """Test the model, and its mean and variance apart."""
    pilot, refit = raw_scores.pilot, raw_scores.residuals.evaluate
    assert isinstance(refit, Refit)
    # The variances were estimated from residuals that hold the components themselves.
    freedom = pilot.n_cases - pilot.projection.rank
    mean = Choices.make(raw_scores, selection, (freedom, freedom))
    if is_interpolated(pilot, raw_scores.residuals.values[0], pilot.projection.rank):
        return mean, {"mean": mean.adjusted, "variance": mean.adjusted}, {}
    fit = LeastSquares(pilot, raw_scores.features, selection, refit)
    model, remarks = _check_model(fit, is_adaptive)
    model = model or mean
    level = max(_MENDED_LEVEL, smallest(model.adjusted))
    pairs = zip(model.selected, model.adjusted, strict=True)
    mending = [kept if pvalue <= level else kept[:0] for kept, pvalue in pairs]
    variance = fit.check_variance(raw_scores, mending, count)
    return model, {"mean": mean.adjusted, "variance": variance.adjusted}, remarks


def _check_model(fit: LeastSquares, is_adaptive: bool) -> tuple[Choices | None, dict[str, float]]:
    """Fall back from the adaptive score, or to None, wherever it would not hold its level."""
    if fit.pilot.examination.needs_sandwich:
        return None, {"mean only": 1.0}
    if not is_adaptive:
        return fit.check_model(False), {}
    if is_coarse(fit.pilot, fit.refit.of(fit.pilot)):
        return fit.check_model(False), {"rounded": 1.0}
    pilot, remarks = without_far_rows(fit.pilot, fit.pilot.projection)
    if remarks:
        fit = LeastSquares(pilot, fit.features, fit.selection, Refit.least_squares(pilot))
    choices = fit.check_model(True)
    return choices, remarks if choices else {"heaped": 1.0}
