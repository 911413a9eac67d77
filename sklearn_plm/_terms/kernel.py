"""The kernel backend: smooth backfitting of local polynomials, as a penalty.

Mammen, Linton and Nielsen (1999) fit a polynomial about every point, by least squares averaged
over the kernel. That sum of squares is the one about the curve f that averages the polynomials,
plus their disagreement at the rows. With S the smoother that fits and then averages them, and W the
rows' weights, the least disagreement for a given f is f'(S⁻¹ − W)f. So the fit has an objective,
and cannot run away however closely the covariates follow each other.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sklearn_plm._numerics.linalg import positive_inverse
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._terms.kernel_nodes import node_coordinates, node_harmonics, place_nodes
from sklearn_plm._terms.neighbourhoods import KERNELS, Neighbourhoods, abramson
from sklearn_plm._terms.smooth import Smooth, SmoothRequest, most_cells_of, ranges_of
from sklearn_plm._terms.spread import Spread
from sklearn_plm._terms.term import Curve, Penalty
from sklearn_plm._typing import Array

# The share of the penalty's weight that is spread evenly, so that empty nodes have some.
_EVEN_SHARE = 0.01
# In rows. Where a neighbourhood is empty, the curve returns to its overall line.
_NODE_RIDGE = 0.05
# What is left of a harmonic that the smoother removes, which keeps its penalty finite.
_REMNANT = 1e-9


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelPenalty(Penalty):
    """The penalty as a function of the bandwidths.

    Attributes
    ----------
    nodes, masses
        Where the curve's values are kept, and the share of the weight at each.
    harmonics : array
        The penalised columns at the nodes, orthonormal under the masses. They come last.
    n, information : float
        The number of rows, and what one of them tells.
    """

    nodes: Neighbourhoods
    masses: Array
    harmonics: Array
    n: float
    information: float
    _matrices: dict[bytes, Array] = field(default_factory=dict)

    @cached_property
    def _ridge(self) -> Array:
        return _NODE_RIDGE * self.harmonics.T @ self.harmonics

    def ladders(self, limits: Array) -> list[Array]:
        return self.nodes.ladders

    def initial(self, limits: Array) -> Array:
        return np.array([ladder[len(ladder) // 3] for ladder in self.nodes.ladders])

    def matrix(self, parameters: Array) -> Array:
        if (key := parameters.tobytes()) not in self._matrices:
            self._matrices[key] = matrix = np.zeros((len(self.roughness),) * 2)
            if count := self.harmonics.shape[1]:
                own = _disagreement(self.nodes, parameters, self.masses, self.harmonics)
                matrix[-count:, -count:] = self.information * (self.n * own + self._ridge)
        return self._matrices[key]


def _disagreement(
    nodes: Neighbourhoods, bandwidths: Array, masses: Array, harmonics: Array
) -> Array:
    kept = nodes.smoother(bandwidths, masses, harmonics)
    return positive_inverse(kept * (1 - 2 * _REMNANT), _REMNANT) - np.eye(len(kept))


@dataclass(frozen=True)
class KernelSmooth(Smooth):
    """A smooth that is kept as its values at nodes, and interpolated between them."""

    kernel: str = "gaussian"
    degree: int = 1
    is_adaptive: bool = False

    @cached_property
    def _plain_nodes(self) -> Neighbourhoods:
        coordinates, is_grid = node_coordinates(self.pieces[0])
        return Neighbourhoods(coordinates, is_grid, self.request.period, least_width=0.4)

    def _curve(self, index: int, own: Array, shares: Array, information: float) -> Curve:
        plain, own = self._plain_nodes, own.clip(0)  # an anchor's share of a row can be negative
        masses = own / (own.sum() or 1.0) * (1 - _EVEN_SHARE) + _EVEN_SHARE / len(own)
        harmonics, n_free = node_harmonics(plain, masses)
        n_free = n_free if self.degree else 1
        curved, roughness = harmonics[:, n_free:], np.zeros(harmonics.shape[1])
        if curved.size:  # order them by a fine local line, whose penalty is nearly a spline's
            fine = np.array([2 * ladder[0] for ladder in plain.ladders])
            values, rotation = np.linalg.eigh(_disagreement(plain, fine, masses, curved))
            curved[:], roughness[n_free:] = curved @ rotation, values.clip(1e-12)

        weight = shares.sum() or 1.0
        transform = harmonics - shares @ harmonics / weight
        transform[:, 0] = 1.0
        if self.request.is_varying_slope:  # take out the units of the ``by`` variable
            transform /= np.sqrt(weight)
        stretch = abramson(plain, masses) if self.is_adaptive else None
        first = int(not self.request.has_constant)
        penalty = KernelPenalty(
            roughness[first:],
            None if self.given is None else self.given[index],
            nodes=Neighbourhoods(
                plain.coordinates,
                plain.is_grid,
                plain.period,
                KERNELS[self.kernel],
                self.degree,
                stretch,
            ),
            masses=masses,
            harmonics=curved,
            n=own.sum() / weight,
            information=information,
        )
        return Curve(transform[:, first:], [penalty])


@dataclass(frozen=True)
class KernelBackend:
    """The options `bandwidth` (a criterion's name, or values), `kernel` and so on."""

    bandwidth: str | Array = "auto"
    kernel: str = "gaussian"
    degree: int = 1
    is_adaptive: bool = False

    @property
    def criterion(self) -> str:
        is_named = isinstance(self.bandwidth, str) and self.bandwidth != "auto"
        return str(self.bandwidth) if is_named else "reml"

    def smooths(
        self,
        requests: Sequence[SmoothRequest],
        spreads: dict[str, Spread],
        rows: Partitions[Rows],
        n: float,
    ) -> tuple[Smooth, ...]:
        smooths, options = [], (self.kernel, self.degree, self.is_adaptive)
        for request, given in zip(requests, self._given(requests), strict=True):
            self._refuse_spline_options(request)
            own = [spreads[key] for key in request.keys]
            finest = None if given is None else given.min(0) / KERNELS[self.kernel].reach
            nodes = place_nodes(request, own, rows, n, finest)
            most = most_cells_of(own)
            smooths.append(KernelSmooth(request, (nodes,), ranges_of(own), given, most, *options))
        return tuple(smooths)

    def _given(self, requests: Sequence[SmoothRequest]) -> Sequence[Array | None]:
        """Return each smooth's fixed bandwidths, with a row for each of its curves."""
        if isinstance(self.bandwidth, str):
            return [None] * len(requests)
        shapes = [(len(request.curve_labels), len(request.keys)) for request in requests]
        for counts in [width for _, width in shapes], [rows * width for rows, width in shapes]:
            if len(self.bandwidth) in (1, sum(counts)):
                parts = np.split(np.resize(self.bandwidth, sum(counts)), np.cumsum(counts))
                return [np.resize(*pair) for pair in zip(parts, shapes, strict=False)]
        names = [name for request in requests for name in request.names]
        raise ValueError(
            f"bandwidth has {len(self.bandwidth)} values, but the smooth covariates are {names}."
        )

    def _refuse_spline_options(self, request: SmoothRequest) -> None:
        for option in "k", "degree", "penalty", "monotone":
            if getattr(request, option) is not None:
                raise ValueError(
                    f"{request.label} sets {option}=, which acts on a spline's coefficients. A "
                    'kernel smooth has none: remove it, or use backend="spline".'
                )
        if len(request.keys) > 3 and self.degree > 1:
            raise ValueError(
                f"{request.label} has more than 3 covariates, so degree must be 0 or 1."
            )
