"""One fit from those of the completed tables, by Rubin's rules. All must have one layout."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from sklearn_plm._inference.fit import CurveFindings, Fit
from sklearn_plm._inference.rubin import Pooled, deviations_of
from sklearn_plm._inference.smooth_tests import Evidence
from sklearn_plm._numerics.deferred import Deferred
from sklearn_plm._numerics.linalg import positive_solver
from sklearn_plm._terms.layout import Layout
from sklearn_plm._terms.smooth import Smooth
from sklearn_plm._typing import Array


def fixed(layout: Layout) -> Layout:
    """Return the layout with bases that cannot grow."""
    terms = (replace(t, most_cells=None) if isinstance(t, Smooth) else t for t in layout.penalised)
    return replace(layout, penalised=tuple(terms))


def pool(fits: Sequence[Fit]) -> Fit:
    """Average the estimates, and add their spread to their covariance."""
    first, layout = max(fits, key=lambda fit: len(fit.aliasing.combinations)), fits[0].layout
    spread = deviations_of(np.array([fit.coef for fit in fits]))
    support = Deferred(lambda: _pooled(fits, first))
    shapes = {
        field.name: float(np.median([getattr(fit.likelihood, field.name) for fit in fits]))
        for field in fields(first.likelihood)
        if isinstance(getattr(first.likelihood, field.name), float)
    }
    averaged = ["raw_coef", "coef", "scale", "edf", "deviance", "aic", "dof", "offset_misfit"]
    skewed = [fit.skewness for fit in fits if fit.skewness is not None]
    return replace(
        first,
        **{name: _mean(fits, name) for name in averaged},
        layout=layout,
        likelihood=replace(first.likelihood, **shapes),  # type: ignore[arg-type]
        raw_covariance=Deferred(lambda: support.value.total),
        covariance=_mean(fits, "covariance") + spread.T @ spread,
        separated=np.any([fit.separated for fit in fits], axis=0),
        separating=tuple(dict.fromkeys(name for fit in fits for name in fit.separating)),
        curves=first.curves and _curves(fits),
        n_iter=max(fit.n_iter for fit in fits),
        converged=all(fit.converged for fit in fits),
        skewness=np.sum(skewed, axis=0) / len(fits) if skewed else None,
        support=support,  # type: ignore[arg-type]
        raw_shift=first.raw_shift and Deferred(lambda: np.array(list(map(_shift, fits))).mean(0)),
        variance_pvalue=float(np.median([fit.variance_pvalue for fit in fits])),
    )


def _mean(records: Sequence[Any], name: str) -> Any:
    mean = np.mean([getattr(record, name) for record in records], axis=0)
    return mean if mean.ndim else float(mean)


def _shift(fit: Fit) -> Array | float:
    return fit.raw_shift.value if fit.raw_shift else 0.0


def _pooled(fits: Sequence[Fit], first: Fit) -> Pooled:
    """Pool the centres of the intervals, in the coordinates of the `first` fit's covariance."""
    deviations = deviations_of(np.array([fit.raw_coef + _shift(fit) for fit in fits]))
    covariances = [fit.raw_covariance.value for fit in fits]
    if first.whitening is not None:
        lengths = np.linalg.norm(first.whitening, axis=1).clip(1e-300)  # columns have any units
        inverse = np.linalg.pinv(first.whitening / lengths[:, None]) / lengths
        maps = (inverse @ fit.whitening for fit in fits)
        covariances = [each @ own @ each.T for each, own in zip(maps, covariances, strict=True)]
        deviations = deviations @ inverse.T
    complete = first.support.value if first.support else None
    return Pooled(sum(covariances) / len(fits), deviations, complete, first.dof)  # type: ignore[arg-type]


def _curves(fits: Sequence[Fit]) -> CurveFindings:
    each = [fit.curves for fit in fits if fit.curves]
    first, evidence = each[0], Deferred(lambda: _evidence(each))
    return replace(
        first,
        parameters=np.median([curves.parameters for curves in each], axis=0),
        edf=_mean(each, "edf"),
        unexplained=_mean(each, "unexplained"),
        tests=first.tests.on(evidence) if len(first.edf) else first.tests,
        joint=first.joint and first.joint.on(evidence),
    )


def _evidence(each: Sequence[CurveFindings]) -> Evidence:
    """Pool the sums behind the tests of curves.

    Each table has its own information, so a strong term moves the sums of all the others. They are
    therefore solved for coefficients, and turned back into sums under the mean information.
    """
    parts: list[Evidence] = [curves.tests.source.value for curves in each]
    first, gram = parts[0], _mean(parts, "gram")
    coef = np.array([positive_solver(part.gram + first.penalty)(part.moments) for part in parts])
    joints = [curves.joint.value for curves in each if curves.joint]
    for own, joint in zip(coef, joints, strict=False):  # each table standardised its own slopes
        rigid = own[: joint.readout.shape[1]]
        excess = joint.origin - joints[0].origin + (joint.readout - joints[0].readout) @ rigid
        lengths = np.linalg.norm(joints[0].readout, axis=1).clip(1e-300)
        rigid += np.linalg.lstsq(joints[0].readout / lengths[:, None], excess / lengths)[0]
    moments = coef @ (gram + first.penalty)
    support = Pooled(_mean(parts, "meat"), deviations_of(moments), first.support, first.dof)
    return replace(
        first,
        gram=gram,
        moments=moments.mean(0),
        residual=_mean(parts, "residual"),
        meat=support.total,
        support=support,  # type: ignore[arg-type]
        scale=_mean(parts, "scale"),
    )
