"""What the positions of a curve's nodes decide: their spread, adaptive bandwidths, and waves."""

from __future__ import annotations

from itertools import product

import numpy as np
from scipy import special, stats

from sklearn_plm._numerics.typing import Array
from sklearn_plm._smoothers.neighbourhoods import KERNELS, Neighbourhoods, displacements


def robust_sd(axis: Array) -> float:
    """Return the standard deviation, or the normal one with the same quartiles if less."""
    return float(
        min(axis.std(), np.subtract(*np.quantile(axis, [0.75, 0.25])) / 1.35) or axis.std()
    )


def abramson(axis: Array, shares: Array, period: float | None) -> Array:
    """Return Abramson's factors on the bandwidth: the density to the power −1/2, within reason."""
    pilot = 0.3 * robust_sd(axis)
    density = KERNELS["gaussian"].profile(displacements(axis, period) / pilot) @ shares
    if not period:  # near an end, part of the kernel lies where there can be no rows
        density /= special.ndtr((axis.max() - axis) / pilot) - special.ndtr(
            (axis.min() - axis) / pilot
        )
    log_density = np.log(density)
    return np.exp(-0.5 * (log_density - np.average(log_density, weights=shares))).clip(0.2, 5)


def node_harmonics(nodes: Neighbourhoods) -> Array:
    """Return the constant, the straight lines, then waves of rising frequency, at the nodes."""
    if nodes.period:
        angles = 2 * np.pi * nodes.coordinates[0][:, None] / nodes.period * np.arange(1, 6)
        waves = np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(len(angles), -1)
        return np.hstack([nodes.trend, waves])
    ranks = nodes.at_nodes([(stats.rankdata(axis) - 0.5) / len(axis) for axis in nodes.coordinates])
    dimension = ranks.shape[1]
    orders = product(range({1: 11, 2: 6, 3: 4}.get(dimension, 3)), repeat=dimension)
    lowest = sorted((o for o in orders if sum(o) > 1), key=lambda o: sum(j * j for j in o))[:22]
    waves = np.cos(np.pi * ranks[:, None] * lowest).prod(2)
    return np.hstack([nodes.trend, waves])
