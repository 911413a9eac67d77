"""The rows in the order of the main factor, and sums within its levels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_plm._compiled.jit import jit
from sklearn_plm._compiled.products import SPARE
from sklearn_plm._compiled.runs import RUN, load, multiply_add, store
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.linalg import compress
from sklearn_plm._typing import Array

# Beyond this width, most of a level's totals are zero.
_MOST_DENSE_COLUMNS = 200
_MOST_CELLS = 2_000_000


class Effect(NamedTuple):
    """One random term on some rows: each row's level, and what multiplies that level's effect."""

    codes: Array
    values: Array
    n_levels: int


@dataclass(frozen=True)
class Levels:
    """Level g of the main factor has the rows ``edges[g]:edges[g + 1]``, and at least one.

    Attributes
    ----------
    values : array of shape (n_terms, n_rows)
        What multiplies the effects of that factor's terms.
    others : tuple of Effect
        The remaining terms.
    """

    edges: Array
    values: Array
    others: tuple[Effect, ...] = ()

    def __len__(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def sizes(self) -> Array:
        """The number of rows in each level."""
        return np.diff(self.edges)

    @cached_property
    def counts(self) -> Array:
        """The number of levels of each term."""
        return np.array([len(self)] * len(self.values) + [each.n_levels for each in self.others])

    @cached_property
    def codes(self) -> list[Array]:
        """Each row's level, for each term."""
        own = self.spread(np.arange(len(self)))
        return [own] * len(self.values) + [each.codes for each in self.others]

    @cached_property
    def spans(self) -> list[slice]:
        """The places of each other term's levels, counted from the first of them."""
        edges = np.cumsum([0, *self.counts[len(self.values) :]]).tolist()
        return [slice(*pair) for pair in pairwise(edges)]

    @cached_property
    def squares(self) -> Array:
        """Each level's mean product of every two rows of `values`."""
        return self.total(self.values * self.values[:, None]) / self.sizes

    def scaled(self, factors: Array) -> Levels:
        """Return the levels with their `values` multiplied."""
        return Levels(self.edges, self.values * factors, self.others)

    def spread(self, of_levels: Array) -> Array:
        """Give each row its level's entry, along the last axis."""
        return of_levels.repeat(self.sizes, -1)

    def total(self, of_rows: Array) -> Array:
        """Sum within levels, along the last axis."""
        return np.add.reduceat(of_rows, self.edges[:-1], -1)

    def blocks(self, n_rows: int) -> Iterator[tuple[slice, slice, Levels]]:
        """Cut into whole levels with about `n_rows` rows. Yield those levels, and those rows."""
        firsts = np.flatnonzero(np.diff(self.edges[:-1] // n_rows, prepend=-1)).tolist()
        for first, stop in pairwise([*firsts, len(self)]):
            edges = self.edges[first : stop + 1]
            rows = slice(edges[0], edges[-1])
            yield slice(first, stop), rows, Levels(edges - edges[0], self.values[:, rows].copy())

    def widened(self, design: DesignMatrix) -> DesignMatrix:
        """Add a column for each level of the other terms."""
        if not self.others:
            return design
        pairs = zip(self.others, self.spans, strict=True)
        starts = np.array([design.n_sparse + span.start + each.codes for each, span in pairs])
        values = np.zeros((*starts.shape, RUN))
        values[:, :, 0] = [each.values for each in self.others]
        return DesignMatrix(
            design.dense,
            np.vstack([design.starts, starts.astype(np.uint32)]),
            np.vstack([design.values, values]),
            design.n_sparse + self.spans[-1].stop,
        )

    def totals(self, design: DesignMatrix, weights: Array) -> list[Any]:
        """For each row of `weights`, return a matrix with each level's totals of the design."""
        parts, is_wide = [], design.width > _MOST_DENSE_COLUMNS
        for own in self._few(len(weights) * design.width if is_wide else 0):
            edges = self.edges[own.start : own.stop + 1]
            sums = np.zeros((len(weights), len(edges) - 1, design.width + SPARE))
            _add_totals(design.dense, design.starts, design.values, weights, edges, sums)
            if not is_wide:
                return list(sums[:, :, :-SPARE])
            parts.append(list(map(compress, sums[:, :, :-SPARE])))
        return [sparse.vstack(each, format="csr") for each in zip(*parts, strict=True)]

    def products(self, design: DesignMatrix, totals: Any, matrix: Array) -> Array:
        """Return the product of each row of the design with its level's ``totals @ matrix``."""
        result, padded = np.zeros(self.edges[-1]), np.pad(matrix, [(0, 0), (0, SPARE)])
        for own in self._few(design.width):
            edges, moves = self.edges[own.start : own.stop + 1], totals[own] @ padded
            _add_products(design.dense, design.starts, design.values, moves, edges, result)
        return result

    def forms(self, totals: Sequence[Any], matrix: Array) -> Array:
        """Return each level's t'Mu, for all pairs t and u of `totals`."""
        result = np.empty((len(totals), len(totals), len(self)))
        for own in self._few(len(matrix)):
            for i, left in enumerate(totals):
                moves = left[own] @ matrix
                for j, right in enumerate(totals[: i + 1]):
                    result[i, j, own] = result[j, i, own] = (right[own] * moves).sum(1)
        return result

    def _few(self, width: int) -> list[slice]:
        """Cut the levels, so that `width` numbers for each take little memory."""
        count = _MOST_CELLS // width if width else len(self)
        return [slice(first, first + count) for first in range(0, len(self), count)]


def whitening(matrices: Array) -> Array:
    """Return a triangular R with R'MR = I, for each M along the last axis.

    A column that the earlier ones determine gets zeros.
    """
    roots = np.zeros(matrices.shape)
    for j, own in enumerate(matrices):
        left, roots[j, j] = own[j], 1.0
        if j:
            along = np.einsum("ilg,ig->lg", roots[:j, :j], own[:j])
            roots[:j, j] = -np.einsum("ilg,lg->ig", roots[:j, :j], along)
            left = left - np.square(along).sum(0)
        roots[: j + 1, j] /= np.sqrt(np.where(left > 1e-10 * own[j], left, np.inf))
    return roots


def times(matrices: Array, vectors: Array) -> Array:
    """Multiply each matrix by its vector, along the last axis."""
    return (matrices * vectors).sum(1)


@jit
def _add_totals(
    dense: Array, starts: Array, values: Array, weights: Array, edges: Array, out: Array
) -> None:
    n_rows, entries, sums = dense.shape[1], values.ravel(), out.ravel()
    for level in range(len(edges) - 1):
        first, stop = np.uint64(edges[level]), np.uint64(edges[level + 1])
        for index in range(len(weights)):
            for column in range(len(dense)):
                total = 0.0
                for row in range(first, stop):
                    total += weights[index, row] * dense[column, row]
                out[index, level, column] = total
        for run in range(len(starts)):
            for row in range(first, stop):
                own = load(entries, (run * n_rows + np.int64(row)) * RUN)
                at = level * out.shape[2] + len(dense) + np.int64(starts[run, row])
                for index in range(len(weights)):
                    store(sums, at, multiply_add(weights[index, row], own, load(sums, at)))
                    at += out.shape[1] * out.shape[2]


@jit
def _add_products(
    dense: Array, starts: Array, values: Array, moves: Array, edges: Array, out: Array
) -> None:
    for level in range(len(edges) - 1):
        first, stop, move = np.uint64(edges[level]), np.uint64(edges[level + 1]), moves[level]
        for column in range(len(dense)):
            for row in range(first, stop):
                out[row] += move[column] * dense[column, row]
        for run in range(len(starts)):
            for row in range(first, stop):
                at, total = np.uint64(len(dense)) + starts[run, row], 0.0
                for entry in range(RUN):
                    total += values[run, row, entry] * move[at + np.uint64(entry)]
                out[row] += total
