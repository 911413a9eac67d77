"""Both tests on weights, clusters, counts, factors, resampling and many rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression

from sklearn_plm import (
    DataDrivenScoreTest,
    HomoscedasticLinearRegressor,
    PartiallyLinearLogisticRegressor,
    PartiallyLinearRegressor,
)
from sklearn_plm._checks.sample import pilot
from sklearn_plm.datasets import make_logistic, make_missing

FORMULA = "y ~ x1 + x2 + s(w)"
LINEAR = "y ~ x1 + x2 + w"
RNG = np.random.default_rng


def sample(family, n=300, seed=0, **options):
    """Return a true model of the family, and data."""
    rng = RNG(seed)
    data = make_logistic(n, "base", rng)
    if family == "binomial":
        return PartiallyLinearLogisticRegressor(FORMULA, **options), data
    if family == "poisson":
        y = rng.poisson(np.exp(data["x1"] / 2 + data["w"]))
        return PartiallyLinearRegressor(FORMULA, family=family, **options), data.assign(y=y)
    y = rng.laplace(data["x1"] + data["w"])
    return HomoscedasticLinearRegressor(LINEAR, **options), data.assign(y=y)


def assert_similar(first, second, blocks=slice(None)):
    """Two samples of the rows give normal scores that differ with a deviation of about 0.1."""
    scores = [stats.norm.isf(check.table_["pvalue"][blocks] / 2) for check in (first, second)]
    assert_allclose(*scores, atol=0.3)


families = pytest.mark.parametrize("family", ["binomial", "poisson", "gaussian"])


@families
def test_frequency_weights_are_repeated_rows(Test, family):
    model, data = sample(family, weight_type="frequency")
    copies = RNG(1).integers(0, 4, len(data))
    weighted = Test(model).fit(data, sample_weight=copies)
    repeated = Test(model).fit(data.loc[data.index.repeat(copies)])
    assert_allclose(weighted.table_, repeated.table_, rtol=1e-4)


@families
def test_the_scale_of_sampling_weights_and_of_covariates_does_not_matter(Test, family):
    model, data = sample(family)
    weights = RNG(2).uniform(0.5, 3, len(data))
    first = Test(model).fit(data, sample_weight=weights)
    moved = data.assign(x1=data["x1"] * 1e-8, w=data["w"] * 1e6 + 1.7e9)
    second = Test(model).fit(moved, sample_weight=100 * weights)
    assert_allclose(first.table_, second.table_, rtol=1e-3)


@pytest.mark.parametrize("model", [None, LinearRegression()])
def test_even_weights_and_rows_of_weight_zero_change_nothing(Test, model):
    _, data = sample("gaussian")
    X, y, kept = data[["x1", "w"]], data["y"].where(data.index > 9, 1e6), data.index > 9
    weighted = Test(model).fit(X, y, sample_weight=7.0 * kept)
    assert_allclose(weighted.table_, Test(model).fit(X[kept], y[kept]).table_, rtol=1e-6)


def test_copies_within_a_cluster_are_not_new_evidence(Test):
    model, data = sample("gaussian", 100)
    data["y"] += 0.4 * data["x1"] ** 2
    copied = data.loc[data.index.repeat(5)]
    single, clustered = (Test(model).fit(each, groups=each.index) for each in (data, copied))
    assert Test(model).fit(copied).pvalue_ < 1e-3 * clustered.pvalue_
    assert 0.2 < clustered.pvalue_ / single.pvalue_ < 5
    with pytest.raises(ValueError, match="groups has 10 clusters"):
        Test(model).fit(data, groups=data.index // 10)


def test_clusters_of_one_row_change_little_under_missing_outcomes(Test):
    model, data = sample("binomial", 1_000, missing="ipw", propensity="x1 + a")
    data = make_missing(data, "auxiliary", random_state=0)
    plain, clustered = (Test(model).fit(data, groups=groups) for groups in (None, data.index))
    assert_allclose(plain.table_["pvalue"], clustered.table_["pvalue"], atol=0.1)


def test_overdispersed_counts_are_tested_for_their_mean(Test):
    model, data = sample("poisson", 1_000)
    assert "Poisson counts" not in str(Test(model).fit(data).summary())
    rng = RNG(3)
    noise = rng.gamma(1, size=1_000)
    data["y"] = rng.poisson(np.exp(1 + data["x1"] / 2) * noise)
    check = Test(model).fit(data)
    assert check.pvalue_ > 0.01
    assert "only their mean was tested" in check.summary().notes[1]
    assert (
        Test(model).fit(data.assign(y=rng.poisson(np.exp(abs(data["x1"])) * noise))).pvalue_ < 1e-4
    )
    model.set_params(formula=LINEAR)
    bootstrap = Test(model, calibration="bootstrap", n_resamples=19, random_state=0)
    assert bootstrap.fit(data).pvalue_ == pytest.approx(Test(model).fit(data).pvalue_, abs=0.3)


def test_rates_in_a_poisson_model_are_tested_for_their_mean(Test):
    model, data = sample("poisson", 1_000)
    check = Test(model).fit(data.assign(y=data["y"] / 4))
    assert check.pvalue_ > 0.01
    assert "vary 0.2" in check.summary().notes[1]
    with pytest.raises(ValueError, match="not whole numbers"):
        Test(model, calibration="bootstrap").fit(data.assign(y=data["y"] / 4))


def test_a_factor_with_many_levels_that_the_model_left_out(Test):
    model, data = sample("gaussian", 1_500)
    codes = RNG(4).integers(0, 150, 1_500)
    data = data.assign(
        g=[f"site {code}" for code in codes], y=data["y"] + RNG(5).normal(size=150)[codes]
    )
    check = Test(model, covariates=["g", "x1"]).fit(data)
    assert check.table_.loc["g", "pvalue"] < 1e-6
    assert "pooled into 100 sets" in check.summary().notes[-1]
    assert set(check.misfit("g")["g"]) == set(data["g"])


def test_pairs_are_formed_among_the_covariates_that_matter(Test):
    rng = RNG(6)
    data = (
        pd.DataFrame(rng.normal(size=(500, 14)))
        .add_prefix("v")
        .assign(g=rng.choice(["a", "b", "c"], 500))
    )
    check = Test().fit(data, rng.normal(data["v12"] + data["v13"] + data["v12"] * data["v13"]))
    assert len(check.table_) == 16 + 45
    assert list(check.misfit()) == ["v12", "v13", "misfit"]
    assert "among the 10 covariates" in str(check.summary())


def test_the_misfit_has_the_shape_and_size_of_the_missing_term(Test):
    rng = RNG(7)
    data = pd.DataFrame(rng.random((3_000, 2)), columns=["a", "b"]).assign(
        rare=rng.random(3_000) < 0.5
    )
    curve = Test().fit(data, rng.normal(0.5 * np.cos(2 * np.pi * data["a"]))).misfit()
    assert_allclose(curve["misfit"], 0.5 * np.cos(2 * np.pi * curve["a"]), atol=0.25)
    check = Test().fit(data, rng.normal(3 * (data["a"] - 0.5) * (data["b"] - 0.5)))
    surface = check.misfit()
    assert np.corrcoef(surface["misfit"], (surface["a"] - 0.5) * (surface["b"] - 0.5))[0, 1] > 0.9
    with pytest.raises(ValueError, match="block must be one of"):
        check.misfit("c")


def test_dates_and_a_column_named_fitted(Test):
    _, data = sample("gaussian")
    data = data.assign(
        day=pd.Timestamp("2020") + pd.to_timedelta(300 * data["w"], "D"), fitted=data["x1"]
    )
    check = Test(PartiallyLinearRegressor("y ~ fitted + s(day)")).fit(data)
    assert check.misfit("day")["day"].dt.year.eq(2020).all()
    assert {"fitted", "<fitted>"} <= set(check.table_.index)


def test_a_wrong_link_is_blamed_on_the_fitted_value(Test):
    X = RNG(8).normal(size=(500, 6))
    check = Test().fit(X, RNG(9).normal(np.exp(X.sum(axis=1) / 4), 0.3))
    assert "wrong link" in check.summary().notes[0]


@families
def test_the_bootstrap_agrees_with_the_law(Test, family):
    model, data = sample(family, 200, missing="drop")
    data.loc[:4, "y"], data.loc[5:9, "x1"] = np.nan, np.nan
    model.set_params(formula=LINEAR)
    law = Test(model).fit(data)
    bootstrap = Test(model, calibration="bootstrap", n_resamples=79, random_state=0).fit(data)
    assert_allclose(bootstrap.table_["pvalue"], law.table_["pvalue"], atol=0.25)


def test_resampling_is_the_same_for_any_workers_and_any_table(Test):
    model, data = sample("gaussian", 100, weight_type="precision")
    weights = RNG(10).uniform(1, 2, 100)
    check = Test(
        model, covariates=[0, 2], calibration="permutation", n_resamples=19, random_state=0
    )
    expected = check.fit(data, sample_weight=weights).table_
    with parallel_config("threading"):
        check.set_params(n_jobs=2).fit(pl.DataFrame(data.to_dict("list")), sample_weight=weights)
    pd.testing.assert_frame_equal(check.table_, expected)


def test_a_frozen_model_is_resampled_with_its_own_labels(Test):
    model, data = sample("binomial", 100, missing="drop")
    data["y"] = data["y"].map({0: "no", 1: "yes"}).where(data.index > 3)
    check = Test(FrozenEstimator(model.fit(data)), calibration="bootstrap", n_resamples=19)
    assert 0.05 <= check.fit(data).pvalue_ <= 1


@pytest.mark.parametrize(
    ("options", "argument", "message"),
    [
        ({}, "groups", "not independent"),
        ({"weight_type": "frequency"}, "sample_weight", "Repeat the rows"),
        ({}, "sample_weight", "weights depend on the outcome"),
    ],
)
def test_the_bootstrap_refuses_data_that_it_cannot_imitate(Test, options, argument, message):
    model, data = sample("binomial", **options)
    values = data.index // 2 if argument == "groups" else 1 + 3 * data["y"]
    with pytest.raises(ValueError, match=message):
        Test(model, calibration="bootstrap").fit(data, **{argument: values})


@pytest.mark.parametrize(
    "family", ["binomial", pytest.param("poisson", marks=pytest.mark.compiled), "gaussian"]
)
def test_the_shortcuts_for_many_rows_change_little(Test, family, monkeypatch):
    model, data = sample(family, 9_000, missing="ipw")
    model.set_params(formula=LINEAR + " + np.sin(2 * np.pi * w) + rare")
    data["rare"] = data.index % 300 == 0
    data = make_missing(data, rate=0.1, random_state=0)
    # The score test's basis spans the range of the sample. With these ends any sample has the same.
    data[["x1", "x2"]] = data[["x1", "x2"]].clip(-2.8, 2.8)
    quick = Test(model).fit(data)
    monkeypatch.setattr(pilot, "pilot_size", lambda *sizes: None)
    assert_similar(quick, Test(model).fit(data))


def test_a_far_row_among_many_is_found(Test):
    model, data = sample("gaussian", 9_000)
    data.loc[1234, ["x1", "y"]] = 1e4
    check = Test(model).fit(data)
    assert "extreme leverage (1)" in check.summary().notes[-1]
    assert check.pvalue_ > 0.01


@pytest.mark.compiled
@pytest.mark.parametrize("family", ["binomial", "gaussian"])
def test_dask_input_gives_the_answer_in_memory(Test, family):
    frames = pytest.importorskip("dask.dataframe")
    model, data = sample(family, 12_000)
    data = data.sort_values("w", ignore_index=True)
    parts = [frames.from_pandas(data[rows], 1) for rows in (slice(5_000), slice(5_000, None))]
    parts.insert(1, parts[0][parts[0]["w"] < 0])  # an empty partition
    whole, thirds = (
        Test(model).fit(X) for X in (frames.from_pandas(data, 1), frames.concat(parts))
    )
    assert_allclose(whole.table_, Test(model).fit(data).table_, rtol=1e-6)
    assert_similar(whole, thirds, ["x1", "x2", "x1:x2", "x1:w", "x2:w"])


def test_dask_input_is_refused_where_the_rows_are_needed():
    frames = pytest.importorskip("dask.dataframe")
    data = sample("gaussian")[1].assign(y=lambda data: data["y"] + data["x1"] ** 2)
    lazy = frames.from_pandas(data, npartitions=2)
    X, y = lazy[["x1", "w"]], lazy["y"]
    check = DataDrivenScoreTest().fit(X, y)
    assert check.pvalue_ == pytest.approx(DataDrivenScoreTest().fit(X.compute(), data["y"]).pvalue_)
    assert check.transform(X) is X
    with pytest.raises(ValueError, match="augment=True needs X in memory"):
        check.set_params(augment=True).fit_transform(X, y)
    with pytest.raises(ValueError, match="Resampling needs the rows"):
        check.set_params(calibration="bootstrap").fit(X, y)
    with pytest.raises(ValueError, match="Dask input needs one of"):
        DataDrivenScoreTest(LinearRegression()).fit(X, y)


@pytest.mark.compiled
@pytest.mark.parametrize("case", ["binomial", "poisson", "gaussian", "auxiliary", "case-control"])
def test_the_level_holds(Test, case):
    pvalues = []
    for seed in range(150):
        weights = None
        if case == "auxiliary":
            model, data = sample("binomial", 600, seed, missing="ipw", propensity="x1 + a")
            data = make_missing(data, case, random_state=seed)
        elif case == "case-control":
            model, data = sample("binomial", 1_000, seed)
            data = data[(data["y"] == 1) | (data.index % 4 == 0)]
            weights = 4 - 3 * data["y"]
        else:
            model, data = sample(case, 300, seed)
        pvalues.append(Test(model).fit(data, sample_weight=weights).pvalue_)
    assert np.mean(np.array(pvalues) < 0.05) <= 0.1
    assert 0.08 <= np.mean(np.array(pvalues) < 0.2) <= 0.32


def test_resampling_runs_on_joblibs_dask_backend(Test):
    distributed = pytest.importorskip("distributed")
    model, data = sample("gaussian", 60)
    check = Test(model, calibration="bootstrap", n_resamples=19, random_state=0)
    expected = check.fit(data).table_
    options = {"processes": False, "n_workers": 2, "threads_per_worker": 1}
    with distributed.Client(**options, dashboard_address=None), parallel_config("dask"):
        pd.testing.assert_frame_equal(check.set_params(n_jobs=2).fit(data).table_, expected)
