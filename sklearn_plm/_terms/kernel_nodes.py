"""The points at which a kernel smooth keeps its values: a grid, or scattered anchors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from scipy.linalg import lapack
from scipy.spatial import KDTree

from sklearn_plm._numerics.linalg import independent_factor
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._terms.axis import Axis, tabulate
from sklearn_plm._terms.neighbourhoods import Neighbourhoods
from sklearn_plm._terms.smooth import Piece, SmoothRequest, Tensor
from sklearn_plm._terms.spread import Spread, apart
from sklearn_plm._typing import Array

# Nodes along each axis by the number of covariates: the fewest, the most, and the multiple of
# the usual rate of bandwidths that applies between the two.
_GRID_SIZES = {1: (64, 400, 6.0), 2: (17, 40, 3.0), 3: (9, 12, 1.6)}
_NODES_PER_BANDWIDTH = 5
_MOST_CROWDING = 3.0

MOST_COVARIATES = 8
MOST_SCATTERED_ROWS = 100_000
_MOST_ANCHORS = 600
_MOST_JOINT_HARMONICS = 300


@dataclass(frozen=True)
class Anchors:
    """Scattered nodes, for more covariates than a grid can hold.

    A row is shared among its nearest anchors so that lines and parabolas are kept, and a
    row at an anchor belongs to that anchor alone.
    """

    points: Array

    @property
    def size(self) -> int:
        return len(self.points)

    @property
    def n_runs(self) -> int:
        return min(self.size, 5 * self.points.shape[1] + 4)

    def fill(self, covariates: Sequence[Array], first: int, starts: Array, values: Array) -> None:
        centre, unit = self.points.mean(0), self.points.std(0)
        anchors, rows = (self.points - centre) / unit, (np.column_stack(covariates) - centre) / unit
        distances, nearest = KDTree(anchors).query(rows, range(1, self.n_runs + 1))
        closeness = (distances**2 + 1e-12) ** -1.0
        closeness /= closeness.sum(1, keepdims=True)
        offsets = anchors[nearest] - rows[:, None]
        offsets = np.concatenate([offsets, offsets**2], axis=2)
        mean_offset = np.einsum("nk,nkd->nd", closeness, offsets)
        offsets -= mean_offset[:, None]
        scatter = (offsets * closeness[..., None]).transpose(0, 2, 1) @ offsets
        scatter += 1e-4 * np.eye(2 * len(unit))
        tilt = offsets @ np.linalg.solve(scatter, mean_offset[..., None])
        starts[:] = first + nearest.T
        values[:] = 0
        values[:, :, 0] = (closeness * (1 - tilt[..., 0])).T


def place_nodes(
    request: SmoothRequest,
    spreads: Sequence[Spread],
    rows: Partitions[Rows],
    n: float,
    bandwidths: Array | None,
) -> Piece:
    """Choose nodes fine enough for `n` rows, and for the `bandwidths` if they are given."""
    dimension = len(spreads)
    if dimension not in _GRID_SIZES:
        return _place_anchors(request, rows)
    fewest, most, density = _GRID_SIZES[dimension]
    sizes = np.full(dimension, n ** (1 / (4 + dimension)) * density)
    if bandwidths is not None:
        spans = np.array([request.period or spread.span for spread in spreads])
        sizes = np.maximum(sizes, _NODES_PER_BANDWIDTH * spans / bandwidths + 1)
    axes = [
        _grid_axis(spread, int(size), request.period)
        for spread, size in zip(spreads, sizes.clip(fewest, most), strict=True)
    ]
    return Tensor(tuple(range(dimension)), tuple(axes))


def node_coordinates(piece: Piece) -> tuple[list[Array], bool]:
    """Return the nodes' positions along each covariate, and whether they form a grid."""
    if isinstance(piece, Anchors):
        return list(piece.points.T - piece.points.min(0)[:, None]), False
    assert isinstance(piece, Tensor)
    return [axis.breaks * axis.span for axis in piece.axes], True


def node_harmonics(nodes: Neighbourhoods, masses: Array) -> tuple[Array, int]:
    """Return the functions that a curve is made of, orthonormal under the nodes' `masses`.

    They are the constant, the straight lines, and then waves of rising frequency, down to a
    wavelength of about four nodes. The count is that of the constant and the lines.
    """
    dimension = len(nodes.coordinates)
    count = (
        max(len(masses) // 2, 32)
        if dimension == 1
        else max(len(masses) // 4, 80 if nodes.is_grid else 200)
    )
    count = min(count, _MOST_JOINT_HARMONICS)
    along = [_waves(axis, count, nodes.period) for axis in nodes.coordinates]
    orders = _lowest_orders(tuple(len(waves) for waves in along), count)
    columns = along[0][orders[0]]
    for waves, own in zip(along[1:], orders[1:], strict=True):
        if nodes.is_grid:
            columns = (columns[:, :, None] * waves[own, None]).reshape(len(own), -1)
        else:
            columns = columns * waves[own]
    gram = columns * masses @ columns.T
    factor, kept = independent_factor(gram, 1e-8 * gram.diagonal())
    n_straight = 1 if nodes.period else np.count_nonzero(kept <= dimension)
    return lapack.dtrtrs(factor, columns[kept], lower=True)[0].T, int(n_straight)


def _waves(axis: Array, count: int, period: float | None) -> Array:
    """Return a row for each order. The parabola frees the cosines' slopes at the two ends."""
    if period:
        orders = np.arange(min(count - 1, len(axis) - 1))[:, None]
        return np.cos((orders + 1) // 2 * (2 * np.pi / period * axis) - orders % 2 * np.pi / 2)
    values, places = np.unique(axis, return_inverse=True)
    ranks, size = (np.arange(len(values)) + 0.5) / len(values), min(count, len(values))
    cosines = np.cos(np.pi * np.arange(1, size - 2)[:, None] * ranks)
    waves = np.vstack([np.ones(len(values)), values / values[-1], ranks**2, cosines])[:size]
    return np.linalg.qr(waves.T)[0].T[:, places]


@lru_cache
def _lowest_orders(sizes: tuple[int, ...], count: int) -> Array:
    """Return the `count` smoothest products of waves, as a row of orders for each covariate."""
    most = int(2 * count ** (1 / len(sizes)))
    orders = np.array(list(product(*(range(min(size, most)) for size in sizes))))
    return orders[np.argsort((orders**2).sum(1), kind="stable")[:count]].T


def _grid_axis(spread: Spread, size: int, period: float | None) -> Axis:
    breaks = np.linspace(0, 1, size)
    if period is not None:
        return Axis(0.0, period, breaks, tabulate(breaks, 1), cyclic=True)
    if len(spread.values) <= size and spread.counts.max() == 1:
        breaks = apart((spread.values - spread.low) / spread.span)
    elif spread.crowding(size - 1) > _MOST_CROWDING + size / len(spread.values) * 3:
        breaks = spread.breaks(size, even_share=1 / 3)
    return Axis(spread.low, spread.span, breaks, tabulate(breaks, 1))


def _place_anchors(request: SmoothRequest, rows: Partitions[Rows]) -> Anchors:
    """Take every distinct point, or, of many, each time the farthest from those taken."""
    if len(request.keys) > MOST_COVARIATES:
        raise ValueError(
            f"{request.label} has {len(request.keys)} covariates, and a joint kernel smooth takes "
            f"at most {MOST_COVARIATES}. Split it into additive terms."
        )
    if (n_rows := rows.sum(len)) > MOST_SCATTERED_ROWS:
        raise ValueError(
            f"{request.label} has more than {max(_GRID_SIZES)} covariates, which is supported up "
            f"to {MOST_SCATTERED_ROWS:,} rows; got {n_rows:,}. Split it into additive terms."
        )
    points = np.unique(np.vstack(rows.collect(_candidate_anchors, request.keys)), axis=0)
    if len(points) <= _MOST_ANCHORS:
        return Anchors(points)
    scaled = (points - points.mean(0)) / points.std(0)
    distances = np.full(len(points), np.inf)
    chosen = [0]
    while len(chosen) < _MOST_ANCHORS:
        distances = np.minimum(distances, ((scaled - scaled[chosen[-1]]) ** 2).sum(1))
        chosen.append(int(distances.argmax()))
    return Anchors(points[chosen])


def _candidate_anchors(rows: Rows, keys: tuple[str, ...]) -> Array:
    points = np.unique(np.column_stack([rows.features[key] for key in keys]).astype(float), axis=0)
    return points[:: len(points) // (2 * _MOST_ANCHORS) + 1]
