"""Reading the user's columns, which may be strided through a row-major array."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from sklearn_plm._compiled.jit import jit, read_only
from sklearn_plm._compiled.runs import TILE
from sklearn_plm._typing import Array

# numba compiles a kernel for each length of tuple, so all are padded to this one.
_BATCH = 8


def stack_centred(columns: Sequence[Array], centres: Array, out: Array) -> None:
    """Write each column, less its centre, to a row of `out`.

    Neighbours are copied together, which reads a row-major array once for all of them.
    """
    at = 0
    floats = (column.astype(float, copy=False) for column in columns)
    for _, group in groupby(floats, _numba_type):
        alike = list(group)
        for first in range(0, len(alike), _BATCH):
            batch = alike[first : first + _BATCH]
            own = slice(at, at := at + len(batch))
            _subtract(tuple((batch * _BATCH)[:_BATCH]), centres[own], out[own])


def _numba_type(column: Array) -> tuple[bool, bool, bool]:
    flags = column.flags
    return flags.contiguous, flags.writeable, flags.aligned


@jit
def _subtract(columns: tuple[Array, ...], centres: Array, out: Array) -> None:
    n_rows = out.shape[1]
    for first in range(0, n_rows, TILE):
        for j in range(len(out)):
            column, centre = columns[j], centres[j]
            for row in range(np.uint64(first), np.uint64(min(first + TILE, n_rows))):
                out[j, row] = column[row] - centre


def extremes(column: Array) -> tuple[float, float]:
    """Return the least and the greatest. numpy is slow along a column of a row-major array."""
    return _extremes(read_only(column.astype(float, copy=False)))


@jit
def _extremes(x: Array) -> tuple[float, float]:
    """Sweep once, four at a time."""
    low = high = x[0]
    last = len(x) - 1
    for at in range(0, len(x), 4):
        a, b, c, d = x[at], x[min(at + 1, last)], x[min(at + 2, last)], x[min(at + 3, last)]
        low, high = min(low, min(min(a, b), min(c, d))), max(high, max(max(a, b), max(c, d)))
    return low, high
