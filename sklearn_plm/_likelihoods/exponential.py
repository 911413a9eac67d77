"""Likelihoods whose one predictor sets the mean, as in a generalised linear model."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from sklearn_plm._compiled.jit import jit, read_only
from sklearn_plm._likelihoods.likelihood import (
    SLIGHT_LEVERAGE,
    STILL,
    Batch,
    Expansion,
    Likelihood,
    Scores,
)
from sklearn_plm._likelihoods.links import LINKS, Link, bounded
from sklearn_plm._likelihoods.precision import Averages, PreciseRows, Rates, normal_scores
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._typing import Array

_MOST_OF_THE_WAY = 2 / 3
# A move that is less than half of any row's working residual, if that row can be separated.
_SHORT = 0.05

Formulas = tuple[Callable[..., Array], Callable[..., Array]]


class Working(NamedTuple):
    """What each row adds to a scoring step, prior weights included.

    Attributes
    ----------
    mean : array
        The fitted mean.
    weights : array
        The working weights, or information about the predictor.
    gain : array
        The derivative of `score` by the outcome.
    score : array
        The derivative of the log likelihood by the predictor.
    loss, moments
        As in `Expansion`, if each row is one case.
    """

    mean: Array
    weights: Array
    gain: Array
    score: Array
    loss: float
    moments: Array


@dataclass(frozen=True)
class ExponentialFamily(Likelihood):
    """An exponential family and the name of its link. `links` lists those that users may pick.

    Attributes
    ----------
    typical_precision : float
        That of an average row. The solver's scale is for such a row.
    is_observed : bool
        Whether the working weights are the observed information, and not the expected.
    is_stabilised : bool
        Whether the link leaves every mean the same expected information.
    """

    link_name: str
    _: KW_ONLY
    typical_precision: float = 1.0
    is_observed: bool = False
    is_stabilised: ClassVar[bool] = False
    links: ClassVar[tuple[str, ...]]
    canonical_link: ClassVar[str | None] = None

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """Return the variance of the outcome, in units of the scale."""

    @abstractmethod
    def loss(self, y: Array, mean: Array) -> Array:
        """Return −2 log likelihood at scale one, up to terms free of `mean`."""

    @property
    def shape(self) -> tuple[float, ...]:
        """The given numbers that pick the law from its family, such as Tweedie's power."""
        return ()

    @property
    def formulas(self) -> Formulas:
        """`variance` and `loss` as `inlined` functions, whose last arguments are the `shape`."""
        return self.variance, self.loss

    @abstractmethod
    def deviance(self, y: Array, mean: Array) -> Array:
        """Return the loss in excess of a perfect fit's."""

    @abstractmethod
    def quantile_interval(self, y: Array, mean: Array, scale: Any) -> tuple[Array, Array]:
        """Return the distribution function just below `y`, and at `y`."""

    @abstractmethod
    def draw(self, mean: Array, scale: Any, rng: np.random.Generator) -> Array:
        """Return an outcome for each mean."""

    def recession(self, y: Array) -> Array | float:
        """Return the sign of the infinite predictor that fits each outcome; zero if none does."""
        return 0.0

    def quantile_residuals(self, y: Array, mean: Array, scale: Any, draws: Array) -> Array:
        """Return normal scores of the points that uniform `draws` pick in those intervals."""
        return normal_scores(*self.quantile_interval(y, mean, scale), draws)

    def residual_curvature(self, mean: Array) -> Array | float | None:
        """Return the observed less the expected information, for each unit of the score.

        A family gives it if its loss is convex, so that Newton's method can replace scoring.
        """
        return None

    def constants_of_averages(self, y: Array, weights: Array, precisions: Array | float) -> Array:
        """Return the `constants` if each outcome's scale is divided by its precision."""
        return self.constants(y, weights * precisions) - [0, np.sum(weights * np.log(precisions))]

    def on(self, rows: Rows) -> Law:
        return self if rows.precisions is None else self.at(rows.precisions)

    def at(self, precisions: Array) -> PreciseRows:
        """Return the laws of outcomes that have these `precisions`."""
        if self.has_scale:
            return Averages(self, precisions / self.typical_precision)
        return Rates(self, precisions)

    def for_solver(self, mean_outcome: float, mean_precision: float, is_plain: bool) -> Self:
        is_observed = is_plain and self.residual_curvature(np.empty(0)) is not None
        if (mean_precision, is_observed) == (self.typical_precision, self.is_observed):
            return self
        return replace(self, typical_precision=mean_precision, is_observed=is_observed)

    def for_users(self) -> tuple[Self, float]:
        plain = replace(self, typical_precision=1.0, is_observed=False)
        return plain, self.typical_precision if self.has_scale else 1.0

    @property
    def strictest(self) -> ExponentialFamily:
        """The law by which to judge a mean, with no shape that could absorb its misfit."""
        return self

    @property
    def link(self) -> Link:
        return LINKS[self.link_name]

    @property
    def is_newton(self) -> bool:
        return self.is_observed or self.link_name == self.canonical_link

    def start(self, mean_outcome: float) -> Array:
        lowest, highest = self.link.means
        return self.link.forward(np.array([min(max(mean_outcome, lowest), highest)]))

    def level_of_offsets(self, offsets: Partitions[Any]) -> float:
        """Average them on the scale of the mean, where the largest exposures count most."""
        centre, link = super().level_of_offsets(offsets), self.link
        means = offsets.map(lambda pair: (link.mean(pair[0] - centre), pair[1]))
        return centre + self.start(super().level_of_offsets(means))[0]

    def information(self, mean_outcome: float) -> float:
        law = self if self.typical_precision == 1 else self.at(np.array([self.typical_precision]))
        return float(law.working(self.start(mean_outcome), np.zeros(1), np.ones(1)).moments[2])

    def working(self, predictor: Array, y: Array, prior_weights: Array) -> Working:
        """Linearise the likelihood at `predictor`."""
        columns = np.empty((4, len(y)))
        # Contiguous, or there is no vector code.
        y, prior_weights = (read_only(np.ascontiguousarray(each)) for each in (y, prior_weights))
        is_canonical = self.link_name == self.canonical_link
        linearise = _lineariser(self.name, self.link_name, is_canonical, *self.formulas)
        loss = linearise(predictor, y, prior_weights, self.shape, columns, moments := np.empty(4))
        if self.is_observed:
            columns[1] += columns[3] * self.residual_curvature(columns[0])
            np.maximum(columns[1], 0.0, out=columns[1])  # rounding can leave less
        return Working(columns[0], columns[1], columns[2], columns[3], loss, moments)

    def working_at(self, batch: Batch, raw: Array) -> Working:
        """Linearise it at the raw coefficients `raw`."""
        return self.on(batch.rows).working(batch.predictor(raw), batch.rows.y, batch.rows.weights)

    def expansion(self, batch: Batch, raw: Array) -> Expansion:
        _, weights, _, score, loss, moments = self.working_at(batch, raw)
        if batch.rows.copies is not None:
            moments[1::2] = np.sum(np.square([score, weights]) / batch.rows.cases, axis=1)
        gram, projected = batch.design.normal_equations(weights, score[None])
        return Expansion(gram, projected[0], loss, moments)

    def scores(self, batch: Batch, raw: Array, about: Array | None = None) -> Scores:
        _, information, gain, score, *_ = self.working_at(batch, raw)
        if about is not None and not self.is_quadratic:
            information = self.working_at(batch, about).weights
        return Scores(batch.rows, batch.design, score, information, gain)

    def first_expansion(self, batch: Batch, null: Array) -> Expansion:
        """Linearise about means near the outcomes. From the null fit, a rare level overshoots."""
        rows, predictor = batch.rows, null[0] if batch.offset is None else null[0] + batch.offset
        nearer = self._towards(rows.y, predictor)
        law = (replace(self, is_observed=False) if self.is_observed else self).on(rows)
        _, weights, _, score, loss, moments = law.working(nearer, rows.y, rows.weights)
        score += weights * (nearer - predictor)
        gram, projected = batch.design.normal_equations(weights, score[None])
        return Expansion(gram, projected[0], loss, moments)

    def _towards(self, y: Array, predictor: Array) -> Array:
        """Return the predictor for a mean most of the way from that of `predictor` to `y`."""
        mean, (lowest, highest) = self.link.mean(predictor), self.link.means
        return self.link.forward(mean + _MOST_OF_THE_WAY * (y.clip(lowest, highest) - mean))

    def adjustment(self, batch: Batch, raw: Array, inverse: Array) -> tuple[Any, Array]:
        """Add ½ h log w to the log likelihood of a row with leverage h and working weight w.

        Under the logit that adds h (½ − p) to its score (Kosmidis and Firth, 2021).
        """
        predictor, design, law = batch.predictor(raw), batch.design, self.on(batch.rows)
        working = law.working(predictor, batch.rows.y, batch.rows.weights)
        halves = design.quadratic_form(inverse / 2) * working.weights
        halves *= predictor == bounded(predictor, self.link.bounds)  # past them, w stands still
        tilt, bend = self._log_weight_derivatives(law, predictor, working.mean)
        notable = (2 * halves > SLIGHT_LEVERAGE * batch.rows.cases).nonzero()[0]
        if len(notable) > len(halves) / 8:
            gram, projected = design.normal_equations(halves * bend, (halves * tilt)[None])
            return gram, projected[0]
        few = design.take(notable)
        curvature = few.cross(few, (halves * bend)[notable]) if len(notable) else None
        return curvature, design.project((halves * tilt)[None])[0]

    def third_derivatives(self, batch: Batch, raw: Array, lines: Array) -> Array:
        predictor, law = batch.predictor(raw), self.on(batch.rows)
        working = law.working(predictor, batch.rows.y, batch.rows.weights)
        rates = working.weights * self._log_weight_derivatives(law, predictor, working.mean)[0]
        return np.array([(rates * move) @ (move * move) for move in map(batch.design.dot, lines)])

    def _log_weight_derivatives(self, law: Law, predictor: Array, mean: Array) -> tuple[Any, Any]:
        """Return the derivative of log w by the predictor, and about minus the second."""
        tilt, bend = self.link.log_slope_derivatives(predictor, mean)
        if not self.is_newton:  # w is the squared slope over the variance, not the slope
            rise = (law.variance(1.001 * mean) - law.variance(0.999 * mean)) / (0.002 * mean)
            tilt = 2 * tilt - rise * self.link.slope(predictor, mean) / law.variance(mean)
        return tilt, bend

    def escape(self, batch: Batch, raw: Array, step: Array) -> Array:
        moves = batch.design.dot(step)
        gains, sizes = moves * self.recession(batch.rows.y), abs(moves)
        n_losing = np.count_nonzero((sizes > STILL) & (gains <= 0) & (batch.rows.weights > 0))
        if sizes.max(initial=0) < _SHORT:
            return np.array([0, n_losing])
        working = self.working_at(batch, raw)
        is_carried = gains * working.weights > 0.5 * abs(working.score)
        return np.array([np.count_nonzero(is_carried), n_losing])


Law = ExponentialFamily | PreciseRows


@cache
def _lineariser(
    name: str,
    link_name: str,
    is_canonical: bool,
    variance_of: Callable[..., Array],
    loss_of: Callable[..., Array],
) -> Callable[..., float]:
    """Compile one loop over the rows. Its thirty steps as numpy calls would queue for the GIL."""
    link = LINKS[link_name]
    inverse, derivative, bounds = link.inverse, link.derivative, link.bounds

    def linearise(
        predictor: Array, y: Array, prior: Array, shape: Any, out: Array, moments: Array
    ) -> float:
        loss = squares = weighted_squares = information = squared_information = 0.0
        for row in range(len(y)):
            held = bounded(predictor[row], bounds)
            mean = inverse(held)
            slope = variance = variance_of(mean, *shape)
            gain, residual = prior[row], y[row] - mean
            if not is_canonical:
                slope = derivative(held, mean)
                gain, residual = gain * (slope / variance), residual * (slope / variance)
            score = prior[row] * residual
            out[0, row], out[1, row], out[2, row], out[3, row] = mean, gain * slope, gain, score
            # Past the bounds the mean stands still, but a wrong prediction must keep costing more.
            loss += prior[row] * loss_of(y[row], mean, *shape) - 2 * score * (predictor[row] - held)
            squares += score * residual
            weighted_squares += score * score
            information += gain * slope
            squared_information += (gain * slope) ** 2
        moments[0], moments[1] = squares, weighted_squares
        moments[2], moments[3] = information, squared_information
        return loss

    # numba names cache files after the function, and processes that shared one could mix them up.
    # It sees no edit to a family's own file: after one, delete those files from __pycache__.
    linearise.__qualname__ = f"linearise_{name}_{link_name}"
    return jit(linearise)
