import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from sklearn_plm import (
    HomoscedasticLinearRegressor,
    PartiallyLinearLogisticRegressor,
    ResidualIndependenceTest,
    dependence,
)
from sklearn_plm.datasets import load_heart, make_logistic, make_missing

HEART = PartiallyLinearLogisticRegressor("target ~ age + C(sex) + chol + s(thalach)")
MODEL = PartiallyLinearLogisticRegressor("y ~ x1 + x2 + s(w)")


def test_the_heart_model_lacks_an_interaction():
    heart = load_heart()
    check = ResidualIndependenceTest(HEART).fit(heart)
    assert check.pvalue_ == pytest.approx(0.007, abs=0.002)
    assert list(check.table_) == ["statistic", "pvalue", "adjusted_pvalue"]
    assert "interaction between age and thalach" in check.summary().notes[0]
    assert list(check.misfit()) == ["age", "thalach", "misfit"]

    repaired = PartiallyLinearLogisticRegressor(HEART.formula + " + age:thalach")
    assert ResidualIndependenceTest(repaired).fit(heart).pvalue_ > 0.05


def test_the_pvalue_depends_on_neither_the_seed_nor_the_order_of_the_rows():
    heart = load_heart()
    first = ResidualIndependenceTest(HEART, random_state=0).fit(heart)
    second = ResidualIndependenceTest(HEART, random_state=1).fit(heart.sort_values("target"))
    assert first.pvalue_ == pytest.approx(second.pvalue_, rel=1e-6)


def test_a_block_equals_its_definition():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = rng.random(200) < expit(X[:, 0])
    check = ResidualIndependenceTest(LogisticRegression(C=0.1)).fit(X, y)

    p = check.estimator_.predict_proba(X)[:, 1]
    upper = stats.rankdata(X[:, 0]) / 200
    features = np.column_stack(
        [
            (np.sin(a * np.pi * upper) - np.sin(a * np.pi * (upper - 1 / 200)))
            * 200
            / (a * np.pi)
            * np.sin(b * np.pi * (1 - p))
            / (b * np.pi * p * (1 - p))
            * 2
            / (a * b)
            for a in range(1, 11)
            for b in range(1, 4)
        ]
    )
    design, root = np.column_stack([np.ones(200), X]), np.sqrt(p * (1 - p))[:, None]
    features -= design @ np.linalg.lstsq(design * root, features * root)[0]
    expected = 36 / np.pi**4 * np.sum(((y - p) @ features) ** 2) / 200
    assert check.table_.loc["x0", "statistic"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("statistic", "exact"),
    [
        ("tau_star", dependence.tau_star),
        ("hoeffding", dependence.hoeffding_d),
        ("dcor", lambda x, u: dependence.distance_correlation(x, u) ** 2),
        ("hsic", dependence.hsic),
    ],
)
def test_the_expansion_is_close_to_the_statistic_near_independence(statistic, exact):
    rng = np.random.default_rng(1)
    x = rng.random(3_000)
    y = rng.normal(0.7 * x)
    fixed = FrozenEstimator(DummyRegressor().fit(x[:, None], y))
    check = ResidualIndependenceTest(fixed, statistic=statistic).fit(x[:, None], y)
    assert check.statistic_ / 3_000 == pytest.approx(exact(x, stats.rankdata(y) / 3_000), rel=0.15)


def test_the_papers_statistic_is_weighted_by_the_inverse_propensities():
    data = make_missing(make_logistic(120, random_state=0), "mar", 0.3, random_state=0).dropna()
    weights = 1 / data["propensity"]
    check = ResidualIndependenceTest(
        MODEL, residuals="raw", joint=True, n_resamples=19, random_state=0
    )
    check.fit(data, sample_weight=weights)
    residuals = data["y"] - check.estimator_.predict_proba(data)[:, 1]
    expected = dependence.tau_star(data[["x1", "x2", "w"]], residuals, weights)
    assert check.statistic_ == pytest.approx(expected)
    check.set_params(covariates=["x1", "x2", "w"])  # a scorer would take the other columns too
    assert check.score(data, sample_weight=weights) == pytest.approx(-expected)
    assert check.calibration_ == "bootstrap"
    assert check.pvalue_ * 20 == pytest.approx(round(check.pvalue_ * 20))
    with pytest.raises(ValueError, match="joint=False"):
        check.misfit()


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_raw_residuals_are_judged_against_what_the_fit_implies(family):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(2_000, 1))
    if family == "binomial":
        model, y = LogisticRegression(), rng.random(2_000) < expit(2 * X[:, 0])
    else:
        model, y = PoissonRegressor(alpha=0), rng.poisson(np.exp(X[:, 0] - 2))
    check = ResidualIndependenceTest(model, residuals="raw", n_resamples=19, random_state=0)
    findings = check.fit(X, y)._findings
    assert findings.statistic > 0.02  # far from independence, though the model is true
    assert findings.expected == pytest.approx(findings.statistic, rel=0.15)


def test_raw_residuals_are_scaled_by_precision_weights():
    rng = np.random.default_rng(6)
    X, weights = rng.normal(size=(50, 1)), rng.uniform(1, 9, 50)
    y = rng.normal(size=50)
    model = HomoscedasticLinearRegressor(weight_type="precision").fit(X, y, weights)
    expected = dependence.tau_star(X, (y - model.predict(X)) * np.sqrt(weights))
    assert ResidualIndependenceTest(residuals="raw")(model, X, y, weights) == pytest.approx(
        -expected
    )


@pytest.mark.parametrize("is_binary", [False, True])
def test_the_joint_test_finds_an_interaction(is_binary):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(300, 2))
    y = rng.normal(2 * X[:, 0] * X[:, 1])
    check = ResidualIndependenceTest(statistic="hsic", joint=True, n_resamples=19, random_state=0)
    assert check.fit(X, y > 0 if is_binary else y).pvalue_ == 0.05
    assert "depend on the covariates" in check.summary().notes[0]


def test_a_quadratic_statistic_is_incomplete_on_many_rows():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(2_000, 2))
    y = rng.normal(X[:, 0] ** 2)
    scorer = ResidualIndependenceTest(statistic="dcor", residuals="raw", joint=True)
    X = stats.zscore(X)
    model, whole = DummyRegressor().fit(X, y), dependence.distance_correlation(X, y)
    assert 1e-6 < abs(scorer(model, X, y) + whole) < 0.01
    assert_allclose(scorer(model, X[::-1], y[::-1]), scorer(model, X, y))


@pytest.mark.parametrize("statistic", ["tau_star", "dcor", "hsic"])
def test_a_changing_variance_is_found_beside_a_constant_column(statistic):
    rng = np.random.default_rng(4)
    X = np.column_stack([rng.random(300), np.ones(300)])
    check = ResidualIndependenceTest(statistic=statistic)
    with pytest.warns(UserWarning, match="x1"):
        check.fit(X, rng.normal(X[:, 0], 0.2 + X[:, 0]))
    assert check.pvalue_ < 0.01
    assert np.isnan(check.table_.loc["x1", "pvalue"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statistic": "kendall"}, "statistic must be one of"),
        ({"residuals": "pearson"}, "residuals must be one of"),
        ({"statistic": "hoeffding", "joint": True}, "one covariate at a time"),
        ({"residuals": "raw", "calibration": "asymptotic"}, "even under a true model"),
        ({"joint": True, "calibration": "asymptotic"}, "no known law"),
        ({"calibration": "permutation"}, "not exchangeable"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ResidualIndependenceTest(MODEL, **options).fit(make_logistic(100, random_state=0))


def test_firths_adjustment_costs_the_tests_no_power(Test):
    data = make_logistic(400, "cloglog", random_state=0)
    adjusted, plain = (
        Test(clone(MODEL).set_params(bias_reduction=each)).fit(data) for each in (True, False)
    )
    assert adjusted.estimator_.coef_[0] < 0.99 * plain.estimator_.coef_[0]
    assert adjusted.statistic_ == pytest.approx(plain.statistic_, rel=0.01)
