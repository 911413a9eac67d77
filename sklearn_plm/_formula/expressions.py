"""Evaluation of the Python expressions in a formula, on columns alone."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy.builtins

from sklearn_plm._tables.columns import TIMES, Column, restore
from sklearn_plm._tables.text import composed, not_a_number

State = dict[str, Any]
Columns = Mapping[str, Column]
Namespace = Mapping[str, Any]


class Categorised(NamedTuple):
    """What ``C(data, contrast, levels)`` returns."""

    data: Any
    contrast: Any = None
    levels: Sequence[Any] | None = None


# Fixed, so that a formula means the same in a worker process as where it was written.
NAMESPACE: dict[str, Any] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__ if name != "Q"},
    "C": Categorised,
    "np": np,
    "pd": pd,
}
_RESERVED = ("C", "I", "Q", "s", "offset")
# Methods, and numpy's functions, that make one number of a column.
SUMMARIES = re.compile(r"\.(nan)?(mean|average|median|quantile|percentile|std|var|min|max|sum)\(")


def check_namespace(namespace: Any) -> None:
    """Refuse a namespace that a formula could not use, or that could not be cloned."""
    if not isinstance(namespace, Mapping):
        raise ValueError(f"namespace must be a dict or None; got {namespace!r}.")
    for name, value in namespace.items():
        if not (isinstance(name, str) and name.isidentifier()) or name in _RESERVED:
            raise ValueError(f"namespace holds {name!r}, which a formula cannot use as a name.")
        if isinstance(value, ModuleType):
            raise ValueError(
                f"namespace holds the module {name!r}, which cannot be cloned or pickled. List "
                "the functions that you need from it. np and pd are there already."
            )


@dataclass(frozen=True)
class Expression:
    """Compiled code that reads ``_columns`` and calls ``_transforms``.

    Attributes
    ----------
    defined : tuple of str
        The names that it takes from the user's namespace.
    transforms : tuple of (type, code)
        Each stateful transform, such as ``center``, innermost first, with the code that feeds
        it one chunk.
    is_column, only_categorises : bool
        Whether the expression is a column as it stands, or ``C()`` of one.
    needs_series : bool
        Whether it could tell a Series from an array, on which arithmetic starts far sooner.
    needs_times : bool
        Whether it takes dates and durations as such, rather than as days.
    keeps_integers : bool
        Whether it only compares or groups integers, so that none can overflow.
    """

    source: str
    code: CodeType
    columns: tuple[str, ...]
    defined: tuple[str, ...]
    transforms: tuple[tuple[type, CodeType], ...]
    is_column: bool
    only_categorises: bool
    needs_series: bool
    needs_times: bool
    keeps_integers: bool

    def evaluate(self, columns: Columns, states: Sequence[State], namespace: Namespace) -> Any:
        """Return the value, given what each transform has learned."""
        return self._run(self.code, columns, self._transforms(states), namespace)

    def memorise(self, columns: Columns, states: Sequence[State], namespace: Namespace) -> State:
        """Show a chunk to the last transform in `states`, and return its new state."""
        transforms = self._transforms(states)
        self._run(self.transforms[len(states) - 1][1], columns, transforms, namespace)
        return vars(transforms[-1])

    def finish(self, states: Sequence[State]) -> State:
        """Return the final state of the last transform in `states`."""
        transform = self._transforms(states)[-1]
        try:
            transform.memorize_finish()
        except ValueError as error:
            raise ValueError(f"Cannot evaluate {self.source}: {error}") from None
        return vars(transform)

    def _transforms(self, states: Sequence[State]) -> list[Any]:
        # patsy's transforms refuse to be pickled, so only their attributes are kept.
        transforms = [kind() for kind, _ in self.transforms[: len(states)]]
        for transform, state in zip(transforms, states, strict=True):
            vars(transform).update(state)
        return transforms

    def _run(
        self, code: CodeType, columns: Columns, transforms: list[Any], namespace: Namespace
    ) -> Any:
        values = {name: self._operand(columns[name]) for name in self.columns}
        known = {**NAMESPACE, **namespace, "_columns": values, "_transforms": transforms}
        try:
            with np.errstate(all="ignore"):  # the caller names the value that is not finite
                return eval(code, known)
        except Exception as error:
            raise self._explained(error, [columns[name] for name in self.columns]) from None

    def _explained(self, error: Exception, sources: list[Column]) -> ValueError:
        message = f"Cannot evaluate {self.source}: {error}"
        for column in sources:
            if column.kind == "text" and ".dt accessor" in message:
                return ValueError(f"{message}. Convert {column.name!r} with pandas.to_datetime.")
            if isinstance(error, TypeError) and column.levels:
                if column.kind == "category" and "compar" in message:
                    return ValueError(
                        f"{message}. To compare {column.name!r} with one of its levels, "
                        f"{list(column.levels[:12])}, its categories must be ordered."
                    )
                return not_a_number(column.name, column.levels)
        return ValueError(message)

    def _operand(self, column: Column) -> Any:
        """Return a copy of the values, because code may write to its input."""
        if self.only_categorises:
            return column
        if column.kind in TIMES and self.needs_times:
            times = pd.Series(restore(column.values, column.kind))
            if column.zone is None:
                return times
            return times.dt.tz_localize("UTC").dt.tz_convert(column.zone)
        if column.levels is not None:
            levels = tuple(map(composed, column.levels))
            if column.kind == "category":
                dtype = pd.CategoricalDtype(levels, column.is_ordered)
                values = pd.Categorical.from_codes(column.values.copy(), dtype=dtype)
            else:
                values = column._replace(levels=levels).labels()
        elif column.values.dtype.kind in "iu" and self.keeps_integers:
            values = column.values.astype(np.uint64 if column.values.dtype == "u8" else np.int64)
        else:
            values = column.values.astype(bool if column.kind == "boolean" else float)
        return pd.Series(values, name=column.name, copy=False) if self.needs_series else values
