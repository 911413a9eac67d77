"""The model behind a picture, and the way back from its inputs to the user's columns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing

from sklearn_plm._estimators.checks.subject import Subject
from sklearn_plm._estimators.state import FittedState
from sklearn_plm._likelihoods.categorical import Categorical
from sklearn_plm._tables.columns import restore
from sklearn_plm._tables.table import is_dask
from sklearn_plm._typing import Array

# Steps that map each column on its own, in a way that can be undone.
_SCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)


def own_subject(estimator: Any) -> Subject:
    """Unwrap `estimator`, which must hold one of this package's models."""
    subject = Subject.of(estimator)
    if not subject.is_own:
        raise TypeError(
            "estimator must be one of sklearn_plm's models, or a Pipeline or search that ends in "
            f"one; got {type(subject.model).__name__}."
        )
    return subject


def event_of(state: FittedState, is_linked: bool = True) -> Any:
    """Return the class that effects are for, or words for it if there are three or more."""
    if not isinstance(law := state.fit.likelihood, Categorical):
        return state.facts.event
    if not is_linked:
        return "each class"
    return f"each class over {law.labels[0]}" if law.predictor_labels else "a higher class"


def in_memory(X: Any) -> Any:
    """Return `X`, unless it is a Dask collection."""
    if is_dask(X):
        raise ValueError("A plot needs X in memory. Pass a sample: X.sample(frac=0.01).compute().")
    return X


@dataclass(frozen=True)
class Origins:
    """Gives the columns that come out of some pipeline steps their names and units back.

    Attributes
    ----------
    steps : sequence of transformers
        What the user's X passed through.
    seen : sequence of str
        What the estimator after them calls its columns.
    names : sequence of str
        What the steps call them.
    """

    steps: Sequence[Any]
    seen: Sequence[str]
    names: Sequence[str]

    @classmethod
    def of(cls, steps: Sequence[Any], receiver: Any) -> Origins:
        """Trace the columns that `receiver`, a fitted estimator, got from `steps`."""
        if hasattr(receiver, "feature_names_in_"):
            return cls(steps, *[list(receiver.feature_names_in_)] * 2)
        seen = [f"x{position}" for position in range(getattr(receiver, "n_features_in_", 0))]
        names = None
        for step in steps:
            try:
                names = step.get_feature_names_out(names)
            except AttributeError:  # this step, or one inside it, does not name its columns
                names = None
        return cls(steps, seen, seen if names is None else list(names))

    def name(self, text: str) -> str:
        """Replace x0, x1, ... in `text` by the names that an array has lost."""
        names = dict(zip(self.seen, self.names, strict=True))
        return re.sub(r"\bx\d+\b", lambda match: names.get(match[0], match[0]), text)

    def seen_name(self, text: str) -> str:
        """Undo `name` for a column, or for its smooth."""
        for seen, name in zip(self.seen, self.names, strict=True):
            if text in (name, f"s({name})"):
                return seen
        return text

    def is_scaled(self, column: str) -> bool:
        """Whether `column` last came out of a scaler."""
        return column in self.seen and bool(self._scalers())

    def values(self, column: str, values: Array, kind: str = "number") -> Array:
        """Undo the scalers that `column` last went through, and restore dates."""
        return restore(self._through(self._scalers(), "inverse_transform", column, values), kind)

    def seen_values(self, column: str, values: Any) -> Any:
        """Put the user's `values` through those scalers."""
        return self._through(self._scalers()[::-1], "transform", column, values)

    def _scalers(self) -> list[Any]:
        return list(takewhile(lambda step: isinstance(step, _SCALERS), reversed(self.steps)))

    def _through(self, steps: Sequence[Any], method: str, column: str, values: Any) -> Any:
        for step in steps if self.is_scaled(column) else ():
            position = self.seen.index(column)
            rows: Any = np.zeros((np.size(values), len(self.seen)))
            rows[:, position] = values
            rows = pd.DataFrame(rows, columns=getattr(step, "feature_names_in_", None))
            values = np.asarray(getattr(step, method)(rows))[:, position]
        return values
