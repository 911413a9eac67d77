"""Average effects of the covariates on the outcome's scale."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sklearn_plm._data.chunks import Chunk
from sklearn_plm._data.encoder import columns_of
from sklearn_plm._estimators.averages import (
    Reader,
    Scenarios,
    holds_infinite,
    natural_values,
    no_rows,
)
from sklearn_plm._estimators.settings import encode, read_values
from sklearn_plm._estimators.state import FittedState
from sklearn_plm._formula.derivatives import derivative
from sklearn_plm._formula.factors import Factor
from sklearn_plm._inference.means import Averager
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._reports.comparisons import Comparer, Quantities
from sklearn_plm._terms.part import Part
from sklearn_plm._typing import Array


def marginal_effects(state: FittedState, read: Reader, confidence_level: float) -> pd.DataFrame:
    """Return the table of the method of that name."""
    encoder, layout = state.encoder, state.fit.layout
    fixed = {key for term in layout.linear + layout.smooths for key in term.keys}
    modelled = [
        factor for factor in encoder.factors if factor.key in fixed and factor.role != "gaps"
    ]
    values = {name: natural_values(state, name) for name in columns_of(modelled)}
    sloped = [name for name, own in values.items() if own is None]
    numeric = columns_of(factor for factor in modelled if factor.levels is None)
    for name in sloped:
        if name not in numeric or encoder.kinds[name] in ("text", "category"):
            raise ValueError(
                f"{name!r} enters the model only through steps, so it has no slope. Use compare "
                "with two of its values, or store the expression as a column of its own."
            )

    rows = read(None)[0].cached()
    comparer = Comparer(state.fit, state.facts, confidence_level)
    slopes, found = iter(comparer.table(sloped, _slopes(state, rows, sloped))), []
    for name, own in values.items():
        if own is None:
            found.append((name, *next(slopes), "derivative"))
            continue
        means = Scenarios.of(state, {name: read_values(encoder, name, own, name)}).means(rows)[1]
        is_factor = encoder.categorical_factor(name) or name not in state.pairs
        labels = [f"{name}[T.{level}]" for level in own[1:]] if is_factor else [name]
        pair = means.take(slice(1, None)), means.take([0] * len(labels))
        table = comparer.comparisons(labels, *pair, "difference")
        found += [(label, *row, "difference") for label, row in zip(labels, table, strict=True)]
    columns = ["effect", "se", "statistic", "pvalue", "lower", "upper", "kind"]
    return pd.DataFrame([row[1:] for row in found], [row[0] for row in found], columns)


def _slopes(state: FittedState, rows: Partitions[Chunk], names: Sequence[str]) -> Quantities:
    fit, (weight, totals) = state.fit, rows.sum(_totals, state, names)
    if not weight:
        raise no_rows()
    is_infinite = np.zeros(len(names), bool)
    for at, name in enumerate(names):
        is_infinite[at] = holds_infinite(fit, Part.holding(fit.layout, _holders(state, name)))
    return Quantities(totals[:, 0] / weight, totals[:, 1:] / weight, is_infinite)


def _totals(chunk: Chunk, state: FittedState, names: Sequence[str]) -> tuple[float, Array]:
    weight = chunk.size if chunk.weights is None else chunk.weights.sum()
    if not (weight and names):
        return weight, np.zeros((len(names), 1 + len(state.fit.raw_coef)))
    encoder = state.encoder
    features = encode(encoder, {factor.key for factor in encoder.factors}, chunk.columns)

    def rates(name: str) -> dict[str, Array]:
        found, values = {}, chunk.columns[name].values
        digest = state.digests.get(name)
        limits = digest.limits if digest else (float(values.min()), float(values.max()))
        for key, factor in _holders(state, name).items():
            found[key] = derivative(factor, chunk.columns, name, features[key], limits)
            if len(gaps := np.argwhere(~np.isfinite(found[key]))):
                raise ValueError(
                    f"{factor.name} has no finite slope where {name} = {values[gaps[0, 0]]:g}, so "
                    "the slopes have no average. Leave those rows out, or use compare."
                )
        return found

    return weight, Averager(state.fit, chunk.size, chunk.weights).slopes(
        features, map(rates, names)
    )


def _holders(state: FittedState, name: str) -> dict[str, Factor]:
    """Return the numeric factors that hold a column. The others are flat between their steps."""
    factors = (factor for factor in state.encoder.factors if factor.role != "gaps")
    return {f.key: f for f in factors if name in f.columns and f.levels is None}
