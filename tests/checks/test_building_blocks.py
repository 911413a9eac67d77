import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

from sklearn_plm._checks.examination import ExaminedRows
from sklearn_plm._checks.residuals.likelihood import slopes
from sklearn_plm._checks.sample.bins import Bins, mean_cosines
from sklearn_plm._checks.sample.projection import Design, Projection
from sklearn_plm._checks.sample.thinning import Buckets, joined, marked
from sklearn_plm._likelihoods import Binomial, NegativeBinomial, Poisson
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.resampling import replicate, tail_share
from sklearn_plm._numerics.rows import Nuisance, Rows, in_chunks

ONE_ROW = Rows({}, np.zeros(1), np.ones(1))


def mean_cosine(order, lower, upper):
    area, _ = integrate.quad(lambda t: np.sqrt(2) * np.cos(order * np.pi * t), lower, upper)
    return area / (upper - lower)


def test_mean_cosines_are_integrals():
    expected = [mean_cosine(order, 0.1, 0.45) for order in range(1, 11)]
    assert_allclose(mean_cosines(np.array([0.275]), np.array([0.35]), 10)[:, 0], expected)


@pytest.mark.parametrize("p", [0.01, 0.5, 0.8])
def test_binary_slopes_are_the_contrast_between_the_outcomes(p):
    expected = [mean_cosine(b, 0, 1 - p) - mean_cosine(b, 1 - p, 1) for b in (1, 2, 3)]
    assert_allclose(slopes(Binomial("logit"), ONE_ROW, np.array([p]))[:, 0], expected, atol=1e-12)


@pytest.mark.parametrize("mean", [0.01, 2.0, 30.0])
@pytest.mark.parametrize("family", [Poisson("log"), NegativeBinomial("log", 3)], ids=repr)
def test_count_slopes_are_regressions_on_the_count(family, mean):
    law = stats.nbinom(3, 3 / (3 + mean)) if family.shape else stats.poisson(mean)
    y = np.arange(law.ppf(1e-9), law.ppf(1 - 1e-9) + 1)
    cosines = [[-mean_cosine(b, law.cdf(k - 1), law.cdf(k)) for k in y] for b in (1, 2, 3)]
    expected = np.array(cosines) @ (law.pmf(y) * (y - mean)) / law.var()
    assert_allclose(slopes(family, ONE_ROW, np.array([mean]))[:, 0], expected, atol=2e-3)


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


@pytest.mark.parametrize("centring", [0.0, 0.4, 1.0])
def test_a_projection_survives_dependent_columns(centring):
    x, y, weights = np.random.default_rng(1).random((3, 50))
    design = Design(DesignMatrix.from_dense(np.array([x**0, 1e9 * x, 3 * x + 1, 0 * x])))
    projection = Projection.onto(design, weights, centring)
    columns = np.array([x**0 * (1 - centring), x - centring * np.average(x, weights=weights)])
    hat = columns.T @ np.linalg.pinv(columns * weights @ columns.T) @ columns
    coef = projection.solve(projection.sums(design, (weights * y)[None]))
    assert projection.rank == 1 + (centring < 1)
    assert_allclose(projection.predict(design, coef)[0], hat @ (weights * y), atol=1e-10)
    assert_allclose(projection.leverages(design.block), hat.diagonal(), atol=1e-10)


def test_smooth_ranks_average_the_distribution_function():
    values = np.append(np.zeros(30), np.random.default_rng(0).normal(size=20))
    bins = Bins.from_values(values, np.ones(50))
    gaps = bins.values[:, None] - values
    expected = stats.uniform.cdf(gaps, -0.3, 0.6), stats.uniform.pdf(gaps, -0.3, 0.6)
    assert_allclose(bins.smooth_ranks(0.3), np.mean(expected, axis=2))


def test_dense_columns_match_the_sparse_matrix():
    rng = np.random.default_rng(2)
    block = DesignMatrix(
        rng.random((2, 9)), rng.integers(0, 4, (2, 9), np.uint32), rng.random((2, 9, 4)), 7
    )
    assert_allclose(block.to_dense().T, block.to_sparse().toarray())


def thinned(x, chance):
    y, nuisance = x**2, Nuisance(None, x, weight_slope=x)
    rows = ExaminedRows({"x": x}, y, np.ones(len(x)), nuisances=(nuisance,), predictor=x, fitted=x)
    chunks = marked(in_chunks(rows))
    return joined(chunks.collect(Buckets.count(chunks, len(x)).thin, chance, 0))


@pytest.mark.parametrize("n_values", [5, 3_000, 10**9])
def test_thinned_rows_estimate_all_rows_in_any_order_and_however_they_recur(n_values):
    rng = np.random.default_rng(0)
    x = rng.integers(n_values, size=60_000) / n_values * (rng.random(60_000) < 0.5)
    sample, other = thinned(x, 0.05), thinned(np.sort(x), 0.05)
    assert min(n_values, 1_000) <= len(sample) <= min(n_values, 2_000)
    assert sample.weights.sum() == pytest.approx(60_000, rel=0.04)
    assert sample.weights @ sample.y == pytest.approx(x @ x, rel=0.1)
    assert sample.nuisances[0].score.sum() == pytest.approx(x.sum(), rel=0.1)
    assert_array_equal(sample.y, other.y)
    assert_allclose(sample.weights, other.weights)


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
