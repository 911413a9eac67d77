"""The report of a fit whose every term is shrunk: posterior moments, and no tests."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sklearn_plm._inference.fit import Aliasing, CurveFindings, CurveTest, Fit
from sklearn_plm._numerics.deferred import Deferred
from sklearn_plm._solver.dispersion import dispersion_of
from sklearn_plm._solver.penalised import PenalisedFit
from sklearn_plm._solver.shapes import concluded


def report_shrunken(found: PenalisedFit) -> Fit:
    """Read the penalties as priors."""
    problem, coordinates, objective = found.problem, found.coordinates, found.objective
    layout, likelihood, raw = problem.layout, problem.likelihood, coordinates.raw(found.point.coef)
    gram, _, loss, moments = problem.batches.sum(likelihood.expansion, raw)
    inverse = coordinates.expand(objective.inverse)
    leverages, edf = (inverse * gram).sum(1), objective.edf
    dispersion = dispersion_of(problem, moments, edf, objective.dispersion.dependence)
    covariance = dispersion.of_sample * inverse

    curves = [
        part
        for first in range(0, likelihood.n_predictors * layout.width, layout.width)
        for term, span in zip(layout.penalised, layout.penalised_spans, strict=True)
        for part in np.split(leverages[first:][span], len(term.labels))
    ]
    labels = layout.curve_labels * likelihood.n_predictors
    findings = CurveFindings(
        parameters=1 / np.concatenate([[], *objective.smoothing]),
        edf=np.array([part.sum() for part in curves]),
        sizes=np.array([len(part) for part in curves]),
        unexplained=np.ones(len(layout.names) * likelihood.n_predictors),
        tests=Deferred.of([CurveTest(label, np.nan, np.nan, np.nan) for label in labels]),
    )
    law, constants = concluded(problem, loss)
    misfit = law.minus_twice_log_likelihood(loss, constants[1], problem.sample.n)
    (law, unit), nothing = law.for_users(), np.empty(0)
    fit = Fit(
        layout=layout,
        likelihood=law,
        raw_coef=raw,
        raw_covariance=Deferred.of(covariance),
        whitening=None,
        coef=nothing,
        covariance=nothing,
        aliasing=Aliasing.of(np.eye(0), [], []),
        separated=nothing,
        separating=(),
        dof=np.inf,
        scale=(likelihood.known_scale or dispersion.of_outcome) * unit,
        edf=edf,
        deviance=(loss + constants[0]) * unit,
        aic=misfit + 2 * (edf + (len(likelihood.free_shape) or likelihood.has_scale)),
        curves=findings,
        n_iter=found.n_iter,
        converged=found.converged,
        is_shrunken=True,
    )
    readout = fit.readout
    return replace(
        fit,
        coef=readout @ raw,
        covariance=readout @ covariance @ readout.T,
        aliasing=Aliasing.of(readout, [], []),
        separated=np.zeros(len(readout), bool),
    )
