"""Which smooth the user means, and the axes along which its curve runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_plm._data.digest import Digest
from sklearn_plm._data.encoder import columns_of
from sklearn_plm._estimators.curves.inverse import Inverse
from sklearn_plm._estimators.settings import encode, read_settings
from sklearn_plm._estimators.state import FittedState
from sklearn_plm._formula.factors import Factor
from sklearn_plm._tables.columns import Column
from sklearn_plm._terms.smooth import Smooth
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class CurveQuestion:
    """One smooth, or some levels' curves of it, with other columns `given` one value each.

    Attributes
    ----------
    named : str or None
        The covariate or column by which the user asked for it.
    """

    state: FittedState
    smooth: Smooth
    curves: Sequence[int]
    named: str | None = None
    given: dict[str, Column] = field(default_factory=dict)

    @classmethod
    def of(cls, state: FittedState, term: str, given: Any = None) -> CurveQuestion:
        """Find the smooth that `term` names."""
        smooth, curves, named = _find_smooth(state, term)
        question = cls(state, smooth, curves, named, read_settings(state.encoder, given, "given"))
        for name, column in question.given.items():
            if len(column.values) != 1:
                raise ValueError(f"given takes one value of {name!r}; got {len(column.values)}.")
        if (by := question.by) and question.level_column in question.given:
            codes = encode(state.encoder, [by.key], question.given)[by.key]
            return replace(question, curves=codes.tolist())
        return question

    @cached_property
    def covariates(self) -> list[Factor]:
        """The smooth's own."""
        return [self.state.encoder.factor(key) for key in self.smooth.request.keys]

    @cached_property
    def by(self) -> Factor | None:
        """What multiplies the curve, or splits it by level."""
        return self.state.encoder.factor(self.smooth.by) if self.smooth.by else None

    @property
    def level_column(self) -> str | None:
        """The column whose values are the levels of `by`, if there is one."""
        return self.by.columns[0] if self.by and self.by.levels and self.by.is_plain else None

    @property
    def is_slope(self) -> bool:
        """Whether the curve is the effect of one unit of `by`, which no other term joins."""
        by = self.by
        return bool(by and self.smooth.request.is_varying_slope and not self._is_given(by))

    @property
    def names(self) -> set[str]:
        """The smooth's covariates, and their columns."""
        return {*self.smooth.request.names, *columns_of(self.covariates)}

    @property
    def is_open(self) -> bool:
        """Whether some covariate is not `given`."""
        return not all(map(self._is_given, self.covariates))

    @cached_property
    def related_columns(self) -> set[str]:
        """The columns of every term that shares one with the smooth, less a `by` factor."""
        own, related = set(columns_of(self.covariates)), set[str]()
        for term in self.state.fit.layout.terms:
            names = columns_of(map(self.state.encoder.factor, term.keys))
            if not own.isdisjoint(names):
                related.update(names)
        if self.by and (self.by.levels or self.is_slope):
            related -= set(self.by.columns)
        return own | related

    def axes(self, in_own_units: bool = False) -> tuple[str, ...]:
        """Return the covariates not `given`; an expression's column if that is what was named."""
        axes = []
        for factor in self.covariates:
            if self._is_given(factor):
                continue
            if self.named in factor.columns:
                axes.append(str(self.named))
            else:
                has_units = in_own_units and self.inverse(factor)
                axes.append(factor.columns[0] if has_units else factor.name)
        if not axes:
            raise ValueError(f"given sets all of {self.smooth.request.label}, so no curve is left.")
        return tuple(dict.fromkeys(axes))

    def limits(self, axis: str) -> tuple[float, float]:
        """Return the fitted range along an axis, or its period."""
        for factor, (low, high) in zip(self.covariates, self.smooth.ranges, strict=True):
            if factor.name == axis:
                return (0, period) if (period := self.smooth.request.period) else (low, high)
        low, high = self.digest(axis).limits
        return low, high

    def span(self, axis: str, count: int) -> Array:
        """Spread points over the `limits`; for an expression's column, along both of them."""
        grid = np.linspace(*self.limits(axis), count)
        for factor in self.covariates:
            if factor.code and factor.columns == (axis,) and (inverse := self.inverse(factor)):
                inner = np.linspace(inverse.values[0], inverse.values[-1], count)[1:-1]
                return np.union1d(grid, inverse.at(inner).values)
        return grid

    def inverse(self, covariate: Factor) -> Inverse | None:
        """Return the way back to a covariate's column, if there is one. A season has none."""
        return None if self.smooth.request.period else Inverse.of(self.state, covariate)

    def digest(self, name: str) -> Digest:
        """Return what the model kept of a column that the curve depends on."""
        if name not in self.state.digests:
            raise ValueError(
                f"The curve of {self.smooth.request.label} depends on {name!r}, whose fitted "
                "values this model did not keep. Set it by given= or at=, or fit the model again."
            )
        return self.state.digests[name]

    def _is_given(self, factor: Factor) -> bool:
        return self.given.keys() >= set(factor.columns)


def _find_smooth(state: FittedState, term: str) -> tuple[Smooth, list[int], str | None]:
    """Return the smooth that `term` names, the curves that it means, and any covariate named."""
    smooths, wanted = state.fit.layout.smooths, "".join(str(term).split())
    for smooth in smooths:
        if term in smooth.labels and smooth.request.by_labels:
            return smooth, [smooth.labels.index(term)], None
    for spellings in (
        lambda request: [request.label],
        lambda request: [f"s({','.join(request.names)})", ",".join(request.names)],
        lambda request: request.names,
        lambda request: columns_of(map(state.encoder.factor, request.keys)),
    ):
        found = [
            (smooth, name)
            for smooth in smooths
            for name in spellings(smooth.request)
            if "".join(name.split()) == wanted
        ]
        if found:  # every term counts, so any will do that is not a varying slope
            smooth, name = min(found, key=lambda each: each[0].request.is_varying_slope)
            return smooth, list(range(len(smooth.labels))), name
    raise ValueError(f"term must be one of {[each.label for each in smooths]}; got {term!r}.")
