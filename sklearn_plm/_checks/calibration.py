"""Outcomes drawn from a fitted model, and p-values from the findings on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from sklearn_plm._checks.examination import PREDICTOR, Examination
from sklearn_plm._checks.features import Members
from sklearn_plm._checks.findings import Findings, smallest
from sklearn_plm._checks.variances import count_dispersion
from sklearn_plm._numerics.resampling import tail_share
from sklearn_plm._numerics.rows import Rows, gather
from sklearn_plm._typing import Array

# In standard errors: how clearly the weights must depend on the outcome to rule out resampling.
_INFORMATIVE = 3.5


@dataclass(frozen=True)
class NullModel:
    """Draws new outcomes for the rows with a positive weight, as if the fitted model were true.

    Attributes
    ----------
    likelihood : str
        The name of the outcome's distribution.
    mean : array
        The fitted means.
    errors, spread : array
        For a continuous outcome, the pool of errors and what multiplies each row's.
    permute : bool
        Whether to draw the errors without replacement.
    """

    likelihood: str
    mean: Array
    errors: Array
    spread: Array | float
    permute: bool

    @classmethod
    def of(cls, examination: Examination, permute: bool) -> NullModel:
        """Raise ValueError, with the reason, if draws would not be like the data."""
        rows, likelihood = gather(examination.rows).with_weight(), examination.likelihood
        mean = likelihood.link.mean(rows.features[PREDICTOR])
        if reason := _obstacle(examination, rows, rows.y - mean, permute):
            method = "Permutation" if permute else "The bootstrap"
            raise ValueError(f"{method} would not hold its level here, because {reason}.")
        spread = rows.weights**-0.5 if examination.weighting == "precision" else 1.0
        errors = (rows.y - mean) / spread
        return cls(likelihood.name, mean, errors - errors.mean(), spread, permute)

    def draw(self, rng: np.random.Generator) -> Array:
        """Return an outcome for each row."""
        if self.likelihood == "poisson":
            return rng.poisson(self.mean).astype(float)
        if self.likelihood == "gaussian":
            errors = rng.choice(self.errors, len(self.errors), replace=not self.permute)
            return self.mean + self.spread * errors
        y = rng.random(len(self.mean)) < self.mean
        if y.all() or not y.any():  # no model can be fitted to one class
            y[np.argmax(np.abs(y - self.mean))] ^= True
        return y.astype(float)


def _obstacle(examination: Examination, rows: Rows, errors: Array, permute: bool) -> str | None:
    if examination.n_groups:
        return "it draws each row on its own, and rows in one of the groups are not independent"
    if examination.weighting == "frequency":
        return "it draws one outcome for each row. Repeat the rows in place of frequency weights"
    if permute and examination.likelihood.name != "gaussian":
        return 'residuals of a discrete outcome are not exchangeable. Use calibration="bootstrap"'
    if dispersion := count_dispersion(examination.likelihood, rows):
        return f"it draws Poisson counts, unlike these, which vary {dispersion:.2g} times as much"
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
