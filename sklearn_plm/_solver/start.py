"""The first pass over the rows, which sets up the coordinates and gives a point to start from."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sklearn_plm._likelihoods.conditional import Conditional
from sklearn_plm._likelihoods.likelihood import Batch, Expansion
from sklearn_plm._numerics.linalg import RIDGE, positive_solver
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._solver.coordinates import Coordinates
from sklearn_plm._solver.newton import Point, constrain, line_search, point_at
from sklearn_plm._solver.penalties import Penalties
from sklearn_plm._solver.priors import shrunken_coordinates
from sklearn_plm._solver.problem import Problem
from sklearn_plm._solver.thinning import inflated
from sklearn_plm._terms.layout import Layout
from sklearn_plm._terms.ranked import SHRINKAGE
from sklearn_plm._typing import Array


class Rough(NamedTuple):
    """A rough fit to a subsample."""

    problem: Problem
    coordinates: Coordinates
    point: Point


class Start(NamedTuple):
    """The set-up, the first `point`, and the `gram` of the first pass.

    `rough` is the fit to a subsample, if that has its share of the information.
    """

    coordinates: Coordinates
    penalties: Penalties
    point: Point
    gram: Array
    rough: Rough | None = None

    def enough_rows(self, problem: Problem) -> Partitions[Batch]:
        """Return enough rows for a sum that need only be about right, such as one of leverages."""
        return inflated(self.rough.problem) if self.rough else problem.batches


def start_of(problem: Problem, rough: Rough | None = None) -> Start:
    """Start at the `rough` fit, or else by lightly smoothing the outcomes themselves."""
    origin, likelihood = _null_fit(problem), problem.likelihood
    warm = rough and rough.coordinates.raw(rough.point.coef)
    expand = likelihood.first_expansion if warm is None else likelihood.expansion
    first = origin if warm is None else warm
    raw, totals = problem.batches.sum(_first_sums, expand, first, problem.layout)
    if problem.criterion == SHRINKAGE:
        coordinates = shrunken_coordinates(problem, origin, raw.gram[0, 0], totals)
    else:
        coordinates = Coordinates.of(problem, origin, raw.gram, totals)
    gram = coordinates.reduce(raw.gram)
    penalties = Penalties.of(coordinates, gram)
    light = gram + penalties.matrix(penalties.initial)
    if warm is None:
        metric, pull = light, raw.score
    else:  # it was found in other coordinates, so take the nearest point in these
        metric, pull = gram, raw.gram @ (warm - origin)
    coef = positive_solver(metric)(coordinates.transform.T @ pull)
    if penalties.rises is not None:
        coef = constrain(coef, metric, penalties.rises)
    if rough is None:
        evaluate = partial(point_at, problem, coordinates)
        if isinstance(likelihood, Conditional):
            # Its first step is from the null fit, and overshoots where few rows are at risk.
            null = Point.of(0 * coef, raw, coordinates)
            point = line_search(evaluate, lambda at: at.expansion.loss, null, raw.loss, coef)[0]
        else:
            point = evaluate(coef)
        return Start(coordinates, penalties, point, gram)
    point = Point.of(coef, raw.moved(coordinates.raw(coef) - warm), coordinates)
    few = coordinates.reduce(inflated(rough.problem).sum(likelihood.expansion, warm).gram)
    return Start(
        coordinates, penalties, point, gram, rough if _is_alike(few - gram, light) else None
    )


def _is_alike(excess: Array, information: Array) -> bool:
    """Say whether an `excess` leaves half to twice the `information` in every direction."""
    information = information + 100 * RIDGE * np.eye(len(excess))
    return not any(
        lapack.dpotrf(each)[1] for each in (information + 2 * excess, information - excess)
    )


def _null_fit(problem: Problem) -> Array:
    layout, likelihood, rows = problem.layout, problem.likelihood, problem.sample.rows
    start, count = likelihood.start(problem.sample.mean_outcome), likelihood.n_predictors
    if layout.offsets:
        offsets = rows.map(lambda chunk: (layout.offset(chunk.features), chunk.weights))
        start[:count] -= likelihood.level_of_offsets(offsets)
    raw = np.zeros(count * layout.width + likelihood.n_parameters)
    raw[: count * layout.width : layout.width] = start[:count]
    raw[count * layout.width :] = start[count:]
    return raw


def _first_sums(
    batch: Batch, expand: Callable[..., Expansion], raw: Array, layout: Layout
) -> tuple[Expansion, tuple[Array, ...]]:
    """Return the expansion, and each penalised term's columns' totals under the prior weights."""
    rows, totals = batch.rows, {}
    for key in {term.multiplier for term in layout.penalised}:
        weights = rows.weights * rows.features[key] if key else rows.weights
        totals[key] = batch.design.sparse_totals(weights)
    spans = zip(layout.penalised, layout.penalised_spans, strict=True)
    return expand(batch, raw), tuple(totals[term.multiplier][span] for term, span in spans)
