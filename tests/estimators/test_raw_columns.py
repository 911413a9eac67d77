"""Selectors, indicators of gaps, class weights and sparse input."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_selector
from sklearn.linear_model import LinearRegression, LogisticRegression

from sklearn_plm import DataDrivenScoreTest, HomoscedasticLinearRegressor, ResidualIndependenceTest
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm import PartiallyLinearRegressor as Regressor
from sklearn_plm._numerics.distribution import Distribution


@pytest.fixture
def table():
    rng, n = np.random.default_rng(0), 300
    X = pd.DataFrame({"few": rng.integers(0, 4, n), "x": rng.normal(size=n), "w": rng.random(n)})
    X["g"] = rng.choice(list("abc"), n)
    return X, X.x + np.sin(6 * X.w) + (X.g == "a") + rng.normal(size=n)


@pytest.mark.parametrize(
    "features",
    [
        "auto",
        [False, True, True, False],
        np.array([False, True, True, False]),
        slice(1, 3),
        slice("x", "w"),
        make_column_selector(dtype_include=float),
        lambda X: X.dtypes == "float64",
    ],
)
def test_selectors(table, features):
    X, y = table
    expected = Regressor(smooth_features=["x", "w"]).fit(X, y).predict(X)
    check = DataDrivenScoreTest(Regressor(smooth_features=features)).fit(X, y)
    assert_allclose(check.estimator_.predict(X), expected)


def test_auto_counts_the_values_of_the_rows_in_use(table):
    X, y = table
    X["few"] = np.where(X.index < 20, X.x, X.few)
    model = Regressor(smooth_features="auto")
    assert "s(few)" in model.fit(X, y).smooth_table().index
    assert "few" in model.fit(X, y, sample_weight=X.index >= 20).coef_table().index
    with pytest.raises(ValueError, match="mask of 2 columns, but X has 4"):
        Regressor(smooth_features=[True, False]).fit(X, y)


def test_a_gap_is_a_level_of_its_own(table):
    X, y = table
    X.loc[::5, "x"], X.loc[::7, "g"], y[3] = None, None, None
    given = X.copy()
    by_hand = pd.get_dummies(X.fillna({"x": 0, "g": "gap"})).assign(gap=X.x.isna()).astype(float)
    expected = LinearRegression().fit(by_hand[y.notna()], y.dropna()).predict(by_hand)
    for data in X, pl.from_pandas(X), X.astype({"g": "category"}), X.convert_dtypes():
        model = HomoscedasticLinearRegressor(missing="indicator").fit(data, y.to_numpy())
        assert_allclose(model.predict(data), expected)
    assert list(model.coef_table().index[-2:]) == ["missing(x)", "missing(g)"]
    assert model.summary().facts["Outcomes missing"] == "1 (dropped)"
    assert_allclose(
        model.predict([{"few": X.few[0], "x": None, "w": X.w[0], "g": None}]), expected[0]
    )
    pd.testing.assert_frame_equal(X, given)


def test_gaps_in_expressions_and_questions(table):
    X, y = table
    X["when"] = pd.Timestamp("2020", tz="UTC") + pd.to_timedelta(999 * X.w, "D")
    X.loc[::5, "when"], X.loc[::7, "x"], X.loc[::9, "few"] = None, None, None
    model = Regressor("center(x) + C(few) + g + s(when)", missing="indicator").fit(X, y)
    slope = model.coef_table().coef["center(x)"]
    assert_allclose(model.marginal_effects(X).effect["x"], slope)
    assert_allclose(model.compare(X, "x", [0, 1]).estimate, slope)
    assert_allclose(model.adjusted_means(X)["mean"], y.mean())
    assert_allclose(model.predict(X[:1].assign(when=None)), model.predict(X)[0])
    # The fit saw no gap in g, so one takes the commonest level.
    assert_allclose(model.predict(X.assign(g=None)), model.predict(X.assign(g=X.g.mode()[0])))
    assert DataDrivenScoreTest(model).fit(X, y).pvalue_ > 0
    with pytest.raises(ValueError, match="'x' holds text such as 'n/a'"):
        model.predict(X[:2].assign(x=["n/a", None]))
    with pytest.raises(ValueError, match="'g' held text"):
        model.predict(X[:2].assign(g=[1, None]))
    with pytest.raises(ValueError, match=r"in 'x'.* fills in only"):
        Regressor("w + offset(x)", missing="indicator").fit(X, y)


@pytest.mark.parametrize("class_weight", ["balanced", {1: 5.0}, {0: 2, 1: 1, 2: 3, 9: 1}])
@pytest.mark.parametrize("cuts", [[1.5], [0, 1.5]])
def test_class_weights_are_scikit_learns(table, class_weight, cuts):
    X, y = table[0][["x", "w"]], np.digitize(table[1], cuts)
    weights = 1 + np.arange(len(y)) % 3
    model = Logistic("x + w", class_weight=class_weight, partial_out=False).fit(X, y, weights)
    peer = LogisticRegression(C=1e12, class_weight=class_weight, tol=1e-10).fit(X, y, weights)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-5)
    counted = Logistic("x + w", class_weight=class_weight, weight_type="frequency").fit(X, y)
    assert counted.summary().facts["Standard errors"] == "sandwich"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_weight": "even"}, "must be None"),
        ({"class_weight": {"yes": 2}}, "names 'yes'"),
        ({"class_weight": {True: -1}}, "positive and finite"),
        ({"class_weight": "balanced", "missing": "multiple"}, "cannot go with missing"),
        ({"class_weight": "balanced", "weight_type": "precision"}, "cannot go with counts"),
    ],
)
def test_bad_class_weights(table, options, message):
    with pytest.raises(ValueError, match=message):
        Logistic("x", **options).fit(table[0], table[1] > 0)


def test_sparse_input(table):
    X, y = table[0][["few", "x", "w"]].to_numpy(), table[1]
    model = Regressor().fit(sparse.csr_array(X), y)
    assert_allclose(model.predict(sparse.coo_matrix(X)), Regressor().fit(X, y).predict(X))
    with pytest.raises(ValueError, match="past the limit"):
        model.fit(sparse.coo_array((10**6, 10**6)), y)
    with pytest.raises(ValueError, match="past the limit"):
        ResidualIndependenceTest()(model, sparse.coo_array((10**6, 10**6)), y)


@pytest.mark.parametrize("seed", range(5))
def test_merged_distributions_keep_their_median_and_extremes(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(size=20_000) * (rng.random(20_000) > rng.random() / 2)
    first, *others = (Distribution.of(part, np.ones(len(part))) for part in np.split(x, 4))
    whole = sum(others, first)
    assert (whole.values[0], whole.values[-1], whole.weights.sum()) == (x.min(), x.max(), len(x))
    assert abs(np.mean(x <= whole.median) - 0.5) < 0.003
