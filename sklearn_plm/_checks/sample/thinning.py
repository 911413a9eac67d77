"""Samples that depend on what the rows hold, and not on their order or their units.

Each row's mark is a fixed combination of its rescaled values. The mark's fractional part picks a
bucket, and a bucket is kept or dropped whole, with a chance in proportion to its rows. So a row
that recurs often is sure to be kept, and its copies become one row.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sklearn_plm._checks.examination import ExaminedRows
from sklearn_plm._compiled.columns import extremes
from sklearn_plm._numerics.partitions import InMemory, Partitions
from sklearn_plm._numerics.rows import concatenate
from sklearn_plm._typing import Array

_MOST_BUCKETS = 2**22
# A mark's fractional part goes round this often across a column, and keeps twelve digits.
_TURNS = 10_000
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9], np.uint64)


def marked(rows: Partitions[ExaminedRows]) -> Partitions[ExaminedRows]:
    """Give each row its mark."""
    ends = np.array([each for each in rows.collect(_ends) if each is not None])
    lowest, highest = ends[:, :, 0].min(axis=0), ends[:, :, 1].max(axis=0)
    turns = _TURNS * np.random.default_rng(0).uniform(1, 2, len(lowest))
    return rows.map(_mark, lowest, turns / np.where(highest > lowest, highest - lowest, 1))


def in_fixed_order(rows: ExaminedRows) -> ExaminedRows:
    """Shuffle the rows into an order that is the same however they came."""
    (marks,) = marked(InMemory([rows])).collect(lambda each: each.marks)
    return rows.take(np.argsort(marks % 1))


def _columns(rows: ExaminedRows) -> list[Array]:
    # Estimated weights change with the order of the rows, in their last digits.
    weights = rows.weights > 0 if rows.nuisances else rows.weights
    arrays = [rows.y, weights, *rows.features.values()]
    arrays += [] if rows.precisions is None else [rows.precisions]
    return [column for each in arrays for column in np.atleast_2d(each.T)]


def _ends(rows: ExaminedRows) -> Array | None:
    return np.array(list(map(extremes, _columns(rows)))) if len(rows) else None


def _mark(rows: ExaminedRows, lowest: Array, multiples: Array) -> ExaminedRows:
    marks = np.full(len(rows), 1 / 3)  # clear of the buckets' edges
    for column, low, multiple in zip(_columns(rows), lowest, multiples, strict=True):
        marks += (column - low) * multiple
    return replace(rows, marks=marks)


@dataclass(frozen=True)
class Buckets:
    """How many rows each bucket holds, and one more than the mean of that."""

    counts: Array
    crowding: float

    @classmethod
    def count(cls, rows: Partitions[ExaminedRows], n_rows: int) -> Buckets:
        """Count marked rows."""
        size = min(2 << n_rows.bit_length(), _MOST_BUCKETS)
        return cls(rows.fold(_count, np.zeros(size, np.int32)), 1 + n_rows / size)

    def thin(self, rows: ExaminedRows, chance: Array | float, salt: int) -> ExaminedRows:
        """Keep each row with about the given chance, as enough copies to stand for the rest."""
        bucket = _buckets(rows, len(self.counts))
        mixed = (2 * bucket + salt + 1).view(np.uint64) * _MIXERS[0]
        mixed = (mixed ^ (mixed >> np.uint64(32))) * _MIXERS[1]
        chances = np.maximum(self.counts.take(bucket) / self.crowding, 1) * chance
        kept = np.flatnonzero((mixed >> np.uint64(1)).view(np.int64) < chances * 2.0**63)
        inflation = 1 / np.minimum(chances[kept], 1)
        return _merged(replace(rows.take(kept), inflation=inflation), inflation)


def joined(chunks: list[ExaminedRows]) -> ExaminedRows:
    """Join thinned chunks."""
    return chunks[0] if len(chunks) == 1 else _merged(concatenate(chunks), 1.0)


def _buckets(rows: ExaminedRows, size: int) -> Array:
    assert rows.marks is not None
    return (rows.marks * size).astype(np.int64) & (size - 1)


def _count(rows: ExaminedRows, counts: Array) -> Array:
    counts = np.require(counts, requirements="W")  # a worker may be sent a read-only copy
    np.add.at(counts, _buckets(rows, len(counts)), np.int32(1))
    return counts


def _merged(rows: ExaminedRows, factor: Array | float) -> ExaminedRows:
    """Turn identical rows into copies of one, each counted `factor` times."""
    assert rows.marks is not None
    _, first, index = np.unique(rows.marks, return_index=True, return_inverse=True)

    def total(values: Array | float) -> Array:
        return np.bincount(index, np.broadcast_to(values * factor, len(rows))).astype(float)

    one = rows.take(first)
    pairs = zip(one.nuisances, rows.nuisances, strict=True)
    nuisances = tuple(replace(own, score=total(each.score)) for own, each in pairs)
    return replace(one, weights=total(rows.weights), copies=total(rows.cases), nuisances=nuisances)
