"""Each cluster's totals of the columns of a design, when a cluster may span chunks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_plm._compiled.jit import jit
from sklearn_plm._compiled.runs import RUN, load, multiply_add, store
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.linalg import compress, densely
from sklearn_plm._typing import Array

_MOST_UNMERGED = 10_000_000
_DENSE_ROWS = 2048
_MOST_DENSE_EXCESS = 8
_FEW_ROWS = 1000


@dataclass(frozen=True)
class ClusterTotals:
    """The totals of the first `count` codes, in `parts` that add up.

    A part is a slice of the codes beside an array, or some distinct codes beside a sparse one.
    """

    count: int
    width: int
    parts: tuple[tuple[Any, Any], ...]

    @classmethod
    def of(
        cls, groups: Array, blocks: Sequence[DesignMatrix], weights: Sequence[Array]
    ) -> ClusterTotals:
        """Total each of `blocks`, side by side, under its own `weights`."""
        count, width = int(groups.max(initial=-1)) + 1, sum(block.width for block in blocks)
        entries = len(groups) * sum(len(block.dense) + RUN * len(block.starts) for block in blocks)
        lowest = int(groups.min(initial=count))
        if (size := (count - lowest) * width) <= _MOST_DENSE_EXCESS * entries:
            flat, first, places = np.zeros(size + RUN), 0, groups - lowest
            for block, own in zip(blocks, weights, strict=True):
                _scatter(block.dense, block.starts, block.values, own, places, width, flat[first:])
                first += block.width
            dense = flat[:size].reshape(count - lowest, width)
            return cls(count, width, ((slice(lowest, count), dense),))
        order = np.argsort(groups, kind="stable")
        edges = np.flatnonzero(np.diff(groups[order], prepend=-1, append=-2))
        parts = [
            sparse.csr_array(
                _total(block.dense, block.starts, block.values, block.width, own, order, edges),
                (len(edges) - 1, block.width),
            )
            for block, own in zip(blocks, weights, strict=True)
        ]
        whole = sparse.hstack(parts, format="csr") if len(parts) > 1 else parts[0]
        return cls(count, width, ((groups[order[edges[:-1]]], whole),))

    def __add__(self, other: ClusterTotals) -> ClusterTotals:
        both = ClusterTotals(max(self.count, other.count), self.width, self.parts + other.parts)
        # Merging only when the entries have doubled keeps both time and memory linear.
        first, *others = (totals.size for _, totals in both.parts)
        if sum(others) < min(both.count * both.width, max(first, _MOST_UNMERGED)):
            return both
        table = both.table()
        codes = np.arange(both.count) if sparse.issparse(table) else slice(0, both.count)
        return ClusterTotals(both.count, both.width, ((codes, table),))

    def table(self) -> Any:
        """Return a row of totals for each code, as an array unless most would be zero."""
        codes, first = self.parts[0]
        if len(self.parts) == 1 and isinstance(codes, slice) and len(first) == self.count:
            return first
        if self.count * self.width <= 2 * sum(totals.size for _, totals in self.parts):
            table = np.zeros((self.count, self.width))
            for codes, totals in self.parts:
                table[codes] += densely(totals)
            return table
        owners = np.r_[tuple(codes for codes, _ in self.parts)].astype(np.int32)
        places = owners, np.arange(len(owners), dtype=np.int32)
        membership = sparse.csr_array((np.ones(len(owners)), places), (self.count, len(owners)))
        each = [own if sparse.issparse(own) else compress(own) for _, own in self.parts]
        return membership @ sparse.vstack(each, format="csr")


def is_constant(values: Array, codes: Array, n_codes: int) -> bool:
    """Say whether the rows of each code share one value. The first few often settle it."""
    parts = slice(_FEW_ROWS), slice(None)
    return not any(differs(values[part], codes[part], n_codes).any() for part in parts)


def differs(values: Array, codes: Array, n_codes: int) -> Array:
    """Flag the values that are not those of one chosen row with their code."""
    shared = np.empty((n_codes, *values.shape[1:]), values.dtype)
    shared[codes] = values
    return shared[codes] != values


def own_products(design: DesignMatrix, groups: Array, table: Array) -> Array:
    """Return the product of each row with its cluster's row of `table`."""
    padded = np.hstack([table, np.zeros((len(table), RUN))])
    return _gather(design.dense, design.starts, design.values, groups, padded)


@dataclass(frozen=True)
class Strata:
    """The stratum of each cluster's code, and how many clusters the design has in each."""

    of_cluster: Array
    sizes: Array

    @property
    def dof(self) -> int:
        """The design's degrees of freedom, from the clusters that have rows in the fit."""
        return max(len(self.of_cluster) - len(self.sizes), 1)


def cross_products(
    table: Any, amend: Callable[[slice, Array], None] | None = None, strata: Strata | None = None
) -> Array:
    """Return T'T for a `table` T, once `amend` has changed a copy of each slice of its rows.

    With `strata`, return the variance of the grand total. A cluster with no row totals zero.
    """
    count, width = table.shape
    products, sums = np.zeros((width, width)), np.zeros((len(strata.sizes) if strata else 0, width))
    for start in range(0, count, _DENSE_ROWS):
        own = slice(start, min(start + _DENSE_ROWS, count))
        rows = np.array(densely(table[own]))
        if amend:
            amend(own, rows)
        if strata:
            codes = strata.of_cluster[own]
            sizes, pointers = strata.sizes[codes], np.arange(len(codes) + 1)
            members = (sizes - 1) ** -0.5, codes, pointers
            sums += sparse.csc_array(members, (len(sums), len(codes))) @ rows
            rows *= np.sqrt(sizes / (sizes - 1))[:, None]
        products += rows.T @ rows
    return products - sums.T @ sums


@jit
def _scatter(
    dense: Array,
    starts: Array,
    values: Array,
    weights: Array,
    groups: Array,
    width: int,
    out: Array,
) -> None:
    """Add each row to its cluster's, in a flat table with room for the last run to spill."""
    n_dense, n_rows, entries = len(dense), len(groups), values.ravel()
    for row in range(n_rows):
        first = np.int64(groups[row]) * width
        for column in range(n_dense):
            out[np.uint64(first + column)] += weights[row] * dense[column, row]
        for run in range(len(starts)):
            at, own = (
                first + n_dense + np.int64(starts[run, row]),
                load(entries, (run * n_rows + row) * RUN),
            )
            store(out, at, multiply_add(weights[row], own, load(out, at)))


@jit
def _gather(dense: Array, starts: Array, values: Array, groups: Array, table: Array) -> Array:
    out = np.empty(len(groups))
    for row in range(len(groups)):
        own, total = np.uint64(groups[row]), 0.0
        for column in range(len(dense)):
            total += dense[column, row] * table[own, column]
        for run in range(len(starts)):
            for entry in range(RUN):
                total += values[run, row, entry] * table[own, len(dense) + starts[run, row] + entry]
        out[row] = total
    return out


@jit
def _total(
    dense: Array,
    starts: Array,
    values: Array,
    width: int,
    weights: Array,
    order: Array,
    edges: Array,
) -> tuple[Array, Array, Array]:
    """Return compressed sparse rows. Cluster c has the rows ``order[edges[c]:edges[c + 1]]``."""
    n_dense, n_clusters = len(dense), len(edges) - 1
    room = min(n_clusters * width, len(order) * (n_dense + RUN * len(starts))) + 1
    entries, columns = np.empty(room), np.empty(room, np.int32)
    pointers, sums = np.zeros(n_clusters + 1, np.int32), np.zeros(width + RUN)
    count = 0
    for cluster in range(n_clusters):
        for row in order[edges[cluster] : edges[cluster + 1]]:
            for column in range(n_dense):
                sums[column] += weights[row] * dense[column, row]
            for run in range(len(starts)):
                at = n_dense + starts[run, row]
                for entry in range(RUN):
                    sums[at + entry] += weights[row] * values[run, row, entry]
        for column in range(width):
            entries[count], columns[count] = sums[column], column
            count += int(sums[column] != 0)
            sums[column] = 0.0
        pointers[cluster + 1] = count
    return entries[:count].copy(), columns[:count].copy(), pointers
