"""Penalised splines along one covariate, in coordinates where the penalty is diagonal."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import linalg

from sklearn_plm._terms.axis import Axis, b_splines, tabulate
from sklearn_plm._terms.spread import Spread
from sklearn_plm._typing import Array

# Knots are evenly spaced until one cell would hold this many times its share of the values.
_MOST_CROWDING = 3.5


class Harmonics(NamedTuple):
    """Orthonormal splines, without the constant, from the smoothest to the roughest.

    Attributes
    ----------
    coef : array of shape (n_splines, n_harmonics)
        Their B-spline coefficients.
    roughness : array
        The integral of each one's squared derivative over [0, 1].
    """

    coef: Array
    roughness: Array


def spline_axis(spread: Spread, size: int, degree: int, period: float | None) -> Axis:
    """Place `size` B-splines, or one for each distinct value if those are fewer."""
    size = min(size, len(spread.values))
    if period is not None:
        breaks = _even_breaks(max(size, 3))
        return Axis(0.0, period, breaks, _table(breaks.tobytes(), degree, True), cyclic=True)
    degree = min(degree, size - 1)
    n_cells = size - degree
    if spread.crowding(n_cells) > _MOST_CROWDING:
        breaks = spread.breaks(n_cells + 1, even_share=0.25)
    else:
        breaks = _even_breaks(n_cells)
    return Axis(spread.low, spread.span, breaks, _table(breaks.tobytes(), degree, False))


def harmonics(axis: Axis, order: int) -> Harmonics:
    """Diagonalise the penalty on the derivative of the given `order` (Demmler and Reinsch)."""
    return _harmonics(axis.breaks.tobytes(), axis.degree, axis.cyclic, order)


@lru_cache
def _even_breaks(n_cells: int) -> Array:
    return np.arange(n_cells + 1) / n_cells


@lru_cache(maxsize=64)
def _table(breaks: bytes, degree: int, cyclic: bool) -> Array:
    return tabulate(np.frombuffer(breaks), degree, cyclic)


@lru_cache(maxsize=64)
def _harmonics(packed_breaks: bytes, degree: int, cyclic: bool, order: int) -> Harmonics:
    breaks = np.frombuffer(packed_breaks)
    widths = np.diff(breaks)[:, None]
    splines = b_splines(breaks, degree, cyclic)
    size = len(splines.c)
    n_free = len(widths) if cyclic else size
    wrap = np.eye(n_free)[np.arange(size) % n_free]

    nodes, weights = _gauss_legendre(degree + 1)
    points = (breaks[:-1, None] + widths * nodes).ravel()
    # Equal mass in each cell resembles the data, however the knots were placed.
    root_mass = np.sqrt(np.tile(weights, len(widths)) / len(widths))[:, None]
    orthonormal, triangle = np.linalg.qr(root_mass * (splines(points) @ wrap))

    # The polynomials come first and exactly, as uneven knots blur the smallest singular values.
    n_polynomials = 1 if cyclic else min(order, degree + 1)
    polynomials = orthonormal.T @ (root_mass * np.vander(points, n_polynomials, increasing=True))
    rotation = np.linalg.qr(polynomials, mode="complete")[0]
    coef = wrap @ linalg.solve_triangular(triangle, rotation, check_finite=False)
    roughness = np.zeros(n_free)
    if n_polynomials < n_free:
        curved = coef[:, n_polynomials:]
        root_penalty = np.sqrt(widths * weights).reshape(-1, 1) * (splines(points, order) @ curved)
        _, singular, directions = np.linalg.svd(root_penalty, full_matrices=False)
        coef[:, n_polynomials:] = curved @ directions[::-1].T
        roughness[n_polynomials:] = np.maximum(singular[::-1], 1e-15 * singular[0]) ** 2
    return Harmonics(coef[:, 1:], roughness[1:])


@lru_cache
def _gauss_legendre(count: int) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2
