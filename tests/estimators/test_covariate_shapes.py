"""Smooth covariates with few values, long tails, or new rows outside their range."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.model_selection import KFold, cross_val_score

from sklearn_plm import PartiallyLinearLogisticRegressor, PartiallyLinearRegressor
from sklearn_plm.datasets import make_logistic
from sklearn_plm.exceptions import ExtrapolationWarning

pytestmark = pytest.mark.usefixtures("strict")
FORMULA = "y ~ x1 + x2 + s(w)"


@pytest.fixture
def model(backend):
    return PartiallyLinearLogisticRegressor(FORMULA, backend=backend)


def test_extrapolation_is_a_straight_line_with_one_warning(base, model):
    model.fit(base)
    outside = pd.DataFrame({"x1": 0.0, "x2": 0.0, "w": [-0.3, -0.2, -0.1, 1.1, 1.2, 1.3]})
    with pytest.warns(ExtrapolationWarning, match="'w'") as caught:
        log_odds = model.decision_function(outside)
    assert len(caught) == 1
    assert_allclose(np.diff(log_odds.reshape(2, 3), 2), 0, atol=1e-9)
    with pytest.warns(ExtrapolationWarning, match="outside the range of 'w'"):
        model.smooth_effect("w", at=2)
    ordered = base.sort_values("w")
    with pytest.warns(ExtrapolationWarning, match="outside the range of 'w'"):
        scores = cross_val_score(model, ordered, ordered.y, cv=KFold(), scoring="neg_log_loss")
    assert (scores > -1.5).all()


@pytest.mark.parametrize("n_values", [2, 3, 4])
def test_few_distinct_values(base, model, n_values):
    base["w"] = (base.w * n_values).astype(int)
    assert 0.9 < model.fit(base).smooth_table().edf.item() < n_values - 0.99
    as_factor = PartiallyLinearLogisticRegressor("y ~ x1 + x2 + C(w)").fit(base)
    assert abs(model.predict_proba(base) - as_factor.predict_proba(base)).mean() < 0.025


def test_constant_covariate_is_named(base, model):
    with pytest.raises(ValueError, match="'w' is constant"):
        model.fit(base.assign(w=3))


@pytest.mark.parametrize("oddity", ["zeros", "outlier"])
def test_bulk_keeps_its_resolution(backend, oddity):
    rng = np.random.default_rng(0)
    w = rng.random(2000)
    if oddity == "zeros":
        w[200:] = 0
    else:
        w[0] = 1000
    truth = np.sin(12 * w)
    model = PartiallyLinearRegressor(backend=backend).fit(
        w[:, None], truth + 0.2 * rng.normal(size=2000)
    )
    assert np.std((model.predict(w[:, None]) - truth)[1:200]) < 0.08


@pytest.mark.compiled
@pytest.mark.parametrize("seed", range(3))
def test_long_tails_converge_on_many_rows(model, seed):
    data = make_logistic(100_000, "base", seed)
    data["w"] = -np.log(data.w)
    assert np.std(model.fit(data).predict_proba(data)[:, 1] - data.p) < 0.012


def test_steep_log_odds_converge(backend):
    rng = np.random.default_rng(0)
    w = np.linspace(-15, 15, 3000)
    model = PartiallyLinearLogisticRegressor(backend=backend).fit(
        w[:, None], rng.random(3000) < expit(w)
    )
    assert model.n_iter_ < 25
    assert abs(model.predict_proba(w[:, None])[:, 1] - expit(w)).max() < 0.08
