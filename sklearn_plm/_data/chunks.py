"""The columns that a model uses, cut into chunks, and the choice of the rows to keep."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from sklearn_plm._data.outcome import read_outcome
from sklearn_plm._numerics.partitions import CHUNK_ROWS, InMemory, Partitions
from sklearn_plm._tables.columns import Column, read_vector
from sklearn_plm._tables.table import Table, check_index, is_dask
from sklearn_plm._typing import Array

MISSING_OPTIONS = ("raise", "drop", "ipw", "aipw", "impute", "multiple", "indicator")
# Multiple imputation fills a table in before it is read. Elsewhere it skips rows with gaps.
SKIPPING = ("drop", "multiple")


class Counts(NamedTuple):
    """How many rows were given, and why some took no part or had no outcome."""

    given: int = 0
    zero_weight: int = 0
    incomplete: int = 0
    missing_outcome: int = 0


@dataclass(frozen=True)
class Chunk:
    """Some rows of the user's data. If `is_finite`, no covariate is missing or infinite.

    `counts` and `blank_columns`, which had no value at all, tell why `usable_rows` left rows out.
    """

    columns: dict[str, Column]
    size: int
    y: Column | None = None
    weights: Array | None = None
    groups: Column | None = None
    is_finite: bool = False
    counts: Counts = Counts()  # noqa: RUF009
    blank_columns: tuple[str, ...] = ()

    def take(self, index: slice | Array, size: int) -> Chunk:
        """Return `size` of the rows."""
        return Chunk(
            {name: column.take(index) for name, column in self.columns.items()},
            size,
            self.y and self.y.take(index),
            None if self.weights is None else self.weights[index],
            self.groups and self.groups.take(index),
            self.is_finite,
        )

    def gaps(self) -> dict[str, Array]:
        """Return a mask for each covariate with missing values, and refuse infinite ones."""
        if self.is_finite:
            return {}
        gaps = {name: _gaps(column) for name, column in self.columns.items()}
        return {name: mask for name, mask in gaps.items() if mask is not None}


@dataclass(frozen=True, kw_only=True)
class Completed(Table):
    """A table in which some `columns`, and the outcome `y`, have had their gaps filled."""

    columns: Mapping[str, Column]
    y: Column | None

    @classmethod
    def of(cls, table: Table, columns: Mapping[str, Column], y: Column | None) -> Completed:
        """Lay them over `table`."""
        return cls(table.data, table.names, table.is_named, table.namespace, columns=columns, y=y)

    def column(self, name: str) -> Column:
        return self.columns.get(name) or super().column(name)


class Request(NamedTuple):
    """The columns to read; whether there is an outcome; and its code, if a formula has it.

    `outcome_in_parts` is that code as it runs on one partition of a table. `outcome_form` is
    as in `read_outcome`.
    """

    columns: Sequence[str]
    has_outcome: bool = False
    outcome_code: str | None = None
    outcome_in_parts: str | None = None
    outcome_form: str | None = None


def read_chunks(
    table: Table,
    request: Request,
    y: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
) -> Partitions[Chunk]:
    """Read the data that `request` names. A Dask collection is read on the workers."""
    if is_dask(table.data):
        from sklearn_plm._data.dask_input import partitions_of

        vectors = {"y": y, "sample_weight": sample_weight, "groups": groups}
        return partitions_of(table, split, request, vectors)
    return InMemory(split(table, request, y, sample_weight, groups, n_jobs), n_jobs)


def split(
    table: Table,
    request: Request,
    y: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
) -> list[Chunk]:
    """Read a table that is in memory."""
    check_index(X=table.data, y=y, sample_weight=sample_weight, groups=groups)
    size = table.n_rows
    codes = request.outcome_code, request.outcome_in_parts, request.outcome_form
    columns, outcome = {name: table.column(name) for name in request.columns}, None
    if request.has_outcome:
        outcome = table.y if isinstance(table, Completed) else read_outcome(table, y, *codes)
    whole = Chunk(
        columns,
        size,
        outcome,
        None if sample_weight is None else read_weights(sample_weight, size),
        None if groups is None else read_vector("groups", groups, size),
        table.is_finite(n_jobs),
    )
    if size <= CHUNK_ROWS:
        return [whole]
    starts = range(0, size, CHUNK_ROWS)
    return [whole.take(slice(at, at + CHUNK_ROWS), min(CHUNK_ROWS, size - at)) for at in starts]


def read_weights(sample_weight: Any, n_rows: int) -> Array:
    """Return the weights as numbers, one for each row."""
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    column = read_vector("sample_weight", sample_weight, n_rows)
    if column.kind not in ("number", "integer", "boolean"):
        raise ValueError(f"sample_weight must hold numbers, not {column.kind} values.")
    return column.values.astype(float, copy=False)


def check_weights(weights: Array) -> Array:
    """Return `weights`, unless one is negative or not finite."""
    if not (valid := (weights >= 0) & (weights < np.inf)).all():
        raise ValueError(
            f"sample_weight must be finite and not negative; got {weights[~valid][0]}."
        )
    return weights


def _gaps(column: Column) -> Array | None:
    if column.values.dtype.kind == "f":
        if np.isfinite(column.values).all():
            return None
        if np.isinf(column.values).any():
            raise ValueError(f"{column.name!r} contains infinity.")
    return column.missing()


def usable_rows(chunk: Chunk, missing: str) -> Chunk:
    """Leave out rows of weight zero, and deal with gaps as the option `missing` says."""
    counts = Counts(given=chunk.size)
    if chunk.weights is not None and not (keep := chunk.weights != 0).all():
        chunk = chunk.take(keep, int(keep.sum()))
        counts = counts._replace(zero_weight=counts.given - chunk.size)

    y = chunk.y
    assert y is not None
    gaps, no_outcome = chunk.gaps(), _gaps(y)
    if gaps or no_outcome is not None:
        none = np.zeros(chunk.size, bool)
        no_outcome = none if no_outcome is None else no_outcome
        incomplete = reduce(np.logical_or, gaps.values(), none)
        blank = none
        if len(gaps) == len(chunk.columns):
            blank = reduce(np.logical_and, gaps.values(), no_outcome) & incomplete
        _refuse_gaps(y.name, missing, gaps, no_outcome, blank)
        keep = ~(incomplete | no_outcome) if missing in (*SKIPPING, "indicator") else ~incomplete
        counts = counts._replace(
            incomplete=int(incomplete.sum()), missing_outcome=int((no_outcome & ~incomplete).sum())
        )
        chunk = chunk if keep.all() else chunk.take(keep, int(keep.sum()))
    else:
        chunk = replace(chunk, y=y._replace(is_complete=True))

    if chunk.weights is not None:
        check_weights(chunk.weights)
    if chunk.groups is not None and chunk.groups.missing() is not None:
        raise ValueError("groups has missing values. Give every row a group.")
    blank_columns = tuple(name for name, mask in gaps.items() if mask.all())
    return replace(chunk, counts=counts, blank_columns=blank_columns)


def _refuse_gaps(
    outcome: str, missing: str, gaps: dict[str, Array], no_outcome: Array, blank: Array
) -> None:
    if missing in SKIPPING:
        return
    if missing == "raise" and blank.any():
        raise ValueError(
            "X has wholly empty rows, with NaN in every column that the model uses. Remove them, "
            'for example with dropna(how="all"), or pass missing="drop".'
        )
    if names := [name for name, mask in gaps.items() if (mask & ~blank).any()]:
        raise missing_covariates(names, missing)
    if missing == "raise":
        raise ValueError(
            f'The outcome {outcome!r} has missing values (NaN). Choose missing="drop", "ipw", '
            '"aipw", "impute" or "multiple". To cross-validate with missing outcomes, also use '
            "MissingStratifiedKFold and observed_scorer from sklearn_plm.model_selection."
        )


def missing_covariates(names: Sequence[str], missing: str) -> ValueError:
    """Return the error for gaps in the columns `names`."""
    if missing == "indicator":
        return ValueError(
            f"X has missing values (NaN) in {', '.join(map(repr, names))}. "
            'missing="indicator" fills in only the columns of linear terms and smooths.'
        )
    scope = "" if missing == "raise" else f'missing="{missing}" deals with outcomes alone. '
    return ValueError(
        f"X has missing values (NaN) in {', '.join(map(repr, names))}. {scope}"
        'Fill them in, remove those rows, or pass missing="drop", "multiple" or "indicator".'
    )
