"""The search for the outcome's smoothing parameters."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from sklearn_plm._solver.criteria import CRITERIA, WorkingModel
from sklearn_plm._solver.penalties import Penalties, Smoothing
from sklearn_plm._solver.pooling import pooled_reml
from sklearn_plm._solver.priors import Prior
from sklearn_plm._terms.term import Penalty
from sklearn_plm._typing import Array

_TOLERANCE = 0.002  # in the criterion, a deviance

Rung = tuple[int, ...]


def tune(
    model: WorkingModel, penalties: Penalties, smoothing: Smoothing, is_near: bool
) -> Smoothing:
    """Choose the parameters that the user did not fix, afresh unless `smoothing` `is_near`."""
    if isinstance(penalties.each[0], Prior):
        return pooled_reml(model, penalties, smoothing)
    criterion = model.problem.criterion
    smoothing = list(smoothing if is_near else penalties.initial)
    if criterion == "reml" and all(type(p) is Penalty and p.given is None for p in penalties.each):
        # These have derivatives, so Newton's method can move them all at once.
        first, log_weights = model.coordinates.n_rigid, np.log(np.concatenate(smoothing))
        gram, moments, square = model.sums.profiled(slice(first, None), slice(first))
        penalties.reml(
            gram,
            moments[None],
            np.array([square]),
            (0, 1),
            log_weights[None],
            *model.noise,
            _TOLERANCE,
        )
        return list(np.exp(log_weights)[:, None])

    matrix = penalties.matrix(smoothing)
    for index, (penalty, span) in enumerate(zip(penalties.each, penalties.spans, strict=True)):
        if penalty.given is None and penalty.roughness.any():
            judge = CRITERIA[criterion](model, matrix, span)
            smoothing[index] = search(
                lambda parameters: judge(penalty.matrix(parameters)),  # noqa: B023
                penalty.ladders(penalties.limits[index]),
                smoothing[index] if is_near else None,
            )
            matrix[span, span] = penalty.matrix(smoothing[index])
    return smoothing


def search(criterion: Callable[[Array], float], ladders: list[Array], start: Array | None) -> Array:
    """Return the best rung of each ladder, moving along one at a time by strides that halve.

    Criteria have local minima, so without a `start` the ladders are scanned first.
    """

    def values(rung: Rung) -> Array:
        return np.array([ladder[index] for ladder, index in zip(ladders, rung, strict=True)])

    @cache
    def score(rung: Rung) -> float:
        return float(np.fmin(criterion(values(rung)), np.inf))  # NaN loses

    def along(rung: Rung, axis: int, places: range | list[int]) -> Rung:
        moves = [(*rung[:axis], min(max(at, 0), tops[axis]), *rung[axis + 1 :]) for at in places]
        best = min(moves, key=score)
        return best if score(best) < score(rung) - 1e-9 * abs(score(rung)) else rung

    tops = [len(ladder) - 1 for ladder in ladders]
    stride = max(max(tops) // 16, 2)
    if start is None:
        shares = np.linspace(1, 0, max(tops) // (stride + 1) + 2)
        rung = min((tuple(round(share * top) for top in tops) for share in shares), key=score)
        for axis in range(len(tops)) if len(tops) > 1 else ():
            rung = along(rung, axis, range(tops[axis], -1, -stride - 1))
    else:
        pairs = zip(ladders, start, strict=True)
        rung = tuple(int(abs(np.log(ladder / value)).argmin()) for ladder, value in pairs)

    stride //= 2
    while stride:
        before = rung
        for axis, top in enumerate(tops):
            rung = along(rung, axis, [rung[axis] + stride, rung[axis] - stride, top])
        stride = stride // 2 if rung == before else stride
    return values(rung)
