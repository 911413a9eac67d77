"""A forest plot of a model's linear terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from sklearn_plm._inference.views import predictor_views
from sklearn_plm._numerics.options import check_between, check_option
from sklearn_plm._reports.tables import coefficients, stacked
from sklearn_plm._typing import Array
from sklearn_plm.plot import _drawing as drawing
from sklearn_plm.plot._drawing import LITERAL, Labels, relabel
from sklearn_plm.plot._forest import Wording, count_rows, forest_rows
from sklearn_plm.plot._source import Origins, event_of, own_subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A ratio beyond this, or its inverse, runs off the axis instead of flattening all the others.
_LARGEST_RATIO = 1e6
_POINTS_PER_DIGIT = 5.0


class CoefficientDisplay:
    """A forest plot of the linear terms: odds ratios, rate ratios or coefficients.

    Use `from_estimator` to make one.

    Parameters
    ----------
    table : DataFrame
        A row for each term, with the columns ``estimate, lower, upper``. Optional ones are
        ``note``, which is "reference", "collinear" or "separated"; ``per``, the increase that a
        row is for; and the counts ``rows`` and ``events``.
    quantity : str, default="Coefficient"
        The label of the axis.
    is_ratio : bool, default=False
        Whether to draw on a log axis around one.
    wording : dict, optional
        For some rows, the pairs of a column and a level, or None, from which to make the label.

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
    counts_ : list of matplotlib Text
        The counts beside each row, if there are any.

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
        self,
        table: pd.DataFrame,
        *,
        quantity: str = "Coefficient",
        is_ratio: bool = False,
        wording: Mapping[str, Wording] | None = None,
    ) -> None:
        self.table = table
        self.quantity = quantity
        self.is_ratio = is_ratio
        self.wording = wording or {}

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        terms: str | Sequence[str] | None = None,
        per: Mapping[str, float] | None = None,
        confidence_level: float = 0.95,
        sample_weight: Any = None,
        ax: Any = None,
        labels: Labels = None,
    ) -> Self:
        """Draw odds ratios for the logit link, rate ratios for counts, and else coefficients.

        Parameters
        ----------
        estimator : estimator
            One of this package's models, fitted, or a Pipeline or search that ends in one.
        X, y : array or frame, optional
            The fitted rows, to count those at each level and their events. `y` is needed only if
            the formula does not find it in `X`.
        terms : str or list of str, optional
            Rows of ``coef_table``, or whole terms such as ``"C(cp)"``, from top to bottom. By
            default, all but the intercept.
        per : dict, optional
            For some rows, the increase to show the effect of, in place of one unit.
            ``{"age": 10}`` draws the odds ratio for ten years.
        confidence_level : float, default=0.95
            The coverage of the intervals.
        sample_weight : array-like, optional
            A row of weight zero is not counted. Only frequency weights change the other counts.
        ax, labels
            As in `plot`.

        Returns
        -------
        CoefficientDisplay
            The numbers and the artists.
        """
        subject = own_subject(estimator)
        state, origins = subject.model._fitted, Origins.of(subject.steps, subject.model)
        fit = state.fit
        if not fit.layout.names:
            raise ValueError("estimator has no linear term to draw. SmoothDisplay draws smooths.")
        if X is None and not (y is None and sample_weight is None):
            raise ValueError("y and sample_weight need X, the rows to count.")
        rows = forest_rows(state, origins, terms)
        steps = _steps({} if per is None else per, list(map(origins.name, fit.layout.names)))
        counts = {} if X is None else count_rows(subject, rows, X, y, sample_weight)
        ratio, tables = fit.likelihood.ratio_name, {}
        for label, part in predictor_views(fit).items():
            troubles = [part.aliasing.involved, part.separated]
            table = coefficients(part, confidence_level)[["coef", "lower", "upper"]]
            table = table.assign(note=np.select(troubles, ["collinear", "separated"], ""))
            table = table.reindex([row.name for row in rows]).rename(index=origins.name)
            table.loc[[row.is_reference for row in rows], ["coef", "note"]] = 0.0, "reference"
            table.insert(3, "per", [steps.get(name, 1) for name in table.index])
            table.iloc[:, :3] = table.iloc[:, :3].mul(table["per"], axis=0)
            if ratio:
                with np.errstate(over="ignore"):
                    table.iloc[:, :3] = np.exp(table.iloc[:, :3])
            tables[label] = table.rename(columns={"coef": "estimate"}).assign(**counts)

        event = drawing.of_event(state.facts.outcome, event_of(state))
        quantity = f"{ratio or 'Coefficient'}{event} ({100 * confidence_level:g}% interval)"
        if any(origins.is_scaled(column) for column in state.encoder.columns):
            quantity += "\nper unit after scaling"
        wording = {origins.name(row.name): row.wording for row in rows}
        display = cls(
            stacked(tables, "term"), quantity=quantity, is_ratio=bool(ratio), wording=wording
        )
        return display.plot(ax, labels=labels)

    def plot(self, ax: Any = None, *, labels: Labels = None) -> Self:
        """Draw the table.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, a new figure.
        labels : dict, optional
            Text to show in place of a column, as in ``{"sex": "Sex"}``; of a level, as in
            ``{("sex", 1): "male"}``; or of a whole row, as in ``{"C(sex)[T.1]": "Male"}``.

        Returns
        -------
        self
            With the artists as attributes.
        """
        table = self.table
        places = np.arange(len(table))
        names = [
            self._label(name, labels) + f", per {step:g}" * (step != 1)
            for name, step in zip(table.index, table.get("per", [1] * len(table)), strict=True)
        ]
        numbers = table[["estimate", "lower", "upper"]].to_numpy(float)
        notes = np.array(table.get("note", [""] * len(table)), object)
        height = min(1.2 + 0.32 * len(table), 60)
        width = 5.6 + 0.075 * min(max(map(len, names)), 60) + 0.9 * ("rows" in table)
        (ax,) = drawing.open_panels(self, ax, 1, height, width)
        is_reference = notes == "reference"
        estimates, lower, upper = numbers.T
        is_endless = (lower <= (0 if self.is_ratio else -np.inf)) & (upper == np.inf)
        has_estimate = ~np.isnan(estimates) & ~(is_endless & (notes == "separated"))
        left, right = self._scale_axis(ax, numbers[has_estimate])

        is_drawn = has_estimate & ~is_reference & (estimates >= left) & (estimates <= right)
        colors = np.where(notes == "", drawing.BLUE, drawing.VERMILION)
        (self.points_,) = ax.plot(estimates[is_drawn], places[is_drawn], "o", color=drawing.BLUE)
        ax.plot(estimates[is_reference], places[is_reference], "o", color=drawing.GREY, mfc="white")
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

        self.counts_, indent = [], 8.0
        if "rows" in table:
            columns = [name for name in ("events", "rows") if name in table]
            counts = ["/".join(f"{n:,.0f}" for n in row) for row in table[columns].to_numpy()]
            heading = "/".join(columns).capitalize()
            indent += _POINTS_PER_DIGIT * max(map(len, [heading, *counts]))
            *self.counts_, _ = _column(ax, [*counts, heading], [*places, -0.9], indent, "right")
            indent += 12
        texts = list(map(_in_words, numbers, notes, has_estimate))
        self.texts_ = _column(ax, texts, places, indent, "left")
        ax.set_yticks(places, names, **LITERAL)
        ax.set_ylim(len(table) - 0.5, -0.5)
        ax.set_xlabel(self.quantity, **LITERAL)
        return self

    def _label(self, name: Any, labels: Labels) -> str:
        """Write "sex: male × age" for ``C(sex)[T.male]:age``."""
        if isinstance(name, tuple):  # a class and a term
            return f"{name[0]}: {self._label(name[1], labels)}"
        if not self.wording.get(name) or relabel(name, labels) != name:
            return relabel(name, labels)
        parts = []
        for column, level in self.wording[name]:
            parts.append(relabel(column, labels))
            if level is not None:
                parts[-1] += f": {drawing.level_text(column, level, labels)}"
        return " × ".join(parts)

    def _scale_axis(self, ax: Axes, numbers: Array) -> tuple[float, float]:
        """Fit the axis around `numbers` and the value of no effect, and return its limits."""
        from matplotlib import ticker

        ax.axvline(float(self.is_ratio), color=drawing.GREY, linewidth=0.8, zorder=1)
        if self.is_ratio:
            numbers = np.log(numbers[(numbers > 1 / _LARGEST_RATIO) & (numbers < _LARGEST_RATIO)])
        numbers = np.append(numbers[np.isfinite(numbers)], 0)
        margin = 0.06 * np.ptp(numbers) or 1.0
        left, right = numbers.min() - margin, numbers.max() + margin
        ax.xaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3))
        if self.is_ratio:
            left, right = np.exp([left, right])
            drawing.ratio_axis(ax.xaxis, left, right)
        return ax.set_xlim(left, right)


def _column(ax: Axes, texts: Sequence[str], places: Any, indent: float, side: str) -> list[Any]:
    """Write texts to the right of the panel."""
    options: dict[str, Any] = {"ha": side, "va": "center", "fontsize": "small"}
    options |= {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
    return [
        ax.annotate(text, (1, place), (indent, 0), annotation_clip=False, **options)
        for text, place in zip(texts, places, strict=True)
    ]


def _steps(per: Any, names: Sequence[str]) -> Mapping[str, float]:
    """Check the increases that some rows are for."""
    if not isinstance(per, Mapping):
        raise TypeError(f"per must be a dict from names to positive numbers; got {per!r}.")
    for name, step in per.items():
        check_option("A key of per", name, names)
        check_between(f"per[{name!r}]", step, 0)
    return per


def _in_words(numbers: Array, note: str, has_estimate: bool) -> str:
    if note == "reference":
        return note
    if not has_estimate:
        return f"{note}: no estimate"
    if np.isnan(numbers[1:]).all():
        return f"{numbers[0]:#.3g} (no interval)"
    return _in_figures(*numbers) + f", {note}" * bool(note)


def _in_figures(estimate: float, lower: float, upper: float) -> str:
    """Write an estimate with three digits, or as many more as its interval needs."""
    digits = 3
    if 0 < (width := float(upper) - float(lower)) < abs(estimate):
        digits = int(np.clip(np.log10(abs(estimate) / width) + 2.5, 3, 9))
    texts = [f"{number:#.{digits}g}".rstrip(".") for number in (estimate, lower, upper)]
    return "{} ({} to {})".format(*texts)
