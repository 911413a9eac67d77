"""The test of proportional odds: score tests that each covariate acts alike at all cut points."""

from dataclasses import replace

import numpy as np

from sklearn_plm._checks.data_driven.components import Choices
from sklearn_plm._checks.data_driven.order_selection import Selection
from sklearn_plm._checks.findings import PROPORTIONAL_ODDS, Findings, smallest
from sklearn_plm._checks.residuals.stages import loaded
from sklearn_plm._checks.scores.features import FeatureTables
from sklearn_plm._checks.scores.totals import RawScores
from sklearn_plm._typing import Array

# A smooth's covariate may break the assumption in more ways than a straight line.
_WAVES_IF_SMOOTHED = 3


def with_proportional_odds(findings: Findings, raw_scores: RawScores) -> tuple[Findings, RawScores]:
    """Add a block for each covariate, if the outcome's classes are ordered."""
    pilot = raw_scores.pilot
    if "trends" not in pilot.rows.loadings:
        return findings, raw_scores
    tables: dict[str, Array] = {}
    for name, covariate in pilot.examination.covariates.items():
        if (bins := pilot.bins[name]).levels is None:
            tables[name] = bins.rank_cosines(_WAVES_IF_SMOOTHED if covariate.is_smoothed else 1)
        else:
            tables[name] = bins.indicators(pilot.n_cases)[:-1]
    across = RawScores.of(
        pilot, FeatureTables(tables, {}), loaded(pilot, raw_scores.residuals, "trends")
    )
    choices = Choices.make(across, Selection("A1", 0.0, pilot.n_cases))
    added = Findings(
        [(PROPORTIONAL_ODDS, name) for name in tables],
        choices.statistics,
        choices.pvalues,
        choices.adjusted,
        np.nan,
        smallest(choices.adjusted),
        dimensions=choices.dimensions,
    )
    return findings.extended(added), replace(raw_scores, across_cuts=across)
