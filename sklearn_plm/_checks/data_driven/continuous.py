"""The three score tests of additive errors: of the model, its mean and its variance."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sklearn_plm._checks.data_driven.components import Choices
from sklearn_plm._checks.data_driven.order_selection import Selection
from sklearn_plm._checks.examination import ExaminedRows
from sklearn_plm._checks.residuals.errors import UNIT, Refit
from sklearn_plm._checks.residuals.variances import error_variances, unexplained
from sklearn_plm._checks.sample.pilot import Pilot
from sklearn_plm._checks.sample.projection import Design, Projection
from sklearn_plm._checks.scores.features import NO_FEATURES, FeatureTables
from sklearn_plm._checks.scores.totals import RawScores, Residuals
from sklearn_plm._inference.error_score import ErrorScore
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class LeastSquares:
    """The unpenalised least-squares fit, from which the tests of the model and variance start."""

    pilot: Pilot
    features: FeatureTables
    selection: Selection
    refit: Refit

    def check_model(self, is_adaptive: bool) -> Choices | None:
        """Test that the mean is right and the errors are independent of the covariates.

        Return None if one step along the adaptive score leaves the fit further off than the truth
        would be. The score then bends sharply within the fit's error, as around a point mass.
        """
        refit = self.refit
        if is_adaptive:
            first, information = self._efficient(refit, True, NO_FEATURES)
            step = first.residuals.projection.solve(first.totals.design)
            refit = refit.moved(step / np.sqrt(information))
        raw_scores, _ = self._efficient(refit, is_adaptive, self.features)
        projection = raw_scores.residuals.projection
        if is_adaptive and projection.explained(raw_scores.totals.design) > projection.rank:
            return None
        return self._homoscedastic(raw_scores, projection.rank)

    def check_variance(self, mean: RawScores, selected: list[Array], count: int) -> Choices:
        """Test that absolute errors have one mean, once the `selected` features mend the fit."""
        pilot, rows = self.pilot, self.pilot.rows
        refit, free = self._mend(mean, selected)
        stretch = free**-0.5
        errors = refit.of(pilot) * stretch
        # Taking out this multiple of the error leaves a response that the fit does not move.
        skew = np.average(np.sign(errors), weights=rows.weights)
        evaluate = partial(_spread, refit, skew, stretch if pilot.is_complete else 1.0)
        values = evaluate(rows, pilot.design.block)
        centre = np.average(values[0], weights=rows.weights)
        values, evaluate = values - centre, partial(evaluate, centre=centre)

        tables = {
            name: np.cos(np.arange(1, count + 1)[:, None] * (np.pi * bins.midranks))
            if bins.levels is None
            else bins.indicators(pilot.n_cases)[:-1]
            for name, bins in pilot.bins.items()
        }
        # A row's squared correlations with all rows add up to 1 / (1 - leverage), and bound those
        # of the absolute errors. In a small level that is O'Brien's (1978) correction.
        root = stretch
        if pilot.examination.needs_sandwich:
            root = root * np.sqrt(error_variances(pilot, np.abs(values[0]), np.zeros(len(rows))))
        constant = Projection.centred(pilot.design.block.width)
        spread = Residuals(evaluate, values, UNIT, (root[None],), constant, mean=0.0)
        raw_scores = RawScores.of(pilot, FeatureTables(tables, {}), spread)
        if pilot.examination.needs_sandwich:
            return Choices.make(raw_scores, self.selection)
        return self._homoscedastic(raw_scores, 1)

    def _efficient(
        self, refit: Refit, is_adaptive: bool, features: FeatureTables
    ) -> tuple[RawScores, float]:
        """Set up the efficient score, as least squares in coordinates of its own.

        With information J and error variance tau, a column w becomes w - mean(w) plus
        mean(w) / sqrt(J tau), and the response is psi(e) / sqrt(J) + mean(e) / sqrt(tau).
        """
        pilot, weights, errors = self.pilot, self.pilot.rows.weights, refit.of(self.pilot)
        gaussian = psi = ErrorScore.gaussian(errors, weights)
        if is_adaptive:
            psi = ErrorScore.estimate(errors, weights, pilot.n_sampled)
        projection, level, share = pilot.projection, 0.0, 0.0
        if not projection.spans(pilot.design, np.ones(len(errors)), weights):
            total, size = pilot.sum(_sum_errors, refit)
            level = total / size * np.sqrt(gaussian.information)
            share = np.sqrt(gaussian.information / psi.information)
            projection = Projection.onto(pilot.design, weights, 1 - share)
        evaluate = partial(_standard_score, psi, refit)
        residuals = Residuals(evaluate, UNIT, UNIT, (UNIT,), projection, mean=share * level)
        raw_scores = RawScores.of(pilot, features, residuals)
        squares = raw_scores.totals.squares + pilot.n_cases * (1 - share**2) * level**2
        return replace(
            raw_scores, totals=raw_scores.totals._replace(squares=squares)
        ), psi.information

    def _homoscedastic(self, raw_scores: RawScores, n_fitted: int) -> Choices:
        totals = raw_scores.totals
        left = totals.squares - raw_scores.residuals.projection.explained(totals.design)
        freedom = self.pilot.n_cases - n_fitted if left > 0 else 0
        return Choices.make(raw_scores, self.selection, (left, freedom))

    def _mend(self, mean: RawScores, selected: list[Array]) -> tuple[Refit, Array]:
        """Refit with some features added to the design. Return it, and one minus the leverages."""
        pilot, features, block = self.pilot, self.features, self.pilot.design.block
        parts = zip(features.blocks, selected, mean.totals.blocks, strict=True)
        chosen = [(members, kept, sums[0]) for members, kept, sums in parts if len(kept)]
        columns = [features.columns(members, pilot.rows)[kept] for members, kept, _ in chosen]
        wider = replace(
            pilot, design=Design(replace(block, dense=np.vstack([*columns, block.dense])))
        )
        coef = wider.projection.solve(
            np.concatenate([*(sums[kept] for _, kept, sums in chosen), mean.totals.design])
        )
        start, feature_coefs = 0, []
        for members, kept, sums in chosen:
            padded = np.zeros(len(sums))
            padded[kept] = coef[start : (start := start + len(kept))]
            feature_coefs.append((members, padded))
        refit = Refit(self.refit.moved(coef[start:]).coef, features, tuple(feature_coefs))
        return refit, unexplained(wider.leverages(wider.projection))


def _sum_errors(rows: ExaminedRows, block: DesignMatrix, refit: Refit) -> tuple[float, float]:
    return rows.weights @ refit(rows, block)[0], rows.weights.sum()


def _standard_score(
    psi: ErrorScore, refit: Refit, rows: ExaminedRows, block: DesignMatrix
) -> Array:
    return psi(refit(rows, block)) / np.sqrt(psi.information)


def _spread(
    refit: Refit,
    skew: float,
    stretch: Array | float,
    rows: ExaminedRows,
    block: DesignMatrix,
    centre: float = 0.0,
) -> Array:
    errors = refit(rows, block) * stretch
    return np.abs(errors) - skew * errors - centre
