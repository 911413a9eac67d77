"""Models with re(), against the definitions and statsmodels."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_hess

from sklearn_plm import (
    DataDrivenScoreTest,
    HomoscedasticLinearRegressor,
    PartiallyLinearLogisticRegressor,
    PartiallyLinearRegressor,
    ResidualIndependenceTest,
)
from sklearn_plm.exceptions import SeparationWarning


def clinics(seed=0, count=24, size=5, sd=1.0):
    """Return rows in no order, with an outcome of each kind."""
    rng, n = np.random.default_rng(seed), count * size
    g, h, w = rng.permutation(n) % count, rng.integers(7, size=n), rng.random(n)
    x = rng.normal(size=n) + np.sin(6 * w)
    predictor = 0.5 * x + sd * rng.normal(size=count)[g]
    rows = pd.DataFrame({"g": g, "h": h, "x": x, "w": w, "z": g % 2, "town": g // 3})
    extra = 0.6 * rng.normal(size=count)[g] * x + rng.normal(size=7)[h]
    return rows.assign(
        y=rng.normal(predictor + extra),
        event=1 * (rng.random(n) < special.expit(predictor)),
        count=rng.poisson(np.exp(predictor)),
        name=[f"clinic {at:02}" for at in g],
    )


@pytest.fixture(scope="module")
def rows():
    return clinics()


def test_slopes_variances_and_effects_are_those_of_statsmodels(rows):
    model = PartiallyLinearRegressor("y ~ x + z + re(g) + re(g, by=x)", cov_type="model").fit(rows)
    peer = smf.mixedlm("y ~ x + z", rows, "1", {"x": "0 + x"}, groups="g").fit(
        method="powell", ftol=1e-12
    )
    assert_allclose(model.coef_table().coef, peer.fe_params, atol=1e-3)
    variances = peer.cov_re.iloc[0, 0], peer.vcomp[0], peer.scale
    assert_allclose([*model.random_effects().sd ** 2, model.scale_], variances, rtol=2e-3)
    effects = np.array([peer.random_effects[level] for level in range(24)])
    assert_allclose(model.random_effects("g").effect, effects[:, 0], atol=2e-3)
    assert_allclose(model.random_effects("re(g,by=x)").effect, effects[:, 1], atol=2e-3)
    assert_allclose(model.predict(rows), peer.fittedvalues, atol=5e-3)


def test_crossed_and_nested_terms_maximise_the_restricted_likelihood(rows):
    rows = rows.assign(ward=rows.g % 3, y=rows.y + np.sin(rows.town))
    model = PartiallyLinearRegressor(
        "y ~ x + re(h) + re(town) + re(town, ward)", cov_type="model"
    ).fit(rows)
    table = model.random_effects().loc[["re(h)", "re(town)", "re(town, ward)"]]
    X, Z = (
        np.c_[np.ones(120), rows.x],
        [1.0 * pd.get_dummies(rows[k]).values for k in ("h", "town", "g")],
    )

    def deviance(logs):
        V = np.exp(logs[3]) * np.eye(120) + sum(
            np.exp(v) * z @ z.T for v, z in zip(logs, Z, strict=False)
        )
        gram = X.T @ (inverse := np.linalg.inv(V)) @ X
        left = rows.y - X @ np.linalg.solve(gram, X.T @ inverse @ rows.y)
        return np.linalg.slogdet(V)[1] + np.linalg.slogdet(gram)[1] + left @ inverse @ left

    variances = np.array([*table.sd**2, model.scale_])
    assert_allclose(variances, np.exp(optimize.minimize(deviance, np.zeros(4)).x), rtol=5e-3)
    # Henderson's equations give every error.
    whole = np.hstack([X, *Z])
    priors = np.r_[0, 0, np.repeat(1 / variances[:3], table.n_levels)]
    errors = np.linalg.inv(whole.T @ whole / model.scale_ + np.diag(priors))
    found = [model.coef_table().se, *(model.random_effects(term).se for term in table.index)]
    assert_allclose(np.concatenate(found), np.sqrt(errors.diagonal()), rtol=2e-3)
    assert model.random_effects("town, ward").index[4] == (1, 1)


def test_a_balanced_design_has_the_exact_intervals(rows):
    model = PartiallyLinearRegressor("y ~ z + re(g)", cov_type="model").fit(rows)
    peer = smf.ols("y ~ z", rows.groupby("g")[["y", "z"]].mean()).fit()
    assert_allclose(model.coef_table()[["lower", "upper"]], peer.conf_int(), rtol=1e-4)
    assert model.wald_test(["z"]).pvalue.item() == pytest.approx(peer.f_pvalue, rel=1e-3)
    model = PartiallyLinearRegressor("y ~ C(four) + re(g)", cov_type="model").fit(
        rows := rows.assign(four=rows.g % 4)
    )
    peer = smf.ols("y ~ C(four)", rows.groupby("g")[["y", "four"]].mean()).fit()
    assert model.wald_test("C(four)").pvalue.item() == pytest.approx(peer.f_pvalue, rel=1e-3)


@pytest.mark.parametrize("outcome", ["event", "count"])
def test_without_bias_reduction_the_marginal_likelihood_is_greatest(rows, outcome):
    options = {
        "formula": f"{outcome} ~ x + z + re(g)",
        "bias_reduction": False,
        "cov_type": "model",
    }
    model = PartiallyLinearLogisticRegressor(**options)
    if outcome == "count":
        model = PartiallyLinearRegressor(family="poisson", **options)
    grid, y = np.linspace(-6, 6, 241)[:, None], rows[outcome].values
    members, X = 1.0 * pd.get_dummies(rows.g).values, np.c_[np.ones(120), rows.x, rows.z]

    def deviance(at):
        predictors = X @ at[:3] + at[3] * grid
        logs = y * predictors - (
            np.exp(predictors) if outcome == "count" else np.logaddexp(0, predictors)
        )
        logs = (logs - special.gammaln(y + 1)) @ members + stats.norm.logpdf(grid)
        return -2 * special.logsumexp(logs, axis=0, b=0.05).sum()

    table, best = model.fit(rows).coef_table(), optimize.minimize(deviance, [0, 0, 0, 1])
    assert_allclose([*table.coef, *model.random_effects().sd], best.x, atol=3e-3)
    assert_allclose(
        table.se,
        np.sqrt(2 * np.linalg.inv(approx_hess(best.x, deviance)).diagonal()[:3]),
        rtol=0.01,
    )
    assert model.aic_ == pytest.approx(best.fun + 8, abs=0.02)


def test_levels_that_do_not_differ_leave_the_plain_model(rows):
    rows = rows.assign(y=rows.y - 0.9 * rows.groupby("g").y.transform("mean"))
    model, plain = (
        PartiallyLinearRegressor(f, cov_type="model").fit(rows) for f in ("y ~ w + re(g)", "y ~ w")
    )
    assert model.random_effects().sd.item() == 0 < model.random_effects().upper.item()
    assert_allclose(
        model.coef_table()[["coef", "se"]], plain.coef_table()[["coef", "se"]], rtol=1e-3
    )
    found, expected = (DataDrivenScoreTest(each).fit(rows).table_.pvalue for each in (model, plain))
    assert_allclose(found, expected, rtol=1e-3)


def test_a_new_level_is_average_and_less_certain(rows, backend):
    model = PartiallyLinearLogisticRegressor("event ~ x + s(w) + re(name)", backend=backend).fit(
        rows
    )
    model, new = pickle.loads(pickle.dumps(model)), rows.assign(name="elsewhere")
    effects = model.random_effects("name").effect[rows.name]
    assert_allclose(model.decision_function(rows) - model.decision_function(new), effects)
    seen, unseen = (special.logit(model.predict_interval(each)) for each in (rows, new))
    assert (unseen.upper - unseen.lower > 2 * 1.96 * model.random_effects().sd.item()).all()
    assert (seen.upper - seen.lower < unseen.upper - unseen.lower).all()
    assert "re(name)" in str(model.summary())
    assert list(model.smooth_table().index) == ["s(w)"]
    assert model.feature_importances_[list(rows).index("name")] > 0
    with pytest.raises(ValueError, match="'clinic 03 ', but the model was fitted to 'clinic 03'"):
        model.predict(rows.assign(name="clinic 03 "))


def test_labels_order_units_and_copies_change_nothing(rows):
    def fitted(rows, **weights):
        model = PartiallyLinearRegressor("y ~ x + re(g) + re(h, by=x)", weight_type="frequency")
        model.fit(rows, **weights)
        return np.r_[model.coef_, model.coef_table().se.iloc[1], model.random_effects().sd]

    expected = fitted(rows)
    for labels in rows.name, rows.g + 2**60, rows.g / 4, pd.Categorical(rows.g, range(-3, 30)):
        assert_allclose(fitted(rows.assign(g=labels)[::-1]), expected, rtol=1e-6)
    moved = rows.assign(y=1e9 + 1e5 * rows.y, x=1e-3 * rows.x)
    assert_allclose(fitted(moved), expected * [1e8, 1e8, 1e5, 1e8], rtol=1e-4)
    copies = np.arange(120) % 3
    assert_allclose(
        fitted(rows, sample_weight=copies), fitted(rows.loc[rows.index.repeat(copies)]), rtol=1e-3
    )


@pytest.mark.parametrize("outer", ["g", "town"])
def test_the_sandwich_is_the_bias_reduced_one(rows, outer):
    rows = rows.assign(y=rows.y + 2 * np.sin(rows.town))[7:]
    formula = "y ~ x + z + re(g)" + " + re(town)" * (outer == "town")
    model = PartiallyLinearRegressor(formula, cov_type="sandwich").fit(rows)
    X, V = np.c_[np.ones(len(rows)), rows.x, rows.z], model.scale_ * np.eye(len(rows))
    for key, sd in zip(["g", "town"], model.random_effects().sd, strict=False):
        V += sd**2 * np.equal.outer(*[rows[key].values] * 2)
    root = np.linalg.inv(np.linalg.cholesky(V))
    X, y = root @ X, root @ rows.y
    bread, meat = np.linalg.inv(X.T @ X), 0
    for own in (rows[outer].values == level for level in set(rows[outer])):
        values, axes = np.linalg.eigh(np.eye(own.sum()) - X[own] @ bread @ X[own].T)
        score = X[own].T @ axes / np.sqrt(values) @ axes.T @ (y - X @ bread @ X.T @ y)[own]
        meat = meat + np.outer(score, score)
    assert_allclose(model.coef_table().se, np.sqrt((bread @ meat @ bread).diagonal()), rtol=5e-3)
    grouped = PartiallyLinearRegressor(formula).fit(rows, groups=rows[outer])
    assert_allclose(grouped.coef_table(), model.coef_table())


def test_a_separating_column_keeps_a_finite_slope(rows):
    rows = rows.assign(rare=1 * (rows.event.cumsum() <= 5) * rows.event)
    with pytest.warns(SeparationWarning, match="rare"):
        model = PartiallyLinearLogisticRegressor("event ~ x + rare + re(g) + re(h)").fit(rows)
    assert 1 < model.coef_table().coef["rare"] < 5


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + (1 | g)", {}, r"Write re\(g\) for \(1 \| g\)"),
        ("y ~ x + (1 + x || g)", {}, r"Write re\(g\)"),
        ("y ~ re(town/g)", {}, r"re\(a\) \+ re\(a, b\)"),
        ("y ~ re(town:g)", {}, r"re\(a\) \+ re\(a, b\)"),
        ("y ~ x:re(g)", {}, r"re\(g, by=x\)"),
        ("y ~ s(g, bs='re')", {}, r"write re\(g\)"),
        ("y ~ re(g, h) + re(h, g)", {}, "the same term"),
        ("y ~ re(g, by=name)", {}, r"write re\(g, name\)"),
        ("y ~ re(g, by=cr(x, df=3))", {}, "one column"),
        ("y ~ re(g, by=I(0 * x))", {}, "zero in every row"),
        ("y ~ C(g) + re(town)", {}, "nothing to explain"),
        ("town ~ x + re(g)", {}, "never varies within"),
        ("y ~ re(w)", {}, "has a single row"),
        ("y ~ re(I(0 * g))", {}, "single level"),
        ("y ~ re(g) + re(h)", {"cov_type": "sandwich"}, "spans several"),
        ("y ~ re(g)", {"cov_type": "cr1"}, "cov_type must be"),
        ("y ~ s(w) + re(g)", {"smoothing": "cv"}, "cannot be chosen"),
        ("y ~ re(g)", {"missing": "ipw"}, 'missing="drop"'),
    ],
)
def test_what_is_refused(rows, formula, options, message):
    with pytest.raises(ValueError, match=message):
        PartiallyLinearRegressor(formula, **options).fit(rows)


def test_what_else_is_refused(rows):
    model = PartiallyLinearRegressor("y ~ x + re(g)")
    with pytest.raises(ValueError, match="sampling weights"):
        model.fit(rows, sample_weight=1 + rows.w)
    with pytest.raises(ValueError, match="must be in memory"):
        model.fit(pytest.importorskip("dask.dataframe").from_pandas(rows, 2))
    with pytest.raises(ValueError, match="no random term 'h'"):
        model.fit(rows).random_effects("h")
    with pytest.raises(ValueError, match="no random effects"):
        PartiallyLinearRegressor("y ~ x").fit(rows).random_effects()
    with pytest.raises(ValueError, match="Use PartiallyLinearRegressor"):
        HomoscedasticLinearRegressor("y ~ x + re(g)").fit(rows)
    with pytest.raises(ValueError, match=r"cannot take re\(g\)"):
        PartiallyLinearLogisticRegressor("h ~ x + re(g)").fit(rows)
    many = pd.DataFrame(
        {"y": np.arange(9000.0), "a": np.arange(9000) // 2, "b": np.arange(9000) % 4001}
    )
    with pytest.raises(ValueError, match="4,001 levels; the limit is 4,000"):
        PartiallyLinearRegressor("y ~ re(a) + re(b)").fit(many)


@pytest.mark.parametrize("check", [DataDrivenScoreTest, ResidualIndependenceTest])
def test_the_checks_find_a_missing_term_among_random_effects(rows, check):
    model = PartiallyLinearRegressor("y ~ x + re(name) + re(name, by=x) + re(h)")
    assert check(model, random_state=0).fit(rows).pvalue_ > 0.05
    assert check(model, random_state=0).fit(rows.assign(y=rows.y + rows.x**2)).pvalue_ < 0.01


@pytest.mark.compiled
def test_intervals_cover_and_a_test_holds_its_level_on_yes_no_clusters_of_five():
    found = []
    for seed in range(300):
        rows = clinics(seed, 60, 5, 2.0)
        check = DataDrivenScoreTest(PartiallyLinearLogisticRegressor("event ~ x + z + re(g)"))
        model = check.fit(rows).estimator_
        table, sd = model.coef_table(), model.random_effects().iloc[0]
        covers = (table.lower < [0, 0.5, 0]) & (table.upper > [0, 0.5, 0])
        found.append([table.coef.x, sd.sd, *covers, sd.lower < 2 < sd.upper, check.pvalue_ > 0.05])
    slope, sd, *rates = np.mean(found, axis=0)
    assert slope == pytest.approx(0.5, abs=0.04)  # a working model alone gives 0.4
    assert sd == pytest.approx(2, abs=0.12)
    assert 0.92 < min(rates) <= max(rates) < 0.985


def test_questions_count_the_random_effects(rows):
    formula = "count ~ x + z + s(w) + re(name) + re(h, by=x)"
    model = PartiallyLinearRegressor(formula, family="poisson").fit(
        rows := rows.assign(count=rows.y.abs().round())
    )
    assert model.random_effects().sd.all()
    assert_allclose(np.exp(model.predict_terms(rows).sum(axis=1)), model.predict(rows))
    low, high = (model.predict(rows.assign(x=rows.x + step)).mean() for step in (-1e-4, 1e-4))
    effects = model.marginal_effects(rows).effect
    assert list(effects.index) == ["x", "z", "w"]
    assert effects["x"] == pytest.approx((high - low) / 2e-4, rel=1e-5)
    means = model.adjusted_means(rows, at={"x": [0, 2]})["mean"]
    assert_allclose(means, [model.predict(rows.assign(x=x)).mean() for x in (0, 2)])
    with pytest.raises(ValueError, match="'name' gives the levels of a random term"):
        model.compare(rows, "name", ["clinic 01", "clinic 02"])


@pytest.mark.compiled
def test_rows_of_unequal_variance_keep_the_errors_right():
    rows = clinics(count=400)
    model, found = PartiallyLinearRegressor("y ~ x + re(g)"), []
    for noise in np.random.default_rng(0).normal(size=(100, 2, 2000)):
        table = model.fit(rows.assign(y=noise[0] * rows.x + noise[1][rows.g])).coef_table()
        found.append(table.loc["x", ["coef", "se"]])
    slopes, errors = np.transpose(found)
    assert errors.mean() == pytest.approx(slopes.std(), rel=0.15)  # one variance gives 0.6 of it


def test_trials_and_exposures_equal_their_long_forms(rows):
    exact = {"cov_type": "model"}
    rows = rows.assign(other=1 - rows.event, years=1 + rows.w)
    counts = rows.groupby(["g", "h"], as_index=False)[["event", "other"]].sum()
    long, short = (
        PartiallyLinearLogisticRegressor(f"{y} ~ h + re(g)", **exact)
        for y in ("event", "event + other")
    )
    assert_allclose(short.fit(counts).coef_table(), long.fit(rows).coef_table(), atol=2e-3)
    offset = PartiallyLinearRegressor("count ~ x + offset(np.log(years)) + re(g)", family="poisson")
    rates = PartiallyLinearRegressor(
        "I(count / years) ~ x + re(g)", family="poisson", weight_type="precision"
    )
    rates.fit(rows, sample_weight=rows.years)
    assert_allclose(rates.coef_table(), offset.fit(rows).coef_table(), atol=2e-3)


def test_a_negative_binomial_shape_maximises_the_marginal_likelihood(rows):
    rng = np.random.default_rng(0)
    y = rng.poisson(rng.gamma(2, np.exp(1 + 0.5 * rows.x + rng.normal(size=24)[rows.g]) / 2))
    model = PartiallyLinearRegressor(
        "y ~ x + re(g)", family="negative_binomial", bias_reduction=False
    )
    grid, members = np.linspace(-6, 6, 121)[:, None], 1.0 * pd.get_dummies(rows.g).values

    def deviance(at):
        means = np.exp(at[0] + at[1] * rows.x.values + at[2] * grid)
        logs = stats.nbinom.logpmf(y, at[3], at[3] / (at[3] + means)) @ members
        return -2 * special.logsumexp(logs + stats.norm.logpdf(grid), axis=0, b=0.1).sum()

    best = optimize.minimize(deviance, [1, 0.5, 1, 2])
    model.fit(rows.assign(y=y))
    found = model.intercept_, *model.coef_, *model.random_effects().sd, model.theta_
    assert_allclose(found, best.x, rtol=0.02)
    assert model.aic_ == pytest.approx(best.fun + 8, abs=0.02)


def test_an_outcome_that_is_exact_within_levels_gets_a_warning(rows):
    with pytest.warns(SeparationWarning, match=r"barely varies within the levels of re\(g\)"):
        PartiallyLinearRegressor("I(town + x) ~ x + re(g)").fit(rows)


def test_terms_that_cannot_be_told_apart_have_unbounded_intervals(rows):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rows.g, "D")
    model = PartiallyLinearRegressor("y ~ x + re(g) + re(day)").fit(rows.assign(day=days))
    assert_allclose(model.random_effects()[["lower", "upper"]], [[0, np.inf]] * 2)
    assert model.random_effects("day").index[1] == pd.Timestamp("2020-01-02")


def test_a_smooth_of_the_levels_does_not_swallow_their_other_covariates():
    rows = clinics(count=12, size=20)
    rows["v"] = np.random.default_rng(0).random(12)[rows.g]
    line, curve = (
        PartiallyLinearRegressor(f"y ~ z + {term} + re(g)").fit(rows).coef_table().se["z"]
        for term in ("v", "s(v)")
    )
    assert curve == pytest.approx(line, rel=0.3)


def test_the_interval_for_a_spread_is_that_of_the_levels_mean_square():
    rows = clinics(count=6, size=200)
    model = PartiallyLinearRegressor("y ~ z + re(g)", cov_type="model").fit(rows)
    means = smf.ols("y ~ z", rows.groupby("g")[["y", "z"]].mean()).fit()
    expected = means.ssr / stats.chi2.ppf([0.975, 0.025], 4) - model.scale_ / 200
    assert_allclose(model.random_effects().iloc[0, 1:3] ** 2, expected, rtol=1e-3)


@pytest.mark.compiled
def test_one_noisy_row_in_each_small_level_keeps_its_variance():
    rng, x = np.random.default_rng(0), np.tile([1.0, 0, 0, 0], 5000)
    g = np.arange(len(x)) // 4
    y = 10 * rng.normal(size=5000)[g] + x * rng.normal(size=len(x))
    model = PartiallyLinearRegressor("y ~ x + re(g)").fit(pd.DataFrame({"y": y, "x": x, "g": g}))
    assert model.coef_table().se["x"] == pytest.approx(5000**-0.5, rel=0.04)  # HC2 has 0.88 of it


def nearly_constant(seed, sd=10):
    """Return yes/no rows that seldom vary within `g`, which is crossed with the larger `h`."""
    rng, g = np.random.default_rng(seed), np.arange(320) // 8
    x, h = rng.normal(size=320), rng.permutation(320) // 4
    y = rng.logistic(size=320) < x + sd * rng.normal(size=40)[g]
    return pd.DataFrame({"y": 1 * y, "x": x, "g": g, "h": h, "w": rng.lognormal(size=320)})


@pytest.mark.compiled
def test_a_very_wide_spread_is_that_of_the_marginal_likelihood():
    rows, grid = nearly_constant(0, 16), np.linspace(-6, 6, 601)[:, None]

    def deviance(at):
        logs = special.log_expit(
            (2 * rows.y.values - 1) * (at[0] + at[1] * rows.x.values + at[2] * grid)
        )
        logs = logs.reshape(601, 40, 8).sum(2) + stats.norm.logpdf(grid)
        return -2 * special.logsumexp(logs, axis=0).sum()

    model = PartiallyLinearLogisticRegressor("y ~ x + re(g)", bias_reduction=False).fit(rows)
    best = optimize.minimize(deviance, [0, 1, 10]).x
    assert best[2] > 10
    assert_allclose([model.intercept_, *model.coef_, *model.random_effects().sd], best, rtol=5e-3)


@pytest.mark.compiled
@pytest.mark.filterwarnings("ignore:The outcome barely varies")
@pytest.mark.parametrize("seed", range(4))
def test_fits_converge_when_the_outcome_seldom_varies_within_levels(seed):
    model = PartiallyLinearLogisticRegressor("y ~ x + s(w) + re(g) + re(h)")
    assert model.fit(nearly_constant(seed)).n_iter_ < 60


def test_random_slopes_that_leave_no_noise_converge():
    rng = np.random.default_rng(1)
    x = np.r_[rng.lognormal(20, 2, 40), rng.normal(size=80)]
    rows = pd.DataFrame({"x": x, "y": x * rng.lognormal(size=120), "g": np.arange(120) % 40})
    with pytest.warns(SeparationWarning, match="barely varies"):
        assert PartiallyLinearRegressor("y ~ x + re(g, by=x)").fit(rows).n_iter_ < 30
