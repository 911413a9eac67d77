import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.metrics import get_scorer, make_scorer, max_error, mean_squared_error
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline

from sklearn_plm import HomoscedasticLinearRegressor as Linear
from sklearn_plm.datasets import make_logistic
from sklearn_plm.model_selection import observed_scorer

RNG = np.random.default_rng(0)
DATA = make_logistic(120, "base", 0).assign(y=lambda data: RNG.normal(data["x1"]))
DATA.loc[::7, "y"] = DATA.loc[::11, "x1"] = np.nan
WEIGHTS, MSE = RNG.uniform(0.2, 3, 120), "neg_mean_squared_error"
MODEL = Linear("y ~ x1", missing="drop")


def by_hand(metric, fit_weights=None, **per_row):
    scores = []
    for train, test in KFold(2).split(DATA):
        weights = None if fit_weights is None else fit_weights[train]
        model = Linear("y ~ x1", missing="drop").fit(DATA.iloc[train], sample_weight=weights)
        rows = DATA.iloc[test].dropna()
        given = {name: values[rows.index] for name, values in per_row.items()}
        scores.append(-metric(rows["y"], model.predict(rows), **given))
    return scores


def scores(model, scoring, **params):
    options = {"cv": KFold(2), "params": params, "error_score": "raise"}
    return cross_validate(model, DATA, scoring=scoring, **options)["test_score"]


def test_observed_scorer_sees_through_nested_searches():
    scorer = observed_scorer(MSE)
    search = GridSearchCV(make_pipeline(MODEL), {}, scoring=scorer, cv=2)
    assert_allclose(scores(make_pipeline(search), scorer), by_hand(mean_squared_error))


def test_a_metric_that_takes_no_weights_gets_none():
    scorer, expected = observed_scorer("neg_max_error"), by_hand(max_error, WEIGHTS)
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        search = GridSearchCV(MODEL, {}, scoring=scorer, cv=2).fit(DATA, sample_weight=WEIGHTS)
    assert_allclose(search.best_score_, np.mean(expected))
    with config_context(enable_metadata_routing=True):
        model = Linear("y ~ x1", missing="drop").set_fit_request(sample_weight=True)
        assert_allclose(scores(model, scorer, sample_weight=WEIGHTS), expected)


@pytest.mark.parametrize("alias", [True, False, "other"])
def test_a_request_holds_inside_or_outside_the_wrapper(alias):
    weights = {True: WEIGHTS, False: np.ones(120), "other": 1 / WEIGHTS}[alias]
    params = {"sample_weight": WEIGHTS} | ({"other": weights} if alias == "other" else {})
    expected = by_hand(mean_squared_error, WEIGHTS, sample_weight=weights)
    with config_context(enable_metadata_routing=True):
        model = Linear("y ~ x1", missing="drop").set_fit_request(sample_weight=True)
        for scorer in (
            observed_scorer(get_scorer(MSE).set_score_request(sample_weight=alias)),
            observed_scorer(MSE).set_score_request(sample_weight=alias),
        ):
            assert_allclose(scores(model, scorer, **params), expected)


def test_other_metadata_is_cut_to_the_observed_rows():
    def cost(y, predicted, price):
        return np.mean(price * abs(y - predicted))

    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(cost, greater_is_better=False).set_score_request(price=True)
        found = scores(MODEL, observed_scorer(scorer), price=WEIGHTS)
    assert_allclose(found, by_hand(cost, price=WEIGHTS))
