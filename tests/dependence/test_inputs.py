"""Inputs as people have them, good and bad."""

import numpy as np
import pandas as pd
import pytest

from sklearn_plm.dependence import hoeffding_d
from sklearn_plm.dependence._registry import STATISTICS

RNG = np.random.default_rng(0)
X = RNG.integers(8, size=40)
Y = X // 2 + RNG.integers(4, size=40)
WEIGHTS = RNG.random(40)


@pytest.fixture(params=STATISTICS)
def statistic(request):
    return STATISTICS[request.param]


@pytest.mark.parametrize(
    "x",
    [
        X + 1e9,
        X + 2**62,
        X * 1e300,
        X * 2.0**-1000,
        -X,
        (35 * X - 125).astype(np.int8),
        X.astype(np.uint8),
        X.astype(np.float32),
        X.astype(object),
        X.tolist(),
        np.datetime64("2024-01-01", "ns") + X,
        pd.Series(X, dtype="Int64"),
        pd.DataFrame({"x": X}),
    ],
)
def test_units_and_containers_do_not_matter(statistic, x):
    value = statistic(x, Y + 1e9, WEIGHTS)
    assert type(value) is float
    assert value == pytest.approx(statistic(X, Y, WEIGHTS), abs=1e-12)


def test_order_of_rows_and_of_arguments_does_not_matter(statistic):
    expected = statistic(X, Y > 3, WEIGHTS)
    assert statistic(Y[::-1] > 3, X[::-1], WEIGHTS[::-1]) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("scale", [1e-300, 0.01, 1e300])
def test_scale_of_the_weights_and_rows_without_weight_do_not_matter(statistic, scale):
    value = statistic(np.r_[X, 1e200], np.r_[Y, -1e200], np.r_[scale * WEIGHTS, 0])
    assert value == pytest.approx(statistic(X, Y, WEIGHTS), abs=1e-12)


def test_a_constant_depends_on_nothing(statistic):
    assert statistic(np.full(40, 0.1), Y, WEIGHTS) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, Y[1:]), "same number of rows; got 40 and 39"),
        ((X[:1], Y[:1]), "x and y need at least"),
        ((X[:0], Y[:0]), "x and y need at least"),
        ((3, Y), "x must have shape"),
        ((X, np.empty((40, 0))), "y must have shape"),
        ((X, np.r_[Y[1:], np.nan]), "y has a missing or infinite value in row 39"),
        ((np.r_[np.inf, X[1:]], Y), "x has a missing or infinite value in row 0"),
        (([pd.NA, *X[1:]], Y), "x must hold numbers"),
        ((pd.Series(["n/a", *X[1:]]), Y), "x must hold numbers.*n/a"),
        ((X, Y * 1j), "y must hold real numbers"),
        ((np.ma.masked_where(np.arange(40) == 7, X), Y), "x has a missing .* in row 7"),
        ((X, Y, WEIGHTS[1:]), "sample_weight must have shape"),
        ((X, Y, -WEIGHTS), "sample_weight must not be negative"),
        ((X, Y, 0 * WEIGHTS), "sample_weight must be positive on at least"),
        ((X, Y, np.nan * WEIGHTS), "sample_weight has a missing"),
    ],
)
def test_bad_input_is_named(statistic, arguments, message):
    with pytest.raises(ValueError, match=message):
        statistic(*arguments)


def test_hoeffding_d_refuses_vectors():
    with pytest.raises(ValueError, match="one column each"):
        hoeffding_d(np.c_[X, X], Y)
