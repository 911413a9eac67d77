"""What ``s()`` asks for, and the columns that represent a smooth on either backend."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Protocol

import numpy as np
from scipy import sparse

from sklearn_plm._compiled.runs import RUN
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._terms.axis import Axis
from sklearn_plm._terms.spread import Spread
from sklearn_plm._terms.term import Curve, Term
from sklearn_plm._typing import Array

_MOST_GROWN_COLUMNS = 600
_ROWS_PER_COLUMN = 4  # Ruppert (2002)


@dataclass(frozen=True)
class SmoothRequest:
    """A request for a smooth, whatever the backend.

    Attributes
    ----------
    label : str
        The term's name in tables, such as ``s(age)``.
    names, keys : tuple of str
        The covariates, as the user wrote them and as the rows' features hold them.
    k, degree, penalty, period, monotone
        The options of ``s()``; None where left out.
    by : str or None
        The key of the feature that multiplies the smooth, or splits it by level.
    by_labels : tuple of str or None
        A label for each level's curve, if `by` is categorical.
    has_constant : bool
        Whether the curve carries its own level, because no linear term does.
    """

    label: str
    names: tuple[str, ...]
    keys: tuple[str, ...]
    k: int | None = None
    degree: int | None = None
    penalty: int | None = None
    period: float | None = None
    monotone: str | None = None
    by: str | None = None
    by_labels: tuple[str, ...] | None = None
    has_constant: bool = False

    @property
    def curve_labels(self) -> tuple[str, ...]:
        """A label for each curve of the term."""
        return self.by_labels or (self.label,)

    @property
    def is_varying_slope(self) -> bool:
        """Whether a number multiplies the curve."""
        return self.by is not None and self.by_labels is None


class Piece(Protocol):
    """Basis functions that sum to one everywhere, few of them non-zero in any row."""

    @property
    def size(self) -> int:
        """The number of functions."""

    @property
    def n_runs(self) -> int:
        """The number of runs in a row."""

    def fill(self, covariates: Sequence[Array], first: int, starts: Array, values: Array) -> None:
        """Write the functions as runs, numbering columns from `first`."""


@dataclass(frozen=True)
class Tensor:
    """Products of B-splines along the covariates at `positions`; the last varies fastest."""

    positions: tuple[int, ...]
    axes: tuple[Axis, ...]

    @cached_property
    def size(self) -> int:
        return prod(axis.size for axis in self.axes)

    @cached_property
    def n_runs(self) -> int:
        return prod(axis.degree + 1 for axis in self.axes[:-1]) * len(self.axes[-1].table)

    def fill(self, covariates: Sequence[Array], first: int, starts: Array, values: Array) -> None:
        filled, stride = len(self.axes[-1].table), self.axes[-1].size
        self.axes[-1].fill(covariates[self.positions[-1]], first, starts[:filled], values[:filled])
        for axis, position in zip(self.axes[-2::-1], self.positions[-2::-1], strict=True):
            outer_starts, outer_values = axis.runs(covariates[position])
            # Backwards, so that the runs being multiplied are the last to be overwritten.
            for entry in range(axis.degree, -1, -1):
                target = slice(entry * filled, (entry + 1) * filled)
                factor = outer_values[entry // RUN, :, entry % RUN]
                np.einsum("rij,i->rij", values[:filled], factor, out=values[target])
                starts[target] = starts[:filled] + (outer_starts[0] + entry) * stride
            filled *= axis.degree + 1
            stride *= axis.size


@dataclass(frozen=True)
class Smooth(Term):
    """The columns of one smooth term: for each curve in turn, each piece in turn.

    Attributes
    ----------
    request : SmoothRequest
        What was asked for.
    pieces : tuple of Piece
        The parts whose sum is a curve.
    ranges : array of shape (n_covariates, 2)
        The lowest and highest value of each covariate in the fitted rows.
    given : array or None
        The smoothing parameters that the user fixed, with a row for each curve.
    most_cells : tuple of float or None
        If the basis may grow, the number of cells along each covariate that is enough.
    """

    request: SmoothRequest
    pieces: tuple[Piece, ...]
    ranges: Array
    given: Array | None
    most_cells: tuple[float, ...] | None = None

    @abstractmethod
    def _curve(self, index: int, own: Array, shares: Array, information: float) -> Curve:
        """Build one curve, given its columns' totals and the `shares` that centre it."""

    @property
    def label(self) -> str:  # type: ignore[override]
        return self.request.label

    @property
    def keys(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.request.keys + ((self.by,) if self.by else ())

    @property
    def labels(self) -> tuple[str, ...]:
        return self.request.curve_labels

    @property
    def by(self) -> str | None:
        return self.request.by

    @property
    def multiplier(self) -> str | None:
        return self.request.by if self.request.is_varying_slope else None

    @property
    def extrapolates(self) -> bool:
        """Whether it goes on as a straight line beyond its `ranges`."""
        return not self.request.period

    def curves(self, means: Array, n: float, information: float) -> list[Curve]:
        """Centre each curve over all rows, so that a ``by`` factor's slopes stay adjusted."""
        each = means.reshape(-1, self.curve_size)
        shares = each.sum(0) if len(each) > 1 else means
        curves = [self._curve(at, n * own, shares, information) for at, own in enumerate(each)]
        if len(self.ranges) > 1 or self.request.period or self.multiplier:
            return curves
        return [curve._replace(masses=own) for curve, own in zip(curves, each, strict=True)]

    def refined(self, wanted: Collection[int], n: float) -> Smooth:
        """Halve the cells of those pieces, which have one penalty each."""
        pieces = list(self.pieces)
        for at in wanted if self.most_cells and self.given is None else ():
            if isinstance(piece := pieces[at], Tensor):
                axes = (
                    axis.halved() if axis.size < self.most_cells[position] else axis  # type: ignore[index]
                    for position, axis in zip(piece.positions, piece.axes, strict=True)
                )
                finer = Tensor(piece.positions, tuple(axes))
                if finer.size <= min(_MOST_GROWN_COLUMNS, n / _ROWS_PER_COLUMN / len(self.labels)):
                    pieces[at] = finer
        return replace(self, pieces=tuple(pieces))

    @cached_property
    def curve_size(self) -> int:
        """The number of columns of one curve."""
        return sum(piece.size for piece in self.pieces)

    @cached_property
    def size(self) -> int:
        return self.curve_size * len(self.request.curve_labels)

    @cached_property
    def n_runs(self) -> int:
        return sum(piece.n_runs for piece in self.pieces)

    def fill_curve(
        self, covariates: Sequence[Array], first: int, starts: Array, values: Array
    ) -> None:
        """Write the first curve's entries as runs, numbering columns from `first`."""
        run = 0
        for piece in self.pieces:
            runs = slice(run, run + piece.n_runs)
            piece.fill(covariates, first, starts[runs], values[runs])
            run, first = runs.stop, first + piece.size

    def curve_design(self, points: Array) -> sparse.csr_array:
        """Return one curve's basis functions at the rows of `points`, whatever ``by`` is."""
        starts = np.empty((self.n_runs, len(points)), np.uint32)
        values = np.empty((self.n_runs, len(points), RUN))
        self.fill_curve(list(points.T), 0, starts, values)
        return DesignMatrix(np.empty((0, len(points))), starts, values, self.curve_size).to_sparse()

    def fill(self, features: Mapping[str, Array], first: int, starts: Array, values: Array) -> None:
        self.fill_curve([features[key] for key in self.request.keys], first, starts, values)
        if self.request.by is None:
            return
        by = features[self.request.by]
        if self.request.by_labels is None:
            values *= by[:, None]
        else:
            is_other = by == len(self.request.by_labels)  # such a level has no curve of its own
            values[:, is_other] = 0.0
            starts += np.where(is_other, 0, by).astype(np.uint32) * self.curve_size


class Backend(Protocol):
    """A way to estimate smooths, with the user's options. `criterion` chooses the smoothing."""

    @property
    def criterion(self) -> str: ...

    def smooths(
        self,
        requests: Sequence[SmoothRequest],
        spreads: dict[str, Spread],
        rows: Partitions[Rows],
        n: float,
    ) -> tuple[Smooth, ...]:
        """Choose the columns of each smooth, for `n` effective rows."""


def ranges_of(spreads: Sequence[Spread]) -> Array:
    """Return `Smooth.ranges`."""
    return np.array([(spread.values[0], spread.values[-1]) for spread in spreads])


def most_cells_of(spreads: Sequence[Spread]) -> tuple[float, ...]:
    """Return `Smooth.most_cells`: one for each distinct value."""
    return tuple(float(spread.counts.sum()) for spread in spreads)
