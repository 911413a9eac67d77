"""The rough end of the likelihood interval, against the definition of the restricted likelihood."""

import numpy as np
import pytest
from scipy import stats

from sklearn_plm import PartiallyLinearRegressor
from sklearn_plm._estimators import partially_linear
from sklearn_plm._solver.roughest import roughest_penalty


@pytest.fixture
def first_stage(monkeypatch):
    solutions, solve = [], partially_linear.solve
    monkeypatch.setattr(
        partially_linear, "solve", lambda problem: solutions.append(solve(problem)) or solutions[0]
    )

    def fit(X, y, **options):
        PartiallyLinearRegressor(smooth_features=[0, 1], **options).fit(X, y)
        return solutions[0].penalised

    return fit


def restricted_deviance(design, y, penalty):
    """Read the penalised coefficients as random, and take the density of the error contrasts."""
    is_random = penalty.diagonal() > 0
    random, fixed = design[:, is_random], design[:, ~is_random]
    contrasts = np.linalg.qr(fixed, mode="complete")[0][:, fixed.shape[1] :]
    covariance = np.eye(len(y)) + random / penalty.diagonal()[is_random] @ random.T
    covariance, errors = contrasts.T @ covariance @ contrasts, contrasts.T @ y
    square = errors @ np.linalg.solve(covariance, errors)
    return np.linalg.slogdet(covariance)[1] + len(errors) * np.log(square)


def test_each_weight_is_at_the_end_of_its_95_percent_interval(first_stage):
    rng = np.random.default_rng(0)
    X = rng.random((150, 2))
    y = np.sin(6 * X[:, 0]) + X[:, 1] + 0.5 * rng.normal(size=150)
    fit = first_stage(X, y)
    (design,) = fit.problem.batches.collect(lambda batch: batch.design.to_dense().T)
    design, chosen = design @ fit.coordinates.transform, fit.objective.penalty
    for span in fit.penalties.spans:
        eased = chosen.copy()
        eased[span, span] = roughest_penalty(fit).value[span, span]
        rise = restricted_deviance(design, y, eased) - restricted_deviance(design, y, chosen)
        assert eased.trace() < chosen.trace()
        assert rise == pytest.approx(stats.chi2.isf(0.05, 1), abs=0.25)


def test_fixed_smoothing_is_taken_at_its_word(first_stage):
    rng = np.random.default_rng(0)
    fit = first_stage(rng.random((100, 2)), rng.normal(size=100), smoothing=0.1)
    assert np.array_equal(roughest_penalty(fit).value, fit.objective.penalty)


def test_an_unrelated_linear_column_does_not_widen_the_band(backend):
    rng, ratios = np.random.default_rng(0), []
    for _ in range(9):
        x, w = rng.normal(size=300), rng.random(300)
        y, model = w + rng.normal(size=300), PartiallyLinearRegressor(backend=backend)
        beside = model.fit(np.c_[x, w], y).smooth_effect("x1").se.mean()
        ratios.append(beside / model.fit(w[:, None], y).smooth_effect("x0").se.mean())
    assert np.mean(ratios) < 1.1
