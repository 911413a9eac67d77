"""Tables, intervals and residuals that every fitted model offers."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from sklearn_plm._data.chunks import check_weights, read_weights
from sklearn_plm._estimators import state
from sklearn_plm._estimators.questions import AnsweringModel
from sklearn_plm._inference.contrasts import Contrasts, limits_of
from sklearn_plm._inference.fit import Fit
from sklearn_plm._likelihoods.categorical import Categorical
from sklearn_plm._numerics.options import check_between, check_option
from sklearn_plm._reports import tables
from sklearn_plm._reports.answers import warn_of_gaps
from sklearn_plm._reports.model_summary import summarise
from sklearn_plm._reports.summary import Summary
from sklearn_plm._tables.table import as_frame, check_index, is_dask
from sklearn_plm._terms.random import errors_with
from sklearn_plm._typing import Array


class ReportingModel(AnsweringModel):
    """Inference on a fitted model."""

    def coef_table(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """Return the intercept and the linear coefficients, with tests and intervals.

        Parameters
        ----------
        confidence_level : float, default=0.95
            The coverage of the intervals.

        Returns
        -------
        DataFrame
            The columns ``coef, se, statistic, pvalue, lower, upper``. A collinear column's row is
            NaN, and a separated column's interval reaches to its profile limits, or is infinite
            without Firth's adjustment.
        """
        table = tables.coefficients(self._fitted.fit, confidence_level)
        table.columns.name = self._state.facts.caption()
        return table

    def predict_interval(self, X: Any, confidence_level: float = 0.95) -> pd.DataFrame:
        """Return the expected outcome of each row, with a confidence interval.

        Parameters
        ----------
        X : array or frame
            The covariates.
        confidence_level : float, default=0.95
            The coverage of the intervals.

        Returns
        -------
        DataFrame
            The columns ``mean, lower, upper``. A row that the data do not determine, such as one
            at a level that had no rows, is NaN, and a warning gives the cause.
        """
        return self._interval(X, confidence_level, 0.0)

    def _interval(self, X: Any, confidence_level: float, noise: Array | float) -> pd.DataFrame:
        fit = self._fitted.fit
        check_between("confidence_level", confidence_level, 0, 1)
        parts = np.asarray(self._state.for_each_row(X, _predictor_and_uncertainty))
        estimate, shift, error, dof = parts.T
        is_known = ~np.isnan(estimate)
        warn_of_gaps(fit, self._state.facts, "rows", estimate[is_known], error[is_known])
        # A new row's noise has all the residuals' degrees of freedom (Welch).
        variance = error**2 + noise
        if np.any(noise) and fit.support:
            dof = np.minimum(variance**2 / (error**4 / dof + noise**2 / fit.dof), fit.dof)
        margin = tables.critical_value(confidence_level, dof if fit.support else fit.dof)
        lower, upper = limits_of(estimate, shift, margin * np.sqrt(variance))
        limits = {"mean": estimate, "lower": lower, "upper": upper}
        return pd.DataFrame(
            {name: fit.link.mean(values) for name, values in limits.items()},
            X.index if isinstance(X, pd.DataFrame) else None,
        )

    def residuals(
        self, X: Any, y: Any = None, kind: str = "response", sample_weight: Any = None
    ) -> Array:
        """Return a residual for each row; NaN where the outcome is missing.

        Parameters
        ----------
        X : array or frame
            The covariates.
        y : array-like, optional
            The outcome, unless the formula finds it in `X`.
        kind : {"response", "pearson", "deviance", "quantile"}, default="response"
            Quantile residuals (Dunn and Smyth) are standard normal under a true model. For a
            discrete outcome they are drawn at random, seeded by ``random_state``. In Cox's model
            a row's mean is its cumulative hazard, so "response" is the martingale residual.
        sample_weight : array-like, optional
            The rows' weights. Only precision weights change a residual.

        Returns
        -------
        ndarray of shape (n_samples,)
            The residuals. With three or more classes, "response" and "pearson" have a column for
            each of ``classes_``, and the others follow the order of the tables.
        """
        check_option("kind", kind, ("response", "pearson", "deviance", "quantile"))
        outcome, mean = self._outcome_and_mean(X, y)
        fit = self._state.fit
        draws = np.random.default_rng([self._seed(), 1]).random(len(mean))
        if isinstance(fit.likelihood, Categorical):
            each = fit.likelihood.residuals(kind, outcome, mean.T, draws)
            return each[self._classes.argsort()].T if each.ndim > 1 else each  # type: ignore[union-attr]
        if kind == "response":
            return outcome - mean
        precisions = self._precisions(X, y, sample_weight)
        law = fit.family if precisions is None else fit.family.at(precisions)
        if kind == "pearson":
            return (outcome - mean) / np.sqrt(law.variance(mean))
        if kind == "deviance":
            return np.sign(outcome - mean) * np.sqrt(law.deviance(outcome, mean))
        return law.quantile_residuals(outcome, mean, fit.family.known_scale or fit.scale, draws)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor, on observed outcomes.

        Parameters
        ----------
        X : array or frame
            The covariates.
        y : array-like, optional
            The outcome, unless the formula finds it in `X`.
        sample_weight : array-like, optional
            The rows' weights.

        Returns
        -------
        float
            The score.
        """
        check_index(X=X, y=y, sample_weight=sample_weight)
        outcome, mean = self._outcome_and_forecast(X, y)
        if mean.ndim > 1:  # count the likeliest class as a yes, and any other as a no
            is_right = np.where(np.isnan(outcome), np.nan, outcome == mean.argmax(1))
            outcome, mean = is_right, mean.sum(1)
        known = ~np.isnan(outcome + mean)
        if not known.any():
            raise ValueError("No row has an observed outcome to score.")
        given = 1.0 if sample_weight is None else sample_weight
        weights = check_weights(read_weights(given, len(known))[known])
        if hasattr(self, "classes_"):
            if (trials := self._outcome_and_trials(X, y)[1]) is not None:
                weights = weights * trials[known]
            shares_right = np.where(mean > 0.5, outcome, 1 - outcome)
            return float(np.average(shares_right[known], weights=weights))
        return float(r2_score(outcome[known], mean[known], sample_weight=weights))

    def summary(self, confidence_level: float = 0.95) -> Summary:
        """Return the estimates, and what needs attention in words.

        Parameters
        ----------
        confidence_level : float, default=0.95
            The coverage of the intervals.

        Returns
        -------
        Summary
            It prints as text, and shows as HTML in a notebook.
        """
        return summarise(self._fitted.fit, self._state.facts, confidence_level)

    def _outcome_and_forecast(self, X: Any, y: Any) -> tuple[Array, Array]:
        """Return the outcome beside a mean that owes nothing to it."""
        return self._outcome_and_mean(X, y)

    def _outcome_and_mean(self, X: Any, y: Any) -> tuple[Array, Array]:
        fitted = self._fitted
        if is_dask(X):
            raise ValueError("Scores and residuals need X in memory. On Dask, use predict.")
        X = as_frame(X)
        return self._coded_outcome(X, y), fitted.for_each_row(X, state.mean)


class RegressionModel(RegressorMixin, ReportingModel):
    """Predicts the mean, and reports the scale."""

    score = ReportingModel.score

    def predict(self, X: Any) -> Array:
        """Return the expected outcome.

        Parameters
        ----------
        X : array or frame
            The covariates. A Dask collection gives a lazy Dask array.

        Returns
        -------
        ndarray of shape (n_samples,)
            With ``missing="drop"``, NaN for a row that lacks a covariate.
        """
        return self._fitted.for_each_row(X, state.mean)

    def _publish(self, fit: Fit, classes: Any) -> None:
        super()._publish(fit, classes)
        self.scale_ = float(fit.scale)
        for name, value in fit.likelihood.reported_shape.items():
            setattr(self, f"{name}_", float(value))


def _predictor_and_uncertainty(fit: Fit, features: state.Features, size: int) -> Array:
    """Return columns of the linear predictor, and of its shift, error and degrees of freedom."""
    estimate, gradients = fit.linearised(features, size)
    rows = Contrasts(fit, gradients)
    if len(fit.aliasing.combinations):
        estimate[~rows.is_estimable] = np.nan
    errors = errors_with(fit.layout.random, features, rows.errors)
    return np.column_stack([estimate, rows.shifts, errors, rows.dof])
