"""Local polynomial regression with a product kernel, on sums binned at nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from sklearn_plm._numerics.linalg import positive_solver
from sklearn_plm._numerics.typing import Array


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

# In rows' worth of information. An empty neighbourhood then falls back on the overall trend.
_LOCAL_RIDGE = 0.05

Powers = tuple[int, ...]


@dataclass(eq=False)
class Neighbourhoods:
    """Nodes, and the kernel weights between them.

    Attributes
    ----------
    coordinates : list of array
        Along each covariate: the axis of a grid, or the position of every node.
    is_grid : bool
        Which of the two.
    stretch : list of array
        The factor on the bandwidth at each of the coordinates.
    """

    coordinates: list[Array]
    is_grid: bool
    kernel: Kernel
    degree: int
    period: float | None
    stretch: list[Array]
    _weights: dict[tuple[int, float], Array] = field(default_factory=dict)

    def at_nodes(self, along_axes: Sequence[Array]) -> Array:
        """Turn values along each covariate into an array of shape (n_nodes, n_covariates)."""
        if self.is_grid:
            along_axes = [grid.ravel() for grid in np.meshgrid(*along_axes, indexing="ij")]
        return np.column_stack(along_axes)

    @cached_property
    def trend(self) -> Array:
        """At the nodes, the constant and each straight line."""
        lines = self.at_nodes([(axis - np.median(axis)) / axis.std() for axis in self.coordinates])
        return np.insert(lines[:, :0] if self.period else lines, 0, 1.0, axis=1)

    def convolve(self, bandwidths: Array, values: Array, wanted: Sequence[Powers]) -> Array:
        """Return ``Σ_j K(u_j) u_j^powers values_j`` at each node, for each of the `wanted`."""
        weights = [self._axis_weights(axis, h) for axis, h in enumerate(bandwidths)]
        result = np.empty((len(wanted), *values.shape))
        if not self.is_grid:
            kernel = np.prod([pair[0] for pair in weights], axis=0)
            for index, powers in enumerate(wanted):
                weighted = kernel
                for axis in np.repeat(np.arange(len(powers)), powers).tolist():
                    weighted = weighted * weights[axis][1]
                result[index] = weighted @ values
            return result

        # A product kernel acts on one axis of a grid at a time, and partial results are shared.
        # Each product moves its axis to the back, which brings the next one to the front.
        partial: dict[Powers, Array] = {(): values}
        for index, powers in enumerate(wanted):
            for axis, matrices in enumerate(weights):
                if (key := powers[: axis + 1]) not in partial:
                    matrix = matrices[key[-1]]
                    partial[key] = partial[key[:-1]].reshape(len(matrix), -1).T @ matrix.T
            result[index] = partial[powers].reshape(-1, len(values)).T
        return result

    def _axis_weights(self, axis: int, bandwidth: float) -> Array:
        """Return the kernel times each power of distance; off a grid, kernel and distance."""
        if (axis, bandwidth) in self._weights:
            return self._weights[axis, bandwidth]
        nodes = self.coordinates[axis]
        distance = nodes - nodes[:, None]
        if self.period:
            distance -= self.period * np.round(distance / self.period)
        local = bandwidth * self.stretch[axis][:, None]
        kernel = self.kernel.profile(distance / local)
        # In these units one ridge suits every power, however wide the bandwidth.
        distance /= np.minimum(local / self.kernel.reach, 0.3 * (nodes.max() - nodes.min()))
        if self.is_grid:
            weights = np.array([kernel * distance**power for power in range(2 * self.degree + 1)])
        else:
            weights = np.array([kernel, distance])
            if len(self._weights) > 4 * len(self.coordinates):
                del self._weights[next(iter(self._weights))]
        self._weights[axis, bandwidth] = weights
        return weights


class BinnedCurve:
    """One curve's nodes under the current working weights, for trying bandwidths on."""

    def __init__(self, nodes: Neighbourhoods, gram: Array, n: float) -> None:
        self.nodes = nodes
        self.masses = np.maximum(gram.sum(1), 0)
        self.ridge = _LOCAL_RIDGE / max(nodes.degree, 1) * self.masses.sum() / n + 1e-100
        self.trend = nodes.trend[:, : None if nodes.degree else 1]
        self.trend_moments = gram @ self.trend
        self.trend_solver = positive_solver(self.trend.T @ self.trend_moments, 1e-8 * self.ridge)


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
        self._powers, products, index = _monomials(len(bandwidths), curve.nodes.degree)
        moments = curve.nodes.convolve(bandwidths, curve.masses[:, None], products)[index, :, 0]
        self._weights = _first_column_of_inverse(moments, curve.ridge)
        self.self_weights = self._weights[0]
        self.edf = float(self.self_weights @ curve.masses)

    def __call__(self, moments: Array) -> Array:
        """Map columns of binned sums to the fit at the nodes."""
        # A local line reproduces any line. Taking the trend out keeps that true after binning.
        curve = self._curve
        trend_coef = curve.trend_solver(curve.trend.T @ moments)
        rest = moments - curve.trend_moments @ trend_coef
        local = curve.nodes.convolve(self._bandwidths, rest, self._powers)
        return curve.trend @ trend_coef + np.einsum("mg,mgt->gt", self._weights, local)


@lru_cache
def _monomials(dimension: int, degree: int) -> tuple[list[Powers], list[Powers], Array]:
    """Return the monomials, their distinct products, and each pair's place among those."""
    powers = [each for each in product(range(degree + 1), repeat=dimension) if sum(each) <= degree]
    sums = (np.array(powers)[:, None] + powers).reshape(-1, dimension)
    products, index = np.unique(sums, axis=0, return_inverse=True)
    return powers, list(map(tuple, products.tolist())), index.reshape(len(powers), len(powers))


def _first_column_of_inverse(matrices: Array, ridge: float) -> Array:
    """Solve small symmetric systems, one along the last axis for each node, all at once."""
    size = len(matrices)
    for i in range(size):
        matrices[i, i] += ridge
    for last in range(size - 1, 0, -1):
        matrices[last, :last] /= np.maximum(matrices[last, last], ridge)
        matrices[:last, :last] -= matrices[:last, last, None] * matrices[last, :last]
    solution = np.empty(matrices.shape[1:])
    solution[0] = 1 / np.maximum(matrices[0, 0], ridge)
    for i in range(1, size):
        solution[i] = -(matrices[i, :i] * solution[:i]).sum(0)
    return solution
