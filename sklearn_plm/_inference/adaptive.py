"""The efficient-score estimator of a linear model whose errors have an unknown distribution."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from sklearn_plm._inference.error_score import ErrorScore, is_coarse
from sklearn_plm._typing import Array

_N_STEPS = 3
_N_FOLDS = 10
_MOST_HELD_OUT = 20_000


class Adapted(NamedTuple):
    """The move from least squares, and the covariance if rows are independent.

    Attributes
    ----------
    scores, mean_scores : array
        Each row's psi(e), scaled to the held-out information, and its e / tau.
    """

    move: Array
    covariance: Array
    scores: Array
    mean_scores: Array


def adaptive_fit(
    design: Array, start: Array, y: Array, copies: Array | None, rng: np.random.Generator
) -> Adapted:
    """Take scoring steps from least squares, to the efficient-score estimate.

    With error score psi, information J and error variance tau, the efficient score of a row v is
    psi(e) (v - mean v) + (e / tau) mean v. The design has a row per case and full rank.
    `start` holds the least-squares residuals of `y`.
    """
    weights = np.ones(len(y)) if copies is None else copies
    n_cases = weights.sum()
    # Orthonormal coordinates keep an ill-conditioned design out of the steps.
    root = np.sqrt(weights)[:, None]
    basis, triangle = np.linalg.qr(design * root)
    basis /= np.where(root > 0, root, 1)
    means = weights @ basis / n_cases
    along_mean = n_cases * np.outer(means, means)
    about_mean = np.eye(len(means)) - along_mean

    residuals = start
    n_free = max(n_cases - len(means), 1)
    information = n_free / max(weights @ start**2, np.finfo(float).tiny)
    shift, scores = np.zeros(len(means)), start
    if np.ptp(start) > 0 and not is_coarse(y, start, weights, n_cases):
        for _ in range(_N_STEPS):
            psi = ErrorScore.estimate(residuals, weights, n_cases)
            mean = weights @ residuals / n_cases
            variance = weights @ (residuals - mean) ** 2 / n_cases
            score = (weights * (psi(residuals) + mean / variance)) @ basis
            shift += np.linalg.solve(psi.information * about_mean + along_mean / variance, score)
            residuals = start - basis @ shift
        leverages = np.einsum("ij,ij->i", basis @ about_mean, basis)
        information = _held_out_information(residuals, weights, leverages, rng)
        information *= n_free / n_cases
        scores = psi(residuals)

    variance = max(weights @ residuals**2 / n_free, np.finfo(float).tiny)
    inverse = solve_triangular(triangle, np.eye(len(means)))
    relative = np.linalg.inv(information * variance * about_mean + along_mean)
    scores = scores * np.sqrt(information * n_free / (weights @ scores**2 or 1.0))
    covariance = variance * inverse @ relative @ inverse.T
    return Adapted(inverse @ shift, covariance, scores, residuals / variance)


def _held_out_information(
    residuals: Array, weights: Array, leverages: Array, rng: np.random.Generator
) -> float:
    """Measure the score's information on residuals that neither it nor the fit has seen.

    The estimated score is steepest where the residuals happen to crowd, and the steps crowd them
    further, so its own information is too high and its intervals too short.
    """
    n_cases = weights.sum()
    psi = ErrorScore.estimate(residuals, weights, n_cases)
    if len(residuals) > _MOST_HELD_OUT:
        return psi.information
    own_pull = leverages / np.maximum(1 - leverages, 0.5) * psi(residuals) / psi.information
    whole = np.floor(weights)
    folds = rng.multinomial(whole.astype(int), np.full(_N_FOLDS, 1 / _N_FOLDS)).T
    slope = square = 0.0
    for fold in folds + (weights - whole) / _N_FOLDS:
        seen = residuals[weights > fold]
        if len(np.unique(seen)) < 2:
            return 1 / np.average(residuals**2, weights=weights)
        psi = ErrorScore.estimate(residuals, weights - fold, n_cases)
        # The estimate climbs steeply past its data, where the fit never evaluates it.
        unseen = (residuals + own_pull).clip(seen.min(), seen.max())
        slope += fold @ psi.derivative(unseen)
        square += fold @ psi(unseen) ** 2
    return slope**2 / (square * n_cases)
