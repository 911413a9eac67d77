"""What the fit needs from a backend.

A backend never sees rows. With B the intercept and the smooth terms' columns, and w the working
weights, it smooths any variable z from the sums B'wB and B'wz alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._numerics.typing import Array
from sklearn_plm._smoothers.basis import SmoothBasis, SmoothTerm
from sklearn_plm._smoothers.spread import Spread

# Holds separated or aliased directions finite, and is too small to move anything else.
RIDGE = 1e-8


class Sums(NamedTuple):
    """B'wB; and B'wz and z'wz, with a column and an entry for each variable z."""

    gram: Array
    moments: Array
    squares: Array

    def residual_squares(self, coef: Array) -> Array:
        """Return each variable's weighted sum of squares about the fit with `coef`."""
        return self.squares + (coef * (self.gram @ coef - 2 * self.moments)).sum(0)


class Details(Protocol):
    """Sums that cost another pass over the rows, for the criteria that need them."""

    def folds(self) -> list[Sums]:
        """Return the sums over each cross-validation fold."""

    def binned_residuals(self) -> tuple[Array, Array]:
        """Return B'(w e²) and B'(w² e²), with e the working residuals."""


@dataclass(frozen=True)
class Targets:
    """Variables to smooth.

    Attributes
    ----------
    sums : Sums
        Their sums over all rows.
    n : float
        The effective number of rows.
    scale : float or None
        The variance of their noise at unit weight, if known.
    details : Details or None
        Given for the outcome alone.
    """

    sums: Sums
    n: float
    scale: float | None = None
    details: Details | None = None

    def binned_residuals(self) -> tuple[Array, Array]:
        """Return `Details.binned_residuals`."""
        assert self.details is not None
        return self.details.binned_residuals()

    def splits(self) -> list[tuple[Sums, Sums]]:
        """Return the training and the test sums of each cross-validation fold."""
        assert self.details is not None
        return [
            (Sums(*(whole - part for whole, part in zip(self.sums, fold, strict=True))), fold)
            for fold in self.details.folds()
        ]


class Probes(NamedTuple):
    """Directions in which to test each curve.

    Attributes
    ----------
    directions : array or None
        Combinations of the columns of B; None for the columns themselves.
    penalty : array
        The penalty on each direction.
    curves : list of array
        For each curve, its directions from the smoothest to the roughest.
    """

    directions: Array | None
    penalty: Array
    curves: list[Array]


class Operator(Protocol):
    """A smoother with its parameters and the working weights fixed."""

    def __call__(self, moments: Array) -> Array:
        """Map each column B'wz, linearly, to the coefficients of the smoothed z."""

    def constrain(self, coef: Array) -> Array:
        """Return the nearest coefficients that obey the terms' shape constraints."""

    def bias_covariance(self, bias: Array, coef: Array, covariance: Array, scale: float) -> Array:
        """Return what to add to the model's `covariance` to allow for smoothing bias.

        B's coefficients, `coef`, come last. `bias` maps their true values to every one's bias.
        """


class Smoother(Protocol):
    """A backend set up for one sample.

    Attributes
    ----------
    transforms : list of array
        For each curve, the map from its coefficients to those of its basis functions.
    free : array
        Combinations of the columns of B that no amount of smoothing removes.
    profiles_slopes : bool
        Whether `tune` accepts sums from which the linear terms were projected out.
    is_quadratic : bool
        Whether it smooths by an unconstrained quadratic penalty that the weights do not move.
    """

    transforms: list[Array]
    free: Array
    profiles_slopes: bool
    is_quadratic: bool

    def initial(self, targets: Targets) -> Array:
        """Return smoothing parameters to start from."""

    def tune(self, outcome: Targets, start: Array | None) -> Array:
        """Choose the outcome's smoothing parameters: near `start`, or afresh if that is None."""

    def operator(self, targets: Targets, tuning: Array) -> Operator:
        """Fix the parameters and the weights."""

    def smooth_each(self, columns: Targets) -> Array:
        """Smooth each variable by parameters of its own, and return the coefficients."""

    def probes(self, tuning: Array) -> Probes:
        """Return the directions in which to test each curve."""

    def parameters(self, tuning: Array) -> Array:
        """Return the smoothing parameters in the user's units."""


class Backend(Protocol):
    """A way to estimate smooth terms, with the user's options."""

    def basis(
        self,
        terms: Sequence[SmoothTerm],
        spreads: dict[str, Spread],
        rows: Partitions[Rows],
        n: float,
    ) -> tuple[SmoothBasis, ...]:
        """Choose the columns of each term, for `n` effective rows."""

    def smoother(self, bases: Sequence[SmoothBasis], means: Sequence[Array]) -> Smoother:
        """Set up for a sample, given the mean of each term's columns.

        For a term with a numeric ``by``, each row counts with that number squared.
        """
