"""What the solver sees: a loss in the raw coefficients, and variances to move between steps."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from math import sqrt
from typing import Any, NamedTuple, Self

import numpy as np

from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._likelihoods.likelihood import (
    SLIGHT_LEVERAGE,
    Batch,
    Expansion,
    Likelihood,
    Revision,
    ShapeParameter,
)
from sklearn_plm._likelihoods.mixed.levels import Levels
from sklearn_plm._likelihoods.mixed.marginal import Joint, Marginal
from sklearn_plm._likelihoods.mixed.quadrature import Integrand
from sklearn_plm._likelihoods.mixed.variances import VarianceScore, variance_score
from sklearn_plm._likelihoods.precision import PreciseRows, Rates
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._typing import Array

# The nodes for each term, at the most, by the number of terms that share them.
MOST_NODES = {1: 161, 2: 11, 3: 5, 4: 3}
# The least reliability of a level's own estimate, which counts as none.
_LEAST_RELIABILITY = 1e-5
# The greatest standard deviation: in the link's units, or in those of an additive error.
_WIDEST, _WIDEST_IF_ADDITIVE = 20.0, 1e5
# Moves of a predictor.
# Newton's method needs no line search for the first, and is no guide past the second.
_SAFE_MOVE, _FAR_MOVE = 1.5, 5.0
_MOST_STEPS = 50


class _Move(NamedTuple):
    """A full step in the variances and the raw coefficients, and the slope that it set out on."""

    step: Array
    slope: Array


@dataclass
class _Latest:
    """The last evaluation, and what it was for. The next starts from its effects."""

    marginal: Marginal | None = None
    state: Any = None
    sds: Any = None
    n_raw: int = 0

    def start(self, raw: Array, sds: Array, levels: Levels) -> tuple[Array, Array]:
        """Return the joint coefficients and the main factor's modes, in units of its `sds`.

        They are where the last evaluation puts them, as far as a straight line can be trusted.
        """
        coef = np.append(raw, np.zeros(levels.counts[len(sds) :].sum()))
        if not (last := self.marginal):
            return coef, np.zeros((len(sds), len(levels)))
        joint, change = last.joint, last.change(raw) if self.n_raw == len(raw) else last.step
        falls, share = joint.falls(change), 1.0
        if not joint.integrand.family.is_quadratic:
            share /= max(abs(joint.of_rows(falls)).max() / _FAR_MOVE, 1)
        coef[len(raw) :] = (joint.coef + share * change)[self.n_raw :]
        return coef, (joint.posterior.modes - share * falls) * (self.sds / sds)


@dataclass(frozen=True, eq=False)
class Mixed(Likelihood):
    """A `family` with normal random effects, on one batch of rows in the order of `levels`.

    Attributes
    ----------
    variances : array
        Of each term's effects, those of the main factor first.
    scale : float
        The outcome's. The solver is told it, as it would be of a weight on every row.
    limits : array
        The least and the greatest of each variance, over the scale if errors add.
    least_scale : float or None
        One for trials, or what rounding leaves of a perfect fit. None if it is not estimated here.
    is_restricted : bool
        Whether the variances allow for the coefficients' having been estimated.
    order : int
        The number of nodes along each of the main factor's terms.
    pace : float
        The share of the `last_move` that was taken.
    n_turns : int
        How often the variances have turned back by more than a standard error.
    """

    family: ExponentialFamily
    levels: Levels
    variances: Array
    scale: float
    limits: Array
    least_scale: float | None
    is_restricted: bool
    tol: float
    order: int = 2
    pace: float = 1.0
    last_move: _Move | None = None
    n_turns: int = 0
    latest: _Latest = field(default_factory=_Latest)
    name = "mixed"
    is_jeffreys = False
    has_variances = True

    @classmethod
    def of(
        cls,
        family: ExponentialFamily,
        levels: Levels,
        rows: Rows,
        estimates_scale: bool,
        is_restricted: bool,
        tol: float,
    ) -> Mixed:
        """Start with effects of middling size."""
        weights = rows.weights if rows.precisions is None else rows.weights * rows.precisions
        mean, values = np.average(rows.y, weights=weights), [each.values for each in levels.others]
        sizes = np.average(np.square([*levels.values, *values]), 1, weights)
        information = rows.weights.sum() / levels.counts * family.information(float(mean))
        widest = _WIDEST_IF_ADDITIVE if family.is_quadratic else _WIDEST
        limits = np.array(np.broadcast_arrays(_LEAST_RELIABILITY / information, widest**2)) / sizes
        scale, least = family.known_scale or 1.0, 1.0 if family.has_classes else 1e-12
        if family.is_quadratic:
            spread = np.average(np.square(rows.y - mean), weights=weights)
            least = 1e-16 * spread + 1e-28 * mean**2 or 1e-100
            scale = max(spread / 2, least)
        variances = scale / 2 / len(sizes) / sizes
        least_scale, order = least if estimates_scale else None, _order(family, 1, 0.0)
        return cls(family, levels, variances, scale, limits, least_scale, is_restricted, tol, order)

    @classmethod
    def given(
        cls, family: ExponentialFamily, levels: Levels, variances: Array, scale: float
    ) -> Mixed:
        """Hold the variances and the scale, for a posterior that needs only to be located."""
        return cls(family, levels, variances, scale, np.empty(0), None, False, tol=0.01, order=3)

    @property
    def is_newton(self) -> bool:
        return True

    @property
    def is_quadratic(self) -> bool:
        return self.family.is_quadratic

    @property
    def free_shape(self) -> list[ShapeParameter]:
        return self.family.free_shape

    def with_shape(self, values: Array) -> Self:
        family = self.family.with_shape(values)
        return replace(self, family=family, scale=family.known_scale or self.scale)

    def misfits(self, shapes: Array, rows: Rows, predictor: Array) -> Array:
        """Average the family's over the latest posterior, as the EM algorithm does."""
        assert self.latest.marginal
        joint, total = self.latest.marginal.joint, np.zeros(len(shapes))
        predictor = predictor + joint.design.dot(
            joint.coef * (np.arange(len(joint.coef)) >= joint.n_raw)
        )
        for node, shares in zip(joint.posterior.nodes, joint.posterior.shares, strict=True):
            own = replace(rows, weights=rows.weights * self.levels.spread(shares))
            total += self.family.misfits(shapes, own, predictor + joint.of_rows(node))
        return total

    def start(self, mean_outcome: float) -> Array:
        return self.family.start(mean_outcome)

    def level_of_offsets(self, offsets: Partitions[Any]) -> float:
        return self.family.level_of_offsets(offsets)

    def information(self, mean_outcome: float) -> float:
        return self.family.information(mean_outcome)

    def first_expansion(self, batch: Batch, null: Array) -> Expansion:
        return self.family.first_expansion(batch, null)

    def expansion(self, batch: Batch, raw: Array) -> Expansion:
        marginal, scale = self.marginal(batch, raw), self.scale
        weights = marginal.joint.posterior.weights
        total, square = scale * weights.sum(), scale**2 * (weights @ (weights / batch.rows.cases))
        moments = np.array([total, scale * total, total, square])
        sums = scale * marginal.gram, scale * marginal.score, scale * marginal.loss
        return Expansion(*sums, moments)

    def marginal(self, batch: Batch, raw: Array) -> Marginal:
        """Integrate the effects out at `raw`."""
        latest, levels, k = self.latest, self.levels, len(self.levels.values)
        last, is_alike = latest.marginal, latest.n_raw == len(raw)
        state = self.family, self.scale, self.order, self.variances.tobytes(), raw.tobytes()
        if last and latest.state == state:
            return last
        sds, priors = (
            np.sqrt(self.variances[:k, None]),
            1 / self.variances[k:].repeat(levels.counts[k:]),
        )
        design = last.joint.design if last and is_alike else levels.widened(batch.design)
        evaluate = partial(Joint.at, self.integrand(batch, sds), design, priors, self.order)

        marginal = Marginal.of(evaluate(*latest.start(raw, sds, levels)))
        for _ in range(_MOST_STEPS * (len(priors) > 0 and not self.is_quadratic)):
            joint, step = marginal.joint, marginal.step
            reach = abs(joint.moves(step)).max() + 1e-300
            if reach**2 * max(marginal.gain, 1.0) < self.tol:
                break
            step = step * (np.log1p(reach) / reach)  # as in `Integrand.peak`
            modes = joint.posterior.modes - joint.falls(step)
            marginal = Marginal.of(evaluate(joint.coef + step, modes))
        latest.marginal, latest.state, latest.sds, latest.n_raw = marginal, state, sds, len(raw)
        return marginal

    def integrand(self, batch: Batch, sds: Array) -> Integrand:
        """Return that of the main factor, whose effects have those `sds`, at the offsets."""
        y, weights, law = batch.rows.y, batch.rows.weights, self.family.on(batch.rows)
        offset = np.zeros(1) if batch.offset is None else batch.offset
        if isinstance(law, Rates):
            y, offset = y * law.precisions, offset + np.log(law.precisions)
        elif isinstance(law, PreciseRows):
            weights = weights * law.precisions
        return Integrand(self.family, self.levels.scaled(sds), offset, y, weights / self.scale)

    def variance_score(
        self, batch: Batch, about: Array, raw: Array, inverse: Array
    ) -> VarianceScore:
        """Expand the restricted likelihood for `raw`, from the evaluation `about` near by."""
        cases = None if self.least_scale is None else batch.rows.cases * np.ones(len(batch.rows))
        marginal = self.marginal(batch, about)
        return variance_score(marginal, raw, self.scale * inverse, self.is_restricted, cases)

    def bounds(self) -> Array:
        """Return the least and the greatest value of each variance, and of an estimated scale.

        If errors add, a variance that is too great for the scale holds that up instead.
        """
        lowest, highest = self.scale * self.limits[0], self.limits[1]
        if (least := self.least_scale) is None:
            return np.array([lowest, highest])
        if self.is_quadratic:
            least, highest = max(least, *self.variances / highest), highest + np.inf
        return np.column_stack([[lowest, highest], [least, np.inf]])

    def at_bounds(self) -> Array:
        """Flag the variances that the rows put at zero, and those that they take to infinity."""
        lowest, highest = self.limits * [[self.scale], [self.scale if self.is_quadratic else 1.0]]
        return np.array([self.variances < 2 * lowest, 2 * self.variances > highest])

    def revised(
        self, batch: Batch, raw: Array, change: Array, inverse: Array, length: float
    ) -> Revision | None:
        """Move the variances along with a `change` of `length` standard errors, if that is safe."""
        marginal, count = self.marginal(batch, raw), len(self.variances)
        is_far = not self.is_quadratic and marginal.reach(change) > _SAFE_MOVE
        if is_far and length > 1:
            return None
        score = self.variance_score(batch, raw, raw + change, inverse)
        needs_proof = is_far and length > self.tol  # an outlier can move far in a short step
        if needs_proof and self.marginal(batch, raw + change).loss > marginal.foretold(change) + 1:
            return None
        now = np.append(self.variances, self.scale)[: len(score.dofs)]
        step = score.step(*(self.bounds() / now - 1))
        length = sqrt(max(step @ score.information @ step, 0.0))
        reach = float(abs(step * score.reliabilities).max())
        slope = np.append(score.gradient / now, marginal.gram @ change)
        move = _Move(np.append(step * now, change), slope)
        pace, n_turns = self._pace(move, length)
        ratios = 1 + pace * step

        order = _order(self.family, len(self.levels.values), marginal.joint.width)
        revised = replace(
            self,
            variances=self.variances * ratios[:count],
            scale=self.scale * (1.0 if self.least_scale is None else ratios[-1]),
            order=order if self.last_move is None else max(order, self.order),
            pace=pace,
            last_move=move,
            n_turns=n_turns,
        )
        tilt = -self.scale * (step / (1 + abs(pace * step) / 2)) @ score.across
        if revised.order != self.order:
            length, reach = max(length, 1.0), max(reach, self.tol * 2)
        return Revision(revised, tilt * (reach < 1), length, reach, pace)

    def _pace(self, move: _Move, length: float) -> tuple[float, int]:
        """Slow down by the secant method, as far as the last move went past the best point.

        Steps that a bound cuts short can cycle even so. So each time that the variances turn back
        by more than a standard error, the pace has a lower ceiling (Kesten, 1958).
        """
        last, count = self.last_move, len(self.variances)
        if last is None or len(last.step) != len(move.step):  # a curve has grown
            return self.pace, self.n_turns
        n_turns = self.n_turns + bool(length > 1 and last.step[:count] @ move.slope[:count] < 0)
        ratio = last.step @ move.slope / (last.step @ last.slope + 1e-300)
        return min(self.pace / (1 - min(max(ratio, -2), 0.5)), 2 / max(n_turns, 2)), n_turns

    def adjustment(self, batch: Batch, raw: Array, inverse: Array) -> tuple[Any, Array]:
        """Make the family's adjustment, with the leverages of the adjusted rows."""
        marginal = self.marginal(batch, raw)
        joint, paths = marginal.joint, marginal.paths
        covariance = marginal.covariance(inverse) - marginal.inverse
        halves = joint.forms(covariance) * (self.scale / 2) * joint.posterior.weights
        tilt, bend = joint.log_weight_derivatives
        score = joint.project(halves * tilt) @ paths
        notable = np.flatnonzero(2 * halves / batch.rows.cases > SLIGHT_LEVERAGE)
        if not len(notable):
            return None, score
        rows = joint.adjusted(notable, paths)
        return rows.T * (halves * bend)[notable] @ rows, score

    def third_derivatives(self, batch: Batch, raw: Array, lines: Array) -> Array:
        marginal = self.marginal(batch, raw)
        joint, paths = marginal.joint, marginal.paths
        rates = self.scale * joint.posterior.weights * joint.log_weight_derivatives[0]
        return np.array([rates @ joint.moves(paths @ line) ** 3 for line in lines])

    def escape(self, batch: Batch, raw: Array, step: Array) -> Array:
        joint = self.marginal(batch, raw).joint
        rows = Rows({}, joint.integrand.y, joint.integrand.weights)
        offset = joint.predictor - batch.design.dot(raw)
        return self.family.escape(Batch(rows, batch.design, offset), raw, step)


def _order(family: ExponentialFamily, n_terms: int, width: float) -> int:
    """Return enough nodes for a predictor whose posterior standard deviation is `width`."""
    if family.is_quadratic:
        return 2
    return min(3 + 2 * int(6 * width), MOST_NODES[n_terms])
