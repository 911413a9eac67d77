"""Partially linear models and model checks, as scikit-learn estimators."""

from sklearn_plm._estimators.checks import DataDrivenScoreTest, ResidualIndependenceTest
from sklearn_plm._estimators.cox import PartiallyLinearCoxRegressor
from sklearn_plm._estimators.linear import HomoscedasticLinearRegressor
from sklearn_plm._estimators.logistic import PartiallyLinearLogisticRegressor
from sklearn_plm._estimators.regressor import PartiallyLinearRegressor

__version__ = "0.2.0"
__all__ = [
    "DataDrivenScoreTest",
    "HomoscedasticLinearRegressor",
    "PartiallyLinearCoxRegressor",
    "PartiallyLinearLogisticRegressor",
    "PartiallyLinearRegressor",
    "ResidualIndependenceTest",
]
