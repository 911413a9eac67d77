"""A draw of all the effects from their posterior."""

from dataclasses import replace

import numpy as np

from sklearn_plm._likelihoods.likelihood import Batch
from sklearn_plm._likelihoods.mixed.levels import times
from sklearn_plm._likelihoods.mixed.likelihood import Mixed
from sklearn_plm._numerics.linalg import positive_factor
from sklearn_plm._typing import Array

# Proposals have heavier tails than any posterior. Most are accepted, so few moves forget the start.
_TAIL_DOF, _N_MOVES = 6, 20


def draw_effects(mixed: Mixed, batch: Batch, rng: np.random.Generator) -> Array:
    """Return what they add to each row's predictor. The `batch` has the rest as its offset.

    The other factors' effects come from Laplace's approximation. Given those, each level of the
    main one has a Metropolis chain of its own.
    """
    marginal = mixed.marginal(batch, np.empty(0))
    joint, change = marginal.joint, marginal.step
    if len(change):
        change = change + positive_factor(marginal.inverse, 0.0) @ rng.standard_normal(len(change))
    integrand = replace(
        joint.integrand, predictor=joint.integrand.predictor + joint.design.dot(change)
    )
    modes, roots = integrand.peak(joint.posterior.modes - joint.falls(change))

    effects, excess = modes, np.full(modes.shape[1], np.inf)
    for _ in range(_N_MOVES):
        points = rng.standard_t(_TAIL_DOF, modes.shape)
        proposed = modes + times(roots, points)
        own = integrand.at(proposed[None])[0][0]
        own -= (_TAIL_DOF + 1) * np.log1p(points**2 / _TAIL_DOF).sum(0)
        is_taken = own - excess < 2 * rng.standard_exponential(len(own))
        effects, excess = np.where(is_taken, proposed, effects), np.where(is_taken, own, excess)
    return joint.design.dot(joint.coef + change) + joint.of_rows(effects)
