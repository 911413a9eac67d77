"""Both tests on many rows, in any order, in memory and on Dask."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

from sklearn_plm import DataDrivenScoreTest, HomoscedasticLinearRegressor
from sklearn_plm._checks.sample import pilot
from sklearn_plm._estimators.checks.subject import Data, Subject
from sklearn_plm.datasets import make_missing

LINEAR = "y ~ x1 + x2 + w"
RNG = np.random.default_rng


def assert_similar(first, second, blocks=slice(None)):
    """Two samples of the rows give normal scores that differ with a deviation of about 0.1."""
    scores = [stats.norm.isf(check.table_["pvalue"][blocks] / 2) for check in (first, second)]
    assert_allclose(*scores, atol=0.3)


X = RNG(0).normal(size=(2_000, 2))


@pytest.mark.parametrize(
    "family", ["binomial", pytest.param("poisson", marks=pytest.mark.compiled), "gaussian"]
)
def test_the_shortcuts_for_many_rows_change_little(Test, sample, family, monkeypatch):
    model, data = sample(family, 9_000, missing="ipw")
    model.set_params(formula=LINEAR + " + np.sin(2 * np.pi * w) + rare")
    data["rare"] = data.index % 300 == 0
    data = make_missing(data, rate=0.1, random_state=0)
    # The score test's basis spans the range of the sample. With these ends any sample has the same.
    data[["x1", "x2"]] = data[["x1", "x2"]].clip(-2.8, 2.8)
    quick = Test(model).fit(data)
    monkeypatch.setattr(pilot, "pilot_size", lambda *sizes: None)
    assert_similar(quick, Test(model).fit(data))


def test_a_far_row_among_many_is_found(Test, sample):
    model, data = sample("gaussian", 9_000)
    data.loc[1234, ["x1", "y"]] = 1e4
    check = Test(model).fit(data)
    assert "extreme leverage (1)" in check.summary().notes[-1]
    assert check.pvalue_ > 0.01


@pytest.mark.parametrize("n_values", [7, 10**6])
def test_neither_the_order_of_many_rows_nor_their_units_matter(Test, n_values):
    rng = RNG(5)
    X = rng.integers(n_values, size=(26_000, 2)) / n_values
    y, order = rng.normal(X[:, 0]).round(1), np.argsort(X[:, 0])
    model = LogisticRegression(solver="newton-cholesky", C=1e12, tol=1e-12)
    first = Test(model).fit(X, y > 1).table_
    assert_allclose(Test(model).fit(100 * X[order] + 7, y[order] > 1).table_, first, rtol=1e-5)


def test_text_levels_and_groups_do_not_bring_back_the_order_of_the_rows(Test):
    rng = RNG(10)
    data = pd.DataFrame({"x": rng.normal(size=4_800), "g": rng.permutation([*"abcdef"] * 800)})
    y, groups = rng.normal(data["x"]), np.array([f"site {at % 1_200}" for at in range(4_800)])
    model = make_pipeline(make_column_transformer(("passthrough", ["x"])), LinearRegression())
    check = Test(model, covariates=["x", "g"])
    first = check.fit(data, y, groups=groups).table_
    assert_allclose(check.fit(data[::-1], y[::-1], groups=groups[::-1]).table_, first, rtol=1e-6)


def test_the_pilot_holds_every_row_with_a_rare_value_or_a_high_leverage():
    rng = RNG(6)
    data = pd.DataFrame(rng.normal(size=(9_000, 2)), columns=["x", "y"]).assign(rare=0.0)
    data.loc[:9, "rare"] = 1 + np.arange(10) % 3
    data["near"] = data["x"] + 0.01 * (data.index == 99)
    model = HomoscedasticLinearRegressor("y ~ x + near").fit(data)
    examination = Subject.of(model).examine(Data(data), ["x", "rare"], number_rows=True)
    rows = pilot.Pilot.of(examination).rows
    assert {*range(10), 99} <= set(rows.positions)
    assert len(rows) < 2_500


@pytest.mark.compiled
def test_a_wide_factor_stays_sparse():
    rng = RNG(7)
    data = pd.DataFrame({"g": pd.Categorical(rng.integers(600, size=12_000))})
    data = data.assign(x=rng.normal(size=12_000), y=rng.normal(size=12_000))
    check = DataDrivenScoreTest(HomoscedasticLinearRegressor("y ~ x + g"), covariates=["x"])
    examination = check.estimator.fit(data)._examine(data, covariates=["x"])
    check._find(examination)
    tracemalloc.start()
    pvalue, (_, peak) = check._find(examination).pvalue, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert pvalue > 0.01
    assert peak < 8 * 600 * 12_000 * 0.6  # less than the dense design alone


@pytest.mark.compiled
@pytest.mark.parametrize("family", ["binomial", "gaussian"])
def test_dask_input_gives_the_answer_in_memory(Test, sample, family):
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


def test_dask_input_is_refused_where_the_rows_are_needed(sample):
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
