import numpy as np
import pytest
from scipy import integrate, stats

from sklearn_plm.datasets import make_confounded, make_linear, make_logistic, make_missing


def test_heart_matches_its_published_description(heart):
    assert heart.shape == (303, 14)
    assert (heart.target.sum(), heart.sex.sum()) == (139, 206)
    assert heart.isna().sum().pipe(lambda counts: counts[counts > 0]).to_dict() == {
        "ca": 4,
        "thal": 2,
    }


@pytest.mark.parametrize(
    "design",
    [
        "base",
        "rare",
        "quad",
        "wave",
        "x1x2",
        "x1w",
        "scale",
        "cloglog",
        "flip",
        "I",
        "II",
        "III",
        "IV",
        "table1",
        "speed",
    ],
)
def test_outcomes_follow_their_probabilities(design):
    data = make_logistic(20_000, design, 0)
    assert abs((data.y - data.p).sum()) < 4 * np.sqrt((data.p * (1 - data.p)).sum())
    assert data.equals(make_logistic(20_000, design, 0))


@pytest.mark.parametrize(("design", "rho"), [("II", 0.3), ("III", 0.6)])
def test_latent_models_are_the_papers(design, rho):
    data = make_logistic(100_000, design, 0)
    error = rho * data.w + np.sqrt(1 - rho**2) * np.random.default_rng(1).normal(size=len(data))
    y = data.x1 - data.x2 + 2 * (data.w - 0.5) ** 2 + 0.5 * error > 0
    assert np.mean((y - data.p) ** 2) == pytest.approx(np.mean(data.p * (1 - data.p)), abs=0.002)


def test_confounding_has_the_stated_noise():
    data = make_confounded(20_000, 6, 0.4, 0.5, 0)
    assert np.std(data.x1 - np.sin(6 * np.pi * data.w)) == pytest.approx(0.4, rel=0.02)


@pytest.mark.parametrize(
    ("mechanism", "rate", "expected"),
    [("mcar", None, 0.3), ("mar", None, 0.56), ("auxiliary", 0.2, 0.2)],
)
def test_missing_rates(mechanism, rate, expected):
    data = make_missing(make_logistic(20_000, "base", 0), mechanism, rate, 0)
    assert data.y.isna().mean() == pytest.approx(expected, abs=0.015)
    with pytest.raises(ValueError, match="rate"):
        make_missing(data, mechanism, 30)


@pytest.mark.parametrize(
    ("errors", "parameter", "variance"),
    [
        ("gaussian", 0.25, 0.0625),
        ("laplace", 4, 0.125),
        ("mixture", 0.8, 4.048),
        ("t", 10, 1.25),
        ("lognormal", 0.5, stats.lognorm.var(0.5)),
    ],
)
def test_error_laws_have_the_published_variances(errors, parameter, variance):
    data = make_linear(100_000, errors, parameter, random_state=0)
    assert np.mean((data.y - 1 - 2 * data.x) ** 2) == pytest.approx(variance, rel=0.03)


@pytest.mark.parametrize(
    ("departure", "shape", "square"),
    [
        ("r1", 8, 0.5),
        ("r2", 8, 1),
        ("r4", 0.3, 0.7**3 / 3),
        ("r5", 7, integrate.quad(lambda u: np.arctan(7 * u) ** 2, 0, 1)[0]),
    ],
)
def test_departures_have_their_norms(departure, shape, square):
    data = make_linear(100_000, "gaussian", 0, departure, shape, 1, 0)
    assert np.mean((data.y - 1 - 2 * data.x) ** 2) == pytest.approx(square, rel=0.03)
