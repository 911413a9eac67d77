"""A curve and its band. Columns that the points leave open are at their fitted averages."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from sklearn_plm._data.encoder import columns_of
from sklearn_plm._estimators.curves.points import Points
from sklearn_plm._estimators.curves.question import CurveQuestion
from sklearn_plm._estimators.settings import as_written, encode, of_numbers, read_values
from sklearn_plm._estimators.state import far_outside, warn_of_extrapolation
from sklearn_plm._inference.contrasts import Contrasts
from sklearn_plm._reports.bands import band_limits
from sklearn_plm._tables.columns import Column
from sklearn_plm._terms.linear import LinearTerm
from sklearn_plm._terms.part import Part
from sklearn_plm._terms.smooth import Smooth
from sklearn_plm._typing import Array

_MOST_POINTS_AT_ONCE = 4096


def curve_band(
    points: Points, reference: Points | None, curve: int, simultaneous: bool, level: float
) -> Array:
    """Return the rows ``effect, se, lower, upper`` of one level's curve."""
    fit, parts = points.question.state.fit, []
    step = len(points) if simultaneous else _MOST_POINTS_AT_ONCE
    for start in range(0, len(points), step):
        some = points.take(np.arange(start, min(start + step, len(points))))
        gradients = _gradients(some, reference, curve)
        contrasts, effect = Contrasts.of(fit, gradients), gradients @ fit.raw_coef
        limits = band_limits(contrasts, effect, simultaneous, level)
        parts.append(np.where(contrasts.is_estimable, [effect, contrasts.errors, *limits], np.nan))
    return np.hstack(parts)


def held_values(points: Points) -> dict[str, Any]:
    """Return the value of each other column that matters, or "average" if it has levels."""
    question, located = points.question, points.at_level(0)
    state = question.state
    found: dict[str, Any] = {name: as_written(own)[0] for name, own in question.given.items()}
    for term in _terms(points):
        for name in _open_columns(term, located):
            is_dummy = name in state.pairs and not state.encoder.categorical_factor(name)
            is_number = question.digest(name).limits or is_dummy
            found[name] = as_written(_mean(question, name))[0] if is_number else "average"
    return {name: value for name, value in found.items() if name != question.level_column}


def _gradients(points: Points, reference: Points | None, curve: int) -> Array:
    """Without a `reference`, the smooth is centred and others start from the fitted means."""
    fit, smooth = points.question.state.fit, points.question.smooth
    here, terms = points.at_level(curve), _terms(points)
    _check_range(here)
    if reference is not None or len(terms) > 1:
        origin = _moved_to(points, reference or _at_means(points)).at_level(curve)
    gradients = np.zeros((len(points), len(fit.raw_coef)))
    for term in terms:
        part = Part.of(fit.layout, [term])
        rows = _averaged_rows(term, part, here)
        if reference is not None or term is not smooth:
            changes = rows - _averaged_rows(term, part, origin)
            rows = changes * (abs(changes) > 1e-13 * abs(rows))  # what cancels must be exactly 0
        gradients[:, part.columns] = rows
    return gradients


def _terms(points: Points) -> list[LinearTerm | Smooth]:
    """Return those that count. A season is no date, so it moves only curves of its period."""
    question, moved = points.question, points.moved_keys
    smooth, layout = question.smooth, question.state.fit.layout
    if question.is_slope:
        return [smooth]
    terms = [term for term in layout.linear + layout.smooths if moved & set(term.keys)]
    period = smooth.request.period
    if period and np.ptp(smooth.ranges) > period and question.covariates[0].name in points.axes:
        return [t for t in terms if isinstance(t, Smooth) and t.request.period == period]
    return terms


def _check_range(points: Points) -> None:
    question, smooth = points.question, points.question.smooth
    names = _open_columns(smooth, points)
    others = {name: points.beside(next(_cases(question, name))[0]) for name in names}
    if far := far_outside(smooth, points.features(set(smooth.request.keys), others)):
        warn_of_extrapolation(far)


def _at_means(points: Points) -> Points:
    """Return the point at which all that moves along the curve is at its fitted mean."""
    question, moved = points.question, points.moved_columns
    factors = [factor for factor in question.covariates if factor.code in points.expressions]
    means = {name: _mean(question, name) for name in {*moved, *columns_of(factors)}}
    values = encode(question.state.encoder, [factor.key for factor in factors], means)
    expressions = {factor.name: values[factor.key] for factor in factors}
    return replace(points, columns={name: means[name] for name in moved}, expressions=expressions)


def _moved_to(points: Points, reference: Points) -> Points:
    """Move `points` back along the curve, and leave their other columns as they are."""
    if reference.moved_keys != points.moved_keys or (
        reference.columns.keys() - reference.moved_columns
    ):
        raise ValueError(f"reference must hold {list(points.axes)}, as at does, and no more.")
    start, moved = reference.take(np.zeros(len(points), int)), points.moved_columns
    others = {name: column for name, column in points.columns.items() if name not in moved}
    return replace(start, columns=others | start.columns)


def _averaged_rows(term: LinearTerm | Smooth, part: Part, points: Points) -> Array:
    """Return a term's columns at `points`, averaged over any columns that those leave open."""
    question, size = points.question, len(points)
    rows = np.zeros((size, len(part.columns)))
    for case in product(*(_cases(question, name) for name in _open_columns(term, points))):
        others = {column.name: points.beside(column) for column, _ in case}
        features = points.features(_keys(question, term), others)
        if question.is_slope:
            features[str(question.smooth.by)] = np.ones(size)
        rows += prod(share for _, share in case) * part.layout.design(features, size).to_dense().T
    return rows


def _keys(question: CurveQuestion, term: LinearTerm | Smooth) -> set[str]:
    return set(question.smooth.request.keys if question.is_slope else term.keys)


def _open_columns(term: LinearTerm | Smooth, points: Points) -> list[str]:
    """Return the columns that a term needs, and that `points` leave open."""
    keys, factors = _keys(points.question, term), points.question.state.encoder.factors
    needed = columns_of(f for f in factors if f.key in keys and f.code not in points.expressions)
    return [name for name in needed if name not in points.columns]


def _mean(question: CurveQuestion, name: str) -> Column:
    return of_numbers(question.state.encoder, name, np.array([question.digest(name).mean]))


def _cases(question: CurveQuestion, name: str) -> Iterator[tuple[Column, float]]:
    """Yield each of a column's levels or two values, or else its mean, with its share."""
    digest, state = question.digest(name), question.state
    if not digest.limits:
        for level, share in digest.shares.items():
            yield read_values(state.encoder, name, [level], name), share
    elif name in state.pairs:
        low, high = state.pairs[name]
        share = (digest.mean - low) / (high - low)
        yield of_numbers(state.encoder, name, np.array([high], float)), share
        yield of_numbers(state.encoder, name, np.array([low], float)), 1 - share
    else:
        yield _mean(question, name), 1.0
