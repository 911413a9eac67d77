"""True models that a plain test rejects, and the causes that a rejection names."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import (
    GammaRegressor,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    TweedieRegressor,
)
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_plm import (
    DataDrivenScoreTest,
    HomoscedasticLinearRegressor,
    PartiallyLinearRegressor,
    ResidualIndependenceTest,
)
from sklearn_plm._checks.sample import pilot
from sklearn_plm._estimators.checks.subject import Data, Subject

RNG = np.random.default_rng
X = RNG(0).normal(size=(2_000, 2))
DRAWS = {
    "counts": lambda rng, eta: rng.poisson(np.exp(eta / 2)),
    "rare": lambda rng, eta: rng.binomial(1, expit(eta - 2)),
    "gamma": lambda rng, eta: rng.gamma(2, np.exp(eta / 2)),
    "claims": lambda rng, eta: rng.gamma(rng.poisson(np.exp(eta / 4)), np.exp(eta / 4)),
    "curve": lambda rng, eta: rng.normal(np.exp(eta / 2)),
    "line": lambda rng, eta: rng.poisson(8 + eta),
}


def logged(regressor):
    return TransformedTargetRegressor(regressor, func=np.log, inverse_func=np.exp)


@pytest.mark.parametrize(
    ("model", "draw"),
    [
        (PoissonRegressor(), "counts"),
        (TweedieRegressor(power=1, link="identity", alpha=0.5), "line"),
        (LogisticRegression(C=1e-4), "rare"),
        (LogisticRegression(class_weight="balanced"), "rare"),
        (TweedieRegressor(power=1.5), "claims"),
        (TweedieRegressor(power=0, link="log"), "curve"),
        (GridSearchCV(make_pipeline(StandardScaler(), GammaRegressor()), {}, cv=2), "gamma"),
        (make_pipeline(StandardScaler(), logged(LinearRegression())), "gamma"),
    ],
)
def test_a_linear_model_answers_for_its_form_alone(Test, model, draw):
    check = Test(model).fit(X, DRAWS[draw](RNG(1), X.sum(axis=1)))
    assert check.calibration_ == "asymptotic"
    assert check.pvalue_ > 0.01
    assert check.fit(X, DRAWS[draw](RNG(1), 2 * np.abs(X[:, 0]) + X[:, 1])).pvalue_ < 1e-6


def test_a_fit_that_was_moved_is_reported(Test):
    y = DRAWS["counts"](RNG(1), X.sum(axis=1))
    assert "penalty or class weights" in Test(PoissonRegressor()).fit(X, y).summary().notes[1]
    assert len(Test(PoissonRegressor(alpha=0)).fit(X, y).summary().notes) == 1


@pytest.mark.parametrize(
    ("model", "draw"),
    [
        (HistGradientBoostingRegressor(loss="poisson", max_depth=1, max_iter=2), "counts"),
        (HistGradientBoostingRegressor(loss="gamma", max_depth=1, max_iter=2), "gamma"),
        (logged(HomoscedasticLinearRegressor()), "gamma"),
    ],
)
def test_the_bootstrap_draws_from_the_estimators_own_law(model, draw):
    check = ResidualIndependenceTest(model, calibration="bootstrap", n_resamples=9, level=0.1)
    check.set_params(random_state=0).fit(X[:150], DRAWS[draw](RNG(2), np.zeros(150)))
    assert check.pvalue_ > 0.1


def test_person_time_is_not_tested_against_its_exposure(Test):
    times = RNG(3).exponential(5 * np.exp(-X[:, 0] / 2))
    data = pd.DataFrame({"x": X[:, 0], "event": 1 * (times < 5), "years": np.minimum(times, 5)})
    model = PartiallyLinearRegressor("event ~ x + offset(np.log(years))", family="poisson")
    check = Test(model).fit(data)
    assert list(check.table_.index) == ["x"]
    assert check.pvalue_ > 0.01
    assert check.score(data) > -50
    assert Test(model).fit(data.assign(x=np.exp(data["x"]))).pvalue_ < 1e-4
    rates = Test(PoissonRegressor()).fit(X, data["event"] / data["years"], data["years"])
    assert rates.pvalue_ > 0.01
    with pytest.raises(ValueError, match="exposure"):
        Test(model, calibration="bootstrap").fit(data)


@pytest.mark.parametrize("is_rounded", [False, True])
def test_rounding_and_point_masses_are_no_misfit(Test, is_rounded):
    def outcome(mean):
        rng = RNG(4)
        if is_rounded:
            return np.round(rng.normal(mean, 0.5))
        return rng.normal(mean, rng.random(len(mean)) > 0.7)

    assert Test().fit(X, outcome(X[:, 0])).pvalue_ > 0.01
    assert Test().fit(X, outcome(X[:, 0] + 0.1 * X[:, 1] ** 2)).pvalue_ < 1e-4


@pytest.mark.compiled
@pytest.mark.filterwarnings("ignore:The model is not testable")
def test_small_levels_do_not_look_like_unequal_variances():
    check, pvalues = DataDrivenScoreTest(HomoscedasticLinearRegressor("y ~ g")), []
    for seed in range(60):
        data = pd.DataFrame({"g": pd.Categorical(np.arange(200) % 50)})
        pvalues.append(check.fit(data.assign(y=RNG(seed).normal(size=200))).variance_pvalue_)
    assert 0.04 <= np.mean(np.array(pvalues) < 0.2) <= 0.25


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


def test_a_wild_outcome_does_not_hide_a_misfit_from_the_ranks():
    y = RNG(11).normal(X[:, 0] + 0.3 * X[:, 1] ** 2)
    y[0] = 1e6
    assert ResidualIndependenceTest().fit(X, y).pvalue_ < 1e-6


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


def test_a_small_basis_is_blamed_and_not_the_link(Test):
    rng = RNG(8)
    data = pd.DataFrame({"w": rng.random(2_000), "x": X[:, 0]})
    data["y"] = rng.normal(data["x"] + 2 * np.sin(25 * data["w"]))
    model = PartiallyLinearRegressor("y ~ x + s(w)", n_basis=6)
    text = Test(model).fit(data).summary().notes[0]
    assert "along w more finely" in text
    assert "link" not in text
    data["y"] = rng.normal(np.exp(data["x"] / 2 + data["w"]))
    assert "basis" not in Test(model).fit(data).summary().notes[0]


def test_miscalibration_is_blamed_and_not_the_link(Test):
    y = DRAWS["rare"](RNG(9), X.sum(axis=1))
    model = LogisticRegression(class_weight="balanced").fit(X[:1_000], y[:1_000])
    text = Test(FrozenEstimator(model)).fit(X[1_000:], y[1_000:]).summary().notes[0]
    assert "miscalibrated" in text
    assert "link" not in text
