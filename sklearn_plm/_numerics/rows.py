"""Chunks of rows, as the numerical code sees them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.partitions import CHUNK_ROWS, InMemory, Partitions
from sklearn_plm._typing import Array


class Expander(Protocol):
    """Anything that builds a design matrix from rows."""

    def expand(self, rows: Rows) -> DesignMatrix:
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
    residual, inflation : array or float
        The part of the row's outcome that is the auxiliary model's residual, and what undoes the
        shrinking of that by its leverage there.
    spread : array or float
        About how many times the variance of an observed outcome the row's has.
    """

    layout: Expander
    score: Array
    weight_slope: Array | float = 0.0
    outcome_slope: Array | float = 0.0
    residual: Array | float = 0.0
    inflation: Array | float = 1.0
    spread: Array | float = 1.0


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
    propensity : array or None
        Each row's fitted chance of an observed outcome.
    inflation : array or None
        In a subsample, how many rows each stands for.
    precisions : array or None
        The trials, exposure or inverse variance of each outcome; None for one each. They belong
        to the outcome's law, and are no factor of `weights`.
    """

    features: Mapping[str, Array]
    y: Array
    weights: Array
    observed: Array | None = None
    copies: Array | None = None
    groups: Array | None = None
    nuisances: tuple[Nuisance, ...] = ()
    propensity: Array | None = None
    inflation: Array | None = None
    precisions: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def cases(self) -> Array | float:
        """The number of independent cases that each row stands for, to divide by."""
        return 1.0 if self.copies is None else np.where(self.copies > 0, self.copies, 1)

    @property
    def units(self) -> Array | None:
        """Codes that keep rows together in subsamples and folds, if they mean nothing apart."""
        return None

    def with_weight(self) -> Self:
        """Return the rows that have a positive weight."""
        return self if self.weights.all() else self.take(np.flatnonzero(self.weights))

    def with_features(self, added: Mapping[str, Array]) -> Self:
        """Return the rows with further features."""
        return replace(self, features={**self.features, **added})

    def take(self, index: slice | Array) -> Self:
        """Return some of the rows."""
        return _combine([self], lambda parts: parts[0][index])


SomeRows = TypeVar("SomeRows", bound=Rows)


def concatenate(chunks: Sequence[SomeRows]) -> SomeRows:
    """Join chunks into one."""
    return chunks[0] if len(chunks) == 1 else _combine(chunks, np.concatenate)


def _combine(parts: Sequence[Any], join: Callable[[Sequence[Array]], Array]) -> Any:
    """Apply `join` to each array that has a value for every row, wherever the parts hold one."""
    first = parts[0]
    if isinstance(first, np.ndarray):
        return join(parts)
    if isinstance(first, dict):
        return {key: _combine([part[key] for part in parts], join) for key in first}
    if isinstance(first, tuple):
        return tuple(_combine(each, join) for each in zip(*parts, strict=True))
    if isinstance(first, Rows | Nuisance):
        return type(first)(**_combine([vars(part) for part in parts], join))
    return first


def gather(rows: Partitions[SomeRows]) -> SomeRows:
    """Bring all the rows into one chunk in this process."""
    return concatenate(rows.collect(lambda chunk: chunk))


def in_chunks(rows: SomeRows, n_jobs: int | None = None) -> Partitions[SomeRows]:
    """Cut rows into chunks that fit in the cache."""
    starts = range(0, len(rows), CHUNK_ROWS)
    return InMemory([rows.take(slice(start, start + CHUNK_ROWS)) for start in starts], n_jobs)
