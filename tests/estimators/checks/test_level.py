"""True models that a plain test rejects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import PoissonRegressor

from sklearn_plm import DataDrivenScoreTest, HomoscedasticLinearRegressor, PartiallyLinearRegressor
from sklearn_plm.datasets import make_missing

LINEAR = "y ~ x1 + x2 + w"
RNG = np.random.default_rng
X = RNG(0).normal(size=(2_000, 2))


@pytest.mark.compiled
def test_the_level_holds(Test, sample, assert_level):
    rng = RNG(0)

    def pvalue(case):
        weights = None
        if case == "auxiliary":
            model, data = sample("binomial", 600, rng, missing="ipw", propensity="x1 + a")
            data = make_missing(data, case, random_state=rng)
        elif case == "case-control":
            model, data = sample("binomial", 1_000, rng)
            data = data[(data["y"] == 1) | (data.index % 4 == 0)]
            weights = 4 - 3 * data["y"]
        else:
            model, data = sample(case, 300, rng)
        return Test(model).fit(data, sample_weight=weights).pvalue_

    cases = "binomial", "poisson", "gaussian", "auxiliary", "case-control"
    pvalues = np.array([[pvalue(case) for _ in range(150)] for case in cases])
    assert_level(*(pvalues < 0.05))
    assert_allclose(np.mean(pvalues < 0.2, axis=1), 0.2, atol=0.12)


def test_overdispersed_counts_are_tested_for_their_mean(Test, sample):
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


def test_rates_in_a_poisson_model_are_tested_for_their_mean(Test, sample):
    model, data = sample("poisson", 1_000)
    check = Test(model).fit(data.assign(y=data["y"] / 4))
    assert check.pvalue_ > 0.01
    assert "vary 0.2" in check.summary().notes[1]
    with pytest.raises(ValueError, match="not whole numbers"):
        Test(model, calibration="bootstrap").fit(data.assign(y=data["y"] / 4))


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
def test_small_levels_do_not_look_like_unequal_variances(assert_level):
    check, rng = DataDrivenScoreTest(HomoscedasticLinearRegressor("y ~ g")), RNG(0)
    data = pd.DataFrame({"g": pd.Categorical(np.arange(200) % 50)})
    pvalues = [check.fit(data, rng.normal(size=200)).variance_pvalue_ for _ in range(400)]
    assert_level(np.less(pvalues, 0.05), may_be_lower=True)
    assert 0.04 <= np.mean(np.less(pvalues, 0.2)) <= 0.25
