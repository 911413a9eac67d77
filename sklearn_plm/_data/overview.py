"""A first look at whole columns, for the choices that come before a model's terms are known."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_plm._data.chunks import Chunk, check_weights
from sklearn_plm._numerics.distribution import Distribution
from sklearn_plm._numerics.partitions import Partitions, add
from sklearn_plm._tables.columns import Column
from sklearn_plm._tables.text import composed
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class Overview:
    """One column's `numbers` or the weights of its `labels`, its kind, and whether it has gaps."""

    numbers: Distribution | None = None
    labels: Counter[Any] | None = None
    kind: str | None = None
    zone: Any = None
    has_gaps: bool = False

    @classmethod
    def of(cls, column: Column, weights: Array) -> Overview:
        """Look at one chunk's rows of positive weight."""
        is_gap, is_used = column.missing(), weights > 0
        has_gaps = is_gap is not None and bool((is_gap & is_used).any())
        is_used = is_used if is_gap is None else is_used & ~is_gap
        if not is_used.any():
            return cls(has_gaps=has_gaps)
        values, weights = column.take(is_used).values, weights[is_used]
        if column.levels is None:
            return cls(Distribution.of(values, weights), None, column.kind, column.zone, has_gaps)
        totals = np.bincount(values, weights, len(column.levels)).tolist()
        labels = Counter(dict(zip(map(composed, column.levels), totals, strict=True)))
        return cls(None, labels, column.kind, None, has_gaps)

    def __add__(self, other: Overview) -> Overview:
        parts = add(self.numbers, other.numbers), add(self.labels, other.labels)
        own = self if self.kind else other
        return Overview(*parts, own.kind, own.zone, self.has_gaps or other.has_gaps)

    @property
    def n_numbers(self) -> int:
        """About how many distinct numbers there are; zero for labels."""
        return 0 if self.numbers is None or self.labels else len(self.numbers.values)

    @property
    def typical(self) -> Any:
        """The median or the commonest label; None if there are no values."""
        if self.labels:
            return min(self.labels.items(), key=lambda pair: (-pair[1], str(pair[0])))[0]
        return self.numbers and self.numbers.median


def overview_of(chunks: Partitions[Chunk], names: Sequence[str]) -> dict[str, Overview]:
    """Look at the columns `names`, on the rows that have an outcome and a weight."""
    return dict(zip(names, chunks.sum(_of_chunk, names), strict=True))


def _of_chunk(chunk: Chunk, names: Sequence[str]) -> tuple[Overview, ...]:
    assert chunk.y is not None
    weights = np.ones(chunk.size) if chunk.weights is None else check_weights(chunk.weights)
    if (no_outcome := chunk.y.missing()) is not None:
        weights = weights * ~no_outcome
    return tuple(Overview.of(chunk.columns[name], weights) for name in names)
