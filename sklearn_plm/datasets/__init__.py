"""The heart data, and generators for the simulation designs of the two source papers."""

from sklearn_plm.datasets._heart import load_heart
from sklearn_plm.datasets._linear import make_linear
from sklearn_plm.datasets._logistic import make_confounded, make_logistic
from sklearn_plm.datasets._missing import make_missing

__all__ = ["load_heart", "make_confounded", "make_linear", "make_logistic", "make_missing"]
