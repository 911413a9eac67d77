"""Inglot and Ledwina's rules for the number of components, and the null law that goes with them."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft, special

from sklearn_plm._typing import Array

_CELLS = 1_024
# Sums this far above the statistic are too rare to add to its tail.
_MARGIN = 30.0
_UNDERFLOW = 1_370.0


@dataclass(frozen=True)
class Selection:
    """A rule that picks the first k components, by the largest W_k - penalty * k.

    Attributes
    ----------
    rule : {"S1", "A1", "T1"}
        S1's penalty is log n and A1's is 2. T1 takes S1's, unless a squared component exceeds
        `threshold` times log n.
    threshold : float
        For T1.
    n_cases : float
        The sample size.
    """

    rule: str
    threshold: float
    n_cases: float

    def choose(self, components: Array) -> tuple[int, float]:
        """Return k, and the sum W_k of the first k squared components."""
        squares, log_n = components**2, np.log(self.n_cases)
        is_large = self.rule == "T1" and squares.max() > self.threshold * log_n
        penalty = 2.0 if self.rule == "A1" or is_large else log_n
        sums = squares.cumsum()
        best = int(np.argmax(sums - penalty * np.arange(len(sums))))
        return best + 1, float(sums[best])

    def pvalue(self, statistic: float, n_components: int) -> float:
        """Return the tail of W_k for independent standard normal components.

        Its limit, chi-squared with one degree of freedom, is approached only as fast as log n.
        """
        if statistic > _UNDERFLOW:
            return 0.0
        span = min(2.0 ** np.ceil(np.log2(statistic + _MARGIN)), _UNDERFLOW + _MARGIN)
        log_n = float(np.log(self.n_cases))

        def tail(penalty: float, cap: float = np.inf) -> float:
            sums, masses = _later_sums(n_components, penalty, cap, span)
            first = _chi2_sf(np.maximum(statistic - sums, 0)) - _chi2_sf(cap)
            return float(masses @ np.maximum(first, 0))

        if self.rule != "T1":
            return min(tail(log_n if self.rule == "S1" else 2.0), 1.0)
        cap = self.threshold * log_n
        return float(np.clip(tail(log_n, cap) + tail(2.0) - tail(2.0, cap), 0, 1))


def _chi2_sf(value: Array | float) -> Array:
    return special.erfc(np.sqrt(value / 2))


@lru_cache(maxsize=256)
def _later_sums(n_components: int, penalty: float, cap: float, span: float) -> tuple[Array, Array]:
    """Return the law of W_k less its first term, on the event that no term exceeds `cap`.

    Order k wins if the sums going back from k stay above the line `penalty` * m, and those going
    forward stay below it. The two walks are independent, and are convolved on a lattice.
    """
    step = span / _CELLS
    sums = step * np.arange(_CELLS)
    # Tilting by exp(s / 2) flattens the tails, which the FFT's rounding would otherwise swamp.
    tilt = np.exp(sums / 2)
    term = fft.rfft(_chi2_lattice(sums, step, cap) * tilt, 2 * _CELLS)
    walks = np.zeros((n_components, 2, _CELLS))
    walks[0, :, 0] = 1
    for m in range(1, n_components):
        moved = fft.irfft(fft.rfft(walks[m - 1], 2 * _CELLS) * term)[:, :_CELLS]
        above = np.clip((sums - penalty * m) / step + 0.5, 0, 1)
        walks[m] = np.maximum(moved, 0) * [above, 1 - above]
    stays_below = walks[::-1, 1] @ (1 / tilt)
    return sums, stays_below @ walks[:, 0] / tilt


def _chi2_lattice(nodes: Array, step: float, cap: float) -> Array:
    """Share each cell's chi-squared mass below `cap` between its ends, so as to keep its mean."""
    edges = np.minimum(np.append(nodes, nodes[-1] + step), cap)
    tail = _chi2_sf(edges)
    mass = -np.diff(tail)
    moment = -np.diff(tail + np.sqrt(2 * edges / np.pi) * np.exp(-edges / 2))
    upper = (moment - nodes * mass) / step
    return mass - upper + np.append(0, upper[:-1])
