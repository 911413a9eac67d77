"""The posterior of each level's effects, by adaptive Gauss-Hermite quadrature (Liu and Pierce).

The effects v are in units of their standard deviations, and the rows' weights include the scale.
Levels and rows run along the last axis of every array.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from sklearn_plm._compiled.jit import jit
from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._likelihoods.links import LINKS, bounded
from sklearn_plm._likelihoods.mixed.levels import Levels, times, whitening
from sklearn_plm._typing import Array

# Rows times nodes: what fits in the processor's cache.
_BLOCK = 60_000
_MOST_STEPS = 200
# The nodes need only lie near the mode: this is a move in the predictor.
_NEAR = 0.1
# In the predictor, for the observed information under a link that is not canonical.
_STEP = 1e-6
# A level whose outcomes are all alike has a cliff beside its mode, and the prior's tail on the
# other side. More of Hermite's nodes would mostly lie beyond both.
_MOST_HERMITE_NODES = 21


class Posterior(NamedTuple):
    """What the rows say of the effects.

    Attributes
    ----------
    loss : array
        Each level's −2 log marginal likelihood.
    modes, means, covariances, square_variances : array
        Of v; and the variance of each v².
    scores, weights, score_variances : array
        The mean of each row's score and observed information, and the variance of its score.
    centres : array
        The mean of each row's z'v, under the posterior times its information.
    bends, loadings : array
        The covariances of each row's score, and of each v², with some orthonormal functions of v.
        These span what a normal posterior would lack.
    nodes, shares : array
        The values of v that stand for the posterior, and their probabilities.
    """

    loss: Array
    modes: Array
    means: Array
    covariances: Array
    square_variances: Array
    scores: Array
    weights: Array
    score_variances: Array
    centres: Array
    bends: Array
    loadings: Array
    nodes: Array
    shares: Array


@dataclass(frozen=True)
class Integrand:
    """Each level's likelihood times its prior. The `predictor` lacks only these effects."""

    family: ExponentialFamily
    levels: Levels
    predictor: Array
    y: Array
    weights: Array

    def at(self, nodes: Array) -> tuple[Array, Array, Array]:
        """Evaluate it at `nodes`, of shape (n_nodes, n_terms, n_levels).

        Return −2 times its logarithm, the logarithm's gradient, and the rows' scores and weights.
        """
        family, levels = self.family, self.levels
        of_rows = np.empty((2, len(nodes), len(self.y)))
        loss, gradients = np.square(nodes).sum(1), np.negative(nodes, order="C")
        is_canonical = family.link_name == family.canonical_link
        evaluate = _evaluator(family.name, family.link_name, is_canonical, *family.formulas)
        rows = self.predictor, self.y, self.weights, family.shape
        evaluate(*rows, levels.values, levels.edges, nodes, loss, gradients, *of_rows)
        return loss, gradients, of_rows

    def curvature(self, weights: Array) -> Array:
        """Return minus the logarithm's second derivatives, given the rows' `weights`."""
        values = self.levels.values
        return (
            self.levels.total(values * weights * values[:, None]) + np.eye(len(values))[..., None]
        )

    def peak(self, start: Array) -> tuple[Array, Array]:
        """Return the modes, and the `whitening` of the curvature there.

        Newton's step, if it moves a predictor by r, is cut to log(1 + r). That cannot overshoot
        under the logit or the log link (Bach, 2010), so no level needs a line search.
        """
        modes, levels = np.array(start, order="C"), self.levels
        extents = np.maximum.reduceat(abs(levels.values), levels.edges[:-1], 1)
        for _ in range(_MOST_STEPS):
            _, (gradient,), (_, (weights,)) = self.at(modes[None])
            roots = whitening(self.curvature(weights))
            whitened = times(roots.swapaxes(0, 1), gradient)
            step = times(roots, whitened)
            if self.family.is_quadratic:
                return modes + step, roots
            reach = (abs(step) * extents).sum(0) + 1e-300
            modes += step * (np.log1p(reach) / reach)
            if (reach * np.maximum(abs(whitened).sum(0), 1)).max() < _NEAR:
                break
        return modes, roots

    def blocks(self, n_nodes: int) -> list[tuple[slice, Integrand]]:
        """Cut it into whole levels."""
        if len(self.y) * n_nodes <= _BLOCK:
            return [(slice(None), self)]
        columns = self.predictor, self.y, self.weights
        return [
            (own, Integrand(self.family, levels, *(column[rows] for column in columns)))
            for own, rows, levels in self.levels.blocks(_BLOCK // n_nodes)
        ]


def integrate(integrand: Integrand, start: Array, order: int) -> Posterior:
    """Use `order` nodes along each term, about modes that are sought from `start`."""
    rule = _rule(order, len(start))
    modes, roots = integrand.peak(start)
    parts = [
        _integrate(block, modes[:, own], roots[..., own], *rule)
        for own, block in integrand.blocks(order ** len(start))
    ]
    if len(parts) == 1:
        return parts[0]
    return Posterior(*(np.concatenate(each, -1) for each in zip(*parts, strict=True)))


@cache
def _rule(order: int, n_terms: int) -> tuple[Array, Array]:
    """Return the points of a product rule, and the logarithms of their weights over the density."""
    if order <= _MOST_HERMITE_NODES:
        points, weights = np.polynomial.hermite_e.hermegauss(order)
        logs = np.log(weights / weights.sum()) + points**2 / 2
    else:  # the trapezoid rule, stretched by sinh
        steps, spacing = np.linspace(-3, 3, order, retstep=True)
        points = 1.5 * np.sinh(steps)
        logs = np.log(1.5 * np.cosh(steps) * spacing / np.sqrt(2 * np.pi))
    grid = np.array(list(product(range(order), repeat=n_terms)))
    return points[grid], logs[grid].sum(1)


def _integrate(
    integrand: Integrand, modes: Array, roots: Array, points: Array, log_weights: Array
) -> Posterior:
    nodes = np.add(modes, np.einsum("kl,jlg->kjg", points, roots), order="C")
    losses, gradients, (scores, weights) = integrand.at(nodes)
    logs = log_weights[:, None] - losses / 2
    shares = np.exp(logs - (top := logs.max(0)))
    shares /= (total := shares.sum(0))
    loss = -2 * (top + np.log(total * roots.diagonal().prod(1)))

    k = len(modes)
    functions = np.concatenate([gradients, nodes, nodes**2], 1)
    functions -= (means := np.einsum("kg,kjg->jg", shares, functions))
    weighted = functions * shares[:, None]
    moments = np.einsum("kig,kjg->ijg", weighted, functions)
    # A normal posterior's scores are linear in the gradient, so only the rest needs the nodes.
    basis = moments[:, :0] if integrand.family.is_quadratic else whitening(moments)[:, k:]
    mixtures = np.concatenate([shares[:, None], np.einsum("kig,img->kmg", weighted, basis)], 1)
    of_rows = np.zeros((mixtures.shape[1] + 3, len(integrand.y)))
    edges, values = integrand.levels.edges, integrand.levels.values
    _mix(scores, weights, np.ascontiguousarray(mixtures), edges, values, nodes, of_rows)
    return Posterior(
        loss,
        modes,
        means[k : 2 * k],
        moments[k : 2 * k, k : 2 * k],
        moments.diagonal().T[2 * k :],
        of_rows[3],
        of_rows[0],
        of_rows[2] - of_rows[3] ** 2,
        of_rows[1] / np.maximum(of_rows[0], 1e-300),
        of_rows[4:],
        np.einsum("img,ijg->mjg", basis, moments[:, 2 * k :]),
        nodes,
        shares,
    )


@jit
def _mix(
    scores: Array,
    weights: Array,
    mixtures: Array,
    edges: Array,
    values: Array,
    nodes: Array,
    out: Array,
) -> None:
    """Average the weight, that times z'v, and the squared score by the first of the `mixtures`.

    Then average the score by each of them.
    """
    for node in range(len(scores)):
        for level in range(len(edges) - 1):
            first, stop = np.uint64(edges[level]), np.uint64(edges[level + 1])
            share = mixtures[node, 0, level]
            for row in range(first, stop):
                out[0, row] += share * weights[node, row]
                out[2, row] += share * scores[node, row] ** 2
            for term in range(len(values)):
                effect = share * nodes[node, term, level]
                for row in range(first, stop):
                    out[1, row] += effect * values[term, row] * weights[node, row]
            for index in range(mixtures.shape[1]):
                share = mixtures[node, index, level]
                for row in range(first, stop):
                    out[index + 3, row] += share * scores[node, row]


@cache
def _evaluator(
    name: str,
    link_name: str,
    is_canonical: bool,
    variance_of: Callable[..., Array],
    loss_of: Callable[..., Array],
) -> Callable[..., None]:
    """Compile the loops behind `Integrand.at` for one family."""
    link = LINKS[link_name]
    inverse, derivative, bounds = link.inverse, link.derivative, link.bounds

    def evaluate(
        base: Array,
        y: Array,
        prior: Array,
        shape: Any,
        values: Array,
        edges: Array,
        nodes: Array,
        loss: Array,
        gradients: Array,
        scores: Array,
        weights: Array,
    ) -> None:
        predictor, losses = np.empty(len(y)), np.empty(len(y))
        for node in range(len(nodes)):
            for row in range(len(y)):
                predictor[row] = base[row]
            for term in range(len(values)):
                for level in range(len(edges) - 1):
                    effect = nodes[node, term, level]
                    for row in range(np.uint64(edges[level]), np.uint64(edges[level + 1])):
                        predictor[row] += effect * values[term, row]
            score, weight = scores[node], weights[node]
            for row in range(len(y)):
                held = bounded(predictor[row], bounds)
                mean = inverse(held)
                own, residual = variance_of(mean, *shape), y[row] - mean
                if not is_canonical:
                    slope, near = derivative(held, mean), inverse(held + _STEP)
                    gain = slope / own
                    rise = (
                        derivative(held + _STEP, near) / variance_of(near, *shape) - gain
                    ) / _STEP
                    own, residual = np.maximum(gain * slope - residual * rise, 0.0), residual * gain
                score[row], weight[row] = prior[row] * residual, prior[row] * own
                beyond = 2 * residual * (predictor[row] - held)
                losses[row] = prior[row] * (loss_of(y[row], mean, *shape) - beyond)
            for level in range(len(edges) - 1):
                first, stop, total = np.uint64(edges[level]), np.uint64(edges[level + 1]), 0.0
                for row in range(first, stop):
                    total += losses[row]
                loss[node, level] += total
                for term in range(len(values)):
                    total = 0.0
                    for row in range(first, stop):
                        total += score[row] * values[term, row]
                    gradients[node, term, level] += total

    # numba names cache files after the function, and processes that shared one could mix them up.
    evaluate.__qualname__ = f"evaluate_{name}_{link_name}"
    return jit(evaluate)
