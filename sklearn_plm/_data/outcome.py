"""Reading the outcome, from `y` or from the left of a formula, and coding it."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from sklearn_plm._data.classes import observed
from sklearn_plm._data.wide_outcome import check_form, from_shares, joined, parts_of, split_outcome
from sklearn_plm._formula.expressions import SUMMARIES
from sklearn_plm._formula.factors import Factor
from sklearn_plm._formula.terms import factor_of_code
from sklearn_plm._tables.columns import (
    Column,
    as_vector,
    check_length,
    read_column,
    read_vector,
    shape_of,
)
from sklearn_plm._tables.table import Table, check_index, read_table
from sklearn_plm._tables.text import composed, not_a_number
from sklearn_plm._typing import Array


def read_outcome(
    table: Table, y: Any, code: str | None, in_parts: str | None = None, form: str | None = None
) -> Column:
    """Return `y`, or the value of the formula's `code`. If both exist they must agree.

    If `table` is one partition of many, `in_parts` is the code as `with_summaries` gave it. The
    outcome may have several columns only in the given `form`, as `wide_outcome` describes.
    """
    if code is not None:
        check_form(code, form)
    if y is None:
        if code is None:
            raise ValueError(
                "This estimator requires y to be passed, but the target y is None. Pass y, or "
                "name the outcome left of the ~ in a formula."
            )
        return _in_form(_from_formula(table, code, in_parts), form)
    check_index(X=table.data, y=y)
    if form and (parts := parts_of(y, table.n_rows)):
        given = joined("y", parts, "counts" if form == "shares" else form)
    elif not isinstance(y, str) and shape_of(y := as_vector(y))[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        frame = read_table(y)
        given = frame.column(frame.names[0])._replace(name="y")
        check_length("y", (frame.n_rows,), table.n_rows)
    else:
        given = read_vector("y", y, table.n_rows)
    if code is not None and given.values.ndim == 1 and len(split_outcome(code)[1]) > 1:
        raise ValueError(f"y has one column, but the formula's outcome {code} has several.")
    given = _in_form(given, form)
    if code is None or not _can_read(code, table):
        return given
    written = _in_form(_from_formula(table, code, in_parts), form)
    _check_agreement(given, written)
    # Cross-validation may hand over y as an array, while X still declares the classes' order.
    return written if written.kind == "category" and given.kind != "category" else given


@lru_cache(maxsize=128)
def outcome_columns(code: str | None, names: tuple[str, ...]) -> tuple[str, ...]:
    """Return those of the columns `names` that the outcome's `code` reads."""
    if code is None:
        return ()
    words = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    try:
        return factor_of_code(code, names, "column", dict.fromkeys(words)).columns
    except ValueError:
        return ()


def with_summaries(code: str, table: Table, gather: Callable[[tuple[str, ...]], Table]) -> str:
    """Put each summary's value over all the rows, such as a median's, in place of its code."""
    if not SUMMARIES.search(code):
        return code
    columns = _complete_rows(gather(outcome_columns(code, table.names)), code)[0]

    class Filler(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            if SUMMARIES.fullmatch(f".{getattr(node.func, 'attr', '')}("):
                part = factor_of_code(ast.unparse(node), table.names, "column", table.namespace)
                value = np.asarray(part.expression.evaluate(columns, (), part.namespace))
                if value.dtype.kind in "fiu" and not value.ndim:
                    return ast.parse(repr(value.item()), mode="eval").body
            return self.generic_visit(node)

    return ast.unparse(Filler().visit(ast.parse(code, mode="eval")))


def _in_form(y: Column, form: str | None) -> Column:
    if form == "shares" and y.values.ndim == 1 and y.kind == "number":
        return from_shares(y)
    return joined(y.name, [y], form) if form == "times" and y.values.ndim == 1 else y


def _can_read(code: str, table: Table) -> bool:
    try:
        return all(_factor(table, part).columns for part in split_outcome(code)[1])
    except ValueError:
        return False


def _factor(table: Table, code: str) -> Factor:
    return factor_of_code(code, table.names, "column", table.namespace)


def _complete_rows(table: Table, code: str) -> tuple[dict[str, Column], Array]:
    """Return the columns that `code` reads on the rows that have them all, and those rows."""
    factor = _factor(table, code)
    if factor.expression.transforms:
        raise ValueError(f"The outcome {code} would differ between folds. Transform it beforehand.")
    columns = {name: table.column(name) for name in factor.columns}
    known = np.ones(table.n_rows, bool)
    for column in columns.values():
        known &= True if (missing := column.missing()) is None else ~missing
    return {name: column.take(known) for name, column in columns.items()}, known


def _from_formula(table: Table, code: str, in_parts: str | None) -> Column:
    form, codes = split_outcome(code)
    if form:
        filled = split_outcome(in_parts)[1] if in_parts else [None] * len(codes)
        parts = [_from_formula(table, *pair) for pair in zip(codes, filled, strict=True)]
        return joined(code, parts, form)
    factor = _factor(table, in_parts or code)
    if factor.code is None:
        return table.column(factor.name)
    columns, known = _complete_rows(table, factor.code)
    if not known.any():
        return Column(code, np.full(len(known), np.nan), "number")
    value = factor.evaluate(columns)
    if in_parts and not factor.is_row_by_row(columns, value):
        raise ValueError(
            f"The outcome {code} gives a row a value that depends on the other rows, which lie in "
            "other partitions. Add it to X as a column."
        )
    if isinstance(value, np.ndarray):
        if value.ndim > 1:
            raise ValueError(f"The outcome {code} gives several columns where one is expected.")
        column, values = read_column(code, value), np.full(len(known), np.nan)
    else:
        kind = "category" if value.is_declared else "text"
        column, values = Column(code, value.codes, kind, value.levels), np.full(len(known), -1)
    values[known] = column.values
    return column._replace(values=values)


def _check_agreement(given: Column, written: Column) -> None:
    masks = [
        np.zeros(len(given.values), bool) if (m := c.missing()) is None else m
        for c in (given, written)
    ]
    known = ~masks[0]
    if (masks[0] != masks[1]).any() or not np.array_equal(
        given.take(known).labels(), written.take(known).labels()
    ):
        raise ValueError(
            f"y differs from {written.name!r}, the formula's outcome in X. Pass only one of them."
        )


def encode_outcome(y: Column, classes: Array | None) -> tuple[Array, Array | None]:
    """Return the outcome as numbers, zero where missing, and the mask of observed rows."""
    missing = y.missing()
    if classes is None or y.values.ndim > 1:
        if y.levels and len(y.values):
            raise not_a_number(y.name, y.levels)
        values = y.values.astype(float, copy=False)
    else:
        labels = classes.tolist()
        levels = [*map(composed, y.levels or ())]
        keys = [[*levels, key].index(key) for key in map(composed, labels)] if levels else labels
        is_known = (is_second := y.values == keys[1]) | (y.values == keys[0])
        values = is_second.astype(float)
        for code, key in enumerate(keys[2:], 2):
            is_known |= (is_class := y.values == key)
            values[is_class] = code
        if not (is_known if missing is None else is_known | missing).all():
            label = observed(y.take(~is_known)).labels().tolist()[0]
            raise ValueError(f"The outcome {y.name!r} holds {label!r}; the classes are {labels}.")
    if missing is None:
        return values, None
    return np.where(missing, 0.0, values.T).T, ~missing
