"""The exact conditional likelihood of a yes/no outcome in matched sets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sklearn_plm._compiled.risk_sets import set_moments
from sklearn_plm._likelihoods.binomial import Binomial
from sklearn_plm._likelihoods.conditional import Conditional, EventLaw, SetRows, relative
from sklearn_plm._likelihoods.likelihood import Batch, Scores
from sklearn_plm._likelihoods.links import Link
from sklearn_plm._numerics.clusters import ClusterTotals, cross_products
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._typing import Array

# A set's rows times the count of its rarer outcome, times the columns that are worked on at once.
_MOST_CELLS = 10_000_000
_TILE_ROWS = 2_000
# A row's log odds against the greatest in its set are at least this, so that none is zero.
_LOWEST = -600.0


class MatchedRows(SetRows):
    """Rows sorted by their matched set."""

    @property
    def units(self) -> Array:
        return self.sets


class Sets(EventLaw):
    """Each set's cases are drawn from its rows, by their odds.

    A set of mostly cases has its controls drawn instead, which is quicker. For each row, `signs`
    is then −1, and `counts` is how many are drawn from its set.
    """

    def __init__(self, rows: SetRows, predictor: Array) -> None:
        self.rows, self.edges = rows, edges_of(rows.sets)
        self.sizes, cases = np.diff(self.edges), self.totals(rows.y).astype(np.int64)
        counts = np.minimum(cases, self.sizes - cases)
        self.counts = np.repeat(counts, self.sizes)
        self.signs = np.repeat(np.where(counts < cases, -1.0, 1.0), self.sizes)
        log_odds = relative(self.signs * predictor, rows.sets)
        self.odds, weights = np.exp(np.maximum(log_odds, _LOWEST)), rows.weights
        nothing = np.empty((len(rows), 0))
        normalisers, self.drawn, *_ = set_moments(self.edges, counts, self.odds, nothing)
        self.chances = np.where(self.signs > 0, self.drawn, 1 - self.drawn)
        self.expected = weights * self.chances
        self.variances = weights * self.drawn * (1 - self.drawn)
        seen = weights * ((rows.y > 0) == (self.signs > 0)) @ log_odds
        self.loss = 2 * float(weights[self.edges[:-1]] @ normalisers - seen)

    def totals(self, columns: Array) -> Array:
        """Sum columns over each set."""
        return np.add.reduceat(columns, self.edges[:-1], axis=-1)

    def _moments(self, columns: Array, own: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Return H times `columns` for the rows of whole sets, and their `skews`."""
        edges = edges_of(self.rows.sets[own])
        counts = self.counts[own][edges[:-1]]
        products, skews = np.empty(columns.shape), np.zeros(columns.shape[1])
        count = max(_MOST_CELLS // int(((np.diff(edges) + 1) * (counts + 1)).max()), 1)
        for block in (slice(at, at + count) for at in range(0, len(columns), count)):
            *_, covariances, more = set_moments(
                edges, counts, self.odds[own], columns[block].T.copy()
            )
            products[block], skews = covariances.T, skews + more
        weights = self.rows.weights[own]
        return products * weights, skews * weights * self.signs[own]

    def times(self, columns: Array) -> Array:
        """Return H times each of the `columns`."""
        return self._moments(columns)[0]

    def gram(self, design: DesignMatrix, uncentred: Array) -> Array:
        """Where one row is drawn, H is diagonal less a square. Other sets go a few at a time."""
        rows, is_single = self.rows, self.counts == 1
        roots = np.sqrt(rows.weights) * is_single
        means = ClusterTotals.of(rows.sets, [design], [roots * self.drawn]).table()
        gram = design.cross(design, roots**2 * self.drawn) - cross_products(means)
        several = np.flatnonzero(self.counts > 1)
        firsts = edges_of(rows.sets[several])[:-1]
        cuts = firsts[np.diff(firsts // _TILE_ROWS, prepend=-1) > 0]
        for own in np.split(several, cuts)[1:]:
            columns = design.take(own).to_dense()
            gram += columns @ self._moments(columns, own)[0].T
        return (gram + gram.T) / 2

    def skews(self, columns: Array) -> Array:
        return self._moments(columns)[1]


@dataclass(frozen=True)
class Matched(Conditional):
    """Cases and controls in sets, each of which has log odds of its own."""

    name = "conditional binomial"
    has_classes = True
    set_term = "matched"
    family = Binomial("logit")

    @property
    def link(self) -> Link:
        return self.family.link

    def information(self, mean_outcome: float) -> float:
        return mean_outcome * (1 - mean_outcome)

    def arrange(self, rows: Rows, sets: Array) -> tuple[SetRows, Array]:
        order = np.argsort(sets, kind="stable")
        if rows.y.ndim > 1:
            raise ValueError("matched() needs a row for each case and control, not their counts.")
        rows = MatchedRows(**vars(rows.take(order)), sets=sets[order])
        edges = edges_of(rows.sets)
        sizes, cases = np.diff(edges), np.add.reduceat(rows.y, edges[:-1])
        cells = sizes * np.minimum(cases, sizes - cases)
        if cells[at := cells.argmax()] > _MOST_CELLS:
            raise ValueError(
                f"A matched set has {sizes[at]:,} rows and {cases[at]:,.0f} "
                f"cases. The limit is {_MOST_CELLS:,} for the rows times the rarer outcome's "
                "count. So large a set can have its own intercept: write C() for matched()."
            )
        return rows, order

    def check(self, rows: SetRows) -> None:
        is_same = np.diff(rows.sets) == 0
        if not np.diff(rows.y)[is_same].any():
            raise ValueError("No matched set has both a case and a control, so none says anything.")
        for name, values in ("sample_weight", rows.weights), ("groups", rows.groups):
            if values is not None and np.diff(values)[is_same].any():
                raise ValueError(
                    f"{name} differs within a matched set. The sets are the units, so all the "
                    "rows of one need the same value."
                )

    def law(self, rows: SetRows, predictor: Array) -> Sets:
        return Sets(rows, predictor)

    def scores(self, batch: Batch, raw: Array, about: Array | None = None) -> Scores:
        """Centre the rows in their sets. With several cases, the information is Hájek's (1964)."""
        rows, dense = batch.rows, batch.design.to_dense()
        assert isinstance(rows, SetRows)
        law = self.law(rows, batch.predictor(raw))
        sizes, counts = np.repeat(law.sizes, law.sizes), law.counts
        shares = law.drawn * np.where(counts > 1, (1 - law.drawn) * sizes / (sizes - 1 + 1e-9), 1)
        means = law.totals(dense * shares) / np.maximum(law.totals(shares), 1e-300)
        design = DesignMatrix.from_dense(dense - np.repeat(means, law.sizes, axis=1))
        return Scores(rows, design, law.score, rows.weights * shares, np.zeros(len(rows)))


def edges_of(sets: Array) -> Array:
    """Return where each set starts among sorted rows, and where the last ends."""
    return np.flatnonzero(np.diff(sets, prepend=-1, append=-1))
