"""Chunks of rows, as the numerical code sees them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from sklearn_plm._numerics.block import Block
from sklearn_plm._numerics.partitions import CHUNK_ROWS, InMemory, Partitions
from sklearn_plm._numerics.typing import Array


class Expander(Protocol):
    """Anything that builds a design matrix from rows."""

    def expand(self, rows: Rows) -> Block:
        """Return the design matrix of `rows`."""


@dataclass(frozen=True)
class Nuisance:
    """How an auxiliary model's estimation error reaches each row's weight and outcome.

    Attributes
    ----------
    layout : Expander
        Builds the auxiliary model's design matrix.
    score : array
        Each row's score in the auxiliary model.
    weight_slope, outcome_slope : array or float
        The derivatives of the row's log weight and of its outcome by the auxiliary predictor.
    """

    layout: Expander
    score: Array
    weight_slope: Array | float = 0.0
    outcome_slope: Array | float = 0.0


@dataclass(frozen=True)
class Rows:
    """Evaluated covariates, with the outcome and the weights. A chunk may be empty.

    Attributes
    ----------
    features : mapping of str to array
        Numbers, or level codes, by the expression that gave them.
    y : array
        The outcome; zero where it is missing.
    weights : array
        The prior weights, all sources multiplied.
    observed : bool array or None
        Which outcomes are known; None for all of them.
    copies : array or None
        The frequency weights, which are a factor of `weights`; None for one each.
    groups : int array or None
        Cluster codes, counted from zero across all chunks.
    nuisances : tuple of Nuisance
        The auxiliary models behind `weights` and `y`.
    """

    features: Mapping[str, Array]
    y: Array
    weights: Array
    observed: Array | None = None
    copies: Array | None = None
    groups: Array | None = None
    nuisances: tuple[Nuisance, ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    @property
    def cases(self) -> Array | float:
        """The number of independent cases that each row stands for, to divide by."""
        return 1.0 if self.copies is None else np.where(self.copies > 0, self.copies, 1)

    def with_weight(self) -> Rows:
        """Return the rows that have a positive weight."""
        return self if self.weights.all() else self.take(np.flatnonzero(self.weights))

    def with_features(self, added: Mapping[str, Array]) -> Rows:
        """Return the rows with further features."""
        return replace(self, features={**self.features, **added})

    def take(self, index: slice | Array) -> Rows:
        """Return some of the rows."""

        def cut(values: Array | None) -> Array | None:
            return None if values is None else values[index]

        def cut_slope(slope: Array | float) -> Array | float:
            return slope if isinstance(slope, float) else slope[index]

        return Rows(
            {name: values[index] for name, values in self.features.items()},
            self.y[index],
            self.weights[index],
            cut(self.observed),
            cut(self.copies),
            cut(self.groups),
            tuple(
                replace(
                    nuisance,
                    score=nuisance.score[index],
                    weight_slope=cut_slope(nuisance.weight_slope),
                    outcome_slope=cut_slope(nuisance.outcome_slope),
                )
                for nuisance in self.nuisances
            ),
        )


def concatenate(chunks: Sequence[Rows]) -> Rows:
    """Join chunks into one."""
    first = chunks[0]
    if len(chunks) == 1:
        return first

    def join(records: Sequence[Any], field: str) -> Any:
        parts = [getattr(record, field) for record in records]
        if parts[0] is None or isinstance(parts[0], float):
            return parts[0]
        return np.concatenate(parts)

    nuisances = tuple(
        replace(
            parts[0],
            **{field: join(parts, field) for field in ("score", "weight_slope", "outcome_slope")},
        )
        for parts in zip(*(rows.nuisances for rows in chunks), strict=True)
    )
    return Rows(
        {key: np.concatenate([rows.features[key] for rows in chunks]) for key in first.features},
        join(chunks, "y"),
        join(chunks, "weights"),
        join(chunks, "observed"),
        join(chunks, "copies"),
        join(chunks, "groups"),
        nuisances,
    )


def gather(rows: Partitions[Rows]) -> Rows:
    """Bring all the rows into one chunk in this process."""
    return concatenate(rows.collect(lambda chunk: chunk))


def in_chunks(rows: Rows, n_jobs: int | None = None) -> Partitions[Rows]:
    """Cut rows into chunks that fit in the cache."""
    starts = range(0, len(rows), CHUNK_ROWS)
    return InMemory([rows.take(slice(start, start + CHUNK_ROWS)) for start in starts], n_jobs)
