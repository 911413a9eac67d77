"""The partially linear model for a yes/no outcome, or for more classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from sklearn_plm._estimators import state
from sklearn_plm._estimators.class_weights import with_class_weights
from sklearn_plm._estimators.classes import (
    for_each_class,
    for_each_predictor,
    with_classes,
)
from sklearn_plm._estimators.docstrings import documented
from sklearn_plm._estimators.partially_linear import PartiallyLinearModel
from sklearn_plm._estimators.recipe import Prepared, Recipe
from sklearn_plm._estimators.sets import chances_given_cases, chances_of_one_case, in_memory
from sklearn_plm._inference.fit import Fit
from sklearn_plm._likelihoods import Binomial, ExponentialFamily
from sklearn_plm._likelihoods.matched import Matched
from sklearn_plm._numerics.options import check_flag, check_option
from sklearn_plm._tables.table import Table
from sklearn_plm._typing import Array


@documented(
    """link : {"logit", "probit", "cloglog"}, default="logit"
        The link between the probability and the predictor. Three or more classes with no order
        need "logit".
    ordinal : bool, default=False
        Whether three or more classes run from low to high. If so, one predictor gives the odds of
        being above each cut point, so a positive slope means higher classes. If not, each class
        has its own log odds against the first. Text labels must come as an ordered categorical.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows, as in scikit-learn. The probabilities are then
        those of a population with that mix of classes."""
)
class PartiallyLinearLogisticRegressor(ClassifierMixin, PartiallyLinearModel):
    """Classifier with logit P = X'β + m(W), where the shape of m is unknown.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted, as are the columns of `predict_proba`. Tables follow the order that the
        outcome declares, if it does. With two classes they are for the later one. With more and no
        order, they are indexed by ``(class, term)``, and `coef_` and `intercept_` have a row for
        each class but the first.
    cut_points_ : ndarray of shape (n_classes - 1,)
        With ``ordinal=True``, where the predictor makes the classes above as likely as those below,
        under a symmetric link. They take the place of the intercept.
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
    predict_interval = for_each_class(PartiallyLinearModel.predict_interval)
    marginal_effects = for_each_class(PartiallyLinearModel.marginal_effects, "term")
    adjusted_means = for_each_class(PartiallyLinearModel.adjusted_means)
    compare = for_each_class(PartiallyLinearModel.compare)
    predict_terms = for_each_predictor(PartiallyLinearModel.predict_terms)
    smooth_effect = for_each_predictor(PartiallyLinearModel.smooth_effect)
    link: str
    ordinal: bool
    class_weight: dict[Any, float] | str | None

    def __init__(
        self,
        formula: str | None = None,
        *,
        smooth_features: Any = None,
        namespace: dict[str, Any] | None = None,
        backend: str = "spline",
        link: str = "logit",
        ordinal: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        shrinkage: bool = False,
        partial_out: bool = True,
        bias_reduction: bool | str = "auto",
        n_basis: int | str = "auto",
        smoothing: Any = "reml",
        bandwidth: Any = "auto",
        kernel: str = "gaussian",
        degree: int = 1,
        adaptive_bandwidth: bool = False,
        missing: str = "raise",
        n_imputations: int = 20,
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
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            Positive where the second of `classes_` is the more likely. To make that so, the
            predictor changes sign if the model is for the first, and is shifted by -log(log 2)
            under the cloglog link. With more classes, the log odds of each against the first.
        """
        return self._fitted.for_each_row(X, partial(_decisions, self._codes))

    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class.

        With ``matched()``, it is that of being the one case in the row's set among those of `X`.

        Parameters
        ----------
        X : array or frame
            The covariates. A Dask collection gives a lazy Dask array.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            With ``missing="drop"``, NaN for a row that lacks a covariate.
        """
        if self._is_matched:
            chances = chances_of_one_case(self._fitted, X)
            return np.column_stack([1 - chances, chances])[:, self._codes]
        return self._fitted.for_each_row(X, partial(_probabilities, self._codes))

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of the probability of each class.

        Parameters
        ----------
        X : array or frame
            The covariates. A Dask collection gives a lazy Dask array.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            With ``missing="drop"``, NaN for a row that lacks a covariate.
        """
        return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> Array:
        """Return the most likely class.

        Parameters
        ----------
        X : array or frame
            The covariates. A Dask collection gives a lazy Dask array.

        Returns
        -------
        ndarray of shape (n_samples,)
            With ``missing="drop"``, NaN for a row that lacks a covariate.
        """
        if self._is_matched:
            chances = self.predict_proba(X)[:, 1]
            labels, gaps = self.classes_[1 * (chances > 0.5)], np.isnan(chances)
            kind = float if labels.dtype.kind in "fiu" else object
            return np.where(gaps, np.nan, labels.astype(kind)) if gaps.any() else labels
        return self._fitted.for_each_row(X, partial(_labels, self.classes_, self._codes))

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
        return self._ratios("odds_ratio", confidence_level)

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
    def _codes(self) -> list[int]:
        """The code of each of `classes_`."""
        return self._classes.argsort().tolist()  # type: ignore[union-attr]

    @property
    def _is_matched(self) -> bool:
        return isinstance(self._fitted.fit.likelihood, Matched)

    def _outcome_and_mean(self, X: Any, y: Any) -> tuple[Array, Array]:
        if not self._is_matched:
            return super()._outcome_and_mean(X, y)
        outcome = self._coded_outcome(X := in_memory(X, Matched()), y)
        return outcome, chances_given_cases(self._fitted, X, outcome)

    def _outcome_and_forecast(self, X: Any, y: Any) -> tuple[Array, Array]:
        if not self._is_matched:
            return super()._outcome_and_forecast(X, y)
        X = in_memory(X, Matched())  # the count of a set's cases would give the outcomes away
        return self._coded_outcome(X, y), chances_of_one_case(self._fitted, X)

    def _recipe(self, table: Table) -> Recipe:
        recipe = super()._recipe(table)
        if not recipe.terms.sets:
            return recipe
        if self.link != "logit" and recipe.terms.sets[0][0] == "matched":
            raise ValueError(f'matched() needs link="logit"; got link={self.link!r}.')
        return replace(recipe, likelihood=Matched())

    def _require_logit(self) -> None:
        if (link := self._fitted.fit.likelihood.link.name) != "logit":
            raise ValueError(
                f'Odds ratios need link="logit", and this model has link="{link}". Use '
                "compare or marginal_effects instead."
            )

    @property
    def _outcome_form(self) -> str:
        return "shares" if self.weight_type == "precision" else "counts"

    def _likelihood(self) -> ExponentialFamily:
        check_option("link", self.link, Binomial.links)
        check_flag("ordinal", self.ordinal)
        return Binomial(self.link)

    def _reweighted(self, prepared: Prepared, recipe: Recipe) -> Prepared:
        if self.class_weight is None:
            return prepared
        return with_class_weights(prepared, recipe, self.class_weight)

    def _settled(self, recipe: Recipe, prepared: Prepared) -> Recipe:
        return super()._settled(with_classes(recipe, prepared, bool(self.ordinal)), prepared)

    def _publish(self, fit: Fit, classes: Any) -> None:
        super()._publish(fit, classes)
        self.classes_ = np.sort(classes)
        if (count := fit.likelihood.n_predictors) > 1:
            table = fit.coef.reshape(count, -1).copy()
            self.intercept_, self.coef_ = table[:, 0], table[:, 1:]
        elif fit.likelihood.n_parameters:
            self.cut_points_ = np.delete(fit.coef, fit.slopes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        has_law = self.link == "logit" or bool(self.ordinal)
        tags.classifier_tags.multi_class = has_law and self.weight_type != "precision"
        tags.classifier_tags.poor_score = bool(self.ordinal)  # on classes that have no order
        return tags


def _decisions(codes: list[int], fit: Fit, features: state.Features, size: int) -> Array:
    if len(codes) > 2:
        logs = np.log(state.mean(fit, features, size))
        return logs[:, codes] - logs[:, :1]
    margins = state.predictor(fit, features, size) - fit.likelihood.link.forward(np.array(0.5))
    return margins if codes[1] else -margins


def _probabilities(codes: list[int], fit: Fit, features: state.Features, size: int) -> Array:
    if len(codes) > 2:
        return state.mean(fit, features, size)[:, codes]
    probabilities = np.empty((size, 2))
    probabilities[:, codes[1]] = mean = state.mean(fit, features, size)
    probabilities[:, codes[0]] = 1 - mean
    return probabilities


def _labels(
    classes: Array, codes: list[int], fit: Fit, features: state.Features, size: int
) -> Array:
    decisions = _decisions(codes, fit, features, size)
    return classes[decisions.argmax(1) if len(codes) > 2 else (decisions > 0).astype(np.intp)]
