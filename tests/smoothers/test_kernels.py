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


def exact_smoother(W, bandwidth, kernel="gaussian", degree=1, weights=1.0, at=None):
    """Return the n by n matrix of the local polynomial estimator, by its definition."""
    powers = [p for p in product(range(degree + 1), repeat=W.shape[1]) if sum(p) <= degree]
    rows = []
    for point in W if at is None else at:
        u = (W - point) / bandwidth
        design = (u[:, None] ** powers).prod(2)
        weighted = design.T * PROFILES[kernel](u).prod(1) * weights
        rows.append(np.linalg.solve(weighted @ design, weighted)[0])
    return np.array(rows)


def sample(dimension, n=300, seed=0):
    rng = np.random.default_rng(seed)
    W = rng.random((n, dimension))
    truth = np.sin(5 * W[:, 0]) + 2 * W[:, -1] ** 2
    return W, truth, truth + 0.3 * rng.normal(size=n)


def kernel_model(features, **options):
    return PartiallyLinearRegressor(smooth_features=features, backend="kernel", **options)


def assert_close(found, expected, tolerance):
    # The model sets the level by a score equation, which the bare smoother does not quite meet.
    assert np.std(found - expected) < tolerance


@pytest.mark.parametrize("degree", range(4))
@pytest.mark.parametrize(
    ("kernel", "bandwidth"), [("gaussian", 0.1), ("epanechnikov", 0.25), ("tricube", 0.3)]
)
def test_binned_fit_is_the_exact_one(kernel, bandwidth, degree):
    W, _, y = sample(1)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    model = kernel_model([0], kernel=kernel, bandwidth=bandwidth, degree=degree)
    model.fit(W, y, sample_weight=weights)
    assert_close(model.predict(W), exact_smoother(W, bandwidth, kernel, degree, weights) @ y, 0.006)


@pytest.mark.compiled
@pytest.mark.parametrize(("dimension", "tolerance"), [(2, 0.006), (3, 0.02), (4, 0.006)])
def test_joint_fit_is_the_exact_one(dimension, tolerance):
    W, _, y = sample(dimension)
    bandwidth = np.linspace(0.25, 0.4, dimension)
    model = kernel_model([tuple(range(dimension))], bandwidth=bandwidth).fit(W, y)
    assert_allclose(model.bandwidth_, bandwidth)
    assert_close(model.predict(W), exact_smoother(W, bandwidth) @ y, tolerance)


def test_additive_fit_is_backfitting():
    W, _, y = sample(2)
    smoothers = [exact_smoother(W[:, [j]], h) for j, h in enumerate([0.08, 0.2])]
    curves = np.zeros((2, len(y)))
    for j in [0, 1] * 30:
        curves[j] = smoothers[j] @ (y - y.mean() - curves[1 - j])
        curves[j] -= curves[j].mean()
    model = kernel_model([0, 1], bandwidth=[0.08, 0.2]).fit(W, y)
    assert_allclose(model.predict(W), y.mean() + curves.sum(0), atol=0.02)


def test_logistic_fit_is_local_scoring(base):
    X, W, y = base[["x1", "x2"]].to_numpy(), base[["w"]].to_numpy(), base.y.to_numpy()
    predictor = np.zeros(len(y))
    for _ in range(8):
        weights = expit(predictor) * expit(-predictor)
        z = predictor + (y - expit(predictor)) / weights
        rest = np.eye(len(y)) - exact_smoother(W, 0.1, weights=weights)
        slopes = np.linalg.solve(X.T * weights @ rest @ X, X.T * weights @ rest @ z)
        predictor = z - rest @ (z - X @ slopes)
    options = {"backend": "kernel", "bandwidth": 0.1, "partial_out": False}
    model = PartiallyLinearLogisticRegressor("y ~ x1 + x2 + s(w)", **options).fit(base)
    assert_allclose(model.coef_, slopes, atol=0.005)
    assert_close(model.decision_function(base), predictor, 0.01)


def test_leave_one_out_picks_what_brute_force_picks():
    W, _, y = sample(1)

    def score(bandwidth):
        hat = exact_smoother(W, bandwidth)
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


def test_adaptive_bandwidth_follows_the_density():
    rng = np.random.default_rng(0)
    W = rng.exponential(size=(1500, 1))
    y = np.sin(3 * np.log(W[:, 0] + 0.2)) + 0.5 * rng.normal(size=1500)
    model = kernel_model([0], bandwidth=0.2, adaptive_bandwidth=True).fit(W, y)
    # Abramson's rule, with the true density exp(-w), whose geometric mean is 1/e.
    points = np.linspace(0, 3, 30)[:, None]
    widths = 0.2 * np.exp((points - 1) / 2)
    expected = [
        exact_smoother(W, h, at=[point])[0] @ y for h, point in zip(widths, points, strict=True)
    ]
    assert_close(model.predict(points), expected, 0.015)
    assert np.std(exact_smoother(W, 0.2, at=points) @ y - expected) > 0.04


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
