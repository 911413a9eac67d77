import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_plm import (
    HomoscedasticLinearRegressor,
    PartiallyLinearCoxRegressor,
    PartiallyLinearRegressor,
)
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm.datasets import make_logistic, make_missing
from sklearn_plm.model_selection import MissingStratifiedKFold, observed_scorer

FORMULA = "y ~ x1 + x2 + s(w)"


def expected_failures(estimator):
    if getattr(estimator, "ordinal", False):
        return {"check_classifiers_classes": "Text labels declare no order."}
    reason = "Sampling weights have no scale, so they are not repeated rows."
    is_sampling = estimator.weight_type == "sampling"
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, reason) if is_sampling else {}


@pytest.mark.compiled
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [
        Logistic(),
        Logistic(weight_type="frequency"),
        Logistic(weight_type="frequency", backend="kernel", missing="drop"),
        Logistic(link="cloglog", missing="ipw"),
        Logistic(ordinal=True, weight_type="frequency"),
        Logistic(smooth_features=[], shrinkage=True, missing="indicator", weight_type="frequency"),
        PartiallyLinearRegressor(weight_type="frequency"),
        PartiallyLinearRegressor(family="poisson", backend="kernel"),
        HomoscedasticLinearRegressor(weight_type="frequency"),
        PartiallyLinearCoxRegressor(weight_type="frequency"),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_grid_search_with_text_labels(base):
    y = base.y.map({0: "no", 1: "yes"})
    model = Logistic("x1 + x2 + s(w)", backend="kernel")
    search = GridSearchCV(model, {"bandwidth": [10.0, 0.1]}, scoring="neg_log_loss").fit(base, y)
    assert search.best_params_ == {"bandwidth": 0.1}
    assert list(search.classes_) == ["no", "yes"]
    assert set(search.predict(base)) == {"no", "yes"}
    assert clone(search.best_estimator_).get_params() == model.get_params() | {"bandwidth": 0.1}


def test_pipeline_and_workers(base):
    X = base[["x1", "x2", "w"]]
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), Logistic(FORMULA))
    results = cross_validate(
        pipeline, X, base.y, cv=2, n_jobs=2, return_estimator=True, return_indices=True
    )
    train = results["indices"]["train"][0]
    expected = Logistic(FORMULA).fit(base.iloc[train]).predict_proba(X)
    assert_allclose(results["estimator"][0].predict_proba(X), expected, atol=1e-8)


def test_inspection_tools(base):
    X = base[["x1", "x2", "w"]]
    model = Logistic(FORMULA).fit(X, base.y)
    found = partial_dependence(
        model, X, "w", response_method="decision_function", grid_resolution=5
    )
    curve = model.smooth_effect("w", at=found["grid_values"][0]).effect
    assert np.ptp(found["average"][0] - curve) < 1e-9
    assert (permutation_importance(model, X, base.y, random_state=0).importances_mean > 0.02).all()
    calibrated = CalibratedClassifierCV(Logistic(FORMULA), cv=3).fit(X, base.y)
    assert abs(calibrated.predict_proba(X) - model.predict_proba(X)).mean() < 0.05


@pytest.mark.parametrize("routing", [False, True])
def test_search_with_missing_outcomes_and_weights(routing):
    data = make_missing(make_logistic(1500, "base", 0), "mar", 0.3, 0)
    y, weights = data.pop("y").map({0: "no", 1: "yes"}), 1 + data.w.to_numpy()
    folds = MissingStratifiedKFold(3, shuffle=True, random_state=0)
    model = Logistic("x1 + x2 + s(w)", missing="ipw")
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(
            clone(model).set_fit_request(sample_weight=True) if routing else model,
            {"smoothing": [1e6, 0.01]},
            scoring={"loss": observed_scorer("neg_log_loss")},
            refit="loss",
            cv=folds,
        ).fit(data, y, sample_weight=weights)
    assert search.best_params_ == {"smoothing": 0.01}
    train, test = next(folds.split(data, y))
    assert abs(y.iloc[test].isna().sum() - y.isna().sum() / 3) < 1
    test = test[y.iloc[test].notna()]
    model.set_params(smoothing=0.01).fit(data.iloc[train], y.iloc[train], weights[train])
    loss = log_loss(y.iloc[test], model.predict_proba(data.iloc[test]), sample_weight=weights[test])
    assert_allclose(search.cv_results_["split0_test_loss"][1], -loss)


def test_routing_takes_a_searchs_groups_to_its_model(base):
    groups = base.index // 5
    with config_context(enable_metadata_routing=True):
        model = Logistic("y ~ x1 + s(w)", n_basis=5).set_fit_request(groups=True)
        search = GridSearchCV(model, {}, cv=GroupKFold(2)).fit(base, base.y, groups=groups)
    expected = model.fit(base, groups=groups).coef_table()
    assert_allclose(search.best_estimator_.coef_table(), expected)


def test_observed_scorer_finds_the_outcome_and_skips_unpredictable_rows(base):
    data = make_missing(base, "mcar", None, 0).assign(x1=base.x1.mask(base.index % 9 == 0))
    model = Logistic(FORMULA, missing="drop")
    scores = [
        cross_validate(model, data, cv=KFold(2), scoring=s)["test_score"]
        for s in (None, observed_scorer("accuracy"))
    ]
    assert_allclose(*scores)
    for score in model.fit(data).score, lambda rows: observed_scorer("accuracy")(model, rows):
        with pytest.raises(ValueError, match="No row has an observed outcome"):
            score(data[data.y.isna()])
    with pytest.raises(ValueError, match="needs y"):
        MissingStratifiedKFold().split(data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": 3}, "formula must be a string"),
        ({"formula": "x1", "smooth_features": [0]}, "not both"),
        ({"smooth_features": ["W"]}, "There is 'w'"),
        ({"smooth_features": [9]}, "smooth_features holds 9"),
        ({"smooth_features": 1.5}, "must be a list"),
        ({"backend": "loess"}, "backend must be one of"),
        ({"link": "log"}, "link must be one of"),
        ({"bandwidth": 0.1}, 'applies to backend="kernel"'),
        ({"backend": "kernel", "smoothing": [1.0]}, 'applies to backend="spline"'),
        ({"backend": "kernel", "formula": "s(w, monotone='increasing')"}, "monotone="),
        ({"smoothing": -1}, "smoothing must be"),
        ({"smoothing": "aic"}, "smoothing must be"),
        ({"n_basis": 2}, "n_basis"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"weight_type": "analytic"}, "weight_type must be"),
    ],
)
def test_bad_parameters_are_named(base, options, message):
    with pytest.raises(ValueError, match=message):
        Logistic(**options).fit(base[["x1", "w"]], base.y)


def test_a_failed_refit_leaves_the_model_as_it_was(base):
    model = Logistic(FORMULA, random_state=np.random.RandomState(0)).fit(base)
    expected = model.predict_proba(base)
    with pytest.raises(ValueError, match="would ignore groups"):
        model.set_params(cov_type="model").fit(base, groups=base.index)
    with pytest.raises(ValueError, match="constant"):
        model.fit(base.assign(w=0))
    assert_allclose(model.predict_proba(base), expected)


def test_negative_counts_are_refused(base):
    with pytest.raises(ValueError, match="'x1' is a count, but holds -"):
        PartiallyLinearRegressor("x1 ~ s(w)", family="poisson").fit(base)
