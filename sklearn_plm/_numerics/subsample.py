"""A few of many rows, drawn without random numbers. Fits start from them."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from sklearn_plm._numerics.resampling import even_draws
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._typing import Array

_draws = lru_cache(maxsize=4)(even_draws)


def thin(rows: Rows, chance: Array | float) -> Rows:
    """Keep each row with the given chance, and record how many it then stands for."""
    draws = _draws(len(rows))
    kept = ((draws if rows.units is None else draws[rows.units]) < chance).nonzero()[0]
    inflation = 1 / np.minimum(np.broadcast_to(chance, len(rows))[kept], 1)
    return replace(rows.take(kept), inflation=inflation)


def inflate(rows: Rows) -> Rows:
    """Turn thinned rows into as many copies as they stand for, so that sums estimate the whole."""
    assert rows.inflation is not None
    return replace(
        rows,
        weights=rows.weights * rows.inflation,
        copies=rows.cases * rows.inflation,
        nuisances=tuple(
            replace(each, score=each.score * rows.inflation) for each in rows.nuisances
        ),
        inflation=None,
    )
