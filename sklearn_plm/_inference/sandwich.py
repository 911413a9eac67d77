"""The sandwich's middle, corrected for what the fit took out of the residuals.

That is CR2 (Bell and McCaffrey, 2002). A cluster with information G has its total score multiplied
by (I − GB)^(−1/2), where B is the inverse of the whole penalised information.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from sklearn_plm._inference.pieces import Pieces, pieces_of, stacked_grams
from sklearn_plm._inference.support import (
    BLIND_LEVERAGE,
    LEAST_KEPT_LEVERAGE,
    MOST_KEPT_CLUSTERS,
    Support,
    kept_of,
    largest,
    pool_sums,
)
from sklearn_plm._likelihoods.conditional import Conditional
from sklearn_plm._likelihoods.likelihood import Scores
from sklearn_plm._numerics.clusters import ClusterTotals, cross_products, own_products
from sklearn_plm._numerics.deferred import Deferred
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.linalg import densely
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._solver.meat import ScoreSums
from sklearn_plm._solver.problem import Problem
from sklearn_plm._solver.sample import Sample
from sklearn_plm._typing import Array

# Below this leverage, the first term of the root's series is right to a thousandth.
_SLIGHT_LEVERAGE = 0.05


class Sandwich(NamedTuple):
    """The covariance of the score, and what that estimate rests on."""

    meat: Array
    support: Deferred[Support]


@dataclass(frozen=True)
class _Hat:
    """What the fit takes out of the residuals.

    Attributes
    ----------
    inverse : array
        B.
    noise : array or None
        Under sampling weights, the covariance of the coefficients, which B then is not.
    is_corrected : bool
        Whether scores are to be inflated.
    """

    inverse: Array
    noise: Array | None
    is_corrected: bool

    def spreads(self, scores: Scores) -> Array:
        """Return each row's variance over its information."""
        return self.weights(scores) * prod(each.spread for each in scores.rows.nuisances)

    def weights(self, scores: Scores) -> Array:
        """Return each case's sampling weight."""
        rows = scores.rows
        return np.ones(len(rows)) if self.noise is None else rows.weights / rows.cases

    def inflation(self, leverages: Array, fitted: Array | None = None) -> Array:
        """Return what restores a residual's variance, given its `fitted` value's as a share."""
        left = 1 - np.minimum(leverages, BLIND_LEVERAGE)
        if fitted is not None:
            left = np.maximum(2 * left - 1 + fitted, left**2)
        return (leverages <= BLIND_LEVERAGE) * (1 / np.sqrt(left) if self.is_corrected else 1.0)


def sandwich_of(
    problem: Problem,
    scores: Partitions[Scores],
    inverse: Array,
    edf: float,
    cov_type: str,
    scale: float,
    has_variance_law: bool,
    is_raw: bool = True,
) -> Sandwich:
    """Estimate it, with Stata's factor in place of CR2 if the `cov_type` is "cr1".

    Where no residual shows the variance, the model's stands in at that `scale`. That is valid only
    for independent rows and an outcome that `has_variance_law`.
    The columns are the layout's own if `is_raw`.
    """
    sample, layout, levels = problem.sample, problem.layout, np.zeros(len(inverse), bool)
    for term, span in zip(layout.linear, layout.spans, strict=False):
        levels[span] = term.is_sparse and is_raw
    noise, is_corrected = None, cov_type != "cr1"
    if isinstance(problem.likelihood, Conditional):  # all its rows are in memory, in one chunk
        scores = scores.cached()
    if sample.is_uneven:  # weights are scaled so that the penalty's part needs no factor
        noise = inverse + inverse @ scores.sum(_excess_variance) @ inverse
    if is_corrected and sample.has_stand_ins:
        scores = scores.map(_with_whole_residuals)
    of_units = _of_clusters if sample.n_groups else partial(_of_rows, has_law=has_variance_law)
    meat, blind, describe = of_units(sample, scores, _Hat(inverse, noise, is_corrected), levels)
    if not (is_corrected or sample.strata):
        cases = max(sample.n_rows, 0 if sample.keeps_scale else sample.n)
        units = sample.n_groups or cases
        meat *= units / (units - 1) * (cases - 1) / max(cases - edf, 1)
    if len(blind.owners):
        meat += scale * blind.variance

    kept_dof = sample.strata.dof / (sample.n_groups - 1) if sample.strata else 1.0
    options: dict[str, Any] = {
        "has_variance_law": has_variance_law,
        "is_blind_modelled": has_variance_law and not sample.n_groups,
        "dof_factor": float(kept_dof) if is_corrected else None,
    }
    return Sandwich(meat, Deferred(lambda: replace(describe(), **options)))


def _with_whole_residuals(scores: Scores) -> Scores:
    """Restore what the auxiliary models took out of their own residuals."""
    nuisances = scores.rows.nuisances
    lost = sum((each.inflation - 1) * each.residual for each in nuisances)
    restored = tuple(replace(each, score=each.score * each.inflation) for each in nuisances)
    rows = replace(scores.rows, nuisances=restored)
    return scores._replace(rows=rows, score=scores.score + scores.gain * lost)


def _excess_variance(scores: Scores) -> Array:
    rows, design = scores.rows, scores.design
    return design.cross(design, scores.information * (rows.weights / rows.cases - 1))


def _of_rows(
    sample: Sample, scores: Partitions[Scores], hat: _Hat, levels: Array, has_law: bool
) -> tuple[Array, Pieces, Any]:
    sums, gram, pool, counts, added, found = scores.sum(_row_sums, hat, levels.any())
    *fields, copies = (np.concatenate(each) for each in zip(*found, strict=True))
    pieces = Pieces(*fields, np.arange(len(copies)))  # type: ignore[call-arg]
    blind = pieces.take(pieces.leverages > BLIND_LEVERAGE)
    inverse = hat.inverse

    def describe() -> Support:
        each = pieces.take(np.repeat(pieces.owners, copies.clip(1, MOST_KEPT_CLUSTERS + 1)))
        each = each._replace(owners=np.arange(len(each.owners)))
        kept = each.take(kept_of(each))
        left = pool - pool_sums(kept.leverages, kept.spreads, 1)
        remainders = np.zeros(len(each.owners))
        support = Support.of(kept, blind, gram, inverse, left.clip(0), remainders, counts * levels)
        # With a law for the variance, curves' tests have the model's own to guard them.
        return support if has_law else replace(support, jackknife=added)

    return sums.combined(sums.products, sample.influences), blind, describe


def _row_sums(scores: Scores, hat: _Hat, has_levels: bool) -> tuple[Any, ...]:
    """Return the sums, and the few rows whose leverage may be among the largest."""
    rows, design, spreads = scores.rows, scores.design, hat.spreads(scores)
    copies = np.ones(len(rows)) if rows.copies is None else rows.copies
    information = scores.information / np.maximum(rows.cases, 1)
    leverages, fitted = design.quadratic_form(hat.inverse) * information, None
    if hat.noise is not None:
        fitted = design.quadratic_form(hat.noise) * information / hat.weights(scores).clip(1e-300)
    is_blind = leverages > BLIND_LEVERAGE
    seen = np.where(is_blind, 0.0, leverages)
    masses = seen * spreads
    is_large = largest(masses, 2 * MOST_KEPT_CLUSTERS) & (masses > LEAST_KEPT_LEVERAGE)
    at = np.flatnonzero(is_blind | is_large)
    vectors = (design.take(at).to_dense() * np.sqrt(information[at])).T
    inflation, high = hat.inflation(leverages, fitted), np.flatnonzero(seen > _SLIGHT_LEVERAGE)
    gains = (inflation[high] ** 4 - inflation[high] ** 2) / copies[high]
    pulls = design.take(high).to_dense() * scores.score[high]
    return (
        ScoreSums.of(scores, inflation),
        design.cross(design, scores.information),
        pool_sums(seen, spreads, 1, np.maximum(copies, 1)),
        design.sparse_totals(copies * (information > 0)) if has_levels else 0.0,
        pulls * gains @ pulls.T,
        [(vectors, leverages[at], spreads[at], copies[at].astype(int))],
    )


def _of_clusters(
    sample: Sample, scores: Partitions[Scores], hat: _Hat, levels: Array
) -> tuple[Array, Pieces, Any]:
    """Total the scores in one pass. In a second, correct those of clusters with any leverage."""
    sums, gram, facts = scores.sum(_cluster_sums, hat)
    totals, width = sums.products.table(), len(gram)
    count = totals.shape[0]
    leverages, masses, weighted, sizes = densely(facts.table()).T
    (spreads, weights), sizes = [masses, weighted] / leverages.clip(1e-300), sizes.clip(1)
    counts = (totals != 0).sum(0)[:width] * levels if levels.any() else np.zeros(width)

    is_notable = masses > LEAST_KEPT_LEVERAGE * (sample.n_groups > MOST_KEPT_CLUSTERS)
    is_exact = (leverages > _SLIGHT_LEVERAGE) | (largest(masses, MOST_KEPT_CLUSTERS) & is_notable)
    if not hat.is_corrected:
        is_exact = leverages > BLIND_LEVERAGE
    is_slight = (leverages > LEAST_KEPT_LEVERAGE) & ~is_exact & hat.is_corrected
    # For the rest, leverage is shared out evenly. That moves no error by a quarter of a percent.
    evenly = hat.inflation(leverages / sizes * ~(is_exact | is_slight))
    exact, slight = np.flatnonzero(is_exact), np.flatnonzero(is_slight)
    both, places = np.concatenate([exact, slight]), np.full(count, -1)
    places[both] = np.arange(len(both))

    # What CR2 and CR3 add to each of those totals, and a last row of zeros for all the others.
    changes, moves = np.zeros((2, len(both) + 1, width)), totals[both][:, :width] @ hat.inverse
    grams, pulls = (
        scores.sum(_own_products, places, len(exact), moves) if len(both) else (None,) * 2
    )
    if pulls:
        changes[:, : pulls.count] = densely(pulls.table()) / 2
    pieces = pieces_of(grams, exact, hat.inverse, spreads)
    own = places[pieces.owners]
    added = _changes_of(pieces, moves[own], hat, weights[pieces.owners])
    firsts = np.flatnonzero(np.diff(own, prepend=-1))
    changes[:, own[firsts]] = np.add.reduceat(added, firsts, axis=1)

    blind, kept = pieces.take(pieces.leverages > BLIND_LEVERAGE), pieces.take(kept_of(pieces))
    for gone in blind, kept:
        leverages = (leverages - np.bincount(gone.owners, gone.leverages, count)).clip(0)
    pool = pool_sums(leverages, spreads, sizes)

    def meat_of(changes: Array) -> Array:
        def correct(own: slice, rows: Array) -> None:
            rows[:, :width] = rows[:, :width] * evenly[own, None] + changes[places[own]]

        return sums.combined(cross_products(totals, correct, sample.strata), sample.influences)

    meat = meat_of(changes[0])
    jackknife = meat_of(changes[1]) - meat if len(exact) and hat.is_corrected else None
    owners, renumbered = np.unique(kept.owners, return_inverse=True)
    parts = kept._replace(owners=renumbered), blind, gram, hat.inverse, pool
    describe = partial(Support.of, *parts, (leverages * spreads)[owners], counts)
    return meat, blind, lambda: replace(describe(), jackknife=jackknife)


def _cluster_sums(scores: Scores, hat: _Hat) -> tuple[ScoreSums, Array, ClusterTotals]:
    rows, design = scores.rows, scores.design
    assert rows.groups is not None
    leverages = design.quadratic_form(hat.inverse) * scores.information
    masses = leverages * hat.spreads(scores), leverages * hat.weights(scores)
    facts = np.array([leverages, *masses, rows.cases * (rows.weights > 0)])
    totals = ClusterTotals.of(rows.groups, [DesignMatrix.from_dense(facts)], [np.ones(len(rows))])
    return ScoreSums.of(scores), design.cross(design, scores.information), totals


def _own_products(scores: Scores, places: Array, n_exact: int, moves: Array) -> tuple[Any, Any]:
    """Return the first clusters' information G, stacked; and for any others, G times `moves`."""
    design, information = scores.design, scores.information
    own = np.where(information > 0, places[scores.rows.groups], -1)
    at = np.flatnonzero((own >= 0) & (own < n_exact))
    grams = stacked_grams(design, information, at[own[at].argsort(kind="stable")], own, n_exact)
    if n_exact == len(moves):
        return grams, None
    is_slight, own = own >= n_exact, own.clip(0)
    along = own_products(design, own, moves) * information * is_slight
    return grams, ClusterTotals.of(own, [design], [along])


def _changes_of(pieces: Pieces, moves: Array, hat: _Hat, weights: Array) -> Array:
    """Return what each piece adds to its cluster's total u under CR2 and CR3, given its move Bu."""
    vectors, leverages, *_ = pieces
    fitted = None
    if hat.noise is not None:
        fitted = (vectors @ hat.noise * vectors).sum(1) / weights.clip(1e-300)
    inflations = hat.inflation(leverages, fitted) ** [[1], [2]]
    return ((inflations - 1) / leverages * (vectors * moves).sum(1))[..., None] * vectors
