"""The test of independence: its null laws, its level and its interval."""

import dataclasses
import pickle
from itertools import permutations

import numpy as np
import pytest
from scipy import stats

from sklearn_plm.dependence import independence_test, tau_star
from sklearn_plm.dependence._asymptotic import hoeffding_kernel, tau_star_kernel
from sklearn_plm.dependence._dissimilarities import euclidean
from sklearn_plm.dependence._pair_sums import pair_sums
from sklearn_plm.dependence._registry import STATISTICS

every_statistic = pytest.mark.parametrize("statistic", STATISTICS)


def assert_rate(events, rate):
    assert stats.binomtest(int(np.sum(events)), len(events), rate).pvalue > 0.001


@pytest.mark.parametrize(("kernel", "scale"), [(tau_star_kernel, 6), (hoeffding_kernel, 30**0.5)])
def test_continuous_margins_have_the_known_eigenvalues(kernel, scale):
    eigenvalues = np.linalg.eigvalsh(kernel(np.full(300, 1 / 300)) / 300)[:-4:-1]
    np.testing.assert_allclose(eigenvalues, scale / (np.pi * np.arange(1, 4)) ** 2, rtol=0.02)


def test_variance_over_permutations_is_exact():
    x, y = np.random.default_rng(0).normal(size=(2, 5, 2))
    ones = np.ones(5)
    covariances = np.array(
        [
            pair_sums(
                euclidean(x, ones), euclidean(np.array(rows), ones), ones
            ).unbiased_covariances()
            for rows in permutations(y)
        ]
    )
    (xx, _), (_, yy) = covariances[0]
    assert covariances[:, 0, 1].mean() == pytest.approx(0, abs=1e-12)
    assert covariances[:, 0, 1].var() == pytest.approx(2 / (5 * (5 - 3)) * xx * yy)


@pytest.mark.compiled
@every_statistic
def test_two_binary_margins_give_pearsons_test(statistic):
    table = np.array([[380, 220], [220, 180]])
    x, y = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], table.ravel(), axis=1)
    expected = stats.chi2_contingency(table, correction=False).pvalue
    assert independence_test(x, y, statistic).pvalue == pytest.approx(expected, rel=0.05)


@pytest.mark.compiled
@every_statistic
def test_asymptotic_level(statistic, assert_level):
    continuous, counts, half_zeros = np.random.default_rng(0).normal(size=(3, 400, 2, 120))
    cases = []
    for draws in continuous, abs(counts).round(), half_zeros.clip(0):
        results = [independence_test(x, y, statistic, calibration="asymptotic") for x, y in draws]
        pvalues = np.array([result.pvalue for result in results])
        assert_rate(pvalues < 0.5, 0.5)
        cases.append(pvalues < 0.05)
    assert_level(*cases)


@pytest.mark.compiled
@pytest.mark.parametrize("statistic", ["tau_star", "dcor", "hsic"])
def test_level_for_vectors(statistic, assert_level):
    draws = np.random.default_rng(0).normal(size=(400, 2, 30, 2))
    calibration = "permutation" if statistic == "tau_star" else "asymptotic"
    results = [
        independence_test(x, y, statistic, calibration=calibration, n_resamples=19)
        for x, y in draws
    ]
    assert_level([result.pvalue <= 0.05 for result in results])


@every_statistic
def test_a_parabola_is_found(statistic):
    x = np.random.default_rng(0).normal(size=150)
    result = independence_test(x, x**2, statistic, calibration="asymptotic")
    assert result.statistic == STATISTICS[statistic](x, x**2)
    assert 0 < result.pvalue < 1e-6


@every_statistic
def test_permutation_pvalues_count_the_sample_itself_and_its_ties(statistic):
    line = independence_test(np.arange(20), np.arange(20), statistic, n_resamples=19)
    assert (line.pvalue, line.calibration) == (1 / 20, "permutation")
    # The least dependent table there is, which many permutations repeat.
    balanced = independence_test([0, 0, 1, 1] * 3, [0, 1] * 6, statistic, n_resamples=19)
    assert balanced.pvalue == 1


@every_statistic
@pytest.mark.parametrize("calibration", ["asymptotic", "permutation"])
def test_reordered_and_shifted_ties_give_one_pvalue(statistic, calibration):
    x, y = np.random.default_rng(0).integers(3, size=(2, 60))
    options = {"calibration": calibration, "n_resamples": 49}
    moved = independence_test(x[::-1] + 1e9, y[::-1] + 1e9, statistic, **options)
    assert moved.pvalue == pytest.approx(independence_test(x, y, statistic, **options).pvalue)


@every_statistic
def test_a_constant_is_independent(statistic):
    result = independence_test(np.arange(9), np.ones(9), statistic)
    assert (result.statistic, result.pvalue) == (0, 1)


@pytest.mark.parametrize("statistic", ["tau_star", "dcor"])
def test_rare_values_are_permuted_or_warned_of(statistic):
    x = np.r_[1, 1, 1, np.zeros(2000)]
    assert independence_test(x[:200], x[:200], statistic, n_resamples=9).pvalue == 0.1
    with pytest.warns(UserWarning, match="rare or extreme rows"):
        assert independence_test(x, x[::-1], statistic).pvalue > 0.05


def test_tau_star_of_vectors_is_permuted():
    x = np.arange(12)
    result = independence_test(np.c_[x, x], x, n_resamples=19)
    assert (result.pvalue, result.calibration) == (1 / 20, "permutation")


def test_a_single_odd_row_is_no_evidence_in_the_limit():
    x = np.r_[1, np.zeros(30)]
    assert independence_test(x, x, "dcor", calibration="asymptotic").pvalue == 1


@pytest.mark.filterwarnings("error")
def test_moderately_rare_values_in_a_large_sample_pass_quietly():
    x, y = np.random.default_rng(0).random((2, 3000)) < 0.1
    assert independence_test(x, y).calibration == "asymptotic"


@pytest.mark.compiled
@pytest.mark.parametrize("slope", [0.2, 1])
def test_interval_covers(slope, assert_level):
    rng, cases = np.random.default_rng(0), []
    for digits in 0, 12:
        x, noise = rng.normal(size=(2, 2000, 80))
        x, y = x.round(digits), (slope * x + noise).round(digits)
        truth = tau_star(x.ravel(), y.ravel())
        results = [independence_test(x[i], y[i], calibration="asymptotic") for i in range(200)]
        lower, upper = np.transpose([result.confidence_interval() for result in results])
        cases.append((truth < lower) | (truth > upper))
    assert_level(*cases, may_be_lower=slope < 1)


@pytest.mark.compiled
@pytest.mark.parametrize(("n", "columns"), [(400, 1), (300, 2)])  # the second is incomplete
def test_sigma_is_the_spread_of_the_estimate(n, columns):
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(150, 1, n, 1)) + 0.5 * rng.normal(size=(150, 2, n, columns))
    spread = np.sqrt(n) * np.std([tau_star(x, y) for x, y in draws])
    sigmas = [independence_test(x, y, n_resamples=1).sigma for x, y in draws[:4]]
    assert np.mean(sigmas) == pytest.approx(spread, rel=0.2)  # three standard errors


def test_result_is_frozen_pickles_and_keeps_its_own_rows():
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    result = independence_test(x, y)
    lower, upper = pickle.loads(pickle.dumps(result)).confidence_interval()
    x[:] = y
    assert result.confidence_interval() == (lower, upper)
    assert lower <= result.statistic < upper
    assert independence_test(x, y).confidence_interval() == pytest.approx((2 / 3, 2 / 3))
    with pytest.raises(dataclasses.FrozenInstanceError, match="pvalue"):
        result.pvalue = 0


@pytest.mark.parametrize(
    "options",
    [{"statistic": "tau"}, {"calibration": "exact"}, {"n_resamples": 0}, {"random_state": "a"}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        independence_test(np.arange(9), np.arange(9), **options)


def test_what_is_not_offered_is_refused():
    x = np.arange(9)
    with pytest.raises(ValueError, match=r"not available for tau\* of vectors"):
        independence_test(np.c_[x, x], x, calibration="asymptotic")
    with pytest.raises(ValueError, match="need statistic='tau_star'"):
        independence_test(x, x, "dcor", n_resamples=1).confidence_interval()
    with pytest.raises(ValueError, match="confidence_level"):
        independence_test(x, x, n_resamples=1).confidence_interval(95)
