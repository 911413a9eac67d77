"""Each statistic against its definition, by brute force."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sklearn_plm.dependence import distance_correlation, hoeffding_d, hsic, tau_star

quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def mean_over_distinct_rows(kernel, size, x, y, weights):
    rows = np.array(list(permutations(range(len(x)), size))).T
    return np.average(kernel(*x[rows]) * kernel(*y[rows]), weights=weights[rows].prod(axis=0))


def brute_tau_star(x, y, weights):
    def below(a, b, c, d):
        return 1.0 * (np.maximum(a, b) < np.minimum(c, d)).all(axis=1)

    def kernel(a, b, c, d):
        return below(a, c, b, d) + below(b, d, a, c) - below(a, b, c, d) - below(c, d, a, b)

    return mean_over_distinct_rows(kernel, 4, x, y, weights)


def brute_hoeffding(x, y, weights):
    def kernel(anchor, *others):
        a, b, c, d = ((other < anchor) + 0.5 * (other == anchor) for other in others)
        return (a - b) * (c - d) / 2

    return 30 * mean_over_distinct_rows(kernel, 5, x[:, 0], y[:, 0], weights)


def distances(points):
    return np.linalg.norm(points[:, None] - points, axis=2)


def centred_product(a, b, weights):
    shares = weights / weights.sum()
    centring = np.eye(len(shares)) - shares
    return shares @ ((centring @ a @ centring.T) * (centring @ b @ centring.T)) @ shares


def brute_squared_dcor(x, y, weights):
    a, b = distances(x), distances(y)
    scale = np.sqrt(centred_product(a, a, weights) * centred_product(b, b, weights))
    return centred_product(a, b, weights) / scale if scale else 0


def brute_hsic(x, y, counts):
    def kernel(points):
        d = distances(np.repeat(points, counts.astype(int), axis=0))
        return np.exp(-0.5 * (d / (np.median(d[d > 0]) if d.any() else 1)) ** 2)

    return centred_product(kernel(x), kernel(y), np.ones(int(counts.sum())))


UNEVEN = st.floats(-6, 6).map(lambda exponent: 10**exponent)


@st.composite
def samples(draw, columns=(1, 1), weights=UNEVEN, min_rows=5, max_rows=8):
    n = draw(st.integers(min_rows, max_rows))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    # A shared part makes vectors comparable often enough for their kernel to matter.
    x, y = (
        rng.integers(draw(st.sampled_from([2, 3, 6, 1000])), size=(n, 1))
        + rng.integers(draw(st.integers(1, 3)), size=(n, width))
        for width in columns
    )
    return x / 4, y / 4, draw(st.just(np.ones(n)) | arrays(float, n, elements=weights))


@pytest.mark.parametrize("columns", [(1, 1), (2, 1), (1, 3), (2, 2)])
@quick
@given(data=st.data())
def test_tau_star(columns, data):
    sample = data.draw(samples(columns, min_rows=4, max_rows=10))
    assert tau_star(*sample) == pytest.approx(brute_tau_star(*sample), abs=1e-10)


@quick
@given(st.integers(4, 12).flatmap(lambda n: st.permutations(range(n))))
def test_tau_star_without_ties_or_weights(permutation):
    y = np.array(permutation)[:, None]
    x = np.arange(len(y))[::-1, None]
    assert tau_star(x, y) == pytest.approx(brute_tau_star(x, y, np.ones(len(y))), abs=1e-10)


@quick
@given(samples())
def test_hoeffding_d(sample):
    assert hoeffding_d(*sample) == pytest.approx(brute_hoeffding(*sample), abs=1e-10)


@pytest.mark.parametrize("columns", [(1, 1), (2, 1), (3, 2)])
@quick
@given(data=st.data())
def test_distance_correlation(columns, data):
    sample = data.draw(samples(columns, st.floats(0.01, 10), min_rows=2, max_rows=30))
    # Squares are compared, since a root turns a rounded zero into 1e-8 on either side.
    expected = brute_squared_dcor(*sample)
    assert distance_correlation(*sample) ** 2 == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("columns", [(1, 1), (3, 2)])
@quick
@given(data=st.data())
def test_hsic(columns, data):
    sample = data.draw(samples(columns, st.integers(1, 4), min_rows=2, max_rows=20))
    assert hsic(*sample) == pytest.approx(brute_hsic(*sample), abs=1e-10)


def test_samples_of_several_tiles():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 400, 2))
    counts = rng.integers(1, 3, size=400)
    expected = np.sqrt(brute_squared_dcor(x, y, counts))
    assert distance_correlation(x, y, counts) == pytest.approx(expected, abs=1e-10)
    assert hsic(x, y, counts) == pytest.approx(brute_hsic(x, y, counts), abs=1e-10)
