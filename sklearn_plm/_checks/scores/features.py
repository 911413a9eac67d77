"""Functions of the covariates, in blocks: one for each variable, and one for each pair."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sklearn_plm._checks.examination import ExaminedRows, Members
from sklearn_plm._checks.sample.pilot import Pilot
from sklearn_plm._typing import Array

# Pairs grow as the square of the covariates, so only this many covariates form them.
MOST_PAIRED = 10


class FeatureSums(NamedTuple):
    """Sums of features times weighted residuals, with one row for each kind of residual."""

    singles: tuple[Array, ...]
    pairs: Array


@dataclass(frozen=True)
class Features:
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

    def sums(self, rows: ExaminedRows, weighted: Array) -> FeatureSums:
        """Multiply every block by `weighted`, without forming any of them."""
        codes = {name: rows.codes[name].astype(np.intp) for name in self.tables}
        weighted = rows.scaled(weighted)
        singles = tuple(
            np.array([np.bincount(codes[name], each, table.shape[1]) for each in weighted])
            @ table.T
            for name, table in self.tables.items()
        )
        width = sum(map(len, self.factors.values()))
        pairs = np.zeros((len(weighted) * width, width))
        for start in range(0, len(rows) if width else 0, 2_000):  # stays in the cache
            part = slice(start, start + 2_000)
            stacked = np.concatenate(
                [table.take(codes[name][part], axis=1) for name, table in self.factors.items()]
            )
            pairs += products([weighted[:, part], stacked]) @ stacked.T
        return FeatureSums(singles, pairs.reshape(len(weighted), width, width))

    def split(self, sums: FeatureSums) -> list[Array]:
        """List the sums for each of `blocks`."""
        edges = np.cumsum([0, *map(len, self.factors.values())])
        spans = map(slice, edges[:-1], edges[1:])
        pairs = [sums.pairs[:, left, right] for left, right in combinations(spans, 2)]
        return [*sums.singles, *(pair.reshape(len(pair), -1) for pair in pairs)]


NO_FEATURES = Features({}, {})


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
