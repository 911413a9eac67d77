"""From terms and learned factors to the layout of the design matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
import patsy

from sklearn_plm._data.encoder import columns_of
from sklearn_plm._data.full_coding import code_in_full
from sklearn_plm._data.learning import Learned
from sklearn_plm._formula.terms import RandomCall, SmoothCall, TermCall, Terms
from sklearn_plm._terms import TERMS
from sklearn_plm._terms.layout import Layout, check_width
from sklearn_plm._terms.linear import LinearTerm
from sklearn_plm._terms.random import Grouping, RandomTerm
from sklearn_plm._terms.ranked import RankedBackend
from sklearn_plm._terms.smooth import Backend, SmoothRequest
from sklearn_plm._terms.term import Term


def build_layout(terms: Terms, learned: Learned, backend: Backend, n: float) -> Layout:
    """Lay out `terms` for about `n` rows' worth of information."""
    linear = list(terms.linear)
    smooths = []
    for smooth in terms.smooths:
        request, needs_main_effect = _resolve_by(smooth, linear, learned)
        if smooth.by and needs_main_effect:
            linear.append((smooth.by,))
        smooths.append(request)
        for name, key in zip(request.names, request.keys, strict=True):
            if not learned.spreads[key].span:
                raise ValueError(
                    f"{name!r} is constant, at {learned.spreads[key].low:g}, so {request.label} "
                    "cannot be estimated."
                )
    others = [_other_term(call, learned) for call in terms.others]
    if not (linear or smooths or terms.has_intercept):
        raise ValueError("The model has no terms to estimate.")
    if isinstance(backend, RankedBackend):
        coded = code_in_full(linear, learned)
    else:
        stand_ins = tuple(tuple(_stand_in(factor.key, learned) for factor in t) for t in linear)
        coded = _code_linear(stand_ins, terms.has_intercept)
    layout = Layout.build(
        _mark_nested(coded, terms, learned),
        (*backend.smooths(smooths, learned.spreads, learned.rows, n), *others),
        tuple(factor.key for factor in terms.offsets),
        terms.has_intercept,
        learned.rows,
    )
    random = tuple(_random_term(call, learned) for call in terms.random)
    return replace(layout, random=random) if random else layout


def _random_term(call: RandomCall, learned: Learned) -> RandomTerm:
    """Check the term's factors. Its levels are learned from the rows that the fit uses."""
    by = call.by and learned.factors[call.by.key]
    if any(learned.factors[factor.key].shape for factor in call.levels) or (by and by.shape):
        raise ValueError(f"Each argument of {call.label} must give one column.")
    if by and len(by.levels or ()) > 2:
        raise ValueError(
            f"by= in {call.label} must be a number, or have two levels. For an effect in each "
            f"combination, write re({call.levels[0].name}, {by.name})."
        )
    keys = tuple(factor.key for factor in call.levels)
    return RandomTerm(call.label, Grouping(keys), by.key if by else None)


def _other_term(call: TermCall, learned: Learned) -> Term:
    keys = tuple(factor.key for factor in call.arguments)
    levels = tuple(learned.factors[key].levels for key in keys)
    return TERMS[call.name](call.label, keys, levels, **call.options)


def _mark_nested(
    linear: tuple[LinearTerm, ...], terms: Terms, learned: Learned
) -> tuple[LinearTerm, ...]:
    smoothed = [set(columns_of(smooth.covariates)) for smooth in terms.smooths]

    def marked(term: LinearTerm) -> LinearTerm:
        factors = [learned.factors[key] for key in term.keys]
        if any(factor.role == "gaps" for factor in factors):  # no value says that it was a gap
            return term
        columns = set(columns_of(factors))
        return replace(term, is_nested=True) if any(map(columns.issubset, smoothed)) else term

    return tuple(map(marked, linear))


def _resolve_by(
    smooth: SmoothCall, linear: Sequence[Any], learned: Learned
) -> tuple[SmoothRequest, bool]:
    """Return the full request, and whether the levels of `by` still need a linear term."""
    if smooth.by is None:
        return smooth.request, False
    by = learned.factors[smooth.by.key]
    alike = [learned.factors[term[0].key] for term in linear if len(term) == 1]
    if by.levels is None:
        if by.shape:
            raise ValueError(f"by={by.name} gives several columns, in {smooth.request.label}.")
        has_constant = all(factor.key != by.key for factor in alike)
        return replace(smooth.request, by=by.key, has_constant=has_constant), False
    main_effects = [f for f in alike if f.columns == by.columns and f.levels is not None]
    if by.is_plain:  # so that g and C(g) are known to be one variable
        by = next((factor for factor in main_effects if factor.is_plain), by)
    if not by.levels:
        raise ValueError(f"No level of {by.name} has two rows, in {smooth.request.label}.")
    labels = tuple(f"{smooth.request.label}[{level}]" for level in by.levels or ())
    return replace(smooth.request, by=by.key, by_labels=labels), not main_effects


@dataclass(frozen=True)
class _StandIn:
    """Tells patsy a factor's type, so that it can choose contrasts without seeing rows."""

    key: str
    label: str
    level_names: str
    levels: tuple[Any, ...] | None
    shape: tuple[int, ...]
    contrast: Any
    origin: None = None

    def name(self) -> str:
        return self.label

    def memorize_passes_needed(self, state: dict[str, Any], eval_env: Any) -> int:
        return 0

    def eval(self, state: dict[str, Any], data: Any) -> Any:
        if self.levels is None:
            return np.zeros((1, *self.shape))
        return patsy.builtins.C([self.levels[0]], self.contrast, self.levels)


def _stand_in(key: str, learned: Learned) -> _StandIn:
    factor, contrast = learned.factors[key], learned.contrasts.get(key)
    if isinstance(contrast, list | np.ndarray):
        contrast = patsy.ContrastMatrix(contrast, [f"[custom{i}]" for i in range(len(contrast[0]))])
    # The levels' text keeps 1, 1.0 and True apart in the cache, where they compare equal.
    return _StandIn(key, factor.name, repr(factor.levels), factor.levels, factor.shape, contrast)


@lru_cache(maxsize=32)
def _code_linear(
    terms: tuple[tuple[_StandIn, ...], ...], has_intercept: bool
) -> tuple[LinearTerm, ...]:
    """Return the columns that patsy would make, in its order and under its names."""
    check_width(
        sum(prod(len(f.levels[1:]) if f.levels else prod(f.shape) for f in t) for t in terms)
    )
    listed = [patsy.INTERCEPT] * has_intercept + [patsy.Term(term) for term in terms]
    try:
        (info,) = patsy.design_matrix_builders(
            [listed], lambda: iter([{}]), patsy.EvalEnvironment([])
        )
    except patsy.PatsyError as error:
        raise ValueError(f"Cannot code the formula's factors: {error}") from None
    names, coded = iter(info.column_names), []
    for term, subterms in info.term_codings.items():
        for subterm in subterms:
            own = tuple(next(names) for _ in range(subterm.num_columns))
            if not own:
                raise ValueError(f"{term.name()} has a single level, so it explains nothing.")
            if subterm.factors:
                matrices = (subterm.contrast_matrices.get(factor) for factor in subterm.factors)
                contrasts = tuple(matrix and matrix.matrix.astype(float) for matrix in matrices)
                keys = tuple(factor.key for factor in subterm.factors)
                coded.append(LinearTerm(term.name(), own, keys, contrasts))
    if all(factor.key.startswith(("column[", "gaps[")) for term in terms for factor in term):
        # Without a formula, coefficients follow the columns of X.
        order = {term[0].key: position for position, term in enumerate(terms)}
        coded.sort(key=lambda term: order[term.keys[0]])
    return tuple(coded)
