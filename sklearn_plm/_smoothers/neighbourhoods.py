"""Kernels, and the weights that they give between the nodes of one curve."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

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

    def convolve(self, bandwidths: Array, values: Array, degree: int) -> Array:
        """Return ``Σ_j K(u_j) u_j^powers values_j``, for all the monomials up to `degree`.

        `values` has a row for each node, and the result the shape (monomial, column, node).
        """
        weights = [self._axis_weights(axis, h) for axis, h in enumerate(bandwidths.tolist())]
        if not self.is_grid:
            kernel = np.prod([pair[0] for pair in weights], axis=0)
            distances = [pair[1] for pair in weights]
            factors = (
                [distances[axis] for axis, power in enumerate(powers) for _ in range(power)]
                for powers in monomials(len(weights), degree)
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

        Each matrix has a column for the node that is being fitted.
        """
        if (axis, bandwidth) in self._weights:
            return self._weights[axis, bandwidth]
        nodes = self.coordinates[axis]
        distance, local = displacements(nodes, self.period), bandwidth * self.stretch[axis]
        weights = np.empty((2 * self.degree + 1 if self.is_grid else 2, *distance.shape))
        weights[0] = self.kernel.profile(distance / local)
        # In these units one ridge suits every power, however wide the bandwidth.
        distance /= np.minimum(local / self.kernel.reach, 0.3 * (nodes.max() - nodes.min()))
        if self.is_grid:
            for power in range(1, len(weights)):
                np.multiply(weights[power - 1], distance, out=weights[power])
        else:
            weights[1] = distance
            if len(self._weights) > 4 * len(self.coordinates):
                del self._weights[next(iter(self._weights))]
        self._weights[axis, bandwidth] = weights
        return weights


def displacements(nodes: Array, period: float | None) -> Array:
    """Return each node less each other one, the short way round if there is a `period`."""
    distance = nodes[:, None] - nodes
    return distance - period * np.round(distance / period) if period else distance


@lru_cache
def monomials(dimension: int, degree: int) -> list[tuple[int, ...]]:
    """List the powers of each monomial, in lexical order."""
    return [each for each in product(range(degree + 1), repeat=dimension) if sum(each) <= degree]
