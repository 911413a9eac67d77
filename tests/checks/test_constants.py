"""P-values that depend on the tests' constants, so that none changes unnoticed.

They are this package's own results, not independent ones. After a change that is meant, rerun
benchmarks/checks.py and benchmarks/hard_checks.py before copying the new values here.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from sklearn_plm import DataDrivenScoreTest, ResidualIndependenceTest

EXACT = {"solver": "newton-cholesky", "tol": 1e-10}
LOGIT, COUNTS = LogisticRegression(C=1e12, **EXACT), PoissonRegressor(alpha=0, **EXACT)
EXPECTED = {
    "yes/no": [0.73668, 0.6495],
    "weights": [0.71897, 0.54671],
    "a ridge": [0.79146, 0.75161],
    "clusters": [0.67874, 0.65477],
    "many columns": [0.12691, 0.0062589],
    "many rows": [0.1221, 0.076136, 1, 0.78766],
    "counts": [0.30672, 0.48643],
    "spread counts": [0.50112, 0.18279],
    "skewed": [1.3147e-05, 0.044836, 0.65791, 0.42432],
    "few rows": [0.34294, 0.14386, 0.94895, 0.90708],
    "six rows": [0.41417, 0.13592, 0.30195, 0.60293],
    "a second curve, left": [1.2817e-09, 1.2558e-16, 0.31182, 0.66821],
    "a second curve, mended": [1.6261e-09, 1.4457e-16, 0.29937, 1],
    "a spline": [0.063551, 0.10351, 0.6134, 0.29152],
    "a fine spline": [0.17901, 0.70151, 1, 0.3253],
    "levels": [0.48173, 0.19185, 0.99382, 0.953],
    "many levels": [0.58845, 0.17756, 0.96941, 0.69142],
}


def cases():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4_500, 12))
    few, eta, noise = X[:200, :2], X[:, 0] + X[:, 1], rng.lognormal(size=4_500)
    events = eta + rng.logistic(size=4_500) > 1
    yield "yes/no", LOGIT, few, events[:200], {}
    yield "weights", LOGIT, few, events[:200], {"sample_weight": 2.0 - events[:200]}
    yield "a ridge", LogisticRegression(C=0.03, **EXACT), few, events[:200], {}
    yield "clusters", LOGIT, X[:1_500, :2], events[:1_500], {"groups": np.arange(1_500) % 1_200}
    yield "many columns", LOGIT, X[:200], events[:200], {}
    yield "many rows", LinearRegression(), X[:, :2], eta + noise, {}
    for name, shape in ("counts", 12), ("spread counts", 5):
        means = np.exp(eta[:200] / 2) * np.random.default_rng(1).gamma(shape, 1 / shape, 200)
        yield name, COUNTS, few, np.random.default_rng(2).poisson(means), {}
    for name, n, far in ("skewed", 200, 9), ("few rows", 50, 6):
        wide = np.vstack([few[: n - 1], [far, 0]])
        y = wide.sum(axis=1) + 0.1 * wide[:, 1] ** 2 + noise[:n] * np.exp(wide[:, 1] / 2)
        yield name, LinearRegression(), wide, y, {}
    yield "six rows", LinearRegression(), few[:6, :1], X[:6, 2], {}
    for name, bend in ("a second curve, left", 0.265), ("a second curve, mended", 0.3):
        yield name, LinearRegression(), few, eta[:200] + X[:200, 2] + few**2 @ [1, bend], {}
    for name, knots in ("a spline", 12), ("a fine spline", 30):
        spline = make_pipeline(SplineTransformer(knots, knots="quantile"), LinearRegression())
        yield name, spline, pd.DataFrame({"x": X[:600, 0]}), X[:600, 1], {}
    first = make_pipeline(make_column_transformer(("passthrough", ["x"])), LinearRegression())
    for name, n in ("levels", 200), ("many levels", 600):
        data = pd.DataFrame({"x": X[:n, 0], "g": pd.Categorical(np.arange(n) % 120)})
        yield name, first, data, X[:n, 0] + X[:n, 2], {}


def pvalues(model, X, y, extras):
    covariates = list(X) if hasattr(X, "columns") else None
    residual, score = (
        Test(model, covariates=covariates).fit(X, y, **extras)
        for Test in (ResidualIndependenceTest, DataDrivenScoreTest)
    )
    others = [score.table_["pvalue"].min(), *map(np.nanmean, score._findings.aspects.values())]
    return [residual.pvalue_, *others]


@pytest.mark.parametrize("case", list(cases()), ids=lambda case: case[0])
def test_the_pvalues_are_those_that_were_validated(case):
    assert_allclose(pvalues(*case[1:]), EXPECTED[case[0]], rtol=2e-4)
