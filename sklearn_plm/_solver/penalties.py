"""All the penalties of one fit, and the least-squares problems that they act on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_plm._numerics.linalg import RIDGE, positive_solver
from sklearn_plm._solver.coordinates import Coordinates
from sklearn_plm._solver.reml import maximise_reml
from sklearn_plm._terms.term import Penalty
from sklearn_plm._typing import Array

# Each penalty's parameters.
Smoothing = list[Array]


class Sums(NamedTuple):
    """D'wD, D'wz and z'wz, for a design D and a response z."""

    gram: Array
    moments: Array
    square: float

    def residual_square(self, coef: Array) -> float:
        """Return the weighted sum of squares about the fit with `coef`."""
        return self.square + coef @ (self.gram @ coef - 2 * self.moments)

    def profiled(self, own: slice, others: slice | Array, penalty: Array | float = 0.0) -> Sums:
        """Return the sums for some columns, once the `others` are refitted under a `penalty`."""
        rows = self.gram[others]
        across = np.concatenate([rows[:, own], self.moments[others, None]], axis=1)
        taken = across.T @ positive_solver(rows[:, others] + penalty)(across)
        gram, moments = self.gram[own, own] - taken[:-1, :-1], self.moments[own] - taken[-1, :-1]
        return Sums(gram, moments, self.square - taken[-1, -1])


@dataclass(frozen=True)
class Penalties:
    """Penalty j acts on the coefficients ``edges[j]:edges[j + 1]``.

    Attributes
    ----------
    limits : array of shape (n_penalties, 3)
        The `Penalty.landmarks`, for the information that the rows hold at the start.
    rises : array or None
        The `Curve.rises` of all curves.
    """

    each: list[Penalty]
    edges: Array
    roughness: Array
    limits: Array
    rises: Array | None

    @classmethod
    def of(cls, coordinates: Coordinates, gram: Array) -> Penalties:
        """Gather the curves' penalties."""
        each = [penalty for curve in coordinates.curves for penalty in curve.penalties]
        sizes = np.array([coordinates.n_rigid, *(len(penalty.roughness) for penalty in each)])
        edges, limits = sizes.cumsum(), np.empty((len(each), 3))
        if each:
            total = gram[coordinates.n_slopes, coordinates.n_slopes]
            information = np.add.reduceat(gram.diagonal(), edges[:-1]) / sizes[1:]
            limits[:] = [penalty.landmarks for penalty in each]
            limits += np.log(np.maximum(information, 1e-7 * total))[:, None]
        rises = [
            np.pad(curve.rises, [(0, 0), (span.start, len(gram) - span.stop)])
            for curve, span in zip(coordinates.curves, coordinates.spans, strict=True)
            if curve.rises is not None
        ]
        return cls(each, edges, coordinates.roughness, limits, np.vstack(rises) if rises else None)

    @cached_property
    def spans(self) -> list[slice]:
        """Each penalty's coefficients."""
        edges = self.edges.tolist()
        return list(map(slice, edges[:-1], edges[1:]))

    @cached_property
    def initial(self) -> Smoothing:
        """What the user fixed, and light smoothing for the rest."""
        return [
            penalty.initial(limits) if penalty.given is None else penalty.given
            for penalty, limits in zip(self.each, self.limits, strict=True)
        ]

    def matrix(self, smoothing: Smoothing) -> Array:
        """Return P, in the whole penalty θ'Pθ."""
        matrix = np.zeros((len(self.roughness),) * 2)
        for penalty, span, parameters in zip(self.each, self.spans, smoothing, strict=True):
            matrix[span, span] = penalty.matrix(parameters)
        return matrix

    def reml(
        self,
        gram: Array,
        moments: Array,
        squares: Array,
        sets: Sequence[int],
        log_weights: Array,
        scale: float,
        dof: float,
        tolerance: float,
    ) -> Array:
        """Call `maximise_reml`, with sums for the last of the coefficients."""
        first = len(self.roughness) - len(gram)
        gram, moments, squares = map(np.ascontiguousarray, (gram, moments, squares))
        noise, structure = (float(dof), float(scale)), (self.roughness[first:], self.edges - first)
        options = self.limits, tolerance
        return maximise_reml(
            gram, moments, squares, *noise, RIDGE, *structure, *options, np.array(sets), log_weights
        )
