"""Reading the outcome, from `y` or from the left of a formula, and coding it."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from sklearn_plm._formula.terms import factor_of_code
from sklearn_plm._tables.columns import Column, read_column, read_vector
from sklearn_plm._tables.table import Table
from sklearn_plm._tables.text import check_labels, not_a_number
from sklearn_plm._typing import Array

_MOST_LABELS_SHOWN = 6


def read_outcome(table: Table, y: Any, code: str | None) -> Column:
    """Return `y`, or the value of the formula's `code`. If both exist they must agree."""
    if y is None:
        if code is None:
            raise ValueError(
                "This estimator requires y to be passed, but the target y is None. Pass y, or "
                "name the outcome left of the ~ in a formula."
            )
        return _from_formula(table, code)
    if (
        len(shape := getattr(y, "shape", None) or np.asarray(y, object).shape) == 2
        and shape[1] == 1
    ):
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        y = np.asarray(y)[:, 0]
    given = read_vector("y", y, table.n_rows)
    if code is not None and outcome_columns(code, table.names):
        _check_agreement(given, _from_formula(table, code))
    return given


def outcome_columns(code: str | None, names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the columns that the outcome's `code` reads; none unless they are all in `names`."""
    try:
        return () if code is None else factor_of_code(code, names, "column").columns
    except ValueError:
        return ()


def _from_formula(table: Table, code: str) -> Column:
    factor = factor_of_code(code, table.names, "column")
    columns = {name: table.column(name) for name in factor.columns}
    if factor.code is None:
        return columns[factor.name]
    if factor.expression.transforms:
        raise ValueError(f"The outcome {code} would differ between folds. Transform it beforehand.")
    known = np.ones(table.n_rows, bool)
    for column in columns.values():
        known &= True if (missing := column.missing()) is None else ~missing
    value = factor.evaluate({name: column.take(known) for name, column in columns.items()})
    if isinstance(value, np.ndarray):
        column, values = read_column(code, value), np.full(table.n_rows, np.nan)
    else:
        column, values = (
            Column(code, value.codes, "category", value.levels),
            np.full(len(known), -1),
        )
    values[known] = column.values
    return column._replace(values=values)


def _check_agreement(given: Column, written: Column) -> None:
    masks = [
        np.zeros(len(given.values), bool) if (m := c.missing()) is None else m
        for c in (given, written)
    ]
    known = ~masks[0]
    if (masks[0] != masks[1]).any() or (
        given.take(known).labels() != written.take(known).labels()
    ).any():
        raise ValueError(
            f"y differs from {written.name!r}, the formula's outcome in X. Pass only one of them."
        )


def observed(y: Column) -> Column:
    """Return the outcomes that are not missing."""
    return y if (missing := y.missing()) is None else y.take(np.flatnonzero(~missing))


def distinct_labels(y: Column) -> Array:
    """Return the distinct outcomes, or enough of them to show that there are too many."""
    y = observed(y)
    values = y.values
    if len(values):
        low, high = values.min(), values.max()
        is_binary = ((values == low) | (values == high)).all()
        values = np.array([low, high][: 1 + int(low < high)]) if is_binary else np.unique(values)
    return y._replace(values=values[: None if y.levels else 4 * _MOST_LABELS_SHOWN]).labels()


def binary_classes(name: str, parts: Sequence[Array]) -> Array:
    """Return the two classes, sorted, given the `distinct_labels` of each chunk."""
    labels = (
        parts[0]
        if len(parts) == 1 and parts[0].dtype != object
        else np.unique(np.concatenate(parts))
    )
    if labels.dtype == object:
        check_labels(name, labels.tolist(), is_declared=True)
        labels = labels if isinstance(labels[0], str) else np.array(labels.tolist())
    if len(labels) == 2 and not (labels.dtype.kind == "f" and (labels % 1).any()):
        return labels
    shown = ", ".join(map(repr, labels[:_MOST_LABELS_SHOWN].tolist()))
    shown += ", ..." * (len(labels) > _MOST_LABELS_SHOWN)
    if len(labels) == 1:
        raise ValueError(f"The outcome {name!r} has one class only, {shown}; two are needed.")
    if labels.dtype.kind == "f" and (labels % 1).any():
        raise ValueError(f"Unknown label type: continuous. The outcome {name!r} holds {shown}.")
    raise ValueError(
        f"Only binary classification is supported. The outcome {name!r} has more than two "
        f"classes: {shown}."
    )


def encode_outcome(y: Column, classes: Array | None) -> tuple[Array, Array | None]:
    """Return the outcome as numbers, zero where missing, and the mask of observed rows."""
    missing = y.missing()
    if classes is None:
        if y.levels and len(y.values):
            raise not_a_number(y.name, y.levels)
        values = y.values.astype(float, copy=False)
    else:
        pair = classes.tolist()
        codes = pair if y.levels is None else [(*y.levels, label).index(label) for label in pair]
        is_known = (is_event := y.values == codes[1]) | (y.values == codes[0])
        if not (is_known if missing is None else is_known | missing).all():
            label = observed(y.take(~is_known)).labels().tolist()[0]
            raise ValueError(f"The outcome {y.name!r} holds {label!r}; the classes are {pair}.")
        values = is_event.astype(float)
    if missing is None:
        return values, None
    return np.where(missing, 0.0, values), ~missing
