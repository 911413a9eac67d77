"""Linear terms for a shrunken fit, where every level has a column and none is the reference."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod

import numpy as np

from sklearn_plm._data.learning import Learned
from sklearn_plm._formula.factors import Factor
from sklearn_plm._terms.layout import check_width
from sklearn_plm._terms.linear import LinearTerm
from sklearn_plm._typing import Array


def code_in_full(terms: Sequence[Sequence[Factor]], learned: Learned) -> tuple[LinearTerm, ...]:
    """Code the `terms`. One whose factor has no level with two rows has no columns."""
    each = [[learned.factors[factor.key] for factor in term] for term in terms]
    check_width(sum(prod(len(_names(factor)) for factor in term) for term in each))
    coded = []
    for term in each:
        for factor in term:
            if learned.contrasts.get(factor.key) is not None:
                raise ValueError(
                    f"With shrinkage=True every level has its own effect, so the contrast in "
                    f"{factor.name} has no use."
                )
        # The first factor varies fastest.
        names = tuple(":".join(parts[::-1]) for parts in product(*map(_names, term[::-1])))
        label, keys = ":".join(f.name for f in term), tuple(f.key for f in term)
        if names:
            coded.append(LinearTerm(label, names, keys, tuple(map(_indicators, term))))
    return tuple(coded)


def _names(factor: Factor) -> list[str]:
    if factor.levels is None and not factor.shape:
        return [factor.name]
    parts = range(factor.shape[0]) if factor.levels is None else factor.levels
    return [f"{factor.name}[{part}]" for part in parts]


def _indicators(factor: Factor) -> Array | None:
    """Return a row for each level, and then their average for any other."""
    if factor.levels is None:
        return None
    each = np.eye(len(factor.levels))
    return np.vstack([each, each.mean(0)])
