"""Functions of the covariates, in blocks: one for each variable, and one for each pair."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations, pairwise

import numpy as np

from sklearn_plm._checks.examination import ExaminedRows, Members
from sklearn_plm._checks.sample.pilot import Pilot
from sklearn_plm._compiled.jit import jit
from sklearn_plm._compiled.runs import RUN, load, multiply_add, store
from sklearn_plm._typing import Array

# Pairs grow as the square of the covariates, so only this many covariates form them.
MOST_PAIRED = 10


@dataclass(frozen=True)
class FeatureTables:
    """Tables of features, with a row for each feature and a column for each bin.

    Attributes
    ----------
    tables : mapping of str to array
        Each variable's own block.
    factors : mapping of str to array
        For the variables that form pairs. A pair's block holds all products of their features.
    """

    tables: Mapping[str, Array]
    factors: Mapping[str, Array]

    @cached_property
    def blocks(self) -> list[Members]:
        """The variables in each block."""
        return [*((name,) for name in self.tables), *combinations(self.factors, 2)]

    def remarks(self, pilot: Pilot) -> dict[str, float]:
        """Return the limits that these features ran into, for `Findings.remarks`."""
        remarks: dict[str, float] = {}
        for name in pilot.examination.covariates:
            levels = pilot.bins[name].levels
            if levels and len(levels) > (count := pilot.bins[name].pools(pilot.n_cases).max() + 1):
                remarks["pooled"] = int(count)
            if len(self.factors) == MOST_PAIRED and name not in self.factors:
                remarks["paired"] = MOST_PAIRED
        return remarks

    def tables_of(self, members: Members) -> list[Array]:
        """Return the table of each of a block's variables."""
        return [(self.tables if len(members) == 1 else self.factors)[name] for name in members]

    def columns(self, members: Members, rows: ExaminedRows) -> Array:
        """Return a block's features, as an array of shape (n_features, n_rows)."""
        tables = zip(members, self.tables_of(members), strict=True)
        parts = [table.take(rows.codes[name], axis=1) for name, table in tables]
        return rows.scaled(products(parts))

    def combine(self, members: Members, rows: ExaminedRows, coef: Array) -> Array:
        """Return ``coef @ columns(members, rows)``."""
        if len(members) > 1:
            return coef @ self.columns(members, rows)
        table = coef @ self.tables[members[0]]
        return rows.scaled(table.take(rows.codes[members[0]]))

    def sums(self, rows: ExaminedRows, weighted: Array) -> tuple[Array, ...]:
        """Multiply each of the `blocks` by each row of `weighted`, without forming any of them.

        Rows are totalled in one variable's bins: alone, and times each later variable's factors.
        """
        count, size = weighted.shape
        padded = np.zeros((size, count + -count % RUN))
        padded[:, :count] = rows.scaled(weighted).T
        codes = {name: rows.codes[name].astype(np.intp) for name in self.tables}
        each = [table.take(codes[name], axis=1) for name, table in self.factors.items()]
        stacked, paired = np.vstack([*each, np.ones(size)]), list(self.factors)
        found: dict[Members, Array] = {}
        edges = list(accumulate(map(len, each), initial=0))
        for name, table in self.tables.items():
            place = paired.index(name) + 1 if name in paired else len(paired)
            totals = np.zeros((table.shape[1], len(stacked) - edges[place], padded.shape[1]))
            _add_by_bin(codes[name], stacked[edges[place] :], padded, totals)
            found[name,] = (table @ totals[:, -1, :count]).T
            if others := paired[place:]:
                pairs = np.tensordot(self.factors[name], totals, 1).transpose(2, 0, 1)[:count]
                spans = pairwise(edge - edges[place] for edge in edges[place:])
                for other, (first, stop) in zip(others, spans, strict=True):
                    found[name, other] = pairs[:, :, first:stop].reshape(count, -1)
        return tuple(found[members] for members in self.blocks)


NO_FEATURES = FeatureTables({}, {})


@jit
def _add_by_bin(codes: Array, columns: Array, weighted: Array, totals: Array) -> None:
    """Add the outer product of each row's `columns` and `weighted` to the `totals` of its bin."""
    width, entries, sums = weighted.shape[1], weighted.ravel(), totals.ravel()
    for first in range(0, width, RUN):
        for row in range(len(codes)):
            own, at = load(entries, row * width + first), codes[row] * len(columns) * width + first
            for column in range(len(columns)):
                store(sums, at, multiply_add(columns[column, row], own, load(sums, at)))
                at += width


def products(parts: Sequence[Array]) -> Array:
    """Multiply each row of the first array by each row of the second, if there are two."""
    if len(parts) == 1:
        return parts[0]
    first, second = parts
    return (first[:, None] * second).reshape(len(first) * len(second), first.shape[1])


def paired_covariates(pilot: Pilot) -> list[str]:
    """Choose the covariates that form pairs: those most related to the fitted value."""
    rows, covariates = pilot.rows, pilot.examination.covariates
    names = [name for name in covariates if np.count_nonzero(pilot.bins[name].shares) > 1]
    if len(names) <= MOST_PAIRED:
        return names if len(names) > 1 else []
    centred = rows.weights * (rows.fitted - np.average(rows.fitted, weights=rows.weights))

    def relevance(name: str) -> float:
        bins = pilot.bins[name]
        sums = np.bincount(rows.codes[name], centred, len(bins.shares))
        if bins.levels is not None:
            return float(np.sum(sums**2 / np.maximum(bins.shares, 1e-12)))
        return float(np.sum((bins.rank_cosines(3) @ sums) ** 2))

    chosen = sorted(names, key=relevance, reverse=True)[:MOST_PAIRED]
    return [name for name in names if name in chosen]
