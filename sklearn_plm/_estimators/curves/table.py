"""The table of ``smooth_effect``."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from sklearn_plm._estimators.curves.effects import curve_band, held_values
from sklearn_plm._estimators.curves.points import (
    Points,
    grid_points,
    is_table,
    read_points,
    read_reference,
)
from sklearn_plm._estimators.curves.question import CurveQuestion
from sklearn_plm._estimators.settings import as_written
from sklearn_plm._estimators.state import FittedState
from sklearn_plm._reports.answers import warn_of_gaps

# Points along each covariate of the default grid, by their number.
_GRID_POINTS = {1: 100, 2: 30, 3: 10, 4: 5}


def curve_table(
    state: FittedState,
    term: str,
    at: Any,
    reference: Any,
    given: Any,
    simultaneous: bool,
    level: float,
) -> pd.DataFrame:
    """Return a row for each point of each of the smooth's curves."""
    question = CurveQuestion.of(state, term, given)
    points, origin = _read(question, at, reference)
    others = [column for name, column in points.columns.items() if name not in points.axes]
    located = {own.name: as_written(own) for own in [*map(points.along, points.axes), *others]}
    columns, by, parts = pd.DataFrame(located | held_values(points)), question.by, []
    for curve in question.curves:
        own = columns.copy()
        if by and by.levels:
            name = question.level_column or by.name
            own.insert(len(points.axes), name, [by.levels[curve]] * len(own), allow_duplicates=True)
        band = curve_band(points, origin, curve, simultaneous, level)
        estimates = pd.DataFrame(band.T, columns=["effect", "se", "lower", "upper"])
        parts.append(pd.concat([own, estimates], axis=1))
    table = pd.concat(parts, ignore_index=True)
    warn_of_gaps(state.fit, state.facts, "points", *table.iloc[:, -4:-2].to_numpy().T)
    return table


def _read(question: CurveQuestion, at: Any, reference: Any) -> tuple[Points, Points | None]:
    """Read both. If one names its columns, those are the axes of the other."""
    axes = question.axes()
    if is_table(at):
        points = read_points(question, at, axes, "at")
        origin = None if reference is None else read_reference(question, reference, points.axes)
        return points, origin
    origin = None if reference is None else read_reference(question, reference, axes)
    axes = origin.axes if origin else axes
    if at is not None:
        return read_points(question, at, axes, "at"), origin
    count = _GRID_POINTS.get(len(axes), 3)
    grids = {axis: np.linspace(*question.limits(axis), count) for axis in axes}
    return grid_points(question, grids), origin
