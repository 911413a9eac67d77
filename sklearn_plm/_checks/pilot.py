"""A bounded, deterministic sample of the rows, which stands in for them in covariances."""

import zlib

import numpy as np

from sklearn_plm._numerics import subsample
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._numerics.subsample import inflate
from sklearn_plm._typing import Array


def pilot_size(n_rows: int, n_columns: int) -> int | None:
    """Return how many rows to sample, or None if all of them cost little more."""
    size = max(int(np.clip(20 * np.sqrt(n_rows), 2_000, 20_000)), 20 * n_columns)
    return size if n_rows > 2 * size else None


def thin(rows: Rows, chance: Array | float, salt: int = 0) -> Rows:
    """Keep each row with the given chance, as enough copies to stand for those left out."""
    start = zlib.crc32(rows.y[:256].tobytes(), salt) / 2**32
    return inflate(subsample.thin(rows, chance, start))
