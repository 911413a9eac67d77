"""The rows to fit, with their weights on the scale of information."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sklearn_plm._numerics.families import Family
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._numerics.typing import Array


@dataclass(frozen=True)
class Sample:
    """Rows and their totals.

    Attributes
    ----------
    rows : Partitions of Rows
        With the weights multiplied by `weight_factor`, so that they sum to `n`.
    n_rows : int
        The number of rows with a positive weight.
    n : float
        The effective number of rows.
    largest_weight : float
        The largest weight of one case, as a multiple of the mean.
    constants : array
        The sum of `Family.constants`.
    n_groups, influences
        As `score_sums` and `score_covariance` take them.
    """

    rows: Partitions[Rows]
    n_rows: int
    n: float
    weight_factor: float
    largest_weight: float
    mean_outcome: float
    constants: Array
    n_groups: int = 0
    influences: tuple[Array, ...] = ()

    @classmethod
    def of(cls, rows: Partitions[Rows], family: Family, information: float | None = 1.0) -> Sample:
        """Rescale the weights to sum to Kish's effective size, times the `information` per row.

        Likelihood criteria read weights as information, so their scale must not be left to
        chance. Frequency weights come through unchanged; so does any weight if `information`
        is None.
        """
        parts = np.array(rows.collect(_totals, family))
        n_rows, cases, total, square, outcome, *constants = parts[:, 1:].sum(0)
        factor = 1.0 if information is None else information * total / square
        if factor != 1.0:
            rows = rows.map(_rescale, factor).cached()
        largest = parts[:, 0].max() * cases / total
        scaled = factor * np.array(constants)
        return cls(rows, int(n_rows), factor * total, factor, largest, outcome / total, scaled)

    def thinned(self, stride: int, family: Family) -> Sample | None:
        """Return every `stride`-th row, unless none of those has any weight."""
        rows = self.rows.map(Rows.take, slice(None, None, stride)).merged(_join)
        return Sample.of(rows, family, None) if rows.sum(lambda few: few.weights.sum()) else None


def _totals(rows: Rows, family: Family) -> Array:
    weights = rows.weights
    per_case = weights if rows.copies is None else weights / rows.copies
    n_rows = np.count_nonzero(is_used := weights > 0)
    cases = n_rows if rows.copies is None else rows.copies @ is_used
    sums = weights.sum(), weights @ per_case, weights @ rows.y
    return np.array(
        [per_case.max(initial=0), n_rows, cases, *sums, *family.constants(rows.y, weights)]
    )


def _rescale(rows: Rows, factor: float) -> Rows:
    return replace(rows, weights=rows.weights * factor)


def _join(chunks: list[Rows]) -> Rows:
    return Rows(
        {
            key: np.concatenate([rows.features[key] for rows in chunks])
            for key in chunks[0].features
        },
        np.concatenate([rows.y for rows in chunks]),
        np.concatenate([rows.weights for rows in chunks]),
    )
