"""The data-driven score test of Inglot and Ledwina, for any outcome."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sklearn_plm._checks.components import Choices
from sklearn_plm._checks.continuous import LeastSquares
from sklearn_plm._checks.directions import Directions, orthonormalise
from sklearn_plm._checks.examination import PREDICTOR, Examination
from sklearn_plm._checks.features import Features
from sklearn_plm._checks.findings import Findings, smallest
from sklearn_plm._checks.misfit import LazyShapes, estimate_shapes
from sklearn_plm._checks.order_selection import Selection
from sklearn_plm._checks.projection import Projection
from sklearn_plm._checks.refit import without_far_rows
from sklearn_plm._checks.repair import Repair
from sklearn_plm._checks.residuals import likelihood_residuals
from sklearn_plm._checks.scores import corrected_scores
from sklearn_plm._checks.study import Study
from sklearn_plm._checks.totals import sum_residuals
from sklearn_plm._checks.variances import count_dispersion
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
) -> tuple[Findings, LazyShapes, Repair | None]:
    """Test each block, with the finite-sample law of the selected statistic."""
    study = Study.of(examination)
    features, projection, orders = _prepare(study, settings.directions)
    selection = Selection(settings.rule, settings.threshold, examination.n_groups or study.n_cases)
    aspects: dict[str, Array] = {}
    remarks: dict[str, float] = {}
    if examination.likelihood.name == "gaussian":
        fit = LeastSquares.fit(study, features, projection, selection)
        residuals, totals = fit.robust, fit.totals
        choices, aspects, remarks = _check_continuous(fit, settings.is_adaptive, orders)
    else:
        if dispersion := count_dispersion(examination.likelihood, study.pilot):
            remarks["dispersion"] = dispersion
        residuals = likelihood_residuals(study, dispersion)
        totals = sum_residuals(study, features, residuals.evaluate)
        scores = corrected_scores(study, features, residuals, projection, totals)
        choices = Choices.make(features, scores, selection)

    strongest = np.lexsort([-choices.statistics, choices.adjusted])[0]
    findings = Findings(
        features.blocks,
        choices.statistics,
        choices.pvalues,
        choices.adjusted,
        float(choices.statistics[strongest]),
        smallest(choices.adjusted),
        study.fitted_name,
        np.array([len(kept) for kept in choices.selected]),
        aspects,
        remarks | features.remarks,
    )
    repair = None
    if settings.wants_repair:
        repair = Repair.of(settings.directions, features, orders, choices.selected)
    return findings, partial(estimate_shapes, study, features, residuals, totals), repair


def component_score(examination: Examination, directions: Directions) -> float:
    """Sum all squared components of the covariates and their pairs, for a fixed predictor.

    The fitted value is left out, because its directions differ between the models to compare.
    """
    study = Study.of(examination)
    features, projection, _ = _prepare(study, directions)
    if examination.likelihood.name == "gaussian":
        fit = LeastSquares.fit(study, features, projection, Selection("A1", 0.0, study.n_cases))
        residuals, totals = fit.robust, fit.totals
    else:
        residuals = likelihood_residuals(
            study, count_dispersion(examination.likelihood, study.pilot)
        )
        totals = sum_residuals(study, features, residuals.evaluate)
    scores = corrected_scores(study, features, residuals, projection, totals)
    return sum(
        float(np.sum(orthonormalise(block)[0] ** 2))
        for members, block in zip(features.blocks, scores, strict=True)
        if members != (study.fitted_name,)
    )


def _check_continuous(
    fit: LeastSquares, is_adaptive: bool, orders: dict[str, Array]
) -> tuple[Choices, dict[str, Array], dict[str, float]]:
    """Test the model, and its mean and variance apart."""
    mean = fit.check_mean()
    if fit.is_interpolated:
        return mean, {"mean": mean.adjusted, "variance": mean.adjusted}, {}
    model, remarks = (
        (mean, {"mean only": 1.0}) if fit.study.needs_sandwich else _check_model(fit, is_adaptive)
    )
    mending = _selected(model, max(_MENDED_LEVEL, smallest(model.adjusted)))
    variance = fit.check_variance(mending, max(map(len, orders.values()), default=0))
    return model, {"mean": mean.adjusted, "variance": variance.adjusted}, remarks


def _check_model(fit: LeastSquares, is_adaptive: bool) -> tuple[Choices, dict[str, float]]:
    """Fall back from the adaptive score wherever it would not hold its level."""
    if not is_adaptive:
        return fit.check_model(False), {}
    if fit.is_coarse:
        return fit.check_model(False), {"rounded": 1.0}
    study, n_far = without_far_rows(fit.study, fit.projection)
    if not n_far:
        return fit.check_model(True), {}
    projection = Projection.onto(study.design, study.pilot.weights)
    trimmed = LeastSquares.fit(study, fit.features, projection, fit.selection)
    return trimmed.check_model(True), {"far rows": n_far}


def _prepare(study: Study, directions: Directions) -> tuple[Features, Projection, dict[str, Array]]:
    pilot = study.pilot
    working = study.examination.likelihood.working(
        pilot.features[PREDICTOR], pilot.y, pilot.weights
    )
    projection = Projection.onto(study.design, working.weights)
    orders = directions.orders(study, projection, working.weights)
    return directions.tabulate(study, orders), projection, orders


def _selected(choices: Choices, level: float) -> list[Array]:
    """List the chosen features of the blocks that are significant, and none of the others."""
    return [
        kept if pvalue <= level else kept[:0]
        for kept, pvalue in zip(choices.selected, choices.adjusted, strict=True)
    ]
