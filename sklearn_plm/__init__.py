"""Partially linear models and model checks, as scikit-learn estimators."""

from sklearn_plm._checks import DataDrivenScoreTest, ResidualIndependenceTest
from sklearn_plm._models.linear import HomoscedasticLinearRegressor
from sklearn_plm._models.logistic import PartiallyLinearLogisticRegressor
from sklearn_plm._models.regressor import PartiallyLinearRegressor

__version__ = "0.1.0"
__all__ = [
    "DataDrivenScoreTest",
    "HomoscedasticLinearRegressor",
    "PartiallyLinearLogisticRegressor",
    "PartiallyLinearRegressor",
    "ResidualIndependenceTest",
]
