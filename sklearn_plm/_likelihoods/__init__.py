"""The laws that an outcome can follow, each in a file of its own."""

from sklearn_plm._likelihoods.binomial import Binomial
from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._likelihoods.gamma import Gamma
from sklearn_plm._likelihoods.gaussian import Gaussian
from sklearn_plm._likelihoods.negative_binomial import NegativeBinomial
from sklearn_plm._likelihoods.poisson import Poisson
from sklearn_plm._likelihoods.tweedie import Tweedie

__all__ = [
    "LIKELIHOODS",
    "Binomial",
    "ExponentialFamily",
    "Gamma",
    "Gaussian",
    "NegativeBinomial",
    "Poisson",
    "Tweedie",
]

LIKELIHOODS: dict[str, type[ExponentialFamily]] = {
    kind.name: kind for kind in (Binomial, Gaussian, Poisson, NegativeBinomial, Gamma, Tweedie)
}
