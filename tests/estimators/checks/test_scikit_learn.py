import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
)
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from sklearn_plm import (
    HomoscedasticLinearRegressor,
    PartiallyLinearLogisticRegressor,
    PartiallyLinearRegressor,
)
from sklearn_plm.datasets import make_confounded, make_logistic, make_missing
from sklearn_plm.exceptions import ModelRejectedError, ModelRejectedWarning

DATA = make_logistic(400, "base", random_state=0)
X, Y = DATA[["x1", "x2", "w"]], DATA["y"]
CURVED = np.random.default_rng(4).normal(X["x1"] ** 2)
WEIGHTS = np.random.default_rng(1).uniform(0.2, 3, 400)
MODEL = PartiallyLinearLogisticRegressor(smooth_features=[2])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_check_estimator(Test):
    check_estimator(Test())


def test_a_search_by_either_test_avoids_a_flat_curve(Test):
    data = make_confounded(800, 4, 1.0, 1.5, random_state=0)
    model = PartiallyLinearLogisticRegressor("y ~ x1 + x2 + s(w)", backend="kernel")
    search = GridSearchCV(model, {"bandwidth": [3.0, 0.05]}, scoring=Test(), cv=3).fit(data)
    assert search.best_params_ == {"bandwidth": 0.05}
    nested = GridSearchCV(Test(model), {"estimator__bandwidth": [3.0, 0.05]}, cv=3).fit(data)
    assert_allclose(nested.cv_results_["mean_test_score"], search.cv_results_["mean_test_score"])


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_scorer(Test, routing):
    folds, scorer = KFold(2), Test()
    expected = [
        scorer(clone(MODEL).fit(X.iloc[a], Y[a], WEIGHTS[a]), X.iloc[b], Y[b], WEIGHTS[b])
        for a, b in folds.split(X)
    ]
    with config_context(enable_metadata_routing=routing):
        model = clone(MODEL).set_fit_request(sample_weight=True) if routing else MODEL
        for scoring, key in (scorer, "score"), ({"fit": scorer}, "fit"):
            search = GridSearchCV(model, {}, scoring=scoring, cv=folds, refit=False)
            search.fit(X, Y, sample_weight=WEIGHTS)
            assert search.cv_results_[f"mean_test_{key}"] == pytest.approx(np.mean(expected))
    assert vars(scorer) == vars(Test())


def test_the_scorer_skips_missing_outcomes(Test):
    gaps = make_missing(DATA, random_state=0)["y"]
    known, model = gaps.notna(), LogisticRegression().fit(X, Y)
    assert Test()(model, X, gaps) == pytest.approx(Test()(model, X[known], Y[known]))
    own = clone(MODEL).set_params(missing="ipw")
    assert np.isfinite(
        cross_validate(own, X, gaps, scoring=Test(), cv=KFold(2))["test_score"]
    ).all()
    with pytest.raises(ValueError, match="No row has both"):
        Test()(model, X, gaps * np.nan)


def test_a_fitted_test_can_be_scored_by_another(Test):
    check = Test().fit(X, CURVED)
    assert Test()(check, X, CURVED) == check.score(X, CURVED) < 0


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("covariates", [None, ["w", "x1"]])
def test_a_pipeline_is_tested_through_its_steps(Test, covariates, routing):
    weights = WEIGHTS * (np.arange(400) > 9)
    with config_context(enable_metadata_routing=routing):
        scaler, model = StandardScaler(), clone(MODEL)
        if routing:
            scaler.set_fit_request(sample_weight=False)
            model.set_fit_request(sample_weight=True)
        pipeline = Pipeline([("scale", scaler), ("nothing", "passthrough"), ("model", model)])
        piped = Test(pipeline, covariates=covariates).fit(X, Y, weights)
    plain = Test(MODEL, covariates=covariates).fit(X, Y, weights)
    assert_allclose(piped.table_["pvalue"], plain.table_["pvalue"], rtol=1e-4)


def test_named_covariates_are_found_in_the_raw_table(Test):
    only_w = make_column_transformer((StandardScaler(), ["w"]))
    check = Test(make_pipeline(only_w, LinearRegression()), covariates=["x1", "x2"]).fit(X, CURVED)
    assert list(check.misfit()) == ["x1", "misfit"]
    with pytest.raises(ValueError, match="covariate 'x1' has missing"):
        check.fit(X.assign(x1=X["x1"].where(X["w"] > 0.1)), CURVED)


def test_as_a_step_it_passes_x_on_and_can_stop_the_pipeline(Test):
    pipeline = make_pipeline(StandardScaler(), Test(), LinearRegression())
    pipeline.set_output(transform="pandas").fit(X, CURVED)
    pd.testing.assert_frame_equal(pipeline[:2].transform(X), pipeline[0].transform(X))
    assert list(pipeline[:2].get_feature_names_out()) == list(X)
    with pytest.raises(ValueError, match="feature names should match"):
        pipeline[1].transform(X[["w", "x1", "x2"]])

    with pytest.warns(ModelRejectedWarning, match="x1"):
        Test(on_reject="warn").fit(X, CURVED)
    gate = Test(on_reject="raise")
    with pytest.raises(ModelRejectedError, match="x1"):
        gate.fit(X, CURVED)
    assert not hasattr(gate, "pvalue_")


@pytest.mark.parametrize(
    ("foreign", "own", "y"),
    [
        (LinearRegression(), HomoscedasticLinearRegressor(), CURVED),
        (
            LinearRegression(fit_intercept=False),
            HomoscedasticLinearRegressor(fit_intercept=False),
            CURVED,
        ),
        (
            LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10),
            PartiallyLinearLogisticRegressor(smooth_features=[], bias_reduction=False),
            Y.map({0: "no", 1: "yes"}),
        ),
        (
            PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10),
            PartiallyLinearRegressor(smooth_features=[], family="poisson"),
            np.random.default_rng(2).poisson(np.exp(X["w"])),
        ),
    ],
)
@pytest.mark.parametrize("extras", [{}, {"sample_weight": WEIGHTS, "groups": np.arange(400) // 4}])
def test_foreign_linear_models_get_the_answer_of_our_own(Test, foreign, own, y, extras):
    theirs, ours = (Test(model).fit(X, y, **extras) for model in (foreign, own))
    assert theirs.calibration_ == "asymptotic"
    assert_allclose(theirs.table_, ours.table_, rtol=1e-3, atol=1e-9)


def test_a_search_is_tested_by_its_best_estimator(Test):
    search = GridSearchCV(LogisticRegression(), {"C": [1.0]}, cv=2)
    assert Test(search).fit(X, Y).pvalue_ == Test(LogisticRegression()).fit(X, Y).pvalue_


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (GaussianNB(), 1 + X["x2"] ** 2 < CURVED),
        (DecisionTreeRegressor(criterion="poisson", max_depth=1), np.round(CURVED + 4)),
        (DummyRegressor(), CURVED),
    ],
)
def test_a_model_with_no_design_is_bootstrapped(Test, model, y):
    y = X["x1"] * X["x2"] > 0 if isinstance(model, GaussianNB) else y
    check = Test(model, n_resamples=19, random_state=0).fit(X, y)
    assert (check.calibration_, check.pvalue_) == ("bootstrap", 0.05)
    assert "19 resamples" in str(check.summary())
    with pytest.raises(ValueError, match="no design matrix"):
        check.set_params(calibration="asymptotic").fit(X, y)


@pytest.mark.parametrize(
    ("model", "y"),
    [(RandomForestClassifier(10, random_state=0), Y), (KNeighborsRegressor(1), CURVED)],
)
def test_a_learner_that_memorises_is_tested_only_on_fresh_rows(Test, model, y):
    with pytest.raises(ValueError, match=r"memorises.*FrozenEstimator"):
        Test(model).fit(X, y)
    frozen = FrozenEstimator(clone(model).fit(X[:200], y[:200]))
    check = Test(make_pipeline(frozen)).fit(X[200:], y[200:], WEIGHTS[200:])
    assert check.calibration_ == "asymptotic"
    assert 0 <= check.pvalue_ <= 1


def test_a_frozen_model_answers_for_its_coefficients(Test):
    frozen = FrozenEstimator(LogisticRegression().fit(X, Y))
    y = np.random.default_rng(3).random(400) < expit(3 * X["x1"])
    assert (
        Test(frozen).fit(X, y).pvalue_ < 1e-6 < 0.01 < Test(LogisticRegression()).fit(X, y).pvalue_
    )


@pytest.mark.parametrize(
    ("model", "y", "error", "message"),
    [
        (SVC(), Y, ValueError, "no predict_proba"),
        (LogisticRegression(), np.arange(400) % 3, ValueError, "has 3 classes"),
        (LinearRegression(), np.column_stack([Y, Y]), ValueError, "one outcome"),
        (StandardScaler(), Y, TypeError, "classifier or regressor"),
        (None, X @ [1, 2, 3], ValueError, "perfectly"),
        (HomoscedasticLinearRegressor("~ 1"), CURVED, ValueError, "uses no covariates"),
    ],
)
def test_what_cannot_be_tested_is_named(Test, model, y, error, message):
    with pytest.raises(error, match=message):
        Test(model).fit(X, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 5}, "level"),
        ({"on_reject": "stop"}, "on_reject must be"),
        ({"covariates": []}, "covariates is empty"),
        ({"covariates": ["X1"]}, "There is 'x1'"),
        ({"calibration": "bootstrap", "n_resamples": 10}, "can never give"),
    ],
)
def test_bad_parameters_are_named(Test, options, message):
    with pytest.raises(ValueError, match=message):
        Test(**options).fit(X, Y)


def test_the_outcome_is_no_covariate(Test):
    with pytest.raises(ValueError, match="holds the outcome, 'y'"):
        Test(PartiallyLinearLogisticRegressor("y ~ x1"), covariates=["x2", "y"]).fit(DATA)


def test_a_model_with_more_columns_than_rows_is_not_testable(Test):
    wide = np.random.default_rng(5).normal(size=(20, 25))
    with pytest.warns(UserWarning, match="not testable"):
        assert np.isnan(Test(Ridge()).fit(wide, CURVED[:20]).pvalue_)


def test_a_pickle_holds_no_rows_and_no_private_paths(Test):
    pickles = []
    for n in 400, 3_000:
        data = make_logistic(n, "x1x2", random_state=0)
        check = Test(PartiallyLinearLogisticRegressor("y ~ x1 + x2 + s(w)")).fit(data)
        pickles.append(pickle.dumps(check))
    assert len(pickles[1]) < 1.05 * len(pickles[0])
    assert not [
        text for _, text, _ in pickletools.genops(pickles[1]) if "sklearn_plm." in str(text)
    ]
    loaded = pickle.loads(pickles[1])
    assert str(loaded.summary()) == str(check.summary())
    pd.testing.assert_frame_equal(loaded.misfit(), check.misfit())
