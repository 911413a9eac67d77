"""Quick versions of the simulations in benchmarks/. Bounds are three simulation errors wide."""

import numpy as np
import pandas as pd
import pytest

from sklearn_plm import PartiallyLinearLogisticRegressor, PartiallyLinearRegressor
from sklearn_plm.datasets import make_confounded, make_logistic, make_missing

pytestmark = [pytest.mark.compiled, pytest.mark.filterwarnings("ignore::UserWarning")]
FORMULA = "y ~ x1 + x2 + s(w)"


def covers(model, truth):
    row = model.coef_table().loc["x1"]
    return row["lower"] <= truth <= row["upper"]


def assert_rate(events, rate):
    assert abs(np.mean(events) - rate) <= 3 * np.sqrt(rate * (1 - rate) / len(events))


@pytest.mark.parametrize("design", [(500, 2, 0.5, 1.0), (500, 6, 0.5, 0.7), (2000, 6, 0.4, 0.5)])
def test_intervals_cover_under_confounding(backend, design):
    model = PartiallyLinearLogisticRegressor(FORMULA, backend=backend)
    assert_rate(
        [covers(model.fit(make_confounded(*design, seed)), 0.5) for seed in range(200)], 0.95
    )


def test_penalised_likelihood_does_not_cover_there():
    model = PartiallyLinearLogisticRegressor(FORMULA, partial_out=False)
    assert (
        np.mean([covers(model.fit(make_confounded(500, 6, 0.5, 0.7, s)), 0.5) for s in range(50)])
        < 0.4
    )


@pytest.mark.parametrize("missing", ["ipw", "aipw", "impute"])
def test_intervals_cover_with_missing_outcomes(backend, missing):
    model = PartiallyLinearLogisticRegressor(
        FORMULA, backend=backend, missing=missing, propensity="x1 + a"
    )
    results = []
    for seed in range(150):
        model.fit(make_missing(make_logistic(1000, "base", seed), "auxiliary", None, seed))
        results.append((covers(model, 1.0), model.coef_[0] - 1))
    covered, errors = np.transpose(results)
    assert_rate(covered, 0.95)
    assert abs(errors.mean()) < 0.05


def test_bands_cover_and_noise_is_not_significant(backend):
    model = PartiallyLinearLogisticRegressor(FORMULA + " + s(z)", backend=backend)
    covered, significant = [], []
    for seed in range(200):
        data = make_logistic(500, "base", seed).assign(
            z=np.random.default_rng([seed, 1]).random(500)
        )
        band = model.fit(data).smooth_effect("w", simultaneous=True)
        truth = np.sin(2 * np.pi * band.w) - np.sin(2 * np.pi * data.w).mean()
        covered.append(truth.between(band.lower, band.upper).all())
        significant.append(model.smooth_table().pvalue < 0.05)
    assert_rate(covered, 0.95)
    assert_rate(np.array(significant)[:, 1], 0.05)
    assert np.mean(significant, axis=0)[0] > 0.95


def test_overdispersed_counts_get_honest_errors():
    model = PartiallyLinearRegressor(FORMULA, family="poisson")
    covered = []
    for seed in range(200):
        data, rng = make_logistic(500, "base", seed), np.random.default_rng([seed, 1])
        data["y"] = rng.poisson(np.exp(1 + 0.5 * data.x1 + data.w) * rng.gamma(2, 0.5, 500))
        covered.append(covers(model.fit(data), 0.5))
    assert_rate(covered, 0.95)
    assert "times as much as a Poisson law" in " ".join(model.summary().notes)


@pytest.mark.parametrize(
    "right", ["x + s(z) + s(w, by=x)", "s(w, by=g) + s(z)", "C(g) + s(w, by=g) + s(z)"]
)
def test_the_slope_of_a_by_variable_covers_under_a_long_tail(right):
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        w, g = rng.lognormal(0, 0.5, 300), rng.random(300) < 0.4
        data = pd.DataFrame({"w": w, "z": w * rng.lognormal(0, 0.1, 300), "g": g, "x": 1.0 * g})
        effect = 1 + np.sin(3 * w)
        model = PartiallyLinearRegressor(f"~ {right}").fit(data, rng.normal(g * effect))
        row = model.coef_table().iloc[1]
        covered.append(row["lower"] <= effect[g].mean() <= row["upper"])
    assert_rate(covered, 0.95)


def test_the_sandwich_tells_a_curve_from_skewed_noise(backend):
    model = PartiallyLinearLogisticRegressor(FORMULA + " + s(z)", backend=backend)
    rng, significant = np.random.default_rng(0), []
    for _ in range(200):
        data = make_logistic(300, "base", rng).assign(z=rng.lognormal(0, 0.5, 300))
        model.fit(data, sample_weight=rng.lognormal(0, 0.6, 300))
        significant.append(model.smooth_table().pvalue < 0.05)
    power, size = np.mean(significant, axis=0)
    assert power > 0.6
    assert size <= 0.05 + 3 * np.sqrt(0.05 * 0.95 / 200)
