"""Quick versions of the simulations in benchmarks/."""

import numpy as np
import pandas as pd
import pytest

from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm import PartiallyLinearRegressor as Regressor
from sklearn_plm.datasets import make_confounded, make_logistic, make_missing

pytestmark = [pytest.mark.compiled, pytest.mark.filterwarnings("ignore::UserWarning")]
FORMULA = "y ~ x1 + x2 + s(w)"
BACKENDS = "spline", "kernel"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def misses(model, truth):
    """Whether the first slope's interval misses."""
    row = model.coef_table().iloc[1]
    return not row.lower <= truth <= row.upper


def test_intervals_cover_under_confounding(backend, rng, assert_level):
    model = Logistic(FORMULA, backend=backend)
    designs = (500, 2, 0.5, 1.0), (500, 6, 0.5, 0.7), (2000, 6, 0.4, 0.5)
    cases = [
        [misses(model.fit(make_confounded(*design, rng)), 0.5) for _ in range(200)]
        for design in designs
    ]
    assert_level(*cases)


def test_penalised_likelihood_does_not_cover_there(rng):
    model = Logistic(FORMULA, partial_out=False)
    found = [misses(model.fit(make_confounded(500, 6, 0.5, 0.7, rng)), 0.5) for _ in range(50)]
    assert np.mean(found) > 0.6


def test_intervals_cover_with_missing_outcomes(backend, rng, assert_level):
    cases = []
    for missing in "ipw", "aipw", "impute":
        model = Logistic(FORMULA, backend=backend, missing=missing, propensity="x1 + a")
        results = []
        for _ in range(150):
            model.fit(make_missing(make_logistic(1000, "base", rng), "auxiliary", None, rng))
            results.append((misses(model, 1.0), model.coef_[0] - 1))
        missed, errors = np.transpose(results)
        assert abs(errors.mean()) < 0.05, missing
        cases.append(missed)
    assert_level(*cases)


def test_bands_cover_and_noise_is_not_significant(rng, assert_level):
    found = []
    for backend in np.repeat(BACKENDS, 200).tolist():
        data = make_logistic(500, "base", rng).assign(z=rng.random(500))
        model = Logistic(FORMULA + " + s(z)", backend=backend).fit(data)
        band = model.smooth_effect("w", simultaneous=True)
        truth = np.sin(2 * np.pi * band.w) - np.sin(2 * np.pi * data.w).mean()
        is_covered = truth.between(band.lower, band.upper).all()
        found.append([not is_covered, *(model.smooth_table().pvalue < 0.05)])
    missed, curves, noise = np.transpose(found).reshape(3, 2, -1)
    assert_level(*missed, may_be_lower=True)
    assert_level(*noise)
    assert (curves.mean(1) > 0.95).all()


def test_a_weak_curve_is_covered_and_not_called_a_line(rng, assert_level):
    found = []
    for _ in range(400):
        w = rng.random(500)
        model = Logistic().fit(w[:, None], 0.5 * np.sin(6 * w) > rng.logistic(size=500))
        row = model.smooth_effect("x0", at=np.pi / 12, reference=np.pi / 4).iloc[0]
        found.append([not row.lower < 1 < row.upper, "linear term" in str(model.summary().notes)])
    missed, advised = np.transpose(found)
    assert_level(missed)
    assert advised.mean() < 0.03


def test_overdispersed_counts_get_honest_errors(rng, assert_level):
    model, missed = Regressor(FORMULA, family="poisson"), []
    for _ in range(400):
        data = make_logistic(500, "base", rng)
        data["y"] = rng.poisson(np.exp(1 + 0.5 * data.x1 + data.w) * rng.gamma(2, 0.5, 500))
        missed.append(misses(model.fit(data), 0.5))
    assert_level(missed)
    assert "times as much as a Poisson law" in " ".join(model.summary().notes)


def test_a_small_group_with_more_noise_is_covered_by_default(rng, assert_level):
    missed = []
    for _ in range(400):
        g, w = rng.random(300) < 0.15, rng.random(300)
        missed.append(misses(Regressor().fit(np.c_[g, w], rng.normal(np.sin(6 * w), 1 + g)), 0))
    assert_level(missed)


def test_the_slope_of_a_by_variable_covers_under_a_long_tail(rng, assert_level):
    def is_missed(right):
        w, g = rng.lognormal(0, 0.5, 300), rng.random(300) < 0.4
        data = pd.DataFrame({"w": w, "z": w * rng.lognormal(0, 0.1, 300), "g": g, "x": 1.0 * g})
        effect = 1 + np.sin(3 * w)
        return misses(Regressor(f"~ {right}").fit(data, rng.normal(g * effect)), effect[g].mean())

    rights = "x + s(z) + s(w, by=x)", "s(w, by=g) + s(z)", "C(g) + s(w, by=g) + s(z)"
    assert_level(*([is_missed(right) for _ in range(140)] for right in rights))


def test_the_sandwich_tells_a_curve_from_skewed_noise(rng, assert_level):
    found = []
    for backend in np.repeat(BACKENDS, 200).tolist():
        data = make_logistic(300, "base", rng).assign(z=rng.lognormal(0, 0.5, 300))
        model = Logistic(FORMULA + " + s(z)", backend=backend)
        model.fit(data, sample_weight=rng.lognormal(0, 0.6, 300))
        found.append(model.smooth_table().pvalue < 0.05)
    curves, noise = np.transpose(found).reshape(2, 2, -1)
    assert (curves.mean(1) > 0.6).all()
    assert_level(*noise, may_be_lower=True)


def test_uneven_clusters_show_no_effect_of_what_is_constant_in_each(rng, assert_level):
    found = []
    for _ in range(400):
        groups = np.repeat(np.arange(30), np.ceil(8 * rng.lognormal(0, 1.3, 30)).astype(int))
        z, shared = rng.normal(size=(2, 30))[:, groups]
        rows = pd.DataFrame({"z": z, "v": rng.random(30)[groups]})
        model = Regressor("z + s(v)").fit(rows, rng.normal(shared), groups=groups)
        found.append([*model.wald_test().pvalue, *model.smooth_table().pvalue])
    for pvalues in np.transpose(found):
        assert_level(pvalues < 0.05, may_be_lower=True)


def test_few_clusters_are_not_interpolated_by_a_curve_of_their_own_covariate(rng):
    found = []
    for _ in range(150):
        groups = np.repeat(np.arange(30), np.ceil(rng.lognormal(2.5, 1.2, 30)).astype(int))
        rows = pd.DataFrame(rng.normal(size=(30, 3))[groups], columns=[*"abc"])
        rows["v"] = rng.random(30)[groups]
        rows["a"] += np.sin(6 * rows.v)
        y = rng.normal(rng.normal(size=30)[groups])
        model = Regressor("a + b + c + s(v)").fit(rows, y, groups=groups)
        found.append([model.coef_[0], model.coef_table().se["a"], model.smooth_table().edf.item()])
    slopes, errors, edfs = np.transpose(found)
    assert np.isfinite(errors).all()
    assert abs(slopes).max() < 1.5
    assert edfs.mean() < 3
