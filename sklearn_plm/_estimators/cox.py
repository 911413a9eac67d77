"""The partially linear model for a time to an event."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from sklearn_plm._data.chunks import check_weights, read_weights
from sklearn_plm._data.encoder import columns_of
from sklearn_plm._estimators import state
from sklearn_plm._estimators.docstrings import documented
from sklearn_plm._estimators.partially_linear import PartiallyLinearModel
from sklearn_plm._estimators.pickling import register
from sklearn_plm._estimators.recipe import Prepared, Recipe
from sklearn_plm._estimators.sets import in_memory, predictor_and_sets
from sklearn_plm._formula.factors import Factor
from sklearn_plm._inference.fit import Fit
from sklearn_plm._inference.survival import Baseline, concordance
from sklearn_plm._likelihoods.cox import Cox, RiskRows
from sklearn_plm._numerics.options import check_option
from sklearn_plm._numerics.rows import Rows, gather
from sklearn_plm._reports import tables
from sklearn_plm._tables.columns import as_vector, read_column
from sklearn_plm._tables.table import as_frame, check_index
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class CoxStrata:
    """The factors in ``strata()``, their columns' kinds, and their values in each stratum."""

    factors: tuple[Factor, ...]
    kinds: dict[str, str]
    values: tuple[Array, ...]

    def codes(self, features: state.Features, size: int) -> Array:
        """Return each row's stratum."""
        if not (self.factors and size):
            return np.zeros(size, np.intp)
        own = [features[factor.key] for factor in self.factors]
        codes = pd.MultiIndex.from_arrays(self.values).get_indexer(pd.MultiIndex.from_arrays(own))
        if codes.min() < 0:
            pairs = zip(self.factors, (values[codes.argmin()] for values in own), strict=True)
            found = " and ".join(f"{f.name} = {f.levels[v] if f.levels else v}" for f, v in pairs)
            raise ValueError(f"No fitted row has {found}, so that stratum has no baseline hazard.")
        return codes


register(Baseline, CoxStrata)


@documented("", without=("propensity", "auxiliary_features", "intercept_"))
class PartiallyLinearCoxRegressor(RegressorMixin, PartiallyLinearModel):
    """Cox's model with hazard h(t) exp(X'β + m(W)), where the shapes of h and m are unknown.

    The outcome is ``Surv(time, event)`` or ``Surv(start, stop, event)``, left of the ~. As `y` it
    is a table of those columns, scikit-survival's structured array, or times with no censoring.
    Each ``strata(site)`` has a baseline of its own. Ties take Efron's method.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_plm import PartiallyLinearCoxRegressor
    >>> rng = np.random.default_rng(0)
    >>> x, w = rng.random((2, 5000))
    >>> time = rng.exponential(np.exp(-np.log(2) * x - np.sin(6 * w)))
    >>> data = dict(x=x, w=w, time=time.clip(max=2), event=time < 2)
    >>> model = PartiallyLinearCoxRegressor("Surv(time, event) ~ x + s(w)").fit(data)
    >>> round(model.hazard_ratios().loc["x", "hazard_ratio"])
    2
    """

    __module__ = "sklearn_plm"
    _outcome_form = "times"
    propensity = auxiliary_features = None
    _baseline: Baseline
    _strata: CoxStrata

    def __init__(
        self,
        formula: str | None = None,
        *,
        smooth_features: Any = None,
        namespace: dict[str, Any] | None = None,
        backend: str = "spline",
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
        weight_type: str = "sampling",
        cov_type: str = "auto",
        max_iter: int = 100,
        tol: float = 0.01,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def predict(self, X: Any) -> Array:
        """Return the log hazard ratio, against the mean predictor of the fitted rows.

        Parameters
        ----------
        X : array or frame
            The covariates. A Dask collection gives a lazy Dask array.

        Returns
        -------
        ndarray of shape (n_samples,)
            Higher means an earlier event. With ``missing="drop"``, NaN for a row that lacks a
            covariate.
        """
        return self._fitted.for_each_row(X, state.predictor)

    def predict_survival(self, X: Any, times: Any) -> Array:
        """Return each row's chance of having no event up to and at each time.

        Parameters
        ----------
        X : array or frame
            The covariates, which are taken to hold throughout, and any strata.
        times : array-like of shape (n_times,)
            In the units of the outcome. Past a stratum's last event, its curves stay level.

        Returns
        -------
        ndarray of shape (n_samples, n_times)
            With ``missing="drop"``, NaN for a row that lacks a covariate.
        """
        fitted, times = self._stratified(), as_vector([times] if np.ndim(times) == 0 else times)
        column = read_column("times", times) if np.ndim(times) == 1 else None
        if column is None or column.levels or not np.isfinite(column.values).all():
            raise ValueError("times must be a list of finite numbers, durations or dates.")
        parts = self._baseline, self._strata, column.values.astype(float)
        return fitted.for_each_row(X, partial(_survival, *parts))

    def hazard_ratios(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """Return the hazard ratio for one unit of each linear column.

        Parameters
        ----------
        confidence_level : float, default=0.95
            The coverage of the intervals.

        Returns
        -------
        DataFrame
            The columns ``hazard_ratio, lower, upper, pvalue``.
        """
        return tables.ratios(self.coef_table(confidence_level), "hazard_ratio")

    def smooth_hazard_ratios(
        self,
        term: str,
        at: Any,
        reference: Any,
        confidence_level: float = 0.95,
        given: dict[Any, Any] | None = None,
    ) -> pd.DataFrame:
        """Return the hazard ratios between values of a smooth covariate and a reference value.

        Parameters
        ----------
        term, at, reference, confidence_level, given
            As in `smooth_effect`.

        Returns
        -------
        DataFrame
            The covariates, then ``hazard_ratio, lower, upper``.
        """
        return self._smooth_ratios("hazard_ratio", term, at, reference, confidence_level, given)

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
        """Compare the mean log hazard over `X` at some values of a column with that at the first.

        Parameters
        ----------
        X, column, values, by, sample_weight, confidence_level
            As for the other models.
        scale : {"difference", "ratio"}, default="difference"
            A log hazard ratio, or a hazard ratio.

        Returns
        -------
        DataFrame
            The columns ``estimate, se, lower, upper, pvalue``.
        """
        check_option("scale", scale, ("difference", "ratio"))
        table = super().compare(
            X, column, values, "difference", by, sample_weight, confidence_level
        )
        if scale == "ratio":
            table[["estimate", "lower", "upper"]] = np.exp(table[["estimate", "lower", "upper"]])
            table["se"] *= table["estimate"]
            table.columns.name = table.columns.name.replace("difference", "hazard ratio", 1)
        return table

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the concordance: how often the earlier of two events has the higher hazard.

        Parameters
        ----------
        X : array or frame
            The covariates, and any strata. Rows are compared within a stratum.
        y : array-like, optional
            The outcome, unless the formula finds it in `X`.
        sample_weight : array-like, optional
            The rows' weights.

        Returns
        -------
        float
            Harrell's C, which is one half for a guess.
        """
        check_index(X=(X := as_frame(X)), y=y, sample_weight=sample_weight)
        (predictor, sets), outcome = predictor_and_sets(self._fitted, X), self._coded_outcome(X, y)
        weights = read_weights(1.0 if sample_weight is None else sample_weight, len(sets))
        known = np.flatnonzero(~np.isnan(predictor + outcome[:, 0]) & (check_weights(weights) > 0))
        rows, order = Cox().arrange(Rows({}, outcome, weights).take(known), sets[known])
        return concordance(rows, predictor[known[order]])

    def _outcome_and_mean(self, X: Any, y: Any) -> tuple[Array, Array]:
        """Return each row's event, and its cumulative hazard over its time at risk."""
        X = in_memory(X, Cox())
        parts = self._stratified().for_each_row(X, partial(_predictor_and_stratum, self._strata))
        (*times, event), (predictor, strata) = self._coded_outcome(X, y).T, parts.T
        cumulative = partial(self._baseline.log_cumulative, strata)
        expected = np.exp(predictor + cumulative(times[-1], event > 0))
        if len(times) > 1:
            expected -= np.exp(predictor + cumulative(times[0]))
        return event, np.where(np.isnan(event), np.nan, np.maximum(expected, 1e-16))

    def _stratified(self) -> state.FittedState:
        """Return the fitted state, with the strata among the features."""
        encoder = self._fitted.encoder
        factors, kinds = encoder.factors + self._strata.factors, encoder.kinds | self._strata.kinds
        return replace(self._state, encoder=replace(encoder, factors=factors, kinds=kinds))

    def _likelihood(self) -> Cox:
        return Cox()

    def _derive(self, fit: Fit, prepared: Prepared, recipe: Recipe) -> dict[str, Any]:
        rows, learned = gather(prepared.rows), prepared.learned
        assert isinstance(rows, RiskRows)
        factors = tuple(learned.factors[factor.key] for _, factor in recipe.terms.sets)
        kinds = {name: learned.kinds[name] for name in columns_of(factors)}
        firsts = np.flatnonzero(np.diff(rows.sets, prepend=-1))
        values = tuple(rows.features[factor.key][firsts] for factor in factors)
        baseline = Baseline.of(rows, state.predictor(fit, rows.features, len(rows)))
        return {"_baseline": baseline, "_strata": CoxStrata(factors, kinds, values)}

    def _publish(self, fit: Fit, classes: Any) -> None:
        super()._publish(fit, classes)
        del self.intercept_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


def _predictor_and_stratum(
    strata: CoxStrata, fit: Fit, features: state.Features, size: int
) -> Array:
    return np.column_stack([state.predictor(fit, features, size), strata.codes(features, size)])


def _survival(
    baseline: Baseline,
    strata: CoxStrata,
    times: Array,
    fit: Fit,
    features: state.Features,
    size: int,
) -> Array:
    present, places = np.unique(strata.codes(features, size), return_inverse=True)
    logs = baseline.log_cumulative(present[:, None], times)[places]
    with np.errstate(over="ignore"):
        return np.exp(-np.exp(logs + state.predictor(fit, features, size)[:, None]))
