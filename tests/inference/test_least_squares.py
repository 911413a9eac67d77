from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_plm import HomoscedasticLinearRegressor as Linear
from sklearn_plm.datasets import make_linear

pytestmark = pytest.mark.usefixtures("strict")


def test_simple_regression_is_scipys(heart):
    expected = stats.linregress(heart.age, heart.thalach)
    model = Linear("thalach ~ age").fit(heart)
    table = model.coef_table()
    assert_allclose(table.coef, [expected.intercept, expected.slope])
    assert_allclose(table.se, [expected.intercept_stderr, expected.stderr])
    assert_allclose(table.pvalue["age"], expected.pvalue)
    assert_allclose(model.score(heart), expected.rvalue**2)
    residuals = model.residuals(heart)
    assert_allclose(model.aic_, 6 - 2 * stats.norm.logpdf(residuals, 0, residuals.std()).sum())


def exact_inverse(matrix):
    size = len(matrix)
    rows = np.c_[matrix, np.eye(size, dtype=int).astype(object)]
    for i in range(size):
        rows[i] = rows[i] / rows[i, i]
        for j in set(range(size)) - {i}:
            rows[j] = rows[j] - rows[j, i] * rows[i]
    return rows[:, size:]


def test_ill_conditioned_polynomial_against_rational_arithmetic():
    rng = np.random.default_rng(0)
    X = np.vander(rng.uniform(-9, -3, 80), 11, increasing=True)
    y = np.tanh(X[:, 1] + 6) + 0.003 * rng.normal(size=80)
    design, outcome = (np.vectorize(Fraction)(each) for each in (X, y))
    inverse = exact_inverse(design.T @ design)
    coef = inverse @ (design.T @ outcome)
    scale = float(sum((outcome - design @ coef) ** 2)) / 69
    model = Linear().fit(X[:, 1:], y)
    table = model.coef_table()
    assert (abs(table.coef - coef.astype(float)) < 1e-6 * table.se).all()
    assert_allclose(
        model.coef_table().se, np.sqrt(scale * np.diag(inverse).astype(float)), rtol=1e-6
    )
    leverages = (design @ inverse * design).sum(1).astype(float)
    for kind, extra in ("mean", 0), ("prediction", 1):
        band = model.predict_interval(X[:, 1:], kind=kind)
        margin = stats.t.ppf(0.975, 69) * np.sqrt(scale * (leverages + extra))
        assert_allclose(band.upper - band["mean"], margin, rtol=1e-5)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weight_type", ["sampling", "frequency", "precision"])
def test_weights_by_their_formulas(heart, weight_type, fit_intercept):
    weights = np.random.default_rng(0).integers(1, 5, 303)
    X, y = heart[["age", "sex"]].to_numpy(), heart.thalach.to_numpy()
    design = np.c_[np.ones(303), X] if fit_intercept else X
    bread = np.linalg.inv(design.T * weights @ design)
    coef = bread @ (design.T * weights) @ y
    residuals = y - design @ coef
    left = np.eye(303) - design @ bread @ design.T * weights
    scores = design.T * weights * residuals / np.linalg.norm(left, axis=1)
    covariance = {
        "sampling": bread @ scores @ scores.T @ bread,
        "frequency": bread * (weights @ residuals**2) / (weights.sum() - len(coef)),
        "precision": bread * (weights @ residuals**2) / (303 - len(coef)),
    }[weight_type]
    model = Linear(weight_type=weight_type, fit_intercept=fit_intercept).fit(X, y, weights)
    assert_allclose(model.coef_table().coef, coef)
    assert_allclose(model.coef_table().se, np.sqrt(np.diag(covariance)))


def test_many_chunks_and_a_wide_factor():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": rng.integers(0, 15, 50_000), "x": rng.normal(size=50_000)})
    data["y"] = data.g + data.x + rng.normal(size=50_000)
    design = np.c_[np.ones(50_000), np.eye(15)[data.g, 1:], data.x]
    table = Linear("y ~ C(g) + x + offset(x)").fit(data).coef_table()
    assert_allclose(table.coef, np.linalg.lstsq(design, data.y - data.x)[0], atol=1e-9)


def test_adaptive_method_beats_least_squares_on_skewed_errors():
    samples = [make_linear(300, "lognormal", random_state=seed) for seed in range(15)]
    errors = [
        [Linear("y ~ x", method=m).fit(d).coef_[0] - 2 for d in samples]
        for m in ("ols", "adaptive")
    ]
    assert np.var(errors[1]) < 0.3 * np.var(errors[0])


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"method": "adaptive"}, {"sample_weight": 1 + np.arange(303) % 5}, 'use method="ols"'),
        ({"weight_type": "precision", "missing": "ipw"}, {}, "does not mix"),
        ({"formula": "thalach ~ s(age)"}, {}, "PartiallyLinearRegressor"),
        ({"formula": "thalach ~ 0"}, {}, "no terms"),
    ],
)
def test_refusals(heart, options, arguments, message):
    with pytest.raises(ValueError, match=message):
        Linear(**{"formula": "thalach ~ age", **options}).fit(heart, **arguments)


def test_prediction_precision_must_be_positive(heart):
    with pytest.raises(ValueError, match="precision must be positive"):
        Linear("thalach ~ age").fit(heart).predict_interval(heart, kind="prediction", precision=0)
