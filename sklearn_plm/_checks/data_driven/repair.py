"""The basis functions that the score test found missing, as smooth functions of new values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sklearn_plm._checks.data_driven.directions import BASES, N_PAIRED_LEVELS, Directions
from sklearn_plm._checks.examination import Members
from sklearn_plm._checks.sample.pilot import Pilot
from sklearn_plm._checks.scores.features import FeatureTables, products
from sklearn_plm._typing import Array

_N_KNOTS = 33


@dataclass(frozen=True)
class Repair:
    """Some features of each block.

    Attributes
    ----------
    basis : str
        A key of `BASES`.
    curves : mapping of str to (array, array)
        For a numeric variable, the corners of a broken line that maps it to [0, 1].
    centres : mapping of str to float
        The mean of that line, which a pair's factor gives up.
    levels : mapping of str to (tuple, array)
        For a categorical variable, its levels and its table of features.
    terms : mapping of tuple of str to array
        The orders or positions of the chosen features, by each block's variables.
    """

    basis: str
    curves: Mapping[str, tuple[Array, Array]]
    centres: Mapping[str, float]
    levels: Mapping[str, tuple[tuple[object, ...], Array]]
    terms: Mapping[Members, Array]

    @classmethod
    def of(
        cls,
        directions: Directions,
        pilot: Pilot,
        features: FeatureTables,
        orders: Mapping[str, Array],
        selected: list[Array],
    ) -> Repair:
        """Keep what it takes to evaluate the `selected` features of each block."""
        numeric = {(name,): values for name, values in orders.items()}
        terms = {
            members: numeric[members][kept] if members in numeric else kept
            for members, kept in zip(features.blocks, selected, strict=True)
        }
        curves, centres, levels = {}, {}, {}
        for name, bins in pilot.bins.items():
            if bins.levels is not None:
                levels[name] = bins.levels, features.tables[name]
                continue
            position = directions.position(pilot, name)
            heights = np.linspace(position[0], position[-1], _N_KNOTS)
            curves[name] = np.interp(heights, position, bins.values), heights
            centres[name] = float(position @ bins.shares)
        return cls(directions.basis, curves, centres, levels, terms)

    def levels_of(self, name: str) -> tuple[object, ...] | None:
        """Return the levels of a variable, or None if it is numeric."""
        return self.levels[name][0] if name in self.levels else None

    def names(self, blocks: list[Members]) -> list[str]:
        """Name the chosen features of some blocks."""
        names = []
        for members in blocks:
            kind = "level" if members[0] in self.levels else self.basis
            stem = "_".join([*members, "product" if len(members) > 1 else kind])
            names += [f"{stem}{index}" for index in self.terms[members]]
        return names

    def columns(self, blocks: list[Members], values: Mapping[str, Array]) -> Array:
        """Evaluate them, given numbers or level codes. Numbers out of range are clamped."""
        return np.vstack([self._block(members, values)[self.terms[members]] for members in blocks])

    def _block(self, members: Members, values: Mapping[str, Array]) -> Array:
        if len(members) == 1 and members[0] in self.curves:
            position = np.interp(values[members[0]], *self.curves[members[0]])
            return BASES[self.basis](position, self.terms[members].max() + 1)
        return products([self._factor(name, values[name], len(members)) for name in members])

    def _factor(self, name: str, values: Array, n_members: int) -> Array:
        if name in self.curves:
            return (np.interp(values, *self.curves[name]) - self.centres[name])[None]
        table = self.levels[name][1]
        return (table if n_members == 1 else table[:N_PAIRED_LEVELS])[:, values]
