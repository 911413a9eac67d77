"""Coordinates for a fit in which every term is shrunk: each has a normal prior about zero.

A term has a block of coefficients for its straight part, and one for its bends. Each block is
scaled so that its variance is that of what it adds to the predictor (Sørbye and Rue, 2014). So
blocks compare, whatever their units.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from sklearn_plm._likelihoods.likelihood import Batch
from sklearn_plm._numerics.linalg import compress
from sklearn_plm._solver.coordinates import Coordinates
from sklearn_plm._solver.problem import Problem
from sklearn_plm._terms.linear import LinearTerm
from sklearn_plm._terms.smooth import Smooth, Tensor
from sklearn_plm._terms.term import Curve, Penalty, Term
from sklearn_plm._typing import Array

# A principal component with less than this share of its block's variance is left out.
_NEGLIGIBLE = 1e-5
# Of a block's variance, over the noise of one row, times the number of rows.
_FIRST_SIGNAL = 10.0


@dataclass(frozen=True, eq=False)
class Prior(Penalty):
    """Independent coefficients, whose variances over the noise's are ``parameters @ shapes``.

    Attributes
    ----------
    shapes : array of shape (n_parameters, n_coefficients)
        A row sums to one for a curve, and is one throughout for slopes or levels.
    pools : tuple of str
        For each parameter, the kind of effect that it is for. Those of one kind are alike.
    start : float
        Where the search for each parameter begins.
    """

    shapes: Array = None  # type: ignore[assignment]
    pools: tuple[str, ...] = ()
    start: float = 1.0

    def initial(self, limits: Array) -> Array:
        return np.full(len(self.pools), self.start)

    def matrix(self, parameters: Array) -> Array:
        return np.diag(1 / (parameters @ self.shapes))


class _Block(NamedTuple):
    """The map from some coefficients to one predictor's `rows` of raw ones, and their `Prior`."""

    rows: slice
    transform: Array
    shapes: Array
    pools: tuple[str, ...]


def shrunken_coordinates(
    problem: Problem, origin: Array, information: float, totals: Sequence[Array]
) -> Coordinates:
    """Set up as `Coordinates.of` does, given the rows' `information` on the first intercept."""
    layout, likelihood, n = problem.layout, problem.likelihood, problem.sample.n
    gram, lowest, highest = zip(*problem.batches.collect(_plain_sums), strict=True)
    moments = np.sum(gram, axis=0) / n
    means = moments[0]
    covariance = moments - np.outer(means, means)
    limits = np.min(lowest, axis=0), np.max(highest, axis=0)
    each = [
        [block]
        for term, span in zip(layout.linear, layout.spans, strict=False)
        if (block := _linear_block(term, span, means, covariance, *limits))
    ]
    rises: list[Array | None] = [None] * len(each)
    for term, span, own in zip(layout.penalised, layout.penalised_spans, totals, strict=True):
        curves = term.curves(own / n, n, information / n)
        each.append(list(_penalised_blocks(term, span, curves, covariance[span, span])))
        rises.append(_rises(term))

    count, n_rigid = likelihood.n_predictors, likelihood.n_predictors + likelihood.n_parameters
    # Every class has effects of its own, so it does not matter which is the reference.
    mixing = np.linalg.cholesky((np.eye(count) + 1) / 2)
    size = count * sum(block.transform.shape[1] for blocks in each for block in blocks)
    transform, curves, spans = np.zeros((len(origin), n_rigid + size)), [], []
    transform[np.arange(count) * layout.width, np.arange(count)] = 1.0
    transform[count * layout.width :, count:n_rigid] = np.eye(likelihood.n_parameters)
    by_predictor = transform[: count * layout.width].reshape(count, layout.width, -1)
    # At first, all the terms together vary no more than the noise of one row.
    total = sum(block.shapes.sum() for blocks in each for block in blocks)
    column, start = n_rigid, min(_FIRST_SIGNAL, n / max(total, 1)) / information
    for position, (blocks, steps) in enumerate(zip(each, rises, strict=True)):
        if not blocks:
            continue
        first, priors, rows = column, [], blocks[0].rows
        for block in blocks:
            mixed = np.kron(mixing, block.transform).reshape(count, len(block.transform), -1)
            places = slice(column, column := column + mixed.shape[2])
            by_predictor[:, rows, places] = mixed
            if position < len(each) - len(layout.penalised):  # curves are centred already
                by_predictor[:, 0, places] = -means[rows] @ mixed
            shapes = np.tile(block.shapes, count)
            priors.append(Prior(np.ones(mixed.shape[2]), None, shapes, block.pools, start))
        spans.append(slice(first, column))
        raw = by_predictor[:, rows, first:column]
        own_rises = None if steps is None else (steps @ raw).reshape(-1, column - first)
        curves.append(Curve(raw, list[Penalty](priors), own_rises))
    roughness = 1.0 * (np.arange(n_rigid + size) >= n_rigid)
    return Coordinates(origin, compress(transform), np.eye(n_rigid), 0, curves, spans, roughness)


def _plain_sums(batch: Batch) -> tuple[Array, Array, Array]:
    """Return the cross-products under the prior weights, and each dense column's extremes."""
    design, weights = batch.design, batch.rows.weights
    used = design.dense[:, weights > 0]
    return design.cross(design, weights), used.min(1, initial=np.inf), used.max(1, initial=-np.inf)


def _linear_block(
    term: LinearTerm, span: slice, means: Array, covariance: Array, lowest: Array, highest: Array
) -> _Block | None:
    """Scale numbers by their spread. That would inflate a rare level or flag, so not those."""
    variances = covariance.diagonal()[span]
    n_factors = sum(contrast is not None for contrast in term.contrasts)
    if n_factors == len(term.keys):
        transform = term.contrasts[0] if term.is_sparse else np.eye(len(variances))
    elif not (varies := highest[span] > lowest[span]).any():
        return None
    elif n_factors:
        transform = np.eye(len(variances)) / np.sqrt(variances.sum())
    else:
        # Only a column with two values reaches this bound on its variance.
        bound = (highest[span] - means[span]) * (means[span] - lowest[span])
        is_flag = variances > (1 - 1e-6) * bound
        squares = np.where(is_flag, (highest[span] - lowest[span]) ** 2 / 4, variances)
        transform = np.eye(len(variances))[:, varies] / np.sqrt(squares[varies])
    assert transform is not None
    pool = "slopes" if len(term.keys) == 1 else "products"
    return _Block(span, transform, np.ones((1, transform.shape[1])), (pool,))


def _penalised_blocks(
    term: Term, span: slice, curves: list[Curve], covariance: Array
) -> Iterator[_Block]:
    """Split each piece into what its penalty spares and the rest. Levels share their variances."""
    edges = np.cumsum([0, *(len(penalty.roughness) for penalty in curves[0].penalties)])
    size = len(curves[0].transform)
    levels = [slice(at, at + size) for at in range(0, term.size, size)]
    for index, penalty in enumerate(curves[0].penalties):
        is_rough, is_joint = penalty.roughness > 0, _is_interaction(term, index)
        columns = [curve.transform[:, edges[index] : edges[index + 1]] for curve in curves]
        parts = [
            ([each[:, ~is_rough] for each in columns], ("products" if is_joint else "slopes",)),
            (
                [each[:, is_rough] / np.sqrt(penalty.roughness[is_rough]) for each in columns],
                ("rough surfaces", "surfaces") if is_joint else ("rough curves", "curves"),
            ),
        ]
        for roots, pools in parts:
            pairs = zip(roots, levels, strict=True)
            found = [_principal(root, covariance[rows, rows]) for root, rows in pairs]
            variances = np.concatenate([each for _, each in found])
            if len(variances):
                # Squaring a random walk's variances gives those of its integral, which is smooth.
                shapes = variances ** np.arange(1, len(pools) + 1)[:, None]
                transform = linalg.block_diag(*(each for each, _ in found))
                yield _Block(span, transform, shapes / shapes.sum(1, keepdims=True), pools)


def _principal(root: Array, covariance: Array) -> tuple[Array, Array]:
    """Return the principal components of ``root @ noise``, standardised, and their variances."""
    variances, axes = np.linalg.eigh(root.T @ covariance @ root)
    rounding = 1e-12 * covariance.diagonal() @ (root**2).sum(1)
    is_kept = variances > max(_NEGLIGIBLE * variances.sum(), rounding)
    return root @ axes[:, is_kept] / np.sqrt(variances[is_kept]), variances[is_kept]


def _is_interaction(term: Term, piece: int) -> bool:
    if not isinstance(term, Smooth):
        return False
    own = term.pieces[piece]
    return bool(term.by) or (isinstance(own, Tensor) and len(own.positions) > 1)


def _rises(term: Term) -> Array | None:
    """Return the combinations of a monotone term's raw coefficients that must not be negative."""
    if not (isinstance(term, Smooth) and term.request.monotone):
        return None
    sign = 1 if term.request.monotone == "increasing" else -1
    return sign * np.kron(np.eye(len(term.labels)), np.diff(np.eye(term.curve_size), axis=0))
