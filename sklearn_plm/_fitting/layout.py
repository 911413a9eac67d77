"""Where each term's columns lie in the design matrix, and how rows fill them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_plm._numerics.block import Block
from sklearn_plm._numerics.columns import stack_centred
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._numerics.runs import RUN
from sklearn_plm._numerics.typing import Array
from sklearn_plm._smoothers.basis import SmoothBasis

MOST_COLUMNS = 4000
# A factor with more columns than this is cheaper as one sparse entry per row.
_MOST_DENSE_DUMMIES = 10
_ROWS_FOR_CENTRES = 128


@dataclass(frozen=True)
class LinearTerm:
    """Every product of one column from each of some features; the first varies fastest.

    Attributes
    ----------
    label : str
        The term's name, such as ``C(sex):age``.
    names : tuple of str
        The names of its columns.
    keys : tuple of str
        The features.
    contrasts : tuple of array or None
        For a categorical feature, the columns that each level stands for.
    is_nested : bool
        Whether the term is a function of one smooth's covariates.
    """

    label: str
    names: tuple[str, ...]
    keys: tuple[str, ...]
    contrasts: tuple[Array | None, ...]
    is_nested: bool = False

    @cached_property
    def is_sparse(self) -> bool:
        """Whether the design holds an indicator of each level in place of the columns."""
        is_factor = len(self.keys) == 1 and self.contrasts[0] is not None
        return is_factor and len(self.names) > _MOST_DENSE_DUMMIES

    def columns(self, features: Mapping[str, Array]) -> Iterable[Array]:
        """Return the term's columns."""
        result = None
        for key, contrast in zip(self.keys, self.contrasts, strict=True):
            part = features[key].T if contrast is None else contrast.T.take(features[key], axis=1)
            if result is None:
                result = part
            else:
                products = np.multiply(np.atleast_2d(part)[:, None], result, dtype=float)
                result = products.reshape(len(products) * products.shape[1], part.shape[-1])
        assert result is not None
        return [result] if result.ndim == 1 else result


@dataclass(frozen=True)
class Layout:
    """The raw design: the constant, dense linear columns, level indicators, smooth bases.

    Attributes
    ----------
    centres : array
        What is subtracted from each dense column, so that large values lose no digits in sums.
    offsets : tuple of str
        The features that enter the predictor with coefficient one.
    """

    linear: tuple[LinearTerm, ...]
    smooths: tuple[SmoothBasis, ...]
    offsets: tuple[str, ...]
    has_intercept: bool
    centres: Array

    @classmethod
    def build(
        cls,
        linear: tuple[LinearTerm, ...],
        smooths: tuple[SmoothBasis, ...],
        offsets: tuple[str, ...],
        has_intercept: bool,
        rows: Partitions[Rows],
    ) -> Layout:
        """Lay the terms out, and centre the dense columns roughly on `rows`."""
        n_dense = has_intercept + sum(len(term.names) for term in linear if not term.is_sparse)
        layout = cls(linear, smooths, offsets, has_intercept, np.zeros(n_dense))
        check_width(layout.width)
        if not has_intercept:
            return layout
        totals = np.sum(rows.collect(_leading_totals, layout), axis=0)
        layout.centres[1:] = totals[1:] / totals[0]
        return layout

    @cached_property
    def names(self) -> list[str]:
        """The names of the linear columns."""
        return [name for term in self.linear for name in term.names]

    @property
    def curve_labels(self) -> list[str]:
        """The labels of the smooths' curves."""
        return [label for basis in self.smooths for label in basis.term.curve_labels]

    @cached_property
    def spans(self) -> list[slice]:
        """The raw columns of each linear term, then of each smooth."""
        dense, sparse = int(self.has_intercept), len(self.centres)
        spans = []
        for term in self.linear:
            if term.is_sparse:
                spans.append(slice(sparse, sparse := sparse + len(term.contrasts[0])))  # type: ignore[arg-type]
            else:
                spans.append(slice(dense, dense := dense + len(term.names)))
        return spans + [slice(sparse, sparse := sparse + basis.size) for basis in self.smooths]

    @cached_property
    def width(self) -> int:
        """The number of raw columns."""
        return max([len(self.centres), *(span.stop for span in self.spans)])

    @property
    def smooth_spans(self) -> list[slice]:
        """The raw columns of each smooth."""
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
        return len(self._sparse_terms) + sum(basis.n_runs for basis in self.smooths)

    @property
    def multipliers(self) -> list[str | None]:
        """None, then each number that multiplies a smooth."""
        return [None, *(basis.term.by for basis in self.smooths if basis.term.is_varying_slope)]

    def by_variables(self) -> Iterator[tuple[slice, list[int]]]:
        """Yield the slopes of each term that is a ``by`` variable, and the curves it multiplies."""
        keys = [(basis.term.by,) for basis in self.smooths for _ in basis.term.curve_labels]
        first = 0
        for term in self.linear:
            slopes = slice(first, first := first + len(term.names))
            if term.keys in keys:
                yield slopes, [curve for curve, key in enumerate(keys) if key == term.keys]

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

    def expand(self, rows: Rows) -> Block:
        """Return the design matrix of `rows`."""
        return self.block(rows.features, len(rows))

    def block(self, features: Mapping[str, Array], n_rows: int) -> Block:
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
        for basis, span in zip(self.smooths, self.smooth_spans, strict=True):
            runs = slice(run, run := run + basis.n_runs)
            basis.fill(features, span.start - n_dense, starts[runs], values[runs])
        return Block(self.dense(features, n_rows), starts, values, self.width - n_dense)

    def dense(self, features: Mapping[str, Array], n_rows: int) -> Array:
        """Return the centred dense columns, as the rows of an array."""
        dense = np.empty((len(self.centres), n_rows))
        first = int(self.has_intercept)
        dense[:first] = 1.0
        columns = [column for term, _ in self._dense_terms for column in term.columns(features)]
        stack_centred(columns, self.centres[first:], dense[first:])
        return dense

    def offset(self, features: Mapping[str, Array]) -> Array | float:
        """Return the sum of the offsets."""
        return sum((features[key].astype(float) for key in self.offsets), 0.0)

    def predictor(self, features: Mapping[str, Array], n_rows: int, coef: Array) -> Array:
        """Return the linear predictor for the raw coefficients `coef`."""
        predictor = self.block(features, n_rows).dot(coef)
        return predictor + self.offset(features) if self.offsets else predictor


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
