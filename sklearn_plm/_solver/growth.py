"""Whether the rows ask for finer bases: they do while a curve's roughest waves still fit them."""

from dataclasses import replace
from itertools import count, islice

import numpy as np
from scipy import special

from sklearn_plm._numerics.linalg import positive_solver
from sklearn_plm._solver.newton import point_at
from sklearn_plm._solver.penalised import PenalisedFit, minimise_penalised
from sklearn_plm._solver.problem import Problem
from sklearn_plm._terms.layout import MOST_COLUMNS

# The chance that noise alone doubles a basis, at most. That would cost time and nothing else.
_LEVEL = 0.001


def grow(fit: PenalisedFit) -> PenalisedFit:
    """Repeat stage one on ever finer bases, for as long as the rows ask."""
    while problem := _finer_problem(fit):
        finer, chance = minimise_penalised(problem), fit.objective.edf
        point = finer.point
        if finer.problem.likelihood is not problem.likelihood:  # losses compare under one law only
            point = point_at(problem, finer.coordinates, point.coef)
        lost = point.expansion.loss - fit.point.expansion.loss
        if lost > chance * fit.objective.dispersion.of_sample or not finer.converged:
            break  # it holds the coarser basis, so its search for the smoothing went astray
        fit = finer
    return fit


def _finer_problem(fit: PenalisedFit) -> Problem | None:
    """Return the problem with those bases doubled, or None if there are none."""
    problem, layout = fit.problem, fit.problem.layout
    if not (coarse := _too_coarse(fit)):
        return None
    places, curves = count(), iter(fit.coordinates.curves)
    wanted: list[set[int]] = [set() for _ in layout.penalised]
    for _ in range(problem.likelihood.n_predictors):
        for term, own in zip(layout.penalised, wanted, strict=True):
            for curve in islice(curves, len(term.labels)):
                own.update(at for at in range(len(curve.penalties)) if next(places) in coarse)
    pairs = zip(layout.penalised, wanted, strict=True)
    # A rare outcome is worth as much as its events.
    information = problem.likelihood.information(problem.sample.mean_outcome)
    n = problem.sample.n * np.min(information, initial=1.0)
    finer = replace(layout, penalised=tuple(term.refined(own, n) for term, own in pairs))
    if not layout.width < finer.width <= MOST_COLUMNS / problem.likelihood.n_predictors:
        return None
    return replace(problem, layout=finer, grown=problem.grown | coarse, determined=())


def _too_coarse(fit: PenalisedFit) -> set[int]:
    """Test each penalty's roughest quarter, or the half that the last doubling added.

    Four columns for each degree of freedom are enough, whatever they might still catch.
    """
    (gram, score, *_), inverse, found = fit.point.expansion, fit.objective.inverse, set()
    moments = score + gram @ fit.point.coef  # these know of no constraint on the shape
    used = (inverse * gram).sum(1).tolist()
    for index, span in enumerate(fit.penalties.spans):
        size = (span.stop - span.start) // (2 if index in fit.problem.grown else 4)
        if size and sum(used[span]) > (span.stop - span.start) / 4:
            rows = inverse[span][fit.penalties.roughness[span].argsort(kind="stable")[-size:]]
            variance, waves = rows @ gram @ rows.T, rows @ moments
            wald = waves @ positive_solver(variance, 1e-9 * variance.diagonal() + 1e-300)(waves)
            if special.chdtrc(size, wald / fit.objective.dispersion.of_sample) < _LEVEL:
                found.add(index)
    return found
