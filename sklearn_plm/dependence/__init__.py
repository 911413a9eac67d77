"""Measures and tests of dependence of any shape, with ties and weights."""

from sklearn_plm.dependence._distance import distance_correlation, hsic
from sklearn_plm.dependence._hoeffding import hoeffding_d
from sklearn_plm.dependence._tau_star import tau_star

__all__ = ["distance_correlation", "hoeffding_d", "hsic", "tau_star"]
