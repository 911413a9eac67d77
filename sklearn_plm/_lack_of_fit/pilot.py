"""A bounded, deterministic sample of the rows, which stands in for them in covariances."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_plm._numerics.partitions import CHUNK_ROWS, InMemory, Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._numerics.typing import Array

_GOLDEN = (np.sqrt(5) - 1) / 2


def pilot_size(n_rows: int, n_columns: int) -> int | None:
    """Return how many rows to sample, or None if all of them cost little more."""
    size = max(int(np.clip(20 * np.sqrt(n_rows), 2_000, 20_000)), 20 * n_columns)
    return size if n_rows > 2 * size else None


def copies_of(rows: Rows) -> Array:
    """Return the number of independent cases that each row stands for."""
    return np.ones(len(rows)) if rows.copies is None else np.where(rows.copies > 0, rows.copies, 1)


def even_draws(count: int, start: float = 0.5) -> Array:
    """Stand in for uniform draws. These spread evenly over any run of rows, however sorted."""
    draws = start + _GOLDEN * np.arange(count)
    return draws - np.floor(draws)


def thin(rows: Rows, chance: Array | float, salt: int = 0) -> Rows:
    """Keep each row with the given chance, as enough copies to stand for those left out."""
    start = zlib.crc32(rows.y[:256].tobytes(), salt) / 2**32
    kept = np.flatnonzero(even_draws(len(rows), start) < chance)
    inflation = 1 / np.minimum(np.broadcast_to(chance, len(rows))[kept], 1)
    rows = rows.take(kept)
    return replace(
        rows,
        weights=rows.weights * inflation,
        copies=copies_of(rows) * inflation,
        nuisances=tuple(replace(each, score=each.score * inflation) for each in rows.nuisances),
    )


def gather(rows: Partitions[Rows], everything: bool = False) -> Rows:
    """Bring the rows with a positive weight, or all of them, into one chunk in this process."""
    return concatenate(rows.collect(_itself if everything else weighted_rows))


def in_chunks(rows: Rows) -> Partitions[Rows]:
    """Cut rows into chunks that fit in the cache."""
    starts = range(0, len(rows), CHUNK_ROWS)
    return InMemory([rows.take(slice(start, start + CHUNK_ROWS)) for start in starts])


def weighted_rows(rows: Rows) -> Rows:
    """Return the rows with a positive weight."""
    return rows if rows.weights.all() else rows.take(np.flatnonzero(rows.weights))


def _itself(rows: Rows) -> Rows:
    return rows


def concatenate(chunks: Sequence[Rows]) -> Rows:
    """Join chunks into one."""
    first = chunks[0]
    if len(chunks) == 1:
        return first

    def join(records: Sequence[Any], field: str) -> Any:
        parts = [getattr(record, field) for record in records]
        if parts[0] is None or isinstance(parts[0], float):
            return parts[0]
        return np.concatenate(parts)

    nuisances = tuple(
        replace(
            parts[0],
            **{field: join(parts, field) for field in ("score", "weight_slope", "outcome_slope")},
        )
        for parts in zip(*(rows.nuisances for rows in chunks), strict=True)
    )
    return Rows(
        {key: np.concatenate([rows.features[key] for rows in chunks]) for key in first.features},
        join(chunks, "y"),
        join(chunks, "weights"),
        copies=join(chunks, "copies"),
        groups=join(chunks, "groups"),
        nuisances=nuisances,
    )
