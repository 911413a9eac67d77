"""Stage two: smooth each linear column on the curves' columns, by least squares with a penalty.

Each linear term has penalty weights of its own, which maximise its restricted likelihood. That is
the point of Robinson's method: a slope's bias is then the product of two errors of smoothing.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np

from sklearn_plm._numerics.clusters import is_constant
from sklearn_plm._numerics.linalg import RIDGE, positive_solver
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._solver.penalised import PenalisedFit
from sklearn_plm._solver.problem import Problem
from sklearn_plm._terms.linear import LinearTerm
from sklearn_plm._typing import Array

# A linear column cannot be told from the smooths if they leave less than this share of its
# variance; or less than the second, if it is known to be a function of their covariates.
_DETERMINED, _DETERMINED_IF_NESTED = 1e-5, 0.01
# In the criterion, a deviance. These smooths need only be about right.
_TOLERANCE = 0.5
# A quarter of the bandwidth. The bias from a jump falls in proportion.
_UNDERSMOOTHING = 4.0**4


@dataclass(frozen=True)
class Partialling:
    """The linear columns less their smooths.

    Attributes
    ----------
    directions : array of shape (n_coefficients, n_slopes)
        The combination of the coefficients' columns that gives each.
    unexplained : array
        The share of each linear column's variance that is left.
    determined : list of (int, array)
        The slopes whose columns have next to none left, with the gist of their directions.
    """

    directions: Array
    unexplained: Array
    determined: list[tuple[int, Array]]


def partial_out(fit: PenalisedFit) -> Partialling:
    """Run stage two, under the working weights of stage one."""
    p, (gram, _, _, moments) = fit.coordinates.n_slopes, fit.point.expansion
    n_cases = moments[2] ** 2 / moments[3] / fit.objective.dispersion.dependence  # Kish's
    directions, start = np.eye(len(gram), p), fit.penalties.limits[:, 1]
    for (hidden, n_values), terms in _linear_terms(fit).items():
        dof = max(min(n_cases, n_values) - len(fit.coordinates.free) + p, 1.0)
        slopes, edges = list(chain(*terms)), list(accumulate(map(len, terms), initial=0))
        seen = gram[p:].copy()
        for span in map(fit.coordinates.spans.__getitem__, hidden):
            seen[span.start - p : span.stop - p] = seen[:, span] = 0.0
        sums = seen[:, p:], seen.T[slopes], gram.diagonal()[slopes]
        log_weights = start * np.ones((len(terms), 1))
        directions[p:, slopes] = -fit.penalties.reml(
            *sums, edges, log_weights, 0.0, dof, _TOLERANCE
        ).T
        for own, logs in zip(terms, log_weights, strict=True) if fit.problem.grown else ():
            directions[p:, own] = -positive_solver(seen[:, p:], _lighter(fit, logs))(seen[:, own])

    unexplained = unexplained_by(fit, directions)
    linear = fit.problem.layout.linear * fit.problem.likelihood.n_predictors
    least = [_DETERMINED_IF_NESTED if t.is_nested else _DETERMINED for t in linear for _ in t.names]
    determined = [
        (slope, directions[:, slope] * (abs(directions[:, slope]) > 1e-2))
        for slope in (unexplained < least).nonzero()[0].tolist()
    ]
    return Partialling(directions, unexplained, determined)


def _lighter(fit: PenalisedFit, log_weights: Array) -> Array:
    """Return the diagonal of a linear term's penalty, eased on the curves that have grown.

    Such a curve has a jump or a spike, and the smoothing that predicts it best leaves a bias as
    large as the slope's standard error. Undersmoothing removes it.
    """
    weights, edges = np.exp(log_weights), fit.penalties.edges
    weights[list(fit.problem.grown)] /= _UNDERSMOOTHING
    factors = np.repeat(np.r_[0.0, weights], np.diff(edges, prepend=0))
    return (factors * fit.penalties.roughness + RIDGE)[fit.coordinates.n_slopes :]


def unexplained_by(fit: PenalisedFit, directions: Array) -> Array:
    """Return the share of each linear column's variance that is left in `directions`."""
    # Under the first weights: near separation, a smooth can fit the few rows that still count.
    gram, p = fit.start.gram, fit.coordinates.n_slopes
    left = ((gram @ directions) * directions).sum(0)
    return (left + RIDGE) / (gram.diagonal()[:p] + RIDGE)


def _linear_terms(fit: PenalisedFit) -> dict[tuple[tuple[int, ...], float], list[list[int]]]:
    """List each term's slopes, under the curves that it is not to be smoothed on, and `n_values`.

    Among those curves are any that it multiplies. They could reproduce it but for a lone row in a
    tail, which would then decide its slope.
    """
    layout, count = fit.problem.layout, fit.problem.likelihood.n_predictors
    bys = [term.by for term in layout.penalised for _ in term.labels] * count
    curves = list(enumerate(zip(fit.coordinates.curves, bys, strict=True)))
    found: dict[tuple[tuple[int, ...], float], list[list[int]]] = {}
    first = 0
    for term, n_values in zip(layout.linear * count, _n_values(fit.problem) * count, strict=True):
        slopes = range(first, first := first + len(term.names))
        hidden = [at for at, (curve, by) in curves if (by,) == term.keys or not curve.is_partialled]
        if kept := [slope for slope in slopes if slope not in fit.coordinates.dropped]:
            found.setdefault((tuple(hidden), n_values), []).append(kept)
    return found


def _n_values(problem: Problem) -> list[float]:
    """Count each term's independent values. One that is constant in clusters has one for each."""
    linear, n_groups = problem.layout.linear, problem.sample.n_groups
    if not n_groups:
        return [term.n_values for term in linear]
    varying = problem.sample.rows.sum(_varies, linear, n_groups)
    return [np.inf if varies else n_groups for varies in varying]


def _varies(rows: Rows, linear: tuple[LinearTerm, ...], n_groups: int) -> Array:
    groups = rows.groups
    assert groups is not None
    each = ((rows.features[key] for key in term.keys) for term in linear)
    return np.array([not all(is_constant(x, groups, n_groups) for x in own) for own in each])
