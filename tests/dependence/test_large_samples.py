"""What must hold on samples too large for brute force."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from sklearn_plm.dependence import distance_correlation, hoeffding_d, hsic, tau_star
from sklearn_plm.dependence._dissimilarities import _median_distance
from sklearn_plm.dependence._samples import check_sample, subset_weight
from sklearn_plm.dependence._tau_star_vectors import split_into_blocks


@pytest.mark.compiled
@pytest.mark.parametrize("slope", [0, 1])
def test_closed_form_and_tree_agree_on_tau_star(slope):
    x, noise = np.random.default_rng(0).normal(size=(2, 100_000))
    nearly_equal = np.r_[1 - 1e-15, np.ones(len(x) - 1)]
    y = slope * x + noise
    assert tau_star(x, y, nearly_equal) == pytest.approx(tau_star(x, y), abs=1e-12)


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("statistic", "expected"), [(tau_star, 2 / 3), (hoeffding_d, 1), (distance_correlation, 1)]
)
def test_a_line_of_integers_does_not_overflow(statistic, expected):
    x = np.arange(300_000, dtype=np.int32) + 10**9
    assert statistic(x, -x) == pytest.approx(expected, abs=1e-12)


@pytest.mark.compiled
def test_tau_star_of_a_large_two_by_two_table():
    a, b, c, d = counts = [40_000, 10_000, 20_000, 30_000]
    x, y = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], counts, axis=1)
    n = sum(counts)
    matches = a * (a - 1) * d * (d - 1) + b * (b - 1) * c * (c - 1) - 2 * a * b * c * d
    expected = 4 * matches / (n * (n - 1) * (n - 2) * (n - 3))
    assert tau_star(x, y) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("statistic", "n"),
    [
        pytest.param(distance_correlation, 300_000, marks=pytest.mark.compiled),
        (distance_correlation, 12_000),
        (hsic, 800),
    ],
)
def test_repeated_rows_equal_whole_weights(statistic, n):
    x, y = np.random.default_rng(0).integers(6, size=(2, n)) + 1e9
    rows, counts = np.unique(np.c_[x, y], axis=0, return_counts=True)
    assert statistic(x, y) == pytest.approx(statistic(*rows.T, counts), abs=1e-12)


@pytest.mark.compiled
def test_vector_tau_star_reduces_to_the_scalar_one():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 150)).round(1)
    y, weights = x + noise, rng.random(150)
    expected = pytest.approx(tau_star(x, y, weights), abs=1e-12)
    assert tau_star(np.c_[x, 2 * x], y, weights) == expected
    assert tau_star(np.c_[x, 2 * x], np.c_[y, y], weights) == expected


@pytest.mark.parametrize(
    ("y_columns", "limit"), [(1, "_MAX_EXACT_ROWS_ONE_VECTOR"), (2, "_MAX_EXACT_ROWS_TWO_VECTORS")]
)
def test_incomplete_tau_star_averages_over_blocks(y_columns, limit, monkeypatch):
    monkeypatch.setattr(f"sklearn_plm.dependence._tau_star_vectors.{limit}", 40)
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 100)).round(1)
    y, weights = x + noise, rng.random(100)
    sample = check_sample(np.c_[x, x], np.tile(y[:, None], y_columns), weights, min_rows=4)
    blocks = split_into_blocks(sample)
    assert len(blocks) > 1
    np.testing.assert_array_equal(np.sort(np.concatenate(blocks)), np.arange(100))
    expected = np.average(
        [tau_star(x[rows], y[rows], weights[rows]) for rows in blocks],
        weights=[subset_weight(weights[rows], 4) for rows in blocks],
    )
    assert tau_star(*sample) == pytest.approx(expected, abs=1e-12)
    assert tau_star(*sample.take(rng.permutation(100))) == tau_star(*sample)


@pytest.mark.compiled
def test_incomplete_tau_star_is_near_the_complete_one():
    x, noise = np.random.default_rng(0).normal(size=(2, 3000)).round(1)
    assert tau_star(np.c_[x, x], x + noise) == pytest.approx(tau_star(x, x + noise), abs=0.01)


@pytest.mark.parametrize("zeros", [0, 10**7])
def test_thinned_bandwidth_is_near_the_median_distance(zeros):
    others = np.random.default_rng(0).normal(size=(1500, 1))
    expected = np.median(np.abs(others) if zeros else pdist(others))
    bandwidth = _median_distance(np.r_[others, [[0]]], np.r_[np.ones(1500), zeros + 1])
    assert bandwidth == pytest.approx(expected, rel=0.01)


@pytest.mark.compiled
@pytest.mark.parametrize("statistic", [tau_star, distance_correlation, hsic])
def test_no_square_array_is_built(statistic):
    x, y = np.random.default_rng(0).normal(size=(2, 4000, 2))
    statistic(x[:10], y[:10])  # compiling takes memory too
    tracemalloc.start()
    try:
        statistic(x, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(x) ** 2  # not even a byte per pair


@pytest.mark.parametrize("statistic", [distance_correlation, hsic])
def test_quadratic_statistics_refuse_huge_samples(statistic):
    x = np.zeros((100_001, 2))
    with pytest.raises(ValueError, match="at most 100,000"):
        statistic(x, x)
