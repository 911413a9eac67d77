import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_plm import PartiallyLinearLogisticRegressor, ResidualIndependenceTest
from sklearn_plm.plot import CheckDisplay, CoefficientDisplay, ResidualDisplay, SmoothDisplay


@pytest.fixture(scope="module", params=[False, True], ids=["multinomial", "ordinal"])
def fitted(request):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=300), "w": rng.random(300), "g": np.arange(300) % 2})
    codes = np.digitize(rows.x + np.sin(6 * rows.w) + rng.logistic(size=300), [-1, 1])
    rows["y"] = pd.Categorical.from_codes(codes, ["low", "mid", "high"], ordered=True)
    return PartiallyLinearLogisticRegressor("y ~ x + g + s(w)", ordinal=request.param).fit(
        rows
    ), rows


def test_odds_ratios(fitted):
    model, _ = fitted
    display = CoefficientDisplay.from_estimator(model, terms="x", per={"x": 2})
    assert_allclose(display.table.estimate, model.odds_ratios().odds_ratio[::2] ** 2)
    expected = ["x, per 2"] if model.ordinal else ["mid: x, per 2", "high: x, per 2"]
    assert [text.get_text() for text in display.ax_.get_yticklabels()] == expected


def test_curves(fitted):
    model, rows = fitted
    curves = SmoothDisplay.from_estimator(model).curves
    assert [curve.level for curve in curves] == ([None] if model.ordinal else ["mid", "high"])
    assert_allclose(np.ravel([curve.upper for curve in curves]), model.smooth_effect("w").upper)
    curves = SmoothDisplay.from_estimator(model, rows[:5], scale="outcome").curves
    assert [curve.level for curve in curves] == ["low", "mid", "high"]
    assert_allclose(sum(curve.estimate for curve in curves), 1)


def test_residuals(fitted):
    model, rows = fitted
    display = ResidualDisplay.from_estimator(model, rows, against="g", target="mid")
    expected = pd.Series(model.residuals(rows)[:, 2]).groupby(rows.g).mean()
    assert_allclose(display.binned.residual, expected)
    with pytest.raises(ValueError, match="target"):
        ResidualDisplay.from_estimator(model, rows, target="top")


def test_a_check(fitted):
    model, rows = fitted
    check = ResidualIndependenceTest(model).fit(rows)
    block = "proportional odds:x" if model.ordinal else "fitted"
    display = CheckDisplay.from_estimator(check, rows, block=block)
    assert_allclose(display.misfit.ravel(), check.misfit(block).misfit)
    assert len(display.lines_) == 1 + model.ordinal
