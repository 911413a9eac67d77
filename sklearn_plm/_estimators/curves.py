"""A smooth term at points of the user's choice."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from sklearn_plm._estimators.state import FittedState, far_outside, warn_of_extrapolation
from sklearn_plm._reports.bands import band
from sklearn_plm._tables.columns import read_column, restore
from sklearn_plm._tables.table import read_table
from sklearn_plm._tables.text import not_a_number
from sklearn_plm._terms.smooth import Smooth
from sklearn_plm._typing import Array

# Points along each covariate of the default grid, by their number.
_GRID_POINTS = {1: 100, 2: 30, 3: 10, 4: 5}


def find_smooth(state: FittedState, term: str) -> tuple[int, list[int]]:
    """Return the index of the smooth that `term` names, and of the curves that it means."""
    smooths = state.fit.layout.smooths
    wanted = "".join(str(term).split())
    for spell in (
        lambda t: [t.label],
        lambda t: [f"s({','.join(t.names)})", ",".join(t.names)],
        lambda t: t.names,
    ):
        found = [
            i
            for i, b in enumerate(smooths)
            if wanted in ("".join(s.split()) for s in spell(b.request))
        ]
        if len(found) == 1:
            return found[0], list(range(len(smooths[found[0]].request.curve_labels)))
    for index, basis in enumerate(smooths):
        if term in basis.request.curve_labels:
            return index, [basis.request.curve_labels.index(term)]
    raise ValueError(f"term must be one of {[b.request.label for b in smooths]}; got {term!r}.")


def curve_table(
    state: FittedState, term: str, at: Any, reference: Any, simultaneous: bool, level: float
) -> pd.DataFrame:
    """Return the table of ``smooth_effect``."""
    index, curves = find_smooth(state, term)
    basis = state.fit.layout.smooths[index]
    points = _grid(basis) if at is None else _read_points(basis, at, "at")
    if far := far_outside(basis, dict(zip(basis.request.keys, points.T, strict=True))):
        warn_of_extrapolation(far)
    origin = None if reference is None else _read_points(basis, reference, "reference")
    if origin is not None and len(origin) != 1:
        raise ValueError(f"reference must be one point; got {len(origin)}.")

    located = {}
    for name, key, values in zip(basis.request.names, basis.request.keys, points.T, strict=True):
        is_column = state.encoder.factor(key).code is None
        located[name] = restore(values, state.encoder.kinds[name] if is_column else "number")
    parts = []
    for curve in curves:
        columns = pd.DataFrame(located)
        if basis.request.by and basis.request.by_labels:
            by = state.encoder.factor(basis.request.by)
            name = by.columns[0] if by.is_plain else by.name
            columns.insert(columns.shape[1], name, by.levels[curve], allow_duplicates=True)  # type: ignore[index]
        estimates = band(state.fit, index, curve, points, origin, simultaneous, level)
        parts.append(pd.concat([columns, estimates], axis=1))
    return pd.concat(parts, ignore_index=True)


def _grid(basis: Smooth) -> Array:
    ranges = [(0, basis.request.period)] if basis.request.period else basis.ranges
    axes = [np.linspace(low, high, _GRID_POINTS.get(len(ranges), 3)) for low, high in ranges]
    return np.column_stack([mesh.ravel() for mesh in np.meshgrid(*axes, indexing="ij")])


def _read_points(basis: Smooth, points: Any, parameter: str) -> Array:
    names = basis.request.names
    if hasattr(points, "columns") or isinstance(points, dict):
        if isinstance(points, dict):
            points = {name: np.atleast_1d(values) for name, values in points.items()}
        columns = [read_table(points).column(name) for name in names]
    else:
        values = np.atleast_1d(np.asarray(points))
        if values.ndim == 1:
            values = values[:, None] if len(names) == 1 else values[None]
        if values.shape[1:] != (len(names),) or not len(values):
            raise ValueError(f"{parameter} needs a value of each of {list(names)} for every point.")
        columns = [read_column(parameter, column) for column in values.T]
    for column in columns:
        if column.levels:
            raise not_a_number(column.name, column.levels)
    result = np.column_stack([column.values.astype(float) for column in columns])
    if not np.isfinite(result).all():
        raise ValueError(f"{parameter} holds NaN or infinity.")
    return result
