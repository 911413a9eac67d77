"""The estimator under test, with its wrappers taken off."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sklearn_plm._checks.examination import Examination, ExaminedRows, NoDesign
from sklearn_plm._data.chunks import Chunk, Request, read_chunks, split, usable_rows
from sklearn_plm._data.classes import distinct_labels
from sklearn_plm._data.encoder import columns_of
from sklearn_plm._data.filling import filled
from sklearn_plm._data.outcome import outcome_columns
from sklearn_plm._estimators.base import BaseModel
from sklearn_plm._estimators.checks.covariates import (
    checked,
    numbered,
    shared_columns,
    shared_names,
    with_covariates,
)
from sklearn_plm._estimators.checks.foreign import examine_foreign, linear_predictor
from sklearn_plm._estimators.examining import exposure_columns, fitted_value
from sklearn_plm._estimators.linear import HomoscedasticLinearRegressor
from sklearn_plm._estimators.logistic import PartiallyLinearLogisticRegressor
from sklearn_plm._estimators.routing import fit_with, parts_of
from sklearn_plm._estimators.sets import fitted_set_factors
from sklearn_plm._tables.table import Table, densified, is_dask, read_table
from sklearn_plm._typing import Array


class Data(NamedTuple):
    """The arguments of ``fit``."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    groups: Any = None

    @property
    def given(self) -> dict[str, Any]:
        """The per-row arguments after y that were passed."""
        pairs = zip(self._fields[2:], self[2:], strict=True)
        return {name: value for name, value in pairs if value is not None}


def default_model(data: Data) -> BaseModel:
    """Return the linear logistic model if y has two values, and else the linear model."""
    table = read_table(data.X)
    chunks = read_chunks(table, Request([], has_outcome=True), data.y)
    labels = {label for part in chunks.collect(_some_labels) for label in part}
    if len(labels) == 2 and not any(isinstance(each, float) and each % 1 for each in labels):
        return PartiallyLinearLogisticRegressor(smooth_features=[])
    return HomoscedasticLinearRegressor()


def _some_labels(chunk: Chunk) -> list[Any]:
    """List the outcomes' values; the first rows of a continuous one show enough of them."""
    assert chunk.y is not None
    first = distinct_labels(chunk.y.take(slice(20)))
    return (first if len(first) > 2 else distinct_labels(chunk.y)).tolist()


def fit_clone(estimator: Any, data: Data) -> Any:
    """Fit a clone, with the weights and groups wherever they are taken."""
    if isinstance(estimator, FrozenEstimator):
        return estimator
    return fit_with(estimator, data.X, data.y, data.given)


def ask_for_forgotten(estimator: Any, data: Data) -> None:
    """Raise ValueError if a model would be fitted again with less than it had the first time."""
    for part in parts_of(estimator):
        if isinstance(part, BaseModel) and "_state" in vars(part):
            facts = part._fitted.facts
            had = {"sample_weight": facts.weight_type, "groups": facts.n_groups}
            if lost := " and ".join(name for name in had if had[name] and name not in data.given):
                raise ValueError(
                    f"This {type(part).__name__} was fitted with {lost}, and the test fits it "
                    f"again. Pass {lost} to the test's fit too. To go without, test "
                    "sklearn.base.clone(model)."
                )


@dataclass(frozen=True)
class Subject:
    """A fitted estimator, as the steps that transform X and the model that follows them.

    Attributes
    ----------
    model : estimator
        The innermost classifier or regressor.
    steps : tuple of transformers
        What X passes through on its way there.
    targets : tuple of transformers
        What y passes through. The model is tested on the scale that it was fitted on.
    is_fixed : bool
        Whether it estimated nothing from the rows that it is tested on.
    """

    model: Any
    steps: tuple[Any, ...]
    targets: tuple[Any, ...]
    is_fixed: bool

    @classmethod
    def of(cls, estimator: Any, is_fixed: bool = False) -> Subject:
        """Unwrap pipelines, searches, transformed targets, tests and frozen estimators."""
        steps: list[Any] = []
        targets: list[Any] = []
        while True:
            if isinstance(estimator, FrozenEstimator):
                estimator, is_fixed = estimator.estimator, True
            elif isinstance(estimator, Pipeline):
                *earlier, estimator = (step for _, step in estimator.steps)
                steps += [step for step in earlier if step not in (None, "passthrough")]
            elif isinstance(estimator, TransformedTargetRegressor):
                targets.append(estimator.transformer_)
                estimator = estimator.regressor_
            elif hasattr(estimator, "best_estimator_"):
                estimator = estimator.best_estimator_
            elif hasattr(estimator, "pvalue_"):  # another test, as the last step
                estimator = estimator.estimator_
            elif hasattr(estimator, "predict"):
                return cls(estimator, tuple(steps), tuple(targets), is_fixed)
            else:
                raise TypeError(f"estimator must be a classifier or regressor; got {estimator!r}.")

    @property
    def is_own(self) -> bool:
        """Whether the model is one of this package's."""
        return isinstance(self.model, BaseModel)

    @property
    def outcome_code(self) -> str | None:
        """The left side of the model's formula, if it has one."""
        return self.model._fitted.facts.outcome_code if self.is_own else None

    def is_opaque(self, examination: Examination) -> bool:
        """Say whether it was fitted to the examined rows, with no design to correct for that."""
        return isinstance(examination.layout, NoDesign) and not self.is_fixed

    def kind_of(self, name: str) -> str:
        """Return the `Column.kind` that the model remembers for a column."""
        return self.model._fitted.encoder.kinds.get(name, "number") if self.is_own else "number"

    def inputs(self, X: Any) -> Any:
        """Return what the model sees of `X`."""
        for step in self.steps:
            X = step.transform(X)
        return X

    def outcome(self, y: Any) -> Any:
        """Return what the model sees of `y`."""
        for target in self.targets:
            y = np.ravel(target.transform(np.asarray(y, float).reshape(len(y), -1)))
        return y

    def fitted(self, X: Any) -> Array:
        """Return the predictions on the scale of the link, less any log exposure."""
        if self.is_own:
            return self.model._fitted.for_each_row(self.inputs(X), fitted_value)
        return linear_predictor(self.model, self.inputs(X))

    def covariate_table(self, X: Any, are_named: bool) -> Table:
        """Return the table of covariates: `X` if the user named them, and else the model's."""
        return read_table(X if are_named else self.inputs(X))

    def examine(
        self,
        data: Data,
        covariates: Sequence[Any] | None,
        number_rows: bool = False,
        attach: bool = True,
    ) -> Examination:
        """Set the rows beside their predictions.

        `number_rows` adds their positions. Without `attach`, the caller adds covariates.
        """
        if is_dask(data.X) and (self.steps or self.targets or not self.is_own):
            raise ValueError(
                "Dask input needs one of sklearn_plm's own models, outside a Pipeline."
            )
        inner = data._replace(X=self.inputs(data.X), y=self.outcome(data.y))
        # Named covariates are columns of the user's X, which a model after other steps never sees.
        must_attach = not self.is_own or bool(self.steps and covariates)
        if self.is_own:
            seen = None if must_attach else covariates
            examination = self.model._examine(inner.X, inner.y, covariates=seen, **inner.given)
            if must_attach or number_rows:
                examination = numbered(examination, self._positions(inner, examination))
        else:
            examination = examine_foreign(self.model, *inner)
        if must_attach and attach:
            table = read_table(data.X if covariates else inner.X)
            names = [table.name_of(each, "covariates") for each in covariates or table.names]
            examination = with_covariates(examination, [checked(table, name) for name in names])
        if examination.weighting == "sampling" and data.sample_weight is not None:
            examination = _without_even_weights(examination)
        if self.is_fixed:
            return replace(examination, layout=NoDesign(), unadjust=None)
        return examination

    def examine_for_comparison(self, data: Data) -> Examination:
        """Examine the rows against the columns of X, whichever of them the model uses."""
        X, code = densified(data.X), self.outcome_code
        if not hasattr(X, "columns") and np.ndim(X) != 2:  # texts or images have no columns
            return self.examine(data, None)
        table = read_table(X)
        left_out = {*outcome_columns(code, table.names), *self._auxiliary_names()}
        names = [name for name in table.names if name not in left_out]
        if is_dask(X):
            return self.examine(data, shared_names(table, names, data.y, code) or None)
        examination = self.examine(data, None, number_rows=True, attach=False)
        if columns := shared_columns(table, names, examination):
            return with_covariates(examination, columns)
        return self.examine(data, None)

    def _auxiliary_names(self) -> Sequence[str]:
        """Name the columns that serve only as an exposure or to model gaps. Both may reflect y."""
        if not self.is_own:
            return ()
        encoder = self.model._fitted.encoder
        if self.steps and not encoder.is_named:
            return ()
        recipe = self.model._recipe(Table(None, encoder.names, encoder.is_named))
        return [*recipe.auxiliary_names, *exposure_columns(self.model._fitted)]

    def _positions(self, data: Data, examination: Examination) -> Array:
        """Find which rows our own model kept, by passing their numbers through its filter."""
        encoder, facts = self.model._fitted.encoder, self.model._fitted.facts
        table = encoder.align(data.X, facts.estimator)
        sets = columns_of(fitted_set_factors(self.model._fitted))
        names = [*encoder.columns, *sets, *examination.covariates]
        request = Request(names, True, facts.outcome_code, None, self.model._outcome_form)
        chunks = split(table, request, data.y, data.sample_weight, np.arange(table.n_rows))
        kept = (usable_rows(filled(chunk, encoder.fills), facts.missing).groups for chunk in chunks)
        return np.concatenate([numbers.values for numbers in kept if numbers])


def _without_even_weights(examination: Examination) -> Examination:
    """Take sampling weights that are all the same as no weights."""
    if len(set().union(*examination.rows.collect(_extreme_weights))) > 1:
        return examination
    return replace(examination, rows=examination.rows.map(_unweighted), weighting="none")


def _extreme_weights(rows: ExaminedRows) -> set[float]:
    return {rows.weights.min(), rows.weights.max()} if len(rows) else set()


def _unweighted(rows: ExaminedRows) -> ExaminedRows:
    return replace(rows, weights=np.ones(len(rows)))
