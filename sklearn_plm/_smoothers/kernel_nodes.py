"""The points onto which the kernel backend bins its sums: a grid, or scattered anchors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._numerics.typing import Array
from sklearn_plm._smoothers.axis import Axis, tabulate
from sklearn_plm._smoothers.basis import Piece, SmoothTerm, Tensor
from sklearn_plm._smoothers.spread import Spread

# Nodes along each axis by the number of covariates: the fewest, the most, and the multiple of
# the usual rate of bandwidths that applies between the two.
_GRID_SIZES = {1: (64, 400, 6.0), 2: (17, 40, 3.0), 3: (9, 12, 1.6)}
_NODES_PER_BANDWIDTH = 5
_MOST_CROWDING = 3.0

MOST_COVARIATES = 8
MOST_SCATTERED_ROWS = 100_000
_MOST_ANCHORS = 600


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
    term: SmoothTerm,
    spreads: Sequence[Spread],
    rows: Partitions[Rows],
    n: float,
    bandwidths: Array | None,
) -> Piece:
    """Choose nodes fine enough for `n` rows, and for the `bandwidths` if they are given."""
    dimension = len(spreads)
    if dimension not in _GRID_SIZES:
        return _place_anchors(term, rows)
    fewest, most, density = _GRID_SIZES[dimension]
    sizes = np.full(dimension, n ** (1 / (4 + dimension)) * density)
    if bandwidths is not None:
        spans = np.array([term.period or spread.span for spread in spreads])
        sizes = np.maximum(sizes, _NODES_PER_BANDWIDTH * spans / bandwidths + 1)
    axes = [
        _grid_axis(spread, int(size), term.period)
        for spread, size in zip(spreads, sizes.clip(fewest, most), strict=True)
    ]
    return Tensor(tuple(range(dimension)), tuple(axes))


def node_coordinates(piece: Piece) -> tuple[list[Array], bool]:
    """Return the nodes' positions along each covariate, and whether they form a grid."""
    if isinstance(piece, Anchors):
        return list(piece.points.T - piece.points.min(0)[:, None]), False
    assert isinstance(piece, Tensor)
    return [axis.breaks * axis.span for axis in piece.axes], True


def _grid_axis(spread: Spread, size: int, period: float | None) -> Axis:
    breaks = np.linspace(0, 1, size)
    if period is not None:
        return Axis(0.0, period, breaks, tabulate(breaks, 1), cyclic=True)
    if len(spread.values) <= size and spread.counts.max() == 1:
        breaks = (spread.values - spread.low) / spread.span
    elif spread.crowding(size - 1) > _MOST_CROWDING + size / len(spread.values) * 3:
        breaks = spread.breaks(size, even_share=1 / 3)
    return Axis(spread.low, spread.span, breaks, tabulate(breaks, 1))


def _place_anchors(term: SmoothTerm, rows: Partitions[Rows]) -> Anchors:
    """Take every distinct point, or, of many, each time the farthest from those taken."""
    if len(term.keys) > MOST_COVARIATES:
        raise ValueError(
            f"{term.label} has {len(term.keys)} covariates, and a joint kernel smooth takes at "
            f"most {MOST_COVARIATES}. Split it into additive terms."
        )
    if (n_rows := rows.sum(len)) > MOST_SCATTERED_ROWS:
        raise ValueError(
            f"{term.label} has more than {max(_GRID_SIZES)} covariates, which is supported up to "
            f"{MOST_SCATTERED_ROWS:,} rows; got {n_rows:,}. Split it into additive terms."
        )
    points = np.unique(np.vstack(rows.collect(_candidate_anchors, term.keys)), axis=0)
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
