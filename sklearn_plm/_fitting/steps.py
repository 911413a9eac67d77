"""What one scoring step decides: the smoothing parameters, then the coefficients."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sklearn_plm._fitting import robinson
from sklearn_plm._fitting.coordinates import Coordinates
from sklearn_plm._fitting.passes import Passes, WorkingSums, binned_residuals, fold_sums
from sklearn_plm._fitting.problem import Problem
from sklearn_plm._fitting.robinson import Equation
from sklearn_plm._numerics.linalg import positive_solver
from sklearn_plm._numerics.typing import Array
from sklearn_plm._smoothers.protocol import RIDGE, Sums, Targets

# A linear column cannot be told from the smooths if they leave less than this share of its
# variance; or less than the second, if it is known to be a function of their covariates.
_DETERMINED, _DETERMINED_IF_NESTED = 1e-5, 0.01
# Under separation a slope's variance grows without limit, and faster than the slope.
_SEPARATED_INFLATION = 500.0


class _Information(NamedTuple):
    """The slopes' variances if every curve were as smooth as it can be, and D'wD's diagonal."""

    variances: Array
    diagonal: Array


@dataclass(frozen=True)
class _Details:
    passes: Passes
    coordinates: Coordinates
    raw: Array
    slopes: Array
    seed: int

    def folds(self) -> list[Sums]:
        return [
            robinson.with_slopes_fixed(
                self.coordinates.working_response(sums, self.raw), self.slopes
            )
            for sums in self.passes.sum(fold_sums, self.raw, self.seed)
        ]

    def binned_residuals(self) -> tuple[Array, Array]:
        binned = self.coordinates.transform.T @ self.passes.sum(binned_residuals, self.raw).T
        return tuple(binned[len(self.slopes) :].T)


class Stepper:
    """Holds the choices that carry over from one step to the next.

    Attributes
    ----------
    tuning : array
        The outcome's smoothing parameters.
    own_smooths : array
        Each linear column's smooth; zero until `choose_afresh`, and without partialling out.
    has_chosen : bool
        Whether `choose_afresh` has run.
    coef : array
        The latest model coefficients, as a column, with the intercept as an increment.
    """

    def __init__(self, problem: Problem, passes: Passes, sums: WorkingSums, raw: Array) -> None:
        self._problem, self._passes = problem, passes
        layout = problem.layout
        plain, *multiplied = sums.totals / sums.totals[0, 0]
        means = [
            (multiplied.pop(0) if basis.term.is_varying_slope else plain)[span]
            for basis, span in zip(layout.smooths, layout.smooth_spans, strict=True)
        ]
        self.smoother = problem.backend.smoother(layout.smooths, means)
        self.coordinates = Coordinates(layout, self.smoother, sums.gram)
        self._p = self.coordinates.n_slopes
        self._linearise(sums, raw)
        self._before: _Information | None = None
        self._first, self._first_variances = self._response, self._now.variances
        self.first_gram = self._first.gram
        self.coef = np.zeros((len(self.first_gram), 1))
        self.own_smooths = np.zeros((len(self.first_gram) - self._p, self._p))
        self.tuning = self.smoother.initial(self._columns)
        self.has_chosen = self._has_lapsed = False
        self._variance_limits: Array | float = np.inf

    @property
    def raw_intercept(self) -> float:
        """What the intercept in `coef` is an increment to."""
        return self._raw[0]

    def move_to(self, sums: WorkingSums, raw: Array) -> None:
        """Take the working response at the raw coefficients `raw`."""
        self._before = self._now
        self._linearise(sums, raw)

    def _linearise(self, sums: WorkingSums, raw: Array) -> None:
        self._sums, self._raw = sums, raw
        self._response = self.coordinates.working_response(sums, raw)
        n = self._problem.sample.n / self._problem.design_effect
        self._columns = Targets(robinson.linear_columns(self._response, self._p), n)
        self._now = _Information(self._rigid_variances(), sums.gram.diagonal() + 1e-3)

    def is_steady(self) -> bool:
        """Whether the last step left the information about every column much as it was."""
        return self._before is not None and all(
            (abs(before - now) < 0.25 * now).all()
            for before, now in zip(self._before, self._now, strict=True)
        )

    def solve(self) -> Array:
        """Return the raw coefficients that solve the working problem."""
        smooth = self.smoother.operator(self._columns, self.tuning)
        self.equation = Equation(self._response, self._p, smooth)
        if (self._now.variances > self._variance_limits).any():
            # A slope on its way to infinity must follow the likelihood, or it stalls unnoticed.
            self.own_smooths[:], self._has_lapsed = 0.0, self._problem.partial_out
        self.coef = self.equation.solve(self.own_smooths, self.coef[: self._p])
        raw = self.coordinates.transform @ self.coef[:, 0]
        raw[0] += self._raw[0]
        return raw

    def retune(self, afresh: bool = False) -> None:
        """Choose the outcome's smoothing, with the slopes held fixed once they are Robinson's."""
        problem, slopes = self._problem, self.coef[: self._p]
        if self.smoother.profiles_slopes and not (problem.partial_out and self.has_chosen):
            sums = robinson.with_slopes_profiled(self._response, self._p)
        elif self.has_chosen:
            sums = robinson.with_slopes_fixed(self._response, slopes)
        else:
            return
        n = problem.sample.n - self._p + len(self.coordinates.dropped)
        details = _Details(self._passes, self.coordinates, self._raw, slopes, problem.seed)
        effect = problem.design_effect
        outcome = Targets(
            sums, max(n / effect, 2.0), problem.scale and problem.scale * effect, details
        )
        self.tuning = self.smoother.tune(outcome, None if afresh else self.tuning)

    def choose_afresh(self) -> None:
        """Smooth each linear column by its own parameters, then tune the outcome from scratch.

        The outcome's earlier choice was made while the linear terms stood in for part of a curve.
        """
        if self._problem.partial_out and self._p:
            self.own_smooths = self.smoother.smooth_each(self._columns)
            self._smooth_by_variables()
            self._drop_determined()
        separated = self.separated()
        self.own_smooths[:, separated] = 0.0
        self._variance_limits = np.where(separated, np.inf, 2 * self._now.variances)
        self.has_chosen, self._has_lapsed = True, False
        self.solve()
        self.retune(afresh=True)

    def must_choose(self) -> bool:
        """Whether the linear columns still lack smooths of their own."""
        return not self.has_chosen or self._has_lapsed

    def draining(self) -> Array:
        """Flag the slopes about which the last step nearly halved the information."""
        return self._now.variances > 1.8 * (self._before or self._now).variances

    def unexplained(self, smooths: Array) -> Array:
        """Return the share of each linear column's variance that `smooths` leave."""
        # Under the first weights: near separation, a smooth can fit the few rows that still count.
        gram, moments, squares = columns = robinson.linear_columns(self._first, self._p)
        variances = squares - moments[0] ** 2 / gram[0, 0]
        return (columns.residual_squares(smooths) + RIDGE) / (variances.clip(0) + RIDGE)

    def separated(self) -> Array:
        """Flag the slopes that the rows no longer pin down, once the iteration has settled."""
        is_vague = self.coef[: self._p, 0] ** 2 < self._now.variances
        is_vague[self.coordinates.dropped] = False
        is_drained = self._now.variances > _SEPARATED_INFLATION * self._first_variances
        return is_vague & (is_drained | self.draining())

    def _rigid_variances(self) -> Array:
        rigid = self.coordinates.rigid
        inverse = positive_solver(rigid.T @ self._response.gram @ rigid, RIDGE)(rigid[: self._p].T)
        return inverse[len(inverse) - self._p :].diagonal()

    def _smooth_by_variables(self) -> None:
        """Smooth each ``by`` variable again, without the curves that it multiplies.

        Those could reproduce it but for a lone row in a tail, which would then decide its slope.
        """
        gram, moments, squares = self._columns.sums
        for slopes, curves in self._problem.layout.by_variables():
            is_seen = np.ones(self._p + len(gram))
            for curve in curves:
                is_seen[self.coordinates.curves[curve]] = 0.0
            seen = is_seen[self._p :, None]
            sums = Sums(seen * gram * seen.T, seen * moments[:, slopes], squares[slopes])
            self.own_smooths[:, slopes] = self.smoother.smooth_each(Targets(sums, self._columns.n))

    def _drop_determined(self) -> None:
        least = [
            _DETERMINED_IF_NESTED if term.is_nested else _DETERMINED
            for term in self._problem.layout.linear
            for _ in term.names
        ]
        determined = np.flatnonzero(self.unexplained(self.own_smooths) < least)
        for slope in determined.tolist():
            smooth = self.own_smooths[:, slope] * (abs(self.own_smooths[:, slope]) > 1e-2)
            self.coordinates.drop(slope, np.append(np.arange(self._p) == slope, -smooth))
            self.own_smooths[:, slope] = self.coef[slope] = 0.0
        if len(determined):
            self._linearise(self._sums, self._raw)
