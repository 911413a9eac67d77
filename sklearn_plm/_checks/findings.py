"""What a test found, as plain numbers that hold none of the rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from sklearn_plm._checks.examination import Members
from sklearn_plm._typing import Array

# The first member of a block that tests this assumption for its second.
PROPORTIONAL_ODDS, PROPORTIONAL_HAZARDS = "proportional odds", "proportional hazards"
# The share of the level that such blocks get. The rest of a model has more ways to be wrong.
_ASSUMPTION_SHARE = 1 / 3


@dataclass(frozen=True)
class Findings:
    """The outcome of a test. A block in which nothing could be tested has NaN for its numbers.

    Attributes
    ----------
    blocks : list of tuple of str
        The variables in each block.
    statistics, pvalues, adjusted : array
        For each block; `adjusted` holds p-values that allow for the number of blocks.
    statistic, pvalue : float
        Over all blocks.
    fitted_name : str or None
        The name of the variable that is the fitted value.
    dimensions : array or None
        The number of components that the score test chose in each block.
    aspects : mapping of str to array
        The adjusted p-values of narrower tests: "mean" and "variance".
    remarks : mapping of str to float
        What the test noticed and allowed for, by a keyword that the report puts into words.
    expected : array or None
        What the statistics would be if the fitted model were true, unless that is about zero.
    causes : mapping of str to str
        For a rejected model, the variables at fault, each with "basis" or "calibration".
    """

    blocks: list[Members]
    statistics: Array
    pvalues: Array
    adjusted: Array
    statistic: float
    pvalue: float
    fitted_name: str | None = None
    dimensions: Array | None = None
    aspects: Mapping[str, Array] = field(default_factory=dict)
    remarks: Mapping[str, float] = field(default_factory=dict)
    expected: Array | None = None
    causes: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_joint(self) -> bool:
        """Whether several covariates were tested as one vector."""
        return len(self.blocks) == 1 and len(self.blocks[0]) > 1

    def extended(self, other: Findings) -> Findings:
        """Add the blocks of a test of one assumption, and split the level by Bonferroni's rule."""
        if np.isnan(other.pvalue):
            return self
        shares = np.array([1 - _ASSUMPTION_SHARE, _ASSUMPTION_SHARE])
        adjusted = np.append(self.adjusted / shares[0], other.adjusted / shares[1])
        sizes = np.ones(len(other.blocks), int) if other.dimensions is None else other.dimensions
        statistics = np.append(self.statistics, other.statistics)
        # The score test, which has dimensions, reports its strongest block; the other, their sum.
        strongest = statistics[np.lexsort([-statistics, adjusted])[0]]
        return replace(
            self,
            statistic=float(np.nansum(statistics) if self.dimensions is None else strongest),
            blocks=self.blocks + other.blocks,
            statistics=statistics,
            pvalues=np.append(self.pvalues, other.pvalues),
            adjusted=np.minimum(adjusted, 1),
            pvalue=min(smallest([self.pvalue, other.pvalue] / shares), 1.0),
            dimensions=None if self.dimensions is None else np.append(self.dimensions, sizes),
        )


def smallest(pvalues: Array) -> float:
    """Return the least p-value, or NaN if there is none."""
    return float(np.fmin.reduce(pvalues, initial=np.nan))


def blamed_block(findings: Findings, level: float) -> int:
    """Return the position of the block that best explains the misfit.

    A missing interaction also shows in the blocks of its members and of the fitted value, so a
    significant pair takes the blame from any variable that does not beat it by far.
    """
    pvalues = np.nan_to_num(findings.pvalues, nan=2.0)
    is_pair = np.array([len(members) > 1 for members in findings.blocks])
    is_significant = findings.adjusted <= level
    favoured = np.where(is_pair & is_significant, pvalues / 10, pvalues)
    return int(np.lexsort([-findings.statistics, favoured, ~is_significant])[0])
