"""From the solution of a mixed model to its estimates, its variances and each level's effect."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_plm._inference.components import Components
from sklearn_plm._inference.estimation import infer
from sklearn_plm._inference.fit import Fit
from sklearn_plm._inference.sandwich import Sandwich, sandwich_of
from sklearn_plm._inference.support import (
    BLIND_LEVERAGE,
    LEAST_KEPT_LEVERAGE,
    MOST_KEPT_CLUSTERS,
    largest,
)
from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._likelihoods.likelihood import Batch, Scores
from sklearn_plm._likelihoods.mixed.levels import whitening
from sklearn_plm._likelihoods.mixed.likelihood import Mixed
from sklearn_plm._likelihoods.mixed.marginal import Marginal
from sklearn_plm._likelihoods.mixed.variances import VarianceScore
from sklearn_plm._numerics.deferred import Deferred
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.partitions import CHUNK_ROWS, InMemory, Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._solver.separation import Separation
from sklearn_plm._solver.stages import Solution
from sklearn_plm._terms.random import Estimates, RandomTerm
from sklearn_plm._typing import Array

# Of the effects' degrees of freedom: what rounding leaves if the coefficients take them all.
_ABSORBED = 1e-4
# Each removes more of a variance's bias, and adds noise. In the limit, a pair has no solution.
_N_CORRECTIONS = 4


def infer_mixed(
    solution: Solution,
    separation: Separation | None,
    terms: Sequence[RandomTerm],
    clusters: Array | None,
    is_robust: bool,
) -> Fit:
    """Report it, for `terms` in the likelihood's order.

    With `clusters`, use their sandwich. Without, each row has its own variance if `is_robust`.
    """
    first, raw = solution.penalised, solution.raw
    problem, coordinates, mixed = first.problem, first.coordinates, first.problem.likelihood
    assert isinstance(mixed, Mixed)
    (batch,) = problem.batches.collect(lambda own: own)
    about = coordinates.raw(first.last_pass.coef)
    inverse, scale = coordinates.expand(first.objective.inverse), mixed.scale
    marginal = mixed.marginal(batch, about)
    score = mixed.variance_score(batch, about, coordinates.raw(first.point.coef), inverse)
    for term, part, dof in zip(terms, score.parts, score.dofs, strict=False):
        taken = scale * np.vdot(inverse, part)
        if dof - taken * (not mixed.is_restricted) < _ABSORBED * taken:
            raise ValueError(
                f"The other terms give each level of {term.label} a coefficient of its own, which "
                "leaves its effects nothing to explain. Remove that factor, or the random term."
            )

    meat, dof = scale * first.point.expansion.gram, np.inf
    support: Any
    if clusters is None:
        support = Components(marginal.gram, score.parts, score.covariance, np.empty((0, len(raw))))
        if is_robust:
            excess, support = _of_own_variances(
                support, marginal, raw, scale * inverse, batch.rows, len(terms)
            )
            meat = meat + scale**2 * coordinates.reduce(excess)
        support = support.mapped(scale * coordinates.transform.T)
    else:
        sample = replace(problem.sample, n_groups=int(clusters.max()) + 1)
        scores = _adjusted_scores(marginal, raw, batch, clusters, scale)
        meat, raw_support = sandwich_of(
            replace(problem, sample=sample),
            scores,
            inverse,
            first.objective.edf,
            "sandwich",
            scale,
            has_variance_law=False,
            is_raw=False,
        )
        meat, dof = coordinates.reduce(meat), sample.design_dof
        support = raw_support.value.mapped(coordinates.transform.T)
    if not mixed.is_quadratic:  # the slopes grow with a variance, and so share its error
        across = scale * score.across @ coordinates.transform
        meat = meat + across.T @ score.covariance @ across
    fit = infer(solution, separation, "model", Sandwich(meat, Deferred.of(support)))

    estimates = _estimates(mixed, marginal, score, raw, scale * inverse, terms)
    fitted = [replace(term, estimates=own) for term, own in zip(terms, estimates, strict=True)]
    law, deviance, misfit = _measures(mixed, marginal, raw, batch.rows, problem.sample.n)
    n_variances = len(terms) + (len(law.free_shape) or law.has_scale)
    law, unit = law.for_users()
    return replace(
        fit,
        layout=replace(fit.layout, random=tuple(fitted)),
        likelihood=law,
        dof=dof,
        scale=scale * unit,
        deviance=deviance * unit,
        aic=misfit + 2 * (fit.edf + n_variances),
    )


def _measures(
    mixed: Mixed, marginal: Marginal, raw: Array, rows: Rows, n: float
) -> tuple[ExponentialFamily, float, float]:
    """Return the final law, the deviance at the predicted effects, and −2 log likelihood."""
    joint, family, change = marginal.joint, mixed.family, marginal.change(raw)
    own, means, effects = joint.integrand, marginal.means(change), (joint.coef + change)[len(raw) :]
    predictor = own.predictor + joint.design.dot(change) + joint.of_rows(means)
    loss = family.working(predictor, own.y, own.weights * mixed.scale).loss
    deviance = loss + family.on(rows).constants(rows.y, rows.weights)[0]
    penalty = mixed.scale * (np.square(means).sum() + joint.priors @ effects**2)
    law, step = family.concluded(deviance + penalty, n), raw - joint.coef[: len(raw)]
    constant = law.on(rows).constants(rows.y, rows.weights)[1]
    determinant = marginal.foretold(step) - (loss + penalty) / mixed.scale
    return law, deviance, law.minus_twice_log_likelihood(loss + penalty, constant, n) + determinant


def _of_own_variances(
    model: Components, marginal: Marginal, raw: Array, of_raw: Array, rows: Rows, n_terms: int
) -> tuple[Array, Components]:
    """Return what the score's covariance gains if each row shows its own variance.

    A level's effect passes some of each row's noise to the others' residuals, so HC2 understates
    the noisiest. Its bias is estimated and taken off in turn (Cribari-Neto and others, 2000).
    """
    joint, change, paths, cases = marginal.joint, marginal.change(raw), marginal.paths, rows.cases
    weights, levels = joint.posterior.weights, joint.levels
    shared = weights * joint.forms(marginal.covariance(of_raw)) / cases
    pairs = joint.whitened * joint.whitened[:, None]
    own = weights * pairs.trace() / cases
    left = (1 - shared - own).clip(1 - BLIND_LEVERAGE)
    squares = np.square(marginal.residuals(change)) + joint.posterior.score_variances
    seen = squares / cases + weights * (shared - 1)
    excess = seen / left
    for _ in range(_N_CORRECTIONS):
        of_level = (pairs * levels.spread(levels.total(pairs * excess))).sum((0, 1))
        shown = (left**2 - own**2) * excess + weights**2 / cases * of_level
        excess += (seen - shown) / left
    excess = np.maximum(excess, -weights) * (left > 1 - BLIND_LEVERAGE)

    # The rest are pooled, as if their covariates were normal.
    is_kept = largest(shared, MOST_KEPT_CLUSTERS) & (shared > LEAST_KEPT_LEVERAGE)
    pooled = cases * shared * ~is_kept
    loadings = joint.adjusted(np.flatnonzero(is_kept), paths)
    loadings *= np.sqrt(weights / np.sqrt(cases * left.clip(0.5)))[is_kept, None]
    uncertainty = np.pad(model.uncertainty[:n_terms, :n_terms], (0, 1))
    uncertainty[: len(model.parts), : len(model.parts)] = model.uncertainty
    uncertainty[-1, -1] += 4 * (pooled @ shared) / max(np.sum(cases * shared) ** 2, 1e-300)
    parts = [*model.parts[:n_terms], model.variance - model.parts[:n_terms].sum(0)]
    support = Components(model.variance, np.array(parts), uncertainty, loadings)
    return paths.T @ joint.cross(excess) @ paths, support


def _estimates(
    mixed: Mixed,
    marginal: Marginal,
    score: VarianceScore,
    raw: Array,
    of_raw: Array,
    terms: Sequence[RandomTerm],
) -> list[Estimates]:
    """Describe each term, given the covariance `of_raw` coefficients.

    The `Estimates.excess` takes a row's covariates as those that are typical of its level.
    """
    joint, change, covariance = marginal.joint, marginal.change(raw), marginal.covariance(of_raw)
    levels, p, sds = joint.levels, joint.n_raw, np.sqrt(mixed.variances)
    k = len(levels.values)

    shared, identity = levels.forms(joint.responses, covariance), np.eye(k)[..., None]
    errors, roots = joint.posterior.covariances + shared, whitening(joint.curvature - identity)
    typical = np.einsum("ilg,jlg,jmg,mng->ing", roots, roots, joint.curvature, shared)
    excess = (errors - typical - typical.swapaxes(0, 1)) * np.outer(sds[:k], sds[:k])[..., None]
    found: list[Any] = [
        (
            sds[j] * marginal.means(change)[j],
            sds[j] * np.sqrt(errors[j, j].clip(0)),
            levels.sizes,
            sds[j] ** 2 / joint.curvature[j, j],
            {term.label: own for term, own in zip(terms, excess[j], strict=False)},
        )
        for j in range(k)
    ]

    gram, variances = joint.sums[0][p:], covariance.diagonal()[p:]
    weights, effects = gram.diagonal(p), (joint.coef + change)[p:]
    typical = (gram[:, :p] * covariance[p:, :p]).sum(1) / np.maximum(weights, 1e-300)
    for term, other, span in zip(terms[k:], levels.others, levels.spans, strict=True):
        floors, own = 1 / (weights + joint.priors)[span], (variances + 2 * typical)[span]
        sizes = np.bincount(other.codes, minlength=other.n_levels)
        found.append((effects[span], np.sqrt(variances[span]), sizes, floors, {term.label: own}))

    shares, is_none = score.typical, mixed.at_bounds()[0]
    dofs = 2 / (shares**2 * score.covariance.diagonal()[: len(terms)])
    return [
        Estimates(
            0.0 if is_none[j] else float(variance),
            float(variance * (1 / shares[j] - 1)),
            float(dofs[j]),
            effects * ~is_none[j],
            *rest,
        )
        for j, (variance, (effects, *rest)) in enumerate(zip(mixed.variances, found, strict=True))
    ]


def _adjusted_scores(
    marginal: Marginal, raw: Array, batch: Batch, clusters: Array, scale: float
) -> Partitions[Scores]:
    """Split the score at `raw` among the adjusted rows, and a row for each effect's prior."""
    joint, change, paths = marginal.joint, marginal.change(raw), marginal.paths
    posterior, levels, p = joint.posterior, joint.levels, joint.n_raw
    residuals, means = marginal.residuals(change), marginal.means(change)

    def scores(design: Array, score: Array, information: Array, groups: Array) -> Scores:
        rows = Rows({}, score, np.ones(len(score)), groups=groups)
        return Scores(
            rows, DesignMatrix.from_dense(design.T), scale * score, scale * information, score
        )

    def of_rows(at: Array) -> Scores:
        return scores(joint.adjusted(at, paths), residuals[at], posterior.weights[at], clusters[at])

    priors = [
        scores(response @ paths, own, np.ones(len(own)), clusters[levels.edges[:-1]])
        for response, own in zip(joint.responses, means, strict=True)
    ]
    for other, span in zip(levels.others, levels.spans, strict=True):
        groups, weights = np.zeros(other.n_levels, int), joint.priors[span]
        groups[other.codes], effects = clusters, (joint.coef + change)[p:][span]
        priors.append(scores(paths[p:][span], -weights * effects, weights, groups))
    pieces = np.array_split(np.arange(len(batch.rows)), -(-len(batch.rows) // CHUNK_ROWS))
    chunks = InMemory([*pieces, *priors])
    return chunks.map(lambda chunk: chunk if isinstance(chunk, Scores) else of_rows(chunk))
