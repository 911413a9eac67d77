"""Other libraries' models are tested under their own laws."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor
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

from sklearn_plm import HomoscedasticLinearRegressor, ResidualIndependenceTest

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


def test_miscalibration_is_blamed_and_not_the_link(Test):
    y = DRAWS["rare"](RNG(9), X.sum(axis=1))
    model = LogisticRegression(class_weight="balanced").fit(X[:1_000], y[:1_000])
    text = Test(FrozenEstimator(model)).fit(X[1_000:], y[1_000:]).summary().notes[0]
    assert "miscalibrated" in text
    assert "link" not in text
