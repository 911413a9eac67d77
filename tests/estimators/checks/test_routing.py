"""Weights and groups on their way to what a test fits."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import AdaBoostRegressor, BaggingRegressor, StackingRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LassoCV, LinearRegression, LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_plm import HomoscedasticLinearRegressor as Linear
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm import ResidualIndependenceTest as Check
from sklearn_plm._estimators.routing import fit_with
from sklearn_plm.datasets import make_logistic, make_missing
from sklearn_plm.model_selection import observed_scorer

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2))
Y, WEIGHTS, GROUPS = RNG.normal(X[:, 0]), RNG.uniform(0.2, 3, 200), RNG.integers(25, size=200)
BOTH = {"sample_weight": WEIGHTS, "groups": GROUPS}
FOLDS, MSE = GroupKFold(2), "neg_mean_squared_error"


@pytest.fixture(params=[False, True], ids=["plain", "routed"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield
        assert get_config()["enable_metadata_routing"] is request.param


def plain_scorer(model, X, y, sample_weight=None):
    return get_scorer(MSE)(model, X, y, sample_weight=sample_weight)


def by_hand(scorer):
    return np.mean(
        [
            scorer(Linear().fit(X[a], Y[a], WEIGHTS[a]), X[b], Y[b], sample_weight=WEIGHTS[b])
            for a, b in FOLDS.split(X, groups=GROUPS)
        ]
    )


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize(
    ("scoring", "scorer"),
    [
        (None, get_scorer("r2")),
        (MSE, plain_scorer),
        ([MSE, "neg_max_error"], plain_scorer),
        (plain_scorer, plain_scorer),
        (observed_scorer(MSE), plain_scorer),
        (Check(), Check()),
    ],
)
def test_they_reach_a_search_its_model_its_splitter_and_its_scorer(scoring, scorer):
    refit = MSE if isinstance(scoring, list) else True
    search = GridSearchCV(Linear(), {}, scoring=scoring, cv=FOLDS, refit=refit)
    before = pickle.dumps(search)
    check = pickle.loads(pickle.dumps(Check(search).fit(X, Y, **BOTH)))
    assert_allclose(check.estimator_.best_score_, by_hand(scorer))
    direct = Linear().fit(X, Y, **BOTH)
    assert_allclose(check.estimator_.best_estimator_.coef_table(), direct.coef_table())
    assert pickle.dumps(search) == before


@pytest.mark.usefixtures("routing")
def test_they_reach_nested_searches_steps_and_a_grids_candidates():
    inner = GridSearchCV(Linear(), {}, cv=FOLDS, scoring=MSE)
    scale = make_column_transformer((StandardScaler(), [0, 1]))
    pipeline = Pipeline([("scale", scale), ("gate", Check()), ("model", Ridge())])
    outer = GridSearchCV(pipeline, {"model": [inner]}, cv=FOLDS, scoring=MSE)
    groups = np.arange(200) // 4
    best = Check(outer).fit(X, Y, WEIGHTS, groups).estimator_.best_estimator_
    assert_allclose(best[0].transformers_[0][1].mean_, np.average(X, 0, WEIGHTS))
    assert best[1].summary().facts["Fitted to"] == "these rows, with sample_weight and groups"
    direct = Linear().fit(best[0].transform(X), Y, WEIGHTS, groups)
    assert_allclose(best[2].best_estimator_.coef_table(), direct.coef_table())


def test_a_step_that_declines_the_weights_goes_without():
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
    check = Check(make_pipeline(scaler, Ridge())).fit(X, Y, WEIGHTS)
    assert_allclose(check.estimator_[0].mean_, X.mean(axis=0))


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize(
    "model",
    [
        AdaBoostRegressor(n_estimators=2, random_state=0),
        BaggingRegressor(n_estimators=2, random_state=0),
        StackingRegressor([("ridge", Ridge())], cv=2),
        TransformedTargetRegressor(),
        RidgeCV(),
        RidgeCV(cv=2),
        LassoCV(cv=2, eps=0.1),
    ],
)
def test_other_meta_estimators_are_weighted_as_without_routing(model):
    with config_context(enable_metadata_routing=False):
        expected = clone(model).fit(X, Y, sample_weight=WEIGHTS).predict(X)
    assert_allclose(fit_with(make_pipeline(model), X, Y, BOTH).predict(X), expected)


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize(
    "wrap",
    [clone, lambda m: make_pipeline(StandardScaler(), m), lambda m: GridSearchCV(m, {}, cv=2)],
)
def test_a_model_that_takes_no_weights_is_refused(wrap):
    with pytest.raises(ValueError, match="KNeighborsRegressor takes no sample_weight"):
        Check(wrap(KNeighborsRegressor())).fit(X, Y, WEIGHTS)


@pytest.mark.parametrize("name", BOTH)
def test_what_a_model_was_fitted_with_is_asked_for(Test, name):
    given = {name: BOTH[name]}
    search = fit_with(GridSearchCV(make_pipeline(Linear()), {}, cv=2), X, Y, given)
    for model in search, search.best_estimator_, search.best_estimator_[0]:
        with pytest.raises(ValueError, match=f"was fitted with {name}"):
            Test(model).fit(X, Y)
    for check, rows in (
        (Test(model).fit(X, Y, **given), f"these rows, with {name}"),
        (Test(clone(model)).fit(X, Y), "these rows, with no weights or groups"),
        (Test(FrozenEstimator(model)).fit(X, Y), "other rows (frozen)"),
    ):
        assert check.summary().facts["Fitted to"] == rows


@pytest.mark.usefixtures("routing")
def test_they_reach_a_propensity_classifier():
    data = make_missing(make_logistic(200, "base", 0), "mar", 0.3, 0)

    def slopes(propensity):
        model = Logistic("y ~ x1 + x2", missing="ipw", propensity=propensity)
        return model.fit(data, **BOTH).coef_

    bare = LogisticRegression()
    for wrapped in make_pipeline(bare), GridSearchCV(bare, {}, cv=FOLDS):
        assert_allclose(slopes(wrapped), slopes(bare))
    assert_allclose(slopes(CalibratedClassifierCV(bare, cv=FOLDS)), slopes(bare), atol=0.5)


def test_a_search_that_cannot_be_routed_gets_what_it_can_or_is_refused():
    model = make_pipeline(AdaBoostRegressor(n_estimators=2, random_state=0))
    found = fit_with(GridSearchCV(model, {}, cv=FOLDS), X, Y, BOTH).predict(X)
    assert_allclose(found, model[0].fit(X, Y, WEIGHTS).predict(X))
    model = make_pipeline(SelectFromModel(model[0]), Linear())
    with pytest.raises(ValueError, match="groups cannot reach the Homoscedastic"):
        fit_with(GridSearchCV(model, {}, cv=FOLDS), X, Y, BOTH)


def test_groups_are_not_forced_on_a_model_that_takes_none():
    fitted = fit_with(make_pipeline(LinearRegression()), X, Y, {"groups": GROUPS})
    assert_allclose(fitted[0].coef_, LinearRegression().fit(X, Y).coef_)
