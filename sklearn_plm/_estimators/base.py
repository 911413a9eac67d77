"""The part of ``fit`` that all models share."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from sklearn_plm._checks.examination import Examination
from sklearn_plm._data.chunks import MISSING_OPTIONS, SKIPPING, check_weights, read_weights
from sklearn_plm._data.coding import build_layout
from sklearn_plm._data.encoder import Encoder, columns_of
from sklearn_plm._data.learning import Learned
from sklearn_plm._data.outcome import encode_outcome, read_outcome
from sklearn_plm._data.wide_outcome import shares_and_trials
from sklearn_plm._estimators.columns import surveyed
from sklearn_plm._estimators.covariance import COV_TYPES, resolve_cov_type
from sklearn_plm._estimators.estimator import Estimator
from sklearn_plm._estimators.examining import examine
from sklearn_plm._estimators.importance import Slopes, importances
from sklearn_plm._estimators.multiple import Gaps, check_supported
from sklearn_plm._estimators.preparation import prepare
from sklearn_plm._estimators.recipe import MODELLED, Inputs, Prepared, Recipe
from sklearn_plm._estimators.state import FittedState
from sklearn_plm._estimators.strata import Survey
from sklearn_plm._formula.expressions import check_namespace
from sklearn_plm._formula.parsing import split_formula
from sklearn_plm._formula.terms import Terms, terms_of_formula
from sklearn_plm._inference.fit import Fit
from sklearn_plm._inference.guesses import with_neutral_guesses
from sklearn_plm._inference.imputation.pooling import fixed, pool
from sklearn_plm._likelihoods.categorical import Categorical
from sklearn_plm._likelihoods.likelihood import Likelihood
from sklearn_plm._numerics.options import check_option
from sklearn_plm._numerics.threads import single_threaded_blas
from sklearn_plm._reports import advice
from sklearn_plm._reports.facts import Facts
from sklearn_plm._solver.sample import Sample
from sklearn_plm._tables.table import Table, read_table
from sklearn_plm._terms.layout import Layout
from sklearn_plm._terms.smooth import Backend
from sklearn_plm._terms.spline import SplineBackend
from sklearn_plm._typing import Array


class BaseModel(Estimator, ABC):
    """Reads the data, deals with weights and missing outcomes, and keeps the result."""

    formula: str | None
    namespace: dict[str, Any] | None = None
    missing: str
    n_imputations: int = 20
    propensity: Any
    auxiliary_features: Sequence[Any] | None
    weight_type: str
    cov_type: str
    random_state: Any
    _IS_HOMOSCEDASTIC: ClassVar[bool] = False
    _state: FittedState
    coef_ = Slopes()

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        strata: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (n_samples, n_features)
            The covariates: a pandas, polars, Arrow or Dask table, a dict of columns, or records.
            Columns that the model does not use may hold anything.
        y : array-like of shape (n_samples,), optional
            The outcome. It may be left out if the formula names it; if both exist, they must
            agree. NaN, None and ``pd.NA`` mean missing.
        sample_weight : array-like of shape (n_samples,), optional
            Weights of the kind that `weight_type` names. A row of weight zero takes no part.
        groups : array-like of shape (n_samples,), optional
            Cluster labels, for cluster-robust standard errors.
        strata : array-like of shape (n_samples,), optional
            Survey strata, in which the groups are nested. Rows of weight zero keep their groups
            in the design, so that is the way to fit a subpopulation.

        Returns
        -------
        self
            The fitted model. If fitting fails, the model stays as it was.
        """
        self._check_parameters(groups if strata is None else strata)
        inputs = Inputs(read_table(X, self.namespace), y, sample_weight, groups)
        if strata is not None:
            survey = Survey.read(inputs.table, groups, strata, self.weight_type == "frequency")
            inputs = replace(inputs, groups=survey.groups, survey=survey)
        with single_threaded_blas():
            recipe = surveyed(inputs, self._recipe(inputs.table), self._fewest_smoothed)
            if gaps := self._gaps(inputs, recipe):
                tables = gaps.completed(self.n_imputations, self._settled)
                inputs = replace(inputs, table=next(tables))
            prepared = self._reweighted(prepare(inputs, recipe), recipe)
            recipe = replace(recipe, likelihood=prepared.likelihood or recipe.likelihood)
            recipe = self._settled(recipe, prepared)
            fit, facts = self._fit_rows(inputs, recipe, prepared)
            derived = self._derive(fit, prepared, recipe)
            if gaps:
                others = (replace(inputs, table=table) for table in tables)
                fit = self._pooled(fit, others, recipe, prepared.learned)
                facts = gaps.described(facts, prepared.learned.classes, self.n_imputations)
        for message, category in advice.troubles(fit, facts):
            warnings.warn(message, category, stacklevel=2)

        self._start_afresh(inputs.table.names, inputs.table.is_named)
        self._state = self._state_of(inputs.table, recipe, prepared, fit, facts)
        self.__dict__.update(derived)
        self._publish(fit, prepared.learned.classes)
        return self

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the evidence, with a smooth or a factor counted as a whole.

        A column's size is the root of the Wald statistic of all the terms that hold it. The shares
        sum to one, and are zero for offsets and unused columns.
        """
        return importances(self._fitted)

    @abstractmethod
    def _likelihood(self) -> Likelihood:
        """Return the outcome's distribution."""

    @abstractmethod
    def _terms_of_columns(self, table: Table, left_out: Sequence[str]) -> Terms:
        """Return the terms when there is no formula."""

    @abstractmethod
    def _check_terms(self, terms: Terms) -> Terms:
        """Refuse or adjust a formula's terms."""

    @abstractmethod
    def _estimate(self, sample: Sample, layout: Layout, facts: Facts, recipe: Recipe) -> Fit:
        """Estimate the coefficients and their covariance."""

    @abstractmethod
    def _method(self) -> str:
        """Describe the estimation method, for the summary."""

    @property
    def _fewest_smoothed(self) -> int | None:
        """The distinct values from which a column is smoothed, if the model is to choose."""
        return None

    def _reweighted(self, prepared: Prepared, recipe: Recipe) -> Prepared:
        """Return the rows with any weights that the model's parameters give them."""
        return prepared

    def _settled(self, recipe: Recipe, prepared: Prepared) -> Recipe:
        """Return the recipe with whatever depends on the rows."""
        return recipe

    def _derive(self, fit: Fit, prepared: Prepared, recipe: Recipe) -> dict[str, Any]:
        """Return any further attributes that need the rows."""
        return {}

    def _backend(self) -> Backend:
        return SplineBackend()

    @property
    def _outcome_form(self) -> str | None:
        """The form in which the outcome may have several columns, as in `read_outcome`."""
        return None

    def _n_jobs(self) -> int | None:
        return None

    def _publish(self, fit: Fit, classes: Any) -> None:
        self.coef_ = fit.coef[fit.slopes]
        self.intercept_: Any = (
            float(fit.coef[0]) if fit.reported.terms[:1] == ["Intercept"] else 0.0
        )
        self.edf_, self.deviance_, self.aic_ = float(fit.edf), float(fit.deviance), float(fit.aic)

    def _check_parameters(self, groups: Any) -> None:
        if self.formula is not None and not isinstance(self.formula, str):
            raise ValueError(f"formula must be a string or None; got {self.formula!r}.")
        if self.namespace is not None:
            check_namespace(self.namespace)
        check_option("missing", self.missing, MISSING_OPTIONS)
        check_option("weight_type", self.weight_type, ("sampling", "frequency", "precision"))
        check_option("cov_type", self.cov_type, COV_TYPES)
        check_scalar(self.n_imputations, "n_imputations", Integral, min_val=2)
        for name, default, uses in (
            ("propensity", None, MODELLED),
            ("auxiliary_features", None, (*MODELLED, "multiple")),
            ("n_imputations", BaseModel.n_imputations, ("multiple",)),
        ):
            value = getattr(self, name)
            if value is not None and (not default or value != default) and self.missing not in uses:
                listed = " or ".join(f'"{use}"' for use in uses)
                raise ValueError(
                    f'{name} has no use with missing="{self.missing}". Choose missing={listed}.'
                )
        if groups is not None and self.cov_type == "model":
            raise ValueError('cov_type="model" would ignore groups and strata. Use "auto".')

    def _seed(self) -> int:
        """Return a seed that is the same every time unless `random_state` is a generator."""
        if self.random_state is None or isinstance(self.random_state, Integral):
            return int(self.random_state or 0)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _recipe(self, table: Table) -> Recipe:
        features = self.auxiliary_features
        listed = [] if features is None else [features] if np.isscalar(features) else features
        auxiliary = [table.name_of(feature, "auxiliary_features") for feature in listed]
        if self.formula is None:
            terms, outcome = self._terms_of_columns(table, auxiliary), None
        else:
            terms = self._check_terms(terms_of_formula(self.formula, table.names, table.namespace))
            outcome = split_formula(self.formula)[0]
        likelihood = self._likelihood()
        return Recipe(
            terms,
            outcome,
            likelihood,
            self._backend(),
            likelihood.has_classes,
            self.missing,
            self.propensity,
            auxiliary,
            self.weight_type == "frequency",
            self._seed(),
            self._n_jobs(),
            self._outcome_form,
            self.weight_type == "precision" and not self._IS_HOMOSCEDASTIC,
        )

    def _gaps(
        self, inputs: Inputs, recipe: Recipe, others: Sequence[str] = (), has_outcome: bool = True
    ) -> Gaps | None:
        """Return what multiple imputation has to fill, if anything."""
        if self.missing != "multiple":
            return None
        check_supported(inputs, recipe, self.weight_type)
        return Gaps.find(inputs, recipe, others, has_outcome)

    def _fit_rows(
        self, inputs: Inputs, recipe: Recipe, prepared: Prepared, layout: Layout | None = None
    ) -> tuple[Fit, Facts]:
        """Estimate the model on one table with no gaps, with its own columns unless given some."""
        sample, facts = self._weigh(inputs, recipe, prepared)
        if inputs.survey and (used := prepared.learned.groups) is not None:
            strata = inputs.survey.strata_of(used)
            sample = replace(sample, strata=strata)
            facts = replace(facts, n_strata=len(strata.sizes))
        layout = layout or build_layout(recipe.terms, prepared.learned, recipe.backend, sample.n)
        fit = with_neutral_guesses(self._estimate(sample, layout, facts, recipe))
        # The rows may contradict the model's variance.
        if fit.support and facts.cov_type == "model" and not layout.random:
            facts = replace(facts, cov_type="sandwich")
        return fit, facts

    def _pooled(
        self, first: Fit, others: Iterable[Inputs], recipe: Recipe, learned: Learned
    ) -> Fit:
        """Fit the other completed tables with the columns of the `first` fit, and pool them all."""
        fits, layout, known = [first], fixed(first.layout), list(learned.factors.values())
        for inputs in others:
            prepared = prepare(inputs, recipe, known, with_spreads=False)
            fits.append(self._fit_rows(inputs, recipe, prepared, layout)[0])
        return pool(fits)

    def _state_of(
        self, table: Table, recipe: Recipe, prepared: Prepared, fit: Fit, facts: Facts
    ) -> FittedState:
        learned = prepared.learned
        encoder = self._encoder(table, learned, [factor.key for factor in recipe.terms.factors])
        encoder = replace(encoder, fills=recipe.fills)
        if propensity := prepared.propensity:
            keys = [key for term in propensity.layout.terms for key in term.keys]
            reader = self._encoder(table, learned, [*keys, *propensity.layout.offsets])
            propensity = replace(propensity, encoder=reader)
        return FittedState(encoder, fit, facts, learned.digests, learned.pairs, propensity)

    def _encoder(self, table: Table, learned: Learned, keys: Sequence[str]) -> Encoder:
        factors = tuple(learned.factors[key] for key in dict.fromkeys(keys))
        kinds = {name: learned.kinds[name] for name in columns_of(factors)}
        return Encoder(table.names, table.is_named, kinds, factors, deepcopy(self.namespace))

    def _weigh(self, inputs: Inputs, recipe: Recipe, prepared: Prepared) -> tuple[Sample, Facts]:
        """Total the weights, and choose the kind of covariance."""
        learned, likelihood = prepared.learned, recipe.likelihood
        is_precision = self.weight_type == "precision" and not recipe.has_precisions
        sample = observed = Sample.of(prepared.rows, likelihood, keep_scale=is_precision)
        if prepared.observed is not None and prepared.observed is not prepared.rows:
            observed = Sample.of(prepared.observed, likelihood)
        if sample.n_rows < 2:
            raise ValueError(f"{type(self).__name__} cannot be fitted to 1 sample.")

        has_trials = learned.has_trials or (likelihood.has_classes and recipe.has_precisions)
        is_uneven = self.weight_type != "precision" and sample.largest_weight > 1 + 1e-9
        is_complex = is_uneven or learned.n_groups or prepared.observed is not None
        labels = [] if learned.classes is None else learned.classes.tolist()
        facts = Facts(
            estimator=type(self).__name__,
            formula=self.formula,
            outcome_code=recipe.outcome_code,
            method=self._method(),
            outcome=learned.outcome_name,
            event=labels[1] if len(labels) == 2 else None,
            missing=self.missing,
            weight_type=None if inputs.sample_weight is None else self.weight_type,
            cov_type=resolve_cov_type(
                self.cov_type, likelihood, bool(is_complex), self._IS_HOMOSCEDASTIC
            ),
            n_given=learned.counts.given,
            n_zero_weight=learned.counts.zero_weight,
            n_incomplete=learned.counts.incomplete,
            n_missing=learned.counts.missing_outcome,
            n_groups=learned.n_groups,
            n_effective=float(sample.n_rows if is_precision else observed.n),
            largest_weight=float(observed.largest_weight),
            n_events=learned.n_events,
            n_trials=sample.n_rows * sample.mean_precision if has_trials else None,
        )
        dependence = learned.n_groups, prepared.influences, observed is not sample
        return sample.with_dependence(*dependence), facts

    @property
    def _fitted(self) -> FittedState:
        if "_state" not in vars(self):
            check_is_fitted(self)
        return self._state

    @property
    def _classes(self) -> Array | None:
        """The labels that the outcome's codes stand for. Unlike `classes_`, the event is last."""
        if (classes := getattr(self, "classes_", None)) is None:
            return None
        if isinstance(likelihood := self._fitted.fit.likelihood, Categorical):
            return np.array(likelihood.labels, classes.dtype)
        return classes if classes[-1] == self._fitted.facts.event else classes[::-1]

    def _coded_outcome(self, X: Any, y: Any) -> Array:
        """Return each row's outcome as the model codes it, with NaN where it is missing."""
        outcome, trials = self._outcome_and_trials(X, y)
        return outcome if trials is None else np.where(trials > 0, outcome, np.nan)

    def _outcome_and_trials(self, X: Any, y: Any) -> tuple[Array, Array | None]:
        """Return that, and the trials if the outcome is counts of cases and controls."""
        state = self._fitted
        return self._read_outcome(state.encoder.align(X, state.facts.estimator), y)

    def _read_outcome(self, table: Table, y: Any) -> tuple[Array, Array | None]:
        code, trials = self._fitted.facts.outcome_code, None
        column = read_outcome(table, y, code, None, self._outcome_form)
        coded, observed = encode_outcome(column, self._classes)
        if coded.ndim > 1 and self._outcome_form != "times":
            coded, trials = shares_and_trials(coded)
        return coded if observed is None else np.where(observed, coded.T, np.nan).T, trials

    def _precisions(self, X: Any, y: Any, sample_weight: Any) -> Array | None:
        """Return each row's trials, exposure or inverse variance; None for one each."""
        outcome, trials = self._outcome_and_trials(X, y)
        if sample_weight is not None and self.weight_type == "precision":
            weights = check_weights(read_weights(sample_weight, len(outcome)))
            trials = weights if trials is None else weights * trials
        return None if trials is None else np.where(trials > 0, trials, np.nan)

    def _examine(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        covariates: Sequence[Any] | None = None,
    ) -> Examination:
        """Return the rows of `X` beside their predictions, for testing against `covariates`."""
        state = self._fitted
        table = state.encoder.align(X, state.facts.estimator)
        recipe = self._recipe(
            Table(None, state.encoder.names, state.encoder.is_named, table.namespace)
        )
        recipe = replace(recipe, classes=False if self._classes is None else self._classes)
        weighting = "none" if sample_weight is None else self.weight_type
        if state.fit.likelihood.is_quadratic:  # the tests divide additive errors by their spread
            recipe = replace(recipe, has_precisions=False)
        elif recipe.has_precisions:
            weighting = "none"
        inputs = Inputs(table, y, sample_weight, groups)
        return examine(state, recipe, inputs, weighting, covariates)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing in (*SKIPPING, "indicator")
        tags.input_tags.sparse = True
        return tags
