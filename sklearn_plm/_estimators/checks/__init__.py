"""The public tests of a model's fit."""

from sklearn_plm._estimators.checks.independence import ResidualIndependenceTest
from sklearn_plm._estimators.checks.score import DataDrivenScoreTest

__all__ = ["DataDrivenScoreTest", "ResidualIndependenceTest"]
