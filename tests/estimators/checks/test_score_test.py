import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline

from sklearn_plm import DataDrivenScoreTest, HomoscedasticLinearRegressor
from sklearn_plm._checks.findings import Findings
from sklearn_plm._reports.check_summary import check_summary
from sklearn_plm.datasets import make_linear

ANSCOMBE_X = np.array([[10.0, 8, 13, 9, 11, 14, 6, 4, 12, 7, 5]]).T
ANSCOMBE_1 = [8.04, 6.95, 7.58, 8.81, 8.33, 9.96, 7.24, 4.26, 10.84, 4.82, 5.68]
ANSCOMBE_2 = [9.14, 8.14, 8.74, 8.77, 9.26, 8.10, 6.13, 3.10, 9.13, 7.26, 4.74]


def curved(n=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((n, 2)), columns=["a", "b"])
    return X, rng.normal(X["b"] + np.cos(2 * np.pi * X["a"]), 0.3)


@pytest.mark.parametrize(
    ("error_score", "statistic", "pvalue"),
    [("gaussian", 13.6034, 0.00478), ("adaptive", 17.6297, 0.00267)],
)
def test_values_from_an_independent_prototype(error_score, statistic, pvalue):
    index = np.arange(1, 201)
    x = (index - 0.5) / 200
    y = 1 + 2 * x + 0.5 * np.cos(3 * np.pi * x) + stats.laplace.ppf(index * (5**0.5 - 1) / 2 % 1)
    check = DataDrivenScoreTest(error_score=error_score).fit(x[:, None], y)
    assert check.statistic_ == pytest.approx(statistic, abs=1e-4)
    assert check.pvalue_ == pytest.approx(pvalue, abs=1e-5)
    assert check.table_["dimension"].tolist() == [2]


@pytest.mark.parametrize(
    ("basis", "function"),
    [("cosine", lambda x: np.cos(2 * np.pi * x)), ("legendre", np.square)],
)
def test_one_gaussian_component_is_the_f_test_of_its_basis_function(basis, function):
    x, y = make_linear(40, random_state=0).to_numpy().T
    check = DataDrivenScoreTest(basis=basis, max_dimension=1, rescale=False, error_score="gaussian")
    design = np.column_stack([x**0, x, function(x)])
    line, curve = (np.linalg.lstsq(design[:, :width], y)[1][0] for width in (2, 3))
    expected = stats.f.sf((line - curve) / (curve / 37), 1, 37)
    assert check.fit(x[:, None], y).pvalue_ == pytest.approx(expected)


def test_anscombes_quartet():
    assert DataDrivenScoreTest().fit(ANSCOMBE_X, ANSCOMBE_1).pvalue_ > 0.2
    assert DataDrivenScoreTest().fit(ANSCOMBE_X, ANSCOMBE_2).pvalue_ < 0.001
    with pytest.warns(UserWarning, match="not testable"):
        check = DataDrivenScoreTest().fit(np.where(ANSCOMBE_X == 14, 19, 8), ANSCOMBE_1)
    assert np.isnan(check.pvalue_)


@pytest.mark.parametrize("sample_weight", [None, np.linspace(1, 3, 400)])
@pytest.mark.parametrize(("curve", "growth"), [(0, 0), (12, 0), (0, 3), (12, 1.5)])
def test_the_three_answers_say_what_failed(curve, growth, sample_weight):
    rng = np.random.default_rng(1)
    x = rng.random(400)
    y = rng.normal(curve * (x - 0.5) ** 2, np.exp(growth * x))
    check = DataDrivenScoreTest(level=0.01).fit(x[:, None], y, sample_weight)
    text = " ".join(check.summary().notes)
    assert (check.mean_pvalue_ < 0.01) == ("mean is wrong in x0" in text) == bool(curve)
    assert (check.variance_pvalue_ < 0.01) == ("changes with x0" in text) == bool(growth)
    assert (check.pvalue_ == check.mean_pvalue_) or sample_weight is None


def test_errors_that_change_shape_are_not_blamed_on_the_mean():
    small, large = np.array([0.001]), np.array([0.5])
    aspects = {"mean": large, "variance": large}
    findings = Findings([("x",)], np.array([12.0]), small, small, 12.0, 0.001, aspects=aspects)
    text = " ".join(check_summary("", {}, findings, 0.05).notes)
    assert "not necessarily in the mean" in text
    assert "may change shape" in text


def test_a_binary_outcome_has_one_answer():
    X, y = curved()
    check = DataDrivenScoreTest().fit(X, np.where(y > 0.5, "yes", "no"))
    assert check.table_["adjusted_pvalue"].idxmin() == "a"
    assert not hasattr(check, "mean_pvalue_")


def test_a_missing_intercept_and_a_missing_trend_are_found():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(200, 2))
    origin = HomoscedasticLinearRegressor(fit_intercept=False)
    assert DataDrivenScoreTest(origin).fit(X, rng.laplace(X[:, 0] + 0.7)).pvalue_ < 0.001
    check = DataDrivenScoreTest(HomoscedasticLinearRegressor("~ x0"), covariates=1)
    check.fit(X, rng.normal(X @ [1, 0.5]))
    assert check.table_.loc["x1", "pvalue"] < 1e-6


def test_precision_weights_are_a_change_of_scale():
    X, y = curved()
    weights = np.exp(3 * X["b"])
    model = HomoscedasticLinearRegressor(weight_type="precision")
    y = np.random.default_rng(4).laplace(X["b"], weights**-0.5)
    assert DataDrivenScoreTest().fit(X, y).variance_pvalue_ < 1e-5
    first, second = (DataDrivenScoreTest(model).fit(X, y, c * weights) for c in (1, 100))
    assert first.variance_pvalue_ > 0.01
    assert first.statistic_ == pytest.approx(second.statistic_)


def test_a_penalty_does_not_move_the_test():
    X, y = curved()
    ridge, plain = (DataDrivenScoreTest(model).fit(X, y) for model in (Ridge(100), None))
    assert_allclose(ridge.table_.loc[["a", "b"], "pvalue"], plain.table_.loc[["a", "b"], "pvalue"])


def test_what_the_test_chose_for_the_user_is_reported():
    X, y = curved()
    assert "coarsely rounded" in DataDrivenScoreTest().fit(X, y.round()).summary().notes[-1]
    X.loc[0, "b"] = 100
    assert "extreme leverage (1)" in DataDrivenScoreTest().fit(X, y).summary().notes[-1]


def test_augment_repairs_a_wrong_mean():
    (X, y), (fresh, fresh_y) = curved(), curved(seed=1)
    pipeline = make_pipeline(DataDrivenScoreTest(augment=True), LinearRegression()).fit(X, y)
    pipeline = pickle.loads(pickle.dumps(pipeline))
    assert np.std(fresh_y - pipeline.predict(fresh)) < 0.33
    assert list(pipeline[0].get_feature_names_out()[:3]) == ["a", "b", "a_cosine2"]


def test_augment_adds_nothing_to_a_true_model():
    data = make_linear(random_state=0)
    check = DataDrivenScoreTest(augment=True).fit(data[["x"]], data["y"])
    assert_array_equal(check.transform(data[["x"]]), data[["x"]])
    assert list(check.get_feature_names_out()) == ["x"]


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame.to_numpy, pl.from_pandas, sparse.csr_array, lambda X: X.set_axis([0, 1], axis=1)],
)
def test_augment_gives_the_same_columns_in_any_container(convert):
    X, y = curved()
    convert = (lambda X: pl.DataFrame(X.to_dict("list"))) if convert is pl.from_pandas else convert
    check = DataDrivenScoreTest(Ridge(1e-9, solver="lsqr", tol=1e-12), augment=True)
    expected, result = check.fit_transform(X, y), check.fit_transform(convert(X), y)
    assert_allclose(result.toarray() if sparse.issparse(result) else result, expected, atol=1e-6)


def test_augment_appends_levels_products_and_the_fitted_value():
    rng = np.random.default_rng(5)
    data = pd.DataFrame(
        {"a": rng.random(600), "b": rng.random(600), "g": rng.choice(list("pqr"), 600)}
    )
    mean = np.exp(1.5 * (data["a"] + data["b"])) + (data["g"] == "q") * 6 * data["a"]
    data["y"] = rng.normal(mean)
    model = HomoscedasticLinearRegressor("y ~ a + b")
    check = DataDrivenScoreTest(model, covariates=["a", "b", "g"], augment=True).fit(data)
    wider = check.transform(data.drop(columns="y").iloc[::-1]).drop(columns="g")
    assert {"g_level0", "fitted_cosine2", "a_b_product0", "a_g_product1"} <= set(wider)
    assert LinearRegression().fit(wider, mean[::-1]).score(wider, mean[::-1]) > 0.995
    with pytest.raises(ValueError, match="'g' holds 'z', a level"):
        check.transform(data.assign(g="z"))
    with pytest.raises(ValueError, match="'a' holds text"):
        check.transform(data.assign(a="z"))


def test_augment_does_not_overwrite_a_column():
    X, y = curved()
    with pytest.raises(ValueError, match="already has a column named 'a_cosine2'"):
        DataDrivenScoreTest(augment=True).fit_transform(X.assign(a_cosine2=X["b"] ** 2), y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selection": "BIC"}, "selection must be one of"),
        ({"basis": "haar"}, "basis must be one of"),
        ({"error_score": "t"}, "error_score must be one of"),
        ({"max_dimension": 0}, "max_dimension"),
        ({"threshold": 0}, "threshold"),
        ({"rescale": False}, "'x0' runs from 4 to 14"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        DataDrivenScoreTest(**options).fit(ANSCOMBE_X, ANSCOMBE_1)
