"""The shape of the misfit in each block, and whether a basis or the calibration is its cause."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from sklearn_plm._checks.data_driven.components import Choices
from sklearn_plm._checks.data_driven.order_selection import Selection
from sklearn_plm._checks.examination import Members
from sklearn_plm._checks.findings import PROPORTIONAL_ODDS
from sklearn_plm._checks.sample.bins import Bins
from sklearn_plm._checks.sample.stages import trends
from sklearn_plm._checks.scores.features import FeatureTables
from sklearn_plm._checks.scores.totals import RawScores
from sklearn_plm._numerics.linalg import solve
from sklearn_plm._typing import Array

_MOST_WAVES, _CASES_PER_WAVE = 60, 10
_GRID_POINTS = 41


@dataclass(frozen=True)
class Shapes:
    """Each block's features on a grid, and their coefficients.

    Attributes
    ----------
    grids : mapping of str to array
        Values or levels of each variable.
    tables, factors : mapping of str to array
        Those of `FeatureTables`, on the grids.
    coefs : mapping of tuple of str to array
        By each block's variables.
    classes : mapping of tuple of str to object
        Of classes with no order, the one that each block's shape is for: the worst predicted.
    surfaces : mapping of tuple of str to array
        The misfit of each block that tests an assumption, on its two grids.
    """

    grids: Mapping[str, Array]
    tables: Mapping[str, Array]
    factors: Mapping[str, Array]
    coefs: Mapping[Members, Array]
    classes: Mapping[Members, object] = field(default_factory=dict)
    surfaces: Mapping[Members, Array] = field(default_factory=dict)

    def evaluate(self, members: Members) -> Array:
        """Return the misfit of one block, with an axis for each of its variables."""
        if members in self.surfaces:
            return self.surfaces[members]
        coef = self.coefs[members]
        if len(members) == 1:
            return coef @ self.tables[members[0]]
        first, second = (self.factors[name] for name in members)
        return first.T @ coef.reshape(len(first), len(second)) @ second


def find_causes(raw_scores: RawScores, level: float) -> dict[str, str]:
    """Look for two faults that would otherwise be blamed on the link, for `Findings.causes`.

    A model with a design absorbs what a wrong link or an interaction does along one smoothed
    covariate, so any waves that remain there are finer than its basis. One with no design is
    miscalibrated if a function of its own predictions explains its residuals.
    """
    pilot, rows = raw_scores.pilot, raw_scores.pilot.rows
    if pilot.design.block.width:
        n_units = pilot.examination.n_groups or pilot.n_cases
        count = int(np.clip(n_units // _CASES_PER_WAVE, 1, _MOST_WAVES))
        names = [name for name, each in pilot.examination.covariates.items() if each.is_smoothed]
        cause, tables = "basis", {name: pilot.bins[name].rank_cosines(count) for name in names}
    else:
        *_, (name, bins) = pilot.bins.items()  # the fitted value, or the covariate that it repeats
        centred = rows.weights * (rows.fitted - np.average(rows.fitted, weights=rows.weights))
        means = np.bincount(rows.codes[name], centred, len(bins.shares)) / bins.shares.clip(1e-12)
        cause, tables = (
            "calibration",
            {name: np.vstack([np.ones(len(means)), means, bins.rank_cosines(3)[1:]])},
        )
    if not tables:
        return {}
    own = raw_scores.residuals.means
    residuals = replace(raw_scores.residuals, tested=(own.start, len(own), len(own)))
    pivot = RawScores.of(pilot, FeatureTables(tables, {}), residuals)
    adjusted = Choices.make(pivot, Selection("A1", 0.0, pilot.n_cases)).adjusted
    return {name: cause for name, p in zip(tables, adjusted, strict=True) if p <= level}


def estimate_shapes(raw_scores: RawScores) -> Shapes:
    """Take one scoring step along each block's features: a series estimate of what is missing."""
    pilot, features = raw_scores.pilot, raw_scores.features
    grids = {name: grid_of(bins) for name, bins in pilot.bins.items()}
    law, coefs, classes = pilot.examination.classes, {}, {}
    surfaces: dict[Members, Array] = {}
    for members, steps, gains in _steps(raw_scores, raw_scores.residuals.means):
        coefs[members] = steps[worst := gains.argmax()]
        if law and law.predictor_labels:
            classes[members] = law.predictor_labels[worst]
    if law and (across := raw_scores.across_cuts):
        grids[PROPORTIONAL_ODDS] = np.array(law.reported_constants()[0], object)
        changes = trends(law) - trends(law).mean(1, keepdims=True)
        for (name,), steps, _ in _steps(across, range(1, 1 + len(changes))):
            table = interpolate(across.features.tables[name], pilot.bins[name], grids[name])
            surfaces[PROPORTIONAL_ODDS, name] = changes.T @ steps @ table

    def on_grids(tables: Mapping[str, Array]) -> dict[str, Array]:
        return {
            name: interpolate(table, pilot.bins[name], grids[name])
            for name, table in tables.items()
        }

    return Shapes(
        grids, on_grids(features.tables), on_grids(features.factors), coefs, classes, surfaces
    )


def _steps(raw_scores: RawScores, functions: range) -> Iterator[tuple[Members, Array, Array]]:
    """Yield each block, with a step along each of some `functions`, and what that gains."""
    pilot, features, slopes = raw_scores.pilot, raw_scores.features, raw_scores.residuals.slopes
    ratios = np.ones((1, 1)) if functions == range(1) else slopes[functions] / slopes[0]
    information = pilot.rows.weights * slopes[0] * ratios**2
    for members, sums in zip(features.blocks, raw_scores.totals.blocks, strict=True):
        columns, steps = features.columns(members, pilot.rows), sums[functions]
        for step, own in zip(steps, information, strict=True):
            gram = columns * own @ columns.T
            # A ridge of some ten rows tames the features that the data barely support. It is not
            # scaled by feature, so that those which a statistic plays down are smoothed away too.
            ridge = 10 * gram.diagonal().max(initial=0) / pilot.n_cases or 1.0
            step[:] = solve(gram + ridge * np.eye(len(gram)), step)
        yield members, steps, (steps * sums[functions]).sum(1)


def grid_of(bins: Bins) -> Array:
    """Return the values or levels of a variable at which to show a misfit."""
    if bins.levels is not None:
        return np.fromiter(bins.levels, object, len(bins.levels))
    if len(bins.values) <= _GRID_POINTS // 4:
        return bins.values
    lower, upper = bins.quantiles(np.array([0.01, 0.99]))
    if lower == upper:
        lower, upper = bins.values[[0, -1]]
    return np.linspace(lower, upper, _GRID_POINTS)


def interpolate(table: Array, bins: Bins, grid: Array) -> Array:
    """Move a table from the bins to that grid."""
    if bins.levels is not None:
        return table
    position = np.interp(grid, bins.values, np.arange(len(bins.values)))
    below = position.astype(np.intp)
    above = np.minimum(below + 1, len(bins.values) - 1)
    return table[:, below] + (position - below) * (table[:, above] - table[:, below])
