"""The class that a model is for."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, roc_auc_score

from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm import ResidualIndependenceTest
from sklearn_plm.plot import CoefficientDisplay, SmoothDisplay

ORDER = ["control", "case"]
RIGHT = "sex + s(thalach)"


@pytest.fixture
def study(heart):
    return heart.assign(status=pd.Categorical.from_codes(heart.target, ORDER, ordered=True))


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_the_declared_order_decides_the_event(study, link):
    expected = Logistic(f"target ~ {RIGHT}", link=link).fit(study)
    text = study.status.astype(str)
    for left, X, y in [
        ("status", study, None),
        ("status", study, text.to_numpy()),
        ("absent", study, pa.array(study.status)),
        ("absent", study, pl.Series(text.tolist(), dtype=pl.Enum(["unused", *ORDER]))),
        (f"C(status, levels={ORDER})", study.assign(status=text), None),
    ]:
        model = Logistic(f"{left} ~ {RIGHT}", link=link).fit(X, y)
        assert_allclose(model.coef_table(), expected.coef_table())
        assert list(model.classes_) == ["case", "control"]
        assert_allclose(model.predict_proba(X), expected.predict_proba(X)[:, ::-1])
        assert list(model.predict(X)) == list(np.take(ORDER, expected.predict(X)))
        assert model.score(X, y) == expected.score(study)
        assert_allclose(model.residuals(X, y), expected.residuals(study))
    assert roc_auc_score(text, model.decision_function(X)) > 0.7
    assert_allclose(log_loss(text, np.exp(model.predict_log_proba(X))), model.deviance_ / 606, 1e-3)


def test_reports_name_the_event(study):
    plt = pytest.importorskip("matplotlib.pyplot")
    model = Logistic(f"status ~ {RIGHT}").fit(study)
    assert "status = 'case'" in repr(model.odds_ratios())
    assert "status = 'case'" in repr(model.smooth_odds_ratios("thalach", [120], 150))
    assert model.summary().facts["Events"] == f"{study.target.sum()} rows with status = 'case'"
    assert "of status = case" in CoefficientDisplay.from_estimator(model).ax_.get_xlabel()
    assert "of status = case" in SmoothDisplay.from_estimator(model).figure_.axes[0].get_ylabel()
    plt.close("all")


@pytest.mark.parametrize("options", [{}, {"calibration": "bootstrap", "n_resamples": 19}])
def test_a_check_reads_the_outcome_as_the_model_does(study, options):
    found, expected = (
        ResidualIndependenceTest(Logistic(f"{left} ~ sex + age"), random_state=0, **options).fit(X)
        for left, X in [("status", pa.Table.from_pandas(study)), ("target", study)]
    )
    pd.testing.assert_frame_equal(found.table_, expected.table_)
