from functools import reduce
from operator import add
from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sklearn_plm._numerics.clusters import ClusterTotals, cross_products
from sklearn_plm._numerics.design_matrix import DesignMatrix


def random_block(rng, n_rows):
    n_dense, n_runs, n_sparse = rng.integers(0, 4), rng.integers(1, 4), rng.integers(1, 9)
    starts = rng.integers(0, n_sparse, (n_runs, n_rows)).astype(np.uint32)
    values = rng.normal(size=(n_runs, n_rows, 4)) * (starts[..., None] + np.arange(4) < n_sparse)
    block = DesignMatrix(rng.normal(size=(n_dense, n_rows)), starts, values, int(n_sparse))
    matrix = np.hstack([block.dense.T, np.zeros((n_rows, n_sparse + 3))])
    for run, row, entry in np.ndindex(values.shape):
        matrix[row, n_dense + starts[run, row] + entry] += values[run, row, entry]
    return block, matrix[:, :-3]


@given(st.integers(0, 10**6), st.sampled_from([0, 1, 7, 300]))
def test_products_match_the_dense_matrix(seed, n_rows):
    rng = np.random.default_rng(seed)
    (block, D), (other, E) = random_block(rng, n_rows), random_block(rng, n_rows)
    weights, square = rng.normal(size=n_rows), rng.normal(size=(block.width, block.width))
    pairs = [
        (block.to_sparse().toarray(), D),
        (block.to_dense().T, D),
        (block.dot(square[0]), D @ square[0]),
        (block.times(square).dense.T, D @ square),
        (block.project(weights[None])[0], weights @ D),
        (block.cross(block, weights), D.T * weights @ D),
        (block.normal_equations(weights, weights[None] ** 2)[1][0], weights**2 @ D),
        (block.cross(other, weights), D.T * weights @ E),
        (block.quadratic_form(square), np.diag(D @ square @ D.T)),
    ]
    for found, expected in pairs:
        assert_allclose(found, expected, atol=1e-10)


@given(st.integers(0, 10**6), st.sampled_from([0, 20]))
def test_cluster_totals_add_over_chunks(seed, most_unmerged):
    rng = np.random.default_rng(seed)
    (block, D), (other, E) = random_block(rng, 30), random_block(rng, 30)
    groups, weights = rng.integers(0, 12, 30), rng.normal(size=(2, 30))

    def totals(rows):
        blocks = [
            DesignMatrix(
                *(part[:, rows].copy() for part in (b.dense, b.starts, b.values)), b.n_sparse
            )
            for b in (block, other)
        ]
        return ClusterTotals.of(groups[rows], blocks, weights[:, rows].copy())

    limits = {"_MOST_UNMERGED": most_unmerged, "_MOST_DENSE_EXCESS": seed % 4}
    with mock.patch.multiple("sklearn_plm._numerics.clusters", **limits):
        found = reduce(add, map(totals, np.split(np.arange(30), [0, 0, 4, 9, 9, 20])))
    scores = np.hstack([D * weights[0, :, None], E * weights[1, :, None]])
    expected = (groups == np.arange(12)[:, None]) @ scores
    assert_allclose(cross_products(found.table()), expected.T @ expected, atol=1e-10)


def test_dense_columns_match_the_sparse_matrix():
    rng = np.random.default_rng(2)
    block = DesignMatrix(
        rng.random((2, 9)), rng.integers(0, 4, (2, 9), np.uint32), rng.random((2, 9, 4)), 7
    )
    assert_allclose(block.to_dense().T, block.to_sparse().toarray())
