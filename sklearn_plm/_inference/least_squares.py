"""Least squares by a QR factorisation that is built up chunk by chunk."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from sklearn_plm._inference.adaptive import Adapted, adaptive_fit
from sklearn_plm._inference.fit import Aliasing, Fit
from sklearn_plm._inference.one_variance import one_variance_pvalue
from sklearn_plm._inference.sandwich import Sandwich, sandwich_of
from sklearn_plm._likelihoods import Gaussian
from sklearn_plm._likelihoods.likelihood import Scores
from sklearn_plm._numerics.deferred import Deferred
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.linalg import triangle_of
from sklearn_plm._numerics.partitions import InMemory, Partitions
from sklearn_plm._numerics.rows import Nuisance, Rows, gather
from sklearn_plm._solver.problem import Problem
from sklearn_plm._solver.sample import Sample
from sklearn_plm._terms.layout import Layout
from sklearn_plm._typing import Array

GAUSSIAN = Gaussian("identity")
# A column is aliased if the earlier ones leave less than this share of its length.
_COLLINEAR = 1e-10
_ILL_CONDITIONED = 1e-3


@dataclass(frozen=True)
class _Triangle:
    """The R factor of some rows. Adding two gives the factor of all their rows."""

    matrix: Array

    def __add__(self, other: _Triangle) -> _Triangle:
        return _Triangle(triangle_of(np.vstack([self.matrix, other.matrix])))


def least_squares(
    sample: Sample,
    layout: Layout,
    cov_type: str,
    has_precisions: bool,
    rng: np.random.Generator | None = None,
) -> Fit:
    """Fit the linear model; with `rng`, go on to the efficient-score estimate."""
    n = sample.n_rows if has_precisions else sample.n
    slopes, centres = layout.slope_map()
    transform = np.hstack([np.eye(layout.width, int(layout.has_intercept)), slopes])
    readout = np.eye(transform.shape[1])
    readout[0, layout.has_intercept :] -= centres
    level = sample.mean_outcome * layout.has_intercept
    triangle = sample.rows.sum(_factorise, layout, transform, level).matrix
    triangle, kept, aliasing = _drop_aliased(triangle, readout)

    # In these coordinates the design is orthonormal.
    rank = len(kept)
    inverse = linalg.solve_triangular(triangle[:rank, :rank], np.eye(rank), check_finite=False)
    whitening, reported = transform[:, kept] @ inverse, readout[:, kept] @ inverse
    coef = np.zeros(len(readout))
    coef[kept] = linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank, -1])
    coef[0] += level
    squares, dof = triangle[-1, -1] ** 2, n - rank

    problem = Problem(sample, layout, GAUSSIAN)
    if _is_ill(triangle):
        score = problem.batches.sum(GAUSSIAN.expansion, transform @ coef).score
        coef[kept] += inverse @ (score @ whitening)  # one step of iterative refinement
    scale = squares / dof if dof > 0 else np.nan
    covariance, support, variance_pvalue = scale * np.eye(rank), None, np.nan
    scores = problem.batches.map(GAUSSIAN.scores, transform @ coef)
    if cov_type == "model" and dof > 0 and scale > 1e-24 * (level**2 + coef @ coef):
        variance_pvalue = one_variance_pvalue(scores, whitening, scale, has_precisions)
    if rng is not None:
        rows, start = gather(sample.rows), triangle[:rank, :rank] @ coef[kept]
        design = layout.expand(rows).times(whitening)
        adapted = adaptive_fit(*_as_cases(rows, design, layout, start), rng)
        coef[kept] += inverse @ adapted.move
        covariance, squares = adapted.covariance, squares + adapted.move @ adapted.move
        if cov_type != "model":
            covariance, support = _adaptive_sandwich(problem, rows, design, adapted, cov_type)
    elif cov_type != "model" and dof > 0:
        is_ill = _is_ill(triangle)
        covariance, support = _sandwich(problem, scores, whitening, is_ill, cov_type, scale)

    n_parameters = (
        np.trace(covariance) / scale if support and sample.is_complex and scale > 0 else rank
    )
    misfit = GAUSSIAN.minus_twice_log_likelihood(squares, 0.0, n)
    if has_precisions:  # each row's density has a variance of its own
        misfit -= sample.rows.sum(lambda rows: np.log(rows.weights).sum())
    return Fit(
        layout=layout,
        likelihood=GAUSSIAN,
        raw_coef=transform @ coef,
        raw_covariance=Deferred.of(covariance),
        whitening=whitening,
        coef=readout @ coef,
        covariance=reported @ covariance @ reported.T,
        aliasing=aliasing,
        separated=np.zeros(len(coef), bool),
        separating=(),
        dof=sample.design_dof if sample.n_groups else dof,
        scale=scale,
        edf=rank,
        deviance=squares,
        aic=misfit + 2 * (n_parameters + 1),
        support=support,
        variance_pvalue=variance_pvalue,
    )


def _sandwich(
    problem: Problem,
    scores: Partitions[Scores],
    whitening: Array,
    is_ill: bool,
    cov_type: str,
    scale: float,
) -> Sandwich:
    """Return that of the orthonormal design. Raw sums are faster, unless they lose the digits."""
    options = (rank := whitening.shape[1]), cov_type, scale, False
    if is_ill:
        scores = scores.map(lambda each: each._replace(design=each.design.times(whitening)))
        return sandwich_of(problem, scores, np.eye(rank), *options, is_raw=False)
    meat, support = sandwich_of(problem, scores, whitening @ whitening.T, *options)
    return Sandwich(
        whitening.T @ meat @ whitening, Deferred(lambda: support.value.mapped(whitening.T))
    )


def _factorise(rows: Rows, layout: Layout, transform: Array, level: float) -> _Triangle:
    design = layout.expand(rows)
    columns = design.times(transform).dense if design.n_sparse else design.dense
    stacked = np.vstack([columns, rows.y - level - layout.offset(rows.features)])
    stacked *= np.sqrt(rows.weights)
    return _Triangle(triangle_of(stacked.T))


def _is_ill(triangle: Array) -> bool:
    lengths = np.linalg.norm(triangle[:, :-1], axis=0)
    return bool((abs(triangle.diagonal()[:-1]) < _ILL_CONDITIONED * lengths).any())


def _drop_aliased(triangle: Array, readout: Array) -> tuple[Array, Array, Aliasing]:
    """Remove each column that earlier ones determine, and factorise again."""
    kept = np.arange(len(readout))
    lengths = np.linalg.norm(triangle[:, :-1], axis=0)
    # A column far from zero was rounded before it was centred.
    floors = _COLLINEAR * lengths + 1e-14 * abs(triangle[0, 0] * readout[0]) * (kept > 0)
    dropped, combinations = [], []
    while (small := abs(triangle.diagonal()[:-1]) <= floors[kept]).any():
        at = int(small.argmax())
        multiples = linalg.solve_triangular(triangle[:at, :at], triangle[:at, at])
        multiples *= abs(multiples) * lengths[kept[:at]] > 1e-6 * lengths[kept[at]]
        combinations.append(np.zeros(len(readout)))
        combinations[-1][kept[: at + 1]] = np.append(multiples, -1.0)
        dropped.append(kept[at])
        kept = np.delete(kept, at)
        triangle = triangle_of(np.delete(triangle, at, axis=1))
    return triangle, kept, Aliasing.of(readout, combinations, dropped)


def _as_cases(
    rows: Rows, design: DesignMatrix, layout: Layout, start: Array
) -> tuple[Array, Array, Array, Array | None]:
    """Return the orthonormal design, the residuals at `start`, the outcome and the copies."""
    residuals = rows.y - layout.offset(rows.features) - design.dot(start)
    root = np.sqrt(rows.weights) if rows.copies is None else 1.0
    return (design.dense * root).T, residuals * root, rows.y * root, rows.copies


def _adaptive_sandwich(
    problem: Problem, rows: Rows, design: DesignMatrix, adapted: Adapted, cov_type: str
) -> Sandwich:
    """Stack psi(e) v with the score of the errors' mean, which acts along the mean of v."""
    root = np.sqrt(rows.weights) if rows.copies is None else np.ones(len(rows))
    cases, rank = rows.weights / root**2, design.width
    mean = Nuisance(_Constant(), cases * (adapted.mean_scores - adapted.scores), outcome_slope=1.0)
    own = cases * root * adapted.scores
    scores = Scores(replace(rows, nuisances=(mean,)), design, own, rows.weights, cases * root)
    sample = replace(problem.sample, influences=(np.array([[1 / cases.sum()]]),))
    options = np.eye(rank), rank, cov_type, 0.0, False
    meat, support = sandwich_of(
        replace(problem, sample=sample), InMemory([scores]), *options, is_raw=False
    )
    return Sandwich(adapted.covariance @ meat @ adapted.covariance, support)


class _Constant:
    def expand(self, rows: Rows) -> DesignMatrix:
        return DesignMatrix.from_dense(np.ones((1, len(rows))))
