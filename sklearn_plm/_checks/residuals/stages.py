"""Residuals of three or more classes, whose rows have been split into yes/no stages."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sklearn_plm._checks.examination import ExaminedRows
from sklearn_plm._checks.sample.pilot import Pilot
from sklearn_plm._checks.scores.totals import Evaluate, Residuals
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._typing import Array


def loaded(pilot: Pilot, score: Residuals, key: str, most_paired: int | None = None) -> Residuals:
    """Test the pivot of `score` times the loadings under `key`. The mean's give shapes."""
    keys = list(dict.fromkeys([key, "mean"]))
    ratios, count = _ratios(pilot.rows, keys), pilot.rows.loadings[key].shape[1]
    return replace(
        score,
        evaluate=partial(_evaluate, score.evaluate, keys),
        values=score.values[0] * ratios,
        slopes=score.slopes[0] * ratios,
        roots=(score.roots[0][0] * ratios,),
        tested=(1, count, min(count, most_paired or count)),
        means=range(len(ratios) - pilot.rows.loadings["mean"].shape[1], len(ratios)),
    )


def _ratios(rows: ExaminedRows, keys: Sequence[str]) -> Array:
    return np.vstack([np.ones(len(rows)), *(rows.loadings[key].T for key in keys)])


def _evaluate(
    score: Evaluate, keys: Sequence[str], rows: ExaminedRows, block: DesignMatrix
) -> Array:
    return score(rows, block)[0] * _ratios(rows, keys)
