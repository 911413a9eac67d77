"""Tools that rank the columns of X get the right ones, or say why not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingRegressor
from sklearn.feature_selection import RFE, SelectFromModel, SequentialFeatureSelector
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_plm import HomoscedasticLinearRegressor as Linear
from sklearn_plm import PartiallyLinearRegressor as Regressor


@pytest.fixture
def X():
    values = np.random.default_rng(0).normal(size=(300, 5))
    return pd.DataFrame(values, columns=["w", "noise", "x", "idle", "z"])


@pytest.fixture
def y(X):
    return np.cos(2 * X.w) + X.x + X.z + np.random.default_rng(1).normal(0, 0.5, len(X))


@pytest.mark.parametrize(
    "selector",
    [
        RFE(Regressor(smooth_features=[0]), n_features_to_select=3),
        SelectFromModel(Regressor(smooth_features=["w"])),
        SelectFromModel(Regressor(smooth_features=["w"], backend="kernel")),
        SelectFromModel(Linear("z + idle + noise + x + np.cos(2 * w)")),
    ],
)
def test_selectors_keep_the_columns_that_matter(X, y, selector):
    assert list(selector.fit(X, y).get_feature_names_out()) == ["w", "x", "z"]


def test_selectors_read_slopes_only_if_there_is_one_for_each_column(X, y):
    assert SelectFromModel(Linear(), importance_getter="coef_").fit(X, y).get_support().sum() == 2
    model = Regressor(smooth_features=[0])
    with pytest.raises(AttributeError, match="coef_ does not follow the columns of X"):
        RFE(model, importance_getter="coef_").fit(X, y)
    assert not hasattr(model, "coef_")
    assert model.fit(X, y).coef_.shape == (4,)


def test_shap_is_told_why_it_cannot_take_the_slopes(X, y):
    explainer = {"__name__": "shap.explainers._linear", "model": Regressor().fit(X, y)}
    with pytest.raises(TypeError, match="explain predict"):
        eval("hasattr(model, 'coef_')", explainer)


def test_importances_are_shares_of_the_roots_of_wald_statistics(X, y):
    X["idle"] = pd.qcut(X.idle, 14).cat.codes
    model = Linear("z + C(idle) + x + offset(w)").fit(X, y)
    roots = np.sqrt(model.wald_test().statistic[["x", "C(idle)", "z"]])
    assert_allclose(model.feature_importances_, [0, 0, *roots / roots.sum()], rtol=1e-6)


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda model: make_pipeline(StandardScaler(), model), "set_output"),
        (RFE, "RFE, SequentialFeatureSelector and bagging"),
        (BaggingRegressor, "bagging"),
        (SequentialFeatureSelector, "SequentialFeatureSelector"),
        (
            lambda model: make_pipeline(
                make_column_transformer((StandardScaler(), ["x", "w"])), model
            ).set_output(transform="pandas"),
            "verbose_feature_names_out=False",
        ),
    ],
)
@pytest.mark.parametrize("model", [Regressor("x + s(w)"), Regressor(smooth_features=["w"])])
def test_lost_names_are_explained(X, y, model, wrap, message):
    with pytest.raises(ValueError, match=message):
        wrap(model).fit(X, y)
