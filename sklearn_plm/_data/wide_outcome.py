"""Outcomes of several columns, as one `Column` with a row of numbers for each row of the table.

Their form is "counts", of cases and controls; or "times", which end with whether there was an
event. A row is missing if any part of it is. "shares" are counts that may come as a proportion.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from sklearn_plm._tables.columns import Column, as_vector, check_length, shape_of
from sklearn_plm._tables.table import read_table
from sklearn_plm._tables.text import not_a_number
from sklearn_plm._typing import Array

_SHAPES = {
    "counts": "cases + controls",
    "times": "Surv(time, event) or Surv(start, stop, event)",
}
_MODELS = {"counts": "PartiallyLinearLogisticRegressor", "times": "PartiallyLinearCoxRegressor"}


@lru_cache(maxsize=128)
def split_outcome(code: str) -> tuple[str | None, tuple[str, ...]]:
    """Return the form of the outcome's `code`, if it has several columns, and each one's code."""
    match ast.parse(code, mode="eval").body:
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return "counts", (ast.unparse(left), ast.unparse(right))
        case ast.Call(func=ast.Name(id="Surv"), args=arguments, keywords=keywords):
            if keywords or not arguments:
                raise ValueError(f"Cannot read the outcome {code}. Write {_SHAPES['times']}.")
            return "times", tuple(map(ast.unparse, arguments))
    return None, (code,)


def check_form(code: str, wanted: str | None) -> None:
    """Refuse a formula's outcome that has several columns, unless their form is the one wanted."""
    if (form := split_outcome(code)[0]) not in (None, "counts" if wanted == "shares" else wanted):
        raise ValueError(
            f"The outcome {code} has the form {_SHAPES[form]}, which is for {_MODELS[form]}. "
            "Write arithmetic as I(a + b)."
        )


def parts_of(y: Any, n_rows: int) -> list[Column]:
    """Return the columns of a table or a structured array; none if `y` is a plain vector."""
    if isinstance(y, str):
        return []
    y = y if isinstance(y, dict) else as_vector(y)
    has_fields = isinstance(y, dict) or getattr(getattr(y, "dtype", None), "names", None)
    if not has_fields and shape_of(y)[1:] in ((), (1,)):
        return []
    table = read_table(y)
    check_length("y", (table.n_rows,), n_rows)
    parts = [table.column(name) for name in table.names]
    if table.is_named:
        return parts
    return [part._replace(name=f"y[:, {at}]") for at, part in enumerate(parts)]


def joined(name: str, parts: Sequence[Column], form: str) -> Column:
    """Make one outcome of its `parts`, and refuse values that do not suit the `form`."""
    if len(parts) not in ((2,) if form == "counts" else (1, 2, 3)):
        raise ValueError(f"The outcome {name} has {len(parts)} columns. Give {_SHAPES[form]}.")
    if form == "times":
        parts = _times_and_event(parts)
    for part in parts:
        if part.levels and part.values.max(initial=-1) >= 0:
            raise not_a_number(part.name, part.levels)
    numbers = [
        np.where(p.values < 0, np.nan, 0) if p.levels is not None else p.values for p in parts
    ]
    values = np.array(numbers, float).T
    values[np.isnan(values).any(1)] = np.nan
    (_check_counts if form == "counts" else _check_times)([part.name for part in parts], values)
    return Column(name, values, "number")


def from_shares(y: Column) -> Column:
    """Write proportions as the counts out of one trial."""
    if len(wrong := y.values[(y.values < 0) | (y.values > 1)]):
        raise ValueError(
            f"The outcome {y.name!r} is a proportion, but holds {wrong[0]:g}. Divide the cases by "
            "the trials, or write cases + controls left of the ~."
        )
    return y._replace(values=np.column_stack([y.values, 1 - y.values.astype(float)]))


def shares_and_trials(counts: Array) -> tuple[Array, Array]:
    """Return each row's proportion of cases, which is zero if it has no trials, and its trials."""
    trials = counts[:, 0] + counts[:, 1]
    return counts[:, 0] / np.where(trials > 0, trials, 1), trials


def _times_and_event(parts: Sequence[Column]) -> Sequence[Column]:
    if len(parts) == 1:  # nothing is censored
        parts = [*parts, Column("event", np.ones(len(parts[0].values)), "number")]
    if parts[0].kind == "boolean":  # scikit-survival puts the event first
        parts = [*parts[1:], parts[0]]
    *times, event = parts
    if event.levels:
        raise ValueError(
            f"The event {event.name!r} holds labels such as {event.levels[0]!r}. Say which is the "
            f"event, as in Surv(time, {event.name} == {event.levels[0]!r})."
        )
    if sum(time.kind == "datetime" for time in times) == 1:
        raise ValueError(
            f"Of {' and '.join(repr(time.name) for time in times)}, one holds dates. Give a "
            "duration, or dates for both the start and the stop."
        )
    return parts


def _check_counts(names: Sequence[str], values: Array) -> None:
    for name, counts in zip(names, values.T, strict=True):
        if len(wrong := counts[counts < 0]):
            raise ValueError(f"The outcome {name!r} is a count, but holds {wrong[0]:g}.")


def _check_times(names: Sequence[str], values: Array) -> None:
    *times, event = values.T
    if len(wrong := event[(event != 0) & (event != 1) & ~np.isnan(event)]):
        raise ValueError(
            f"The event {names[-1]!r} must be 0 or 1, but holds {wrong[0]:g}. It comes last, and "
            f"may be a condition, as in Surv(time, status == {wrong[0]:g})."
        )
    if len(times) == 1 and len(wrong := times[0][times[0] < 0]):
        raise ValueError(f"The outcome {names[0]!r} is a duration, but holds {wrong[0]:g}.")
    if len(times) == 2 and len(at := np.flatnonzero(times[0] >= times[1])):
        raise ValueError(
            f"Each {names[1]!r} must come after its {names[0]!r}, but {len(at)} do not, such as "
            f"{times[1][at[0]]:g} with {times[0][at[0]]:g}."
        )
