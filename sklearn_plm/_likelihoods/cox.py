"""Cox's partial likelihood, with Efron's treatment of ties."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sklearn_plm._compiled.risk_sets import exposures, risk_sums
from sklearn_plm._likelihoods.conditional import Conditional, EventLaw, SetRows
from sklearn_plm._likelihoods.likelihood import Batch, Scores
from sklearn_plm._likelihoods.links import LINKS, Link
from sklearn_plm._likelihoods.poisson import Poisson
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.rows import Rows, concatenate
from sklearn_plm._typing import Array

# Times this close, relatively, differ by the rounding of some subtraction, and are tied.
TIED = 1e-11
# Copies of one tied row take a step each up to here. Beyond, the midpoint rule is right to 1e-5.
_MOST_COPIES = 250
# So many columns of a large table stay in the processor's cache.
_BLOCK_COLUMNS = 8


@dataclass(frozen=True, kw_only=True)
class RiskRows(SetRows):
    """Rows with their time at risk. Any subset of them is valid too.

    Attributes
    ----------
    stops : array
        The time of each row's event or censoring.
    spans : int array of shape (n_rows, 2)
        With the event times numbered by stratum and then by time: the first at which a row is at
        risk, and one more than the last.
    """

    stops: Array
    spans: Array


class RiskSets(EventLaw):
    """Each event is drawn from the rows at risk, by their relative `risk`.

    Tied events take a step each. At the j-th of d, a share j / d of each tied row is at risk.

    Attributes
    ----------
    levels : array
        The log of the unit of risk at each time, but for a constant in each stratum.
    times, shares, masses : array
        Each step's event time by its number, that share, and its part of the events' weight.
    totals, hazards : array
        The risk at each step, and the rise in the cumulative hazard of a row whose risk is one.
    """

    rows: RiskRows

    def __init__(self, rows: RiskRows, predictor: Array) -> None:
        self.rows, self.is_event = rows, rows.y * rows.weights > 0
        self.predictor = predictor
        self.levels, self.log_risk = _levels(rows, predictor)
        self.risk = rows.weights * np.exp(self.log_risk)
        self.events = np.flatnonzero(self.is_event)
        self.times, self.shares, self.masses = _steps(rows, self.events)
        totals = self._sums(DesignMatrix.from_dense(np.ones((1, len(rows)))))[0]
        self.totals = np.where(self.masses > 0, np.maximum(totals, 1e-150), 1.0)
        self.hazards = self.masses / self.totals
        self.expected = self.variances = self.accrued(np.ones((1, len(self.times))))[0].clip(0)
        events = rows.weights[self.events] @ self.log_risk[self.events]
        self.loss = 2 * float(self.masses @ np.log(self.totals) - events)

    def _sweep(
        self, design: DesignMatrix, times: Array, multiples: Array, is_squared: bool
    ) -> Array:
        """Call `risk_sums`. With three `multiples`, the steps are the `events`."""
        parts = design.dense, design.starts, design.values, design.width
        rows = self.risk, self.rows.spans, self.is_event, self.levels
        members = self.events if len(multiples) > 2 else self.events[:0]
        return risk_sums(*parts, *rows, times, multiples, members, is_squared)

    def _sums(self, design: DesignMatrix) -> Array:
        multiples = np.array([np.ones(len(self.shares)), self.shares])
        return self._sweep(design, self.times, multiples, False).T

    def means(self, columns: Array | DesignMatrix) -> Array:
        """Average columns over the rows at risk at each step."""
        if not isinstance(columns, DesignMatrix):
            columns = DesignMatrix.from_dense(columns)
        return np.divide(self._sums(columns), self.totals, order="C")

    def accrued(self, values: Array) -> Array:
        """Integrate functions of the steps against each row's cumulative hazard."""
        rises = np.ascontiguousarray(values * self.hazards)
        parts = self.rows.spans, self.is_event, self.levels, self.times, self.shares
        return self.risk * exposures(*parts, rises)

    def observed(self, values: Array) -> Array:
        """Return functions of the steps at each row's event, times its weight; zero for none."""
        if len(firsts := self._firsts) < len(self.times):
            values = np.add.reduceat(values, firsts, 1) / np.diff(firsts, append=len(self.times))
        return values.take(self._places, 1) * (self.rows.weights * self.is_event)

    @cached_property
    def _places(self) -> Array:
        """The place of each row's last time among those that have steps."""
        return self.times[self._firsts].searchsorted(self.rows.spans[:, 1] - 1)

    @cached_property
    def members(self) -> Array:
        """A row with an event at each time. In a subset of the rows, some times have none."""
        members = np.zeros(self.times[-1] + 1, np.intp)
        members[self.rows.spans[self.events, 1] - 1] = self.events
        return members

    @cached_property
    def rises(self) -> Array:
        """The total of the `hazards` at each time."""
        return np.bincount(self.times, self.hazards)

    @property
    def cumulative(self) -> Array:
        """Their running total in each stratum."""
        strata = self.rows.sets[self.members]
        spans = np.column_stack([strata.searchsorted(strata), 1 + np.arange(len(strata))])
        parts = np.zeros(len(spans), bool), self.levels, self.times, self.shares, self.hazards[None]
        return exposures(spans, *parts)[0]

    @property
    def units(self) -> Array:
        """The predictor whose risk is one, at each time."""
        return (self.predictor - self.log_risk)[self.members]

    @cached_property
    def _firsts(self) -> Array:
        """The first step at each time."""
        return np.flatnonzero(np.diff(self.times, prepend=-1))

    def gram(self, design: DesignMatrix, uncentred: Array) -> Array:
        """Take off the squares of the steps' means. However many share a time, they span two."""
        times, factors = self.times, self.hazards / self.totals
        if len(firsts := self._firsts) == len(times):
            multiples = np.sqrt(factors) * [np.ones(len(times)), self.shares]
        else:
            total, first, second = (
                np.add.reduceat(factors * self.shares**power, firsts) for power in range(3)
            )
            total = np.maximum(total, 1e-300)
            root, is_tied = np.sqrt(total), np.diff(firsts, append=len(times)) > 1
            rest = np.sqrt((second - first * (first / total)).clip(0))
            kept = np.column_stack([np.ones(len(firsts), bool), is_tied])
            times = np.repeat(times[firsts], 1 + is_tied)
            pairs = [root, 0 * root], [first / root, rest]
            multiples = np.array([np.column_stack(pair)[kept] for pair in pairs])
        return uncentred - self._sweep(design, times, multiples, True)

    def departures(self, design: DesignMatrix, is_squared: bool = False) -> Array:
        """Return each event's row less the mean of those at risk, times the root of its weight.

        If `is_squared`, return their cross-products. The rows must be all that were arranged.
        """
        times, roots = self.rows.spans[self.events, 1] - 1, np.sqrt(self.rows.weights[self.events])
        ones = DesignMatrix.from_dense(np.ones((1, len(self.rows))))
        totals = self._sweep(ones, times, np.ones((2, len(times))), False)[:, 0].clip(1e-150)
        multiples = np.array([-roots / totals, -roots / totals, roots])
        return self._sweep(design, times, multiples, is_squared)

    def skews(self, columns: Array) -> Array:
        squares = (columns * columns).sum(0)
        means, mean_square = self.means(columns), self.means(squares[None])
        rest = self.accrued(2 * (means * means).sum(0) - mean_square)[0]
        return squares * self.expected - 2 * (columns * self.accrued(means)).sum(0) + rest


class Waiting(Poisson):
    """Whether a row had its event, given its cumulative hazard as the mean."""

    def quantile_interval(self, y: Array, mean: Array, scale: float) -> tuple[Array, Array]:
        """Return 1 − F(t), which for a censored time may be anything down to zero."""
        return y * np.exp(-mean), np.exp(-mean)


@dataclass(frozen=True)
class Cox(Conditional):
    """Times to an event, whose hazard is any baseline times the exponential of the predictor."""

    name = "cox"
    set_term = "strata"
    family = Waiting("log")

    @property
    def link(self) -> Link:
        return LINKS["log hazard"]

    def information(self, mean_outcome: float) -> float:
        return mean_outcome

    def arrange(self, rows: Rows, sets: Array) -> tuple[RiskRows, Array]:
        *times, y = rows.y.T
        if not y.any():  # with no event there are no risk sets to number
            raise ValueError("The outcome has no events: every row is censored.")
        ranks = _ranks(np.concatenate(times)).reshape(len(times), -1)
        offsets = sets * (ranks.max() + 1)
        starts, stops = offsets + (ranks[0] if len(times) > 1 else 0), offsets + ranks[-1]
        if len(at := np.flatnonzero(starts == stops)):
            raise ValueError(f"A row starts and stops at {times[0][at[0]]:g}, but for rounding.")
        order = np.argsort(stops)
        starts, stops = starts[order], stops[order]
        ends = stops[y[order] > 0]
        ends = ends[np.diff(ends, prepend=-1) > 0]
        spans = np.column_stack([ends.searchsorted(each, "right") for each in (starts, stops)])
        fields = vars(replace(rows, y=y).take(order))
        return RiskRows(**fields, sets=sets[order], stops=times[-1][order], spans=spans), order

    def law(self, rows: RiskRows, predictor: Array) -> RiskSets:
        return RiskSets(rows, predictor)

    def seen_information(self, batch: Batch, raw: Array) -> Array:
        """Return the cross-products of the events' own scores."""
        assert isinstance(batch.rows, RiskRows)
        return self.law(batch.rows, batch.predictor(raw)).departures(batch.design, True)

    def as_counts(self, batch: Batch, raw: Array) -> Scores:
        """Return the scores of Poisson counts whose offset is the estimated baseline."""
        assert isinstance(batch.rows, RiskRows)
        law = self.law(batch.rows, batch.predictor(raw))
        return Scores(batch.rows, batch.design, law.score, law.expected, np.zeros(len(batch.rows)))

    def scores(self, batch: Batch, raw: Array, about: Array | None = None) -> Scores:
        """Split each row's score residual (Lin and Wei, 1989) in two.

        The first part has the information. It is the martingale residual times the row, less the
        mean of those at risk over its time. The second moves that mean to the time of its event,
        and needs only one row for each cluster.
        """
        rows, design = batch.rows, batch.design
        assert isinstance(rows, RiskRows)
        law, size = self.law(rows, batch.predictor(raw)), len(rows)
        units = np.arange(size) if rows.groups is None else rows.groups
        members = np.full(units.max() + 1, -1)
        members[units] = np.arange(size)
        members = members[is_used := members >= 0]
        parts, means = design.to_dense(len(members)), law.means(design)
        per_expected, events = 1 / law.expected.clip(1e-300), rows.weights * rows.y
        for own in (slice(at, at + _BLOCK_COLUMNS) for at in range(0, len(parts), _BLOCK_COLUMNS)):
            centres = law.accrued(means[own]) * per_expected
            parts[own, :size] -= centres
            moves = centres * events - law.observed(means[own])
            parts[own, size:] = [np.bincount(units, move)[is_used] for move in moves]
        added = replace(rows.take(members), weights=(zeros := np.zeros(len(members))))
        score, information = np.append(law.score, zeros + 1), np.append(law.expected, zeros)
        design = DesignMatrix.from_dense(parts)
        return Scores(concatenate([rows, added]), design, score, information, np.zeros(size))


def steadied(expected: Array, seen: Array) -> Array:
    """Mix the variance of some scores that the model expects with the events' own squares.

    A very early event was hardly expected, so the first alone gives a statistic a heavy tail. With
    these shares it is the likelihood ratio to third order, as (O − E)² / ((2E + O) / 3) is.
    """
    return (2 * expected + seen) / 3


def _ranks(times: Array) -> Array:
    """Return the rank of each time among the distinct ones, from one."""
    order, ranks = np.argsort(times), np.empty(len(times), np.int64)
    ordered = times[order]
    ranks[order] = np.cumsum(np.diff(ordered, prepend=-np.inf) > TIED * abs(ordered))
    return ranks


def _levels(rows: RiskRows, predictor: Array) -> tuple[Array, Array]:
    """Return the `levels`, and each row's log risk in the unit of its last time.

    The unit follows the greatest risk of any row that lasts so long, as a predictor that all but
    determines the order of the events spans more than floats can.
    """
    (first, last), whole = rows.spans.T, np.floor(predictor)
    keys = whole - (np.ptp(whole) + 1) * rows.sets
    levels = np.full(last.max(initial=1), lowest := keys.min())
    np.maximum.at(levels, last - 1, np.where(first < last, keys, lowest))
    levels = np.maximum.accumulate(levels[::-1])[::-1].copy()
    return levels, predictor - whole + np.minimum(keys - levels[last - 1], 0)


def _steps(rows: RiskRows, events: Array) -> tuple[Array, Array, Array]:
    """Return the `times`, `shares` and `masses`. The last time has a step even with no event."""
    own, size = rows.spans[events, 1] - 1, rows.spans[:, 1].max(initial=1)
    masses, counts = np.bincount(own, rows.weights[events], size), np.bincount(own, None, size)
    n_tied = counts = np.append(counts[:-1], max(counts[-1], 1))
    if rows.copies is not None:
        n_tied = np.maximum(np.bincount(own, rows.copies[events], size).round(), counts > 0)
        counts = np.minimum(n_tied, np.maximum(counts, _MOST_COPIES)).astype(np.intp)
    times = np.repeat(np.arange(size), counts)
    places, counts = np.arange(len(times)) - (counts.cumsum() - counts)[times], counts[times]
    return times, (places + 0.5) / counts + 0.5 / n_tied[times], masses[times] / counts
