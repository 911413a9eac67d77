"""With no smooth, the engine must give the textbook generalised linear model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.exceptions import ConvergenceWarning

from sklearn_plm import PartiallyLinearLogisticRegressor, PartiallyLinearRegressor

pytestmark = pytest.mark.usefixtures("strict")

# The inverse link, the variance function and the law.
FAMILIES = {
    "logit": (special.expit, lambda m: m * (1 - m), stats.bernoulli),
    "probit": (special.ndtr, lambda m: m * (1 - m), stats.bernoulli),
    "cloglog": (lambda e: 1 - np.exp(-np.exp(e)), lambda m: m * (1 - m), stats.bernoulli),
    "poisson": (np.exp, lambda m: m, stats.poisson),
}
STEPS = 1e-3 * np.eye(3)


def model_of(name, **options):
    formula = "y ~ x1 + x2 + offset(0.5 * w)"
    if name == "poisson":
        return PartiallyLinearRegressor(formula, family=name, **options)
    return PartiallyLinearLogisticRegressor(formula, link=name, bias_reduction=False, **options)


def textbook(name, data, weights=1.0, observed=False):
    """Return the estimate, each row's score, the inverse information and the hat matrix."""
    inverse, variance, _ = FAMILIES[name]
    design = np.c_[np.ones(len(data)), data.x1, data.x2]

    def parts(coef):
        predictor = design @ coef + 0.5 * data.w.to_numpy()
        mean = inverse(predictor)
        slope = (inverse(predictor + 1e-5) - inverse(predictor - 1e-5)) / 2e-5
        gain = weights * slope / (variance(mean) + 1e-300)
        return design * (gain * (data.y.to_numpy() - mean))[:, None], gain * slope

    coef = optimize.root(lambda c: parts(c)[0].sum(0), np.zeros(3), tol=1e-12).x
    scores, information = parts(coef)
    bread = np.linalg.inv(design.T * information @ design)
    root = design * np.sqrt(information)[:, None]
    hat = root @ bread @ root.T
    if observed:
        falls = [parts(coef - step)[0].sum(0) - parts(coef + step)[0].sum(0) for step in STEPS]
        bread = np.linalg.inv(np.array(falls) / (2 * STEPS[0, 0]))
    return coef, scores, bread, hat


@pytest.mark.parametrize("name", FAMILIES)
def test_estimates_errors_and_aic(base, name):
    coef, _, bread, _ = textbook(name, base)
    model = model_of(name, cov_type="model").fit(base)
    assert_allclose(model.coef_table().coef, coef, atol=1e-6)
    assert_allclose(model.coef_table().se, np.sqrt(np.diag(bread)), atol=1e-6)
    law, mean = FAMILIES[name][2], model.predict_interval(base)["mean"]
    assert_allclose(model.aic_, 6 - 2 * law.logpmf(base.y, mean).sum())
    assert_allclose(model.deviance_, np.sum(model.residuals(base, kind="deviance") ** 2))


@pytest.mark.parametrize("name", FAMILIES)
def test_sandwich_under_sampling_weights_is_unbiased_for_rows_of_one_law(base, name):
    weights = np.random.default_rng(0).uniform(1, 9, len(base))
    coef, scores, bread, hat = textbook(name, base, weights, observed=True)
    scores = scores / np.sqrt((np.eye(len(base)) - hat) ** 2 @ weights / weights)[:, None]
    table = model_of(name).fit(base, sample_weight=weights).coef_table()
    assert_allclose(table.coef, coef, atol=1e-6)
    assert_allclose(table.se, np.sqrt(np.diag(bread @ scores.T @ scores @ bread)), atol=1e-6)


@pytest.mark.parametrize("name", FAMILIES)
def test_cr1_has_statas_factor_and_the_observed_information(base, name):
    _, scores, bread, _ = textbook(name, base, observed=True)
    totals = scores.reshape(40, 10, 3).sum(1)
    covariance = bread @ totals.T @ totals @ bread * 40 / 39 * 399 / 397
    groups = [f"ward {row // 10}" for row in range(400)]
    table = model_of(name, cov_type="cr1").fit(base, groups=groups).coef_table()
    assert_allclose(table.se, np.sqrt(np.diag(covariance)), atol=1e-6)
    assert_allclose((table.upper - table.coef) / table.se, stats.t.ppf(0.975, 39))


def test_steps_are_halved_when_they_overshoot():
    x = np.r_[np.zeros(300), np.ones(3)][:, None]
    y = np.r_[np.arange(300) % 2, 4000, 5000, 6000]
    model = PartiallyLinearRegressor(smooth_features=[], family="poisson").fit(x, y)
    assert_allclose(model.coef_, np.log(5000 / 0.5))


def test_too_few_steps_warn_and_verbose_prints_them(base, capsys):
    with pytest.warns(ConvergenceWarning, match="2 steps"):
        PartiallyLinearLogisticRegressor("y ~ x1 + s(w)", max_iter=2, verbose=1).fit(base)
    assert capsys.readouterr().out.count("standard errors") == 2
