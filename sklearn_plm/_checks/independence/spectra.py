"""Dependence statistics as weighted sums of squared scores.

Near independence each statistic, times n, is sum_ab (S_ab)^2, where S_ab is a normalised sum of
f_a(z) g_b(u) and the f and g are a kernel's eigenfunctions, scaled by the roots of its eigenvalues.
The residual u is uniform, so the g are multiples of cosines: nearly so for the Gaussian kernel,
and exactly for the others.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from sklearn_plm._checks.sample.bins import Bins
from sklearn_plm._typing import Array

_N_NODES = 48
_N_UNIFORM = 480


class Spectrum(NamedTuple):
    """The leading terms of a statistic.

    Attributes
    ----------
    features : callable
        Tabulates a given number of the f over bins.
    factor : float
        Multiplies the sum of squares.
    """

    features: Callable[[Bins, int], Array]
    factor: float


@cache
def cosine_weights(spectrum: Spectrum, count: int) -> Array:
    """Return the multiple of each cosine in the g."""
    uniform = Bins.from_values(np.linspace(0, 1, _N_UNIFORM), np.ones(_N_UNIFORM))
    return np.sqrt(np.mean(spectrum.features(uniform, count) ** 2, axis=1))


def _rank_features(bins: Bins, count: int) -> Array:
    return bins.rank_cosines(count) / np.arange(1, count + 1)[:, None]


def _kernel_features(
    kernel: Callable[[Array, Array], Array], normalise: bool, bins: Bins, count: int
) -> Array:
    """Find the centred kernel's eigenfunctions at quantiles, and extend them to every bin."""
    nodes = bins.quantiles((np.arange(_N_NODES) + 0.5) / _N_NODES)
    nodes = np.append(nodes, bins.values[[0, -1]])  # so that a rare value still counts
    spacings = np.abs(nodes[:, None] - nodes)
    if not spacings.any():
        return np.zeros((count, len(bins.values)))
    inner = kernel(spacings, spacings)
    outer = kernel(np.abs(nodes[:, None] - bins.values), spacings)
    inner = inner - inner.mean(axis=0) - inner.mean(axis=1)[:, None] + inner.mean()
    eigenvalues, vectors = np.linalg.eigh(inner)
    eigenvalues, vectors = eigenvalues[: -count - 1 : -1], vectors[:, : -count - 1 : -1]
    eigenvalues = np.where(eigenvalues > 1e-10 * eigenvalues[0], eigenvalues, np.inf)
    table = (vectors / np.sqrt(eigenvalues)).T @ outer
    table -= (table @ bins.shares)[:, None]
    return table / np.sqrt(np.linalg.norm(table * bins.shares @ table.T) if normalise else 1.0)


def _distance(gaps: Array, spacings: Array) -> Array:
    return -gaps


def _gaussian(gaps: Array, spacings: Array) -> Array:
    return np.exp(-0.5 * (gaps / np.median(spacings[spacings > 0])) ** 2)


SPECTRA = {
    "tau_star": Spectrum(_rank_features, 36 / np.pi**4),
    "hoeffding": Spectrum(_rank_features, 30 / np.pi**4),
    "dcor": Spectrum(partial(_kernel_features, _distance, True), 1.0),
    "hsic": Spectrum(partial(_kernel_features, _gaussian, False), 1.0),
}
