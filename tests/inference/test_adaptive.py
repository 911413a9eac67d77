import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_plm import HomoscedasticLinearRegressor
from sklearn_plm._inference.adaptive import adaptive_fit
from sklearn_plm._inference.error_score import ErrorScore, is_coarse


def fit(design, y, copies=None):
    root = np.ones(len(y)) if copies is None else np.sqrt(copies)
    ols = np.linalg.lstsq(design * root[:, None], y * root)[0]
    move, covariance, *_ = adaptive_fit(
        design, y - design @ ols, y, copies, np.random.default_rng(0)
    )
    return ols, ols + move, covariance


def line(rng, n):
    return np.column_stack([np.ones(n), rng.random(n)])


def test_the_score_of_logistic_errors_is_recovered():
    errors = stats.logistic.ppf((np.arange(50_000) + 0.5) / 50_000)
    psi = ErrorScore.estimate(errors, np.ones(len(errors)), len(errors))
    at = np.linspace(-3, 3, 13)
    assert_allclose(psi(at), np.tanh(at / 2), atol=0.05)
    assert psi.information == pytest.approx(1 / 3, rel=0.02)
    assert psi.derivative(errors).mean() == pytest.approx(psi.information, rel=1e-3)


def test_the_score_is_monotone_for_errors_with_two_modes():
    rng = np.random.default_rng(0)
    errors = rng.normal(rng.choice([-3, 3], 500))
    psi = ErrorScore.estimate(errors, np.ones(500), 500)
    assert (np.diff(psi(np.linspace(-9, 9, 200))) > -1e-12).all()


def test_weights_count_copies():
    rng = np.random.default_rng(1)
    design, copies = line(rng, 200), rng.integers(0, 4, 200)
    y = rng.laplace(size=200)
    _, weighted, _ = fit(design, y, copies.astype(float))
    _, repeated, _ = fit(design.repeat(copies, axis=0), y.repeat(copies))
    assert_allclose(weighted, repeated, atol=1e-10)


def test_the_slope_beats_least_squares_and_its_interval_covers(assert_level):
    rng, cases = np.random.default_rng(2), []
    for law, bound in (rng.normal, 1.1), (rng.laplace, 0.8), (rng.lognormal, 0.15):
        fits = [fit(line(rng, 300), law(size=300)) for _ in range(300)]
        theirs, ours, variances = np.transpose([(a[1], b[1], c[1, 1]) for a, b, c in fits])
        assert np.mean(ours**2) < bound * np.mean(theirs**2)
        cases.append(ours**2 > 1.968**2 * variances)
    assert_level(*cases)


def test_a_large_sample_reaches_the_information_bound():
    rng = np.random.default_rng(3)
    design = line(rng, 30_000)
    _, coef, covariance = fit(design, rng.logistic(size=30_000))
    assert covariance[1, 1] == pytest.approx(3 * 12 / 30_000, rel=0.05)
    assert abs(coef[1]) < 3 * np.sqrt(covariance[1, 1])


def test_the_intercept_keeps_the_mean_residual_at_zero():
    rng = np.random.default_rng(4)
    design, y = line(rng, 300), rng.lognormal(size=300)
    assert np.mean(y - design @ fit(design, y)[1]) == pytest.approx(0, abs=1e-10)


def test_a_coarse_outcome_gets_least_squares():
    rng = np.random.default_rng(5)
    design, y = line(rng, 200), rng.normal(size=200).round()
    ols, coef, covariance = fit(design, y)
    variance = np.sum((y - design @ ols) ** 2) / 198
    assert_allclose(coef, ols)
    assert_allclose(covariance, variance * np.linalg.inv(design.T @ design))


@pytest.mark.parametrize(("step", "expected"), [(0.1, True), (0.03, False), (1e-6, False)])
def test_rounding_is_coarse_if_it_could_bias_the_estimate(step, expected):
    y = step * np.round(np.random.default_rng(6).normal(size=20_000) / step)
    assert is_coarse(y, y, np.ones(len(y)), len(y)) == expected


@pytest.mark.parametrize("n", [3, 6, 8])
def test_tiny_samples_give_finite_answers(n):
    rng = np.random.default_rng(n)
    assert all(np.isfinite(part).all() for part in fit(line(rng, n), rng.normal(size=n)))


def test_the_estimator_takes_least_squares_for_a_coarsely_rounded_outcome():
    rng = np.random.default_rng(4)
    X = rng.random((500, 1))
    y = np.round(0.3 * X[:, 0] + 0.4 * rng.normal(size=500))
    adaptive = HomoscedasticLinearRegressor(method="adaptive").fit(X, y)
    assert_allclose(adaptive.coef_, np.polyfit(X[:, 0], y, 1)[0])


def test_the_interval_covers_for_a_rounded_and_skewed_outcome(assert_level):
    rng = np.random.default_rng(5)

    def is_missed(sd):
        X = rng.random((5000, 1))
        y = np.round(0.7 * X[:, 0] + sd * rng.exponential(size=5000))
        slope = HomoscedasticLinearRegressor(method="adaptive").fit(X, y).coef_table().iloc[1]
        return not slope.lower < 0.7 < slope.upper

    # With less noise, rounding bends the mean itself.
    assert_level(*([is_missed(sd) for _ in range(140)] for sd in (5, 10, 20)))
