import subprocess
import sys

import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

from sklearn_plm import DataDrivenScoreTest, PartiallyLinearRegressor
from sklearn_plm.plot import CheckDisplay, CoefficientDisplay, ResidualDisplay, SmoothDisplay


def test_names_are_not_tex(waves):
    """Drawing would fail on these names if matplotlib parsed them."""
    X = waves[["x", "z", "w"]].set_axis([r"$\x$", r"$\z$", r"$\w$"], axis=1)
    test = DataDrivenScoreTest(PartiallyLinearRegressor()).fit(X, waves.y)
    model, labels = test.estimator_, {"y": r"$\y$"}
    for display in (
        SmoothDisplay.from_estimator(model, labels=labels),
        CoefficientDisplay.from_estimator(model),
        ResidualDisplay.from_estimator(model, X, waves.y, against=0, labels=labels),
        CheckDisplay.from_estimator(test, block=r"$\x$:$\w$", labels=labels),
    ):
        display.figure_.draw_without_rendering()


def test_matplotlib_is_imported_only_to_draw():
    code = "import sys; sys.modules['matplotlib'] = None; import sklearn_plm.plot"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_missing_matplotlib_names_the_extra(heart_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"sklearn-plm\[plot\]"):
        SmoothDisplay.from_estimator(heart_model)


def test_bad_estimators():
    with pytest.raises(TypeError, match="one of sklearn_plm's models"):
        SmoothDisplay.from_estimator(LinearRegression())
    with pytest.raises(NotFittedError, match="PartiallyLinearRegressor instance"):
        CoefficientDisplay.from_estimator(PartiallyLinearRegressor())


def test_bad_axes_and_labels(heart_model, ax):
    with pytest.raises(ValueError, match="ax must hold 1 Axes"):
        SmoothDisplay.from_estimator(heart_model, ax=[ax, ax])
    with pytest.raises(TypeError, match="ax must be a matplotlib Axes"):
        SmoothDisplay.from_estimator(heart_model, ax=ax.figure)
    with pytest.raises(TypeError, match="labels must be a dict"):
        SmoothDisplay.from_estimator(heart_model, labels=["rate"])


def test_dask_is_refused(heart, heart_model):
    array = pytest.importorskip("dask.array").from_array(heart[["age"]].to_numpy())
    with pytest.raises(ValueError, match="X in memory"):
        ResidualDisplay.from_estimator(heart_model, array)
