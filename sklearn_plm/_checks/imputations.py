"""One test from those of the completed tables.

The gaps were drawn from the model under test, so under it each table's p-value is about uniform.
Their normal scores are correlated, through the observed values that the tables share. The mean
score is divided by the standard deviation that this correlation gives it (Hartung, 1999).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from sklearn_plm._checks.findings import Findings, smallest
from sklearn_plm._typing import Array

# Hartung's allowance for the error of the estimated correlation.
_KAPPA = 0.2
# An adjusted p-value is often exactly one, which has no normal score.
_LIMITS = 1e-300, 0.99


def combine(found: Sequence[Findings], complete_share: float) -> Findings:
    """Pool the p-values and average the statistics. All else is the first table's."""
    own = found[0]
    places = [[_place(each, members) for members in own.blocks] for each in found]

    def aligned(arrays: Sequence[Array]) -> Array:
        """Order by the first table's blocks. Another may have chosen other pairs."""
        pairs = zip(arrays, places, strict=True)
        return np.array([np.append(a, np.nan)[np.minimum(at, len(a))] for a, at in pairs])

    def pooled(pvalues: Array) -> Array:
        return np.array([combined_pvalue(each, complete_share) for each in pvalues.T])

    plain, raised = (aligned([getattr(each, n) for each in found]) for n in ("pvalues", "adjusted"))
    pvalues, lacking = pooled(plain), own.pvalues * np.nan
    # Each block pays for the number of blocks as it does where its p-value is least.
    factors = np.fmax.reduce(raised / plain.clip(_LIMITS[0]), axis=0, initial=1.0)
    adjusted = np.minimum(factors * pvalues, 1)
    if all(each.pvalue == smallest(each.adjusted) for each in found):
        pvalue = smallest(adjusted)
    else:
        pvalue = combined_pvalue(np.array([each.pvalue for each in found]), complete_share)
    statistics = np.ma.masked_invalid(aligned([each.statistics for each in found]))
    return replace(
        own,
        statistics=statistics.mean(0).filled(np.nan),
        pvalues=pvalues,
        adjusted=adjusted,
        statistic=float(np.mean([each.statistic for each in found])),
        pvalue=pvalue,
        aspects={
            name: pooled(aligned([each.aspects.get(name, lacking) for each in found]))[: len(some)]
            for name, some in own.aspects.items()
        },
    )


def _place(findings: Findings, members: tuple[str, ...]) -> int:
    return findings.blocks.index(members) if members in findings.blocks else -1


def combined_pvalue(pvalues: Array, complete_share: float) -> float:
    """Combine those that are not NaN.

    Two tables' statistics are sums of squares of scores that share the complete rows, so their
    correlation is taken to be at least the square of those rows' share.
    """
    scores = special.ndtri(pvalues[~np.isnan(pvalues)].clip(*_LIMITS))
    if (count := len(scores)) < 2:
        return float(np.nanmax(pvalues)) if count else np.nan
    correlation = max(1 - scores.var(ddof=1), complete_share**2)
    correlation += _KAPPA * np.sqrt(2 / (count + 1)) * (1 - correlation)
    return float(special.ndtr(scores.mean() / np.sqrt((1 + (count - 1) * correlation) / count)))
