"""What follows from a Cox model's predictor: the baseline hazard, and the concordance."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sklearn_plm._compiled.risk_sets import ordered_pairs
from sklearn_plm._likelihoods.cox import TIED, RiskRows, RiskSets
from sklearn_plm._typing import Array

# A baseline with more steps keeps those that raise its logarithm past a multiple of the second.
_MOST_STEPS, _RESOLUTION = 10_000, 1e-3


@dataclass(frozen=True)
class Baseline:
    """Each stratum's cumulative hazard where the predictor is zero, by Efron's estimator.

    Attributes
    ----------
    strata, times : array
        Where it steps, sorted by both in turn.
    logs : array of shape (2, n_steps)
        Its logarithm from there on; and that for a row whose own event is then, among tied ones.
    """

    strata: Array
    times: Array
    logs: Array

    @classmethod
    def of(cls, rows: RiskRows, predictor: Array) -> Baseline:
        """Estimate it."""
        law = RiskSets(rows, predictor)
        members, totals = law.members, law.cumulative
        strata, own = rows.sets[members], np.bincount(law.times, law.hazards * law.shares)
        logs = np.log([totals, totals - law.rises + own]) - law.units
        kept = np.ones(len(members), bool)
        if len(members) > _MOST_STEPS:
            kept[1:] = (np.diff(logs[0] // _RESOLUTION) != 0) | (np.diff(strata) != 0)
        return cls(strata[kept], rows.stops[members[kept]], logs[:, kept])

    def log_cumulative(self, strata: Array, times: Array, is_event: Array | bool = False) -> Array:
        """Return its logarithm at each pair of a stratum and a time."""
        steps, slack = _pairs(self.strata, self.times), TIED * abs(times)
        at = steps.searchsorted(_pairs(strata, times + slack), "right") - 1
        is_own = is_event & (self.times[at] >= times - slack)
        is_inside = (at >= 0) & (self.strata[at] == strata)
        return np.where(is_inside, self.logs[is_own.astype(np.intp), at], -np.inf)


def _pairs(first: Array, second: Array) -> Array:
    """Return numbers that sort as the pairs do."""
    return first + 1j * second


def concordance(rows: RiskRows, predictor: Array) -> float:
    """Return Harrell's C: how often an event has a higher predictor than a row that outlasts it."""
    ranks, (first, last) = np.unique(predictor, return_inverse=True)[1], rows.spans.T
    at_risk = np.flatnonzero(first < last)
    events = at_risk[rows.y[at_risk] > 0]
    # Going back in time: survivors join, the events are compared, these join, and some leave.
    entries = -4 * last[at_risk] + 2 * (rows.y[at_risk] > 0)
    order = np.concatenate([entries, 1 - 4 * last[events], -1 - 4 * first[at_risk]]).argsort()
    members = np.concatenate([at_risk, events, at_risk])[order]
    kinds = np.repeat([0, 1, 2], [len(at_risk), len(events), len(at_risk)])[order]
    weights = rows.weights[members] * np.where(kinds == 2, -1, 1)
    wins, pairs = ordered_pairs(ranks[members], weights, kinds == 1)
    if pairs <= 1e-9 * rows.weights[events] @ rows.weights[events]:
        raise ValueError("No row outlasts another's event, so the concordance is not defined.")
    return wins / pairs
