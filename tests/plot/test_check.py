import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import RegularGridInterpolator
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_plm import DataDrivenScoreTest, HomoscedasticLinearRegressor, ResidualIndependenceTest
from sklearn_plm.plot import CheckDisplay

draw = CheckDisplay.from_estimator


@pytest.fixture(scope="module")
def check(heart, heart_model):
    return ResidualIndependenceTest(heart_model).fit(heart)


def test_heart_map(check, heart):
    display, table = draw(check, heart), check.misfit("age:thalach")
    assert [display.ax_[1].get_xlabel(), display.ax_[1].get_ylabel()] == ["age", "thalach"]
    assert display.ax_[1].get_title().startswith("Misfit in age:thalach")
    surface = table.pivot_table("misfit", "age", "thalach")
    height = RegularGridInterpolator(
        (surface.index, surface.columns), surface.to_numpy(), bounds_error=False
    )
    levels = display.map_.levels
    heights = height(display.map_.get_paths()[len(levels) // 2].vertices)
    assert_allclose(
        [np.nanmin(heights), np.nanmax(heights)], levels[len(levels) // 2 :][:2], atol=1e-9
    )
    assert levels[0] == pytest.approx(-levels[-1])
    assert_allclose(display.rug_.get_xydata(), heart[["age", "thalach"]])


def test_bars(check):
    display = draw(check, kind="blocks")
    names = [label.get_text() for label in display.ax_.get_yticklabels()]
    ends = [bar.get_x() + bar.get_width() for bar in display.bars_]
    assert_allclose(ends, check.table_.adjusted_pvalue[names].fillna(1))
    assert ends[0] == pytest.approx(check.table_.adjusted_pvalue.min())
    assert display.bars_[0].get_facecolor() != display.bars_[-1].get_facecolor()


def test_curves(check, heart, heart_model, legend_texts, ax):
    display = draw(check, heart, "fitted", ax=ax)
    assert_allclose(display.lines_[0].get_xydata(), check.misfit("fitted"))
    assert_allclose(display.rug_.get_xdata(), np.sort(heart_model.decision_function(heart)))
    assert (display.bars_, ax.get_xlabel()) == (None, "Fitted value (log odds)")
    assert ax.get_title().startswith("No clear misfit")

    display, table = draw(check, block="sex:thalach", kind="misfit"), check.misfit("sex:thalach")
    assert legend_texts(display.ax_) == ["0", "1"]
    for sex, line in enumerate(display.lines_):
        assert_allclose(line.get_xydata(), table.loc[table.sex == sex, ["thalach", "misfit"]])


def test_levels_and_dates(waves):
    model = HomoscedasticLinearRegressor("y ~ x + day")
    test = DataDrivenScoreTest(model, covariates=["g", "day"]).fit(waves)
    display = draw(test, waves, "g")
    display.figure_.canvas.draw()
    table = test.misfit("g")
    assert [label.get_text() for label in display.ax_[1].get_xticklabels()] == list(table.g)
    assert_allclose(display.lines_[0].get_ydata(), table.misfit)
    assert (draw(test, waves, "day").rug_.get_xdata() == np.sort(waves.day)).all()


def test_untestable_block_and_many_levels():
    pvalues = pd.Series({"g:w": np.nan} | {f"x{i}": 0.0 for i in range(12)})
    grids = {"g": np.array([f"level {i}" for i in range(30)], object), "w": np.arange(12.0)}
    misfit = np.arange(360.0).reshape(30, 12)
    display = CheckDisplay(pvalues, level=0.05, block="g:w", grids=grids, misfit=misfit).plot()
    assert_allclose(display.map_.get_array(), misfit.T)
    assert len(display.bars_) == 12
    assert "not testable" in display.ax_[1].get_title()


@pytest.mark.parametrize("is_inside", [True, False])
def test_pipelines_get_names_and_units_back(waves, is_inside):
    X, scaler = waves[["x", "w"]], StandardScaler()
    if is_inside:
        estimator = DataDrivenScoreTest(make_pipeline(scaler, LinearRegression()))
    else:
        estimator = make_pipeline(scaler, "passthrough", DataDrivenScoreTest(), LinearRegression())
    display = draw(estimator.fit(X, waves.y), X, "w", kind="misfit")
    plain = DataDrivenScoreTest().fit(X, waves.y).misfit("w")
    assert_allclose(display.lines_[0].get_xydata(), plain, atol=1e-6)
    assert_allclose(display.rug_.get_xdata(), np.sort(waves.w))


def test_joint_test_has_no_shape(waves):
    test = ResidualIndependenceTest(joint=True, n_resamples=19, random_state=0)
    display = draw(test.fit(waves[["x", "w"]][:30], waves.y[:30]))
    assert (len(display.bars_), display.ax_.get_title()) == (1, "Blocks")
    with pytest.raises(ValueError, match="joint=False"):
        display.plot(kind="misfit")


def test_bad_input(check, heart_model):
    with pytest.raises(ValueError, match="block must be one of"):
        draw(check, block="pulse")
    with pytest.raises(TypeError, match="estimator must be a fitted ResidualIndependenceTest"):
        draw(heart_model)
    with pytest.raises(NotFittedError, match="ResidualIndependenceTest instance"):
        draw(ResidualIndependenceTest())
