import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

from sklearn_plm._checks.bins import Bins, mean_cosines
from sklearn_plm._checks.features import level_indicators
from sklearn_plm._checks.pilot import thin
from sklearn_plm._checks.projection import Projection, leverage_probes
from sklearn_plm._checks.residuals import _binary_slopes, _count_slopes
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.resampling import replicate, tail_share
from sklearn_plm._numerics.rows import Nuisance, Rows, concatenate


def mean_cosine(order, lower, upper):
    area, _ = integrate.quad(lambda t: np.sqrt(2) * np.cos(order * np.pi * t), lower, upper)
    return area / (upper - lower)


def test_mean_cosines_are_integrals():
    expected = [mean_cosine(order, 0.1, 0.45) for order in range(1, 11)]
    assert_allclose(mean_cosines(np.array([0.275]), np.array([0.35]), 10)[:, 0], expected)


@pytest.mark.parametrize("p", [0.01, 0.5, 0.8])
def test_binary_slopes_are_the_contrast_between_the_outcomes(p):
    expected = [mean_cosine(b, 0, 1 - p) - mean_cosine(b, 1 - p, 1) for b in (1, 2, 3)]
    assert_allclose(_binary_slopes(np.array([p]))[:, 0], expected, atol=1e-12)


@pytest.mark.parametrize("mean", [0.01, 2.0, 30.0])
def test_count_slopes_are_regressions_on_the_count(mean):
    law = stats.poisson(mean)
    y = np.arange(law.ppf(1e-9), law.ppf(1 - 1e-9) + 1)
    cosines = [[-mean_cosine(b, law.cdf(k - 1), law.cdf(k)) for k in y] for b in (1, 2, 3)]
    expected = np.array(cosines) @ (law.pmf(y) * (y - mean)) / mean
    assert_allclose(_count_slopes(np.array([mean]))[:, 0], expected, atol=2e-3)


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
    table = level_indicators(bins, n_cases=40)
    assert table.shape == (8, 40)
    assert_allclose(table @ bins.shares, 0, atol=1e-15)


def test_a_projection_survives_dependent_and_shifted_columns():
    x, y, weights = np.random.default_rng(1).random((3, 50))
    projection = Projection.onto(np.array([x**0, x + 1e7, 3 * x, 0 * x]), weights)
    expected = np.polyval(np.polyfit(x, y, 1, w=np.sqrt(weights)), x)
    assert projection.rank == 2
    assert_allclose(projection.basis @ (weights * y) @ projection.basis, expected, atol=1e-6)


def test_probes_flag_a_row_outside_the_span():
    design = np.array([np.ones(20), np.zeros(20)])
    seen, unseen = np.sum((leverage_probes(design, np.ones(20), 3) @ [[1, 1], [0, 1]]) ** 2, axis=0)
    assert seen < 1 < 1e6 < unseen


def test_dense_columns_match_the_sparse_matrix():
    rng = np.random.default_rng(2)
    block = DesignMatrix(
        rng.random((2, 9)), rng.integers(0, 4, (2, 9), np.uint32), rng.random((2, 9, 4)), 7
    )
    assert_allclose(block.to_dense().T, block.to_sparse().toarray())


def test_thinned_rows_estimate_the_sums_of_all_rows():
    x = np.linspace(0.1, 1, 20_000)
    rows = Rows({"x": x}, x**2, 1 + x, nuisances=(Nuisance(None, x, weight_slope=x),))
    sample = concatenate(
        [thin(rows.take(slice(at, at + 10_000)), 0.1 * x[at : at + 10_000]) for at in (0, 10_000)]
    )
    assert len(sample) < 1_200
    assert sample.weights @ sample.y == pytest.approx(rows.weights @ rows.y, rel=0.01)
    assert sample.nuisances[0].score.sum() == pytest.approx(x.sum(), rel=0.01)


def test_a_monte_carlo_pvalue_counts_the_observation():
    shares = tail_share(np.array([0.1, 0.5, np.nan, 0.9]), np.array([0.0, 0.5, np.nan]))
    assert_allclose(shares, [1 / 5, 3 / 5, np.nan])


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_replicates_do_not_depend_on_the_workers(backend, capsys):
    alone = replicate(np.random.Generator.random, 70, 0)
    with parallel_config(backend):
        assert replicate(np.random.Generator.random, 70, 0, n_jobs=2, verbose=1) == alone
    assert len(set(alone)) == 70
    assert "70/70" in capsys.readouterr().err
