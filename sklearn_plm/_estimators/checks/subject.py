"""The estimator under test, with its wrappers taken off."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sklearn_plm._checks.examination import Examination
from sklearn_plm._checks.study import NoDesign
from sklearn_plm._data.chunks import Chunk, Request, read_chunks, split, usable_rows
from sklearn_plm._data.outcome import distinct_labels
from sklearn_plm._estimators import state
from sklearn_plm._estimators.base import BaseModel
from sklearn_plm._estimators.checks.covariates import numbered, with_covariates
from sklearn_plm._estimators.checks.foreign import densify, examine_foreign, linear_predictor
from sklearn_plm._estimators.linear import HomoscedasticLinearRegressor
from sklearn_plm._estimators.logistic import PartiallyLinearLogisticRegressor
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._tables.table import Table, is_dask, read_table
from sklearn_plm._typing import Array


class Data(NamedTuple):
    """The arguments of ``fit``."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    groups: Any = None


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
    """Fit a clone, handing the weights to its last step, and the groups if it is our own model."""
    if isinstance(estimator, FrozenEstimator):
        return estimator
    estimator = last = clone(estimator)
    prefix = ""
    while isinstance(last, Pipeline):
        name, last = last.steps[-1]
        prefix += "" if get_config()["enable_metadata_routing"] else f"{name}__"
    metadata = {"sample_weight": data.sample_weight}
    if isinstance(last, BaseModel):
        metadata["groups"] = data.groups
    if isinstance(last, FrozenEstimator):
        metadata = {}
    given = {prefix + name: value for name, value in metadata.items() if value is not None}
    estimator.fit(data.X, data.y, **given)
    return estimator


@dataclass(frozen=True)
class Subject:
    """A fitted estimator, as the steps that transform X and the model that follows them.

    Attributes
    ----------
    model : estimator
        The innermost classifier or regressor.
    steps : tuple of transformers
        What X passes through on its way there.
    is_fixed : bool
        Whether it estimated nothing from the rows that it is tested on.
    """

    model: Any
    steps: tuple[Any, ...]
    is_fixed: bool

    @classmethod
    def of(cls, estimator: Any, is_fixed: bool = False) -> Subject:
        """Unwrap pipelines, searches, tests and frozen estimators."""
        steps: list[Any] = []
        while True:
            if isinstance(estimator, FrozenEstimator):
                estimator, is_fixed = estimator.estimator, True
            elif isinstance(estimator, Pipeline):
                *earlier, estimator = (step for _, step in estimator.steps)
                steps += [step for step in earlier if step not in (None, "passthrough")]
            elif hasattr(estimator, "best_estimator_"):
                estimator = estimator.best_estimator_
            elif hasattr(estimator, "pvalue_"):  # another test, as the last step
                estimator = estimator.estimator_
            elif hasattr(estimator, "predict"):
                return cls(estimator, tuple(steps), is_fixed)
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

    def kind_of(self, name: str) -> str:
        """Return the `Column.kind` that the model remembers for a column."""
        return self.model._fitted.encoder.kinds.get(name, "number") if self.is_own else "number"

    def inputs(self, X: Any) -> Any:
        """Return what the model sees of `X`."""
        for step in self.steps:
            X = step.transform(X)
        return X

    def predictor(self, X: Any) -> Array:
        """Return the predictions on the scale of the link."""
        if self.is_own:
            return self.model._fitted.for_each_row(self.inputs(X), state.predictor)
        return linear_predictor(self.model, self.inputs(X))

    def covariate_table(self, X: Any, are_named: bool) -> Table:
        """Return the table of covariates: `X` if the user named them, and else the model's."""
        return read_table(densify(X if are_named else self.inputs(X)))

    def examine(
        self, data: Data, covariates: Sequence[Any] | None, number_rows: bool = False
    ) -> Examination:
        """Set the rows beside their predictions. `number_rows` adds their positions, as `ROW`."""
        if is_dask(data.X) and (self.steps or not self.is_own):
            raise ValueError(
                "Dask input needs one of sklearn_plm's own models, outside a Pipeline."
            )
        inner = data._replace(X=self.inputs(data.X))
        # Named covariates are columns of the user's X, which a model after other steps never sees.
        must_attach = not self.is_own or bool(self.steps and covariates)
        if self.is_own:
            seen = None if must_attach else covariates
            examination = self.model._examine(*inner, seen)
            if must_attach or number_rows:
                examination = numbered(examination, self._positions(inner, examination))
        else:
            examination = examine_foreign(self.model, *inner)
        if must_attach:
            table = read_table(densify(data.X if covariates else inner.X))
            names = [table.name_of(each, "covariates") for each in covariates or table.names]
            examination = with_covariates(examination, [table.column(name) for name in names])
        if examination.weighting == "sampling" and data.sample_weight is not None:
            examination = _without_even_weights(examination)
        return replace(examination, layout=NoDesign()) if self.is_fixed else examination

    def _positions(self, data: Data, examination: Examination) -> Array:
        """Find which rows our own model kept, by passing their numbers through its filter."""
        encoder, facts = self.model._fitted.encoder, self.model._fitted.facts
        table = encoder.align(data.X, facts.estimator)
        request = Request([*encoder.columns, *examination.covariates], True, facts.outcome_code)
        chunks = split(table, request, data.y, data.sample_weight, np.arange(table.n_rows))
        kept = (usable_rows(chunk, facts.missing).groups for chunk in chunks)
        return np.concatenate([numbers.values for numbers in kept if numbers])


def _without_even_weights(examination: Examination) -> Examination:
    """Take sampling weights that are all the same as no weights."""
    if len(set().union(*examination.rows.collect(_extreme_weights))) > 1:
        return examination
    return replace(examination, rows=examination.rows.map(_unweighted), weighting="none")


def _extreme_weights(rows: Rows) -> set[float]:
    return {rows.weights.min(), rows.weights.max()} if len(rows) else set()


def _unweighted(rows: Rows) -> Rows:
    return replace(rows, weights=np.ones(len(rows)))
