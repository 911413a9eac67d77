"""Calibration by drawing outcomes from the fitted model, and fitting it again to each draw."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils import _safe_indexing, indexable

from sklearn_plm._checks.calibration import NullModel
from sklearn_plm._checks.examination import Examination
from sklearn_plm._checks.findings import Findings
from sklearn_plm._data.outcome import outcome_columns
from sklearn_plm._estimators.checks.subject import Data, Subject, fit_clone
from sklearn_plm._numerics.resampling import N_FOLDS
from sklearn_plm._numerics.rows import gather
from sklearn_plm._numerics.threads import muted_warnings
from sklearn_plm._tables.table import read_table, with_columns
from sklearn_plm._typing import Array

# A learner memorises if its squared error on its own rows is below this share of that on others.
_MEMORISES = 0.7
# The refits that measure a learner's shrinkage. Their mean has a fifth of the variance of one.
_N_REFITS = 5


@dataclass(frozen=True)
class Resampler:
    """Repeats the fit and the test on outcomes for which the model is true.

    Attributes
    ----------
    estimator, data, covariates
        As in the test itself. ``data.y`` is coded as numbers, with NaN where missing.
    classes : array or None
        The labels to give a classifier in place of those numbers.
    targets : tuple of transformers
        What y passes through on its way to the model, whose outcomes those numbers are.
    null : NullModel
        Draws the outcomes.
    find : callable
        Runs the test on an examination.
    trials : array or None
        What turns drawn proportions into counts of cases and controls.
    """

    estimator: Any
    data: Data
    covariates: Sequence[Any] | None
    classes: Array | None
    targets: tuple[Any, ...]
    null: NullModel
    find: Callable[[Examination], Findings]
    trials: Array | None

    @classmethod
    def of(
        cls,
        estimator: Any,
        data: Data,
        covariates: Sequence[Any] | None,
        find: Callable[[Examination], Findings],
        permute: bool,
    ) -> Resampler:
        """Prepare for a fitted `estimator`, or refuse if its p-value would be wrong."""
        subject = Subject.of(estimator)
        examination = subject.examine(data, covariates, number_rows=True)
        null = NullModel.of(examination, permute)
        classes = subject.model.classes_ if is_classifier(subject.model) else None
        X, trials = data.X, None
        if subject.is_own:
            # The drawn outcome takes the place of the one in X, with which it would disagree.
            model, code = subject.model, subject.outcome_code
            table, classes = read_table(X, model.namespace), model._classes
            y, trials = model._read_outcome(table, subject.outcome(data.y))
            if trials is None and model._fitted.facts.n_trials:
                trials = np.ones(len(y))
            if covariates:
                covariates = [table.name_of(each, "covariates") for each in covariates]
            if trials is not None or not subject.is_fixed:
                classes = None
            if dropped := list(outcome_columns(code, table.names)):
                X = with_columns(table.data, {}, dropped)
        else:
            # Rows of weight zero still need an outcome.
            y = np.full(np.shape(X)[0], null.mean[0] if classes is None else 0.0)
        data = data._replace(X=X, y=y)
        resampler = cls(estimator, data, covariates, classes, subject.targets, null, find, trials)
        return resampler._unshrunk() if subject.is_opaque(examination) else resampler

    def __call__(self, rng: np.random.Generator) -> Findings:
        data = self._draw(rng)
        with muted_warnings():  # they would be about outcomes that the user never saw
            subject = Subject.of(fit_clone(self.estimator, data))
            return self.find(subject.examine(data, self.covariates))

    def _unshrunk(self) -> Resampler:
        """Draw from the fit less its bias, which is how refits differ from it (Efron, 1979).

        A learner finds its own shrunken fit easier than it found the truth, so draws from that
        would leave less misfit than a true model does.
        """
        rng, rows, link = np.random.default_rng(0), self.null.rows, self.null.law.link
        with muted_warnings():
            refits = (fit_clone(self.estimator, self._draw(rng)) for _ in range(_N_REFITS))
            means = [link.mean(Subject.of(each).fitted(self.data.X)) for each in refits]
        bias = link.forward(np.mean(means, axis=0)[rows.positions]) - rows.predictor
        mean = link.mean(np.clip(rows.predictor - bias, *link.bounds))
        return replace(self, null=replace(self.null, mean=mean))

    def _draw(self, rng: np.random.Generator) -> Data:
        y = self.data.y.copy()
        y[self.null.rows.positions] = self.null.draw(rng)
        for target in reversed(self.targets):
            y = np.ravel(target.inverse_transform(y[:, None]))
        if self.classes is not None:
            labels = self.classes[np.nan_to_num(y).astype(np.intp)]
            y = np.where(np.isnan(y), np.array(None), labels) if np.isnan(y).any() else labels
        if self.trials is not None:
            y = np.column_stack([y, 1 - y]) * self.trials[:, None]
        return self.data._replace(y=y)


def refuse_memoriser(estimator: Any, data: Data, examination: Examination) -> None:
    """Raise ValueError if the estimator fits its own rows much better than it fits others."""
    rows = gather(examination.rows).with_weight()
    likelihood, positions = examination.likelihood, rows.positions
    assert positions is not None
    splitter = StratifiedKFold if likelihood.has_classes else KFold
    held_out = np.empty(len(rows))
    for train, test in splitter(N_FOLDS, shuffle=True, random_state=0).split(rows.y, rows.y):
        subject = Subject.of(fit_clone(estimator, _take(data, positions[train])))
        held_out[test] = subject.fitted(_take(data, positions[test]).X)
    own, others = (
        rows.weights @ (rows.y - likelihood.link.mean(predictor)) ** 2
        for predictor in (rows.predictor, held_out)
    )
    ratio = own / others if others else 1.0
    if ratio < _MEMORISES:
        raise ValueError(
            f"{type(Subject.of(estimator).model).__name__} memorises its training rows: its "
            f"squared error there is {ratio:.0%} of that on held-out rows, so its residuals say "
            "nothing about its fit. Fit it to some of the rows, wrap it in FrozenEstimator, and "
            "test it on the others."
        )


def _take(data: Data, positions: Array) -> Data:
    parts = indexable(*data)
    return Data(*(None if part is None else _safe_indexing(part, positions) for part in parts))
