import numpy as np
import pytest
from scipy import integrate, stats

from sklearn_plm._numerics.null_laws import cauchy_combination, weighted_chi2_sf


@pytest.mark.parametrize("df", [1, 2, 3, 10, 100, 3000])
@pytest.mark.parametrize("tail", [1 - 1e-9, 0.99, 0.6, 0.5, 0.3, 0.05, 1e-6, 1e-50, 1e-290])
def test_equal_weights_give_chi_squared(df, tail):
    statistic = 0.3 * stats.chi2.isf(tail, df)
    assert weighted_chi2_sf(statistic, np.full(df, 0.3)) == pytest.approx(tail, rel=1e-7, abs=0)


@pytest.mark.parametrize("statistic", [1e-3, 0.5, 2.62, 3, 30, 900])
def test_doubled_weights_give_a_mixture_of_exponentials(statistic):
    weights = np.array([1, 0.3, 0.01])
    expected = sum(
        np.exp(-statistic / (2 * w)) * np.prod([w / (w - v) for v in weights if v != w])
        for w in weights
    )
    actual = weighted_chi2_sf(statistic, np.repeat(weights, 2))
    assert actual == pytest.approx(expected, rel=1e-7, abs=0)


@pytest.mark.parametrize("statistic", [4.5, 5.5, 6, 7, 20])
def test_one_large_weight_among_many_small_ones(statistic):
    small = stats.chi2(1000, scale=0.005)
    expected, _ = integrate.fixed_quad(
        lambda z: 2 * stats.norm.pdf(z) * small.sf(statistic - z**2), 0, 9, n=400
    )
    actual = weighted_chi2_sf(statistic, np.r_[1, np.full(1000, 0.005)])
    assert actual == pytest.approx(expected, rel=1e-7)


def test_chi2_edge_cases():
    weights = np.array([2, 1e-320, 0, -1e-17])
    assert weighted_chi2_sf(2, weights) == pytest.approx(stats.chi2.sf(1, 1))
    assert weighted_chi2_sf(0, weights) == weighted_chi2_sf(-1, weights) == 1
    assert weighted_chi2_sf(np.inf, weights) == weighted_chi2_sf(1e5, weights) == 0
    assert weighted_chi2_sf(1e-20, np.zeros(3)) == 1
    assert np.isnan(weighted_chi2_sf(np.nan, weights))


@pytest.mark.parametrize("pvalue", [0, 1e-300, 1e-20, 0.05, 0.5, 0.9, 1])
def test_equal_pvalues_combine_to_themselves(pvalue):
    assert cauchy_combination(np.full(3, pvalue)) == pytest.approx(pvalue, rel=1e-12, abs=0)


def test_cauchy_combination_follows_its_definition():
    pvalues, weights = np.array([0.01, 0.3, 0.7, 0]), np.array([1, 2, 5, 0])
    score = np.average(stats.cauchy.isf(pvalues[:3]), weights=weights[:3])
    assert cauchy_combination(pvalues, weights) == pytest.approx(stats.cauchy.sf(score))
    assert cauchy_combination(np.array([])) == 1


def test_a_pvalue_of_one_does_not_overrule_the_others():
    assert cauchy_combination(np.array([0.001, 1])) == pytest.approx(0.002, rel=0.01)


def test_cauchy_combination_holds_its_level():
    pvalues = np.random.default_rng(0).random((10_000, 10))
    assert 0.04 < np.mean([cauchy_combination(row) < 0.05 for row in pvalues]) < 0.06
