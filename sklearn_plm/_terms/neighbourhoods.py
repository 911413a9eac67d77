"""Local polynomial regression with a product kernel, between the nodes of one curve."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from sklearn_plm._compiled.jit import jit
from sklearn_plm._typing import Array

_LADDER_RATIO = 1.2
_WIDEST = np.array([0.6, 1.0, 10.0])  # the last rungs, as multiples of the range
# A Gaussian bandwidth, in spacings of the nodes, at which each stands nearly alone.
_NARROWEST = 0.3


class Kernel(NamedTuple):
    """A kernel that is one at zero, and the bandwidth that acts like a Gaussian one of 1."""

    profile: Callable[[Array], Array]
    reach: float


KERNELS = {
    # The floor keeps subnormal numbers, which are very slow, out of the sums.
    "gaussian": Kernel(lambda u: np.exp(-0.5 * np.minimum(u * u, 200.0)), 1.0),
    "epanechnikov": Kernel(lambda u: np.maximum(1 - u * u, 0), 2.21),
    "tricube": Kernel(lambda u: np.maximum(1 - abs(u) ** 3, 0) ** 3, 2.61),
}


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """Nodes, and the kernel weights between them.

    Attributes
    ----------
    coordinates : list of array
        Along each covariate: the axis of a grid, or the position of every node.
    is_grid : bool
        Which of the two.
    stretch : list of array or None
        The factor on the bandwidth at each of the coordinates.
    least_width : float
        The least bandwidth at each, as a multiple of the nodes' spacing there.
    """

    coordinates: list[Array]
    is_grid: bool
    period: float | None
    kernel: Kernel = KERNELS["gaussian"]
    degree: int = 1
    stretch: list[Array] | None = None
    least_width: float = 0.0
    _weights: dict[tuple[int, float], Array] = field(default_factory=dict, init=False)

    @cached_property
    def ladders(self) -> list[Array]:
        """The bandwidths to try for each covariate: from the nodes' spacing to a flat fit."""
        result = []
        for axis, spacings in zip(self.coordinates, self._spacings, strict=True):
            span = axis.max() - axis.min()
            finest = _NARROWEST * np.sort(spacings)[len(axis) // 2]
            count = np.log(0.45 * span / finest) / np.log(_LADDER_RATIO) + 1e-6
            rungs = np.append(finest * _LADDER_RATIO ** np.arange(count), span * _WIDEST)
            result.append(self.kernel.reach * rungs)
        return result

    @cached_property
    def _spacings(self) -> list[Array]:
        if self.is_grid:
            return [np.gradient(axis) for axis in self.coordinates]
        return [np.full(len(axis), axis.std() / 2) for axis in self.coordinates]

    def smoother(self, bandwidths: Array, masses: Array, columns: Array) -> Array:
        """Return C'WSWC, where S fits a polynomial about each node and averages those fits."""
        weights = [self._axis_weights(axis, h) for axis, h in enumerate(bandwidths.tolist())]
        if not self.is_grid:
            kernel = np.prod([pair[0] for pair in weights], axis=0)
            weights = [kernel / kernel.sum(1, keepdims=True), *(pair[1] for pair in weights)]
        moments = self._convolve(weights, masses[:, None], 2 * self.degree)
        local = self._convolve(weights, masses[:, None] * columns, self.degree)
        _whiten(moments[_products_of_monomials(len(bandwidths), self.degree), 0], local)
        return sum(part @ part.T for part in local)  # type: ignore[return-value]

    def _convolve(self, weights: Sequence[Array], values: Array, degree: int) -> Array:
        """Return ``Σ_j K(u_j) u_j^powers values_j``, for all the monomials up to `degree`.

        `values` has a row for each node, and the result the shape (monomial, column, node).
        """
        if not self.is_grid:
            kernel, *distances = weights
            factors = (
                [distances[axis] for axis, power in enumerate(powers) for _ in range(power)]
                for powers in _monomials(len(distances), degree)
            )
            return np.array([values.T @ reduce(np.multiply, each, kernel) for each in factors])

        # A product kernel acts on one axis of a grid at a time, and partial results are shared.
        # Each product moves its axis to the back, which brings the next one to the front.
        partial = [(values, degree)]
        for matrices in weights:
            size = matrices.shape[1]
            partial = [
                (result, left - power)
                for part, left in partial
                for power, result in enumerate(part.reshape(size, -1).T @ matrices[: left + 1])
            ]
        return np.array([part for part, _ in partial]).reshape(len(partial), -1, len(values))

    def _axis_weights(self, axis: int, bandwidth: float) -> Array:
        """Return the kernel times each power of distance; off a grid, kernel and distance.

        Each matrix has a column for the node that is being fitted. A row's kernel sums to one.
        """
        if (axis, bandwidth) in self._weights:
            return self._weights[axis, bandwidth]
        nodes, spacings = self.coordinates[axis], self._spacings[axis]
        local = bandwidth * (1.0 if self.stretch is None else self.stretch[axis])
        local = np.maximum(local, self.least_width * spacings)
        distance = _displacements(nodes, self.period)
        weights = np.empty((2 * self.degree + 1 if self.is_grid else 2, *distance.shape))
        weights[0] = self.kernel.profile(distance / local)
        distance /= np.minimum(local, nodes.max() - nodes.min())
        if self.is_grid:
            cells = spacings / local
            cells[[0, -1]] /= 2
            weights[0] *= cells / (weights[0] @ cells)[:, None]
            for power in range(1, len(weights)):
                np.multiply(weights[power - 1], distance, out=weights[power])
        else:
            weights[1] = distance
            if len(self._weights) > 4 * len(self.coordinates):
                del self._weights[next(iter(self._weights))]
        if len(self.coordinates) > 1:  # a search along one axis holds the others' bandwidths
            self._weights[axis, bandwidth] = weights
        return weights


def abramson(nodes: Neighbourhoods, masses: Array) -> list[Array]:
    """Return Abramson's factors on the bandwidth: the density to the power −1/2, within reason."""
    table = masses.reshape([len(axis) for axis in nodes.coordinates]) if nodes.is_grid else masses
    factors = []
    for index, axis in enumerate(nodes.coordinates):
        shares = np.einsum(table, range(table.ndim), [index]) if nodes.is_grid else masses
        quartiles = np.subtract(*np.quantile(axis, [0.75, 0.25])) / 1.35
        width = 0.3 * (min(axis.std(), quartiles) or axis.std())
        density = KERNELS["gaussian"].profile(_displacements(axis, nodes.period) / width) @ shares
        if not nodes.period:  # near an end, part of the kernel lies where there can be no rows
            above, below = special.ndtr((np.array([[axis.max()], [axis.min()]]) - axis) / width)
            density /= above - below
        factors.append(np.exp(0.5 * (np.log(density) @ shares - np.log(density))).clip(0.2, 5))
    return factors


def _displacements(nodes: Array, period: float | None) -> Array:
    """Return each node less each other one, the short way round if there is a `period`."""
    distance = nodes[:, None] - nodes
    return distance - period * np.round(distance / period) if period else distance


@lru_cache
def _monomials(dimension: int, degree: int) -> list[tuple[int, ...]]:
    """List the powers of each monomial, in lexical order."""
    return [each for each in product(range(degree + 1), repeat=dimension) if sum(each) <= degree]


@lru_cache
def _products_of_monomials(dimension: int, degree: int) -> Array:
    """Return the place of each pair's product among the monomials of twice the degree."""
    places = {powers: at for at, powers in enumerate(_monomials(dimension, 2 * degree))}
    powers = np.array(_monomials(dimension, degree))
    return np.array([[places[tuple(left + right)] for right in powers] for left in powers])


@jit
def _whiten(matrices: Array, local: Array) -> None:
    """Divide `local` by the Cholesky factors of small matrices, one along the last axis a node."""
    size, n_columns, n_nodes = local.shape
    units = np.empty(n_nodes)
    for k in range(size):
        for node in range(n_nodes):  # the ridge serves a window with too few nodes for the degree
            pivot = max(matrices[k, k, node], 0.0) + 1e-11 * matrices[0, 0, node]
            units[node] = 1 / np.sqrt(pivot)
        for column in range(n_columns):
            for node in range(n_nodes):
                local[k, column, node] *= units[node]
        for i in range(k + 1, size):
            for node in range(n_nodes):
                matrices[i, k, node] *= units[node]
            for j in range(k + 1, i + 1):
                for node in range(n_nodes):
                    matrices[i, j, node] -= matrices[i, k, node] * matrices[j, k, node]
            for column in range(n_columns):
                for node in range(n_nodes):
                    local[i, column, node] -= matrices[i, k, node] * local[k, column, node]
