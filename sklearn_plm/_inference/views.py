"""A fit of three or more classes, seen as several fits that each have one predictor or one mean.

Whatever reports on a yes/no outcome can then report on each.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_plm._inference.fit import CurveFindings, Fit
from sklearn_plm._likelihoods import Binomial
from sklearn_plm._likelihoods.categorical import Categorical
from sklearn_plm._numerics.deferred import Deferred


def class_views(fit: Fit) -> dict[Any, Fit]:
    """Return the fit with each class's chance as its mean, by label. One mean has no label."""
    if not isinstance(fit.likelihood, Categorical) or fit.focus is not None:
        return {None: fit}
    return {label: replace(fit, focus=code) for code, label in enumerate(fit.likelihood.labels)}


def predictor_views(fit: Fit) -> dict[Any, Fit]:
    """Return the part of the fit for each predictor, by label. One predictor has no label."""
    if not isinstance(fit.likelihood, Categorical):
        return {None: fit}
    labels = fit.likelihood.predictor_labels or (None,)
    return {label: _part(fit, index) for index, label in enumerate(labels)}


def _part(fit: Fit, index: int) -> Fit:
    width, count = fit.layout.width, fit.likelihood.n_predictors
    raw = slice(index * width, (index + 1) * width)
    each = fit.reported.restore(np.eye(len(fit.coef)))
    slopes = np.split(each[fit.reported.constants.shape[1] :], count)
    picker = np.vstack([each[index], slopes[index]])  # from `coef` to this intercept and slopes
    own = abs(picker).argmax(1)
    support, shift, invisible = fit.support, fit.raw_shift, fit.invisible[:, raw]
    assert fit.curves is not None
    return replace(
        fit,
        likelihood=Binomial(fit.likelihood.link.name),
        raw_coef=fit.raw_coef[raw],
        raw_covariance=Deferred(lambda: fit.raw_covariance.value[raw, raw]),
        coef=picker @ fit.coef,
        covariance=picker @ fit.covariance @ picker.T,
        aliasing=replace(
            fit.aliasing,
            involved=fit.aliasing.involved[own],
            dropped=tuple(np.flatnonzero(np.isin(own, fit.aliasing.dropped)).tolist()),
            combinations=np.pad(invisible, [(0, 0), (len(own), 0)]),
        ),
        separated=fit.separated[own],
        curves=_curves_of(fit.curves, index, count),
        skewness=None if fit.skewness is None else picker @ fit.skewness,
        support=support and Deferred(lambda: support.value.mapped(np.eye(len(fit.raw_coef))[raw])),
        raw_shift=shift and Deferred(lambda: shift.value[raw]),
        focus=None,
    )


def _curves_of(curves: CurveFindings, index: int, count: int) -> CurveFindings:
    def share(values: Any) -> Any:
        return values[index * len(values) // count : (index + 1) * len(values) // count]

    parts = curves.parameters, curves.edf, curves.sizes, curves.unexplained
    return CurveFindings(*map(share, parts), Deferred(lambda: share(curves.tests.value)))  # type: ignore[call-arg]
