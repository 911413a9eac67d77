"""A fitted model's terms as a formula, and the larger formulas that a test's finding suggests."""

from __future__ import annotations

import ast
import builtins
import keyword
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from sklearn_plm._estimators.state import FittedState
from sklearn_plm._formula.expressions import NAMESPACE
from sklearn_plm._formula.factors import Factor
from sklearn_plm._formula.parsing import Product, split_formula
from sklearn_plm._terms import TERMS
from sklearn_plm._terms.layout import MOST_COLUMNS
from sklearn_plm._typing import Array

_RESERVED = {*NAMESPACE, *dir(builtins), "Q", "s", "re", "offset", "strata", "matched"}
# Beyond these, an interaction would take more time than all the rest of most models.
_MOST_CELLS, _MOST_CURVES = 300, 12


class Proposal(NamedTuple):
    """A term to add, and the terms that it holds, which it takes the place of."""

    term: Product
    held: tuple[Product, ...] = ()

    @property
    def label(self) -> str:
        """The term, as a formula writes it."""
        return ":".join(self.term)

    def applied(self, terms: Sequence[Product]) -> list[Product]:
        """Return the `terms` with this one, in the place of the first that it holds."""
        held = set(map(_identity, self.held))
        changed = (self.term if _identity(term) in held else term for term in terms)
        return list(dict.fromkeys([*changed, self.term]))


def terms_of(state: FittedState) -> list[Product]:
    """Return the terms of the model's formula, or those that its columns gave."""
    if state.facts.formula is not None:
        return [term for term in split_formula(state.facts.formula)[1] if term]
    smooths = [smooth.request.names for smooth in state.fit.layout.smooths]
    linear = [factor for factor in state.encoder.factors if factor.role == "column"]
    return [
        *((_code(factor),) for factor in linear),
        *((f"s({', '.join(map(_quoted, names))})",) for names in smooths),
    ]


def formula_of(state: FittedState, terms: Sequence[Product]) -> str:
    """Write the `terms` after the model's outcome, if it names one."""
    left = state.facts.outcome_code
    return (f"{left} ~ " if left else "") + (" + ".join(map(":".join, terms)) or "1")


def proposals(
    state: FittedState, terms: Sequence[Product], block: Mapping[str, Array]
) -> list[Proposal]:
    """List what could mend a misfit, from the simplest. `block` has a grid of each column."""
    factors = [_factor(state, name, grid) for name, grid in block.items()]
    widest = state.fit.likelihood.n_predictors * (state.fit.layout.width + _MOST_CELLS)
    if widest > MOST_COLUMNS or any(factor.shape for factor in factors):
        return []
    found = [Proposal((_code(f),)) for f in factors if f.columns[0] not in state.encoder.columns]
    if len(factors) > 1:
        found += _interactions(state, factors)
    elif _can_bend(state, factors[0]) and not _is_smooth(state, factors[0]):
        found.append(Proposal((f"s({(code := _code(factors[0]))})",), ((code,),)))
    present = set(map(_identity, terms))
    return [each for each in found if _identity(each.term) not in present]


def _interactions(state: FittedState, factors: list[Factor]) -> Iterator[Proposal]:
    """Without shrinkage a smooth must replace the terms that it holds, or they are collinear."""
    first, second = sorted(factors, key=lambda factor: not _can_bend(state, factor))
    one, other = product = _code(first), _code(second)
    is_shrunken, n_curves = state.fit.is_shrunken, len(second.levels or "x")
    may_bend = _can_bend(state, first) and n_curves <= _MOST_CURVES
    is_curved = may_bend and any(_is_smooth(state, factor) for factor in factors)
    n_cells = prod(len(factor.levels or "x") for factor in factors)
    if n_cells <= _MOST_CELLS and not (is_shrunken and is_curved):
        yield Proposal(product)
    if not may_bend:
        return
    term, held = f"s({one}, by={other})", list[Product]([product])
    if _can_bend(state, second):
        term = f"s({one}, {other})"
        held += [(one,), (other,), (f"s({one})",), (f"s({other})",)]
    elif second.levels or state.encoder.kinds.get(second.columns[0]) == "boolean":
        held += [(one,), (f"s({one})",)]
    yield Proposal((term,), () if is_shrunken else tuple(held))


def _factor(state: FittedState, name: str, grid: Array) -> Factor:
    """Return the column as the model has it: in a smooth, if it is in one."""
    own = [f for f in state.encoder.factors if f.columns == (name,) and f.role != "gaps"]
    own.sort(key=lambda factor: not _is_smooth(state, factor))
    levels = None if grid.dtype != object and len(grid) > 2 else tuple(grid)
    return own[0] if own else replace(Factor.of_column(name, "column"), levels=levels)


def _is_smooth(state: FittedState, factor: Factor) -> bool:
    return any(factor.key in smooth.request.keys for smooth in state.fit.layout.smooths)


def _can_bend(state: FittedState, factor: Factor) -> bool:
    return factor.levels is None and factor.columns[0] not in state.pairs


def _code(factor: Factor) -> str:
    return factor.code or _quoted(factor.columns[0])


def _quoted(name: str) -> str:
    """Write a column's name so that it cannot be read as code."""
    is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if is_plain and name not in _RESERVED and name not in TERMS else f"Q({name!r})"


def _identity(term: Product) -> frozenset[str]:
    """Return what all the spellings of a term share."""
    return frozenset(ast.unparse(ast.parse(code, mode="eval")) for code in term)
