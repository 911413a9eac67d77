"""The point at which backfitting of additive smoothers settles, found directly."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import lapack

from sklearn_plm._numerics.typing import Array

# Keeps the equations solvable when two terms can explain the same thing.
_SLACK = 1e-9
_BIAS_ERRORS = 4.0

Term = tuple[slice, Callable[[Array], Array], Array]


class Backfitting:
    """Solves θ_j = L_j (b_j − Σ_{k≠j} G_jk θ_k) for the intercept and the centred `terms`.

    A term is its columns, its smoother L_j, and the weights of the mean to take out. The largest
    term is substituted into the others' equations, so no system has its size.
    """

    def __init__(self, gram: Array, terms: Sequence[Term]) -> None:
        self._terms = [(slice(0, 1), lambda moments: moments / gram[0, 0], np.zeros(1)), *terms]
        self._largest = max((term[0] for term in self._terms), key=lambda s: s.stop - s.start)
        self._rest = np.delete(np.arange(len(gram)), self._largest)

        coupling = np.empty((len(gram), len(self._rest)))
        self._from_largest = np.zeros((len(gram), self._largest.stop - self._largest.start))
        for term in self._terms:
            columns = term[0]
            others = gram[columns][:, self._rest]
            others[:, (columns.start <= self._rest) & (self._rest < columns.stop)] = 0
            coupling[columns] = _centred(term, others)
            if columns != self._largest:
                self._from_largest[columns] = _centred(term, gram[columns, self._largest])
        self._from_largest = self._from_largest[self._rest]
        self._onto_largest = coupling[self._largest]
        system = coupling[self._rest] - self._from_largest @ self._onto_largest
        self._factors = lapack.dgetrf(system + (1 + _SLACK) * np.eye(len(system)))[:2]

    def __call__(self, moments: Array) -> Array:
        coef = np.vstack([_centred(term, moments[term[0]]) for term in self._terms])
        if len(self._rest):
            right = coef[self._rest] - self._from_largest @ coef[self._largest]
            coef[self._rest] = lapack.dgetrs(*self._factors, right)[0]
            coef[self._largest] -= self._onto_largest @ coef[self._rest]
        return coef

    def constrain(self, coef: Array) -> Array:
        """Return `coef`: kernel smooths have no shape constraints."""
        return coef

    def bias_covariance(self, bias: Array, coef: Array, covariance: Array, scale: float) -> Array:
        """Estimate the bias by smoothing the fit again, and add a multiple of its variance.

        The multiple is what brings bands to their stated coverage in simulations.
        """
        size = bias.shape[1]
        result = np.zeros_like(covariance)
        result[-size:, -size:] = (
            _BIAS_ERRORS**2 * bias[-size:] @ covariance[-size:, -size:] @ bias[-size:].T
        )
        return result


def _centred(term: Term, moments: Array) -> Array:
    _, smoother, centring = term
    fit = smoother(moments)
    return fit - centring @ fit
