"""The pass over the rows that each scoring step makes. Its sums add over chunks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sklearn_plm._fitting.layout import Layout
from sklearn_plm._fitting.sample import Sample
from sklearn_plm._numerics.block import Block
from sklearn_plm._numerics.families import Family, Working
from sklearn_plm._numerics.resampling import N_FOLDS
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._numerics.typing import Array

# Up to this many rows, the design is built once. Beyond, it exists one chunk at a time.
_MOST_KEPT_ROWS = 50_000


class WorkingSums(NamedTuple):
    """Sums at one value of the coefficients, for the raw design D.

    Attributes
    ----------
    gram : array or None
        D'wD, with w the working weights, if it was asked for.
    score : array
        D'r, with r the rows' scores.
    loss, pearson : float
        The family's loss, and the Pearson statistic.
    totals : array
        The columns' totals under the prior weights, times each feature that was asked for.
    """

    gram: Any
    score: Array
    loss: float
    pearson: float
    totals: Array


class Batch(NamedTuple):
    """A chunk of rows with its design matrix."""

    rows: Rows
    block: Block
    offset: Array | float | None

    def working(self, family: Family, coef: Array) -> Working:
        """Linearise the likelihood at the raw coefficients `coef`."""
        predictor = self.block.dot(coef)
        if self.offset is not None:
            predictor += self.offset
        return family.working(predictor, self.rows.y, self.rows.weights)


class Passes:
    """Passes over one sample, for one design and family."""

    def __init__(self, sample: Sample, layout: Layout, family: Family) -> None:
        self._family = family
        self._batches = sample.rows.map(_batch, layout)
        if sample.n_rows <= _MOST_KEPT_ROWS:
            self._batches = self._batches.cached()

    def sum(self, function: Callable[..., Any], coef: Array, *args: Any) -> Any:
        """Add up ``function(batch, family, coef, *args)`` over the chunks."""
        return self._batches.sum(function, self._family, coef, *args)


def _batch(rows: Rows, layout: Layout) -> Batch:
    return Batch(
        rows, layout.expand(rows), layout.offset(rows.features) if layout.offsets else None
    )


def working_sums(
    batch: Batch,
    family: Family,
    coef: Array,
    with_gram: bool = True,
    totals_by: Sequence[str | None] = (),
) -> WorkingSums:
    """Return the sums for a scoring step. `totals_by` lists features, with None for a constant."""
    rows, block, _ = batch
    working = batch.working(family, coef)
    totalled = [rows.weights * rows.features[key] if key else rows.weights for key in totals_by]
    columns = np.array([working.score, *totalled]) if totalled else working.score[None]
    if with_gram:
        gram, projected = block.normal_equations(working.weights, columns)
    else:
        gram, projected = None, block.project(columns)
    return WorkingSums(gram, projected[0], working.loss, working.pearson, projected[1:])


def fold_sums(batch: Batch, family: Family, coef: Array, seed: int) -> tuple[WorkingSums, ...]:
    """Return the sums over each cross-validation fold, keeping clusters together."""
    rows, block, offset = batch
    shuffled = np.random.default_rng(seed).permutation(len(rows))
    folds = (shuffled if rows.groups is None else rows.groups) % N_FOLDS
    parts = (Rows({}, rows.y, rows.weights * (folds == fold)) for fold in range(N_FOLDS))
    return tuple(working_sums(Batch(part, block, offset), family, coef) for part in parts)


def binned_residuals(batch: Batch, family: Family, coef: Array) -> Array:
    """Return D'(w e²) and D'(w² e²) per case, with e the working residuals."""
    rows, block, _ = batch
    mean, _, _, score, *_ = batch.working(family, coef)
    pearson = rows.weights * (rows.y - mean) ** 2 / family.variance(mean)
    return block.project(np.array([pearson, score**2 / rows.cases]))
