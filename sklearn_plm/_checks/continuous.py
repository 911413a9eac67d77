"""The three score tests of a continuous outcome: of the model, its mean and its variance."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from sklearn_plm._checks.components import Choices
from sklearn_plm._checks.features import Features, level_indicators
from sklearn_plm._checks.order_selection import Selection
from sklearn_plm._checks.projection import Projection
from sklearn_plm._checks.refit import NO_FEATURES, Refit, is_interpolated, leverages
from sklearn_plm._checks.scores import corrected_scores
from sklearn_plm._checks.study import Study
from sklearn_plm._checks.totals import Residuals, Totals, sum_residuals
from sklearn_plm._checks.variables import scaled
from sklearn_plm._checks.variances import error_variances
from sklearn_plm._inference.error_score import ErrorScore, is_coarse
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.rows import Expander, Rows
from sklearn_plm._typing import Array

_UNIT = np.ones((1, 1))


@dataclass(frozen=True)
class LeastSquares:
    """The unpenalised least-squares fit, from which all three tests start.

    Attributes
    ----------
    study, features, projection, selection
        What is tested, along what, given what, and by which rule.
    totals : Totals
        Of the model's own errors.
    refit : callable
        Computes the least-squares residuals.
    residuals : array
        Those of the pilot.
    """

    study: Study
    features: Features
    projection: Projection
    selection: Selection
    totals: Totals
    refit: Refit
    residuals: Array

    @classmethod
    def fit(
        cls, study: Study, features: Features, projection: Projection, selection: Selection
    ) -> LeastSquares:
        """Move from the model's own fit to that of its whole design."""
        totals = sum_residuals(study, features, Refit())
        refit = Refit(projection.solve(totals.design))
        residuals = refit(study.pilot, study.block)[0]
        return cls(study, features, projection, selection, totals, refit, residuals)

    @cached_property
    def robust(self) -> Residuals:
        """The residuals, with an estimate of each one's own variance."""
        study = self.study
        # A row that draws the fit to itself hides its variance, even from the usual correction.
        average = max(1 - self.projection.rank / study.n_cases, 1e-8)
        free = _unexplained(study, self.projection)
        sizes = np.abs(self.residuals) * np.sqrt(average) / free
        root = np.sqrt(error_variances(study, sizes, leverages(study, self.projection)))
        return Residuals(self.refit, self.residuals[None], _UNIT, (root[None],))

    @property
    def is_interpolated(self) -> bool:
        """Whether the fit leaves no error."""
        return is_interpolated(self.study, self.residuals, self.projection.rank)

    @property
    def is_coarse(self) -> bool:
        """Whether the outcome is rounded too coarsely to estimate its errors' score."""
        pilot = self.study.pilot
        counts = pilot.weights if self.study.is_complete else np.sign(pilot.weights)
        return is_coarse(scaled(pilot.y, pilot), self.residuals, counts, self.study.n_sampled)

    def check_mean(self) -> Choices:
        """Test the mean alone, whatever the errors' variances."""
        parts = self.study, self.features, self.robust, self.projection, self.totals
        # The variances were estimated from residuals that hold the components themselves.
        freedom = self.study.n_cases - self.projection.rank
        return Choices.make(
            self.features, corrected_scores(*parts), self.selection, (freedom, freedom)
        )

    def check_model(self, is_adaptive: bool) -> Choices:
        """Test that the mean is right and the errors are independent of the covariates."""
        refit = self.refit
        if is_adaptive:
            _, projection, totals, information = self._efficient(refit, True, NO_FEATURES)
            refit = refit.moved(projection.solve(totals.design) / np.sqrt(information))
        residuals, projection, totals, _ = self._efficient(refit, is_adaptive, self.features)
        return self._homoscedastic(self.features, residuals, projection, totals, projection.rank)

    def check_variance(self, selected: list[Array], count: int) -> Choices:
        """Test that absolute residuals have one mean, once the `selected` features mend the fit."""
        study, pilot = self.study, self.study.pilot
        refit, mended = self._mend(selected)
        stretch = 1 / np.sqrt(_unexplained(study, mended))
        residuals = refit(pilot, study.block)[0] * stretch
        # Taking out this multiple of the residual leaves a response that the fit does not move.
        skew = np.average(np.sign(residuals), weights=pilot.weights)
        evaluate = partial(_spread, refit, skew, stretch if study.is_complete else 1.0)
        values = evaluate(pilot, study.block)
        centre = np.average(values[0], weights=pilot.weights)
        evaluate = partial(evaluate, centre=centre)

        tables = {
            name: np.cos(np.arange(1, count + 1)[:, None] * (np.pi * bins.midranks))
            if bins.levels is None
            else level_indicators(bins, study.n_cases)[:-1]
            for name, (_, bins) in study.variables.items()
        }
        features = Features(study.variables, tables, {})
        totals = sum_residuals(study, features, evaluate, 0.0)
        constant = Projection.centred(study.block.width, len(pilot))
        spread = Residuals(evaluate, values - centre, _UNIT, (_UNIT,), mean=0.0)
        if not study.needs_sandwich:
            return self._homoscedastic(features, spread, constant, totals, 1)
        variances = error_variances(study, np.abs(spread.values[0]), np.zeros(len(pilot)))
        spread = replace(spread, roots=(np.sqrt(variances)[None],))
        scores = corrected_scores(study, features, spread, constant, totals)
        return Choices.make(features, scores, self.selection)

    def _efficient(
        self, refit: Refit, is_adaptive: bool, features: Features
    ) -> tuple[Residuals, Projection, Totals, float]:
        """Set up the efficient score, as least squares in coordinates of its own.

        With information J and error variance tau, a column w becomes w - mean(w) plus
        mean(w) / sqrt(J tau), and the response is psi(e) / sqrt(J) + mean(e) / sqrt(tau).
        """
        study, weights = self.study, self.study.pilot.weights
        sample = refit(study.pilot, study.block)[0]
        if is_adaptive:
            psi = ErrorScore.estimate(sample, weights, self.study.n_sampled)
        else:
            psi = ErrorScore.gaussian(sample, weights)
        projection, level, share = self.projection, 0.0, 0.0
        if not projection.spans(np.ones(len(sample)), weights):
            total, size = study.rows.sum(_sum_errors, study.examination.layout, refit)
            deviation = np.sqrt(ErrorScore.gaussian(sample, weights).information) ** -1
            level, share = total / size / deviation, 1 / np.sqrt(psi.information) / deviation
            projection = Projection.onto(study.design, weights, 1 - share)
        evaluate = partial(_standard_score, psi, refit)
        totals = sum_residuals(study, features, evaluate, share * level)
        totals = totals._replace(squares=totals.squares + study.n_cases * (1 - share**2) * level**2)
        residuals = Residuals(evaluate, _UNIT, _UNIT, (_UNIT,))
        return residuals, projection, totals, psi.information

    def _homoscedastic(
        self,
        features: Features,
        residuals: Residuals,
        projection: Projection,
        totals: Totals,
        n_fitted: int,
    ) -> Choices:
        scores = corrected_scores(self.study, features, residuals, projection, totals)
        left = totals.squares - np.sum((projection.whitener @ totals.design) ** 2)
        freedom = self.study.n_cases - n_fitted if left > 0 else 0
        return Choices.make(features, scores, self.selection, (left, freedom))

    def _mend(self, selected: list[Array]) -> tuple[Refit, Projection]:
        """Refit by least squares with some features of each block added to the design."""
        study, features = self.study, self.features
        chosen = [
            (members, kept, sums[0])
            for members, kept, sums in zip(
                features.blocks, selected, self.totals.blocks, strict=True
            )
            if len(kept)
        ]
        columns = [features.columns(members, study.pilot)[kept] for members, kept, _ in chosen]
        projection = Projection.onto(np.vstack([study.design, *columns]), study.pilot.weights)
        coef = projection.solve(
            np.concatenate([self.totals.design, *(sums[kept] for _, kept, sums in chosen)])
        )
        start, feature_coefs = study.block.width, []
        for members, kept, sums in chosen:
            padded = np.zeros(len(sums))
            padded[kept] = coef[start : start + len(kept)]
            feature_coefs.append((members, padded))
            start += len(kept)
        return Refit(coef[: study.block.width], features, tuple(feature_coefs)), projection


def _unexplained(study: Study, projection: Projection) -> Array:
    """Return one minus each row's leverage, kept clear of zero."""
    return np.maximum(1 - leverages(study, projection), 1e-3)


def _sum_errors(rows: Rows, layout: Expander, refit: Refit) -> tuple[float, float]:
    return rows.weights @ refit(rows, layout.expand(rows))[0], rows.weights.sum()


def _standard_score(psi: ErrorScore, refit: Refit, rows: Rows, block: DesignMatrix) -> Array:
    return psi(refit(rows, block)) / np.sqrt(psi.information)


def _spread(
    refit: Refit,
    skew: float,
    stretch: Array | float,
    rows: Rows,
    block: DesignMatrix,
    centre: float = 0.0,
) -> Array:
    residuals = refit(rows, block) * stretch
    return np.abs(residuals) - skew * residuals - centre
