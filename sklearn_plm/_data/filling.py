"""Gaps filled with a typical value, and marked, for ``missing="indicator"``."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sklearn_plm._data.chunks import Chunk
from sklearn_plm._tables.columns import Column
from sklearn_plm._tables.text import composed, not_a_number


class Fill(NamedTuple):
    """The `value` for a column's gaps, with that column's `kind` and `zone`.

    The kind is None if the fit saw no value at all. The column then counts as missing throughout.
    """

    value: Any
    kind: str | None
    zone: Any = None

    def applied(self, column: Column) -> Column:
        """Return the column with no gaps, and a mask of where they were."""
        name, size = column.name, len(column.values)
        if self.kind is None:
            return Column(name, np.zeros(size), "number")
        if (gaps := column.missing()) is None:
            return column
        has_labels = self.kind in ("text", "category")
        if gaps.all():  # such a column shows no type of its own
            blank, levels = (np.zeros(size, np.intp), ()) if has_labels else (np.zeros(size), None)
            is_declared = column.kind == self.kind == "category"
            column = (
                column if is_declared else Column(name, blank, self.kind, levels, zone=self.zone)
            )
        if column.levels is None and isinstance(self.value, str):
            raise ValueError(
                f"{name!r} held text such as {self.value!r} in fit, but holds numbers."
            )
        if column.levels is None:
            values = column.values if column.exact is None else column.exact
            return column._replace(values=np.where(gaps, self.value, values), exact=None, gaps=gaps)
        if not has_labels and column.kind == "text":
            raise not_a_number(name, column.levels)
        levels = tuple(dict.fromkeys([*map(composed, column.levels), self.value]))
        codes = np.where(gaps, np.intp(levels.index(self.value)), column.values)
        return column._replace(values=codes, levels=levels, gaps=gaps)


def filled(chunk: Chunk, fills: Mapping[str, Fill]) -> Chunk:
    """Fill in those of the chunk's columns that have `fills`."""
    if not fills:
        return chunk
    columns = {n: fills[n].applied(c) if n in fills else c for n, c in chunk.columns.items()}
    return replace(chunk, columns=columns)
