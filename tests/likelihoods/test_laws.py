"""The laws with a scale or a shape, against scipy, scikit-learn and their own draws."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import mean_tweedie_deviance

from sklearn_plm._checks.residuals.slopes import slopes
from sklearn_plm._checks.sample.bins import mean_cosines
from sklearn_plm._compiled.elementary import log1p_by_series
from sklearn_plm._likelihoods import Binomial, Gamma, NegativeBinomial, Poisson, Tweedie
from sklearn_plm._numerics.rows import Rows

MEAN, Y = np.array([0.2, 1.0, 3.0, 40.0]), np.array([1.0, 2.0, 1.0, 55.0])
LAWS = [
    Gamma("log"),
    NegativeBinomial("log", 1.7),
    *(Tweedie("log", power) for power in (1.1, 1.5, 1.9, 3)),
]


def log_density(family, y, mean, scale=1.0):
    """Return the log likelihood of each outcome alone, by the way that leads to the AIC."""
    law = replace(family, dispersion=scale) if family.has_scale else family
    constants = [law.constants(np.array([each]), np.ones(1))[1] for each in y]
    return -law.minus_twice_log_likelihood(law.loss(y, mean), np.array(constants), 1) / 2


@pytest.mark.parametrize(
    ("family", "law"),
    [
        (Gamma("log"), stats.gamma(1 / 0.7, scale=0.7 * MEAN)),
        (NegativeBinomial("log", 1.7), stats.nbinom(1.7, 1.7 / (1.7 + MEAN))),
        (Tweedie("log", 3), stats.invgauss(0.7 * MEAN, scale=1 / 0.7)),
    ],
)
def test_the_distribution_function_is_scipys(family, law):
    assert_allclose(family.quantile_interval(Y, MEAN, 0.7), law.cdf([Y - 1e-9, Y]), rtol=1e-7)
    assert_allclose(family.variance(MEAN) * (0.7 if family.has_scale else 1), law.var())


@pytest.mark.parametrize("scale", [0.001, 0.1, 5])
def test_tweedies_distribution_function_is_the_whole_series(scale):
    y, counts = MEAN * [0, 1.02, 0.97, 1.01], np.arange(1, 20_000)[:, None]
    rate, size = 2 * np.sqrt(MEAN) / scale, scale * np.sqrt(MEAN) / 2
    terms = stats.poisson.pmf(counts, rate) * stats.gamma.cdf(y, counts, scale=size)
    lower, upper = Tweedie("log", 1.5).quantile_interval(y, MEAN, scale)
    assert_allclose(upper, np.exp(-rate) + terms.sum(axis=0), atol=1e-8)
    assert_allclose(lower, upper * (y > 0))


@pytest.mark.parametrize("family", LAWS, ids=repr)
def test_draws_follow_the_distribution_function_and_the_variance(family):
    rng, mean = np.random.default_rng(0), MEAN.repeat(2_500) ** 0.5
    y = family.draw(mean, 0.3, rng)
    assert not np.any(family.is_impossible(y))
    residuals = family.quantile_residuals(y, mean, 0.3, rng.random(len(y)))
    assert stats.kstest(residuals, "norm").pvalue > 0.001
    pearson = np.mean((y - mean) ** 2 / family.variance(mean))
    assert pearson == pytest.approx(0.3 if family.has_scale else 1, rel=0.12)


@pytest.mark.parametrize("family", LAWS, ids=repr)
def test_the_score_is_the_slope_of_the_deviance(family):
    working = family.working(np.log(MEAN), Y, np.ones(4))
    ends = [family.deviance(Y, MEAN * np.exp(step)) for step in (-1e-6, 1e-6)]
    assert_allclose(working.score, (ends[0] - ends[1]) / 4e-6, rtol=1e-6)
    assert_allclose(working.weights, MEAN**2 / family.variance(MEAN))
    assert_allclose(working.loss - family.loss(Y, Y).sum(), family.deviance(Y, MEAN).sum())


@pytest.mark.parametrize("power", [-1, 1.5, 2, 2.5])
def test_the_deviance_is_scikit_learns(power):
    family = Gamma("log") if power == 2 else Tweedie("log", power)
    assert_allclose(family.deviance(Y, MEAN).mean(), mean_tweedie_deviance(Y, MEAN, power=power))


def test_a_power_with_no_law_is_named():
    with pytest.raises(ValueError, match=r"power 2\.5 has no distribution function"):
        Tweedie("log", 2.5).draw(MEAN, 1.0, np.random.default_rng(0))


@pytest.mark.parametrize("theta", [1e-3, 1.7, 300.0, 1e8])
def test_the_negative_binomial_density_keeps_its_digits(theta):
    law = stats.poisson(MEAN) if theta == 1e8 else stats.nbinom(theta, theta / (theta + MEAN))
    assert_allclose(log_density(NegativeBinomial("log", theta), Y, MEAN), law.logpmf(Y), rtol=1e-6)


@pytest.mark.parametrize("scale", [0.002, 0.1, 5])
@pytest.mark.parametrize("family", [Gamma("log"), *(Tweedie("log", p) for p in (1.05, 1.5, 1.95))])
def test_the_density_is_the_slope_of_the_distribution_function(family, scale):
    y = MEAN * [1.03, 1.02, 0.97, 1.01]
    low, high = (family.quantile_interval(y * (1 + h), MEAN, scale)[1] for h in (-1e-5, 1e-5))
    density = np.exp(log_density(family, y, MEAN, scale))
    assert_allclose(density, (high - low) / (2e-5 * y), rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize("family", LAWS[:-1], ids=repr)
def test_the_observed_information_is_the_fall_of_the_score(family):
    law = family.for_solver(3.0, 2.0, is_plain=True).at(np.array([0.5, 1, 2, 7]))
    below, at, above = (law.working(np.log(MEAN) + h, Y, np.ones(4)) for h in (-1e-6, 0, 1e-6))
    assert_allclose(at.weights, (below.score - above.score) / 2e-6, rtol=1e-6)


@given(st.floats(-40, 40))
def test_log1p_matches_the_c_library(power):
    assert log1p_by_series(np.exp(power)) == pytest.approx(np.log1p(np.exp(power)), 1e-13, 0)


@pytest.mark.compiled
@pytest.mark.parametrize(
    "family",
    [
        Binomial("logit"),
        Poisson("log"),
        LAWS[1],
        Gamma("log", 2.0),
        Tweedie("log", 1.3, False, 2.0),
    ],
    ids=repr,
)
def test_the_cosines_slopes_are_their_regressions_on_the_outcome(family):
    mean, precisions, n = np.array([0.03, 0.4, 0.7, 0.9]), np.array([9.0, 1, 4, 60]), 30_000
    rows = Rows({}, mean, np.ones(4), precisions=precisions)
    law, means, scale = family.at(precisions.repeat(n)), mean.repeat(n), family.known_scale
    y = law.draw(means, scale, np.random.default_rng(0))
    low, high = law.quantile_interval(y, means, scale)
    cosines = -mean_cosines((low + high) / 2, high - low, 3)
    spread = np.sqrt((scale or 1) * family.on(rows).variance(mean))
    covariances = (cosines * (y - means)).reshape(3, 4, n).mean(2)
    assert_allclose(slopes(family, rows, mean) * spread, covariances / spread, atol=0.035)
