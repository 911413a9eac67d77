"""Each cluster's totals of the columns of a design, when a cluster may span chunks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sklearn_plm._compiled.jit import jit
from sklearn_plm._compiled.runs import RUN
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._typing import Array

_MOST_UNMERGED = 10_000_000
_DENSE_ROWS = 4096


@dataclass(frozen=True)
class ClusterTotals:
    """Pieces of the totals: some clusters' codes, beside a sparse row for each of them."""

    codes: tuple[Array, ...]
    totals: tuple[sparse.csr_array, ...]

    @classmethod
    def of(
        cls, groups: Array, blocks: Sequence[DesignMatrix], weights: Sequence[Array]
    ) -> ClusterTotals:
        """Total each of `blocks`, side by side, under its own `weights`."""
        order = np.argsort(groups, kind="stable")
        edges = np.flatnonzero(np.diff(groups[order], prepend=-1, append=-2))
        parts = [
            sparse.csr_array(
                _total(block.dense, block.starts, block.values, block.width, own, order, edges),
                (len(edges) - 1, block.width),
            )
            for block, own in zip(blocks, weights, strict=True)
        ]
        return cls((groups[order[edges[:-1]]],), (sparse.hstack(parts, format="csr"),))

    def __add__(self, other: ClusterTotals) -> ClusterTotals:
        both = ClusterTotals(self.codes + other.codes, self.totals + other.totals)
        # Merging only when the entries have doubled keeps both time and memory linear.
        first, *later = (piece.nnz for piece in both.totals)
        return both._merged() if sum(later) > max(first, _MOST_UNMERGED) else both

    def table(self) -> tuple[Array, sparse.csr_array]:
        """Return the clusters' codes in order, and a row of totals for each."""
        merged = self._merged()
        return merged.codes[0], merged.totals[0]

    def _merged(self) -> ClusterTotals:
        if len(self.codes) == 1:
            return self
        codes, cluster = np.unique(np.concatenate(self.codes), return_inverse=True)
        pieces = np.arange(len(cluster), dtype=np.int32)
        membership = sparse.csr_array((np.ones(len(cluster)), (cluster.astype(np.int32), pieces)))
        return ClusterTotals((codes,), (membership @ sparse.vstack(self.totals, format="csr"),))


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
        """The design's degrees of freedom."""
        return int(self.sizes.sum()) - len(self.sizes)

    def cross_products(self, codes: Array, totals: sparse.csr_array) -> Array:
        """Return the variance of the grand total. A cluster that is not listed totals zero."""
        own, spare = self.of_cluster[codes], self.sizes - 1
        scaled = sparse.diags_array(np.sqrt(self.sizes / spare)[own]) @ totals
        means = sparse.csr_array((spare[own] ** -0.5, (own, np.arange(len(own))))) @ totals
        return cross_products(scaled) - cross_products(means)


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
