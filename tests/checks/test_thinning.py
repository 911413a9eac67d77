"""The sample that stands in for many rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_plm._checks.examination import ExaminedRows
from sklearn_plm._checks.sample.thinning import Buckets, joined, marked
from sklearn_plm._numerics.rows import Nuisance, in_chunks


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
