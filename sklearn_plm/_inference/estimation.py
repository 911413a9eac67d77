"""From a solution to estimates with their covariance."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress, cycle

import numpy as np

from sklearn_plm._inference.band_covariance import band_moments
from sklearn_plm._inference.class_order import reversed_classes
from sklearn_plm._inference.fit import Aliasing, CurveFindings, Fit
from sklearn_plm._inference.joint_tests import JointEvidence
from sklearn_plm._inference.profile import skewness_of
from sklearn_plm._inference.reported import Reported, constant_places
from sklearn_plm._inference.sandwich import Sandwich, sandwich_of
from sklearn_plm._inference.smooth_tests import Evidence, curve_tests
from sklearn_plm._inference.support import Support
from sklearn_plm._inference.uncertainty import Uncertainty
from sklearn_plm._likelihoods import ExponentialFamily
from sklearn_plm._likelihoods.conditional import Conditional
from sklearn_plm._likelihoods.cox import Cox, steadied
from sklearn_plm._likelihoods.likelihood import Batch, Likelihood
from sklearn_plm._numerics.deferred import Deferred
from sklearn_plm._numerics.linalg import solve
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._solver.dispersion import dispersion_of, is_scale_estimated
from sklearn_plm._solver.partialling import unexplained_by
from sklearn_plm._solver.penalised import PenalisedFit
from sklearn_plm._solver.roughest import roughest_penalty
from sklearn_plm._solver.separation import Separation
from sklearn_plm._solver.shapes import concluded
from sklearn_plm._solver.stages import Solution
from sklearn_plm._typing import Array

# In the predictor, for the derivative of the score.
_STEP = 1e-5


def infer(
    solution: Solution, separation: Separation | None, cov_type: str, given: Sandwich | None = None
) -> Fit:
    """Report a `solution`, with the model's own covariance, a sandwich, or the one `given`."""
    first, last = solution.penalised, solution.targeting
    problem, coordinates, gram = first.problem, first.coordinates, first.point.expansion.gram
    sample, likelihood = problem.sample, problem.likelihood
    reported = Reported.of(problem.layout, likelihood)
    readout = reported.arrange(coordinates.readout)
    influence, rigid = solution.linearised[0], slice(coordinates.n_rigid)
    if isinstance(likelihood, Conditional):  # its constant is held, not estimated
        held = gram[coordinates.n_slopes]
        gram = gram - np.outer(held, held / held[coordinates.n_slopes])
    leverages = (influence * gram).sum(1)
    edf = float(leverages.sum())
    dispersion = dispersion_of(problem, last.moments, edf, first.objective.dispersion.dependence)
    scale = likelihood.known_scale or dispersion.of_outcome

    sandwich = given if cov_type == "model" else _sandwich(solution, cov_type, edf, scale)
    meat = sandwich.meat if sandwich else scale * _expected_meat(solution, gram)
    separated = separation.is_lost(readout) if separation else np.zeros(len(readout), bool)
    uncertainty = Uncertainty.of(
        solution, meat, dispersion, readout[separated & (cov_type != "model")]
    )
    roughest = roughest_penalty(first, solution.partialling)
    raw_covariance, raw_shift = band_moments(first, uncertainty, roughest)
    dof = max(sample.n - edf, 1.0) if is_scale_estimated(problem, edf) else np.inf
    dof = sample.design_dof if sample.n_groups else dof
    support = sandwich and sandwich.support
    carry = coordinates.transform @ influence if support else influence

    null = coordinates.origin[constant_places(problem.layout, likelihood)]
    origin = reported.arrange(np.append(null, np.zeros(coordinates.n_slopes)))
    n_parameters = edf
    if sandwich and (sample.is_complex or not likelihood.has_scale):
        n_parameters = np.vdot(influence, meat) / scale  # Takeuchi's count
    law, constants = concluded(problem, last.loss)
    misfit = law.minus_twice_log_likelihood(last.loss, constants[1], sample.n)
    deviance, (law, unit) = last.loss + constants[0], law.for_users()
    return Fit(
        layout=problem.layout,
        likelihood=law,
        raw_coef=solution.raw,
        raw_covariance=raw_covariance,
        whitening=None,
        coef=origin + readout @ last.coef[rigid],
        covariance=uncertainty.of_combinations(readout),
        aliasing=_aliasing(first, reported, readout),
        separated=separated,
        separating=_separating(first, separation) if separation else (),
        dof=dof,
        scale=scale * unit,
        edf=edf,
        deviance=deviance * unit,
        aic=misfit + 2 * (n_parameters + (len(likelihood.free_shape) or likelihood.has_scale)),
        curves=_curve_findings(
            solution, leverages, _evidence(solution, meat, support, roughest, dof), readout, origin
        ),
        n_iter=first.n_iter,
        converged=first.converged and last.converged,
        skewness=skewness_of(first, readout, bool(separation and separation.is_complete))
        if problem.reduces_bias
        else None,
        offset_misfit=_offset_misfit(solution, likelihood, constants[0]),
        support=support and Deferred(lambda: replace(support.value, jackknife=None).mapped(carry)),
        raw_shift=raw_shift,
        raw_adjustment=solution.raw_adjustment,
        reversed_classes=reversed_classes(problem, solution.raw),
    )


def _sandwich(solution: Solution, cov_type: str, edf: float, scale: float) -> Sandwich:
    """Estimate the covariance of the score, in the solver's coordinates."""
    first = solution.penalised
    problem, coordinates = first.problem, first.coordinates
    likelihood, about = problem.likelihood, coordinates.raw(first.last_pass.coef)
    # Leverages take the working weights that the inverse has, so that none exceeds one.
    scores = problem.batches.map(likelihood.scores, solution.raw, about)
    inverse = coordinates.expand(first.objective.inverse)
    options = cov_type, scale, not likelihood.has_scale
    meat, support = sandwich_of(problem, scores, inverse, edf, *options)
    meat = coordinates.reduce(meat)
    if isinstance(likelihood, ExponentialFamily) and not likelihood.is_newton:
        # The bread must be the observed information.
        excess = coordinates.reduce(
            problem.batches.sum(_excess_curvature, likelihood, solution.raw)
        )
        change = np.eye(len(meat)) + excess @ solution.linearised[0]
        meat = solve(change, solve(change, meat).T)
    return Sandwich(meat, Deferred(lambda: support.value.mapped(coordinates.transform.T)))


def _expected_meat(solution: Solution, gram: Array) -> Array:
    """Return the meat that makes the covariance the inverse of the expected information."""
    first, likelihood = solution.penalised, solution.penalised.problem.likelihood
    if not (isinstance(likelihood, ExponentialFamily) and likelihood.is_observed):
        return gram
    sums = first.problem.batches.sum(replace(likelihood, is_observed=False).expansion, solution.raw)
    expected = first.coordinates.reduce(sums.gram)
    change = np.eye(len(gram)) + (expected - gram) @ solution.linearised[0]
    return solve(change, solve(change, expected).T)


def _excess_curvature(batch: Batch, likelihood: ExponentialFamily, raw: Array) -> Array:
    """Return the observed information less the expected: each residual times its gain's slope."""
    rows, predictor = batch.rows, batch.predictor(raw)
    below, at, above = (
        likelihood.on(rows).working(predictor + step, rows.y, rows.weights)
        for step in (-_STEP, 0, _STEP)
    )
    excess = (rows.y - at.mean) * (below.gain - above.gain) / (2 * _STEP)
    return batch.design.cross(batch.design, excess)


def _aliasing(fit: PenalisedFit, reported: Reported, readout: Array) -> Aliasing:
    """Say which reported coefficients and curves have no estimate of their own."""
    coordinates, combinations = fit.coordinates, fit.coordinates.combinations
    curves = zip(cycle(fit.problem.layout.curve_labels), coordinates.spans)
    labels = [label for label, span in curves if any(each[span].any() for each in combinations)]
    is_curve = np.arange(len(coordinates.roughness)) >= coordinates.n_rigid
    return Aliasing.of(
        readout,
        combinations,
        reported.slopes[list(coordinates.dropped)].tolist(),
        list(dict.fromkeys(labels)),
        coordinates.transform * is_curve if combinations and coordinates.spans else None,
        len(fit.problem.determined),
    )


def _separating(fit: PenalisedFit, separation: Separation) -> tuple[str, ...]:
    """Name the columns and curves to blame. If every row is fitted, those that do most of it."""
    layout, coordinates, coef = fit.problem.layout, fit.coordinates, fit.point.coef
    is_lost = np.zeros(len(coef), bool)
    is_lost[coordinates.free] = separation.is_lost(np.eye(len(coordinates.free)))
    spans = [slice(slope, slope + 1) for slope in range(coordinates.n_slopes)] + coordinates.spans
    is_blamed = np.array([is_lost[span].any() for span in spans], bool)
    if separation.is_complete:
        sizes = np.array([coef[span] @ fit.start.gram[span, span] @ coef[span] for span in spans])
        is_blamed &= sizes > 0.05 * sizes.max(initial=0)
    count = fit.problem.likelihood.n_predictors
    names = layout.names * count + layout.curve_labels * count
    return tuple(dict.fromkeys(compress(names, is_blamed)))


def _evidence(
    solution: Solution,
    meat: Array,
    support: Deferred[Support] | None,
    roughest: Deferred[Array],
    dof: float,
) -> Deferred[Evidence]:
    """Gather the sums for testing curves. Others take the `roughest` penalty, to leave little."""
    first, coef = solution.penalised, solution.targeting.coef
    (start, (gram, score, *_), _), scale = first.point, first.objective.dispersion.of_rows
    problem = first.problem
    if isinstance(problem.likelihood, Cox) and problem.layout.penalised and support is None:
        own = problem.batches.sum(problem.likelihood.seen_information, solution.raw)
        meat = steadied(meat, first.coordinates.reduce(own))

    def evidence() -> Evidence:
        sums = (moments := score + gram @ start), moments - gram @ coef
        seen = support.value if support else None
        # A curve can bend to a noisy row or cluster and hide its residual. CR2 restores too little.
        extra = 0.0 if seen is None or seen.jackknife is None else seen.jackknife
        seen = seen and replace(seen, jackknife=None)
        return Evidence(gram, roughest.value, *sums, meat + extra, seen, dof, scale)

    return Deferred(evidence)


def _curve_findings(
    solution: Solution,
    leverages: Array,
    evidence: Deferred[Evidence],
    readout: Array,
    origin: Array,
) -> CurveFindings:
    first, p = solution.penalised, solution.penalised.coordinates.n_slopes
    objective, spans = first.objective, first.coordinates.spans
    if solution.partialling:
        unexplained = solution.partialling.unexplained
    else:  # under the outcome's smoothing, the inverse holds what is left of each column
        left = objective.inverse[:, :p] @ np.linalg.pinv(objective.inverse[:p, :p], hermitian=True)
        unexplained = unexplained_by(first, left) if spans else np.ones(p)
    layout, count = first.problem.layout, first.problem.likelihood.n_predictors
    terms = replace(layout, penalised=layout.penalised * count), first.coordinates, first.penalties
    joint = evidence.then(lambda sums: JointEvidence.of(sums, *terms, readout, origin))
    return CurveFindings(
        parameters=np.concatenate([[], *objective.smoothing]),
        edf=np.array([leverages[span].sum() for span in spans]),
        sizes=np.array([span.stop - span.start for span in spans]),
        unexplained=unexplained,
        tests=evidence.then(lambda sums: list(curve_tests(sums, *terms)))
        if spans
        else Deferred.of([]),
        joint=joint if layout.smooths else None,
    )


def _offset_misfit(solution: Solution, likelihood: Likelihood, constant: float) -> float:
    problem, last = solution.penalised.problem, solution.targeting
    if not (problem.layout.offsets and isinstance(likelihood, ExponentialFamily)):
        return 0.0
    law, level = likelihood.strictest, likelihood.start(problem.sample.mean_outcome)[0]
    loss, moments = last.loss, last.moments
    if law is not likelihood:
        loss, moments = problem.batches.sum(lambda batch: law.working_at(batch, solution.raw)[4:])
        constant = problem.sample.rows.sum(lambda r: law.on(r).constants(r.y, r.weights))[0]

    def null_loss(rows: Rows) -> float:
        return law.on(rows).working(np.full(len(rows), level), rows.y, rows.weights).loss

    null = problem.sample.rows.sum(null_loss) + constant
    ratio = (loss + constant) / max(null, problem.sample.n * problem.is_scale_known, 1e-300)
    # Follow-up that ends with the event raises the deviance, but not the variance of the scores.
    return float(ratio if likelihood.has_scale else min(ratio, moments[0] / moments[2]))
