import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_plm._compiled.elementary import exp_by_series, log_by_series, normal_cdf_by_erfc
from sklearn_plm._likelihoods import Binomial, Gaussian, Poisson
from sklearn_plm._numerics.linalg import dependent_columns, positive_solver

CASES = [
    *((Binomial(link), stats.bernoulli) for link in ("logit", "probit", "cloglog")),
    (Poisson("log"), stats.poisson),
]


@pytest.mark.parametrize(("family", "law"), CASES)
def test_score_and_quantiles_follow_the_law(family, law):
    predictor, y = np.linspace(-2, 1.5, 8), np.arange(8) % 2 * 1.0
    mean, weights, _, score, *_ = family.working(predictor, y, np.ones(8))
    ends = [law.logpmf(y, family.link.mean(predictor + step)) for step in (1e-6, -1e-6)]
    assert_allclose(score, (ends[0] - ends[1]) / 2e-6, rtol=1e-6)
    assert_allclose(weights, (score / (y - mean)) ** 2 * law.var(mean))
    assert_allclose(family.link.forward(mean), predictor, atol=1e-12)
    assert_allclose(family.quantile_interval(y, mean, 1), law.cdf([y - 1, y], mean))
    assert_allclose(family.deviance(y, mean), 2 * (law.logpmf(y, y) - law.logpmf(y, mean)))


def test_gaussian_quantiles():
    low, high = Gaussian("identity").quantile_interval(np.array([3.0]), np.array([1.0]), 4.0)
    assert low == high == stats.norm.cdf(1)


def test_solver_survives_a_singular_matrix():
    matrix = np.ones((3, 3))
    assert_allclose(matrix @ positive_solver(matrix, 0.0)(np.ones(3)), 1)


def test_dependent_columns_give_vanishing_combinations():
    a, b, c = np.random.default_rng(0).normal(size=(3, 20))
    design = np.column_stack([a, b, 2 * a - b, 0 * a, c])
    found = dependent_columns(design.T @ design, 1e-10)
    assert list(found) == [2, 3]
    assert_allclose(found[2] / found[2][0], [1, -0.5, -0.5, 0, 0], atol=1e-10)


@given(st.floats(-100, 100))
def test_series_match_the_c_library(x):
    assert exp_by_series(x) == pytest.approx(math.exp(x), rel=2e-14, abs=0)
    assert log_by_series(math.exp(x)) == pytest.approx(math.log(math.exp(x)), rel=1e-15, abs=0)
    assert normal_cdf_by_erfc(x / 13) == pytest.approx(stats.norm.cdf(x / 13), rel=1e-13, abs=0)


@pytest.mark.parametrize(("family", "law"), CASES)
def test_totals_follow_the_law(family, law):
    predictor, y, weights = np.linspace(-7, 3, 99), np.arange(99) % 2 * 1.0, np.linspace(0, 2, 99)
    working, mean = family.working(predictor, y, weights), family.link.mean(predictor)
    assert_allclose(working.mean, mean, rtol=1e-13)
    assert_allclose(working.loss, -2 * law.logpmf(y, mean) @ weights)
    scores = family.working(predictor, y, np.ones(99)).score
    expected = [weights * scores**2, (weights * scores) ** 2, working.weights, working.weights**2]
    assert_allclose(working.moments, np.sum(expected, axis=1))
