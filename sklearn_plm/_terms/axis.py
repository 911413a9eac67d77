"""B-splines along one covariate, tabulated as one polynomial per cell."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import factorial
from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from sklearn_plm._compiled.jit import jit, read_only
from sklearn_plm._compiled.runs import RUN, TILE, load, multiply_add, store
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class Axis:
    """B-splines in ``(x - origin) / span``, continued as straight lines outside [0, 1].

    Attributes
    ----------
    origin, span : float
        The start and the length of the covariate's range, or of its period.
    breaks : array
        The edges of the cells, from 0 to 1.
    table : array of shape (n_runs, n_cells + 2, degree + 1, RUN)
        Taylor coefficients of the B-splines that are not zero in each cell. The first and the
        last cell lie outside the range.
    cyclic : bool
        Whether the covariate wraps around instead.
    """

    origin: float
    span: float
    breaks: Array
    table: Array
    cyclic: bool = False

    @property
    def degree(self) -> int:
        """The degree of the polynomials."""
        return self.table.shape[2] - 1

    @property
    def size(self) -> int:
        """The number of B-splines."""
        return len(self.breaks) - 1 + self.degree

    def halved(self) -> Axis:
        """Return the axis with each cell cut in two."""
        places = np.arange(2 * len(self.breaks) - 1) / 2
        breaks = np.interp(places, np.arange(len(self.breaks)), self.breaks)
        return replace(self, breaks=breaks, table=tabulate(breaks, self.degree, self.cyclic))

    def fill(self, x: Array, first_column: int, starts: Array, values: Array) -> None:
        """Write the B-splines at `x` as runs, numbering columns from `first_column`."""
        x = x.astype(float, copy=False)
        if self.cyclic:
            x = self.origin + (x - self.origin) % self.span
        cells = read_only(self.breaks), read_only(self.table)
        _evaluate(read_only(x), self.origin, self.span, *cells, first_column, starts, values)

    def runs(self, x: Array) -> tuple[Array, Array]:
        """Return the B-splines at `x` as starts and values."""
        starts = np.empty((len(self.table), len(x)), np.uint32)
        values = np.empty((len(self.table), len(x), RUN))
        self.fill(x, 0, starts, values)
        return starts, values


def b_splines(breaks: Array, degree: int, cyclic: bool) -> BSpline:
    """Return all B-splines on `breaks`, which must be evenly spaced if `cyclic`."""
    margin = np.arange(1, degree + 1) * (breaks[1] if cyclic else 0.0)
    knots = np.concatenate([-margin[::-1], breaks, 1 + margin])
    return BSpline.construct_fast(knots, np.eye(len(knots) - degree - 1), degree)


def tabulate(breaks: Array, degree: int, cyclic: bool = False) -> Array:
    """Return the `Axis.table` of the B-splines on `breaks`."""
    splines = b_splines(breaks, degree, cyclic)
    n_cells, n_runs = len(breaks) - 1, degree // RUN + 1
    left_edge = np.r_[0, 0 : n_cells + 1]
    columns = np.minimum(left_edge, n_cells - 1)[:, None] + np.arange(degree + 1)
    table = np.zeros((n_cells + 2, degree + 1, n_runs * RUN))
    for power in range(degree + 1):
        derivative = splines(breaks, power)[left_edge[:, None], columns]
        table[:, power, : degree + 1] = derivative / factorial(power)
    table[[0, -1], 2:] = 0
    return table.reshape(n_cells + 2, degree + 1, n_runs, RUN).transpose(2, 0, 1, 3).copy()


@jit
def _evaluate(
    x: Array,
    origin: float,
    span: float,
    breaks: Array,
    table: Array,
    first_column: int,
    starts: Array,
    values: Array,
) -> None:
    n_runs, n_cells, n_powers, _ = table.shape
    n_rows, coefficients, entries = len(x), table.ravel(), values.ravel()
    unit, cells = np.empty(TILE), np.empty(TILE, np.int32)
    is_even, n_inside = True, len(breaks) - 1
    for at in range(len(breaks)):
        is_even &= abs(breaks[at] * n_inside - at) < 1e-12
    for tile in range(0, n_rows, TILE):
        size = min(TILE, n_rows - tile)
        for i in range(size):
            unit[i], cells[i] = (x[np.uint64(tile + i)] - origin) * (1 / span), 0
        if is_even:
            for i in range(size):
                place = unit[i] * n_inside + 1
                cells[i] = np.int32(min(place if place > 0 else 0.0, n_inside + 1.0))
        else:  # counting the breaks passed, one at a time, vectorises where a search would branch
            for edge in breaks:
                for i in range(size):
                    cells[i] += np.int32(unit[i] >= edge)
        for run in range(n_runs):
            for i in range(size):
                cell: Any = np.int64(cells[i])
                below = max(cell - 1, 0)
                distance = unit[i] - breaks[np.uint64(below)]
                at = ((run * n_cells + cell + 1) * n_powers - 1) * RUN
                value = load(coefficients, at)
                for power in range(1, n_powers):
                    value = multiply_add(distance, value, load(coefficients, at - power * RUN))
                store(entries, (run * n_rows + tile + i) * RUN, value)
                starts[run, np.uint64(tile + i)] = (
                    first_column + min(below, n_cells - 3) + RUN * run
                )
