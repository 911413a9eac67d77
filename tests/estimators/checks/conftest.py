import numpy as np
import pytest

from sklearn_plm import (
    DataDrivenScoreTest,
    HomoscedasticLinearRegressor,
    PartiallyLinearLogisticRegressor,
    PartiallyLinearRegressor,
    ResidualIndependenceTest,
)
from sklearn_plm.datasets import make_logistic

FORMULA = "y ~ x1 + x2 + s(w)"


@pytest.fixture(params=[ResidualIndependenceTest, DataDrivenScoreTest])
def Test(request):
    return request.param


def _sample(family, n=300, seed=0, **options):
    """Return a true model of the family, and data."""
    rng = np.random.default_rng(seed)
    data = make_logistic(n, "base", rng)
    if family == "binomial":
        return PartiallyLinearLogisticRegressor(FORMULA, **options), data
    if family == "poisson":
        y = rng.poisson(np.exp(data["x1"] / 2 + data["w"]))
        return PartiallyLinearRegressor(FORMULA, family=family, **options), data.assign(y=y)
    y = rng.laplace(data["x1"] + data["w"])
    return HomoscedasticLinearRegressor("y ~ x1 + x2 + w", **options), data.assign(y=y)


@pytest.fixture
def sample():
    return _sample
