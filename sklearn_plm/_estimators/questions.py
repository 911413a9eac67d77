"""The questions that every fitted model answers."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sklearn_plm._data.outcome import outcome_columns
from sklearn_plm._estimators import averages
from sklearn_plm._estimators.base import BaseModel
from sklearn_plm._estimators.contributions import contributions, parts_by_label
from sklearn_plm._estimators.marginal import marginal_effects
from sklearn_plm._estimators.recipe import MODELLED, Inputs
from sklearn_plm._inference.fit import Aliasing
from sklearn_plm._reports import hypotheses
from sklearn_plm._tables.table import Table, is_dask
from sklearn_plm._typing import Array


class AnsweringModel(BaseModel):
    """Functions of a fitted model's coefficients, with their uncertainty.

    Whatever the data cannot determine is NaN, and a warning gives the cause.
    """

    def covariance(self) -> pd.DataFrame:
        """Return the covariance of the intercept and the linear coefficients.

        Returns
        -------
        DataFrame
            A row and a column for each row of `coef_table`, NaN where that has no error.
        """
        return hypotheses.covariance(self._fitted.fit)

    def contrast(self, combination: Any, confidence_level: float = 0.95) -> pd.DataFrame:
        """Estimate linear combinations of the coefficients.

        Parameters
        ----------
        combination : str, list of str or array-like
            In patsy's language for constraints, with the names in `coef_table`: ``"a - b"``, or
            ``"10 * age = 0.5"`` to test against a value other than zero. An array has a weight
            for each row of that table.
        confidence_level : float, default=0.95
            The coverage of the intervals.

        Returns
        -------
        DataFrame
            A row for each combination, with the columns of `coef_table`.
        """
        state = self._fitted
        return hypotheses.contrast(state.fit, state.facts, combination, confidence_level)

    def wald_test(self, term: str | list[str] | None = None) -> pd.DataFrame:
        """Test that some terms have no effect, or that some constraints hold.

        Parameters
        ----------
        term : str or list of str, optional
            A term such as ``"C(cp)"`` or ``"s(age)"``, a column, or a constraint such as
            ``"a = b"``. Those in a list are tested together. By default each linear term is
            tested in turn.

        Returns
        -------
        DataFrame
            A row for each test, with the chi-squared ``statistic``, its ``df`` and ``pvalue``.
            Where intervals use the t law, the p-value uses the F law. Only what the data
            determine is tested, so a level with no rows lowers ``df``. Smooths are tested as in
            ``smooth_table``.
        """
        return hypotheses.wald_tests(self._fitted.fit, term)

    def adjusted_means(
        self,
        X: Any,
        at: dict[Any, Any] | None = None,
        by: Any = None,
        sample_weight: Any = None,
        confidence_level: float = 0.95,
    ) -> pd.DataFrame:
        """Return the mean prediction over the rows of `X`, with some columns set in every row.

        For a yes/no outcome these are standardised risks. The intervals allow for the error of
        the model, and take the rows of `X` as given.

        Parameters
        ----------
        X : array or frame
            The rows to average over.
        at : dict, optional
            One value or several for each column to set, as in ``{"smoke": [0, 1]}``. Every
            combination is taken.
        by : str or list of str, optional
            Columns of `X` whose values split the rows into subgroups. They need not be in the
            model.
        sample_weight : array-like, optional
            The rows' weights in the average. A model does not keep those of its fit.
        confidence_level : float, default=0.95
            The coverage of the intervals.

        Returns
        -------
        DataFrame
            The columns ``mean, se, lower, upper``, indexed by the subgroup and then the settings.
        """
        read = self._reader(X, sample_weight)
        return averages.adjusted_means(self._fitted, read, at, by, confidence_level)

    def compare(
        self,
        X: Any,
        column: Any,
        values: Any = None,
        scale: str = "difference",
        by: Any = None,
        sample_weight: Any = None,
        confidence_level: float = 0.95,
    ) -> pd.DataFrame:
        """Compare the adjusted mean at each value of a column with that at the first.

        Parameters
        ----------
        X : array or frame
            The rows to average over.
        column : str or int
            The column to set.
        values : list, optional
            Its values, the reference first. By default, a factor's levels or a column's only two
            values.
        scale : {"difference", "ratio", "odds_ratio"}, default="difference"
            For a yes/no outcome: risk differences, risk ratios or marginal odds ratios.
        by, sample_weight, confidence_level
            As in `adjusted_means`.

        Returns
        -------
        DataFrame
            The columns ``estimate, se, lower, upper, pvalue``, indexed by the subgroup and then
            the value. With `by`, ``interaction_pvalue`` tests whether a value's comparison is the
            same in all subgroups, on this `scale`.
        """
        options = values, scale, by, confidence_level
        return averages.compare(self._fitted, self._reader(X, sample_weight), column, *options)

    def marginal_effects(
        self, X: Any, sample_weight: Any = None, confidence_level: float = 0.95
    ) -> pd.DataFrame:
        """Return each covariate's effect on the expected outcome, averaged over the rows of `X`.

        A number's effect is the derivative through every term that holds it, to which a step adds
        nothing. A factor's is the change from its first level to each other one, and that of a
        column with two values is the change from the lower to the higher.

        Parameters
        ----------
        X, sample_weight, confidence_level
            As in `adjusted_means`.

        Returns
        -------
        DataFrame
            The columns ``effect, se, statistic, pvalue, lower, upper``, and ``kind``, which is
            "derivative" or "difference".
        """
        return marginal_effects(self._fitted, self._reader(X, sample_weight), confidence_level)

    def _reader(self, X: Any, sample_weight: Any) -> averages.Reader:
        complete = partial(self._completed, sample_weight)
        return partial(averages.read_rows, self._fitted, X, sample_weight, complete)

    def _completed(self, weights: Any, table: Table, by: list[str]) -> Iterator[Table] | None:
        """Impute the rows to average over. The complete ones alone may be unlike the rest."""
        state = self._fitted
        if state.facts.missing != "multiple":
            return None
        recipe = self._recipe(Table(None, state.encoder.names, table.is_named, table.namespace))
        inputs = Inputs(table, None, weights)
        if not (gaps := self._gaps(inputs, replace(recipe, auxiliary_names=()), by, False)):
            return None

        def holds(name: str) -> bool:
            if name not in table.names:
                return False
            missing = table.column(name).missing()
            return missing is None or not missing.all()

        outcome = outcome_columns(recipe.outcome_code, state.encoder.names)
        has_outcome = bool(outcome) and all(map(holds, outcome))
        recipe = replace(recipe, auxiliary_names=list(filter(holds, recipe.auxiliary_names)))
        gaps = self._gaps(inputs, recipe, by, has_outcome) or gaps
        if not has_outcome:
            warnings.warn(
                "X does not hold the outcome, so its gaps were filled from the covariates alone. "
                "If they depend on the outcome, name it in the formula and pass the whole table.",
                stacklevel=5,
            )
        return gaps.completed(self.n_imputations, self._settled)

    def predict_terms(self, X: Any) -> pd.DataFrame:
        """Return what each term adds to each row's linear predictor.

        Parameters
        ----------
        X : array or frame
            The covariates. A Dask collection gives a lazy Dask frame.

        Returns
        -------
        DataFrame
            A column for the intercept, each term and each offset, which sum to the predictor. A
            linear term is its columns times their slopes, and a smooth is centred.
        """
        parts = parts_by_label(self._fitted)
        values = self._state.for_each_row(X, partial(contributions, list(parts.values())))
        if is_dask(values):
            return values.to_dask_dataframe(list(parts))
        return pd.DataFrame(values, X.index if isinstance(X, pd.DataFrame) else None, list(parts))

    def predict_propensity(self, X: Any) -> Array:
        """Return each row's fitted chance of an observed outcome.

        Parameters
        ----------
        X : array or frame
            The covariates of the propensity model. A Dask collection gives a lazy Dask array.

        Returns
        -------
        ndarray of shape (n_samples,)
            For a classifier, the mean over its folds. Ones, if no outcome was missing in the fit.
        """
        state = self._fitted
        if state.facts.missing not in MODELLED:
            raise ValueError(
                f'With missing="{state.facts.missing}" there is no propensity model. Fit with '
                'missing="ipw", "aipw" or "impute".'
            )
        if not state.facts.n_missing:
            return state.for_each_row(X, lambda fit, features, size: np.ones(size))
        if (model := state.propensity) is None or model.encoder is None:
            raise ValueError("This model was saved without its propensity model. Fit it again.")
        fit = replace(state.fit, layout=model.layout, aliasing=Aliasing.of(np.eye(0), [], []))
        reader = replace(state, encoder=model.encoder, fit=fit)
        return reader.for_each_row(X, lambda fit, *rows: model.predict(*rows))
