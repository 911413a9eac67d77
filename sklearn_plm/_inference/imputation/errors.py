"""The law of additive errors, which the models leave open. A normal one would bias the slopes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from sklearn_plm._typing import Array

_CELLS_PER_BANDWIDTH, _MOST_CELLS = 3, 3000


@dataclass(frozen=True)
class Errors:
    """A kernel estimate of their density, tabulated on an even grid.

    Attributes
    ----------
    residuals, shares : array
        The kernels' centres, and their weights.
    first, step, logs
        The grid, and the log density on it.
    """

    residuals: Array
    shares: Array
    bandwidth: float
    first: float
    step: float
    logs: Array

    @classmethod
    def of(cls, residuals: Array, weights: Array) -> Errors:
        """Smooth by Silverman's rule, and shrink to keep the variance (Silverman, 1986)."""
        shares = weights / weights.sum()
        n, centred = 1 / (shares @ shares), residuals - shares @ residuals
        deviation = max(np.sqrt(shares @ centred**2), 1e-100)
        quartiles = np.subtract(*np.percentile(centred, [75, 25])) / 1.34
        bandwidth = 0.9 * min(deviation, quartiles or deviation) * n**-0.2
        centred *= np.sqrt(1 - (bandwidth / deviation) ** 2)

        first, last = centred.min() - 4 * bandwidth, centred.max() + 4 * bandwidth
        step = max(bandwidth / _CELLS_PER_BANDWIDTH, (last - first) / _MOST_CELLS)
        grid = np.arange(first, last + step, step)
        masses = np.bincount(np.rint((centred - first) / step).astype(np.intp), shares, len(grid))
        density = ndimage.gaussian_filter1d(masses, bandwidth / step, mode="constant") / step
        # One row's worth of a wide law leaves no error impossible.
        wide = -abs(grid) / deviation - np.log(2 * n * deviation)
        logs = np.logaddexp(np.log(density + 1e-300), wide)
        return cls(centred, shares, bandwidth, first, step, logs)

    def log_density(self, errors: Array) -> Array:
        """Interpolate it. Past the grid it falls by one for each bandwidth."""
        places = (errors - self.first) / self.step
        inside = places.clip(0, len(self.logs) - 1.001)
        cells = inside.astype(np.intp)
        logs = self.logs[cells] + (inside - cells) * np.diff(self.logs)[cells]
        return logs - abs(places - inside) * (self.step / self.bandwidth)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Return so many errors."""
        return rng.normal(rng.choice(self.residuals, size, p=self.shares), self.bandwidth)
