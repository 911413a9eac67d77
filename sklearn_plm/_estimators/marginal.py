"""Average effects of the covariates on the outcome's scale."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_plm._data.chunks import Chunk, check_weights
from sklearn_plm._data.encoder import columns_of
from sklearn_plm._estimators.state import FittedState
from sklearn_plm._inference.contrasts import Contrasts
from sklearn_plm._tables.columns import Column
from sklearn_plm._typing import Array

# For derivatives, as a share of the column's range.
_STEP = 1e-5


def average_effects(
    state: FittedState, X: Any, sample_weight: Any
) -> tuple[list[str], Array, Contrasts]:
    """Return the names of the effects, their averages over `X` and their uncertainty."""
    encoder, layout = state.encoder, state.fit.layout
    modelled = [factor for factor in encoder.factors if factor.key not in layout.offsets]
    numeric = columns_of(factor for factor in modelled if factor.levels is None)
    levels: dict[str, tuple[Any, ...] | None] = {}
    for name in columns_of(modelled):
        factor = encoder.categorical_factor(name)
        if factor is None and (name not in numeric or encoder.kinds[name] in ("text", "category")):
            raise ValueError(
                f"{name!r} enters the model only through an expression, so it has neither a "
                "derivative nor levels. Store that expression as a column of its own."
            )
        levels[name] = factor.levels if factor else None
    names = [
        label
        for name, own in levels.items()
        for label in ([name] if own is None else [f"{name}[T.{level}]" for level in own[1:]])
    ]
    weight, totals = state.read(X, sample_weight).sum(_totals, state, levels, len(names))
    if not weight:
        raise ValueError("X has no complete row with a positive weight to average over.")
    averages = totals / weight
    return names, averages[:, 0], Contrasts.of(state.fit, averages[:, 1:])


def _totals(
    chunk: Chunk, state: FittedState, levels: dict[str, tuple[Any, ...] | None], n_effects: int
) -> tuple[float, Array]:
    """Return the rows' weight and, for each effect, its total beside the total's gradient."""
    complete = state.encoder.features(chunk, state.facts.missing)[2]
    chunk = chunk if complete is None else chunk.take(complete, int(complete.sum()))
    weights = np.ones(chunk.size) if chunk.weights is None else check_weights(chunk.weights)
    fit, totals = state.fit, []

    def total(column: Column, multipliers: Array) -> Array:
        changed = replace(chunk, columns={**chunk.columns, column.name: column})
        features, size, _ = state.encoder.features(changed, "raise")
        block = fit.layout.design(features, size)
        predictor = block.dot(fit.raw_coef) + fit.layout.offset(features)
        mean = fit.likelihood.link.mean(predictor)
        slopes = multipliers * fit.likelihood.link.slope(predictor, mean)
        return np.append(multipliers @ mean, block.project(slopes[None]))

    for name, own in levels.items() if chunk.size else ():
        column = chunk.columns[name]
        if own is None:
            lower, upper = _either_side(column.values.astype(float))
            column = column._replace(kind="number") if column.kind == "boolean" else column
            ends = [
                total(column._replace(values=v), weights / (upper - lower)) for v in (upper, lower)
            ]
            totals.append(ends[0] - ends[1])
        else:
            at_levels = [total(_constant(column, level), weights) for level in own]
            totals += [at_level - at_levels[0] for at_level in at_levels[1:]]
    nothing = np.zeros((n_effects, 1 + fit.layout.width))
    return weights.sum(), np.array(totals) if totals else nothing


def _either_side(x: Array) -> tuple[Array, Array]:
    """Step either way, but not out of the range, where a logarithm or a spline may fail."""
    low, high = x.min(), x.max()
    if low == high:
        step = _STEP * (abs(low) or 1.0)
        return x - step, x + step
    step = np.maximum(_STEP * (high - low), 4 * np.spacing(abs(x)))
    return np.maximum(x - step, low), np.minimum(x + step, high)


def _constant(column: Column, level: Any) -> Column:
    if column.levels is None:
        return column._replace(values=np.full(len(column.values), level))
    return column._replace(values=np.zeros(len(column.values), np.intp), levels=(level,))
