"""The completed tables on which a model with multiple imputation is tested."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sklearn_plm._estimators.checks.subject import Data, Subject
from sklearn_plm._estimators.recipe import Inputs


class Imputed(NamedTuple):
    """The model without the steps before it, its tables, and the share of rows with no gaps."""

    subject: Subject
    tables: Iterator[Data]
    complete_share: float


def imputed(subject: Subject, data: Data, covariates: Sequence[Any] | None) -> Imputed | None:
    """Impute afresh, since a model keeps no rows. None if there is nothing to impute.

    Any further `covariates` join in, or the imputed values would lose their ties to them.
    """
    if not subject.is_own or subject.model._fitted.facts.missing != "multiple":
        return None
    model, state = subject.model, subject.model._fitted
    table = state.encoder.align(subject.inputs(data.X), state.facts.estimator)
    inputs = Inputs(table, subject.outcome(data.y), data.sample_weight, data.groups)
    names = [] if subject.steps else [table.name_of(c, "covariates") for c in covariates or ()]
    if not (gaps := model._gaps(inputs, model._recipe(replace(table, data=None)), names)):
        return None
    if subject.is_fixed:
        raise ValueError(
            "These rows have gaps, and imputing them would fit the frozen model again. Test the "
            "model itself, without FrozenEstimator."
        )
    if subject.steps and covariates:
        raise ValueError(
            'With missing="multiple", covariates must be columns that the model itself is given. '
            "Leave covariates out, or test the model outside its Pipeline."
        )
    completed = gaps.completed(model.n_imputations, model._settled)
    tables = (data._replace(X=each, y=None) for each in completed)
    return Imputed(replace(subject, steps=(), targets=()), tables, gaps.complete_share)
