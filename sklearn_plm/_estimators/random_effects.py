"""Models with ``re()``: what they refuse, their fit, and their effects as the tests need them."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from sklearn_plm._checks.examination import ExaminedRows
from sklearn_plm._data.encoder import Encoder
from sklearn_plm._estimators.pickling import register
from sklearn_plm._estimators.settings import as_written, of_numbers
from sklearn_plm._formula.factors import Factor
from sklearn_plm._inference.components import Components
from sklearn_plm._inference.fit import Fit
from sklearn_plm._inference.random_effects import infer_mixed
from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._likelihoods.likelihood import Batch
from sklearn_plm._likelihoods.mixed.draws import draw_effects
from sklearn_plm._likelihoods.mixed.levels import Effect, Levels
from sklearn_plm._likelihoods.mixed.likelihood import MOST_NODES, Mixed
from sklearn_plm._numerics.clusters import differs, is_constant
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.partitions import InMemory, Partitions
from sklearn_plm._numerics.rows import Rows, gather, in_chunks
from sklearn_plm._reports import random_effects as tables
from sklearn_plm._solver.problem import Problem
from sklearn_plm._solver.separation import Separation
from sklearn_plm._solver.stages import Solution
from sklearn_plm._tables.columns import TIMES
from sklearn_plm._terms.layout import MOST_COLUMNS
from sklearn_plm._terms.linear import LinearTerm
from sklearn_plm._terms.random import Estimates, Grouping, RandomTerm
from sklearn_plm._typing import Array
from sklearn_plm.exceptions import SeparationWarning

# In standard errors. The quadrature is no more exact.
_FINEST = 1e-3

register(RandomTerm, Grouping, Estimates, Components)


@dataclass(frozen=True)
class MixedModel:
    """A `problem` whose random terms have moved from its layout into its likelihood.

    Attributes
    ----------
    terms, labels : list of RandomTerm, list of str
        In the likelihood's order, and in the formula's.
    clusters, is_robust
        As in `infer_mixed`.
    """

    problem: Problem
    terms: list[RandomTerm]
    labels: list[str]
    clusters: Array | None
    is_robust: bool

    @classmethod
    def of(cls, problem: Problem, is_restricted: bool, cov_type: str) -> MixedModel:
        """Set it up, for `cov_type` as the user gave it."""
        sample, layout, family = problem.sample, problem.layout, _checked_family(problem)
        family = family.for_solver(sample.mean_outcome, sample.mean_precision, is_plain=False)
        rows = gather(sample.rows).with_weight()
        terms, levels, order = _arrange(layout.random, rows)
        rows, tol = rows.take(order), max(problem.tol, _FINEST)

        # Fewer than two trials a row can show no overdispersion.
        is_yes_no = family.has_classes and sample.mean_precision < 2
        is_robust = cov_type != "model" and not is_yes_no
        has_row_effects = _check_levels(terms, levels, rows, family.has_scale or is_yes_no)
        may_overdisperse = (family.may_overdisperse or family.has_classes) and not has_row_effects
        has_scale = (family.has_scale and not family.known_scale) or (
            may_overdisperse and is_robust
        )
        problem = replace(
            problem,
            sample=replace(sample, rows=InMemory([rows]), n_groups=0),
            layout=replace(layout, linear=_counted(layout.linear, levels, rows), random=()),
            likelihood=Mixed.of(
                family, levels, rows, has_scale, is_restricted or family.is_quadratic, tol
            ),
            is_scale_known=True,
            tol=tol,
        )
        labels = [term.label for term in layout.random]
        return cls(problem, terms, labels, _clusters(terms, rows, cov_type), is_robust)

    def report(self, solution: Solution, separation: Separation | None) -> Fit:
        """Turn the problem's `solution` into a fit."""
        mixed = solution.penalised.problem.likelihood
        assert isinstance(mixed, Mixed)
        for term in compress(self.terms, mixed.at_bounds()[1]):
            warnings.warn(
                f"The outcome barely varies within the levels of {term.label}, so the model has no "
                "finite estimate and no interval can be trusted. Fit one row for each level.",
                SeparationWarning,
                stacklevel=4,
            )
        fit = infer_mixed(solution, separation, self.terms, self.clusters, self.is_robust)
        in_order = sorted(fit.layout.random, key=lambda term: self.labels.index(term.label))
        return replace(fit, layout=replace(fit.layout, random=tuple(in_order)))


def _checked_family(problem: Problem) -> ExponentialFamily:
    family, label = problem.likelihood, problem.layout.random[0].label
    if not isinstance(family, ExponentialFamily):
        raise ValueError(f"A {family.name} model cannot take {label}. Pass groups= to fit.")
    if problem.sample.is_uneven or problem.sample.strata:
        raise ValueError(
            f'{label} cannot take sampling weights or strata. Choose weight_type="frequency" or '
            '"precision", or for a survey drop re() and pass groups=.'
        )
    if problem.criterion in ("cv", "loo"):
        raise ValueError(f'With {label}, the smoothing cannot be chosen by "{problem.criterion}".')
    return family


def _check_levels(
    terms: Sequence[RandomTerm], levels: Levels, rows: Rows, needs_repeats: bool
) -> bool:
    """Refuse a term whose variance cannot show. Say whether one has an effect for each row."""
    n_cases, has_row_effects = len(rows) if rows.copies is None else rows.copies.sum(), False
    for term, codes in zip(terms, levels.codes, strict=True):
        if len(term.grouping) < 2:
            raise ValueError(f"{term.label} has a single level, so it has no variance.")
        if not term.multipliers(rows.features).any():
            raise ValueError(f"The multiplier in {term.label} is zero in every row.")
        has_row_effects |= term.by is None and len(term.grouping) == n_cases
        if has_row_effects and needs_repeats:
            raise ValueError(
                f"Each level of {term.label} has a single row, so its effects cannot be told from "
                "the outcome's own noise."
            )
        if needs_repeats and not term.by and is_constant(rows.y, codes, len(term.grouping)):
            raise ValueError(
                f"The outcome never varies within a level of {term.label}, so the model has no "
                "estimate. Fit one row for each level, without that term."
            )
    return has_row_effects


def _counted(linear: Sequence[LinearTerm], levels: Levels, rows: Rows) -> tuple[LinearTerm, ...]:
    """Mark the terms that are constant within levels, or stage two would overfit them."""

    def counted(term: LinearTerm) -> LinearTerm:
        columns = [rows.features[key] for key in term.keys]
        found = [
            n
            for own, n in zip(levels.codes, levels.counts.tolist(), strict=True)
            if all(is_constant(each, own, n) for each in columns)
        ]
        return replace(term, n_values=min(found)) if found else term

    return tuple(map(counted, linear))


def _main_factor(terms: Sequence[RandomTerm], codes: Mapping[Any, Array], y: Array) -> Grouping:
    """Choose the factor to integrate by quadrature: as a rule, that with the most effects.

    But a level whose outcomes are all alike has a one-sided posterior, on which Laplace's method
    fails. So a factor that has most rows in such levels comes first, if the others fit.
    """
    n_effects = sum(len(term.grouping) for term in terms)

    def rank(grouping: Grouping) -> tuple[bool, float, int]:
        own, size = codes[grouping.keys], len(grouping)
        count = size * sum(term.grouping is grouping for term in terms)
        share = 1 - np.mean(np.bincount(own, differs(y, own, size))[own] > 0)
        return n_effects - count <= MOST_COLUMNS, share if share > 0.5 else 0.0, count

    groupings = [term.grouping for term in terms]
    return max(groupings, key=rank) if len(codes) > 1 else groupings[0]


def _arrange(terms: Sequence[RandomTerm], rows: Rows) -> tuple[list[RandomTerm], Levels, Any]:
    """Learn the levels. Return the terms and the rows' order, with the main factor's first."""
    found = {keys: Grouping.of(keys, rows.features) for keys in {t.grouping.keys for t in terms}}
    terms = [replace(term, grouping=found[term.grouping.keys][0]) for term in terms]
    main = _main_factor(terms, {keys: codes for keys, (_, codes) in found.items()}, rows.y)
    own = [term for term in terms if term.grouping is main][: max(MOST_NODES)]
    rest = [term for term in terms if term.label not in {each.label for each in own}]
    if (count := sum(len(term.grouping) for term in rest)) > MOST_COLUMNS:
        raise ValueError(
            f"Beside {own[0].label}, the random terms have {count:,} levels; the limit is "
            f"{MOST_COLUMNS:,}. Only one factor may have more."
        )
    codes = found[main.keys][1]
    order: Any = slice(None)
    if (codes[1:] < codes[:-1]).any():  # short integers sort by their digits, in linear time
        shifts = range(0, len(main).bit_length(), 16)
        order = np.lexsort([(codes >> shift).astype(np.uint16) for shift in shifts])

    def effect(term: RandomTerm) -> Effect:
        codes, values = found[term.grouping.keys][1], term.multipliers(rows.features)
        return Effect(codes[order], values[order], len(term.grouping))

    edges = np.append(0, np.bincount(codes).cumsum())
    values = np.array([term.multipliers(rows.features)[order] for term in own])
    return own + rest, Levels(edges, values, tuple(map(effect, rest))), order


def _clusters(terms: Sequence[RandomTerm], rows: Rows, cov_type: str) -> Array | None:
    """Return the sandwich's clusters: the groups, or else the levels of the outermost term."""
    if cov_type == "model" or (cov_type == "auto" and rows.groups is None):
        return None
    if cov_type == "cr1":
        raise ValueError(f'With {terms[0].label}, cov_type must be "auto", "model" or "sandwich".')
    outermost = min(terms, key=lambda term: len(term.grouping))
    clusters, name = rows.groups, "groups"
    if clusters is None:
        clusters, name = outermost.grouping.codes(rows.features), f"levels of {outermost.label}"
    for term in terms:
        if not is_constant(clusters, term.grouping.codes(rows.features), len(term.grouping)):
            raise ValueError(
                f"A sandwich needs independent clusters, but a level of {term.label} spans several "
                f"{name}. Leave out groups= and cov_type=, and give each factor an re() term."
            )
    return clusters


def without_effects(fit: Fit) -> Fit:
    """Return the fit that predicts for an average level."""
    return replace(fit, layout=replace(fit.layout, random=())) if fit.layout.random else fit


def with_drawn_effects(
    fit: Fit, chunks: Partitions[ExaminedRows], seed: int
) -> Partitions[ExaminedRows]:
    """Add to each row's predictor its random effects, drawn given the outcomes.

    Such effects and the outcomes have the model's joint law, so the rows are independent given
    them (Waagepetersen, 2006). Predicted effects would leave residuals that are too small.
    """
    if not (terms := [term for term in fit.layout.random if term.fitted.variance]):
        return chunks
    every = gather(chunks)
    kept, predictor = np.flatnonzero(every.weights), every.predictor.copy()
    terms, levels, order = _arrange(terms, every.take(kept))
    rows, variances = every.take(kept := kept[order]), [term.fitted.variance for term in terms]
    assert isinstance(fit.likelihood, ExponentialFamily)
    mixed = Mixed.given(fit.likelihood, levels, np.array(variances), fit.scale)
    batch = Batch(rows, DesignMatrix.from_dense(np.empty((0, len(rows)))), rows.predictor)
    predictor[kept] += draw_effects(mixed, batch, np.random.default_rng([seed, 2]))
    return in_chunks(replace(every, predictor=predictor))


def _labels(encoder: Encoder, factor: Factor, members: Array) -> pd.Index:
    if factor.levels is not None:
        return pd.Index([factor.levels[at] for at in members], name=factor.name)
    if factor.code is None and encoder.kinds[factor.name] in TIMES:
        return as_written(of_numbers(encoder, factor.name, members))
    return pd.Index(members, name=factor.name)


def random_table(
    fit: Fit, encoder: Encoder, name: str | None, confidence_level: float
) -> pd.DataFrame:
    """Tabulate all the random terms, or the levels of the one with that label or factor."""
    if not (terms := fit.layout.random):
        raise ValueError("The model has no random effects. Add a term such as re(clinic).")
    if name is None:
        return tables.spreads(terms, confidence_level)
    spelled = {term.label.replace(" ", ""): term for term in terms}
    wanted = str(name).replace(" ", "")
    for term in terms:
        factors = map(encoder.factor, term.grouping.keys)
        if term.by is None:
            spelled.setdefault(",".join(factor.name for factor in factors).replace(" ", ""), term)
    if wanted not in spelled:
        raise ValueError(
            f"The model has no random term {name!r}. It has {[t.label for t in terms]}."
        )
    grouping = spelled[wanted].grouping
    labels = [
        _labels(encoder, factor, members)
        for factor, members in zip(
            map(encoder.factor, grouping.keys), grouping.members(), strict=True
        )
    ]
    index = labels[0] if len(labels) == 1 else pd.MultiIndex.from_arrays(labels)
    return tables.levels(spelled[wanted], index, confidence_level)
