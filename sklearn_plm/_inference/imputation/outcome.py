"""The law of the outcome given the covariates, with a posterior for its coefficients."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from sklearn_plm._inference.estimation import infer
from sklearn_plm._inference.imputation.errors import Errors
from sklearn_plm._likelihoods.categorical import Categorical
from sklearn_plm._likelihoods.likelihood import Batch, Likelihood, predictors_of
from sklearn_plm._numerics.linalg import positive_factor
from sklearn_plm._numerics.rows import Rows, in_chunks
from sklearn_plm._solver.newton import Point, Quadratic, line_search, newton_change, point_at
from sklearn_plm._solver.penalised import PenalisedFit
from sklearn_plm._solver.problem import Problem
from sklearn_plm._solver.roughest import roughest_penalty
from sklearn_plm._solver.sample import Sample
from sklearn_plm._solver.stages import solve
from sklearn_plm._terms.layout import Layout
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class OutcomeLaw:
    """One draw of the outcome's model. `errors` take the place of a Gaussian law."""

    layout: Layout
    likelihood: Any
    raw: Array
    scale: float
    errors: Errors | None = None

    def mean(self, features: Mapping[str, Array], size: int) -> Array:
        """Return the expected outcomes, or a row of chances for each of three or more classes."""
        if not isinstance(self.likelihood, Categorical):
            return self.likelihood.link.mean(self.layout.predictor(features, size, self.raw))
        offset = self.layout.offset(features) if self.layout.offsets else None
        batch = Batch(None, self.layout.design(features, size), offset)  # type: ignore[arg-type]
        return self.likelihood.probabilities(*predictors_of(self.likelihood, batch, self.raw))

    def log_density(self, features: Mapping[str, Array], y: Array) -> Array:
        """Return that of each outcome, up to terms that are free of the covariates."""
        mean = self.mean(features, len(y))
        if self.errors:
            return self.errors.log_density(y - mean)
        if mean.ndim > 1:
            return np.log(mean[y.astype(np.intp), np.arange(len(y))].clip(1e-300))
        return self.likelihood.loss(y, mean) / (-2 * self.scale)

    def draw(self, features: Mapping[str, Array], size: int, rng: np.random.Generator) -> Array:
        """Return an outcome for each row."""
        mean = self.mean(features, size)
        if self.errors:
            return mean + self.errors.draw(size, rng)
        return self.likelihood.draw(mean, self.scale, rng)


@dataclass(frozen=True)
class OutcomePosterior:
    """The normal law about the penalised fit to completed rows.

    Attributes
    ----------
    fit, likelihood, scale
        The last whole fit, and the law and scale that it found.
    prior : Quadratic
        The lightest penalty that those rows allow, so that imputing does not flatten a curve.
    rows, point
        The latest rows, and the mode for them.
    """

    fit: PenalisedFit
    likelihood: Likelihood
    scale: float
    prior: Quadratic
    rows: Rows
    point: Point

    @classmethod
    def of(
        cls, layout: Layout, likelihood: Likelihood, criterion: str, rows: Rows
    ) -> OutcomePosterior:
        """Fit in full. Firth's adjustment keeps the draws for a level with no events in bounds."""
        problem = Problem(
            Sample.of(in_chunks(rows), likelihood),
            layout,
            likelihood,
            criterion,
            is_scale_known=not likelihood.has_scale,
            partial_out=False,
            reduces_bias=not likelihood.has_scale,
            tol=0.1,
        )
        solution = solve(problem)
        first, fit = solution.penalised, infer(solution, None, "model")
        matrix, tilt = first.objective.added
        matrix = matrix - first.objective.penalty + roughest_penalty(first, None).value
        return cls(first, fit.likelihood, fit.scale, Quadratic(matrix, tilt), rows, first.point)

    def stepped(self, rows: Rows) -> OutcomePosterior:
        """Follow the mode to newly completed rows, by one step."""
        problem, added = self.fit.problem, self.prior
        sample = Sample.of(in_chunks(rows), problem.likelihood)
        evaluate = partial(point_at, replace(problem, sample=sample), self.fit.coordinates)
        point = evaluate(self.point.coef)
        change = newton_change(point, added, self.fit.penalties.rises)
        point = line_search(evaluate, added.objective, point, added.objective(point), change)[0]
        return replace(self, rows=rows, point=point)

    def draw(self, rng: np.random.Generator) -> OutcomeLaw:
        """Return a law from the posterior."""
        fit, point, ratio, luck = self.fit, self.point, 1.0, 1.0
        if self.likelihood.has_scale and (squares := fit.point.expansion.moments[0]) > 0:
            dof = max(fit.problem.sample.n - fit.objective.edf, 1.0)
            luck = dof / rng.chisquare(dof)
            ratio = luck * point.expansion.moments[0] / squares
        factor = positive_factor(point.expansion.gram + self.prior.matrix)
        noise = linalg.solve_triangular(factor.T, rng.standard_normal(len(factor)))
        coef = point.coef + np.sqrt(ratio * fit.objective.dispersion.of_rows) * noise
        raw, scale = fit.coordinates.raw(coef), max(ratio * self.scale, 1e-300)
        law, rows = OutcomeLaw(fit.problem.layout, self.likelihood, raw, scale), self.rows
        if not self.likelihood.is_quadratic:
            return law
        residuals = rows.y - law.mean(rows.features, len(rows))
        return replace(law, errors=Errors.of(residuals * np.sqrt(luck), rows.weights))
