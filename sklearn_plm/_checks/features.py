"""Functions of the covariates, in blocks: one for each variable, and one for each pair."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sklearn_plm._checks.bins import Bins
from sklearn_plm._checks.examination import PREDICTOR
from sklearn_plm._checks.study import Study
from sklearn_plm._checks.variables import Variable, scaled
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._typing import Array

Members = tuple[str, ...]

# Pairs grow as the square of the covariates, so only this many covariates form them.
MOST_PAIRED = 10
_MOST_LEVELS = 100
_CASES_PER_LEVEL = 5


class FeatureSums(NamedTuple):
    """Sums of features times weighted residuals, with one row for each kind of residual."""

    singles: tuple[Array, ...]
    pairs: Array


@dataclass(frozen=True)
class Features:
    """Tables of features, with a row for each feature and a column for each bin.

    Attributes
    ----------
    variables : mapping of str to Variable
        The variables that have tables.
    tables : mapping of str to array
        Each variable's own block.
    factors : mapping of str to array
        For the variables that form pairs. A pair's block holds all products of their features.
    """

    variables: Mapping[str, Variable]
    tables: Mapping[str, Array]
    factors: Mapping[str, Array]

    @cached_property
    def blocks(self) -> list[Members]:
        """The variables in each block."""
        return [*((name,) for name in self.tables), *combinations(self.factors, 2)]

    @property
    def remarks(self) -> dict[str, float]:
        """The limits that these features ran into, for `Findings.remarks`."""
        remarks: dict[str, float] = {}
        for name, (key, bins) in self.variables.items():
            if bins.levels is not None and len(bins.levels) > len(self.tables[name]) + 1 > 1:
                remarks["pooled"] = np.unique(self.tables[name], axis=1).shape[1]
            if len(self.factors) == MOST_PAIRED and key != PREDICTOR and name not in self.factors:
                remarks["paired"] = MOST_PAIRED
        return remarks

    def tables_of(self, members: Members) -> list[Array]:
        """Return the table of each of a block's variables."""
        return [(self.tables if len(members) == 1 else self.factors)[name] for name in members]

    def columns(self, members: Members, rows: Rows) -> Array:
        """Return a block's features, as an array of shape (n_features, n_rows)."""
        tables = zip(members, self.tables_of(members), strict=True)
        parts = [table.take(self.variables[name].codes(rows), axis=1) for name, table in tables]
        return scaled(products(parts), rows)

    def combine(self, members: Members, rows: Rows, coef: Array) -> Array:
        """Return ``coef @ columns(members, rows)``."""
        if len(members) > 1:
            return coef @ self.columns(members, rows)
        table = coef @ self.tables[members[0]]
        return scaled(table.take(self.variables[members[0]].codes(rows)), rows)

    def sums(self, rows: Rows, weighted: Array) -> FeatureSums:
        """Multiply every block by `weighted`, without forming any of them."""
        codes = {name: self.variables[name].codes(rows).astype(np.intp) for name in self.variables}
        singles = tuple(
            np.array([np.bincount(codes[name], each, table.shape[1]) for each in weighted])
            @ table.T
            for name, table in self.tables.items()
        )
        width = sum(map(len, self.factors.values()))
        pairs = np.zeros((len(weighted), width, width))
        for start in range(0, len(rows) if width else 0, 2_000):  # stays in the cache
            part = slice(start, start + 2_000)
            stacked = np.concatenate(
                [table.take(codes[name][part], axis=1) for name, table in self.factors.items()]
            )
            pairs += (stacked * weighted[:, None, part]) @ stacked.T
        return FeatureSums(singles, pairs)

    def split(self, sums: FeatureSums) -> list[Array]:
        """List the sums for each of `blocks`."""
        edges = np.cumsum([0, *map(len, self.factors.values())])
        spans = map(slice, edges[:-1], edges[1:])
        pairs = [sums.pairs[:, left, right] for left, right in combinations(spans, 2)]
        return [*sums.singles, *(pair.reshape(len(pair), -1) for pair in pairs)]


def products(parts: Sequence[Array]) -> Array:
    """Multiply each row of the first array by each row of the second, if there are two."""
    if len(parts) == 1:
        return parts[0]
    first, second = parts
    return (first[:, None] * second).reshape(len(first) * len(second), first.shape[1])


def level_indicators(bins: Bins, n_cases: float) -> Array:
    """Tabulate centred indicators of the levels, the most common first.

    Too many levels for the data are dealt, in that order, into fewer pools.
    """
    count = min(len(bins.shares), _MOST_LEVELS, max(2, int(n_cases) // _CASES_PER_LEVEL))
    pool = np.argsort(np.argsort(-bins.shares, kind="stable")) % count
    indicators = (pool == np.arange(count)[:, None]).astype(float)
    return indicators - (indicators @ bins.shares)[:, None]


def paired_covariates(study: Study) -> list[str]:
    """Choose the covariates that form pairs: those most related to the fitted value."""
    names = [
        name
        for name, (key, bins) in study.variables.items()
        if key != PREDICTOR and np.count_nonzero(bins.shares) > 1
    ]
    if len(names) <= MOST_PAIRED:
        return names if len(names) > 1 else []
    pilot = study.pilot
    predictor = pilot.features[PREDICTOR]
    centred = pilot.weights * (predictor - np.average(predictor, weights=pilot.weights))

    def relevance(name: str) -> float:
        variable = study.variables[name]
        sums = np.bincount(variable.codes(pilot), centred, len(variable.bins.shares))
        if variable.bins.levels is not None:
            return float(np.sum(sums**2 / np.maximum(variable.bins.shares, 1e-12)))
        return float(np.sum((variable.bins.rank_cosines(3) @ sums) ** 2))

    chosen = sorted(names, key=relevance, reverse=True)[:MOST_PAIRED]
    return [name for name in names if name in chosen]
