"""The projection onto a model's design."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_plm._checks.sample.projection import Design, Projection
from sklearn_plm._numerics.design_matrix import DesignMatrix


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
