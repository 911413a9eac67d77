"""Firth's adjustment of the score, which removes first-order bias and keeps estimates finite."""

from __future__ import annotations

from math import sqrt
from typing import NamedTuple

import numpy as np

from sklearn_plm._likelihoods.likelihood import Batch, Likelihood
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._solver.coordinates import Coordinates
from sklearn_plm._solver.newton import Quadratic
from sklearn_plm._typing import Array


class Firth(NamedTuple):
    """The adjustment to second order, and how far it moves the fit in standard errors."""

    added: Quadratic
    shift: float


def firth_at(
    likelihood: Likelihood,
    batches: Partitions[Batch],
    coordinates: Coordinates,
    coef: Array,
    inverse: Array,
    scale: float,
) -> Firth:
    """Work it out from the leverages at `coef`, given the `inverse` of the penalised gram."""
    arguments = coordinates.raw(coef), coordinates.expand(inverse)
    curvature, score = batches.sum(likelihood.adjustment, *arguments)
    score = scale * (coordinates.transform.T @ score)
    matrix = np.zeros(inverse.shape) if curvature is None else scale * coordinates.reduce(curvature)
    shift = sqrt(max(score @ inverse @ score, 0.0) / scale)
    return Firth(Quadratic(matrix, score + matrix @ coef), shift)
