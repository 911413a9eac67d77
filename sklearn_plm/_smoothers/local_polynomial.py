"""Local polynomial regression with a product kernel, on sums binned at nodes."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from sklearn_plm._numerics.jit import jit
from sklearn_plm._numerics.linalg import positive_solver
from sklearn_plm._numerics.typing import Array
from sklearn_plm._smoothers.neighbourhoods import (
    Neighbourhoods,
    monomials,
)

# In rows' worth of information. An empty neighbourhood then falls back on the overall trend.
_LOCAL_RIDGE = 0.05


class BinnedCurve:
    """One curve's nodes under the current working weights, for trying bandwidths on."""

    def __init__(self, nodes: Neighbourhoods, gram: Array, n: float) -> None:
        self.nodes = nodes
        self.masses = np.maximum(gram.sum(1), 0)
        self.ridge = _LOCAL_RIDGE / max(nodes.degree, 1) * self.masses.sum() / n + 1e-100
        self._trend = nodes.trend[:, : None if nodes.degree else 1]
        self._trend_moments = gram @ self._trend
        self._solver = positive_solver(self._trend.T @ self._trend_moments, 1e-8 * self.ridge)

    def detrend(self, moments: Array) -> tuple[Array, Array]:
        """Split columns of binned sums into their trend at the nodes, and the sums of the rest.

        A local line reproduces any line. Taking the trend out keeps that true after binning.
        """
        coef = self._solver(self._trend.T @ moments)
        return self._trend @ coef, moments - self._trend_moments @ coef


class LocalPolynomial:
    """The smoother of one curve at given bandwidths.

    Attributes
    ----------
    self_weights : array
        The weight, per unit of mass, that the fit at each node gives to that node.
    edf : float
        The trace of the smoother.
    """

    def __init__(self, curve: BinnedCurve, bandwidths: Array) -> None:
        self._curve, self._bandwidths = curve, bandwidths
        degree = curve.nodes.degree
        moments = curve.nodes.convolve(bandwidths, curve.masses[:, None], 2 * degree)
        pairs = _products_of_monomials(len(bandwidths), degree)
        self._weights = _first_column_of_inverse(moments[pairs, 0], curve.ridge)
        self.self_weights = self._weights[0]
        self.edf = float(self.self_weights @ curve.masses)

    def __call__(self, moments: Array) -> Array:
        """Map columns of binned sums to the fit at the nodes."""
        return self.fit(*self._curve.detrend(moments))

    def fit(self, trend: Array, rest: Array) -> Array:
        """Do so for sums that `BinnedCurve.detrend` has split."""
        nodes = self._curve.nodes
        local = nodes.convolve(self._bandwidths, rest, nodes.degree)
        return trend + np.einsum("mg,mtg->tg", self._weights, local).T


@lru_cache
def _products_of_monomials(dimension: int, degree: int) -> Array:
    """Return the place of each pair's product among the monomials of twice the degree."""
    places = {powers: at for at, powers in enumerate(monomials(dimension, 2 * degree))}
    powers = np.array(monomials(dimension, degree))
    return np.array([[places[tuple(left + right)] for right in powers] for left in powers])


@jit
def _first_column_of_inverse(matrices: Array, ridge: float) -> Array:
    """Solve small symmetric systems, one along the last axis for each node, all at once."""
    size, _, n_nodes = matrices.shape
    solution, pivots = np.zeros((size, n_nodes)), np.empty(n_nodes)
    for last in range(size - 1, -1, -1):
        for node in range(n_nodes):
            pivots[node] = 1 / (max(matrices[last, last, node], 0.0) + ridge)
        for j in range(last):
            for node in range(n_nodes):
                matrices[last, j, node] *= pivots[node]
            for i in range(last):
                for node in range(n_nodes):
                    matrices[i, j, node] -= matrices[i, last, node] * matrices[last, j, node]
    for node in range(n_nodes):
        solution[0, node] = pivots[node]
    for i in range(1, size):
        for j in range(i):
            for node in range(n_nodes):
                solution[i, node] -= matrices[i, j, node] * solution[j, node]
    return solution
