"""The rows of an examination, binned and sampled for either test."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_plm._checks.examination import PREDICTOR, Examination
from sklearn_plm._checks.importance import Importance
from sklearn_plm._checks.pilot import pilot_size, thin
from sklearn_plm._checks.variables import (
    Variable,
    add_codes,
    bin_variables,
    move_precision,
    scaled,
)
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.partitions import InMemory, Partitions
from sklearn_plm._numerics.rows import Rows, concatenate, gather
from sklearn_plm._typing import Array

_MOST_BINS = 255


class NoDesign:
    """The design of a fixed predictor, which estimated nothing from the rows."""

    def expand(self, rows: Rows) -> DesignMatrix:
        """Return a matrix with no columns."""
        return DesignMatrix.from_dense(np.empty((0, len(rows))))


@dataclass(frozen=True)
class Study:
    """All rows, for sums of scores, and a bounded sample of them, for everything else.

    Attributes
    ----------
    examination : Examination
        What was asked.
    rows : Partitions of Rows
        Every row, with its bins. Precision weights have moved into `scale_of`.
    pilot : Rows
        The sample, whose weights and copies make its sums estimate those of all rows.
    block : DesignMatrix
        The pilot's design matrix.
    variables : mapping of str to Variable
        The covariates, and then the fitted value unless it repeats the only one.
    is_complete : bool
        Whether the pilot holds every row.
    """

    examination: Examination
    rows: Partitions[Rows]
    pilot: Rows
    block: DesignMatrix
    variables: Mapping[str, Variable]
    is_complete: bool

    @classmethod
    def of(cls, examination: Examination) -> Study:
        """Prepare the rows, in two passes."""
        rows, layout = examination.rows, examination.layout
        if examination.weighting == "precision":
            rows = rows.map(move_precision)
        rows = rows.cached()
        size = pilot_size(examination.n_rows, 0)
        if size is None:
            sample = gather(rows)
        else:
            sample = concatenate(rows.collect(thin, size / examination.n_rows))
        variables = bin_variables(examination, sample, None if size is None else _MOST_BINS)
        block = layout.expand(sample)
        if size is None:
            pilot = add_codes(sample, variables)
            return cls(examination, InMemory([pilot]), pilot, block, variables, True)

        rows = rows.map(add_codes, variables).cached()
        size = pilot_size(examination.n_rows, block.width) or examination.n_rows
        importance = Importance.learn(examination, add_codes(sample, variables), block, variables)
        pilot = concatenate(rows.collect(importance.thin, size / examination.n_rows))
        return cls(examination, rows, pilot, layout.expand(pilot), variables, False)

    @cached_property
    def design(self) -> Array:
        """The pilot's design matrix, as an array of shape (n_columns, n_rows)."""
        return scaled(self.block.to_dense(), self.pilot)

    @property
    def n_cases(self) -> float:
        """The number of independent cases, frequency weights counted."""
        if self.examination.weighting != "frequency":
            return float(self.examination.n_rows)
        return float(self.pilot.weights.sum())

    @property
    def n_sampled(self) -> float:
        """How many of them the pilot holds."""
        return self.n_cases * min(len(self.pilot) / self.examination.n_rows, 1)

    @property
    def fitted_name(self) -> str | None:
        """The name of the fitted value's block, if it has one."""
        return next((name for name, (key, _) in self.variables.items() if key == PREDICTOR), None)

    @property
    def needs_sandwich(self) -> bool:
        """Whether sampling weights or clusters make the model's own variances wrong."""
        return self.examination.weighting == "sampling" or self.examination.n_groups > 0
