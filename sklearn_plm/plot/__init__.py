"""Pictures of fitted models and tests. Drawing needs matplotlib; importing does not."""

from sklearn_plm.plot._check import CheckDisplay
from sklearn_plm.plot._coefficient import CoefficientDisplay
from sklearn_plm.plot._residual import ResidualDisplay
from sklearn_plm.plot._smooth import SmoothDisplay

__all__ = ["CheckDisplay", "CoefficientDisplay", "ResidualDisplay", "SmoothDisplay"]
