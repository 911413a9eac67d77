import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.metrics import log_loss

from sklearn_plm import PartiallyLinearCoxRegressor as Cox
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm import PartiallyLinearRegressor as Regressor
from sklearn_plm import ResidualIndependenceTest

RAW = {"smooth_features": "auto", "shrinkage": True, "missing": "indicator"}


@pytest.fixture
def table():
    rng, n = np.random.default_rng(0), 600
    X = pd.DataFrame({"x": rng.normal(size=n), "w": rng.random(n), "idle": rng.random(n)})
    X["g"] = rng.choice(list("abc"), n)
    mean = X.x + np.sin(6 * X.w) + (X.g == "a")
    return X, mean + rng.normal(0, 0.5, n), mean


def test_one_factor_is_the_random_intercept_of_the_analysis_of_variance():
    rng, g = np.random.default_rng(0), np.arange(200) // 5
    rows = pd.DataFrame({"g": g, "y": rng.normal(rng.normal(size=40)[g])})
    kept = 1 - 1 / stats.f_oneway(*rows.y.to_numpy().reshape(40, 5)).statistic
    expected = rows.y.mean() + kept * (rows.groupby("g").y.transform("mean") - rows.y.mean())
    model = Regressor("y ~ C(g)", shrinkage=True).fit(rows)
    assert_allclose(model.predict(rows), expected, atol=0.02)
    assert_allclose(model.predict({"g": [99]}), rows.y.mean())


def test_a_block_with_more_columns_than_rows_is_the_ridge_that_reml_chooses():
    rng, (n, p) = np.random.default_rng(1), (40, 60)
    Z = rng.normal(size=(n, 5)) @ rng.normal(size=(5, p)) + 0.3 * rng.normal(size=(n, p))
    y = Z @ rng.normal(0, 0.1, p) + rng.normal(size=n)
    scaled, centred = (Z - Z.mean(0)) / Z.std(0), y - y.mean()

    def deviance(log_ratio):
        variance = np.eye(n) + np.exp(log_ratio) * scaled @ scaled.T
        square = centred @ np.linalg.solve(variance, centred)
        return (n - 1) * np.log(square) + np.linalg.slogdet(variance)[1]

    model = Regressor("Z(row)", namespace={"Z": lambda row: Z[np.int64(row)]}, shrinkage=True)
    (weight,) = model.fit({"row": np.arange(n)}, y).smoothing_
    assert deviance(-np.log(weight)) < optimize.minimize_scalar(deviance, bounds=(-10, 5)).fun + 0.1
    slopes = np.linalg.solve(scaled.T @ scaled + weight * np.eye(p), scaled.T @ centred)
    assert_allclose(model.coef_, slopes / Z.std(0), atol=1e-6)


def test_a_strong_column_stands_out_among_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 200))
    model = Regressor(smooth_features=[], shrinkage=True).fit(X, 2 * X[:, 0] + rng.normal(size=60))
    assert abs(model.coef_[0] - 2) < 0.4
    assert np.linalg.norm(model.coef_[1:]) < 0.4


def test_curves_are_found_and_idle_terms_fade(table):
    X, y, mean = table
    X[[f"idle{at}" for at in range(8)]] = np.random.default_rng(1).random((len(X), 8))
    model = Regressor(**RAW).fit(X, y)
    edf = model.smooth_table().edf
    assert np.std(model.predict(X) - mean) < 0.1
    assert edf.filter(like="idle").median() < 0.5 < 4 < edf["s(w)"]
    assert_allclose(model.predict_terms(X).sum(axis=1), model.predict(X))
    assert_allclose(model.predict_terms(X)["s(w)"].mean(), 0, atol=1e-10)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert ResidualIndependenceTest(model).fit(X, y).pvalue_ > 0.01


def test_nearly_separated_classes_get_sound_probabilities():
    X, y = load_breast_cancer(return_X_y=True)
    model = Logistic(smooth_features=[], shrinkage=True).fit(X[::2], y[::2])
    assert log_loss(y[1::2], model.predict_proba(X[1::2])) < 0.15


def test_a_spike_and_an_outlier_cost_the_bulk_nothing():
    rng = np.random.default_rng(0)
    x = np.exp(rng.normal(0, 2, 1000)) * (rng.random(1000) < 0.4)
    x[0] = 1e9
    mean = np.where(x == 0, 2, np.tanh(np.log(x + 1e-9)))
    model = Regressor(**RAW).fit(x[:, None], mean + rng.normal(0, 0.3, 1000))
    assert np.std(model.predict(x[:, None]) - mean) < 0.08
    assert_allclose(*model.predict([[1e9], [1e12]]))


def test_units_order_and_partitions_change_nothing(table):
    X, y, _ = table
    X.loc[::7, ["x", "g"]] = None
    expected = Regressor(**RAW).fit(X, y).predict(X)
    other = X.assign(x=1e9 + 1e3 * X.x, g=X.g.map({"a": "z", "b": "b", "c": "c"})).iloc[::-1, ::-1]
    found = Regressor(**RAW).fit(other, 1e6 * y[::-1]).predict(other)[::-1] / 1e6
    assert_allclose(found, expected, atol=1e-5)
    lazy = Regressor(**RAW).fit(dd.from_pandas(X, 3), dd.from_pandas(y, 3))
    assert_allclose(lazy.predict(X), expected, atol=1e-6)


def test_frequency_weights_are_repeated_rows(table):
    X, y, _ = table
    X.loc[::7, "w"], counts = None, np.arange(len(X)) % 3
    rows = np.repeat(np.arange(len(X)), counts)
    weighted = Regressor(**RAW, weight_type="frequency").fit(X, y, counts)
    repeated = Regressor(**RAW).fit(X.iloc[rows], y.iloc[rows])
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-6)


def test_no_class_is_the_reference():
    X, y = load_iris(return_X_y=True)
    first, second = (
        Logistic(**RAW).fit(X[:, :2], each).predict_proba(X[:, :2]) for each in (y, -y)
    )
    assert_allclose(first, second[:, ::-1], atol=0.02)
    assert log_loss(y, first) < 0.45


@pytest.mark.parametrize("kind", ["negative_binomial", "ordinal", "cox", "matched"])
def test_other_outcomes_agree_with_their_plain_fit(table, kind):
    (X, _, mean), rng = table, np.random.default_rng(1)
    latent, formula = mean + rng.logistic(size=len(X)), "x + g + s(w)"
    model, y = {
        "negative_binomial": (
            Regressor(formula, family="negative_binomial"),
            rng.poisson(np.exp(mean) * rng.gamma(3, size=len(X))),
        ),
        "ordinal": (Logistic(formula, ordinal=True), np.digitize(latent, [-1, 1])),
        "cox": (Cox(formula), rng.exponential(np.exp(-mean))),
        "matched": (Logistic(f"{formula} + matched(set)"), latent > 0),
    }[kind]
    X["set"] = np.arange(len(X)) // 6
    plain = model.fit(X, y).coef_table().loc["x"]
    assert abs(model.set_params(shrinkage=True).fit(X, y).coef_[0] - plain.coef) < plain.se / 2


def test_a_new_level_is_the_average(table):
    X, y, _ = table
    model = Regressor("x * g + s(w, by=g)", shrinkage=True).fit(X, y + X.w * (X.g == "b"))
    each = [model.predict(X.assign(g=level)) for level in "abc"]
    assert_allclose(model.predict(X.assign(g="new")), np.mean(each, axis=0), atol=0.02)
    with pytest.raises(ValueError, match="'A ', but the model was fitted to 'a'"):
        model.predict(X.assign(g="A "))


def test_only_the_commonest_levels_get_effects():
    g = np.repeat(np.arange(5000), np.where(np.arange(5000) < 30, 3, 2))
    model = Regressor("C(g)", shrinkage=True).fit({"g": g}, np.sin(g))
    assert list(model.coef_table().index[1:]) == [f"C(g)[{level}]" for level in range(30)]


def test_a_raw_frame_goes_in(table):
    X, y, _ = table
    clean = Logistic(**RAW).fit(X, y > 0).predict_proba(X)
    names = [f"row {at}" for at in range(len(X))]
    raw = X.assign(name=names, same="a", one=1, empty=np.nan)
    model = Logistic(**RAW).fit(raw, y > 0)
    assert_allclose(model.predict_proba(raw), clean, atol=0.02)
    blank = pd.DataFrame([dict.fromkeys(raw)]).assign(name="new", empty="text")
    assert model.predict(blank)[0] in (False, True)


def test_the_options_of_a_smooth_hold(table):
    X, y, _ = table
    formula = 's(x, monotone="increasing") + s(w, period=1) + s(idle, x)'
    model = Regressor(formula, shrinkage=True).fit(X, y)
    terms = model.predict_terms(X.sort_values("x"))
    assert terms["s(x)"].diff().min() > -1e-9
    assert_allclose(*model.smooth_effect("s(w)", [0, 1]).effect)


def test_there_are_no_pvalues(table):
    X, y, _ = table
    model = Logistic("x + g + s(w)", shrinkage=True).fit(X, y > 0)
    tables = model.coef_table(), model.odds_ratios(), model.smooth_table(), model.contrast("x")
    for each in (*tables, model.compare(X, "g", by=None), model.marginal_effects(X)):
        assert each.pvalue.isna().all()
    assert "no p-values" in " ".join(model.summary().notes)
    with pytest.raises(ValueError, match="no p-values"):
        model.wald_test("g")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("s(w)", {"backend": "kernel"}, "backend='kernel' cannot go"),
        ("s(w)", {"smoothing": [1.0]}, "smoothing=.* cannot go"),
        ("s(w)", {"missing": "multiple"}, "missing='multiple' cannot go"),
        ("s(w) + re(g)", {}, r"Write C\(g\) for re\(g\)"),
        ("C(g, Sum)", {}, "the contrast in .* has no use"),
        ("s(w, by=C(x))", {}, "No level of .* has two rows"),
    ],
)
def test_refusals(table, formula, options, message):
    with pytest.raises(ValueError, match=message):
        Regressor(formula, shrinkage=True, **options).fit(*table[:2])
