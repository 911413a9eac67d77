"""Tables of adjusted means, and of their differences and ratios."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sklearn_plm._inference.contrasts import Contrasts
from sklearn_plm._inference.fit import Fit
from sklearn_plm._likelihoods.links import LINKS, Link
from sklearn_plm._reports import tables
from sklearn_plm._reports.answers import answers
from sklearn_plm._reports.facts import Facts
from sklearn_plm._typing import Array

# Each comparison is a difference under this link.
SCALES = {"difference": LINKS["identity"], "ratio": LINKS["log"], "odds_ratio": LINKS["logit"]}
_ANGLES = np.linspace(0, 2 * np.pi, 720, endpoint=False)


class Quantities(NamedTuple):
    """Functions of the coefficients, their raw gradients, and which rest on an infinite one."""

    values: Array
    gradients: Array
    is_infinite: Array

    def take(self, index: Any) -> Quantities:
        """Return some of them."""
        return Quantities(*(field[index] for field in self))

    def under(self, link: Link) -> Quantities:
        """Return the `link` of each."""
        values = link.forward(self.values)
        slopes = link.slope(values, self.values)
        return Quantities(values, self.gradients / slopes[:, None], self.is_infinite)

    def less(self, other: Quantities) -> Quantities:
        """Return the differences."""
        gradients = self.gradients - other.gradients
        # Or rounding would pass for a dependence on what cancels.
        gradients *= abs(gradients) > 1e-12 * abs(self.gradients)
        return Quantities(
            self.values - other.values, gradients, self.is_infinite | other.is_infinite
        )


@dataclass(frozen=True)
class Comparer:
    """Makes one model's tables. Each is an array with the columns of `tables.wald`."""

    fit: Fit
    facts: Facts
    confidence_level: float

    @property
    def _link(self) -> Link | None:
        """The link under which means are taken to be normal, or None for the plain delta method.

        That is for the classical fit, with no correction for a small sample.
        """
        fit = self.fit
        is_corrected = fit.is_bias_reduced or self.facts.cov_type == "sandwich" or fit.separating
        link = fit.link
        return link if is_corrected and link.name != "identity" else None

    def table(self, labels: Sequence[Any], found: Quantities) -> Array:
        """Return Wald's tests and intervals. The `labels` are for warnings."""
        contrasts = Contrasts.of(self.fit, found.gradients)
        options = self.confidence_level, found.is_infinite
        return np.array(answers(labels, found.values, contrasts, self.facts, *options))

    def means(self, labels: Sequence[Any], means: Quantities) -> Array:
        """Return the means, with intervals."""
        if (link := self._link) is None:
            return self.table(labels, means)
        return _undone(self.table(labels, means.under(link)), link)

    def comparisons(
        self, labels: Sequence[Any], means: Quantities, bases: Quantities, scale: str
    ) -> Array:
        """Compare each of the `means` with its base."""
        table = self.table(labels, self._contrast(means, bases, scale))
        if link := self._link:
            is_open = np.isfinite(table[:, 1])
            linked = means.take(is_open).under(link), bases.take(is_open).under(link)
            table[is_open, 2:] = self._profiles(*linked, link, SCALES[scale])
        return table if scale == "difference" else _undone(table, LINKS["log"])

    def heterogeneity(self, means: Quantities, bases: Quantities, scale: str) -> float:
        """Return the p-value for the comparisons' being all the same."""
        found = self._contrast(means, bases, scale)
        found = found.take(Contrasts.of(self.fit, found.gradients).is_estimable)
        if len(found.values) < 2 or found.is_infinite.any():
            return np.nan
        gaps = found.take(slice(1, None)).less(found.take([0] * (len(found.values) - 1)))
        if (abs(gaps.gradients) <= 1e-9 * abs(found.gradients).max()).all():
            return np.nan  # the model makes them equal, so the data have no say
        return Contrasts.of(self.fit, gaps.gradients).joint_test(gaps.values).pvalue

    def _contrast(self, means: Quantities, bases: Quantities, scale: str) -> Quantities:
        if scale == "odds_ratio" and self.fit.link.means[1] > 1:
            raise ValueError('scale="odds_ratio" needs probabilities. Use "ratio" or "difference".')
        if scale == "ratio" and (least := min(means.values.min(), bases.values.min())) <= 0:
            raise ValueError(f'scale="ratio" needs positive means, but one is {least:g}.')
        return means.under(SCALES[scale]).less(bases.under(SCALES[scale]))

    def _profiles(self, means: Quantities, bases: Quantities, link: Link, scale: Link) -> Array:
        """Return the test and limits that the likelihood gives if it is normal under the `link`.

        The limits are the comparison's extremes on the ellipse of each pair of means. So they
        respect the outcome's range, and every scale has the same test.
        """
        gaps = means.less(bases)
        gap, base, mean = (Contrasts.of(self.fit, each.gradients) for each in (gaps, bases, means))
        test = tables.wald(range(len(gaps.values)), gaps.values, gap, self.confidence_level)
        of_gap, of_base, of_mean = (
            self.fit.standard_errors(c.gradients) for c in (gap, base, mean)
        )
        along = (of_mean**2 - of_base**2 - of_gap**2) / (2 * of_gap.clip(1e-300))
        across = np.sqrt((of_base**2 - along**2).clip(0))
        radius = tables.critical_value(self.confidence_level, gap.dof)
        x, y = np.cos(_ANGLES)[:, None] * radius, np.sin(_ANGLES)[:, None] * radius
        first = np.vstack([bases.values, bases.values + base.shifts + along * x + across * y])
        second = first + np.vstack([gaps.values, gaps.values + gap.shifts + of_gap * x])
        values = scale.forward(link.mean(second)) - scale.forward(link.mean(first))
        return np.column_stack([test.to_numpy()[:, 2:4], values.min(0), values.max(0)])


def _undone(table: Array, link: Link) -> Array:
    """Bring estimates, errors and limits back from under the `link`."""
    linked, error, statistic, pvalue, *limits = table.T
    with np.errstate(over="ignore"):
        mean, lower, upper = link.inverse(np.array([linked, *limits]))
    return np.column_stack(
        [mean, error * link.slope(linked, mean), statistic, pvalue, lower, upper]
    )
