import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from sklearn_plm import HomoscedasticLinearRegressor, PartiallyLinearLogisticRegressor
from sklearn_plm.datasets import make_logistic, make_missing
from sklearn_plm.exceptions import PositivityWarning

pytestmark = pytest.mark.usefixtures("strict")
Model = PartiallyLinearLogisticRegressor


@pytest.fixture
def data():
    return make_missing(make_logistic(600, "base", 0), "auxiliary", None, 0)


@pytest.mark.parametrize("missing", ["ipw", "aipw", "impute"])
def test_errors_are_those_of_the_stacked_equations(data, missing):
    X, Z = np.c_[np.ones(600), data.x1], np.c_[np.ones(600), data.x1, data.a]
    seen, y = data.y.notna().to_numpy() * 1.0, data.y.fillna(0).to_numpy()

    def equations(theta):
        fitted, propensity, outcome = expit([X @ theta[:2], Z @ theta[2:5], Z @ theta[5:]])
        residual = {
            "ipw": seen / propensity * (y - fitted),
            "aipw": outcome + seen / propensity * (y - outcome) - fitted,
            "impute": outcome + seen * (y - outcome) - fitted,
        }[missing]
        weights = seen / propensity if missing == "aipw" else seen
        return np.r_[X.T * residual, Z.T * (seen - propensity), Z.T * weights * (y - outcome)]

    theta = optimize.root(lambda t: equations(t).sum(1), np.zeros(8), tol=1e-12).x
    influence = np.linalg.solve(
        optimize.approx_fprime(theta, lambda t: equations(t).sum(1)), equations(theta)
    )
    options = {"propensity": "x1 + a", "bias_reduction": False, "cov_type": "cr1"}
    model = Model("y ~ x1", missing=missing, **options).fit(data, groups=np.arange(600))
    assert_allclose(model.coef_table().coef, theta[:2], atol=1e-5)
    assert_allclose(
        model.coef_table().se, np.sqrt((influence**2).sum(1)[:2] * 600 / 598), rtol=1e-3
    )


def test_default_propensity_and_the_summary(data, backend):
    seen = data.y.notna()
    covariates = data[["x1", "x2", "w"]]
    weights = (
        1
        / LogisticRegression(C=np.inf, tol=1e-10)
        .fit(covariates, seen)
        .predict_proba(covariates)[seen, 1]
    )
    known = Model("y ~ x1 + x2 + s(w)", backend=backend).fit(data[seen], sample_weight=weights)
    model = Model("y ~ x1 + x2 + s(w)", backend=backend, missing="ipw").fit(data)
    assert_allclose(model.coef_, known.coef_, atol=0.01)
    facts = model.summary().facts
    assert facts["Rows observed"] == f"{seen.sum()} of 600"
    assert facts["Outcomes missing"].startswith(f"{(~seen).sum()} ")
    assert facts["Effective sample size"] == f"{weights.sum() ** 2 / (weights**2).sum():.1f}"
    assert facts["Largest weight"].startswith(f"{weights.max() / weights.mean():.3g}")


def test_classifier_is_cross_fitted_and_extra_columns_are_not_needed_later(data):
    X, seen = data[["x1", "w", "a"]], data.y.notna()
    folds = StratifiedKFold(5, shuffle=True, random_state=3)
    propensities = cross_val_predict(
        LogisticRegression(), X, seen, cv=folds, method="predict_proba"
    )
    known = Model("y ~ x1 + w").fit(data[seen], sample_weight=1 / propensities[seen, 1])
    options = {"propensity": LogisticRegression(), "auxiliary_features": "a", "random_state": 3}
    model = Model(smooth_features=[], missing="ipw", **options).fit(X, data.y)
    assert_allclose(model.predict_proba(X[["w", "x1"]]), known.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("propensity", ["x1 + s(a)", LogisticRegression()])
def test_frequency_weights_with_aipw_are_about_repeated_rows(data, propensity):
    counts = np.arange(600) % 3 + 1
    options = {"missing": "aipw", "propensity": propensity, "auxiliary_features": ["a"]}
    weighted = Model("y ~ x1 + s(w)", weight_type="frequency", **options).fit(
        data, sample_weight=counts
    )
    repeated = Model("y ~ x1 + s(w)", **options).fit(data.loc[data.index.repeat(counts)])
    tolerance = 1e-6 if isinstance(propensity, str) else 0.05  # the folds differ
    assert_allclose(
        weighted.coef_table().iloc[1, :2], repeated.coef_table().iloc[1, :2], atol=tolerance
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: y.astype("Int64"),
        lambda y: y.astype("boolean"),
        lambda y: [None if np.isnan(value) else int(value) for value in y],
        lambda y: y.map({0: "no", 1: "yes"}).tolist(),
        lambda y: y.map({0: "no", 1: "yes"}).astype("string"),
        lambda y: y.map({0: "no", 1: "yes"}).astype("category"),
        lambda y: np.where(y.isna(), pd.NA, y),
    ],
)
def test_every_spelling_of_missing(data, convert):
    X, model = data[["x1", "w"]], Model(missing="ipw")
    assert_allclose(
        model.fit(X, data.y).predict_proba(X), model.fit(X, convert(data.y)).predict_proba(X)
    )


def test_nothing_missing_is_the_complete_fit(base):
    tables = [Model("y ~ x1 + s(w)", missing=m).fit(base).coef_table() for m in ("raise", "aipw")]
    assert_allclose(*tables)


@pytest.mark.parametrize("missing", ["ipw", "aipw", "impute"])
def test_linear_model_removes_the_bias_of_complete_cases(missing):
    rng = np.random.default_rng(0)
    x, error, noise = rng.normal(size=(3, 5000))
    data = pd.DataFrame({"x": x, "a": error + 0.5 * noise, "y": x + error})
    data.loc[rng.random(5000) > expit(0.8 * data.a + 0.5), "y"] = np.nan
    assert HomoscedasticLinearRegressor("y ~ x", missing="drop").fit(data).intercept_ > 0.2
    model = HomoscedasticLinearRegressor("y ~ x", missing=missing, propensity="a").fit(data)
    assert abs(model.intercept_) < 3 * model.coef_table().se["Intercept"] < 0.08


def test_positivity_failure_is_named(base):
    with pytest.warns(PositivityWarning, match="No weight was clipped"):
        Model("y ~ x1 + s(w)", missing="ipw").fit(base.assign(y=base.y.where(base.x1 < 1)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r'"ipw".*MissingStratifiedKFold and observed_scorer'),
        ({"missing": "drop", "propensity": "a"}, "propensity has no use"),
        ({"missing": "ipw", "propensity": "y ~ a"}, "right-hand side only"),
        ({"missing": "ipw", "propensity": "0 + a"}, "intercept"),
        ({"missing": "ipw", "propensity": "y"}, "also used as a covariate"),
        ({"missing": "ipw", "propensity": np.ones(600)}, "sample_weight=1 / probabilities"),
        ({"missing": "ipw", "propensity": KNeighborsClassifier(1)}, "probability zero"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(ValueError, match=message):
        Model("y ~ x1 + s(w)", **options).fit(data)


def test_classifier_refusals(data, base):
    model = Model("y ~ x1", missing="ipw", propensity=KNeighborsClassifier())
    with pytest.raises(ValueError, match="takes no sample_weight"):
        model.fit(data, sample_weight=data.w)
    with pytest.raises(ValueError, match="two missing"):
        model.fit(base.assign(y=base.y.where(base.index > 0)))
