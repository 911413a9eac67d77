"""The default basis grows while the data ask for it, and only then."""

import pickle

import numpy as np
import pandas as pd
import pytest

from sklearn_plm import PartiallyLinearRegressor

BACKENDS = pytest.mark.parametrize("backend", ["spline", "kernel"])


def width(model):
    return model._fitted.fit.layout.width


def table(curve, n=3000, noise=0.3):
    rng = np.random.default_rng(0)
    w, v = rng.random((2, n))
    return pd.DataFrame({"w": w, "v": v, "g": v > 0.5, "y": curve(w) + noise * rng.normal(size=n)})


@BACKENDS
def test_a_fast_wave_is_followed(backend):
    rows = table(lambda w: np.sin(100 * w))
    model = PartiallyLinearRegressor("y ~ s(w) + s(v)", backend=backend).fit(rows)
    assert np.std(model.predict(rows) - np.sin(100 * rows.w)) < 0.08
    wavy, flat = model._fitted.fit.layout.smooths
    assert wavy.size > 3 * flat.size
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(rows), model.predict(rows))


def test_a_gentle_curve_gives_the_fit_of_the_first_basis():
    rows = table(lambda w: np.sin(6 * w))
    auto, fixed = (PartiallyLinearRegressor("y ~ v + s(w)", n_basis=k) for k in ("auto", 20))
    assert np.array_equal(auto.fit(rows).predict(rows), fixed.fit(rows).predict(rows))


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ s(w)", {"n_basis": 20}), ("y ~ s(w, k=20)", {}), ("y ~ s(w)", {"smoothing": 1e-9})],
)
def test_what_the_user_fixed_stays(formula, options):
    model = PartiallyLinearRegressor(formula, **options).fit(table(lambda w: np.sin(60 * w)))
    assert width(model) == 1 + 20


@pytest.mark.parametrize("term", ["s(w, period=1)", "g + s(w, by=g)", "s(w, v)"])
def test_every_kind_of_smooth_grows(term):
    rows = table(lambda w: np.exp(-(((w - 0.5) / 0.015) ** 2)) * 4)
    auto, fixed = (PartiallyLinearRegressor(f"y ~ {term}", n_basis=k) for k in ("auto", 20))
    assert auto.fit(rows).deviance_ < 0.9 * fixed.fit(rows).deviance_


def test_growth_ends_where_the_rows_or_the_values_run_out():
    rows = table(lambda w: 1.0 * (w > 0.4), n=400, noise=0)
    assert 21 < width(PartiallyLinearRegressor("y ~ s(w)").fit(rows)) <= 101
    rows = table(lambda w: np.round(11 * w) % 2).assign(w=lambda d: np.round(11 * d.w))
    assert width(PartiallyLinearRegressor("y ~ s(w)").fit(rows)) == 1 + 12


@pytest.mark.compiled
@BACKENDS
def test_a_jump_that_x_shares_leaves_no_bias(backend):
    rng = np.random.default_rng(1)
    w, (own, errors) = rng.random(40_000), rng.normal(size=(2, 40_000))
    x = 2.0 * (w > 0.5) + own
    model = PartiallyLinearRegressor(backend=backend).fit(np.c_[x, w], 2 * x - own + errors)
    slope, oracle = model.coef_table().iloc[1], 1 + own @ errors / (own @ own)
    assert abs(slope.coef - oracle) < 0.5 * slope.se
