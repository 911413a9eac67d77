"""Linear terms: columns with no penalty, whose coefficients are the slopes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_plm._typing import Array

# A factor with more columns than this is cheaper as one sparse entry per row.
_MOST_DENSE_DUMMIES = 10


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
    n_values : float
        How many independent values it has, if it is constant within the levels of a random term.
    """

    label: str
    names: tuple[str, ...]
    keys: tuple[str, ...]
    contrasts: tuple[Array | None, ...]
    is_nested: bool = False
    n_values: float = np.inf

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
