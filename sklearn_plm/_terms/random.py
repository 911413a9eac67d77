"""Random terms. They have no columns in the design: once fitted, they add to the predictor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sklearn_plm._typing import Array


@dataclass(frozen=True)
class Grouping:
    """The combinations of some features that had rows in the fit. Each is a level.

    Attributes
    ----------
    values : tuple of array
        Each feature's distinct numbers or codes, sorted.
    cells : tuple of array
        For each feature after the first, the distinct pairs of a level so far and its own place.
    """

    keys: tuple[str, ...]
    values: tuple[Array, ...] = ()
    cells: tuple[Array, ...] = ()

    @classmethod
    def of(cls, keys: Sequence[str], features: Mapping[str, Array]) -> tuple[Grouping, Array]:
        """Return the grouping of some rows, and the level of each."""
        found = [_distinct(features[key]) for key in keys]
        codes, cells = found[0][1], []
        for values, places in found[1:]:
            own, codes = _distinct(codes * len(values) + places)
            cells.append(own)
        return cls(tuple(keys), tuple(values for values, _ in found), tuple(cells)), codes

    def __len__(self) -> int:
        return len(self.cells[-1] if self.cells else self.values[0])

    def codes(self, features: Mapping[str, Array]) -> Array:
        """Return each row's level, or -1 for one that the fit did not see."""
        codes = _places(self.values[0], features[self.keys[0]])
        for key, values, cells in zip(self.keys[1:], self.values[1:], self.cells, strict=True):
            places = _places(values, features[key])
            codes = _places(cells, np.where(places < 0, -1, codes * len(values) + places))
        return codes

    def members(self) -> list[Array]:
        """Return each feature's value at each level."""
        codes, found = np.arange(len(self)), []
        for values, cells in zip(self.values[:0:-1], self.cells[::-1], strict=True):
            codes, places = np.divmod(cells[codes], len(values))
            found.append(values[places])
        return [self.values[0][codes], *found[::-1]]


def _distinct(values: Array) -> tuple[Array, Array]:
    """Return the sorted distinct values and each one's place, by counting where that is cheaper."""
    if values.dtype.kind != "i" or int(values.max()) - int(low := values.min()) > 4 * len(values):
        return np.unique(values, return_inverse=True)
    is_used = np.bincount(offsets := np.subtract(values, low, dtype=np.intp)) > 0
    return np.flatnonzero(is_used) + low, (is_used.cumsum() - 1)[offsets]


def _places(distinct: Array, values: Array) -> Array:
    places = distinct.searchsorted(values).clip(max=len(distinct) - 1)
    return np.where(distinct[places] == values, places, -1)


class Estimates(NamedTuple):
    """What a fit found of one random term.

    Attributes
    ----------
    variance, noise, dof : float
        The effects' variance; that of a level's own estimate about its effect; and the degrees of
        freedom of their sum, as a chi-squared variable.
    effects, errors, sizes : array
        Each level's predicted effect, the root of its mean squared error, and its number of rows.
    floors : array
        The variance of each effect, were all else known.
    excess : dict of str to array
        What each level adds to the variance of a prediction, for each product of this term's
        multiplier and that of the term with the given label.
    """

    variance: float
    noise: float
    dof: float
    effects: Array
    errors: Array
    sizes: Array
    floors: Array
    excess: dict[str, Array]


@dataclass(frozen=True)
class RandomTerm:
    """A normal effect for each level of a `grouping`, times the feature `by` if there is one."""

    label: str
    grouping: Grouping
    by: str | None = None
    estimates: Estimates | None = None

    @property
    def keys(self) -> tuple[str, ...]:
        """The features that it reads."""
        return (*self.grouping.keys, self.by) if self.by else self.grouping.keys

    @property
    def fitted(self) -> Estimates:
        """The `estimates`, which the term of a fitted model has."""
        assert self.estimates is not None
        return self.estimates

    def multipliers(self, features: Mapping[str, Array]) -> Array:
        """Return what multiplies each row's effect."""
        if self.by is None:
            return np.ones(len(features[self.grouping.keys[0]]))
        return features[self.by].astype(float)

    def effects(self, features: Mapping[str, Array]) -> Array:
        """Return the effect of each row's level. An unseen one is average, at zero."""
        codes = self.grouping.codes(features)
        return np.where(codes < 0, 0.0, self.fitted.effects[codes])

    def contribution(self, features: Mapping[str, Array]) -> Array:
        """Return what the term adds to each row's predictor."""
        return self.effects(features) * self.multipliers(features)


def errors_with(terms: Sequence[RandomTerm], features: Mapping[str, Array], errors: Array) -> Array:
    """Return the errors of predictions with these terms, given the `errors` of the rest."""
    if not terms:
        return errors
    multipliers = {term.label: term.multipliers(features) for term in terms}
    seen, unseen, least = errors**2, 0.0 * errors, 0.0 * errors
    for term in terms:
        codes, own, fitted = term.grouping.codes(features), multipliers[term.label], term.fitted
        unseen = unseen + (codes < 0) * own**2 * fitted.variance
        own = own * (codes >= 0)
        least = np.maximum(least, own**2 * fitted.floors[codes])
        seen = seen + own * sum(multipliers[at] * each[codes] for at, each in fitted.excess.items())
    return np.sqrt(np.maximum(seen, least) + unseen)
