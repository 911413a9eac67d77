"""Each cluster's totals of the columns of a design, when a cluster may span chunks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sklearn_plm._compiled.jit import jit
from sklearn_plm._compiled.runs import RUN, load, multiply_add, store
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.linalg import compress
from sklearn_plm._typing import Array

_MOST_UNMERGED = 10_000_000
_DENSE_ROWS = 4096
_MOST_DENSE_EXCESS = 8


@dataclass(frozen=True)
class ClusterTotals:
    """The totals in parts, which add up.

    Attributes
    ----------
    dense : array
        A row for each of the first codes. Chunks use it if it is not much larger than they are.
    codes, totals : tuple of array, tuple of sparse array
        The other chunks' clusters, beside a row for each of them.
    """

    dense: Array
    codes: tuple[Array, ...] = ()
    totals: tuple[sparse.csr_array, ...] = ()

    @classmethod
    def of(
        cls, groups: Array, blocks: Sequence[DesignMatrix], weights: Sequence[Array]
    ) -> ClusterTotals:
        """Total each of `blocks`, side by side, under its own `weights`."""
        count, width = int(groups.max(initial=-1)) + 1, sum(block.width for block in blocks)
        entries = len(groups) * sum(len(block.dense) + RUN * len(block.starts) for block in blocks)
        if count * width <= _MOST_DENSE_EXCESS * entries:
            flat, first = np.zeros(count * width + RUN), 0
            for block, own in zip(blocks, weights, strict=True):
                _scatter(block.dense, block.starts, block.values, own, groups, width, flat[first:])
                first += block.width
            return cls(flat[:-RUN].reshape(count, width))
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
        return cls(np.empty((0, width)), (groups[order[edges[:-1]]],), (whole,))

    def __add__(self, other: ClusterTotals) -> ClusterTotals:
        short, dense = sorted([self.dense, other.dense], key=len)
        if len(short) == len(dense):
            dense = dense + short
        elif len(short):
            dense = np.vstack([dense[: len(short)] + short, dense[len(short) :]])
        codes, totals = self.codes + other.codes, self.totals + other.totals
        # Merging only when the entries have doubled keeps both time and memory linear.
        if totals and sum(piece.nnz for piece in totals[1:]) > max(totals[0].nnz, _MOST_UNMERGED):
            merged = _merged(codes, totals)
            codes, totals = (np.arange(merged.shape[0]),), (merged,)
        return ClusterTotals(dense, codes, totals)

    def table(self) -> sparse.csr_array:
        """Return a row of totals for each code, up to the largest."""
        if not self.codes:
            return compress(self.dense)
        return _merged(
            (*self.codes, np.arange(len(self.dense))), (*self.totals, compress(self.dense))
        )

    def cross_products(self) -> Array:
        """Return those of the `table`."""
        return cross_products(self.table()) if self.codes else self.dense.T @ self.dense


def own_products(design: DesignMatrix, groups: Array, table: Array) -> Array:
    """Return the product of each row with its cluster's row of `table`."""
    padded = np.pad(table, [(0, 0), (0, RUN)])
    return _gather(design.dense, design.starts, design.values, groups, padded)


def _merged(codes: Sequence[Array], totals: Sequence[sparse.csr_array]) -> sparse.csr_array:
    cluster = np.concatenate(codes).astype(np.int32)
    pieces = np.arange(len(cluster), dtype=np.int32)
    membership = sparse.csr_array((np.ones(len(cluster)), (cluster, pieces)))
    return membership @ sparse.vstack(totals, format="csr")


def cross_products(totals: sparse.csr_array) -> Array:
    """Return T'T, where T has a row of `totals` for each cluster."""
    products = np.zeros((totals.shape[1], totals.shape[1]))
    for start in range(0, totals.shape[0], _DENSE_ROWS):
        dense = totals[start : start + _DENSE_ROWS].toarray()
        products += dense.T @ dense
    return products


@dataclass(frozen=True)
class Strata:
    """The stratum of each cluster's code, and how many clusters the design has in each."""

    of_cluster: Array
    sizes: Array

    @property
    def dof(self) -> int:
        """The design's degrees of freedom, from the clusters that have rows in the fit."""
        return max(len(self.of_cluster) - len(self.sizes), 1)

    def cross_products(self, totals: sparse.csr_array) -> Array:
        """Return the variance of the grand total. A cluster that is not listed totals zero."""
        own, spare = self.of_cluster[: totals.shape[0]], self.sizes - 1
        scaled = sparse.diags_array(np.sqrt(self.sizes / spare)[own]) @ totals
        means = sparse.csr_array((spare[own] ** -0.5, (own, np.arange(len(own))))) @ totals
        return cross_products(scaled) - cross_products(means)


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
