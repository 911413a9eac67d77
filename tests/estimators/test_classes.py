import pickle
from dataclasses import replace

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime

from sklearn_plm import DataDrivenScoreTest, ResidualIndependenceTest
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm._checks.sample.stages import in_stages
from sklearn_plm._numerics.partitions import InMemory
from sklearn_plm._numerics.rows import gather
from sklearn_plm.exceptions import CollinearityWarning, SeparationWarning

LEVELS = ["low", "mid", "high"]
both = pytest.mark.parametrize("ordinal", [False, True])
each_test = pytest.mark.parametrize("Test", [ResidualIndependenceTest, DataDrivenScoreTest])
pytestmark = pytest.mark.usefixtures("strict")


def sample(ordinal, n=300, seed=0, product=0.0, spread=0.0):
    """Draw three classes. The slope of x is 0.8; with no order, that is for the second class."""
    rng = np.random.default_rng(seed)
    w, z = rng.random(n), rng.normal(size=n)
    x = np.sin(6 * w) + rng.normal(size=n)
    predictor = 0.8 * x + np.sin(6 * w) + product * x * z
    if ordinal:
        cuts = np.outer(1 - spread * np.tanh(z), [-1, 1])
        y = ((predictor + rng.logistic(size=n))[:, None] > cuts).sum(1)
    else:
        y = (np.array([0 * z, predictor, 0.5 * z]) + rng.gumbel(size=(3, n))).argmax(0)
    return pd.DataFrame({"x": x, "z": z, "w": w, "y": y})


def labelled(rows):
    return rows.assign(y=pd.Categorical.from_codes(rows.y, LEVELS, ordered=True))


def slope_of_x(model):
    return model.coef_table().loc["x" if model.ordinal else (1, "x")]


@pytest.mark.parametrize("cov_type", ["model", "cr1"])
def test_no_order_agrees_with_statsmodels(cov_type):
    rows = sample(False)
    peer = sm.MNLogit(rows.y, sm.add_constant(rows[["x", "z"]])).fit(disp=0, tol=1e-12)
    model = Logistic("y ~ x + z", bias_reduction=False, cov_type=cov_type).fit(rows)
    table, covariance = model.coef_table(), peer.cov_params().to_numpy()
    if cov_type == "cr1":
        scores = peer.model.score_obs(peer.params.to_numpy().ravel("F"))
        covariance = covariance @ scores.T @ scores @ covariance * 300 / 294
    assert table.index.names == ["class", "term"]
    assert list(table.index[:4]) == [(1, "Intercept"), (1, "x"), (1, "z"), (2, "Intercept")]
    assert_allclose(np.c_[model.intercept_, model.coef_], peer.params.T, atol=1e-7)
    assert_allclose(table.se, np.sqrt(covariance.diagonal()), rtol=1e-5)
    assert_allclose(model.predict_proba(rows), peer.predict(), atol=1e-7)
    assert_allclose(model.deviance_, -2 * peer.llf)
    own, test = table.coef.to_numpy()[[2, 5]], model.wald_test().loc["z"]
    expected = own @ np.linalg.solve(covariance[np.ix_([2, 5], [2, 5])], own)
    assert_allclose([test.statistic, test.df], [expected, 2], rtol=1e-4)
    assert_allclose(model.odds_ratios().odds_ratio, np.exp(model.coef_.ravel()))


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_an_order_agrees_with_statsmodels(link):
    rows = sample(True)
    law = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_r}[link]
    peer = OrderedModel(rows.y, rows[["x", "z"]], distr=law).fit(method="newton", disp=0)
    model = Logistic("y ~ x + z", ordinal=True, link=link, bias_reduction=False).fit(rows)
    table = model.coef_table()
    assert list(table.index) == ["0|1", "1|2", "x", "z"]
    assert_allclose(model.coef_, peer.params[:2], atol=1e-6)
    assert_allclose(table.se[["x", "z", "0|1"]], peer.bse[:3], rtol=1e-4)
    cuts = peer.model.transform_threshold_params(peer.params)[1:-1]
    assert_allclose(model.cut_points_, cuts, atol=1e-6)
    assert_allclose(model.predict_proba(rows), peer.predict(), atol=1e-6)
    assert model.score(rows) == np.mean(peer.predict().argmax(1) == rows.y)


def test_clusters_get_the_bias_reduced_sandwich():
    rows, groups = sample(False, 90), np.arange(90) // 6
    model = Logistic("y ~ x", bias_reduction=False).fit(rows, groups=groups)
    X, chances = np.c_[np.ones(90), rows.x], model.predict_proba(rows)[:, 1:]
    each = zip(X, chances, np.eye(3)[rows.y, 1:], strict=True)
    parts = [
        np.c_[np.kron(np.diag(p) - np.outer(p, p), np.outer(x, x)), np.kron(y - p, x)]
        for x, p, y in each
    ]
    clusters = np.reshape(parts, (15, 6, 4, 5)).sum(1)
    inverse, totals = np.linalg.inv(clusters.sum(0)[:, :4]), []
    for own in clusters:
        values, vectors = np.linalg.eig(np.eye(4) - own[:, :4] @ inverse)
        totals.append(inverse @ vectors @ (np.linalg.solve(vectors, own[:, 4]) / np.sqrt(values)))
    assert_allclose(model.coef_table().se, np.linalg.norm(totals, axis=0), rtol=1e-4)


@both
@pytest.mark.compiled
def test_intervals_cover_when_x_follows_w(ordinal):
    model = Logistic("y ~ x + s(w)", ordinal=ordinal)
    rows = pd.DataFrame([slope_of_x(model.fit(sample(ordinal, seed=s))) for s in range(100)])
    assert np.mean((rows.lower < 0.8) & (rows.upper > 0.8)) >= 0.9
    assert abs(rows.coef.mean() - 0.8) < 0.3 * rows.se.mean()
    assert 0.8 < rows.coef.std() / rows.se.mean() < 1.2


@both
@pytest.mark.compiled
def test_curves_and_pickles(ordinal, backend):
    rows = sample(ordinal, 800)
    fitted = Logistic("y ~ x + s(w)", ordinal=ordinal, backend=backend).fit(rows)
    model = pickle.loads(pickle.dumps(fitted))
    curve, table = model.smooth_effect("w", [0.26, 0.79], reference=0.52), model.smooth_table()
    if not ordinal:
        assert table.pvalue[2, "s(w)"] > 0.01
        assert (curve.loc[2].lower * curve.loc[2].upper < 0).all()
        curve, table = curve.loc[1], table.loc[1]
    assert table.pvalue["s(w)"] < 1e-4
    assert (abs(curve.effect - [1, -1]) < 3 * curve.se).all()
    assert str(model.summary()) == str(fitted.summary())
    assert model.feature_importances_[[0, 2]].sum() == pytest.approx(1)


@both
def test_effects_and_intervals_follow_the_delta_method(ordinal):
    rows = sample(ordinal)
    model = Logistic("y ~ x", ordinal=ordinal).fit(rows)
    coef, covariance, x = model.coef_table().coef.to_numpy(), model._fitted.fit.covariance, rows.x

    def chances(t, x):
        if ordinal:
            return np.diff(special.expit(t[:2] - t[2] * np.c_[x]), prepend=0, append=1)
        return special.softmax(np.c_[0 * x, t[0] + t[1] * x, t[2] + t[3] * x], axis=1)

    def with_errors(function):
        slopes = approx_fprime(coef, function, 1e-4, centered=True)
        return function(coef), np.sqrt((slopes @ covariance * slopes).sum(1))

    effects = model.marginal_effects(rows)
    expected = with_errors(lambda t: (chances(t, x + 1e-4) - chances(t, x - 1e-4)).mean(0) / 2e-4)
    assert list(effects.index) == [(0, "x"), (1, "x"), (2, "x")]
    assert_allclose([effects.effect, effects.se], expected, rtol=1e-4)
    centres, errors = with_errors(lambda t: special.logit(chances(t, x[:1]))[0])
    upper = special.expit(centres + stats.norm.ppf(0.975) * errors)
    assert_allclose(model.predict_interval(rows[:1]).upper, upper, rtol=1e-5)


@both
def test_tables_follow_the_declared_order_and_columns_are_sorted(ordinal):
    rows = sample(ordinal)
    plain = Logistic("y ~ x + s(w)", ordinal=ordinal).fit(rows)
    model, named = clone(plain).fit(labelled(rows)), labelled(rows)
    assert list(model.classes_) == ["high", "low", "mid"]
    assert model.coef_table().index[0] == ("low|mid" if ordinal else ("mid", "Intercept"))
    assert_allclose(model.coef_table(), plain.coef_table())
    assert_allclose(model.predict_proba(rows), plain.predict_proba(rows)[:, [2, 0, 1]])
    assert list(model.predict(rows)) == [LEVELS[code] for code in plain.predict(rows)]
    assert_allclose(
        model.residuals(named), pd.get_dummies(named.y.astype(str)) - model.predict_proba(rows)
    )
    assert model.score(named) == plain.score(rows)
    assert_allclose(
        np.sum(model.residuals(named, kind="deviance") ** 2), model.deviance_, rtol=1e-4
    )
    assert stats.kstest(model.residuals(named, kind="quantile"), "norm").pvalue > 0.05
    assert_allclose(model.residuals(named, kind="pearson").std(0), 1, atol=0.25)
    frame = pl.from_pandas(named.astype({"y": str})).cast({"y": pl.Enum(LEVELS)})
    assert_allclose(clone(plain).fit(frame).coef_, plain.coef_)


def test_an_order_that_the_rows_contradict_is_named():
    rows, model = labelled(sample(True)), Logistic("y ~ x + s(w)", ordinal=True)
    with pytest.warns(UserWarning, match="'mid' is taken to lie above 'low'"):
        model.fit(rows.assign(y=pd.Categorical(rows.y.astype(str), ordered=True)))
    assert "out of order" in str(model.summary())
    with pytest.warns(UserWarning, match="number text labels alphabetically"):
        cross_val_predict(model, rows[["x", "w"]], rows.y, cv=2, method="predict_proba")
    with pytest.raises(ValueError, match="y differs from 'y'"):
        cross_val_predict(model, rows, rows.y, cv=2, method="predict_proba")


@pytest.mark.filterwarnings("error")
def test_cross_validation_keeps_an_order_that_the_formula_reads():
    rows, model = sample(True), Logistic("y ~ x + s(w)", ordinal=True)
    numbers, labels = (
        cross_val_predict(model, X, cv=2, method="predict_proba") for X in (rows, labelled(rows))
    )
    assert_allclose(labels, numbers[:, [2, 0, 1]])


@pytest.mark.compiled
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ z"])
def test_no_order_is_contradicted_by_noise(formula):
    for seed in range(20):
        model = Logistic(formula, ordinal=True).fit(sample(True, 100, seed))
        assert "out of order" not in str(model.summary())


def test_a_class_that_is_empty_in_a_level_gains_half_a_row():
    counts = np.array([[6, 5, 4], [5, 3, 0]])
    g, y = np.repeat(np.indices((2, 3)).reshape(2, -1), counts.ravel(), axis=1)
    with pytest.warns(SeparationWarning, match="'x0'"):
        model = Logistic(smooth_features=[]).fit(g[:, None], y)
    logs = np.log(counts + 0.5)
    assert_allclose(model.coef_[:, 0], np.diff(logs[:, 1:] - logs[:, :1], axis=0)[0], atol=1e-4)
    assert np.isfinite(model.coef_table()).all(axis=None)
    with pytest.warns(SeparationWarning, match="no finite estimate"):
        table = model.set_params(bias_reduction=False).fit(g[:, None], y).coef_table()
    assert list(np.isinf(table.se)) == [False, False, False, True]


def test_a_level_that_is_all_in_the_highest_class():
    rows = sample(True, 100).assign(g=np.arange(100) < 6)
    rows.loc[rows.g, "y"] = 2
    with pytest.warns(SeparationWarning, match="g"):
        row = Logistic("y ~ x + g", ordinal=True).fit(rows).coef_table().iloc[2]
    assert 0 < row.lower < row.coef < row.upper < np.inf
    assert row.upper - row.coef > 1.5 * (row.coef - row.lower)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_rare_levels_in_rare_outer_classes_stay_finite(link):
    counts = np.array([[0, 4, 2154, 406, 2, 0], [1, 12, 0, 0, 0, 0], [0, 0, 0, 0, 0, 5]])
    g, y = np.repeat(np.indices(counts.shape).reshape(2, -1), counts.ravel(), axis=1)
    rows = pd.DataFrame({"g": g, "y": y, "x": y + np.random.default_rng(0).normal(size=len(y))})
    with pytest.warns(SeparationWarning, match="finite only by Firth"):
        model = Logistic("y ~ C(g) + x", ordinal=True, link=link).fit(rows)
    assert abs(model.coef_).max() < 50
    assert (np.diff(model.cut_points_) > 0).all()
    own = model.predict_proba(rows)[rows.index, y]
    assert model.deviance_ == pytest.approx(-2 * np.log(own).sum(), abs=0.01)


@both
def test_collinear_columns_are_named(ordinal):
    with pytest.warns(CollinearityWarning, match="twice"):
        model = Logistic("y ~ x + twice + z + w + s(w)", ordinal=ordinal).fit(
            sample(ordinal).eval("twice = 2 * x")
        )
    table = model.coef_table().droplevel([] if ordinal else 0)
    assert table.loc[["x", "twice", "w"]].isna().all(axis=None)
    assert table.loc[["z"]].notna().all(axis=None)
    assert model.smooth_effect("w").effect.notna().all()


@both
def test_frequency_weights_are_repeated_rows(ordinal):
    rows, counts = sample(ordinal, 100), np.arange(100) % 3
    model = Logistic("y ~ x + z", ordinal=ordinal, weight_type="frequency", cov_type="sandwich")
    expected = clone(model).fit(rows.loc[rows.index.repeat(counts)]).coef_table()
    assert_allclose(
        model.fit(rows, sample_weight=counts).coef_table().iloc[:, :2],
        expected.iloc[:, :2],
        rtol=1e-4,
    )


@both
@pytest.mark.compiled
def test_missing_outcomes_are_weighted(ordinal):
    rows = sample(ordinal, 1500)
    rows["hint"] = rows.y + np.random.default_rng(1).normal(0, 0.3, 1500)
    is_seen = np.random.default_rng(2).random(1500) < special.expit(1.5 - 1.2 * rows.hint)
    model = Logistic("y ~ x + s(w)", ordinal=ordinal, missing="ipw", auxiliary_features=["hint"])
    model.fit(gaps := rows.assign(y=rows.y.where(is_seen)))
    assert_allclose(model.predict_proba(rows).mean(0), np.bincount(rows.y) / 1500, atol=0.04)
    assert slope_of_x(model).lower < 0.8 < slope_of_x(model).upper
    with pytest.raises(ValueError, match="has 3 classes"):
        model.set_params(missing="aipw").fit(gaps)


@both
@pytest.mark.compiled
def test_dask_partitions_may_lack_a_class_or_be_empty(ordinal):
    rows = labelled(sample(ordinal).sort_values("y", ignore_index=True))
    rows = rows.assign(u=1 + rows.w, is_kept=rows.index // 75 != 1)
    check, kept = DataDrivenScoreTest(Logistic("y ~ x + z", ordinal=ordinal)), rows[rows.is_kept]
    model = check.fit(kept, sample_weight=kept.u).estimator_
    with dask.config.set(scheduler="sync"):
        parts = dd.from_pandas(rows, 4).query("is_kept")
        other = clone(check).fit(parts, sample_weight=parts.u)
        chances = other.estimator_.predict_proba(parts).compute()
    assert_allclose(chances, model.predict_proba(kept), atol=1e-6)
    assert_allclose(other.estimator_.coef_table(), model.coef_table(), rtol=1e-4)
    assert_allclose(other.table_.pvalue, check.table_.pvalue, atol=0.05)


def test_weighted_rows_stay_apart_across_small_chunks():
    rows = sample(True)
    whole = Logistic("y ~ x", ordinal=True).fit(rows)._examine(rows, sample_weight=1 + rows.w)
    chunks = [gather(whole.rows).take(slice(at, at + 10)) for at in range(0, 300, 10)]
    stages = gather(in_stages(replace(whole, rows=InMemory(chunks))).rows)
    assert len(stages) == 300 + np.count_nonzero(rows.y)
    assert len(np.unique(stages.groups % 300)) > 150


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({"ordinal": True}, lambda y: y.map(dict(enumerate(LEVELS))), "'y' holds text that"),
        ({"ordinal": True}, lambda y: y.astype(str).astype("category"), "declares none"),
        ({"weight_type": "precision"}, lambda y: y, "have no precision"),
        ({"link": "probit"}, lambda y: y, 'link="probit" needs an order'),
        ({"formula": "y ~ x + offset(z)"}, lambda y: y, "an offset does not say"),
        ({}, lambda y: y.index % 31, "31 classes; the limit is 30"),
        ({}, lambda y: y.index, "over 100 classes"),
    ],
)
def test_refusals(options, change, message):
    rows = sample(True)
    with pytest.raises(ValueError, match=message):
        Logistic("y ~ x").set_params(**options).fit(rows.assign(y=change(rows.y)), None, 1 + rows.w)


@both
@each_test
@pytest.mark.compiled
def test_a_missing_interaction_is_found(ordinal, Test):
    check = Test(Logistic("y ~ x + z + s(w)", ordinal=ordinal))
    check.fit(sample(ordinal, 600, product=0.8))
    assert check.pvalue_ < 0.001
    assert "interaction between x and z" in str(check.summary()).replace("\n", " ")
    misfit = check.misfit()
    assert np.corrcoef(misfit.misfit, (misfit.x - misfit.x.mean()) * misfit.z)[0, 1] > 0.6
    assert misfit.columns.name == (None if ordinal else "y = 1")


@each_test
def test_the_covariate_that_breaks_proportional_odds_is_named(Test):
    check = Test(Logistic("y ~ x + z + s(w)", ordinal=True))
    check.fit(labelled(sample(True, 400, spread=0.8)))
    assert check.table_.pvalue.idxmin() == "proportional odds:z"
    assert check.table_.pvalue["proportional odds:x"] > 0.01
    assert check.pvalue_ < 0.001
    each = check.table_.statistic
    overall = each["proportional odds:z"] if Test is DataDrivenScoreTest else each.sum()
    assert check.statistic_ == pytest.approx(overall)
    assert "z acts differently" in str(check.summary()).replace("\n", " ")
    misfit = check.misfit().groupby("proportional odds").misfit.last()
    assert misfit["low|mid"] < -0.2 < 0.2 < misfit["mid|high"]


@both
@pytest.mark.compiled
def test_blocks_have_uniform_pvalues_under_a_true_model(ordinal):
    check = ResidualIndependenceTest(Logistic("y ~ x + z", ordinal=ordinal))
    found = []
    for seed in range(60):
        rows = sample(ordinal, 200, seed).eval("x = x + 1.25 * sin(6 * w)")
        found.append(check.fit(rows).table_.pvalue)
    assert min(stats.kstest(each, "uniform").pvalue for each in np.transpose(found)) > 0.002
    assert 0.02 < np.mean(np.less(found, 0.05)) < 0.08


@pytest.mark.parametrize("ordinal", [pytest.param(False, marks=pytest.mark.compiled), True])
def test_resampling_and_repair(ordinal):
    rows, model = sample(ordinal, 200, product=1.5), Logistic("y ~ x + z", ordinal=ordinal)
    options = {"n_resamples": 9, "level": 0.1, "random_state": 0}
    assert (
        ResidualIndependenceTest(model, calibration="bootstrap", **options).fit(rows).pvalue_ == 0.1
    )
    assert "x_z_product0" in DataDrivenScoreTest(model, augment=True).fit_transform(rows)
    with pytest.raises(ValueError, match="no one raw residual"):
        ResidualIndependenceTest(model, residuals="raw", **options).fit(rows)


@both
def test_questions_have_an_answer_for_each_class(ordinal):
    rows = labelled(sample(ordinal))
    model = Logistic("y ~ x + z + s(w)", ordinal=ordinal).fit(rows)
    means = model.adjusted_means(rows, at={"x": [0, 1]})["mean"].unstack()
    expected = [model.predict_proba(rows.assign(x=x)).mean(0) for x in (0, 1)]
    assert_allclose(means.loc[model.classes_].T, expected)
    ratios = model.compare(rows, "x", [0, 1], scale="ratio").estimate
    assert_allclose(ratios, (means[1] / means[0])[LEVELS])

    covariance, table = model.covariance(), model.coef_table()
    written, (a, b) = ("x - z", ["x", "z"]) if ordinal else ("mid:x - high:x", table.index[[1, 4]])
    variance = covariance[a][a] + covariance[b][b] - 2 * covariance[a][b]
    assert_allclose(
        model.contrast(written).iloc[0, :2], [table.coef[a] - table.coef[b], variance**0.5]
    )
    assert model.wald_test("s(w)").pvalue.item() < 0.05
    assert model.wald_test(["x", "s(w)"]).pvalue.item() < 1e-6

    totals, chances = model.predict_terms(rows).sum(axis=1), model.predict_proba(rows)
    rival = 1 - chances[:, 1] if ordinal else chances[:, 0]
    assert_allclose(totals if ordinal else totals["high"], np.log(rival / chances[:, 1]))


def test_an_offset_moves_the_predictor_of_ordered_classes():
    rows = sample(True).eval("known = 0.5 * x + 3")
    plain = Logistic("y ~ x + z", ordinal=True).fit(rows)
    model = clone(plain).set_params(formula="y ~ x + z + offset(known)").fit(rows)
    assert_allclose(model.coef_, plain.coef_ - [0.5, 0], atol=1e-5)
    assert_allclose(model.cut_points_, plain.cut_points_ + 3, atol=1e-5)
    assert_allclose(model.predict_proba(rows), plain.predict_proba(rows), atol=1e-5)
