"""A search for a model's terms, and cross-validation when some outcomes are missing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.metrics import get_scorer
from sklearn.model_selection import StratifiedKFold
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRequest

from sklearn_plm._data.chunks import SKIPPING
from sklearn_plm._data.outcome import read_outcome
from sklearn_plm._estimators.checks.subject import Subject
from sklearn_plm._estimators.routing import as_routing, score_requests, takes_weights
from sklearn_plm._estimators.search import SpecificationSearch
from sklearn_plm._tables.columns import read_vector
from sklearn_plm._tables.table import as_frame, check_index, read_table
from sklearn_plm._typing import Array

__all__ = ["MissingStratifiedKFold", "SpecificationSearch", "observed_scorer"]


class MissingStratifiedKFold(StratifiedKFold):
    """Stratified folds in which the missing outcomes form a stratum of their own.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds.
    shuffle : bool, default=False
        Whether to shuffle each stratum before splitting it.
    random_state : int or RandomState, optional
        Seeds the shuffle.

    Examples
    --------
    >>> from sklearn_plm.model_selection import MissingStratifiedKFold
    >>> y = [0, 0, 1, 1, None, None]
    >>> [test.tolist() for _, test in MissingStratifiedKFold(2).split(y, y)]
    [[0, 2, 4], [1, 3, 5]]
    """

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Yield the training and the test rows of each fold.

        Parameters
        ----------
        X : array or frame
            The covariates.
        y : array-like
            The classes, with NaN, None or ``pd.NA`` where missing.
        groups : None
            Not used.

        Returns
        -------
        iterator of (ndarray, ndarray)
            The positions of the rows.
        """
        if y is None:
            raise ValueError("MissingStratifiedKFold needs y, even if a formula names the outcome.")
        values = read_vector("y", y, len(X)).values
        return super().split(X, pd.factorize(values, use_na_sentinel=False)[0], groups)


def observed_scorer(scoring: str | Callable[..., float]) -> ObservedScorer:
    """Wrap a scorer so that it skips the rows whose outcome is missing.

    It also skips rows that a model with ``missing="drop"`` cannot predict.

    Parameters
    ----------
    scoring : str or callable
        A scorer, or the name of one.

    Returns
    -------
    callable
        A scorer that takes ``(estimator, X, y=None, sample_weight=None)``. Under metadata
        routing it asks for what `scoring` asks for, and for the weights unless `scoring` declines
        or cannot take them. Its ``set_score_request`` changes that.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn_plm.model_selection import observed_scorer
    >>> model = DummyClassifier().fit([[0], [0], [0]], [1, 1, 0])
    >>> observed_scorer("accuracy")(model, [[0], [0], [0]], [1, 0, None])
    0.5
    """
    return ObservedScorer(get_scorer(scoring))


@dataclass(eq=False)
class ObservedScorer:
    """What `observed_scorer` returns."""

    scorer: Callable[..., float]
    requests: dict[str, Any] | None = None

    def __call__(
        self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None, **metadata: Any
    ) -> float:
        """Score `estimator` on the rows with an observed outcome."""
        check_index(X=(X := as_frame(X)), y=y, sample_weight=sample_weight)
        subject, n_rows = Subject.of(estimator), np.shape(X)[0]
        form = subject.model._outcome_form if subject.is_own else None
        form = "counts" if form == "shares" else form
        if y is None or (form and np.ndim(y) > 1):
            table = read_table(X, subject.model.namespace if subject.is_own else None)
            outcome = read_outcome(table, y, subject.outcome_code, None, form)
        else:
            outcome = read_vector("y", y, n_rows)
        missing = outcome.missing()
        known = np.ones(n_rows, bool) if missing is None else ~missing
        if subject.is_own and subject.model.missing in SKIPPING:
            known &= ~np.isnan(subject.fitted(X))
        if not known.any():
            raise ValueError("No row has an observed outcome to score. Use MissingStratifiedKFold.")
        rows = np.flatnonzero(known)
        labels = outcome.take(rows).labels()
        labels = labels if labels.ndim > 1 else pd.Series(labels).infer_objects().to_numpy()
        if sample_weight is not None:
            metadata["sample_weight"] = sample_weight
        for name, value in metadata.items():
            if np.shape(value)[:1] == (n_rows,):
                metadata[name] = _safe_indexing(value, rows)
        return self.scorer(estimator, _safe_indexing(X, rows), labels, **metadata)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Say which metadata to ask for under routing, as for scikit-learn's own scorers."""
        self.requests = self.get_metadata_routing().score.requests | requests
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Return what the scorer asks for."""
        return as_routing(type(self).__name__, self.requests or score_requests(self.scorer))

    def _accept_sample_weight(self) -> bool:
        return takes_weights(self.scorer)
