"""The rows that a picture marks, counts or averages over."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_plm._data.chunks import Chunk, check_weights, read_weights
from sklearn_plm._data.filling import filled
from sklearn_plm._estimators.state import Features, FittedState
from sklearn_plm._tables.table import Table, check_index
from sklearn_plm._typing import Array
from sklearn_plm.plot._drawing import evenly


def weights_of(table: Table, sample_weight: Any) -> Array:
    """Return a weight for each row of `table`."""
    check_index(X=table.data, sample_weight=sample_weight)
    return check_weights(read_weights(1 if sample_weight is None else sample_weight, table.n_rows))


@dataclass(frozen=True)
class Population:
    """The complete or filled rows of positive weight, as columns and as the model's features.

    Attributes
    ----------
    positions : int array
        Their places among the rows that were given.
    """

    chunk: Chunk
    features: Features
    weights: Array
    positions: Array

    @classmethod
    def read(
        cls, state: FittedState, X: Any, sample_weight: Any, has_outcome: Array | bool = True
    ) -> Population:
        """Read what the model sees of the user's rows."""
        table = state.encoder.align(X, state.facts.estimator)
        weights = weights_of(table, sample_weight) * has_outcome
        chunk = Chunk({name: table.column(name) for name in state.encoder.columns}, table.n_rows)
        chunk = filled(chunk, state.encoder.fills)
        is_kept = np.all([weights > 0, *(~gap for gap in chunk.gaps().values())], axis=0)
        if not len(kept := np.flatnonzero(is_kept)):
            raise ValueError("X has no row that is complete and has a positive sample_weight.")
        chunk = chunk.take(kept, len(kept))
        return cls(chunk, state.encoder.features(chunk, "raise")[0], weights[kept], kept)

    def has_own(self, names: Iterable[str]) -> Array:
        """Flag the rows in which none of these columns was filled in."""
        masks = [gaps for name in names if (gaps := self.chunk.columns[name].gaps) is not None]
        return ~np.any([np.zeros(self.chunk.size, bool), *masks], axis=0)

    def thinned(self, most: int) -> Population:
        """Return at most `most` rows."""
        index = evenly(self.chunk.size, most)
        chunk = self.chunk.take(index, len(index))
        features = {key: values[index] for key, values in self.features.items()}
        return Population(chunk, features, self.weights[index], self.positions[index])
