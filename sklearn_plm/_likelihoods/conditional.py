"""Likelihoods that compare each event with the other rows of a set, and so need all the rows.

They are blind to a constant in the predictor. The solver is given one all the same, and a square in
the loss that holds the mean predictor at zero.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._likelihoods.likelihood import Batch, Expansion, Likelihood, moments_of
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.linalg import positive_factor
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._typing import Array

# What rounding leaves of the information on a column that is constant within every set.
_ROUNDING = 1e-11
# So many scoring steps are as good as going on for ever.
_FAR = 16.0
_BLOCK_COLUMNS = 32


@dataclass(frozen=True, kw_only=True)
class SetRows(Rows):
    """Rows with the code of their stratum or matched set, in `sets`. Their `y` is 0 or 1."""

    sets: Array


class EventLaw(ABC):
    """The law of which rows have the events, at one predictor. Weights are included throughout.

    Dense columns are the rows of an array, and H is the information on the rows' predictors.

    Attributes
    ----------
    loss : float
        −2 log likelihood.
    expected, variances : array
        Each row's expected number of events, and the variance about that.
    """

    rows: SetRows
    loss: float
    expected: Array
    variances: Array

    @property
    def score(self) -> Array:
        """The derivative of the log likelihood by each row's predictor."""
        return self.rows.weights * self.rows.y - self.expected

    @abstractmethod
    def gram(self, design: DesignMatrix, uncentred: Array) -> Array:
        """Return D'HD, given that sum with the `expected` counts for H."""

    @abstractmethod
    def skews(self, columns: Array) -> Array:
        """Return the derivative by each row's predictor of the sum of z'Hz over the `columns`."""


@dataclass(frozen=True)
class Conditional(Likelihood):
    """A likelihood that is conditional on the number of events in each set.

    Attributes
    ----------
    set_term : str
        The call in a formula that gives the sets.
    family : ExponentialFamily
        The law of one row's outcome about its expected value, for residuals.
    """

    set_term: ClassVar[str]
    family: ClassVar[ExponentialFamily]

    @abstractmethod
    def arrange(self, rows: Rows, sets: Array) -> tuple[SetRows, Array]:
        """Code the outcome, and sort the rows as `law` needs them. Return that order too."""

    def check(self, rows: SetRows) -> None:
        """Refuse arranged rows that cannot be fitted."""

    @abstractmethod
    def law(self, rows: Any, predictor: Array) -> EventLaw:
        """Return the law at `predictor`."""

    @property
    def is_newton(self) -> bool:
        return True

    def reported_constants(self) -> tuple[list[str], Array]:
        return [], np.empty((0, 1))

    def expansion(self, batch: Batch, raw: Array) -> Expansion:
        rows, design, predictor = batch.rows, batch.design, batch.predictor(raw)
        law, shares = self.law(rows, predictor), rows.weights / (rows.weights.sum() or 1.0)
        columns = np.array([law.score, shares])
        uncentred, (score, means) = design.normal_equations(law.expected, columns)
        gram = law.gram(design, uncentred)
        is_seen = gram.diagonal() > _ROUNDING * uncentred.diagonal()
        level, hold = shares @ predictor, max(uncentred[0, 0], 1.0)
        return Expansion(
            gram * np.outer(is_seen, is_seen) + hold * np.outer(means, means),
            score * is_seen - hold * level * means,
            float(law.loss + hold * level**2),
            moments_of(rows, columns[:1], law.variances[None]),
        )

    def share_of(self, batch: Batch, raw: Array, fold: Array) -> Expansion:
        """Return what the rows in a `fold` add to the others' sums."""
        others = batch._replace(rows=replace(batch.rows, weights=batch.rows.weights * ~fold))
        pairs: Any = zip(self.expansion(batch, raw), self.expansion(others, raw), strict=True)
        return Expansion(*(whole - rest for whole, rest in pairs))

    def adjustment(self, batch: Batch, raw: Array, inverse: Array) -> tuple[Any, Array]:
        """Add half the slope of the information's log determinant (Heinze and Schemper, 2001)."""
        law, lines = self.law(batch.rows, batch.predictor(raw)), _root(inverse)
        skews = sum(law.skews(block) for block in _in_blocks(batch.design, lines))
        return None, batch.design.project(np.atleast_2d(skews / 2))[0]

    def third_derivatives(self, batch: Batch, raw: Array, lines: Array) -> Array:
        law = self.law(batch.rows, batch.predictor(raw))
        return np.array([move @ law.skews(move[None]) for move in map(batch.design.dot, lines)])

    def escape(self, batch: Batch, raw: Array, step: Array) -> Array:
        """Count all the rows as one. A step that moves no two of them a half apart carries none."""
        moves, predictor = batch.design.dot(step), batch.predictor(raw)
        if np.ptp(moves) < 0.5:
            return np.zeros(2)
        near, far = (self.law(batch.rows, predictor + t * moves).loss for t in (1.0, _FAR))
        return np.array([1, far > near + 1e-9 * abs(near)])


def set_codes(columns: Sequence[Array], n_rows: int) -> Array:
    """Return a code for each distinct combination of values, in their order."""
    codes = np.zeros(n_rows, np.intp)
    for at, column in enumerate(columns):
        distinct, own = np.unique(column, return_inverse=True)
        codes = np.unique(codes * len(distinct) + own, return_inverse=True)[1] if at else own
    return codes


def relative(predictor: Array, sets: Array) -> Array:
    """Return the predictor less the greatest in each row's set."""
    greatest = np.full(sets.max(initial=0) + 1, -np.inf)
    np.maximum.at(greatest, sets, predictor)
    return predictor - greatest[sets]


def _in_blocks(design: DesignMatrix, lines: Array) -> Iterator[Array]:
    """Yield the design times each of `lines`, a few at a time."""
    for first in range(0, len(lines), _BLOCK_COLUMNS):
        yield np.array([design.dot(line) for line in lines[first : first + _BLOCK_COLUMNS]])


def _root(matrix: Array) -> Array:
    """Return lines whose outer products add up to a singular covariance."""
    return positive_factor(matrix, 1e-12 * matrix.diagonal() + 1e-300).T
