"""A chunk of rows, as the numerical code sees it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from sklearn_plm._numerics.block import Block
from sklearn_plm._numerics.typing import Array


class Expander(Protocol):
    """Anything that builds a design matrix from rows."""

    def expand(self, rows: Rows) -> Block:
        """Return the design matrix of `rows`."""


@dataclass(frozen=True)
class Nuisance:
    """How an auxiliary model's estimation error reaches each row's weight and outcome.

    Attributes
    ----------
    layout : Expander
        Builds the auxiliary model's design matrix.
    score : array
        Each row's score in the auxiliary model.
    weight_slope, outcome_slope : array or float
        The derivatives of the row's log weight and of its outcome by the auxiliary predictor.
    """

    layout: Expander
    score: Array
    weight_slope: Array | float = 0.0
    outcome_slope: Array | float = 0.0


@dataclass(frozen=True)
class Rows:
    """Evaluated covariates, with the outcome and the weights. A chunk may be empty.

    Attributes
    ----------
    features : mapping of str to array
        Numbers, or level codes, by the expression that gave them.
    y : array
        The outcome; zero where it is missing.
    weights : array
        The prior weights, all sources multiplied.
    observed : bool array or None
        Which outcomes are known; None for all of them.
    copies : array or None
        The frequency weights, which are a factor of `weights`; None for one each.
    groups : int array or None
        Cluster codes, counted from zero across all chunks.
    nuisances : tuple of Nuisance
        The auxiliary models behind `weights` and `y`.
    """

    features: Mapping[str, Array]
    y: Array
    weights: Array
    observed: Array | None = None
    copies: Array | None = None
    groups: Array | None = None
    nuisances: tuple[Nuisance, ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: slice | Array) -> Rows:
        """Return some of the rows."""

        def cut(values: Array | None) -> Array | None:
            return None if values is None else values[index]

        def cut_slope(slope: Array | float) -> Array | float:
            return slope if isinstance(slope, float) else slope[index]

        return Rows(
            {name: values[index] for name, values in self.features.items()},
            self.y[index],
            self.weights[index],
            cut(self.observed),
            cut(self.copies),
            cut(self.groups),
            tuple(
                replace(
                    nuisance,
                    score=nuisance.score[index],
                    weight_slope=cut_slope(nuisance.weight_slope),
                    outcome_slope=cut_slope(nuisance.outcome_slope),
                )
                for nuisance in self.nuisances
            ),
        )
