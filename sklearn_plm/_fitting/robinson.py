"""Robinson's estimating equation, for one working response.

With X the linear columns, B the intercept and smooth columns, and r the working residuals, the
slopes solve X̃'r = 0, where X̃ = X − BA and the smooth is refitted at each value of the slopes.
A holds each column's own smooth on B. With A = 0 this is the penalised likelihood.
"""

from __future__ import annotations

import numpy as np

from sklearn_plm._numerics.linalg import positive_solver, solve
from sklearn_plm._numerics.typing import Array
from sklearn_plm._smoothers.protocol import RIDGE, Operator, Sums


def linear_columns(sums: Sums, n_slopes: int) -> Sums:
    """Return the sums for smoothing each linear column."""
    gram = sums.gram
    return Sums(gram[n_slopes:, n_slopes:], gram[n_slopes:, :n_slopes], gram.diagonal()[:n_slopes])


def with_slopes_fixed(sums: Sums, slopes: Array) -> Sums:
    """Return the sums for smoothing the response less the linear terms."""
    gram, moments, squares = sums
    p = len(slopes)
    fitted = gram[:, :p] @ slopes
    squares = squares + (slopes * (fitted[:p] - 2 * moments[:p])).sum(0)
    return Sums(gram[p:, p:], moments[p:] - fitted[p:], squares)


def with_slopes_profiled(sums: Sums, n_slopes: int) -> Sums:
    """Return the sums that remain once the linear columns are projected out of everything."""
    gram, moments, squares = sums
    p = n_slopes
    if not p:
        return sums
    solver = positive_solver(gram[:p, :p], RIDGE)
    slopes, mixed = solver(moments[:p]), gram[p:, :p]
    return Sums(
        gram[p:, p:] - mixed @ solver(mixed.T),
        moments[p:] - mixed @ slopes,
        squares - (slopes * moments[:p]).sum(0),
    )


class Equation:
    """The equation for the sums of a working response, and the outcome's smoother.

    Attributes
    ----------
    carried : array
        The linear columns' smooths under the outcome's smoother.
    """

    def __init__(self, sums: Sums, n_slopes: int, smooth: Operator) -> None:
        self.sums, self.smooth, self._p = sums, smooth, n_slopes
        p, gram = n_slopes, sums.gram
        both = smooth(np.concatenate([gram[p:, :p], sums.moments[p:]], axis=1))
        self.carried, self._smoothed = both[:, :p], both[:, p:]
        # How the score of every column moves with the slopes, the smooth following along.
        self._derivative = gram[:, :p] - gram[:, p:] @ self.carried

    def _jacobian(self, own_smooths: Array) -> Array:
        jacobian = self._derivative[: self._p] - own_smooths.T @ self._derivative[self._p :]
        jacobian.flat[:: self._p + 1] += RIDGE
        return jacobian

    def solve(self, own_smooths: Array, slopes: Array) -> Array:
        """Return all the coefficients, as a column. Only constraints make `slopes` matter."""
        p, (gram, moments, _) = self._p, self.sums
        score = moments - gram @ self._with_curves(slopes)
        equation = score[:p] - own_smooths.T @ score[p:] - RIDGE * slopes
        return self._with_curves(slopes + solve(self._jacobian(own_smooths), equation))

    def _with_curves(self, slopes: Array) -> Array:
        curves = self.smooth.constrain(self._smoothed[:, 0] - self.carried @ slopes[:, 0])
        return np.concatenate([slopes, curves[:, None]])

    def influence(self, own_smooths: Array) -> Array:
        """Return the matrix that maps the score of all columns to the coefficients' errors."""
        p, gram = self._p, self.sums.gram
        influence = np.zeros(gram.shape)
        influence[p:, p:] = hat = self.smooth(np.eye(len(gram) - p))
        # X̃, residualised once more by the outcome's smoother.
        residualised = np.eye(p, len(gram))
        residualised[:, p:] = -own_smooths.T - (gram[:p, p:] - own_smooths.T @ gram[p:, p:]) @ hat
        influence[:p] = solve(self._jacobian(own_smooths), residualised)
        influence[p:] -= self.carried @ influence[:p]
        return influence
