"""A penalised term is columns plus penalties. That is all that the solver knows of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_plm._typing import Array

# A search starts with about this many harmonics, enough to notice a weak but wiggly curve.
_STARTING_HARMONICS = 8
_LADDER_STEP = 0.05


@dataclass(frozen=True, eq=False)
class Penalty:
    """The penalty λ Σ roughness θ² on some adjacent coefficients θ.

    A subclass may have other parameters than λ. A linear column's own smooth always has this form.

    Attributes
    ----------
    roughness : array
        Zero for a coefficient that no smoothing shrinks.
    given : array or None
        The parameters, if the user fixed them.
    """

    roughness: Array
    given: Array | None = None

    @cached_property
    def landmarks(self) -> Array:
        """The least, a middling and the greatest log λ worth trying, for unit information."""
        curved = np.sort(self.roughness[self.roughness > 0])
        if not len(curved):
            return np.zeros(3)
        middling = curved[min(_STARTING_HARMONICS, len(curved)) - 1]
        return -np.log([1e5 * curved[-1], middling, 1e-6 * curved[0]])

    def ladders(self, limits: Array) -> list[Array]:
        """List each parameter's values from light to heavy, given the `landmarks` in this fit."""
        return [np.exp(np.arange(limits[0], limits[2] + _LADDER_STEP, _LADDER_STEP))]

    def initial(self, limits: Array) -> Array:
        """Return parameters that smooth lightly."""
        return np.exp(limits[1:2])

    def matrix(self, parameters: Array) -> Array:
        """Return P, in the penalty θ'Pθ."""
        matrix = np.zeros((len(self.roughness),) * 2)
        matrix.ravel()[:: len(matrix) + 1] = parameters[0] * self.roughness
        return matrix


class Curve(NamedTuple):
    """Coefficients that tables report together: a smooth's, or those of one level's curve.

    Attributes
    ----------
    transform : array
        From them to the raw coefficients. A term's curves share out its columns in turn.
    penalties : list of Penalty
        These share out the coefficients in turn.
    rises : array or None
        Each row is a combination of the coefficients that must not be negative.
    is_partialled : bool
        Whether the linear columns may depend on it, as they may not on a random effect.
    masses : array or None
        The rows' total in each raw column, if those follow one covariate from low to high.
    """

    transform: Array
    penalties: list[Penalty]
    rises: Array | None = None
    is_partialled: bool = True
    masses: Array | None = None


class Term(ABC):
    """Sparse columns, and the penalties on their coefficients. It is pickled with the model.

    Attributes
    ----------
    label : str
        Its name in the formula.
    keys : tuple of str
        All the features that it reads.
    """

    label: str
    keys: tuple[str, ...]

    @property
    @abstractmethod
    def labels(self) -> tuple[str, ...]:
        """The name of each curve in tables."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of columns."""

    @property
    @abstractmethod
    def n_runs(self) -> int:
        """The number of runs in a row."""

    @property
    def by(self) -> str | None:
        """The feature that multiplies the curves, or chooses among them."""
        return None

    @property
    def multiplier(self) -> str | None:
        """That feature if it is a number. It then also weights the columns' means."""
        return None

    def refined(self, wanted: Collection[int], n: float) -> Term:
        """Return the term with more columns for a curve's `wanted` penalties, if it can grow."""
        return self

    @abstractmethod
    def fill(self, features: Mapping[str, Array], first: int, starts: Array, values: Array) -> None:
        """Write the rows' entries as the runs of a `DesignMatrix`, from column `first` on."""

    @abstractmethod
    def curves(self, means: Array, n: float, information: float) -> list[Curve]:
        """Set up for `n` rows, given the columns' weighted `means` and one row's `information`."""
