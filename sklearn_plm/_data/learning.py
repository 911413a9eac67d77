"""What must be learned from all the rows before any can be encoded."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sklearn_plm._data.chunks import Chunk, Counts
from sklearn_plm._data.classes import Tally, classes_of, count_events, observed
from sklearn_plm._data.digest import Digest, few_values, pair_of
from sklearn_plm._data.outcome import encode_outcome
from sklearn_plm._formula.expressions import State
from sklearn_plm._formula.factors import Factor, Labels
from sklearn_plm._numerics.partitions import CHUNK_ROWS, Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._tables.columns import Column
from sklearn_plm._tables.text import (
    check_identifiers,
    check_labels,
    composed,
    declared_order,
    fold,
    not_a_number,
)
from sklearn_plm._terms.layout import MOST_COLUMNS
from sklearn_plm._terms.spread import Spread
from sklearn_plm._typing import Array

_ONES = np.ones(CHUNK_ROWS)
_ONES.flags.writeable = False
_NO_ROWS = np.empty(0, np.intp)
_MOST_OPEN_LEVELS = 500
_SPECIAL = ("datetime", "category")


@dataclass(frozen=True)
class Learned:
    """Encoded rows, and what was learned on the way.

    Attributes
    ----------
    factors : dict of str to Factor
        By key, with their states and levels.
    contrasts : dict
        The contrast given in ``C()``, by key.
    spreads : dict of str to Spread
        For the keys that were asked for.
    kinds : dict of str to str
        The `Column.kind` of each column.
    classes : array or None
        The outcome's classes, in the order that the user declared, or else sorted.
    groups : array or None
        The label of each group's code.
    n_events : int or None
        The rows in the last class, if two classes were learned.
    digests, pairs : dict
        For the columns that were asked for, and the values of each column that has two.
    has_trials : bool
        Whether the outcome is counts of cases and controls.
    is_ordered : bool
        Whether the user declared that the classes run from low to high.
    """

    rows: Partitions[Rows]
    factors: dict[str, Factor]
    contrasts: dict[str, Any]
    spreads: dict[str, Spread]
    kinds: dict[str, str]
    outcome_name: str
    classes: Array | None
    counts: Counts
    groups: Array | None
    n_events: int | None
    digests: dict[str, Digest]
    pairs: dict[str, tuple[Any, ...]]
    has_trials: bool = False
    is_ordered: bool = False

    @property
    def n_groups(self) -> int:
        """The number of groups; zero for independent rows."""
        return 0 if self.groups is None else len(self.groups)


class _Evaluated(NamedTuple):
    chunk: Chunk
    values: dict[str, Array | Labels]


class _Census(NamedTuple):
    """What one chunk shows.

    `values` holds a shape for numbers, and for labels each one's count. `special` has the columns
    of datetimes and categories, with no rows. `groups` has one row for each group.
    """

    n_observed: int
    outcome_name: str
    tally: Tally | None
    kinds: dict[str, str]
    special: dict[str, Column]
    values: dict[str, Any]
    spreads: dict[str, Spread]
    groups: Column | None
    digests: dict[str, Digest]
    few_values: dict[str, set[Any] | None]
    is_wide: bool


def learn(
    chunks: Partitions[Chunk],
    new: Sequence[Factor],
    known: Sequence[Factor] = (),
    *,
    spread_keys: Sequence[str] = (),
    digested: Collection[str] = (),
    classes: Array | bool = False,
    has_copies: bool = False,
    are_open: bool = False,
) -> Learned:
    """Learn the `new` factors, and encode the rows by them and the `known` ones.

    `classes` holds the outcome's classes, or is True to learn them, or False for numbers. If
    the factors `are_open`, those of the predictor keep only their common levels, and allow others.
    """
    new = [_learn_states(chunks, factor) for factor in new]
    evaluated = chunks.map(_evaluate, [*known, *new]).cached()
    found = evaluated.collect(_take_census, new, spread_keys, digested, classes is True, has_copies)
    counts = Counts(*map(sum, zip(*(own for own, _ in found), strict=True)))
    parts = [census for _, census in found if census is not None]
    if not any(part.n_observed for part in parts):
        raise _no_rows(counts, chunks.collect(lambda chunk: chunk.blank_columns))

    first, factors, contrasts = parts[0], {factor.key: factor for factor in known}, {}
    for factor in new:
        values = [part.values[factor.key] for part in parts]
        factors[factor.key] = _learn_levels(factor, values, are_open).learn_columns(first.special)
        contrasts[factor.key] = getattr(values[0], "contrast", None)
    labels, n_events, is_ordered = _learn_classes(classes, parts)
    groups = _learn_groups([part.groups for part in parts if part.groups])
    pairs = {name: pair_of([part.few_values[name] for part in parts]) for name in first.kinds}
    return Learned(
        rows=evaluated.map(_encode, list(factors.values()), labels, groups, has_copies).cached(),
        factors=factors,
        contrasts=contrasts,
        spreads={key: Spread.merge([part.spreads[key] for part in parts]) for key in spread_keys},
        kinds=first.kinds,
        outcome_name=first.outcome_name,
        classes=labels,
        counts=counts,
        groups=groups,
        n_events=n_events,
        digests={name: Digest.merge([part.digests[name] for part in parts]) for name in digested},
        pairs={name: pair for name, pair in pairs.items() if pair},
        has_trials=labels is not None and first.is_wide,
        is_ordered=is_ordered,
    )


def _learn_classes(
    classes: Array | bool, parts: Sequence[_Census]
) -> tuple[Array | None, int | None, bool]:
    """Return `Learned.classes`, `n_events` and `is_ordered`."""
    if classes is not True:
        return None if classes is False else classes, None, False
    if parts[0].is_wide:  # counts of the two classes
        return np.arange(2), None, False
    tallies = [part.tally for part in parts if part.tally and part.n_observed]
    labels = classes_of(parts[0].outcome_name, tallies)
    n_events = count_events(tallies, labels[-1]) if len(labels) == 2 else None
    return labels, n_events, all(tally.is_ordered for tally in tallies)


def _no_rows(counts: Counts, blank_columns: list[tuple[str, ...]]) -> ValueError:
    if counts.zero_weight == counts.given > 0:
        return ValueError("sample_weight is zero for every row; some weights must be positive.")
    for name in blank_columns[0]:
        if all(name in names for names in blank_columns):
            return ValueError(f"{name!r} is missing (NaN) in every row, so no row is left to fit.")
    return ValueError(
        f"No row has an observed outcome to fit. Of {counts.given} rows, {counts.incomplete} lack "
        f"a covariate and {counts.missing_outcome} more have NaN for the outcome."
    )


def _learn_states(chunks: Partitions[Chunk], factor: Factor) -> Factor:
    for _ in factor.expression.transforms if factor.code else ():
        state = chunks.fold(partial(_memorise, factor), State())
        finished = factor.expression.finish((*factor.states, state))
        factor = replace(factor, states=(*factor.states, finished))
    return factor


def _memorise(factor: Factor, chunk: Chunk, state: State) -> State:
    if not chunk.size:
        return state
    return factor.expression.memorise(chunk.columns, (*factor.states, state), factor.namespace)


def _evaluate(chunk: Chunk, factors: Sequence[Factor]) -> _Evaluated:
    values = {factor.key: factor.evaluate(chunk.columns) for factor in factors if chunk.size}
    return _Evaluated(chunk, values)


def _take_census(
    evaluated: _Evaluated,
    factors: Sequence[Factor],
    spread_keys: Sequence[str],
    digested: Collection[str],
    has_classes: bool,
    has_copies: bool,
) -> tuple[Counts, _Census | None]:
    chunk, values = evaluated
    assert chunk.y is not None
    if not chunk.size:
        return chunk.counts, None
    described: dict[str, Any] = {}
    for factor in factors:
        value = values[factor.key]
        if not (factor.is_plain or factor.is_row_by_row(chunk.columns, value)):
            raise ValueError(
                f"{factor.name} gives a row a value that depends on the other rows, so new rows "
                "would be coded differently. Use center() or standardize(), or add a column to X."
            )
        if isinstance(value, Labels):
            counts = np.bincount(value.codes, chunk.weights if has_copies else None)
            described[factor.key] = value._replace(codes=counts)
        else:
            described[factor.key] = value.shape[1:]
    y, weights = observed(chunk.y), _ONES[: chunk.size] if chunk.weights is None else chunk.weights
    labelled = {f.columns[0] for f in factors if isinstance(values[f.key], Labels) and f.is_plain}
    return chunk.counts, _Census(
        len(y.values),
        chunk.y.name,
        Tally.of(y) if has_classes and y.values.ndim == 1 else None,
        {name: column.kind for name, column in chunk.columns.items()},
        {name: c.take(_NO_ROWS) for name, c in chunk.columns.items() if c.kind in _SPECIAL},
        described,
        {key: Spread.of(values[key]) for key in spread_keys},  # type: ignore[arg-type]
        chunk.groups and chunk.groups._replace(values=pd.unique(chunk.groups.values)),
        {name: Digest.of(chunk.columns[name], weights, name in labelled) for name in digested},
        {name: few_values(column) for name, column in chunk.columns.items()},
        y.values.ndim > 1,
    )


def _learn_levels(factor: Factor, parts: list[Any], are_open: bool) -> Factor:
    labelled = [part for part in parts if isinstance(part, Labels)]
    if not labelled:
        return replace(factor, shape=parts[0]) if parts[0] else factor
    used: Counter[Any] = Counter()
    for part in labelled:
        used.update({composed(part.levels[at]): n for at, n in enumerate(part.codes.tolist()) if n})
    if len(labelled) < len(parts):
        raise not_a_number(factor.name, list(used))
    first = labelled[0]
    if factor.role != "level":
        check_labels(factor.name, sorted(used, key=str), first.is_declared, first.is_categorised)
    elif not first.is_declared:
        check_identifiers(factor.name, sorted(each for each in used if isinstance(each, str)))
    if first.is_declared:
        levels = declared_order([part.levels for part in labelled])
        if first.contrast is None:  # a level with no rows cannot be the reference
            levels.sort(key=lambda level: level not in used)
    else:
        levels = sorted(used)
    if are_open and factor.role in ("term", "column"):
        # A single row says too little of its level, so it joins those that are never seen.
        least = max([1, *sorted(used.values(), reverse=True)[_MOST_OPEN_LEVELS:][:1]])
        kept = {fold(str(level)) for level in levels if used[level] > least}
        levels = [level for level in levels if fold(str(level)) in kept]
        return replace(factor, levels=tuple(levels), is_open=True)
    if len(levels) > MOST_COLUMNS and factor.role not in ("covariate", "level"):
        raise ValueError(
            f"{factor.name} has {len(levels):,} levels; the limit is {MOST_COLUMNS:,} columns."
        )
    return replace(factor, levels=tuple(levels))


def _learn_groups(parts: list[Column]) -> Array | None:
    if not parts:
        return None
    groups = np.unique(np.concatenate([_identifiers(part) for part in parts]))
    if parts[0].kind == "text":
        check_identifiers("groups", groups.tolist())
    if len(groups) < 2:
        raise ValueError("groups holds a single group; cluster-robust errors need several.")
    return groups


def _identifiers(groups: Column) -> Array:
    """Return labels that can be sorted, and that agree between chunks."""
    if groups.levels is None:
        return groups.labels()
    levels = [groups.levels[code] for code in groups.values.tolist()]
    return np.fromiter((composed(str(level)) for level in levels), object, len(levels))


def _encode(
    evaluated: _Evaluated,
    factors: Sequence[Factor],
    classes: Array | None,
    groups: Array | None,
    has_copies: bool,
) -> Rows:
    chunk, values = evaluated
    assert chunk.y is not None
    y, is_observed = encode_outcome(chunk.y, classes)
    codes = None
    if groups is not None and chunk.groups is not None:
        codes, present = pd.factorize(chunk.groups.values)
        labels = _identifiers(chunk.groups._replace(values=present)).astype(groups.dtype)
        codes = groups.searchsorted(labels)[codes]
    return Rows(
        {f.key: f.encode(values[f.key]) if chunk.size else f.empty() for f in factors},
        y,
        _ONES[: chunk.size] if chunk.weights is None else chunk.weights,
        np.ones(chunk.size, bool) if is_observed is None else is_observed,
        chunk.weights if has_copies else None,
        codes,
    )
