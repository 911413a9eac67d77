"""The linear model with errors independent of the covariates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sklearn_plm._estimators.recipe import MODELLED, Recipe
from sklearn_plm._estimators.reporting import RegressionModel
from sklearn_plm._formula.terms import Terms, terms_of_columns
from sklearn_plm._inference.fit import Fit
from sklearn_plm._inference.least_squares import GAUSSIAN, least_squares
from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._numerics.options import check_flag, check_option
from sklearn_plm._numerics.partitions import InMemory
from sklearn_plm._reports.facts import Facts
from sklearn_plm._solver.sample import Sample
from sklearn_plm._tables.table import Table
from sklearn_plm._terms.layout import Layout


class HomoscedasticLinearRegressor(RegressionModel):
    """Linear model y = β'v(X) + ε, with ε independent of X and of unknown law.

    Parameters
    ----------
    formula : str, optional
        A patsy formula for v, which may hold ``offset()``. By default v is the columns of X.
        A formula is Python code, so use only trusted ones.
    namespace : dict, optional
        Your own values and functions, by the names that the formula uses for them.
    fit_intercept : bool, default=True
        Whether v holds a constant. A formula can also remove it, with ``- 1``.
    method : {"ols", "adaptive"}, default="ols"
        Least squares, or the efficient-score estimator, which learns the errors' law. That is
        as precise under Gaussian errors, and more so under heavy-tailed or skewed ones.
    missing : {"raise", "drop", "ipw", "aipw", "impute", "multiple", "indicator"}, default="raise"
        What to do about missing outcomes. "drop" and "multiple", which is multiple imputation,
        also accept missing covariates. So does "indicator", for prediction: it gives each column's
        gaps a term of their own, and drops the rows that lack the outcome.
    n_imputations : int, default=20
        With ``missing="multiple"``, the number of completed tables to fit and pool.
    propensity : str or classifier, optional
        The model for whether an outcome is observed: a right-hand formula, or a classifier to
        cross-fit. By default it is a logistic model on this model's covariates.
    auxiliary_features : list, optional
        Names or positions of further columns for the propensity and imputation models alone.
    weight_type : {"sampling", "frequency", "precision"}, default="sampling"
        Whether weights are inverse probabilities, counts of identical rows, or inverse variances.
    cov_type : {"auto", "model", "sandwich", "cr1"}, default="auto"
        "auto" is the sandwich under uneven sampling weights, groups or modelled missing outcomes.
        "cr1" is the sandwich of Stata and statsmodels, which is too narrow with uneven groups.
    random_state : int or RandomState, optional
        Seeds the adaptive method's errors and a propensity classifier's folds. None acts as 0.

    Attributes
    ----------
    coef_ : ndarray of shape (n_columns,)
        The coefficients, in the order of `coef_table`.
    intercept_ : float
        The intercept, or zero.
    scale_ : float
        The variance of the errors, at weight one under precision weights.
    edf_, deviance_, aic_ : float
        The rank of the design, the residual sum of squares, and Akaike's criterion.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if they have any.

    Examples
    --------
    >>> from sklearn_plm import HomoscedasticLinearRegressor
    >>> from sklearn_plm.datasets import load_heart
    >>> model = HomoscedasticLinearRegressor("thalach ~ age").fit(load_heart())
    >>> model.coef_.round(1)
    array([-1.])
    """

    __module__ = "sklearn_plm"
    _IS_HOMOSCEDASTIC = True
    fit_intercept: bool
    method: str

    def __init__(
        self,
        formula: str | None = None,
        *,
        namespace: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        method: str = "ols",
        missing: str = "raise",
        n_imputations: int = 20,
        propensity: Any = None,
        auxiliary_features: Sequence[Any] | None = None,
        weight_type: str = "sampling",
        cov_type: str = "auto",
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def predict_interval(
        self, X: Any, confidence_level: float = 0.95, kind: str = "mean", precision: Any = 1.0
    ) -> pd.DataFrame:
        """Return the expected outcome, with an interval for it or for a new observation.

        Parameters
        ----------
        X : array or frame
            The covariates.
        confidence_level : float, default=0.95
            The coverage of the intervals.
        kind : {"mean", "prediction"}, default="mean"
            A prediction interval adds the error of a new observation, taken to be Gaussian.
        precision : float or array-like, default=1.0
            The new observations' precision weights.

        Returns
        -------
        DataFrame
            The columns ``mean, lower, upper``.
        """
        check_option("kind", kind, ("mean", "prediction"))
        if not ((precisions := np.asarray(precision, float)) > 0).all():
            raise ValueError(f"precision must be positive; got {precisions.min()}.")
        noise = self._fitted.fit.scale / precisions if kind == "prediction" else 0.0
        return self._interval(X, confidence_level, noise)

    def _check_parameters(self, groups: Any) -> None:
        super()._check_parameters(groups)
        check_flag("fit_intercept", self.fit_intercept)
        check_option("method", self.method, ("ols", "adaptive"))
        if self.weight_type == "precision" and self.missing in MODELLED:
            raise ValueError(
                f'missing="{self.missing}" reweights the sample, which does not mix with '
                'weight_type="precision". Use missing="drop".'
            )

    def _likelihood(self) -> ExponentialFamily:
        return GAUSSIAN

    def _method(self) -> str:
        return "least squares" if self.method == "ols" else "adaptive efficient score"

    def _terms_of_columns(self, table: Table, left_out: Sequence[str]) -> Terms:
        return self._check_terms(terms_of_columns(table, (), left_out))

    def _check_terms(self, terms: Terms) -> Terms:
        if terms.random:
            raise ValueError(
                f"This model cannot hold {terms.random[0].label}. Use PartiallyLinearRegressor."
            )
        if terms.smooths:
            raise ValueError(
                f"A linear model cannot hold {terms.smooths[0].request.label}. Use "
                "PartiallyLinearRegressor, or a fixed basis such as cr(w, df=5)."
            )
        return terms if self.fit_intercept else replace(terms, has_intercept=False)

    def _estimate(self, sample: Sample, layout: Layout, facts: Facts, recipe: Recipe) -> Fit:
        rng = None
        if self.method == "adaptive":
            is_one_law = not (sample.is_uneven or sample.has_stand_ins) and (
                facts.cov_type == "model" or sample.n_groups
            )
            if not is_one_law or not isinstance(sample.rows, InMemory):
                raise ValueError(
                    'method="adaptive" needs rows in memory whose errors share one law. With '
                    "sampling weights, modelled missing outcomes, the sandwich without groups, "
                    'or Dask, use method="ols".'
                )
            rng = np.random.default_rng(recipe.seed)
        has_precisions = self.weight_type == "precision"
        return least_squares(sample, layout, facts.cov_type, has_precisions, rng)
