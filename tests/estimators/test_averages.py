"""Adjusted means, comparisons and marginal effects."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from patsy import build_design_matrices
from scipy import special, stats

from sklearn_plm import HomoscedasticLinearRegressor as Linear
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm import PartiallyLinearRegressor as Regressor
from sklearn_plm.exceptions import CollinearityWarning, ExtrapolationWarning, SeparationWarning

pytestmark = pytest.mark.usefixtures("strict")


def draw(rng, size=600):
    w, x = rng.random(size), rng.normal(size=size)
    e = rng.binomial(1, special.expit(1.5 * np.sin(6 * w)))
    rows = pd.DataFrame({"w": w, "x": x, "e": e, "g": rng.choice(list("abc"), size)})
    rows["t"] = rng.uniform(1, 3, size)
    return rows.assign(y=rng.binomial(1, risk(rows)), c=rng.poisson(rows.t * 2 * risk(rows)))


def risk(rows):
    return special.expit(0.7 * rows.e + 0.5 * rows.x + np.sin(6 * rows.w) - 0.5)


@pytest.fixture
def rows():
    return draw(np.random.default_rng(0))


def average(model, rows, weights=None, **settings):
    moved = rows.assign(**settings)
    means = model.predict_proba(moved)[:, 1] if hasattr(model, "classes_") else model.predict(moved)
    return np.average(means, weights=weights)


def delta_method(reference, function):
    """Return a function of statsmodels' coefficients, with its error by numerical gradient."""
    coef, steps = reference.params.to_numpy(), 1e-6 * np.eye(len(reference.params))
    gradient = np.array([function(coef + step) - function(coef - step) for step in steps]) / 2e-6
    return function(coef), np.sqrt(gradient @ reference.cov_params() @ gradient)


def mean_of(reference, rows, **settings):
    data = reference.model.data
    info = getattr(data, "design_info", None) or data.model_spec
    (design,) = build_design_matrices([info], rows.assign(**settings))
    return lambda coef: np.average(special.expit(design @ coef), weights=rows.t)


@pytest.mark.parametrize(
    ("scale", "link"), [("difference", float), ("ratio", np.log), ("odds_ratio", special.logit)]
)
def test_the_classical_fit_gets_the_delta_method(rows, scale, link):
    formula = "y ~ e * g + e:x + I(e * w) + x"
    model = Logistic(formula, bias_reduction=False).fit(rows)
    reference = smf.logit(formula, rows).fit(disp=0)
    found = model.compare(rows, "e", scale=scale, by="g", sample_weight=rows.t)
    gaps = []
    for level, own in rows.groupby("g"):
        low, high = (mean_of(reference, own, e=e) for e in (0, 1))
        gaps.append(lambda coef, low=low, high=high: link(high(coef)) - link(low(coef)))
        estimate, error = delta_method(reference, gaps[-1])
        expected = estimate + error * stats.norm.ppf([0.5, 0.025, 0.975])
        if scale != "difference":
            expected = np.exp(expected)
        row = found.loc[(level, 1)]
        assert_allclose(row[["estimate", "lower", "upper"]], expected, rtol=1e-5)
        assert_allclose(row.se, error * (1 if scale == "difference" else row.estimate), rtol=1e-5)
        assert_allclose(row.pvalue, 2 * stats.norm.sf(abs(estimate) / error), rtol=1e-4)
    two = model.compare(rows[rows.g < "c"], "e", None, scale, "g", rows.t[rows.g < "c"])
    estimate, error = delta_method(reference, lambda coef: gaps[1](coef) - gaps[0](coef))
    assert_allclose(two.interaction_pvalue, 2 * stats.norm.sf(abs(estimate) / error), rtol=1e-4)

    means = model.adjusted_means(rows, {"e": [0, 1], "g": ["c", "a"]}, sample_weight=rows.t)
    expected = [delta_method(reference, mean_of(reference, rows, e=e, g=g)) for e, g in means.index]
    assert_allclose(means[["mean", "se"]], expected, rtol=1e-5)


def test_slopes_and_their_errors_are_the_delta_methods(rows):
    formula = "y ~ x * g + np.log(w) + x:np.log(w) + bs(t, df=4, lower_bound=0, upper_bound=4)"
    reference = smf.logit(formula, rows).fit(disp=0)
    found = Logistic(formula, bias_reduction=False).fit(rows).marginal_effects(rows, rows.t)
    info = getattr(reference.model.data, "design_info", None) or reference.model.data.model_spec
    for name in "xwt":
        step = 1e-4 * rows[[name]].to_numpy()
        above, below = (
            build_design_matrices([info], rows.assign(**{name: rows[[name]] + side}))[0]
            for side in (step, -step)
        )

        def slope(coef, above=above, below=below, step=step[:, 0]):
            rise = special.expit(above @ coef) - special.expit(below @ coef)
            return np.average(rise / (2 * step), weights=rows.t)

        assert_allclose(found.loc[name].iloc[:2].tolist(), delta_method(reference, slope), 1e-3)


@pytest.mark.parametrize("smooths", ["s(w, by=g) + s(x)", "g + s(w, x) + s(t, by=np.sin(9 * x))"])
def test_means_and_slopes_by_moving_the_rows(rows, backend, smooths):
    formula = f"c ~ e + e:w + {smooths} + offset(np.log(t))"
    model = Regressor(formula, family="poisson", backend=backend).fit(rows)
    means = model.adjusted_means(rows, {"w": [0.2, 0.6], "t": 1.5}, by=["e", "g"])["mean"]
    for (e, g, w, t), mean in means.items():
        assert_allclose(mean, average(model, rows[(rows.e == e) & (rows.g == g)], w=w, t=t))
    effects = model.marginal_effects(rows).effect
    for name in "wx":
        ends = [average(model, rows, **{name: rows[name] + step}) for step in (-1e-7, 1e-7)]
        assert_allclose(effects[name], np.diff(ends) / 2e-7, rtol=1e-4)


def test_two_values_get_a_difference_even_in_rows_that_have_one(rows):
    rows["e"] = 3 + 4 * rows.e
    model = pickle.loads(pickle.dumps(Logistic("y ~ e + g + x + s(w)").fit(rows)))
    some = rows[rows.e == 7][:2]
    table = model.marginal_effects(some)
    kinds = {"e": "difference", "g[T.b]": "difference", "x": "derivative", "w": "derivative"}
    assert kinds.items() <= table.kind.to_dict().items()
    assert_allclose(table.effect["e"], average(model, some, e=7) - average(model, some, e=3))
    assert_allclose(model.compare(some, "e").lower, table.lower["e"])


@pytest.mark.parametrize(
    ("code", "slope"),
    [
        ("I(k >= 20) + k", lambda k: [0 * k, 1 + 0 * k]),
        ("I(1.0 * (k > 20)) + np.floor(k / 7) + k", lambda k: [0 * k, 0 * k, 1 + 0 * k]),
        (
            "np.maximum(k - 20, 0) + I((k - 9) ** 2)",
            lambda k: [np.sign(k - 20) / 2 + 0.5, 2 * k - 18],
        ),
        ("np.log(k + 1e-9)", lambda k: [1 / (k + 1e-9)]),
        ("np.tanh(1e4 * (k - 20))", lambda k: [1e4 * (k == 20)]),
    ],
)
def test_jumps_corners_and_steep_transforms(rows, code, slope):
    rows["k"] = np.arange(len(rows)) % 40
    model = Linear(f"x ~ {code}").fit(rows)
    expected = model.coef_ @ np.mean(slope(rows.k), axis=1)
    assert_allclose(model.marginal_effects(rows).effect["k"], expected, rtol=1e-4)


@given(st.floats(-6, 6), st.floats(-1e6, 1e6))
def test_a_slope_follows_its_columns_units(power, shift):
    rows, unit = draw(np.random.default_rng(1), 60), 10.0**power
    moved = rows.assign(w=unit * (rows.w + shift))
    formula = "x ~ standardize(w) + np.exp(standardize(w))"
    found, expected = (
        Linear(formula).fit(d).marginal_effects(d).iloc[0, :2] for d in (moved, rows)
    )
    assert_allclose(unit * found.astype(float), expected.astype(float), rtol=1e-3)


def test_a_separated_level_gets_an_honest_interval(rows):
    rows["y"] = 1 - rows.y * (rows.x > 0)
    rows["site"] = np.where(rows.index.isin(rows.index[rows.y == 0][:3]), "tiny", "main")
    with pytest.warns(SeparationWarning, match="Separation: 'site"):
        model = Logistic("y ~ site").fit(rows)
    means = model.adjusted_means(rows, {"site": ["main", "tiny"]})
    exact = stats.binomtest(0, 3).proportion_ci().high
    assert 0 < means.lower["tiny"] < 0.01
    assert means.upper["tiny"] > exact
    difference = model.compare(rows, "site").iloc[0]
    assert -means["mean"]["main"] - 0.04 < difference.lower < exact - means["mean"]["main"]
    assert difference.upper > exact - means["mean"]["main"]

    with pytest.warns(SeparationWarning, match="Separation: 'site"):
        model = Logistic("y ~ site + t", bias_reduction=False).fit(rows)
    with pytest.warns(SeparationWarning, match="no interval for 'site"):
        effects = model.marginal_effects(rows)
    assert effects.se.tolist() == [np.inf, pytest.approx(0.03, abs=0.01)]
    with pytest.warns(SeparationWarning, match="no interval for 'tiny'"):
        means = model.adjusted_means(rows, {"site": ["main", "tiny"]})
    assert means.loc["tiny", ["lower", "upper"]].tolist() == [0, 1]
    assert means.se["main"] < 0.02


def test_every_scale_has_one_test_that_agrees_with_its_interval(rows):
    model = Logistic("y ~ e + x + s(w)").fit(rows)
    pvalue = model.compare(rows, "e").pvalue[1]
    for scale, null in ("difference", 0), ("ratio", 1), ("odds_ratio", 1):
        row = model.compare(rows, "e", scale=scale, confidence_level=1 - pvalue).loc[1]
        assert_allclose(row[["lower", "pvalue"]], [null, pvalue], atol=1e-4)


@pytest.mark.parametrize("order", ["abcd", "dcba"])
def test_an_empty_level_or_cell_has_no_answer(rows, order):
    rows = rows[(rows.g != "c") | (rows.e == 0)]
    rows = rows.assign(g=pd.Categorical(rows.g, list(order)))
    with pytest.warns(CollinearityWarning, match=r"collinear.*'g\[T.d\]'"):
        model = Logistic("y ~ g * e + s(w)").fit(rows)
    with pytest.warns(CollinearityWarning, match=r"do not determine \('c', 1\).*had no rows"):
        means = model.adjusted_means(rows, {"g": list("abcd"), "e": [0, 1]})
    assert means.isna().all(axis=1).tolist() == [False] * 5 + [True] * 3
    with pytest.warns(CollinearityWarning, match=r"do not determine \('c', 1\)"):
        table = model.compare(rows, "e", by="g")
    assert table.estimate.isna().xs(1, level="e").to_dict() == {"a": False, "b": False, "c": True}
    assert table.interaction_pvalue.between(0, 1).all()
    with pytest.warns(CollinearityWarning, match=r"do not determine .*'g\[T.[a-d]\]'"):
        effects = model.marginal_effects(rows).effect
    assert np.isnan(effects["e"])
    assert np.isfinite(effects["w"])
    with pytest.warns(CollinearityWarning, match="predictions for 2 of these rows"):
        limits = model.predict_interval(rows[:3].assign(g=list("acd"), e=1))
    assert limits.isna().all(axis=1).tolist() == [False, True, True]


@pytest.mark.parametrize("formula", ["g", "g * C(e) + s(w)", "g * w", "C(t // 0.15) + g + w:g"])
def test_predictions_for_what_had_no_rows_do_not_follow_the_order_of_levels(rows, formula):
    rows, new = rows[(rows.g != "c") | (rows.e == 0)], rows[:4].assign(g=list("abcd"), e=1)
    tables = (rows.assign(g=pd.Categorical(rows.g, list(order))) for order in ("abcd", "cdba"))
    with pytest.warns(CollinearityWarning, match=r"collinear.*g\[T.d\]"):
        models = [Regressor(f"x ~ {formula}").fit(table) for table in tables]
    with pytest.warns(CollinearityWarning, match="do not determine the predictions"):
        first, second = (model.predict(new) for model in models)
    assert_allclose(first, second, atol=5e-3 if "s(" in formula else 1e-9)
    assert_allclose(models[0].predict_terms(rows).Intercept, models[0].intercept_)
    if formula == "g":
        assert_allclose(first, [*(means := rows.groupby("g").x.mean()), means.mean()])


def test_a_column_that_a_curve_nearly_holds_spoils_no_fitted_row(rows, backend):
    with pytest.warns(CollinearityWarning, match=r"collinear.*'np.exp\(w\)'"):
        model = Logistic("y ~ np.exp(w) + x + s(w)", backend=backend).fit(rows)
    assert model.predict_interval(rows).notna().all(axis=None)
    assert model.marginal_effects(rows).notna().all(axis=None)
    assert model.smooth_effect("w", reference=0.5).notna().all(axis=None)


def test_a_mean_that_one_group_determines_has_no_error(rows):
    groups = np.where(rows.g == "c", -1, rows.index // 10)
    model = Regressor("x ~ g").fit(rows, groups=groups)
    with pytest.warns(UserWarning, match="no standard error for 'c': a single group"):
        assert model.adjusted_means(rows, by="g").se.isna().tolist() == [False, False, True]


def test_chunks_weights_and_gaps_change_nothing(rows):
    rows["band"] = pd.cut(rows.x, [-9, 0, 9], labels=["low", "high"])
    model = Logistic("y ~ g + e + s(w)", missing="drop").fit(rows)
    copies = 2 + 80 * rows.e
    many = rows.loc[rows.index.repeat(copies)].sort_values("x", ascending=False)
    spoiled = pd.concat([rows, rows[:2].assign(w=[np.nan, 99])], ignore_index=True)
    found = model.compare(many, "g", by="band")
    pd.testing.assert_frame_equal(
        found, model.compare(spoiled, "g", by="band", sample_weight=[*copies, 1, 0])
    )
    assert found.index.tolist() == [(band, g) for band in ("low", "high") for g in "bc"]


def test_arrays_dates_flags_and_the_exposed(rows):
    model = Logistic().fit(X := rows[["e", "w"]].to_numpy(), rows.y)
    named = Logistic("y ~ e + s(w)").fit(rows)
    assert_allclose(model.compare(X, 0, by=0), named.compare(rows, "e", by="e"))
    assert named.adjusted_means(rows, {"e": 1}, by="e").index.names == ["e", "e, set to"]
    assert_allclose(named.adjusted_means(rows)["mean"]["all"], rows.y.mean(), rtol=1e-4)
    rows["day"] = pd.Timestamp("2020") + pd.to_timedelta(rows.w * 300, "D")
    rows["flag"] = rows.e == 1
    dated = Logistic("y ~ I(~flag) + s(day)").fit(rows)
    assert_allclose(
        dated.adjusted_means(rows, {"flag": [0, 1], "day": "2020-05-30"}),
        named.adjusted_means(rows, {"e": [0, 1], "w": 0.5}),
        rtol=1e-3,
    )
    assert_allclose(dated.compare(rows, "flag"), named.compare(rows, "e"), rtol=1e-3)
    with pytest.warns(ExtrapolationWarning, match="'w'"):
        named.compare(rows, "w", [0.5, 3])


def test_a_subgroup_in_which_a_term_is_zero(rows):
    model = Linear("x ~ 0 + w + I(w * e * (g == 'b'))").fit(rows)
    found = model.compare(rows, "e", by="g").estimate
    assert_allclose(found, [0, model.coef_[1] * rows.w[rows.g == "b"].mean(), 0], atol=1e-12)


def test_a_difference_that_the_model_fixes_has_no_test_of_interaction(rows):
    table = Regressor("x ~ e + g + s(w)").fit(rows).compare(rows, "e", by="g")
    assert table.interaction_pvalue.isna().all()


@pytest.mark.compiled
def test_intervals_cover_when_the_exposure_follows_the_curve(assert_level):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        rows = draw(rng, 400)
        model = Logistic("y ~ e + x + s(w)").fit(rows)
        low, high = (risk(rows.assign(e=e)).mean() for e in (0, 1))
        tables = model.adjusted_means(rows, {"e": 1}), model.compare(rows, "e", scale="ratio")
        pairs = zip(tables, (high, high / low), strict=True)
        covered.append([table.lower[1] < truth < table.upper[1] for table, truth in pairs])
    for each in np.transpose(covered):
        assert_level(~each)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, d: m.compare(d, "w"), "say which of its values"),
        (lambda m, d: m.compare(d, "E"), "neither the name nor"),
        (lambda m, d: m.compare(d, "t"), "does not use"),
        (lambda m, d: m.compare(d, "e", [1]), "two or more"),
        (lambda m, d: m.compare(d, "g", ["a", "B"]), "level 'B'"),
        (lambda m, d: m.compare(d, "e", scale="risk"), "scale must be"),
        (lambda m, d: m.compare(d, "e", scale="odds_ratio"), "needs probabilities"),
        (lambda m, d: m.compare(d, "g", scale="ratio", by="e"), "positive means"),
        (lambda m, d: m.compare(d, "e", by=d.g), "names of columns"),
        (lambda m, d: m.compare(d.assign(h=d.g.where(d.e > 0)), "e", by="h"), "NaN.*'h'"),
        (lambda m, d: m.compare(d.assign(h=["A", "a "] * 300), "e", by="h"), "'a '"),
        (lambda m, d: m.compare(pd.concat([d, d.assign(t=-d.t)]), "e", by="t"), "subgroups"),
        (lambda m, d: m.compare(d, "e", sample_weight=-d.t), "not negative"),
        (lambda m, d: m.adjusted_means(d, sample_weight=0), "no complete row"),
        (lambda m, d: m.adjusted_means(d, ["e"]), "must be a dict"),
        (lambda m, d: m.adjusted_means(d, {"e": []}), "needs a value of 'e'"),
        (lambda m, d: m.adjusted_means(d, {"e": np.nan}), "NaN"),
        (lambda m, d: m.adjusted_means(d, {"e": range(9999), "w": range(9999)}), "the limit"),
        (lambda m, d: Linear("x ~ np.sqrt(c)").fit(d).marginal_effects(d), "slope where c = 0"),
    ],
)
def test_bad_requests(rows, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(Linear("x ~ e + g + w").fit(rows), rows)
