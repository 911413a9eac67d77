"""How the cosines of a discrete outcome's quantile move with it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from sklearn_plm._checks.residuals.likelihood import slopes
from sklearn_plm._likelihoods import Binomial, NegativeBinomial, Poisson
from sklearn_plm._numerics.rows import Rows

ONE_ROW = Rows({}, np.zeros(1), np.ones(1))


def mean_cosine(order, lower, upper):
    area, _ = integrate.quad(lambda t: np.sqrt(2) * np.cos(order * np.pi * t), lower, upper)
    return area / (upper - lower)


@pytest.mark.parametrize("p", [0.01, 0.5, 0.8])
def test_binary_slopes_are_the_contrast_between_the_outcomes(p):
    expected = [mean_cosine(b, 0, 1 - p) - mean_cosine(b, 1 - p, 1) for b in (1, 2, 3)]
    assert_allclose(slopes(Binomial("logit"), ONE_ROW, np.array([p]))[:, 0], expected, atol=1e-12)


@pytest.mark.parametrize("mean", [0.01, 2.0, 30.0])
@pytest.mark.parametrize("family", [Poisson("log"), NegativeBinomial("log", 3)], ids=repr)
def test_count_slopes_are_regressions_on_the_count(family, mean):
    law = stats.nbinom(3, 3 / (3 + mean)) if family.shape else stats.poisson(mean)
    y = np.arange(law.ppf(1e-9), law.ppf(1 - 1e-9) + 1)
    cosines = [[-mean_cosine(b, law.cdf(k - 1), law.cdf(k)) for k in y] for b in (1, 2, 3)]
    expected = np.array(cosines) @ (law.pmf(y) * (y - mean)) / law.var()
    assert_allclose(slopes(family, ONE_ROW, np.array([mean]))[:, 0], expected, atol=2e-3)
