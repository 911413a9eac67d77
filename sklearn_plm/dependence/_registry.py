"""The statistics, by the names that the tests take."""

from collections.abc import Callable

from sklearn_plm.dependence._distance import distance_correlation, hsic
from sklearn_plm.dependence._hoeffding import hoeffding_d
from sklearn_plm.dependence._tau_star import tau_star

STATISTICS: dict[str, Callable[..., float]] = {
    "tau_star": tau_star,
    "dcor": distance_correlation,
    "hsic": hsic,
    "hoeffding": hoeffding_d,
}
