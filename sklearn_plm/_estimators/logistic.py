"""The partially linear model for a yes/no outcome."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from sklearn_plm._estimators import state
from sklearn_plm._estimators.docstrings import documented
from sklearn_plm._estimators.partially_linear import PartiallyLinearModel
from sklearn_plm._inference.fit import Fit
from sklearn_plm._likelihoods import Binomial, ExponentialFamily
from sklearn_plm._numerics.options import check_option
from sklearn_plm._reports import tables
from sklearn_plm._typing import Array


@documented(
    """link : {"logit", "probit", "cloglog"}, default="logit"
        The link between the probability and the predictor."""
)
class PartiallyLinearLogisticRegressor(ClassifierMixin, PartiallyLinearModel):
    """Binary classifier with logit P = X'β + m(W), where the shape of m is unknown.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, sorted, as are the columns of `predict_proba`. Coefficients and effects are for
        the probability of the second, or of the later one if the outcome declares its categories.
    {attributes}

    Examples
    --------
    >>> from sklearn_plm import PartiallyLinearLogisticRegressor
    >>> from sklearn_plm.datasets import load_heart
    >>> model = PartiallyLinearLogisticRegressor("target ~ age + C(sex) + chol + s(thalach)")
    >>> odds = model.fit(load_heart()).odds_ratios()
    >>> round(float(odds.loc["C(sex)[T.1]", "odds_ratio"]), 1)
    5.3
    """

    __module__ = "sklearn_plm"
    score = PartiallyLinearModel.score
    link: str

    def __init__(
        self,
        formula: str | None = None,
        *,
        smooth_features: Any = None,
        namespace: dict[str, Any] | None = None,
        backend: str = "spline",
        link: str = "logit",
        partial_out: bool = True,
        bias_reduction: bool | str = "auto",
        n_basis: int | str = "auto",
        smoothing: Any = "reml",
        bandwidth: Any = "auto",
        kernel: str = "gaussian",
        degree: int = 1,
        adaptive_bandwidth: bool = False,
        missing: str = "raise",
        propensity: Any = None,
        auxiliary_features: Sequence[Any] | None = None,
        weight_type: str = "sampling",
        cov_type: str = "auto",
        max_iter: int = 100,
        tol: float = 0.01,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def decision_function(self, X: Any) -> Array:
        """Return the linear predictor: the log odds, under the logit link.

        Parameters
        ----------
        X : array or frame
            The covariates. A Dask collection gives a lazy Dask array.

        Returns
        -------
        ndarray of shape (n_samples,)
            Positive where the second of `classes_` is the more likely. To make that so, the
            predictor changes sign if the model is for the first, and is shifted by -log(log 2)
            under the cloglog link.
        """
        return self._fitted.for_each_row(X, partial(_decisions, self._event))

    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class.

        Parameters
        ----------
        X : array or frame
            The covariates. A Dask collection gives a lazy Dask array.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            With ``missing="drop"``, NaN for a row that lacks a covariate.
        """
        return self._fitted.for_each_row(X, partial(_probabilities, self._event))

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of the probability of each class.

        Parameters
        ----------
        X : array or frame
            The covariates. A Dask collection gives a lazy Dask array.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            With ``missing="drop"``, NaN for a row that lacks a covariate.
        """
        return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> Array:
        """Return the more likely class.

        Parameters
        ----------
        X : array or frame
            The covariates. A Dask collection gives a lazy Dask array.

        Returns
        -------
        ndarray of shape (n_samples,)
            With ``missing="drop"``, NaN for a row that lacks a covariate.
        """
        return self._fitted.for_each_row(X, partial(_labels, self.classes_, self._event))

    def odds_ratios(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """Return the odds ratio for one unit of each linear column.

        Parameters
        ----------
        confidence_level : float, default=0.95
            The coverage of the intervals.

        Returns
        -------
        DataFrame
            The columns ``odds_ratio, lower, upper, pvalue``, under the name of the class whose
            odds they are.
        """
        self._require_logit()
        table = tables.ratios(self.coef_table(confidence_level), "odds_ratio")
        return table.rename_axis(columns=self._fitted.facts.target)

    def smooth_odds_ratios(
        self,
        term: str,
        at: Any,
        reference: Any,
        confidence_level: float = 0.95,
        given: dict[Any, Any] | None = None,
    ) -> pd.DataFrame:
        """Return the odds ratios between values of a smooth covariate and a reference value.

        Parameters
        ----------
        term, at, reference, confidence_level, given
            As in `smooth_effect`.

        Returns
        -------
        DataFrame
            The covariates, then ``odds_ratio, lower, upper``.
        """
        self._require_logit()
        return self._smooth_ratios("odds_ratio", term, at, reference, confidence_level, given)

    @property
    def _event(self) -> int:
        """The position in `classes_` of the class that the model is for."""
        return int(self._fitted.facts.event == self.classes_[1])

    def _require_logit(self) -> None:
        if (link := self._fitted.fit.likelihood.link_name) != "logit":
            raise ValueError(
                f'Odds ratios need link="logit", and this model has link="{link}". Use '
                "compare or marginal_effects instead."
            )

    @property
    def _outcome_form(self) -> str:
        return "shares" if self.weight_type == "precision" else "counts"

    def _likelihood(self) -> ExponentialFamily:
        check_option("link", self.link, Binomial.links)
        return Binomial(self.link)

    def _publish(self, fit: Fit, classes: Any) -> None:
        super()._publish(fit, classes)
        self.classes_ = np.sort(classes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _decisions(event: int, fit: Fit, features: state.Features, size: int) -> Array:
    margins = state.predictor(fit, features, size) - fit.likelihood.link.forward(np.array(0.5))
    return margins if event else -margins


def _probabilities(event: int, fit: Fit, features: state.Features, size: int) -> Array:
    probabilities = np.empty((size, 2))
    probabilities[:, event] = mean = state.mean(fit, features, size)
    probabilities[:, 1 - event] = 1 - mean
    return probabilities


def _labels(classes: Array, event: int, fit: Fit, features: state.Features, size: int) -> Array:
    return classes[(_decisions(event, fit, features, size) > 0).astype(np.intp)]
