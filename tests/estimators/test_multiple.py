"""Models with missing="multiple"."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from scipy import stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_plm import (
    DataDrivenScoreTest,
    HomoscedasticLinearRegressor,
    PartiallyLinearCoxRegressor,
    PartiallyLinearLogisticRegressor,
    PartiallyLinearRegressor,
    ResidualIndependenceTest,
)
from sklearn_plm._estimators.recipe import Inputs
from sklearn_plm._tables.table import read_table

FEW = {"missing": "multiple", "n_imputations": 5}
Logistic, Regressor = PartiallyLinearLogisticRegressor, PartiallyLinearRegressor
Linear = HomoscedasticLinearRegressor


def curved(n, seed=0, interaction=0.0):
    """Return a table, and its copy in which a confounder is missing by the outcome and x."""
    rng = np.random.default_rng(seed)
    w = rng.normal(size=n)
    x = 0.5 * w + 0.4 * (w**2 - 1) + rng.normal(size=n)
    y = rng.binomial(1, expit(x + np.sin(1.5 * w) + 0.5 * w**2 - 0.5 + interaction * x * w))
    full = pd.DataFrame({"x": x, "w": w, "y": y})
    return full, full.assign(w=full.w.mask(rng.random(n) < expit(-1.6 + y * (1.1 + 0.8 * x))))


@pytest.fixture(scope="module")
def mixed():
    rng, n = np.random.default_rng(1), 300
    x, w, g = rng.normal(size=n), rng.lognormal(size=n), rng.choice(list("abc"), n)
    eta = 0.7 * x + 0.5 * np.log(w) + (g == "b")
    full = pd.DataFrame({"x": x, "w": w, "g": g, "k": rng.integers(3, size=n), "b": x > eta / 2})
    full["y"], full["count"] = eta + rng.normal(size=n), rng.poisson(np.exp(eta / 2))
    full["amount"], full["sick"] = np.exp(full.y / 2), np.where(full.y > 0, "yes", "no")
    full["grade"] = pd.cut(full.y, [-np.inf, 0, 1, np.inf], labels=["low", "mid", "high"])
    data = full.astype({"k": "Int64", "b": "boolean", "count": "Int64"})
    return full, data.mask(rng.random(data.shape) < 0.08).assign(x=x)


def completed(model, data):
    """Return the frames that the model pools."""
    table = read_table(data)
    gaps = model._gaps(Inputs(table), model._recipe(table))
    return [
        pd.DataFrame({c.name: c.labels() for c in (*each.columns.values(), each.y)})
        for each in gaps.completed(model.n_imputations, model._settled)
    ]


def test_imputation_removes_the_bias_of_complete_cases():
    full, data = curved(6000)
    formula = "y ~ x + s(w)"
    whole, model = Logistic(formula).fit(full), Logistic(formula, **FEW).fit(data)
    assert Logistic(formula, missing="drop").fit(data).coef_[0] < whole.coef_[0] - 0.2
    assert model.coef_ == pytest.approx(whole.coef_, abs=0.05)
    curves = (each.smooth_effect("w", [-1.5, 1.5], 0).effect for each in (model, whole))
    np.testing.assert_allclose(*curves, atol=0.25)
    at = {"x": [0.0]}
    truth = whole.adjusted_means(full, at)["mean"].item()
    assert model.adjusted_means(data, at)["mean"].item() == pytest.approx(truth, abs=0.008)
    assert model.adjusted_means(data.dropna(), at)["mean"].item() < truth - 0.02


def test_an_interaction_survives_imputation():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["x", "w"])
    data["y"] = data.x * data.w + rng.normal(size=3000)
    data["w"] = data.w.mask(rng.random(3000) < expit(data.y - 0.5))
    for formula in "y ~ x * w", "y ~ x + w + I(x * w)":
        assert Linear(formula, **FEW).fit(data).coef_[-1] == pytest.approx(1, abs=0.06)


def test_values_beyond_all_the_observed_ones_are_imputed():
    rng = np.random.default_rng(0)
    w = rng.normal(size=400)
    data = pd.DataFrame({"w": w, "y": w + 0.2 * rng.normal(size=400)})
    data["w"] = data.w.mask(data.y > 1.6)
    beyond = [(each.w > data.w.max()).sum() for each in completed(Linear("y ~ w", **FEW), data)]
    assert np.mean(beyond) == pytest.approx((w > data.w.max()).sum(), rel=0.5)


def test_an_auxiliary_column_mends_outcomes_that_are_missing_by_it():
    rng, (full, _) = np.random.default_rng(1), curved(4000)
    proxy = 1.5 * full.y + rng.normal(size=4000)
    data = full.assign(a=proxy, y=full.y.mask(rng.random(4000) < expit(full.x * (proxy - 0.75))))
    slope = Logistic("y ~ x + s(w)").fit(full).coef_[0]
    model = Logistic("y ~ x + s(w)", auxiliary_features=["a"], **FEW).fit(data)
    assert model.coef_[0] == pytest.approx(slope, abs=0.12)
    assert Logistic("y ~ x + s(w)", **FEW).fit(data).coef_[0] < slope - 0.3
    assert model.summary().facts["Events"].startswith(f"{data.y.sum():,.0f} rows")
    assert np.isfinite(model.predict_proba(full[["x", "w"]])).all()


@pytest.mark.parametrize("kind", [Linear, Regressor])
def test_the_tables_follow_rubins_rules(mixed, kind):
    model = kind("y ~ x + w + g", cov_type="model", **FEW).fit(mixed[1])
    frames = completed(model, mixed[1])
    fits = [kind(model.formula, cov_type="model").fit(frame) for frame in frames]
    coef = np.array([fit.coef_table().coef for fit in fits])
    within = np.mean([fit.covariance() for fit in fits], axis=0)
    total = within + 1.2 * np.cov(coef.T)
    share, free = 1 - within.diagonal() / total.diagonal(), len(frames[0]) - 5
    dof = 1 / (share**2 / 4 + (free + 3) / ((free + 1) * free * (1 - share)))
    table = model.summary().tables["Coefficients, with 95% intervals"]
    np.testing.assert_allclose(model.covariance(), total, rtol=1e-5, atol=1e-9)
    upper = coef.mean(0) + stats.t.ppf(0.975, dof) * np.sqrt(total.diagonal())
    np.testing.assert_allclose(table.upper, upper, rtol=1e-5)
    ratio = share / (1 - share)
    np.testing.assert_allclose(
        table.missing_information, (ratio + 2 / (dof + 3)) / (ratio + 1), 1e-4
    )
    assert model.wald_test("x").pvalue.item() == pytest.approx(table.pvalue["x"], rel=1e-3)

    row = mixed[0][:1].assign(x=0.0, w=0.0, g="a")
    assert model.predict_interval(row).upper.item() == pytest.approx(table.upper["Intercept"])


def test_tests_of_curves_allow_for_the_gaps_as_tests_of_slopes_do():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(600, 2)), columns=["x", "w"])
    data["y"] = 5 * data.x + 0.3 * data.w + rng.normal(size=600)
    data = data.mask(rng.random(data.shape) < [0.1, 0.5, 0])
    model = Regressor("y ~ x + s(w)", missing="multiple", cov_type="model").fit(data)
    line = Regressor("y ~ x + w", missing="multiple", cov_type="model").fit(data).wald_test("w")
    alone = Regressor("y ~ x + s(w)", cov_type="model").fit(completed(model, data)[0])
    statistic = model.smooth_table().statistic.item()
    assert statistic == pytest.approx(stats.chi2.isf(line.pvalue.item(), 1), rel=0.5)
    assert statistic < 0.7 * alone.smooth_table().statistic.item()
    at_estimate = model.wald_test([f"x = {model.coef_[0]}", "s(w)"]).pvalue.item()
    assert model.wald_test(["x = 4.5", "s(w)"]).pvalue.item() < 1e-3 * at_estimate


@pytest.mark.parametrize(
    "model",
    [
        Logistic("sick ~ x + g + s(np.log(w), by=b)", link="probit"),
        Logistic("grade ~ x + C(k) + s(w)", ordinal=True),
        Logistic("grade ~ x + k + s(w, k=6)"),
        Regressor("count ~ x + g + offset(0.2 * np.log(w))", family="poisson"),
        Regressor("amount ~ x + s(w)", family="gamma"),
        Regressor("count ~ x + np.log(w)", family="tweedie"),
        Regressor("y ~ x + s(w)", backend="kernel"),
        Linear("y ~ x + center(k) + bs(w, df=4)", method="adaptive"),
    ],
    ids=lambda model: model.formula,
)
def test_each_kind_of_model_comes_near_its_fit_to_the_full_table(mixed, model):
    whole = clone(model).fit(mixed[0]).coef_table()
    before = mixed[1].copy()
    pooled = pickle.loads(pickle.dumps(clone(model).set_params(**FEW).fit(mixed[1])))
    table = pooled.coef_table()
    assert (abs(table.coef - whole.coef) < 1.5 * table.se).all()
    assert 1 < (table.se / whole.se).median() < 1.5
    assert "Values imputed" in pooled.summary().facts
    pd.testing.assert_frame_equal(mixed[1], before)


def test_the_seed_alone_fixes_the_result(mixed):
    data = mixed[1][["y", "x", "g", "w"]].dropna(subset="y")
    model = Regressor("y ~ x + g + s(w)", missing="multiple", n_imputations=7)
    table = model.fit(data).coef_table()
    with parallel_config("threading"):
        pd.testing.assert_frame_equal(
            clone(model).set_params(n_jobs=2).fit(data).coef_table(), table
        )
    pd.testing.assert_frame_equal(model.fit(pl.from_pandas(data)).coef_table(), table)
    blank = pd.concat([data[:0].reindex([0]), data, data[:3]])
    weights = np.r_[np.ones(len(data) + 1), 0, 0, 0]
    pd.testing.assert_frame_equal(model.fit(blank, sample_weight=weights).coef_table(), table)
    assert not model.set_params(random_state=1).fit(data).coef_table().equals(table)


def test_a_table_with_no_gaps_is_fitted_once(mixed):
    model = Regressor("y ~ x + s(w)", **FEW).fit(mixed[0])
    plain = Regressor(model.formula).fit(mixed[0])
    pd.testing.assert_frame_equal(model.coef_table(), plain.coef_table())
    assert DataDrivenScoreTest(model).fit(mixed[0]).pvalue_ == (
        DataDrivenScoreTest(plain).fit(mixed[0]).pvalue_
    )


def test_arrays_go_in_and_rows_with_gaps_predict_nan():
    data = curved(400)[1]
    X, y = data[["x", "w"]].to_numpy(), data.y.to_numpy()
    model = Logistic(smooth_features=[1], **FEW).fit(X, y)
    np.testing.assert_allclose(model.coef_, Logistic("y ~ x + s(w)", **FEW).fit(data).coef_)
    assert (np.isnan(model.predict_proba(X)[:, 1]) == data.w.isna()).all()
    with pytest.warns(UserWarning, match="does not hold the outcome"):
        assert np.isfinite(model.marginal_effects(X).se).all()


def test_the_tests_impute_by_the_curves_that_the_fit_chose():
    data = curved(300)[1]
    chosen, named = (Logistic(smooth_features=each, **FEW) for each in ("auto", ["x", "w"]))
    checks = (DataDrivenScoreTest(m).fit(data[["x", "w"]], data.y) for m in (chosen, named))
    assert next(checks).pvalue_ == pytest.approx(next(checks).pvalue_)


def test_averages_over_complete_rows_need_no_outcome():
    full, data = curved(200)
    model = Logistic("y ~ x + w", **FEW).fit(data)
    mean = model.adjusted_means(full.assign(y=np.nan))["mean"].item()
    assert mean == pytest.approx(model.predict_proba(full)[:, 1].mean())


def test_a_pickle_holds_no_rows():
    small, large = (Logistic("y ~ x + s(w, k=8)", **FEW).fit(curved(n)[1]) for n in (200, 2000))
    assert len(pickle.dumps(large)) < min(len(pickle.dumps(small)) + 200, 20_000)


@pytest.mark.parametrize("kind", [DataDrivenScoreTest, ResidualIndependenceTest])
def test_the_tests_pass_a_true_model_and_find_an_interaction(kind):
    check = kind(Logistic("y ~ x + s(w)", **FEW))
    assert check.fit(curved(2000)[1]).pvalue_ > 0.05
    data = curved(2000, interaction=-1.0)[1]
    assert check.fit(data).pvalue_ < 0.01
    assert check.table_.pvalue.idxmin() == "x:w"
    assert np.isfinite(check.score(data))


def test_a_tested_column_takes_part_in_the_imputation():
    rng = np.random.default_rng(0)
    w = rng.normal(size=1500)
    data = pd.DataFrame({"w": w, "u": w + 0.5 * rng.normal(size=1500)})
    data = data.assign(y=w + rng.normal(size=1500), w=data.w.mask(rng.random(1500) < 0.4))
    check = DataDrivenScoreTest(Linear("y ~ w", **FEW), covariates=["u"]).fit(data)
    assert min(check.pvalue_, check.mean_pvalue_, check.variance_pvalue_) > 0.01


def test_the_tests_refuse_what_they_cannot_pool():
    data, model = curved(200)[1], Logistic("y ~ x + w", **FEW)
    piped = make_pipeline(FunctionTransformer(), model)
    for check, message in (
        (DataDrivenScoreTest(model, calibration="bootstrap"), "imputed values"),
        (DataDrivenScoreTest(FrozenEstimator(clone(model).fit(data))), "frozen"),
        (DataDrivenScoreTest(piped, covariates=["x"]), "outside its Pipeline"),
    ):
        with pytest.raises(ValueError, match=message):
            check.fit(data)
    assert (
        DataDrivenScoreTest(piped).fit(data).pvalue_ == DataDrivenScoreTest(model).fit(data).pvalue_
    )


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (PartiallyLinearCoxRegressor("Surv(amount, b) ~ w"), {}, "(?i)a cox model"),
        (Logistic("sick ~ w + matched(k)"), {}, "not available with a .* model"),
        (Regressor("y ~ w + re(g)"), {}, r"not available with re\(g\)"),
        (Regressor("y ~ w"), {"groups": np.arange(300) // 3}, "groups or strata"),
        (Regressor("y ~ w"), {"strata": np.arange(300) // 100}, "groups or strata"),
        (Regressor("y ~ w", weight_type="frequency"), {"sample_weight": 2}, "Repeat the rows"),
        (Linear("y ~ w", weight_type="precision"), {"sample_weight": 2}, "precision weights"),
        (Logistic("count + k ~ w"), {}, "counts out of trials"),
        (Regressor("y ~ w", n_imputations=1), {}, "n_imputations == 1"),
        (Regressor("y ~ w", propensity="x"), {}, "propensity has no use"),
        (Regressor("y ~ w + blank"), {}, "'blank' is missing .* in every row"),
        (Regressor("y ~ w + far"), {}, "'far' contains infinity"),
        (Regressor("y ~ w", auxiliary_features=["y"]), {}, "also used as a covariate"),
        (Regressor("y ~ name + code"), {}, "imputes 'name' would have"),
    ],
)
def test_what_is_not_supported_is_named(mixed, model, options, message):
    labels = pd.Series(np.arange(300)).astype(str)
    data = mixed[1].assign(blank=np.nan, far=np.inf, name="n" + labels[1:], code="c" + labels)
    with pytest.raises(ValueError, match=message):
        model.set_params(missing="multiple").fit(data, **options)


def test_dask_and_a_needless_count_are_refused(mixed):
    with pytest.raises(ValueError, match="Dask input"):
        Regressor("y ~ w", **FEW).fit(dd.from_pandas(mixed[1][["y", "w"]], 2))
    with pytest.raises(ValueError, match="n_imputations has no use"):
        Regressor("y ~ w", n_imputations=5).fit(mixed[0])
