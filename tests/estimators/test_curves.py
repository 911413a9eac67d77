"""A curve counts every term that holds its covariate."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm import PartiallyLinearRegressor as Regressor
from sklearn_plm.exceptions import CollinearityWarning

pytestmark = pytest.mark.usefixtures("strict")


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    w, x, t = rng.uniform(1, 9, (3, 300))
    g, e = rng.choice(list("abc"), 300, p=[0.5, 0.3, 0.2]), rng.integers(2, size=300)
    y = np.sin(w) + 0.1 * w * x + w * (g == "a") + rng.normal(size=300)
    return pd.DataFrame({"w": w, "x": x, "t": t, "g": g, "e": e, "y": y, "c": rng.poisson(t * w)})


def change(model, rows, **settings):
    """Return what each row's prediction gains as w goes from 2 to 5."""
    low, high = (model.predict(rows.assign(w=w, **settings)) for w in (2.0, 5.0))
    return high - low


@pytest.mark.parametrize(
    "formula",
    [
        "x + s(w) + x:w",
        "s(w) + I(w > x) + np.log(x):np.sqrt(w)",
        "s(w) + s(w, by=x)",
        "s(np.log(w)) + I(w * x)",
        "s(w, x)",
    ],
)
def test_other_numbers_are_at_their_means_or_as_given(rows, backend, formula):
    model = Regressor(f"y ~ {formula}", backend=backend).fit(rows, sample_weight=rows.t)
    model, mean = pickle.loads(pickle.dumps(model)), np.average(rows.x, weights=rows.t)
    table = model.smooth_effect("w", at=5, reference=2)
    assert_allclose(table[["w", "x", "effect"]], [[5, mean, change(model, rows, x=mean)[0]]])
    table = model.smooth_effect("w", at=[5], reference=2, given={"x": 3})
    assert_allclose(table[["x", "effect"]], [[3, change(model, rows, x=3)[0]]])


def test_other_factors_are_averaged_by_their_shares(rows):
    model = Regressor("y ~ g + s(w) + I(w * (g == 'a')) + I(w * (e == 1))").fit(rows)
    table = model.smooth_effect("w", at=5, reference=2)
    assert_allclose(table[["e", "effect"]], [[rows.e.mean(), change(model, rows).mean()]])
    assert table.g[0] == "average"


def test_each_levels_curve_and_each_points_own_values(rows):
    model = Regressor("y ~ x + s(w, by=g) + x:w").fit(rows)
    table = model.smooth_effect("w", at={"w": 5, "x": [1, 8]}, reference=2)
    assert list(table.columns[:3]) == ["w", "g", "x"]
    assert_allclose(table.effect, change(model, table[["g", "x"]]))
    one = model.smooth_effect("w", at=5, reference=2, given={"g": "c", "x": 8})
    assert_allclose(one.iloc[0, -4:].tolist(), table.iloc[-1, -4:].tolist())


def test_the_error_is_that_of_the_combination(rows):
    options = {"smoothing": 1e12, "partial_out": False, "cov_type": "model"}
    found = Regressor("y ~ x + s(w) + x:w", **options).fit(rows)
    expected = Regressor("y ~ x + w + x:w", **options).fit(rows).contrast("3 * w + 12 * x:w")
    table = found.smooth_effect("w", at=5, reference=2, given={"x": 4})
    assert_allclose(table.iloc[:, -4:], expected[["coef", "se", "lower", "upper"]], rtol=1e-5)


@pytest.mark.parametrize("smooth", ["s(w)", "s(np.log(w))"])
def test_with_no_reference_the_whole_curve_is_centred(rows, smooth):
    model = Regressor(f"y ~ x + {smooth} + x:w").fit(rows)
    curve = model.smooth_effect("w", at=rows.w).effect
    assert abs(curve.mean()) < 1e-9
    assert np.ptp(model.predict(rows.assign(x=rows.x.mean())) - curve) < 1e-9


def test_an_expression_takes_its_own_values_or_its_columns(rows):
    model = Regressor("y ~ x + s(-np.log(w)) + x:w").fit(rows)
    expected = change(model, rows, x=rows.x.mean())[0]
    for at, reference in (-np.log(5), -np.log(2)), ({"w": 5}, 2), ({"w": 5}, {"w": 2}):
        assert_allclose(model.smooth_effect("s(-np.log(w))", at, reference).effect, expected)
    assert_allclose(model.smooth_effect("w").w.iloc[[0, -1]], [rows.w.min(), rows.w.max()])
    with pytest.raises(ValueError, match="column's own values"):
        model.smooth_effect("s(-np.log(w))", at=0.01)


def test_what_does_not_determine_its_columns_moves_alone(rows):
    ratio = Regressor("y ~ x + s(w / x)").fit(rows)
    assert_allclose(ratio.smooth_effect("s(w / x)", 2.5, 1).effect, change(ratio, rows, x=2)[0])
    assert_allclose(
        ratio.smooth_effect("w", 5, 2, given={"x": 2}).effect, change(ratio, rows, x=2)[0]
    )
    season = Regressor("y ~ w + s(w, period=3)").fit(rows).smooth_effect("w").effect
    assert_allclose(season[0], season[99])


def test_a_varying_slope_is_per_unit_unless_given(rows):
    model = Regressor("y ~ s(w, by=x)").fit(rows)
    assert_allclose(model.smooth_effect("w", 5, 2).effect, change(model, rows, x=1)[0])
    table = model.smooth_effect("w", 5, 2, given={"x": 7})
    assert_allclose(table.effect, change(model, rows, x=7)[0])


def test_collinear_terms_have_a_sum_but_no_parts(rows):
    with pytest.warns(CollinearityWarning, match=r"collinear.*'w'.*'s\(t\)'"):
        model = Regressor("y ~ w + s(w) + s(x) + s(t)").fit(rows := rows.assign(t=2 * rows.x))
    assert_allclose(model.smooth_effect("w", 5, 2).effect, change(model, rows)[0])
    assert model.smooth_effect("w").notna().all(axis=None)
    with pytest.warns(CollinearityWarning, match="1 of the points"):
        assert model.smooth_effect("x", 5, 2).iloc[0, 1:].isna().all()


def test_the_heart_models_odds_ratio_is_at_the_mean_age(heart):
    model = Logistic("target ~ age + C(sex) + chol + s(thalach) + age:thalach").fit(heart)
    pair = heart[:2].assign(age=heart.age.mean(), sex=1, chol=200, thalach=[160, 120])
    table = model.smooth_odds_ratios("thalach", at=120, reference=160)
    assert_allclose(np.log(table.odds_ratio), np.diff(model.decision_function(pair)))


def test_rate_ratios_leave_the_exposure_out(rows):
    model = Regressor("c ~ e + s(w) + s(t) + offset(np.log(t))", family="poisson").fit(rows)
    assert_allclose(
        model.rate_ratios().rate_ratio, model.compare(rows, "e", scale="ratio").estimate
    )
    low, high = model.predict(rows[:2].assign(e=0, w=3, t=[2, 8]))
    assert_allclose(model.smooth_rate_ratios("t", 8, 2).rate_ratio, high / low / 4)
    with pytest.raises(ValueError, match="log link"):
        Regressor("y ~ e").fit(rows).rate_ratios()


def test_times_keep_their_zone(rows):
    rows["day"] = pd.Timestamp("2020", tz="Asia/Tokyo") + pd.to_timedelta(rows.w * 24 // 1, "h")
    model = Regressor("y ~ s(day)").fit(rows)
    table = model.smooth_effect("day")
    assert (table.day[0], str(table.day.dt.tz)) == (rows.day.min(), "Asia/Tokyo")
    assert_allclose(model.smooth_effect("day", at=table.day).effect, table.effect, atol=1e-6)
    with pytest.raises(ValueError, match="time zone"):
        model.smooth_effect("day", at=pd.Timestamp("2020-01-05"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"given": {"x": [1, 2]}}, "one value of 'x'"),
        ({"given": {"w": 1}}, "no curve is left"),
        ({"given": {"X": 1}}, "given holds 'X'"),
        ({"at": {"w": 1, "e": 0}}, "holds 'e'"),
        ({"at": {"x": 1}}, "needs a value of each"),
        ({"at": {"w": [1, 2], "x": [1, 2, 3]}}, "needs a value of each"),
        ({"at": pd.DataFrame({"w": [np.nan]})}, "NaN"),
        ({"at": 3, "reference": {"w": 2, "x": 1}}, "and no more"),
    ],
)
def test_bad_requests(rows, options, message):
    with pytest.raises(ValueError, match=message):
        Regressor("y ~ e + s(w) + x:w").fit(rows).smooth_effect("w", **options)
