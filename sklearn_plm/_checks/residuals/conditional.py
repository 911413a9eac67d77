"""The tests of a Cox model and of matched sets, which compare each event within its own set.

To bin the variables and draw the misfit, the rows pass for counts or yes/no outcomes with the means
that the model expects. The scores and their covariances come from the conditional law itself.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from sklearn_plm._checks.examination import DEPTH, PAIR_DEPTH, Examination, ExaminedRows
from sklearn_plm._checks.residuals.slopes import slopes
from sklearn_plm._checks.sample.bins import Bins, mean_cosines
from sklearn_plm._checks.sample.pilot import Pilot
from sklearn_plm._checks.sample.projection import NEGLIGIBLE
from sklearn_plm._checks.scores.correction import BlockScore, clustered, membership, positive_part
from sklearn_plm._checks.scores.totals import RawScores, Residuals
from sklearn_plm._likelihoods.conditional import EventLaw, relative
from sklearn_plm._likelihoods.cox import RiskSets, steadied
from sklearn_plm._likelihoods.matched import Sets
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.rows import gather
from sklearn_plm._typing import Array

# A row's F(t) is that of its class of risk. The test is valid for any number of classes.
_N_CLASSES = 8
# At this log risk, F(t) is one as soon as any time has passed.
_SURE = 100.0


class _Sums(NamedTuple):
    """Some features' scores, before the correction for the fit.

    Attributes
    ----------
    terms : array or None
        Each row's share in them, whose cross-products a sandwich needs.
    pulls : array
        Their covariances with each row's own score.
    departures : array or None
        In Cox's model, the features' `RiskSets.departures`.
    """

    score: Array
    covariance: Array
    sizes: Array
    pulls: Array
    terms: Array | None
    departures: Array | None = None


# Takes features, and whether the terms are wanted.
Probe = Callable[[Array, bool], _Sums]


def conditional_residuals(pilot: Pilot, is_quantile: bool) -> Residuals:
    """Return the score and, if `is_quantile`, the cosines of the quantile residual."""
    working, evaluate = pilot.working, partial(_functions, pilot.examination, is_quantile)
    values, tested = evaluate(pilot.rows, pilot.design.block), (1, DEPTH, PAIR_DEPTH)
    parts = evaluate, values, working.weights[None], (values,), pilot.projection
    return Residuals(*parts, tested if is_quantile else (0, 1, 1), correct=Setting(pilot).correct)


def _functions(
    examination: Examination, is_quantile: bool, rows: ExaminedRows, block: DesignMatrix
) -> Array:
    likelihood = examination.likelihood
    mean = rows.working(likelihood).mean
    if not is_quantile:
        return (rows.y - mean)[None]
    if likelihood.has_classes:
        return np.vstack([np.ones(len(mean)), slopes(likelihood, rows, mean)]) * (rows.y - mean)
    return np.vstack([rows.y - mean, _cosines(mean, rows.y > 0)])


def _cosines(hazards: Array, is_event: Array | bool) -> Array:
    """Average the cosines at F(t) for an event, and from F(t) to one for a censored time."""
    surviving = np.exp(-hazards)
    length = np.where(is_event, 0.0, surviving)
    return mean_cosines(1 - surviving + length / 2, length, DEPTH)


@dataclass(frozen=True)
class Setting:
    """All the rows in the order of their law, with the model's information."""

    pilot: Pilot

    @cached_property
    def rows(self) -> ExaminedRows:
        examination = self.pilot.examination
        assert examination.conditioning is not None
        return gather(examination.rows).take(examination.conditioning.order)

    @cached_property
    def law(self) -> EventLaw:
        assert self.pilot.examination.conditioning is not None
        likelihood, rows, predictor, _ = self.pilot.examination.conditioning
        return likelihood.law(replace(rows, weights=self.rows.weights), predictor)

    @cached_property
    def design(self) -> DesignMatrix:
        return self.pilot.examination.layout.expand(self.rows)

    @cached_property
    def whitener(self) -> Array:
        """Combinations of the design's columns, each with one unit of information."""
        if not self.design.width:
            return np.empty((0, 0))
        uncentred = self.design.cross(self.design, self.law.expected)
        norms = np.sqrt(np.where(uncentred.diagonal() > 0, uncentred.diagonal(), 1.0))
        sizes, axes = np.linalg.eigh(self.law.gram(self.design, uncentred) / norms / norms[:, None])
        return (axes[:, sizes > NEGLIGIBLE] / np.sqrt(sizes[sizes > NEGLIGIBLE])).T / norms

    def whitened(self, columns: Array) -> Array:
        """Multiply columns by those combinations."""
        if not len(self.whitener):
            return np.empty((len(columns), 0))
        return self.design.project(columns) @ self.whitener.T

    def probe(self, functions: range) -> Probe:
        """Return what sets features against the score, which is number zero, or some cosines."""
        law = self.law
        if isinstance(law, Sets):
            chances = law.chances.clip(1e-12, 1 - 1e-12)
            ratios = slopes(self.pilot.examination.likelihood, law.rows, chances)
            return partial(_in_sets, law, np.vstack([np.ones(len(law.rows)), ratios])[functions])
        assert isinstance(law, RiskSets)
        if not functions[0]:
            return OverTime(law, np.ones((1, 1, len(law.times))), np.zeros(len(law.rows), int))
        predictor = relative(law.predictor, law.rows.sets)
        classes = Bins.from_values(predictor, law.rows.weights, _N_CLASSES, computed=True)
        units = law.units + (predictor - law.predictor)[law.members]
        risks = np.exp(np.minimum(classes.values[:, None] - units, _SURE))
        hazards = (risks * (law.cumulative - law.rises).clip(0))[:, law.times].ravel()
        # A cosine's average is the integral of this against the martingale (Efron and Johnstone).
        shapes = (_cosines(hazards, True) - _cosines(hazards, False))[: len(functions)]
        shapes = shapes.reshape(len(functions), len(classes.values), -1)
        return OverTime(law, shapes, classes.code(predictor))

    def correct(self, raw_scores: RawScores) -> list[BlockScore]:
        """Do the work of `corrected_scores`."""
        features, span = raw_scores.features, raw_scores.residuals.span
        spans = [range(DEPTH + 1)[span(members)] for members in features.blocks]
        probes = {functions: self.probe(functions) for functions in set(spans)}
        return [
            self.corrected(probes[functions], features.columns(members, self.rows))
            for members, functions in zip(features.blocks, spans, strict=True)
        ]

    def corrected(self, probe: Probe, columns: Array) -> BlockScore:
        """Take out of the features' scores what the model's own would explain."""
        law, needs_sandwich = self.law, self.pilot.examination.needs_sandwich
        score, covariance, sizes, pulls, terms, departures = probe(columns, needs_sandwich)
        overlap = self.whitened(pulls)
        score = score - overlap @ self.whitened(law.score[None])[0]
        covariance = covariance - overlap @ overlap.T
        if terms is None:
            if isinstance(law, RiskSets) and departures is not None:
                departures = departures - overlap @ self._departures
                covariance = steadied(covariance, departures @ departures.T)
            return BlockScore(score, covariance, sizes)
        if overlap.size:
            fitted = np.array([self.design.dot(coef) for coef in overlap @ self.whitener])
            terms = terms - self._plain(fitted, True).terms
        rows, squares = law.rows, law.score**2
        scale = (squares / rows.cases).sum() / (squares / rows.weights).sum()
        firsts = law.edges[:-1] if isinstance(law, Sets) else slice(None)
        terms = law.totals(terms) if isinstance(law, Sets) else terms
        seen = terms / (rows.cases * np.ones(len(rows)))[firsts] @ terms.T
        result = BlockScore(score, scale * covariance - seen, scale * sizes)
        if rows.groups is None:  # as with clusters, the model counts wherever it expects more
            return result._replace(covariance=seen + positive_part(result.covariance))
        members = membership(rows.groups[firsts], self.pilot.examination.n_groups)
        return clustered(result, terms @ members)

    @cached_property
    def _departures(self) -> Array:
        assert isinstance(self.law, RiskSets)
        if not len(self.whitener):
            return np.empty((0, len(self.law.events)))
        return self.whitener @ self.law.departures(self.design).T

    @cached_property
    def _plain(self) -> Probe:
        return self.probe(range(1))


def _in_sets(law: Sets, ratios: Array, columns: Array, wants_terms: bool) -> _Sums:
    """Any function of a yes/no outcome is a multiple of its residual, here by the `ratios`."""
    columns = (ratios[:, None] * columns).reshape(-1, len(law.rows))
    pulls, terms = law.times(columns), columns * law.score
    sizes = columns**2 @ law.variances
    return _Sums(terms.sum(1), pulls @ columns.T, sizes, pulls, terms if wants_terms else None)


class OverTime:
    """Multiplies features by `shapes`, which have an axis for functions, classes and steps.

    The products are covariates that change with time, and so have the usual partial score.
    """

    def __init__(self, law: RiskSets, shapes: Array, classes: Array) -> None:
        self.law, self.shapes = law, shapes
        self.members = classes == np.arange(shapes.shape[1])[:, None]

        def own(integral: Callable[[Array], Array], values: Array) -> Array:
            return integral(values)[classes, np.arange(len(classes))]

        self.expected = np.array([own(law.accrued, shape) for shape in shapes])
        self.observed = np.array([own(law.observed, shape) for shape in shapes])
        self.squares = [[own(law.accrued, one * other) for other in shapes] for one in shapes]

    def __call__(self, columns: Array, wants_terms: bool) -> _Sums:
        law, size = self.law, len(self.shapes) * len(columns)
        means = np.zeros((size, len(law.times)))
        for place, is_member in enumerate(self.members):
            own = self.shapes[:, place, None] * law.means(columns * is_member)
            means += own.reshape(size, -1)
        accrued, centres = law.accrued(means), law.observed(means)
        uncentred = np.block([[columns * each @ columns.T for each in row] for row in self.squares])
        observed, expected = (
            (each[:, None] * columns).reshape(size, -1) for each in (self.observed, self.expected)
        )
        departures, pulls = observed - centres, expected - accrued
        return _Sums(
            (observed - expected).sum(1),
            uncentred - means * law.masses @ means.T,
            uncentred.diagonal(),
            pulls,
            departures - pulls if wants_terms else None,
            departures[:, law.events] / np.sqrt(law.rows.weights[law.events]),
        )
