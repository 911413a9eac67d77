"""Finding the classes of an outcome, from a tally of each chunk."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sklearn_plm._tables.columns import Column
from sklearn_plm._tables.text import check_labels, composed, declared_order
from sklearn_plm._typing import Array

_MOST_LABELS_SHOWN, _MOST_LABELS = 6, 100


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
    return y._replace(values=values[: None if y.levels else _MOST_LABELS + 1]).labels()


class Tally(NamedTuple):
    """One chunk's observed outcomes: their `distinct_labels`, and the rows with the last one.

    `declared` holds the levels in order, if the user declared them, and `is_ordered` says whether
    they were declared to run from low to high.
    """

    labels: Array
    n_rows: int
    n_last: int
    declared: tuple[Any, ...] | None
    is_ordered: bool

    @classmethod
    def of(cls, y: Column) -> Tally:
        """Count outcomes, none of them missing."""
        n_last = np.count_nonzero(y.values == y.values.max()) if len(y.values) else 0
        declared = y.levels if y.kind == "category" else None
        return cls(distinct_labels(y), len(y.values), int(n_last), declared, y.is_ordered)


def count_events(tallies: Sequence[Tally], event: Any) -> int:
    """Return the number of rows in the class `event`, of two."""
    return sum(
        each.n_last if composed(each.labels[-1]) == composed(event) else each.n_rows - each.n_last
        for each in tallies
    )


def classes_of(name: str, tallies: Sequence[Tally]) -> Array:
    """Return the classes, in the order that the user declared, or else sorted."""
    labels = tallies[0].labels
    if labels.dtype == object:
        spellings = {composed(label): label for each in tallies for label in each.labels}
        declared = [each.declared for each in tallies if each.declared]
        order = declared_order(declared) if declared else sorted(spellings)
        listed = [spellings[label] for label in order if label in spellings]
        check_labels(name, listed, bool(declared), may_be_numbers=True)
        labels = np.array(listed, object if isinstance(listed[0], str) else None)
    elif len(tallies) > 1:
        labels = np.unique(np.concatenate([each.labels for each in tallies]))
    is_continuous = labels.dtype.kind == "f" and (labels % 1).any()
    if 2 <= len(labels) <= _MOST_LABELS and not is_continuous:
        return labels
    shown = ", ".join(map(repr, labels[:_MOST_LABELS_SHOWN].tolist()))
    shown += ", ..." * (len(labels) > _MOST_LABELS_SHOWN)
    if len(labels) == 1:
        raise ValueError(f"The outcome {name!r} has one class only, {shown}; two are needed.")
    if is_continuous:
        raise ValueError(f"Unknown label type: continuous. The outcome {name!r} holds {shown}.")
    raise ValueError(f"The outcome {name!r} has over {_MOST_LABELS} classes: {shown}.")
