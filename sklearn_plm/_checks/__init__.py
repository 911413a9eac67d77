"""The public tests of a model's fit."""

from sklearn_plm._checks.independence import ResidualIndependenceTest
from sklearn_plm._checks.score import DataDrivenScoreTest

__all__ = ["DataDrivenScoreTest", "ResidualIndependenceTest"]
