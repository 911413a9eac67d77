"""Outcomes drawn from a fitted model, and p-values from the findings on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats

from sklearn_plm._checks.examination import Examination, ExaminedRows, Members
from sklearn_plm._checks.findings import Findings, smallest
from sklearn_plm._checks.residuals.variances import (
    are_trials_dependent,
    counts_in,
    excess_variance,
    is_fractional,
    scale_of,
)
from sklearn_plm._checks.sample.thinning import in_fixed_order
from sklearn_plm._likelihoods import ExponentialFamily, NegativeBinomial
from sklearn_plm._numerics.resampling import tail_share
from sklearn_plm._numerics.rows import gather
from sklearn_plm._typing import Array

# In standard errors: how clearly the weights must depend on the outcome to rule out resampling.
_INFORMATIVE = 3.5


@dataclass(frozen=True)
class NullModel:
    """Draws new outcomes for the rows with a positive weight, as if the fitted model were true.

    Attributes
    ----------
    rows : ExaminedRows
        Those rows, in the order of the draws.
    law : ExponentialFamily
        The outcome's distribution.
    mean : array
        The fitted means, or a row of chances for each class.
    scale : array or float
        The law's scale; or, beside `errors`, what multiplies each row's.
    errors : array or None
        The pool of additive errors, which stands in for the law.
    permute : bool
        Whether to draw them without replacement.
    """

    rows: ExaminedRows
    law: ExponentialFamily
    mean: Array
    scale: Any
    errors: Array | None = None
    permute: bool = False

    @classmethod
    def of(cls, examination: Examination, permute: bool) -> NullModel:
        """Raise ValueError, with the reason, if draws would not be like the data."""
        rows, law = in_fixed_order(gather(examination.rows).with_weight()), examination.likelihood
        mean = examination.mean_of(rows)
        expected = np.arange(len(mean)) @ mean if mean.ndim > 1 else mean
        if reason := _obstacle(examination, rows, rows.y - expected, permute):
            method = "Permutation" if permute else "The bootstrap"
            raise ValueError(f"{method} would not hold its level here, because {reason}.")
        if examination.is_additive:
            spread = rows.weights**-0.5 if examination.weighting == "precision" else 1.0
            errors = (rows.y - mean) / spread
            return cls(rows, law, mean, spread, errors - errors.mean(), permute)
        if law.may_overdisperse and (excess := excess_variance(rows, mean)) > 0:
            law = NegativeBinomial(law.link_name, 1 / excess)
        return cls(rows, law, mean, scale_of(law, rows))

    def draw(self, rng: np.random.Generator) -> Array:
        """Return an outcome for each row."""
        if self.errors is not None:
            errors = rng.choice(self.errors, len(self.errors), replace=not self.permute)
            return self.mean + self.scale * errors
        y = self.law.on(self.rows).draw(self.mean, self.scale, rng)
        if not np.ptp(y):  # no model can be fitted to that, so one row keeps its own outcome
            kept = np.argmax(abs(self.rows.y - y))
            y[kept] = self.rows.y[kept]
        return y


def _obstacle(
    examination: Examination, rows: ExaminedRows, errors: Array, permute: bool
) -> str | None:
    if examination.n_groups:
        return "it draws each row on its own, and rows in one of the groups are not independent"
    if examination.weighting == "frequency":
        return "it draws one outcome for each row. Repeat the rows in place of frequency weights"
    if permute and not examination.is_additive:
        return 'residuals of this outcome are not exchangeable. Use calibration="bootstrap"'
    if are_trials_dependent(examination.likelihood, rows, rows.y - errors):
        return "it draws independent trials, and these counts vary more than those would"
    if is_fractional(examination.likelihood, rows):
        return "it draws counts, and these outcomes are not whole numbers"
    if examination.has_exposure and counts_in(rows).max() <= 1:
        return "it keeps each row's exposure (its offset), which may have ended with the event"
    if examination.weighting == "sampling" and np.ptp(rows.weights):
        terms = (errors - errors.mean()) * (rows.weights - rows.weights.mean())
        if abs(terms.sum()) > _INFORMATIVE * np.linalg.norm(terms):
            return "the weights depend on the outcome, and they would not on a simulated one"
    return None


def calibrate(observed: Findings, replicates: Sequence[Findings]) -> Findings:
    """Replace each p-value by the share of replicates that are at least as extreme."""
    if np.isnan(observed.pvalue):
        return _calibrate_statistics(observed, replicates)
    null = np.array([_aligned(each, observed.blocks) for each in replicates])
    least = np.array([smallest(each.adjusted) for each in replicates])
    pvalues = np.array(list(map(tail_share, null.T, observed.pvalues)))
    return replace(
        observed,
        pvalues=pvalues,
        adjusted=np.maximum(tail_share(least, observed.adjusted), pvalues),
        pvalue=float(tail_share(np.array([each.pvalue for each in replicates]), observed.pvalue)),
        aspects={
            name: tail_share(
                np.array([smallest(each.aspects[name]) for each in replicates]), values
            )
            for name, values in observed.aspects.items()
        },
    )


def _aligned(findings: Findings, blocks: list[Members]) -> list[float]:
    """Order the p-values by `blocks`. A replicate may have chosen other pairs."""
    pvalues = dict(zip(findings.blocks, findings.pvalues, strict=True))
    return [pvalues.get(members, np.nan) for members in blocks]


def _calibrate_statistics(observed: Findings, replicates: Sequence[Findings]) -> Findings:
    """Use Westfall and Young's smallest p-value, for statistics that have no law of their own."""
    # What a statistic owes to the fit alone differs between refits, and would drown the rest.
    statistics = np.array(
        [
            each.statistics - (0 if each.expected is None else each.expected)
            for each in (observed, *replicates)
        ]
    )
    pvalues = stats.rankdata(-statistics, "max", axis=0) / len(statistics)
    adjusted = tail_share(pvalues[1:].min(axis=1), pvalues[0])
    return replace(observed, pvalues=pvalues[0], adjusted=adjusted, pvalue=smallest(adjusted))
