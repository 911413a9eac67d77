"""The subsample of a problem with many rows, which keeps long tails and rare levels."""

from dataclasses import replace

import numpy as np

from sklearn_plm._likelihoods.likelihood import Batch
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows, concatenate
from sklearn_plm._numerics.subsample import inflate, thin
from sklearn_plm._solver.problem import Problem
from sklearn_plm._solver.sample import Sample
from sklearn_plm._terms.layout import Layout
from sklearn_plm._typing import Array

_SUBSAMPLE_ROWS = 12_000
# A basis function or a level that has too few rows gets enough, if there are that many.
_TOO_FEW, _ENOUGH = 3, 100


def thinned(problem: Problem) -> Problem | None:
    """Return a rough version of the problem on a few rows, or None if that would not pay.

    Which rows are kept depends on the covariates alone, so they need no new weights.
    """
    sample, layout, likelihood = problem.sample, problem.layout, problem.likelihood
    wanted = _rows_wanted(problem)
    if sample.n_rows < 4 * wanted or likelihood.is_quadratic or likelihood.has_variances:
        return None
    chance = wanted / sample.n_rows
    few = _on(problem, sample.rows.map(thin, chance).merged(concatenate))
    counts = few.batches.sum(_count, layout) if few else np.array([_ENOUGH])
    if (counts >= _TOO_FEW).all():
        return few
    extra = (_ENOUGH - counts).clip(0) / (1 + counts.clip(0) / chance)
    return _on(problem, sample.rows.map(_thin_unevenly, chance, layout, extra).merged(concatenate))


def inflated(few: Problem) -> Partitions[Batch]:
    """Return the batches of a thinned problem, weighted to stand for all the rows."""
    return few.batches.map(lambda batch: batch._replace(rows=inflate(batch.rows)))


def _rows_wanted(problem: Problem) -> float:
    """Return enough rows for every column, with several hundred of the rarer outcome."""
    enough = max(_SUBSAMPLE_ROWS, 40 * problem.layout.width)
    if problem.sample.n_rows < enough:
        return enough
    information = np.min(problem.likelihood.information(problem.sample.mean_outcome))
    return max(enough, 400 / max(information, 1e-9))


def _on(problem: Problem, rows: Partitions[Rows]) -> Problem | None:
    if not rows.sum(lambda chunk: chunk.weights.sum()):
        return None
    sample = Sample.of(rows, problem.likelihood, keep_scale=True)
    return replace(problem, sample=sample, reduces_bias=False, max_iter=10, tol=1.0, report=None)


def _count(batch: Batch, layout: Layout) -> Array:
    """Return how many rows each column has. Only columns that sum to one across a row count."""
    counts = batch.design.sparse_totals(1.0 * (batch.rows.weights > 0))
    counts[: len(layout.centres)] = _ENOUGH
    for term, span in zip(layout.penalised, layout.penalised_spans, strict=True):
        if term.multiplier:
            counts[span] = _ENOUGH
    return counts


def _thin_unevenly(rows: Rows, chance: float, layout: Layout, extra: Array) -> Rows:
    own = layout.expand(rows).dot(extra).clip(0, 1)
    # Many columns may each want a few rows, but the subsample must stay small.
    excess = max(own.sum() / (2 * chance * len(rows) + 1), 1)
    return thin(rows, chance + own / excess)
