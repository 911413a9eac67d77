"""Measures and tests of dependence of any shape, with ties and weights."""

from sklearn_plm.dependence._distance import distance_correlation, hsic
from sklearn_plm.dependence._hoeffding import hoeffding_d
from sklearn_plm.dependence._independence import independence_test
from sklearn_plm.dependence._power import tau_star_power, tau_star_sample_size
from sklearn_plm.dependence._result import IndependenceResult
from sklearn_plm.dependence._tau_star import tau_star

__all__ = [
    "IndependenceResult",
    "distance_correlation",
    "hoeffding_d",
    "hsic",
    "independence_test",
    "tau_star",
    "tau_star_power",
    "tau_star_sample_size",
]
