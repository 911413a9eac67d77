import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from sklearn_plm import PartiallyLinearLogisticRegressor
from sklearn_plm.datasets import load_heart

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def ax():
    return pyplot.subplots()[1]


@pytest.fixture(scope="session")
def heart():
    return load_heart()


@pytest.fixture(scope="session")
def heart_model(heart):
    return PartiallyLinearLogisticRegressor("target ~ age + C(sex) + chol + s(thalach)").fit(heart)


@pytest.fixture(scope="session")
def waves():
    """A continuous outcome and a count, whose levels have names that matplotlib would mangle."""
    rng = np.random.default_rng(0)
    w, x, z = rng.uniform(0, 6, (3, 240))
    group = rng.choice(["_low", r"$\bad$"], 240)
    return pd.DataFrame(
        {
            "w": w,
            "x": x,
            "z": z,
            "g": group,
            "day": np.datetime64("2020-01-01") + (w * 100).astype("timedelta64[D]"),
            "wait": (w * 24).astype("timedelta64[h]"),
            "y": np.sin(w) + x + (group == "_low") + rng.normal(0, 0.3, 240),
            "count": rng.poisson(np.exp(np.sin(w) + 0.2 * x)),
        }
    )


@pytest.fixture
def band_limits():
    def limits(band):
        """The least and greatest height of a filled band at each x."""
        heights = pd.DataFrame(band.get_paths()[0].vertices).groupby(0)[1]
        return np.array([heights.min(), heights.max()])

    return limits


@pytest.fixture
def legend_texts():
    return lambda ax: [text.get_text() for text in ax.get_legend().get_texts()]
