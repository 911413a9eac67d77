"""A covariate's bins and ranks."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

from sklearn_plm._checks.sample.bins import Bins, mean_cosines


def mean_cosine(order, lower, upper):
    area, _ = integrate.quad(lambda t: np.sqrt(2) * np.cos(order * np.pi * t), lower, upper)
    return area / (upper - lower)


def test_mean_cosines_are_integrals():
    expected = [mean_cosine(order, 0.1, 0.45) for order in range(1, 11)]
    assert_allclose(mean_cosines(np.array([0.275]), np.array([0.35]), 10)[:, 0], expected)


def test_bins_give_weighted_midranks():
    values, copies = np.array([3.0, 1.0, 3.0, 2.0]), np.array([1, 2, 3, 1])
    bins = Bins.from_values(values, copies)
    expected = (stats.rankdata(values.repeat(copies)) - 0.5) / copies.sum()
    assert_allclose(bins.midranks[bins.code(values)].repeat(copies), expected)


def test_a_limit_on_bins_keeps_a_heavy_tie_apart():
    rng = np.random.default_rng(0)
    values = rng.normal(size=9_000) * (rng.random(9_000) < 0.2)
    bins = Bins.from_values(values, np.ones(9_000), limit=50)
    codes = bins.code(values)
    assert_array_equal(codes, np.searchsorted(bins.edges, values))
    assert_allclose(np.bincount(codes) / 9_000, bins.shares)
    assert len(bins.values) <= 50
    assert not set(codes[values == 0]) & set(codes[values != 0])


def test_rounding_error_does_not_split_computed_ties():
    values = np.array([0.3, 0.1 + 0.2, 1.0])
    assert len(Bins.from_values(values, np.ones(3), computed=True).values) == 2


def test_too_many_levels_are_pooled():
    bins = Bins.from_levels(np.arange(40), np.arange(1.0, 41), tuple(range(40)))
    table = bins.indicators(n_cases=40)
    assert table.shape == (8, 40)
    assert_allclose(table @ bins.shares, 0, atol=1e-15)


def test_smooth_ranks_average_the_distribution_function():
    values = np.append(np.zeros(30), np.random.default_rng(0).normal(size=20))
    bins = Bins.from_values(values, np.ones(50))
    gaps = bins.values[:, None] - values
    expected = stats.uniform.cdf(gaps, -0.3, 0.6), stats.uniform.pdf(gaps, -0.3, 0.6)
    assert_allclose(bins.smooth_ranks(0.3), np.mean(expected, axis=2))
