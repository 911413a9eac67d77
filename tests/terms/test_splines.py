import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.interpolate import BSpline, make_smoothing_spline

from sklearn_plm import PartiallyLinearRegressor
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._terms.spline_margin import spline_axis
from sklearn_plm._terms.spread import Spread

pytestmark = pytest.mark.usefixtures("strict")


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(8, 25), st.floats(0.1, 3))
def test_basis_is_scipys(seed, degree, size, skew):
    x = np.random.default_rng(seed).lognormal(0, skew, 60)
    axis = spline_axis(Spread.of(x), size, degree, None)
    found = DesignMatrix(np.empty((0, 60)), *axis.runs(x), axis.size).to_sparse().toarray()
    knots = np.pad(axis.breaks, degree, mode="edge")
    expected = BSpline.design_matrix((x - x.min()) / np.ptp(x), knots, degree).toarray()
    assert_allclose(found, expected, atol=1e-9)


@pytest.fixture
def curve():
    rng = np.random.default_rng(1)
    w = np.linspace(0, 1, 200)
    x = np.cos(5 * w) + rng.normal(size=200)
    return pd.DataFrame({"x": x, "w": w, "y": x + np.sin(7 * w) + 0.5 * rng.normal(size=200)})


def dense_problem(w, size=20):
    """Return cubic B-splines on even knots, and their penalty by numerical integration."""
    splines = BSpline(np.pad(np.linspace(0, 1, size - 2), 3, mode="edge"), np.eye(size), 3)
    second = splines((np.arange(20_000) + 0.5) / 20_000, 2)
    return splines(w), second.T @ second / 20_000


def reml_smoothing(design, penalty, y, n_free):
    def criterion(log_weight):
        matrix = design.T @ design + np.exp(log_weight) * penalty
        squares = y @ y - y @ design @ np.linalg.solve(matrix, design.T @ y)
        rank = len(matrix) - n_free
        return (
            (len(y) - n_free) * np.log(squares) + np.linalg.slogdet(matrix)[1] - rank * log_weight
        )

    return np.exp(optimize.minimize_scalar(criterion, bounds=(-12, 3)).x)


def test_fixed_penalty_is_a_smoothing_spline(curve):
    model = PartiallyLinearRegressor("y ~ s(w, k=60)", smoothing=0.002).fit(curve)
    expected = make_smoothing_spline(curve.w, curve.y, lam=0.002)(curve.w)
    assert_allclose(model.predict(curve), expected, atol=2e-3)


def test_reml_maximises_its_criterion(curve):
    basis, penalty = dense_problem(curve.w)
    design, penalty = np.c_[curve.x, basis], np.pad(penalty, (1, 0))
    model = PartiallyLinearRegressor("y ~ x + s(w)", partial_out=False, cov_type="model").fit(curve)
    assert_allclose(model.smoothing_, reml_smoothing(design, penalty, curve.y, 3), rtol=0.03)
    inverse = np.linalg.inv(design.T @ design + model.smoothing_ * penalty)
    assert_allclose(model.coef_table().se["x"], np.sqrt(model.scale_ * inverse[0, 0]), rtol=1e-4)
    assert_allclose(model.edf_, np.trace(inverse @ design.T @ design), rtol=1e-4)


def test_slope_solves_robinsons_equation_with_its_own_smoother(curve):
    basis, penalty = dense_problem(curve.w)

    def residual(values, weight):
        return values - basis @ np.linalg.solve(
            basis.T @ basis + weight * penalty, basis.T @ values
        )

    own = residual(curve.x, reml_smoothing(basis, penalty, curve.x, 2))
    model = PartiallyLinearRegressor("y ~ x + s(w)", smoothing=5.0, partial_out=False).fit(curve)
    expected = model.coef_ + own @ model.residuals(curve) / (own @ own)
    assert abs(model.coef_ - expected) > 0.02
    model.set_params(partial_out=True).fit(curve)
    assert_allclose(model.coef_, expected, atol=1e-3)
    assert abs(own @ model.residuals(curve)) < 1e-3 * (own @ own)


def test_gcv_minimises_its_criterion(curve):
    basis, penalty = dense_problem(curve.w)

    def gcv(weight):
        hat = basis @ np.linalg.solve(basis.T @ basis + weight * penalty, basis.T)
        return np.sum((curve.y - hat @ curve.y) ** 2) / (200 - np.trace(hat)) ** 2

    chosen = PartiallyLinearRegressor("y ~ s(w)", smoothing="gcv").fit(curve).smoothing_
    assert gcv(chosen) <= min(map(gcv, np.logspace(-7, 2, 100))) * (1 + 1e-5)


@pytest.mark.parametrize("smoothing", ["reml", "gcv", "cv"])
def test_criteria_recover_the_curve_and_can_be_passed_back(curve, smoothing):
    model = PartiallyLinearRegressor("y ~ x + s(w)", smoothing=smoothing).fit(curve)
    assert np.mean((model.predict(curve) - curve.x - np.sin(7 * curve.w)) ** 2) < 0.03
    again = PartiallyLinearRegressor("y ~ x + s(w)", smoothing=model.smoothing_).fit(curve)
    assert_allclose(again.predict(curve), model.predict(curve), atol=1e-6)


@pytest.mark.parametrize(("order", "degree"), [(1, 0), (2, 1), (3, 2)])
def test_heavy_penalty_leaves_a_polynomial(curve, order, degree):
    model = PartiallyLinearRegressor(f"y ~ s(w, penalty={order})", smoothing=1e12).fit(curve)
    expected = np.polyval(np.polyfit(curve.w, curve.y, degree), curve.w)
    assert_allclose(model.predict(curve), expected, atol=1e-6)


@pytest.mark.parametrize(("direction", "sign"), [("increasing", 1), ("decreasing", -1)])
def test_monotone_fit_is_the_constrained_optimum(curve, direction, sign):
    formula = f"y ~ x + s(w, k=10, monotone={direction!r})"
    model = PartiallyLinearRegressor(formula, smoothing=1e-3, partial_out=False, tol=1e-6).fit(
        curve
    )
    basis, penalty = dense_problem(curve.w, 10)
    steps = sign * np.tri(10)
    values, vectors = np.linalg.eigh(1e-3 * penalty)
    root = np.sqrt(values.clip(0))[:, None] * vectors.T
    design = np.r_[np.c_[curve.x, basis @ steps], np.c_[np.zeros(10), root @ steps]]
    lower = np.r_[-np.inf, -np.inf, np.zeros(9)]
    best = optimize.lsq_linear(design, np.pad(curve.y, (0, 10)), (lower, np.inf), "bvls").x
    assert_allclose(model.predict(curve), (design @ best)[:200], atol=1e-4)
    assert (sign * np.diff(model.smooth_effect("w").effect) >= -1e-9).all()


@pytest.mark.compiled
def test_three_way_smooth_finds_a_three_way_interaction():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (800, 3))
    truth = 2 * X.prod(1) + np.sin(3 * X[:, 0]) * X[:, 1]
    model = PartiallyLinearRegressor(smooth_features=[(0, 1, 2)])
    model.fit(X, truth + 0.2 * rng.normal(size=800))
    assert np.mean((model.predict(X) - truth) ** 2) < 0.005
    assert len(model.smoothing_) == 7
    assert_allclose(model.set_params(smoothing=2.0).fit(X, truth).smoothing_, [2.0] * 7)


def test_one_smoothing_value_for_each_term(curve):
    model = PartiallyLinearRegressor("y ~ s(w, x, k=5) + s(np.sin(x * w))", smoothing=[1.0, 3.0])
    assert_allclose(model.fit(curve).smoothing_, [1, 1, 1, 3])
    with pytest.raises(ValueError, match="smoothing has 3 values"):
        model.set_params(smoothing=[1, 2, 3]).fit(curve)
