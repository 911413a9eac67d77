"""The test of proportional odds: score tests that each covariate acts alike at all cut points."""

from dataclasses import replace

import numpy as np

from sklearn_plm._checks.data_driven.components import Choices
from sklearn_plm._checks.data_driven.order_selection import Selection
from sklearn_plm._checks.findings import PROPORTIONAL_ODDS, Findings, smallest
from sklearn_plm._checks.residuals.stages import loaded
from sklearn_plm._checks.scores.features import Features
from sklearn_plm._checks.scores.totals import Evidence
from sklearn_plm._typing import Array

# A smooth's covariate may break the assumption in more ways than a straight line.
_WAVES_IF_SMOOTHED = 3


def with_proportional_odds(findings: Findings, evidence: Evidence) -> tuple[Findings, Evidence]:
    """Add a block for each covariate, if the outcome's classes are ordered."""
    pilot = evidence.pilot
    if "trends" not in pilot.rows.loadings:
        return findings, evidence
    tables: dict[str, Array] = {}
    for name, covariate in pilot.examination.covariates.items():
        if (bins := pilot.bins[name]).levels is None:
            tables[name] = bins.rank_cosines(_WAVES_IF_SMOOTHED if covariate.is_smoothed else 1)
        else:
            tables[name] = bins.indicators(pilot.n_cases)[:-1]
    across = Evidence.of(pilot, Features(tables, {}), loaded(pilot, evidence.residuals, "trends"))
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
    return findings.extended(added), replace(evidence, across_cuts=across)
