"""Three or more classes as a chain of yes/no outcomes: class j or not, given none earlier.

Under the model these stages are uncorrelated, and a row's residual of any kind is the sum of its
stages' residuals times some loadings. So a test of yes/no outcomes serves, with a row for each.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from sklearn_plm._checks.examination import DEPTH, Examination, ExaminedRows, NoDesign
from sklearn_plm._checks.sample.bins import mean_cosines
from sklearn_plm._likelihoods import Binomial
from sklearn_plm._likelihoods.categorical import Categorical
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.rows import Expander
from sklearn_plm._typing import Array

_STAGE = "<stage>"
# A slope may change across the cut points as a polynomial of up to this degree.
_MOST_TRENDS = 3


def in_stages(examination: Examination) -> Examination:
    """Give each row one for each stage that it reaches. Other outcomes pass unchanged."""
    if not isinstance(law := examination.likelihood, Categorical):
        return examination
    # Weights that depend on the outcome make a row's stages depend on each other.
    n_groups = examination.n_groups or examination.n_rows * examination.needs_sandwich
    rows = examination.rows.map(_split, law, examination.parameters, bool(n_groups)).cached()
    layout = examination.layout
    return replace(
        examination,
        rows=rows,
        layout=layout if isinstance(layout, NoDesign) else _StageDesign(layout, law),
        likelihood=Binomial("logit"),
        n_rows=int(rows.sum(lambda chunk: np.count_nonzero(chunk.weights))),
        n_groups=n_groups,
        classes=law,
    )


def trends(law: Categorical) -> Array:
    """Return the ways in which a slope may change, with a column for each cut point."""
    below = np.cumsum(law.shares)[:-1]
    return legendre.legvander(2 * below - 1, min(law.n_parameters, _MOST_TRENDS)).T[1:]


@dataclass(frozen=True)
class _StageDesign:
    """The derivatives of each stage's log odds by the model's coefficients."""

    layout: Expander
    law: Categorical

    def expand(self, rows: Any) -> DesignMatrix:
        local = np.ascontiguousarray(rows.loadings["local"].T)
        return self.law.gradients(self.layout.expand(rows), rows.features[_STAGE], local)


def _split(rows: ExaminedRows, law: Categorical, cuts: Array, has_groups: bool) -> ExaminedRows:
    predictors, stages = rows.predictor.T, np.arange(len(law.labels) - 1)
    each = [law.log_odds(predictors, cuts, stage, against_later=True) for stage in stages.tolist()]
    log_odds, local = np.array([pair[0] for pair in each]), np.stack([p[1] for p in each], 1)
    if law.n_predictors == 1:
        loadings = _of_ordered(law, law.probabilities(predictors, cuts), local)
    else:  # the first class's residual is minus the sum of the others'
        classes = np.concatenate([-local.sum(0)[None], local])
        loadings = {"mean": local, "any": classes / np.sqrt(law.shares)[:, None, None]}
    stage, index = np.nonzero(stages[:, None] <= rows.y)
    if has_groups and rows.groups is None:
        # Clusters get pooled by their numbers, so those must follow neither the order of the rows,
        # which may be that of the outcome, nor each other from chunk to chunk.
        seed = int(1e3 * abs(rows.fitted).sum()) % 2**30
        rows = replace(rows, groups=seed + np.random.default_rng(seed).permutation(len(rows)))
    rows = rows.take(index).with_features({_STAGE: stage})
    return replace(
        rows,
        y=(rows.y == stage).astype(float),
        predictor=log_odds[stage, index],
        nuisances=tuple(replace(own, score=own.score * (stage == 0)) for own in rows.nuisances),
        loadings={
            key: own[:, stage, index].T for key, own in (loadings | {"local": local}).items()
        },
    )


def _of_ordered(law: Categorical, chances: Array, local: Array) -> dict[str, Array]:
    """Return the loadings of the predictor's score, the quantile's cosines, and the trends."""
    reached = chances[::-1].cumsum(0)[::-1]
    middles = 1 - reached + chances / 2
    cosines = -mean_cosines(middles.ravel(), chances.ravel(), DEPTH).reshape(DEPTH, *chances.shape)
    later = (cosines * chances)[:, :0:-1].cumsum(1)[:, ::-1] / reached[1:]

    upper = trends(law)[:, :, None]
    lower = np.roll(upper, 1, axis=1)  # the first stage takes no notice of its lower cut point
    changes = local[0] * lower + local[1] * (lower - upper)
    # Take out what a move of the predictor could do, so that a wrong mean is not blamed on these.
    weighted = local[0] * chances[:-1] * reached[1:] / reached[:-1]
    shared = (changes * weighted).sum(1) / (local[0] * weighted).sum(0).clip(1e-300)
    return {
        "mean": local[:1],
        "any": cosines[:, :-1] - later,
        "trends": changes - shared[:, None] * local[0],
    }
