"""Coefficients for levels and cells that had no rows, so that their order changes no prediction."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from math import prod

import numpy as np

from sklearn_plm._inference.fit import EXACT_SLACK, Fit
from sklearn_plm._terms.linear import LinearTerm
from sklearn_plm._typing import Array


def with_neutral_guesses(fit: Fit) -> Fit:
    """Of the coefficients that fit the rows alike, take those whose factors vary the least.

    Interactions go first. So an empty level is the mean of the others, and an empty cell follows
    its row and column. The solver's zeros would make each a copy of the reference.
    """
    layout, is_exact = fit.layout, fit.aliasing.slack == EXACT_SLACK
    if not is_exact.any():
        return fit
    directions = np.hstack([fit.invisible, fit.aliasing.combinations[:, : len(fit.coef)]])[is_exact]
    both = np.concatenate([fit.raw_coef, fit.coef])
    terms = sorted(zip(layout.linear, layout.spans, strict=False), key=lambda t: -len(t[0].keys))
    for term, span in terms:
        if all(contrast is None for contrast in term.contrasts):
            continue
        spread = _spread(term)
        for first in range(0, fit.likelihood.n_predictors * layout.width, layout.width):
            own = slice(first + span.start, first + span.stop)
            moves = directions[:, own]
            norms = np.linalg.norm(moves, axis=1, keepdims=True)
            if not norms.any():
                continue
            directions = directions / np.where(norms > 0, norms, 1)
            variances, axes = np.linalg.eigh(directions[:, own] @ spread @ directions[:, own].T)
            is_seen, directions = variances > 1e-9 * spread.max(), axes.T @ directions
            seen, directions = directions[is_seen], directions[~is_seen]
            both -= seen[:, own] @ spread @ both[own] / variances[is_seen] @ seen
            directions *= abs(directions) > 1e-12 * abs(directions).max(1, keepdims=True)
    raw_coef, coef = np.split(both, [len(fit.raw_coef)])
    return replace(fit, raw_coef=raw_coef, coef=coef)


def _spread(term: LinearTerm) -> Array:
    """Return the form that gives the sum of squares of a term's effects, centred in each factor."""
    if term.is_sparse:
        size = len(term.contrasts[0])  # type: ignore[arg-type]
        return np.eye(size) - 1 / size
    n_numeric = len(term.names) // prod(c.shape[1] for c in term.contrasts if c is not None)
    forms = []
    for contrast in term.contrasts:
        forms.append(
            np.eye(n_numeric) if contrast is None else contrast.T @ (contrast - contrast.mean(0))
        )
        n_numeric = 1 if contrast is None else n_numeric
    return reduce(np.kron, forms[::-1])
