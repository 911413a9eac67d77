from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from sklearn_plm import PartiallyLinearLogisticRegressor, PartiallyLinearRegressor

pytestmark = pytest.mark.usefixtures("strict")

PROFILES = {
    "gaussian": lambda u: np.exp(-(u**2) / 2),
    "epanechnikov": lambda u: (1 - u**2) * (abs(u) < 1),
    "tricube": lambda u: (1 - abs(u) ** 3) ** 3 * (abs(u) < 1),
}


def exact_smoother(W, bandwidth, kernel="gaussian", degree=1, weights=1.0, count=None):
    """Return the n by n matrix that fits a polynomial about each point, and averages them.

    The points fill the rows' range if there is a `count` along each axis, and are the rows if not.
    """
    powers = [p for p in product(range(degree + 1), repeat=W.shape[1]) if sum(p) <= degree]
    points = W
    if count:
        steps = (np.arange(count)[:, None] + 0.5) / count
        points = np.array(list(product(*(W.min(0) + steps * np.ptp(W, axis=0)).T)))
    widths = bandwidth(points)[:, None] if callable(bandwidth) else bandwidth
    offsets = (W - points[:, None]) / widths
    shares = (PROFILES[kernel](offsets) / widths).prod(2)
    shares /= shares.sum(0)
    smoother = np.zeros((len(W), len(W)))
    for u, share in zip(offsets, shares, strict=True):
        design = (u[:, None] ** powers).prod(2)
        weighted = design.T * share * weights
        smoother += share[:, None] * design @ np.linalg.solve(weighted @ design, weighted)
    return smoother


@pytest.fixture
def bare(monkeypatch):
    """Leave out what holds the curve where there are no rows."""
    monkeypatch.setattr("sklearn_plm._terms.kernel._NODE_RIDGE", 1e-9)


def sample(dimension, n=300, seed=0):
    rng = np.random.default_rng(seed)
    W = rng.random((n, dimension))
    truth = np.sin(5 * W[:, 0]) + 2 * W[:, -1] ** 2
    return W, truth, truth + 0.3 * rng.normal(size=n)


def kernel_model(features, **options):
    return PartiallyLinearRegressor(smooth_features=features, backend="kernel", **options)


def assert_close(found, expected, tolerance):
    assert np.sqrt(np.mean((found - expected) ** 2)) < tolerance


@pytest.mark.parametrize("degree", range(4))
@pytest.mark.parametrize(
    ("kernel", "bandwidth"), [("gaussian", 0.1), ("epanechnikov", 0.25), ("tricube", 0.3)]
)
def test_binned_fit_is_the_exact_one(bare, kernel, bandwidth, degree):
    W, _, y = sample(1)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    model = kernel_model([0], kernel=kernel, bandwidth=bandwidth, degree=degree)
    model.fit(W, y, sample_weight=weights)
    expected = exact_smoother(W, bandwidth, kernel, degree, weights, 100) @ y
    assert_close(model.predict(W), expected, 0.006)


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("dimension", "count", "tolerance"), [(2, 20, 0.006), (3, 9, 0.02), (4, None, 0.02)]
)
def test_joint_fit_is_the_exact_one(bare, dimension, count, tolerance):
    W, _, y = sample(dimension)
    bandwidth = np.linspace(0.25, 0.4, dimension)
    model = kernel_model([tuple(range(dimension))], bandwidth=bandwidth).fit(W, y)
    assert_allclose(model.bandwidth_, bandwidth)
    assert_close(model.predict(W), exact_smoother(W, bandwidth, count=count) @ y, tolerance)


def test_additive_fit_is_backfitting(bare):
    W, _, y = sample(2)
    smoothers = [exact_smoother(W[:, [j]], h, count=100) for j, h in enumerate([0.08, 0.2])]
    curves = np.zeros((2, len(y)))
    for j in [0, 1] * 30:
        curves[j] = smoothers[j] @ (y - y.mean() - curves[1 - j])
        curves[j] -= curves[j].mean()
    model = kernel_model([0, 1], bandwidth=[0.08, 0.2]).fit(W, y)
    assert_allclose(model.predict(W), y.mean() + curves.sum(0), atol=0.02)


def test_logistic_fit_is_the_smooth_of_its_working_response(bare, base):
    options = {"backend": "kernel", "bandwidth": 0.1, "partial_out": False}
    model = PartiallyLinearLogisticRegressor("y ~ x1 + x2 + s(w)", **options).fit(base)
    X, residuals = base[["x1", "x2"]].to_numpy(), model.residuals(base)
    curve = model.decision_function(base) - X @ model.coef_
    smoother = exact_smoother(base[["w"]].to_numpy(), 0.1, count=100)
    assert_close(curve, smoother @ (curve + residuals / base.y.var(ddof=0)), 0.006)
    assert_allclose(residuals @ X, 0, atol=0.05)


def test_covariates_that_nearly_determine_each_other():
    rng = np.random.default_rng(0)
    age, schooling = rng.integers(18, 65, 400), rng.integers(8, 19, 400)
    W = np.c_[rng.normal(size=400), age, schooling, age - schooling - 6 + (np.arange(400) < 12)]
    p = expit(W[:, 0] + np.sin(age / 8))
    model = PartiallyLinearLogisticRegressor(smooth_features=[1, 2, 3], backend="kernel")
    model.fit(W, rng.random(400) < p)
    assert model.n_iter_ < 15
    assert_close(model.predict_proba(W)[:, 1], p, 0.08)


def test_leave_one_out_picks_what_brute_force_picks(bare):
    W, _, y = sample(1, n=150)

    def score(bandwidth):
        hat = exact_smoother(W, bandwidth, count=60)
        return np.mean(((y - hat @ y) / (1 - np.diag(hat))) ** 2)

    chosen = kernel_model([0], bandwidth="loo").fit(W, y).bandwidth_
    assert score(chosen) < 1.002 * min(map(score, np.geomspace(0.02, 0.3, 15)))


@pytest.mark.parametrize("criterion", ["auto", "loo", "cv", "gcv", "plugin"])
def test_criteria_find_the_curve_and_honour_weights(criterion):
    W, truth, y = sample(2)
    model = kernel_model([0, 1], bandwidth=criterion, weight_type="frequency")
    light = model.fit(W, y).bandwidth_
    assert np.mean((model.predict(W) - truth) ** 2) < 0.012
    # Rows of next to no weight, on a quite different curve, must not sway the choice.
    both = np.r_[W, W], np.r_[y, 9 * np.sin(30 * W[:, 0])]
    model.fit(*both, sample_weight=np.repeat([1, 1e-6], len(y)))
    assert np.mean((model.predict(W) - truth) ** 2) < 0.012
    assert (abs(np.log(model.bandwidth_ / light)) < 1).all()


@pytest.mark.parametrize("criterion", ["auto", "loo", "cv", "gcv", "plugin"])
def test_criteria_find_a_joint_surface(criterion):
    W, truth, y = sample(2)
    model = kernel_model([(0, 1)], bandwidth=criterion).fit(W, y)
    assert np.mean((model.predict(W) - truth) ** 2) < 0.02


def test_adaptive_bandwidth_follows_the_density(bare):
    rng = np.random.default_rng(0)
    W = rng.exponential(size=(500, 1)) % 3
    y = np.sin(3 * np.log(W[:, 0] + 0.2)) + 0.5 * rng.normal(size=500)
    model = kernel_model([0], bandwidth=0.2, adaptive_bandwidth=True).fit(W, y)
    # Abramson's rule, with the true density, which is a multiple of exp(-w).
    expected = exact_smoother(W, lambda at: 0.2 * np.exp((at - W.mean()) / 2), count=60) @ y
    assert_close(model.predict(W), expected, 0.02)
    assert np.std(exact_smoother(W, 0.2, count=60) @ y - expected) > 0.04


@pytest.mark.compiled
def test_many_covariates_work_beyond_the_anchors():
    W, _, y = sample(4, n=1500)
    model = kernel_model([(0, 1, 2, 3)], bandwidth=[0.1, 5, 5, 0.25]).fit(W, y)
    fresh, fresh_truth, _ = sample(4, seed=1)
    assert np.mean((model.predict(fresh) - fresh_truth) ** 2) < 0.02


def test_many_covariates_choose_their_bandwidths():
    W, truth, y = sample(4, n=60)
    model = kernel_model([(0, 1, 2, 3)], adaptive_bandwidth=True).fit(W, y)
    assert model.bandwidth_.argmin() == 0
    assert np.mean((model.predict(W) - truth) ** 2) < 0.06


@pytest.mark.parametrize("kernel", PROFILES)
@pytest.mark.parametrize("bandwidth", ["auto", "loo", 0.05])
def test_gap_between_clumps(base, kernel, bandwidth):
    data = base.assign(w=base.w + 20 * (base.index % 2))
    options = {"backend": "kernel", "kernel": kernel, "bandwidth": bandwidth}
    model = PartiallyLinearLogisticRegressor("y ~ x1 + x2 + s(w)", **options).fit(data)
    gap = pd.DataFrame({"x1": 0.0, "x2": 0.0, "w": np.linspace(1, 20, 50)})
    assert (abs(model.decision_function(gap)) < 8).all()
    assert np.isfinite(model.predict_interval(gap)).all(axis=None)
    assert 0 < model.bandwidth_[0] < 1000


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((50, 9), {}, "at most 8"),
        ((100_001, 4), {}, "up to 100,000 rows"),
        ((50, 4), {"degree": 2}, "degree must be 0 or 1"),
        ((50, 2), {"bandwidth": [1, 2, 3]}, "bandwidth has 3 values"),
        ((50, 1), {"bandwidth": 0}, "positive"),
    ],
)
def test_refusals(shape, options, message):
    W = np.random.default_rng(0).random(shape)
    with pytest.raises(ValueError, match=message):
        kernel_model([tuple(range(shape[1]))], **options).fit(W, W[:, 0])
