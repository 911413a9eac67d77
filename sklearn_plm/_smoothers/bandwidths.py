"""Criteria that choose one curve's bandwidths, and the search over them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from sklearn_plm._numerics.linalg import positive_solver
from sklearn_plm._numerics.typing import Array
from sklearn_plm._smoothers.local_polynomial import BinnedCurve, LocalPolynomial
from sklearn_plm._smoothers.neighbourhoods import Neighbourhoods
from sklearn_plm._smoothers.protocol import RIDGE, Sums

_LADDER_RATIO = 1.2

Criterion = Callable[[Array], Array]
Rung = tuple[int, ...]


@dataclass(frozen=True)
class CurveProblem:
    """Partial residuals to be smoothed by one curve.

    `splits` and `binned_residuals` are as in `Targets` and `Details`, for this curve alone.
    `edf_cost` is what the AIC charges for a degree of freedom. `harmonics` are functions at the
    nodes, from the smoothest to the roughest.
    """

    curve: BinnedCurve
    sums: Sums
    n: float
    scale: float | None
    edf_cost: float
    harmonics: Array
    splits: Callable[[], list[tuple[Sums, Sums]]]
    binned_residuals: Callable[[], tuple[Array, Array]]

    def fit(self, bandwidths: Array) -> tuple[Array, LocalPolynomial]:
        """Return each variable's residual sum of squares, and the smoother."""
        smoother = LocalPolynomial(self.curve, bandwidths)
        return self.sums.residual_squares(smoother.fit(*self._detrended)), smoother

    @cached_property
    def _detrended(self) -> tuple[Array, Array]:
        return self.curve.detrend(self.sums.moments)

    def aic(self, squares: Array, edf: float | Array) -> Array:
        """Return the corrected AIC of Hurvich, Simonoff and Tsai."""
        cost = self.edf_cost * edf * self.n / np.maximum(self.n - edf - 2, 1e-3)
        if self.scale:
            return squares / self.scale + cost
        return self.n * np.log(np.maximum(squares, 1e-12 * self.sums.squares + 1e-300)) + cost


def _aic(problem: CurveProblem) -> Criterion:
    def criterion(bandwidths: Array) -> Array:
        squares, smoother = problem.fit(bandwidths)
        return problem.aic(squares, smoother.edf)

    return criterion


def _gcv(problem: CurveProblem) -> Criterion:
    def criterion(bandwidths: Array) -> Array:
        squares, smoother = problem.fit(bandwidths)
        return squares / max(1 - smoother.edf / problem.n, 1e-3) ** 2

    return criterion


def _leave_one_out(problem: CurveProblem) -> Criterion:
    """Inflate the residuals at each node by the leverage of a typical row there."""
    pearson, weighted = np.abs(problem.binned_residuals())
    row_weight = weighted / (pearson + 1e-300)

    def criterion(bandwidths: Array) -> Array:
        squares, smoother = problem.fit(bandwidths)
        leverage = np.minimum(smoother.self_weights * row_weight, 0.99)
        return squares + pearson @ ((1 - leverage) ** -2 - 1)

    return criterion


def _k_fold(problem: CurveProblem) -> Criterion:
    splits = [
        (BinnedCurve(problem.curve.nodes, train.gram, problem.n), train.moments, test)
        for train, test in problem.splits()
    ]

    def criterion(bandwidths: Array) -> Array:
        return np.sum(
            [
                test.residual_squares(LocalPolynomial(curve, bandwidths)(moments))
                for curve, moments, test in splits
            ],
            axis=0,
        )

    return criterion


def _plug_in(problem: CurveProblem) -> Criterion:
    """Minimise squared bias plus variance, with a series estimate standing in for the truth."""
    gram, moments, _ = problem.sums
    candidates = []
    for order in range(1, problem.harmonics.shape[1] + 1):
        series = problem.harmonics[:, :order]
        pilot = series @ positive_solver(series.T @ gram @ series, RIDGE)(series.T @ moments)
        squares = problem.sums.residual_squares(pilot)
        candidates.append((problem.aic(squares, order)[0], order, squares[0], pilot))
    _, order, square, pilot = min(candidates, key=lambda candidate: candidate[:2])
    scale = problem.scale or square / max(problem.n - order, 1)
    truth = Sums(gram, gram @ pilot, (pilot * (gram @ pilot)).sum(0))

    def criterion(bandwidths: Array) -> Array:
        smoother = LocalPolynomial(problem.curve, bandwidths)
        # The trace of the squared smoother, by the usual ratio ∫K² / K(0) for each covariate.
        variance = scale * smoother.edf * 0.75 ** len(bandwidths)
        return truth.residual_squares(smoother(truth.moments)) + variance

    return criterion


CRITERIA: dict[str, Callable[[CurveProblem], Criterion]] = {
    "auto": _aic,
    "loo": _leave_one_out,
    "cv": _k_fold,
    "gcv": _gcv,
    "plugin": _plug_in,
}


def ladders(nodes: Neighbourhoods) -> list[Array]:
    """Return the bandwidths to try for each covariate: from the nodes' spacing to a flat fit."""
    result = []
    for axis in nodes.coordinates:
        span = np.ptp(axis)
        finest = 0.25 * axis.std()
        if nodes.is_grid:  # with few nodes, the second lets each stand nearly alone
            finest = min(0.6 * np.median(np.diff(axis)), 0.08 * span)
        rungs = finest * _LADDER_RATIO ** np.arange(
            np.log(0.45 * span / finest) / np.log(_LADDER_RATIO) + 1e-6
        )
        result.append(nodes.kernel.reach * np.append(rungs, span * np.array([0.6, 1.0, 10.0])))
    return result


def search(criterion: Criterion, rungs: list[Array], start: Array | None) -> Array:
    """Return the best bandwidths for each variable, as rows.

    Without a `start`, scan the ladders side by side first. Then move one covariate at a time.
    """

    def bandwidths(rung: Rung) -> Array:
        return np.array([ladder[index] for ladder, index in zip(rungs, rung, strict=True)])

    @cache
    def score(rung: Rung) -> list[float]:
        return np.fmin(criterion(bandwidths(rung)), np.inf).tolist()  # NaN loses

    tops = np.array([len(ladder) - 1 for ladder in rungs])
    if start is None:
        fractions = np.linspace(1, 0, tops.max() // 2 + 2)
        scan = [tuple(np.rint(tops * fraction).astype(int).tolist()) for fraction in fractions]
    else:
        scan = [
            tuple(int(abs(ladder - h).argmin()) for ladder, h in zip(rungs, start, strict=True))
        ]

    def climb(rung: Rung, variable: int) -> Rung:
        while True:
            moves = [
                (*rung[:axis], index, *rung[axis + 1 :])
                for axis, top in enumerate(tops.tolist())
                for index in (min(rung[axis] + 1, top), max(rung[axis] - 1, 0), top)
            ]
            if start is None:  # from a flat fit, the way down may start with a rise
                moves += [
                    (*rung[:axis], index, *rung[axis + 1 :])
                    for axis, top in enumerate(tops.tolist())
                    for index in range(1, top - 1, 3)
                    if len(rung) > 1 and rung[axis] >= top - 2
                ]
            best = min(moves, key=lambda move: score(move)[variable])
            if score(best)[variable] >= score(rung)[variable] - 1e-9 * abs(score(rung)[variable]):
                return rung
            rung = best

    best_scanned = np.argmin([score(rung) for rung in scan], axis=0)
    return np.array([bandwidths(climb(scan[at], i)) for i, at in enumerate(best_scanned)])
