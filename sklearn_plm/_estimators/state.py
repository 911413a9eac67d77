"""All that a fitted model keeps, and predictions from it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sklearn_plm._data.chunks import Chunk, Request, read_chunks
from sklearn_plm._data.digest import Digest
from sklearn_plm._data.encoder import Encoder
from sklearn_plm._estimators.pickling import register
from sklearn_plm._estimators.propensity import Propensity
from sklearn_plm._formula.factors import Factor
from sklearn_plm._inference.contrasts import Contrasts
from sklearn_plm._inference.fit import Aliasing, CurveFindings, Fit
from sklearn_plm._inference.joint_tests import JointEvidence
from sklearn_plm._inference.smooth_tests import Evidence
from sklearn_plm._inference.views import predictor_views
from sklearn_plm._likelihoods.categorical import Categorical
from sklearn_plm._reports.answers import undetermined
from sklearn_plm._reports.facts import Facts
from sklearn_plm._tables.table import is_dask
from sklearn_plm._terms.axis import Axis
from sklearn_plm._terms.kernel import KernelSmooth
from sklearn_plm._terms.kernel_nodes import Anchors
from sklearn_plm._terms.layout import Layout
from sklearn_plm._terms.linear import LinearTerm
from sklearn_plm._terms.ranked import RankedSpline
from sklearn_plm._terms.smooth import Smooth, SmoothRequest, Tensor
from sklearn_plm._terms.spline import Spline
from sklearn_plm._typing import Array
from sklearn_plm.exceptions import CollinearityWarning, ExtrapolationWarning

# As a share of the fitted range.
_FAR_OUTSIDE = 0.15

Features = Mapping[str, Array]
# Takes the fit, some complete rows' features and their number; gives a result for each row.
RowFunction = Callable[[Fit, Features, int], Array]


@dataclass(frozen=True)
class FittedState:
    """How to read rows, the estimates, and facts about the fit.

    Attributes
    ----------
    digests : dict
        For each of the `entangled_columns`.
    pairs : dict
        The values of each column of numbers that had only two.
    """

    encoder: Encoder
    fit: Fit
    facts: Facts
    digests: dict[str, Digest] = field(default_factory=dict)
    pairs: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    propensity: Propensity | None = None

    def for_each_row(self, X: Any, function: RowFunction) -> Any:
        """Apply `function` to `X`, with NaN for rows that lack a covariate; lazily on Dask."""
        table = self.encoder.align(X, self.facts.estimator)
        chunks = read_chunks(table, Request(self.encoder.columns))
        if is_dask(X):
            from sklearn_plm._data.dask_input import lazy_array, shuffles

            if shuffles(X):
                warnings.warn(
                    "X comes from a sort, shuffle or merge, after which Dask fixes no order of "
                    "rows, so these results cannot be set beside it. Call X.persist() first.",
                    UserWarning,
                    stacklevel=3,
                )
            nothing = {factor.key: factor.empty() for factor in self.encoder.factors}
            results = chunks.map(self._apply, function).map(lambda result: result[0])
            return lazy_array(X, results, function(self.fit, nothing, 0))
        parts = chunks.collect(self._apply, function)
        if far := {name: None for _, names, _ in parts for name in names}:
            warn_of_extrapolation(list(far))
        if count := sum(part[2] for part in parts):
            message = undetermined(self.fit, f"the predictions for {count:,} of these rows")
            warnings.warn(message, CollinearityWarning, stacklevel=3)
        return parts[0][0] if len(parts) == 1 else np.concatenate([part[0] for part in parts])

    def _apply(self, chunk: Chunk, function: RowFunction) -> tuple[Array, list[str], int]:
        """Return the results, the covariates far out of range, and how many rows are guesses."""
        features, size, complete = self.encoder.features(chunk, self.facts.missing)
        values = function(self.fit, features, size)
        far = [name for basis in self.fit.layout.smooths for name in far_outside(basis, features)]
        n_guesses = 0
        if len(self.fit.aliasing.combinations):
            design, parts = self.fit.layout.design(features, size), predictor_views(self.fit)
            each = [Contrasts(part, design).is_estimable for part in parts.values()]
            n_guesses = size - int(np.all(each, axis=0).sum())
        if complete is None:
            return values, far, n_guesses
        kind = float if values.dtype.kind in "fiu" else object
        filled = np.full((chunk.size, *values.shape[1:]), np.nan, kind)
        filled[complete] = values
        return filled, far, n_guesses


register(FittedState, Facts, Encoder, Factor, Fit, Aliasing, CurveFindings, Digest, Propensity)
register(Evidence, JointEvidence, RankedSpline)
register(Layout, LinearTerm, Spline, KernelSmooth, SmoothRequest, Tensor, Anchors, Axis)


def predictor(fit: Fit, features: Features, size: int) -> Array:
    """Return the linear predictor."""
    return fit.layout.predictor(features, size, fit.raw_coef)


def mean(fit: Fit, features: Features, size: int) -> Array:
    """Return the expected outcome, or a column for the chance of each of three or more classes."""
    if isinstance(fit.likelihood, Categorical):
        design, offset = fit.layout.design(features, size), fit.layout.offset(features)
        return fit.likelihood.probabilities(fit.predictors(design, offset), fit.parameters).T
    return fit.likelihood.link.mean(predictor(fit, features, size))


def far_outside(basis: Smooth, features: Features) -> list[str]:
    """Describe each of a smooth's covariates that has values far outside its fitted range."""
    if not basis.extrapolates:
        return []
    found = []
    for name, key, (low, high) in zip(
        basis.request.names, basis.request.keys, basis.ranges.tolist(), strict=True
    ):
        values, margin = features[key], _FAR_OUTSIDE * (high - low)
        if len(values):
            extremes = (values[0], values[0]) if len(values) == 1 else (values.min(), values.max())
            if extremes[0] < low - margin or extremes[1] > high + margin:
                found.append(f"{name!r} (fitted from {low:g} to {high:g})")
    return found


def warn_of_extrapolation(covariates: list[str]) -> None:
    """Warn once for all the `covariates` that `far_outside` described."""
    warnings.warn(
        f"Some values lie far outside the range of {' and '.join(covariates)}. There the smooth "
        "continues as a straight line.",
        ExtrapolationWarning,
        stacklevel=4,
    )
