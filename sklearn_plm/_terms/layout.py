"""Where each term's columns lie in the design matrix, and how rows fill them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_plm._compiled.columns import stack_centred
from sklearn_plm._compiled.runs import RUN
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._terms.linear import LinearTerm
from sklearn_plm._terms.random import RandomTerm
from sklearn_plm._terms.smooth import Smooth
from sklearn_plm._terms.term import Term
from sklearn_plm._typing import Array

MOST_COLUMNS = 4000
_ROWS_FOR_CENTRES = 128


@dataclass(frozen=True)
class Layout:
    """The raw design: the constant, dense linear columns, level indicators, penalised terms.

    Attributes
    ----------
    penalised : tuple of Term
        The smooths, and then any other terms that have penalties.
    centres : array
        What is subtracted from each dense column, so that large values lose no digits in sums.
    offsets : tuple of str
        The features that enter the predictor with coefficient one.
    random : tuple of RandomTerm
        These have no columns. Their fitted effects are part of the `offset`.
    """

    linear: tuple[LinearTerm, ...]
    penalised: tuple[Term, ...]
    offsets: tuple[str, ...]
    has_intercept: bool
    centres: Array
    random: tuple[RandomTerm, ...] = ()

    @classmethod
    def build(
        cls,
        linear: tuple[LinearTerm, ...],
        penalised: tuple[Term, ...],
        offsets: tuple[str, ...],
        has_intercept: bool,
        rows: Partitions[Rows],
    ) -> Layout:
        """Lay the terms out, and centre the dense columns roughly on `rows`."""
        n_dense = has_intercept + sum(len(term.names) for term in linear if not term.is_sparse)
        layout = cls(linear, penalised, offsets, has_intercept, np.zeros(n_dense))
        check_width(layout.width)
        if not has_intercept:
            return layout
        totals = rows.sum(_leading_totals, layout)
        layout.centres[1:] = totals[1:] / totals[0]
        return layout

    @property
    def terms(self) -> tuple[LinearTerm | Term, ...]:
        """All of them, in the order of `spans`."""
        return (*self.linear, *self.penalised)

    @cached_property
    def smooths(self) -> tuple[Smooth, ...]:
        """The penalised terms that are smooths."""
        return tuple(term for term in self.penalised if isinstance(term, Smooth))

    @cached_property
    def names(self) -> list[str]:
        """The names of the linear columns."""
        return [name for term in self.linear for name in term.names]

    @property
    def curve_labels(self) -> list[str]:
        """The labels of the penalised terms' curves."""
        return [label for term in self.penalised for label in term.labels]

    @cached_property
    def spans(self) -> list[slice]:
        """The raw columns of each linear term, then of each penalised one."""
        dense, sparse = int(self.has_intercept), len(self.centres)
        spans = []
        for term in self.linear:
            if term.is_sparse:
                spans.append(slice(sparse, sparse := sparse + len(term.contrasts[0])))  # type: ignore[arg-type]
            else:
                spans.append(slice(dense, dense := dense + len(term.names)))
        return spans + [slice(sparse, sparse := sparse + term.size) for term in self.penalised]

    @cached_property
    def width(self) -> int:
        """The number of raw columns."""
        return max([len(self.centres), *(span.stop for span in self.spans)])

    @property
    def penalised_spans(self) -> list[slice]:
        """The raw columns of each penalised term."""
        return self.spans[len(self.linear) :]

    @cached_property
    def _dense_terms(self) -> list[tuple[LinearTerm, slice]]:
        return [(term, span) for term, span in self._linear_spans() if not term.is_sparse]

    @cached_property
    def _sparse_terms(self) -> list[tuple[LinearTerm, slice]]:
        return [(term, span) for term, span in self._linear_spans() if term.is_sparse]

    def _linear_spans(self) -> Iterator[tuple[LinearTerm, slice]]:
        return zip(self.linear, self.spans, strict=False)

    @cached_property
    def _n_runs(self) -> int:
        return len(self._sparse_terms) + sum(term.n_runs for term in self.penalised)

    def slope_map(self) -> tuple[Array, Array]:
        """Return the map from slopes to raw coefficients, and each slope's column's centre."""
        matrix = np.zeros((self.width, len(self.names)))
        first = 0
        for term, span in self._linear_spans():
            own = slice(first, first := first + len(term.names))
            if term.is_sparse:
                matrix[span, own] = term.contrasts[0]
            else:
                matrix[span, own].flat[:: len(term.names) + 1] = 1.0
        return matrix, self.centres @ matrix[: len(self.centres)]

    def expand(self, rows: Rows) -> DesignMatrix:
        """Return the design matrix of `rows`."""
        return self.design(rows.features, len(rows))

    def design(self, features: Mapping[str, Array], n_rows: int) -> DesignMatrix:
        """Return the design matrix for the given features."""
        n_dense = len(self.centres)
        starts = np.empty((self._n_runs, n_rows), np.uint32)
        values = np.empty((self._n_runs, n_rows, RUN))
        run = 0
        for term, span in self._sparse_terms:
            starts[run] = features[term.keys[0]]
            starts[run] += span.start - n_dense
            values[run] = 0.0
            values[run, :, 0] = 1.0
            run += 1
        for penalised, span in zip(self.penalised, self.penalised_spans, strict=True):
            runs = slice(run, run := run + penalised.n_runs)
            penalised.fill(features, span.start - n_dense, starts[runs], values[runs])
        return DesignMatrix(self.dense(features, n_rows), starts, values, self.width - n_dense)

    def dense(self, features: Mapping[str, Array], n_rows: int) -> Array:
        """Return the centred dense columns, as the rows of an array."""
        dense = np.empty((len(self.centres), n_rows))
        first = int(self.has_intercept)
        dense[:first] = 1.0
        columns = [column for term, _ in self._dense_terms for column in term.columns(features)]
        stack_centred(columns, self.centres[first:], dense[first:])
        return dense

    def offset(self, features: Mapping[str, Array]) -> Array | float:
        """Return the sum of the offsets and the random effects."""
        effects = sum((term.contribution(features) for term in self.random), 0.0)
        return sum((features[key].astype(float) for key in self.offsets), effects)

    def predictor(self, features: Mapping[str, Array], n_rows: int, coef: Array) -> Array:
        """Return the linear predictor for the raw coefficients `coef`."""
        predictor = self.design(features, n_rows).dot(coef)
        return predictor + self.offset(features) if self.offsets or self.random else predictor


def check_width(n_columns: int) -> None:
    """Refuse a design whose cross-products would take too long or too much memory."""
    if n_columns > MOST_COLUMNS:
        raise ValueError(
            f"The model has {n_columns:,} columns, counting factor levels and basis functions; "
            f"the limit is {MOST_COLUMNS:,}."
        )


def _leading_totals(rows: Rows, layout: Layout) -> Array:
    features = {key: values[:_ROWS_FOR_CENTRES] for key, values in rows.features.items()}
    return layout.dense(features, min(len(rows), _ROWS_FOR_CENTRES)).sum(1)
