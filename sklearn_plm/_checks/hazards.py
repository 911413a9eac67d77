"""The test of proportional hazards: score tests that each covariate acts alike at all times."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from sklearn_plm._checks.data_driven.components import standardised
from sklearn_plm._checks.examination import Members
from sklearn_plm._checks.findings import PROPORTIONAL_HAZARDS, Findings, smallest
from sklearn_plm._checks.misfit import Shapes, grid_of, interpolate
from sklearn_plm._checks.residuals.conditional import OverTime, Setting
from sklearn_plm._checks.sample.bins import Bins
from sklearn_plm._checks.sample.pilot import Pilot
from sklearn_plm._checks.scores.correction import BlockScore
from sklearn_plm._likelihoods.cox import RiskSets
from sklearn_plm._numerics.linalg import positive_solver
from sklearn_plm._numerics.null_laws import cauchy_combination
from sklearn_plm._typing import Array

# The prior weights of a hazard ratio that drifts one way, and of one that may turn as well.
_DRIFT_PRIORS = np.array([0.75, 0.25])


def with_proportional_hazards(
    findings: Findings, shapes: Shapes, pilot: Pilot
) -> tuple[Findings, Shapes]:
    """Test whether each covariate's effect changes with time (Grambsch and Therneau, 1994)."""
    conditioning, covariates = pilot.examination.conditioning, pilot.examination.covariates
    if conditioning is None or not isinstance(law := (setting := Setting(pilot)).law, RiskSets):
        return findings, shapes
    times = law.rows.stops[law.members][law.times]
    ranks = Bins.from_values(times, law.masses, computed=True)
    drifts = _polynomials(ranks.midranks, len(_DRIFT_PRIORS))
    probe = OverTime(law, drifts[:, None, ranks.code(times)], np.zeros(len(law.rows), int))
    grids = {**shapes.grids, PROPORTIONAL_HAZARDS: grid_of(ranks)}
    surfaces: dict[Members, Array] = {}
    found = np.tile([np.nan, np.nan, 0], (len(covariates), 1))
    for place, (name, covariate) in enumerate(covariates.items()):
        if (bins := pilot.bins[name]).levels is None:  # a curve may have a bend and no trend
            table = _polynomials(bins.positions, 1 + covariate.is_smoothed)
        else:
            table = bins.indicators(pilot.n_cases)[: max(len(bins.levels) - 1, 1)]
        block = setting.corrected(probe, table.take(setting.rows.codes[name], axis=1))
        found[place] = _test_drift(block, len(table))
        coef = positive_solver(block.covariance, 1e-3 * block.sizes + 1e-300)(block.score)
        effects = interpolate(table - (table @ bins.shares)[:, None], bins, grids[name])
        over_time = interpolate(drifts, ranks, grids[PROPORTIONAL_HAZARDS]).T
        surfaces[PROPORTIONAL_HAZARDS, name] = over_time @ coef.reshape(len(drifts), -1) @ effects
    statistics, pvalues, dimensions = found.T
    adjusted = np.minimum(pvalues * np.count_nonzero(dimensions), 1)
    parts = list(surfaces), statistics, pvalues, adjusted, np.nan, smallest(adjusted)
    added = Findings(*parts, dimensions=dimensions.astype(int))
    return findings.extended(added), replace(shapes, grids=grids, surfaces=surfaces)


def _polynomials(positions: Array, count: int) -> Array:
    return legendre.legvander(2 * positions - 1, count).T[1:]


def _test_drift(block: BlockScore, n_features: int) -> tuple[float, float, int]:
    """Combine the tests of each degree in time. Return the best one's statistic and size too."""
    components, kept = standardised(block)
    counts = kept[: len(components)].searchsorted(n_features * (1 + np.arange(len(_DRIFT_PRIORS))))
    if not (is_tested := counts > 0).any():
        return np.nan, np.nan, 0
    counts = counts[is_tested]
    statistics = np.cumsum(components**2)[counts - 1]
    best = (pvalues := special.chdtrc(counts, statistics)).argmin()
    return statistics[best], cauchy_combination(pvalues, _DRIFT_PRIORS[is_tested]), counts[best]
