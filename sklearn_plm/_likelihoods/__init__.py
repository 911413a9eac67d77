"""The laws that an outcome can follow, each in a file of its own."""

from sklearn_plm._likelihoods.binomial import Binomial
from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._likelihoods.gaussian import Gaussian
from sklearn_plm._likelihoods.poisson import Poisson

LIKELIHOODS: dict[str, type[ExponentialFamily]] = {
    kind.name: kind for kind in (Binomial, Gaussian, Poisson)
}
