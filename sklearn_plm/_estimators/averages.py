"""The mean prediction over some rows, with some of their columns set."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import compress
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from sklearn_plm._data.chunks import (
    SKIPPING,
    Chunk,
    Request,
    check_weights,
    missing_covariates,
    read_chunks,
    split,
)
from sklearn_plm._data.encoder import Encoder, columns_of
from sklearn_plm._data.filling import filled
from sklearn_plm._estimators.settings import (
    as_written,
    column_named,
    encode,
    read_settings,
    read_values,
)
from sklearn_plm._estimators.state import FittedState, far_outside, warn_of_extrapolation
from sklearn_plm._formula.factors import Factor
from sklearn_plm._inference.fit import Fit
from sklearn_plm._inference.means import Averager, Contribution
from sklearn_plm._numerics.options import check_option
from sklearn_plm._numerics.partitions import InMemory, Partitions
from sklearn_plm._reports.comparisons import SCALES, Comparer, Quantities
from sklearn_plm._tables.columns import Column
from sklearn_plm._tables.table import Table
from sklearn_plm._tables.text import check_labels
from sklearn_plm._terms.part import Part
from sklearn_plm._typing import Array

# Takes `by`; gives the rows to average over, and the names of the columns that split them.
Reader = Callable[[Any], tuple[Partitions[Chunk], list[str]]]

MOST_SUBGROUPS = 1000
_MOST_GRADIENT_ENTRIES = 50_000_000


@dataclass(frozen=True)
class Subtotals:
    """By subgroup: its weight, the totals of `Averager.means`, and its place among the levels."""

    found: dict[tuple[Any, ...], tuple[float, Array, tuple[Any, ...]]]

    def __add__(self, other: Subtotals) -> Subtotals:
        found = dict(self.found)
        for labels, (weight, totals, place) in other.found.items():
            before = found.get(labels, (0.0, 0.0))
            found[labels] = before[0] + weight, before[1] + totals, place
        _check_subgroups(len(found))
        return Subtotals(found)


@dataclass(frozen=True)
class Scenarios:
    """Settings of some columns, one in each row of `columns`, and the terms that they move.

    Attributes
    ----------
    fixed : dict
        The features that follow from the settings alone.
    still, uniform, varying : Part
        As in `Averager.means`.
    """

    state: FittedState
    columns: Mapping[str, Column]
    count: int
    fixed: dict[str, Array]
    still: Part
    uniform: Part
    varying: Part

    @classmethod
    def of(cls, state: FittedState, values: Mapping[str, Column]) -> Scenarios:
        """Take every combination of the columns' `values`; the last varies fastest."""
        sizes, layout = [len(column.values) for column in values.values()], state.fit.layout
        _check_size(state.fit, count := prod(sizes))
        places = np.indices(sizes).reshape(len(sizes), count)
        columns = {name: values[name].take(own) for name, own in zip(values, places, strict=True)}
        factors = _settable(state.encoder)
        for name in (columns.keys() & state.encoder.columns) - set(columns_of(factors)):
            raise ValueError(
                f"{name!r} gives the levels of a random term, and each row keeps its own effect. "
                f"Use random_effects({name!r}), or by={name!r}."
            )
        moved = {f.key for f in factors if columns.keys() & f.columns}
        fixed = {f.key for f in factors if columns.keys() >= set(f.columns)}
        return cls(
            state,
            columns,
            count,
            encode(state.encoder, fixed, columns),
            Part.where(layout, moved.isdisjoint, with_intercept=True),
            Part.where(layout, fixed.issuperset),
            Part.where(layout, lambda keys: bool(keys & moved and keys - fixed)),
        )

    def means(
        self, rows: Partitions[Chunk], by: Sequence[str] = ()
    ) -> tuple[list[tuple[Any, ...]], Quantities]:
        """Return the subgroups' labels, and the mean for each subgroup and then each setting."""
        fit = self.state.fit
        subtotals, far = rows.sum(self._totals, by)
        if not subtotals.found:
            raise no_rows()
        if far:
            warn_of_extrapolation(list(dict.fromkeys(far)))
        labels = sorted(subtotals.found, key=lambda own: subtotals.found[own][2])
        means = np.vstack(
            [totals / weight for weight, totals, _ in map(subtotals.found.__getitem__, labels)]
        )
        is_infinite = np.full(self.count, holds_infinite(fit, self.varying))
        for term in self.uniform.layout.linear if fit.is_infinite.any() else ():
            own = np.isin(term.names, list(compress(fit.terms, fit.is_infinite)))
            is_infinite |= np.array(term.columns(self.fixed))[own].any(0)
        return labels, Quantities(means[:, 0], means[:, 1:], np.tile(is_infinite, len(labels)))

    def _totals(self, chunk: Chunk, by: Sequence[str]) -> tuple[Subtotals, list[str]]:
        if not chunk.size:
            return Subtotals({}), []
        fit, encoder, size = self.state.fit, self.state.encoder, chunk.size
        groups, labels, places = _subgroups([chunk.columns[name] for name in by])
        _check_size(fit, self.count * len(labels))
        moved = {f.key for f in _settable(encoder) if self.columns.keys() & f.columns}
        features = encode(encoder, (self.still.keys | self.varying.keys) - moved, chunk.columns)

        def varying() -> Iterator[Contribution]:
            for setting in range(self.count):
                index = np.full(size, setting)
                columns = {name: column.take(index) for name, column in self.columns.items()}
                own = {key: values[index] for key, values in self.fixed.items()}
                own |= encode(encoder, moved - own.keys(), {**chunk.columns, **columns})
                yield Contribution.of(fit, self.varying, features | own, size)

        averager = Averager(fit, size, chunk.weights, groups)
        totals = averager.means(
            Contribution.of(fit, self.still, features, size),
            Contribution.of(fit, self.uniform, self.fixed, self.count),
            varying() if self.varying.keys else None,
        )
        weights = averager.sums(averager.weigh(np.ones((1, size))))[:, 0]
        known = dict.fromkeys(moved, np.empty(0)) | features | self.fixed
        far = [name for basis in fit.layout.smooths for name in far_outside(basis, known)]
        parts = zip(weights, totals, places, strict=True)
        return Subtotals(dict(zip(labels, parts, strict=True))), far


def _settable(encoder: Encoder) -> list[Factor]:
    """Return all factors but the levels of random terms, whose errors no gradient carries."""
    return [factor for factor in encoder.factors if factor.role != "level"]


def adjusted_means(
    state: FittedState, read: Reader, at: Any, by: Any, confidence_level: float
) -> pd.DataFrame:
    """Return the table of the method of that name."""
    scenarios = Scenarios.of(state, read_settings(state.encoder, at, "at"))
    rows, names = read(by)
    labels, means = scenarios.means(rows, names)
    index = _index(names, labels, list(scenarios.columns.values()))
    table = Comparer(state.fit, state.facts, confidence_level).means(index.tolist(), means)
    return pd.DataFrame(table[:, [0, 1, 4, 5]], index, ["mean", "se", "lower", "upper"])


def compare(
    state: FittedState,
    read: Reader,
    feature: Any,
    values: Any,
    scale: str,
    by: Any,
    confidence_level: float,
) -> pd.DataFrame:
    """Return the table of the method of that name."""
    check_option("scale", scale, SCALES)
    name = column_named(state.encoder, feature, "column")
    if values is None and (values := natural_values(state, name)) is None:
        raise ValueError(
            f"{name!r} is neither a factor nor two-valued, so say which of its values to compare, "
            "as in values=[50, 60]. marginal_effects gives its average slope."
        )
    column = read_values(state.encoder, name, values, "values")
    if len(written := as_written(column)) < 2 or written.has_duplicates:
        raise ValueError(f"values needs two or more different values of {name!r}; got {values!r}.")
    rows, names = read(by)
    labels, means = Scenarios.of(state, {name: column}).means(rows, names)

    places = np.arange(len(means.values)).reshape(len(labels), -1)
    others, bases = places[:, 1:], np.broadcast_to(places[:, :1], places[:, 1:].shape)
    comparer = Comparer(state.fit, state.facts, confidence_level)
    index = _index(names, labels, [column.take(slice(1, None))])
    pair = means.take(others.ravel()), means.take(bases.ravel())
    table = comparer.comparisons(index.tolist(), *pair, scale)[:, [0, 1, 4, 5, 3]]
    columns = ["estimate", "se", "lower", "upper", "pvalue"]
    if names:
        pairs = zip(map(means.take, others.T), map(means.take, bases.T), strict=True)
        pvalues = [comparer.heterogeneity(*pair, scale) for pair in pairs]
        table, columns = np.c_[table, pvalues * len(labels)], [*columns, "interaction_pvalue"]
    against = f"{scale.replace('_', ' ')} against {name} = {written[0]}"
    return pd.DataFrame(table, index, pd.Index(columns, name=against))


def natural_values(state: FittedState, name: str) -> tuple[Any, ...] | None:
    """Return a column's levels, or its two values if it had only two."""
    encoder = state.encoder
    if factor := encoder.categorical_factor(name):
        return factor.levels
    if name in state.digests and not state.digests[name].limits:
        declared = [f.declared[name][0] for f in encoder.factors if name in f.declared]
        seen = state.digests[name].totals
        return tuple(filter(seen.__contains__, declared[0]) if declared else sorted(seen))
    return state.pairs.get(name)


def holds_infinite(fit: Fit, part: Part) -> bool:
    """Whether some coefficient of the `part` has no finite estimate."""
    infinite = {*compress(fit.terms, fit.is_infinite), *fit.separating * (not fit.is_bias_reduced)}
    return not infinite.isdisjoint(part.layout.names + part.layout.curve_labels)


def read_rows(
    state: FittedState,
    X: Any,
    sample_weight: Any,
    complete: Callable[[Table, list[str]], Iterable[Table] | None],
    by: Any,
) -> tuple[Partitions[Chunk], list[str]]:
    """Do the work of a `Reader`. If `complete` gives tables for `X`, take all their rows."""
    table = state.encoder.align(X, state.facts.estimator)
    listed = [] if by is None else by if isinstance(by, list | tuple) else [by]
    if any(map(np.ndim, listed)):
        raise TypeError("by takes the names of columns of X, not their values.")
    names = list(dict.fromkeys(table.name_of(feature, "by") for feature in listed))
    request = Request(tuple(dict.fromkeys([*state.encoder.columns, *names])))
    if tables := complete(table, names):
        parts = (split(each, request, sample_weight=sample_weight) for each in tables)
        chunks: Partitions[Chunk] = InMemory([chunk for part in parts for chunk in part])
    else:
        chunks = read_chunks(table, request, sample_weight=sample_weight)
    return chunks.map(filled, state.encoder.fills).map(_usable, state.facts.missing), names


def no_rows() -> ValueError:
    """Return the error for an empty average."""
    return ValueError("X has no complete row with a positive weight to average over.")


def _usable(chunk: Chunk, missing: str) -> Chunk:
    if chunk.weights is not None and not check_weights(chunk.weights).all():
        chunk = chunk.take(kept := chunk.weights > 0, int(kept.sum()))
    if not (gaps := chunk.gaps()):
        return chunk
    if missing not in SKIPPING:
        raise missing_covariates(list(gaps), missing)
    return chunk.take(kept := ~reduce(np.logical_or, gaps.values()), int(kept.sum()))


def _subgroups(columns: Sequence[Column]) -> tuple[Array | None, list[Any], list[Any]]:
    """Return the rows' codes, and each code's labels and place in their order."""
    if not columns:
        return None, [()], [()]
    codes = np.zeros(len(columns[0].values), np.intp)
    for column in columns:
        own, values = pd.factorize(column.values)
        codes = pd.factorize(codes * len(values) + own)[0] if codes.any() else own
        _check_subgroups(codes.max() + 1)
    rows = np.empty(codes.max() + 1, np.intp)
    rows[codes] = np.arange(len(codes))
    samples = [column.take(rows) for column in columns]
    labels = [as_written(each).tolist() for each in samples]
    places = [
        each.values.tolist() if each.kind == "category" else own
        for each, own in zip(samples, labels, strict=True)
    ]
    return codes, list(zip(*labels, strict=True)), list(zip(*places, strict=True))


def _check_subgroups(count: int) -> None:
    if count > MOST_SUBGROUPS:
        raise ValueError(
            f"by makes more than {MOST_SUBGROUPS:,} subgroups. Cut numbers into bands first, as "
            "with pandas.cut."
        )


def _check_size(fit: Fit, n_means: int) -> None:
    if n_means > (most := _MOST_GRADIENT_ENTRIES // len(fit.raw_coef)):
        raise ValueError(f"That asks for {n_means:,} means; the limit for this model is {most:,}.")


def _index(
    names: Sequence[str], labels: Sequence[tuple[Any, ...]], settings: Sequence[Column]
) -> pd.Index:
    """Label each subgroup's rows in turn."""
    count, levels = len(settings[0].values) if settings else 1, []
    for name, own in zip(names, zip(*labels, strict=True), strict=True):
        if all(isinstance(label, str) for label in own):
            check_labels(name, sorted(set(own)), False, may_be_numbers=True)
        levels.append(pd.Index(own, name=name, tupleize_cols=False).repeat(count))
    for column in settings:
        index = as_written(column.take(np.tile(np.arange(count), len(labels))))
        levels.append(index.rename(f"{column.name}, set to") if column.name in names else index)
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels)
    return levels[0] if levels else pd.Index(["all"])
