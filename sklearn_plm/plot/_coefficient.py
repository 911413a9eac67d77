"""A forest plot of a model's linear terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from sklearn_plm._numerics.options import check_between, check_option
from sklearn_plm._reports.tables import RATIO_NAMES
from sklearn_plm._terms.layout import Layout
from sklearn_plm._typing import Array
from sklearn_plm.plot import _drawing as drawing
from sklearn_plm.plot._drawing import LITERAL, Labels, relabel
from sklearn_plm.plot._source import Origins, own_subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A ratio beyond this, or its inverse, runs off the axis instead of flattening all the others.
_LARGEST_RATIO = 1e6


class CoefficientDisplay:
    """A forest plot of the linear terms: odds ratios, rate ratios or coefficients.

    Use `from_estimator` to make one.

    Parameters
    ----------
    table : DataFrame
        A row for each term, with the columns ``estimate, lower, upper``. An optional ``note``
        says why a row has no estimate, and an optional ``per`` the increase that it is for.
    quantity : str, default="Coefficient"
        The label of the axis.
    is_ratio : bool, default=False
        Whether to draw on a log axis around one.

    Attributes
    ----------
    figure_ : matplotlib Figure
        The figure.
    ax_ : matplotlib Axes
        The panel.
    points_ : matplotlib Line2D
        The estimates.
    intervals_ : matplotlib LineCollection
        Their intervals. One that runs off the axis ends in an arrow.
    texts_ : list of matplotlib Text
        The numbers beside each row.

    Examples
    --------
    >>> from sklearn_plm import PartiallyLinearLogisticRegressor
    >>> from sklearn_plm.datasets import load_heart
    >>> from sklearn_plm.plot import CoefficientDisplay
    >>> model = PartiallyLinearLogisticRegressor("target ~ C(cp) + s(thalach)").fit(load_heart())
    >>> CoefficientDisplay.from_estimator(model).ax_.get_xscale()
    'log'
    """

    def __init__(
        self, table: pd.DataFrame, *, quantity: str = "Coefficient", is_ratio: bool = False
    ) -> None:
        self.table = table
        self.quantity = quantity
        self.is_ratio = is_ratio

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        terms: str | Sequence[str] | None = None,
        per: Mapping[str, float] | None = None,
        confidence_level: float = 0.95,
        ax: Any = None,
        labels: Labels = None,
    ) -> Self:
        """Draw odds ratios for the logit link, rate ratios for counts, and else coefficients.

        Parameters
        ----------
        estimator : estimator
            One of this package's models, fitted, or a Pipeline or search that ends in one.
        terms : str or list of str, optional
            Rows of ``coef_table``, or whole terms such as ``"C(cp)"``, from top to bottom. By
            default, all but the intercept.
        per : dict, optional
            For some rows, the increase to show the effect of, in place of one unit.
            ``{"age": 10}`` draws the odds ratio for ten years.
        confidence_level : float, default=0.95
            The coverage of the intervals.
        ax, labels
            As in `plot`.

        Returns
        -------
        CoefficientDisplay
            The numbers and the artists.
        """
        subject = own_subject(estimator)
        fit, origins = subject.model._fitted.fit, Origins.of(subject.steps, subject.model)
        if not fit.layout.names:
            raise ValueError("estimator has no linear term to draw. SmoothDisplay draws smooths.")
        slopes = slice(int(fit.layout.has_intercept), None)
        table = subject.model.coef_table(confidence_level)[["coef", "lower", "upper"]].iloc[slopes]
        table = table.rename(columns={"coef": "estimate"}, index=origins.name)
        steps = _steps({} if per is None else per, list(table.index))
        table = table.mul(steps, axis=0)
        if ratio := RATIO_NAMES.get(fit.likelihood.link_name):
            with np.errstate(over="ignore"):
                table = np.exp(table)
        troubles = [fit.aliasing.involved[slopes], fit.separated[slopes]]
        table = table.assign(per=steps, note=np.select(troubles, ["collinear", "separated"], ""))
        if terms is not None:
            table = table.loc[_rows_of(terms, fit.layout, origins)]

        facts = subject.model._fitted.facts
        event = drawing.of_event(facts.outcome, facts.event)
        quantity = f"{ratio or 'Coefficient'}{event} ({100 * confidence_level:g}% interval)"
        if any(origins.is_scaled(column) for column in subject.model._fitted.encoder.columns):
            quantity += "\nper unit after scaling"
        return cls(table, quantity=quantity, is_ratio=bool(ratio)).plot(ax, labels=labels)

    def plot(self, ax: Any = None, *, labels: Labels = None) -> Self:
        """Draw the table.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, a new figure.
        labels : dict, optional
            Text to show in place of the rows' names, such as ``{"C(sex)[T.1]": "Male"}``.

        Returns
        -------
        self
            With the artists as attributes.
        """
        table = self.table
        places = np.arange(len(table))
        names = [
            relabel(name, labels) + f", per {step:g}" * (step != 1)
            for name, step in zip(table.index, table.get("per", [1] * len(table)), strict=True)
        ]
        numbers = table[["estimate", "lower", "upper"]].to_numpy(float)
        notes = np.array(table.get("note", [""] * len(table)), object)
        (ax,) = drawing.open_panels(self, ax, 1, height=min(1.2 + 0.32 * len(table), 60))
        left, right = self._scale_axis(ax, numbers[notes == ""])

        estimates, lower, upper = numbers.T
        is_drawn = (notes == "") & (estimates >= left) & (estimates <= right)
        colors = np.where(notes == "", drawing.BLUE, drawing.VERMILION)
        (self.points_,) = ax.plot(estimates[is_drawn], places[is_drawn], "o", color=drawing.BLUE)
        self.intervals_ = ax.hlines(
            places,
            lower.clip(left, right),
            upper.clip(left, right),
            colors=list(colors),
            linestyles=["dotted" if note else "solid" for note in notes],
        )
        for edge, arrow, runs_off in (left, "<", lower < left), (right, ">", upper > right):
            for place in places[runs_off]:
                ax.plot(edge, place, arrow, color=colors[place], clip_on=False)

        self.texts_ = [
            ax.annotate(
                f"{note}: no estimate" if note else _in_figures(*row),
                (1, place),
                (8, 0),
                xycoords=("axes fraction", "data"),
                textcoords="offset points",
                va="center",
                fontsize="small",
            )
            for place, note, row in zip(places, notes, numbers, strict=True)
        ]
        ax.set_yticks(places, names, **LITERAL)
        ax.set_ylim(len(table) - 0.5, -0.5)
        ax.set_xlabel(self.quantity, **LITERAL)
        return self

    def _scale_axis(self, ax: Axes, numbers: Array) -> tuple[float, float]:
        """Fit the axis around `numbers` and the value of no effect, and return its limits."""
        from matplotlib import ticker

        ax.axvline(float(self.is_ratio), color=drawing.GREY, linewidth=0.8, zorder=1)
        if self.is_ratio:
            numbers = np.log(numbers[(numbers > 1 / _LARGEST_RATIO) & (numbers < _LARGEST_RATIO)])
        numbers = np.append(numbers[np.isfinite(numbers)], 0)
        margin = 0.06 * np.ptp(numbers) or 1.0
        left, right = numbers.min() - margin, numbers.max() + margin
        locator: ticker.Locator = ticker.MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3)
        if self.is_ratio:
            left, right = np.exp([left, right])
            ax.set_xscale("log")
            # Over a narrow range the log axis has too few powers of ten to be read by.
            if right / left > 8:
                subs = (1, 2, 5) if right / left < 100 else (1,)
                locator = ticker.LogLocator(subs=subs, numticks=5)
            ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:.8g}"))
            ax.xaxis.set_minor_locator(ticker.NullLocator())
        ax.xaxis.set_major_locator(locator)
        return ax.set_xlim(left, right)


def _rows_of(terms: Any, layout: Layout, origins: Origins) -> list[str]:
    """Expand the names of terms into those of their columns."""
    members = {origins.name(name): [origins.name(name)] for name in layout.names}
    for linear in layout.linear:
        members.setdefault(origins.name(linear.label), []).extend(map(origins.name, linear.names))
    listed = list(terms) if np.ndim(terms) and len(terms) else [terms]
    for each in listed:
        check_option("terms", each, members)
    return list(dict.fromkeys(name for each in listed for name in members[each]))


def _steps(per: Any, names: Sequence[str]) -> list[float]:
    """Return the increase that each row is for."""
    if not isinstance(per, Mapping):
        raise TypeError(f"per must be a dict from names to positive numbers; got {per!r}.")
    for name, step in per.items():
        check_option("A key of per", name, names)
        check_between(f"per[{name!r}]", step, 0)
    return [per.get(name, 1) for name in names]


def _in_figures(estimate: float, lower: float, upper: float) -> str:
    """Write an estimate with three digits, or as many more as its interval needs."""
    digits = 3
    if 0 < (width := float(upper) - float(lower)) < abs(estimate):
        digits = int(np.clip(np.log10(abs(estimate) / width) + 2.5, 3, 9))
    texts = [f"{number:#.{digits}g}".rstrip(".") for number in (estimate, lower, upper)]
    return "{} ({} to {})".format(*texts)
